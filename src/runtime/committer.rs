//! Committing, as both stages do it: a failure is logged, waited out, and handed back as an outcome.

use std::sync::Arc;
use std::time::Duration;

use super::Error;
use crate::engine::continuity::TopicIds;
use crate::engine::driver::{Outcome, Transaction};
use crate::kafka::{Failure, Group, Guard, Membership, Writer};
use crate::observe::{Part, Shared};

const BACKOFF_MIN: Duration = Duration::from_millis(10);
const BACKOFF_MAX: Duration = Duration::from_secs(1);

pub struct Committer {
    writer: Writer,
    topic_ids: TopicIds,
    /// Its client asks for those ids. The producer's own would wait behind what is being written.
    group: Arc<Group>,
    part: Part,
    backoff: Duration,
}

impl Committer {
    /// Waits until transactions can start. `None` if the run stops first.
    pub fn start(
        mut writer: Writer,
        topic_ids: TopicIds,
        group: Arc<Group>,
        part: Part,
        shared: &Shared,
    ) -> Result<Option<Self>, Error> {
        let prepared = shared.insist(part, || writer.prepare())?;
        Ok(prepared.map(|()| Self { writer, topic_ids, group, part, backoff: BACKOFF_MIN }))
    }

    pub fn commit(
        &mut self,
        transaction: &Transaction,
        membership: Option<&Membership>,
        shared: &Shared,
    ) -> Result<Outcome, Error> {
        let guard = Some(Guard { ids: &self.topic_ids, asker: &self.group });
        let outcome = match membership.map(|membership| self.writer.commit_guarded(transaction, membership, guard)) {
            Some(Ok(())) => {
                self.backoff = BACKOFF_MIN;
                shared.telemetry.committed(transaction);
                return Ok(Outcome::Committed);
            }
            Some(Err(Failure::Broken(cause))) => return Err(cause.into()),
            Some(Err(Failure::Retry(outcome, cause))) => {
                shared.status.complain(self.part, &cause);
                outcome
            }
            None => Outcome::Aborted,
        };
        shared.sleep(self.backoff);
        self.backoff = BACKOFF_MAX.min(2 * self.backoff);
        // An unknown outcome must be decided before the stage reads its offsets to find out.
        shared.insist(self.part, || self.writer.prepare())?;
        Ok(outcome)
    }
}

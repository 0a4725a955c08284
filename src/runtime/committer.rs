//! Committing, as both stages do it: a failure is logged, waited out, and handed back as an outcome.

use std::time::Duration;

use super::Error;
use crate::engine::driver::{Outcome, Transaction};
use crate::kafka::{Membership, Writer};
use crate::observe::{Part, Shared};

const BACKOFF_MIN: Duration = Duration::from_millis(10);
const BACKOFF_MAX: Duration = Duration::from_secs(1);

pub struct Committer {
    writer: Writer,
    part: Part,
    backoff: Duration,
}

impl Committer {
    /// Waits until transactions can start. `None` if the run stops first.
    pub fn start(mut writer: Writer, part: Part, shared: &Shared) -> Result<Option<Self>, Error> {
        let prepared = shared.insist(part, || writer.prepare())?;
        Ok(prepared.map(|()| Self { writer, part, backoff: BACKOFF_MIN }))
    }

    pub fn commit(
        &mut self,
        transaction: &Transaction,
        membership: Option<&Membership>,
        shared: &Shared,
    ) -> Result<Outcome, Error> {
        let outcome = match membership.map(|membership| self.writer.commit(transaction, membership)) {
            Some(Ok(())) => {
                self.backoff = BACKOFF_MIN;
                return Ok(Outcome::Committed);
            }
            Some(Err((outcome, cause))) => {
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

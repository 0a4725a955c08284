//! Reading all that the map stage goes on from, and refusing it if Kafka has lost or replaced some of it.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Error;
use crate::engine::continuity::{self, Break, TopicIds, Traces};
use crate::engine::driver::Recovery;
use crate::engine::map::MapStage;
use crate::job::plan::{Job, Plan};
use crate::kafka::{self, Group, Settings, Table};
use crate::model::block::Piece;

/// The parts of a transaction become visible one by one. So while another instance is making the job's first commit,
/// its traces can show a moment before its offsets. They have all shown after this long.
const SECOND_LOOK_AFTER: Duration = Duration::from_secs(1);

pub fn debts_table(plan: &Plan, settings: Settings) -> kafka::Result<Table> {
    Table::new(
        settings.consumer(&plan.name).fetching(plan.runtime.memory, plan.overload.fetch_wait()),
        plan.debts_topic(),
    )
}

pub struct Recoverer<'a> {
    pub job: &'a Job,
    pub topic_ids: &'a TopicIds,
    pub group: &'a Group,
    /// `None` if there is no partials topic.
    pub merge_group: Option<&'a Group>,
    /// `None` if there is no debts topic.
    pub debts: Option<Table>,
}

impl Recoverer<'_> {
    /// `None` if other instances changed it as it was read.
    pub fn read<R: Piece>(&mut self, stage: &MapStage<R>) -> Result<Option<Recovery>, Error> {
        self.read_anyway(stage).map(|(recovery, is_steady)| is_steady.then_some(recovery))
    }

    /// With whether its debts stayed as they were.
    pub fn read_anyway<R: Piece>(&mut self, stage: &MapStage<R>) -> Result<(Recovery, bool), Error> {
        let (mut recovery, mut verdict) = self.look(stage)?;
        if matches!(verdict, Err(Break::OffsetsGone { .. })) {
            std::thread::sleep(SECOND_LOOK_AFTER);
            (recovery, verdict) = self.look(stage)?;
        }
        verdict?;
        let debtors = stage.debtors(&recovery)?;
        if debtors.is_empty() {
            return Ok((recovery, true));
        }
        // If a partition has passed to another instance meanwhile, these are its successor's debts.
        let committed = self.group.recover()?.committed;
        let is_steady = debtors.iter().all(|it| committed.get(it) == recovery.committed.get(it));
        Ok((recovery, is_steady))
    }

    fn look<R: Piece>(&mut self, stage: &MapStage<R>) -> Result<(Recovery, Result<(), Break>), Error> {
        let mut recovery = self.group.recover()?;
        let traces = continuity::traces_needed(self.job, &recovery);
        if let Some(debts) = &mut self.debts
            && (traces == Some(Traces::Markers) || stage.needs_debts_topic(&recovery)?)
        {
            recovery.debts = debts.read()?;
        }
        let merged = match self.merge_group.filter(|_| traces == Some(Traces::MergeCommits)) {
            Some(group) => group.all_committed(&[self.job.shards])?,
            None => BTreeMap::new(),
        };
        let verdict = continuity::verify(self.job, self.topic_ids, &recovery, &merged);
        Ok((recovery, verdict))
    }
}

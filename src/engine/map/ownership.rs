//! Taking up input partitions, and letting them go.
//!
//! After anything that puts uncommitted work in doubt (a revocation, a failed commit, a truncated log), the stage drops
//! that work and takes its partitions up again from their committed offsets. That costs a replay of two batches at
//! most, and leaves one way to recover, which every start exercises.

use super::input::InputPartition;
use super::{Action, MapStage, recover};
use crate::engine::checkpoint;
use crate::engine::driver::{Recovery, Steer};
use crate::engine::finding::Finding;
use crate::job::edition::Changes;
use crate::model::block::{Lane, Piece, TopicPartition};
use crate::model::fault::Fault;
use crate::model::time::Now;

impl<R: Piece> MapStage<R> {
    pub fn handle_assigned(&mut self, partitions: &[TopicPartition]) {
        self.assignment.handle_assigned(partitions);
    }

    pub fn handle_revoked(&mut self, partitions: &[TopicPartition]) {
        self.assignment.handle_revoked(partitions);
        partitions.iter().for_each(|&partition| self.admission.remove(partition));
        if partitions.iter().any(|&partition| self.inputs.contains(partition)) {
            self.start_over();
        }
    }

    /// The fetcher cannot go on from where it was: a log was truncated, or a seek failed.
    pub fn handle_position_lost(&mut self) {
        self.start_over();
    }

    pub(super) fn start_over(&mut self) {
        self.batches.discard();
        for partition in self.inputs.drop_all() {
            let release = |lane| Action::Steer(lane, Steer::Release(partition));
            self.actions.extend([Lane::Live, Lane::Backfill].map(release));
        }
    }

    /// Whether the stage is waiting for [`Self::handle_recovered`].
    pub fn needs_recovery(&self) -> bool {
        // A commit that is under way may yet move the offsets.
        self.inputs.len() < self.assignment.owned().len() && !self.is_committing()
    }

    /// The owned partitions that are not being read yet.
    fn to_take_up(&self) -> Vec<TopicPartition> {
        self.assignment.owned().filter(|&partition| !self.inputs.contains(partition)).collect()
    }

    /// The partitions to be taken up that have debts. If there are any, the recovery must come with the debts topic.
    pub fn debtors(&self, recovery: &Recovery) -> Result<Vec<TopicPartition>, Fault> {
        let checkpoints = recover::checkpoints(&self.job, &recovery.committed)?;
        let owes = |partition: &TopicPartition| checkpoints.get(partition).is_some_and(|it| it.owing.is_some());
        Ok(self.to_take_up().into_iter().filter(owes).collect())
    }

    /// Whether the recovery must come with the debts topic, for debts or for the editions that have committed.
    pub(crate) fn needs_debts_topic(&self, recovery: &Recovery) -> Result<bool, Fault> {
        let has_changed = checkpoint::writers(&recovery.committed).any(|writer| writer != self.job.fingerprint);
        Ok(!self.debtors(recovery)?.is_empty() || (has_changed && self.job.stores_editions))
    }

    /// What going on from a recovery adds to the job, and drops.
    pub(crate) fn changes(&self, recovery: &Recovery) -> Result<Changes, Fault> {
        recover::changes(&self.job, recovery)
    }

    pub fn handle_recovered(&mut self, now: Now, recovery: &Recovery) -> Result<(), Fault> {
        let (checkpoints, changes) = (recover::checkpoints(&self.job, &recovery.committed)?, self.changes(recovery)?);
        self.batches.open.findings.extend((changes != Changes::default()).then_some(Finding::Changed(changes)));
        self.handle_partitions(&recovery.partitions);
        for partition in self.to_take_up() {
            // A partition can be assigned a moment before the metadata shows it; the next recovery has it.
            let Some(log) = recovery.logs.get(&partition) else { continue };
            let added_at = self.assignment.watermark_when_added(partition);
            let mut start = recover::start(&self.job, partition, recovery, &checkpoints, added_at, now.wall)?;
            start.checkpoint.topic_id = self.topic_ids.of(&self.job.plan.input.topics[partition.topic]);
            self.admission.add(now.steady, partition, log.end);
            let (backlog_end, stop) = (self.admission.backlog_end(partition), self.assignment.stop(partition));
            self.inputs.insert(InputPartition::new(now, partition, start, log, backlog_end, stop));
        }
        // Until a first commit fixes it, `start = "latest"` would mean another place after a crash.
        self.batches.touch(f64::NEG_INFINITY);
        self.pace.decide_at_once();
        Ok(())
    }
}

//! The merge stage: partials to result rows, in the second transaction. It never sheds.
//!
//! Its durable state is the partials topic itself. With its rows it commits the first offset that an unfinished window
//! needs, and a checkpoint of which windows are written. A new owner replays from that offset, and writes only what the
//! checkpoint does not cover. A [`snapshot`] keeps the replay short.

mod draft;
mod emitted;
mod finish;
mod partition;
mod replay;
mod room;
mod rows;
mod snapshot;
mod state;
mod strata;
mod unread;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use super::driver::{Committed, Ends, Outcome, Recovery, Steer, Transaction};
use crate::engine::checkpoint::{self, MergeCheckpoint};
use crate::engine::event::Event;
use crate::engine::finding::Finding;
use crate::engine::output::Destination;
use crate::engine::partials::DecodeError;
use crate::engine::partials::flat::FlatPartials;
use crate::job::plan::Job;
use crate::job::program::Program;
use crate::model::block::{Offset, TopicPartition};
use crate::model::fault::Fault;
use crate::model::time::{Millis, Now, Seconds};
use partition::{Folded, MergePartition, Step};
use room::Room;

/// With no rows to write, offsets are still committed this often, so that the partials topic can be trimmed.
const CHECKPOINT_EVERY: Seconds = 5.0;

#[derive(Debug)]
pub enum Action {
    Steer(Steer),
    /// Commit this under the group membership of this very moment, then call [`MergeStage::handle_outcome`].
    Commit(Transaction),
    Report(Event),
}

/// Where a run's input ends, and what becomes of the windows that are open there.
#[derive(Clone, Debug)]
pub struct Ending {
    pub ends: Ends,
    /// Whether they close, because no more can ever come. Otherwise they get provisional rows.
    pub for_good: bool,
}

impl Ending {
    /// Identifies a drain in a checkpoint. Logs only grow, so instances with the same sum have seen the same ends.
    fn sum(&self) -> Offset {
        self.ends.values().sum()
    }
}

#[derive(Debug)]
struct Pending {
    /// Each with the offset that is committed for it.
    steps: Vec<(TopicPartition, Step, Offset)>,
    rows: u64,
}

#[derive(Debug)]
pub struct MergeStage {
    job: Arc<Program>,
    ending: Option<Ending>,
    /// Whether other instances have committed all that the ending asks for.
    is_done_by_peers: bool,
    owned: BTreeSet<TopicPartition>,
    /// The owned partitions that have been taken up.
    partitions: BTreeMap<TopicPartition, MergePartition>,
    pending: Option<Pending>,
    committed_at: Seconds,
    room: Room,
    /// What the last transaction has shown, until it is taken.
    findings: Vec<Finding>,
    actions: VecDeque<Action>,
}

impl MergeStage {
    pub fn new(job: Arc<Job>) -> Self {
        Self::with(Program::of_job(job), false)
    }

    /// With a broker, it keeps its transactions to what that takes in time, and must be told [`Self::handle_sent`].
    pub(crate) fn with(job: Arc<Program>, has_broker: bool) -> Self {
        let (ending, owned, partitions, pending, findings, actions) = Default::default();
        let (committed_at, room) = (f64::NEG_INFINITY, Room::new(&job.plan, has_broker));
        Self { job, ending, is_done_by_peers: false, owned, partitions, pending, committed_at, room, findings, actions }
    }

    /// The next effect. Call [`Self::handle_tick`] first, and perform them all before any other call.
    pub fn poll_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    pub fn end_at(&mut self, ending: Ending) {
        self.ending = Some(ending);
    }

    /// Whether all that the ending asks for is committed.
    pub fn is_finished(&self) -> bool {
        // A member's first assignment may be empty, while the others have yet to give up its share.
        (self.is_done_by_peers || !self.owned.is_empty())
            && self
                .owned
                .iter()
                .all(|partition| self.partitions.get(partition).is_some_and(MergePartition::is_finished))
    }

    /// Whether only [`Self::handle_peers`] can tell that the run has ended.
    pub fn needs_peers(&self) -> bool {
        self.ending.is_some() && self.owned.is_empty()
    }

    pub fn handle_peers(&mut self, committed: &BTreeMap<TopicPartition, Committed>) -> Result<(), Fault> {
        let checkpoints =
            committed.values().map(|committed| self.checkpoints_of(committed)).collect::<Result<Vec<_>, _>>()?;
        let is_done = |checkpoints: &&Vec<MergeCheckpoint>| {
            self.ending.as_ref().is_some_and(|ending| checkpoints[0].drained == Some(ending.sum()))
        };
        self.is_done_by_peers = checkpoints.iter().filter(is_done).count() == self.job.shards as usize;
        Ok(())
    }

    /// One for each windowing.
    fn checkpoints_of(&self, committed: &Committed) -> Result<Vec<MergeCheckpoint>, Fault> {
        let checkpoints = checkpoint::decode_windowings(&self.job, &committed.metadata)?;
        let is_whole = checkpoints.len() == self.job.pipeline.windowings.len();
        is_whole.then_some(checkpoints).ok_or_else(|| Fault::ForeignOffsets { group: self.job.plan.merge_group() })
    }

    /// Whether every owned partition is back where its last owner was.
    pub fn is_working(&self) -> bool {
        self.partitions.len() == self.owned.len() && !self.partitions.values().any(MergePartition::is_replaying)
    }

    pub fn handle_assigned(&mut self, partitions: &[TopicPartition]) {
        self.owned.extend(partitions);
    }

    pub fn handle_revoked(&mut self, partitions: &[TopicPartition]) {
        for partition in partitions {
            self.owned.remove(partition);
            self.release(*partition);
        }
    }

    /// The fetcher cannot go on from where it was: a log was truncated, or a seek failed.
    pub fn handle_position_lost(&mut self) {
        self.owned.clone().into_iter().for_each(|partition| self.release(partition));
    }

    fn release(&mut self, partition: TopicPartition) {
        if self.partitions.remove(&partition).is_some() {
            self.actions.push_back(Action::Steer(Steer::Release(partition)));
            self.actions.push_back(Action::Report(Event::ShardReleased { shard: partition.partition }));
        }
    }

    /// Whether the stage is waiting for [`Self::handle_recovered`].
    pub fn needs_recovery(&self) -> bool {
        self.partitions.len() < self.owned.len() && self.pending.is_none()
    }

    pub fn handle_recovered(&mut self, recovery: &Recovery) -> Result<(), Fault> {
        for &partition in &self.owned {
            let Some(log) = recovery.logs.get(&partition).filter(|_| !self.partitions.contains_key(&partition)) else {
                continue;
            };
            let (offset, checkpoints) = match recovery.committed.get(&partition) {
                Some(committed) => (committed.offset, self.checkpoints_of(committed)?),
                None => (0, vec![MergeCheckpoint::default(); self.job.pipeline.windowings.len()]),
            };
            if offset < log.start {
                return Err(Fault::ParcelsLost {
                    topic: self.job.plan.partials_topic(),
                    shard: partition.partition,
                    offset,
                });
            }
            let merging = MergePartition::new(&self.job, partition.partition, offset, checkpoints);
            self.partitions.insert(partition, merging);
            self.actions.push_back(Action::Steer(Steer::Fetch(partition, offset)));
        }
        Ok(())
    }

    /// Folds the message at `offset` of a partition of the partials topic.
    pub(crate) fn handle_partials(
        &mut self,
        partition: TopicPartition,
        offset: Offset,
        bytes: &[u8],
    ) -> Result<(), Fault> {
        let Some(merging) = self.partitions.get_mut(&partition) else { return Ok(()) };
        let topic = || self.job.plan.partials_topic();
        let partials = FlatPartials::decode(bytes).map_err(|error| match error {
            DecodeError::Version(version) => {
                Fault::UnknownVersion { what: format!("the partials in `{}`", topic()), version: version.into() }
            }
            _ => Fault::BadParcel { topic: topic(), shard: partition.partition, offset, cause: error.to_string() },
        })?;
        self.job.check_fingerprint(&partials.rest.fingerprint)?;
        match merging.fold(offset, &partials, bytes.len())? {
            Folded::Report(events) => self.actions.extend(events.into_iter().map(Action::Report)),
            Folded::Rewind => self.actions.push_back(Action::Steer(Steer::Fetch(partition, merging.committed()))),
        }
        Ok(())
    }

    /// Writes the windows that the partials so far have closed.
    pub fn handle_tick(&mut self, now: Now) {
        if self.pending.is_some() {
            return;
        }
        let mut transaction = Transaction::default();
        let mut steps = Vec::new();
        for (&partition, merging) in &mut self.partitions {
            if let Some(mut step) = merging.step(self.ending.as_ref(), &mut transaction.messages, self.room.rows()) {
                merging.snapshot(&mut step, &mut transaction.messages);
                steps.push((partition, step));
            }
        }
        let checkpoint_due = now.steady - self.committed_at >= CHECKPOINT_EVERY;
        let worthwhile = |(partition, step): &(TopicPartition, Step)| {
            step.finishes || (checkpoint_due && self.partitions[partition].is_moved_by(step))
        };
        if transaction.messages.is_empty() && !steps.iter().any(worthwhile) {
            return;
        }
        let committed = |(partition, mut step): (TopicPartition, Step)| {
            let offset = self.partitions[&partition].seal(&mut step);
            let metadata = checkpoint::encode_windowings(&self.job, &step.checkpoints);
            transaction.offsets.push((partition, Committed { offset, metadata }));
            (partition, step, offset)
        };
        let steps = steps.into_iter().map(committed).collect();
        let rows = transaction.messages.iter().filter(|message| message.to == Destination::Rows).count() as u64;
        self.pending = Some(Pending { steps, rows });
        self.actions.push_back(Action::Commit(transaction));
    }

    /// The driver is sending the transaction. Building it may have taken seconds, which are not the broker's.
    pub(crate) fn handle_sent(&mut self, now: Now, transaction: &Transaction) {
        self.room.handle_sent(now.steady, transaction);
    }

    /// What there is to tell after [`Self::handle_outcome`].
    pub(crate) fn take_findings(&mut self) -> Vec<Finding> {
        std::mem::take(&mut self.findings)
    }

    pub fn handle_outcome(&mut self, now: Now, outcome: Outcome) {
        self.findings = Vec::from_iter(self.room.handle_outcome(now.steady, outcome));
        let Pending { steps, rows } = self.pending.take().expect("only a transaction that was sent has an outcome");
        match outcome {
            Outcome::Committed => {
                self.committed_at = now.steady;
                let mut excerpts = Vec::new();
                for (partition, mut step, offset) in steps {
                    self.findings
                        .extend(step.skipped.drain(..).map(|skips| Finding::ValuesSkipped { partition: None, skips }));
                    if let Some(merging) = self.partitions.get_mut(&partition) {
                        excerpts.append(&mut step.excerpts);
                        merging.apply(step, offset);
                    }
                }
                self.actions.push_back(Action::Report(Event::RowsWritten { rows, excerpts }));
            }
            // The panes are still there, so the next tick writes the same rows again.
            Outcome::Aborted => {}
            Outcome::Unknown => steps.into_iter().for_each(|(partition, ..)| self.release(partition)),
        }
    }

    /// How far backfill has narrowed the estimates that it is working on. Nothing is written.
    pub fn preview(&self) -> Event {
        Event::Previewed(self.partitions.values().flat_map(MergePartition::preview).collect())
    }

    /// The time up to which all of this instance's merge partitions have closed their windows.
    pub(crate) fn closed_to(&self) -> Option<Millis> {
        self.partitions.values().filter_map(MergePartition::closed_to).min()
    }

    /// The memory that the panes take. This visits every group.
    pub(crate) fn pane_bytes(&self) -> usize {
        self.partitions.values().map(MergePartition::pane_bytes).sum()
    }

    /// For each partition, the committed offset before which no message is needed any more.
    pub(crate) fn committed_offsets(&self) -> impl Iterator<Item = (TopicPartition, Offset)> {
        self.partitions.iter().map(|(&partition, merging)| (partition, merging.committed()))
    }
}

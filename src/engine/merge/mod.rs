//! The merge stage: partials to result rows, in the second transaction. It never sheds.
//!
//! Its durable state is the partials topic itself. With its rows it commits the first offset that an unfinished window
//! needs, and a checkpoint of which windows are written. A new owner replays from that offset, and writes only what the
//! checkpoint does not cover. A [`snapshot`] keeps the replay short. State that is spilled and then lost costs the same replay.

mod draft;
mod edges;
mod emitted;
mod estimator;
mod fill;
mod finish;
mod memory;
mod others;
mod partition;
mod reading;
mod refresh;
mod regroup;
mod replay;
mod room;
mod rows;
mod sessions;
mod snapshot;
mod state;
mod strata;
mod tick;
mod translation;
mod unread;
mod windowing;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use bytesize::ByteSize;

use super::backpressure::Terms;
use super::driver::{Committed, Ends, Recovery, Steer, Transaction};
use crate::engine::checkpoint::{self, Checkpoint};
use crate::engine::editions;
use crate::engine::event::Event;
use crate::engine::finding::Finding;
use crate::engine::output::{Excerpt, Listing, Message};
use crate::engine::partials::DecodeError;
use crate::engine::partials::flat::FlatPartials;
use crate::job::plan::Job;
use crate::job::program::Program;
use crate::model::block::{Offset, TopicPartition};
use crate::model::fault::Fault;
use crate::model::time::Seconds;
use crate::state::spill::{Lost, Pool, Usage};
pub use estimator::{Estimator, Look};
use memory::StateMemory;
use others::OtherEditions;
use partition::{Folded, MergePartition};
use room::Room;
use snapshot::SnapshotPace;
use state::FoldError;
use tick::Pending;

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
pub struct MergeStage {
    job: Arc<Program>,
    ending: Option<Ending>,
    /// Whether other instances have committed all that the ending asks for.
    is_done_by_peers: bool,
    owned: BTreeSet<TopicPartition>,
    /// The owned partitions that have been taken up.
    partitions: BTreeMap<TopicPartition, MergePartition>,
    others: OtherEditions,
    /// The job's edition, until a transaction has stored it.
    announcement: Option<Message>,
    pending: Option<Pending>,
    committed_at: Seconds,
    room: Room,
    snapshot_pace: SnapshotPace,
    /// `None` where the map stage waits for each fold, and needs no reports.
    terms: Option<Terms>,
    memory: StateMemory,
    /// Until they are taken, or the next transaction ends.
    findings: Vec<Finding>,
    actions: VecDeque<Action>,
}

impl MergeStage {
    pub fn new(job: Arc<Job>) -> Self {
        Self::with(Program::of_job(job), false, Pool::unlimited())
    }

    /// With a broker, it keeps its transactions to what that takes in time, and must be told [`Self::handle_sent`]. It
    /// then ends at `input.stop`, unless it is given another ending.
    pub(crate) fn with(job: Arc<Program>, has_broker: bool, pool: Pool) -> Self {
        let stops = has_broker && job.pipeline.source.stop.is_some();
        Self {
            ending: stops.then(|| Ending { ends: Ends::new(), for_good: false }),
            is_done_by_peers: false,
            owned: BTreeSet::new(),
            partitions: BTreeMap::new(),
            others: OtherEditions::default(),
            announcement: editions::message(&job),
            pending: None,
            committed_at: f64::NEG_INFINITY,
            room: Room::new(&job.plan, has_broker),
            snapshot_pace: SnapshotPace::new(&job.plan),
            terms: has_broker.then(|| Terms::of(&job)),
            memory: StateMemory::new(pool),
            findings: Vec::new(),
            actions: VecDeque::new(),
            job,
        }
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
        let decode = |committed: &Committed| Ok(checkpoint::decode_windowings(&self.job, &committed.metadata)?.1);
        let checkpoints = committed.values().map(decode).collect::<Result<Vec<_>, Fault>>()?;
        let is_done = |checkpoints: &&Vec<Checkpoint>| {
            self.ending.as_ref().is_some_and(|ending| checkpoints[0].drained == Some(ending.sum()))
        };
        self.is_done_by_peers = checkpoints.iter().filter(is_done).count() == self.job.shards as usize;
        Ok(())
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

    fn handle_lost(&mut self, partition: TopicPartition, cause: &Lost) {
        self.findings.push(Finding::StateLost { partition: partition.partition, cause: cause.to_string() });
        self.release(partition);
    }

    /// Why the driver must hand over no partials for now, if it must not.
    pub(crate) fn pause(&self) -> Option<String> {
        let (pool, limit) = (&self.memory.pool, ByteSize(self.memory.pool.limit() as u64));
        let refusal = pool.refusal().filter(|_| pool.is_stuck())?;
        Some(format!(
            "{refusal}. The state is over `runtime.state_memory`, {limit}, and needs room in `runtime.state_dir`"
        ))
    }

    /// Whether the stage is waiting for [`Self::handle_recovered`].
    pub fn needs_recovery(&self) -> bool {
        self.partitions.len() < self.owned.len() && self.pending.is_none()
    }

    /// Whether the recovery must come with the debts topic, for the editions that are stored there.
    pub(crate) fn needs_debts_topic(&self, recovery: &Recovery) -> bool {
        self.others.are_needed(&self.job, recovery)
    }

    pub fn handle_recovered(&mut self, recovery: &Recovery) -> Result<(), Fault> {
        self.others.learn(&self.job, recovery)?;
        for &partition in &self.owned {
            let Some(log) = recovery.logs.get(&partition).filter(|_| !self.partitions.contains_key(&partition)) else {
                continue;
            };
            let (offset, checkpoints) = match recovery.committed.get(&partition) {
                Some(committed) => (committed.offset, self.others.checkpoints(&self.job, committed)?),
                None => (0, vec![Checkpoint::default(); self.job.pipeline.windowings.len()]),
            };
            if offset < log.start {
                return Err(Fault::ParcelsLost {
                    topic: self.job.plan.partials_topic(),
                    shard: partition.partition,
                    offset,
                });
            }
            let merging = MergePartition::new(&self.job, &self.memory.pool, partition.partition, offset, checkpoints);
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
        let (writer, is_own) = (&partials.rest.fingerprint, partials.rest.fingerprint == self.job.fingerprint);
        let translation = if is_own { None } else { self.others.translation(&self.job, writer)? };
        if !is_own && translation.is_none() {
            self.release(partition);
            return Ok(());
        }
        match merging.fold(offset, (&partials, translation), bytes.len()) {
            Ok(Folded::Report(events)) => self.actions.extend(events.into_iter().map(Action::Report)),
            Ok(Folded::Rewind) => self.actions.push_back(Action::Steer(Steer::Fetch(partition, merging.committed()))),
            Err(FoldError::Lost(cause)) => self.handle_lost(partition, &cause),
            Err(FoldError::Fault(fault)) => return Err(fault),
        }
        self.memory.handle_folded(self.partitions.values_mut());
        Ok(())
    }

    /// How far backfill has narrowed the estimates that it is working on. Nothing is written.
    pub fn preview(&self) -> Event {
        Event::Previewed(self.previews().filter_map(|it| Excerpt::of(&self.job.pipeline.queries, &it)).collect())
    }

    /// The same, of every query.
    pub(crate) fn previews(&self) -> impl Iterator<Item = Listing> {
        self.partitions.values().flat_map(MergePartition::preview)
    }

    /// How this instance's merge partitions stand. Only the driver knows their `lag`.
    pub(crate) fn merging(&self, lag: u64) -> Finding {
        let closed_to = self.partitions.values().filter_map(MergePartition::closed_to).min();
        Finding::Merging { partitions: self.partitions.len(), closed_to, lag, state: self.state_bytes() }
    }

    /// The new queries and values that have no figure in the next window to close.
    pub(crate) fn pending(&self) -> BTreeSet<String> {
        self.partitions.values().flat_map(MergePartition::pending).collect()
    }

    pub(crate) fn state_bytes(&self) -> Usage {
        self.memory.pool.usage()
    }

    /// For each partition, the committed offset before which no message is needed any more.
    pub(crate) fn committed_offsets(&self) -> impl Iterator<Item = (TopicPartition, Offset)> {
        self.partitions.iter().map(|(&partition, merging)| (partition, merging.committed()))
    }
}

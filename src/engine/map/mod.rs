//! The map stage: input offsets to partials or copies, ledger rows and dead letters, in the first transaction.
//!
//! After anything that puts uncommitted work in doubt (a revocation, a failed commit, a truncated log) it drops
//! that work and takes its partitions up again from their committed offsets. That costs a replay of two batches at
//! most, and leaves one way to recover, which every start exercises.

mod alignment;
mod backfill;
mod batch;
mod combiner;
mod commit;
mod copier;
mod cursor;
mod debts;
mod dispatch;
mod drain;
mod feed;
mod idle;
mod input;
mod limit;
mod lookup;
mod pace;
mod peers;
mod recover;
mod sampling;
mod shortcut;
mod task;
mod tick;
mod unsettled;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

pub use batch::Batch;
pub use task::{MapTask, Mapped, Mapper, ReduceTask, Reduced};

use super::driver::{self, Committed, Ends, Outcome, Recovery, Steer};
use crate::control::admission::Admission;
use crate::engine::debt;
use crate::engine::event::Event;
use crate::engine::repartition::Spreader;
use crate::job::plan::Job;
use crate::model::block::{Lane, Offset, Record, Records, TopicPartition};
use crate::model::fault::Fault;
use crate::model::ledger::{Entry, Fate};
use crate::model::time::{Millis, Now, Seconds};
use crate::record::catalog::SchemaId;
use crate::state::Rows;
use alignment::Alignment;
use commit::Batches;
use cursor::Cursor;
use debts::Debts;
use dispatch::{Class, Repaying, Running};
use drain::Drain;
use feed::Feed;
use idle::{IdleClock, Quiet};
use input::InputPartition;
use limit::BatchLimit;
use lookup::Lookup;
use pace::Pace;
use peers::Peers;

#[derive(Debug)]
pub enum Action<R> {
    Steer(Lane, Steer),
    Map(MapTask<R>),
    Reduce(ReduceTask),
    /// Commit this under the group membership of this very moment, then call [`MapStage::handle_outcome`].
    Commit(Batch),
    /// Add the registry's answers for these to the decoder's catalog, then call [`MapStage::handle_looked_up`].
    LookUp(Vec<SchemaId>),
    /// Leave the group and join it again, so that it assigns all partitions anew.
    Rejoin,
    Report(Event),
}

#[derive(Debug)]
pub struct MapStage<R> {
    job: Arc<Job>,
    /// Set for a run that drains, which never sheds and is never idle.
    drain: Option<Drain>,
    /// Set for a job that repartitions.
    spreader: Option<Spreader>,
    owned: BTreeSet<TopicPartition>,
    /// The owned partitions that have been taken up.
    sources: BTreeMap<TopicPartition, InputPartition<R>>,
    lease: u64,
    partitions: Vec<i32>,
    /// Partitions that appeared while this instance was reading, each with its least watermark then. Its partials
    /// have held the merge stage there ever since.
    added: BTreeMap<TopicPartition, Millis>,
    admission: Admission,
    decided_at: Seconds,
    reported_at: Seconds,
    running: Running,
    /// There while the stage waits for the registry.
    lookup: Option<Lookup<R>>,
    repaying: Repaying,
    /// When a worker was last handed live input that is not protected.
    unprotected_at: Seconds,
    batches: Batches,
    batch_limit: BatchLimit,
    pace: Pace,
    idle_clock: IdleClock,
    alignment: Option<Alignment>,
    /// Where every partition of the job was last seen to end.
    ends: Ends,
    peers: Peers,
    actions: VecDeque<Action<R>>,
}

impl<R: Record> MapStage<R> {
    pub fn new(job: Arc<Job>, drain: Option<Ends>, seed: u64) -> Self {
        Self {
            admission: job.plan.admission(drain.is_some(), seed),
            batches: Batches::new(job.plan.overload.commit_interval.as_secs_f64()),
            batch_limit: BatchLimit::new(&job.plan, drain.is_some()),
            pace: Pace::new(&job.plan.overload),
            alignment: Alignment::new(&job.plan, drain.is_some()),
            spreader: job.plan.repartition().map(|it| Spreader::new(it.scheme, job.target.partitions)),
            job,
            drain: drain.map(Drain::new),
            owned: BTreeSet::new(),
            sources: BTreeMap::new(),
            lease: 0,
            partitions: Vec::new(),
            added: BTreeMap::new(),
            decided_at: f64::NEG_INFINITY,
            reported_at: f64::NEG_INFINITY,
            running: Running::default(),
            lookup: None,
            repaying: Repaying::No,
            unprotected_at: f64::NEG_INFINITY,
            idle_clock: IdleClock::default(),
            ends: Ends::new(),
            peers: Peers::new(),
            actions: VecDeque::new(),
        }
    }

    /// The next effect. Call [`Self::handle_tick`] first, and perform them all before any other call.
    pub fn poll_action(&mut self) -> Option<Action<R>> {
        self.actions.pop_front()
    }

    pub fn handle_assigned(&mut self, sources: &[TopicPartition]) {
        self.owned.extend(sources);
        self.peers.handle_rebalanced();
    }

    pub fn handle_revoked(&mut self, sources: &[TopicPartition]) {
        for partition in sources {
            self.owned.remove(partition);
            self.admission.remove(*partition);
        }
        if sources.iter().any(|partition| self.sources.contains_key(partition)) {
            self.start_over();
        }
    }

    /// The client cannot go on from where it was: a log was truncated, or a seek failed.
    pub fn handle_position_lost(&mut self) {
        self.start_over();
    }

    fn start_over(&mut self) {
        self.lease += 1;
        self.batches.discard();
        for partition in std::mem::take(&mut self.sources).into_keys() {
            self.actions
                .extend([Lane::Live, Lane::Backfill].map(|lane| Action::Steer(lane, Steer::Release(partition))));
        }
    }

    /// Whether the stage is waiting for [`Self::handle_recovered`].
    pub fn needs_recovery(&self) -> bool {
        // A commit that is under way may yet move the offsets.
        self.sources.len() < self.owned.len() && !self.is_committing()
    }

    /// Whether the stage is waiting for [`Self::handle_outcome`].
    pub fn is_committing(&self) -> bool {
        self.batches.is_committing()
    }

    /// Whether every owned partition is being read, the registry answers, and the output takes what is written.
    pub fn is_working(&self, now: Now) -> bool {
        self.sources.len() == self.owned.len() && self.lookup.is_none() && !self.batches.is_stuck(now.steady)
    }

    /// The partitions to be taken up that have debts. If there are any, the recovery must come with the debts topic.
    pub fn debtors(&self, recovery: &Recovery) -> Result<Vec<TopicPartition>, Fault> {
        let checkpoints = recover::checkpoints(&self.job, &recovery.committed)?;
        let owes = |partition: &TopicPartition| checkpoints.get(partition).is_some_and(|state| state.owing.is_some());
        Ok(self
            .owned
            .iter()
            .copied()
            .filter(|partition| !self.sources.contains_key(partition) && owes(partition))
            .collect())
    }

    pub fn handle_recovered(&mut self, now: Now, recovery: &Recovery) -> Result<(), Fault> {
        let checkpoints = recover::checkpoints(&self.job, &recovery.committed)?;
        self.handle_partitions(&recovery.partitions);
        for &partition in &self.owned {
            // A partition can be assigned a moment before the metadata shows it; the next recovery has it.
            let Some(log) = recovery.logs.get(&partition).filter(|_| !self.sources.contains_key(&partition)) else {
                continue;
            };
            let closed_to = self.added.get(&partition).copied();
            let (offset, state) = recover::start(&self.job, partition, recovery, &checkpoints, closed_to)?;
            let debts = state.owing.map(|owing| debt::recover(&self.job, partition, owing, recovery)).transpose()?;
            let debts = Debts::new(partition, state.owing, debts.unwrap_or_default());
            self.admission.add(now.steady, partition, log.end);
            let mut cursor = Cursor::new(partition, offset, state, debts, self.admission.backlog_end(partition));
            if offset < log.start {
                cursor.unsettled.push_bare(Entry::bare(partition, offset..log.start, Fate::Lost));
            }
            let stop = self.drain.as_ref().map_or(Offset::MAX, |drain| drain.end(partition));
            let (feed, quiet) = (Feed::new(partition, offset.max(log.start)), Quiet::new(now.steady, log.end));
            let (log_start, taken_up_at) = (log.start, now.wall);
            let input = InputPartition { partition, feed, cursor, backfill: None, quiet, log_start, taken_up_at, stop };
            self.sources.insert(partition, input);
        }
        // Until a first commit fixes it, `start = "latest"` would mean another place after a crash.
        self.batches.touch(f64::NEG_INFINITY);
        self.decided_at = f64::NEG_INFINITY;
        Ok(())
    }

    /// The input topics now have this many partitions.
    pub fn handle_partitions(&mut self, partitions: &[i32]) {
        if let Some(watermark) = self.least_watermark() {
            let added = TopicPartition::all(partitions)
                .filter(|partition| partition.partition >= self.partitions[partition.topic]);
            self.added.extend(added.map(|partition| (partition, watermark)));
        }
        driver::raise(&mut self.partitions, partitions);
    }

    /// The output topic of a job that repartitions now has this many partitions.
    pub fn handle_target(&mut self, partitions: usize) {
        if self.spreader.as_mut().is_some_and(|spreader| spreader.resize(partitions)) {
            self.actions.push_back(Action::Report(Event::TargetResized { partitions }));
        }
    }

    /// What a drain waits for, in a job that has no merge stage to end it.
    fn undrained(&self) -> Option<impl Iterator<Item = &TopicPartition>> {
        self.drain.as_ref().filter(|_| self.spreader.is_some()).map(|drain| drain.left.keys())
    }

    pub fn is_finished(&self) -> bool {
        self.undrained().is_some_and(|mut left| left.next().is_none())
    }

    fn least_watermark(&self) -> Option<Millis> {
        self.sources.values().map(|input| input.cursor.state.promise).min()
    }

    /// How long after one request for [`Self::handle_end`] the next is due.
    pub fn sample_interval(&self, now: Now) -> Seconds {
        self.pace.sample_interval(now.steady)
    }

    /// A request sent at `asked_at` found the readable log of `partition` to end at `end`. `uncommitted` says that
    /// more lies behind a producer's open transaction.
    pub fn handle_end(&mut self, asked_at: Seconds, partition: TopicPartition, end: Offset, uncommitted: bool) {
        self.admission.handle_end(asked_at, partition, end);
        if self.ends.insert(partition, end) != Some(end) {
            self.pace.handle_growth(asked_at);
        }
        if let Some(input) = self.sources.get_mut(&partition) {
            input.quiet.handle_end(asked_at, end, uncommitted);
        }
    }

    /// Whether the stage needs to know, by [`Self::handle_peers`], how far other instances have got.
    pub fn needs_peers(&self) -> bool {
        let has_peers = self.sources.len() < TopicPartition::all(&self.partitions).count();
        let is_idle = self.sources.values().any(|input| input.cursor.state.idle);
        (has_peers && (is_idle || self.alignment.as_ref().is_some_and(Alignment::is_large) || self.has_orphans()))
            || self.undrained().is_some_and(|mut left| left.any(|partition| !self.owned.contains(partition)))
    }

    fn has_orphans(&self) -> bool {
        self.peers.lacks(TopicPartition::all(&self.partitions).filter(|partition| !self.owned.contains(partition)))
    }

    pub fn handle_peers(
        &mut self,
        asked_at: Seconds,
        committed: &BTreeMap<TopicPartition, Committed>,
    ) -> Result<(), Fault> {
        let states = recover::checkpoints(&self.job, committed)?.into_iter();
        self.peers.handle_commits(asked_at, states.map(|(at, state)| (at, (committed[&at].offset, state))).collect());
        if let Some(drain) = &mut self.drain {
            self.peers.sources.iter().for_each(|(&at, (offset, state))| drain.handle_committed(at, *offset, state));
        }
        if self.peers.wants_rebalance(self.has_orphans()) {
            self.actions.push_back(Action::Rejoin);
        }
        Ok(())
    }

    pub fn handle_records(&mut self, now: Now, lane: Lane, partition: TopicPartition, records: Records<R>) {
        let Some(input) = self.sources.get_mut(&partition) else { return };
        let sought = input.feed_of(lane).and_then(|feed| feed.handle_records(now.steady, records));
        // Backfill is left waiting whenever live input needs the time, so its seeks measure nothing.
        if lane == Lane::Live {
            input.quiet.handle_record(now.steady);
            sought.into_iter().for_each(|took| self.admission.costs.handle_sought(took));
        }
    }

    /// The lane's client has delivered every record of `partition` before `end`.
    pub fn handle_caught_up(&mut self, lane: Lane, partition: TopicPartition, end: Offset) {
        if let Some(feed) = self.sources.get_mut(&partition).and_then(|input| input.feed_of(lane)) {
            feed.handle_caught_up(end);
        }
    }

    /// A worker spent `took` on a block.
    pub fn handle_mapped(&mut self, mapped: Mapped<R>, took: Seconds) {
        let (work, ticket) = (dispatch::work(&mapped.task), &mapped.task.ticket);
        let class = self.class_of(ticket);
        self.running.finish(class, work);
        if !mapped.unknown.is_empty() {
            return self.set_aside(mapped.task, mapped.unknown);
        }
        self.admission.costs.handle_mapped(work, took, self.admission.task_time(), class == Class::Controlled);
        if let Some(input) = self.sources.get_mut(&ticket.source).filter(|_| ticket.lease == self.lease) {
            if let Some((alignment, times)) = self.alignment.as_mut().zip(mapped.times) {
                alignment.handle_rows(times.newest, mapped.bundles.iter().map(Rows::bytes).sum());
            }
            input.handle_mapped(mapped);
        }
    }

    pub fn handle_reduced(&mut self, reduced: Reduced) {
        self.batches.handle_reduced(reduced);
    }

    pub fn handle_outcome(&mut self, now: Now, outcome: Outcome) {
        let receipt = self.batches.take_receipt();
        if outcome != Outcome::Committed {
            return self.start_over();
        }
        for (partition, offset, state) in receipt.offsets {
            self.drain.iter_mut().for_each(|drain| drain.handle_committed(partition, offset, &state));
            self.admission.handle_committed(partition, offset);
        }
        self.batch_limit.handle_committed(receipt.bytes, now.steady - receipt.sent_at);
        if let Some(opened_at) = receipt.opened_at.filter(|opened_at| opened_at.is_finite()) {
            self.admission.costs.handle_committed(now.steady - receipt.sent_at, now.steady - opened_at);
        }
        self.actions.push_back(Action::Report(Event::Settled { entries: receipt.entries, wall: now.wall }));
    }
}

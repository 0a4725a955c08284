//! The map stage: input records to partials or copies, ledger rows and dead letters, in the first transaction.
//!
//! [`MapStage`] only joins its parts. This file takes in what the driver reports, and [`tick`] acts on it.
//!
//! After anything that puts uncommitted work in doubt (a revocation, a failed commit, a truncated log), the stage drops
//! that work and takes its partitions up again from their committed offsets. That costs a replay of two batches at
//! most, and leaves one way to recover, which every start exercises.

mod assignment;
mod backfill;
mod batch;
mod commit;
mod cursor;
mod debts;
mod diagnose;
mod drain;
mod feed;
mod input;
mod inputs;
mod limit;
mod lookup;
mod pace;
mod peers;
mod recover;
mod sampling;
mod scans;
mod scheduler;
mod task;
mod tick;
mod unsettled;
mod watermark;
mod worker;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

pub use batch::Batch;
pub use task::{Dispatch, Finished, MapTask, Mapped, ReduceTask, Reduced};
pub use worker::Mapper;

use super::backpressure::{Backpressure, Written};
use super::continuity::TopicIds;
use super::driver::{Committed, Ends, Outcome, Recovery, Steer};
use super::event::Event;
use super::finding::Finding;
use super::output::Message;
use super::{checkpoint, editions};
use crate::control::admission::Admission;
use crate::job::edition::Changes;
use crate::job::plan::Job;
use crate::job::program::Program;
use crate::model::block::{Lane, Offset, Piece, Records, TopicPartition};
use crate::model::fault::Fault;
use crate::model::time::{NEVER, Now, Seconds};
use crate::record::catalog::SchemaId;
use crate::state::Rows;
use assignment::Assignment;
use commit::Batches;
use input::InputPartition;
use inputs::Inputs;
use lookup::SchemaLookup;
use pace::Pace;
use scheduler::{Class, Scheduler};
use watermark::{Alignment, HoldWatch, IdleClock};

/// However costly records are, a scan may parse this many before it stops early.
const PARSED_MIN: u64 = 8;

#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "a release has fixed the variants, and few actions are ever queued")]
pub enum Action<R> {
    Steer(Lane, Steer),
    /// Have a worker map this, and hand its result to the stage.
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
    job: Arc<Program>,
    topic_ids: TopicIds,
    /// Which partitions there are, which are ours, and how far other instances have got with theirs.
    assignment: Assignment,
    /// The records and blocks of the partitions that are being read.
    inputs: Inputs<R>,
    /// Which offsets are read, delayed or shed.
    admission: Admission,
    /// Which block the workers get next.
    scheduler: Scheduler,
    /// Blocks that wait for the schema registry.
    lookup: SchemaLookup<R>,
    /// `None` if partitions never go idle.
    idle_clock: Option<IdleClock>,
    /// `None` if no partition ever waits for another.
    alignment: Option<Alignment>,
    hold_watch: HoldWatch,
    /// What has settled, on its way into a transaction.
    batches: Batches,
    /// How much of what is committed the merge stage has yet to read.
    backpressure: Backpressure,
    /// How often to decide, report, poll and commit.
    pace: Pace,
    /// The job's edition, until a transaction has stored it.
    announcement: Option<Message>,
    actions: VecDeque<Action<R>>,
}

impl<R: Piece> MapStage<R> {
    /// With `drain`, the stage reads up to those ends, never sheds, and takes no partition for idle.
    pub fn new(job: Arc<Job>, drain: Option<Ends>, seed: u64) -> Self {
        Self::with(Program::of_job(job), TopicIds::default(), drain, seed)
    }

    pub(crate) fn with(job: Arc<Program>, topic_ids: TopicIds, drain: Option<Ends>, seed: u64) -> Self {
        let (plan, drains) = (&job.plan, drain.is_some());
        let mut admission = plan.admission(drains, seed);
        job.pipeline.keep.iter().for_each(|_| admission.expect_scans());
        Self {
            topic_ids,
            assignment: Assignment::new(drain),
            inputs: Inputs::new(),
            admission,
            scheduler: Scheduler::new(plan.runtime.workers, plan.runtime.memory),
            lookup: SchemaLookup::new(),
            idle_clock: IdleClock::new(&job).filter(|_| !drains),
            alignment: Alignment::new(plan, drains),
            hold_watch: HoldWatch::default(),
            batches: Batches::new(&job, drains),
            backpressure: Backpressure::new(&job, drains),
            pace: Pace::new(&plan.overload),
            announcement: editions::message(&job),
            actions: VecDeque::new(),
            job,
        }
    }

    /// The next effect. Call [`Self::handle_tick`] first, and perform them all before any other call.
    pub fn poll_action(&mut self) -> Option<Action<R>> {
        self.actions.pop_front()
    }

    /// What a worker needs for the task of an [`Action::Map`].
    pub(crate) fn dispatch(&self, task: MapTask<R>) -> Dispatch<R> {
        // The backfill lane has a watermark of its own, which only its records move.
        let input = self.inputs.get(task.ticket.source).filter(|_| task.ticket.lane == Lane::Live);
        let timeline = input.map(|input| input.cursor.watermark.timeline).unwrap_or_default();
        let parsed_max =
            (2 * self.admission.costs.task_size(self.admission.task_time())).unsigned_abs().max(PARSED_MIN);
        Dispatch { task, timeline, output_max: self.batches.limit().block_bytes(), parsed_max }
    }

    /// What [`Fetcher::expect`](crate::engine::fetcher::Fetcher::expect) is told before a seek of the live lane.
    pub(crate) fn run_end(&self, partition: TopicPartition) -> Option<Offset> {
        self.inputs.get(partition)?.feed.run_end()
    }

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

    fn start_over(&mut self) {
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

    /// Whether the stage is waiting for [`Self::handle_outcome`].
    pub fn is_committing(&self) -> bool {
        self.batches.is_committing()
    }

    /// Whether every owned partition is being read, the registry answers, and the output takes what is written.
    pub fn is_working(&self, now: Now) -> bool {
        self.waits_for(now).is_none()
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

    /// The input topics now have this many partitions.
    pub fn handle_partitions(&mut self, counts: &[i32]) {
        self.assignment.handle_counts(counts, self.inputs.least_watermark());
    }

    /// The output topic of a job that repartitions now has this many partitions.
    pub fn handle_target(&mut self, partitions: usize) {
        if self.batches.resize_target(partitions) {
            self.actions.push_back(Action::Report(Event::TargetResized { partitions }));
        }
    }

    /// The partitions that a drain still waits for, in a job that has no merge stage to end it.
    fn undrained(&self) -> Option<impl Iterator<Item = TopicPartition>> {
        self.assignment.undrained().filter(|_| self.job.plan.repartition().is_some())
    }

    pub fn is_finished(&self) -> bool {
        self.undrained().is_some_and(|mut left| left.next().is_none())
    }

    /// How long after one request for [`Self::handle_end`] the next is due.
    pub fn sample_interval(&self, now: Now) -> Seconds {
        self.pace.sample_interval(now.steady)
    }

    /// A request sent at `asked_at` found the readable log of `partition` to end at `end`. `uncommitted` says that
    /// more lies behind a producer's open transaction.
    pub fn handle_end(&mut self, asked_at: Seconds, partition: TopicPartition, end: Offset, uncommitted: bool) {
        if self.assignment.handle_end(partition, end) {
            self.handle_growth(asked_at);
        }
        self.admission.handle_end(asked_at, partition, end);
        if let Some(input) = self.inputs.get_mut(partition) {
            let front = self.idle_clock.as_ref().map_or(NEVER, IdleClock::front);
            input.cursor.quiet.handle_end(asked_at, end, uncommitted, front);
        }
    }

    fn handle_growth(&mut self, now: Seconds) {
        self.pace.handle_growth(now).into_iter().for_each(|until| self.admission.handle_silence(until));
    }

    /// How often to call [`Self::handle_peers`], if at all. Where nothing else needs it, [`Self::holder`] does.
    pub(crate) fn peers_interval(&self) -> Option<Seconds> {
        let has_peers =
            self.assignment.peers().has_joined() && self.assignment.owned().len() < self.assignment.all().count();
        let has_windows = self.job.pipeline.source.has_watermarks;
        if self.needs_peers() { Some(0.25) } else { (has_peers && has_windows).then_some(1.0) }
    }

    /// Whether the stage needs to know, by [`Self::handle_peers`], how far other instances have got.
    pub fn needs_peers(&self) -> bool {
        let has_peers = self.inputs.len() < self.assignment.all().count();
        let is_idle = self.inputs.iter().any(|input| input.cursor.watermark.is_idle);
        let is_far_ahead = self.alignment.as_ref().is_some_and(Alignment::is_far_ahead);
        let watches_front = self.idle_clock.as_ref().is_some_and(IdleClock::watches_front);
        (has_peers && (is_idle || is_far_ahead || watches_front || self.assignment.has_orphans()))
            || self.undrained().is_some_and(|mut left| left.any(|partition| !self.assignment.owns(partition)))
    }

    pub fn handle_peers(
        &mut self,
        asked_at: Seconds,
        committed: &BTreeMap<TopicPartition, Committed>,
    ) -> Result<(), Fault> {
        let checkpoints = recover::checkpoints(&self.job, committed)?.into_iter();
        let commits = checkpoints.map(|(at, checkpoint)| (at, (committed[&at].offset, checkpoint))).collect();
        self.assignment.handle_peers(asked_at, commits);
        if self.assignment.wants_rebalance() {
            self.actions.push_back(Action::Rejoin);
        }
        Ok(())
    }

    /// Whether to find out, for [`Self::handle_merge_progress`], how far the merge stage has got. If so, it counts as asked.
    pub(crate) fn wants_merge_progress(&mut self, now: Now) -> bool {
        self.backpressure.take_question(now.steady)
    }

    /// Takes the ends of the merge partitions, and what is committed for them.
    pub(crate) fn handle_merge_progress(
        &mut self,
        asked_at: Seconds,
        ends: &Ends,
        committed: &BTreeMap<TopicPartition, Committed>,
    ) -> Result<(), Fault> {
        let read_to = |(&partition, it): (&TopicPartition, &Committed)| {
            Ok((partition, checkpoint::decode_windowings(&self.job, &it.metadata)?.1[0].read_to))
        };
        let (read_to, costs) =
            (committed.iter().map(read_to).collect::<Result<_, Fault>>()?, &mut self.admission.costs);
        self.backpressure.handle_progress(asked_at, ends, &read_to, costs.commit());
        costs.handle_merge_wait(self.backpressure.delay());
        Ok(())
    }

    /// As [`Self::handle_outcome`], with what the transaction had for the merge stage.
    pub(crate) fn handle_written(&mut self, now: Now, outcome: Outcome, written: &Written) {
        if outcome == Outcome::Committed {
            self.backpressure.handle_written(now.steady, written);
        }
        self.handle_outcome(now, outcome);
    }

    /// Queues fetched records. They wait in their partition's feed until [`Self::handle_tick`] hands them out.
    pub fn handle_records(&mut self, now: Now, lane: Lane, partition: TopicPartition, records: Records<R>) {
        let Some(input) = self.inputs.get_mut(partition) else { return };
        let has_grown = records.offsets().is_some_and(|offsets| offsets.end > self.admission.end(partition));
        let seek_time = input.feed_of(lane).and_then(|feed| feed.enqueue(now.steady, records));
        if has_grown {
            self.handle_growth(now.steady);
        }
        // Backfill is left waiting whenever live input needs the time, so its seeks measure nothing.
        if lane == Lane::Live {
            seek_time.into_iter().for_each(|took| self.admission.costs.handle_sought(took));
        }
    }

    /// The lane's fetcher has delivered every record of `partition` before `end`.
    pub fn handle_caught_up(&mut self, lane: Lane, partition: TopicPartition, end: Offset) {
        if let Some(feed) = self.inputs.get_mut(partition).and_then(|input| input.feed_of(lane)) {
            feed.handle_caught_up(end);
        }
    }

    /// A worker spent `took` on a block. The result waits until [`Self::handle_tick`] settles it, in offset order.
    pub(crate) fn handle_finished(&mut self, Finished { mut mapped, notes }: Finished<R>, took: Seconds) {
        let class = self.class_of(&mapped.task.ticket);
        self.scheduler.handle_finished(class, mapped.task.work());
        if !mapped.unknown.is_empty() {
            return self.actions.extend(self.lookup.set_aside(mapped.task, mapped.unknown).map(Action::LookUp));
        }
        let (left, work) = (notes.stopped_at.map(|offset| mapped.task.split_off(offset)), mapped.task.work());
        match class {
            Class::Scan => self.admission.costs.handle_scanned(work, took),
            _ => self.admission.costs.handle_mapped(work, took, self.admission.task_time(), class == Class::Controlled),
        }
        if let Some(input) = self.inputs.holder_of(&mapped.task.ticket) {
            if let Some((alignment, times)) = self.alignment.as_mut().zip(mapped.times) {
                alignment.handle_rows(times.newest, mapped.bundles.iter().map(Rows::bytes).sum());
            }
            input.handle_finished(Finished { mapped, notes }, left);
        }
    }

    pub(crate) fn handle_without_notes(&mut self, mapped: Mapped<R>, took: Seconds) {
        self.handle_finished(Finished::without_notes(mapped, self.job.plan.windows), took);
    }

    /// The decoder's catalog now has the answers to the last [`Action::LookUp`].
    pub fn handle_looked_up(&mut self, now: Now) {
        let (waited, tasks) = self.lookup.handle_answer(now.steady);
        if waited > self.admission.slice_time() {
            // What has gathered is a backlog, which is never given up, even with `backfill = false`.
            for input in self.inputs.iter_mut() {
                input.cursor.backlog_end = self.admission.start_backlog(input.partition);
            }
        }
        for task in tasks {
            if self.inputs.holder_of(&task.ticket).is_some() {
                self.start(task);
            }
        }
    }

    pub fn handle_reduced(&mut self, reduced: Reduced) {
        self.batches.handle_reduced(reduced);
    }

    pub fn handle_outcome(&mut self, now: Now, outcome: Outcome) {
        self.backpressure.handle_outcome();
        let Some(receipt) = self.batches.handle_outcome(now.steady, outcome) else { return self.start_over() };
        self.announcement = None;
        for (partition, offset, checkpoint) in receipt.offsets {
            self.assignment.handle_committed(partition, offset, &checkpoint);
            self.admission.handle_committed(partition, offset);
        }
        if let Some(opened_at) = receipt.opened_at.filter(|opened_at| opened_at.is_finite()) {
            self.admission.costs.handle_committed(now.steady - receipt.sent_at, now.steady - opened_at);
        }
        self.actions.push_back(Action::Report(Event::Settled { entries: receipt.entries, wall: now.wall }));
        if receipt.rows > 0 {
            self.actions.push_back(Action::Report(Event::RowsWritten { rows: receipt.rows, excerpts: Vec::new() }));
        }
        if self.batches.is_oversized() {
            self.start_over();
        }
    }
}

//! The map stage: input records to partials or copies, ledger rows and dead letters, in the first transaction.
//!
//! [`MapStage`] only joins its parts. [`ownership`], [`polls`] and [`intake`] take in what the driver reports, and [`tick`]
//! acts on it.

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
mod intake;
mod limit;
mod lookup;
mod ownership;
mod pace;
mod peers;
mod polls;
mod recover;
mod sampling;
mod scans;
mod scheduler;
mod task;
mod tick;
mod unsettled;
mod watermark;
mod worker;

use std::collections::VecDeque;
use std::sync::Arc;

pub use batch::Batch;
pub use task::{Dispatch, Finished, MapTask, Mapped, ReduceTask, Reduced};
pub use worker::Mapper;

use super::backpressure::Backpressure;
use super::continuity::TopicIds;
use super::driver::{Ends, Steer};
use super::editions;
use super::event::Event;
use super::output::Message;
use crate::control::admission::Admission;
use crate::job::plan::Job;
use crate::job::program::Program;
use crate::model::block::{Lane, Offset, Piece, TopicPartition};
use crate::model::time::Now;
use crate::record::catalog::SchemaId;
use assignment::Assignment;
use commit::Batches;
use inputs::Inputs;
use lookup::SchemaLookup;
use pace::Pace;
use scheduler::Scheduler;
use watermark::{Alignment, HoldWatch, IdleClock};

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

    /// What [`Fetcher::expect`](crate::engine::fetcher::Fetcher::expect) is told before a seek of the live lane.
    pub(crate) fn run_end(&self, partition: TopicPartition) -> Option<Offset> {
        self.inputs.get(partition)?.feed.run_end()
    }

    /// Whether the stage is waiting for [`Self::handle_outcome`].
    pub fn is_committing(&self) -> bool {
        self.batches.is_committing()
    }

    /// Whether every owned partition is being read, the registry answers, and the output takes what is written.
    pub fn is_working(&self, now: Now) -> bool {
        self.waits_for(now).is_none()
    }

    /// The partitions that a drain still waits for, in a job that has no merge stage to end it.
    fn undrained(&self) -> Option<impl Iterator<Item = TopicPartition>> {
        self.assignment.undrained().filter(|_| self.job.plan.repartition().is_some())
    }

    pub fn is_finished(&self) -> bool {
        self.undrained().is_some_and(|mut left| left.next().is_none())
    }
}

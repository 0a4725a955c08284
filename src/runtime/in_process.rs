//! Both stages and the workers, with no Kafka between them. A transaction is a call from one stage to the next.

use std::sync::Arc;

use crossbeam_channel::{Receiver, Select};

use super::pool::{Done, Pool};
use super::{Error, state_dir, tables};
use crate::engine::continuity::TopicIds;
use crate::engine::driver::{Ends, Outcome, Recovery, Transaction};
use crate::engine::event::Event;
use crate::engine::fetcher::{Delivery, Fetcher};
use crate::engine::finding::Finding;
use crate::engine::map::{self, MapStage, Mapped};
use crate::engine::merge::{self, MergeStage};
use crate::engine::output::Destination;
use crate::job::plan::{Encoding, Spec, Start};
use crate::job::program::Program;
use crate::kafka::registry;
use crate::model::block::{Lane, Offset, TopicPartition};
use crate::model::failure;
use crate::model::ledger::Tally;
use crate::model::time::{Now, Seconds};
use crate::observe::{Findings, clock};

const MERGE_PARTITION: TopicPartition = TopicPartition { topic: 0, partition: 0 };

/// What the engine leaves to its caller.
pub enum Effect {
    /// Its rows are JSON.
    Write(Transaction),
    Report(Event),
    Note(Finding),
}

/// What a run that ends has to say for itself.
pub struct Summary {
    pub tally: Tally,
    /// The offsets that are settled.
    pub offsets: u64,
    pub findings: Findings,
}

impl Summary {
    pub fn new(program: &Program) -> Self {
        Self { tally: Tally::default(), offsets: 0, findings: Findings::of(program) }
    }

    /// Takes note of an effect, or hands it to `write`.
    pub fn take(&mut self, effect: Effect, write: impl FnOnce(&Transaction) -> Result<(), Error>) -> Result<(), Error> {
        match effect {
            Effect::Write(transaction) => write(&transaction)?,
            Effect::Report(Event::Settled { entries, .. }) => entries.iter().for_each(|entry| {
                self.tally += entry.tally;
                self.offsets += entry.width();
            }),
            Effect::Report(_) => {}
            Effect::Note(finding) => self.findings.add(&finding),
        }
        Ok(())
    }
}

pub struct InProcess<F: Fetcher> {
    pub job: Arc<Program>,
    pub map: MapStage<F::Piece>,
    pub merge: MergeStage,
    /// By lane. A run that never sheds needs only the first.
    pub fetchers: Vec<F>,
    pool: Pool<F::Piece>,
    finished: Receiver<Done<F::Piece>>,
    registry: Option<registry::Client>,
    /// Stands for the end of the partials topic.
    partials_end: Offset,
}

impl<F: Fetcher> InProcess<F> {
    /// Takes up this many empty partitions of the job's first topic.
    pub fn start(mut spec: Spec, partitions: i32, drain: Option<Ends>, fetchers: Vec<F>) -> Result<Self, Error> {
        spec.plan.input.topics.truncate(1);
        let logs = TopicPartition::all(&[partitions]).map(|partition| (partition, 0..0)).collect();
        Self::on_logs(spec, &Recovery { partitions: vec![partitions], logs, ..Recovery::default() }, drain, fetchers)
    }

    /// Takes up each of the logs, from its start.
    pub fn on_logs(mut spec: Spec, input: &Recovery, drain: Option<Ends>, fetchers: Vec<F>) -> Result<Self, Error> {
        tables::load(&spec)?;
        let plan = &mut spec.plan;
        // Nothing will be replayed, so no snapshot is needed.
        (plan.input.start, plan.output.encoding, plan.runtime.snapshot_after) =
            (Start::Earliest, Encoding::Json, usize::MAX);
        let registry = plan.input.registry.as_ref().map(registry::Client::new).transpose()?;
        let job = Arc::new(Program::offline(spec, 1));
        let (done, finished) = crossbeam_channel::unbounded();
        let pool = Pool::start(&job, move |task| drop(done.send(task)))?;

        let mut map = MapStage::with(Arc::clone(&job), TopicIds::default(), drain, clock::now().wall.unsigned_abs());
        map.handle_assigned(&Vec::from_iter(input.logs.keys().copied()));
        map.handle_recovered(clock::now(), input)?;
        let mut merge = MergeStage::with(Arc::clone(&job), false, state_dir::pool(&job.options)?);
        if job.plan.repartition().is_none() {
            merge.handle_assigned(&[MERGE_PARTITION]);
            merge.handle_recovered(&Recovery { logs: [(MERGE_PARTITION, 0..0)].into(), ..Recovery::default() })?;
        }
        Ok(Self { job, map, merge, fetchers, pool, finished, registry, partials_end: 0 })
    }

    /// Lets both stages act on all that has happened, and then fetches. Returns whether anything was fetched.
    pub fn turn(&mut self, perform: impl FnMut(Effect) -> Result<(), Error>) -> Result<bool, Error> {
        self.turn_and_inspect(perform, |_| {})
    }

    /// As [`Self::turn`], and shows `inspect` each block that a worker has finished.
    pub fn turn_and_inspect(
        &mut self,
        mut perform: impl FnMut(Effect) -> Result<(), Error>,
        mut inspect: impl FnMut(&Mapped<F::Piece>),
    ) -> Result<bool, Error> {
        for done in self.finished.try_iter() {
            if let Done::Mapped { finished, .. } = &done {
                inspect(&finished.mapped);
            }
            done.deliver(&mut self.map)?.map_or(Ok(()), |event| perform(Effect::Report(event)))?;
        }
        let now = clock::now();
        self.tick_map(now, &mut perform)?;
        self.tick_merge(now, &mut perform)?;
        Ok(self.fetch(Lane::Live)? | self.fetch(Lane::Backfill)?)
    }

    /// Sleeps until a worker is done, a stage is due, `woken` is signalled, or `limit` on the steady clock.
    pub fn wait(&self, woken: &Receiver<()>, limit: Seconds) {
        let mut select = Select::new();
        select.recv(&self.finished);
        select.recv(woken);
        let due_at = self.map.next_deadline().into_iter().chain(self.merge.next_deadline()).fold(limit, f64::min);
        _ = select.ready_timeout(clock::until(due_at));
        _ = woken.try_recv();
    }

    fn tick_map(&mut self, now: Now, perform: &mut impl FnMut(Effect) -> Result<(), Error>) -> Result<(), Error> {
        self.map.handle_tick(now);
        while let Some(action) = self.map.poll_action() {
            match action {
                map::Action::Steer(lane, steer) => self.fetchers[lane as usize].steer(steer)?,
                map::Action::Map(task) => self.pool.map(now.steady, self.map.dispatch(task)),
                map::Action::Reduce(task) => self.pool.reduce(task),
                map::Action::Commit(batch) => {
                    let transaction = batch.encode(&self.job, &self.job.pipeline, now.wall);
                    self.fold(&transaction)?;
                    perform(Effect::Write(transaction))?;
                    self.map.handle_outcome(now, Outcome::Committed);
                    self.map.take_findings().into_iter().try_for_each(|finding| perform(Effect::Note(finding)))?;
                }
                map::Action::LookUp(ids) => {
                    let registry = self.registry.as_ref().expect("framed input has a registry");
                    registry.look_up(&self.job.plan.input.decoder, &ids)?;
                    self.map.handle_looked_up(clock::now());
                }
                map::Action::Report(event) => perform(Effect::Report(event))?,
                map::Action::Rejoin => {}
            }
        }
        Ok(())
    }

    fn tick_merge(&mut self, now: Now, perform: &mut impl FnMut(Effect) -> Result<(), Error>) -> Result<(), Error> {
        self.tick_merge_stage(now)?;
        while let Some(action) = self.merge.poll_action() {
            match action {
                merge::Action::Commit(transaction) => {
                    self.merge.handle_outcome(now, Outcome::Committed);
                    self.merge.take_findings().into_iter().try_for_each(|finding| perform(Effect::Note(finding)))?;
                    // After provisional rows, the stage writes nothing until it has read their keys back.
                    self.fold(&transaction)?;
                    perform(Effect::Write(transaction))?;
                    self.tick_merge_stage(now)?;
                }
                merge::Action::Report(event) => perform(Effect::Report(event))?,
                merge::Action::Steer(_) => {}
            }
        }
        Ok(())
    }

    /// There are no partials to replay here, and nobody to make room. So what would cost a job time ends this run.
    fn tick_merge_stage(&mut self, now: Now) -> Result<(), Error> {
        self.merge.handle_tick(now);
        let lost = self.merge.take_findings().into_iter().find_map(|finding| match finding {
            Finding::StateLost { cause, .. } => Some(cause),
            _ => None,
        });
        lost.or_else(|| self.merge.pause()).map_or(Ok(()), |cause| Err(failure::Error::Fatal(cause).into()))
    }

    fn fold(&mut self, transaction: &Transaction) -> Result<(), Error> {
        for message in transaction.messages.iter().filter(|message| matches!(message.to, Destination::Partials(_))) {
            self.merge.handle_partials(MERGE_PARTITION, self.partials_end, &message.value)?;
            self.partials_end += 1;
        }
        Ok(())
    }

    fn fetch(&mut self, lane: Lane) -> Result<bool, Error> {
        if !self.map.is_hungry(lane) {
            return Ok(false);
        }
        // With no committed offsets to go back to, and nobody to wait for a cure, any trouble ends the run.
        let (now, mut trouble) = (clock::now(), None);
        let fetched = self.fetchers[lane as usize].poll(|delivery| match delivery {
            Delivery::Records(partition, records) => self.map.handle_records(now, lane, partition, records),
            Delivery::CaughtUp(partition, end) => self.map.handle_caught_up(lane, partition, end),
            Delivery::Truncated => trouble = Some("the input was deleted as it was read".into()),
            Delivery::Trouble(cause) => trouble = Some(cause),
        });
        trouble.map_or(Ok(fetched > 0), |cause| Err(failure::Error::Fatal(cause).into()))
    }
}

//! Both stages and the pool, with no Kafka between them. A transaction is a call from one stage to the next.

use std::sync::Arc;

use crossbeam_channel::Receiver;

use super::Error;
use super::pool::{Done, Pool};
use crate::engine::driver::{Ends, Outcome, Recovery, Steer, Transaction};
use crate::engine::event::Event;
use crate::engine::map::{self, MapStage};
use crate::engine::merge::{self, MergeStage};
use crate::engine::output::Destination;
use crate::job::plan::{Encoding, Job, Plan};
use crate::kafka::registry;
use crate::model::block::{Lane, Offset, Record, TopicPartition};
use crate::observe::clock;

const MERGE_PARTITION: TopicPartition = TopicPartition { topic: 0, partition: 0 };

/// What the engine leaves to whoever feeds it.
pub enum Effect {
    Steer(Lane, Steer),
    /// Its rows are JSON.
    Write(Transaction),
    Report(Event),
}

pub struct Engine<R> {
    pub job: Arc<Job>,
    pub mapping: MapStage<R>,
    pub merging: MergeStage,
    /// The pool's results, which are for `mapping`.
    pub finished: Receiver<Done<R>>,
    pool: Pool<R>,
    registry: Option<registry::Client>,
    parcels: Offset,
}

impl<R: Record + Send + 'static> Engine<R> {
    /// Takes up this many empty partitions of the plan's first topic.
    pub fn start(mut plan: Plan, partitions: i32, drain: Option<Ends>) -> Result<Self, Error> {
        plan.input.topics.truncate(1);
        plan.output.encoding = Encoding::Json;
        // Nothing will be replayed.
        plan.runtime.snapshot_after = usize::MAX;
        let registry = plan.input.registry.as_ref().map(registry::Client::new).transpose()?;
        let job = Arc::new(Job::offline(plan, 1));
        let (done, finished) = crossbeam_channel::unbounded();
        let pool = Pool::start(&job, move |task| drop(done.send(task)))?;

        let sources: Vec<_> = TopicPartition::all(&[partitions]).collect();
        let logs = sources.iter().map(|&partition| (partition, 0..0)).collect();
        let recovery = Recovery { partitions: vec![partitions], logs, ..Recovery::default() };
        let mut mapping = MapStage::new(Arc::clone(&job), drain, clock::now().wall.unsigned_abs());
        mapping.handle_assigned(&sources);
        mapping.handle_recovered(clock::now(), &recovery)?;
        let mut merging = MergeStage::new(Arc::clone(&job));
        if job.plan.repartition().is_none() {
            merging.handle_assigned(&[MERGE_PARTITION]);
            merging.handle_recovered(&recovery)?;
        }
        Ok(Self { job, mapping, merging, finished, pool, registry, parcels: 0 })
    }

    /// Lets both stages act on all that they have been told.
    pub fn turn(&mut self, mut perform: impl FnMut(Effect) -> Result<(), Error>) -> Result<(), Error> {
        let now = clock::now();
        self.mapping.handle_tick(now);
        while let Some(action) = self.mapping.poll_action() {
            match action {
                map::Action::Map(task) => self.pool.map(now.steady, task),
                map::Action::Reduce(task) => self.pool.reduce(task),
                map::Action::Commit(batch) => {
                    let transaction = batch.into_transaction(&self.job, now.wall);
                    self.fold(&transaction)?;
                    perform(Effect::Write(transaction))?;
                    self.mapping.handle_outcome(now, Outcome::Committed);
                }
                map::Action::LookUp(ids) => {
                    let registry = self.registry.as_ref().expect("framed input has a registry");
                    registry.look_up(&self.job.plan.input.decoder, &ids)?;
                    self.mapping.handle_looked_up(clock::now());
                }
                map::Action::Steer(lane, steer) => perform(Effect::Steer(lane, steer))?,
                map::Action::Report(event) => perform(Effect::Report(event))?,
                map::Action::Rejoin => {}
            }
        }
        self.merging.handle_tick(now);
        while let Some(action) = self.merging.poll_action() {
            match action {
                merge::Action::Commit(transaction) => {
                    self.merging.handle_outcome(now, Outcome::Committed);
                    // After provisional rows, the stage writes nothing until it has read their keys back.
                    self.fold(&transaction)?;
                    perform(Effect::Write(transaction))?;
                    self.merging.handle_tick(now);
                }
                merge::Action::Report(event) => perform(Effect::Report(event))?,
                merge::Action::Steer(_) => {}
            }
        }
        Ok(())
    }

    fn fold(&mut self, transaction: &Transaction) -> Result<(), Error> {
        for message in transaction.messages.iter().filter(|message| matches!(message.to, Destination::Partials(_))) {
            self.merging.handle_partials(MERGE_PARTITION, self.parcels, &message.value)?;
            self.parcels += 1;
        }
        Ok(())
    }
}

//! One simulated process. It does for the stages what `runtime` does, with delays in place of threads.

use std::collections::BTreeMap;
use std::sync::Arc;

use rand::RngExt;

use super::World;
use super::batches::batches;
use super::cluster::{Client, Log, Stage};
use crate::control::placement::Placement;
use crate::engine::backpressure::Written;
use crate::engine::continuity::{self, Break, TopicIds, Traces};
use crate::engine::driver::{Outcome, Recovery, Transaction};
use crate::engine::fetcher::Delivery;
use crate::engine::finding::Holder;
use crate::engine::map::{self, Dispatch, Finished, MapStage, Mapper, Reduced};
use crate::engine::merge::{self, MergeStage};
use crate::job::plan::Job;
use crate::job::program::Program;
use crate::model::block::{Lane, Records, TopicPartition};
use crate::model::time::{Now, Seconds};
use crate::record::Format;
use crate::record::batch::RecordBatch;
use crate::record::catalog::{Registered, SchemaId};
use crate::state::spill::{ModelDisk, Pool};

struct Worker {
    mapper: Mapper,
    free_at: Seconds,
    /// The result that it hands over at `free_at`, and how long that took.
    result: Option<(Finished<RecordBatch>, Seconds)>,
}

struct Sent {
    transaction: Transaction,
    generation: u64,
    arrives_at: Seconds,
    times_out: bool,
}

/// One stage's dealings with the cluster.
#[derive(Default)]
struct Link {
    owned: Vec<TopicPartition>,
    client: Client,
    sent: Option<Sent>,
}

pub struct Instance {
    id: u64,
    job: Arc<Program>,
    topic_ids: TopicIds,
    map: MapStage<RecordBatch>,
    pub(super) merge: MergeStage,
    pub(super) disk: ModelDisk,
    /// The merge stage is busy folding until then.
    folded_at: Seconds,
    /// What the map stage's last transaction had for the merge stage.
    written: Written,
    input: Link,
    backfill: Client,
    partials: Link,
    placement: Placement<Dispatch<RecordBatch>>,
    workers: Vec<Worker>,
    reduced: Vec<Reduced>,
    /// The schemas that the registry has yet to answer for.
    asked: Option<Vec<SchemaId>>,
    generation: u64,
    sampled_at: Seconds,
    previewed_at: Seconds,
    frozen_until: Seconds,
}

impl World {
    fn vary(&mut self, mean: Seconds) -> Seconds {
        mean * self.random.random_range(0.5..1.5)
    }

    fn answers(&self) -> bool {
        self.now.steady >= self.cut_off_until
    }
}

impl Link {
    /// Takes on a new assignment, and returns what is revoked.
    fn reassign(&mut self, owned: Vec<TopicPartition>, lost: bool) -> Vec<TopicPartition> {
        let before = std::mem::replace(&mut self.owned, owned);
        before.into_iter().filter(|partition| lost || !self.owned.contains(partition)).collect()
    }

    fn send(&mut self, world: &mut World, job: &Job, stage: Stage, generation: u64, mut transaction: Transaction) {
        if let Some(saboteur) = &mut world.saboteur {
            saboteur.spoil(job, stage, &mut transaction, &self.client, &world.cluster.input);
        }
        let now = world.now.steady;
        let deadline = now + job.plan.kafka.transaction_timeout().as_secs_f64();
        let taken_at = world.quota.as_mut().map_or(Some(now), |quota| quota.take(now, &transaction, deadline));
        let arrives_at = taken_at.unwrap_or(deadline).max(now) + world.vary(world.physics.commit);
        self.sent = Some(Sent { transaction, generation, arrives_at, times_out: taken_at.is_none() });
    }

    fn outcome(&mut self, world: &mut World, stage: Stage) -> Option<Outcome> {
        let sent = self.sent.take_if(|sent| sent.arrives_at <= world.now.steady && world.answers())?;
        if sent.times_out {
            return Some(Outcome::Unknown);
        }
        let fails = world.random.random_bool(world.physics.commit_failures);
        let tried = !fails || world.random.random_bool(0.5);
        let landed = tried && world.cluster.commit(world.now.wall, stage, sent.generation, sent.transaction);
        Some(match (landed, fails) {
            (true, false) => Outcome::Committed,
            (true, true) => Outcome::Unknown,
            (false, true) if world.random.random_bool(0.5) => Outcome::Unknown,
            (false, _) => Outcome::Aborted,
        })
    }
}

impl Instance {
    pub fn new(job: &Arc<Program>, topic_ids: TopicIds, id: u64) -> Self {
        let runtime = &job.plan.runtime;
        let worker = |_| Worker { mapper: Mapper::of(Arc::clone(job)), free_at: 0.0, result: None };
        let disk = ModelDisk::default();
        let pool = Pool::new(job.options.state_memory.unwrap_or(usize::MAX), Box::new(disk.clone()));
        Self {
            id,
            job: Arc::clone(job),
            map: MapStage::with(Arc::clone(job), topic_ids.clone(), None, id),
            topic_ids,
            merge: MergeStage::with(Arc::clone(job), true, pool),
            disk,
            folded_at: 0.0,
            written: Written::default(),
            previewed_at: 0.0,
            input: Link::default(),
            backfill: Client::default(),
            partials: Link::default(),
            placement: Placement::new(runtime.workers, runtime.placement, runtime.locality_wait.as_secs_f64()),
            workers: (0..runtime.workers).map(worker).collect(),
            reduced: Vec::new(),
            asked: None,
            generation: 0,
            sampled_at: 0.0,
            frozen_until: 0.0,
        }
    }

    pub(super) fn crash(self, world: &mut World) {
        for (stage, sent) in [(Stage::Map, self.input.sent), (Stage::Merge, self.partials.sent)] {
            if let Some(sent) = sent.filter(|sent| !sent.times_out && world.random.random_bool(0.5)) {
                world.cluster.commit(world.now.wall, stage, sent.generation, sent.transaction);
            }
        }
        world.cluster.leave(self.id);
    }

    pub(super) fn stall(&mut self, until: Seconds) {
        self.frozen_until = until;
    }

    pub(super) fn expel(&self, world: &mut World) {
        world.cluster.leave(self.id);
    }

    pub(super) fn holder(&mut self, now: Now) -> Option<Holder> {
        self.map.holder(now)
    }

    /// What the writer asks before it commits.
    fn guard(&self, world: &World) -> Result<(), Break> {
        world.cluster.ids.0.iter().try_for_each(|(topic, &id)| self.topic_ids.verify(topic, id))
    }

    pub(super) fn step(&mut self, world: &mut World) -> Result<(), Break> {
        if world.now.steady < self.frozen_until {
            return Ok(());
        }
        // News of a rebalance takes a while, and the instance goes on under its old generation until then.
        if self.generation != world.cluster.generation && world.answers() && world.random.random_bool(0.02) {
            self.follow_group(world);
        }
        self.step_map(world)?;
        if self.job.plan.repartition().is_some() { Ok(()) } else { self.step_merge(world) }
    }

    fn follow_group(&mut self, world: &mut World) {
        let cluster = &mut world.cluster;
        cluster.join(self.id);
        // Whoever has missed a generation may have had a successor in it.
        let lost = cluster.generation > self.generation + 1;
        self.generation = cluster.generation;
        self.map.handle_revoked(&self.input.reassign(cluster.assignment(&cluster.input, self.id), lost));
        self.map.handle_assigned(&self.input.owned);
        self.merge.handle_revoked(&self.partials.reassign(cluster.assignment(&cluster.partials, self.id), lost));
        self.merge.handle_assigned(&self.partials.owned);
    }

    fn step_map(&mut self, world: &mut World) -> Result<(), Break> {
        let now = world.now;
        if let Some(outcome) = self.input.outcome(world, Stage::Map) {
            self.map.handle_written(now, outcome, &self.written);
            self.map.take_findings().iter().for_each(|finding| world.findings.add(finding));
        }
        if self.map.needs_recovery() && world.answers() {
            let recovery = world.cluster.input.recovery();
            let (traces, none) = (continuity::traces_needed(&self.job, &recovery), BTreeMap::new());
            let needs_debts = traces == Some(Traces::Markers) || self.map.needs_debts_topic(&recovery)?;
            let recovery =
                Recovery { debts: if needs_debts { world.cluster.debts.clone() } else { [].into() }, ..recovery };
            let merged = if traces == Some(Traces::MergeCommits) { &world.cluster.partials.committed } else { &none };
            continuity::verify(&self.job, &self.topic_ids, &recovery, merged)?;
            self.map.handle_recovered(now, &recovery)?;
        }
        if world.answers() && now.steady - self.sampled_at >= self.map.sample_interval(now) {
            self.sampled_at = now.steady;
            // An instance that has never had a partition learns of them in no other way.
            self.map.handle_partitions(&world.cluster.input.counts());
            for (partition, log) in world.cluster.input.partitions() {
                self.map.handle_end(now.steady, partition, log.offsets.end, false);
            }
            if self.map.peers_interval().is_some() {
                self.map.handle_peers(now.steady, &world.cluster.input.committed)?;
            }
        }
        if world.answers() && self.map.wants_merge_progress(now) {
            let partials = &world.cluster.partials;
            let ends = partials.partitions().map(|(partition, log)| (partition, log.offsets.end)).collect();
            self.map.handle_merge_progress(now.steady, &ends, &partials.committed)?;
        }
        self.reduced.drain(..).for_each(|reduced| self.map.handle_reduced(reduced));
        self.step_workers(world);
        self.act(world)?;
        for lane in [Lane::Live, Lane::Backfill] {
            let is_overfull = world.overfull > 0.0 && world.random.random_bool(world.overfull);
            if !(self.map.is_hungry(lane) || is_overfull) || !world.answers() {
                continue;
            }
            let limit = world.random.random_range(1..400).max(world.batch_width as usize);
            let pack = |log: &Log, offsets| batches(log, offsets, world.batch_width);
            for delivery in self.client(lane).fetch(now.steady, &world.cluster.input, limit, pack) {
                match delivery {
                    Delivery::Records(partition, records) => self.map.handle_records(now, lane, partition, records),
                    Delivery::CaughtUp(partition, end) => self.map.handle_caught_up(lane, partition, end),
                    Delivery::Truncated => self.map.handle_position_lost(),
                    Delivery::Trouble(_) => {}
                }
            }
            self.act(world)?;
        }
        Ok(())
    }

    fn client(&mut self, lane: Lane) -> &mut Client {
        if lane == Lane::Live { &mut self.input.client } else { &mut self.backfill }
    }

    fn step_workers(&mut self, world: &mut World) {
        let now = world.now.steady;
        for (index, worker) in self.workers.iter_mut().enumerate() {
            while worker.free_at <= now {
                if let Some((finished, took)) = worker.result.take() {
                    self.map.handle_finished(finished, took);
                }
                let Some((dispatch, _)) = self.placement.take(now, index) else { break };
                let finished = worker.mapper.run(dispatch).expect("the model's batches are sound");
                let reads = finished.parsed() as f64 + world.scan_cost * finished.notes.passed.unparsed as f64;
                let took = world.vary(world.physics.record) * reads;
                // A task may begin within the last step, or rounding to steps would waste capacity.
                worker.free_at = worker.free_at.max(now - 1e-3) + took;
                worker.result = Some((finished, took));
            }
        }
    }

    fn act(&mut self, world: &mut World) -> Result<(), Break> {
        let now = world.now;
        if let Some(text) = &world.registry
            && let Some(ids) = self.asked.take()
        {
            let schema = || Ok(Registered { kind: "AVRO".into(), text: text.clone(), references: Vec::new() });
            let answers = ids.into_iter().map(|id| (id, schema())).collect();
            self.job.plan.input.decoder.catalog.learn(Format::Avro, answers, now.wall);
            self.map.handle_looked_up(now);
        }
        self.map.handle_tick(now);
        while let Some(action) = self.map.poll_action() {
            match action {
                map::Action::Steer(lane, steer) => {
                    self.client(lane).steer(steer, now.steady + world.vary(world.physics.seek))
                }
                map::Action::Map(task) => _ = self.placement.place(now.steady, self.map.dispatch(task)),
                map::Action::Reduce(task) => self.reduced.push(task.run()),
                map::Action::Commit(batch) => {
                    self.guard(world)?;
                    let transaction = batch.encode(&self.job, &self.job.pipeline, now.wall);
                    self.written = Written::by(&transaction);
                    self.input.send(world, &self.job, Stage::Map, self.generation, transaction)
                }
                map::Action::Rejoin => world.cluster.leave(self.id),
                map::Action::LookUp(ids) => self.asked = Some(ids),
                map::Action::Report(event) => world.reports.note(&event),
            }
        }
        Ok(())
    }

    fn step_merge(&mut self, world: &mut World) -> Result<(), Break> {
        let now = world.now;
        if !world.answers() || now.steady < self.folded_at {
            return Ok(());
        }
        if let Some(outcome) = self.partials.outcome(world, Stage::Merge) {
            self.merge.handle_outcome(now, outcome);
        }
        if self.merge.needs_recovery() {
            let mut recovery = world.cluster.partials.recovery();
            if self.merge.needs_debts_topic(&recovery) {
                recovery.debts.clone_from(&world.cluster.debts);
            }
            self.merge.handle_recovered(&recovery)?;
        }
        self.merge.handle_tick(now);
        self.note_merge_findings(world);
        while let Some(action) = self.merge.poll_action() {
            match action {
                merge::Action::Steer(steer) => self.partials.client.steer(steer, now.steady),
                merge::Action::Commit(transaction) => {
                    self.guard(world)?;
                    self.merge.handle_sent(now, &transaction);
                    self.partials.send(world, &self.job, Stage::Merge, self.generation, transaction)
                }
                merge::Action::Report(event) => world.reports.note(&event),
            }
        }
        // Someone may open the dashboard in any state that a fault has left.
        if now.steady - self.previewed_at >= 0.5 {
            self.previewed_at = now.steady;
            world.reports.note(&self.merge.preview());
        }
        if self.merge.pause().is_some() {
            return Ok(());
        }
        // A real stage gets back to its rows after a fraction of a second.
        let limit = if world.merge_speed.is_finite() { 1 } else { world.random.random_range(1..4) };
        let pack = |log: &Log, offsets| Records::from_iter(log.between(offsets).iter().cloned());
        for delivery in self.partials.client.fetch(now.steady, &world.cluster.partials, limit, pack) {
            match delivery {
                Delivery::Records(partition, messages) => {
                    let mut messages = messages.as_slice().iter();
                    let bytes: usize = messages.clone().map(|it| it.value.len()).sum();
                    self.folded_at = self.folded_at.max(now.steady) + bytes as f64 / world.merge_speed;
                    messages.try_for_each(|it| self.merge.handle_partials(partition, it.offset, &it.value))?;
                }
                Delivery::CaughtUp(..) | Delivery::Trouble(_) => {}
                Delivery::Truncated => self.merge.handle_position_lost(),
            }
        }
        self.note_merge_findings(world);
        Ok(())
    }

    fn note_merge_findings(&mut self, world: &mut World) {
        self.merge.take_findings().iter().for_each(|finding| world.findings.add(finding));
    }
}

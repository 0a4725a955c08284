//! The real stages under virtual time, on a model of Kafka. A seed decides every delay and every fault.

mod batches;
mod cluster;
mod flaw;
mod instance;

use std::sync::Arc;

use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;

use crate::engine::continuity::Break;
use crate::engine::event::Event;
use crate::engine::output::Message;
use crate::engine::table::TableReader;
use crate::job::config::{self, ConfigError, Isolated, Purpose};
use crate::job::plan::{Plan, Spec};
use crate::job::program::Program;
use crate::model::block::{Line, Offset};
use crate::model::fault::Fault;
use crate::model::time::{Millis, Now, Seconds};
use crate::observe::Findings;
pub use crate::state::spill::DiskFault;
use crate::state::spill::Usage;
pub use cluster::Copied;
use cluster::{Cluster, Keyed, Quota};
pub use flaw::Flaw;
use flaw::Saboteur;
use instance::Instance;

/// Where the wall clock starts: 2024-03-01.
const EPOCH: Millis = 1_709_251_200_000;

/// How the simulated world behaves. Times are means; each one varies by half either way.
#[derive(Clone, Copy, Debug)]
pub struct Physics {
    /// One worker's time for one record.
    pub record: Seconds,
    pub seek: Seconds,
    pub commit: Seconds,
    /// The chance that a transaction is aborted, or ends without telling how.
    pub commit_failures: f64,
}

impl Default for Physics {
    fn default() -> Self {
        Self { record: 1e-3, seek: 0.005, commit: 0.015, commit_failures: 0.0 }
    }
}

/// What the instances have reported that their output does not show.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reports {
    pub shadow_shed: u64,
    pub protected_lag_max: Seconds,
    /// Records that came for a window after its final rows.
    pub missed: u64,
    pub previews: usize,
}

impl Reports {
    fn note(&mut self, event: &Event) {
        match *event {
            Event::ShadowShed { offsets } => self.shadow_shed += offsets,
            Event::ProtectedLag { seconds } => self.protected_lag_max = self.protected_lag_max.max(seconds),
            Event::MissedWindow { records, .. } => self.missed += records,
            Event::Previewed(ref excerpts) => self.previews += excerpts.len(),
            _ => {}
        }
    }
}

/// What an instance can reach.
struct World {
    now: Now,
    physics: Physics,
    cluster: Cluster,
    /// The Avro schema that the registry gives for every id. `None` while it is down.
    registry: Option<String>,
    random: Xoshiro256PlusPlus,
    reports: Reports,
    /// No instance reaches the cluster before this.
    cut_off_until: Seconds,
    saboteur: Option<Saboteur>,
    quota: Option<Quota>,
    /// The chance, at each step, that a fetcher hands over records that its stage has not asked for.
    overfull: f64,
    /// The offsets in each record batch of the input.
    batch_width: Offset,
    /// The bytes of partials that an instance folds in a second.
    merge_speed: f64,
    /// What a record costs that a scan rules out, as a share of one that is parsed.
    scan_cost: f64,
    findings: Findings,
}

pub struct Sim {
    job: Arc<Program>,
    world: World,
    instances: Vec<Instance>,
    started: u64,
}

fn program(spec: Spec, merge_partitions: i32) -> Arc<Program> {
    let mut program = Program::offline(spec, merge_partitions);
    program.stores_editions = true;
    Arc::new(program)
}

impl Sim {
    /// A cluster with no instance yet. The input topics share the partitions evenly, and number them through.
    pub fn new(plan: Plan, partitions: usize, physics: Physics, seed: u64) -> Self {
        Self::of(plan.into(), partitions, physics, seed)
    }

    fn of(spec: Spec, partitions: usize, physics: Physics, seed: u64) -> Self {
        let merge_partitions = spec.plan.runtime.merge_partitions.unwrap_or(2);
        let cluster = Cluster::new(&spec.plan, partitions, merge_partitions as usize);
        let job = program(spec, merge_partitions);
        let findings = Findings::of(&job);
        let (now, random) = (Now { steady: 0.0, wall: EPOCH }, Xoshiro256PlusPlus::seed_from_u64(seed));
        let (registry, reports, cut_off_until, saboteur, quota, overfull) = Default::default();
        let world = World {
            now,
            physics,
            cluster,
            registry,
            random,
            reports,
            cut_off_until,
            saboteur,
            quota,
            overfull,
            batch_width: 1,
            merge_speed: f64::INFINITY,
            scan_cost: 0.002,
            findings,
        };
        Self { job, world, instances: Vec::new(), started: 0 }
    }

    /// As [`Self::new`], from the text of a job file.
    pub fn parse(text: &str, partitions: usize, physics: Physics, seed: u64) -> Result<Self, ConfigError> {
        Ok(Self::of(config::load(text, Purpose::Local, &Isolated)?, partitions, physics, seed))
    }

    /// The instances that start from now on run this job file.
    pub fn deploy(&mut self, text: &str) -> Result<(), ConfigError> {
        self.job = program(config::load(text, Purpose::Local, &Isolated)?, self.job.shards);
        Ok(())
    }

    /// Whether an instance has written all that comes before `input.stop`.
    pub fn has_stopped(&self, index: usize) -> bool {
        self.instances[index].merge.is_finished()
    }

    pub fn now(&self) -> Now {
        self.world.now
    }

    pub fn physics(&mut self) -> &mut Physics {
        &mut self.world.physics
    }

    /// Brings the registry up with this Avro schema under every id, or takes it down.
    pub fn set_registry(&mut self, schema: Option<&str>) {
        self.world.registry = schema.map(String::from);
    }

    /// Lets one millisecond pass.
    pub fn step(&mut self) -> Result<(), Fault> {
        match self.advance().into_iter().next() {
            None => Ok(()),
            Some(Break::Fault(fault)) => Err(fault),
            Some(other) => panic!("an instance has stopped for no good reason: {other}"),
        }
    }

    /// As [`Self::step`], once Kafka has lost some of the job's state. Returns the last words of the instances that stop.
    pub fn step_and_see_stops(&mut self) -> Vec<String> {
        self.advance().iter().map(Break::to_string).collect()
    }

    fn advance(&mut self) -> Vec<Break> {
        let wall = self.world.now.wall + 1;
        self.world.now = Now { steady: (wall - EPOCH) as Seconds / 1e3, wall };
        let mut stops = Vec::new();
        for index in (0..self.instances.len()).rev() {
            if let Err(stop) = self.instances[index].step(&mut self.world) {
                stops.push(stop);
                self.crash(index);
            }
        }
        stops
    }

    /// Limits what all instances together may write.
    pub fn set_quota(&mut self, bytes_per_second: Option<f64>) {
        self.world.quota = bytes_per_second.map(|bytes_per_second| Quota { bytes_per_second, paid_at: f64::MIN });
    }

    /// Limits how fast each instance folds partials.
    pub fn set_merge_speed(&mut self, bytes_per_second: Option<f64>) {
        self.world.merge_speed = bytes_per_second.unwrap_or(f64::INFINITY);
    }

    /// Sets what a record costs that a scan for `overload.keep` rules out, as a share of one that is parsed.
    pub fn set_scan_cost(&mut self, share: f64) {
        self.world.scan_cost = share;
    }

    /// Does this to an instance's disk.
    pub fn spoil_disk(&mut self, index: usize, fault: DiskFault) {
        self.instances[index].disk.suffer(fault, &mut self.world.random);
    }

    /// The size of an instance's state: in memory, and on its disk.
    pub fn state_bytes(&self, index: usize) -> (usize, u64) {
        let Usage { memory, disk } = self.instances[index].merge.state_bytes();
        (memory, disk)
    }

    /// Why an instance has paused, if it has.
    pub fn pause(&self, index: usize) -> Option<String> {
        self.instances[index].merge.pause()
    }

    /// All that has ever been written to the partials topic.
    pub fn partials(&self) -> impl Iterator<Item = &Line> {
        self.world.cluster.partials.logs.iter().flat_map(|log| &log.records)
    }

    /// From now on, the fetchers are overfull for this share of the time.
    pub fn overfill(&mut self, share: f64) {
        self.world.overfull = share;
    }

    /// From now on, the input comes in record batches of this many offsets.
    pub fn set_batch_width(&mut self, offsets: u16) {
        self.world.batch_width = offsets.max(1).into();
    }

    /// Deletes an input topic, and creates it again.
    pub fn recreate_input(&mut self, topic: usize) {
        self.world.cluster.input.recreate(topic);
        self.world.cluster.ids.0.entry(self.job.plan.input.topics[topic].clone()).and_modify(|id| *id += 1);
    }

    /// Deletes the partials topic, and creates it again.
    pub fn recreate_partials(&mut self) {
        let Cluster { partials, ids, input, .. } = &mut self.world.cluster;
        partials.recreate(0);
        ids.0.entry(self.job.plan.partials_topic()).and_modify(|id| *id += 1);
        // Instances that start from now on would have another epoch. All share one here, so what is stored gets another.
        let epoch = format!(r#""epoch":"{}""#, self.job.epoch);
        input.committed.values_mut().for_each(|it| it.metadata = it.metadata.replace(&epoch, r#""epoch":"old""#));
    }

    /// The map stage's offsets expire.
    pub fn forget_offsets(&mut self) {
        self.world.cluster.input.committed.clear();
    }

    /// The partition that each instance says the windows are waiting for.
    pub fn holders(&mut self) -> Vec<Option<usize>> {
        let World { now, cluster, .. } = &self.world;
        self.instances.iter_mut().map(|it| Some(cluster.input.index(it.holder(*now)?.partition))).collect()
    }

    /// What the instances would have logged since the last call, of all that they sum up.
    pub fn take_warnings(&mut self) -> Vec<String> {
        self.world.findings.take_all()
    }

    pub fn produce(&mut self, partition: usize, value: Vec<u8>) {
        self.world.cluster.input.logs[partition].append(self.world.now.wall, value);
    }

    /// Writes a record to the job's first lookup table, or a tombstone. All instances see it at once.
    pub fn write_table(&mut self, key: &[u8], value: Option<&[u8]>) {
        let table = &self.job.pipeline.tables[0];
        let record = Keyed { key, value };
        TableReader::new(table, None).apply(("", 0), &record, &mut table.rows.write()).expect("the record can be read");
    }

    /// Takes up offsets with no record, as transaction markers and compaction do.
    pub fn skip(&mut self, partition: usize, offsets: i64) {
        self.world.cluster.input.logs[partition].offsets.end += offsets;
    }

    /// Retention deletes all that a partition holds.
    pub fn expire(&mut self, partition: usize) {
        let offsets = &mut self.world.cluster.input.logs[partition].offsets;
        offsets.start = offsets.end;
    }

    pub fn partitions(&self) -> usize {
        self.world.cluster.input.logs.len()
    }

    /// Whether all input is read or shed, and no debt is left.
    pub fn is_settled(&self) -> bool {
        let input = &self.world.cluster.input;
        let offset = |partition| input.committed.get(&partition).map_or(0, |committed| committed.offset);
        self.debts() == 0 && input.partitions().all(|(partition, log)| offset(partition) >= log.offsets.end)
    }

    pub fn instances(&self) -> usize {
        self.instances.len()
    }

    pub fn start_instance(&mut self) {
        self.started += 1;
        self.instances.push(Instance::new(&self.job, self.world.cluster.ids.clone(), self.started));
        self.world.cluster.join(self.started);
    }

    /// Ends an instance at once. A transaction that it has sent may or may not land.
    pub fn crash(&mut self, index: usize) {
        self.instances.remove(index).crash(&mut self.world);
    }

    /// Stops an instance past its session timeout. It wakes believing that it still owns its partitions.
    pub fn freeze(&mut self, index: usize, time: Seconds) {
        self.stall(index, time);
        self.instances[index].expel(&mut self.world);
    }

    /// Stops an instance for less than its session timeout.
    pub fn stall(&mut self, index: usize, time: Seconds) {
        self.instances[index].stall(self.world.now.steady + time);
    }

    /// The instances run on for this long, but get no answer from the cluster.
    pub fn cut_off(&mut self, time: Seconds) {
        self.world.cut_off_until = self.world.now.steady + time;
    }

    /// From now on, the instances behave as if they broke this rule.
    pub fn break_rule(&mut self, flaw: Flaw) {
        self.world.saboteur = Some(Saboteur::new(flaw));
    }

    /// The bytes of partials that new owners of the merge partitions would have to read.
    pub fn replay_bytes(&self) -> usize {
        let kept = |log: &cluster::Log| {
            log.records[log.offsets.start as usize..].iter().map(|it| it.value.len()).sum::<usize>()
        };
        self.world.cluster.partials.logs.iter().map(kept).sum()
    }

    /// Every record ever produced to a partition.
    pub fn input(&self, partition: usize) -> &[Line] {
        &self.world.cluster.input.logs[partition].records
    }

    pub fn reports(&self) -> Reports {
        self.world.reports
    }

    /// The committed output of a job that repartitions.
    pub fn copies(&self) -> &[Copied] {
        &self.world.cluster.copies
    }

    /// How many debts are stored.
    pub fn debts(&self) -> usize {
        self.world.cluster.debt_count()
    }

    /// The committed rows, ledger rows and dead letters, each with the time at which it could first be read.
    pub fn output(&self) -> &[(Millis, Message)] {
        &self.world.cluster.output
    }
}

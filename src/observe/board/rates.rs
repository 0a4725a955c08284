//! Counts to rates: one sample a second, for the instance, for each partition and for each worker.

use std::collections::{BTreeMap, VecDeque};

use serde::Serialize;

use super::Totals;
use crate::engine::event::{Event, PartitionOffsets};
use crate::model::block::TopicPartition;
use crate::model::ledger::{Entry, Fate};
use crate::model::time::{Millis, Now, Seconds};
use crate::observe::latencies::Latencies;

const SAMPLE_EVERY: Seconds = 1.0;
const SAMPLES_KEPT: usize = 300;

/// Offsets, or offsets a second.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Flow {
    pub offered: u64,
    pub read: u64,
    pub shed: u64,
    pub backfilled: u64,
}

impl Flow {
    fn add(&mut self, other: Flow) {
        self.offered += other.offered;
        self.read += other.read;
        self.shed += other.shed;
        self.backfilled += other.backfilled;
    }

    fn over(self, time: Seconds) -> Self {
        let [offered, read, shed, backfilled] =
            [self.offered, self.read, self.shed, self.backfilled].map(|count| rate(count, time));
        Self { offered, read, shed, backfilled }
    }
}

fn rate(count: u64, time: Seconds) -> u64 {
    (count as f64 / time).round() as u64
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Sample {
    /// When it ended.
    pub time: Millis,
    #[serde(flatten)]
    pub rates: Flow,
    pub shadow_shed: u64,
    /// The 99th percentile over the records read live, each taken to be as old as the oldest of its range.
    pub latency_ms: Option<Millis>,
    pub lag: u64,
    pub debt: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Worker {
    /// A second.
    records: u64,
    /// The share of its time.
    busy: f64,
}

#[derive(Debug, Serialize)]
pub struct Partition {
    topic: String,
    partition: i32,
    #[serde(flatten)]
    rates: Flow,
    lag: u64,
    debt: u64,
}

/// What has been counted since the last sample.
#[derive(Debug)]
struct Period {
    start: Seconds,
    flows: BTreeMap<TopicPartition, Flow>,
    /// Records and time.
    workers: Vec<(u64, Seconds)>,
    shadow_shed: u64,
    latencies: Latencies,
}

impl Period {
    fn new(start: Seconds, workers: usize) -> Self {
        let (flows, shadow_shed, latencies) = Default::default();
        Self { start, flows, workers: vec![(0, 0.0); workers], shadow_shed, latencies }
    }
}

#[derive(Debug)]
pub struct Rates {
    period: Period,
    offsets: Vec<PartitionOffsets>,
    flows: BTreeMap<TopicPartition, Flow>,
    pub workers: Vec<Worker>,
    pub history: VecDeque<Sample>,
    pub(super) totals: Totals,
}

impl Rates {
    pub fn new(now: Now, workers: usize) -> Self {
        let (offsets, flows, history, totals) = Default::default();
        let idle = vec![Worker { records: 0, busy: 0.0 }; workers];
        Self { period: Period::new(now.steady, workers), offsets, flows, workers: idle, history, totals }
    }

    pub fn report(&mut self, now: Now, event: &Event) {
        match *event {
            Event::Settled { ref entries, wall } => entries.iter().for_each(|entry| self.settled(entry, wall)),
            Event::Mapped { worker, records, took, .. } => {
                let sum = &mut self.period.workers[worker];
                *sum = (sum.0 + records, sum.1 + took);
            }
            Event::ShadowShed { offsets } => self.period.shadow_shed += offsets,
            Event::RowsWritten { rows, .. } => self.totals.rows += rows,
            Event::Sources(ref offsets) => {
                offsets.iter().for_each(|it| self.count(it.source, Flow { offered: it.offered, ..Flow::default() }));
                self.offsets.clone_from(offsets);
                // A sample that ended between two of these would have a tenth more or less on offer than the next.
                if now.steady - self.period.start >= SAMPLE_EVERY {
                    self.sample(now);
                }
            }
            _ => {}
        }
    }

    /// Ends a sample that is overdue. A stage that waits for Kafka reports nothing, and its last rates must not stand.
    pub fn catch_up(&mut self, now: Now) {
        if now.steady - self.period.start >= 2.0 * SAMPLE_EVERY {
            self.sample(now);
        }
    }

    fn count(&mut self, partition: TopicPartition, flow: Flow) {
        self.period.flows.entry(partition).or_default().add(flow);
        self.totals.offsets.add(flow);
    }

    fn settled(&mut self, entry: &Entry, wall: Millis) {
        let mut flow = Flow::default();
        match entry.fate {
            Fate::Read => {
                flow.read = entry.width();
                entry.latency(wall).into_iter().for_each(|it| self.period.latencies.add(it, entry.tally.total()));
            }
            Fate::Shed => flow.shed = entry.width(),
            Fate::Backfilled => flow.backfilled = entry.width(),
            Fate::Expired | Fate::Lost => self.totals.missing += entry.width(),
        }
        self.totals.dead_letters += entry.tally.bad();
        self.count(entry.source, flow);
    }

    fn sample(&mut self, now: Now) {
        let period = std::mem::replace(&mut self.period, Period::new(now.steady, self.workers.len()));
        let (time, mut all) = (now.steady - period.start, Flow::default());
        period.flows.values().for_each(|&flow| all.add(flow));
        self.flows = period.flows.into_iter().map(|(partition, flow)| (partition, flow.over(time))).collect();
        let worker = |(records, took): (u64, Seconds)| Worker {
            records: rate(records, time),
            busy: ((took / time).min(1.0) * 1e3).round() / 1e3,
        };
        self.workers = period.workers.into_iter().map(worker).collect();
        if self.history.len() == SAMPLES_KEPT {
            self.history.pop_front();
        }
        self.history.push_back(Sample {
            time: now.wall,
            rates: all.over(time),
            shadow_shed: rate(period.shadow_shed, time),
            latency_ms: period.latencies.p99(),
            lag: self.offsets.iter().map(|it| it.waiting).sum(),
            debt: self.offsets.iter().map(|it| it.owed).sum(),
        });
    }

    pub fn partitions(&self, topics: &[String]) -> Vec<Partition> {
        let partition = |&PartitionOffsets { source: partition, waiting, owed, .. }| Partition {
            topic: topics[partition.topic].clone(),
            partition: partition.partition,
            rates: self.flows.get(&partition).copied().unwrap_or_default(),
            lag: waiting,
            debt: owed,
        };
        self.offsets.iter().map(partition).collect()
    }
}

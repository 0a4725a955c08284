//! Counts to rates: one sample a second, for the instance, for each partition and for each worker.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use serde::Serialize;

use crate::engine::event::{Event, PartitionOffsets};
use crate::model::block::{Offset, TopicPartition, overlap};
use crate::model::ledger::{Entry, Fate, Tally};
use crate::model::time::{Millis, Now, Seconds};
use crate::observe::latencies::Latencies;

const SAMPLE_EVERY: Seconds = 1.0;
const SAMPLES_KEPT: usize = 300;

/// The share of dead letters is over this many samples that had records, however old.
const SAMPLES_LATELY: usize = 10;

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Totals {
    #[serde(flatten)]
    offsets: Flow,
    /// The offsets that were waiting when their partitions were taken up: all, those that were shed, and those still unread.
    pub backlog: u64,
    put_off: u64,
    pub backlog_left: u64,
    /// Expired or lost: the offsets that the output lacks for good.
    missing: u64,
    dead_letters: u64,
    rows: u64,
}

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

/// A sample, with what the library's type has no place for.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Second {
    #[serde(flatten)]
    pub sample: Sample,
    /// How much of what was shed a second was of a backlog.
    pub put_off: u64,
    #[serde(skip)]
    pub missing: u64,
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
    put_off: u64,
    missing: u64,
    tally: Tally,
    latencies: Latencies,
}

impl Period {
    fn new(start: Seconds, workers: usize) -> Self {
        let (flows, shadow_shed, put_off, missing, tally, latencies) = Default::default();
        Self { start, flows, workers: vec![(0, 0.0); workers], shadow_shed, put_off, missing, tally, latencies }
    }
}

#[derive(Debug)]
pub struct Rates {
    period: Period,
    offsets: Vec<PartitionOffsets>,
    flows: BTreeMap<TopicPartition, Flow>,
    pub workers: Vec<Worker>,
    pub history: VecDeque<Second>,
    tallies: VecDeque<Tally>,
    /// Each with how many of its offsets are unread.
    backlogs: BTreeMap<TopicPartition, (Range<Offset>, u64)>,
    pub(super) totals: Totals,
}

impl Rates {
    pub fn new(now: Now, workers: usize) -> Self {
        let (offsets, flows, history, tallies, backlogs, totals) = Default::default();
        let idle = vec![Worker { records: 0, busy: 0.0 }; workers];
        Self {
            period: Period::new(now.steady, workers),
            offsets,
            flows,
            workers: idle,
            history,
            tallies,
            backlogs,
            totals,
        }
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
                self.backlogs.retain(|&at, &mut (_, left)| left > 0 && offsets.iter().any(|it| it.source == at));
                self.totals.backlog_left = self.backlogs.values().map(|(_, left)| left).sum();
                // A sample that ended between two of these would have a tenth more or less on offer than the next.
                if now.steady - self.period.start >= SAMPLE_EVERY {
                    self.sample(now);
                }
            }
            _ => {}
        }
    }

    pub fn found(&mut self, partition: TopicPartition, backlog: Range<Offset>) {
        let offsets = backlog.end.abs_diff(backlog.start);
        // A partition is taken up anew after an aborted transaction too.
        let known = self.backlogs.insert(partition, (backlog, offsets)).map_or(0, |(_, left)| left);
        self.totals.backlog += offsets.saturating_sub(known);
    }

    /// Of the last records: how many became dead letters, and how many they were.
    pub fn lately(&self) -> [u64; 2] {
        [Tally::bad, Tally::total].map(|count| self.tallies.iter().map(count).sum())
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
            Fate::Expired | Fate::Lost => {
                self.totals.missing += entry.width();
                self.period.missing += entry.width();
            }
        }
        if let Some((backlog, left)) = self.backlogs.get_mut(&entry.source) {
            let offsets = overlap(backlog, &entry.offsets).unsigned_abs();
            if entry.fate == Fate::Shed {
                self.totals.put_off += offsets;
                self.period.put_off += offsets;
            } else {
                *left = left.saturating_sub(offsets);
            }
        }
        self.period.tally += entry.tally;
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
        self.tallies.extend(Some(period.tally).filter(|tally| tally.total() > 0));
        self.tallies.drain(..self.tallies.len().saturating_sub(SAMPLES_LATELY));
        let sample = Sample {
            time: now.wall,
            rates: all.over(time),
            shadow_shed: rate(period.shadow_shed, time),
            latency_ms: period.latencies.p99(),
            lag: self.offsets.iter().map(|it| it.waiting).sum(),
            debt: self.offsets.iter().map(|it| it.owed).sum(),
        };
        self.history.push_back(Second { sample, put_off: rate(period.put_off, time), missing: period.missing });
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

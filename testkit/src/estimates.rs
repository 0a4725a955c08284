//! Traffic whose true figures are known, and how well estimates of it hold them. The simulator and a real broker get the same.

use std::collections::BTreeMap;
use std::io::Write;

use dslash::sim::{Physics, Sim};
use dslash::study::percent;
use rand::distr::weighted::WeightedIndex;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rand_distr::{LogNormal, Pareto};
use serde_json::Value;

use crate::audit::{int, millis};

pub const PARTITIONS: usize = 4;

/// It matches one record in 10,000.
pub const KEEP: &str = "overload.keep = \"level = 'FATAL'\"";

/// The shares of the keys.
const KEYS: [f64; 6] = [0.4, 0.25, 0.15, 0.1, 0.07, 0.03];

const COLUMNS: &str =
    "k, count(*) AS n, count(*) FILTER (WHERE level = 'ERROR') AS errors, sum(v) AS total, avg(v) AS mean,
    approx_quantile(v, 0.5) AS median, approx_quantile(v, 0.99) AS p99, errors / n AS error_rate,
    count(*) FILTER (WHERE level = 'FATAL') AS fatal";

/// Each kind of figure, with its columns.
pub const KINDS: [(&str, &[&str]); 5] = [
    ("count", &["n", "errors"]),
    ("sum", &["total"]),
    ("mean", &["mean"]),
    ("quantile", &["median", "p99"]),
    ("ratio", &["error_rate"]),
];

/// A flush holds records of up to this many milliseconds ago.
const FLUSH_AGE: i64 = 400;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Traffic {
    /// Each record is drawn by itself. Values are lognormal, with σ = 0.5.
    Even,
    /// The same, but values are lognormal with σ = 2 for half of the keys, and Pareto with α = 1.5 for the rest.
    HeavyTails,
    /// At random moments, 2,000 to 8,000 records of one key go to one partition. Half of the keys stamp them as they are sent.
    Flushes,
}

impl Traffic {
    pub const ALL: [(&str, Self); 3] =
        [("even", Self::Even), ("heavy tails", Self::HeavyTails), ("flushes", Self::Flushes)];

    pub fn window(self) -> i64 {
        if self == Self::Flushes { 4_000 } else { 1_000 }
    }

    /// A job with a 1 s target, which sheds for good.
    pub fn job(self) -> String {
        let (seconds, lateness) = (self.window() / 1_000, if self == Self::Flushes { FLUSH_AGE } else { 0 });
        format!(
            "query.q.sql = \"\"\"SELECT window_start, {COLUMNS} FROM TUMBLE(input, ts, INTERVAL '{seconds}' SECOND) GROUP BY 1, 2\"\"\"
             window.lateness = '{lateness}ms'
             window.idle_after = 'off'
             overload.latency_target = '1s'
             overload.backfill = false\n"
        )
    }
}

#[derive(Default)]
struct Truth {
    errors: f64,
    fatal: i64,
    values: Vec<f64>,
}

impl Truth {
    /// Its values are sorted.
    fn of(&self, column: &str) -> f64 {
        let (n, total) = (self.values.len() as f64, || self.values.iter().sum::<f64>());
        // An exact row rounds a quantile to 8 significant bits.
        let quantile =
            |rank: f64| f64::from_bits((self.values[(rank * n).ceil() as usize - 1].to_bits() + (1 << 44)) >> 45 << 45);
        match column {
            "n" => n,
            "errors" => self.errors,
            "total" => total(),
            "mean" => total() / n,
            "median" => quantile(0.5),
            "p99" => quantile(0.99),
            _ => self.errors / n,
        }
    }
}

pub struct Source {
    traffic: Traffic,
    random: Xoshiro256PlusPlus,
    keys: WeightedIndex<f64>,
    /// The records that are due and not made yet. It is negative until the next flush.
    due: f64,
    /// By the start of their window, and their key.
    truths: BTreeMap<(i64, i64), Truth>,
    value: Vec<u8>,
}

impl Source {
    pub fn new(traffic: Traffic, seed: u64) -> Self {
        let (random, keys) = (Xoshiro256PlusPlus::seed_from_u64(seed), WeightedIndex::new(KEYS).unwrap());
        Self { traffic, random, keys, due: 0.0, truths: BTreeMap::new(), value: Vec::new() }
    }

    /// Sends about this many more records, each with its partition.
    pub fn offer(&mut self, records: f64, now: i64, mut send: impl FnMut(usize, &[u8])) {
        self.due += records;
        while self.due >= 1.0 {
            let (key, partition) = (self.random.sample(&self.keys), self.random.random_range(..PARTITIONS));
            let count = if self.traffic == Traffic::Flushes { self.random.random_range(2_000..=8_000) } else { 1 };
            let age = if count > 1 && key % 2 == 0 { FLUSH_AGE } else { 0 };
            (1..=count).for_each(|index| send(partition, self.record(key, now - age * (count - index) / count)));
            self.due -= if count > 1 { -5_000.0 * self.random.random::<f64>().ln() } else { 1.0 };
        }
    }

    fn record(&mut self, key: usize, time: i64) -> &[u8] {
        let value: f64 = match (self.traffic, key % 2) {
            (Traffic::HeavyTails, 0) => self.random.sample(LogNormal::new(3.0, 2.0).unwrap()),
            (Traffic::HeavyTails, _) => self.random.sample(Pareto::new(20.0, 1.5).unwrap()),
            _ => self.random.sample(LogNormal::new(3.0, 0.5).unwrap()),
        };
        let (micros, draw) = ((value * 1e3).ceil() as u64, self.random.random_range(0..10_000));
        let level = if draw == 0 {
            "FATAL"
        } else if draw <= 500 {
            "ERROR"
        } else {
            "INFO"
        };
        let truth = self.truths.entry((time - time % self.traffic.window(), key as i64)).or_default();
        truth.errors += f64::from(level == "ERROR");
        truth.fatal += i64::from(level == "FATAL");
        truth.values.push(micros as f64);
        self.value.clear();
        write!(self.value, r#"{{"k":{key},"level":"{level}","v":{micros},"ts":{time}}}"#).unwrap();
        &self.value
    }

    /// Judges the first rows of the windows that end within `ends`.
    pub fn judge<'r>(mut self, rows: impl Iterator<Item = &'r Value>, ends: std::ops::Range<i64>, score: &mut Score) {
        let window = self.traffic.window();
        self.truths.retain(|&(start, _), _| ends.contains(&(start + window)));
        self.truths.values_mut().for_each(|truth| truth.values.sort_by(f64::total_cmp));
        let mut firsts = BTreeMap::new();
        for row in rows.filter(|row| row["values"].is_object()) {
            firsts.entry((millis(row, "window_start"), int(&row["key"], "k"))).or_insert(row);
        }
        for (&(start, key), truth) in &self.truths {
            let row = firsts.get(&(start, key));
            score.fatal += truth.fatal;
            score.fatal_wrong += i64::from(row.map_or(0, |row| int(&row["values"], "fatal")) != truth.fatal);
            score.unscanned += row.and_then(|row| row["unscanned"].as_i64()).unwrap_or(0);
            let Some(row) = row.filter(|row| row["exact"] == false) else { continue };
            score.add(row, truth);
            if let Some([low, high]) = interval(row, "n") {
                let all: f64 = self.truths.range((start, 0)..(start + 1, 0)).map(|(_, it)| it.of("n")).sum();
                let read = firsts.range((start, 0)..(start + 1, 0)).map(|(_, it)| int(it, "seen")).sum::<i64>() as f64;
                let share = truth.of("n") / all;
                score.widths[0] += (high - low) / all;
                score.widths[1] += 2.0 * 1.96 * (share * (1.0 - share) / read * (1.0 - read / all)).sqrt();
            }
        }
    }
}

fn interval(row: &Value, column: &str) -> Option<[f64; 2]> {
    Some([row["intervals"][column][0].as_f64()?, row["intervals"][column][1].as_f64()?])
}

/// Sums over estimated rows.
#[derive(Clone, Copy, Debug, Default)]
pub struct Score {
    pub rows: u64,
    /// Those whose count has an interval.
    with_interval: u64,
    /// By kind: the intervals that hold the truth, and all.
    held: [[u64; 2]; 5],
    /// Of the intervals of counts, and of those that simple random samples of the same size would have.
    widths: [f64; 2],
    /// Over all windows and keys: the FATAL records, how often their count was wrong at first, and the offsets not scanned.
    pub fatal: i64,
    pub fatal_wrong: i64,
    pub unscanned: i64,
}

impl Score {
    pub const HEADS: [&str; 10] =
        ["traffic", "load", "estimated rows", "with an interval", "count", "sum", "mean", "quantile", "ratio", "width"];

    fn add(&mut self, row: &Value, truth: &Truth) {
        self.rows += 1;
        self.with_interval += u64::from(interval(row, "n").is_some());
        for ([held, all], (_, columns)) in self.held.iter_mut().zip(KINDS) {
            for (column, [low, high]) in columns.iter().filter_map(|column| Some((column, interval(row, column)?))) {
                assert!((low..=high).contains(&row["values"][column].as_f64().unwrap()), "{row}");
                (*held, *all) = (*held + u64::from((low..=high).contains(&truth.of(column))), *all + 1);
            }
        }
    }

    pub fn with_interval(&self) -> f64 {
        self.with_interval as f64 / self.rows as f64
    }

    /// By kind.
    pub fn coverage(&self) -> [f64; 5] {
        self.held.map(|[held, all]| held as f64 / all as f64)
    }

    /// That of the intervals of counts, over a simple random sample's.
    pub fn width(&self) -> f64 {
        self.widths[0] / self.widths[1]
    }

    pub fn cells(&self, traffic: &str, load: f64) -> [String; 10] {
        let [count, sum, mean, quantile, ratio] = self.coverage().map(percent);
        let (rows, with, width) =
            (self.rows.to_string(), percent(self.with_interval()), format!("{:.2}", self.width()));
        [traffic.into(), format!("{load}×"), rows, with, count, sum, mean, quantile, ratio, width]
    }
}

/// A burst in the simulator.
#[derive(Clone, Copy, Debug)]
pub struct Burst {
    pub traffic: Traffic,
    /// Records a second.
    pub capacity: f64,
    /// As a multiple of that.
    pub load: f64,
    pub seconds: i64,
}

impl Burst {
    /// `more` is added to the job file. Every window of the burst is judged, its first and last too.
    pub fn simulate(self, seed: u64, more: &str, score: &mut Score) -> Sim {
        let job = format!("{}runtime = {{ workers = 2, merge_partitions = 1 }}\n{more}", self.traffic.job());
        let physics = Physics { record: 2.0 / self.capacity, ..Physics::default() };
        let (mut sim, mut source) =
            (Sim::parse(&job, PARTITIONS, physics, seed).unwrap(), Source::new(self.traffic, !seed));
        sim.start_instance();
        let (start, calm) = (sim.now().wall, 1_000 + seed as i64 * 137 % 1_000);
        for millis in 0..calm + self.seconds * 1_000 {
            let load = if millis < calm { 0.3 } else { self.load };
            source.offer(load * self.capacity / 1e3, sim.now().wall, |partition, value| {
                sim.produce(partition, value.into())
            });
            sim.step().unwrap();
        }
        let end = sim.now().wall;
        (0..PARTITIONS).for_each(|partition| sim.produce(partition, closing(end + FLUSH_AGE)));
        (0..3_000).for_each(|_| sim.step().unwrap());
        let rows = Vec::from_iter(sim.output().iter().map(|(_, it)| serde_json::from_slice(&it.value).unwrap()));
        source.judge(rows.iter(), start + calm..end, score);
        sim
    }
}

/// A record of no key that is judged, which closes the windows before its time.
pub fn closing(time: i64) -> Vec<u8> {
    format!(r#"{{"k":-1,"ts":{time}}}"#).into_bytes()
}

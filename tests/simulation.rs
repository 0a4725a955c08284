//! The core under virtual time: break things, stop breaking them, then demand the answer of a recount.
//!
//! `DSLASH_SEEDS=from..to` runs other seeds.

#[path = "support/audit.rs"]
mod audit;
#[path = "support/latency.rs"]
mod latency;

use audit::{Input, Output, Rules, Summary, int};
use dslash::config::{self, Isolated, Purpose};
use dslash::output::Destination;
use dslash::sim::{Physics, Sim};
use latency::Timeline;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::Value;

const TARGET: &str = "[overload]\nlatency_target = '1s'";

/// Records a second, for two workers and the default physics.
const CAPACITY: f64 = 2_000.0;

const TUMBLING: Rules = Rules { key: "k", size: 1_000, every: 1_000, lateness: 0, idles: false };

struct Story {
    sim: Sim,
    rules: Rules,
    partitions: usize,
    random: Xoshiro256PlusPlus,
    /// How far behind the clock a record's time may be.
    disorder: i64,
    /// The partitions that records go to.
    busy: usize,
    owed: f64,
}

impl Story {
    fn new(seed: u64, rules: Rules, partitions: usize, workers: usize, more: &str) -> Self {
        let Rules { size, every, lateness, idles, .. } = rules;
        let grouping = ["key", "pkg", "d-choices"][seed as usize % 3];
        let text = format!(
            "input.time.field = 'ts'
             window = {{ size = '{size}ms', every = '{every}ms', lateness = '{lateness}ms', idle_after = '{}' }}
             aggregate = {{ group_by = ['k'], grouping = '{grouping}' }}
             runtime = {{ workers = {workers}, memory = '16MiB' }}
             {more}",
            if idles { "500ms" } else { "off" },
        );
        let plan = config::parse(&text, Purpose::Local, &Isolated).unwrap();
        let mut sim = Sim::new(plan, partitions, Physics::default(), seed);
        sim.start_instance();
        let random = Xoshiro256PlusPlus::seed_from_u64(!seed);
        Self { sim, rules, partitions, random, disorder: 0, busy: partitions, owed: 0.0 }
    }

    fn produce(&mut self, partition: usize, time: i64) {
        let key = self.random.random_range(1..30_u32).ilog2();
        self.sim.produce(partition, format!(r#"{{"k":{key},"ts":{time}}}"#).into_bytes());
    }

    /// Offers `load` times the capacity.
    fn run(&mut self, load: f64, seconds: f64) -> &mut Self {
        for _ in 0..(seconds * 1e3) as u32 {
            self.owed += load * CAPACITY / 1e3;
            while self.owed >= 1.0 {
                self.owed -= 1.0;
                let (partition, behind) =
                    (self.random.random_range(..self.busy), self.random.random_range(0..=self.disorder));
                self.produce(partition, self.sim.now().wall - behind);
            }
            self.sim.step().unwrap();
        }
        self
    }

    fn mischief(&mut self) {
        let (instances, partition) = (self.sim.instances(), self.random.random_range(..self.partitions));
        let victim = self.random.random_range(..instances.max(1));
        match self.random.random_range(0..14) {
            0..3 if instances > 0 => self.sim.crash(victim),
            3 if instances > 0 => self.sim.freeze(victim, self.random.random_range(0.1..3.0)),
            0..7 if instances < 3 => self.sim.start_instance(),
            7 => self.sim.skip(partition, self.random.random_range(1..50)),
            8 => self.sim.produce(partition, b"{\"cut".to_vec()),
            9 => self.sim.produce(partition, Vec::new()),
            10 => self.busy = partition + 1,
            _ => {}
        }
    }

    /// Lets all that was produced settle, and closes its windows with later records if idleness will not.
    fn finish(&mut self) -> Summary {
        self.sim.physics().commit_failures = 0.0;
        if self.sim.instances() == 0 {
            self.sim.start_instance();
        }
        let produced =
            |story: &Self, partition| story.sim.input(partition).last().map_or(0, |record| record.offset + 1);
        for _ in 0..600 {
            let ledger = self.run(0.0, 1.0).output().ledger;
            let settled = |partition| {
                ledger.iter().any(|row| row["partition"] == partition && int(row, "to") >= produced(self, partition))
            };
            if (0..self.partitions).all(|partition| produced(self, partition) == 0 || settled(partition)) {
                break;
            }
        }
        let input = self.input();
        self.run(0.0, 8.0);
        let mut output = self.output();
        if !self.rules.idles {
            (0..self.partitions).for_each(|partition| self.produce(partition, self.sim.now().wall));
            output.rows = self.run(0.0, 3.0).output().rows;
        }
        audit::audit(self.rules, &input, &output)
    }

    fn input(&self) -> Input {
        let records =
            |partition| self.sim.input(partition).iter().map(|record| (record.offset, record.value.clone())).collect();
        (0..self.partitions).map(|partition| (partition as i64, records(partition))).collect()
    }

    fn written(&self, to: Destination) -> impl Iterator<Item = (i64, Value)> {
        let messages = self.sim.output().iter().filter(move |(_, message)| message.to == to);
        messages.map(|(wall, message)| (*wall, serde_json::from_slice(&message.value).unwrap()))
    }

    fn output(&self) -> Output {
        let all = |to| self.written(to).map(|(_, row)| row).collect();
        Output {
            rows: all(Destination::Rows),
            ledger: all(Destination::Ledger),
            dead_letters: all(Destination::DeadLetters),
        }
    }

    /// The 99th percentile of record latency, and the greatest result delay, in milliseconds.
    fn latency(&self) -> (i64, i64) {
        let times = |partition| self.sim.input(partition).iter().map(|record| record.timestamp).collect();
        let timeline = Timeline {
            times: (0..self.partitions).map(|partition| (partition as i64, times(partition))).collect(),
            seen: self.written(Destination::Ledger).chain(self.written(Destination::Rows)).collect(),
        };
        (timeline.record_p99(), timeline.delay_max())
    }
}

fn seeds() -> std::ops::Range<u64> {
    let text = std::env::var("DSLASH_SEEDS").unwrap_or("0..60".into());
    let (from, to) = text.split_once("..").expect("DSLASH_SEEDS is from..to");
    from.parse().unwrap()..to.parse().unwrap()
}

/// The seed picks the job, the load and the faults.
fn troubled(seed: u64, sheds: bool) -> Summary {
    println!("seed {seed}");
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    let (every, lateness) = (*[200, 500, 1_000].choose(&mut random).unwrap(), random.random_range(0..600));
    let rules = Rules { key: "k", size: every * random.random_range(1..4), every, lateness, idles: random.random() };
    let (partitions, workers) = (random.random_range(1..6), random.random_range(1..5));
    let mut story = Story::new(seed, rules, partitions, workers, if sheds { TARGET } else { "" });
    // `unread` bounds only what is within `lateness` of its neighbours.
    story.disorder = if sheds { lateness } else { lateness + random.random_range(0..500) };
    story.sim.physics().commit_failures = random.random_range(0.0..0.1);
    for _ in 0..12 {
        let load = *[0.0, 0.05, 0.3, if sheds { 4.0 } else { 0.8 }].choose(&mut random).unwrap();
        for _ in 0..4 {
            story.run(load, random.random_range(0.01..0.6)).mischief();
        }
        // What retention deletes before a job's first commit was never the job's to lose.
        let partition = random.random_range(..partitions);
        let begun = || story.written(Destination::Ledger).any(|(_, row)| row["partition"] == partition);
        if sheds && random.random_bool(0.05) && begun() {
            story.sim.expire(partition);
        }
    }
    story.finish()
}

#[test]
fn crashes_and_rebalances_lose_and_double_nothing() {
    let summaries: Vec<_> = seeds().map(|seed| troubled(seed, false)).collect();
    assert!(
        summaries
            .iter()
            .all(|summary| summary.shed + summary.lost == 0 && summary.inexact_rows + summary.open_rows == 0)
    );
    assert!(summaries.iter().any(|summary| summary.counted > 0 && summary.late > 0 && summary.rejected > 0));
}

#[test]
fn crashes_in_bursts_account_for_every_offset() {
    let summaries: Vec<_> = seeds().map(|seed| troubled(seed, true)).collect();
    assert!(summaries.iter().any(|summary| summary.shed > 0 && summary.lost > 0 && summary.inexact_rows > 0));
}

#[test]
fn the_target_holds_through_a_burst_and_the_pool_stays_busy() {
    for (seed, load) in [(1, 1.5), (2, 10.0), (3, 40.0)] {
        let mut story = Story::new(seed, TUMBLING, 4, 2, TARGET);
        story.run(0.1, 2.0).run(load, 8.0).run(0.1, 3.0);
        let (latency, delay) = story.latency();
        assert!(latency <= 1_000 && delay <= 1_000, "at {load} times capacity: p99 {latency} ms, delay {delay} ms");
        let summary = story.finish();
        assert!(summary.shed > 0 && summary.counted as f64 >= 0.95 * CAPACITY * 8.5, "{load}: {summary:?}");
    }
}

#[test]
fn the_target_holds_when_the_cost_of_a_record_doubles() {
    let mut story = Story::new(4, TUMBLING, 4, 2, TARGET);
    story.run(0.8, 4.0).sim.physics().record *= 2.0;
    let (latency, delay) = story.run(0.8, 10.0).latency();
    assert!(latency <= 1_000 && delay <= 1_000, "p99 {latency} ms, delay {delay} ms");
}

#[test]
fn with_control_off_a_burst_is_late_and_exact() {
    let mut story = Story::new(5, TUMBLING, 4, 2, &format!("{TARGET}\ncontrol = 'off'"));
    let summary = story.run(0.1, 1.0).run(10.0, 2.0).finish();
    assert_eq!((summary.shed, summary.inexact_rows), (0, 0));
    assert!(story.latency().0 > 10_000);
}

#[test]
fn what_fits_is_delayed_and_not_shed() {
    let mut story = Story::new(6, TUMBLING, 4, 2, TARGET);
    story.run(0.8, 10.0).run(0.0, 120.0).run(0.8, 3.0).run(0.0, 1.0).run(5.0, 0.1).run(0.1, 2.0);
    assert_eq!(story.finish().shed, 0);
}

#[test]
fn a_backlog_found_at_the_start_is_no_overload() {
    let mut story = Story::new(7, TUMBLING, 4, 2, TARGET);
    story.sim.crash(0);
    story.run(1.0, 6.0).sim.start_instance();
    assert_eq!(story.run(0.5, 20.0).finish().shed, 0);
}

#[test]
fn a_run_that_starts_inside_an_overload_still_comes_to_shed() {
    let mut story = Story::new(8, TUMBLING, 4, 2, TARGET);
    story.sim.crash(0);
    story.run(3.0, 1.0).sim.start_instance();
    assert!(story.run(3.0, 6.0).finish().shed > 0);
}

#[test]
fn idleness_closes_the_last_window_with_data_and_no_later_one() {
    let mut story = Story::new(9, Rules { idles: true, ..TUMBLING }, 3, 2, "");
    story.busy = 2;
    story.sim.start_instance();
    story.run(0.1, 2.5).run(0.0, 30.0);
    // A replay that resumes half a minute later, just past the last window, is not late.
    story.produce(0, story.sim.now().wall - 29_500);
    let summary = story.finish();
    assert_eq!((summary.counted, summary.late), (501, 0));
}

#[test]
fn a_seed_replays_exactly() {
    let run = || {
        let mut story = Story::new(10, TUMBLING, 4, 2, TARGET);
        (0..10).for_each(|_| story.run(3.0, 0.4).mischief());
        story.sim.output().iter().map(|(wall, message)| (*wall, message.value.clone())).collect::<Vec<_>>()
    };
    let first = run();
    assert!(!first.is_empty() && first == run());
}

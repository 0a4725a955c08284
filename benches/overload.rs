//! A 1 s target under a burst of ten times capacity, as an outside consumer sees it. `docs/performance.md` has
//! the method. `DSLASH_BENCH_COST` sets `extra_cost`, and `DSLASH_BENCH_PARTITIONS` the input's partitions.

#[path = "../tests/support/mod.rs"]
pub mod support;

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use rdkafka::Message;
use serde_json::Value;
use support::audit::int;
use support::broker;
use support::job::{self, Job};
use support::latency::Timeline;

const TARGET: i64 = 1_000;
const SECONDS: i64 = 20;

/// The quiet seconds before and after a load.
const MARGIN: i64 = 2;

struct Bench {
    cost: String,
    partitions: i32,
}

struct Figures {
    record_p99: i64,
    delay_max: i64,
    /// Records of the load that were read within the target, a second.
    on_time: f64,
    shed_share: f64,
    fetched_share: f64,
}

fn main() -> ExitCode {
    let setting = |name, default: &str| std::env::var(name).unwrap_or(default.into());
    let bench = Bench {
        cost: setting("DSLASH_BENCH_COST", "100us"),
        partitions: setting("DSLASH_BENCH_PARTITIONS", "4").parse().unwrap(),
    };
    // A broker that is still compiling itself takes CPU, and a capacity that is too low would flatter every ratio.
    let capacity = (0..6).map(|_| bench.capacity()).fold(0.0, f64::max);
    println!("capacity: {capacity:.0} records a second\n");
    println!("| load | control | p99 record latency | greatest result delay | on time, of capacity | shed | fetched |");
    println!("|---|---|---|---|---|---|---|");
    let [half, burst, off] = [(0.5, "deadline"), (10.0, "deadline"), (10.0, "off")].map(|(load, control)| {
        let figures = bench.run(capacity, load, control);
        let Figures { record_p99, delay_max, .. } = figures;
        let (on_time, shed, fetched) =
            (figures.on_time / capacity, figures.shed_share * 1e2, figures.fetched_share * 1e2);
        println!(
            "| {load} | `{control}` | {record_p99} ms | {delay_max} ms | {on_time:.2} | {shed:.1}% | {fetched:.0}% |"
        );
        figures
    });
    let checks = [
        ("nothing is shed at half of capacity", half.shed_share == 0.0),
        ("the burst stays within the target", burst.record_p99.max(burst.delay_max) <= TARGET),
        ("on-time throughput is at least 0.5 of capacity", burst.on_time >= 0.5 * capacity),
        ("control off misses the target by 10 times", off.record_p99 >= 10 * TARGET),
    ];
    println!();
    checks.iter().for_each(|(what, holds)| println!("{}: {what}", if *holds { "met" } else { "MISSED" }));
    if checks.iter().all(|(_, holds)| *holds) { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

impl Bench {
    fn job(&self, control: &str) -> (String, Job) {
        let topic = broker::unique("overload");
        broker::create_topic(&topic, self.partitions, &[]);
        let settings = format!(
            "input.time.field = 'ts'
             window.size = '1s'
             aggregate.group_by = ['severity', 'code']
             overload = {{ latency_target = '{TARGET}ms', control = '{control}' }}
             runtime.extra_cost = '{}'",
            self.cost
        );
        let job = Job::new(&topic, &settings);
        (topic, job)
    }

    /// The rate at which a backlog drains with control off, start-up left out.
    fn capacity(&self) -> f64 {
        let (topic, job) = self.job("off");
        let cost = humantime::parse_duration(&self.cost).unwrap().as_secs_f64().max(2e-6);
        let records = (8.0 * std::thread::available_parallelism().unwrap().get() as f64 / cost).round();
        job::load(&topic, &format!("{records}:1s"), &[]).succeed();
        let run = job.start();
        let [(first, started), (last, ended)] = [0.1, 0.9].map(|share| {
            broker::wait_for("the drain", || {
                Some((run.counted(), Instant::now())).filter(|&(counted, _)| counted >= share * records)
            })
        });
        (last - first) / (ended - started).as_secs_f64()
    }

    fn run(&self, capacity: f64, load: f64, control: &str) -> Figures {
        let (topic, job) = self.job(control);
        let run = job.start().ready();
        let consumer = broker::consumer(&[&job.name, &format!("{}-ledger", job.name)]);
        let (quiet, loud) = ((capacity / 10.0) as i64, (capacity * load) as i64);
        let total = 2 * MARGIN * quiet + SECONDS * loud;
        let mut loading = job::load(&topic, &format!("{quiet}:{MARGIN}s,{loud}:{SECONDS}s,{quiet}:{MARGIN}s"), &[]);

        // Each row, with the time at which it was read.
        let (mut seen, mut settled, mut until) = (Vec::<(i64, Value)>::new(), 0, i64::MAX);
        while broker::now() < until {
            let Some(Ok(message)) = consumer.poll(Duration::from_millis(100)) else { continue };
            let row: Value = serde_json::from_slice(message.payload().unwrap()).unwrap();
            settled += if row["type"] == "range" { int(&row, "to") - int(&row, "from") } else { 0 };
            seen.push((broker::now(), row));
            if settled >= total {
                until = until.min(broker::now() + TARGET);
            }
        }
        loading.succeed();
        let fetched = run.metric("dslash_records_fetched_total");
        run.stop();

        let mut times: BTreeMap<i64, Vec<i64>> = BTreeMap::new();
        broker::scan(&topic, |record| {
            times.entry(record.partition().into()).or_default().push(record.timestamp().to_millis().unwrap())
        });
        let first = times.values().map(|times| times[0]).min().unwrap();
        let last = times.values().map(|times| times[times.len() - 1]).max().unwrap();
        assert!(last - first < (SECONDS + 2 * MARGIN + 1) * 1_000, "this machine cannot produce that load");
        let loud = first + MARGIN * 1_000..first + (MARGIN + SECONDS) * 1_000;

        let timeline = Timeline { times, seen };
        let on_time = timeline.records().filter(|(time, latency)| loud.contains(time) && *latency <= TARGET).count();
        Figures {
            shed_share: 1.0 - timeline.records().count() as f64 / total as f64,
            record_p99: timeline.record_p99(),
            delay_max: timeline.delay_max(),
            on_time: on_time as f64 / SECONDS as f64,
            fetched_share: fetched / total as f64,
        }
    }
}

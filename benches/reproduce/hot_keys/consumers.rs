//! The paper's experiment: consumers that each take a millisecond over a record, behind each grouping.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread::sleep;
use std::time::{Duration, Instant};

use dslash::grouping::Grouping;
use dslash::kafka::Loader;
use dslash::load::Logs;
use dslash::study::table;
use rdkafka::Message;

use crate::page::{Page, ms};
use testkit::broker;
use testkit::job::Job;
use testkit::measure;

const CONSUMERS: i32 = 50;
const SKEW: f64 = 2.0;

/// The producer waits while this many records are unprocessed. With no limit, latency would only measure the run's length.
const PENDING: u64 = 20_000;

/// Long enough for the slowest grouping to get through the first records.
const WARM_UP: Duration = Duration::from_secs(20);
const MEASURED: Duration = Duration::from_secs(20);

struct Figures {
    rate: f64,
    p99: i64,
}

pub fn run(page: &mut Page) {
    let runs = Grouping::NAMES.map(|(name, _)| (name, through(name)));
    let pkg = &runs[Grouping::Pkg as usize].1;
    let row = |(name, Figures { rate, p99 }): &(&str, Figures)| {
        let change = |ratio: f64| format!("{:+.0}%", (ratio - 1.0) * 100.0);
        [
            name.to_string(),
            format!("{rate:.0}"),
            change(rate / pkg.rate),
            ms(*p99),
            change(*p99 as f64 / pkg.p99 as f64),
        ]
    };
    let paper = ["the paper, on Storm", "", "+150%", "", "-60%"].map(String::from);
    let heads = ["grouping", "records a second", "against pkg", "p99 latency", "against pkg"];
    page.write("consumers", &table(heads, runs.iter().map(row).chain([paper])));
}

fn through(grouping: &str) -> Figures {
    let topic = broker::unique("skewed");
    broker::create_topic(&topic, 4, &[]);
    let job = Job::new(&topic, &format!("repartition.grouping = '{grouping}'\noutput.partitions = {CONSUMERS}"));
    let process = job.start().ready();
    let (loader, mut logs) =
        (Loader::new(&measure::connection(), &topic, "lz4").unwrap(), Logs::new(0, 10_000, SKEW).unwrap());
    let (processed, ended, started) = (AtomicU64::new(0), AtomicBool::new(false), Instant::now());
    let consume = |partition| {
        let (consumer, mut latencies) = (broker::consumer_of(&job.name, partition), Vec::new());
        while !ended.load(Relaxed) {
            let Some(Ok(record)) = consumer.poll(Duration::from_millis(100)) else { continue };
            sleep(Duration::from_millis(1));
            processed.fetch_add(1, Relaxed);
            if (WARM_UP..WARM_UP + MEASURED).contains(&started.elapsed()) {
                latencies.push(broker::now() - record.timestamp().to_millis().unwrap());
            }
        }
        latencies
    };
    let mut latencies: Vec<i64> = std::thread::scope(|scope| {
        let consumers: Vec<_> = (0..CONSUMERS).map(|partition| scope.spawn(move || consume(partition))).collect();
        let mut sent = 0;
        while started.elapsed() < WARM_UP + MEASURED {
            let (now, allowed) = (broker::now(), processed.load(Relaxed) + PENDING);
            for _ in std::mem::replace(&mut sent, allowed)..allowed {
                let (key, value) = logs.next(now);
                loader.send(key.as_bytes(), value, now).unwrap();
            }
            loader.poll(Duration::ZERO).unwrap();
            sleep(Duration::from_millis(4));
        }
        ended.store(true, Relaxed);
        consumers.into_iter().flat_map(|consumer| consumer.join().unwrap()).collect()
    });
    process.stop();
    [&topic, &job.name].into_iter().for_each(|topic| broker::delete_topic(topic));
    latencies.sort_unstable();
    let (rate, p99) = (latencies.len() as f64 / MEASURED.as_secs_f64(), latencies[latencies.len() * 99 / 100]);
    println!("{grouping}: {rate:.0} a second, p99 {p99} ms");
    Figures { rate, p99 }
}

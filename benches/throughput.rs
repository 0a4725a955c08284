//! Drains ten million log records, beside a tuned loop that only consumes them. `docs/performance.md` has the method.

#![allow(unsafe_code)]

#[path = "../tests/support/mod.rs"]
pub mod support;

use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};

use dslash::kafka::Settings;
use dslash::plan::{Connection, Memory};
use rdkafka::bindings as sys;
use rdkafka::consumer::{BaseConsumer, Consumer, DefaultConsumerContext};
use support::audit::int;
use support::broker;
use support::job::{self, Job};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const RECORDS: usize = 10_000_000;
const ROUNDS: usize = 5;
const JOB: &str = "input.time.field = 'ts'\nwindow.size = '10s'\naggregate.group_by = ['severity', 'code']";

#[derive(Clone, Copy)]
struct Usage {
    seconds: f64,
    cpu_seconds: f64,
    peak_mib: f64,
}

fn main() -> ExitCode {
    if let Ok(topic) = std::env::var("DSLASH_BENCH_CONSUME") {
        consume(&topic);
    }
    let topic = broker::unique("bench");
    job::load(&topic, &format!("{RECORDS}:1s"), &[]).succeed();

    let mut only_consume = Command::new(std::env::current_exe().unwrap());
    only_consume.env("DSLASH_BENCH_CONSUME", &topic).env("DSLASH_TEST_BROKERS", broker::brokers());
    let mut round = || {
        let job = Job::new(&topic, JOB);
        let pair = [measure(&mut only_consume), measure(&mut job.command(&["run", "--drain"]))];
        assert_eq!(job.read("").iter().map(|row| int(row, "seen")).sum::<i64>(), RECORDS as i64);
        pair
    };
    // The first round warms the broker's compiler.
    round();
    let rounds: Vec<[Usage; 2]> = (0..ROUNDS).map(|_| round()).collect();

    println!(
        "| median (least to most) of {ROUNDS} | million records a second | CPU ns a record | peak MiB |\n|---|---|---|---|"
    );
    for (index, name) in ["consume only", "dslash"].into_iter().enumerate() {
        let column =
            |value: fn(Usage) -> f64, digits| show(spread(rounds.iter().map(|pair| value(pair[index]))), digits);
        let rate = column(|usage| RECORDS as f64 / usage.seconds / 1e6, 2);
        let cpu = column(|usage| usage.cpu_seconds / RECORDS as f64 * 1e9, 0);
        println!("| {name} | {rate} | {cpu} | {} |", column(|usage| usage.peak_mib, 0));
    }
    let ratio = spread(rounds.iter().map(|[consume, dslash]| consume.seconds / dslash.seconds));
    let peak = spread(rounds.iter().map(|[_, dslash]| dslash.peak_mib))[2];
    println!("\nratio {}; the target is 0.4, in under 256 MiB", show(ratio, 2));
    if ratio[1] >= 0.4 && peak < 256.0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// The least, the median and the most.
fn spread(values: impl Iterator<Item = f64>) -> [f64; 3] {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    [values[0], values[values.len() / 2], values[values.len() - 1]]
}

fn show([least, median, most]: [f64; 3], digits: usize) -> String {
    format!("{median:.digits$} ({least:.digits$} to {most:.digits$})")
}

/// Runs a process from its start to its exit.
fn measure(command: &mut Command) -> Usage {
    let started = Instant::now();
    #[expect(clippy::zombie_processes, reason = "wait4 reaps it")]
    let child = command.env("DSLASH_LOG", "warn").stdin(Stdio::null()).spawn().unwrap();
    let mut status = -1;
    // SAFETY: all zeros is a valid `rusage`, and the call writes only to the two places that it is given.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::wait4(child.id() as i32, &mut status, 0, &mut usage);
        usage
    };
    assert_eq!(status, 0, "{command:?} failed");
    let cpu_seconds =
        [usage.ru_utime, usage.ru_stime].iter().map(|time| time.tv_sec as f64 + time.tv_usec as f64 / 1e6).sum();
    Usage { seconds: started.elapsed().as_secs_f64(), cpu_seconds, peak_mib: usage.ru_maxrss as f64 / 1024.0 }
}

/// The tuned loop: batch consume on a fixed assignment with dslash's own fetch settings, and nothing else.
fn consume(topic: &str) -> ! {
    let connection = Connection { brokers: vec![broker::brokers().into()], properties: Vec::new() };
    let settings = Settings::new(&connection).consumer(topic).fetching(Memory(256 << 20), Duration::from_millis(100));
    let consumer: BaseConsumer = settings.create(DefaultConsumerContext).unwrap();
    let mut partitions = rdkafka::TopicPartitionList::new();
    partitions.add_partition_range(topic, 0, 3);
    partitions.set_all_offsets(rdkafka::Offset::Offset(0)).unwrap();
    consumer.assign(&partitions).unwrap();
    let (mut batch, mut left) = ([std::ptr::null_mut(); 2_048], RECORDS);
    // SAFETY: the consumer is live, the call fills as many places as it returns, and each message is destroyed once.
    unsafe {
        let queue = sys::rd_kafka_queue_get_consumer(consumer.client().native_ptr());
        while left > 0 {
            let count = sys::rd_kafka_consume_batch_queue(queue, 100, batch.as_mut_ptr(), batch.len().min(left));
            for &message in &batch[..count as usize] {
                left -= usize::from((*message).err as i32 == 0);
                sys::rd_kafka_message_destroy(message);
            }
        }
    }
    std::process::exit(0)
}

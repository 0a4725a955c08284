//! Timing whole processes, and the tuned consumer that dslash is set beside.

#![allow(unsafe_code)]

pub mod feed;
pub mod live;
pub mod page;
pub mod tally;
pub mod walk;
pub mod workload;

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use dslash::kafka::Settings;
use dslash::plan::{Connection, Memory};
use rdkafka::bindings as sys;
use rdkafka::consumer::{BaseConsumer, Consumer, DefaultConsumerContext};

use crate::broker;

/// A job's default.
pub const MEMORY: Memory = Memory(256 << 20);

#[derive(Clone, Copy, Debug)]
pub struct Usage {
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub peak_mib: f64,
}

/// Runs a process from its start to its exit.
pub fn process(command: &mut Command) -> Usage {
    let started = Instant::now();
    #[expect(clippy::zombie_processes, reason = "wait4 reaps it")]
    let child = command.env("DSLASH_LOG", "warn").stdin(Stdio::null()).spawn().unwrap();
    // What `wait4` calls the peak starts from this process's own, which may be the greater.
    let path = format!("/proc/{}/status", child.id());
    let peaks = std::iter::from_fn(move || {
        std::thread::sleep(Duration::from_millis(50));
        std::fs::read_to_string(&path).ok()?.split_once("VmHWM:")?.1.split_whitespace().next()?.parse::<f64>().ok()
    });
    let peak_kib = std::thread::spawn(|| peaks.fold(0.0, f64::max));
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
    Usage { seconds: started.elapsed().as_secs_f64(), cpu_seconds, peak_mib: peak_kib.join().unwrap() / 1024.0 }
}

/// This program again, on the same broker, with a variable that tells it to be a loop.
pub fn this_program(variable: &str, value: &str) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.env(variable, value).env("DSLASH_TEST_BROKERS", broker::brokers());
    command
}

/// The least, the median and the most.
pub fn spread(values: impl Iterator<Item = f64>) -> [f64; 3] {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    [values[0], values[values.len() / 2], values[values.len() - 1]]
}

pub fn show([least, median, most]: [f64; 3], digits: usize) -> String {
    format!("{median:.digits$} ({least:.digits$} to {most:.digits$})")
}

pub const COLUMNS: [&str; 3] = ["million records a second", "CPU ns a record", "peak MiB"];

/// The cells under [`COLUMNS`], for runs over this many records.
pub fn cells(runs: impl Iterator<Item = Usage> + Clone, records: usize) -> [String; 3] {
    [
        show(spread(runs.clone().map(|usage| records as f64 / usage.seconds / 1e6)), 2),
        show(spread(runs.clone().map(|usage| usage.cpu_seconds / records as f64 * 1e9)), 0),
        show(spread(runs.map(|usage| usage.peak_mib)), 0),
    ]
}

pub fn connection() -> Connection {
    Connection { brokers: vec![broker::brokers().into()], properties: Vec::new() }
}

/// Batch consume on a fixed assignment, with dslash's own fetch settings. `each` may use a record until it returns.
pub fn consume(topic: &str, records: usize, mut each: impl FnMut(*mut sys::rd_kafka_message_t)) {
    let settings = Settings::new(&connection()).consumer(topic).fetching(MEMORY, Duration::from_millis(100));
    // Closing it would be timed too.
    let consumer: &BaseConsumer = Box::leak(Box::new(settings.create(DefaultConsumerContext).unwrap()));
    let metadata = consumer.fetch_metadata(Some(topic), broker::PATIENCE).unwrap();
    let mut partitions = rdkafka::TopicPartitionList::new();
    partitions.add_partition_range(topic, 0, metadata.topics()[0].partitions().len() as i32 - 1);
    partitions.set_all_offsets(rdkafka::Offset::Offset(0)).unwrap();
    consumer.assign(&partitions).unwrap();
    let (mut batch, mut left) = ([std::ptr::null_mut(); 2_048], records);
    // SAFETY: the consumer is live, the call fills as many places as it returns, and each message is destroyed once.
    unsafe {
        let queue = sys::rd_kafka_queue_get_consumer(consumer.client().native_ptr());
        while left > 0 {
            let count = sys::rd_kafka_consume_batch_queue(queue, 100, batch.as_mut_ptr(), batch.len().min(left));
            for &message in &batch[..count as usize] {
                if (*message).err as i32 == 0 {
                    left -= 1;
                    each(message);
                }
                sys::rd_kafka_message_destroy(message);
            }
        }
    }
}

//! The binary against a real Kafka. One test program, so that one broker serves them all.

mod analyze;
mod changes;
mod continuity;
mod estimates;
mod faults;
mod fetchers;
mod input;
mod inspect;
mod library;
mod limits;
mod managed;
mod overload;
mod period;
mod queries;
mod registry;
mod repartition;
mod reset;
mod results;
mod security;
mod shared_data;
mod startup;
mod state;
mod symptoms;
mod time;

use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use testkit::audit::Rules;
use testkit::broker::{self, PATIENCE, wait_for};
use testkit::job::Process;

/// Counts by `severity` in windows of one second.
const BY_SEVERITY: &str = "input.time.field = 'ts'\nwindow.size = '1s'\naggregate.group_by = ['severity']\n";

const RULES: Rules = Rules { key: "severity", size: 1_000, every: 1_000, lateness: 0, idles: false };

const FETCHERS: [&str; 2] = ["batches", "librdkafka"];

const NEVER_IDLE: &str = "window.idle_after = 'off'\n";

/// 2024-03-01.
const MARCH: i64 = 1_709_251_200_000;

fn topic(partitions: i32) -> String {
    let name = broker::unique("input");
    broker::create_topic(&name, partitions, &[]);
    name
}

fn wait_for_work(run: &Process) {
    let before = run.counted();
    wait_for("a commit", || (run.counted() > before).then_some(()));
}

fn record(time: i64) -> Vec<u8> {
    format!(r#"{{"severity":"S{}","ts":{time}}}"#, time % 3).into_bytes()
}

fn send(producer: &BaseProducer, topic: &str, records: impl IntoIterator<Item = (i32, Vec<u8>)>) {
    for (partition, value) in records {
        producer.send(BaseRecord::<(), _>::to(topic).partition(partition).payload(&value)).unwrap();
    }
    producer.flush(PATIENCE).unwrap();
}

fn produce(topic: &str, records: impl IntoIterator<Item = (i32, Vec<u8>)>) {
    send(&broker::config().set("enable.idempotence", "true").create().unwrap(), topic, records);
}

/// A record every 10 ms of event time, to each partition in turn.
fn steady(partitions: i32, seconds: std::ops::Range<i64>) -> impl Iterator<Item = (i32, Vec<u8>)> {
    (seconds.start * 100..seconds.end * 100).map(move |index| (index as i32 % partitions, record(MARCH + index * 10)))
}

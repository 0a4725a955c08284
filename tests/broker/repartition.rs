//! `[repartition]`: what arrives in the output topic, and where.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::process::Stdio;
use std::time::Duration;

use rdkafka::Message;
use rdkafka::message::{Header, Headers, OwnedHeaders, OwnedMessage};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rustix::process::Signal;
use serde_json::json;

use crate::{BY_SEVERITY, MARCH, produce, steady, topic, wait_for_work};
use testkit::audit::int;
use testkit::broker::{self, PATIENCE, wait_for};
use testkit::job::{self, Job, Process};

const HOME: &str = "dslash-home";

type Bytes = Option<Vec<u8>>;

/// All that a copy must keep.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Content {
    key: Bytes,
    value: Bytes,
    timestamp: i64,
    headers: Vec<(String, Bytes)>,
}

struct Found {
    partition: i32,
    homes: Vec<i32>,
    content: Content,
}

fn bytes(text: impl AsRef<[u8]>) -> Bytes {
    Some(text.as_ref().to_vec())
}

fn keyed(key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Content {
    Content { key: bytes(key), value: bytes(value), timestamp: MARCH, headers: Vec::new() }
}

fn write(topic: &str, records: &[Content]) {
    let mut config = broker::config();
    config.set("enable.idempotence", "true").set("message.max.bytes", "9000000");
    let producer: BaseProducer = config.create().unwrap();
    for Content { key, value, timestamp, headers } in records {
        let add = |all: OwnedHeaders, (key, value): &(String, Bytes)| all.insert(Header { key, value: value.as_ref() });
        let record = BaseRecord::to(topic).partition(0).timestamp(*timestamp);
        let record = record.headers(headers.iter().fold(OwnedHeaders::new(), add));
        producer.send(BaseRecord { key: key.as_ref(), payload: value.as_ref(), ..record }).unwrap();
    }
    producer.flush(PATIENCE).unwrap();
}

fn read(topic: &str) -> Vec<Found> {
    let mut found = Vec::new();
    broker::scan(topic, |record: OwnedMessage| {
        let headers = record.headers().into_iter().flat_map(|headers| headers.iter());
        let (homes, headers): (Vec<_>, _) =
            headers.map(|it| (it.key.to_owned(), it.value.and_then(bytes))).partition(|(name, _)| name == HOME);
        let homes = homes.into_iter().map(|(_, home)| String::from_utf8(home.unwrap()).unwrap().parse().unwrap());
        let (key, value) = (record.key().and_then(bytes), record.payload().and_then(bytes));
        let content = Content { key, value, timestamp: record.timestamp().to_millis().unwrap_or(-1), headers };
        found.push(Found { partition: record.partition(), homes: homes.collect(), content });
    });
    found
}

fn contents(found: &[Found]) -> Vec<&Content> {
    let mut contents: Vec<_> = found.iter().map(|found| &found.content).collect();
    contents.sort();
    contents
}

fn drain(job: &Job) -> Vec<Found> {
    Process::start(&mut job.command(&["run", "--drain"])).succeed();
    read(&job.name)
}

/// The partition that Java's producer picks for each key, in a topic with this many.
fn java_homes<'a>(keys: impl IntoIterator<Item = &'a [u8]>, partitions: i32) -> BTreeMap<Vec<u8>, i32> {
    let topic = topic(partitions);
    let mut producer = broker::tool("ConsoleProducer");
    producer.args(["--bootstrap-server", broker::brokers(), "--topic", &topic, "--property", "parse.key=true"]);
    let mut producer = producer.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    let lines: Vec<u8> = BTreeSet::from_iter(keys).into_iter().flat_map(|key| [key, b"\tx\n"].concat()).collect();
    producer.stdin.take().unwrap().write_all(&lines).unwrap();
    assert!(producer.wait().unwrap().success());
    read(&topic).into_iter().map(|found| (found.content.key.unwrap(), found.partition)).collect()
}

/// A record is on its home with no header, or elsewhere with one that names its home.
#[track_caller]
fn assert_placed(found: &Found, home: i32) {
    assert_eq!(found.homes, Vec::from_iter((found.partition != home).then_some(home)), "{:?}", found.content);
}

/// Checks that the ranges tile each partition, and returns the sums of these fates.
fn tally<const N: usize>(job: &Job, fates: [&str; N]) -> [i64; N] {
    let (ledger, mut ends) = (job.read("-ledger"), BTreeMap::new());
    for range in ledger.iter().filter(|range| range["fate"] != "backfilled") {
        assert_eq!(ends.insert(int(range, "partition"), int(range, "to")).unwrap_or(0), int(range, "from"), "{range}");
    }
    fates.map(|fate| ledger.iter().map(|range| int(range, fate)).sum())
}

#[test]
fn a_skewed_topic_is_copied_exactly_and_evenly_through_kills() {
    let topic = topic(4);
    let jobs = ["d-choices", "spill"]
        .map(|grouping| Job::new(&topic, &format!("repartition.grouping = '{grouping}'\noutput.partitions = 50")));
    let load = job::load(&topic, "10000:300s", &["--zipf", "1.2"]);
    for millis in [170, 610, 290, 850] {
        let runs = jobs.each_ref().map(Job::start);
        runs.iter().for_each(wait_for_work);
        std::thread::sleep(Duration::from_millis(millis));
        runs.iter().for_each(|run| run.signal(Signal::KILL));
    }
    drop(load);
    job::load(&topic, "100000:1s", &["--zipf", "1.2", "--seed", "1"]).succeed();
    let input = read(&topic);
    let homes = java_homes(input.iter().filter_map(|found| found.content.key.as_deref()), 50);
    for job in &jobs {
        let (output, mut loads) = (drain(job), [0; 50]);
        assert!(contents(&output) == contents(&input), "{} records of {}", output.len(), input.len());
        for found in &output {
            assert_placed(found, homes[found.content.key.as_ref().unwrap()]);
            loads[found.partition as usize] += 1;
        }
        let ratio = f64::from(*loads.iter().max().unwrap()) * 50.0 / output.len() as f64;
        println!("{} records, ratio {ratio:.4}", output.len());
        assert!(ratio <= 1.05, "{loads:?}");
        assert_eq!(tally(job, ["counted"]), [input.len() as i64]);
    }
}

#[test]
fn every_part_of_a_record_is_kept_and_key_grouping_keeps_its_order() {
    let topic = broker::unique("input");
    broker::create_topic(&topic, 1, &[("max.message.bytes", "3000000")]);
    let headers = [("a", bytes("1")), (HOME, bytes("99")), ("", bytes("")), ("a", None), ("é", bytes(b"\0\xff"))];
    let headers = headers.map(|(name, value)| (name.to_owned(), value)).to_vec();
    let mut records = vec![
        Content { headers, ..keyed("headers", b"\xff\0 not JSON ") },
        Content { value: None, ..keyed("tombstone", "") },
        Content { timestamp: -1, ..keyed("no time", "") },
        Content { timestamp: 1, ..keyed("", " \n") },
        keyed("large", (0..2_999_000_u64).map(|it| (it.wrapping_pow(5) >> 17) as u8).collect::<Vec<_>>()),
    ];
    // Keys of every length modulo four, with bytes that Java reads as negative.
    records.extend((0..300).map(|it| keyed(format!("{}ü{}", "k".repeat(it % 7), it % 20), format!("{it:03}"))));
    records.extend((0..700).map(|it| Content { key: None, ..keyed("", it.to_string()) }));
    write(&topic, &records);
    let homes = java_homes(records.iter().filter_map(|record| record.key.as_deref()), 7);

    let job = Job::new(&topic, "repartition.grouping = 'key'\noutput.partitions = 7");
    let (input, output) = (read(&topic), drain(&job));
    assert!(input.len() == records.len() && contents(&output) == contents(&input));
    let (mut newest, mut loads) = (BTreeMap::new(), [0; 7]);
    for found @ Found { partition, content: Content { key, value, .. }, .. } in &output {
        assert_placed(found, key.as_ref().map_or(*partition, |key| homes[key]));
        assert!(key.is_none() || newest.insert(key, value).is_none_or(|older| older < value));
        loads[*partition as usize] += 1;
    }
    assert!(loads.iter().all(|load| (143..=144).contains(load)), "null keys do not level {loads:?}");
    assert_eq!(tally(&job, ["counted", "empty"]), [records.len() as i64, 0]);
}

#[test]
fn a_field_can_be_the_key_and_what_cannot_be_copied_is_a_dead_letter() {
    let topic = topic(1);
    let job = Job::new(&topic, "input.filter = 'keep == true'\nrepartition = { key = 'a.id', grouping = 'key' }");
    broker::create_topic(&job.name, 9, &[("max.message.bytes", "5000"), ("message.timestamp.after.max.ms", "60000")]);
    let record = |id: serde_json::Value, keep: bool| keyed("own", json!({"a": {"id": id}, "keep": keep}).to_string());
    let mut records: Vec<_> =
        (0..500).map(|id| record(if id % 2 == 0 { json!(id) } else { json!(id.to_string()) }, true)).collect();
    records.extend([
        Content { value: None, ..keyed("own", "") },
        record(json!(1), false),
        keyed("own", "oops"),
        record(json!("x".repeat(5_000)), true),
        Content { timestamp: broker::now() + 1_800_000, ..record(json!(1), true) },
    ]);
    write(&topic, &records);
    let ids: Vec<String> = (0..500).map(|id| id.to_string()).collect();
    let (homes, output) = (java_homes(ids.iter().map(String::as_bytes), 9), drain(&job));
    assert!(contents(&output) == Vec::from_iter(BTreeSet::from_iter(&records[..501])));
    for found in output.iter().filter(|found| found.content.value.is_some()) {
        let value: serde_json::Value = serde_json::from_slice(found.content.value.as_ref().unwrap()).unwrap();
        assert_placed(found, homes[value["a"]["id"].to_string().trim_matches('"').as_bytes()]);
    }
    assert_eq!(tally(&job, ["counted", "filtered", "rejected"]), [501, 1, 3]);
    let reasons: Vec<_> = job.read("-dead").iter().map(|letter| letter["reason"].clone()).collect();
    assert_eq!(reasons, ["malformed", "too_large", "future"]);
}

#[test]
fn a_compacted_output_is_refused_and_so_is_the_name_of_a_job_that_aggregates() {
    let topic = topic(1);
    produce(&topic, steady(1, 0..1));
    let refused = |job: &Job, command: &[&str], cause: &str| {
        let mut run = Process::start(&mut job.command(command));
        assert!(run.status() == Some(1) && run.log().contains(cause));
    };
    let job = Job::new(&topic, "repartition = {}");
    broker::create_topic(&job.name, 2, &[("cleanup.policy", "delete,compact")]);
    refused(&job, &["run"], "is compacted");
    refused(&job, &["check", "--connect"], "is compacted");
    assert_eq!(broker::ends(&job.name), [0, 0]);

    let job = Job::new(&topic, BY_SEVERITY);
    job.drain();
    job.rewrite("repartition = {}");
    refused(&job, &["run", "--drain"], "`[aggregate]` or `[repartition]` changed");
}

#[test]
fn an_output_that_keeps_records_for_less_time_than_the_input_is_warned_of() {
    let (day, week, for_ever) = (("retention.ms", "86400000"), ("retention.ms", "604800000"), ("retention.ms", "-1"));
    let cases: [(&[_], &[_], _); 6] = [
        (&[week], &[day], true),
        (&[for_ever], &[day], true),
        (&[day, ("cleanup.policy", "compact")], &[day], true),
        (&[day], &[day], false),
        (&[week], &[for_ever], false),
        (&[week], &[day, ("message.timestamp.type", "LogAppendTime")], false),
    ];
    for (input, output, warns) in cases {
        let topic = broker::unique("input");
        broker::create_topic(&topic, 1, input);
        let job = Job::new(&topic, "repartition = {}");
        broker::create_topic(&job.name, 1, output);
        let log = job.start().ready().log();
        assert_eq!(log.contains("keeps records for 1day, which is less"), warns, "{input:?} to {output:?}");
    }
}

#[test]
fn partitions_that_are_added_on_either_side_are_used_with_no_restart() {
    let topic = topic(1);
    let job = Job::new(&topic, "repartition = {}\noutput.partitions = 2");
    let run = job.start().ready();
    produce(&topic, steady(1, 0..1));
    wait_for("the first records", || (run.counted() == 100.0).then_some(()));
    broker::add_partitions(&job.name, 5);
    broker::add_partitions(&topic, 2);
    wait_for("the news", || run.log().contains("now has 5 partitions").then_some(()));
    produce(&topic, steady(2, 1..11));
    wait_for("the rest", || (run.counted() == 1_100.0).then_some(()));
    assert!(run.metric("dslash_grouping_imbalance_ratio") < 1.05);
    // The new input partition makes the group rebalance, which may overtake a commit.
    assert!(run.log().lines().all(|line| !line.contains("WARN") || line.contains("the group has rebalanced")));
    assert_eq!(BTreeSet::from_iter(read(&job.name).iter().map(|found| found.partition)).len(), 5);
}

#[test]
fn a_drain_beside_a_live_instance_ends_when_both_are_through() {
    let topic = topic(4);
    let job = Job::new(&topic, "repartition = {}\nruntime.extra_sleep = '2ms'\nruntime.workers = 1");
    let _live = job.start().ready();
    produce(&topic, steady(4, 0..30));
    assert!(contents(&drain(&job)) == contents(&read(&topic)));
}

#[test]
fn what_a_burst_sheds_is_copied_later_and_once() {
    let topic = topic(4);
    let settings = "repartition.reorder = true\noverload.latency_target = '1s'\nruntime.workers = 2\n";
    let job = Job::new(&topic, &format!("{settings}runtime.extra_sleep = '1ms'"));
    let run = job.start().ready();
    job::load(&topic, "10000:3s", &["--zipf", "1.2"]).succeed();
    wait_for("backfill", || (run.metric("dslash_offsets_backfilled_total") > 0.0).then_some(()));
    assert!(run.metric("dslash_backfill_debt_offsets") > 0.0);
    drop(run);
    job.rewrite(settings);
    assert!(contents(&drain(&job)) == contents(&read(&topic)));
    assert_eq!(tally(&job, ["counted"]), [30_000]);
}

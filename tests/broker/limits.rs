//! Jobs under quotas, and on records that are mostly headers or that compress a thousandfold. The simulator holds the rates.

use std::time::Instant;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, SeedableRng};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use crate::{BY_SEVERITY, FETCHERS, MARCH, produce, record, send, topic};
use testkit::broker::{self, PATIENCE, wait_for, wait_long_for};
use testkit::job::{Job, Process};

const QUOTA: u64 = 200_000;

/// Bytes that no compression shrinks.
fn noise(random: &mut impl Rng, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    random.fill_bytes(&mut bytes);
    bytes
}

/// Drains under the quota, and returns how many messages were written. A transaction or two may time out, since
/// a quota does not show until a burst has used up its allowance.
fn drain_under_quota(topic: &str, settings: &str) -> usize {
    broker::configure("client", topic, &format!("producer_byte_rate={QUOTA}"));
    let job = Job::new(topic, &format!("kafka.properties.client.id = '{topic}'\n{settings}"));
    let (mut drain, started) = (Process::start(&mut job.command(&["run", "--drain"])), Instant::now());
    wait_long_for("the drain", 3 * PATIENCE, || (!drain.is_running()).then_some(()));
    println!("{:.1?}\n{}", started.elapsed(), drain.log());
    drain.succeed();
    drain.logs(&["WARN", "Is there a producer quota?"]);
    assert!(drain.log().matches("; retrying").count() <= 2);
    let mut count = 0;
    broker::scan(&job.name, |_| count += 1);
    count
}

#[test]
fn twelve_megabytes_are_copied_under_a_quota() {
    let (topic, mut random) = (topic(12), Xoshiro256PlusPlus::seed_from_u64(1));
    produce(&topic, (0..12_000).map(|index| (index % 12, noise(&mut random, 1_000))));
    assert_eq!(drain_under_quota(&topic, "repartition = {}"), 12_000);
}

#[test]
fn a_window_of_99_000_rows_is_written_under_a_quota() {
    let (topic, mut random) = (topic(1), Xoshiro256PlusPlus::seed_from_u64(2));
    let value = |_| (0, format!(r#"{{"severity":"{:x}","ts":{MARCH}}}"#, random.next_u64()).into_bytes());
    produce(&topic, (0..99_000).map(value).chain([(0, record(MARCH + 1_000))]));
    assert_eq!(drain_under_quota(&topic, BY_SEVERITY), 99_001);
}

#[test]
fn a_consumer_quota_is_waited_for_and_named() {
    let (topic, mut random) = (topic(2), Xoshiro256PlusPlus::seed_from_u64(4));
    produce(&topic, (0..4_000).map(|index| (index % 2, noise(&mut random, 1_000))));
    broker::configure("client", &topic, &format!("consumer_byte_rate={QUOTA}"));
    let job = Job::new(&topic, &format!("kafka.properties.client.id = '{topic}'\nrepartition = {{}}"));
    let run = job.start();
    run.logs(&["WARN", "Is there a consumer quota?"]);
    wait_for("the records", || (run.counted() == 4_000.0).then_some(()));
    assert!(run.metric("dslash_fetches_throttled_total") >= 1.0);
}

#[test]
fn a_batch_that_decompresses_to_more_than_the_budget_is_read_within_it_or_refused_by_name() {
    let (topic, mut config) = (topic(1), broker::config());
    config.set("compression.type", "zstd").set("linger.ms", "60000").set("batch.num.messages", "9000");
    config.set("batch.size", "95000000").set("message.max.bytes", "95000000");
    let value = [record(MARCH), vec![b' '; 10_000]].concat();
    send(&config.create().unwrap(), &topic, (0..9_000).map(|_| (0, value.clone())));

    let idle = Job::new(&crate::topic(1), BY_SEVERITY).start().ready().resident_mib();
    // Copies are held in full, so that job may use all that the manual allows: the budget, and 64 MiB more.
    for (work, most) in [(BY_SEVERITY, idle + 32.0), ("repartition = {}\n", 32.0 + 64.0)] {
        let job = Job::new(&topic, &format!("{work}runtime.memory = '32MiB'"));
        let run = job.start();
        wait_for("the records", || (run.counted() == 9_000.0).then_some(()));
        assert!(run.peak_mib() < most, "{} MiB, of which an idle job takes {idle}", run.peak_mib());
    }
    let limits = "kafka.properties = { receive.message.max.bytes = 2000000, fetch.max.bytes = 1000000 }";
    let job = Job::new(&topic, &format!("{BY_SEVERITY}{limits}"));
    job.start().fails_with(&format!(
        "the record batch of `{topic}` partition 0 at offset 0 decompresses to more than 2000000"
    ));
}

/// The peak memory of a job with a slow worker, on `small` records and then 380 MiB of headers.
fn peak_mib_on_large_headers(small: i64, more: &str) -> f64 {
    let (topic, header) = (topic(1), noise(&mut Xoshiro256PlusPlus::seed_from_u64(3), 4_000).repeat(50));
    produce(&topic, (0..small).map(|index| (0, record(MARCH + index))));
    let producer: BaseProducer = broker::config().set("compression.type", "lz4").create().unwrap();
    for index in small..small + 2_000 {
        let headers = OwnedHeaders::new().insert(Header { key: "trace", value: Some(&header) });
        producer.send(BaseRecord::<(), _>::to(&topic).payload(&record(MARCH + index)).headers(headers)).unwrap();
        producer.poll(std::time::Duration::ZERO);
    }
    producer.flush(PATIENCE).unwrap();
    let slow = "runtime.memory = '64MiB'\nruntime.workers = 1\nruntime.extra_sleep = '1ms'";
    let job = Job::new(&topic, &format!("{BY_SEVERITY}{slow}\n{more}"));
    let run = job.start();
    wait_for("the records", || (run.counted() == (small + 2_000) as f64).then_some(()));
    run.peak_mib()
}

#[test]
fn large_headers_count_against_the_budget_from_the_start_after_small_records_and_in_backfill() {
    let cases = [(0, ""), (6_000, ""), (0, "overload.latency_target = '1s'")];
    let peaks = FETCHERS.map(|fetcher| {
        cases.map(|(small, more)| peak_mib_on_large_headers(small, &format!("runtime.fetcher = '{fetcher}'\n{more}")))
    });
    // The budget is for buffers, and not for the program's code and threads.
    let idle = Job::new(&topic(1), BY_SEVERITY).start().ready().resident_mib();
    println!("{peaks:.0?} MiB, of which an idle job takes {idle:.0}");
    assert!(peaks.as_flattened().iter().all(|&peak| peak - idle < 64.0));
}

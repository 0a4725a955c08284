//! The steps of `docs/troubleshooting.md`: rows come, or the log, `/status` and the metrics say why not.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use serde_json::Value;

use crate::{BY_SEVERITY, NEVER_IDLE, produce, record, send, topic};
use testkit::audit::millis;
use testkit::broker::{self, PATIENCE, wait_for};
use testkit::job::{Job, Process};

const HOUR: i64 = 3_600_000;

/// Sends partition 0 a record on time, and the others what `others` gives, five times a second until `check` passes.
fn feed_until<T>(
    topic: &str,
    others: impl Fn(i64) -> Vec<(i32, Option<Vec<u8>>)>,
    mut check: impl FnMut() -> Option<T>,
) -> T {
    let producer: BaseProducer = broker::config().set("enable.idempotence", "true").create().unwrap();
    wait_for("the symptom", || {
        for (partition, value) in others(broker::now()) {
            let record = BaseRecord::<str, [u8]>::to(topic).partition(partition).key("k");
            producer.send(BaseRecord { payload: value.as_deref(), ..record }).unwrap();
        }
        send(&producer, topic, [(0, record(broker::now()))]);
        std::thread::sleep(Duration::from_millis(150));
        check()
    })
}

fn has_row_since(job: &Job, time: i64) -> Option<()> {
    job.read("").iter().any(|row| millis(row, "window_start") > time).then_some(())
}

#[test]
fn partitions_that_get_only_bad_records_hold_no_window() {
    let topic = topic(6);
    let job = Job::new(&topic, &format!("{BY_SEVERITY}window.idle_after = '2s'"));
    let started = broker::now();
    produce(&topic, [(4, record(started))]);
    let run = job.start().ready();
    let bad = |now| {
        let values =
            [None, Some(b"{\"cut".into()), Some(b"{}".into()), Some(record(now - HOUR)), Some(record(now + HOUR))];
        (1..).zip(values).collect()
    };
    feed_until(&topic, bad, || has_row_since(&job, started + 1_000));
    let letters = job.read("-dead");
    assert!(
        ["malformed", "no_time", "late", "future"]
            .iter()
            .all(|&reason| letters.iter().any(|it| it["reason"] == reason))
    );
    assert!(run.page()["closed_to"].is_string() && run.metric("dslash_watermark_lag_seconds") > 0.0);
    wait_for("the merge stage", || (run.metric("dslash_merge_lag_offsets") == 0.0).then_some(()));
}

#[test]
fn a_flood_of_bad_records_holds_no_window_either() {
    let topic = topic(2);
    let job = Job::new(&topic, &format!("{BY_SEVERITY}window.idle_after = '2s'"));
    let (started, is_over) = (broker::now(), AtomicBool::new(false));
    produce(&topic, [(1, record(started))]);
    let (_run, producer): (_, BaseProducer) =
        (job.start().ready(), broker::config().set("linger.ms", "0").create().unwrap());
    std::thread::scope(|scope| {
        // The log grows between any two of the job's requests.
        scope.spawn(|| {
            for _ in (0..200_000).take_while(|_| !is_over.load(Ordering::Relaxed)) {
                producer.send(BaseRecord::<_, ()>::to(&topic).partition(1).key("k")).unwrap();
                producer.poll(Duration::ZERO);
                std::thread::sleep(Duration::from_micros(500));
            }
        });
        feed_until(&topic, |_| vec![], || has_row_since(&job, started + 1_000));
        is_over.store(true, Ordering::Relaxed);
    });
}

#[test]
fn a_partition_that_is_an_hour_behind_is_named_and_max_wait_ends_the_wait() {
    let topic = topic(2);
    let job = Job::new(&topic, &format!("{BY_SEVERITY}{NEVER_IDLE}"));
    let (runs, started) = ([job.start().ready(), job.start().ready()], broker::now());
    let (behind, named) = (|now| vec![(1, Some(record(now - HOUR)))], format!("waiting for `{topic}` partition 1"));
    feed_until(&topic, behind, || runs.iter().all(|run| run.log().contains(&named)).then_some(()));
    for run in &runs {
        run.logs(&[&named, "behind the newest", "`window.max_wait`"]);
        let holder = &run.page()["waiting_for"];
        assert!(
            holder["topic"] == *topic && holder["partition"] == 1 && holder["cause"] == "no_later_record",
            "{holder}"
        );
        assert!(holder["behind_seconds"].as_f64() > Some(3_500.0));
        assert!(run.metric(&format!("dslash_window_wait_seconds{{topic=\"{topic}\",partition=\"1\"}}")) >= 10.0);
    }
    assert!(runs.iter().any(|run| run.metric("dslash_watermark_lag_seconds") > 3_500.0));
    assert!(has_row_since(&job, started - 1_000).is_none());
    runs.into_iter().for_each(Process::stop);

    job.rewrite(&format!("{BY_SEVERITY}{NEVER_IDLE}window.max_wait = '2m'"));
    let run = job.start();
    feed_until(&topic, behind, || has_row_since(&job, started).filter(|()| run.log().contains("trailed the others")));
    assert!(job.read("-dead")[0]["detail"].as_str().unwrap().contains("`window.max_wait`"));
}

#[test]
fn a_producers_open_transaction_is_named() {
    let topic = topic(2);
    let job = Job::new(&topic, BY_SEVERITY);
    let (run, mut config) = (job.start().ready(), broker::config());
    let producer: BaseProducer = config.set("transactional.id", &topic).create().unwrap();
    producer.init_transactions(PATIENCE).and_then(|()| producer.begin_transaction()).unwrap();
    send(&producer, &topic, [(1, record(broker::now()))]);
    let holder = feed_until(
        &topic,
        |_| vec![],
        || Some(run.page()["waiting_for"].take()).filter(|it| it["cause"] == "open_transaction"),
    );
    assert!(holder["partition"] == 1 && holder["message"].as_str().unwrap().contains("from offset 0"), "{holder}");
}

#[test]
fn the_record_that_moved_time_ahead_is_named_with_the_cure() {
    let (topic, now) = (topic(1), broker::now());
    produce(&topic, (0..1_000).map(|offset| (0, record(now + if offset == 20 { 45_000 } else { offset }))));
    let late = |more: &str| {
        let job = Job::new(&topic, &format!("{BY_SEVERITY}{more}"));
        let mut drain = Process::start(&mut job.command(&["run", "--drain"]));
        drain.succeed();
        (job.read("-dead").iter().filter(|letter| letter["reason"] == "late").count(), drain)
    };
    let (count, drain) = late("");
    drain.logs(&["WARN", &format!("`{topic}` partition 0 at offset 20 is dated"), "`input.time.max_ahead`"]);
    assert_eq!((count, late("input.time.max_ahead = '5s'").0), (979, 0));
}

#[test]
fn records_that_a_shipper_held_back_are_told_of_idle_after() {
    let topic = topic(1);
    let job = Job::new(&topic, &format!("{BY_SEVERITY}window.idle_after = '1s'"));
    let (run, second) = (job.start().ready(), broker::now() / 1_000 * 1_000);
    produce(&topic, [(0, record(second))]);
    wait_for("the window to close", || job.read("").pop());
    produce(&topic, [(0, record(second + 500))]);
    run.logs(&["WARN", &format!("`{topic}` partition 0 had been quiet for `window.idle_after`")]);
    let letter: Value = wait_for("a dead letter", || job.read("-dead").pop());
    assert!(
        letter["reason"] == "late" && letter["detail"].as_str().unwrap().contains("`window.idle_after`"),
        "{letter}"
    );
}

#[test]
fn a_run_warns_of_a_field_that_no_record_has_and_counts_the_values_that_a_sum_skips() {
    let topic = topic(1);
    let values =
        [r#"{"host":"a","ms":5}"#, r#"{"host":"a","ms":"12ms\u001b"}"#, r#"{"host":"a","ms":[1]}"#, r#"{"host":"a"}"#];
    produce(&topic, values.map(|value| (0, value.into())));
    let job = Job::new(&topic, "window.size = '1s'\naggregate = { group_by = ['hots'], values.total = 'sum(ms)' }");
    let run = job.start();
    run.logs(&["WARN", "field `hots` is in none of the 4 sampled records; did you mean `host`?"]);
    run.logs(&[
        "WARN",
        r#"not being a number, such as "12ms\u001b" for `total`"#,
        &format!("`{topic}` partition 0 at offset 1"),
    ]);
    assert_eq!(run.metric("dslash_values_skipped_total{query=\"aggregate\"}"), 2.0);
}

#[test]
fn each_change_of_readiness_is_logged_with_its_cause() {
    let job = Job::new(&topic(2), BY_SEVERITY);
    let first = job.start().ready();
    // A second member makes the first give up partitions, and take the rest up again.
    let _second = job.start().ready();
    first.logs(&["not ready: the", "stage is waiting for"]);
    wait_for("readiness", || (first.log().matches(" ready\n").count() >= 2).then_some(()));
}

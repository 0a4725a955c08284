//! `input.start` as a time, and `input.stop`.

use std::collections::BTreeMap;

use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use crate::{BY_SEVERITY, record, topic};
use testkit::audit::{int, millis};
use testkit::broker::{self, PATIENCE};
use testkit::job::{Job, Process};

/// A topic with a record every 10 ms for ten seconds, an hour ago, in two of its partitions. Returns it, and when they begin.
fn history() -> (String, i64) {
    let (topic, first) = (topic(3), broker::now() / 1_000 * 1_000 - 3_600_000);
    let producer: BaseProducer = broker::config().set("enable.idempotence", "true").create().unwrap();
    for (index, time) in (0..).zip((first..first + 10_000).step_by(10)) {
        producer
            .send(BaseRecord::<(), _>::to(&topic).partition(index % 2).payload(&record(time)).timestamp(time))
            .unwrap();
    }
    producer.flush(PATIENCE).unwrap();
    (topic, first)
}

fn at(time: i64) -> jiff::Timestamp {
    jiff::Timestamp::from_millisecond(time).unwrap()
}

/// Runs a job to its end. Returns each window's second, its records, and whether it is exact.
fn windows(job: &Job, first: i64, words: &[&str]) -> Vec<(i64, i64, bool)> {
    Process::start(&mut job.command(words)).succeed();
    let mut windows = BTreeMap::new();
    for row in job.read("") {
        assert_eq!(row["final"], true);
        windows
            .entry(((millis(&row, "window_start") - first) / 1_000, row["exact"] == true))
            .or_insert_with(Vec::new)
            .push(int(&row, "seen"));
    }
    windows.into_iter().map(|((second, is_exact), seen)| (second, seen.iter().sum(), is_exact)).collect()
}

#[test]
fn a_period_is_computed_again_and_the_job_exits() {
    let (topic, first) = history();
    let period = |from, to| {
        format!(
            "{BY_SEVERITY}window.idle_after = '1s'\ninput.start = {}\ninput.stop = '{}'",
            at(first + from),
            at(first + to)
        )
    };
    let job = Job::new(&topic, &period(2_000, 4_000));
    for _ in 0..2 {
        assert_eq!(windows(&job, first, &["run"]), [(2, 100, true), (3, 100, true)]);
    }
    job.rewrite(&period(2_000, 5_000));
    job.start().fails_with("input.stop");

    assert_eq!(windows(&Job::new(&topic, &period(2_500, 4_500)), first, &["run"]), [(2, 50, false), (3, 100, true)]);
    for words in [&["run"][..], &["run", "--drain"]] {
        assert_eq!(windows(&Job::new(&topic, &period(9_000, 60_000)), first, words), [(9, 100, true)]);
    }
}

#[test]
fn a_query_with_no_windows_stops_too() {
    let (topic, first) = history();
    let input = format!("input.start = '-2h'\ninput.stop = '{}'\nwindow.idle_after = '1s'", at(first + 500));
    let job = Job::new(&topic, &format!("{input}\nquery.all.sql = 'SELECT ts FROM input'"));
    job.start().succeed();
    let mut times = Vec::from_iter(job.read("").iter().map(|row| int(row, "ts") - first));
    times.sort();
    assert_eq!(times, Vec::from_iter((0..500).step_by(10)));
}

#[test]
fn a_start_that_has_not_come_is_waited_for() {
    let job = Job::new(&topic(1), &format!("{BY_SEVERITY}input.start = '{}'", at(broker::now() + 3_600_000)));
    let run = job.start();
    run.logs(&["`input.start`", "has not come yet"]);
    run.stop();
}

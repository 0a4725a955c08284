//! Bursts: what is shed, and what becomes of it.

use futures_executor::block_on;
use rdkafka::admin::AdminOptions;
use rdkafka::{Message, Offset, TopicPartitionList};
use rustix::process::Signal;

use crate::{BY_SEVERITY, MARCH, NEVER_IDLE, RULES, produce, record, steady, topic};
use testkit::audit::{audit, int, millis};
use testkit::broker::{self, wait_for};
use testkit::job::{self, Job, Process};

const DEBT: &str = "dslash_backfill_debt_offsets";

/// Two workers read under 2,000 records a second.
const SLOW: &str = "runtime.extra_sleep = '1ms'\n";

fn settings(more: &str) -> String {
    format!("{BY_SEVERITY}{NEVER_IDLE}overload.latency_target = '1s'\nruntime.workers = 2\n{more}")
}

fn rises(run: &Process, metric: &str) {
    let before = run.metric(metric);
    wait_for(metric, || (run.metric(metric) > before).then_some(()));
}

/// Waits until this many offsets are read or shed, and returns the number shed.
fn settled(run: &Process, offsets: f64) -> f64 {
    wait_for("the burst to pass", || {
        let [shed, backfilled] = ["shed", "backfilled"].map(|fate| run.metric(&format!("dslash_offsets_{fate}_total")));
        (shed + run.counted() - backfilled == offsets).then_some(shed)
    })
}

#[test]
fn a_burst_is_shed_by_seeking_and_every_offset_is_accounted_for() {
    let topic = topic(4);
    // Longer slices have longer gaps between their runs.
    let settings = settings(&format!("{SLOW}overload.backfill = false\nruntime.memory = '16MiB'"));
    let job = Job::new(&topic, &settings.replace("target = '1s'", "target = '3s'"));
    let run = job.start().ready();
    job::load(&topic, "200:1s,500000:2s,200:1s", &[]).succeed();
    let shed = settled(&run, 1_000_400.0);
    let fetched = run.metric("dslash_records_fetched_total");
    assert!(shed > 900_000.0 && fetched < shed / 2.0, "fetched {fetched} and shed {shed}");
    run.stop();
    let summary = audit(RULES, &job::input(&topic), &job.drain());
    assert!(summary.shed as f64 == shed && summary.backfilled == 0 && summary.inexact_rows > 0, "{summary:?}");
}

#[test]
fn estimates_become_exact_despite_a_kill_in_the_burst_and_one_in_backfill() {
    let topic = topic(4);
    let job = Job::new(&topic, &settings(SLOW));
    let run = job.start().ready();
    let load = job::load(&topic, "8000:300s", &[]);
    wait_for("estimates", || job.read("").iter().any(|row| row["exact"] == false).then_some(()));
    run.signal(Signal::KILL);
    let run = job.start();
    rises(&run, "dslash_offsets_shed_total");
    drop(load);
    let load = job::load(&topic, "100:300s", &[]);
    rises(&run, "dslash_offsets_backfilled_total");
    assert!(run.metric(DEBT) > 0.0);
    run.signal(Signal::KILL);
    job.rewrite(&settings(""));
    let run = job.start();
    rises(&run, "dslash_rows_total");
    wait_for("the debts to be repaid", || (run.metric(DEBT) == 0.0).then_some(()));
    drop(load);
    run.stop();

    let summary = audit(RULES, &job::input(&topic), &job.drain());
    assert!(summary.estimates > 0 && summary.backfilled == summary.shed && summary.inexact_rows == 0, "{summary:?}");
    // Compaction leaves no debt, and takes no row of the ledger.
    let newest = |suffix: &str| {
        let mut values = std::collections::BTreeMap::new();
        broker::scan(&format!("{}{suffix}", job.name), |row| {
            values.insert(row.key().unwrap().to_vec(), row.payload().is_some());
        });
        values
    };
    assert!(newest("-debts").iter().all(|(key, &has_value)| has_value == key.starts_with(b"edition/")));
    let ranges = job.read("-ledger").iter().filter(|row| row["type"] == "range").count();
    assert_eq!(newest("-ledger").keys().filter(|key| !key.starts_with(b"window")).count(), ranges);
}

#[test]
fn a_first_run_on_an_old_topic_gives_fresh_windows_first_and_ends_exact() {
    let topic = topic(2);
    produce(&topic, steady(2, 0..600));
    let job = Job::new(&topic, &settings(&format!("{SLOW}overload.backfill = false")));
    let run = job.start().ready();
    produce(&topic, steady(2, 700..702));
    let is_fresh = |row: &serde_json::Value| millis(row, "window_start") == MARCH + 700_000 && row["final"] == true;
    wait_for("the fresh window", || job.read("").iter().any(is_fresh).then_some(()));
    assert!(run.metric(DEBT) > 0.0);
    run.stop();
    job.rewrite(&settings(""));
    let output = job.drain();
    let summary = audit(RULES, &job::input(&topic), &output);
    // The fresh records are live input, which a stall of this machine may shed for good. The backlog is all read.
    let is_old = |row: &&serde_json::Value| row["final"] == true && millis(row, "window_start") < MARCH + 600_000;
    assert_eq!(output.rows.iter().filter(is_old).map(|row| int(row, "seen")).sum::<i64>(), 60_000);
    assert!(summary.backfilled > 0 && summary.expired == 0, "{summary:?}");
}

#[test]
fn a_debt_that_retention_passes_expires_loudly_and_the_rest_is_repaid() {
    let topic = topic(1);
    produce(&topic, steady(1, 0..600));
    let job = Job::new(&topic, &settings(SLOW));
    let run = job.start();
    rises(&run, "dslash_offsets_backfilled_total");
    run.stop();
    let input = job::input(&topic);
    let mut deleted = TopicPartitionList::new();
    deleted.add_partition_offset(&topic, 0, Offset::Offset(50_000)).unwrap();
    block_on(broker::admin().delete_records(&deleted, &AdminOptions::new())).unwrap();
    job.rewrite(&settings(""));
    let mut drain = Process::start(&mut job.command(&["run", "--drain"]));
    drain.succeed();
    assert!(drain.log().contains("debts expired"));
    let summary = audit(RULES, &input, &job.output());
    assert!(summary.expired > 0 && summary.expired + summary.backfilled == summary.shed, "{summary:?}");
    assert!(summary.counted > 10_000 && summary.inexact_rows > 0 && summary.open_rows == 3, "{summary:?}");
}

#[test]
fn shadow_reads_everything_and_reports_what_it_would_have_shed() {
    let topic = topic(2);
    let job = Job::new(&topic, &settings(&format!("{SLOW}overload.shadow = true")));
    let run = job.start().ready();
    job::load(&topic, "5000:2s", &[]).succeed();
    assert_eq!(settled(&run, 10_000.0), 0.0);
    assert!(run.metric("dslash_offsets_shadow_shed_total") > 1_000.0 && run.log().contains("would have been shed"));
}

#[test]
fn a_protected_topic_beyond_capacity_runs_late_and_says_so() {
    let (kept, other) = (topic(1), topic(1));
    let more = format!("{SLOW}overload.protect = ['{kept}']\noverload.backfill = false");
    let job = Job::new(&format!("{kept}', '{other}"), &settings(&more));
    let run = job.start().ready();
    for topic in [&kept, &other] {
        produce(topic, (0..10_000).map(|index| (0, record(MARCH + index))));
    }
    wait_for("the alarm", || (run.metric("dslash_protected_late") == 1.0).then_some(()));
    assert!(settled(&run, 20_000.0) > 0.0);
    wait_for("the all-clear", || run.log().contains("protected topics have caught up").then_some(()));
    assert!(run.log().contains("protected topics exceed capacity"));
    assert!(job.read("-ledger").iter().all(|row| row["topic"] != *kept || row["fate"] == "read"));
}

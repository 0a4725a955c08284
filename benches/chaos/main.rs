//! Real faults on real brokers, then a recount. `docs/operations.md` has the method.

mod brokers;
mod instances;

use std::collections::BTreeSet;

use serde_json::Value;
use testkit::audit::{Rules, audit, millis};
use testkit::broker::{self, PATIENCE};
use testkit::job::{self, Job, Process};
use testkit::traffic::{self, Traffic};

const RULES: Rules = Rules { key: "k", size: 4_000, every: 2_000, lateness: 0, idles: false };

/// An instance reads under 4,000 records a second. The small limits make it page and take snapshots all the time.
const JOB: &str = "input.time.field = 'ts'
    window = { size = '4s', every = '2s', idle_after = 'off' }
    aggregate.group_by = ['k']
    overload.latency_target = '1s'
    runtime.workers = 2
    runtime.extra_sleep = '500us'
    runtime.snapshot_after = '16KiB'
    runtime.transaction_rows = 8
";

const CALM: i64 = 300;
const BURST: i64 = 20_000;

fn start(more: &str) -> (String, Job, Traffic) {
    let topic = broker::unique("input");
    broker::create_topic(&topic, 12, &[]);
    let (job, traffic) = (Job::new(&topic, &format!("{JOB}{more}")), Traffic::start(&topic, 50, CALM, broker::now));
    (topic, job, traffic)
}

/// Whether each merge partition is done with every window up to `end`. The last can be final while older ones wait for backfill.
fn is_settled(ledger: &[Value], end: i64) -> bool {
    let windows = ledger.iter().filter(|row| row["type"] == "window");
    let (finals, held): (Vec<_>, Vec<_>) = windows.partition(|row| row["final"] == true);
    let ends = |row: &Value| millis(row, "window_start") + RULES.size..=millis(row, "window_end");
    let is_released = |row: &Value| {
        finals.iter().any(|it| it["shard"] == row["shard"] && ends(it).contains(&millis(row, "window_end")))
    };
    finals.iter().filter(|row| millis(row, "window_end") == end).count() == 4 && held.into_iter().all(is_released)
}

/// No partition goes idle, so the last windows stay open. Every instance must name a partition that holds them, and once
/// that has had a later record, another, until all have.
fn follow_advice(topic: &str, running: &[Process], end: i64) {
    let mut left = BTreeSet::from_iter(0..broker::partitions(topic));
    while !left.is_empty() {
        let named = |run: &Process| run.page()["waiting_for"]["partition"].as_i64().map(|it| it as i32);
        let advice = || {
            let partitions: Vec<i32> = running.iter().map(named).collect::<Option<_>>()?;
            partitions.iter().all(|partition| left.contains(partition)).then(|| partitions[0])
        };
        let partition = broker::wait_long_for("the instances to name what holds the windows", 5 * PATIENCE, advice);
        traffic::close(topic, partition, end);
        left.remove(&partition);
    }
}

/// Lets the instances that are running finish the job, with no restart to help them, and recounts.
fn finish(topic: &str, job: &Job, traffic: Traffic, running: Vec<Process>) {
    let finals = || job.read("").iter().filter(|row| row["final"] == true).count();
    let (records, early) = (traffic.stop(), finals());
    let end = broker::now() / RULES.every * RULES.every + RULES.size;
    follow_advice(topic, &running, end);
    broker::wait_long_for("every window to be final", 5 * PATIENCE, || {
        std::thread::sleep(std::time::Duration::from_secs(2));
        is_settled(&job.read("-ledger"), end).then_some(())
    });
    running.into_iter().for_each(Process::stop);
    let (live, output) = (finals(), job.drain());
    let summary = audit(RULES, &job::input(topic), &output);
    println!("{records} records; {live} final rows, {early} of them before the faults ended\n{summary:?}");
    // Only the two windows of the closing records are open.
    assert_eq!((summary.counted, summary.late, summary.inexact_rows, summary.open_rows), (records + 12, 0, 0, 2));
    assert_eq!(live, output.rows.iter().filter(|row| row["final"] == true).count());
    assert!(summary.shed > 0 && summary.backfilled == summary.shed);
}

fn main() {
    let named: Vec<_> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    let scenarios: [(&str, fn()); 2] = [("instances", instances::run), ("brokers", brokers::run)];
    assert!(named.iter().all(|name| scenarios.iter().any(|it| it.0 == name)), "name `instances` or `brokers`");
    scenarios.iter().filter(|it| named.is_empty() || named.contains(&it.0.into())).for_each(|(_, run)| run());
}

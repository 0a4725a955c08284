//! What a released binary has stored, today's finishes exactly. `just compat` builds that binary and runs this.

use std::collections::BTreeMap;
use std::process::Command;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rustix::process::Signal;
use serde_json::{Value, json};
use testkit::audit::{Rules, audit};
use testkit::broker::{self, PATIENCE, wait_for};
use testkit::job::{self, Job, Process};

const RULES: Rules = Rules { key: "k", size: 10_000, every: 5_000, lateness: 0, idles: false };

/// Every kind of cell, so that all of them are in the stored partials.
const JOB: &str = "input.time.field = 'ts'
    window = { size = '10s', every = '5s', idle_after = 'off' }
    aggregate.group_by = ['k']
    aggregate.values = { count = 'count()', large = 'count() where v > 50', sum = 'sum(v)', mean = 'mean(v)', \
        min = 'min(v)', max = 'max(v)', distinct = 'distinct(v)', median = 'quantile(v, 0.5)' }
    runtime.snapshot_after = '1KiB'
    runtime.workers = 2
";

/// Two workers read under 2,000 records a second.
const OVERLOADED: &str = "overload.latency_target = '1s'\nruntime.extra_sleep = '1ms'";

fn released() -> Command {
    Command::new(std::env::var_os("DSLASH_RELEASE").expect("DSLASH_RELEASE names the released binary"))
}

/// A record every 10 ms of event time, to each of two partitions in turn.
fn produce(topic: &str, indexes: std::ops::Range<i64>) {
    let producer: BaseProducer = broker::config().set("enable.idempotence", "true").create().unwrap();
    for index in indexes {
        let value = json!({"k": index % 7, "v": index * 31 % 101, "ts": 1_709_251_200_000 + index * 10}).to_string();
        producer.send(BaseRecord::<(), _>::to(topic).partition(index as i32 % 2).payload(&value)).unwrap();
    }
    producer.flush(PATIENCE).unwrap();
}

/// The checkpoints that a group has committed for a topic, without waiting for a transaction that is open.
fn checkpoints(group: &str, topic: &str) -> Vec<Value> {
    let mut config = broker::config();
    let client: BaseConsumer =
        config.set("group.id", group).set("isolation.level", "read_uncommitted").create().unwrap();
    let committed = client.committed_offsets(broker::from_the_start(topic), PATIENCE).unwrap();
    committed.elements().iter().map(|at| serde_json::from_str(at.metadata()).unwrap_or_default()).collect()
}

/// Whether every input partition has debts, and every merge partition has a snapshot and windows that wait for them.
fn is_half_done(job: &Job, topic: &str) -> bool {
    let merging = checkpoints(&format!("{}-merge", job.name), &format!("{}-partials", job.name));
    checkpoints(&job.name, topic).iter().all(|it| it["owing"]["offsets"].as_i64() > Some(0))
        && merging.iter().all(|it| it["snapshot"].is_i64() && it["held"][0].is_array())
}

/// The newest values of each window and key, and whether they are final.
fn results(job: &Job) -> BTreeMap<String, Value> {
    let result =
        |row: Value| (json!([row["window_start"], row["key"]]).to_string(), json!([row["values"], row["final"]]));
    job.read("").into_iter().map(result).collect()
}

#[test]
#[ignore = "needs DSLASH_RELEASE"]
fn a_job_left_with_open_windows_a_snapshot_and_debts_is_finished_exactly() {
    for signal in [Signal::TERM, Signal::KILL] {
        let topic = broker::unique("input");
        broker::create_topic(&topic, 2, &[]);
        // A backlog is owed with no sample. A burst is owed too, and leaves samples and estimates.
        produce(&topic, 0..80_000);
        let job = Job::new(&topic, &format!("{JOB}{OVERLOADED}"));
        let mut before = Process::start(&mut job.command_of(released(), &["run"])).ready();
        wait_for("backfill", || (before.metric("dslash_offsets_backfilled_total") > 0.0).then_some(()));
        produce(&topic, 80_000..90_250);
        wait_for("estimates", || job.read("").iter().any(|row| row["exact"] == false).then_some(()));
        wait_for("a snapshot", || is_half_done(&job, &topic).then_some(()));
        before.signal(signal);
        before.status();
        assert!(is_half_done(&job, &topic));

        // These records fall first in the windows that were left open.
        produce(&topic, 90_250..92_000);
        job.rewrite(&format!("{JOB}overload.latency_target = '1s'"));
        let summary = audit(RULES, &job::input(&topic), &job.drain());
        assert_eq!(
            (summary.counted, summary.inexact_rows, summary.backfilled),
            (92_000, 0, summary.shed),
            "{summary:?}"
        );

        // The recount checks only counts. The other values must be those of the release, had it never been stopped.
        let undisturbed = Job::new(&topic, JOB);
        Process::start(&mut undisturbed.command_of(released(), &["run", "--drain"])).succeed();
        assert_eq!(results(&job), results(&undisturbed));
        assert_eq!(results(&job).len(), 7 * 185);
    }
}

//! What an operator sees when a job starts, cannot start, or stops.

use std::net::TcpListener;

use crate::{BY_SEVERITY, produce, steady, topic};
use testkit::audit::int;
use testkit::broker::{self, wait_for};
use testkit::job::{Job, Process};

fn wait_for_trouble(run: &Process, cause: &str) {
    wait_for(cause, || run.log().contains(cause).then_some(()));
    let (status, body) = run.get("/readyz");
    assert!(status == 503 && body.contains(cause), "{status} {body}");
    assert_eq!(run.get("/healthz").0, 200);
    assert!(["POST", "PUT", "DELETE"].iter().all(|method| run.request(method, "/readyz").0 == 405));
}

#[test]
fn a_missing_input_topic_is_named_waited_for_and_never_created() {
    let topic = broker::unique("missing");
    let job = Job::new(&topic, BY_SEVERITY);
    let run = job.start();
    wait_for_trouble(&run, &format!("input topic `{topic}` does not exist"));
    assert_eq!(Process::start(&mut job.command(&["check", "--connect"])).status(), Some(1));

    broker::create_topic(&topic, 2, &[]);
    produce(&topic, steady(2, 0..1));
    let run = run.ready();
    wait_for("the records", || (run.counted() == 100.0).then_some(()));
    Process::start(&mut job.command(&["check", "--connect"])).succeed();
    let page = run.get("/metrics").1;
    for name in [
        "offsets_shed_total 0",
        "backfill_debt_offsets 0",
        "latency_seconds_bucket{le=",
        "latency_target_seconds ",
        "lag_seconds ",
        "worker_records_total{worker=\"0\"} ",
        "tasks_total{locality=\"local\"} ",
        "grouping_imbalance_ratio ",
    ] {
        assert!(page.contains(&format!("\ndslash_{name}")), "no {name} in {page}");
    }
    run.stop();
}

#[test]
fn a_broker_that_does_not_answer_is_named_and_does_not_hold_up_a_stop() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap().to_string();
    let job = Job::new("logs", BY_SEVERITY);
    let run = Process::start(job.command(&["run"]).env("BROKERS", &address));
    wait_for_trouble(&run, &address);
    run.stop();
}

#[test]
fn a_job_whose_key_changed_refuses_to_start_and_names_the_change() {
    let topic = topic(1);
    produce(&topic, steady(1, 0..1));
    let job = Job::new(&topic, BY_SEVERITY);
    let written = job.drain().rows.len();
    job.rewrite(&BY_SEVERITY.replace("severity", "host"));
    [job.check(), job.start()].into_iter().for_each(|it| it.fails_with("aggregate.group_by changed"));
    assert_eq!(job.output().rows.len(), written);
}

#[test]
fn start_latest_applies_only_to_the_first_run() {
    let topic = topic(2);
    let job = Job::new(&topic, &format!("{BY_SEVERITY}input.start = 'latest'"));
    produce(&topic, steady(2, 0..1));
    assert!(job.drain().rows.is_empty());
    produce(&topic, steady(2, 1..3));
    assert_eq!(job.drain().rows.iter().map(|row| int(row, "seen")).sum::<i64>(), 200);
}

#[test]
fn a_second_instance_under_the_same_name_replaces_the_first() {
    let job = Job::new(&topic(1), &format!("{BY_SEVERITY}runtime.instance = 'a'"));
    let mut first = job.start().ready();
    let second = job.start();
    assert_eq!(first.status(), Some(1));
    assert!(first.log().contains("runtime.instance"));
    second.ready().stop();
}

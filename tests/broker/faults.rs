//! Exactly once, while instances and brokers die.

use std::time::Duration;

use rustix::process::Signal;

use crate::{BY_SEVERITY, MARCH, NEVER_IDLE, RULES, produce, record, send, steady, topic, wait_for_work};
use testkit::audit::audit;
use testkit::broker::{self, wait_for};
use testkit::cluster::Cluster;
use testkit::job::{self, Job, Process};

/// Closes every window so far with a later record in each partition, and checks all that the job has written.
fn finish(job: &Job, topic: &str) {
    let later = broker::now() + 5_000;
    produce(topic, (0..broker::partitions(topic)).map(|partition| (partition, record(later))));
    let output = job.drain();
    let summary = audit(RULES, &job::input(topic), &output);
    assert_eq!((summary.shed, summary.late, summary.open_rows), (0, 0, 1), "{summary:?}");
    assert!(output.rows.len() > 10);
}

#[test]
fn five_kills_under_load_leave_one_right_row_for_each_window_and_key() {
    let topic = topic(4);
    // Commits back to back, so that a kill most likely finds a transaction open.
    let job =
        Job::new(&topic, &format!("{BY_SEVERITY}{NEVER_IDLE}overload = {{ control = 'off', batch_interval = '1ms' }}"));
    let load = job::load(&topic, "10000:300s", &[]);
    for millis in [170, 610, 1_030, 290, 850] {
        let run = job.start();
        wait_for_work(&run);
        std::thread::sleep(Duration::from_millis(millis));
        run.signal(Signal::KILL);
    }
    drop(load);
    finish(&job, &topic);
}

#[test]
fn instances_share_the_work_and_one_that_was_frozen_changes_nothing() {
    let topic = topic(4);
    let job = Job::new(&topic, &format!("{BY_SEVERITY}{NEVER_IDLE}kafka.properties.'session.timeout.ms' = 6000"));
    let load = job::load(&topic, "2000:300s", &[]);
    let (first, second) = (job.start().ready(), job.start());
    wait_for_work(&second);
    wait_for_work(&first);
    first.signal(Signal::STOP);
    std::thread::sleep(Duration::from_secs(8));
    first.signal(Signal::CONT);
    second.stop();
    wait_for_work(&first);
    first.stop();
    drop(load);
    finish(&job, &topic);
}

#[test]
fn a_broker_that_dies_closes_no_window_holds_up_no_stop_and_loses_nothing() {
    let mut cluster = Cluster::start::<1>("", &[]);
    let topic = topic(4);
    let job = Job::new(&topic, &format!("{BY_SEVERITY}window.idle_after = '4s'"));
    let (staying, leaving) = (job.start().ready(), job.start().ready());
    // It must be back as soon as the job is. By default it may wait 10 s, in which the input really is idle.
    let mut config = broker::config();
    let writing = config.set("enable.idempotence", "true").set("reconnect.backoff.max.ms", "100").create().unwrap();
    let start = broker::now() / 1_000 - MARCH / 1_000 - 60;
    send(&writing, &topic, steady(4, start..start + 5).take(450));
    cluster.kill(0);
    wait_for("the alarm", || (staying.get("/readyz").0 == 503).then_some(()));
    leaving.stop();
    cluster.revive(0);
    // These would be late, had the silence been taken for idleness.
    send(&writing, &topic, steady(4, start..start + 6).skip(450));
    wait_for("the records", || (job.counted() == 600).then_some(()));
    staying.stop();
    finish(&job, &topic);
}

#[test]
fn instances_that_drain_together_all_end_and_write_a_large_window_in_pages() {
    let topic = topic(6);
    let limits = "runtime.merge_partitions = 1\nruntime.transaction_rows = 100\nruntime.snapshot_after = '1KiB'";
    let job = Job::new(&topic, &format!("{BY_SEVERITY}{limits}"));
    for (times, open_rows) in [(0..1_500, 500), (1_500..2_600, 600)] {
        produce(
            &topic,
            times.map(|time| {
                (time as i32 % 6, format!(r#"{{"severity":{},"ts":{}}}"#, time % 700, MARCH + time).into_bytes())
            }),
        );
        let drains = [(); 3].map(|()| Process::start(&mut job.command(&["run", "--drain"])));
        drains.into_iter().for_each(|mut drain| drain.succeed());
        assert_eq!(audit(RULES, &job::input(&topic), &job.output()).open_rows, open_rows);
    }
}

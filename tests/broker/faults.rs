//! Exactly once, while processes die and the input changes under them.

use std::time::Duration;

use futures_executor::block_on;
use rdkafka::admin::AdminOptions;
use rdkafka::{Offset, TopicPartitionList};
use rustix::process::Signal;

use crate::support::audit::audit;
use crate::support::broker::{self};
use crate::support::job::{self, Job};
use crate::{BY_SEVERITY, MARCH, NEVER_IDLE, RULES, produce, record, steady, topic, wait_for_work};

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
fn input_that_retention_deleted_is_lost_in_the_ledger_and_its_windows_are_inexact() {
    let topic = topic(2);
    let job = Job::new(&topic, BY_SEVERITY);
    produce(&topic, steady(2, 0..2));
    job.drain();
    produce(&topic, steady(2, 2..6));
    let input = job::input(&topic);
    let mut deleted = TopicPartitionList::new();
    deleted.add_partition_offset(&topic, 1, Offset::Offset(175)).unwrap();
    block_on(broker::admin().delete_records(&deleted, &AdminOptions::new())).unwrap();
    let summary = audit(RULES, &input, &job.drain());
    // The windows from the promise at 1.99 s to the next record at 3.51 s, with three keys each.
    assert_eq!((summary.lost, summary.inexact_rows), (75, 9));
}

#[test]
fn an_added_partition_is_read_and_cannot_reopen_a_window() {
    let topic = topic(1);
    let job = Job::new(&topic, BY_SEVERITY);
    produce(&topic, steady(1, 0..3));
    job.drain();
    broker::add_partitions(&topic, 2);
    produce(&topic, [(1, record(MARCH)), (1, record(MARCH + 2_500))]);
    let rules = crate::Rules { idles: true, ..RULES };
    let summary = audit(rules, &job::input(&topic), &job.drain());
    assert_eq!((summary.counted, summary.late), (301, 1));
}

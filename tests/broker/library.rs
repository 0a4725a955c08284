//! The library on Kafka, in the test's own process.

use dslash::config::{self, Isolated, Purpose};
use dslash::filter::{Filter, Test};
use dslash::kafka::Admin;
use dslash::runtime::{self, Shared};
use testkit::audit::audit;
use testkit::broker::{self, wait_for};
use testkit::job::{self, Job};

use crate::{BY_SEVERITY, NEVER_IDLE, RULES, produce, steady, topic};

/// The text of a job that writes where `outputs` reads.
fn text(outputs: &Job, topic: &str) -> String {
    let (name, brokers) = (&outputs.name, broker::brokers());
    let place =
        format!("name = '{name}'\nkafka.brokers = ['{brokers}']\ninput.topics = ['{topic}']\noutput.topic = '{name}'");
    format!("{place}\nruntime.instance = 'a'\n{BY_SEVERITY}{NEVER_IDLE}")
}

#[test]
fn a_run_waits_for_its_topic_stops_when_asked_and_a_drain_goes_on_from_there() {
    let topic = broker::unique("later");
    let outputs = Job::new(&topic, "");
    let job = dslash::Job::parse(&text(&outputs, &topic)).unwrap();
    let run = job.start().unwrap();
    wait_for("the cause", || run.trouble().filter(|cause| cause.contains("does not exist")));
    broker::create_topic(&topic, 2, &[]);
    produce(&topic, steady(2, 0..2));
    wait_for("readiness", || run.trouble().is_none().then_some(()));
    wait_for("the records", || (outputs.counted() == 200).then_some(()));
    assert!(!run.is_finished());
    run.stop().unwrap();

    produce(&topic, steady(2, 2..3));
    job.drain().unwrap().wait().unwrap();
    let summary = audit(RULES, &job::input(&topic), &outputs.output());
    assert_eq!((summary.counted, summary.open_rows), (300, 3));
}

#[test]
fn a_workers_panic_ends_the_run_with_an_error_and_its_groups_are_left() {
    let topic = topic(2);
    produce(&topic, steady(2, 0..2));
    let outputs = Job::new(&topic, "");
    let mut plan = config::parse(&text(&outputs, &topic), Purpose::Kafka, &Isolated).unwrap();
    // The decoder has no such slot.
    plan.input.filter = Some(Filter::Test(99, Test::NotNull));
    let (admin, shared) = (Admin::new(&plan.kafka).unwrap(), Shared::new(&plan));
    let run = std::thread::spawn(move || runtime::run(plan, false, &shared));
    wait_for("the run to end", || run.is_finished().then_some(()));
    let error = run.join().unwrap().unwrap_err().to_string();
    assert!(error.contains("thread `worker-") && error.contains("index is 99"), "{error}");
    assert_eq!(admin.members(&outputs.name).unwrap(), 0);
    assert_eq!(outputs.counted(), 0);
}

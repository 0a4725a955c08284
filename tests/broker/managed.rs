//! Clusters that others run: with a policy on topics, topics made by hand, or an old Kafka.

use dslash::kafka::{Admin, TopicSettings};
use dslash::plan::Connection;

use crate::{BY_SEVERITY, RULES, produce, steady, topic};
use testkit::audit::audit;
use testkit::broker;
use testkit::cluster::Cluster;
use testkit::job::{self, Job};

const WITH_DEBTS: &str = "overload.latency_target = '1s'\n";

fn settings(job: &Job, suffix: &str) -> TopicSettings {
    let connection = Connection { brokers: vec![broker::brokers().into()], properties: Vec::new() };
    Admin::new(&connection).unwrap().settings(&format!("{}{suffix}", job.name)).unwrap()
}

#[test]
fn a_preference_that_a_policy_refuses_is_left_out_and_any_other_refusal_stops_the_job_with_the_brokers_words() {
    let _cluster = Cluster::start::<1>("create.topic.policy.class.name=policy.ManagedPolicy", &[]);
    let topic = topic(2);
    produce(&topic, steady(2, 0..2));
    let job_on = |cluster, more| Job::named(cluster, &topic, &format!("{BY_SEVERITY}{WITH_DEBTS}{more}"));
    for (cluster, segment_ms) in [("cloud", "120000"), ("serverless", "604800000")] {
        let job = job_on(cluster, "");
        job.check().succeed();
        assert_eq!(broker::partitions(&job.name), 0, "the check has created a topic");
        assert_eq!(audit(RULES, &job::input(&topic), &job.drain()).counted, 200);
        let (partials, debts) = (settings(&job, "-partials"), settings(&job, "-debts"));
        assert_eq!(
            [&partials["retention.ms"], &partials["segment.ms"], &debts["cleanup.policy"]],
            ["-1", segment_ms, "compact"]
        );
    }
    for (job, words) in [
        (job_on("thrifty", ""), "nothing is kept for ever here"),
        (job_on("careful", ""), "say how many replicas must agree"),
        (
            job_on("cloud", "output.topic_config.segment.bytes = 2000000"),
            "segment.bytes is under the least of 52428800",
        ),
        (job_on("any", "output.topic_config.retention.sm = 1"), "Unknown topic config name: retention.sm"),
    ] {
        [job.check(), job.start()].into_iter().for_each(|it| it.fails_with(words));
    }

    let job = job_on("careful", "output.topic_config = { 'min.insync.replicas' = 1, retention.ms = '86400000' }");
    job.drain();
    let retention = ["", "-ledger", "-dead", "-partials"].map(|suffix| settings(&job, suffix)["retention.ms"].clone());
    assert_eq!(retention, ["86400000", "86400000", "86400000", "-1"]);
}

#[test]
fn an_internal_topic_that_was_made_by_hand_is_refused_if_it_would_lose_state() {
    let topic = topic(1);
    for (suffix, policy) in [("partials", "compact"), ("debts", "delete"), ("debts", "compact,delete")] {
        let job = Job::new(&topic, &format!("{BY_SEVERITY}{WITH_DEBTS}"));
        let internal = format!("{}-{suffix}", job.name);
        broker::create_topic(&internal, 1, &[("cleanup.policy", policy)]);
        let words = format!("topic `{internal}` has `cleanup.policy={policy}`");
        [job.check(), job.start()].into_iter().for_each(|it| it.fails_with(&words));
    }
    let job = Job::new(&topic, &format!("{BY_SEVERITY}runtime.merge_partitions = 2"));
    broker::create_topic(&format!("{}-partials", job.name), 3, &[("retention.ms", "604800000")]);
    job.check().fails_with("`runtime.merge_partitions` is 2");
    job.rewrite(BY_SEVERITY);
    job.start().ready().logs(&["WARN", "has `retention.ms=604800000`"]);
}

#[test]
#[ignore = "downloads a second Kafka"]
fn the_oldest_kafka_that_the_manual_names_runs_a_job_and_tells_a_new_topic_from_the_old() {
    let _cluster = Cluster::of_version("2.8.2");
    let topic = topic(2);
    produce(&topic, steady(2, 0..3));
    let job = Job::new(&topic, &format!("{BY_SEVERITY}{WITH_DEBTS}"));
    job.check().succeed();
    assert_eq!(audit(RULES, &job::input(&topic), &job.drain()).counted, 300);
    let copier = Job::new(&topic, "repartition = {}");
    assert_eq!(copier.drain().rows.len(), 300);

    let run = job.start().ready();
    assert!(!run.log().contains("no ids"));
    broker::delete_topic(&topic);
    broker::wait_for("the deletion", || (broker::partitions(&topic) == 0).then_some(()));
    broker::create_topic(&topic, 2, &[]);
    run.fails_with(&format!("`{topic}`"));
}

//! `dslash analyze`, on topics whose skew is known.

use rdkafka::consumer::{BaseConsumer, Consumer};
use serde_json::Value;

use crate::topic;
use testkit::broker::{self, PATIENCE};
use testkit::job::{self, Process};

fn analyze(topic: &str, more: &[&str]) -> (Option<i32>, String) {
    let args = ["analyze", "--brokers", broker::brokers(), "--topic", topic];
    let mut run = Process::start(job::dslash().args(args).args(more));
    (run.status(), run.log())
}

fn report(topic: &str, more: &[&str]) -> Value {
    serde_json::from_str(&analyze(topic, &[more, &["--json"]].concat()).1).unwrap()
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[test]
fn a_sample_shows_the_hot_key_and_the_imbalance_and_leaves_no_group() {
    let topic = topic(20);
    job::load(&topic, "100000:1s", &["--zipf", "1.2"]).succeed();
    let today = *broker::ends(&topic).iter().max().unwrap() as f64 / 5_000.0;
    let (whole, part) = (report(&topic, &[]), report(&topic, &["--records", "20000"]));
    assert_eq!((number(&whole["records"]), number(&whole["imbalance"])), (100_000.0, today));
    assert!(
        (number(&part["records"]) - 20_000.0).abs() <= 20.0 && (number(&part["imbalance"]) / today - 1.0).abs() < 0.1
    );
    assert!(whole["hottest"][0]["key"] == "web-00001.eu-west-1.example.com" && whole["hashing_is_enough"] == false);
    assert!((0.2..0.22).contains(&number(&whole["hottest"][0]["share"])));
    let [key, .., spill] = &whole["groupings"].as_array().unwrap()[..] else { panic!("{whole}") };
    assert!(key["imbalance"] == today && key["split_keys"] == 0, "{key}");
    assert!(number(&spill["imbalance"]) < 1.04 && (1.0..20.0).contains(&number(&spill["split_keys"])), "{spill}");
    assert_eq!(report(&topic, &["--key", "host"])["hottest"], whole["hottest"]);
    assert_eq!(report(&topic, &["--key", "severity"])["keys"], 4);

    let client: BaseConsumer = broker::config().create().unwrap();
    let groups = client.fetch_group_list(None, PATIENCE).unwrap();
    assert!(!groups.groups().iter().any(|group| group.name().contains("analyze")));
}

#[test]
fn a_flat_an_empty_and_a_missing_topic_are_each_told_in_words() {
    let topic = topic(8);
    let says = |topic: &str, status, words: &str| {
        let said = analyze(topic, &[]);
        assert!(said.0 == Some(status) && said.1.contains(words), "{said:?}");
    };
    says(&topic, 0, "No record could be read");
    job::load(&topic, "20000:1s", &[]).succeed();
    says(&topic, 0, "Plain hashing is good enough");
    says(&broker::unique("missing"), 1, "does not exist");
}

//! `dslash tail` and `dslash status`, and what a dead letter has of its record.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use serde_json::{Value, json};

use crate::{BY_SEVERITY, NEVER_IDLE, produce, steady, topic};
use testkit::broker::{self, PATIENCE, wait_for};
use testkit::job::{Job, Process};
use testkit::registry::Registry;

#[track_caller]
fn printed(job: &Job, words: &[&str]) -> String {
    let output = job.command(words).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// The cells of each line of a table.
fn cells(text: &str) -> Vec<Vec<&str>> {
    text.lines().filter(|line| line.contains(" | ")).map(|line| line.split('|').map(str::trim).collect()).collect()
}

#[test]
fn tail_shows_the_newest_rows_and_follows_in_json_and_in_avro() {
    let registry = Registry::start(None);
    for output in
        ["", "output.format = 'avro'", &format!("output.format = 'avro'\noutput.registry.url = '{}'", registry.url)]
    {
        let topic = topic(1);
        let job = Job::new(&topic, &format!("{BY_SEVERITY}{NEVER_IDLE}{output}"));
        Process::start(&mut job.command(&["tail"])).fails_with("has the job run?");
        let _run = job.start().ready();
        produce(&topic, steady(1, 0..2));
        let tail = Process::start(&mut job.command(&["tail"]));
        tail.logs(&["00:00:00Z", "S0", "34", "final"]);
        produce(&topic, steady(1, 2..3));
        tail.logs(&["00:00:02Z", "S0", "33", "final"]);

        let table = printed(&job, &["tail", "--no-follow", "-n", "2"]);
        assert_eq!(cells(&table)[0], ["window_start", "window_end", "severity", "count", "(row)"]);
        assert!(
            cells(&table).len() == 3 && cells(&table)[1..].iter().all(|row| row[0] == "2024-03-01T00:00:01Z"),
            "{table}"
        );
        let lines = printed(&job, &["tail", "--no-follow", "--json"]);
        assert_eq!(
            lines.lines().map(|line| line.parse::<Value>().unwrap()["values"]["count"].as_i64().unwrap()).sum::<i64>(),
            200
        );
        let ledger = printed(&job, &["tail", "--no-follow", "--ledger"]);
        assert!(
            ledger.starts_with("ranges\n") && ledger.contains("windows\n") && ledger.contains("| read "),
            "{ledger}"
        );
    }
}

#[test]
fn a_dead_letter_has_all_that_is_needed_to_send_it_again_and_tail_shows_it_as_text() {
    let (topic, producer) = (topic(1), broker::config().create::<BaseProducer>().unwrap());
    let (job, time) = (Job::new(&topic, BY_SEVERITY), broker::now() - 5_000);
    let headers = [("trace", Some(&b"\xff1"[..])), ("none", None)];
    let headers = headers.into_iter().fold(OwnedHeaders::new(), |all, (key, value)| all.insert(Header { key, value }));
    producer.send(BaseRecord::to(&topic).key("k\n1").payload("\x1b[2Joops").headers(headers).timestamp(time)).unwrap();
    producer.send(BaseRecord::to(&topic).key(&vec![b'k'; 900_000]).payload("oops")).unwrap();
    producer.flush(PATIENCE).unwrap();

    let letters = job.drain().dead_letters;
    let parts = |letter: &Value| json!([letter["key"], letter["headers"], letter["payload"], letter["whole"]]);
    let headers = json!([{"name": "trace", "value": STANDARD.encode(b"\xff1")}, {"name": "none", "value": null}]);
    assert_eq!(parts(&letters[0]), json!([STANDARD.encode("k\n1"), headers, STANDARD.encode("\x1b[2Joops"), true]));
    assert_eq!((parts(&letters[1]), &letters[0]["timestamp"]), (json!([null, [], "b29wcw==", false]), &json!(time)));
    let text = printed(&job, &["tail", "--dead-letters", "--no-follow"]);
    let lines =
        ["partition 0, offset 0: malformed: ", r"key     k\n1", r"header  trace: \xff1", r"value   \u{1b}[2Joops"];
    assert!(lines.iter().all(|line| text.contains(line)) && !text.contains('\x1b'), "{text}");
}

#[test]
fn status_names_each_owner_and_the_partition_that_holds_the_windows() {
    let topic = topic(2);
    let job = Job::new(&topic, &format!("{BY_SEVERITY}{NEVER_IDLE}runtime.instance = '${{NAME:-a}}'"));
    assert!(printed(&job, &["status"]).contains("has never run"));
    let status = || printed(&job, &["status", "--json"]).parse::<Value>().unwrap();
    let column = |status: &Value, name: &str| {
        Value::from_iter(status["partitions"].as_array().unwrap().iter().map(|it| it[name].clone()))
    };
    let runs = [job.start(), Process::start(job.command(&["run"]).env("NAME", "b"))];
    produce(&topic, steady(2, 0..2).chain(steady(1, 2..4)));
    let is_shared = |it: &Value| [json!(["a", "b"]), json!(["b", "a"])].contains(&column(it, "owner"));
    let is_closed = |it: &Value| it["merge_partitions"][0]["final_to"] == "2024-03-01T00:00:01Z";
    let found = wait_for("both instances", || {
        Some(status()).filter(|it| is_shared(it) && is_closed(it) && column(it, "lag") == json!([0, 0]))
    });
    assert_eq!(column(&found, "watermark"), json!(["2024-03-01T00:00:03.99Z", "2024-03-01T00:00:01.99Z"]));
    assert_eq!((column(&found, "holds_windows"), &found["instances"]), (json!([false, true]), &json!(["a", "b"])));

    runs.into_iter().for_each(Process::stop);
    produce(&topic, steady(1, 4..5));
    let text = printed(&job, &["status"]);
    assert!(
        text.contains("is not running; 100 offsets are waiting") && text.matches("holds the windows").count() == 1,
        "{text}"
    );
}

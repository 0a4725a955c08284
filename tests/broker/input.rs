//! Input that changes under a job: it is compacted, deleted or given more partitions. And its binary keys.

use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rustix::process::Signal;
use serde_json::json;

use crate::{BY_SEVERITY, MARCH, NEVER_IDLE, RULES, produce, record, steady, topic};
use testkit::audit::{audit, int};
use testkit::broker::{self, PATIENCE, wait_for};
use testkit::job::{self, Job};

#[test]
fn a_log_that_compaction_has_left_three_records_is_counted_and_tiled() {
    let topic = broker::unique("compacted");
    let eager = [("cleanup.policy", "compact"), ("min.cleanable.dirty.ratio", "0"), ("segment.ms", "1000")];
    broker::create_topic(&topic, 1, &eager);
    let send = |producer: &BaseProducer, key: &str, time: i64| {
        producer.send(BaseRecord::to(&topic).key(key).payload(&record(time)).timestamp(time)).unwrap();
    };
    let producer: BaseProducer = broker::config().set("enable.idempotence", "true").create().unwrap();
    (0..=90).for_each(|offset| {
        send(&producer, ["a", "b", "c"][usize::from(offset > 0) + usize::from(offset > 4)], MARCH + offset)
    });
    producer.flush(PATIENCE).unwrap();
    // Only a segment that is closed is compacted. This closes it, and adds no record.
    let producer: BaseProducer = broker::config().set("transactional.id", &topic).create().unwrap();
    producer.init_transactions(PATIENCE).and_then(|()| producer.begin_transaction()).unwrap();
    send(&producer, "d", broker::now());
    producer.flush(PATIENCE).and_then(|()| producer.abort_transaction(PATIENCE)).unwrap();
    let input = wait_for("compaction", || Some(job::input(&topic)).filter(|input| input[&0].keys().eq(&[0, 4, 90])));

    let output = Job::new(&topic, &format!("{BY_SEVERITY}overload.latency_target = '1s'")).drain();
    let summary = audit(RULES, &input, &output);
    assert_eq!((summary.counted, summary.shed + summary.lost, summary.inexact_rows), (3, 0, 0));
    assert_eq!(output.ledger.iter().rfind(|row| row["type"] == "range").map(|row| int(row, "to")), Some(93));
}

#[test]
fn running_instances_take_on_added_partitions_and_so_does_one_that_was_dead_meanwhile() {
    let topic = topic(2);
    let job = Job::new(&topic, &format!("{BY_SEVERITY}{NEVER_IDLE}"));
    let (first, second) = (job.start().ready(), job.start().ready());
    broker::add_partitions(&topic, 4);
    // The new ones first: until they are seen, the old ones could close their windows.
    for (partitions, counted) in [(2..4, 100.0), (0..2, 200.0)] {
        produce(&topic, steady(4, 0..2).filter(|(partition, _)| partitions.contains(partition)));
        wait_for("the records", || (first.counted() + second.counted() == counted).then_some(()));
    }
    second.stop();
    produce(&topic, steady(4, 2..3));
    wait_for("the takeover", || (job.counted() == 300).then_some(()));

    first.signal(Signal::KILL);
    drop(first);
    broker::add_partitions(&topic, 5);
    let run = job.start();
    produce(&topic, [(4, record(MARCH + 3_000))]);
    wait_for("the new partition", || (run.counted() == 1.0).then_some(()));
    run.stop();
    assert_eq!(audit(RULES, &job::input(&topic), &job.drain()).counted, 301);
}

#[test]
fn input_that_retention_deleted_is_lost_in_the_ledger_and_its_windows_are_inexact() {
    let topic = topic(2);
    let job = Job::new(&topic, BY_SEVERITY);
    produce(&topic, steady(2, 0..2));
    job.drain();
    produce(&topic, steady(2, 2..6));
    let input = job::input(&topic);
    broker::delete_records(&topic, 1, 175);
    let summary = audit(RULES, &input, &job.drain());
    // The windows from the watermark at 1.99 s to the next record at 3.51 s, with three keys each.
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

#[test]
fn binary_keys_and_headers_stay_apart_and_filters_see_their_bytes() {
    let topic = topic(1);
    let producer: BaseProducer = broker::config().set("enable.idempotence", "true").create().unwrap();
    // The last three are text that `\xff` could be taken for.
    let texts = [&b"a\xff"[..], b"\xff", "\u{fffd}".as_bytes(), b"/w==", br"\xff"];
    for id in (0..1_000_u32).map(|id| id.to_be_bytes().to_vec()).chain(texts.map(Vec::from)) {
        let headers = OwnedHeaders::new().insert(Header { key: "id", value: Some(&id) });
        producer.send(BaseRecord::to(&topic).key(&id).headers(headers).payload(b"{\"k\":\"\xff\"}")).unwrap();
    }
    producer.flush(PATIENCE).unwrap();
    let rows =
        |aggregate: &str| Job::new(&topic, &format!("window.size = '3650d'\naggregate = {aggregate}")).drain().rows;

    let groups = rows("{ group_by = { key = '@key', id = '@headers.id' } }");
    assert_eq!(groups.len(), 1_005);
    for id in [json!({"base64": "/w=="}), json!("/w=="), json!("\u{fffd}"), json!("\0\0\0\x07")] {
        assert!(groups.iter().any(|row| row["key"] == json!({"key": id, "id": id})), "{id}");
    }
    let values = r#"{ keys = 'distinct(@key)', a = 'count() where @key starts_with "a"' }"#;
    let [row] = &rows(&format!("{{ group_by = ['k'], values = {values} }}"))[..] else { panic!("one group") };
    assert_eq!((&row["key"], &row["values"]), (&json!({"k": "\u{fffd}"}), &json!({"keys": 1_005, "a": 1})));
}

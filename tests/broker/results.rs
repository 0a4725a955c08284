//! What a job writes when nothing goes wrong with the machines.

use base64::Engine;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, SeedableRng};
use rdkafka::Message;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use serde_json::{Value, json};

use crate::{BY_SEVERITY, MARCH, NEVER_IDLE, RULES, produce, record, send, steady, topic};
use testkit::audit::{Rules, audit, int, millis};
use testkit::broker::{self, PATIENCE, wait_for};
use testkit::job::{self, Job};

#[test]
fn rows_are_identical_for_any_workers_and_grouping() {
    let topic = topic(4);
    // Skewed keys, and enough disorder that many records are late.
    let records = (0..30_000_i64).map(|index| {
        let (key, behind) = (3_000 / (1 + index * 7_919 % 3_000), index * 104_729 % 900);
        (index as i32 % 4, format!(r#"{{"severity":{key},"ts":{}}}"#, MARCH + index / 3 - behind).into_bytes())
    });
    produce(&topic, records);
    let (input, rules) = (job::input(&topic), Rules { every: 500, lateness: 300, ..RULES });
    let mut results = Vec::new();
    for (grouping, _) in dslash::grouping::Grouping::NAMES {
        for workers in if grouping == "key" { vec![1, 2, 5] } else { vec![5] } {
            let settings = format!("window.every = '500ms'\nwindow.lateness = '300ms'\nruntime.workers = {workers}");
            let output =
                Job::new(&topic, &format!("{BY_SEVERITY}aggregate.grouping = '{grouping}'\n{settings}")).drain();
            assert!(audit(rules, &input, &output).late > 1_000);
            let anonymous = |mut row: Value| {
                (row["job"], row["epoch"]) = (Value::Null, Value::Null);
                row.to_string()
            };
            let mut rows: Vec<_> = output.rows.into_iter().map(anonymous).collect();
            rows.sort();
            results.push(rows);
        }
    }
    assert!(results[0].len() > 1_000 && results.iter().all(|rows| *rows == results[0]));
}

#[test]
fn every_compression_is_read() {
    let topic = topic(4);
    for codec in ["gzip", "snappy", "lz4", "zstd"] {
        job::load(&topic, "50000:100ms", &["--compression", codec, "--hosts", "50"]).succeed();
    }
    let output = Job::new(&topic, BY_SEVERITY).drain();
    assert_eq!(audit(RULES, &job::input(&topic), &output).counted, 20_000);
}

#[test]
fn a_drain_writes_open_windows_and_the_next_run_finishes_them() {
    let topic = topic(2);
    let job = Job::new(&topic, &format!("{BY_SEVERITY}{NEVER_IDLE}"));
    produce(&topic, steady(2, 0..3).take(250));
    assert_eq!(audit(RULES, &job::input(&topic), &job.drain()).open_rows, 3);
    produce(&topic, steady(2, 0..4).skip(250));
    let output = job.drain();
    assert_eq!(audit(RULES, &job::input(&topic), &output).open_rows, 3);
    let revised = output.rows.iter().filter(|row| millis(row, "window_start") == MARCH + 2_000);
    assert_eq!(revised.filter(|row| row["final"] == true && row["revision"] == 2).count(), 3);

    // A compacted topic keeps one row of each window and group.
    let mut keys = std::collections::BTreeSet::new();
    broker::scan(&job.name, |row| _ = keys.insert(row.key().unwrap().to_vec()));
    assert_eq!((output.rows.len(), keys.len()), (15, 12));
}

#[test]
fn bad_records_become_dead_letters_cut_to_fit_and_the_job_goes_on() {
    let topic = topic(1);
    let job = Job::new(&topic, BY_SEVERITY);
    broker::create_topic(&format!("{}-dead", job.name), 1, &[("max.message.bytes", "20000")]);
    let large: Vec<u8> = (0..300_000_u32).map(|index| (index.wrapping_mul(2_654_435_761) >> 24) as u8).collect();
    let values = [record(MARCH + 5_000), b"{\"cut".to_vec(), Vec::new(), b"{}".to_vec(), record(MARCH), large.clone()];
    produce(&topic, values.map(|value| (0, value)));
    let producer: BaseProducer = broker::config().create().unwrap();
    producer.send(BaseRecord::<_, ()>::to(&topic).key("tombstone")).unwrap();
    send(&producer, &topic, [(0, record(MARCH + 5_001))]);

    let output = job.drain();
    let summary = audit(RULES, &job::input(&topic), &output);
    assert_eq!((summary.counted, summary.late, summary.rejected), (2, 1, 3));
    let letter = output.dead_letters.last().unwrap();
    let payload = base64::engine::general_purpose::STANDARD.decode(letter["payload"].as_str().unwrap()).unwrap();
    assert!(int(letter, "size") == 300_000 && payload.len() > 10_000 && large.starts_with(&payload));
}

#[test]
fn a_broken_record_of_2_mib_is_one_dead_letter_in_a_topic_of_1_mib() {
    let topic = broker::unique("large");
    broker::create_topic(&topic, 1, &[("max.message.bytes", "4000000")]);
    let job = Job::new(&topic, BY_SEVERITY);
    broker::create_topic(&format!("{}-dead", job.name), 1, &[("max.message.bytes", "1048576")]);
    let mut large = vec![0; 2 << 20];
    Xoshiro256PlusPlus::seed_from_u64(1).fill_bytes(&mut large);
    let producer: BaseProducer = broker::config().set("message.max.bytes", "4000000").create().unwrap();
    send(&producer, &topic, [(0, large), (0, record(MARCH))]);
    let output = job.drain();
    let [letter] = &output.dead_letters[..] else { panic!("{} dead letters", output.dead_letters.len()) };
    assert!(int(letter, "size") == 2 << 20 && (900_000..1 << 20).contains(&letter.to_string().len()));
    assert_eq!(output.rows.len(), 1);
}

#[test]
fn a_group_that_leaves_the_top_between_runs_is_retracted() {
    let topic = topic(2);
    let job = Job::new(&topic, &format!("{BY_SEVERITY}aggregate.top.n = 1"));
    let drain = |times: &[i64]| {
        produce(&topic, times.iter().flat_map(|time| [0, 1].map(|partition| (partition, record(MARCH + time)))));
        job.drain()
    };
    drain(&[0]);
    let rows = drain(&[1, 4, 1_000]).rows.into_iter().filter(|row| millis(row, "window_start") == MARCH);
    let mut rows: Vec<_> =
        rows.map(|it| json!([it["revision"], it["key"]["severity"], it["final"], it["retracted"]])).collect();
    rows.sort_by_key(Value::to_string);
    assert_eq!(json!(rows), json!([[1, "S0", false, null], [2, "S0", true, true], [2, "S1", true, null]]));
}

#[test]
fn merge_partitions_share_max_groups_and_each_has_an_overflow_row() {
    let topic = topic(2);
    produce(&topic, (0..5_000).map(|key| (key % 2, format!(r#"{{"severity":{key},"ts":{MARCH}}}"#).into_bytes())));
    for (setting, shards) in [("", 1), ("runtime.merge_partitions = 3", 3)] {
        let job = Job::new(&topic, &format!("{BY_SEVERITY}aggregate.max_groups = 100\n{setting}"));
        let rows = job.drain().rows;
        let overflows = rows.iter().filter(|row| row["overflow"] == true && row["shards"] == shards).count();
        assert_eq!((rows.len(), overflows), (100 + shards, shards));
        assert_eq!(rows.iter().map(|row| int(&row["values"], "count")).sum::<i64>(), 5_000);
        let mut keys = std::collections::BTreeSet::new();
        broker::scan(&job.name, |row| assert!(keys.insert(row.key().unwrap().to_vec())));
    }
}

#[test]
fn a_job_can_use_the_kafka_key_headers_and_timestamp() {
    let topic = topic(2);
    let producer: BaseProducer = broker::config().create().unwrap();
    for (tenant, time) in [("a", MARCH), ("b", MARCH), ("a", MARCH + 999), ("a", broker::now() + 600_000)] {
        let headers = OwnedHeaders::new().insert(Header { key: "tenant", value: Some(tenant) });
        producer
            .send(BaseRecord::to(&topic).partition(1).key("k").payload("{}").timestamp(time).headers(headers))
            .unwrap();
    }
    producer.flush(PATIENCE).unwrap();
    let settings = r#"window.size = '1s'
        input.filter = '@headers.tenant == "a"'
        aggregate.group_by = ['@key', '@topic', '@partition', '@headers.none']"#;
    let output = Job::new(&topic, settings).drain();
    let key = json!({"@key": "k", "@topic": topic, "@partition": 1, "@headers.none": null});
    let rows: Vec<_> =
        output.rows.iter().map(|row| (millis(row, "window_start"), &row["key"], int(row, "seen"))).collect();
    assert_eq!(rows, [(MARCH, &key, 2)]);
    assert_eq!(output.dead_letters.iter().map(|letter| &letter["reason"]).collect::<Vec<_>>(), ["future"]);
}

#[test]
fn quiet_input_closes_its_last_window_despite_an_empty_partition_and_an_aborted_tail() {
    let topic = topic(3);
    let job = Job::new(&topic, &format!("{BY_SEVERITY}window.idle_after = '500ms'"));
    let producer: BaseProducer = broker::config().set("transactional.id", &topic).create().unwrap();
    producer.init_transactions(PATIENCE).unwrap();
    producer.begin_transaction().unwrap();
    send(&producer, &topic, steady(2, 0..2));
    producer.commit_transaction(PATIENCE).unwrap();
    producer.begin_transaction().unwrap();
    send(&producer, &topic, steady(2, 2..3));
    producer.abort_transaction(PATIENCE).unwrap();

    let run = job.start().ready();
    wait_for("the last window", || (run.metric("dslash_rows_total") == 6.0).then_some(()));
    wait_for("no lag", || (run.metric("dslash_lag_offsets") == 0.0).then_some(()));
    run.stop();
    let summary = audit(RULES, &job::input(&topic), &job.drain());
    assert_eq!((summary.counted, summary.open_rows), (200, 0));
}

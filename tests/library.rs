//! The library's facade, on records in memory. `broker/library.rs` has it on Kafka.

use std::panic::{RefUnwindSafe, UnwindSafe};

use dslash::{Error, Job, Row};
use serde_json::{Value, json};

const BY_K: &str = "input.time.field = 'ts'\nwindow.size = '10s'\naggregate.group_by = ['k']\n";

/// A private field can take these traits from a released type. `just compat` checks every type, and this those that hold an expression.
const _: fn() = || {
    fn shareable<T: Send + Sync + UnwindSafe + RefUnwindSafe>() {}
    shareable::<dslash::plan::Job>();
    shareable::<dslash::output::RowWriter<'_>>();
    shareable::<dslash::telemetry::board::Board>();
};

fn fields(rows: &[Row], names: &[&str]) -> Value {
    let pick = |row: Value| names.iter().map(|name| row[name].clone()).collect::<Value>();
    rows.iter().map(|row| pick(row.parse().unwrap())).collect()
}

#[test]
fn every_record_has_a_fate_and_a_job_can_be_run_again() {
    let job = Job::parse(BY_K).unwrap();
    // A record may hold line feeds, which a file of lines could not give.
    let records = ["{\n\"ts\": 1,\n\"k\": \"a\"}", r#"{"ts":25,"k":"b"}"#, r#"{"ts":2,"k":"a"}"#, "", "oops"];
    for _ in 0..2 {
        let output = job.run_in_memory(records).unwrap();
        assert_eq!(
            fields(&output.rows, &["key", "seen", "final"]),
            json!([[{"k": "a"}, 1, true], [{"k": "b"}, 1, true]])
        );
        assert_eq!(fields(&output.dead_letters, &["offset", "reason"]), json!([[2, "late"], [4, "malformed"]]));
        let ledger: Vec<Value> = output.ledger.iter().map(|row| row.parse().unwrap()).collect();
        let total = |fate| ledger.iter().filter_map(|row| row[fate].as_u64()).sum::<u64>();
        assert_eq!(["counted", "late", "empty", "rejected"].map(total), [2, 1, 1, 1]);
        assert!(
            matches!(&output.warnings[..], [only] if only.starts_with("1 record was late")),
            "{:?}",
            output.warnings
        );
    }
    assert_eq!(job.run_in_memory([""; 0]).unwrap().rows, []);
}

#[test]
fn more_records_than_the_memory_budget_holds_are_all_counted() {
    let job = Job::parse(&format!("{BY_K}runtime.memory = '16MiB'")).unwrap();
    let output = job.run_in_memory((0..400_000).map(|index| format!(r#"{{"ts":1,"k":{}}}"#, index % 2))).unwrap();
    assert_eq!(fields(&output.rows, &["seen"]), json!([[200_000], [200_000]]));
}

#[test]
fn a_field_that_no_record_has_is_warned_of() {
    let output = Job::parse(BY_K).unwrap().run_in_memory([r#"{"ts":1,"K":2}"#]).unwrap();
    assert!(matches!(&output.warnings[..], [warning] if warning.contains("did you mean `K`?")), "{output:?}");
}

#[test]
fn a_job_that_repartitions_gives_its_copies_as_they_are() {
    let job = Job::parse("input.filter = 'n > 1'\nrepartition.key = 'n'").unwrap();
    let output = job.run_in_memory([r#"{"n":1}"#, r#"{ "n": 2 }"#]).unwrap();
    assert_eq!(output.rows.iter().map(Row::as_bytes).collect::<Vec<_>>(), [br#"{ "n": 2 }"#]);
    assert!(matches!(output.rows[0].parse::<u8>(), Err(Error::Row(_))));
}

#[test]
fn a_job_file_finds_its_schema_beside_it() {
    let folder = tempfile::tempdir().unwrap();
    let schema = json!({"type": "record", "name": "E", "fields": [{"name": "ts", "type": "long"}, {"name": "k", "type": "string"}]});
    std::fs::write(folder.path().join("e.avsc"), schema.to_string()).unwrap();
    std::fs::write(folder.path().join("job.toml"), format!("{BY_K}input.format = 'avro'\ninput.schema = 'e.avsc'"))
        .unwrap();
    let output = Job::load(folder.path().join("job.toml")).unwrap().run_in_memory([b"\x0a\x02a"]).unwrap();
    assert_eq!(fields(&output.rows, &["key"]), json!([[{"k": "a"}]]));
}

#[test]
fn a_mistake_in_a_job_is_an_error_with_its_place() {
    let avro = Job::parse(&format!("{BY_K}input.format = 'avro'")).unwrap();
    for (error, words) in [
        (Job::parse(&BY_K.replace("size", "sise")).unwrap_err(), &["job.toml:2:", "did you mean `size`?"][..]),
        (Job::load("absent.toml").unwrap_err(), &["cannot read absent.toml"]),
        (Job::parse(BY_K).unwrap().start().unwrap_err(), &["`name` is missing"]),
        (avro.run_in_memory([b"\0\0\0\0\x07"]).unwrap_err(), &["`input.schema` or `input.registry`"]),
    ] {
        assert!(matches!(&error, Error::Job(text) if words.iter().all(|it| text.contains(it))), "{error}");
    }
}

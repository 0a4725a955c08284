//! Text, Avro and Protobuf through `try`; the limits on a record; and help with a field that is not there.

use std::io::Write;

use base64::Engine;
use serde_json::{Value, json};

use crate::{BY_K, Folder, json_lines};

fn job(input: &str, group_by: &str) -> Folder {
    Folder::with_job(&format!("window.size = '10s'\naggregate.group_by = {group_by}\n[input]\n{input}"))
}

fn counts(rows: &[Value]) -> Value {
    rows.iter().map(|row| json!([row["key"], row["seen"]])).collect()
}

fn reasons(folder: &Folder) -> Value {
    folder.read("dead").iter().map(|letter| json!([letter["offset"], letter["reason"]])).collect()
}

fn try_base64(folder: &Folder, records: &[&[u8]]) -> Vec<Value> {
    let lines: Vec<_> = records.iter().map(|record| base64::engine::general_purpose::STANDARD.encode(record)).collect();
    folder.write("input", lines.join("\r\n"));
    let output = folder.dslash(&["try", "job.toml", "input", "--base64", "--dead-letters", "dead"]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    json_lines(&output.stdout)
}

#[test]
fn text_has_the_groups_of_its_pattern() {
    let pattern = r"pattern = '^(?<ts>\d+) (?<level>[A-Z]+)?:(?<rest>.*)$'";
    let folder = job(&format!("format = 'text'\ntime.field = 'ts'\n{pattern}"), "['level', 'rest']");
    let (rows, _) = folder.try_on(b"\xef\xbb\xbf1 WARN:a\xffb\r\n2 : \n  \n 3 INFO:indented\n");
    assert_eq!(counts(&rows), json!([[{"level": "WARN", "rest": "a\u{fffd}b"}, 1], [{"level": null, "rest": " "}, 1]]));
    assert_eq!(reasons(&folder), json!([[3, "malformed"]]));
}

#[test]
fn bare_avro_is_read_with_its_schema_file_and_never_trimmed() {
    let folder = job("format = 'avro'\nschema = 'log.avsc'\ntime.field = 'ts'", "['k']");
    let fields = json!([{"name": "ts", "type": "long"}, {"name": "k", "type": "string"}]);
    folder.write("log.avsc", format!("\u{feff}{}", json!({"type": "record", "name": "Log", "fields": fields})));
    let rows = try_base64(&folder, &[b"\x20\x02\n", b"", b"\x20\x02\n", b"\0\0\0\0\x07\x20\x02a"]);
    assert_eq!((counts(&rows), reasons(&folder)), (json!([[{"k": "\n"}, 2]]), json!([[3, "malformed"]])));
    assert!(folder.read("dead")[0]["detail"].as_str().unwrap().contains("needs `input.registry`"));
}

#[test]
fn bare_protobuf_finds_its_imports_and_its_message() {
    let input = "format = 'protobuf'\nschema = 'protos/shop/order.proto'";
    let folder = job(input, "['item.name', 'count']");
    folder.write("protos/common/item.proto", "syntax = 'proto3'; package common; message Item { string name = 1; }");
    let messages = "message Note {} message Order { common.Item item = 1; int32 count = 2; Note note = 3; }";
    folder.write("protos/shop/order.proto", format!("syntax = 'proto3'; import 'common/item.proto'; {messages}"));
    let rows = try_base64(&folder, &[b"\x0a\x03\x0a\x01a", b"\x10\x05", b"\x0a\x09"]);
    assert_eq!(counts(&rows), json!([[{"item.name": "a", "count": 0}, 1], [{"item.name": null, "count": 5}, 1]]));
    assert_eq!(reasons(&folder), json!([[2, "malformed"]]));

    let refusal = |job: &str| {
        folder.write("job.toml", format!("window.size = '1s'\n{job}"));
        let output = folder.dslash(&["try", "job.toml"]).output().unwrap();
        assert_eq!(output.status.code(), Some(2));
        String::from_utf8(output.stderr).unwrap()
    };
    assert!(refusal(&format!("aggregate.group_by = ['name']\n[input]\n{input}")).contains("did you mean `item.name`?"));
    assert!(refusal(&format!("[input]\n{input}\nmessage = 'Ordr'")).contains("did you mean `Order`?"));
    folder.write("protos/common/item.proto", "syntax = 'proto3';\nmessage Item { string name 1; }");
    assert!(refusal(&format!("[input]\n{input}")).contains("common/item.proto:2:"));
}

#[test]
fn a_container_may_be_gzipped_and_says_when_it_is_cut_off() {
    let folder = job("format = 'avro'\ntime.field = 'at'", "['kind']");
    let file = include_bytes!("../../connectors/samples/clicks.avro");
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(file).unwrap();
    assert_eq!(
        counts(&folder.try_on(&gzip.finish().unwrap()).0),
        json!([[{"kind": "SCROLL"}, 1], [{"kind": "VIEW"}, 5]])
    );
    for (input, status, cause) in [(&file[..file.len() - 20], 1, "cut off"), (b"{}", 2, "needs `input.schema`")] {
        folder.write("input", input);
        let output = folder.dslash(&["try", "job.toml", "input"]).output().unwrap();
        assert!(output.status.code() == Some(status) && String::from_utf8(output.stderr).unwrap().contains(cause));
    }
}

#[test]
fn utf_16_is_read_after_its_byte_order_mark() {
    let utf_16 = |text: &str| Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes));
    let folder = Folder::with_job("");
    folder.write("job.toml", utf_16(BY_K));
    assert_eq!(counts(&folder.try_on(&utf_16("{\"ts\":1,\"k\":\"é\"}\r\n")).0), json!([[{"k": "é"}, 1]]));
}

#[test]
fn a_record_past_a_limit_is_one_dead_letter() {
    let folder = Folder::with_job(BY_K);
    let line = |name: &str, length| format!("{{\"ts\":1,\"{name}\":\"{}\"}}\n", "x".repeat(length));
    let (rows, _) = folder.try_on([line("x", 65 << 20), line("k", 70_000), line("k", 1)].concat().as_bytes());
    assert_eq!(
        (counts(&rows), reasons(&folder)),
        (json!([[{"k": "x"}, 1]]), json!([[0, "too_large"], [1, "too_large"]]))
    );
    assert_eq!(folder.read("dead")[0]["size"], (65 << 20) + 15);
}

#[test]
fn a_field_that_no_record_has_is_named_with_its_near_miss() {
    let fields = "['Severity', 'userId', 'status', 'log.level', 'gone', 'zebra', 'code', 'evil', '@key']";
    let record =
        json!({"severity": 1, "user_id": 1, "http": {"status": 1}, "log.level": 1, "gone": null, "evil\u{1b}": 1});
    let (_, log) = job("", fields).try_on(format!("{record}\n{{\"code\":1}}").as_bytes());
    for said in [
        "field `Severity` is in none of the 2 sampled records; did you mean `severity`?",
        "did you mean `user_id`?",
        "did you mean `http.status`?",
        "did you mean `\"log.level\"`?",
        "field `gone` is null in all of",
        "field `zebra` is in none of the 2 sampled records; there are `code`, ",
        "`@key` is in none",
    ] {
        assert!(log.contains(said), "{said} in {log}");
    }
    assert!(!log.contains("field `code`") && !log.contains('\u{1b}'), "{log}");
}

#[test]
fn integer_keys_of_128_bits_and_more_stay_apart() {
    let ids = [1 << 127, (1 << 127) + 1, u128::MAX].map(|id: u128| id.to_string());
    let folder = Folder::with_job(BY_K);
    folder.write("input", ids.iter().map(|id| format!("{{\"ts\":1,\"k\":{id}}}\n")).collect::<String>());
    // Read as text, because serde_json would round them.
    let rows = String::from_utf8(folder.dslash(&["try", "job.toml", "input"]).output().unwrap().stdout).unwrap();
    assert!(ids.iter().all(|id| rows.contains(&format!("\"key\":{{\"k\":{id}}}"))), "{rows}");
}

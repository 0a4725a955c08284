//! Rows and the ledger as tables, and dead letters as text.

use std::collections::BTreeMap;
use std::io::{self, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::Subject;
use super::decode::Entry;
use crate::cli::printer::{Form, Members, Printer, members};
use crate::expr::Type;
use crate::job::pipeline::{Query, Shape};
use crate::job::plan::Spec;
use crate::model::time::Rfc3339;
use crate::record::Value;
use crate::record::survey::printable;

/// What a row says of itself. One column stands for all of these.
const BOOKKEEPING: [&str; 14] = [
    "query",
    "job",
    "epoch",
    "seen",
    "unread",
    "unscanned",
    "exact",
    "final",
    "open",
    "revision",
    "retracted",
    "overflow",
    "shard",
    "shards",
];

/// More of a dead letter's key, header or payload than this is cut.
const SHOWN_BYTES_MAX: usize = 2_000;

pub fn entries(spec: &Spec, subject: Subject, as_json: bool, entries: &[Entry], mut out: impl Write) -> io::Result<()> {
    let mut tables = BTreeMap::<String, Vec<Members<'_>>>::new();
    for Entry { query, json, .. } in entries {
        let (mut members, query) = (members(json), query.map(|query| &spec.pipeline.queries[query]));
        restore_times(query, &mut members);
        match subject {
            _ if as_json => out.write_all(&[json, &b"\n"[..]].concat())?,
            Subject::DeadLetters => out.write_all(dead_letter(&serde_json::from_slice(json)?).as_bytes())?,
            Subject::Ledger => {
                let title = format!("{}s", text(&members, "type").unwrap_or_default());
                members.retain(|(name, value)| {
                    !["type", "job", "epoch"].contains(&name.as_str()) && *value != Value::Null
                });
                tables.entry(title).or_default().push(members);
            }
            Subject::Rows => {
                let name = query.and_then(|query| query.name.clone()).or_else(|| text(&members, "query"));
                let title = name.map_or(String::new(), |name| format!("query `{name}`"));
                tables.entry(title).or_default().push(row(query, members));
            }
        }
    }
    for (title, rows) in tables {
        if !title.is_empty() {
            writeln!(out, "{}", printable(&title))?;
        }
        let mut printer = Printer::new(Form::Table, &[], &mut out);
        printer.expect_estimates(&[]);
        rows.into_iter().for_each(|row| printer.add(row));
        printer.finish()?;
        drop(printer);
        writeln!(out)?;
    }
    out.flush()
}

/// Avro has them as numbers: milliseconds for a window, and microseconds for a column.
fn restore_times(query: Option<&Query>, members: &mut Members<'_>) {
    for (name, value) in members {
        let column = query.and_then(|query| query.columns.iter().find(|column| column.name == *name));
        let is_window =
            query.is_none_or(|it| it.aggregate.is_some()) && ["window_start", "window_end"].contains(&&**name);
        match *value {
            Value::Integer(millis) if is_window => *value = Value::Time(millis, 1_000_000),
            Value::Integer(micros) if column.is_some_and(|it| it.type_of == Type::Time) => {
                *value = Value::Time(micros, 1_000)
            }
            _ => {}
        }
    }
}

fn text(members: &Members<'_>, name: &str) -> Option<String> {
    let (_, value) = members.iter().find(|(its, _)| its == name)?;
    Some(String::from_utf8_lossy(&value.text()?).into())
}

/// The columns of a row, on one level. `query` is `None` if the job file no longer has it.
fn row<'a>(query: Option<&Query>, all: Members<'a>) -> Members<'a> {
    if query.is_some_and(|query| query.aggregate.is_none()) {
        return all;
    }
    let is = |flag: &str| all.iter().any(|(name, value)| name == flag && *value == Value::Bool(true));
    let state = match (is("final"), is("exact")) {
        _ if is("retracted") => "retracted",
        (true, true) => "final",
        (true, false) => "final, inexact",
        (false, false) => "estimate",
        (false, true) if is("open") => "open",
        (false, true) => "provisional",
    };
    let (is_nested, mut columns) = (query.is_none_or(|query| query.shape == Shape::Nested), Members::new());
    for (name, value) in all.iter().cloned() {
        match (name.as_str(), value) {
            ("key" | "values", Value::Nested(object)) if is_nested => columns.extend(members(object)),
            ("intervals" | "real_intervals", _) if is_nested => columns.push(("_intervals".into(), value)),
            ("bounds", _) if is_nested => columns.push(("_bounds".into(), value)),
            _ if query.is_some_and(|query| !is_nested && query.columns.iter().any(|it| it.name == name)) => {
                columns.push((name, value))
            }
            _ if BOOKKEEPING.contains(&name.as_str()) || value == Value::Null => {}
            _ => columns.push((name, value)),
        }
    }
    columns.push(("(row)".into(), Value::Text(state.as_bytes())));
    columns
}

fn dead_letter(letter: &serde_json::Value) -> String {
    let text = |value: &serde_json::Value| printable(&value.as_str().map_or_else(|| value.to_string(), String::from));
    let decoded = |value: &serde_json::Value| {
        let bytes = STANDARD.decode(value.as_str()?).ok()?;
        let (shown, rest) = bytes.split_at(bytes.len().min(SHOWN_BYTES_MAX));
        let shown = str::from_utf8(shown).map_or_else(|_| shown.escape_ascii().to_string(), printable);
        Some(if rest.is_empty() { shown } else { format!("{shown}… and {} bytes more", rest.len()) })
    };
    let [topic, partition, offset, reason, detail] =
        ["topic", "partition", "offset", "reason", "detail"].map(|name| text(&letter[name]));
    let header =
        |it: &serde_json::Value| format!("{}: {}", text(&it["name"]), decoded(&it["value"]).unwrap_or_default());
    let parts = [
        ("time", letter["timestamp"].as_i64().map(|time| Rfc3339(time).to_string())),
        ("key", decoded(&letter["key"])),
    ];
    let headers = letter["headers"].as_array().into_iter().flatten().map(|it| ("header", Some(header(it))));
    let parts = parts.into_iter().chain(headers).chain([("value", decoded(&letter["payload"]))]);
    let lines = String::from_iter(parts.filter_map(|(label, text)| Some(format!("  {label:6}  {}\n", text?))));
    format!("`{topic}` partition {partition}, offset {offset}: {reason}: {detail}\n{lines}")
}

//! The commands that need no broker, as a user runs them.

mod connectors;
mod demo;
mod docs;
mod estimates;
mod formats;
mod groups;
mod sql;
mod time;
mod usage;

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

const BY_K: &str = "[input]\ntime = { field = 'ts' }\n[window]\nsize = '10s'\n[aggregate]\ngroup_by = ['k']\n";

const WHOLE: &str = "name = 'n'
[input]
topics = ['in']
[window]
size = '10s'
[aggregate]
group_by = ['k']
[output]
topic = 'out'
";

const COPYING: &str = "name = 'n'\ninput.topics = ['in']\noutput.topic = 'out'\nrepartition.grouping = 'spill'\n";

struct Folder(TempDir);

impl Folder {
    fn with_job(job: &str) -> Self {
        let folder = Self(TempDir::new().unwrap());
        folder.write("job.toml", job);
        folder
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        let path = self.0.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, bytes).unwrap();
    }

    fn dslash(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_dslash"));
        command.args(args).current_dir(self.0.path());
        command
    }

    fn read(&self, name: &str) -> Vec<Value> {
        json_lines(&std::fs::read(self.0.path().join(name)).unwrap())
    }

    /// The rows and the log.
    fn try_on(&self, input: &[u8]) -> (Vec<Value>, String) {
        self.write("input", input);
        let output = self
            .dslash(&["try", "job.toml", "input", "--ledger", "ledger", "--dead-letters", "dead"])
            .output()
            .unwrap();
        let log = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success(), "{log}");
        (json_lines(&output.stdout), log)
    }
}

fn json_lines(bytes: &[u8]) -> Vec<Value> {
    serde_json::Deserializer::from_slice(bytes).into_iter().map(Result::unwrap).collect()
}

fn sorted(values: impl Iterator<Item = Value>) -> Vec<String> {
    let mut texts: Vec<_> = values.map(|value| value.to_string()).collect();
    texts.sort();
    texts
}

fn essence(rows: &[Value]) -> Vec<String> {
    sorted(rows.iter().map(|row| json!([row["window_start"], row["key"], row["values"]])))
}

fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

#[test]
fn awkward_inputs_give_their_right_results() {
    let cases: serde_json::Map<String, Value> = toml::from_str(include_str!("../cases.toml")).unwrap();
    assert!(cases.len() >= 18);
    for (name, case) in cases {
        let parts =
            [("input", "time = { field = 'ts' }"), ("window", "size = '10s'"), ("aggregate", "group_by = ['k']")];
        let job = parts.map(|(table, default)| format!("[{table}]\n{}\n", case[table].as_str().unwrap_or(default)));
        let folder = Folder::with_job(&job.concat());
        let (rows, _) = folder.try_on(case["lines"].as_str().unwrap().as_bytes());
        assert_eq!(essence(&rows), sorted(json_lines(case["rows"].as_str().unwrap().as_bytes()).into_iter()), "{name}");
        let dead = case["dead"].as_object().into_iter().flatten();
        let dead =
            dead.flat_map(|(reason, lines)| lines.as_array().unwrap().iter().map(move |line| json!([reason, line])));
        let letters = folder.read("dead").into_iter().map(|letter| json!([letter["reason"], letter["offset"]]));
        assert_eq!(sorted(letters), sorted(dead), "{name}");
    }
}

#[test]
fn rows_ledger_and_dead_letters_have_their_documented_shape() {
    let folder = Folder::with_job(&format!("name = 'n'\n{BY_K}"));
    let (rows, log) = folder.try_on(b"{\"ts\":1,\"k\":\"\xff\",\"other\":\"\xff\"}\n\noops\n{\"ts\":95}\n");
    let row = json!({"window_start": "1970-01-01T00:00:00Z", "window_end": "1970-01-01T00:00:10Z", "key": {"k": "\u{fffd}"},
        "values": {"count": 1}, "seen": 1, "unread": 0, "exact": true, "final": true, "revision": 1, "job": "n", "epoch": "000000"});
    assert_eq!((rows.len(), &rows[0]), (2, &row));
    let letter = json!({"reason": "malformed", "detail": "expected a JSON object at byte 0", "topic": "input", "partition": 0,
        "offset": 2, "size": 4, "payload": "b29wcw==", "key": null, "headers": [], "whole": true, "job": "n",
        "epoch": "000000", "timestamp": folder.read("dead")[0]["timestamp"].as_i64().unwrap()});
    assert_eq!(folder.read("dead"), [letter]);
    assert!(log.contains("1 of 4 records were not counted"), "{log}");

    let (ranges, windows): (Vec<_>, Vec<_>) = folder.read("ledger").into_iter().partition(|row| row["type"] == "range");
    let total = |fate: &str| ranges.iter().map(|range| range[fate].as_u64().unwrap()).sum::<u64>();
    assert_eq!(["counted", "filtered", "late", "rejected", "empty"].map(total), [2, 0, 0, 1, 1]);
    let silence = json!({"type": "window", "window_start": "1970-01-01T00:00:10Z", "window_end": "1970-01-01T00:01:30Z",
        "unread": 0, "final": true, "shard": 0, "shards": 1, "job": "n", "epoch": "000000"});
    assert_eq!((windows.len(), &windows[1]), (3, &silence));
}

#[test]
fn a_pipe_gets_its_rows_while_it_is_open() {
    let folder = Folder::with_job(BY_K);
    let mut child = folder.dslash(&["try", "job.toml"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let mut rows = BufReader::new(child.stdout.take().unwrap()).lines();
    stdin.write_all(b"{\"ts\":1,\"k\":\"early\"}\n{\"ts\":11,\"k\":\"later\"}\n").unwrap();
    assert!(rows.next().unwrap().unwrap().contains("early"));
    drop(stdin);
    assert!(rows.next().unwrap().unwrap().contains("later"));
    assert!(child.wait().unwrap().success());
}

#[test]
fn input_beyond_the_memory_budget_loses_nothing() {
    let folder = Folder::with_job(&format!("{BY_K}[runtime]\nmemory = '16MiB'"));
    let keys: String = (0..100_000).map(|key| format!("{{\"ts\":1,\"k\":{key}}}\n")).collect();
    let (long, deep) = (format!("{{\"ts\":1,\"x\":\"{}\"}}\n", "x".repeat(5 << 20)), "{\"a\":".repeat(100_000));
    let (rows, _) =
        folder.try_on([&"\n".repeat(300_000), &long, &keys, &long, &deep].map(String::as_str).concat().as_bytes());
    assert_eq!((rows.len(), rows.iter().map(|row| row["seen"].as_u64().unwrap()).sum::<u64>()), (100_001, 100_002));
    assert_eq!(folder.read("dead").iter().map(|letter| &letter["reason"]).collect::<Vec<_>>(), ["too_large"]);
}

#[test]
fn empty_and_gzipped_input_are_read() {
    let folder = Folder::with_job(BY_K);
    assert!(folder.try_on(b"").0.is_empty());
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(b"{\"ts\":1}\n{\"ts\":2}\n").unwrap();
    assert_eq!(folder.try_on(&gzip.finish().unwrap()).0[0]["seen"], 2);
}

#[test]
fn try_prints_what_a_job_that_repartitions_would_copy_and_how_evenly() {
    let job = "input.filter = 'n >= 10'\nrepartition = { key = 'k', grouping = 'pkg' }\noutput.partitions = 8";
    let folder = Folder::with_job(job);
    let lines: Vec<String> = (0..30_010).map(|n| format!("{{\"k\":\"hot\",\"n\":{n}}}\n")).collect();
    let (rows, log) = folder.try_on((lines.concat() + "oops\n").as_bytes());
    assert!(rows == json_lines(lines[10..].concat().as_bytes()));
    assert!(log.contains("got 4.00 times the mean") && log.contains("moved=15000"), "{log}");
    assert_eq!(folder.read("dead").len(), 1);
    assert!(folder.try_on(b"").0.is_empty());
}

#[test]
fn a_bad_job_file_gets_its_line_its_cause_and_a_fix() {
    let added = |lines: &str| format!("{WHOLE}{lines}");
    let input = |line: &str| WHOLE.replace("[input]", &format!("[input]\n{line}"));
    let aggregate = |line: &str| WHOLE.replace("[output]", &format!("{line}\n[output]"));
    let sketches: String = (10..27).map(|field| format!("values.v{field} = 'distinct(f{field})'\n")).collect();
    for (job, line, cause, fix) in [
        (aggregate("values.v = 'avg(x)'"), 8, "expected count, sum, min, max, mean", "write `mean`"),
        (aggregate("values.v = 'sum(price * qty)'"), 8, "expected", "under `[input.fields]`"),
        (input("filter = 'a > 1 AND b > 1'"), 3, "expected", "write `and` in lower case"),
        (aggregate("values.v = 'sum()'"), 8, "expected a field", "sum(bytes)"),
        (aggregate("values.v = 'quantile(x, 99)'"), 8, "a rank from 0 to 1", "0.99"),
        (aggregate("values.v = 'count() if x > 1'"), 8, "expected `where`", "where code < 500"),
        (
            aggregate(&format!("values.v = 'count() where {}'", "not ".repeat(99_999))),
            8,
            "more than 64 deep",
            "reads like",
        ),
        (aggregate(&sketches), 24, "may have 16 different", "reads like"),
        (aggregate("top = { n = 3, by = 'cont' }"), 8, "unknown value", "did you mean `count`?"),
        (aggregate("top.n = 3\n[runtime]\nmerge_partitions = 2"), 10, "ranks all groups", "set it to 1"),
        (aggregate("max_groups = 0"), 8, "`aggregate.max_groups`", "from 1 to"),
        (input("format = 'avro'"), 3, "needs a schema", "add `registry"),
        (input("format = 'avro'\nschema = 'absent.avsc'"), 4, "cannot read absent.avsc", "job file's folder"),
        (input("format = 'avro'\nschema = 'job.toml'"), 4, "not JSON", ".avsc"),
        (input("registry.url = 'localhost:8081'"), 3, "not one HTTP", "https://"),
        (input("registry = { url = 'http://me:pw@r', token = 't' }"), 3, "also has a user's name", "or the token"),
        (input("pattern = 'x'"), 3, "no use for it", "format = \"text\""),
        (input("format = 'text'\npattern = '(?<k>'"), 4, "regex is not valid", "named groups"),
        (input("format = 'text'\npattern = '(?<K>.)'"), 9, "the pattern has no field `k`", "did you mean `K`?"),
        (WHOLE.replace("size", "sise"), 5, "unknown key `window.sise`", "did you mean `size`?"),
        (WHOLE.replace("'10s'", "10s"), 5, "string", "in quotes"),
        (WHOLE.replace("'10s'", "10"), 5, "`10` is not a duration", "a number and a unit"),
        (WHOLE.replace("'10s'", "'10s'\nevery = '3s'"), 6, "does not divide `size`", "a multiple"),
        (WHOLE.replace("topics = ['in']", ""), 2, "`input.topics` is missing", "add `topics = "),
        (WHOLE.replace("['k']", "'k'"), 7, "expected a list", "[\"a\", \"b\"]"),
        (WHOLE.replace("'out'", "'in'"), 9, "would read its own output", "another topic"),
        (WHOLE.replace("'n'", "'${DSLASH_UNSET}'"), 1, "DSLASH_UNSET is not set", "give a default"),
        (WHOLE.replace("'n'", "\"a\\u001b[2J\""), 1, "not a name that Kafka takes", "letters, digits"),
        (input("filter = 'code = 500'"), 3, "expected ==", "write `==`"),
        (input("filter = 'code'"), 3, "expected", "a filter reads like"),
        (input("format = 'acess-log'"), 3, "unknown value", "did you mean `access-log`?"),
        (input("format = 'access-log'").replace("'k'", "'staus'"), 8, "no field `staus`", "did you mean `status`?"),
        (input("time = { format = 'unix_s' }"), 3, "`input.time.field` is missing", "add `field = "),
        (added("[overload]\ncontrol = 'deadline'"), 10, "`overload.latency_target` is missing", "add `latency_target"),
        (added("[overload]\ncontrol = 'pid'\nshadow = true"), 12, "never sheds", "remove one"),
        (added("[overload]\nlatency_target = '1s'\nprotect = ['inn']"), 12, "not one of `input.topics`", "mean `in`?"),
        (added("[repartition]"), 4, "has no windows", "in a second job"),
        (COPYING.replace("'out'", "'in'"), 3, "never come to an end", "another topic"),
        (format!("{COPYING}output.ledger = 'out'"), 5, "mixed with the copied", "another topic"),
        (format!("{COPYING}[overload]\nlatency_target = '1s'"), 5, "after newer ones", "`reorder = true`"),
        (COPYING.replace("spill", "d-choice"), 4, "unknown value", "did you mean `d-choices`?"),
        (added("[runtime]\nworkers = 0"), 11, "`runtime.workers`", "from 1 to"),
        (added("[runtime]\nmemory = '1KiB'"), 11, "16MiB or more", "256MiB"),
        (added("[kafka.properties]\n'group.id' = 'x'"), 11, "guarantees rest on it", "remove it"),
        (added("[kafka.properties]\nlinger.mz = 5"), 11, "No such configuration property", "librdkafka"),
    ] {
        for command in ["check", "run"] {
            let output = Folder::with_job(&job).dslash(&[command, "job.toml"]).output().unwrap();
            let said = String::from_utf8(output.stderr).unwrap();
            assert_eq!(output.status.code(), Some(2), "{said}");
            assert!([&format!("job.toml:{line}:"), cause, fix].iter().all(|part| said.contains(part)), "{said}");
            assert!(!said.contains('\u{1b}'), "{said:?}");
        }
    }
}

#[test]
fn strings_read_the_environment() {
    let folder =
        Folder::with_job(&format!("\u{feff}{}", WHOLE.replace("'n'", "'${A}-${B:-b}-${C:-c}'").replace('\n', "\r\n")));
    let output = folder.dslash(&["check", "job.toml"]).env("A", "a").env("B", "set").env_remove("C").output().unwrap();
    assert_eq!(String::from_utf8(output.stdout).unwrap(), "job.toml: job `a-set-c` is valid\n");
}

#[test]
fn bad_usage_is_status_2_and_destroys_nothing() {
    let folder = Folder::with_job(BY_K);
    for args in [
        &["try", "absent.toml"][..],
        &["try", "job.toml", "absent"],
        &["try", "job.toml", "job.toml", "--ledger", "./job.toml"],
        &["check", "job.toml"],
        &["load", "--topic", "t", "--rates", "fast"],
        &["load", "--topic", "t", "--zipf=-1"],
        &["analyze", "--topic", "a b"],
        &["analyze", "--topic", "t", "--key", "a..b"],
        &["analyze", "--topic", "t", "-X", "no.such=1"],
        &["simulate", "groupings", "--zipf", "nan"],
    ] {
        assert_eq!(folder.dslash(args).output().unwrap().status.code(), Some(2), "{args:?}");
    }
    assert_eq!(std::fs::read_to_string(folder.0.path().join("job.toml")).unwrap(), BY_K);
}

#[test]
fn simulate_replays_a_trace_beside_its_optimum_and_draws_it() {
    let folder = Folder::with_job("");
    let run = |trace: &str| {
        std::fs::write(folder.0.path().join("rates"), trace).unwrap();
        let args = "simulate --trace rates --step 4s --peak 3 --target 1s --control deadline,off";
        folder.dslash(&args.split(' ').collect::<Vec<_>>()).output().unwrap()
    };
    let table = String::from_utf8(run("10\n60\n10\n").stdout).unwrap();
    let rows: Vec<Vec<&str>> = table.lines().skip(2).map(|row| row.split('|').map(str::trim).collect()).collect();
    // Of 16 seconds' worth, 3 times capacity for 4 s must drop (3 - 1) * 4 - 1.
    assert_eq!([rows[0][2], rows[0][6], rows[1][2]], ["off", "0.0%", "deadline"], "{table}");
    assert!(rows[1][7].starts_with("43.") && rows[1][8].parse::<f64>().unwrap() > 0.9, "{table}");
    let plot = std::fs::read_to_string(folder.0.path().join("plots/trace.svg")).unwrap();
    assert!(plot.starts_with("<svg") && plot.contains("deadline"));

    let refused = run("10\nsixty\n");
    assert_eq!(refused.status.code(), Some(2));
    assert!(String::from_utf8(refused.stderr).unwrap().contains("rates: line 2 is not a number"));
}

#[test]
fn simulate_compares_the_groupings_and_draws_them() {
    let folder = Folder::with_job("");
    let args = "simulate groupings --workers 1,20 --zipf 2 --records 20000 --keys 100";
    let text = String::from_utf8(folder.dslash(&args.split(' ').collect::<Vec<_>>()).output().unwrap().stdout).unwrap();
    let row = text.lines().find(|line| line.starts_with("| 20, 2.0")).unwrap();
    let ratios: Vec<f64> = row.split('|').filter_map(|cell| cell.split_whitespace().next()?.parse().ok()).collect();
    // The hottest key has 61% of the records.
    assert!(ratios.len() == 7 && ratios[0] > 12.0 && ratios[2] > 6.0 && ratios[3] < 1.1, "{text}");
    for name in ["imbalance", "memory"] {
        assert!(std::fs::read_to_string(folder.0.path().join(format!("plots/{name}.svg"))).unwrap().contains("spill"));
    }
}

//! `overload.keep`, and answers from a sample of a topic.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::registry::read_avro;
use crate::{BY_SEVERITY, MARCH, NEVER_IDLE, RULES, produce, topic};
use testkit::audit::{self, audit, int};
use testkit::broker::{self, wait_for};
use testkit::job::{self, Job, Process};
use testkit::registry::Registry;

/// Two workers read under 2,000 records a second.
const SLOW: &str = "runtime.extra_sleep = '1ms'\nruntime.workers = 2\noverload.latency_target = '1s'\n";

/// Four seconds of event time, and then a record that closes them. One in 500 is rare.
fn burst(topic: &str) {
    let record = |index: i64| {
        let (severity, rare) = if index % 500 == 7 { ("FATAL", true) } else { ("INFO", false) };
        json!({"severity": severity, "rare": rare, "v": index % 97, "ts": MARCH + index / 10}).to_string().into_bytes()
    };
    produce(topic, (0..40_002).map(|index| ((index % 2) as i32, record(index))));
}

#[test]
fn what_is_kept_is_in_the_first_row_and_counts_once_and_its_condition_outlasts_its_debts() {
    let (topic, settings) = (topic(2), format!("{BY_SEVERITY}{NEVER_IDLE}{SLOW}"));
    let job = Job::new(&topic, &format!("{settings}overload.{}", audit::KEEP));
    let run = job.start().ready();
    burst(&topic);
    let fatal = || {
        Vec::from_iter(job.read("").into_iter().filter(|row| row["key"]["severity"] == "FATAL" && row["revision"] == 1))
    };
    let firsts = wait_for("the first rows", || Some(fatal()).filter(|rows| rows.len() == 4));
    // A stall of this machine may cost a scan, and the row then says so.
    assert!(firsts.iter().all(|row| row["seen"] == 20 || int(row, "unscanned") > 0), "{firsts:?}");
    assert!(firsts.iter().any(|row| row["exact"] == false && row["unscanned"] == 0), "{firsts:?}");
    assert!(run.metric("dslash_records_kept_total") > 0.0);
    run.signal(Signal::KILL);

    job.rewrite(&format!("{settings}overload.keep = 'NOT rare'"));
    job.start().fails_with("`overload.keep`, which must stay as it is until the debts are repaid");
    job.rewrite(&format!("{BY_SEVERITY}{NEVER_IDLE}overload.latency_target = '1s'\noverload.{}", audit::KEEP));
    let summary = audit(RULES, &job::input(&topic), &job.drain());
    assert!(summary.kept > 0 && summary.counted == 40_002 && summary.inexact_rows == 0, "{summary:?}");
}

#[test]
fn in_avro_rows_and_the_ledger_say_all_that_they_do_in_json() {
    let (topic, registry, own) = (topic(2), Registry::start(None), broker::unique("own"));
    let common = format!(
        "output.format = 'avro'\noutput.registry.url = '{}'\n{NEVER_IDLE}{SLOW}overload.{}\n",
        registry.url,
        audit::KEEP
    );
    let sql = "SELECT window_start, count(*) AS n, avg(v) AS mean, max(v) AS most FROM TUMBLE(input, ts, INTERVAL '4' SECOND) GROUP BY 1";
    let jobs = [
        "input.time.field = 'ts'\nwindow.size = '4s'\naggregate.values = { n = 'count()', mean = 'mean(v)', most = 'max(v)' }".into(),
        format!("query = {{ nested.sql = \"{sql}\", flat = {{ sql = \"{sql}\", shape = 'flat', topic = '{own}' }} }}"),
    ]
    .map(|work: String| Job::new(&topic, &format!("{common}{work}")));
    let _runs = jobs.each_ref().map(|job| job.start().ready());
    burst(&topic);
    let first = |topic: &str| wait_for("a row", || read_avro(topic, &registry, None).into_iter().next());
    let (plain, nested, flat) = (first(&jobs[0].name), first(&jobs[1].name), first(&own));
    assert!(
        plain["intervals"]["n"][0].is_i64() && nested["intervals"]["n"][0].is_i64() && flat["n_low"].is_i64(),
        "{plain} {nested} {flat}"
    );
    for mean in
        [&plain["real_intervals"]["mean"], &nested["intervals"]["mean"], &json!([flat["mean_low"], flat["mean_high"]])]
    {
        assert!(
            mean[0].as_f64().is_some_and(|low| low < 55.0) && mean[1].as_f64().is_some_and(|high| high > 41.0),
            "{plain} {nested} {flat}"
        );
    }
    assert_eq!([&plain["bounds"]["most"], &nested["bounds"]["most"], &flat["most_bound"]], [&json!("lower"); 3]);
    assert!([plain, nested, flat].iter().all(|row| row["unscanned"].is_i64()));
    let ledger = read_avro(&format!("{}-ledger", jobs[0].name), &registry, None);
    assert!(ledger.iter().any(|row| row["scanned"] == true && int(row, "kept") > 0));
}

#[test]
fn a_sample_of_a_topic_stops_at_its_error_or_its_time_and_else_is_exact() {
    let topic = broker::unique("input");
    job::load(&topic, "600000:1s", &["--partitions", "3"]).succeed();
    let ask = |sql: &str, more: &[&str]| {
        let mut command = job::dslash();
        let mut run =
            Process::start(command.args(["query", sql, "--brokers", broker::brokers(), "--topic", &topic]).args(more));
        run.succeed();
        run.log()
    };
    let rows = |sql: &str, more: &[&str]| -> Vec<Value> {
        ask(sql, &[more, &["--json"]].concat()).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    };
    let sql = "SELECT severity, count(*) AS n, round(100 * count(*) FILTER (WHERE code >= 500) / n, 2) AS failed, max(code) AS worst
               FROM input GROUP BY 1 ORDER BY 1";
    let (exact, sampled) = (rows(sql, &[]), rows(sql, &["--error", "5%"]));
    assert_eq!((exact.len(), sampled.len()), (4, 4));
    for (truth, row) in exact.iter().zip(&sampled) {
        for column in ["n", "failed"] {
            let [low, high, value, truth] =
                [&row["_intervals"][column][0], &row["_intervals"][column][1], &row[column], &truth[column]]
                    .map(|it| it.as_f64().unwrap());
            assert!(0.95 * value <= low && high <= 1.05 * value && (truth - value).abs() < 1.5 * (high - low), "{row}");
        }
        assert!(row["_read"].as_f64().unwrap() < 0.6 && row["_bounds"] == json!({"worst": "lower"}), "{row}");
    }

    let whole = |mut row: Value| {
        let said = ["_intervals", "_read"].map(|name| row.as_object_mut().unwrap().remove(name).unwrap());
        assert_eq!(said, [json!({}), json!(1.0)]);
        row
    };
    let hops = "SELECT window_start, code, count(DISTINCT host) AS hosts, sum(ts % 7) AS s
                FROM HOP(input, ts, INTERVAL '100 milliseconds', INTERVAL '300 milliseconds') GROUP BY ALL ORDER BY 1, 2";
    assert_eq!(Vec::from_iter(rows(hops, &["--within", "10m"]).into_iter().map(whole)), rows(hops, &[]));
    assert_eq!(Vec::from_iter(rows(sql, &["--error", "0%"]).into_iter().map(whole)), exact);
    assert!(rows(sql, &["--within", "0s"])[0]["_read"].as_f64().unwrap() < 0.1);

    let table = ask(sql, &["--error", "5%"]);
    assert!(table.contains("≥ 503") && table.contains(" to ") && table.contains("(4 rows, estimated from "), "{table}");
    let header = "severity,n,failed,worst,n_low,n_high,failed_low,failed_high,worst_bound,_read\n";
    assert!(ask(sql, &["--error", "5%", "--csv"]).starts_with(header));
}

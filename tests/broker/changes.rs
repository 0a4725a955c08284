//! Changing a job with no reset.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::{BY_SEVERITY, MARCH, NEVER_IDLE, produce, steady, topic, wait_for_work};
use testkit::audit::{int, millis};
use testkit::broker::{self, wait_for};
use testkit::job::{self, Job, Process};

fn query(name: &str, columns: &str, seconds: u32) -> String {
    format!(
        "query.{name}.sql = \"SELECT window_start, {columns} FROM TUMBLE(input, ts, INTERVAL '{seconds}' SECOND) GROUP BY ALL\"\n"
    )
}

#[track_caller]
fn deployment(job: &Job) -> String {
    let mut check = job.check();
    check.succeed();
    check.log().split_once("goes on from what it has stored\n").unwrap().1.into()
}

#[test]
fn two_instances_are_rolled_under_load_to_one_query_more_and_one_value_fewer() {
    let (topic, settings) =
        (topic(4), "window = { lateness = '2s', idle_after = '2s' }\nruntime.instance = '${NAME}'\n");
    let job = Job::new(
        &topic,
        &(query("kept", "severity, max(code) AS most, count(*) AS n, sum(code) AS total", 20) + settings),
    );
    let start = |name: &str| Process::start(job.command(&["run"]).env("NAME", name)).ready();
    let (first, second) = (start("a"), start("b"));
    let load = job::load(&topic, "5000:10m", &[]);
    [&first, &second].into_iter().for_each(wait_for_work);

    job.rewrite(
        &(query("kept", "severity, count(*) AS n, sum(code) AS total", 20)
            + &query("new", "code, count(*) AS n", 2)
            + settings),
    );
    let mut check = Process::start(job.command(&["check", "--connect"]).env("NAME", "c"));
    check.succeed();
    ["adds query `new`", "drops value `most` of query `kept`"].iter().for_each(|words| _ = check.logs(&[words]));
    first.stop();
    let first = start("a");
    wait_for_work(&first);
    first.logs(&["no figures for query `new`"]);
    assert!(job.read("").iter().all(|row| row["query"] == "kept"));
    second.stop();
    let second = start("b");
    wait_for_work(&second);
    let rolled_at = broker::now();
    wait_for("new rows", || {
        job.read("").iter().any(|row| millis(row, "window_start") > rolled_at + 2_000).then_some(())
    });
    assert_eq!(first.metric("dslash_figures_pending"), 0.0);
    drop(load);
    [first, second].into_iter().for_each(Process::stop);
    Process::start(job.command(&["run", "--drain"]).env("NAME", "a")).succeed();

    let mut want = BTreeMap::<_, (i64, i64)>::new();
    for record in job::input(&topic).values().flat_map(BTreeMap::values) {
        let record: Value = serde_json::from_slice(record).unwrap();
        let (time, code) = (int(&record, "ts"), int(&record, "code"));
        for (name, size, key) in [("kept", 20_000, "severity"), ("new", 2_000, "code")] {
            let (count, total) =
                want.entry((name.to_owned(), time - time % size, json!({key: record[key]}).to_string())).or_default();
            (*count, *total) = (*count + 1, *total + code);
        }
    }
    let output = job.output();
    let place =
        |row: &Value| (row["query"].as_str().unwrap().to_owned(), millis(row, "window_start"), row["key"].to_string());
    for (place, row) in BTreeMap::from_iter(output.rows.iter().map(|row| (place(row), row))) {
        let (count, total) = want.remove(&place).unwrap();
        assert!(
            row["exact"] == true
                && row["values"]["n"] == count
                && (place.0 == "new" || row["values"]["total"] == total),
            "{row}"
        );
    }
    assert!(
        want.keys().all(|(name, start, _)| name == "new" && *start <= rolled_at) && output.dead_letters.is_empty(),
        "{want:?}"
    );
}

#[test]
fn a_new_value_is_null_in_the_open_window_and_a_name_keeps_its_meaning() {
    let (topic, with) = (topic(1), |values| format!("{BY_SEVERITY}{NEVER_IDLE}aggregate.values = {{ {values} }}"));
    let job = Job::new(&topic, &with("n = 'count() where ts>0', old = 'max(ts)'"));
    produce(&topic, steady(1, 0..1).take(50));
    job.drain();
    job.rewrite(&with("n = 'count( ) where ts > 0', old = 'max(ts)'"));
    assert_eq!(deployment(&job), "");
    job.rewrite(&with("n = 'count() where ts > 1'"));
    [job.check(), job.start()]
        .into_iter()
        .for_each(|it| it.fails_with("value `n`, which would need a new name, changed"));

    job.rewrite(&with("first = 'min(ts)', n = 'count() where ts > 0'"));
    assert_eq!(deployment(&job), "adds value `first`\ndrops value `old`, with all that it has of open windows\n");
    produce(&topic, steady(1, 0..3).skip(50));
    let rows = job.drain().rows.into_iter().filter(|row| row["final"] == true && row["key"]["severity"] == "S0");
    let want = [json!({"first": null, "n": 34}), json!({"first": MARCH + 1_020, "n": 33})];
    assert_eq!(Vec::from_iter(rows.map(|row| row["values"].clone())), want);
}

#[test]
fn the_first_window_of_a_job_that_had_none_is_not_exact() {
    let (topic, plain) = (topic(1), format!("{NEVER_IDLE}query.none.sql = 'SELECT ts FROM input WHERE ts < 0'\n"));
    let job = Job::new(&topic, &plain);
    produce(&topic, steady(1, 0..1).take(50));
    job.drain();
    job.rewrite(&(plain + &query("new", "count(*) AS n", 1)));
    produce(&topic, steady(1, 0..3).skip(50));
    let rows = job.drain().rows.into_iter().filter(|row| row["final"] == true);
    assert_eq!(
        Vec::from_iter(rows.map(|row| json!([row["seen"], row["exact"]]))),
        [json!([50, false]), json!([100, true])]
    );
}

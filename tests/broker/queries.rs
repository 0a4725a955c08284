//! Jobs in SQL, and `dslash query` on a topic. `tests/interop/test_workloads.py` has them through kills and bursts.

use std::collections::BTreeSet;

use rdkafka::Message;
use serde_json::{Value, json};

use crate::registry::read_avro;
use crate::{MARCH, NEVER_IDLE, produce, steady, topic};
use testkit::broker::{self, wait_for};
use testkit::job::{self, Job, Process};
use testkit::registry::Registry;

const SECONDS: &str = "FROM TUMBLE(input, ts, INTERVAL '1' SECOND)";

fn keys(topic: &str) -> BTreeSet<String> {
    let mut keys = BTreeSet::new();
    broker::scan(topic, |row| _ = keys.insert(String::from_utf8(row.key().unwrap().into()).unwrap()));
    keys
}

#[test]
fn queries_share_one_read_and_write_to_their_own_topics_under_their_own_keys() {
    let (topic, own) = (topic(2), broker::unique("own"));
    let settings = format!(
        r#"{NEVER_IDLE}
        query.hidden.sql = "SELECT window_start, max(severity + 1) AS most {SECONDS} WHERE ts % 3 < 2 GROUP BY 1, severity"
        query.first = {{ sql = "SELECT severity FROM input WHERE ts = {MARCH}", topic = '{own}' }}"#
    );
    let job = Job::new(&topic, &settings);
    produce(&topic, steady(2, 0..1));
    let run = job.start().ready();
    wait_for("the records", || (run.counted() == 67.0).then_some(()));
    let skipped =
        ["hidden", "first"].map(|name| run.metric(&format!("dslash_values_skipped_total{{query=\"{name}\"}}")));
    assert_eq!((skipped, run.metric("dslash_records_fetched_total")), ([67.0, 0.0], 100.0));
    run.logs(&["hidden", "skipped", "\"S"]);
    run.stop();

    let window = r#"{"query":"hidden","window_start":"2024-03-01T00:00:00Z","window_end":"2024-03-01T00:00:01Z""#;
    assert_eq!(job.drain().rows.len(), 2);
    assert_eq!(keys(&job.name), ["S0", "S1"].map(|it| format!(r#"{window},"key":{{}},"group":["{it}"]}}"#)).into());
    assert_eq!(keys(&own), [format!(r#"{{"query":"first","partition":0,"topic":"{topic}","offset":0}}"#)].into());
}

#[test]
fn a_job_resumes_if_its_queries_are_only_respelt_and_refuses_if_one_counts_otherwise() {
    let (topic, count) = (topic(1), format!("SELECT window_start, count(*) AS n {SECONDS}"));
    let job = Job::new(&topic, &format!("{NEVER_IDLE}query.q.sql = \"{count} GROUP BY 1\""));
    produce(&topic, steady(1, 0..1));
    job.drain();
    produce(&topic, steady(1, 0..2).skip(99));
    job.rewrite(&format!("{NEVER_IDLE}query.q.sql = \"{} group by ALL -- a remark\"", count.to_lowercase()));
    let finals = job.drain().rows.into_iter().filter(|row| row["final"] == true);
    assert_eq!(Vec::from_iter(finals.map(|row| row["values"].clone())), [json!({"n": 101})]);
    job.rewrite(&format!("query.q.sql = \"{count} GROUP BY 1, severity\""));
    job.start().fails_with("reset");
}

#[test]
fn in_avro_a_flat_row_has_the_schema_of_its_query() {
    let (topic, registry, own) = (topic(1), Registry::start(None), broker::unique("own"));
    let columns = "window_start, lower(severity) AS level, count(*) AS n, bool_or(ts < 0) AS early";
    let sql = format!("SELECT {columns} {SECONDS} WHERE severity = 'S0' GROUP BY ALL");
    let settings = format!(
        "output.format = 'avro'\noutput.registry.url = '{}'
         query = {{ nested.sql = \"{sql}\", flat = {{ sql = \"{sql}\", shape = 'flat', topic = '{own}' }} }}",
        registry.url
    );
    let job = Job::new(&topic, &settings);
    produce(&topic, steady(1, 0..1));
    Process::start(&mut job.command(&["run", "--drain"])).succeed();
    let pick = |topic: &str, fields: &[&str]| {
        let rows = read_avro(topic, &registry, None);
        Value::from_iter(rows.iter().flat_map(|row| fields.iter().map(|&field| row[field].clone())))
    };
    assert_eq!(pick(&own, &["query", "window_start", "level", "n", "early"]), json!(["flat", MARCH, "s0", 34, false]));
    let nested = json!(["nested", {"level": "s0"}, {"n": 34, "early": false}]);
    assert_eq!(pick(&job.name, &["query", "key", "values"]), nested);
}

#[test]
fn a_query_on_a_topic_is_exact_and_leaves_nothing_behind() {
    let topic = topic(3);
    // In a job, the second lot would be late.
    produce(&topic, steady(3, 5..8).chain(steady(3, 0..2)));
    let ask = |sql: &str, more: &[&str]| {
        let mut command = job::dslash();
        let output =
            command.args(["query", sql, "--csv", "--brokers", broker::brokers(), "--topic", &topic]).args(more);
        let output = output.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    let by_second =
        format!("SELECT extract(second FROM window_start) AS s, count(*) AS n {SECONDS} GROUP BY 1 ORDER BY 1");
    assert_eq!(ask(&by_second, &[]), "s,n\n0,100\n1,100\n5,100\n6,100\n7,100\n");
    assert_eq!(ask(&by_second, &["--since", "2024-03-01T00:00:06Z"]), "s,n\n6,100\n7,100\n");
    let all = format!("SELECT count(*) AS n, count(DISTINCT @partition) AS partitions FROM \"{topic}\"");
    assert_eq!([ask(&all, &[]), ask(&all, &["--until", "-1h"])], ["n,partitions\n500,3\n", "n,partitions\n0,0\n"]);
    assert_eq!(ask("SELECT @topic AS t FROM input LIMIT 1", &[]), format!("t\n{topic}\n"));

    let consumer = broker::consumer(&[&topic]);
    let groups = rdkafka::consumer::Consumer::fetch_group_list(&consumer, None, broker::PATIENCE).unwrap();
    assert!(groups.groups().iter().all(|group| !group.name().contains("query")));
}

//! Lookup tables that change, and early rows, on a real broker.

use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use serde_json::{Value, json};

use crate::registry::read_avro;
use crate::{BY_SEVERITY, MARCH, NEVER_IDLE, produce, steady, topic};
use testkit::broker::{self, PATIENCE, wait_for};
use testkit::job::{Job, Process};
use testkit::registry::Registry;

const PLANS: &str = "query.q.sql = 'SELECT plan FROM input LEFT JOIN users ON users.@key = user'";
const ROWS: &str = r#"dslash_table_rows{table="users"}"#;

fn write(table: &str, records: &[(&str, Option<&str>)]) {
    let producer: BaseProducer = broker::config().create().unwrap();
    for &(key, payload) in records {
        producer.send(BaseRecord { payload, ..BaseRecord::<_, str>::to(table).key(key) }).unwrap();
    }
    producer.flush(PATIENCE).unwrap();
}

/// Sends a record of each of the users 1 to 3, and returns the plans that they get.
fn plans(job: &Job, topic: &str) -> Value {
    let before = job.read("").len();
    produce(topic, (1..=3).map(|user| (0, json!({"user": user}).to_string().into_bytes())));
    let rows = wait_for("the rows", || Some(job.read("")).filter(|rows| rows.len() == before + 3));
    rows[before..].iter().map(|row| row["plan"].clone()).collect()
}

fn wait_for_rows(run: &Process, rows: f64) {
    wait_for("the table", || (run.metric(ROWS) == rows).then_some(()));
}

#[test]
fn a_table_is_waited_for_loaded_whole_followed_and_loaded_again_if_its_topic_is_replaced() {
    let (topic, table, compact) = (topic(1), broker::unique("users"), [("cleanup.policy", "compact")]);
    let job = Job::new(&topic, &format!("{PLANS}\ntable.users.topic = '{table}'"));
    job.start().logs(&["of table `users` does not exist"]);
    broker::create_topic(&table, 3, &compact);
    let [free, gold] = [r#"{"plan":"free"}"#, r#"{"plan":"gold"}"#].map(Some);
    write(&table, &[("1", free), ("2", free), ("3", free), ("1", gold), ("3", None)]);
    let run = job.start();
    assert_eq!(plans(&job, &topic), json!(["gold", "free", null]));

    write(&table, &[("1", Some("{oops")), ("2", None)]);
    wait_for_rows(&run, 1.0);
    run.logs(&["table `users` skips", "offset"]);
    assert_eq!(run.metric(r#"dslash_table_records_skipped_total{table="users"}"#), 1.0);
    assert_eq!(plans(&job, &topic), json!(["gold", null, null]));

    broker::recreate_topic(&table, &compact);
    write(&table, &[("2", gold), ("3", gold), ("4", gold)]);
    wait_for_rows(&run, 3.0);
    assert_eq!(plans(&job, &topic), json!([null, "gold", "gold"]));
    run.ready().stop();
}

#[test]
fn a_table_that_outgrows_its_limit_stops_the_job() {
    let (topic, table) = (topic(1), topic(1));
    let run =
        Job::new(&topic, &format!("{PLANS}\ntable.users = {{ topic = '{table}', max_size = '1KiB' }}")).start().ready();
    write(&table, &[("1", Some(&json!({"plan": "x".repeat(2_000)}).to_string()))]);
    run.fails_with("raise `table.users.max_size`");
}

#[test]
fn a_file_is_read_again_when_it_changes_and_one_with_a_mistake_is_not() {
    let topic = topic(1);
    let job = Job::new(&topic, &format!("{}\ntable.users.file = 'users.csv'", PLANS.replace("@key", "id")));
    job.add_file("users.csv", "id,plan\n1,free\n");
    let run = job.start().ready();
    job.add_file("users.csv", "id,plan\n1,gold\n2\n");
    run.logs(&["users.csv:3", "still serve"]);
    assert_eq!((plans(&job, &topic), run.get("/readyz").0), (json!(["free", null, null]), 503));
    job.add_file("users.csv", "id,plan\n1,gold\n2,team\n");
    wait_for_rows(&run, 2.0);
    assert_eq!(plans(&job, &topic), json!(["gold", "team", null]));
    run.ready().stop();
}

#[test]
fn early_rows_can_be_turned_on_in_a_job_that_has_run_and_say_that_they_are_open_in_avro() {
    let (topic, registry) = (topic(1), Registry::start(None));
    let settings =
        format!("{BY_SEVERITY}{NEVER_IDLE}output.format = 'avro'\noutput.registry.url = '{}'\n", registry.url);
    let job = Job::new(&topic, &settings);
    produce(&topic, steady(1, 0..1).take(2));
    let run = job.start().ready();
    wait_for("the records", || (run.counted() == 2.0).then_some(()));
    run.stop();

    job.rewrite(&format!("{settings}window.emit_every = '100ms'"));
    let run = job.start().ready();
    let wait = |rows| wait_for("the rows", || (run.metric("dslash_rows_total") == rows).then_some(()));
    wait(2.0);
    produce(&topic, [(0, crate::record(MARCH + 1_000))]);
    wait(5.0);
    let mut flags = Vec::from_iter(
        read_avro(&job.name, &registry, None).iter().map(|row| json!([row["open"], row["final"]]).to_string()),
    );
    flags.sort();
    assert_eq!(flags, [["[false,true]"; 2].as_slice(), &["[true,false]"; 3]].concat());
    run.stop();

    job.rewrite(&format!("{settings}window.correct_for = '1h'"));
    job.start().fails_with("window.correct_for");
}

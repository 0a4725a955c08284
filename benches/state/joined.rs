//! Jobs in which each row depends on all ten million groups of its window.

use dslash::study::table;
use rdkafka::Message;
use serde_json::Value;
use testkit::broker;
use testkit::job::Job;
use testkit::measure::page::Page;

use crate::users::{self, Crowd};

const USERS: usize = 10_000_000;
const SETTINGS: &str = "runtime.state_memory = '64MiB'";

/// `state_memory`, and the 256 MiB that `spill` allows beside it.
const BOUND_MIB: f64 = 320.0;

const COUNTS: &str = "SELECT window_start, k, count(*) AS count FROM TUMBLE(input, ts, INTERVAL '1' HOUR)
    WHERE k <> 'end' GROUP BY ALL";

/// Each row's key and count, in order.
fn rows(job: &Job) -> Vec<String> {
    let mut rows = Vec::new();
    broker::scan(&job.name, |message| {
        let row: Value = serde_json::from_slice(message.payload().unwrap()).unwrap();
        assert!(row["exact"] == true && row["final"] == true, "{row}");
        rows.push(format!("{} {}", row["key"], row["values"]["count"]));
    });
    rows.sort();
    rows
}

pub fn run(page: &mut Page) {
    let crowd = Crowd::new(USERS);
    let query = |sql: String| Job::new(&crowd.topic, &format!("{SETTINGS}\nquery.q.sql = \"\"\"{sql}\"\"\""));
    let top = Vec::from_iter([0, 5, 10].map(|user| format!(r#"{{"k":"user-{user:09}"}} 2"#)));
    let cases = [
        (
            "`top`, of 3",
            crowd.job(&format!(
                "{SETTINGS}\naggregate.top = {{ n = 3, by = 'count' }}\naggregate.max_groups = 100_000_000"
            )),
            top.clone(),
        ),
        (
            "the same with `QUALIFY`",
            query(format!(
                "{COUNTS} QUALIFY row_number() OVER (PARTITION BY window_start ORDER BY count DESC, k) <= 3"
            )),
            top,
        ),
        (
            "the users with each count",
            query(format!("SELECT window_start, count AS n, count(*) AS count FROM ({COUNTS}) GROUP BY 1, 2")),
            vec![format!(r#"{{"n":1}} {}"#, USERS / 5 * 4), format!(r#"{{"n":2}} {}"#, USERS / 5)],
        ),
    ];
    let measured = cases.map(|(name, job, expected)| {
        let peak = users::drain(&job).peak_mib;
        assert_eq!(rows(&job), expected);
        page.demand(peak <= BOUND_MIB, format_args!("{name}, at most {BOUND_MIB} MiB"));
        [name.into(), format!("{peak:.0}")]
    });
    page.write("joined", &table(["job", "peak MiB"], measured));
}

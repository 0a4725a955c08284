//! `dslash query --error` beside the exact query, on a topic and on one ten times as large. `docs/performance.md` has the
//! method, and gets the table.

use std::process::ExitCode;
use std::time::Instant;

use dslash::study::{percent, table};
use serde_json::Value;
use testkit::measure::page::{self, Page};
use testkit::measure::{show, spread};
use testkit::{broker, job};

const SIZES: [u64; 2] = [10_000_000, 100_000_000];
const SAMPLES: usize = 21;

/// Each with the share of its smallest group.
const QUERIES: [(&str, &str); 2] = [("severity", "10%"), ("severity, code", "1%")];

fn main() -> ExitCode {
    page::run(&[("performance", &[("sample", sample)])])
}

/// The seconds that it takes, and its rows.
fn ask(topic: &str, sql: &str, more: &[&str]) -> (f64, Vec<Value>) {
    let (started, mut command) = (Instant::now(), job::dslash());
    let output = command
        .args(["query", sql, "--json", "--brokers", broker::brokers(), "--topic", topic])
        .args(more)
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let rows = serde_json::Deserializer::from_slice(&output.stdout).into_iter().map(Result::unwrap).collect();
    (started.elapsed().as_secs_f64(), rows)
}

fn sample(page: &mut Page) {
    let (topic, mut written, mut rows) = (broker::unique("sample"), 0, Vec::new());
    for size in SIZES {
        while written < size {
            job::load(&topic, &format!("{}:1s", SIZES[0]), &["--seed", &written.to_string()]).succeed();
            written += SIZES[0];
        }
        for (keys, smallest) in QUERIES {
            let sql = format!("SELECT {keys}, count(*) AS n FROM input GROUP BY ALL ORDER BY {keys}");
            let exact = [(); 3].map(|()| ask(&topic, &sql, &[]));
            let samples = [(); SAMPLES].map(|()| ask(&topic, &sql, &["--error", "1%"]));
            let pairs = || samples.iter().flat_map(|(_, rows)| rows.iter().zip(&exact[0].1));
            let holds = |(row, truth): &(&Value, &Value)| {
                let end = |end: usize| row["_intervals"]["n"][end].as_u64().or(row["n"].as_u64());
                (end(0)..=end(1)).contains(&truth["n"].as_u64())
            };
            let [whole, part] = [&exact[..], &samples].map(|runs| spread(runs.iter().map(|run| run.0)));
            let read = spread(samples.iter().map(|(_, rows)| rows[0]["_read"].as_f64().unwrap() * size as f64 / 1e6));
            rows.push([
                format!("{} million", size / 1_000_000),
                format!("`{keys}`"),
                smallest.into(),
                show(whole, 2),
                show(part, 2),
                format!("{:.2}", read[1]),
                percent(pairs().filter(holds).count() as f64 / pairs().count() as f64),
                format!("{:.1}", whole[1] / part[1]),
            ]);
            if size == SIZES[1] {
                page.demand(whole[1] > 20.0 * part[1], format_args!("by {keys}, over 20 times as fast"));
            }
        }
    }
    broker::delete_topic(&topic);
    let heads = [
        "records",
        "count by",
        "smallest group",
        "exact, s",
        "`--error 1%`, s",
        "million read",
        "coverage",
        "times faster",
    ];
    page.write("sample", &table(heads, rows));
}

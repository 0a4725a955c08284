//! Checks on outside data that is not part of the project. `DSLASH_DATA` names its folder.

use std::collections::BTreeMap;
use std::io::BufRead;
use std::path::PathBuf;

use dslash::grouping::solver;
use serde_json::Value;

use crate::{produce, topic};
use testkit::audit::int;
use testkit::job::Job;

fn data(name: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("DSLASH_DATA").expect("DSLASH_DATA names the folder of outside data")).join(name)
}

fn tried(job: &Job, file: &str) -> Vec<Value> {
    let output = job.command(&["try"]).arg(data(file)).output().unwrap();
    assert!(output.status.success());
    output.stdout.lines().map(|line| serde_json::from_str(&line.unwrap()).unwrap()).collect()
}

/// `apache_logs` from github.com/elastic/examples, by Elastic, gzipped.
#[test]
#[ignore = "needs DSLASH_DATA"]
fn a_real_access_log_gives_its_known_totals_through_kafka_and_through_try() {
    let topic = topic(4);
    let log =
        std::io::BufReader::new(flate2::read::GzDecoder::new(std::fs::File::open(data("access.log.gz")).unwrap()));
    produce(&topic, (0..4).cycle().zip(log.split(b'\n').map(Result::unwrap)));
    let job = Job::new(
        &topic,
        "input.format = 'access-log'\nwindow = { size = '1h', lateness = '60s' }\naggregate.group_by = ['status']",
    );
    let counts = |rows: Vec<Value>| -> BTreeMap<_, _> {
        let count =
            |row: &Value| ((row["window_start"].to_string(), int(&row["key"], "status")), int(&row["values"], "count"));
        rows.iter().map(count).collect()
    };
    let through_kafka = counts(job.drain().rows);
    let mut totals = BTreeMap::new();
    through_kafka.iter().for_each(|((_, status), count)| *totals.entry(*status).or_insert(0) += count);
    assert_eq!(
        totals,
        [(200, 9_126), (304, 445), (404, 213), (301, 164), (206, 45), (500, 3), (403, 2), (416, 2)].into()
    );
    assert_eq!(through_kafka, counts(tried(&job, "access.log.gz")));
}

/// The must-accept files of Nicolas Seriot's JSONTestSuite, each as the field `x` of a record.
#[test]
#[ignore = "needs DSLASH_DATA"]
fn all_valid_json_counts_whether_or_not_the_job_reads_it() {
    for key in ["k", "x", "x.a"] {
        let job =
            Job::new("none", &format!("input.time.field = 'ts'\nwindow.size = '10s'\naggregate.group_by = ['{key}']"));
        assert_eq!(tried(&job, "valid-json.jsonl").iter().map(|row| int(row, "seen")).sum::<i64>(), 93, "{key}");
    }
}

/// Lines of workers, skew, the size of the head and d, for Zipf shares over 10,000 keys.
#[test]
#[ignore = "needs DSLASH_DATA"]
fn the_solver_finds_each_optimal_d() {
    let table = std::fs::read_to_string(data("optimal-d.csv")).unwrap();
    for line in table.lines().skip(1) {
        let row: Vec<f64> = line.split(',').map(|cell| cell.parse().unwrap()).collect();
        let (workers, weights) = (row[0] as usize, (1..=10_000).map(|rank| f64::from(rank).powf(-row[1])));
        let total: f64 = weights.clone().sum();
        let shares = weights.map(|weight| weight / total);
        let head: Vec<f64> = shares.take_while(|&share| share >= solver::head_threshold(workers)).collect();
        assert_eq!([head.len() as f64, solver::least_d(&head, workers) as f64], row[2..], "{line}");
    }
    assert_eq!(table.lines().count(), 101);
}

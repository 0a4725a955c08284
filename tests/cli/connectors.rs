//! Each ready job, on its sample.

use serde_json::{Value, json};

use crate::{Folder, essence, json_lines, project, sorted};

fn row(time: &str, key: Value, values: Value) -> Value {
    json!([format!("2024-03-01T{time}Z"), key, values])
}

/// The connectors that aggregate, each with its sample and its rows.
fn results() -> Vec<(&'static str, &'static str, Vec<Value>)> {
    let count = |time: &str, key: Value, count: u64| row(time, key, json!({"count": count}));
    let log = |time, severity: &str, code: u64, n| count(time, json!({"severity": severity, "code": code}), n);
    let status = |time, status: u64, n| count(time, json!({"status": status}), n);
    let all = vec![
        log("12:00:00", "INFO", 200, 1),
        log("12:00:00", "ERROR", 500, 3),
        log("12:00:00", "DEBUG", 404, 1),
        log("12:00:00", "WARN", 200, 1),
        log("12:00:20", "INFO", 200, 1),
    ];
    let host = |time, name: &str, n| count(time, json!({"host": format!("{name}.eu-west-1.example.com")}), n);
    let early = [("web-00001", 2), ("web-00002", 2), ("web-00003", 1), ("db-00001", 1)];
    let hosts = early.map(|(name, n)| host("12:00:00", name, n)).into_iter().chain([host("12:00:20", "web-00003", 1)]);
    let service = |time, name: &str, [lines, errors, hosts]: [u64; 3]| {
        row(time, json!({"service": name}), json!({"lines": lines, "errors": errors, "failing_hosts": hosts}))
    };
    let services =
        [("12:00:00", "checkout", [4, 3, 2]), ("12:00:00", "search", [1, 0, 0]), ("12:01:00", "search", [1; 3])];
    let route = |method: &str, route: &str, [requests, errors]: [u64; 2], [median, slowest]: [f64; 2]| {
        let values = json!({"requests": requests, "client_errors": errors, "server_errors": errors, "p50": median,
            "p99": slowest, "slowest": slowest});
        row("12:00:00", json!({"method": method, "route": route}), values)
    };
    let pages = ["11:56:00", "11:57:00", "11:58:00", "11:59:00", "12:00:00"].map(|time| {
        [("/", 4, 2), ("/pricing", 1, 1)]
            .map(|it| row(time, json!({"page": it.0}), json!({"views": it.1, "users": it.2})))
    });
    vec![
        ("paper-io", "logs.jsonl", all),
        ("merge-hosts", "logs.jsonl", hosts.collect()),
        ("paper-cpu", "logs.jsonl", vec![log("12:00:00", "ERROR", 500, 2), log("12:00:02", "WARN", 200, 1)]),
        (
            "access-log",
            "access.log",
            vec![status("12:00:00", 200, 2), status("12:00:00", 404, 1), status("13:00:00", 304, 1)],
        ),
        ("errors-per-service", "services.jsonl", services.map(|it| service(it.0, it.1, it.2)).into()),
        (
            "route-latency",
            "timed-access.log",
            vec![route("GET", "/api/users", [3, 1], [0.125, 2.5]), route("POST", "/login", [1, 0], [0.25; 2])],
        ),
        ("top-pages", "clicks.avro", pages.concat()),
    ]
}

#[test]
fn each_connector_is_valid_and_gives_its_result_on_its_sample() {
    let files = project("connectors").read_dir().unwrap().filter(|entry| entry.as_ref().unwrap().path().is_file());
    assert_eq!(files.count(), results().len() + 1);
    let tried = |name: &str, sample: &[u8]| {
        let folder = Folder::with_job(&std::fs::read_to_string(project(&format!("connectors/{name}.toml"))).unwrap());
        assert!(folder.dslash(&["check", "job.toml"]).output().unwrap().status.success(), "{name}");
        let (rows, log) = folder.try_on(sample);
        assert!(!log.contains("WARN"), "{name}: {log}");
        rows
    };
    let read = |sample| std::fs::read(project("connectors/samples").join(sample)).unwrap();
    for (name, sample, want) in results() {
        assert_eq!(essence(&tried(name, &read(sample))), sorted(want.into_iter()), "{name}");
    }
    assert_eq!(tried("spread-hosts", &read("logs.jsonl")), json_lines(&read("logs.jsonl")));
}

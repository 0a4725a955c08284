//! Each ready job, on its sample.

use serde_json::{Value, json};

use crate::{Folder, json_lines, project, sorted};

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

/// The same for those in SQL. A row that is not nested is whole, but for how sure it is.
fn results_in_sql() -> Vec<(&'static str, &'static str, Vec<Value>)> {
    let (first, second, users, items) = ("12:00:00", "12:01:00", "/users/:id", "/carts/:id/items/:id");
    let health = vec![
        row(first, json!({"service": "accounts", "method": "GET", "route": users}), json!({"requests": 4})),
        row(second, json!({"service": "shop", "method": "POST", "route": items}), json!({"requests": 1})),
        row(first, json!({"service": "accounts", "fault": "client"}), json!({"errors": 1})),
        row(first, json!({"service": "accounts", "fault": "server"}), json!({"errors": 1})),
        row(second, json!({"service": "shop", "fault": "server"}), json!({"errors": 1})),
        row(first, json!({"route": users}), json!({"mean": 135.0, "p99": 512.0, "slowest": 512})),
        row(second, json!({"route": items}), json!({"mean": 64.0, "p99": 64.0, "slowest": 64})),
        row(first, json!({"service": "accounts"}), json!({"clients": 3})),
        row(first, json!({"service": "shop"}), json!({"clients": 1})),
        row(first, json!({"route": users}), json!({"requests": 4, "error_rate": 0.25})),
    ];
    let charge = |hour: u8, product: &str, units: u64, amount: f64| {
        json!({"window_start": format!("2024-03-01T{hour}:00:00Z"), "customer": "c-1", "product": product, "units": units,
            "amount": amount})
    };
    let pages = ["11:55:00", first].map(|time| {
        [("DE", "/", 2), ("DE", "/docs", 1), ("DE", "/pricing", 1), ("FR", "/terms", 1)]
            .map(|it| row(time, json!({"country": it.0, "page": it.1}), json!({"views": it.2, "users": 1})))
    });
    let bill = |day: &str, charges: u64, total: f64| json!({"window_start": format!("2024-{day}T23:00:00Z"), "customer": "c-1", "charges": charges, "total": total});
    let visits = [
        (first, "ann", 2, "/", Some("team")),
        ("12:10:00", "cy", 1, "/docs", None),
        ("13:00:00", "ann", 1, "/terms", Some("team")),
    ]
    .map(|it| row(it.0, json!({"user": it.1}), json!({"views": it.2, "landing": it.3, "plan": it.4})));
    let level = |(level, lines)| row(first, json!({"app": "checkout", "level": level}), json!({"lines": lines}));
    let errors = [
        json!({"app": "checkout", "id": 2, "message": "card \"4242\" declined", "status": 402}),
        json!({"app": "checkout", "id": 4, "message": "timed out", "status": null}),
    ];
    vec![
        ("route-health", "requests.jsonl", health),
        ("usage-billing", "usage.jsonl", vec![charge(12, "requests", 8_004, 1.1001), charge(13, "storage", 3, 59.97)]),
        ("daily-bill", "charges.jsonl", vec![bill("02-29", 2, 20.01), bill("03-01", 1, 5.0)]),
        ("visits", "visits.jsonl", visits.into()),
        ("pages-by-country", "views.jsonl", pages.concat()),
        (
            "shipped-logs",
            "envelopes.jsonl",
            [&[("error", 2), ("info", 1), ("plain", 1)].map(level)[..], &errors].concat(),
        ),
    ]
}

fn gist(mut row: Value) -> Value {
    if row["values"].is_object() {
        return json!([row["window_start"], row["key"], row["values"]]);
    }
    let others = ["query", "window_end", "seen", "unread", "exact", "final", "revision", "job", "epoch"];
    row.as_object_mut().unwrap().retain(|name, _| !others.contains(&name.as_str()));
    row
}

#[test]
fn each_connector_is_valid_and_gives_its_result_on_its_sample() {
    let files = project("connectors").read_dir().unwrap().filter(|entry| entry.as_ref().unwrap().path().is_file());
    let results = [results(), results_in_sql()].concat();
    assert_eq!(files.count(), results.len() + 1);
    let tried = |name: &str, sample: &[u8]| {
        let folder = Folder::with_job(&std::fs::read_to_string(project(&format!("connectors/{name}.toml"))).unwrap());
        folder.write("samples/users.csv", include_str!("../../connectors/samples/users.csv"));
        assert!(folder.dslash(&["check", "job.toml"]).output().unwrap().status.success(), "{name}");
        let (rows, log) = folder.try_on(sample);
        assert!(!log.contains("WARN"), "{name}: {log}");
        rows
    };
    let read = |sample| std::fs::read(project("connectors/samples").join(sample)).unwrap();
    for (name, sample, want) in results {
        assert_eq!(
            sorted(tried(name, &read(sample)).into_iter().filter(|row| row["final"] != false).map(gist)),
            sorted(want.into_iter()),
            "{name}"
        );
    }
    assert_eq!(tried("spread-hosts", &read("logs.jsonl")), json_lines(&read("logs.jsonl")));
}

//! Zones, calendars and lookup tables, as they are written down. `tests/interop/test_sql.py` checks what they compute.

use std::process::Output;

use serde_json::{Value, json};

use crate::{Folder, json_lines, sorted};

const CHARGES: &str = r#"{"ts":"2024-03-30 23:30:00","id":1,"user":7,"cents":100}
{"ts":"2024-03-31 00:30:00","id":2,"user":8,"cents":20}
{"ts":"2024-03-31 23:30:00","id":2,"user":8,"cents":20}
{"ts":"2024-04-01 00:30:00","id":3,"user":9,"cents":3}
"#;

const BERLIN: &str = "input.time = { field = 'ts', timezone = 'Europe/Berlin' }\naggregate = {}\n";

fn windows(settings: &str) -> Vec<String> {
    let (rows, _) = Folder::with_job(&format!("{BERLIN}{settings}")).try_on(CHARGES.as_bytes());
    sorted(rows.iter().map(|row| json!([row["window_start"], row["window_end"], row["seen"]])))
}

#[test]
fn days_weeks_and_months_follow_the_zone_and_keep_their_old_meaning_without_one() {
    let row = |start: &str, end: &str, seen: u64| {
        json!([format!("2024-{start}:00:00Z"), format!("2024-{end}:00:00Z"), seen]).to_string()
    };
    let zoned = |size: &str| windows(&format!("window = {{ size = '{size}', timezone = 'europe/berlin' }}"));
    assert_eq!(
        zoned("1d"),
        [row("03-29T23", "03-30T23", 1), row("03-30T23", "03-31T22", 2), row("03-31T22", "04-01T22", 1)]
    );
    assert_eq!(zoned("1w"), [row("03-24T23", "03-31T22", 3), row("03-31T22", "04-07T22", 1)]);
    assert_eq!(zoned("1mo"), [row("02-29T23", "03-31T22", 3), row("03-31T22", "04-30T22", 1)]);
    assert_eq!(zoned("24h"), [row("03-30T00", "03-31T00", 2), row("03-31T00", "04-01T00", 2)]);
    assert_eq!(windows("window.size = '1w'"), [row("03-28T00", "04-04T00", 4)]);
    assert_eq!(windows("window.size = '1mo'"), [row("03-01T00", "04-01T00", 4)]);
}

fn said(Output { status, stderr, .. }: Output) -> String {
    let said = String::from_utf8(stderr).unwrap();
    assert_eq!(status.code(), Some(2), "{said}");
    said
}

#[test]
fn what_cannot_work_is_refused_with_what_does() {
    let query = |sql: &str| format!("table.users.topic = 'users'\nquery.q.sql = \"{sql}\"\n");
    let sessions = "SELECT window_start, user, count(*) AS n FROM SESSION(input, ts, INTERVAL '1' HOUR) GROUP BY ALL";
    for (job, fix) in [
        (format!("{BERLIN}window = {{ size = '1d', timezone = 'Berlin' }}"), "did you mean `Europe/Berlin`?"),
        (format!("{BERLIN}window = {{ size = '1d', timezone = '+02:00' }}"), "IANA"),
        (format!("{BERLIN}window = {{ size = '1d', every = '1h', timezone = 'UTC' }}"), "\"24h\""),
        (format!("{BERLIN}window = {{ size = '1s', emit_every = '0s' }}"), "1ms or more"),
        (format!("{BERLIN}window = {{ size = '1ms', fill = '1d' }}"), "longer windows"),
        (format!("{BERLIN}window.size = '1s'\ntable.users.topic = 'users'"), "only SQL"),
        (query("SELECT id FROM input") + "query.q.emit_every = '1s'", "no windows"),
        (query(sessions) + "query.q.fill = '1h'", "remove it"),
        (query(&format!("SELECT window_start, max(n) FROM ({sessions}) GROUP BY 1")), "another job"),
        (query("SELECT id FROM input QUALIFY row_number() OVER (PARTITION BY id ORDER BY ts) = 1"), "TUMBLE"),
        (query("SELECT id FROM input JOIN users ON users.least < cents"), "ON users.id = user"),
        (query("SELECT id FROM input RIGHT JOIN users ON users.id = user"), "LEFT JOIN"),
        (query("SELECT id FROM input JOIN user ON user.id = id"), "did you mean `users`?"),
        (query("SELECT id FROM users"), "can only be joined"),
        (query(&format!("SELECT n FROM ({sessions}) JOIN users ON users.id = n")), "before the grouping"),
    ] {
        let folder = Folder::with_job(&job);
        let said = said(folder.dslash(&["try", "job.toml", "/dev/null"]).output().unwrap());
        assert!(said.contains(fix), "{job}\n{said}");
    }
}

fn join(sql: &str, (name, table): (&str, &[u8])) -> Output {
    let folder = Folder::with_job("");
    folder.write("input", CHARGES);
    folder.write(name, table);
    folder.dslash(&["query", sql, "input", "--json", "--table", &format!("users={name}")]).output().unwrap()
}

fn rows(Output { status, stdout, stderr }: Output) -> Vec<Value> {
    assert!(status.success() && stderr.is_empty(), "{}", String::from_utf8_lossy(&stderr));
    json_lines(&stdout)
}

const USERS: (&str, &[u8]) = ("users.csv", "user,name,id\n7,Zoë,a\n8,\"Li, Bo\",b\n".as_bytes());

#[test]
fn a_table_is_the_same_in_any_format_and_encoding() {
    let sql = "SELECT name, sum(cents) AS cents FROM input LEFT JOIN users USING (user) GROUP BY 1 ORDER BY 1";
    let utf16 =
        Vec::from_iter("\u{feff}user\tname\r\n7\tZoë\r\n8\tLi, Bo\r\n".encode_utf16().flat_map(u16::to_le_bytes));
    let lines = "{\"user\":\"7\",\"name\":\"Zo\\u00eb\"}\r\n\r\n{\"user\":8.0,\"name\":\"Li, Bo\"}";
    let want = [
        json!({"name": "Li, Bo", "cents": 40}),
        json!({"name": "Zoë", "cents": 100}),
        json!({"name": null, "cents": 3}),
    ];
    for table in [USERS, ("users.txt", &utf16), ("users.jsonl", lines.as_bytes())] {
        assert_eq!(rows(join(sql, table)), want, "{}", table.0);
    }
}

#[test]
fn a_table_joins_groups_and_stars_too() {
    let sql = "SELECT name, n FROM (SELECT user, count(*) AS n FROM input GROUP BY 1) AS g JOIN users ON users.user = g.user ORDER BY n";
    assert_eq!(rows(join(sql, USERS)), [json!({"name": "Zoë", "n": 1}), json!({"name": "Li, Bo", "n": 2})]);
    let both = json!({"ts": "2024-03-30 23:30:00", "id": 1, "user": 7, "cents": 100, "name": "Zoë"});
    assert_eq!(rows(join("SELECT * FROM input JOIN users USING (user) WHERE cents = 100", USERS)), [both]);
}

#[test]
fn a_mistake_in_a_table_is_named_with_its_place() {
    for (table, cause) in [
        (("users.csv", &b"user;nam\n7;a\n"[..]), "users.csv has no column `name`; did you mean `nam`?"),
        (("users.csv", b"user,name\n7,a\n8\n9,c\n"), "users.csv:3: it has 1 cell(s)"),
        (("users.csv", b"user,name\n7,Zo\xeb\n"), "users.csv:2: this is not UTF-8"),
        (("users.jsonl", b"{\"user\":7}\n{\"user\n"), "users.jsonl:2: "),
    ] {
        let said = said(join("SELECT users.name FROM input JOIN users USING (user)", table));
        assert!(said.contains(cause), "{said}");
    }
    let folder = Folder::with_job(
        "table.t = { file = 't.csv', max_size = '1KiB' }\nquery.q.sql = 'SELECT id FROM input JOIN t USING (id)'",
    );
    folder
        .write("t.csv", String::from_iter((0..100).map(|id| if id == 0 { "id\n".into() } else { format!("{id}\n") })));
    assert!(
        said(folder.dslash(&["try", "job.toml", "/dev/null"]).output().unwrap()).contains("raise `table.t.max_size`")
    );
}

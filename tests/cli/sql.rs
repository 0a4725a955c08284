//! SQL, in `dslash query` and in jobs. `tests/interop/test_sql.py` has what must equal DuckDB's answer; here is the rest.

use std::process::Output;

use serde_json::{Value, json};

use crate::{Folder, json_lines, sorted};

const RECORDS: &str = r#"{"ts":1000,"k":"a","n":1,"price":0.1,"tags":["x","y"]}
{"ts":2000,"k":"b","n":"2","price":0.2,"tags":[]}
{"ts":61000,"k":"a","n":"many","price":"0.30"}
"#;

const MINUTES: &str = "FROM TUMBLE(input, ts, INTERVAL '1' MINUTE)";

fn text(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap()
}

fn query(records: &str, arguments: &[&str]) -> Output {
    let folder = Folder::with_job("");
    folder.write("input", records);
    folder.dslash(&["query"]).args(arguments).arg("input").output().unwrap()
}

/// What it prints, and its log.
fn answer(records: &str, arguments: &[&str]) -> (String, String) {
    let Output { status, stdout, stderr } = query(records, arguments);
    assert!(status.success(), "{arguments:?}: {}", text(stderr));
    (text(stdout), text(stderr))
}

fn job(queries: &[(&str, &str)], more: &str) -> Folder {
    let lines =
        queries.iter().map(|(name, sql)| format!("query.{name}.sql = {}\n", json!(sql.replace("...", MINUTES))));
    let head = "name = 'n'\ninput = { topics = ['in'], time.format = 'unix_ms' }\noutput.topic = 'out'";
    Folder::with_job(&format!("{head}\n{}{more}", String::from_iter(lines)))
}

#[test]
fn an_answer_is_a_table_or_json_or_csv() {
    let sql =
        "SELECT k || ',' AS k, count(*) AS n, sum(price::DECIMAL(4, 2)) AS total FROM input GROUP BY 1 ORDER BY 1";
    let table = " k  | n | total\n----+---+-------\n a, | 2 |  0.40\n b, | 1 |  0.20\n(2 rows)\n";
    assert_eq!(answer(RECORDS, &[sql]), (table.into(), String::new()));
    assert_eq!(answer(RECORDS, &[sql, "--csv"]).0, "k,n,total\n\"a,\",2,0.40\n\"b,\",1,0.20\n");
    let json = "{\"k\":\"a,\",\"n\":2,\"total\":0.40}\n{\"k\":\"b,\",\"n\":1,\"total\":0.20}\n";
    assert_eq!(answer(RECORDS, &[sql, "--json"]).0, json);
}

#[test]
fn a_records_text_cannot_steer_the_terminal() {
    let (table, _) = answer(r#"{"a\u001b[2J":"b\u001b[2J\nc"}"#, &["SELECT * FROM input"]);
    assert!(!table.contains('\u{1b}') && table.lines().count() == 4, "{table:?}");
}

#[test]
fn what_is_missing_skipped_or_unreadable_is_warned_of() {
    let (rows, log) =
        answer(&format!("{RECORDS}oops\n"), &["SELECT sum(n + 1) AS sum, max(prise) AS most FROM input", "--csv"]);
    assert_eq!(rows, "sum,most\n5,\n");
    assert!(["did you mean `price`?", "many", "such as number 4"].iter().all(|it| log.contains(it)), "{log}");
}

#[test]
fn in_a_query_nothing_is_late_and_times_can_be_chosen() {
    let records =
        ["12:05", "12:00", "12:01", "12:00"].map(|time| format!("{{\"ts\":\"2024-03-01T{time}:00Z\"}}\n")).concat();
    let sql = format!("SELECT window_start AS at, count(*) AS n {MINUTES} GROUP BY 1 ORDER BY 1");
    let rows = |more: &[&str]| answer(&records, &[&[&sql, "--csv"], more].concat()).0.replace("2024-03-01T", "");
    assert_eq!(rows(&[]), "at,n\n12:00:00Z,2\n12:01:00Z,1\n12:05:00Z,1\n");
    assert_eq!(rows(&["--since", "2024-03-01T12:01:00Z", "--until", "2024-03-01T12:05:00Z"]), "at,n\n12:01:00Z,1\n");
}

#[test]
fn what_duckdb_lacks_or_does_otherwise_is_as_the_manual_says() {
    let record = r#"{"url":"https://me@Example.com:8080/a%20b?q=x+y%21&r#top","n":"7","big":9223372036854775807}"#;
    for (expression, want) in [
        ("[url_host(url), url_path(url), url_query(url)]", json!(["Example.com", "/a%20b", "q=x+y%21&r"])),
        ("[url_parameter(url, 'q'), url_parameter(url, 'r'), url_parameter(url, 's')]", json!(["x y!", "", null])),
        ("url_decode(url_path(url))", json!("/a b")),
        ("[cidr_contains('10.0.0.0/8', '10.1.2.3:80'), cidr_contains('10.0.0.0/8', '::1')]", json!([true, false])),
        (
            "[ip_network('10.1.2.3', 24, 48), ip_network('2001:db8:1:2::3', 24, 48)]",
            json!(["10.1.2.0/24", "2001:db8:1::/48"]),
        ),
        ("[n + 1, n = 7, n = '7.0']", json!([8, true, false])),
        ("[1 / 0, big + 1, sqrt(-1), url + 1, url::INT, lower(big), url ->> 'a']", json!(vec![(); 7])),
        ("[absent, absent.a, url.a]", json!(vec![(); 3])),
        ("[kafka_offset(), @partition]", json!([0, 0])),
    ] {
        let (row, _) = answer(record, &[&format!("SELECT {expression} AS it FROM input"), "--json"]);
        assert_eq!(json_lines(row.as_bytes()), [json!({"it": want})], "{expression}");
    }
}

#[test]
fn what_is_refused_gets_its_place_and_what_works() {
    let count = |rest: &str| format!("SELECT window_start, count(*) AS n ... {rest}");
    for (sql, place, fix) in [
        ("SELECT lowr(k) FROM input".into(), "lowr", "did you mean `lower`?"),
        ("SELECT median(n) FROM input".into(), "median", "approx_quantile"),
        ("SELECT now() FROM input".into(), "now", "event_time()"),
        ("SELECT k FROM input WHERE k = = 1".into(), "= 1", "single quotes"),
        ("SELECT k FROM inputs".into(), "inputs", "did you mean `input`?"),
        ("SELECT k, k FROM input".into(), "k FROM", "another name"),
        ("SELECT k FROM input ORDER BY n".into(), "n\"", "QUALIFY"),
        ("SELECT k FROM input JOIN other ON k = j".into(), "other", "[table.other]"),
        ("SELECT regexp_matches(k, '(') FROM input".into(), "'('", "examples"),
        ("SELECT regexp_matches(k, j) FROM input".into(), "j)", "write it out"),
        ("SELECT k, count(*) FROM input GROUP BY k".into(), "k\"", "TUMBLE"),
        ("SELECT window_start, k, count(*) ... GROUP BY 1".into(), "k, ", "add it to `GROUP BY`"),
        ("SELECT count(*) ... GROUP BY k".into(), "k\"", "group by `window_start`"),
        (count("WHERE sum(v) > 1 GROUP BY 1"), "sum", "HAVING"),
        (count("GROUP BY 1, k QUALIFY rank() OVER (ORDER BY n) = 1"), "rank", "PARTITION BY window_start"),
    ] {
        let folder = job(&[("q", &sql)], "");
        let Output { status, stderr, .. } = folder.dslash(&["check", "job.toml"]).output().unwrap();
        let (said, line) = (text(stderr), format!("query.q.sql = {}", json!(sql.replace("...", MINUTES))));
        let at = format!("job.toml:4:{}\n", line.rfind(place).unwrap() + 1);
        assert!(status.code() == Some(2) && said.contains(&at) && said.contains(fix), "{at}{said}");
    }
}

#[test]
fn a_job_whose_queries_do_not_go_together_is_refused() {
    let count = "SELECT window_start, count(*) AS seen ... GROUP BY 1";
    let other_time = "SELECT * FROM TUMBLE(input, at, INTERVAL '1' MINUTE)";
    for (second, more, cause) in [
        (other_time, "", "event time"),
        ("SELECT k FROM input", "query.a.shape = 'flat'", "`seen`"),
        ("SELECT k FROM input", "overload.latency_target = '1s'", "reorder = true"),
        ("SELECT k FROM input", "aggregate.group_by = ['k']", "no other work"),
        ("SELECT k FROM input", "query.b.topic = 'in'", "its own output"),
    ] {
        let output = job(&[("a", count), ("b", second)], more).dslash(&["check", "job.toml"]).output().unwrap();
        let said = text(output.stderr);
        assert!(output.status.code() == Some(2) && said.contains(cause), "{said}");
    }
}

#[test]
fn sql_past_a_limit_is_refused() {
    let doubling = (1..40).map(|at| format!("c{0} || c{0} AS c{at}", at - 1));
    let unnests = (0..17).map(|at| format!(", UNNEST(tags) AS t{at}"));
    for (select, cause) in [
        (format!("'{}'", "x".repeat(70_000)), "longer than 65536 bytes"),
        (format!("{}1{}", "(".repeat(5_000), ")".repeat(5_000)), "nested more than 200"),
        (format!("n{} FROM input", " + n".repeat(10_000)), "nested more than 200"),
        (format!("n{} FROM input", ".a".repeat(20_000)), "nested more than 200"),
        (format!("k AS c0, {} FROM input", Vec::from_iter(doubling).join(", ")), "100000"),
        (format!("regexp_matches(k, '{}') FROM input", "a".repeat(5_000)), "longer than 4096 bytes"),
        ("regexp_matches(k, '(a{900}){900}') FROM input".into(), "the regex is too large"),
        (format!("{}1 FROM input", "regexp_matches(k, 'a'), ".repeat(257)), "256 regexes"),
        (format!("1 FROM input{}", String::from_iter(unnests)), "16 `UNNEST`s"),
    ] {
        let Output { status, stderr, .. } = query(RECORDS, &[&format!("SELECT {select}")]);
        let said = text(stderr);
        assert!(status.code() == Some(2) && said.contains(cause) && said.len() < 2_000, "{cause}: {said}");
    }
}

#[test]
fn a_record_that_multiplies_past_the_limit_is_one_dead_letter_and_counts_in_the_other_query() {
    let pairs = "SELECT window_start, count(*) AS n ..., UNNEST(tags) AS a, UNNEST(tags) AS b GROUP BY 1";
    let folder = job(&[("pairs", pairs), ("all", "SELECT window_start, count(*) AS n ... GROUP BY 1")], "");
    let (rows, _) = folder.try_on(
        format!("{}\n{}\n", json!({"ts": 1, "tags": [1, 2]}), json!({"ts": 2, "tags": vec![0; 400]})).as_bytes(),
    );
    assert_eq!(
        sorted(rows.iter().map(|it| json!([it["query"], it["values"]["n"]]))),
        [r#"["all",2]"#, r#"["pairs",4]"#]
    );
    assert_eq!(
        sorted(folder.read("dead").iter().map(|it| json!([it["reason"], it["offset"]]))),
        [r#"["too_large",1]"#]
    );
}

#[test]
fn each_query_judges_lateness_by_its_own_windows() {
    let hours = "SELECT window_start, count(*) AS n FROM TUMBLE(input, ts, INTERVAL '1' HOUR) GROUP BY 1";
    let folder = job(&[("hours", hours), ("minutes", "SELECT window_start, count(*) AS n ... GROUP BY 1")], "");
    let (rows, _) = folder.try_on(b"{\"ts\":61000}\n{\"ts\":1000}\n");
    assert_eq!(
        sorted(rows.iter().map(|it| json!([it["query"], it["values"]["n"]]))),
        [r#"["hours",2]"#, r#"["minutes",1]"#]
    );
    assert_eq!(Vec::from_iter(folder.read("dead").iter().map(|it| it["reason"].clone())), ["late"]);
}

#[test]
fn rows_are_nested_or_flat_or_of_one_record() {
    let count = "SELECT window_start, k, count(*) AS n ... WHERE k = 'b' GROUP BY ALL";
    let tags = "SELECT k, tag FROM input, UNNEST(tags) AS t(tag) WHERE tag = 'y'";
    let (rows, _) =
        job(&[("a", count), ("b", count), ("c", tags)], "query.b.shape = 'flat'").try_on(RECORDS.as_bytes());
    let row = |query: &str, columns: Value| {
        let mut row = json!({"query": query, "window_start": "1970-01-01T00:00:00Z", "window_end": "1970-01-01T00:01:00Z",
            "seen": 1, "unread": 0, "exact": true, "final": true, "revision": 1, "job": "n", "epoch": "000000"});
        row.as_object_mut().unwrap().extend(columns.as_object().unwrap().clone());
        row
    };
    let want = [
        row("a", json!({"key": {"k": "b"}, "values": {"n": 1}})),
        row("b", json!({"k": "b", "n": 1})),
        json!({"k": "a", "tag": "y"}),
    ];
    assert!(rows.len() == 3 && want.iter().all(|it| rows.contains(it)), "{rows:?}");
}

#[test]
fn a_computed_field_serves_wherever_a_field_does() {
    let folder = Folder::with_job(
        r#"window.size = '1h'
        aggregate = { group_by = ['kind'], values = { total = 'sum(total)' } }
        [input]
        time = { field = 'at', format = 'unix_ms' }
        filter = 'total > 0.1'
        fields = { at = 'ts + 3600000', kind = 'upper(k)', total = 'price::DECIMAL(4, 2) * 3' }"#,
    );
    let want =
        [("A", 1.2), ("B", 0.6)].map(|(kind, total)| json!(["1970-01-01T01:00:00Z", {"kind": kind}, {"total": total}]));
    assert_eq!(crate::essence(&folder.try_on(RECORDS.as_bytes()).0), sorted(want.into_iter()));
}

#[test]
fn check_shows_what_each_query_reads_and_writes() {
    let folder =
        job(&[("q", "SELECT window_start, a.b, count(*) AS n ... WHERE c GROUP BY ALL")], "query.q.topic = 'own'");
    let said = text(folder.dslash(&["check", "job.toml"]).output().unwrap().stdout);
    let words = Vec::from_iter(said.split_whitespace()).join(" ");
    let want = "query `q` reads ts, c, a.b of `in` writes a nested row for each group and window of 1m to `own` \
                columns window_start timestamp b any, in the key n bigint";
    assert!(words.ends_with(want), "{said}");
}

#[test]
fn sql_in_the_place_of_a_field_is_warned_of_with_what_to_write() {
    let folder = Folder::with_job("window.size = '1h'\naggregate.values = { a = 'sum(price*n)', b = 'count(1)' }");
    let (_, log) = folder.try_on(RECORDS.as_bytes());
    assert!(log.contains("`[input.fields]`") && log.contains("`count()`"), "{log}");
}

#[test]
fn a_key_that_turns_out_to_be_a_time_is_still_one_after_the_grouping() {
    let sql = "SELECT epoch_ms(n) AS t, count(*) AS n FROM input GROUP BY 1 ORDER BY 1";
    let (rows, _) = answer("{\"n\":1}\n{\"n\":0}\n", &[sql, "--json"]);
    assert_eq!(rows, "{\"t\":\"1970-01-01T00:00:00Z\",\"n\":1}\n{\"t\":\"1970-01-01T00:00:00.001Z\",\"n\":1}\n");
}

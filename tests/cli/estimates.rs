//! What `overload.keep`, `--error` and `--within` refuse, and what `check` says of a scan.

use crate::Folder;

/// Its exit status, and all that it prints.
fn run(job: &str, args: &[&str]) -> (Option<i32>, String) {
    let output = Folder::with_job(job).dslash(args).output().unwrap();
    (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn check_says_whether_a_scan_is_quick_and_refuses_what_cannot_be_kept() {
    let job = "name = 'n'\ninput.topics = ['in']\noutput.topic = 'out'\nwindow.size = '1s'\naggregate = {}\n[overload]\nlatency_target = '1s'";
    for (more, status, words) in [
        (r#"keep = "level = 'FATAL' OR code >= 500""#, 0, "parses only the records that may match"),
        (r#"keep = "@headers.priority = 'high'""#, 0, "parses only the records that may match"),
        ("keep = 'a > b'", 0, "parses every record"),
        ("keep = 'count(*) > 1'", 2, "from one record"),
        ("keep = \"event_time() > '2024-01-01'\"", 2, "a scan does not read event times"),
        ("keep = 'lower(level)'", 2, "this is not a condition"),
        ("keep = 'level ='", 2, "job.toml:8"),
        ("keep = 'a'\ncontrol = 'off'", 2, "never sheds"),
    ] {
        let (code, text) = run(&format!("{job}\n{more}"), &["check", "job.toml"]);
        assert!(code == Some(status) && text.contains(words), "{more}: {text}");
    }
}

#[test]
fn a_query_that_a_sample_cannot_answer_is_refused_before_any_broker_is_asked() {
    let sampled = ["--topic", "t", "--error", "1%"];
    for (sql, more, words) in [
        ("SELECT * FROM input", &sampled[..], "no aggregate to estimate"),
        ("SELECT count(*) FROM (SELECT DISTINCT id FROM input)", &sampled, "groups twice"),
        ("SELECT window_end, count(*) FROM SESSION(input, ts, INTERVAL '1' MINUTE) GROUP BY 1", &sampled, "session"),
        ("SELECT max(ms), count(DISTINCT id) FROM input", &sampled, "use `--within`"),
        ("SELECT count(*) FROM input", &["--within", "1s"], "name one with `--topic`"),
        ("SELECT count(*) FROM input", &["--topic", "t", "--error", "0.01"], "such as 1%"),
    ] {
        let (code, text) = run("", &[&["query", sql], more].concat());
        assert!(code == Some(2) && text.contains(words), "{sql}: {text}");
    }
}

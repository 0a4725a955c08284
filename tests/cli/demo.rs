//! `demo`, and `health` against it. How fast it is, is no test's business.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Stdio};

use regex::Regex;
use serde_json::Value;

use crate::Folder;

struct Demo(Child);

impl Drop for Demo {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

#[test]
fn the_demo_sheds_a_burst_repays_it_and_agrees_with_its_recount() {
    let started = std::time::Instant::now();
    let folder = Folder::with_job("");
    let mut command = folder.dslash(&["demo", "--seconds", "9"]);
    let mut demo = Demo(command.env("DSLASH_HTTP", "localhost:0").stdout(Stdio::piped()).spawn().unwrap());
    let mut output = BufReader::new(demo.0.stdout.take().unwrap());
    let address =
        (&mut output).lines().find_map(|line| Some(line.ok()?.strip_prefix("Dashboard: http://")?.to_owned()));
    let address = address.unwrap();

    let health = |address: &str| folder.dslash(&["health"]).env("DSLASH_HTTP", address).output().unwrap();
    assert_eq!(health(&address).stdout, b"ok\n");
    assert!(
        ["0.0.0.0", "localhost", "LOCALHOST"]
            .iter()
            .all(|host| health(&address.replace("127.0.0.1", host)).status.success())
    );
    let agent = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().new_agent();
    let status = agent.get(format!("http://{address}/status")).call().unwrap().body_mut().read_to_vec().unwrap();
    let status: Value = serde_json::from_slice(&status).unwrap();
    assert_eq!((&status["job"], &status["latency_target_ms"]), (&"demo".into(), &1_000.into()));
    let from_elsewhere = agent.post(format!("http://{address}/burst")).header("Sec-Fetch-Site", "cross-site");
    assert_eq!(from_elsewhere.send_empty().unwrap().status(), 403);

    let mut rest = String::new();
    output.read_to_string(&mut rest).unwrap();
    assert!(demo.0.wait().unwrap().success(), "{rest}");
    let figure = |pattern: &str| {
        let found = Regex::new(pattern).unwrap().captures(&rest).unwrap_or_else(|| panic!("no {pattern} in {rest}"));
        found[1].replace(',', "").parse::<f64>().unwrap()
    };
    assert!(figure(r"([\d.]+) times capacity") > 1.0, "{rest}");
    // The load is 5 times capacity for 1.2 s, and a tenth of it for 7.8 s. Capacity is shown to three digits.
    let unit =
        [("k", 1e3), ("M", 1e6)].into_iter().find(|(unit, _)| rest.contains(&format!("{unit} records a second")));
    let capacity = figure(r"capacity +([\d.]+)[kM]? records a second") * unit.map_or(1.0, |(_, unit)| unit);
    assert!((figure(r"% of ([\d,]+) records") / capacity / 6.78 - 1.0).abs() < 0.01, "{rest}");
    for name in ["latency", "result delay"] {
        let p99 = figure(&format!(r"p99 {name} +(\d+) ms"));
        let verdict = if p99 <= 1_000.0 { "held" } else { "MISSED" };
        assert!(rest.contains(&format!(" {p99} ms, against a target of 1000 ms: {verdict}\n")), "{rest}");
    }
    // Nothing is shed before it has waited for a slice, which is a twelfth of the target or more.
    assert!((83.0..=started.elapsed().as_millis() as f64).contains(&figure(r"p99 latency +(\d+) ms")), "{rest}");
    assert!(figure(r"shed +([\d.]+)% of") > 0.0, "{rest}");
    assert_eq!(figure(r"of ([\d,]+) records; all of those"), figure(r"all equal to a recount of ([\d,]+) records\n"));
    assert_eq!(health(&address).status.code(), Some(1));
}

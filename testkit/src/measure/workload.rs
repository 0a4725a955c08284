//! The kinds of input, and the job that each is for.

use std::io::Write;

use dslash::format::wire::{put_bytes, put_long};
use dslash::load::{Log, Logs};
use dslash::time::Millis;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::tally::Key;
use crate::job::Job;

const SCHEMA: &str = r#"{"type": "record", "name": "Log", "fields": [{"name": "severity", "type": "string"},
    {"name": "code", "type": "int"}, {"name": "host", "type": "string"}, {"name": "ts", "type": "long"}]}"#;

const FILTER: &str = "time(d )?out|connection (refused|reset)";

/// A regex, a `CASE` and a ratio, in words that Flink takes too.
const QUERY: &str = "
    SELECT window_start, window_end, rack, outcome, count(*) AS requests,
           CAST(count(*) FILTER (WHERE severity = 'ERROR') AS DOUBLE) / count(*) AS error_rate
    FROM (
      SELECT window_start, window_end, severity, regexp_extract(host, '^[a-z]+-([0-9]{2})', 1) AS rack,
             CASE WHEN code >= 500 THEN 'server' WHEN code >= 400 THEN 'client' ELSE 'normal' END AS outcome
      FROM TABLE(TUMBLE(TABLE input, DESCRIPTOR(ts), INTERVAL '10' SECOND))
    )
    GROUP BY window_start, window_end, rack, outcome";

/// Each with whether [`FILTER`] finds it.
const OUTCOMES: [(&str, bool); 6] = [
    ("completed in time and the response was cached", false),
    ("was served from the connection pool of the primary", false),
    ("was redirected to the canonical address", false),
    ("timed out while waiting for the upstream", true),
    ("failed with connection reset by peer", true),
    ("was retried once after a timeout", true),
];

const AGENTS: [&str; 3] = [
    "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/126.0.0.0 Safari/537.36",
    "Mozilla/5.0 (iPhone; CPU iPhone OS 17_5 like Mac OS X) AppleWebKit/605.1.15 (KHTML, like Gecko) Mobile/15E148",
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64; rv:127.0) Gecko/20100101 Firefox/127.0",
];

const SERVICES: [&str; 5] = ["checkout", "catalogue", "payments", "search", "recommendations"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Workload {
    /// The Dslash paper's records, by severity and code.
    Paper,
    /// The same fields among 30, behind a regex.
    Wide,
    /// The paper's records, by a million hosts.
    Keys,
    /// The paper's records as bare Avro.
    Avro,
    /// The paper's records as a default Java producer sends them: in batches of 16 KiB, not compressed.
    Small,
    /// The paper's records, compressed with zstd.
    Zstd,
    /// The paper's records, by [`QUERY`].
    Sql,
    /// The wide ones, by the same.
    WideSql,
}

impl Workload {
    pub fn group_by(self) -> &'static [&'static str] {
        if self == Self::Keys { &["host"] } else { &["severity", "code"] }
    }

    /// How its producer differs from librdkafka's defaults.
    pub fn batching(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Small => &[("batch.size", "16384")],
            Self::Zstd => &[("compression.type", "zstd")],
            _ => &[("compression.type", "lz4")],
        }
    }

    /// A regex for the field `message`.
    pub fn filter(self) -> Option<&'static str> {
        (self == Self::Wide).then_some(FILTER)
    }

    pub fn schema(self) -> Option<&'static str> {
        (self == Self::Avro).then_some(SCHEMA)
    }

    /// Its windows are of ten seconds.
    pub fn query(self) -> Option<&'static str> {
        matches!(self, Self::Sql | Self::WideSql).then_some(QUERY)
    }

    /// Its part of a job file.
    pub fn settings(self, window: Millis) -> String {
        if let Some(query) = self.query() {
            return format!("window.idle_after = 'off'\nquery.bench.sql = \"\"\"{query}\"\"\"\n");
        }
        let filter = self.filter().map(|regex| format!("input.filter = 'message matches \"{regex}\"'"));
        let format = self.schema().map(|_| "input.format = 'avro'\ninput.schema = 'log.avsc'");
        // Between backlogs the input is quiet, and its last window must stay open.
        format!(
            "input.time.field = 'ts'
             window = {{ size = '{window}ms', idle_after = 'off' }}
             aggregate = {{ group_by = {:?}, max_groups = 2_000_000 }}
             {}\n{}\n",
            self.group_by(),
            filter.unwrap_or_default(),
            format.unwrap_or_default(),
        )
    }

    /// Its job in dslash, with `more` in the job file.
    pub fn job(self, topic: &str, window: Millis, more: &str) -> Job {
        let job = Job::new(topic, &(self.settings(window) + more));
        job.add_file("log.avsc", SCHEMA);
        job
    }
}

/// A test that every record passes, after 300 regexes that none does.
pub fn costly_test() -> String {
    let misses = (0..300).map(|index| format!(r#"host matches "[a-z]+[.-]\d*[x-z]{index}""#));
    format!("({} or code > 0)", misses.collect::<Vec<_>>().join(" or "))
}

/// A workload's records, the same each time.
pub struct Stream {
    pub workload: Workload,
    logs: Logs,
    random: Xoshiro256PlusPlus,
    value: Vec<u8>,
}

pub struct Drawn<'a> {
    pub key: &'a str,
    pub value: &'a [u8],
    /// `None` if the job's filter drops it.
    pub group: Option<Key<'a>>,
}

impl Stream {
    pub fn new(workload: Workload) -> Self {
        let logs = Logs::new(0, if workload == Workload::Keys { 1_000_000 } else { 10_000 }, 0.0).unwrap();
        Self { workload, logs, random: Xoshiro256PlusPlus::seed_from_u64(1), value: Vec::new() }
    }

    pub fn draw(&mut self, time: Millis) -> Drawn<'_> {
        let (log, out) = (self.logs.draw(time), &mut self.value);
        let by_code = Key { severity: Some(log.severity), code: Some(log.code), ..Key::default() };
        let by_query = || {
            let outcome = match log.code {
                500.. => "server",
                400.. => "client",
                _ => "normal",
            };
            Key {
                rack: log.host.split_once('-').map(|(_, number)| &number[..2]),
                outcome: Some(outcome),
                ..Key::default()
            }
        };
        out.clear();
        let (value, group) = match self.workload {
            Workload::Paper | Workload::Small | Workload::Zstd => (log.json, Some(by_code)),
            Workload::Keys => (log.json, Some(Key { host: Some(log.host), ..Key::default() })),
            Workload::Wide => {
                let passes = write_wide(&log, time, &mut self.random, out);
                (&out[..], passes.then_some(by_code))
            }
            Workload::Sql => (log.json, Some(by_query())),
            Workload::WideSql => {
                write_wide(&log, time, &mut self.random, out);
                (&out[..], Some(by_query()))
            }
            Workload::Avro => {
                put_bytes(log.severity.as_bytes(), out);
                put_long(log.code.into(), out);
                put_bytes(log.host.as_bytes(), out);
                put_long(time, out);
                (&out[..], Some(by_code))
            }
        };
        Drawn { key: log.host, value, group }
    }
}

/// Returns whether the record passes the filter.
fn write_wide(log: &Log<'_>, time: Millis, random: &mut Xoshiro256PlusPlus, out: &mut Vec<u8>) -> bool {
    let Log { severity, code, host, .. } = log;
    let (outcome, passes) = OUTCOMES[random.random_range(..OUTCOMES.len())];
    let (agent, service) =
        (AGENTS[random.random_range(..AGENTS.len())], SERVICES[random.random_range(..SERVICES.len())]);
    let (trace, span): (u128, u64) = random.random();
    let [user, item, bytes, micros] = [1_000_000, 50_000, 200_000, 900_000].map(|most| random.random_range(0..most));
    let ([a, b, pod, thread], cached): ([u8; 4], bool) = random.random();
    write!(
        out,
        "{{\"ts\":{time},\"trace_id\":\"{trace:032x}\",\"span_id\":\"{span:016x}\",\"service\":\"{service}\",\
         \"version\":\"2.14.{}\",\"environment\":\"production\",\"region\":\"eu-west-1\",\"host\":\"{host}\",\
         \"pod\":\"{service}-7d9f8b6c5d-{pod:05}\",\"thread\":\"http-nio-8080-exec-{thread}\",\
         \"logger\":\"com.example.{service}.web.RequestLoggingFilter\",\"severity\":\"{severity}\",\"method\":\"GET\",\
         \"path\":\"/api/v2/{service}/items/{item}\",\"query\":\"fields=name,price,stock&locale=en-GB&page={}\",\
         \"protocol\":\"HTTP/2\",\"code\":{code},\"bytes_in\":{},\"bytes_out\":{bytes},\"duration_ms\":{}.{:03},\
         \"client_ip\":\"10.24.{a}.{b}\",\"user_id\":{user},\"user_agent\":\"{agent}\",\
         \"referrer\":\"https://shop.example.com/{service}/items/{item}?from=newsletter\",\"cached\":{cached},\
         \"retries\":0,\"error\":null,\"tags\":[\"web\",\"{service}\",\"canary\"],\
         \"upstream\":{{\"name\":\"{service}-db\",\"port\":5432}},\
         \"message\":\"Request for \\\"item {item}\\\" by user {user} {outcome}\"}}",
        pod % 4,
        item % 20,
        bytes % 900,
        micros / 1_000,
        micros % 1_000,
    )
    .unwrap();
    passes
}

//! Local days, steps, sessions, duplicates, a lookup table, and rows that come early or are corrected: through bursts and
//! faults, with input out of order, against a recount.
//!
//! Event time runs 20,000 times as fast as the clock, through the end of summer time in Berlin.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use dslash::output::Destination;
use rand::RngExt;
use rand::seq::IndexedRandom;
use serde_json::{Value, json};

use crate::story::{Story, TARGET, TUMBLING, seeds};
use testkit::audit::millis;

const MINUTE: i64 = 60_000;
const HOUR: i64 = 60 * MINUTE;
const SPEED: i64 = 20_000;

/// Midnight in Berlin before 2023-10-29, which had 25 hours.
const LONG_DAY: i64 = 1_698_530_400_000;

const PARTITIONS: usize = 3;
const PLANS: [&str; 3] = ["free", "gold", "team"];

const QUERIES: &str = r#"
    table.plans.topic = 'plans'
    query.bill.sql = """
        SELECT window_start, plan, sum(v) AS total, count(*) AS n FROM (
          SELECT * FROM TUMBLE(input, ts, INTERVAL '1' DAY) WHERE id >= 0
          QUALIFY row_number() OVER (PARTITION BY window_start, id ORDER BY ts) = 1
        ) LEFT JOIN plans ON plans.@key = k GROUP BY ALL"""
    query.steps.sql = """
        SELECT window_end, p.plan, count(*) AS n
        FROM CUMULATE(input, ts, INTERVAL '6' HOUR, INTERVAL '1' DAY) JOIN plans AS p ON p.@key = k WHERE id >= 0 GROUP BY ALL"""
    query.visits.sql = """
        SELECT window_start, k, count(*) AS n, count(DISTINCT v % 5) AS kinds
        FROM SESSION(input, ts, INTERVAL '5' MINUTE) WHERE id >= 0 GROUP BY ALL HAVING n <> 2"""
    query.top.sql = """
        SELECT window_start, k, count(*) AS n FROM HOP(input, ts, INTERVAL '1' HOUR, INTERVAL '6' HOUR) WHERE id >= 0
        GROUP BY window_start, k QUALIFY row_number() OVER (PARTITION BY window_start ORDER BY n DESC, k) <= 2"""
    query.quiet.fill = '3h'
    query.quiet.sql = "SELECT window_start, k, max(v) AS most FROM TUMBLE(input, ts, INTERVAL '1' HOUR) WHERE v < 50 GROUP BY ALL"
"#;

/// The last of those, with no SQL.
const AGGREGATE: &str = "
    input = { time.field = 'ts', filter = 'v < 50' }
    aggregate = { group_by = ['k'], values.most = 'max(v)' }
    window.size = '1h'
    window.fill = '3h'
";

#[derive(Clone, Copy)]
struct Record {
    id: i64,
    k: i64,
    v: i64,
    ts: i64,
    partition: usize,
}

fn day(time: i64) -> Range<i64> {
    let midnight = |day: i64| LONG_DAY + 24 * HOUR * day + if day > 0 { HOUR } else { 0 };
    (-3..).map(|day| midnight(day)..midnight(day + 1)).find(|day| day.contains(&time)).unwrap()
}

/// Users 6 and 7 have none.
fn plan(k: i64) -> Option<&'static str> {
    (k < 6).then(|| PLANS[k as usize % 3])
}

/// The records of each window and key.
fn grouped<K: Ord, I: IntoIterator<Item = (Range<i64>, K)>>(
    records: &[Record],
    groups: impl Fn(&Record) -> I,
) -> BTreeMap<(i64, i64, K), Vec<Record>> {
    let mut all = BTreeMap::<_, Vec<_>>::new();
    for record in records {
        groups(record)
            .into_iter()
            .for_each(|(window, key)| all.entry((window.start, window.end, key)).or_default().push(*record));
    }
    all
}

/// Each row as its query, its window, its key and its values. Those of no records come apart.
fn recount(records: &[Record], has_queries: bool) -> [BTreeSet<String>; 2] {
    let (mut rows, hour) = (Vec::new(), |time: i64| time - time.rem_euclid(HOUR));
    let name = has_queries.then_some("quiet");
    let quiet = grouped(records, |it| (it.v < 50).then(|| (hour(it.ts)..hour(it.ts) + HOUR, it.k)));
    let later = quiet
        .keys()
        .flat_map(|&(start, end, k)| (1..=3).map(move |hours| (start + hours * HOUR, end + hours * HOUR, k)));
    let zeros = later
        .filter(|it| !quiet.contains_key(it))
        .map(|(start, end, k)| json!([name, start, end, {"k": k}, {"most": null}]));
    for ((start, end, k), group) in &quiet {
        rows.push(json!([name, start, end, {"k": k}, {"most": group.iter().map(|it| it.v).max()}]));
    }
    let records = if has_queries { records } else { &[] };

    let first = |group: Vec<Record>| group.into_iter().min_by_key(|it| (it.ts, it.partition)).unwrap();
    let charges = Vec::from_iter(grouped(records, |it| [(day(it.ts), it.id)]).into_values().map(first));
    for ((start, end, plan), group) in grouped(&charges, |it| [(day(it.ts), plan(it.k))]) {
        rows.push(json!(["bill", start, end, {"plan": plan}, {"total": group.iter().map(|it| it.v).sum::<i64>(), "n": group.len()}]));
    }
    let steps = |&Record { ts, k, .. }: &Record| {
        let day = day(ts);
        let ends = (day.start..day.end).step_by(6 * HOUR as usize).map(move |from| (from + 6 * HOUR).min(day.end));
        ends.filter(move |&end| end > ts).filter_map(move |end| Some((day.start..end, plan(k)?)))
    };
    rows.extend(
        grouped(records, steps)
            .iter()
            .map(|((start, end, plan), it)| json!(["steps", start, end, {"plan": plan}, {"n": it.len()}])),
    );
    for ((.., k), mut group) in grouped(records, |it| [(0..0, it.k)]) {
        group.sort_by_key(|it| it.ts);
        for visit in group.chunk_by(|a, b| b.ts - a.ts < 5 * MINUTE).filter(|visit| visit.len() != 2) {
            let (kinds, end) =
                (BTreeSet::from_iter(visit.iter().map(|it| it.v % 5)).len(), visit[visit.len() - 1].ts + 5 * MINUTE);
            rows.push(json!(["visits", visit[0].ts, end, {"k": k}, {"n": visit.len(), "kinds": kinds}]));
        }
    }
    let hops =
        |&Record { ts, .. }: &Record| (0..6).map(move |hop| (hour(ts) - hop * HOUR..hour(ts) + (6 - hop) * HOUR, ()));
    for ((start, end, ()), group) in grouped(records, hops) {
        let mut counts = Vec::from_iter(grouped(&group, |it| [(0..0, it.k)]).iter().map(|(key, it)| (it.len(), key.2)));
        counts.sort_by_key(|&(n, k)| (std::cmp::Reverse(n), k));
        rows.extend(counts.iter().take(2).map(|(n, k)| json!(["top", start, end, {"k": k}, {"n": n}])));
    }
    [rows.iter().map(Value::to_string).collect(), zeros.map(|row| row.to_string()).collect()]
}

struct Case {
    seed: u64,
    has_queries: bool,
    is_early: bool,
    is_corrected: bool,
}

impl Case {
    fn job(&self) -> String {
        let seed = self.seed as usize / 5;
        format!(
            "{}\nwindow.idle_after = 'off'\nwindow.timezone = 'Europe/Berlin'\nwindow.lateness = '20m'
             window.emit_every = '{}'\nwindow.correct_for = '{}'
             runtime = {{ snapshot_after = '{}', transaction_rows = {}, merge_partitions = {}, state_memory = '{}' }}\n{}",
            if self.has_queries { QUERIES } else { AGGREGATE },
            if self.is_early { "300ms" } else { "off" },
            if self.is_corrected { "3h" } else { "off" },
            ["1KiB", "8MiB"][seed / 4 % 2],
            [30, 100_000, 200][seed % 3],
            1 + seed / 8 % 3,
            ["8KiB", "1GiB", "64KiB"][seed / 3 % 3],
            if seed.is_multiple_of(7) { "" } else { TARGET },
        )
    }

    fn troubled(&self) -> (Story, Vec<Record>) {
        let mut story = Story::of(&self.job(), self.seed, TUMBLING, PARTITIONS);
        for k in (0..7).filter(|_| self.has_queries) {
            let (key, row) = (k.to_string(), plan(k).map(|plan| json!({"plan": plan}).to_string()));
            story.sim.write_table(key.as_bytes(), Some(br#"{"plan":"old"}"#));
            story.sim.write_table(key.as_bytes(), row.as_ref().map(String::as_bytes));
        }
        story.sim.physics().commit_failures = 0.05;
        let (mut records, started) = (Vec::<Record>::new(), story.sim.now().wall);
        for _ in 0..16 {
            let rate = *[0, 1, 1, 5].choose(&mut story.random).unwrap();
            for _ in 0..story.random.random_range(100..900) {
                let now = LONG_DAY - 10 * HOUR + (story.sim.now().wall - started) * SPEED;
                for _ in 0..rate {
                    let record = self.record(&mut story, now, &records);
                    let &mut Record { id, k, v, ts, partition } = records.push_mut(record);
                    story.sim.produce(partition, json!({"id": id, "k": k, "v": v, "ts": ts}).to_string().into_bytes());
                }
                story.sim.step().unwrap();
            }
            story.mischief();
        }
        story.settle();
        (story, records)
    }

    /// None is late. One in ten has the id of an earlier one, and most of those its values too.
    fn record(&self, Story { random, .. }: &mut Story, now: i64, earlier: &[Record]) -> Record {
        let behind = if self.is_corrected && random.random_bool(0.01) { 200 * MINUTE } else { 20 * MINUTE };
        let (ts, partition) = (now - random.random_range(0..behind), random.random_range(..PARTITIONS));
        let new = Record {
            id: earlier.len() as i64,
            k: random.random_range(0..8),
            v: random.random_range(0..1_000),
            ts,
            partition,
        };
        match earlier[earlier.len().saturating_sub(500)..].choose(random).filter(|_| random.random_bool(0.1)) {
            Some(&same) if random.random_bool(0.95) => Record { ts, partition, ..same },
            Some(same) => Record { id: same.id, ..new },
            None => new,
        }
    }

    /// The newest row of each window and key. Revisions must rise, and nothing may follow a final row.
    fn current(&self, story: &Story) -> Vec<Value> {
        let mut last = BTreeMap::<_, Value>::new();
        for (_, message) in story.sim.output().iter().filter(|(_, message)| message.to == Destination::Rows) {
            let row: Value = serde_json::from_slice(&message.value).unwrap();
            assert!(row.get("open").is_none() || (self.is_early && row["final"] == false), "seed {}: {row}", self.seed);
            if let Some(before) = last.insert(&message.key, row.clone()) {
                let rises = before["revision"].as_u64() < row["revision"].as_u64();
                assert!(before["final"] == false && rises, "seed {}: {before}, and then {row}", self.seed);
            }
        }
        last.into_values().collect()
    }

    fn compare<'r>(&self, rows: impl Iterator<Item = &'r Value>, want: &BTreeSet<String>) {
        let essence = |row: &Value| {
            json!([row["query"], millis(row, "window_start"), millis(row, "window_end"), row["key"], row["values"]])
                .to_string()
        };
        let got = BTreeSet::from_iter(rows.filter(|row| row["retracted"] != true).map(essence));
        assert_eq!((got.difference(want).next(), want.difference(&got).next()), (None, None), "seed {}", self.seed);
    }

    /// Returns how many rows were estimates, were of open windows, and were retracted.
    fn check(&self) -> [usize; 3] {
        let (mut story, records) = self.troubled();
        let [rows, zeros] = recount(&records, self.has_queries);
        if self.is_early {
            story.final_rows(8.0);
            self.compare(self.current(&story).iter().filter(|row| row["seen"] != 0), &rows);
        }
        let end = records.iter().map(|it| it.ts).max().unwrap_or(LONG_DAY) + 30 * HOUR;
        (0..PARTITIONS).for_each(|partition| story.produce(partition, end));
        story.settle();
        let all = story.final_rows(3.0);
        let current = self.current(&story);
        let is_settled = |row: &Value| row["final"] == true && (row["exact"] == true || row["retracted"] == true);
        if let Some(row) = current.iter().find(|row| !is_settled(row)) {
            let meets = |it: &&Value| {
                millis(it, "window_start") < millis(row, "window_end")
                    && millis(row, "window_start") < millis(it, "window_end")
            };
            let history = all.iter().filter(|it| it["query"] == row["query"] && it["key"] == row["key"]).filter(meets);
            panic!(
                "seed {}: {row} is the last of\n{}",
                self.seed,
                String::from_iter(history.map(|it| format!("{it}\n")))
            );
        }
        self.compare(current.iter(), &(&rows | &zeros));
        assert_eq!(story.sim.reports().missed, 0, "seed {}", self.seed);
        [("exact", false), ("open", true), ("retracted", true)]
            .map(|(field, truth)| all.iter().filter(|row| row[field] == truth).count())
    }
}

#[test]
fn every_seed_of_early_and_corrected_rows_sessions_and_duplicates_ends_equal_to_a_recount() {
    let case = |seed| Case {
        seed,
        has_queries: seed / 5 % 5 != 4,
        is_early: seed / 5 % 2 == 0,
        is_corrected: seed / 10 % 2 == 0,
    };
    let results = Vec::from_iter(seeds().filter(|seed| seed % 5 == 1).map(|seed| case(seed).check()));
    assert!(results.len() < 20 || (0..3).all(|kind| results.iter().any(|it| it[kind] > 0)), "{results:?}");
}

/// A job of one partition, with the rows that it has written since the last look.
struct Watch {
    story: Story,
    seen: usize,
    start: i64,
}

impl Watch {
    fn new(job: &str) -> Self {
        let mut story =
            Story::of(&format!("window.idle_after = 'off'\ninput.time.field = 'ts'\n{job}"), 1, TUMBLING, 1);
        story.sim.physics().record = 1e-6;
        Self { start: story.sim.now().wall - 24 * HOUR, story, seen: 0 }
    }

    /// Sends records as keys and minutes. Returns the new rows in order, each as its minutes, key, count and flags.
    fn send(&mut self, records: &[(&str, i64)]) -> Vec<String> {
        for (k, minute) in records {
            self.story.sim.produce(0, json!({"k": k, "ts": self.start + minute * MINUTE}).to_string().into_bytes());
        }
        let rows = self.story.final_rows(4.0);
        let spell = |row: &Value| {
            let [start, end] = ["window_start", "window_end"].map(|edge| (millis(row, edge) - self.start) / MINUTE);
            let flags = ["open", "retracted", "final"]
                .into_iter()
                .filter(|flag| row[flag] == true)
                .map(|flag| format!(" {flag}"));
            format!(
                "{start}-{end} {} {}{}",
                row["key"]["k"].as_str().unwrap(),
                row["values"]["count"],
                String::from_iter(flags)
            )
        };
        let mut new = Vec::from_iter(rows[std::mem::replace(&mut self.seen, rows.len())..].iter().map(spell));
        new.sort();
        new
    }
}

#[test]
fn only_what_has_changed_is_written_early_or_amended_even_after_a_crash() {
    let mut job = Watch::new(
        "window.size = '1h'\nwindow.emit_every = '1s'\nwindow.correct_for = '30m'\naggregate.group_by = ['k']",
    );
    assert_eq!(job.send(&[("a", 1), ("b", 2), ("a", 3)]), ["0-60 a 2 open", "0-60 b 1 open"]);
    assert_eq!(job.send(&[("b", 4)]), ["0-60 b 2 open"]);
    job.story.sim.crash(0);
    job.story.settle();
    assert_eq!(job.send(&[("c", 61)]), ["0-60 a 2", "0-60 b 2", "60-120 c 1 open"]);
    assert_eq!(job.send(&[("a", 5)]), ["0-60 a 3"]);
    assert_eq!(job.send(&[("c", 90), ("a", 6)]), ["0-60 a 3 final", "0-60 b 2 final", "60-120 c 2 open"]);
    let letters =
        Vec::from_iter(job.story.written(Destination::DeadLetters).map(|(_, letter)| letter["detail"].to_string()));
    assert!(matches!(&letters[..], [letter] if letter.contains("whose `correct_for` had passed")), "{letters:?}");
}

#[test]
fn a_former_leader_is_retracted_once_and_then_for_good() {
    let mut job =
        Watch::new("window.size = '1h'\nwindow.emit_every = '1s'\naggregate = { group_by = ['k'], top.n = 1 }");
    assert_eq!(job.send(&[("a", 1)]), ["0-60 a 1 open"]);
    assert_eq!(job.send(&[("b", 2), ("b", 3)]), ["0-60 a 1 open retracted", "0-60 b 2 open"]);
    assert_eq!(job.send(&[("b", 4)]), ["0-60 b 3 open"]);
    assert_eq!(job.send(&[("c", 60)]), ["0-60 a 1 retracted final", "0-60 b 3 final", "60-120 c 1 open"]);
}

#[test]
fn a_late_record_joins_two_sessions_and_takes_back_their_rows() {
    let sql = "SELECT window_start, k, count(*) AS count FROM SESSION(input, ts, INTERVAL '10' MINUTE) GROUP BY ALL";
    let mut job = Watch::new(&format!("query.q = {{ sql = \"{sql}\", correct_for = '1h' }}"));
    assert_eq!(job.send(&[("a", 0), ("a", 10), ("b", 19)]), ["0-10 a 1"]);
    assert_eq!(job.send(&[("b", 20)]), ["10-20 a 1"]);
    assert_eq!(job.send(&[("a", 5)]), ["0-10 a 0 retracted final", "0-20 a 3", "10-20 a 0 retracted final"]);
    assert_eq!(job.send(&[("c", 80)]), ["0-20 a 3 final", "19-30 b 2"]);
}

#[test]
fn a_topic_that_falls_silent_gets_its_rows_of_nothing_and_its_final_ones() {
    let job = "input.time.field = 'ts'\nwindow = { size = '1s', fill = '2s', correct_for = '3s', idle_after = '500ms' }\naggregate = {}";
    let mut story = Story::of(job, 2, TUMBLING, 2);
    story.produce(0, story.sim.now().wall);
    let rows = story.final_rows(10.0);
    assert_eq!(
        Vec::from_iter(rows.iter().filter(|row| row["final"] == true).map(|row| &row["values"]["count"])),
        [1, 0, 0]
    );
}

#[test]
fn a_session_that_never_ends_keeps_a_bounded_state_and_a_short_replay() {
    let sql = "SELECT window_start, k, count(*) AS n FROM SESSION(input, ts, INTERVAL '200' MILLISECOND) GROUP BY ALL";
    let mut story = Story::of(&format!("query.q.sql = \"{sql}\"\nruntime.snapshot_after = '16KiB'"), 3, TUMBLING, 1);
    let mut most = |seconds| {
        let sizes = (0..seconds).map(|_| (story.run(0.25, 1.0).sim.state_bytes(0).0, story.sim.replay_bytes()));
        sizes.fold((0, 0), |most, (state, replay)| (state.max(most.0), replay.max(most.1)))
    };
    let (early, late) = (most(30), most(90));
    assert!(late.0 < 2 * early.0 && late.1 < 2 * early.1, "{early:?}, then {late:?}");
    story.sim.crash(0);
    story.settle();
    let counted: i64 = story.final_rows(10.0).iter().map(|row| row["seen"].as_i64().unwrap()).sum();
    assert_eq!(counted, story.sim.input(0).len() as i64);
}

//! A job that changes while it runs, and one that stops, through bursts and faults, against a recount.

use std::collections::{BTreeMap, BTreeSet};

use dslash::output::Destination;
use rand::RngExt;
use rand::seq::IndexedRandom;
use serde_json::{Value, json};

use crate::story::{Story, TARGET, TUMBLING, seeds};
use testkit::audit::{int, millis};

const PARTITIONS: usize = 3;

/// Each value's name, with how it is written in SQL and in `[aggregate]`.
const VALUES: [(&str, &str, &str); 5] = [
    ("high", "count(*) FILTER (WHERE v > 900)", "count() where v > 900"),
    ("kinds", "count(DISTINCT v % 50)", ""),
    ("most", "max(v)", "max(v)"),
    ("sevens", "count(DISTINCT v % 7)", ""),
    ("total", "coalesce(sum(v), 0)", "sum(v)"),
];

/// Each query's name, its windows and its condition. The first is in every edition, and takes few records.
const QUERIES: [(&str, &str, &str); 5] = [
    ("kept", "TUMBLE(input, ts, INTERVAL '2' SECOND)", "v >= 500"),
    ("beside", "TUMBLE(input, ts, INTERVAL '2' SECOND)", "v >= 0"),
    ("short", "TUMBLE(input, ts, INTERVAL '500' MILLISECOND)", "v >= 0"),
    ("hopping", "HOP(input, ts, INTERVAL '1' SECOND, INTERVAL '3' SECOND)", "v >= 0"),
    ("visits", "SESSION(input, ts, INTERVAL '200' MILLISECOND)", "v >= 970"),
];

#[derive(Clone, Copy)]
struct Record {
    k: i64,
    v: i64,
    ts: i64,
}

/// The queries and the values of a new edition, as a job file.
fn edition(random: &mut rand::rngs::Xoshiro256PlusPlus, seed: u64) -> (String, Vec<&'static str>) {
    let is_sql = !seed.is_multiple_of(3);
    let values = Vec::from_iter(VALUES.iter().filter(|it| (is_sql || !it.2.is_empty()) && random.random_bool(0.5)));
    let queries = Vec::from_iter(QUERIES.iter().filter(|it| it.0 == "kept" || (is_sql && random.random_bool(0.5))));
    let work = if is_sql {
        let values = String::from_iter(values.iter().map(|(name, sql, _)| format!("{sql} AS {name}, ")));
        String::from_iter(queries.iter().map(|(name, windows, condition)| {
            let select = format!("SELECT window_start, k, {values} count(*) AS n, min(v) AS least");
            format!(
                "query.{name}.sql = \"{select} FROM {windows} WHERE {condition} GROUP BY ALL HAVING min(v) % 5 > 0\"\n"
            )
        }))
    } else {
        let values = String::from_iter(values.iter().map(|(name, _, call)| format!("{name} = '{call}', ")));
        let values = format!("values = {{ {values} n = 'count()', least = 'min(v)' }}");
        format!(
            "input = {{ time.field = 'ts', filter = 'v >= 500' }}\nwindow.size = '2s'\naggregate = {{ group_by = ['k'], {values} }}\n"
        )
    };
    let settings = format!(
        "window.idle_after = 'off'\nwindow.lateness = '300ms'\nruntime = {{ snapshot_after = '{}', transaction_rows = {} }}\n{}",
        ["1KiB", "8MiB"][seed as usize / 2 % 2],
        [3, 100_000][seed as usize / 4 % 2],
        if seed % 5 < 2 { TARGET } else { "" },
    );
    (work + &settings, queries.iter().map(|it| it.0).chain(values.iter().map(|it| it.0)).collect())
}

/// Each query's rows, by the start of their window and their key, with all values.
fn recount(records: &[Record], has_having: bool) -> BTreeMap<(String, i64, i64), Value> {
    let mut groups = BTreeMap::<_, Vec<i64>>::new();
    let (mut sorted, mut visits) = (records.to_vec(), BTreeMap::<i64, (i64, i64)>::new());
    sorted.sort_by_key(|it| it.ts);
    for Record { k, v, ts } in sorted {
        let mut add = |query: &str, start| groups.entry((query.to_owned(), start, k)).or_default().push(v);
        add("beside", ts - ts % 2_000);
        add("short", ts - ts % 500);
        (0..3).for_each(|hop| add("hopping", ts - ts % 1_000 - 1_000 * hop));
        if v >= 500 {
            add("kept", ts - ts % 2_000);
        }
        if v >= 970 {
            let start = visits.get(&k).filter(|(_, last)| ts - last < 200).map_or(ts, |&(start, _)| start);
            visits.insert(k, (start, ts));
            add("visits", start);
        }
    }
    let values = |all: Vec<i64>| {
        let [kinds, sevens] = [50, 7].map(|modulus| BTreeSet::from_iter(all.iter().map(|v| v % modulus)).len());
        let (high, total) = (all.iter().filter(|&&v| v > 900).count(), all.iter().sum::<i64>());
        let (most, least) = (all.iter().max(), all.iter().min());
        json!({"n": all.len(), "high": high, "kinds": kinds, "sevens": sevens, "total": total, "most": most, "least": least})
    };
    let all = groups.into_iter().map(|(place, all)| (place, values(all)));
    all.filter(|(_, values)| !has_having || int(values, "least") % 5 > 0).collect()
}

fn offer(story: &mut Story, records: &mut Vec<Record>, rate: usize, time: usize) {
    for _ in 0..time {
        for _ in 0..rate {
            let (k, v) = (story.random.random_range(0..6), story.random.random_range(0..1_000));
            let ts = story.sim.now().wall - story.random.random_range(0..300);
            records.push(Record { k, v, ts });
            story
                .sim
                .produce(story.random.random_range(..PARTITIONS), json!({"k": k, "v": v, "ts": ts}).to_string().into());
        }
        story.sim.step().unwrap();
    }
}

/// Returns how many figures were withheld.
fn check(seed: u64) -> usize {
    let (mut records, mut random) = (Vec::new(), rand::SeedableRng::seed_from_u64(seed));
    let (first, mut names) = edition(&mut random, seed);
    let mut story = Story::of(&first, seed, TUMBLING, PARTITIONS);
    story.sim.physics().commit_failures = 0.05;
    for _ in 0..24 {
        let (rate, time) = (*[0, 1, 1, 5].choose(&mut story.random).unwrap(), story.random.random_range(100..900));
        offer(&mut story, &mut records, rate, time);
        if story.random.random_bool(0.3) {
            let text;
            (text, names) = edition(&mut random, seed);
            story.sim.deploy(&text).unwrap();
        }
        story.mischief();
    }
    for _ in 0..story.sim.instances() {
        story.sim.crash(0);
        story.sim.start_instance();
        offer(&mut story, &mut records, 1, 500);
    }
    story.settle();
    let rolled_at = story.run(0.0, 0.5).sim.now().wall;
    offer(&mut story, &mut records, 1, 6_000);
    let end = story.sim.now().wall + 9_000;
    (0..PARTITIONS).for_each(|partition| story.produce(partition, end));
    story.settle();

    let (mut want, mut withheld) = (recount(&records, !seed.is_multiple_of(3)), 0);
    for row in story.final_rows(3.0).iter().filter(|row| row["final"] == true && row["retracted"] != true) {
        let (query, start) = (row["query"].as_str().unwrap_or("kept"), millis(row, "window_start"));
        let right = want.remove(&(query.into(), start, int(&row["key"], "k")));
        let (right, values) =
            (right.unwrap_or_else(|| panic!("seed {seed}: {row}")), row["values"].as_object().unwrap());
        for (name, value) in values {
            let may_lack = start < rolled_at && !["n", "least"].contains(&name.as_str());
            assert!(
                row["exact"] == true && (*value == right[name] || (may_lack && value.is_null())),
                "seed {seed}: {row}, not {right}"
            );
            withheld += usize::from(value.is_null());
        }
    }
    let is_owed = |(query, start, _): &&(String, i64, i64)| {
        query == "kept" || (names.contains(&query.as_str()) && *start >= rolled_at + 200)
    };
    assert_eq!(want.keys().find(is_owed), None, "seed {seed}");
    assert_eq!(story.sim.reports().missed, 0, "seed {seed}");
    withheld
}

#[test]
fn every_seed_of_a_job_that_changes_keeps_what_stays_and_has_no_partial_figure() {
    let withheld = Vec::from_iter(seeds().filter(|seed| seed % 7 < 2).map(check));
    assert!(withheld.len() < 20 || withheld.iter().any(|&count| count > 0));
}

#[test]
fn every_seed_of_a_job_with_a_stop_writes_the_whole_windows_before_it_and_ends() {
    for seed in seeds().filter(|seed| seed % 15 == 0) {
        let (name, windows, condition) = QUERIES[seed as usize / 15 % QUERIES.len()];
        let sql = format!("SELECT window_start, k, count(*) AS n FROM {windows} WHERE {condition} GROUP BY ALL");
        let settings = "input.stop = '2024-03-01T00:00:07.3Z'\nwindow = { lateness = '300ms', idle_after = '20s' }";
        let text = format!("query.{name}.sql = \"{sql}\"\n{settings}\n{}", ["", TARGET][seed as usize % 2]);
        let (mut story, mut records) = (Story::of(&text, seed, TUMBLING, PARTITIONS), Vec::new());
        let stop = story.sim.now().wall + 7_300;
        // In some seeds the input ends before the stop.
        for _ in 0..[5, 12][seed as usize / 30 % 2] {
            offer(&mut story, &mut records, 3, 1_000);
            story.mischief();
        }
        story.settle();
        let rows = story.final_rows(25.0);
        assert!((0..story.sim.instances()).any(|instance| story.sim.has_stopped(instance)), "seed {seed}");

        let finals = rows.iter().filter(|row| row["final"] == true && row["retracted"] != true);
        let got = BTreeMap::from_iter(
            finals.map(|row| ((millis(row, "window_start"), int(&row["key"], "k")), int(&row["values"], "n"))),
        );
        let last = |start, k| {
            records
                .iter()
                .filter(|it| it.k == k && it.v >= 970 && it.ts >= start)
                .map(|it| it.ts)
                .collect::<BTreeSet<_>>()
        };
        let end = |start: i64, k| match name {
            "visits" => last(start, k).into_iter().fold(start + 200, |end, ts| if ts < end { ts + 200 } else { end }),
            _ => start + [("short", 500), ("hopping", 3_000)].iter().find(|it| it.0 == name).map_or(2_000, |it| it.1),
        };
        let want = recount(&records, false)
            .into_iter()
            .filter(|&((ref query, start, k), _)| query == name && end(start, k) <= stop);
        assert_eq!(got, want.map(|((_, start, k), values)| ((start, k), int(&values, "n"))).collect(), "seed {seed}");
        assert!(!got.is_empty() && story.written(Destination::DeadLetters).all(|(_, it)| it["reason"] == "malformed"));
    }
}

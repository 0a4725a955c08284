//! A job in SQL, with several windows, through bursts and faults, against a recount.

use std::collections::{BTreeMap, BTreeSet};

use dslash::output::Destination;
use rand::RngExt;
use rand::seq::IndexedRandom;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::story::{Story, TARGET, TUMBLING, seeds};
use testkit::audit::millis;

const QUERIES: &str = r#"
    window.idle_after = 'off'
    query.even.sql = """
        SELECT window_start, k, sum(v) AS total, count(DISTINCT v % 50) AS kinds, arg_max(v, id) AS last
        FROM TUMBLE(input, ts, INTERVAL '1' SECOND) GROUP BY ALL HAVING max(id) % 2 = 0"""
    query.top.sql = """
        SELECT window_start, k // 7 AS part, k, count(*) AS n
        FROM HOP(input, ts, INTERVAL '1500' MILLISECOND, INTERVAL '3' SECOND) GROUP BY ALL
        QUALIFY row_number() OVER (PARTITION BY window_start, part ORDER BY n DESC, k) <= 2"""
    query.busiest.sql = """
        SELECT window_start, count(*) AS keys, max(n) AS most FROM (
          SELECT window_start, item, count(*) AS n
          FROM TUMBLE(input, ts, INTERVAL '4' SECOND) CROSS JOIN UNNEST([k, k + 1]) AS t(item) GROUP BY ALL
        ) GROUP BY ALL"""
    query.common.sql = """
        SELECT window_start, digit, count(*) AS kinds, count(DISTINCT k) AS keys FROM (
          SELECT DISTINCT window_start, k, v % 10 AS digit, v % 3 AS third FROM TUMBLE(input, ts, INTERVAL '1' SECOND)
        ) GROUP BY ALL QUALIFY rank() OVER (PARTITION BY window_start ORDER BY kinds DESC) < 3"""
    query.rare = { sql = 'SELECT id FROM input WHERE v >= 990', reorder = true }
"#;

const PARTITIONS: usize = 3;

#[derive(Clone, Copy, Deserialize)]
struct Record {
    id: i64,
    k: i64,
    v: i64,
    ts: i64,
}

/// Each key's records, by the start of the window.
fn windows(records: &[Record], size: i64, every: i64) -> BTreeMap<i64, BTreeMap<i64, Vec<Record>>> {
    let mut windows = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
    for (record, hop) in records.iter().flat_map(|record| (0..size / every).map(move |hop| (record, hop))) {
        windows.entry((record.ts / every - hop) * every).or_default().entry(record.k).or_default().push(*record);
    }
    windows
}

/// Each row as its query, its window's start, its key and its values.
fn recount(records: &[Record]) -> BTreeSet<String> {
    let mut rows = Vec::new();
    for (start, groups) in windows(records, 1_000, 1_000) {
        let mut digits = BTreeMap::<_, BTreeSet<_>>::new();
        groups.values().flatten().for_each(|it| _ = digits.entry(it.v % 10).or_default().insert((it.k, it.v % 3)));
        for (digit, kinds) in &digits {
            let rank = 1 + digits.values().filter(|other| other.len() > kinds.len()).count();
            let values = json!({"kinds": kinds.len(), "keys": BTreeSet::from_iter(kinds.iter().map(|it| it.0)).len()});
            rows.extend((rank < 3).then(|| json!(["common", start, {"digit": digit}, values])));
        }
        for (k, group) in groups {
            let last = group.iter().max_by_key(|it| it.id).unwrap();
            let kinds = BTreeSet::from_iter(group.iter().map(|it| it.v % 50)).len();
            let values = json!({"total": group.iter().map(|it| it.v).sum::<i64>(), "kinds": kinds, "last": last.v});
            rows.extend((last.id % 2 == 0).then(|| json!(["even", start, {"k": k}, values])));
        }
    }
    for (start, groups) in windows(records, 3_000, 1_500) {
        for part in 0..2 {
            let mut counts = Vec::from_iter(groups.iter().filter(|it| it.0 / 7 == part).map(|it| (it.1.len(), it.0)));
            counts.sort_by_key(|&(n, k)| (std::cmp::Reverse(n), k));
            rows.extend(counts.iter().take(2).map(|(n, k)| json!(["top", start, {"part": part, "k": k}, {"n": n}])));
        }
    }
    for (start, groups) in windows(records, 4_000, 4_000) {
        let mut items = BTreeMap::<i64, usize>::new();
        for (item, group) in groups.iter().flat_map(|(&k, group)| [(k, group), (k + 1, group)]) {
            *items.entry(item).or_default() += group.len();
        }
        rows.push(json!(["busiest", start, {}, {"keys": items.len(), "most": items.values().max()}]));
    }
    rows.iter().map(Value::to_string).collect()
}

fn troubled(seed: u64) -> (Story, Vec<Record>) {
    let runtime = format!(
        "runtime = {{ snapshot_after = '{}', transaction_rows = {}, merge_partitions = {}, state_memory = '{}' }}",
        ["1KiB", "8MiB"][seed as usize / 2 % 2],
        [3, 100_000, 40][seed as usize / 4 % 3],
        1 + seed / 12 % 3,
        ["2KiB", "1GiB", "16KiB"][seed as usize % 3],
    );
    let overload = if seed.is_multiple_of(7) { "" } else { TARGET };
    let mut story = Story::of(&format!("{QUERIES}{runtime}\n{overload}"), seed, TUMBLING, PARTITIONS);
    story.sim.physics().commit_failures = 0.05;
    let mut records = Vec::new();
    for _ in 0..20 {
        let rate = *[0, 1, 1, 6].choose(&mut story.random).unwrap();
        for _ in 0..story.random.random_range(100..900) {
            for _ in 0..rate {
                let (id, ts) = (records.len() as i64, story.sim.now().wall);
                let (k, v) = (story.random.random_range(0..8), story.random.random_range(0..1_000));
                records.push(Record { id, k, v, ts });
                let partition = story.random.random_range(..PARTITIONS);
                story.sim.produce(partition, json!({"id": id, "k": k, "v": v, "ts": ts}).to_string().into_bytes());
            }
            story.sim.step().unwrap();
        }
        story.mischief();
    }
    story.settle();
    (story, records)
}

/// Returns how many rows were estimates, and how many were retracted.
fn check(seed: u64) -> [usize; 2] {
    let (mut story, records) = troubled(seed);
    let end = story.sim.now().wall + 9_000;
    (0..PARTITIONS).for_each(|partition| story.produce(partition, end));
    story.settle();
    story.final_rows(3.0);

    let (mut last, mut rare, mut estimates) = (BTreeMap::new(), Vec::new(), 0);
    for (_, message) in story.sim.output().iter().filter(|(_, message)| message.to == Destination::Rows) {
        let row: Value = serde_json::from_slice(&message.value).unwrap();
        estimates += usize::from(row["exact"] == false);
        match row["id"].as_i64() {
            Some(id) => rare.push(id),
            None => assert!(last.insert(&message.key, row).is_none_or(|it| it["final"] == false), "seed {seed}"),
        }
    }
    rare.sort();
    assert!(rare.into_iter().eq(records.iter().filter(|it| it.v >= 990).map(|it| it.id)), "seed {seed}");
    last.values().for_each(|row| assert!(row["final"] == true && row["exact"] == true, "seed {seed}: {row}"));
    let retracted = last.extract_if(.., |_, row| row["retracted"] == true).count();
    let essence =
        |row: &Value| json!([row["query"], millis(row, "window_start"), row["key"], row["values"]]).to_string();
    let (got, want) = (BTreeSet::from_iter(last.values().map(essence)), recount(&records));
    assert_eq!(got.symmetric_difference(&want).next(), None, "seed {seed}");
    assert_eq!(story.sim.reports().missed, 0, "seed {seed}");
    [estimates, retracted]
}

#[test]
fn every_seed_of_a_job_in_sql_ends_equal_to_a_recount() {
    let results = Vec::from_iter(seeds().filter(|seed| seed % 5 == 0).map(check));
    assert!(results.len() < 20 || (0..2).all(|kind| results.iter().any(|it| it[kind] > 0)), "{results:?}");
}

//! Every aggregate, `top` and `max_groups`, through bursts, backfill and faults; and a registry that is down.

use std::collections::BTreeMap;

use dslash::grouping::Grouping;
use dslash::output::Destination;
use rand::RngExt;
use serde_json::Value;

use crate::story::{Story, TARGET, TUMBLING, seeds};
use testkit::audit::{int, millis};

const VALUES: &str = "values = { n = 'count()', big = 'count(v) where v > 500', sum = 'sum(v)', mean = 'mean(v)', \
                      min = 'min(v)', max = 'max(v)', distinct = 'distinct(v)', median = 'quantile(v, 0.5)' }";

fn story(seed: u64, aggregate: &str, more: &str) -> Story {
    let grouping = Grouping::NAMES[seed as usize % Grouping::NAMES.len()].0;
    let (snapshot_after, rows, memory) = if seed >= 3 { ("1KiB", 4, "16KiB") } else { ("8MiB", 100_000, "1GiB") };
    // Jobs with a small state have windows of enough panes to slide.
    let every = if aggregate.is_empty() { "250ms" } else { "1s" };
    let text = format!(
        "input.time.field = 'ts'\nwindow = {{ size = '2s', every = '{every}', idle_after = 'off' }}
         runtime = {{ snapshot_after = '{snapshot_after}', transaction_rows = {rows}, state_memory = '{memory}' }}
         [aggregate]\ngroup_by = ['k']\ngrouping = '{grouping}'\n{VALUES}\n{aggregate}\n{more}"
    );
    Story::of(&text, seed, TUMBLING, 3)
}

/// Offers `rate` records a millisecond, over `keys` keys.
fn offer(story: &mut Story, rate: u32, millis: u32, keys: u32) {
    for _ in 0..millis {
        for _ in 0..rate {
            let (key, value) = (story.random.random_range(0..keys), story.random.random_range(0..1_000));
            let record = format!(r#"{{"k":{key},"v":{value},"ts":{}}}"#, story.sim.now().wall);
            story.sim.produce(story.random.random_range(0..3), record.into_bytes());
        }
        story.sim.step().unwrap();
    }
}

fn close(story: &mut Story) {
    story.settle();
    (0..3).for_each(|partition| story.produce(partition, story.sim.now().wall + 5_000));
    story.run(0.0, 8.0);
}

type Group = (i64, String, String);

fn group(row: &Value) -> Group {
    (millis(row, "window_start"), row["key"].to_string(), row["shard"].to_string())
}

/// The last row of each group, which must be its only final one.
fn finals(story: &Story) -> BTreeMap<Group, Value> {
    let mut last = BTreeMap::new();
    for (_, row) in story.written(Destination::Rows) {
        assert!(last.insert(group(&row), row).is_none_or(|earlier| earlier["final"] == false));
    }
    last.values().for_each(|row| assert!(row["final"] == true && row["exact"] == true, "{row} is the last"));
    last
}

/// The same input, with no shedding and no faults.
fn undisturbed(troubled: &Story, aggregate: &str) -> BTreeMap<Group, Value> {
    let mut calm = story(0, aggregate, "");
    calm.sim.physics().record = 1e-6;
    calm.run(0.0, (troubled.sim.now().wall - calm.sim.now().wall) as f64 / 1e3);
    (0..3).for_each(|at| troubled.sim.input(at).iter().for_each(|record| calm.sim.produce(at, record.value.clone())));
    calm.settle();
    finals(calm.run(0.0, 3.0))
}

#[test]
fn final_rows_equal_those_of_a_calm_run_and_every_other_group_is_retracted() {
    let mut retracted = [0; 3];
    for seed in seeds().take(9) {
        let (kind, keys) = [("", 5), ("top = { n = 3, by = 'sum' }", 12), ("max_groups = 20", 600)][seed as usize % 3];
        let mut story = story(seed, kind, TARGET);
        story.sim.physics().commit_failures = 0.05;
        for rate in [1, 8, 8, 0, 1, 8, 0, 1] {
            offer(&mut story, rate, 700, keys);
            story.sim.crash(0);
            story.sim.start_instance();
            offer(&mut story, rate, 900, keys);
            story.spoil_disk(0);
        }
        close(&mut story);
        let mut got = finals(&story);
        retracted[seed as usize % 3] += got.extract_if(.., |_, row| row["retracted"] == true).count();
        let essence = |rows: BTreeMap<Group, Value>| {
            Vec::from_iter(rows.into_iter().map(|(at, row)| (at, row["values"].clone(), row["rank"].clone())))
        };
        assert!(got.len() > 30 && essence(got) == essence(undisturbed(&story, kind)), "seed {seed}");
    }
    assert!(retracted[0] == 0 && retracted[1] > 0 && retracted[2] > 0, "{retracted:?}");
}

#[test]
fn provisional_rows_weight_what_can_be_weighted_even_in_the_overflow() {
    let mut story = story(1, "max_groups = 2", TARGET);
    offer(&mut story, 1, 2_000, 4);
    offer(&mut story, 10, 10_000, 4);
    close(&mut story);
    let finals = finals(&story);
    let sampled = story.written(Destination::Rows).map(|(_, row)| row).filter(|row| !row["intervals"].is_null());
    let sampled: Vec<_> = sampled.filter(|row| int(&finals[&group(row)], "seen") > 3 * int(row, "seen")).collect();
    assert!(sampled.len() > 15 && sampled.iter().any(|row| row["overflow"] == true));
    for row in sampled {
        let ratio =
            |name: &str| row["values"][name].as_f64().unwrap() / finals[&group(&row)]["values"][name].as_f64().unwrap();
        assert!(["n", "big", "sum", "mean", "median"].iter().all(|name| (0.75..1.25).contains(&ratio(name))), "{row}");
        assert!(ratio("distinct") <= 1.0 && ratio("max") <= 1.0, "{row}");
        assert_eq!(Vec::from_iter(row["intervals"].as_object().unwrap().keys()), ["big", "mean", "median", "n", "sum"]);
        assert_eq!(row["bounds"], serde_json::json!({"distinct": "lower", "max": "lower", "min": "upper"}));
    }
}

#[test]
fn a_registry_that_is_down_gives_up_nothing_and_closes_no_window_even_without_backfill() {
    const SCHEMA: &str = r#"{"type":"record","name":"R","fields":[{"name":"k","type":"string"}]}"#;
    let text = format!(
        "input = {{ format = 'avro', registry.url = 'http://registry' }}\nwindow = {{ size = '1s', idle_after = '500ms' }}
         aggregate.group_by = ['k']\n{TARGET}\nbackfill = false"
    );
    let mut story = Story::of(&text, 1, TUMBLING, 2);
    let offer = |story: &mut Story, id: u8, millis: usize| {
        for index in 0..millis {
            story.sim.produce(index % 2, vec![0, 0, 0, 0, id, 2, b'a']);
            story.sim.step().unwrap();
        }
    };
    story.sim.set_registry(Some(SCHEMA));
    offer(&mut story, 1, 2_500);
    story.sim.set_registry(None);
    offer(&mut story, 2, 10_000);
    assert_eq!(story.run(0.0, 5.0).output().rows.len(), 2);

    story.sim.set_registry(Some(SCHEMA));
    offer(&mut story, 2, 2_000);
    story.settle();
    story.run(0.0, 5.0);
    assert_eq!(finals(&story).values().map(|row| int(row, "seen")).sum::<i64>(), 14_500);
    assert!(story.output().dead_letters.is_empty());
}

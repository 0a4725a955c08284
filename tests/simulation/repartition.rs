//! A job that repartitions, through crashes, rebalances and bursts.

use std::collections::BTreeMap;

use dslash::grouping::Grouping;
use dslash::output::Destination;
use dslash::repartition;
use rand::RngExt;
use serde_json::Value;

use crate::story::{Story, TARGET, TUMBLING, seeds};

/// Returns whether anything was shed.
fn troubled(seed: u64, overload: &str) -> bool {
    println!("seed {seed}");
    let grouping = Grouping::NAMES[seed as usize % Grouping::NAMES.len()].0;
    let text = format!(
        "repartition = {{ key = 'k', grouping = '{grouping}', reorder = true }}
         runtime = {{ workers = 2, memory = '16MiB' }}
         output.partitions = 7
         {overload}"
    );
    let mut story = Story::of(&text, seed, TUMBLING, 1 + seed as usize % 5);
    story.sim.physics().commit_failures = story.random.random_range(0.0..0.1);
    for _ in 0..30 {
        let (load, time) =
            ([0.0, 0.3, 3.0][story.random.random_range(..3_usize)], story.random.random_range(0.01..0.6));
        story.run(load, time).mischief();
    }
    story.settle();

    let mut owed: BTreeMap<&[u8], i64> = BTreeMap::new();
    let (input, is_broken) = (story.input(), |value: &&Vec<u8>| value.starts_with(b"{\"cut"));
    let (broken, whole): (Vec<_>, Vec<_>) = input.values().flat_map(BTreeMap::values).partition(is_broken);
    whole.into_iter().for_each(|value| *owed.entry(value).or_default() += 1);
    for copy in story.sim.copies() {
        *owed.entry(&copy.value).or_default() -= 1;
        let key = serde_json::from_slice::<Value>(&copy.value).map(|record| record["k"].to_string());
        let home = key.ok().map(|key| repartition::hash(key.as_bytes()) as usize % 7);
        assert_eq!(copy.home, home.filter(|&home| home != copy.partition));
    }
    assert!(owed.values().all(|&count| count == 0));
    assert_eq!(story.written(Destination::DeadLetters).count(), broken.len());
    story.written(Destination::Ledger).any(|(_, range)| range["fate"] == "shed")
}

#[test]
fn each_record_is_copied_once() {
    assert!(!seeds().take(60).any(|seed| troubled(seed, "")));
}

#[test]
fn each_record_is_copied_once_though_bursts_are_shed() {
    assert!(seeds().take(60).filter(|&seed| troubled(seed, TARGET)).count() > 0);
}

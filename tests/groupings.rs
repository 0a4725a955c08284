//! The groupings on Zipf streams. `just reproduce groupings` runs the whole grid; these are its corners.

use dslash::grouping::Grouping::{self, DChoices, Key, Pkg, Shuffle, Spill, WChoices};
use dslash::grouping::Scheme;
use dslash::study::balance::{Senders, Stream};
use dslash::study::change::{self, Change};
use dslash::study::skew::{Grid, Setup};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn one_seed() -> Setup {
    Setup { seeds: 0..1, ..Setup::default() }
}

#[test]
fn balance_and_memory_agree_with_a_separate_model_of_the_paper() {
    for (workers, skew, pairs) in [
        (10, 1.2, [9_953, 59_669, 12_528, 14_256, 16_974]),
        (100, 0.8, [10_000, 415_547, 18_771, 19_531, 25_087]),
        (100, 1.2, [9_953, 159_834, 11_459, 17_109, 22_468]),
        (100, 2.0, [1_352, 13_708, 1_483, 2_156, 3_622]),
    ] {
        let cell = Grid::run(&one_seed(), &[workers], &[skew], false).0.remove(0);
        for (grouping, pairs) in [Key, Shuffle, Pkg, DChoices, WChoices].into_iter().zip(pairs) {
            assert!(cell.of(grouping).pairs.abs_diff(pairs) <= pairs / 4, "{grouping:?} in {cell:?}");
        }
        assert!(cell.of(DChoices).ratio <= 1.02 && cell.of(WChoices).ratio <= 1.002, "{cell:?}");
        assert_eq!([Key, Pkg].map(|grouping| cell.of(grouping).widest), [1, 2]);
    }
}

#[test]
fn a_change_of_hot_keys_is_followed_but_not_as_published() {
    let worst =
        |grouping, as_published, change| change::worst_window(&one_seed(), Scheme { grouping, as_published }, change);
    for change in [Change::Rotation, Change::Jump] {
        assert!(worst(DChoices, false, change).ratio <= 1.7 && worst(DChoices, true, change).ratio > 2.0);
        assert!(worst(Spill, false, change).ratio <= 1.04);
    }
    assert!(worst(Spill, false, Change::None { skew: 1.2 }).split_keys <= 25);
}

#[test]
fn spill_balances_a_trickle_and_still_splits_few_keys() {
    let setup = Setup { records: 100_000, ..one_seed() };
    let (hashes, keys) = (&setup.hashes(0), &setup.ranks(1.2, 0));
    for batch in [1, 30, 1_000, 4_999] {
        let balance = Senders::new(Spill.into(), 1, 50, batch).send(Stream { hashes, keys });
        assert!(balance.ratio <= 1.05 && balance.split_keys <= 50, "{balance:?} in batches of {batch}");
    }
}

#[test]
fn null_keys_go_to_the_least_loaded() {
    for ((name, grouping), batch) in Grouping::NAMES.into_iter().flat_map(|it| [(it, 1), (it, 7), (it, 5_000)]) {
        let balance = Senders::new(grouping.into(), 1, 50, batch).send(Stream { hashes: &[None], keys: &[0; 5_000] });
        assert_eq!(balance.ratio, 1.0, "{name} in batches of {batch}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..ProptestConfig::with_cases(100) })]

    #[test]
    fn any_batches_are_routed_whole_and_a_first_key_goes_home(
        receivers in 1..12_usize,
        as_published: bool,
        first: u32,
        batches in prop::collection::vec(prop::collection::vec(prop::option::of(0..9_u32), 0..1_500), 1..5),
    ) {
        for (_, grouping) in Grouping::NAMES {
            let mut grouper = Scheme { grouping, as_published }.grouper(receivers);
            prop_assert!(grouper.route(&[Some(first)]) == [first % receivers as u32] || grouping == Shuffle);
            for batch in &batches {
                let routes = grouper.route(batch);
                prop_assert!(routes.len() == batch.len() && routes.iter().all(|&to| (to as usize) < receivers));
            }
        }
    }
}

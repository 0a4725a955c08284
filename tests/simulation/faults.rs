//! Break things, stop breaking them, then demand the answer of a recount.

use dslash::output::Destination;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::audit::{Rules, Summary};
use crate::story::{Story, TARGET, TUMBLING, seeds};

/// The seed picks the job, the load and the faults.
fn troubled(seed: u64, overload: &str) -> Summary {
    let sheds = !overload.is_empty();
    println!("seed {seed}");
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    let (every, lateness) = (*[200, 500, 1_000].choose(&mut random).unwrap(), random.random_range(0..600));
    let rules = Rules { key: "k", size: every * random.random_range(1..4), every, lateness, idles: random.random() };
    let (partitions, workers) = (random.random_range(1..6), random.random_range(1..5));
    let mut story = Story::new(seed, rules, partitions, workers, overload);
    // `unread` bounds only what is within `lateness` of its neighbours.
    story.disorder = if sheds { lateness } else { lateness + random.random_range(0..500) };
    story.sim.physics().commit_failures = random.random_range(0.0..0.1);
    for _ in 0..12 {
        let load = *[0.0, 0.05, 0.3, if sheds { 4.0 } else { 0.8 }].choose(&mut random).unwrap();
        for _ in 0..4 {
            story.run(load, random.random_range(0.01..0.6)).mischief();
        }
        // What retention deletes before a job's first commit was never the job's to lose.
        let partition = random.random_range(..partitions);
        let begun = || story.written(Destination::Ledger).any(|(_, row)| row["partition"] == partition);
        if sheds && seed % 2 == 1 && random.random_bool(0.1) && begun() {
            story.sim.expire(partition);
        }
    }
    story.finish()
}

#[test]
fn crashes_and_rebalances_lose_and_double_nothing() {
    let summaries: Vec<_> = seeds().map(|seed| troubled(seed, "")).collect();
    assert!(
        summaries
            .iter()
            .all(|summary| summary.shed + summary.lost == 0 && summary.inexact_rows + summary.open_rows == 0)
    );
    assert!(summaries.iter().any(|summary| summary.counted > 0 && summary.late > 0 && summary.rejected > 0));
}

#[test]
fn crashes_in_bursts_and_in_backfill_leave_every_row_exact_unless_retention_came_first() {
    let control = |seed| ["deadline", "deadline", "deadline", "psd", "ps"][seed as usize % 5];
    let run = |seed| troubled(seed, &format!("{TARGET}\ncontrol = '{}'", control(seed)));
    let summaries: Vec<_> = seeds().map(run).collect();
    for summary in &summaries {
        assert_eq!((summary.backfilled + summary.expired, summary.open_rows), (summary.shed, 0), "{summary:?}");
        assert!(summary.inexact_rows == 0 || summary.expired + summary.lost > 0, "{summary:?}");
    }
    assert!(summaries.iter().any(|summary| summary.estimates > 0 && summary.inexact_rows == 0));
    assert!(summaries.iter().any(|summary| summary.expired > 0 && summary.lost > 0 && summary.inexact_rows > 0));
}

#[test]
fn crashes_while_shed_input_is_given_up_account_for_every_offset() {
    let giving_up = |seed| ["backfill = false", "max_debt = '1s'", "max_debt = '0s'"][seed as usize % 3];
    let summaries: Vec<_> = seeds().map(|seed| troubled(seed, &format!("{TARGET}\n{}", giving_up(seed)))).collect();
    assert!(summaries.iter().all(|summary| summary.open_rows == 0));
    assert!(summaries.iter().any(|summary| summary.shed > summary.backfilled + summary.expired));
    assert!(summaries.iter().any(|summary| summary.expired > 0 && summary.backfilled > 0));
}

#[test]
fn idleness_closes_the_last_window_with_data_and_no_later_one() {
    let mut story = Story::new(9, Rules { idles: true, ..TUMBLING }, 3, 2, "");
    story.busy = 2;
    story.sim.start_instance();
    story.run(0.1, 2.5).run(0.0, 30.0);
    // A replay that resumes half a minute later, just past the last window, is not late.
    story.produce(0, story.sim.now().wall - 29_500);
    let summary = story.finish();
    assert_eq!((summary.counted, summary.late), (501, 0));
}

#[test]
fn a_seed_replays_exactly() {
    let run = || {
        let mut story = Story::new(10, TUMBLING, 4, 2, TARGET);
        (0..10).for_each(|_| story.run(3.0, 0.4).mischief());
        story.sim.output().iter().map(|(wall, message)| (*wall, message.value.clone())).collect::<Vec<_>>()
    };
    let first = run();
    assert!(!first.is_empty() && first == run());
}

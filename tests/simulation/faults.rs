//! Break things, stop breaking them, then demand the answer of a recount.

use std::panic::catch_unwind;

use dslash::sim::Flaw;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::story::{Story, TARGET, TUMBLING, seeds};
use testkit::audit::{KEEP, Rules, Summary};

/// What a job does about a burst.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    FallsBehind,
    Backfills,
    /// It would backfill, but `max_debt` comes first.
    Expires,
    /// It backfills only what it finds waiting at assignment.
    GivesUp,
}

fn job(seed: u64, random: &mut Xoshiro256PlusPlus) -> (Kind, Story) {
    let mut pick = |options: &[&'static str]| *options.choose(random).unwrap();
    let kind = [Kind::FallsBehind, Kind::Backfills, Kind::GivesUp][seed as usize % 3];
    let overload = match kind {
        Kind::FallsBehind => String::new(),
        Kind::Backfills => {
            format!("{TARGET}\ncontrol = '{}'", pick(&["deadline", "deadline", "deadline", "psd", "ps"]))
        }
        Kind::Expires | Kind::GivesUp => {
            format!("{TARGET}\n{}", pick(&["backfill = false", "max_debt = '1s'", "max_debt = '0s'"]))
        }
    };
    let kind = if overload.contains("max_debt") { Kind::Expires } else { kind };
    let keeps = kind != Kind::FallsBehind && seed % 5 < 2;
    let overload = if keeps { format!("{overload}\n{KEEP}") } else { overload };
    let more = format!(
        "runtime.snapshot_after = '{}'\nruntime.transaction_rows = {}\nruntime.merge_partitions = {}\n\
         runtime.state_memory = '{}'\n{overload}",
        pick(&["1KiB", "4KiB", "8MiB"]),
        pick(&["2", "10", "100000"]),
        pick(&["1", "2", "3"]),
        pick(&["1KiB", "4KiB", "1GiB"]),
    );
    let (every, lateness) = (*[200, 500, 1_000, 4_000].choose(random).unwrap(), random.random_range(0..600));
    let hops = *[1, 2, 3, if every < 1_000 { 12 } else { 1 }].choose(random).unwrap();
    let rules = Rules { key: "k", size: every * hops, every, lateness, idles: random.random() };
    let more = if rules.idles && random.random_bool(0.3) { format!("window.max_wait = '1s'\n{more}") } else { more };
    let mut story = Story::new(seed, rules, random.random_range(1..6), random.random_range(1..5), &more);
    // `unread` bounds only what is within `lateness` of its neighbours.
    story.disorder = lateness + if kind == Kind::FallsBehind { random.random_range(0..500) } else { 0 };
    story.keys = *[0, 0, 12].choose(random).unwrap();
    story.sim.physics().commit_failures = random.random_range(0.0..0.1);
    story.sim.overfill(*[0.0, 0.5].choose(random).unwrap());
    story.sim.set_batch_width([1, 3, 16, 150][seed as usize / 6 % 4]);
    story.rare = if keeps { [0.002, 0.05, 0.6][seed as usize / 5 % 3] } else { 0.0 };
    story.sim.set_scan_cost([0.002, 0.3][seed as usize / 15 % 2]);
    (kind, story)
}

/// The seed picks the job, the load and the faults. It panics unless the outcome is right.
/// It returns the warnings and the causes of pauses too.
fn troubled(seed: u64, flaw: Option<Flaw>) -> (Kind, Summary, Vec<String>) {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    let (kind, mut story) = job(seed, &mut random);
    flaw.into_iter().for_each(|flaw| story.sim.break_rule(flaw));
    let sheds = kind != Kind::FallsBehind;
    for _ in 0..12 {
        let load = *[0.0, 0.05, 0.3, if sheds { 4.0 } else { 0.8 }].choose(&mut random).unwrap();
        let mut partition = 0;
        story.sim.set_quota(random.random_bool(0.15).then(|| random.random_range(2e3..50e3)));
        if random.random_bool(0.05) {
            story.spoilt = Some((random.random_range(..story.sim.partitions()), !sheds));
        }
        for _ in 0..4 {
            story.run(load, random.random_range(0.01..0.6)).mischief();
            partition = random.random_range(..story.sim.partitions());
            if !sheds {
                story.produce(partition, story.sim.now().wall - random.random_range(0..4_000));
            }
        }
        if sheds && seed % 2 == 1 && random.random_bool(0.1) {
            story.sim.expire(partition);
        }
    }
    let summary = story.finish();
    let Summary { shed, lost, backfilled, expired, inexact_rows, open_rows, skipped, .. } = summary;
    // What retention deletes before a job's first commit is not in the ledger, and is lacking all the same.
    let lost = lost + skipped;
    let is_right = match kind {
        Kind::FallsBehind => shed + lost == 0 && inexact_rows == 0,
        Kind::Backfills | Kind::Expires => backfilled + expired == shed && (inexact_rows == 0 || expired + lost > 0),
        Kind::GivesUp => (expired == 0 || seed % 2 == 1) && (inexact_rows == 0 || shed - backfilled + lost > 0),
    };
    assert!(is_right && open_rows == 0, "{kind:?}: {summary:?}");
    (kind, summary, [story.sim.take_warnings(), story.pauses].concat())
}

#[test]
fn every_seed_ends_equal_to_a_recount() {
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let run = |first| {
        Vec::from_iter(
            seeds().skip(first).step_by(threads).map(|seed| catch_unwind(|| troubled(seed, None)).or(Err(seed))),
        )
    };
    let results: Vec<_> = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..threads).map(|first| scope.spawn(move || run(first))).collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    let failed: Vec<_> = results.iter().filter_map(|result| result.as_ref().err()).collect();
    assert!(failed.is_empty(), "these seeds fail: {failed:?}");

    // A single seed, replayed, need not come to everything.
    let reached = |kind, what: fn(&Summary) -> bool| {
        results.len() < 100 || results.iter().flatten().any(|(of, summary, _)| *of == kind && what(summary))
    };
    assert!(reached(Kind::FallsBehind, |it| it.counted > 0 && it.late > 0 && it.rejected > 0));
    assert!(reached(Kind::Backfills, |it| it.estimates > 0 && it.inexact_rows == 0));
    assert!(reached(Kind::Backfills, |it| it.expired > 0 && it.lost > 0 && it.inexact_rows > 0));
    assert!(reached(Kind::GivesUp, |it| it.shed > it.backfilled + it.expired));
    assert!(reached(Kind::Expires, |it| it.expired > 0 && it.backfilled > 0));
    assert!([Kind::Backfills, Kind::GivesUp, Kind::Expires].into_iter().all(|kind| reached(kind, |it| it.kept > 0)));
    for words in ["no time to scan", "is not as it was written", "cannot read a file", "cannot write to"] {
        assert!(
            results.len() < 100 || results.iter().flatten().flat_map(|it| &it.2).any(|it| it.contains(words)),
            "{words}"
        );
    }
}

#[test]
fn each_broken_rule_is_caught_for_its_own_reason_by_a_seed_that_passes_without_it() {
    for flaw in Flaw::ALL {
        // Any other panic, such as one in the code that breaks the rule, does not count.
        let symptom = match flaw {
            Flaw::IdleFlag | Flaw::PromiseNotInherited | Flaw::PromiseFromQueued => "the true count is",
            Flaw::CommitReadPosition => "RangesApart",
            Flaw::NoMark => "} follows {",
        };
        let shows = |&seed: &u64| {
            let panic = catch_unwind(|| troubled(seed, Some(flaw))).err();
            panic.and_then(|panic| panic.downcast::<String>().ok()).is_some_and(|message| message.contains(symptom))
        };
        let seed = (0..180).step_by(3).find(shows);
        troubled(seed.unwrap_or_else(|| panic!("no seed shows `{symptom}` for {flaw:?}")), None);
    }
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

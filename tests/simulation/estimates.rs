//! Whether intervals hold the truth, and whether `overload.keep` misses anything. `just reproduce` has many more seeds.

use dslash::output::Destination;
use dslash::study::control::timeline;
use serde_json::Value;

use crate::story::{Story, TARGET, TUMBLING};
use testkit::audit::{self, int};
use testkit::estimates::{Burst, KEEP, Score, Traffic};

fn score(traffic: Traffic, load: f64, seeds: u64) -> Score {
    let mut score = Score::default();
    (0..seeds)
        .for_each(|seed| _ = Burst { traffic, capacity: 4_000.0, load, seconds: 25 }.simulate(seed, "", &mut score));
    score
}

#[test]
fn on_even_traffic_each_kind_of_interval_is_true_and_a_counts_is_tight() {
    let score = score(Traffic::Even, 5.0, 3);
    assert!(score.coverage().iter().all(|share| (0.92..0.99).contains(share)), "{:?}", score.coverage());
    assert!(score.with_interval() >= 0.9 && score.width() <= 1.5, "{score:?}");
}

#[test]
fn intervals_hold_with_heavy_tails_and_with_flushes() {
    for (traffic, seeds) in [(Traffic::HeavyTails, 2), (Traffic::Flushes, 8)] {
        let score = score(traffic, 10.0, seeds);
        assert!(score.coverage().iter().all(|&share| share >= 0.9), "{traffic:?}: {:?}", score.coverage());
        assert!(score.with_interval() >= 0.9, "{traffic:?}: {score:?}");
    }
}

#[test]
fn each_kept_record_is_in_its_windows_first_row_and_on_time() {
    for (traffic, load) in [(Traffic::Even, 10.0), (Traffic::Even, 50.0), (Traffic::Flushes, 10.0)] {
        let ([mut kept, mut plain], burst) =
            ([Score::default(); 2], Burst { traffic, capacity: 4_000.0, load, seconds: 15 });
        let figures = timeline(&burst.simulate(1, KEEP, &mut kept)).figures(1.0, |_| burst.capacity);
        burst.simulate(1, "", &mut plain);
        assert!(
            kept.fatal > 20 && (kept.fatal_wrong, kept.unscanned) == (0, 0) && plain.fatal_wrong > 5,
            "{kept:?} {plain:?}"
        );
        assert!(figures.p99 <= 1_000 && (traffic == Traffic::Flushes || figures.delay_p99 <= 1_000), "{figures:?}");
    }
}

fn keeping(rare: f64, scan_cost: f64) -> Story {
    let mut story = Story::new(1, TUMBLING, 4, 2, &format!("{TARGET}\n{}", audit::KEEP));
    story.rare = rare;
    story.sim.set_scan_cost(scan_cost);
    story.run(0.1, 1.0);
    story
}

#[test]
fn when_scans_fall_behind_the_target_wins_and_rows_ledger_and_log_say_so() {
    // Scanning is slow, or nearly everything matches.
    for mut story in [keeping(0.001, 0.3), keeping(0.9, 0.002)] {
        story.run(10.0, 5.0).run(0.1, 2.0).held_the_target();
        let says = |to, field: &str| story.written(to).any(|(_, row)| row[field].as_i64().is_some_and(|it| it > 0));
        assert!(
            says(Destination::Rows, "unscanned")
                && says(Destination::Ledger, "unscanned")
                && says(Destination::Ledger, "kept")
        );
        assert!(story.sim.take_warnings().iter().any(|warning| warning.contains("no time to scan")));
        let summary = story.finish();
        assert!(summary.kept > 0 && summary.backfilled == summary.shed && summary.inexact_rows == 0, "{summary:?}");
    }
}

#[test]
fn the_backlog_of_a_stall_is_scanned_though_it_is_late_if_that_is_quick() {
    let mut story = keeping(0.001, 0.0005);
    story.run(5.0, 2.0).sim.stall(0, 1.5);
    let ledger = story.run(5.0, 4.0).output().ledger;
    let long = |row: &&Value| row["fate"] == "shed" && int(row, "to") - int(row, "from") > 3_000;
    assert_eq!(Vec::from_iter(ledger.iter().filter(long).map(|row| &row["scanned"])), [true; 4]);
}

//! Debts: how they are repaid, how they expire, and backlogs.

use std::collections::BTreeMap;

use dslash::output::Destination;
use serde_json::Value;

use crate::story::{CAPACITY, Story, TARGET, TUMBLING};
use testkit::audit::{Rules, int, millis};

fn rows(story: &Story) -> Vec<(i64, Value)> {
    story.written(Destination::Rows).collect()
}

#[test]
fn debts_are_repaid_from_spare_capacity_and_live_input_stays_on_time() {
    let mut story = Story::new(1, TUMBLING, 4, 2, TARGET);
    story.run(0.1, 1.0).run(5.0, 4.0).run(0.5, 20.0);
    let ledger = story.output().ledger;
    let repaid: i64 = ledger.iter().filter(|row| row["fate"] == "backfilled").map(|row| int(row, "counted")).sum();
    assert!(story.sim.debts() > 0 && repaid as f64 > 0.85 * 0.5 * CAPACITY * 20.0, "{repaid}");
    assert!(story.sim.reports().previews > 0);
    // The windows after the burst are owed nothing, and do not wait for those of the burst.
    let (_, newest) = rows(&story).into_iter().max_by_key(|(_, row)| millis(row, "window_end")).unwrap();
    assert!(newest["final"] == true && newest["revision"] == 1, "{newest}");
    let summary = story.run(0.5, 20.0).held_the_target().finish();
    assert!(summary.estimates > 0 && summary.backfilled == summary.shed, "{summary:?}");
    assert_eq!((summary.inexact_rows, summary.open_rows), (0, 0));
}

#[test]
fn a_long_window_that_is_repaid_before_it_closes_gets_one_exact_row() {
    let mut story = Story::new(2, Rules { size: 20_000, every: 20_000, ..TUMBLING }, 4, 2, TARGET);
    let summary = story.run(0.1, 1.0).run(4.0, 2.0).run(0.1, 18.0).finish();
    assert!(summary.backfilled > 0 && summary.estimates == 0, "{summary:?}");
}

#[test]
fn endless_overload_keeps_its_debts_bounded_and_its_estimates_when_they_expire() {
    let mut story = Story::new(3, TUMBLING, 4, 2, &format!("{TARGET}\nmax_debt = '3s'"));
    let early = story.run(0.1, 1.0).run(3.0, 8.0).sim.debts();
    let late = story.run(3.0, 16.0).held_the_target().sim.debts();
    assert!(early > 0 && late < early * 3 / 2, "{early} debts, and then {late}");
    let rows = rows(&story);
    let expired: Vec<_> = rows.iter().filter(|(_, row)| row["final"] == true && row["exact"] == false).collect();
    let sum = |field: fn(&Value) -> i64| expired.iter().map(|(_, row)| field(row)).sum::<i64>() as f64;
    let weight = sum(|row| int(&row["values"], "count")) / sum(|row| int(row, "seen"));
    assert!(expired.len() > 90 && (2.7..3.3).contains(&weight), "{} rows, scaled by {weight}", expired.len());
    assert!(story.finish().expired > 0);
}

#[test]
fn a_long_burst_whose_debts_all_expire_at_once_gives_them_up_in_several_transactions() {
    let mut story = Story::new(6, TUMBLING, 32, 2, TARGET);
    let debts = story.run(0.1, 1.0).run(3.0, 22.0).sim.debts();
    story.sim.crash(0);
    (0..32).for_each(|partition| story.sim.expire(partition));
    let summary = story.finish();
    let mut sizes = BTreeMap::<i64, usize>::new();
    let expired = story.written(Destination::Ledger).filter(|(_, row)| row["fate"] == "expired");
    expired.for_each(|(wall, _)| *sizes.entry(wall).or_default() += 1);
    assert!(debts > 6_000 && sizes.values().all(|&size| size < 3_000), "{debts} debts expired as {sizes:?}");
    assert_eq!((summary.expired + summary.backfilled, summary.open_rows), (summary.shed, 0));
}

#[test]
fn more_bursts_in_debt_than_a_mark_can_list_still_end_exact() {
    let mut story = Story::new(4, Rules { size: 50, every: 50, ..TUMBLING }, 1, 2, TARGET);
    for _ in 0..80 {
        story.run(30.0, 0.05).run(0.5, 0.7);
    }
    assert!(rows(&story).iter().any(|(_, row)| row["exact"] == true && row["final"] == false));
    story.sim.crash(0);
    let summary = story.finish();
    assert_eq!((summary.inexact_rows, summary.open_rows), (0, 0));
}

/// A job that starts after this many seconds of input at capacity.
fn behind(seconds: f64, rules: Rules, overload: &str) -> Story {
    let mut story = Story::new(5, rules, 4, 2, &format!("{TARGET}\n{overload}"));
    story.sim.crash(0);
    story.disorder = rules.lateness;
    story.run(1.0, seconds).sim.start_instance();
    story
}

#[test]
fn a_backlog_that_fits_the_target_is_read_in_order() {
    assert_eq!(behind(0.25, TUMBLING, "").run(0.3, 5.0).finish().shed, 0);
}

#[test]
fn a_long_backlog_waits_for_fresh_windows_and_ends_exact_whatever_the_settings() {
    for overload in ["", "backfill = false", "max_debt = '1s'", "control = 'psd'"] {
        let mut story = behind(20.0, Rules { lateness: 300, size: 2_000, ..TUMBLING }, overload);
        let started = story.sim.now().wall;
        let rows = rows(story.run(0.2, 12.0));
        let finals = || rows.iter().filter(|(_, row)| row["final"] == true);
        let (at, fresh) = finals().find(|(_, row)| millis(row, "window_start") > started).unwrap();
        assert!(at - millis(fresh, "window_end") < 1_300 && story.sim.debts() > 0, "{overload}: {fresh} at {at}");
        // The backlog's windows go final as it is read, and are not all kept until its end.
        assert!(finals().filter(|(_, row)| millis(row, "window_end") < started).count() > 20, "{overload}");
        let summary = story.finish();
        assert!(summary.backfilled > 35_000, "{overload}: {summary:?}");
        assert_eq!((summary.inexact_rows, summary.open_rows, summary.late), (0, 0, 0), "{overload}");
    }
}

#[test]
fn a_backlog_that_ends_in_a_straggler_is_still_counted() {
    let mut story = behind(5.0, TUMBLING, "");
    (0..4).for_each(|partition| story.produce(partition, story.sim.now().wall - 4_000));
    let summary = story.finish();
    assert_eq!((summary.counted, summary.late, summary.rejected), (10_000, 4, 0));
}

#[test]
fn a_backlog_is_repaid_even_under_endless_overload() {
    let mut story = behind(1.5, TUMBLING, "max_debt = '2s'");
    let started = story.sim.now().wall;
    let rows = rows(story.run(3.0, 25.0));
    assert!(story.figures().p99 <= 1_000);
    let finals: Vec<_> = rows.iter().map(|(_, row)| row).filter(|row| row["final"] == true).collect();
    assert!(finals.iter().all(|row| row["exact"] == true || millis(row, "window_end") > started - 1_000));
    assert!(finals.iter().any(|row| millis(row, "window_end") > started + 20_000));
}

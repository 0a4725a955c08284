//! What the controllers shed, and what they say of it.

use dslash::output::Destination;
use dslash::study::control::Setup;
use dslash::study::estimates::Study;
use dslash::study::loads::{Load, Shape};

use crate::story::{CAPACITY, Story, TARGET, TUMBLING};
use testkit::audit::int;

#[test]
fn the_target_holds_through_a_burst_and_the_pool_stays_busy() {
    for (seed, load) in [(1, 1.5), (2, 10.0), (3, 40.0)] {
        let mut story = Story::new(seed, TUMBLING, 4, 2, &format!("{TARGET}\nbackfill = false"));
        let summary = story.run(0.1, 2.0).run(load, 8.0).run(0.1, 3.0).held_the_target().finish();
        assert!(summary.shed > 0 && summary.counted as f64 >= 0.95 * CAPACITY * 8.5, "{load}: {summary:?}");
        assert!(summary.backfilled == 0 && summary.inexact_rows == summary.estimates, "{load}: {summary:?}");
    }
}

#[test]
fn the_target_holds_when_the_cost_of_a_record_doubles() {
    let mut story = Story::new(4, TUMBLING, 4, 2, TARGET);
    story.run(0.8, 4.0).sim.physics().record *= 2.0;
    assert!(story.run(0.8, 10.0).held_the_target().figures().dropped() > 0.2);
}

#[test]
fn with_control_off_or_pid_a_burst_is_late_and_exact() {
    for control in ["off", "pid"] {
        let mut story = Story::new(5, TUMBLING, 4, 2, &format!("{TARGET}\ncontrol = '{control}'"));
        let summary = story.run(0.1, 1.0).run(10.0, 2.0).finish();
        assert_eq!((summary.shed, summary.estimates), (0, 0));
        assert!((17_000..25_000).contains(&story.figures().p99), "{control}: {:?}", story.figures());
    }
}

#[test]
fn what_fits_is_delayed_and_not_shed() {
    let mut story = Story::new(6, TUMBLING, 4, 2, TARGET);
    story.run(0.8, 10.0).run(0.0, 120.0).run(0.8, 3.0).run(0.0, 1.0).run(5.0, 0.1).run(0.1, 2.0);
    assert_eq!(story.finish().shed, 0);
}

#[test]
fn after_a_silence_a_trickle_is_not_shed_and_a_burst_is_in_time_though_polls_had_become_rare() {
    let mut story = Story::new(6, TUMBLING, 4, 2, "[overload]\nlatency_target = '250ms'\nbackfill = false");
    // Each silence ends at another point between two polls.
    let silences = (0..10).map(|step| 3.0 + 0.023 * f64::from(step));
    silences.clone().for_each(|silence| _ = story.run(0.0, silence).run(0.5, 0.5));
    assert_eq!(story.finish().shed, 0);
    let mut story = Story::new(6, TUMBLING, 4, 2, "[overload]\nlatency_target = '250ms'\nbackfill = false");
    silences.for_each(|silence| _ = story.run(0.0, silence).run(10.0, 0.5).run(0.1, 0.3));
    assert!(story.figures().p99 <= 250 && story.finish().shed > 0, "{:?}", story.figures());
}

#[test]
fn a_producer_whose_clock_is_a_day_behind_causes_no_shedding() {
    let mut story = Story::new(7, TUMBLING, 4, 2, TARGET);
    story.skew = -86_400_000;
    assert_eq!(story.run(0.8, 10.0).finish().shed, 0);
}

#[test]
fn delaying_drops_less_and_deadline_keeps_the_most_on_time() {
    let setup =
        Setup { capacity: 500.0, target: 6.0, window: 1.0, batch_interval: None, seek: 0.02, commit: 0.015, seed: 1 };
    let load = Load::new(Shape::Alternating, 150.0, 1);
    let [ps, psd, deadline] =
        ["ps", "psd", "deadline"].map(|control| setup.run(control, &load).unwrap().figures(6.0, |_| 500.0));
    assert!(psd.dropped() < ps.dropped() && psd.p99 < 7_000, "{ps:?} {psd:?}");
    assert!(deadline.on_time > ps.on_time.max(psd.on_time) && deadline.goodput() > 0.9, "{deadline:?}");
}

#[test]
fn shadow_sheds_nothing_and_reports_about_what_would_have_been() {
    for control in ["deadline", "psd"] {
        let run = |shadow| {
            let mut story =
                Story::new(8, TUMBLING, 4, 2, &format!("{TARGET}\ncontrol = '{control}'\nshadow = {shadow}"));
            let shed = story.run(0.3, 3.0).run(3.0, 5.0).run(0.3, 5.0).finish().shed;
            (shed as f64, story.sim.reports().shadow_shed as f64)
        };
        let ((real, 0.0), (0.0, imagined)) = (run(false), run(true)) else { panic!("the wrong run has shed") };
        assert!((imagined / real - 1.0).abs() < 0.1, "{control}: {imagined} in shadow, and {real} for real");
    }
}

/// Two partitions each of `kept`, which is protected, and `other`.
fn protecting(kept: f64, other: f64) -> Story {
    let mut story =
        Story::new(9, TUMBLING, 4, 2, &format!("input.topics = ['kept', 'other']\n{TARGET}\nprotect = ['kept']"));
    story.weights = vec![kept, kept, other, other];
    story.run(0.1, 1.0).run(kept + other, 10.0);
    story
}

/// The offsets shed of a topic, and the greatest latency of those read.
fn fared(story: &Story, topic: &str) -> (i64, i64) {
    let ranges: Vec<_> = story.written(Destination::Ledger).filter(|(_, row)| row["topic"] == topic).collect();
    let of_fate = |fate| ranges.iter().map(|(_, range)| range).filter(move |range| range["fate"] == fate);
    let shed = of_fate("shed").map(|range| int(range, "to") - int(range, "from")).sum();
    (shed, of_fate("read").map(|range| int(range, "latency_ms")).max().unwrap())
}

#[test]
fn a_protected_topic_is_read_whole_and_on_time_while_the_rest_is_shed() {
    let story = protecting(0.7, 5.0);
    let (kept, other) = (fared(&story, "kept"), fared(&story, "other"));
    assert!(kept.0 == 0 && other.0 > 80_000 && kept.1.max(other.1) <= 1_000, "{kept:?} {other:?}");
    assert!(story.sim.reports().protected_lag_max < 1.0);
}

#[test]
fn protected_topics_beyond_capacity_run_late_and_their_windows_still_close() {
    let story = protecting(2.0, 2.0);
    let (shed, latency) = fared(&story, "kept");
    assert!(shed == 0 && (4_000..6_000).contains(&latency), "{shed} shed, {latency} ms");
    assert!(story.sim.reports().protected_lag_max > 4.0);
    assert!(story.written(Destination::Rows).count() >= 4 * 5);
}

#[test]
fn estimates_are_unbiased_and_their_intervals_cover_the_truth() {
    let Study { kinds: [steady, drifting, stormy, rare], pooled } = Study::run(50, 1);
    assert!(pooled.out_of_bounds == 0 && pooled.intervals == pooled.rows && pooled.coverage() >= 0.92, "{pooled:?}");
    assert!([steady, drifting, stormy].iter().all(|kind| kind.rows == 50 && kind.bias().abs() <= 0.02));
    assert!(steady.half_width() <= 0.1 && rare.rows > 30, "{steady:?} {rare:?}");
}

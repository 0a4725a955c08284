//! Windows close, or the job says what holds them; and a record that is late is told why.

use dslash::output::Destination;

use crate::story::{Story, TUMBLING};
use testkit::audit::Rules;

const IDLING: Rules = Rules { idles: true, ..TUMBLING };

fn rows(story: &Story) -> usize {
    story.written(Destination::Rows).count()
}

fn late_details(story: &Story) -> Vec<String> {
    let late = story.written(Destination::DeadLetters).filter(|(_, letter)| letter["reason"] == "late");
    late.map(|(_, letter)| letter["detail"].as_str().unwrap().to_owned()).collect()
}

/// Partition 0 is busy and on time. Partition 1 gets `each` ten times a second, for this many seconds.
fn beside_a_busy_one(story: &mut Story, seconds: usize, mut each: impl FnMut(&mut Story, i64)) {
    story.busy = 1;
    for _ in 0..seconds * 10 {
        let now = story.sim.now().wall;
        each(story, now);
        story.run(0.05, 0.1);
    }
}

#[test]
fn a_flood_of_bad_records_holds_no_window_whichever_instance_reads_it() {
    for instances in [1, 2] {
        let mut story = Story::new(1, IDLING, 2, 2, "");
        (1..instances).for_each(|_| story.sim.start_instance());
        beside_a_busy_one(&mut story, 6, |story, _| (0..150).for_each(|_| story.sim.produce(1, b"{}".into())));
        assert!(rows(&story) >= 10, "{}", rows(&story));
        assert_eq!(story.finish().late, 0);
    }
}

#[test]
fn a_partition_that_is_an_hour_behind_is_named_by_every_instance_until_max_wait_ends_the_wait() {
    let behind = |more| {
        let mut story = Story::new(2, IDLING, 3, 2, more);
        story.sim.start_instance();
        beside_a_busy_one(&mut story, 8, |story, now| story.produce(1, now - 3_600_000));
        let now = story.sim.now().wall;
        let is_recent = |row| testkit::audit::millis(&row, "window_end") > now - 3_000;
        let has_recent_rows = story.written(Destination::Rows).any(|(_, row)| is_recent(row));
        (has_recent_rows, story)
    };
    let (has_recent_rows, mut story) = behind("");
    assert_eq!((has_recent_rows, story.sim.holders(), late_details(&story)), (false, vec![Some(1); 2], vec![]));

    let (has_recent_rows, mut story) = behind("window.max_wait = '2m'");
    assert!(has_recent_rows && late_details(&story).iter().all(|detail| detail.contains("`window.max_wait`")));
    assert!(story.sim.take_warnings()[0].contains("`input` partition 1 trailed the others"));
    story.finish();
}

#[test]
fn max_wait_takes_nothing_from_a_partition_that_is_only_slow_to_be_read() {
    let mut story = Story::new(3, TUMBLING, 2, 2, "window.max_wait = '1s'");
    let start = story.sim.now().wall - 100_000;
    (0..2).for_each(|partition| story.produce(partition, start));
    story.run(0.0, 0.5);
    (0..100).for_each(|second| story.produce(0, start + second * 1_000));
    (0..10_000).for_each(|step| story.produce(1, start + step * 10));
    story.settle();
    assert_eq!(late_details(&story), [""; 0]);
}

#[test]
fn a_partition_with_a_steady_delay_gets_its_time_back_after_a_pause() {
    let mut story = Story::new(4, IDLING, 2, 2, "");
    let delayed = |story: &mut Story, now| story.produce(1, now - 3_000);
    beside_a_busy_one(&mut story, 5, delayed);
    beside_a_busy_one(&mut story, 2, |_, _| {});
    beside_a_busy_one(&mut story, 20, delayed);
    let late = late_details(&story);
    assert!(
        (10..40).contains(&late.len()) && late.iter().all(|detail| detail.contains("`window.idle_after`")),
        "{late:?}"
    );
    assert!(story.sim.take_warnings()[0].contains("`input` partition 1 had been quiet for `window.idle_after`"));
    story.finish();
}

#[test]
fn the_record_that_moved_time_ahead_is_named_even_by_the_next_owner() {
    let mut story = Story::new(5, TUMBLING, 1, 2, "");
    (0..100).for_each(|step| story.produce(0, 1_709_251_200_000 + step));
    story.run(0.0, 1.0).produce(0, 1_709_251_246_000);
    story.settle();
    story.sim.crash(0);
    (0..100).for_each(|step| story.produce(0, 1_709_251_201_000 + step));
    story.settle();
    let warnings = story.run(0.0, 0.1).sim.take_warnings();
    let cause = "100 records were late: the record of `input` partition 0 at offset 100 is dated 2024-03-01T00:00:46Z";
    assert!(warnings[0].starts_with(cause) && warnings[0].contains("`input.time.max_ahead`"), "{warnings:?}");
    assert!(late_details(&story).iter().all(|detail| detail.ends_with("which had closed")));
}

/// Runs under a quota until `is_done`, and returns the share of the quota that `bytes` were written at.
fn share_of_quota(
    story: &mut Story,
    quota: f64,
    is_done: impl Fn(&Story) -> bool,
    bytes: impl Fn(&Story) -> usize,
) -> f64 {
    story.sim.set_quota(Some(quota));
    story.sim.physics().record = 1e-5;
    let started = story.sim.now().steady;
    while !is_done(story.run(0.0, 1.0)) {
        assert!(story.sim.now().steady - started < 600.0, "it has stalled");
    }
    assert!(story.sim.take_warnings()[0].contains("producer quota"));
    bytes(story) as f64 / (story.sim.now().steady - started) / quota
}

#[test]
fn copies_go_on_at_most_of_a_quota() {
    for (quota, records) in [(200e3, 12_000), (20e3, 4_000)] {
        let mut story = Story::of("repartition = {}", 6, TUMBLING, 3);
        (0..records).for_each(|index| story.sim.produce(index % 3, vec![b'x'; 1_000]));
        let share = share_of_quota(&mut story, quota, |it| it.sim.copies().len() == records, |_| records * 1_000);
        assert!(share >= 0.6, "{share} of {quota}");
    }
}

#[test]
fn rows_go_on_at_most_of_a_quota() {
    let mut story = Story::new(7, TUMBLING, 1, 2, "");
    let now = story.sim.now().wall;
    (0..99_000).for_each(|key| story.sim.produce(0, format!(r#"{{"k":{key},"ts":{now}}}"#).into_bytes()));
    story.produce(0, now + 1_000);
    let sizes = |story: &Story| {
        let rows = story.sim.output().iter().filter(|(_, message)| message.to == Destination::Rows);
        Vec::from_iter(rows.map(|(_, row)| row.key.len() + row.value.len()))
    };
    let share = share_of_quota(&mut story, 200e3, |it| sizes(it).len() == 99_000, |it| sizes(it).iter().sum());
    assert!(share >= 0.6, "{share}");
}

#[test]
fn large_records_that_no_lane_has_asked_for_are_given_back_and_read_again() {
    let mut story = Story::new(8, TUMBLING, 3, 2, crate::story::TARGET);
    story.sim.crash(0);
    story.sim.overfill(1.0);
    let (start, padding) = (story.sim.now().wall - 10_000, "x".repeat(2_000));
    for step in 0..9_000 {
        let value = format!(r#"{{"k":0,"ts":{},"padding":"{padding}"}}"#, start + step);
        story.sim.produce(step as usize % 3, value.into_bytes());
    }
    let summary = story.finish();
    assert!(summary.counted == 9_000 && summary.backfilled > 5_000 && summary.inexact_rows == 0, "{summary:?}");
}

#[test]
fn an_instance_that_has_never_had_a_partition_names_the_holder_too() {
    let mut story = Story::new(1, TUMBLING, 1, 1, "");
    story.sim.start_instance();
    story.run(0.1, 1.5).run(0.0, 2.0);
    assert_eq!(story.sim.holders(), [Some(0); 2]);
}

//! State that is larger than its memory, disks that fail, snapshots in parts, and a merge stage that is the slower.

use dslash::output::Destination;
use dslash::parcel::Parcel;
use dslash::sim::DiskFault;

use crate::story::{Story, TARGET, TUMBLING};
use testkit::audit::{Rules, millis};

const MINUTE: Rules = Rules { size: 60_000, every: 60_000, ..TUMBLING };
const MEMORY: usize = 64 << 10;

/// 10 s into a minute's window, with about 9,500 groups. In memory they would take ten times the limit.
fn spilled(seed: u64) -> Story {
    let mut story = Story::new(seed, MINUTE, 2, 2, &format!("runtime.state_memory = {MEMORY}"));
    story.keys = 100_000;
    for _ in 0..1_000 {
        let (memory, _) = story.run(0.5, 0.01).sim.state_bytes(0);
        assert!(memory <= MEMORY, "{memory}");
    }
    assert!(story.sim.state_bytes(0).1 > 100_000);
    story
}

fn finish(mut story: Story, records: i64) -> Vec<String> {
    assert_eq!(story.finish().counted, records);
    story.sim.take_warnings()
}

#[test]
fn a_window_that_is_larger_than_the_memory_is_exact_and_leaves_no_file() {
    let mut story = spilled(1);
    assert_eq!(story.finish().counted, 10_000);
    assert_eq!((story.sim.state_bytes(0).1, story.sim.take_warnings()), (0, vec![]));
}

#[test]
fn files_that_are_lost_damaged_or_stale_cost_a_replay_and_a_warning() {
    for fault in [DiskFault::Wiped, DiskFault::Damaged, DiskFault::Stale] {
        let mut story = spilled(2);
        story.sim.spoil_disk(0, fault);
        let warnings = finish(story, 10_000);
        assert!(
            matches!(&warnings[..], [it] if it.contains("the model's disk") && it.contains("rebuilt")),
            "{warnings:?}"
        );
    }
}

#[test]
fn a_full_disk_pauses_the_job_until_there_is_room() {
    let mut story = spilled(3);
    story.sim.spoil_disk(0, DiskFault::Full);
    let (memory, _) = story.run(0.5, 55.0).sim.state_bytes(0);
    let pause = story.sim.pause(0).unwrap();
    assert!(pause.starts_with("cannot write to the model's disk") && memory < MEMORY + MEMORY / 4, "{pause}: {memory}");
    story.sim.spoil_disk(0, DiskFault::Freed);
    assert_eq!(story.run(0.0, 1.5).sim.pause(0), None);
    finish(story, 65_000);
}

#[test]
fn held_windows_go_to_the_disk_however_much_memory_is_free() {
    // With so low a limit, the emitted keys are kept too.
    let text = format!(
        "input.time.field = 'ts'\nwindow = {{ size = '1s', idle_after = 'off' }}\naggregate.group_by = ['k']\naggregate.max_groups = 5_000\n{TARGET}"
    );
    let mut story = Story::of(&text, 4, TUMBLING, 2);
    (story.keys, story.key_bytes) = (5_000, 100);
    let mut most =
        |seconds| (0..seconds * 10).map(|_| story.run(3.0, 0.1).sim.state_bytes(0)).reduce(|a, b| (a.0.max(b.0), b.1));
    let [(early, _), (late, disk)] = [most(10).unwrap(), most(30).unwrap()];
    assert!(late < early + early / 4 && disk > 5 * late as u64, "{early}, then {late} and {disk}");
    let summary = story.finish();
    assert!(summary.shed > 100_000 && summary.inexact_rows == 0, "{summary:?}");
}

#[test]
fn a_full_disk_only_gets_a_warning_while_held_windows_fit_in_memory() {
    let mut story = Story::new(9, TUMBLING, 2, 2, &format!("runtime.state_memory = '2MiB'\n{TARGET}"));
    story.keys = 5_000;
    story.sim.spoil_disk(0, DiskFault::Full);
    let warnings = story.run(3.0, 10.0).held_the_target().sim.take_warnings();
    assert!(
        matches!(&warnings[..], [it] if it.contains("the model's disk") && it.contains("stay in memory")),
        "{warnings:?}"
    );
    assert_eq!((story.sim.pause(0), story.finish().inexact_rows), (None, 0));
}

/// The bytes of the partials that are parts of snapshots, and of all others.
fn snapshots_and_partials(story: &Story) -> (usize, usize) {
    story.sim.partials().fold((0, 0), |(parts, others), it| match Parcel::decode(&it.value).unwrap().snapshot {
        Some(_) => (parts + it.value.len(), others),
        None => (parts, others + it.value.len()),
    })
}

#[test]
fn snapshots_cost_a_quarter_of_what_has_changed_at_most_and_nothing_if_keys_do_not_repeat() {
    let shares = [1_000, u32::MAX].map(|keys| {
        let mut story = Story::new(5, MINUTE, 2, 2, "runtime.snapshot_after = '8KiB'");
        (story.keys, story.key_bytes) = (keys, 50);
        let (parts, others) = snapshots_and_partials(story.run(0.5, 50.0));
        parts as f64 / others as f64
    });
    assert!((0.05..0.25).contains(&shares[0]) && shares[1] == 0.0, "{shares:?}");
}

#[test]
fn a_snapshot_that_takes_longer_than_a_transaction_may_holds_up_no_row() {
    // 3,000 keys of 500 bytes are 1.5 MB, which is half a minute of the quota.
    let text = "window.idle_after = 'off'\nruntime = { merge_partitions = 1, snapshot_after = '6MB' }
        query.long.sql = \"SELECT k, count(*) AS n FROM TUMBLE(input, ts, INTERVAL '5' MINUTE) GROUP BY window_start, k\"
        query.short.sql = \"SELECT count(*) AS n FROM TUMBLE(input, ts, INTERVAL '1' SECOND) GROUP BY window_start\"";
    let mut story = Story::of(text, 6, TUMBLING, 1);
    (story.keys, story.key_bytes) = (3_000, 500);
    while story.sim.replay_bytes() < 5_700_000 {
        story.run(0.5, 0.1);
    }
    story.run(0.01, 1.0).sim.set_quota(Some(50e3));
    let most = (0..1_500).map(|_| story.run(0.01, 0.1).sim.replay_bytes()).max().unwrap();
    assert!(most > 7_000_000 && story.sim.replay_bytes() < 4_000_000, "{most}, then {}", story.sim.replay_bytes());
    let delay = story.written(Destination::Rows).map(|(wall, row)| wall - millis(&row, "window_end")).max().unwrap();
    assert!(delay < 1_500, "{delay}");

    story.sim.crash(0);
    story.settle();
    let records = story.sim.input(0).len() as i64;
    story.run(0.0, 300.0 - story.sim.now().steady);
    story.produce(0, story.sim.now().wall + 1);
    let rows = story.final_rows(20.0);
    assert_eq!(
        rows.iter().filter(|row| row["query"] == "long").map(|row| row["seen"].as_i64().unwrap()).sum::<i64>(),
        records
    );
}

#[test]
fn a_merge_stage_that_is_the_slower_has_input_shed_and_the_target_covers_the_wait() {
    // The workers could make 5 MB of partials a second, and each of two instances folds 1 MB.
    let mut story = Story::new(7, TUMBLING, 2, 2, &TARGET.replace("1s", "2s"));
    story.sim.start_instance();
    (story.keys, story.key_bytes, story.sim.physics().record) = (u32::MAX, 1_000, 1e-5);
    story.sim.set_merge_speed(Some(1e6));
    // The queue must first be seen to stand.
    let settled = story.run(2.5, 8.0).sim.now().wall;
    story.run(2.5, 30.0);
    let rows = story.written(Destination::Rows).filter(|(_, row)| row["revision"] == 1);
    let delays =
        Vec::from_iter(rows.map(|(wall, row)| (millis(&row, "window_end"), wall - millis(&row, "window_end"))));
    let most = |from: i64| delays.iter().filter(|it| it.0 >= from).map(|it| it.1).max().unwrap();
    let sent: usize = story.sim.partials().map(|it| it.value.len()).sum();
    // The merge stages could have folded 76 MB.
    assert!(
        most(0) <= 6_000 && most(settled) <= 2_000 && sent > 57_000_000,
        "{} and {} ms, {sent} bytes",
        most(0),
        most(settled)
    );
    assert!(story.sim.take_warnings().iter().any(|it| it.contains("for the merge stage")));
    story.sim.set_merge_speed(None);
    let summary = story.finish();
    assert!(summary.shed > 50_000 && summary.inexact_rows == 0, "{summary:?}");
}

#[test]
fn with_no_target_the_backlog_stays_in_the_input() {
    let mut story = Story::new(8, TUMBLING, 2, 2, "");
    (story.keys, story.key_bytes, story.sim.physics().record) = (u32::MAX, 10_000, 1e-5);
    story.sim.set_merge_speed(Some(1e6));
    // This would be 200 MB of partials.
    let most = (0..200).map(|_| story.run(0.5, 0.1).sim.replay_bytes()).max().unwrap();
    assert!((60_000_000..140_000_000).contains(&most), "{most}");
    story.sim.set_merge_speed(None);
    assert_eq!(story.finish().counted, 20_000);
}

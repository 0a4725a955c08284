//! What keeps a takeover short and the merge stage small: snapshots, pages, and the limit on a lead.

use dslash::output::Destination;

use crate::story::{Story, TARGET, TUMBLING};
use testkit::audit::{Rules, int, millis};

const MINUTE: Rules = Rules { size: 60_000, every: 60_000, ..TUMBLING };

#[test]
fn a_long_window_leaves_little_to_replay() {
    let most_to_replay = |snapshot_after: &str| {
        let mut story = Story::new(1, MINUTE, 3, 2, &format!("runtime.snapshot_after = '{snapshot_after}'"));
        story.keys = 200;
        let most = (0..50).map(|_| story.run(0.25, 1.0).sim.replay_bytes()).max().unwrap();
        story.sim.crash(0);
        assert_eq!(story.finish().counted, 25_000);
        most
    };
    let (without, with) = (most_to_replay("1GiB"), most_to_replay("8KiB"));
    assert!(with < without / 10, "{with} and {without}");
}

#[test]
fn an_estimate_survives_in_a_snapshot() {
    let mut story =
        Story::new(2, MINUTE, 3, 2, &format!("runtime.snapshot_after = '1KiB'\n{TARGET}\nbackfill = false"));
    story.run(0.2, 1.0).run(48.0, 1.0).run(0.2, 50.0);
    // Nothing of the burst is left but what snapshots have carried on.
    assert!(story.sim.replay_bytes() < 60_000, "{}", story.sim.replay_bytes());
    story.sim.crash(0);
    assert!(story.finish().shed > 60_000);
    let rows = story.output().rows;
    assert!(rows.iter().all(|row| row["intervals"]["count"].is_array()));
    let estimate: i64 = rows.iter().map(|row| int(&row["values"], "count")).sum();
    assert!((estimate as f64 / 116_400.0 - 1.0).abs() < 0.02, "{estimate}");
}

#[test]
fn a_window_too_large_for_a_transaction_is_written_once_whatever_crashes_between_its_pages() {
    let mut story = Story::new(3, TUMBLING, 2, 2, "runtime.transaction_rows = 20");
    story.keys = 2_000;
    let (mut crashes, mut rows) = (0, 0);
    for _ in 0..4_000 {
        let written = story.run(0.25, 0.001).sim.output().iter().filter(|(_, it)| it.to == Destination::Rows).count();
        assert!(written - rows <= 2 * 20, "{} rows at once", written - rows);
        if written / 150 > rows / 150 {
            story.sim.crash(0);
            story.sim.start_instance();
            crashes += 1;
        }
        rows = written;
    }
    assert!(crashes >= 5 && story.finish().counted == 2_000, "{crashes}");
}

#[test]
fn sources_wait_for_one_that_is_far_behind() {
    let mut story = Story::new(4, TUMBLING, 2, 2, "");
    story.sim.physics().record = 2e-5;
    story.keys = 100_000;
    story.sim.start_instance();
    // Each instance gets 100 s of old input, of which the first has three times as much to read.
    let start = story.sim.now().wall - 200_000;
    for time in start..start + 100_000 {
        story.produce(1, time);
        (0..6).for_each(|_| story.sim.produce(0, format!(r#"{{"k":0,"ts":{time}}}"#).into_bytes()));
    }
    let mut lead = 0;
    while !story.run(0.0, 0.1).sim.is_settled() {
        let read = |partition| {
            let ranges = story.written(Destination::Ledger).filter(|(_, row)| row["partition"] == partition);
            ranges.last().map_or(0, |(_, row)| int(&row, "to"))
        };
        lead = lead.max(read(1) - read(0) / 6);
    }
    assert!((20_000..65_000).contains(&lead), "{lead} ms ahead");
    assert!(story.output().rows.iter().any(|row| millis(row, "window_end") > start + 90_000));
}

#[test]
fn a_block_whose_output_outgrows_its_share_is_mapped_in_parts_and_each_record_once() {
    // With 16 workers, a block may make 128 KiB: about 400 dead letters.
    let mut story = Story::new(5, TUMBLING, 2, 16, "");
    story.sim.physics().record = 1e-7;
    story.sim.set_batch_width(5_000);
    // These teach the stage that a record makes next to nothing, and so that blocks may be long.
    story.run(10.0, 1.0);
    for index in 0..20_000 {
        story.sim.produce(index % 2, b"{\"cut".to_vec());
        story.produce(index % 2, story.sim.now().wall);
    }
    story.run(0.0, 0.02).sim.crash(0);
    let summary = story.finish();
    assert_eq!((summary.counted, summary.rejected), (40_000, 20_000));
    let batches = story.written(Destination::DeadLetters).map(|(wall, _)| wall).collect::<Vec<_>>();
    // A batch has 512 KiB, and takes whole blocks.
    assert!(batches.chunk_by(|a, b| a == b).all(|batch| batch.len() < 3_000));
}

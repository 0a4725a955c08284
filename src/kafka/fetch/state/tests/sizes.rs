use bytes::Bytes;

use super::*;
use crate::record::batch::Header;

/// Batches of 32 KiB and one offset each, of a log that never ends.
fn backlog(from: Offset, bytes: usize) -> Answer {
    let header = |offset: Offset| Header::parse(plain([offset]).first_chunk().unwrap()).unwrap();
    let moved = |offset| RecordBatch::new(header(offset), Bytes::from_static(&[0; 32 << 10]), 0);
    answer(Offset::MAX, (from..).take(bytes.div_ceil(32 << 10)).map(moved).collect())
}

#[test]
fn partitions_that_were_served_go_to_the_back_so_that_one_with_a_large_batch_comes_first_in_turn() {
    let mut rig = Rig::new(&[0, 0, 0], &[]);
    rig.exchange(0, [(0, records(0..10)), (1, nothing()), (2, nothing())]);
    assert_eq!(asks(&rig.exchange(0, [(1, backlog(0, 1)), (2, nothing())])), [(1, 0), (2, 0), (0, 10)]);
    let fetch = rig.fetch(0);
    assert_eq!(asks(&fetch), [(2, 0), (0, 10), (1, 1)]);
    assert!(fetch.request.asks[2].max_bytes >= 4 * (32 << 10));
}

#[test]
fn all_brokers_are_asked_at_once_and_again_before_the_stage_takes_anything_until_the_queue_is_full() {
    let mut rig = Rig::new(&[0, 1], &[]);
    let [first, second] = [0, 1].map(|node| rig.fetch(node));
    assert_eq!(first.request.max_bytes + second.request.max_bytes, 512 << 10);
    rig.respond(&first, [(0, backlog(0, 256 << 10))]);
    rig.exchange(0, [(0, backlog(8, 256 << 10))]);
    assert!(rig.fetch_due(0).is_none());
    rig.state.take(0.0);
    assert!(rig.state.take_stir().is_some() && rig.fetch_due(0).is_some());
}

/// The share of a stage's appetite that it gets over 20 s, and the most that was queued or asked for in the last.
fn drain(brokers: NodeId, round_trip: Seconds, bytes_per_second: f64) -> (f64, usize) {
    let mut rig = Rig::new(&Vec::from_iter(0..brokers), &[]);
    let (mut sent, mut busy_until, mut taken, mut most) = (Vec::<(Seconds, Fetch)>::new(), 0.0, 0, 0);
    while rig.now < 20.0 {
        let now = rig.pass(0.000_5).now;
        for (_, fetch) in Vec::from_iter(sent.extract_if(.., |(due_at, _)| *due_at <= now)) {
            let ask = fetch.request.asks[0];
            let answers = [(ask.partition, backlog(ask.offset, ask.max_bytes.min(fetch.request.max_bytes)))].into();
            rig.state.handle_fetched(now, &fetch, Response { answers, ..Response::default() }, round_trip);
        }
        for node in 0..brokers {
            let is_free = sent.iter().all(|(_, fetch)| fetch.node != node);
            sent.extend(is_free.then(|| rig.fetch_due(node)).flatten().map(|fetch| (now + round_trip, fetch)));
        }
        let queued = rig.state.queue.bytes;
        let held = queued + sent.iter().map(|(_, fetch)| fetch.request.max_bytes).sum::<usize>();
        assert!(held <= 25 << 20);
        most = if now < 19.0 { 0 } else { most.max(held) };
        if busy_until <= now && !rig.state.take(now).is_empty() {
            taken += queued - rig.state.queue.bytes;
            busy_until = busy_until.max(now - 0.000_5) + (queued - rig.state.queue.bytes) as f64 / bytes_per_second;
        }
    }
    (taken as f64 / 20.0 / bytes_per_second, most)
}

#[test]
fn the_window_grows_until_the_round_trip_is_no_cap_and_stays_small_where_it_is_none() {
    for brokers in [1, 3] {
        let (share, most) = drain(brokers, 0.02, 200e6);
        assert!(share > 0.9 && most <= 25 << 20, "{share} in {most}");
        for (round_trip, bytes_per_second) in [(0.000_5, 100e6), (0.02, 1e6)] {
            let (share, most) = drain(brokers, round_trip, bytes_per_second);
            assert!(share > 0.95 && most <= 1_200 << 10, "{share} in {most}");
        }
        let (_, most) = drain(brokers, 0.2, 400e6);
        assert!((12 << 20..=25 << 20).contains(&most), "{most}");
    }
}

#[test]
fn a_short_run_is_fetched_with_little_else_and_more_comes_only_if_the_stage_stays() {
    let mut rig = Rig::new(&[0], &[]);
    let usual = rig.exchange(0, [(0, backlog(0, 1))]).request.asks[0].max_bytes;
    for from in [100, 200] {
        rig.state.expect(at(0), Some(from + 3));
        rig.state.steer(Steer::Fetch(at(0), from));
        let asked = rig.exchange(0, [(0, backlog(from, 5 * (32 << 10)))]).request.asks[0].max_bytes;
        assert!(asked / (32 << 10) == 5 && rig.fetch_due(0).is_none(), "{asked}");
    }
    assert_eq!(rig.pass(0.02).fetch(0).request.asks[0].max_bytes, usual);
}

#[test]
fn sizes_that_the_job_sets_are_kept() {
    let own = [("fetch.max.bytes", "70000"), ("fetch.message.max.bytes", "9000"), ("queued.min.messages", "10")];
    let mut rig = Rig::new(&[0], &own);
    let request = rig.exchange(0, [(0, records(0..10))]).request;
    assert!((request.max_bytes, request.asks[0].max_bytes) == (70_000, 9_000) && rig.fetch_due(0).is_none());
    let mut rig = Rig::new(&[0], &[("queued.max.messages.kbytes", "32")]);
    rig.exchange(0, [(0, backlog(0, 1))]);
    assert!(rig.fetch_due(0).is_none());
}

#[test]
fn a_fetch_is_parked_for_long_only_while_nothing_comes_and_no_seek_can() {
    let waits = |properties: &[(&str, &str)]| {
        let mut rig = Rig::new(&[0, 0], properties);
        let wait = |rig: &mut Rig, end, data| {
            let request = rig.exchange(0, [(0, answer(end, data)), (1, answer(0, Vec::new()))]).request;
            (request.wait.as_millis(), request.min_bytes)
        };
        let quiet = [wait(&mut rig, 0, vec![]), wait(&mut rig, 1, vec![open(&plain(0..1))]), wait(&mut rig, 1, vec![])];
        rig.state.steer(Steer::Pause(at(1)));
        (quiet, wait(&mut rig, 1, vec![]))
    };
    let usual = (20, 16 << 10);
    assert_eq!(waits(&[]), ([usual, (250, 1), usual], usual));
    assert_eq!(waits(&[("fetch.wait.max.ms", "20")]), ([usual; 3], usual));
}

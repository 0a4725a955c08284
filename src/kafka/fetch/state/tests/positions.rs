use super::*;

#[test]
fn a_fetch_has_the_leaders_epoch_and_that_of_the_last_batch_unless_a_seek_came_since() {
    let mut rig = Rig::new(&[0], &[]);
    let epochs = |fetch: Fetch| (fetch.request.asks[0].leader_epoch, fetch.request.asks[0].last_epoch);
    assert_eq!(epochs(rig.exchange(0, [(0, records(0..10))])), (5, -1));
    assert_eq!(epochs(rig.exchange(0, [(0, records(10..20))])), (5, 4));
    rig.state.steer(Steer::Fetch(at(0), 50));
    assert_eq!(epochs(rig.fetch(0)), (5, -1));
}

#[test]
fn a_response_from_before_a_seek_a_pause_or_a_release_is_discarded_and_so_is_the_queue() {
    for steers in [
        vec![Steer::Fetch(at(0), 50)],
        vec![Steer::Pause(at(0))],
        vec![Steer::Release(at(0))],
        vec![Steer::Release(at(0)), Steer::Fetch(at(0), 10)],
    ] {
        let mut rig = Rig::new(&[0, 0], &[]);
        rig.exchange(0, [(0, records(0..10))]);
        let fetch = rig.fetch(0);
        steers.into_iter().for_each(|steer| rig.state.steer(steer));
        rig.respond(&fetch, [(0, records(10..20)), (1, records(0..5))]);
        assert_eq!((rig.take(), rig.state.queue.bytes), (vec!["1: 0..5".into()], 0));
    }
}

#[test]
fn a_seek_within_what_is_queued_keeps_it_and_one_back_before_that_does_not() {
    let mut rig = Rig::new(&[0], &[]);
    rig.exchange(0, [(0, records(0..40))]);
    let fetch = rig.fetch(0);
    rig.state.steer(Steer::Fetch(at(0), 25));
    rig.respond(&fetch, [(0, records(40..50))]);
    assert_eq!(rig.take(), ["0: 25..40", "0: 40..50"]);
    rig.state.steer(Steer::Fetch(at(0), 45));
    assert_eq!(asks(&rig.fetch(0)), [(0, 45)]);
}

#[test]
fn caught_up_is_said_once_at_the_last_stable_offset_and_the_high_watermark_is_kept_beside_it() {
    let mut rig = Rig::new(&[0], &[]);
    rig.exchange(0, [(0, Answer { high_watermark: 130, ..records(0..90) })]);
    assert_eq!((rig.take(), rig.state.high_watermark(at(0))), (vec!["0: 0..90".into()], Some(130)));
    // The last ten offsets hold markers and aborted records.
    let batches = Batches { last: Some(Last { end: 100, leader_epoch: 4 }), ..Batches::default() };
    rig.exchange(0, [(0, Answer { batches, ..nothing() })]);
    assert_eq!(rig.take(), ["0: ends at 100"]);
    rig.exchange(0, [(0, nothing())]);
    assert_eq!(rig.take(), [""; 0]);

    // A session leaves out a partition that has not changed, even if the client has let go of it meanwhile.
    [Steer::Release(at(0)), Steer::Fetch(at(0), 100)].into_iter().for_each(|steer| rig.state.steer(steer));
    rig.exchange(0, []);
    assert_eq!(rig.take(), ["0: ends at 100"]);
}

#[test]
fn a_leader_that_lacks_the_offset_or_has_another_log_means_truncated_and_nothing_is_reset() {
    for answer in [error(1), Answer { diverges_at: Some(4), ..nothing() }] {
        let mut rig = Rig::new(&[0], &[]);
        rig.exchange(0, [(0, records(0..10))]);
        rig.exchange(0, [(0, answer)]);
        assert_eq!(rig.take(), ["0: 0..10", "truncated"]);
        assert!(rig.pass(60.0).fetch_due(0).is_none());
    }
}

#[test]
fn an_unknown_topic_id_calls_for_metadata_and_a_changed_one_is_a_new_log() {
    for code in [100, 103] {
        let mut rig = Rig::new(&[0], &[]);
        assert_eq!(rig.exchange(0, [(0, error(code))]).request.topics[0].id, 1);
        rig.pass(0.2).refresh(Ok(metadata(2, 0, &[1])));
        assert_eq!(rig.take(), ["truncated"]);
        rig.state.steer(Steer::Fetch(at(0), 0));
        let request = rig.fetch(1).request;
        assert_eq!((request.topics[0].id, request.asks[0].leader_epoch), (2, 0));
    }
}

/// A partition that has been sent from its leader, broker 0, to broker 1.
fn following() -> Rig {
    let mut rig = Rig::new(&[0], &[("client.rack", "east")]);
    assert_eq!(rig.exchange(0, [(0, Answer { replica: Some(1), ..nothing() })]).request.rack, "east");
    assert!(rig.fetch_due(0).is_none());
    rig
}

#[test]
fn the_replica_that_the_leader_prefers_is_read_for_five_minutes() {
    let mut rig = following();
    rig.pass(299.0).exchange(1, [(0, records(0..10))]);
    assert_eq!(rig.take(), ["0: 0..10"]);
    assert!(rig.pass(2.0).fetch_due(1).is_none());
    let fetch = rig.fetch(0);
    assert_eq!((asks(&fetch), &*fetch.request.rack), (vec![(0, 10)], "east"));
}

#[test]
fn whatever_goes_wrong_on_a_follower_is_put_to_the_leader_itself() {
    for answer in [Some(error(1)), Some(error(6)), Some(Answer { diverges_at: Some(0), ..nothing() }), None] {
        let mut rig = following();
        let fetch = rig.fetch(1);
        match answer {
            Some(answer) => rig.respond(&fetch, [(0, answer)]),
            None => rig.state.handle_failure(rig.now, &fetch, Failure::Retry("it is down".into())),
        }
        assert_eq!((rig.take(), rig.exchange(0, [(0, records(0..5))]).request.rack), (vec![], String::new()));
        assert_eq!(rig.pass(11.0).fetch(0).request.rack, "east");
    }
}

#[test]
fn librdkafka_takes_over_at_the_first_offsets_that_were_not_delivered() {
    let mut rig = Rig::new(&[0, 1, 1], &[]);
    rig.state.steer(Steer::Pause(at(2)));
    let (mut old, late) = (records(0..10), rig.fetch(1));
    old.batches.failure = Some(Failure::Unsupported("it is old".into()));
    rig.exchange(0, [(0, old)]);
    rig.respond(&late, [(1, records(0..7))]);
    assert!(rig.state.handover().is_none() && matches!(rig.state.next_fetch(0.0, 1), Next::End));
    assert_eq!(rig.take(), ["0: 0..10"]);
    assert_eq!(rig.state.handover(), Some(("of `logs` partition 0: it is old".into(), vec![(at(0), 10), (at(1), 0)])));
}

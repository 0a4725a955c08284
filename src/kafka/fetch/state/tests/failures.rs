use super::*;

fn down() -> Failure {
    Failure::Retry("it closed the connection".into())
}

#[test]
fn a_leader_error_backs_off_and_refreshes_and_an_older_epoch_is_never_adopted() {
    // Unknown partition, no leader, not the leader, storage, and a fenced epoch.
    for code in [3, 5, 6, 56, 74] {
        let mut rig = Rig::new(&[0, 0], &[]);
        rig.exchange(0, [(0, error(code)), (1, records(0..10))]);
        assert_eq!(asks(&rig.exchange(0, [(1, records(10..20))])), [(1, 10)]);
        rig.pass(0.11).refresh(Ok(metadata(1, 4, &[2, 0])));
        assert!(rig.fetch_due(2).is_none());
        rig.exchange(0, [(0, error(code)), (1, records(20..30))]);
        rig.pass(0.11).refresh(Ok(metadata(1, 6, &[1, 0])));
        let fetch = rig.exchange(1, [(0, records(0..3))]);
        assert_eq!((asks(&fetch), fetch.request.asks[0].leader_epoch), (vec![(0, 0)], 6));
        assert_eq!(rig.pass(5.0).take(), ["1: 0..10", "1: 10..20", "1: 20..30", "0: 0..3"]);
    }
}

#[test]
fn a_leader_that_has_yet_to_hear_of_its_epoch_is_just_asked_again() {
    let mut rig = Rig::new(&[0], &[]);
    rig.exchange(0, [(0, error(75))]);
    assert!(rig.fetch_due(0).is_none() && rig.pass(0.11).refresh_due().is_none() && rig.fetch_due(0).is_some());
}

#[test]
fn a_missing_acl_is_named_at_once_until_it_is_granted() {
    let said = ["not authorized: this user needs the ACL Read on topic `logs`"];
    let mut rig = Rig::new(&[0], &[]);
    rig.exchange(0, [(0, error(29))]);
    assert_eq!(rig.pass(0.2).take(), said);
    assert_eq!(rig.state.obstacle(), Some(Obstacle::Acl));
    rig.exchange(0, [(0, records(0..1))]);
    assert_eq!(rig.pass(0.2).state.obstacle(), None);

    // Without Describe, the metadata has no leader.
    let (mut rig, mut hidden) = (Rig::new(&[-1], &[]), metadata(0, 0, &[]));
    hidden.topics[0].error = Code::TOPIC_AUTHORIZATION_FAILED;
    rig.pass(0.2).refresh(Ok(hidden));
    assert_eq!(rig.pass(0.1).take(), said);
}

#[test]
fn a_closed_connection_is_opened_again_at_once_and_in_silence_and_an_outage_is_retried_and_named() {
    let mut rig = Rig::new(&[0], &[("reconnect.backoff.max.ms", "1000")]);
    let mut tries = Vec::new();
    for step in 0..500 {
        while let Some(fetch) = rig.fetch_due(0) {
            tries.push(step);
            rig.state.handle_failure(rig.now, &fetch, down());
        }
        assert!(step > 290 || rig.take().is_empty());
        rig.pass(0.010_001);
    }
    assert_eq!(tries, [0, 0, 10, 30, 70, 150, 250, 350, 450]);
    assert_eq!(rig.take(), ["cannot read `logs` partition 0: broker b0:9092: it closed the connection"]);
    assert_eq!((rig.state.obstacle(), rig.state.handover()), (Some(Obstacle::Broker), None));
    rig.pass(1.0).exchange(0, [(0, records(0..1))]);
    assert_eq!(rig.pass(0.1).state.obstacle(), None);
}

#[test]
fn when_no_known_broker_answers_the_bootstrap_servers_are_asked_again() {
    let mut rig = Rig::new(&[0], &[("topic.metadata.refresh.interval.ms", "10000")]);
    assert!(rig.pass(9.0).refresh_due().is_none());
    let hosts = [(); 5].map(|()| rig.pass(2.0).refresh(Err(down())));
    assert_eq!(hosts, ["seed", "b1", "b2", "seed", "b0"]);
}

#[test]
fn a_broker_that_does_not_answer_is_named_and_its_partitions_go_to_their_next_leader() {
    let mut rig = Rig::new(&[0], &[]);
    let frozen = rig.fetch(0);
    assert!(rig.pass(2.9).take().is_empty());
    assert_eq!(rig.pass(0.2).take(), ["cannot read `logs` partition 0: broker b0:9092 does not answer"]);
    rig.refresh(Ok(metadata(1, 6, &[1])));
    rig.exchange(1, [(0, records(0..10))]);
    rig.respond(&frozen, [(0, records(0..20))]);
    assert_eq!((rig.pass(1.0).take(), rig.state.obstacle()), (vec!["0: 0..10".into()], None));
}

#[test]
fn an_error_of_the_whole_response_is_a_failure_and_one_of_the_session_is_not() {
    for (code, obstacle) in [(70, None), (31, Some(Obstacle::Broker))] {
        let mut rig = Rig::new(&[0], &[]);
        let fetch = rig.fetch(0);
        rig.state.handle_fetched(0.0, &fetch, Response { error: Code(code), ..Response::default() }, 0.0);
        assert_eq!(rig.pass(4.0).state.obstacle(), obstacle);
        assert_eq!(asks(&rig.fetch(0)), [(0, 0)]);
    }
}

#[test]
fn a_throttled_broker_is_left_alone_and_its_empty_response_does_not_mean_caught_up() {
    let mut rig = Rig::new(&[0], &[]);
    rig.exchange(0, [(0, records(0..10))]);
    rig.state.steer(Steer::Fetch(at(0), 100));
    let (fetch, throttle) = (rig.fetch(0), Duration::from_secs(8));
    rig.state.handle_fetched(0.0, &fetch, Response { throttle, ..Response::default() }, 0.0);
    assert!(rig.pass(7.9).fetch_due(0).is_none() && rig.take().is_empty() && rig.pass(0.2).fetch_due(0).is_some());
    assert!(matches!(rig.state.take_throttled(), Some(Finding::Throttled { requests: 1, wait: 8.0 })));
}

#[test]
fn a_damaged_batch_is_named_and_fetched_again_and_never_skipped() {
    let (mut rig, mut damaged) = (Rig::new(&[0], &[]), records(0..10));
    damaged.batches.failure = Some(Failure::Retry("its checksum".into()));
    rig.exchange(0, [(0, damaged)]);
    assert!(rig.fetch_due(0).is_none());
    assert_eq!(rig.pass(0.11).take(), ["0: 0..10", "cannot read `logs` partition 0: its checksum"]);
    assert_eq!(asks(&rig.fetch(0)), [(0, 10)]);
}

#[test]
fn a_response_with_no_whole_batch_of_a_backlog_backs_off_and_is_named_if_it_lasts() {
    let mut rig = Rig::new(&[0], &[]);
    for _ in 0..30 {
        rig.exchange(0, [(0, nothing())]);
        assert!(rig.fetch_due(0).is_none());
        rig.pass(0.11);
    }
    assert_eq!(rig.take(), ["cannot read `logs` partition 0: its broker sends no whole batch at offset 0"]);
}

use kafka_protocol::messages::fetch_response::EpochEndOffset;
use kafka_protocol::messages::{FetchRequest, FetchResponse};

use super::*;
use crate::kafka::protocol::mock::*;
use crate::record::batch::samples::{offsets, plain};

fn broker(newest: i16, mut answer: impl FnMut() -> FetchResponse + Send + 'static) -> (Mock, Connection) {
    let mock = Mock::start(move |asked, _| match asked.key() {
        FETCH => asked.answer(&answer()),
        _ => asked.answer_versions(newest),
    });
    let connection = connector().connect(&mock.address).unwrap();
    (mock, connection)
}

#[test]
fn each_version_from_12_to_16_is_spoken_and_reads_only_what_is_committed() {
    for (newest, version) in [(12, 12), (13, 13), (14, 14), (15, 15), (16, 16), (18, 16)] {
        let (mock, mut connection) = broker(newest, || {
            let diverged =
                partition(1, &[]).with_diverging_epoch(EpochEndOffset::default().with_epoch(3).with_end_offset(40));
            let served = partition(0, &plain(5..8)).with_last_stable_offset(90).with_preferred_read_replica(2.into());
            fetched(vec![diverged, served, partition(2, &[]).with_error_code(6)]).with_throttle_time_ms(30)
        });
        let response = connection.fetch(&mut Session::default(), &request(&[5, 50, 0]), CHECKS).unwrap();
        let [first, second, third] = [0, 1, 2].map(|number| &response.answers[&at(number)]);
        assert_eq!(
            (first.high_watermark, first.last_stable, first.replica, first.diverges_at),
            (100, 90, Some(2), None)
        );
        assert_eq!((offsets(&first.batches.data), second.diverges_at, third.error), (vec![5, 6, 7], Some(40), Code(6)));
        assert_eq!(response.throttle, Duration::from_millis(30));

        let asked = &mock.asked(FETCH)[0];
        let sent: FetchRequest = asked.decode();
        assert_eq!((asked.version(), sent.isolation_level, *sent.replica_id, &*sent.rack_id), (version, 1, -1, "east"));
        assert_eq!((sent.max_wait_ms, sent.min_bytes, sent.max_bytes, sent.session_epoch), (20, 2, 1 << 20, -1));
        let (topic, ask) = (&sent.topics[0], &sent.topics[0].partitions[1]);
        assert!(if version > 12 { topic.topic_id.as_u128() == 1 } else { topic.topic == logs() });
        assert_eq!((ask.partition, ask.fetch_offset, ask.partition_max_bytes), (1, 50, 4_096));
        assert_eq!((ask.current_leader_epoch, ask.last_fetched_epoch), (7, 6));
    }
}

#[test]
fn a_topic_with_no_id_is_named_in_version_12_and_a_broker_without_that_is_left_to_librdkafka() {
    let (mock, mut connection) = broker(16, || fetched(vec![partition(0, &plain(0..1))]));
    let nameless = Request { topics: [Topic { name: "logs".into(), id: 0 }].into(), ..request(&[0]) };
    assert_eq!(connection.fetch(&mut Session::default(), &nameless, CHECKS).unwrap().answers.len(), 1);
    assert_eq!(mock.asked(FETCH)[0].version(), 12);

    let (_mock, mut old) = broker(11, FetchResponse::default);
    let failure = old.fetch(&mut Session::default(), &request(&[0]), CHECKS).unwrap_err();
    assert_eq!(failure, Failure::Unsupported("it has no Fetch request of version 12 to 16".into()));
}

#[test]
fn a_session_sends_only_changes_forgets_what_is_not_asked_for_and_starts_over_after_an_error() {
    let mut answers = [(0, 0), (9, 0), (9, 0), (9, 0), (0, 70), (5, 0), (5, 0)].into_iter();
    let (mock, mut connection) = broker(16, move || {
        let (id, error) = answers.next().unwrap();
        FetchResponse::default().with_session_id(id).with_error_code(error)
    });
    let mut session = Session::default();
    let mut send = |offsets: &[Offset]| {
        connection.fetch(&mut session, &request(offsets), CHECKS).unwrap();
        let sent: FetchRequest = mock.asked(FETCH)[0].decode();
        let changed: usize = sent.topics.iter().map(|topic| topic.partitions.len()).sum();
        let forgotten = sent.forgotten_topics_data.into_iter().flat_map(|topic| topic.partitions);
        (sent.session_id, sent.session_epoch, changed, Vec::from_iter(forgotten))
    };
    let mut offsets = [0; 20];
    // The first answer's id of 0 says that the broker has no room for a session.
    assert_eq!([send(&offsets), send(&offsets)], [(0, 0, 20, vec![]), (0, 0, 20, vec![])]);
    assert_eq!(send(&offsets), (9, 1, 0, vec![]));
    offsets[3] = 8;
    assert_eq!(send(&offsets[..18]), (9, 2, 1, vec![18, 19]));
    assert_eq!(send(&offsets[..19]), (9, 3, 1, vec![]));
    assert_eq!([send(&offsets), send(&offsets)], [(9, 0, 20, vec![]), (5, 1, 0, vec![])]);
}

#[test]
fn a_partition_that_was_not_asked_for_or_comes_twice_is_an_error() {
    for numbers in [[0, 1], [0, 0]] {
        let (_mock, mut connection) = broker(16, move || fetched(numbers.map(|it| partition(it, &[])).into()));
        let failure = connection.fetch(&mut Session::default(), &request(&[0]), CHECKS).unwrap_err();
        assert!(failure.to_string().ends_with("it has a partition that was not asked for"));
    }
}

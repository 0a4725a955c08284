use std::time::Instant;

use kafka_protocol::messages::metadata_response::{
    MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};
use kafka_protocol::messages::*;

use super::*;
use crate::kafka::protocol::metadata::{Leader, Metadata, TopicMetadata};
use crate::kafka::protocol::mock::*;

#[test]
fn a_broker_that_refuses_the_first_request_in_the_oldest_layout_is_asked_in_that() {
    let mock = Mock::start(|asked, _| match asked.version() {
        0 => asked.answer_versions(12),
        _ => asked.answer_in(0, &ApiVersionsResponse::default().with_error_code(35)),
    });
    connector().connect(&mock.address).unwrap();
    let asked = mock.asked(API_VERSIONS);
    assert_eq!(Vec::from_iter(asked.iter().map(Asked::version)), [3, 0]);
    assert_eq!(&*asked[0].decode::<ApiVersionsRequest>().client_software_name, "dslash");
    assert_eq!(asked[1].header.client_id.as_deref(), Some("tester"));
}

#[test]
fn metadata_is_read_in_both_versions_and_creates_no_topic() {
    for (fetch, version) in [(12, 11), (18, 12)] {
        let mock = Mock::start(move |asked, _| {
            let broker = MetadataResponseBroker::default().with_node_id(4.into()).with_host("b".into()).with_port(9);
            let partition = MetadataResponsePartition::default().with_partition_index(2).with_leader_id(4.into());
            let partition = partition.with_leader_epoch(8).with_replica_nodes(vec![4.into(), 5.into()]);
            let topic = MetadataResponseTopic::default().with_name(Some(logs())).with_partitions(vec![partition]);
            let topics = vec![topic.with_topic_id(uuid::Uuid::from_u128(77))];
            match asked.key() {
                METADATA => asked.answer(&MetadataResponse::default().with_brokers(vec![broker]).with_topics(topics)),
                _ => asked.answer_versions(fetch),
            }
        });
        let metadata = connector().connect(&mock.address).unwrap().metadata(&["logs".into()]).unwrap();
        let leaders = vec![(2, Leader { node: 4, epoch: 8 })];
        let topics = vec![TopicMetadata { error: Code::NONE, name: "logs".into(), id: 77, leaders }];
        assert_eq!(metadata, Metadata { brokers: vec![(4, Address { host: "b".into(), port: 9 })], topics });
        let asked = &mock.asked(METADATA)[0];
        let request: MetadataRequest = asked.decode();
        assert_eq!((asked.version(), request.allow_auto_topic_creation), (version, false));
        assert_eq!(request.topics.unwrap()[0].name, Some(logs()));
    }
}

/// A broker that knows one password, and lets a login last 100 s.
fn guarded() -> Mock {
    Mock::start(|asked, _| match asked.key() {
        17 if &*asked.decode::<SaslHandshakeRequest>().mechanism == "PLAIN" => {
            asked.answer(&SaslHandshakeResponse::default())
        }
        17 => asked.answer(&SaslHandshakeResponse::default().with_error_code(33)),
        36 if asked.decode::<SaslAuthenticateRequest>().auth_bytes == "\0me\0p\u{e4}ss" => {
            asked.answer(&SaslAuthenticateResponse::default().with_session_lifetime_ms(100_000))
        }
        36 => asked.answer(&SaslAuthenticateResponse::default().with_error_code(58)),
        _ => asked.answer_versions(16),
    })
}

fn log_in(mock: &Mock, mechanism: Mechanism, password: &str) -> Result<Connection, Failure> {
    let login = Some(Login { mechanism, user: "me".into(), password: password.into() });
    Connector { login, ..connector() }.connect(&mock.address)
}

#[test]
fn a_connection_is_replaced_before_its_login_expires_and_after_it_has_been_idle() {
    let (mock, before) = (guarded(), Instant::now());
    let connection = log_in(&mock, Mechanism::Plain, "p\u{e4}ss").unwrap();
    assert!(connection.serves(&mock.address, before + Duration::from_secs(85)));
    assert!(!connection.serves(&mock.address, Instant::now() + Duration::from_secs(95)));
    assert!(!connection.serves(&Address { port: 1, ..mock.address.clone() }, before));

    let mut impatient = connector();
    impatient.socket.idle_max = Some(Duration::from_secs(200));
    let connection = impatient.connect(&mock.address).unwrap();
    assert!(connection.serves(&mock.address, before + Duration::from_secs(199)));
    assert!(!connection.serves(&mock.address, Instant::now() + Duration::from_secs(200)));
}

#[test]
fn a_refused_login_has_the_words_that_say_what_to_change() {
    let mock = guarded();
    for (mechanism, said) in [(Mechanism::Plain, "`sasl.password`"), (Mechanism::ScramSha256, "`sasl.mechanism`")] {
        let Err(Failure::Retry(cause)) = log_in(&mock, mechanism, "wrong") else { panic!("it is let in") };
        assert!(crate::kafka::access::refusal(&cause).is_some_and(|words| words.contains(said)), "{cause}");
    }
}

#[test]
fn a_response_that_is_too_long_cut_short_or_for_another_request_is_an_error_that_says_so() {
    let failure = |spoil: fn(&mut Vec<u8>)| {
        let mock = Mock::start(move |asked, _| {
            if asked.key() == API_VERSIONS {
                return asked.answer_versions(16);
            }
            let mut answer = asked.answer(&MetadataResponse::default());
            spoil(&mut answer);
            answer
        });
        connector().connect(&mock.address).unwrap().metadata(&[]).unwrap_err().to_string()
    };
    assert!(failure(|answer| answer[0] = 0x7f).contains("`receive.message.max.bytes` is 8388608. Raise that"));
    assert!(failure(|answer| answer[3] -= 4).contains("a length goes past its end"));
    assert!(failure(|answer| answer[7] += 1).contains("it is for another request"));
    assert!(failure(Vec::clear).contains("it closed the connection"));
    // An array of four billion brokers.
    assert!(failure(|answer| _ = answer.splice(13..18, [0xff, 0xff, 0xff, 0xff, 0x0f])).contains("goes past its end"));
}

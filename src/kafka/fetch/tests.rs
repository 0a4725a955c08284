//! Which client fetches, and the batch fetcher with its threads.

use kafka_protocol::messages::metadata_response::{
    MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};
use kafka_protocol::messages::{FetchRequest, MetadataResponse};
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::types::RDKafkaApiKey;

use super::*;
use crate::job::plan::Connection;
use crate::kafka::protocol::mock::{self, Mock};
use crate::kafka::protocol::{Family, Mechanism};
use crate::record::batch::samples::{offsets, plain};

const PACE: Pace =
    Pace { memory: Memory(256 << 20), wait: Duration::from_millis(20), gathers: false, has_buffer: false };

const FIRST: TopicPartition = TopicPartition { topic: 0, partition: 0 };

/// `properties` are `name=value`, with white space between.
fn settings(brokers: &str, properties: &str) -> Settings {
    let pairs = properties.split_whitespace().filter_map(|pair| pair.split_once('='));
    let properties = pairs.map(|(name, value)| (name.into(), value.into())).collect();
    Settings::new(&Connection { brokers: vec![brokers.into()], properties }).consumer("job")
}

fn config(properties: &str) -> std::result::Result<Config, String> {
    Config::new(settings("a", properties).properties(), PACE)
}

#[test]
fn properties_are_honoured_under_each_of_their_names_with_dslashs_defaults() {
    let Config { connector, checks, limits, .. } = config("").unwrap();
    assert!(connector.client_id == "dslash" && checks.verifies_crc && connector.socket.has_no_delay);
    assert_eq!((limits.refresh_every, limits.reconnect_backoff_max, checks.bytes_max), (10.0, 1.0, 100_000_000));

    let Config { bootstrap, connector, checks, limits } = config(
        "metadata.broker.list=b:1,SSL://[::1]:2,c client.id=me client.rack=r check.crcs=false \
         receive.message.max.bytes=2000000 fetch.min.bytes=5 fetch.wait.max.ms=700 fetch.error.backoff.ms=2000 \
         socket.timeout.ms=1000 socket.keepalive.enable=TRUE socket.receive.buffer.bytes=9 socket.send.buffer.bytes=0 \
         connections.max.idle.ms=5000 broker.address.family=v6 reconnect.backoff.ms=500 \
         security.protocol=SASL_SSL ssl.endpoint.identification.algorithm=none ssl.ca.location=probe \
         sasl.mechanisms=SCRAM-SHA-256 sasl.username=u sasl.password=p",
    )
    .unwrap();
    assert_eq!(Vec::from_iter(bootstrap.iter().map(ToString::to_string)), ["b:1", "[::1]:2", "c:9092"]);
    assert_eq!((&*connector.client_id, &*limits.rack, checks.verifies_crc), ("me", "r", false));
    assert_eq!((connector.bytes_max, limits.window_max, limits.min_bytes), (2_000_000, 1_000_000, 5));
    assert_eq!((limits.error_backoff, limits.backoff(0), limits.backoff(9)), (2.0, 0.5, 1.0));
    let socket = connector.socket;
    assert_eq!((socket.timeout.as_millis(), socket.idle_max), (1_700, Some(Duration::from_secs(5))));
    assert_eq!((socket.family, socket.receive_buffer, socket.send_buffer), (Family::V6, Some(9), None));
    assert!(socket.keeps_alive && !connector.tls.unwrap().verifies_host);
    assert!(
        connector
            .login
            .is_some_and(|it| (it.mechanism, &*it.user, &*it.password) == (Mechanism::ScramSha256, "u", "p"))
    );
    assert!(config("security.protocol=ssl").unwrap().connector.tls.unwrap().verifies_host);
}

#[test]
fn those_of_producers_and_groups_are_ignored_and_any_other_is_left_to_librdkafka_by_name() {
    let others = "linger.ms=5 compression.type=zstd transaction.timeout.ms=9000 session.timeout.ms=9000 acks=all";
    assert!(config(others).is_ok() && config("ssl.cipher.suites=x sasl.kerberos.principal=x").is_ok());
    for (properties, reason) in [
        ("debug=fetch", "`debug` is set"),
        ("security.protocol=ssl ssl.cipher.suites=x", "`ssl.cipher.suites` is set"),
        ("security.protocol=ssl ssl.keystore.password=secret", "`ssl.keystore.password` is set"),
        ("security.protocol=ssl ssl.ca.location=/", "`ssl.ca.location` is not a file"),
        ("security.protocol=sasl_plaintext sasl.mechanism=OAUTHBEARER", "of the value of `sasl.mechanism`"),
        ("security.protocol=sasl_plaintext", "`sasl.mechanism` is not set"),
    ] {
        assert_eq!(config(properties).err().as_deref(), Some(reason));
    }
}

/// The offsets from 3 to the end of the first partition of `logs`, and whether librdkafka was fetching by then.
fn read(settings: Settings) -> (Vec<Offset>, bool) {
    let (wake, woken) = crossbeam_channel::bounded(1);
    let mut fetcher = KafkaFetcher::new(settings, PACE, vec!["logs".into()], move || _ = wake.try_send(())).unwrap();
    fetcher.steer(Steer::Fetch(FIRST, 3)).unwrap();
    let (mut seen, mut has_ended) = (Vec::new(), false);
    // Only a failing test takes all of these turns.
    for _ in 0..1_200 {
        fetcher.serve();
        fetcher.poll(|delivery| match delivery {
            Delivery::Records(_, records) => seen.extend(offsets(records.as_slice())),
            Delivery::CaughtUp(..) => has_ended = true,
            other => panic!("{other:?}"),
        });
        if has_ended {
            return (seen, matches!(fetcher.client, Client::Messages(_)));
        }
        _ = woken.recv_timeout(Duration::from_millis(50));
    }
    panic!("only {seen:?} came");
}

#[test]
fn a_broker_that_hangs_up_on_every_other_fetch_is_read_to_its_end() {
    let mut fetches = 0;
    let mock = Mock::start(move |asked, port| match asked.key() {
        mock::METADATA => {
            let broker = MetadataResponseBroker::default().with_host("127.0.0.1".into()).with_port(port.into());
            let topic = MetadataResponseTopic::default().with_name(Some(mock::logs()));
            let topic = topic.with_partitions(vec![MetadataResponsePartition::default()]);
            asked.answer(&MetadataResponse::default().with_brokers(vec![broker]).with_topics(vec![topic]))
        }
        mock::FETCH => {
            fetches += 1;
            let from = asked.decode::<FetchRequest>().topics[0].partitions[0].fetch_offset / 10 * 10;
            let answer = || asked.answer(&mock::fetched(vec![mock::partition(0, &plain(from..100.min(from + 10)))]));
            if fetches % 2 == 0 { answer() } else { Vec::new() }
        }
        _ => asked.answer_versions(16),
    });
    assert_eq!(read(settings(&mock.address.to_string(), "")), (Vec::from_iter(3..100), false));
}

#[test]
fn librdkafka_fetches_if_it_is_told_to_or_if_a_property_or_the_broker_needs_it() {
    // Before any client, as `Settings::create` does, or this process may crash as it exits.
    openssl::init();
    let cluster = MockCluster::new(1).unwrap();
    cluster.create_topic("logs", 1, 1).unwrap();
    let brokers = cluster.bootstrap_servers();
    let producer: BaseProducer = rdkafka::ClientConfig::new().set("bootstrap.servers", &brokers).create().unwrap();
    (0..9).for_each(|_| producer.send(BaseRecord::<(), _>::to("logs").payload("x")).unwrap());
    producer.flush(Duration::from_secs(60)).unwrap();

    let (all, mut forced) = (Vec::from_iter(3..9), settings(&brokers, ""));
    forced.forces_librdkafka = true;
    assert_eq!(read(settings(&brokers, "")), (all.clone(), false));
    assert_eq!(read(forced), (all.clone(), true));
    assert_eq!(read(settings(&brokers, "log.thread.name=false")), (all.clone(), true));
    cluster.apiversion(RDKafkaApiKey::Fetch, Some(4), Some(11)).unwrap();
    assert_eq!(read(settings(&brokers, "")), (all, true));
}

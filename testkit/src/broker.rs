//! A real Kafka, and plain rdkafka clients that use it as a user's programs would.

use std::cell::Cell;
use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use futures_executor::block_on;
use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::OwnedMessage;
use rdkafka::types::RDKafkaErrorCode;
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

/// Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(90);

pub(super) const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/support/kafka.sh");

/// The script stops the broker when its standard input closes, which it does however this process ends.
static BROKER: LazyLock<(String, Option<Child>)> = LazyLock::new(|| {
    if let Ok(brokers) = std::env::var("DSLASH_TEST_BROKERS") {
        return (brokers, None);
    }
    let mut script = Command::new("bash")
        .arg(SCRIPT)
        .args(free_ports::<2>().map(|port| port.to_string()))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .expect("bash runs");
    let address = BufReader::new(script.stdout.take().unwrap()).lines().next().and_then(Result::ok);
    (address.expect("Kafka did not start: it needs Java 17 and Maven, or set DSLASH_TEST_BROKERS"), Some(script))
});

thread_local! {
    static OWN_BROKERS: Cell<Option<&'static str>> = const { Cell::new(None) };
}

pub fn brokers() -> &'static str {
    OWN_BROKERS.get().unwrap_or_else(|| &BROKER.0)
}

/// From now on, this thread uses these brokers in place of the shared one.
pub(super) fn switch_to(brokers: String) {
    OWN_BROKERS.set(Some(brokers.leak()));
}

pub(super) fn switch_back() {
    OWN_BROKERS.set(None);
}

/// One of Kafka's own Java tools.
pub fn tool(class: &str) -> Command {
    let mut command = Command::new("bash");
    command.args([SCRIPT, "tool", class]);
    command
}

pub fn free_ports<const N: usize>() -> [u16; N] {
    [(); N].map(|()| TcpListener::bind("127.0.0.1:0").unwrap()).map(|socket| socket.local_addr().unwrap().port())
}

pub fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

/// A name that no other test, and no earlier run, has put on the broker.
pub fn unique(name: &str) -> String {
    // Tests that waited for the broker together go on in the same microsecond.
    static COUNT: AtomicU32 = AtomicU32::new(0);
    format!("{name}-{:x}-{}", jiff::Timestamp::now().as_microsecond(), COUNT.fetch_add(1, Ordering::Relaxed))
}

#[track_caller]
pub fn wait_for<T>(what: &str, check: impl FnMut() -> Option<T>) -> T {
    wait_long_for(what, PATIENCE, check)
}

#[track_caller]
pub fn wait_long_for<T>(what: &str, patience: Duration, mut check: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(value) = check() {
            return value;
        }
        assert!(started.elapsed() < patience, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

pub fn config() -> ClientConfig {
    // Before any client, as dslash does, or a test that runs the library may crash as it exits.
    openssl::init();
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", brokers()).set("allow.auto.create.topics", "false");
    config
}

pub fn admin() -> AdminClient<DefaultClientContext> {
    config().create().unwrap()
}

pub fn partitions(topic: &str) -> i32 {
    let client: BaseConsumer = config().create().unwrap();
    client.fetch_metadata(Some(topic), PATIENCE).unwrap().topics()[0].partitions().len() as i32
}

pub fn create_topic(name: &str, count: i32, settings: &[(&str, &str)]) {
    create_replicated(name, count, TopicReplication::Fixed(-1), settings);
}

pub fn create_replicated(name: &str, count: i32, replicas: TopicReplication<'_>, settings: &[(&str, &str)]) {
    let topic = NewTopic::new(name, count, replicas);
    let topic = settings.iter().fold(topic, |topic, (key, value)| topic.set(key, value));
    // With ZooKeeper, a deleted topic keeps its name for a while after it has left the metadata.
    let create = || block_on(admin().create_topics([&topic], &AdminOptions::new())).unwrap().remove(0);
    let is_taken = |result: &Result<_, _>| matches!(result, Err((_, RDKafkaErrorCode::TopicAlreadyExists)));
    wait_for("the topic's name to be free", || Some(create()).filter(|result| !is_taken(result))).unwrap();
    wait_for("the topic", || (partitions(name) == count).then_some(()));
}

pub fn delete_topic(name: &str) {
    block_on(admin().delete_topics(&[name], &AdminOptions::new())).unwrap().remove(0).unwrap();
}

/// Deletes a topic, and creates it again with as many partitions.
pub fn recreate_topic(name: &str, settings: &[(&str, &str)]) {
    let count = partitions(name);
    delete_topic(name);
    create_topic(name, count, settings);
}

/// Deletes a partition's records before this offset.
pub fn delete_records(topic: &str, partition: i32, before: i64) {
    let mut list = TopicPartitionList::new();
    list.add_partition_offset(topic, partition, Offset::Offset(before)).unwrap();
    block_on(admin().delete_records(&list, &AdminOptions::new())).unwrap();
}

/// Deletes a group's offsets, as their expiry does.
pub fn delete_group(name: &str) {
    block_on(admin().delete_groups(&[name], &AdminOptions::new())).unwrap().remove(0).unwrap();
}

/// Changes a setting of a `client` id, such as its quota, or of a `topic`.
pub fn configure(kind: &str, name: &str, setting: &str) {
    let mut command = Command::new("bash");
    command.args([SCRIPT, "java", "kafka.admin.ConfigCommand", "--bootstrap-server", brokers(), "--alter"]);
    command.args(["--entity-type", &format!("{kind}s"), "--entity-name", name, "--add-config", setting]);
    assert!(command.output().unwrap().status.success());
}

pub fn add_partitions(topic: &str, count: i32) {
    block_on(admin().create_partitions([&NewPartitions::new(topic, count as usize)], &AdminOptions::new())).unwrap();
    wait_for("the partitions", || (partitions(topic) == count).then_some(()));
}

/// Where each partition ends.
pub fn ends(topic: &str) -> Vec<i64> {
    let client: BaseConsumer = config().create().unwrap();
    (0..partitions(topic)).map(|partition| client.fetch_watermarks(topic, partition, PATIENCE).unwrap().1).collect()
}

/// Every partition of a topic, at its start.
pub fn from_the_start(topic: &str) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    list.add_partition_range(topic, 0, partitions(topic) - 1);
    list.set_all_offsets(Offset::Beginning).unwrap();
    list
}

/// A `read_committed` consumer of whole topics.
pub fn consumer(topics: &[&str]) -> BaseConsumer {
    let mut config = config();
    config.set("group.id", unique("reader")).set("enable.auto.commit", "false").set("enable.partition.eof", "true");
    config.set("fetch.wait.max.ms", "50").set("fetch.queue.backoff.ms", "5");
    let consumer: BaseConsumer = config.create().unwrap();
    topics.iter().for_each(|topic| consumer.incremental_assign(&from_the_start(topic)).unwrap());
    consumer
}

pub fn consumer_of(topic: &str, partition: i32) -> BaseConsumer {
    let (consumer, mut list) = (consumer(&[]), TopicPartitionList::new());
    list.add_partition_offset(topic, partition, Offset::Beginning).unwrap();
    consumer.incremental_assign(&list).unwrap();
    consumer
}

/// Calls `each` with all that is committed to a topic.
pub fn scan(topic: &str, mut each: impl FnMut(OwnedMessage)) {
    let (consumer, started) = (consumer(&[topic]), Instant::now());
    // A second look at the topic could find partitions that were created since it was assigned.
    let mut unfinished = Vec::from_iter(consumer.assignment().unwrap().elements().iter().map(|it| it.partition()));
    while !unfinished.is_empty() {
        match consumer.poll(PATIENCE).expect("the broker answers") {
            Ok(message) => each(message.detach()),
            Err(KafkaError::PartitionEOF(partition)) => unfinished.retain(|&other| other != partition),
            // One broker of several may be dead, and may be the only one that this client had connected to.
            Err(KafkaError::MessageConsumption(
                RDKafkaErrorCode::BrokerTransportFailure | RDKafkaErrorCode::AllBrokersDown,
            )) if started.elapsed() < 5 * PATIENCE => {}
            Err(error) => panic!("cannot read `{topic}`: {error}"),
        }
    }
}

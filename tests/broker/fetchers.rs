//! Both fetchers on the same logs. Each must give the records that a plain consumer reads.

use std::os::unix::fs::FileExt;

use rdkafka::Message;
use rdkafka::admin::TopicReplication;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::message::{Header, Headers, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use crate::{BY_SEVERITY, FETCHERS, topic};
use testkit::audit::int;
use testkit::broker::{self, PATIENCE, wait_for};
use testkit::cluster::Cluster;
use testkit::job::{self, Job, Process};

const CODECS: [&str; 5] = ["none", "gzip", "snappy", "lz4", "zstd"];

const FALLBACK: &str = "fetching with librdkafka";

fn producer(settings: &[(&str, &str)]) -> BaseProducer {
    let mut config = broker::config();
    config.set("linger.ms", "200").extend(settings.iter().map(|&(name, value)| (name.into(), value.into())));
    config.create().unwrap()
}

/// Records that are not JSON, with every mix of null, empty and large parts, and timestamps that go back and forth.
fn write(producer: &BaseProducer, topic: &str, partition: i32, numbers: std::ops::Range<i64>) {
    for number in numbers {
        let text = format!("record {number} ").repeat(if number % 500 == 7 { 20_000 } else { 1 });
        let part = |kinds: i64| [None, Some("")].get((number % kinds) as usize).copied().unwrap_or(Some(&text[..]));
        let headers =
            (0..number % 3).fold(OwnedHeaders::new(), |all, _| all.insert(Header { key: "h", value: part(5) }));
        let (key, timestamp) = ((number % 40).to_string(), broker::now() - number * 7_919 % 60_000);
        let mut record = BaseRecord::<str, str>::to(topic).partition(partition).headers(headers).timestamp(timestamp);
        // A compacted topic takes no null key.
        (record.key, record.payload) =
            (if topic.starts_with("compacted") { Some(&key[..]) } else { part(7) }, part(11));
        producer.send(record).map_err(|(error, _)| error).unwrap();
    }
    producer.flush(PATIENCE).unwrap();
}

/// All that a copy keeps of each record, in an order that does not depend on where it went.
fn contents(topic: &str) -> Vec<impl Ord + use<>> {
    let mut all = Vec::new();
    broker::scan(topic, |record| {
        let headers = record.headers().into_iter().flat_map(|headers| headers.iter());
        let headers = headers.filter(|it| it.key == "h").map(|it| it.value.map(Vec::from));
        let (key, value) = (record.key().map(Vec::from), record.payload().map(Vec::from));
        all.push((record.timestamp().to_millis(), key, value, Vec::from_iter(headers)));
    });
    all.sort();
    all
}

/// Returns the log.
fn drain(job: &Job) -> String {
    let mut run = Process::start(&mut job.command(&["run", "--drain"]));
    run.succeed();
    run.log()
}

/// Copies show each record's contents, and dead letters its place. With so little memory, a response holds 64 KiB.
fn both_read_what_a_consumer_does(topic: &str) {
    let (wanted, input) = (contents(topic), job::input(topic));
    let with_values = input.iter().flat_map(|(&partition, log)| {
        log.iter()
            .filter(|(_, value)| !value.is_empty())
            .map(move |(&offset, value)| (partition, offset, value.len() as i64))
    });
    let places = Vec::from_iter(with_values);
    assert!(places.len() >= 30);
    for fetcher in FETCHERS {
        let job = |work| Job::new(topic, &format!("runtime.fetcher = '{fetcher}'\nruntime.memory = '16MiB'\n{work}"));
        let (copier, counter) = (job("repartition = {}"), job(BY_SEVERITY));
        let fallbacks = [&copier, &counter].map(|job| drain(job).matches(FALLBACK).count());
        assert_eq!(fallbacks, [usize::from(fetcher == "librdkafka"); 2]);
        assert!(contents(&copier.name) == wanted, "{fetcher} has copied other records");
        let place = |letter| (int(letter, "partition"), int(letter, "offset"), int(letter, "size"));
        let letters = counter.read("-dead");
        let mut found = Vec::from_iter(letters.iter().map(place));
        found.sort();
        assert!(found == places, "{fetcher} has read other offsets");
    }
}

#[test]
fn each_codec_with_transactions_and_a_deleted_prefix_on_enough_partitions_for_a_session() {
    let topic = topic(20);
    for (partition, codec) in (0..).step_by(2).zip(CODECS) {
        let whole = producer(&[("compression.type", codec)]);
        write(&whole, &topic, partition, 0..1_100);
        write(&producer(&[("compression.type", codec), ("batch.num.messages", "3")]), &topic, partition + 1, 0..200);
        broker::delete_records(&topic, partition + 1, 100);
    }
    let [first, second] = ["a", "b"].map(|name| producer(&[("transactional.id", &format!("{topic}-{name}"))]));
    [&first, &second].iter().for_each(|it| it.init_transactions(PATIENCE).unwrap());
    for round in 0..4 {
        [&first, &second].iter().for_each(|it| it.begin_transaction().unwrap());
        for (turn, producer) in (0..).zip([&first, &second, &first, &second]) {
            write(producer, &topic, 12, round * 1_000 + turn * 10..round * 1_000 + turn * 10 + 10);
        }
        for (producer, commits) in [(&first, round % 2 == 0), (&second, round < 2)] {
            if commits { producer.commit_transaction(PATIENCE) } else { producer.abort_transaction(PATIENCE) }.unwrap();
        }
    }
    both_read_what_a_consumer_does(&topic);
}

#[test]
fn what_the_broker_has_compacted_stamped_and_compressed_in_javas_way() {
    let topic = broker::unique("compacted");
    let settings = [
        ("cleanup.policy", "compact"),
        ("min.cleanable.dirty.ratio", "0"),
        ("segment.ms", "1000"),
        ("compression.type", "snappy"),
        ("message.timestamp.type", "LogAppendTime"),
    ];
    broker::create_topic(&topic, 1, &settings);
    let producer = producer(&[("enable.idempotence", "true"), ("batch.num.messages", "25")]);
    write(&producer, &topic, 0, 0..610);
    wait_for("compaction", || {
        // Only a segment that is closed is compacted, and only a later record closes it.
        write(&producer, &topic, 0, 3..4);
        (job::input(&topic)[&0].range(..610).count() < 40).then_some(())
    });
    broker::configure("topic", &topic, "min.compaction.lag.ms=3600000");
    both_read_what_a_consumer_does(&topic);
}

/// The leader of a topic's first partition, and how many replicas are in sync.
fn standing(topic: &str) -> Option<(i32, usize)> {
    let client: BaseConsumer = broker::config().create().unwrap();
    let metadata = client.fetch_metadata(Some(topic), PATIENCE).ok()?;
    metadata.topics()[0].partitions().first().map(|it| (it.leader(), it.isr().len()))
}

/// A topic of one partition, which broker 0 leads and broker 1 follows.
fn on_two_brokers() -> String {
    let (topic, settings) =
        (broker::unique("input"), [("min.insync.replicas", "1"), ("unclean.leader.election.enable", "true")]);
    broker::create_replicated(&topic, 1, TopicReplication::Variable(&[&[0, 1]]), &settings);
    topic
}

#[test]
fn three_brokers() {
    let racks =
        "broker.rack=rack-{id}\nreplica.selector.class=org.apache.kafka.common.replica.RackAwareReplicaSelector";
    let mut cluster = Cluster::start::<3>(racks, &[]);
    a_damaged_copy_is_named_and_a_job_in_another_rack_reads_its_own(&cluster);
    both_follow_a_new_leader_and_stop_when_one_has_lost_what_they_read(&mut cluster);
}

fn a_damaged_copy_is_named_and_a_job_in_another_rack_reads_its_own(cluster: &Cluster) {
    let topic = on_two_brokers();
    write(&producer(&[]), &topic, 0, 0..50);
    let segment = cluster.data(0).join(format!("{topic}-0/{:020}.log", 0));
    std::fs::File::options().write(true).open(segment).unwrap().write_all_at(b"damage", 100).unwrap();

    let near = Job::new(&topic, "repartition = {}\nkafka.properties.client.rack = 'rack-1'");
    assert!(!drain(&near).contains(FALLBACK) && contents(&near.name).len() == 50);
    let job = Job::new(&topic, "repartition = {}");
    let run = job.start();
    run.logs(&["WARN", &format!("`{topic}` partition 0: the record batch at offset 0 does not match its checksum")]);
    assert_eq!((run.get("/readyz").0, run.counted()), (503, 0.0));
    broker::delete_topic(&topic);
}

fn both_follow_a_new_leader_and_stop_when_one_has_lost_what_they_read(cluster: &mut Cluster) {
    let (topic, producer) = (on_two_brokers(), producer(&[("enable.idempotence", "true")]));
    // A job that lost its partitions would not be fetching when the log is cut.
    let settings = "repartition = {}\nkafka.properties.session.timeout.ms = 200000";
    let jobs = FETCHERS.map(|fetcher| Job::new(&topic, &format!("{settings}\nruntime.fetcher = '{fetcher}'")));
    let runs = jobs.each_ref().map(|job| job.start().ready());
    let write_and_see_copied = |numbers: std::ops::Range<i64>| {
        write(&producer, &topic, 0, numbers.clone());
        wait_for("the copies", || jobs.iter().all(|job| job.counted() == numbers.end).then_some(()));
    };
    write_and_see_copied(0..100);
    cluster.stop(0);
    wait_for("a new leader", || standing(&topic).filter(|&standing| standing == (1, 1)));
    write_and_see_copied(100..200);
    assert!(jobs.iter().all(|job| contents(&job.name) == contents(&topic)));

    cluster.kill(1);
    cluster.revive(0);
    // If that broker was its coordinator, the job fails a commit, and takes the partition up anew before it can fetch.
    let cut = format!("cut `{topic}` partition 0 back to offset 100, and it had been read to 200");
    wait_for("the cut", || [&cut[..], "cannot commit"].iter().any(|words| runs[0].log().contains(words)).then_some(()));
    runs.into_iter().for_each(|run| run.fails_with("ends at offset 100, before the job's committed offset 200"));
}

#[test]
#[ignore = "downloads a second Kafka"]
fn librdkafka_goes_on_from_where_a_log_turns_to_an_old_format() {
    let _cluster = Cluster::of_version("2.8.2");
    let topic = topic(2);
    crate::produce(&topic, crate::steady(2, 0..2));
    broker::configure("topic", &topic, "message.format.version=0.10.2");
    crate::send(&producer(&[]), &topic, crate::steady(2, 2..3));
    let job = Job::new(&topic, BY_SEVERITY);
    let log = drain(&job);
    assert!(
        log.matches(FALLBACK).count() == 1 && log.contains("the record batch at offset 100 is in message format 1")
    );
    assert_eq!(testkit::audit::audit(crate::RULES, &job::input(&topic), &job.output()).counted, 300);
}

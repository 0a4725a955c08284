//! Writes a workload to a new topic, live or as a backlog, and recounts what it writes.

use std::time::{Duration, Instant};

use dslash::load::Schedule;
use dslash::time::Millis;
use rdkafka::error::KafkaError;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::types::RDKafkaErrorCode;

use super::tally::Recount;
use super::workload::{Stream, Workload};
use crate::broker::{self, PATIENCE};

/// Between rounds of live sending.
const PAUSE: Duration = Duration::from_millis(4);

pub struct Feed {
    pub topic: String,
    pub window: Millis,
    partitions: i32,
    stream: Stream,
    recount: Recount,
    /// Where the next backlog starts in event time.
    time: Millis,
    pub records: u64,
    pub bytes: usize,
}

impl Feed {
    pub fn new(workload: Workload, partitions: i32, window: Millis) -> Self {
        let (topic, stream, recount) = (broker::unique("input"), Stream::new(workload), Recount::new());
        broker::create_topic(&topic, partitions, &[]);
        let time = (broker::now() - 86_400_000) / window * window;
        Self { topic, window, partitions, stream, recount, time, records: 0, bytes: 0 }
    }

    fn producer(&self, settings: &[(&str, &str)]) -> BaseProducer {
        let mut config = broker::config();
        config.set("enable.idempotence", "true");
        config.set("delivery.report.only.error", "true").set("socket.nagle.disable", "true");
        let settings = self.stream.workload.batching().iter().chain(settings);
        config.extend(settings.map(|&(name, value)| (name.into(), value.into())));
        config.create().unwrap()
    }

    fn send(&mut self, producer: &BaseProducer, time: Millis) {
        let (drawn, partition) = (self.stream.draw(time), (self.records % self.partitions as u64) as i32);
        let record = || BaseRecord::to(&self.topic).partition(partition).key(drawn.key).payload(drawn.value);
        while let Err((error, _)) = producer.send(record().timestamp(time)) {
            assert_eq!(error, KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull));
            producer.poll(Duration::from_millis(1));
        }
        if let Some(group) = drawn.group {
            self.recount.entry((time / self.window + 1) * self.window).or_default().change(group, |count| count + 1);
        }
        self.records += 1;
        self.bytes += drawn.value.len();
    }

    /// Sends each partition a record that closes the windows up to `end`, and returns their recount.
    fn close(&mut self, producer: &BaseProducer, end: Millis) -> Recount {
        (0..self.partitions).for_each(|_| self.send(producer, end + 1));
        self.time = end + 1;
        producer.flush(PATIENCE).unwrap();
        let later = self.recount.split_off(&(end + 1));
        std::mem::replace(&mut self.recount, later)
    }

    /// Writes the next windows in one transaction, so that a running engine gets them all at once.
    pub fn backlog(&mut self, records: u64, windows: i64) -> Backlog {
        let settings = [("transactional.id", &*self.topic), ("transaction.timeout.ms", "600000"), ("linger.ms", "20")];
        let producer = self.producer(&settings);
        producer.init_transactions(PATIENCE).and_then(|()| producer.begin_transaction()).unwrap();
        let (start, end) = (self.time, (self.time / self.window + windows) * self.window);
        (0..records as i64).for_each(|index| self.send(&producer, start + index * (end - start) / records as i64));
        Backlog { recount: self.close(&producer, end), producer }
    }

    /// Writes records that are dated now. Returns when it began, and their recount.
    pub fn live(&mut self, schedule: &Schedule) -> (Millis, Recount) {
        let producer = self.producer(&[("linger.ms", "5")]);
        // The client takes a moment to get its producer id, and records would wait for it.
        producer.client().fetch_metadata(Some(&self.topic), PATIENCE).unwrap();
        producer.poll(Duration::from_secs(1));
        let (started, start, before) = (Instant::now(), broker::now(), self.records);
        let mut elapsed = 0.0;
        while elapsed < schedule.duration() {
            elapsed = started.elapsed().as_secs_f64();
            let now = broker::now();
            (self.records - before..schedule.due(elapsed)).for_each(|_| self.send(&producer, now));
            producer.poll(Duration::ZERO);
            std::thread::sleep(PAUSE);
        }
        assert!(started.elapsed().as_secs_f64() < schedule.duration() + 1.0, "this machine cannot produce that load");
        let end = (broker::now() / self.window + 1) * self.window;
        std::thread::sleep(Duration::from_millis((end - broker::now()).max(0) as u64));
        (start, self.close(&producer, end))
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            broker::delete_topic(&self.topic);
        }
    }
}

/// Records that are in the log, and cannot be read yet.
pub struct Backlog {
    producer: BaseProducer,
    pub recount: Recount,
}

impl Backlog {
    pub fn release(&self) {
        self.producer.commit_transaction(PATIENCE).unwrap();
    }
}

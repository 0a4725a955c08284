//! A producer in a thread of its own, whose rate can be changed and which outlasts any broker's absence.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use super::broker::{self, PATIENCE};

pub struct Traffic {
    /// Records a second; negative to stop.
    rate: Arc<AtomicI64>,
    thread: JoinHandle<i64>,
}

impl Traffic {
    /// Writes `{"k", "ts"}` with `keys` keys to all partitions. `time` gives the event time, and must not go back.
    pub fn start(topic: &str, keys: u32, rate: i64, time: impl Fn() -> i64 + Send + 'static) -> Self {
        let (topic, partitions, rate) = (topic.to_owned(), broker::partitions(topic), Arc::new(AtomicI64::new(rate)));
        let mut config = broker::config();
        config.set("enable.idempotence", "true").set("compression.type", "lz4").set("reconnect.backoff.max.ms", "500");
        let (producer, wanted): (BaseProducer, _) = (config.create().unwrap(), Arc::clone(&rate));
        let thread = std::thread::spawn(move || {
            let (mut random, mut due, mut written, mut last) =
                (Xoshiro256PlusPlus::seed_from_u64(0), 0.0, 0, Instant::now());
            while let rate @ 0.. = wanted.load(Ordering::Relaxed) {
                producer.poll(Duration::from_millis(10));
                due += rate as f64 * std::mem::replace(&mut last, Instant::now()).elapsed().as_secs_f64();
                while (written as f64) < due {
                    let value = format!(r#"{{"k":"key-{}","ts":{}}}"#, random.random_range(..keys), time());
                    let record = BaseRecord::<(), _>::to(&topic).partition(random.random_range(0..partitions));
                    // A full queue is no place to catch up from.
                    let Ok(()) = producer.send(record.payload(&value)) else {
                        due = written as f64;
                        break;
                    };
                    written += 1;
                }
            }
            producer.flush(PATIENCE).unwrap();
            written
        });
        Self { rate, thread }
    }

    pub fn set_rate(&self, rate: i64) {
        self.rate.store(rate, Ordering::Relaxed);
    }

    /// Returns how many records were written.
    pub fn stop(self) -> i64 {
        self.set_rate(-1);
        self.thread.join().unwrap()
    }
}

/// Writes one record with this time to a partition, which then holds no window before it.
pub fn close(topic: &str, partition: i32, time: i64) {
    let (producer, value): (BaseProducer, _) =
        (broker::config().create().unwrap(), format!(r#"{{"k":"end","ts":{time}}}"#));
    producer.send(BaseRecord::<(), _>::to(topic).partition(partition).payload(&value)).unwrap();
    producer.flush(PATIENCE).unwrap();
}

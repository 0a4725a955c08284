//! A plain producer, for `dslash load`.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::KafkaError;
use rdkafka::message::DeliveryResult;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer, ProducerContext};
use rdkafka::types::RDKafkaErrorCode;

use super::client::{Settings, transient};
use super::{Error, Result};
use crate::job::plan::Connection;
use crate::model::time::Millis;

const DELIVERY_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Default)]
struct Failures(AtomicU64);

impl ClientContext for Failures {
    fn log(&self, _level: RDKafkaLogLevel, _facility: &str, _message: &str) {}

    fn error(&self, _error: KafkaError, reason: &str) {
        tracing::warn!("{reason}");
    }
}

impl ProducerContext for Failures {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Err((error, _)) = result
            && self.0.fetch_add(1, Ordering::Relaxed) == 0
        {
            tracing::error!("a record was not delivered: {error}");
        }
    }
}

pub struct Loader {
    producer: BaseProducer<Failures>,
    topic: String,
}

impl Loader {
    pub fn new(connection: &Connection, topic: &str, compression: &str) -> Result<Self> {
        let settings = Settings::new(connection)
            .require("compression.type", compression)
            // Smaller batches cost a broker on the same machine much of the CPU that is being measured.
            .require("linger.ms", 20)
            .require("partitioner", "murmur2_random")
            // A retry must not reorder a partition, or the load itself would make late records.
            .require("enable.idempotence", true)
            .require("delivery.report.only.error", true)
            .require("message.timeout.ms", DELIVERY_TIMEOUT.as_millis());
        let producer: BaseProducer<Failures> = settings.create(Failures::default())?;
        // librdkafka asks for its producer id up to 500 ms after it has connected. Records sent before then
        // would be old by the time that they were written, and the job would be blamed.
        super::admin::partition_count(producer.client(), topic)?;
        producer.poll(Duration::from_millis(600));
        Ok(Self { producer, topic: topic.into() })
    }

    /// Waits while the client's queue is full.
    pub fn send(&self, key: &[u8], value: &[u8], timestamp: Millis) -> Result<()> {
        loop {
            match self.producer.send(BaseRecord::to(&self.topic).key(key).payload(value).timestamp(timestamp)) {
                Ok(()) => return Ok(()),
                Err((KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull), _)) => {
                    self.poll(Duration::from_millis(1))?
                }
                Err((error, _)) => return Err(transient(format_args!("write to `{}`", self.topic))(error)),
            }
        }
    }

    /// Waits for `time`, and fails if any record was not delivered.
    pub fn poll(&self, time: Duration) -> Result<()> {
        self.producer.poll(time);
        match self.producer.context().0.load(Ordering::Relaxed) {
            0 => Ok(()),
            failed => Err(Error::Fatal(format!("{failed} records could not be written to `{}`", self.topic))),
        }
    }

    pub fn finish(self) -> Result<()> {
        self.producer.flush(2 * DELIVERY_TIMEOUT).map_err(transient(format_args!("write to `{}`", self.topic)))?;
        self.poll(Duration::ZERO)
    }
}

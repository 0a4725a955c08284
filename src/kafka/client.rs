//! What all clients share: their settings, and where librdkafka's complaints go.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::KafkaError;
use rdkafka::{ClientConfig, ClientContext};

use super::{Error, Result, access, native};
use crate::job::plan::{Connection, Memory};

/// How long a call may block the thread that made it.
pub const CALL_TIMEOUT: Duration = Duration::from_secs(3);

/// What librdkafka allocates for a fetched record, beside its bytes.
pub const RECORD_OVERHEAD: usize = 400;

/// The most that librdkafka can be set to send in a message.
pub const MESSAGE_BYTES_MAX: usize = 1_000_000_000;

/// What a broker gathers of a trickle before it answers. Each response costs it more than a thousand records do.
pub const GATHERED_BYTES: usize = 16 << 10;

/// A client's settings in three layers: dslash's defaults, the job's properties, and what dslash must have.
#[derive(Clone)]
pub struct Settings {
    config: ClientConfig,
    properties: Vec<(String, String)>,
    /// The memory that a fetcher's queue may take in keys and headers, which librdkafka does not count.
    pub(super) uncounted_max: usize,
    pub(super) transaction_timeout: Duration,
    pub(crate) forces_librdkafka: bool,
    /// Whether a fetcher with these settings, or a copy of them, has said that it uses librdkafka.
    pub(super) has_fallen_back: Arc<AtomicBool>,
}

impl Settings {
    pub fn new(connection: &Connection) -> Self {
        let settings = Self {
            config: ClientConfig::new(),
            properties: connection.properties.clone(),
            uncounted_max: usize::MAX,
            transaction_timeout: connection.transaction_timeout(),
            forces_librdkafka: false,
            has_fallen_back: Arc::default(),
        };
        let mut settings = settings
            .prefer("bootstrap.servers", connection.brokers.join(","))
            .prefer("client.id", "dslash")
            .prefer("socket.nagle.disable", true)
            // Each transaction waits out this backoff while the broker finishes the one before.
            .prefer("retry.backoff.ms", 2)
            .prefer("reconnect.backoff.max.ms", 1_000)
            .prefer("topic.metadata.refresh.interval.ms", 10_000)
            .prefer("enable.metrics.push", false);
        for (name, value) in &connection.properties {
            settings.config.set(name, value);
        }
        settings.require("allow.auto.create.topics", false)
    }

    /// For a consumer. This limits what it sends, not what it receives, but must not exceed `fetch.max.bytes`.
    pub fn sending_nothing(self) -> Self {
        self.require("message.max.bytes", 1_000)
    }

    /// For a client that reads `read_committed` and never commits by itself.
    pub fn consumer(self, group: &str) -> Self {
        self.sending_nothing()
            .require("group.id", group)
            .require("enable.auto.commit", false)
            .require("enable.auto.offset.store", false)
            .require("isolation.level", "read_committed")
            .require("auto.offset.reset", "error")
    }

    /// Bounds what a client prefetches. Small fetches also make a seek quick, and cost no throughput.
    /// `wait` is how long the broker may park a fetch, and so how long a seek may wait behind one.
    pub fn fetching(self, memory: Memory, wait: Duration) -> Self {
        let settings = Self { uncounted_max: memory.prefetch() / 2, ..self };
        let settings = settings.prefer("fetch.max.bytes", memory.fetch());
        // librdkafka's first guess at a batch's size after lz4 is no more than this, and each time that it is too
        // small the batch is copied to a larger buffer.
        let largest = settings.config.get("fetch.max.bytes").and_then(|bytes| bytes.parse::<usize>().ok());
        settings
            .require("message.max.bytes", largest.unwrap_or(0).clamp(1_000, MESSAGE_BYTES_MAX))
            .prefer("max.partition.fetch.bytes", memory.fetch().min(256 << 10))
            // Half, because this counts only the values and not what comes with them.
            .prefer("queued.max.messages.kbytes", (memory.prefetch() / 2 / 1_024).min(1 << 20))
            .prefer("queued.min.messages", (memory.prefetch() / RECORD_OVERHEAD).min(10_000))
            .prefer("fetch.wait.max.ms", wait.as_millis())
            .prefer("fetch.queue.backoff.ms", 1)
            .prefer("fetch.error.backoff.ms", 100)
    }

    /// Has librdkafka queue one response at most. No other limit holds while the reader's thread is kept waiting.
    pub(super) fn unbuffered(self) -> Self {
        self.prefer("queued.min.messages", 1)
    }

    /// Has the broker gather a trickle into fewer responses.
    pub fn gathering(self) -> Self {
        self.prefer("fetch.min.bytes", GATHERED_BYTES)
    }

    /// For a producer that reports only failures. `batch_bytes` is the most that it sends a partition at once.
    pub fn producing(self, memory: Memory, batch_bytes: usize) -> Self {
        self.require("enable.idempotence", true)
            .require("delivery.report.only.error", true)
            .prefer("compression.type", "lz4")
            .prefer("partitioner", "murmur2_random")
            .prefer("linger.ms", 1)
            .prefer("batch.size", batch_bytes)
            .prefer("queue.buffering.max.kbytes", (memory.batch() >> 10).clamp(2 << 10, 1 << 20))
    }

    /// For a producer of many records, which are already known to fit their topic and to fit in memory.
    pub fn copying(self) -> Self {
        // Long enough to gather a partition's records into a request or two, and short enough to find them in the
        // cache.
        self.prefer("linger.ms", 5)
            .require("message.max.bytes", MESSAGE_BYTES_MAX)
            .require("queue.buffering.max.kbytes", MESSAGE_BYTES_MAX >> 9)
    }

    /// Every setting, and then the job's own again, which so override a default that has another of their names.
    pub(super) fn properties(&self) -> impl Iterator<Item = (&str, &str)> {
        self.config.config_map().into_iter().chain(self.properties.iter().map(|(name, value)| (&**name, &**value)))
    }

    /// Sets a value unless the job does.
    pub fn prefer(self, name: &str, value: impl ToString) -> Self {
        if self.properties.iter().any(|(own, _)| own == name) { self } else { self.require(name, value) }
    }

    pub fn require(mut self, name: &str, value: impl ToString) -> Self {
        self.config.set(name, value.to_string());
        self
    }

    pub fn create<C: ClientContext, T: FromClientConfigAndContext<C>>(&self, context: C) -> Result<T> {
        // Left to librdkafka, OpenSSL would be torn down at exit, under the threads of clients that are still running.
        openssl::init();
        let mut config = self.config.clone();
        config.set_log_level(RDKafkaLogLevel::Debug);
        config
            .create_with_context(context)
            .map_err(|error| Error::Fatal(format!("`kafka.properties`: {}", refusal(error))))
    }
}

/// Why librdkafka would refuse this setting, if it would.
pub fn check_property(name: &str, value: &str) -> std::result::Result<(), String> {
    ClientConfig::new().set(name, value).create_native_config().map(drop).map_err(refusal)
}

fn refusal(error: KafkaError) -> String {
    match error {
        // The error's own text would add the value, which may be a password.
        KafkaError::ClientConfig(_, description, ..) => description,
        other => other.to_string(),
    }
}

/// Keeps a client's last complaint. Several clients make the same one many times a second while a broker is away,
/// so it is logged only as the cause of a call that failed.
#[derive(Debug, Default)]
pub struct Complaints(Mutex<Option<String>>);

impl Complaints {
    pub fn take(&self) -> Option<String> {
        self.0.lock().ok()?.take()
    }
}

impl ClientContext for Complaints {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!(target: "librdkafka", ?level, facility, "{message}");
    }

    fn error(&self, error: KafkaError, reason: &str) {
        tracing::debug!(target: "librdkafka", %error, "{reason}");
        // "1/1 brokers are down" follows every failure, and would hide the one that says why. So would the broker's
        // hanging up after a refusal.
        if let Ok(mut last) = self.0.lock()
            && !reason.ends_with("brokers are down")
            && last.as_deref().and_then(access::refusal).is_none()
        {
            *last = Some(reason.into());
        }
    }
}

/// Serves all of a consumer's waiting events, and returns the errors among them. It polls even if there are none,
/// because that is how a member shows its group that it is alive.
pub fn serve<C: ConsumerContext>(consumer: &BaseConsumer<C>) -> Vec<KafkaError> {
    let events = 0..native::events_waiting(consumer.client()).max(1);
    events.filter_map(|_| consumer.poll(Duration::ZERO)?.err()).collect()
}

/// Words a failed call as one to try again.
pub fn transient(doing: impl std::fmt::Display) -> impl FnOnce(KafkaError) -> Error {
    move |error| Error::Transient(format!("cannot {doing}: {error}"))
}

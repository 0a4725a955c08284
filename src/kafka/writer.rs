//! Transactions: a stage's messages and offsets, committed together.

use std::cell::Cell;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::message::{DeliveryResult, Message as _};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer, ProducerContext};
use rdkafka::types::RDKafkaErrorCode;
use rdkafka::{ClientContext, Offset, TopicPartitionList};

use super::client::{CALL_TIMEOUT, Complaints, Settings, transient};
use super::native::{self, Outlet};
use super::{Error, Membership, Result};
use crate::output::{Destination, Message};
use crate::repartition::{HOME_HEADER, Routed};
use crate::stage::{Outcome, Transaction};

/// After a crash, readers of the output wait this long at most for the open transaction to be aborted.
const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(15);

const POLL_STEP: Duration = Duration::from_micros(500);

/// A flush ends as soon as all is delivered. This is only how soon it notices a failure, or room in the queue.
const FLUSH_STEP: Duration = Duration::from_millis(2);

/// Where a stage's messages go, and the topics that its offsets are of.
#[derive(Clone, Debug)]
pub struct Topics {
    pub rows: String,
    pub ledger: String,
    pub dead_letters: String,
    pub partials: String,
    pub debts: String,
    pub sources: Vec<String>,
}

#[derive(Default)]
struct Context {
    complaints: Complaints,
    /// The first message of the transaction that was refused. The transaction's own error does not name the topic.
    refused: Mutex<Option<String>>,
}

impl ClientContext for Context {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.complaints.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.complaints.error(error, reason);
    }
}

impl ProducerContext for Context {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let (Err((error, message)), Ok(mut refused)) = (result, self.refused.lock()) {
            refused.get_or_insert_with(|| format!("cannot write to `{}`: {error}", message.topic()));
        }
    }
}

pub struct Writer {
    settings: Settings,
    topics: Topics,
    /// `None` until it is initialised, and after a failure that it cannot get over.
    producer: Option<BaseProducer<Context>>,
    /// How many partitions the client is known to see in the topic of the copies.
    partitions: Cell<usize>,
}

impl Writer {
    /// `settings` are those of [`Settings::producing`].
    pub fn new(settings: Settings, id: &str, topics: Topics) -> Self {
        let settings =
            settings.require("transactional.id", id).prefer("transaction.timeout.ms", TRANSACTION_TIMEOUT.as_millis());
        Self { settings, topics, producer: None, partitions: Cell::new(0) }
    }

    /// Takes over the transactional id if it has not yet. That ends, one way or the other, any transaction that an
    /// earlier holder left open; until then, committed offsets cannot be read.
    pub fn prepare(&mut self) -> Result<()> {
        if self.producer.is_none() {
            let producer: BaseProducer<Context> = self.settings.create(Context::default())?;
            if let Err(error) = producer.init_transactions(CALL_TIMEOUT) {
                producer.poll(POLL_STEP);
                let complaint = producer.context().complaints.take().map(|complaint| format!(" ({complaint})"));
                return Err(Error::Transient(format!(
                    "{}{}",
                    transient("start transactions")(error),
                    complaint.unwrap_or_default()
                )));
            }
            self.producer = Some(producer);
            self.partitions.set(0);
        }
        Ok(())
    }

    /// Commits, or says what is known of the transaction and why. Call [`Self::prepare`] before, and after a failure.
    pub fn commit(
        &mut self,
        transaction: &Transaction,
        membership: &Membership,
    ) -> std::result::Result<(), (Outcome, String)> {
        let Some(producer) = &self.producer else {
            return Err((Outcome::Aborted, "transactions have not started".into()));
        };
        let Err(error) = self.send(producer, transaction, membership) else { return Ok(()) };
        // Aborting is refused if the commit may have gone through, and then only a new producer can find out.
        let aborted = self.abort(producer);
        let refused = producer.context().refused.lock().ok().and_then(|mut refused| refused.take());
        let cause = refused.unwrap_or_else(|| format!("cannot commit: {error}"));
        if aborted {
            return Err((Outcome::Aborted, cause));
        }
        self.producer = None;
        Err((Outcome::Unknown, cause))
    }

    fn send(
        &self,
        producer: &BaseProducer<Context>,
        transaction: &Transaction,
        membership: &Membership,
    ) -> KafkaResult<()> {
        let deadline = Instant::now() + TRANSACTION_TIMEOUT;
        let wait = || {
            native::flush(producer.client(), FLUSH_STEP);
            producer.poll(Duration::ZERO);
            if Instant::now() < deadline { Ok(()) } else { Err(KafkaError::Flush(RDKafkaErrorCode::OperationTimedOut)) }
        };
        producer.begin_transaction()?;
        for message in &transaction.messages {
            queue(|| producer.send(self.record(message)).map_err(|(error, _)| error), wait)?;
        }
        for copies in &transaction.copies {
            self.send_copies(producer, copies, wait)?;
        }
        let mut offsets = TopicPartitionList::new();
        for (source, committed) in &transaction.offsets {
            let mut entry = offsets.add_partition(&self.topics.sources[source.topic], source.partition);
            entry.set_offset(Offset::Offset(committed.offset))?;
            entry.set_metadata(&committed.metadata);
        }
        producer.send_offsets_to_transaction(&offsets, &membership.0, TRANSACTION_TIMEOUT)?;
        while producer.in_flight_count() > 0 {
            wait()?;
        }
        loop {
            match producer.commit_transaction(CALL_TIMEOUT) {
                Err(KafkaError::Transaction(error)) if error.is_retriable() => wait()?,
                result => return result,
            }
        }
    }

    fn send_copies(
        &self,
        producer: &BaseProducer<Context>,
        copies: &Routed,
        wait: impl Fn() -> KafkaResult<()>,
    ) -> KafkaResult<()> {
        let outlet = Outlet::new(producer.client(), &self.topics.rows)?;
        // The client refuses a partition that it has not heard of, and would not ask for seconds.
        if self.partitions.get() != copies.partitions() {
            producer.client().fetch_metadata(Some(&self.topics.rows), CALL_TIMEOUT)?;
            self.partitions.set(copies.partitions());
        }
        let mut digits = itoa::Buffer::new();
        copies.by_partition().try_for_each(|placed| {
            let home = placed.home.map(|home| (HOME_HEADER.as_bytes(), Some(digits.format(home).as_bytes())));
            queue(|| outlet.send(placed.partition as i32, &placed.copy, home), &wait)
        })
    }

    fn abort(&self, producer: &BaseProducer<Context>) -> bool {
        // The abort waits for the reports of the messages that it purges, and only a poll serves them.
        std::thread::scope(|scope| {
            let abort = scope.spawn(|| producer.abort_transaction(CALL_TIMEOUT).is_ok());
            while !abort.is_finished() {
                producer.poll(POLL_STEP);
            }
            abort.join().unwrap_or(false)
        })
    }

    fn record<'a>(&'a self, message: &'a Message) -> BaseRecord<'a, [u8], [u8]> {
        let record = match message.to {
            Destination::Rows => BaseRecord::to(&self.topics.rows),
            Destination::Ledger => BaseRecord::to(&self.topics.ledger),
            Destination::DeadLetters => BaseRecord::to(&self.topics.dead_letters),
            Destination::Debts => BaseRecord::to(&self.topics.debts).partition(0),
            Destination::Partials(shard) => BaseRecord::to(&self.topics.partials).partition(shard),
        };
        let record = record.key(&message.key[..]);
        if message.value.is_empty() { record } else { record.payload(&message.value[..]) }
    }
}

/// Sends, and waits while the client's queue is full.
#[inline]
fn queue(send: impl Fn() -> KafkaResult<()>, wait: impl Fn() -> KafkaResult<()>) -> KafkaResult<()> {
    loop {
        match send() {
            Err(KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull)) => wait()?,
            result => return result,
        }
    }
}

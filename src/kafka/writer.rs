//! Transactions: a stage's messages and offsets, committed together.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::types::RDKafkaErrorCode;
use rdkafka::{Offset, TopicPartitionList};

use super::access::{Acl, Operation, Resource, code, is_answer};
use super::client::{CALL_TIMEOUT, Settings, transient};
use super::native::{self, Outlet};
use super::producer::{Context, OffsetSender, TRANSACTION_TIMEOUT, abort, connect, end, queue, serve, wait};
use super::{Error, Membership, Result};
use crate::engine::driver::{Outcome, Transaction};
use crate::engine::output::{Destination, Message};
use crate::engine::repartition::{HOME_HEADER, Routed};

/// Where a stage's messages go, and the topics that its offsets are of.
#[derive(Clone, Debug)]
pub struct Topics {
    pub rows: String,
    pub ledger: String,
    pub dead_letters: String,
    pub partials: String,
    pub debts: String,
    /// The topics that the stage reads.
    pub sources: Vec<String>,
}

pub struct Writer {
    settings: Settings,
    id: String,
    topics: Topics,
    /// `None` until it is initialised, and after a failure that it cannot get over.
    producer: Option<(Arc<BaseProducer<Context>>, OffsetSender)>,
    /// How many partitions the client is known to see in the topic of the copies.
    partitions: Cell<usize>,
}

impl Writer {
    /// `settings` are those of [`Settings::producing`].
    pub fn new(settings: Settings, id: &str, topics: Topics) -> Self {
        let settings =
            settings.require("transactional.id", id).prefer("transaction.timeout.ms", TRANSACTION_TIMEOUT.as_millis());
        Self { settings, id: id.into(), topics, producer: None, partitions: Cell::new(0) }
    }

    /// Takes over the transactional id if it has not yet. That ends, one way or the other, any transaction that an
    /// earlier holder left open; until then, committed offsets cannot be read.
    pub fn prepare(&mut self) -> Result<()> {
        if self.producer.is_none() {
            let producer: BaseProducer<Context> = self.settings.create(Context::default())?;
            connect(&producer, &self.topics.sources[0]);
            if let Err(error) = producer.init_transactions(CALL_TIMEOUT) {
                Acl(Operation::Write, Resource::TransactionalId(&self.id)).refused(code(&error)).map_or(Ok(()), Err)?;
                serve(&producer);
                let complaint = producer.context().complaints.take().map(|complaint| format!(" ({complaint})"));
                return Err(Error::Transient(format!(
                    "{}{}",
                    transient("start transactions")(error),
                    complaint.unwrap_or_default()
                )));
            }
            let offsets = OffsetSender::start()
                .map_err(|error| Error::Transient(format!("cannot start thread offsets: {error}")))?;
            self.producer = Some((Arc::new(producer), offsets));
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
        let Some((producer, offsets)) = &self.producer else {
            return Err((Outcome::Aborted, "transactions have not started".into()));
        };
        let deadline = Instant::now() + TRANSACTION_TIMEOUT;
        let sent = self.send(producer, offsets, transaction, membership, deadline);
        let may_have_landed = sent.is_ok();
        let Err(error) = sent.and_then(|()| end(producer, deadline)) else { return Ok(()) };
        let aborted = abort(producer) && !may_have_landed;
        let refused = producer.context().refused.lock().ok().and_then(|mut refused| refused.take());
        let cause = self.forbidden(producer, transaction, &error).or(refused);
        let cause = cause.unwrap_or_else(|| match code(&error) {
            Some(RDKafkaErrorCode::IllegalGeneration | RDKafkaErrorCode::UnknownMemberId) => {
                "cannot commit, because the group has rebalanced".into()
            }
            _ => format!("cannot commit: {error}"),
        });
        // A request that was not answered may yet arrive, and only a new epoch keeps it out of the next transaction.
        let was_answered = is_answer(&error);
        if !(aborted && was_answered) {
            self.producer = None;
        }
        Err((if aborted { Outcome::Aborted } else { Outcome::Unknown }, cause))
    }

    /// The ACL that a transaction failed for want of. Its error does not say on which topic.
    fn forbidden(
        &self,
        producer: &BaseProducer<Context>,
        transaction: &Transaction,
        error: &KafkaError,
    ) -> Option<String> {
        // Sending to a transaction that has already failed is an error of state.
        let may_be = [RDKafkaErrorCode::TopicAuthorizationFailed, RDKafkaErrorCode::State];
        code(error).filter(|code| may_be.contains(code))?;
        let mut written: BTreeSet<&str> =
            transaction.messages.iter().map(|message| self.record(message).topic).collect();
        written.extend(transaction.copies.first().map(|_| self.topics.rows.as_str()));
        let written = written.into_iter().map(|topic| (Operation::Write, topic));
        let mut needed = written.chain(self.topics.sources.iter().map(|topic| (Operation::Read, topic.as_str())));
        let (operation, topic) = needed.find(|&(operation, topic)| {
            match native::describe_topic(producer.client(), topic, CALL_TIMEOUT) {
                Ok(facts) => facts.forbids(operation),
                Err(error) => error == RDKafkaErrorCode::TopicAuthorizationFailed,
            }
        })?;
        Some(Acl(operation, Resource::Topic(topic)).to_string())
    }

    fn send(
        &self,
        producer: &Arc<BaseProducer<Context>>,
        sender: &OffsetSender,
        transaction: &Transaction,
        membership: &Membership,
        deadline: Instant,
    ) -> KafkaResult<()> {
        let wait = || wait(producer, deadline);
        producer.begin_transaction()?;
        for message in &transaction.messages {
            queue(|| producer.send(self.record(message)).map_err(|(error, _)| error), wait)?;
        }
        for copies in &transaction.copies {
            self.send_copies(producer, copies, wait)?;
        }
        let mut offsets = TopicPartitionList::new();
        for (partition, committed) in &transaction.offsets {
            let mut entry = offsets.add_partition(&self.topics.sources[partition.topic], partition.partition);
            entry.set_offset(Offset::Offset(committed.offset))?;
            entry.set_metadata(&committed.metadata);
        }
        sender.send(producer, offsets, membership, deadline)?;
        while producer.in_flight_count() > 0 {
            wait()?;
        }
        Ok(())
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

    fn record<'a>(&'a self, message: &'a Message) -> BaseRecord<'a, [u8], [u8]> {
        let record = match message.to {
            Destination::Rows => BaseRecord::to(&self.topics.rows),
            Destination::Ledger => BaseRecord::to(&self.topics.ledger),
            Destination::DeadLetters => BaseRecord::to(&self.topics.dead_letters),
            Destination::Debts => BaseRecord::to(&self.topics.debts).partition(0),
            Destination::Partials(index) => BaseRecord::to(&self.topics.partials).partition(index),
        };
        let record = record.key(&message.key[..]);
        if message.value.is_empty() { record } else { record.payload(&message.value[..]) }
    }
}

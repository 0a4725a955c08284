//! Transactions: a stage's messages and offsets, committed together.

use std::cell::Cell;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::producer::{BaseProducer, Producer};
use rdkafka::types::RDKafkaErrorCode;
use rdkafka::{Offset, TopicPartitionList};

use super::access::{Acl, Operation, Resource, code, is_answer};
use super::client::{CALL_TIMEOUT, Settings, transient};
use super::native::{self, Outlet};
use super::producer::{Context, OffsetSender, abort, connect, end, queue, serve, wait};
use super::{Error, Guard, Membership, Result};
use crate::engine::continuity::Break;
use crate::engine::driver::{Outcome, Transaction};
use crate::engine::output::{Destination, Message, Routes};
use crate::engine::repartition::{HOME_HEADER, Routed};

/// The most messages that are queued in one call. It holds a lock that the client's threads need.
const RUN_MAX: usize = 256;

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

/// Why a transaction did not commit.
#[derive(Debug)]
pub(crate) enum Failure {
    /// What is known of it, and the cause. It can be tried again.
    Retry(Outcome, String),
    /// It was made from a topic that has since been replaced.
    Broken(Break),
}

pub struct Writer {
    settings: Settings,
    id: String,
    topics: Topics,
    routes: Routes,
    /// `None` until it is initialised, and after a failure that it cannot get over.
    producer: Option<(Arc<BaseProducer<Context>>, OffsetSender)>,
    /// How many partitions the client is known to see in the topic of the copies.
    partitions: Cell<usize>,
}

impl Writer {
    /// `settings` are those of [`Settings::producing`].
    pub fn new(settings: Settings, id: &str, topics: Topics) -> Self {
        let timeout = settings.transaction_timeout.as_millis();
        let settings = settings.require("transactional.id", id).require("transaction.timeout.ms", timeout);
        Self { settings, id: id.into(), topics, routes: Routes::default(), producer: None, partitions: Cell::new(0) }
    }

    /// Each query's rows go to its own topic.
    pub(crate) fn routed(self, routes: Routes) -> Self {
        Self { routes, ..self }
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
    pub(crate) fn commit_guarded(
        &mut self,
        transaction: &Transaction,
        membership: &Membership,
        guard: Option<Guard<'_>>,
    ) -> std::result::Result<(), Failure> {
        let Some((producer, offsets)) = &self.producer else {
            return Err(Failure::Retry(Outcome::Aborted, "transactions have not started".into()));
        };
        let deadline = Instant::now() + self.settings.transaction_timeout;
        let send = || self.send(producer, offsets, transaction, membership, deadline);
        let (sent, verdict) = match guard {
            Some(guard) => guard.around(send),
            None => (send(), Ok(Ok(()))),
        };
        let may_have_landed = sent.is_ok() && matches!(verdict, Ok(Ok(())));
        let sent = sent.and_then(|()| if may_have_landed { end(producer, deadline) } else { Ok(()) });
        if may_have_landed && sent.is_ok() {
            return Ok(());
        }
        let aborted = abort(producer) && !may_have_landed;
        let cause = sent.as_ref().err().map(|error| self.cause(producer, transaction, error));
        // A request that was not answered may yet arrive, and only a new epoch keeps it out of the next transaction.
        if !(aborted && sent.as_ref().err().is_none_or(is_answer)) {
            self.producer = None;
        }
        let cause = cause.or_else(|| verdict.as_ref().err().map(|error| format!("cannot commit: {error}")));
        Err(match verdict {
            Ok(Err(broken)) => Failure::Broken(broken),
            _ => Failure::Retry(if aborted { Outcome::Aborted } else { Outcome::Unknown }, cause.unwrap_or_default()),
        })
    }

    fn cause(&self, producer: &BaseProducer<Context>, transaction: &Transaction, error: &KafkaError) -> String {
        let refused = producer.context().refused.lock().ok().and_then(|mut refused| refused.take());
        if matches!(code(error), Some(RDKafkaErrorCode::IllegalGeneration | RDKafkaErrorCode::UnknownMemberId)) {
            return "cannot commit, because the group has rebalanced".into();
        }
        self.unusable_topic(producer, transaction).or(refused).unwrap_or_else(|| match code(error) {
            Some(RDKafkaErrorCode::OperationTimedOut) => {
                let topics = Vec::from_iter(self.written(transaction)).join("`, `");
                let what = if topics.is_empty() { "of offsets alone".into() } else { format!("to `{topics}`") };
                format!("cannot commit: the broker has not taken a transaction {what} in time")
            }
            _ => format!("cannot commit: {error}"),
        })
    }

    fn written<'a>(&'a self, transaction: &'a Transaction) -> BTreeSet<&'a str> {
        let messages = transaction.messages.iter().map(|message| self.place(message).0);
        messages.chain(transaction.copies.first().map(|_| self.topics.rows.as_str())).collect()
    }

    /// The topic that is missing, or that lacks an ACL. A transaction's own error does not say which.
    fn unusable_topic(&self, producer: &BaseProducer<Context>, transaction: &Transaction) -> Option<String> {
        let written = self.written(transaction).into_iter().map(|topic| (Operation::Write, topic));
        let needed: Vec<_> =
            written.chain(self.topics.sources.iter().map(|it| (Operation::Read, it.as_str()))).collect();
        let topics: BTreeSet<&str> = needed.iter().map(|&(_, topic)| topic).collect();
        let answer = native::ask_topics(producer.client(), &topics, true, CALL_TIMEOUT).ok()?.answer().ok()?;
        let facts: BTreeMap<_, _> = topics.into_iter().zip(answer).collect();
        needed.into_iter().find_map(|(operation, topic)| match &facts[topic] {
            Err(RDKafkaErrorCode::UnknownTopicOrPartition) => {
                Some(format!("cannot commit: topic `{topic}` does not exist"))
            }
            Ok(facts) if !facts.forbids(operation) => None,
            Ok(_) | Err(RDKafkaErrorCode::TopicAuthorizationFailed) => {
                Some(Acl(operation, Resource::Topic(topic)).to_string())
            }
            Err(_) => None,
        })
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
        self.send_messages(producer, &transaction.messages, wait)?;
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

    fn send_messages(
        &self,
        producer: &BaseProducer<Context>,
        messages: &[Message],
        wait: impl Fn() -> KafkaResult<()>,
    ) -> KafkaResult<()> {
        let (mut outlets, mut run) = (BTreeMap::new(), Vec::new());
        let mut placed = messages.iter().map(|message| (self.place(message), message)).peekable();
        while let Some(&((topic, partition), _)) = placed.peek() {
            let outlet = match outlets.entry(topic) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(Outlet::new(producer.client(), topic)?),
            };
            let alike = std::iter::from_fn(|| placed.next_if(|(place, _)| *place == (topic, partition)));
            run.clear();
            run.extend(
                alike.take(RUN_MAX).map(|(_, it)| [Some(&it.key[..]), Some(&it.value[..]).filter(|it| !it.is_empty())]),
            );
            let mut left = &run[..];
            queue(|| outlet.send_all(partition, &mut left), &wait)?;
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
            let (partition, copy) = (Some(placed.partition as i32), placed.copy);
            queue(
                || outlet.send(partition, Some(copy.timestamp), [copy.key, copy.value], copy.headers().chain(home)),
                &wait,
            )
        })
    }

    /// The topic, and the partition unless the key chooses it.
    fn place(&self, message: &Message) -> (&str, Option<i32>) {
        match message.to {
            Destination::Rows => self.routes.of(&message.key).unwrap_or((&self.topics.rows, None)),
            Destination::Ledger => (&self.topics.ledger, None),
            Destination::DeadLetters => (&self.topics.dead_letters, None),
            Destination::Debts => (&self.topics.debts, Some(0)),
            Destination::Partials(index) => (&self.topics.partials, Some(index)),
        }
    }
}

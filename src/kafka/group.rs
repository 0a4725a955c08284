//! A stage's place in its consumer group, and the questions that it asks the cluster. It fetches no record.

use std::collections::BTreeMap;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, ConsumerGroupMetadata, RebalanceProtocol};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::types::{RDKafkaErrorCode, RDKafkaRespErr};
use rdkafka::{ClientContext, TopicPartitionList};

use super::admin::partition_count;
use super::client::{CALL_TIMEOUT, Complaints, Settings, serve, transient};
use super::{Error, Result};
use crate::block::{Offset, Source};
use crate::stage::{Committed, Ends, Recovery};
use crate::time::Millis;

#[derive(Debug)]
pub enum Change {
    Assigned(Vec<Source>),
    Revoked(Vec<Source>),
}

/// Proof of who this instance was in its group at one moment. The broker refuses offsets that come with a stale one.
pub struct Membership(pub(super) ConsumerGroupMetadata);

struct Context {
    topics: Vec<String>,
    changes: Mutex<Vec<Change>>,
    complaints: Complaints,
}

impl ClientContext for Context {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.complaints.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.complaints.error(error, reason);
    }
}

impl ConsumerContext for Context {
    /// Notes the change, and answers with an empty assignment, so that this client fetches nothing.
    fn rebalance(&self, consumer: &BaseConsumer<Self>, event: RDKafkaRespErr, partitions: &mut TopicPartitionList) {
        let sources =
            partitions.elements().iter().filter_map(|at| source(&self.topics, at.topic(), at.partition())).collect();
        let assigned = event == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS;
        if let Ok(mut changes) = self.changes.lock() {
            changes.push(if assigned { Change::Assigned(sources) } else { Change::Revoked(sources) });
        }
        let none = TopicPartitionList::new();
        let answered = match (consumer.rebalance_protocol(), assigned) {
            (RebalanceProtocol::Cooperative, true) => consumer.incremental_assign(&none),
            (RebalanceProtocol::Cooperative, false) => consumer.incremental_unassign(&none),
            (_, true) => consumer.assign(&none),
            (_, false) => consumer.unassign(),
        };
        if let Err(error) = answered {
            tracing::debug!(%error, "could not answer a rebalance");
        }
    }
}

pub struct Group {
    /// Never dropped, because that waits for the broker with no limit. [`Self::leave`] has one.
    consumer: ManuallyDrop<BaseConsumer<Context>>,
    name: String,
}

impl Group {
    /// A member that restarts under the same `instance` gets its partitions back at once, with no rebalance.
    pub fn new(settings: Settings, name: &str, instance: &str, topics: Vec<String>) -> Result<Self> {
        let settings = settings
            .consumer(name)
            .prefer("group.instance.id", instance)
            .prefer("partition.assignment.strategy", "cooperative-sticky")
            .prefer("session.timeout.ms", 10_000)
            .prefer("heartbeat.interval.ms", 1_000);
        let context = Context { topics, changes: Mutex::default(), complaints: Complaints::default() };
        Ok(Self { consumer: ManuallyDrop::new(settings.create(context)?), name: name.into() })
    }

    fn topics(&self) -> &[String] {
        &self.consumer.context().topics
    }

    pub fn join(&self) -> Result<()> {
        let topics: Vec<&str> = self.topics().iter().map(String::as_str).collect();
        self.consumer
            .subscribe(&topics)
            .map_err(|error| Error::Fatal(format!("cannot join group `{}`: {error}", self.name)))
    }

    /// Leaves at once. Merely closing would keep a static member's partitions until its session timed out.
    pub fn leave(&self, timeout: Duration) {
        self.consumer.unsubscribe();
        let started = Instant::now();
        let is_member = || self.consumer.context().changes.lock().is_ok_and(|changes| changes.is_empty());
        while is_member() && started.elapsed() < timeout / 4 {
            self.consumer.poll(Duration::from_millis(5));
        }
        if self.consumer.close_queue().is_ok() {
            while !self.consumer.closed() && started.elapsed() < timeout {
                self.consumer.poll(Duration::from_millis(5));
            }
        }
    }

    /// The changes of ownership since the last call. Only one thread may call this and [`Self::membership`]:
    /// the group cannot give a partition away until this has reported it revoked, so a membership is never
    /// newer than the ownership that its caller knows.
    pub fn poll(&self) -> Result<Vec<Change>> {
        let errors = serve(&self.consumer);
        match self.consumer.client().fatal_error() {
            Some((RDKafkaErrorCode::FencedInstanceId, _)) => {
                let fix = "give each its own `runtime.instance`";
                return Err(Error::Fatal(format!(
                    "another instance has joined group `{}` under this one's id; {fix}",
                    self.name
                )));
            }
            Some((_, cause)) => return Err(Error::Fatal(format!("cannot stay in group `{}`: {cause}", self.name))),
            None => {}
        }
        let changes = self.consumer.context().changes.lock().map(|mut changes| std::mem::take(&mut *changes));
        let changes = changes.expect("a panic ends the process");
        // Lost connections are reported by the calls that they make fail. What a broker refuses shows only here.
        let refusal = errors.iter().find(|error| error.rdkafka_error_code().is_some_and(|code| code as i32 > 0));
        match refusal {
            // A change has been answered already, so no error may keep it from the caller.
            Some(error) if changes.is_empty() => Err(Error::Transient(format!("group `{}`: {error}", self.name))),
            _ => Ok(changes),
        }
    }

    pub fn membership(&self) -> Option<Membership> {
        self.consumer.group_metadata().map(Membership)
    }

    /// Each topic's partition count.
    pub fn partitions(&self) -> Result<Vec<i32>> {
        self.topics().iter().map(|topic| self.partitions_of(topic)).collect()
    }

    pub fn partitions_of(&self, topic: &str) -> Result<i32> {
        let count = partition_count(self.consumer.client(), topic).map_err(|error| self.explain(error))?;
        count.ok_or_else(|| Error::Transient(format!("topic `{topic}` does not exist")))
    }

    fn explain(&self, error: Error) -> Error {
        match self.consumer.context().complaints.take() {
            Some(complaint) => Error::Transient(format!("{error} ({complaint})")),
            None => error,
        }
    }

    /// Where each log's readable part ends, in one request to each broker.
    pub fn ends(&self, partitions: &[i32]) -> Result<Ends> {
        self.offsets_at(partitions, -1)
    }

    /// The offsets that each log holds.
    pub fn logs(&self, partitions: &[i32]) -> Result<BTreeMap<Source, Range<Offset>>> {
        let (starts, ends) = (self.offsets_at(partitions, -2)?, self.ends(partitions)?);
        Ok(starts.into_iter().zip(ends.into_values()).map(|((source, start), end)| (source, start..end)).collect())
    }

    /// Kafka takes the times -1 and -2 to mean a log's end and its start, which every log has.
    fn offsets_at(&self, partitions: &[i32], time: Millis) -> Result<BTreeMap<Source, Offset>> {
        let offsets = self.first_since(partitions, time)?;
        if offsets.len() < Source::all(partitions).count() {
            return Err(self.no_offsets(KafkaError::OffsetFetch(RDKafkaErrorCode::OffsetNotAvailable)));
        }
        Ok(offsets)
    }

    /// The first offset whose timestamp is `time` or later, in each log that has one.
    pub fn first_since(&self, partitions: &[i32], time: Millis) -> Result<BTreeMap<Source, Offset>> {
        let asked = list(self.topics(), Source::all(partitions).map(|source| (source, time)));
        let found = self.consumer.offsets_for_times(asked, CALL_TIMEOUT);
        found.and_then(|found| self.entries(&found, |offset, _| offset)).map_err(|error| self.no_offsets(error))
    }

    fn no_offsets(&self, error: KafkaError) -> Error {
        self.explain(transient(format_args!("read the offsets of `{}`", self.topics().join("`, `")))(error))
    }

    /// What the group has committed. The broker answers only when no open transaction may still change it.
    pub fn committed(&self, partitions: &[i32]) -> Result<BTreeMap<Source, Committed>> {
        let asked = list(self.topics(), Source::all(partitions).map(|source| (source, -1_001)));
        let found = self.consumer.committed_offsets(asked, CALL_TIMEOUT);
        found
            .and_then(|found| self.entries(&found, |offset, metadata| Committed { offset, metadata: metadata.into() }))
            .map_err(|error| self.explain(transient(format_args!("read the offsets of group `{}`", self.name))(error)))
    }

    pub fn recover(&self) -> Result<Recovery> {
        let partitions = self.partitions()?;
        let committed = self.committed(&partitions)?;
        let logs = self.logs(&partitions)?;
        Ok(Recovery { partitions, committed, logs, debts: BTreeMap::new() })
    }

    /// The partitions of an answer that have an offset.
    fn entries<T>(
        &self,
        answer: &TopicPartitionList,
        entry: fn(Offset, &str) -> T,
    ) -> KafkaResult<BTreeMap<Source, T>> {
        let mut entries = BTreeMap::new();
        for at in answer.elements() {
            at.error()?;
            if let (Some(source), rdkafka::Offset::Offset(offset)) =
                (source(self.topics(), at.topic(), at.partition()), at.offset())
            {
                entries.insert(source, entry(offset, at.metadata()));
            }
        }
        Ok(entries)
    }
}

fn source(topics: &[String], topic: &str, partition: i32) -> Option<Source> {
    Some(Source { topic: topics.iter().position(|name| name == topic)?, partition })
}

/// librdkafka's form of these sources and offsets. A negative offset is one of its special values.
pub(super) fn list(topics: &[String], offsets: impl IntoIterator<Item = (Source, Offset)>) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    for (source, offset) in offsets {
        let mut entry = list.add_partition(&topics[source.topic], source.partition);
        entry.set_offset(rdkafka::Offset::from_raw(offset)).expect("the offset came from Kafka or is a special value");
    }
    list
}

//! The questions that a stage asks the cluster through its group's client: about partitions, logs and commits.

use std::collections::BTreeMap;
use std::ops::Range;

use rdkafka::TopicPartitionList;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::types::RDKafkaErrorCode;

use super::access::{Acl, Operation, Resource, code};
use super::admin::partition_count;
use super::client::{CALL_TIMEOUT, transient};
use super::{Error, Group, Result};
use crate::engine::driver::{Committed, Ends, Recovery};
use crate::model::block::{Offset, TopicPartition};
use crate::model::time::Millis;

/// The times that Kafka takes to mean a log's end and its start, which every log has.
const END: Millis = -1;
const START: Millis = -2;

/// librdkafka's offset for none.
const UNKNOWN: Offset = -1_001;

type Commits = BTreeMap<TopicPartition, Committed>;

impl Group {
    /// Each topic's partition count.
    pub fn partitions(&self) -> Result<Vec<i32>> {
        self.topics().iter().map(|topic| self.partitions_of(topic)).collect()
    }

    pub fn partitions_of(&self, topic: &str) -> Result<i32> {
        let count = partition_count(self.consumer().client(), topic).map_err(|error| self.explain(error))?;
        count.ok_or_else(|| Error::Transient(format!("topic `{topic}` does not exist")))
    }

    /// Where each log's readable part ends, in one request to each broker.
    pub fn ends(&self, counts: &[i32]) -> Result<Ends> {
        self.offsets_at(counts, END)
    }

    /// The offsets that each log holds.
    pub fn logs(&self, counts: &[i32]) -> Result<BTreeMap<TopicPartition, Range<Offset>>> {
        Ok(ranges(self.offsets_at(counts, START)?, self.ends(counts)?))
    }

    fn offsets_at(&self, counts: &[i32], time: Millis) -> Result<BTreeMap<TopicPartition, Offset>> {
        let offsets = self.first_since(counts, time)?;
        if offsets.len() < TopicPartition::all(counts).count() {
            return Err(self.no_offsets(KafkaError::OffsetFetch(RDKafkaErrorCode::OffsetNotAvailable)));
        }
        Ok(offsets)
    }

    /// The first offset whose timestamp is `time` or later, in each log that has one.
    pub fn first_since(&self, counts: &[i32], time: Millis) -> Result<BTreeMap<TopicPartition, Offset>> {
        let asked = list(self.topics(), TopicPartition::all(counts).map(|partition| (partition, time)));
        let found = self.consumer().offsets_for_times(asked, CALL_TIMEOUT);
        found.and_then(|found| self.entries(&found, |offset, _| offset)).map_err(|error| self.no_offsets(error))
    }

    fn no_offsets(&self, error: KafkaError) -> Error {
        self.explain(transient(format_args!("read the offsets of `{}`", self.topics().join("`, `")))(error))
    }

    /// What is committed for this member's partitions. The broker answers only when no open transaction may change it.
    pub fn committed(&self) -> Result<Commits> {
        self.commits(&self.consumer(), self.owned())
    }

    /// As [`Self::committed`], for all partitions, whoever owns them.
    pub(crate) fn all_committed(&self, counts: &[i32]) -> Result<Commits> {
        self.commits(&self.consumer(), TopicPartition::all(counts).collect())
    }

    /// What has been committed so far for the partitions of others. It does not wait for their transactions: with many
    /// instances, or one that is frozen, there is always one open.
    pub fn peers(&self, counts: &[i32]) -> Result<Commits> {
        let owned = self.owned();
        let others: Vec<_> = TopicPartition::all(counts).filter(|partition| !owned.contains(partition)).collect();
        if others.is_empty() { Ok(Commits::new()) } else { self.commits(self.onlooker()?, others) }
    }

    /// As [`Self::peers`], for all partitions.
    pub(crate) fn committed_so_far(&self, counts: &[i32]) -> Result<Commits> {
        self.commits(self.onlooker()?, TopicPartition::all(counts).collect())
    }

    fn commits<C: ConsumerContext>(
        &self,
        client: &BaseConsumer<C>,
        partitions: Vec<TopicPartition>,
    ) -> Result<Commits> {
        if partitions.is_empty() {
            return Ok(Commits::new());
        }
        let asked = list(self.topics(), partitions.into_iter().map(|partition| (partition, UNKNOWN)));
        let found = client.committed_offsets(asked, CALL_TIMEOUT);
        let entry = |offset, metadata: &str| Committed { offset, metadata: metadata.into() };
        found.and_then(|found| self.entries(&found, entry)).map_err(|error| {
            let may_be_held = code(&error) == Some(RDKafkaErrorCode::OperationTimedOut);
            let hint = if may_be_held { ", which an open transaction may be holding" } else { "" };
            let failed = transient(format!("read the offsets of group `{}`{hint}", self.name));
            let refused = Acl(Operation::Read, Resource::Group(&self.name)).refused(code(&error));
            refused.unwrap_or_else(|| self.explain(failed(error)))
        })
    }

    pub fn recover(&self) -> Result<Recovery> {
        let counts = self.partitions()?;
        // In this order, a log that another instance trims or reads meanwhile still holds the committed offset.
        let starts = self.offsets_at(&counts, START)?;
        let mut committed = self.committed()?;
        committed.extend(self.peers(&counts)?);
        let logs = ranges(starts, self.ends(&counts)?);
        Ok(Recovery { partitions: counts, committed, logs, debts: BTreeMap::new() })
    }

    /// The partitions of an answer that have an offset.
    fn entries<T>(
        &self,
        answer: &TopicPartitionList,
        entry: fn(Offset, &str) -> T,
    ) -> KafkaResult<BTreeMap<TopicPartition, T>> {
        let mut entries = BTreeMap::new();
        for at in answer.elements() {
            at.error()?;
            if let (Some(partition), rdkafka::Offset::Offset(offset)) =
                (topic_partition(self.topics(), at.topic(), at.partition()), at.offset())
            {
                entries.insert(partition, entry(offset, at.metadata()));
            }
        }
        Ok(entries)
    }
}

fn ranges(starts: BTreeMap<TopicPartition, Offset>, ends: Ends) -> BTreeMap<TopicPartition, Range<Offset>> {
    starts.into_iter().zip(ends.into_values()).map(|((partition, start), end)| (partition, start..end)).collect()
}

pub(super) fn topic_partition(topics: &[String], topic: &str, partition: i32) -> Option<TopicPartition> {
    Some(TopicPartition { topic: topics.iter().position(|name| name == topic)?, partition })
}

/// librdkafka's form of these partitions and offsets. A negative offset is one of its special values.
pub(super) fn list(
    topics: &[String],
    offsets: impl IntoIterator<Item = (TopicPartition, Offset)>,
) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    for (partition, offset) in offsets {
        let mut entry = list.add_partition(&topics[partition.topic], partition.partition);
        entry.set_offset(rdkafka::Offset::from_raw(offset)).expect("the offset came from Kafka or is a special value");
    }
    list
}

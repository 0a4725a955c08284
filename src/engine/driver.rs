//! What a stage and its driver exchange: where to fetch, what to commit, and what the cluster holds.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::engine::output::Message;
use crate::engine::repartition::Routed;
use crate::model::block::{Offset, TopicPartition};

/// Where each partition ends, for a run that stops there.
pub type Ends = BTreeMap<TopicPartition, Offset>;

/// What a stage wants of its fetcher. The driver does it before it hands over more records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Steer {
    /// Deliver the partition from this offset, and nothing that was fetched before.
    Fetch(TopicPartition, Offset),
    /// Deliver nothing until the next `Fetch`.
    Pause(TopicPartition),
    /// Forget the partition.
    Release(TopicPartition),
}

/// Messages and offsets that land together or not at all.
#[derive(Debug, Default)]
pub struct Transaction {
    pub messages: Vec<Message>,
    /// For the output topic of a job that repartitions.
    pub copies: Vec<Routed>,
    /// Never empty: the group's check on these offsets is what stops a stale owner.
    pub offsets: Vec<(TopicPartition, Committed)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Committed {
    pub offset: Offset,
    pub metadata: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Committed,
    /// Nothing landed.
    Aborted,
    /// Only the committed offsets can tell.
    Unknown,
}

/// What the cluster holds for all of a stage's partitions, whoever owns them.
#[derive(Clone, Debug, Default)]
pub struct Recovery {
    /// Each topic's partition count.
    pub partitions: Vec<i32>,
    pub committed: BTreeMap<TopicPartition, Committed>,
    /// The offsets that each log holds. Read after `committed`, so no committed offset is past its log's end.
    pub logs: BTreeMap<TopicPartition, Range<Offset>>,
    /// The debts topic as compaction would leave it, read after `committed`. Only the map stage may need it.
    pub debts: BTreeMap<Vec<u8>, Vec<u8>>,
}

/// Raises each partition count to the one given.
pub(super) fn raise(partitions: &mut Vec<i32>, to: &[i32]) {
    partitions.resize(partitions.len().max(to.len()), 0);
    partitions.iter_mut().zip(to).for_each(|(count, &new)| *count = new.max(*count));
}

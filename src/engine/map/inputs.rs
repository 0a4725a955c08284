//! The input partitions that an instance is reading, taken together.

use std::collections::BTreeMap;

use super::input::InputPartition;
use super::task::MapTask;
use crate::model::block::{Lane, Offset, Piece, Ticket, TopicPartition};
use crate::model::time::Millis;

#[derive(Debug)]
pub struct Inputs<R> {
    partitions: BTreeMap<TopicPartition, InputPartition<R>>,
    /// Counts the times that all were dropped. Workers may still hold blocks from before, whose tickets are void.
    lease: u64,
}

impl<R: Piece> Inputs<R> {
    pub fn new() -> Self {
        Self { partitions: BTreeMap::new(), lease: 0 }
    }

    pub fn len(&self) -> usize {
        self.partitions.len()
    }

    pub fn contains(&self, partition: TopicPartition) -> bool {
        self.partitions.contains_key(&partition)
    }

    pub fn get(&self, partition: TopicPartition) -> Option<&InputPartition<R>> {
        self.partitions.get(&partition)
    }

    pub fn get_mut(&mut self, partition: TopicPartition) -> Option<&mut InputPartition<R>> {
        self.partitions.get_mut(&partition)
    }

    pub fn iter(&self) -> impl Iterator<Item = &InputPartition<R>> {
        self.partitions.values()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut InputPartition<R>> {
        self.partitions.values_mut()
    }

    pub fn insert(&mut self, input: InputPartition<R>) {
        self.partitions.insert(input.partition, input);
    }

    /// Forgets all uncommitted work, and returns the partitions that were being read.
    pub fn drop_all(&mut self) -> impl Iterator<Item = TopicPartition> + use<R> {
        self.lease += 1;
        std::mem::take(&mut self.partitions).into_keys()
    }

    /// The lane's next block of a partition, of at most `span` offsets.
    pub fn take_task(
        &mut self,
        partition: TopicPartition,
        lane: Lane,
        span: Offset,
        wall: Millis,
    ) -> Option<MapTask<R>> {
        self.partitions.get_mut(&partition)?.take_task(lane, self.lease, span, wall)
    }

    /// The partition that is waiting for a ticket's block. `None` if the ticket is void.
    pub fn holder_of(&mut self, ticket: &Ticket) -> Option<&mut InputPartition<R>> {
        self.partitions.get_mut(&ticket.source).filter(|_| ticket.has_lease(self.lease))
    }

    pub fn least_watermark(&self) -> Option<Millis> {
        self.iter().map(|input| input.cursor.watermark.time).min()
    }

    /// The memory of the live records that are fetched, and not handed to a worker yet.
    pub fn delayed_bytes(&self) -> usize {
        self.iter().map(|input| input.feed.bytes()).sum()
    }

    /// Whether the backfill lane is waiting for records, and holds less than `bytes_max` of them.
    pub fn awaits_backfill(&self, bytes_max: usize) -> bool {
        let mut feeds = self.iter().filter_map(InputPartition::backfill_feed);
        feeds.any(|feed| feed.awaits_planned()) && self.backfill_bytes() < bytes_max
    }

    /// The memory of the records that are fetched for debts, and not handed to a worker yet.
    pub fn backfill_bytes(&self) -> usize {
        self.iter().filter_map(InputPartition::backfill_feed).map(|feed| feed.bytes()).sum()
    }

    /// The partition whose debts hold back the oldest window, of those that have records at hand to repay them.
    pub fn next_debtor(&self) -> Option<TopicPartition> {
        self.iter().filter_map(|input| Some((input.repayable_from()?, input.partition))).min().map(|(_, it)| it)
    }
}

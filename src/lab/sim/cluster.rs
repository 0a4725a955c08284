//! A model of Kafka: logs, groups with generations, atomic transactions, and a client that fetches.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::engine::continuity::{self, TopicIds};
use crate::engine::driver::{Committed, Recovery, Steer, Transaction};
use crate::engine::editions;
use crate::engine::fetcher::Delivery;
use crate::engine::output::{Destination, Message};
use crate::engine::repartition::{Placed, Routed};
use crate::job::plan::Plan;
use crate::model::block::{Line, Offset, Records, TopicPartition};
use crate::model::time::{Millis, Seconds};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Map,
    Merge,
}

#[derive(Debug, Default)]
pub struct Log {
    pub offsets: Range<Offset>,
    /// Deleted records stay here, for the checker.
    pub records: Vec<Line>,
}

impl Log {
    pub fn append(&mut self, timestamp: Millis, value: Vec<u8>) {
        self.records.push(Line { offset: self.offsets.end, timestamp, value, dropped: 0 });
        self.offsets.end += 1;
    }

    /// The timestamp of the last record before `offset`.
    pub fn time_before(&self, offset: Offset) -> Option<Millis> {
        self.between(0..offset).last().map(|last| last.timestamp)
    }

    pub fn between(&self, offsets: Range<Offset>) -> &[Line] {
        let before = |offset| self.records.partition_point(|record| record.offset < offset);
        &self.records[before(offsets.start)..before(offsets.end)]
    }
}

/// Topics of one size, and the offsets of the one group that reads them.
#[derive(Debug)]
pub struct Topics {
    /// The partitions of each.
    size: usize,
    pub logs: Vec<Log>,
    pub committed: BTreeMap<TopicPartition, Committed>,
}

impl Topics {
    fn new(topics: usize, partitions: usize) -> Self {
        Self {
            size: partitions / topics,
            logs: (0..partitions).map(|_| Log::default()).collect(),
            committed: BTreeMap::new(),
        }
    }

    pub fn partitions(&self) -> impl Iterator<Item = (TopicPartition, &Log)> {
        (0..)
            .map(|index| TopicPartition { topic: index / self.size, partition: (index % self.size) as i32 })
            .zip(&self.logs)
    }

    pub fn log(&self, partition: TopicPartition) -> &Log {
        &self.logs[self.index(partition)]
    }

    /// Empties a topic. Kafka deletes a group's offsets with their topic.
    pub fn recreate(&mut self, topic: usize) {
        self.logs[topic * self.size..][..self.size].fill_with(Log::default);
        self.committed.retain(|partition, _| partition.topic != topic);
    }

    pub fn index(&self, partition: TopicPartition) -> usize {
        partition.topic * self.size + partition.partition as usize
    }

    /// Each topic's number of partitions.
    pub fn counts(&self) -> Vec<i32> {
        vec![self.size as i32; self.logs.len() / self.size]
    }

    pub fn recovery(&self) -> Recovery {
        let logs = self.partitions().map(|(partition, log)| (partition, log.offsets.clone())).collect();
        Recovery { partitions: self.counts(), committed: self.committed.clone(), logs, ..Recovery::default() }
    }
}

/// A record that a job has repartitioned.
#[derive(Debug)]
pub struct Copied {
    pub partition: usize,
    /// Its home header.
    pub home: Option<usize>,
    pub value: Vec<u8>,
}

#[derive(Debug)]
pub struct Cluster {
    pub input: Topics,
    pub partials: Topics,
    /// The debts topic, as compaction would leave it.
    pub debts: BTreeMap<Vec<u8>, Vec<u8>>,
    pub ids: TopicIds,
    pub output: Vec<(Millis, Message)>,
    pub copies: Vec<Copied>,
    /// Both groups have the same members, and rebalance together.
    pub generation: u64,
    members: Vec<u64>,
}

impl Cluster {
    pub fn new(plan: &Plan, partitions: usize, merge_partitions: usize) -> Self {
        let (input, partials) = (Topics::new(plan.input.topics.len(), partitions), Topics::new(1, merge_partitions));
        let names = plan.input.topics.iter().cloned().chain([plan.partials_topic()]);
        Self {
            input,
            partials,
            debts: BTreeMap::new(),
            ids: TopicIds(names.map(|name| (name, 1)).collect()),
            output: Vec::new(),
            copies: Vec::new(),
            generation: 0,
            members: Vec::new(),
        }
    }

    pub fn debt_count(&self) -> usize {
        self.debts.keys().filter(|key| !continuity::is_start_marker(key) && !editions::is_key(key)).count()
    }

    pub fn join(&mut self, member: u64) {
        if !self.members.contains(&member) {
            self.members.push(member);
            self.generation += 1;
        }
    }

    pub fn leave(&mut self, member: u64) {
        self.members.retain(|&other| other != member);
        self.generation += 1;
    }

    pub fn assignment(&self, topics: &Topics, member: u64) -> Vec<TopicPartition> {
        let owners = topics.partitions().zip(self.members.iter().cycle());
        owners.filter(|&(_, &owner)| owner == member).map(|((partition, _), _)| partition).collect()
    }

    /// Lands a transaction whole, unless the group has moved on from `generation`.
    pub fn commit(&mut self, wall: Millis, stage: Stage, generation: u64, transaction: Transaction) -> bool {
        if generation != self.generation {
            return false;
        }
        for Placed { copy, partition, home } in transaction.copies.iter().flat_map(Routed::by_partition) {
            self.copies.push(Copied { partition, home, value: copy.value.unwrap_or_default().to_vec() });
        }
        for message in transaction.messages {
            match message.to {
                Destination::Partials(index) => self.partials.logs[index as usize].append(wall, message.value),
                Destination::Debts if message.value.is_empty() => drop(self.debts.remove(&message.key)),
                Destination::Debts => drop(self.debts.insert(message.key, message.value)),
                _ => self.output.push((wall, message)),
            }
        }
        for (partition, committed) in transaction.offsets {
            if stage == Stage::Merge {
                // Trimming at once is the harshest test of the offset that the merge stage commits.
                let offsets = &mut self.partials.logs[partition.partition as usize].offsets;
                offsets.start = committed.offset.min(offsets.end);
            }
            if stage == Stage::Map { &mut self.input } else { &mut self.partials }
                .committed
                .insert(partition, committed);
        }
        true
    }
}

/// A producer quota, which all instances share.
#[derive(Debug)]
pub struct Quota {
    pub bytes_per_second: f64,
    /// What has been written so far is paid for by this time.
    pub paid_at: Seconds,
}

impl Quota {
    /// Kafka measures a client's rate over about this long, so a client that has been quiet may write that much at once.
    const BURST: Seconds = 10.0;

    /// When the broker will have taken a transaction. It takes no more of one after its `deadline`.
    pub fn take(&mut self, now: Seconds, transaction: &Transaction, deadline: Seconds) -> Option<Seconds> {
        let copies =
            transaction.copies.iter().flat_map(Routed::by_partition).map(|it| it.copy.value.map_or(0, <[u8]>::len));
        let bytes = Message::bytes(&transaction.messages) + copies.sum::<usize>();
        let taken_at = self.paid_at.max(now - Self::BURST) + bytes as f64 / self.bytes_per_second;
        self.paid_at = taken_at.min(deadline);
        (taken_at <= deadline).then_some(taken_at)
    }
}

/// The partitions that are being fetched: each one's position, and when its last seek is answered.
#[derive(Debug, Default)]
pub struct Client(BTreeMap<TopicPartition, (Offset, Seconds)>);

impl Client {
    pub fn steer(&mut self, steer: Steer, answered_at: Seconds) {
        match steer {
            Steer::Fetch(partition, offset) => self.0.insert(partition, (offset, answered_at)),
            Steer::Pause(partition) | Steer::Release(partition) => self.0.remove(&partition),
        };
    }

    pub fn position(&self, partition: TopicPartition) -> Option<Offset> {
        self.0.get(&partition).map(|&(position, _)| position)
    }

    /// Up to `limit` records of each partition. `pack` makes pieces of those that a log has in a range.
    pub fn fetch<R>(
        &mut self,
        now: Seconds,
        topics: &Topics,
        limit: usize,
        pack: impl Fn(&Log, Range<Offset>) -> Records<R>,
    ) -> Vec<Delivery<R>> {
        let ready = self.0.iter_mut().filter(|(_, (_, answered_at))| *answered_at <= now);
        let fetch = |(&partition, (position, _)): (&TopicPartition, &mut (Offset, Seconds))| {
            let log = topics.log(partition);
            if !(log.offsets.start..=log.offsets.end).contains(position) {
                return Delivery::Truncated;
            }
            let last = log.between(*position..Offset::MAX).iter().take(limit).next_back();
            let from = std::mem::replace(position, last.map_or(log.offsets.end, |last| last.offset + 1));
            if last.is_some() {
                Delivery::Records(partition, pack(log, from..*position))
            } else {
                Delivery::CaughtUp(partition, *position)
            }
        };
        ready.map(fetch).collect()
    }
}

/// A record of a compacted topic.
pub struct Keyed<'a> {
    pub key: &'a [u8],
    pub value: Option<&'a [u8]>,
}

impl crate::model::block::Record for Keyed<'_> {
    fn offset(&self) -> Offset {
        0
    }

    fn timestamp(&self) -> Option<crate::model::time::Millis> {
        None
    }

    fn key(&self) -> Option<&[u8]> {
        Some(self.key)
    }

    fn value(&self) -> Option<&[u8]> {
        self.value
    }

    fn headers(&self) -> Option<impl Iterator<Item = crate::model::block::Header<'_>>> {
        Some(std::iter::empty())
    }

    fn footprint(&self) -> usize {
        0
    }
}

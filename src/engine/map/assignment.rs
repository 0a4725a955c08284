//! All of the job's input partitions, as one instance knows them: which there are, where they end, and who reads them.

use std::collections::{BTreeMap, BTreeSet};

use super::drain::Drain;
use super::peers::{Commits, Peers};
use crate::engine::checkpoint::MapCheckpoint;
use crate::engine::driver::{self, Ends};
use crate::model::block::{Offset, TopicPartition};
use crate::model::time::{Millis, Seconds};

#[derive(Debug)]
pub struct Assignment {
    /// Each topic's number of partitions.
    counts: Vec<i32>,
    owned: BTreeSet<TopicPartition>,
    /// Partitions that appeared while this instance was reading, each with the instance's least watermark then.
    added: BTreeMap<TopicPartition, Millis>,
    /// Where each log was last seen to end.
    ends: Ends,
    peers: Peers,
    /// Set for a run that drains.
    drain: Option<Drain>,
}

impl Assignment {
    pub fn new(drain: Option<Ends>) -> Self {
        let (counts, owned, added, ends) = Default::default();
        Self { counts, owned, added, ends, peers: Peers::new(), drain: drain.map(Drain::new) }
    }

    pub fn counts(&self) -> &[i32] {
        &self.counts
    }

    pub fn all(&self) -> impl Iterator<Item = TopicPartition> {
        TopicPartition::all(&self.counts)
    }

    pub fn owned(&self) -> impl ExactSizeIterator<Item = TopicPartition> {
        self.owned.iter().copied()
    }

    pub fn owns(&self, partition: TopicPartition) -> bool {
        self.owned.contains(&partition)
    }

    pub fn peers(&self) -> &Peers {
        &self.peers
    }

    pub fn handle_assigned(&mut self, partitions: &[TopicPartition]) {
        self.owned.extend(partitions);
        self.peers.handle_rebalanced();
    }

    pub fn handle_revoked(&mut self, partitions: &[TopicPartition]) {
        partitions.iter().for_each(|partition| _ = self.owned.remove(partition));
    }

    /// The topics now have this many partitions. `watermark` is the instance's least, if it is reading anything.
    pub fn handle_counts(&mut self, counts: &[i32], watermark: Option<Millis>) {
        if let Some(watermark) = watermark {
            let added = TopicPartition::all(counts).filter(|it| it.partition >= self.counts[it.topic]);
            self.added.extend(added.map(|partition| (partition, watermark)));
        }
        driver::raise(&mut self.counts, counts);
    }

    /// If this instance saw the partition being added: the time up to which windows can have closed without it. From
    /// then on the instance's partials carried the new count, which made the merge stage wait for the partition.
    pub fn watermark_when_added(&self, partition: TopicPartition) -> Option<Millis> {
        self.added.get(&partition).copied()
    }

    /// Returns whether the end has moved.
    pub fn handle_end(&mut self, partition: TopicPartition, end: Offset) -> bool {
        self.ends.insert(partition, end) != Some(end)
    }

    /// The offset that this run has to reach: where a drain stops, or else where the log was last seen to end.
    pub fn end(&self, partition: TopicPartition) -> Offset {
        self.drain.as_ref().map(|drain| drain.end(partition)).or(self.ends.get(&partition).copied()).unwrap_or(0)
    }

    /// The offset that this run never reads past.
    pub fn stop(&self, partition: TopicPartition) -> Offset {
        self.drain.as_ref().map_or(Offset::MAX, |drain| drain.end(partition))
    }

    pub fn drains(&self) -> bool {
        self.drain.is_some()
    }

    /// In a run that drains, the partitions that have not got to their end.
    pub fn undrained(&self) -> Option<impl Iterator<Item = TopicPartition>> {
        self.drain.as_ref().map(Drain::left)
    }

    pub fn handle_committed(&mut self, partition: TopicPartition, offset: Offset, checkpoint: &MapCheckpoint) {
        self.drain.iter_mut().for_each(|drain| drain.handle_committed(partition, offset, checkpoint));
    }

    /// A request sent at `asked_at` found these commits of other instances.
    pub fn handle_peers(&mut self, asked_at: Seconds, commits: Commits) {
        commits.iter().for_each(|(&at, (offset, checkpoint))| self.handle_committed(at, *offset, checkpoint));
        self.peers.handle_commits(asked_at, commits);
    }

    /// Whether some partition is not ours and has no commit from anyone else, so that it may have no owner.
    pub fn has_orphans(&self) -> bool {
        self.peers.has_no_commit_for_any(self.all().filter(|&partition| !self.owns(partition)))
    }

    /// Whether a partition has been without an owner for long enough to ask the group to rebalance.
    pub fn wants_rebalance(&mut self) -> bool {
        self.peers.wants_rebalance(self.has_orphans())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::debt::Owing;

    const A: TopicPartition = TopicPartition { topic: 0, partition: 0 };
    const B: TopicPartition = TopicPartition { topic: 0, partition: 1 };

    fn owning_a(drain: Option<Ends>) -> Assignment {
        let mut assignment = Assignment::new(drain);
        assignment.handle_counts(&[1], None);
        assignment.handle_assigned(&[A]);
        assignment
    }

    #[test]
    fn an_added_partition_keeps_the_watermark_of_when_it_was_first_seen() {
        let mut assignment = owning_a(None);
        [(2, 5_000), (1, 6_000), (2, 9_000)].into_iter().for_each(|it| assignment.handle_counts(&[it.0], Some(it.1)));
        assert_eq!([A, B].map(|partition| assignment.watermark_when_added(partition)), [None, Some(5_000)]);
        assert_eq!(assignment.counts(), [2]);
    }

    #[test]
    fn a_partition_with_no_owner_brings_rebalances_ever_further_apart() {
        let mut assignment = owning_a(None);
        assignment.handle_counts(&[2], None);
        let mut asks = |second: &i32, commits: Commits| {
            assignment.handle_peers((*second).into(), commits);
            assignment.wants_rebalance()
        };
        assert_eq!((0..40).filter(|second| asks(second, Commits::new())).collect::<Vec<_>>(), [5, 16, 37]);
        assert!(!(40..200).any(|second| asks(&second, [(B, (0, MapCheckpoint::new(0, 1)))].into())));
    }

    #[test]
    fn a_drain_ends_when_any_instance_has_committed_each_end_with_nothing_owed() {
        let mut assignment = owning_a(Some([(A, 10), (B, 20)].into()));
        let left = |assignment: &Assignment| assignment.undrained().unwrap().collect::<Vec<_>>();
        let clear = MapCheckpoint::new(0, 2);
        let owing = MapCheckpoint { owing: Some(Owing { from: 3, offsets: 1, promise: 0 }), ..clear.clone() };
        assignment.handle_committed(A, 10, &owing);
        assignment.handle_peers(0.0, [(B, (20, clear.clone()))].into());
        assert_eq!(left(&assignment), [A]);
        assignment.handle_committed(A, 10, &clear);
        assert_eq!(left(&assignment), []);
    }
}

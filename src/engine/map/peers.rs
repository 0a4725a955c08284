//! What other instances have committed for their partitions, and whether every partition has an owner at all.

use std::collections::BTreeMap;

use super::idle::FRESH;
use crate::engine::checkpoint::MapCheckpoint;
use crate::model::block::{Offset, TopicPartition};
use crate::model::time::Seconds;

/// An owner commits as soon as it has taken a partition up, so one with no commit after this long has none.
const ORPHAN_AFTER: Seconds = 5.0;

#[derive(Debug)]
pub struct Peers {
    read_at: Seconds,
    pub sources: BTreeMap<TopicPartition, (Offset, MapCheckpoint)>,
    /// Until the first assignment, every partition would seem to have no owner.
    has_joined: bool,
    orphaned_since: Option<Seconds>,
    /// It doubles with each rebalance asked for, or a slow owner would never get to its first commit.
    patience: Seconds,
}

impl Peers {
    pub fn new() -> Self {
        Self {
            read_at: f64::NEG_INFINITY,
            sources: BTreeMap::new(),
            has_joined: false,
            orphaned_since: None,
            patience: ORPHAN_AFTER,
        }
    }

    pub fn handle_commits(&mut self, asked_at: Seconds, sources: BTreeMap<TopicPartition, (Offset, MapCheckpoint)>) {
        (self.read_at, self.sources) = (asked_at, sources);
    }

    pub fn handle_rebalanced(&mut self) {
        (self.has_joined, self.orphaned_since) = (true, None);
    }

    /// Whether the last reading had no commit for some of these partitions, which are not ours.
    pub fn lacks(&self, mut others: impl Iterator<Item = TopicPartition>) -> bool {
        self.has_joined && others.any(|partition| !self.sources.contains_key(&partition))
    }

    /// A partition's state, if it was read a moment ago.
    pub fn fresh(&self, now: Seconds, partition: TopicPartition) -> Option<&MapCheckpoint> {
        self.sources.get(&partition).filter(|_| now - self.read_at <= FRESH).map(|(_, state)| state)
    }

    /// Whether to ask for a rebalance now, given what [`Self::lacks`] says.
    ///
    /// A static member that restarts gets its old partitions with no rebalance, so those added meanwhile go to nobody.
    pub fn wants_rebalance(&mut self, has_orphans: bool) -> bool {
        let since = self.orphaned_since.unwrap_or(self.read_at);
        let is_due = has_orphans && self.read_at - since >= self.patience;
        self.orphaned_since = (has_orphans && !is_due).then_some(since);
        self.patience *= if is_due { 2.0 } else { 1.0 };
        is_due
    }
}

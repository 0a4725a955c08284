//! What other instances have committed for their partitions, and whether every partition has an owner at all.

use std::collections::BTreeMap;

use super::watermark::{FRESH, Watermark};
use crate::engine::checkpoint::MapCheckpoint;
use crate::model::block::{Offset, TopicPartition};
use crate::model::time::Seconds;

/// An owner commits as soon as it has taken a partition up, so one with no commit after this long has no owner.
const ORPHAN_AFTER: Seconds = 5.0;

pub type Commits = BTreeMap<TopicPartition, (Offset, MapCheckpoint)>;

#[derive(Debug)]
pub struct Peers {
    read_at: Seconds,
    commits: Commits,
    /// Until the first assignment, every partition would seem to have no owner.
    has_joined: bool,
    orphaned_since: Option<Seconds>,
    /// How long to wait before asking for a rebalance. It doubles each time, or a slow owner would never get to its
    /// first commit.
    patience: Seconds,
}

impl Peers {
    pub fn new() -> Self {
        Self {
            read_at: f64::NEG_INFINITY,
            commits: Commits::new(),
            has_joined: false,
            orphaned_since: None,
            patience: ORPHAN_AFTER,
        }
    }

    pub fn handle_commits(&mut self, asked_at: Seconds, commits: Commits) {
        (self.read_at, self.commits) = (asked_at, commits);
    }

    pub fn handle_rebalanced(&mut self) {
        (self.has_joined, self.orphaned_since) = (true, None);
    }

    pub fn has_joined(&self) -> bool {
        self.has_joined
    }

    pub fn has_no_commit_for_any(&self, mut partitions: impl Iterator<Item = TopicPartition>) -> bool {
        self.has_joined && partitions.any(|partition| !self.commits.contains_key(&partition))
    }

    /// A partition's committed offset and watermark, however long ago they were read.
    pub fn progress(&self, partition: TopicPartition) -> Option<(Offset, Watermark)> {
        self.commits.get(&partition).map(|(offset, checkpoint)| (*offset, Watermark::of(checkpoint)))
    }

    /// A partition's watermark, if it was read a moment ago.
    pub fn fresh_watermark(&self, now: Seconds, partition: TopicPartition) -> Option<Watermark> {
        let (_, checkpoint) = self.commits.get(&partition).filter(|_| now - self.read_at <= FRESH)?;
        Some(Watermark::of(checkpoint))
    }

    /// Whether to ask for a rebalance now.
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

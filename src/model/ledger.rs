//! What became of each offset, and of each record in the offsets that were read.

use std::ops::{AddAssign, Range};

use serde::Serialize;

use crate::model::block::{Offset, TopicPartition};
use crate::model::time::Millis;

/// What became of a range of offsets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Fate {
    Read,
    /// Skipped to hold the latency target.
    Shed,
    /// Deleted by retention before it was read.
    Lost,
    /// Shed, and read later.
    Backfilled,
    /// Shed, and given up: retention or `max_debt` came first.
    Expired,
}

/// The records of a range, by what became of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Tally {
    pub counted: u64,
    pub filtered: u64,
    pub late: u64,
    pub rejected: u64,
    pub empty: u64,
}

impl Tally {
    pub fn total(&self) -> u64 {
        self.counted + self.filtered + self.late + self.rejected + self.empty
    }

    /// The records that became dead letters.
    pub fn bad(&self) -> u64 {
        self.late + self.rejected
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.counted += other.counted;
        self.filtered += other.filtered;
        self.late += other.late;
        self.rejected += other.rejected;
        self.empty += other.empty;
    }
}

/// A settled range of one partition.
#[derive(Clone, Debug)]
pub struct Entry {
    pub source: TopicPartition,
    pub offsets: Range<Offset>,
    pub fate: Fate,
    pub tally: Tally,
    /// The least Kafka timestamp among its records.
    pub oldest: Option<Millis>,
}

impl Entry {
    /// A range with no record to its name.
    pub fn bare(partition: TopicPartition, offsets: Range<Offset>, fate: Fate) -> Self {
        Self { source: partition, offsets, fate, tally: Tally::default(), oldest: None }
    }

    pub fn width(&self) -> u64 {
        self.offsets.end.abs_diff(self.offsets.start)
    }

    /// The age of the oldest record at `wall`.
    pub fn latency(&self, wall: Millis) -> Option<Millis> {
        self.oldest.map(|oldest| wall.saturating_sub(oldest).max(0))
    }

    /// Adds this to a partition's entries, as part of the last one if they join and their fates agree.
    pub fn append_to(self, entries: &mut Vec<Entry>) {
        if !entries.last_mut().is_some_and(|last| last.absorb(&self)) {
            entries.push(self);
        }
    }

    /// Returns whether `next` has become a part of it.
    fn absorb(&mut self, next: &Entry) -> bool {
        let joins = self.fate == next.fate && self.offsets.end == next.offsets.start;
        if joins {
            self.offsets.end = next.offsets.end;
            self.tally += next.tally;
            self.oldest = self.oldest.into_iter().chain(next.oldest).min();
        }
        joins
    }
}

/// An entry, with what a release has left no room for in it.
#[derive(Clone, Debug)]
pub struct Settled {
    pub entry: Entry,
    /// Whether it was shed, and scanned for `overload.keep`. Its tally is then of the records that were kept.
    pub is_scanned: bool,
}

impl From<Entry> for Settled {
    fn from(entry: Entry) -> Self {
        Self { entry, is_scanned: false }
    }
}

impl Settled {
    /// As [`Entry::append_to`].
    pub fn append_to(self, all: &mut Vec<Settled>) {
        if !all.last_mut().is_some_and(|last| last.is_scanned == self.is_scanned && last.entry.absorb(&self.entry)) {
            all.push(self);
        }
    }
}

/// Why a record became a dead letter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    Malformed,
    NoTime,
    Future,
    Late,
    TooLarge,
}

/// A record's fault, in the words of its dead letter.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rejection {
    pub reason: Reason,
    pub detail: String,
}

impl Rejection {
    #[cold]
    pub fn new(reason: Reason, detail: impl ToString) -> Self {
        Self { reason, detail: detail.to_string() }
    }
}

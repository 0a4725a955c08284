//! What an operator should know when rows are missing or short: its cause, and its place.
//!
//! An [`Event`](super::event::Event) counts what the job has done, and a release has fixed its variants. As with those,
//! only `observe` turns a finding into metrics and log lines.

use std::collections::BTreeSet;
use std::ops::Range;

use super::output::Listing;
use crate::expr::Skips;
use crate::job::edition::Changes;
use crate::model::block::{Offset, TopicPartition};
use crate::model::time::{Millis, Seconds};
use crate::model::timeline::LateCause;
use crate::state::spill::Usage;

#[derive(Clone, Debug)]
pub enum Finding {
    Late {
        partition: TopicPartition,
        records: u64,
        cause: LateCause,
    },
    ValuesSkipped {
        /// `None` if it was in the rows of groups.
        partition: Option<TopicPartition>,
        skips: Skips,
    },
    /// Of what a batch has shed: the records that `overload.keep` matched, and the offsets that there was no time to scan.
    Scanned {
        kept: u64,
        unscanned: u64,
    },
    /// The job's first offset in this partition is not 0.
    StartedLate {
        partition: TopicPartition,
        offset: Offset,
    },
    /// The job goes on from another edition.
    Changed(Changes),
    /// The new queries and values that have no figure in the next window to close.
    Pending(BTreeSet<String>),
    /// These rows have been committed, or previewed.
    Listed(Listing),
    /// These offsets were waiting when this instance took the partition up.
    Backlog(TopicPartition, Range<Offset>),
    /// How many input partitions the whole job has.
    InputPartitions(usize),
    /// `/metrics/results` has no room for this many values.
    LeftOut(u64),
    /// A large transaction was slow, or timed out. The next ones are kept to `limit` bytes.
    SlowCommit {
        bytes: usize,
        took: Seconds,
        limit: usize,
    },
    /// A consumer quota has held this many fetches back, the last one for `wait`.
    Throttled {
        requests: u64,
        wait: Seconds,
    },
    /// The map stage has waited this many milliseconds for the merge stage.
    HeldBack(u64),
    /// A merge partition's spilled state could not be read back, so it is replayed.
    StateLost {
        partition: i32,
        cause: String,
    },
    /// Held windows could not be spilled, for this reason. There is still room for them in memory.
    DiskRefused(String),
    /// What the open windows are waiting for now. `None` if there are none, or they will close by themselves.
    Held(Option<Holder>),
    /// This instance's merge partitions: the time up to which they have closed windows, the offsets they have yet to read, and their size.
    Merging {
        partitions: usize,
        closed_to: Option<Millis>,
        lag: u64,
        state: Usage,
    },
}

/// The input partition with the least watermark, of those that are not idle. No window closes until it moves.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Holder {
    pub partition: TopicPartition,
    pub cause: HoldCause,
    /// `None` if it has had no record with a time.
    pub watermark: Option<Millis>,
    /// How far it trails the foremost partition.
    pub behind: Millis,
    /// For how long the next window to close has been overdue: since another partition passed its end, or since a
    /// transaction has been hiding this one's records.
    pub waited: Seconds,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HoldCause {
    /// No instance has committed an offset for it.
    NoOwner,
    /// A producer's open transaction hides its records from this offset on.
    OpenTransaction(Offset),
    /// This many of its offsets are still to be read.
    Backlog(Offset),
    /// It is caught up, and has no later record.
    NoLaterRecord,
}

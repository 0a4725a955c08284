//! Partial aggregates, or *partials*: what the map stage tells the merge stage, through the topic `<name>-partials`.
//!
//! A message is one version byte, then Avro by `schemas/parcel.avsc`. The names of the fields here are those of the
//! schema, which is a stored format, so a few are not the words that the code uses.

mod datum;
pub mod flat;
mod older;
pub mod packer;

use std::ops::Range;

use serde::Deserialize;

use crate::engine::debt::Owing;
use crate::job::plan::Fingerprint;
use crate::model::block::{Offset, TopicPartition};
use crate::model::time::Millis;
use flat::FlatPartials;

pub const VERSION: u8 = 4;

/// One message to one merge partition. A batch sends each at least one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
pub struct Partials {
    pub fingerprint: Fingerprint,
    /// Each input topic's number of partitions.
    pub partitions: Vec<i32>,
    pub strata: Vec<Stratum>,
    pub panes: Vec<Pane>,
    pub unread: Vec<Unread>,
    /// The ranges that backfill has read.
    pub repaid: Vec<Span>,
    pub progress: Vec<Progress>,
    /// Emitted keys. This and the next two fields are written by the merge stage, to itself.
    pub shown: Vec<Emitted>,
    /// Set in the last message of a transaction's emitted keys, to the `read_to` of its checkpoint.
    pub echo: Option<Offset>,
    pub snapshot: Option<Snapshot>,
}

/// Makes a message one part of a snapshot of all that was folded before the offset `of`. The message's own panes,
/// emitted keys and progress belong to the snapshot too.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
pub struct Snapshot {
    pub of: Offset,
    pub is_last: bool,
    pub samples: Vec<Sample>,
    /// The unread ranges.
    pub lacks: Vec<UnreadRange>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Sample {
    pub stratum: Stratum,
    /// Its offsets that have been backfilled.
    pub repaid: i64,
    pub panes: Vec<Pane>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub struct UnreadRange {
    pub unread: Unread,
    /// The offsets for which no sample stands.
    pub unsampled: i64,
}

/// Groups that have had a provisional row in the window that ends at `end`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Emitted {
    pub end: Millis,
    pub keys: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Pane {
    pub start: Millis,
    /// An index into the message's strata, if these rows are the sample of one.
    pub stratum: Option<i32>,
    /// A key that was split among reducers comes once from each.
    pub rows: Vec<Row>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Row {
    pub key: String,
    pub seen: i64,
    #[serde(with = "apache_avro::serde::bytes")]
    pub cells: Vec<u8>,
}

impl Row {
    pub fn bytes(&self) -> usize {
        self.key.len() + self.cells.len()
    }
}

/// The offsets `from..to` of an input partition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub struct Span {
    pub topic: i32,
    pub partition: i32,
    pub from: Offset,
    pub to: Offset,
}

impl Span {
    pub fn new(partition: TopicPartition, offsets: Range<Offset>) -> Self {
        Self { topic: partition.topic as i32, partition: partition.partition, from: offsets.start, to: offsets.end }
    }

    pub(crate) fn topic_partition(&self) -> TopicPartition {
        TopicPartition { topic: self.topic as usize, partition: self.partition }
    }

    pub fn offsets(&self) -> Range<Offset> {
        self.from..self.to
    }
}

/// A part of one input partition's slice, of which only one run is read. It is sent again each time that it grows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub struct Stratum {
    /// The part that is settled, and how many of its offsets were read.
    pub span: Span,
    pub read: i64,
    /// The same for the whole, as planned. A window may close while the slice is still being read.
    pub planned_to: Offset,
    pub planned_read: i64,
    /// The event times of what was read.
    pub oldest: Millis,
    pub newest: Millis,
}

/// What version 5 adds to a message.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Annex {
    pub runs: Vec<Run>,
    /// For the message's unread ranges, or those of its part of a snapshot, in order: how many of its offsets were scanned
    /// for `overload.keep`. It is 0 for those past the end.
    pub scanned: Vec<i64>,
    /// No record that the batch or its partitions have read is dated later, whether or not a query took it.
    pub reach: Option<Millis>,
}

/// Where a stratum's sample lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    /// It begins where the stratum does.
    pub stratum: Span,
    pub from: Offset,
    /// Whether the stratum before is of the same slice.
    pub continues: bool,
    /// Whether the rest of the stratum was to be scanned, so that the sample leaves out what `overload.keep` matches.
    pub is_scanned: bool,
}

/// Offsets that are missing from the windows that end after `after` and start before `before`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub struct Unread {
    pub offsets: i64,
    pub after: Millis,
    pub before: Millis,
    /// Where they lie. A debt is the whole of its span.
    pub span: Span,
    /// Whether they are a debt, and may yet be read.
    pub owed: bool,
}

/// An input partition has settled the offsets `from..to`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub struct Progress {
    pub topic: i32,
    pub partition: i32,
    pub from: Offset,
    pub to: Offset,
    /// Its live watermark.
    pub promise: Millis,
    pub owing: Option<Owing>,
}

impl Progress {
    /// The live watermark. It ignores debts, and closes windows.
    pub(crate) fn watermark(&self) -> Millis {
        self.promise
    }

    /// The settled watermark. It waits for debts, and makes held windows final.
    pub(crate) fn settled_watermark(&self) -> Millis {
        self.owing.map_or(self.promise, |owing| owing.promise)
    }

    pub(crate) fn topic_partition(&self) -> TopicPartition {
        TopicPartition { topic: self.topic as usize, partition: self.partition }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    #[error("format version {0}")]
    Version(u8),
    #[error("it is empty")]
    Empty,
    #[error("{0}")]
    Malformed(String),
    /// In an older version.
    #[error(transparent)]
    Avro(#[from] apache_avro::Error),
}

impl Partials {
    pub fn encode(&self) -> Vec<u8> {
        FlatPartials::from(self.clone()).encode()
    }

    /// It refuses those of a job in SQL, which say more than this type can hold.
    pub fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        match (FlatPartials::decode(bytes), bytes.first()) {
            (Ok(partials @ FlatPartials { windowing: None, .. }), _) => Ok(partials.into()),
            (_, Some(&version)) if version > VERSION => Err(DecodeError::Version(version)),
            (other, _) => other.map(Self::from),
        }
    }
}

//! Blocks: runs of offsets from one partition, and the records in them.
//!
//! The core sees records only through [`Records`], so it neither knows nor copies what fetched them.

use std::ops::Range;

use crate::model::time::Millis;

pub type Offset = i64;

/// Half of the id that Kafka gives a topic each time that it is created. It is 0 from a broker that has none.
pub type TopicId = u64;

/// One partition that a stage reads. `topic` indexes the stage's topic list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TopicPartition {
    pub topic: usize,
    pub partition: i32,
}

impl TopicPartition {
    /// Every partition of topics with these partition counts.
    pub fn all(partitions: &[i32]) -> impl Iterator<Item = TopicPartition> {
        let of_topic = |(topic, &count)| (0..count).map(move |partition| TopicPartition { topic, partition });
        partitions.iter().enumerate().flat_map(of_topic)
    }
}

/// The two places at which a partition is read, each by a fetcher of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    Live,
    /// Follows behind, and reads what the live lane has shed.
    Backfill,
}

/// How many offsets two ranges share.
pub fn overlap(a: &Range<Offset>, b: &Range<Offset>) -> Offset {
    (a.end.min(b.end) - a.start.max(b.start)).max(0)
}

/// The obligation to settle a block. It cannot be cloned, so no block is settled twice.
#[derive(Debug)]
#[must_use = "an unsettled block holds back its partition's offset"]
pub struct Ticket {
    pub source: TopicPartition,
    pub lane: Lane,
    /// Changes each time the partition is taken up from its committed offset, which voids older tickets.
    pub lease: u64,
    pub offsets: Range<Offset>,
}

/// A name, and a value that may be null.
pub type Header<'a> = (&'a [u8], Option<&'a [u8]>);

/// A record, borrowed from whatever fetched it.
pub trait Record {
    fn offset(&self) -> Offset;
    fn timestamp(&self) -> Option<Millis>;
    fn key(&self) -> Option<&[u8]>;
    fn value(&self) -> Option<&[u8]>;
    /// `None` if they cannot be read.
    fn headers(&self) -> Option<impl Iterator<Item = Header<'_>>>;
    /// The memory that holding this record takes.
    fn footprint(&self) -> usize;

    /// The length of the value, even if only its start was kept.
    fn size(&self) -> usize {
        self.value().map_or(0, <[u8]>::len)
    }

    /// The last header of this name.
    fn header(&self, name: &str) -> Option<&[u8]> {
        self.headers()?.filter(|header| header.0 == name.as_bytes()).last()?.1
    }
}

/// Records of one partition in offset order.
#[derive(Debug)]
pub struct Records<R> {
    records: Vec<R>,
    bytes: usize,
}

impl<R> Default for Records<R> {
    fn default() -> Self {
        Self { records: Vec::new(), bytes: 0 }
    }
}

impl<R: Record> Records<R> {
    pub fn with_capacity(records: usize) -> Self {
        Self { records: Vec::with_capacity(records), bytes: 0 }
    }

    pub fn push(&mut self, record: R) {
        self.bytes += record.footprint();
        self.records.push(record);
    }

    pub fn as_slice(&self) -> &[R] {
        &self.records
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// From the first record's offset to one past the last's.
    pub fn offsets(&self) -> Option<Range<Offset>> {
        Some(self.records.first()?.offset()..self.records.last()?.offset() + 1)
    }

    /// Removes and returns the records before `offset`.
    pub fn take_before(&mut self, offset: Offset) -> Self {
        if self.offsets().is_none_or(|offsets| offsets.end <= offset) {
            return std::mem::take(self);
        }
        let count = self.records.partition_point(|record| record.offset() < offset);
        let head: Self = self.records.drain(..count).collect();
        self.bytes -= head.bytes;
        head
    }
}

impl<R: Record> FromIterator<R> for Records<R> {
    fn from_iter<I: IntoIterator<Item = R>>(records: I) -> Self {
        let records: Vec<R> = records.into_iter().collect();
        Self { bytes: records.iter().map(Record::footprint).sum(), records }
    }
}

/// A record with no key and no headers that owns its bytes: a line of a file, or of a simulated log.
#[derive(Clone, Debug)]
pub struct Line {
    pub offset: Offset,
    pub timestamp: Millis,
    pub value: Vec<u8>,
    /// The bytes that followed, in a line too long to keep.
    pub dropped: usize,
}

impl From<&[u8]> for Line {
    fn from(value: &[u8]) -> Self {
        Self { offset: 0, timestamp: 0, value: value.into(), dropped: 0 }
    }
}

impl Record for Line {
    fn offset(&self) -> Offset {
        self.offset
    }

    fn timestamp(&self) -> Option<Millis> {
        Some(self.timestamp)
    }

    fn key(&self) -> Option<&[u8]> {
        None
    }

    fn value(&self) -> Option<&[u8]> {
        Some(&self.value)
    }

    fn headers(&self) -> Option<impl Iterator<Item = Header<'_>>> {
        Some(std::iter::empty())
    }

    fn footprint(&self) -> usize {
        size_of::<Self>() + self.value.len()
    }

    fn size(&self) -> usize {
        self.value.len() + self.dropped
    }
}

//! Blocks: runs of offsets from one partition, and the records in them.
//!
//! A stage sees records only through [`Records`], so it neither knows nor copies what fetched them.

use std::ops::{Range, RangeInclusive};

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

/// Which of a block's records a worker takes. Only a job with `overload.keep` has any but the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Selection {
    All,
    /// All, but those that `keep` matches are no part of the sample, since the scan finds every one of them.
    KeptApart,
    /// A scan of a shed range: only those that match.
    Kept,
    /// The backfill of a range that was scanned: only the others.
    Rest,
}

impl Ticket {
    /// A release has fixed a ticket's fields, so its selection is in the bits of `lease` from this one on.
    const SELECTION_BIT: u32 = 62;

    pub(crate) fn new(
        source: TopicPartition,
        (lane, selection): (Lane, Selection),
        lease: u64,
        offsets: Range<Offset>,
    ) -> Self {
        Self { source, lane, lease: lease | (selection as u64) << Self::SELECTION_BIT, offsets }
    }

    pub(crate) fn selection(&self) -> Selection {
        [Selection::All, Selection::KeptApart, Selection::Kept, Selection::Rest]
            [(self.lease >> Self::SELECTION_BIT) as usize]
    }

    pub(crate) fn has_lease(&self, lease: u64) -> bool {
        self.lease & ((1 << Self::SELECTION_BIT) - 1) == lease
    }

    /// Keeps the offsets before `offset`, and returns the ticket for the rest.
    pub(crate) fn split_off(&mut self, offset: Offset) -> Self {
        Self { offsets: offset..std::mem::replace(&mut self.offsets.end, offset), ..*self }
    }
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

/// What a fetcher delivers: one record, or a record batch that is still compressed. A stage queues and cuts pieces
/// by their offsets, and only workers look inside them.
pub trait Piece: Sized {
    /// Never empty. Compaction may have left no record at some of them.
    fn offsets(&self) -> Range<Offset>;

    /// The least and the most records that it can hold.
    fn counts(&self) -> RangeInclusive<u64>;

    /// The memory that holding it takes. The parts of a cut piece share what the whole took.
    fn memory(&self) -> usize;

    /// Removes and returns the part before `offset`, which must leave an offset on each side.
    fn take_before(&mut self, offset: Offset) -> Self;
}

impl<R: Record> Piece for R {
    fn offsets(&self) -> Range<Offset> {
        self.offset()..self.offset() + 1
    }

    fn counts(&self) -> RangeInclusive<u64> {
        1..=1
    }

    fn memory(&self) -> usize {
        self.footprint()
    }

    fn take_before(&mut self, _: Offset) -> Self {
        unreachable!("a record has one offset")
    }
}

/// Records of one partition in offset order, as the [pieces](Piece) that they were fetched in.
#[derive(Debug)]
pub struct Records<R> {
    pieces: Vec<R>,
    bytes: usize,
}

impl<R> Default for Records<R> {
    fn default() -> Self {
        Self { pieces: Vec::new(), bytes: 0 }
    }
}

impl<R: Piece> Records<R> {
    pub fn with_capacity(pieces: usize) -> Self {
        Self { pieces: Vec::with_capacity(pieces), bytes: 0 }
    }

    pub fn push(&mut self, piece: R) {
        self.bytes += piece.memory();
        self.pieces.push(piece);
    }

    /// `later` follows its last piece.
    pub(crate) fn append(&mut self, later: Self) {
        self.bytes += later.bytes;
        self.pieces.extend(later.pieces);
    }

    pub fn as_slice(&self) -> &[R] {
        &self.pieces
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// From the first piece's first offset to one past the last's last.
    pub fn offsets(&self) -> Option<Range<Offset>> {
        Some(self.pieces.first()?.offsets().start..self.pieces.last()?.offsets().end)
    }

    /// The least and the most records that it can hold. They differ only where a compacted record batch was cut.
    pub(crate) fn counts(&self) -> RangeInclusive<u64> {
        let counts = self.pieces.iter().map(Piece::counts);
        counts.fold(0..=0, |sum, counts| sum.start() + counts.start()..=sum.end() + counts.end())
    }

    /// The number of records, or the most that there can be.
    pub(crate) fn count(&self) -> u64 {
        *self.counts().end()
    }

    /// The last place, up to `offset`, at which a piece ends.
    pub(crate) fn boundary(&self, offset: Offset) -> Option<Offset> {
        Some(self.pieces[..self.whole_before(offset)].last()?.offsets().end)
    }

    /// Removes and returns the records before `offset`.
    pub fn take_before(&mut self, offset: Offset) -> Self {
        if self.offsets().is_none_or(|offsets| offsets.end <= offset) {
            return std::mem::take(self);
        }
        let mut head: Self = self.pieces.drain(..self.whole_before(offset)).collect();
        if self.pieces[0].offsets().start < offset {
            head.push(self.pieces[0].take_before(offset));
        }
        self.bytes -= head.bytes;
        head
    }

    pub(crate) fn map<T>(self, convert: impl FnMut(R) -> T) -> Records<T> {
        Records { pieces: self.pieces.into_iter().map(convert).collect(), bytes: self.bytes }
    }

    fn whole_before(&self, offset: Offset) -> usize {
        self.pieces.partition_point(|piece| piece.offsets().end <= offset)
    }
}

impl<R: Piece> FromIterator<R> for Records<R> {
    fn from_iter<I: IntoIterator<Item = R>>(pieces: I) -> Self {
        let pieces: Vec<R> = pieces.into_iter().collect();
        Self { bytes: pieces.iter().map(Piece::memory).sum(), pieces }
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

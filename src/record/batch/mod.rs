//! Kafka's record batches, in format 2. One stays as the broker sent it until a worker unpacks it.

mod codec;
mod header;
mod record;
#[cfg(test)]
pub mod samples;
#[cfg(test)]
mod tests;
mod unpacker;

use std::ops::{ControlFlow, Range, RangeInclusive};

use bytes::Bytes;

pub use header::{BadHeader, Header};
pub use unpacker::Unpacker;

use super::{Sink, Unpack};
use crate::model::block::{Offset, Piece};
use crate::model::failure;
use codec::Codec;

/// About what holding a batch takes beside its bytes.
const OVERHEAD: usize = 128;

/// A record batch, or the part of one that lies in some of its offsets.
#[derive(Clone, Debug)]
pub struct RecordBatch {
    header: Header,
    /// All of the batch's records, compressed.
    body: Bytes,
    offsets: Range<Offset>,
    memory: usize,
    /// The most that the records may decompress to.
    bytes_max: usize,
}

impl RecordBatch {
    /// `body` is what follows the header. It should have an allocation of its own, or it keeps more memory than it counts.
    pub fn new(header: Header, body: Bytes, bytes_max: usize) -> Self {
        Self { offsets: header.offsets(), memory: OVERHEAD + body.len(), header, body, bytes_max }
    }

    /// Of the whole batch, as it was sent.
    pub fn length(&self) -> usize {
        Header::BYTES + self.body.len()
    }
}

impl Piece for RecordBatch {
    fn offsets(&self) -> Range<Offset> {
        self.offsets.clone()
    }

    fn counts(&self) -> RangeInclusive<u64> {
        let (records, width) = (u64::from(self.header.records), self.offsets.end.abs_diff(self.offsets.start));
        width.saturating_sub(u64::from(self.header.width) - records)..=width.min(records)
    }

    fn memory(&self) -> usize {
        self.memory
    }

    fn take_before(&mut self, offset: Offset) -> Self {
        let Range { start, end } = self.offsets;
        assert!(start < offset && offset < end, "{offset} does not cut {start}..{end}");
        let memory = (self.memory as u64 * offset.abs_diff(start) / end.abs_diff(start)) as usize;
        (self.offsets.start, self.memory) = (offset, self.memory - memory);
        Self { offsets: start..offset, memory, ..self.clone() }
    }
}

impl Unpack for RecordBatch {
    #[inline(always)]
    fn unpack(&self, unpacker: &mut Unpacker, sink: &mut impl Sink) -> Result<ControlFlow<()>, Damage> {
        unpacker.unpack(self, sink).map_err(|flaw| Damage { offset: self.header.base_offset, flaw })
    }
}

/// A batch that has the checksum that its producer gave it, and still cannot be read.
#[derive(Debug)]
pub struct Damage {
    offset: Offset,
    flaw: Flaw,
}

#[derive(Debug, thiserror::Error)]
enum Flaw {
    #[error("decompresses to more than {0} bytes. If that is as it should be, raise `receive.message.max.bytes`")]
    TooLarge(usize),
    #[error("is damaged: it cannot be decompressed ({0})")]
    Codec(std::io::Error),
    #[error("is damaged: {0}")]
    Invalid(&'static str),
}

impl From<std::io::Error> for Flaw {
    fn from(error: std::io::Error) -> Self {
        error.downcast().unwrap_or_else(Self::Codec)
    }
}

impl Damage {
    /// Skipping the batch would be wrong in silence, and reading it again gives the same. So the run stops.
    pub fn of(&self, topic: &str, partition: i32) -> failure::Error {
        let Self { offset, flaw } = self;
        failure::Error::Fatal(format!("the record batch of `{topic}` partition {partition} at offset {offset} {flaw}"))
    }
}

//! Walking a batch's records as they are decompressed, through a window that stays in the cache.
//!
//! The window grows only for a record that is larger than it. So a batch that decompresses a thousandfold takes no more
//! memory than any other.

use std::fmt;
use std::io::Read;
use std::ops::{ControlFlow, Range};

use bytes::Bytes;

use super::record::Unpacked;
use super::{Flaw, RecordBatch};
use crate::model::block::{Offset, Record};
use crate::record::Sink;
use crate::record::wire::{self, Cursor};

/// Room for one of lz4's blocks beside the start of a record, which spares lz4 a copy.
const WINDOW_BYTES: usize = 128 << 10;

/// One thread's means of unpacking.
#[derive(Default)]
pub struct Unpacker {
    pub(super) window: Vec<u8>,
    /// The walk that the last call left midway. A large batch is cut into several blocks, and each would
    /// decompress it from its start otherwise.
    paused: Option<Walk>,
}

struct Walk {
    body: Bytes,
    /// `None` if the body is not compressed, and is walked in place.
    stream: Option<Box<dyn Read + Send>>,
    /// The bytes that are next to be walked, in the window or the body.
    unread: Range<usize>,
    decompressed: usize,
    records_left: u32,
    /// The least offset that the next record can have.
    next: Offset,
}

impl Unpacker {
    #[inline(always)]
    pub(super) fn unpack(&mut self, batch: &RecordBatch, sink: &mut impl Sink) -> Result<ControlFlow<()>, Flaw> {
        let mut walk = self.begin(batch)?;
        let (header, wanted, end) = (&batch.header, &batch.offsets, batch.header.offsets().end);
        loop {
            let bytes = if walk.stream.is_some() { &self.window[..] } else { &batch.body[..] };
            let mut cursor = Cursor { rest: &bytes[walk.unread.clone()] };
            while walk.records_left > 0
                && let Some(bytes) = next_record(&mut cursor, batch.bytes_max)?
            {
                let record =
                    Unpacked::parse(header, bytes).or(Err(Flaw::Invalid("a record does not fit its length")))?;
                let offset = record.offset();
                // This also holds every part of the batch to the counts that it claims.
                if offset < walk.next || offset > end - Offset::from(walk.records_left) {
                    return Err(Flaw::Invalid("its records' offsets are out of order"));
                }
                if offset >= wanted.end || (offset >= wanted.start && sink.push(&record).is_break()) {
                    self.paused = Some(walk);
                    return Ok(if offset < wanted.end { ControlFlow::Break(()) } else { ControlFlow::Continue(()) });
                }
                walk.unread.start = walk.unread.end - cursor.rest.len();
                (walk.next, walk.records_left) = (offset + 1, walk.records_left - 1);
            }
            if walk.records_left == 0 {
                return self.finish(walk, batch.bytes_max).map(ControlFlow::Continue);
            } else if !self.refill(&mut walk, batch.bytes_max)? {
                return Err(Flaw::Invalid("it ends before its last record"));
            }
        }
    }

    fn begin(&mut self, batch: &RecordBatch) -> Result<Walk, Flaw> {
        // The paused walk keeps its body alive, so no other batch can have that address.
        let is_resumed = |walk: &Walk| std::ptr::eq(&*walk.body, &*batch.body) && walk.next <= batch.offsets.start;
        if let Some(walk) = self.paused.take().filter(is_resumed) {
            return Ok(walk);
        }
        let RecordBatch { header, body, .. } = batch;
        let stream = if header.records > 0 { header.codec.open(body.clone(), batch.bytes_max)? } else { None };
        let unread = 0..if stream.is_none() && header.records > 0 { body.len() } else { 0 };
        let (records_left, next) = (header.records, header.base_offset);
        Ok(Walk { body: body.clone(), stream, unread, decompressed: 0, records_left, next })
    }

    /// Decompresses more after what is unread. Returns false at the end.
    fn refill(&mut self, walk: &mut Walk, bytes_max: usize) -> Result<bool, Flaw> {
        let Some(stream) = &mut walk.stream else { return Ok(false) };
        let kept = walk.unread.len();
        if walk.unread.start > 0 {
            self.window.copy_within(walk.unread.clone(), 0);
        }
        // Memory that is reserved and not written takes none, so the window is lengthened a little at a time.
        self.window.resize(self.window.len().max(WINDOW_BYTES).max(kept + WINDOW_BYTES / 2), 0);
        let read = stream.read(&mut self.window[kept..])?;
        (walk.unread, walk.decompressed) = (0..kept + read, walk.decompressed + read);
        if walk.decompressed > bytes_max { Err(Flaw::TooLarge(bytes_max)) } else { Ok(read > 0) }
    }

    fn finish(&mut self, mut walk: Walk, bytes_max: usize) -> Result<(), Flaw> {
        if !walk.unread.is_empty() || self.refill(&mut walk, bytes_max)? {
            return Err(Flaw::Invalid("it has more records than it counts"));
        }
        if self.window.len() > 8 * WINDOW_BYTES {
            self.window = Vec::new();
        }
        Ok(())
    }
}

/// The bytes of the next record, if they are all at hand.
#[inline(always)]
fn next_record<'a>(cursor: &mut Cursor<'a>, bytes_max: usize) -> Result<Option<&'a [u8]>, Flaw> {
    match cursor.length() {
        Ok(length) if length > bytes_max => Err(Flaw::TooLarge(bytes_max)),
        Ok(length) => Ok(cursor.take(length).ok()),
        Err(wire::Flaw::Cut) => Ok(None),
        Err(_) => Err(Flaw::Invalid("a record has no valid length")),
    }
}

impl fmt::Debug for Unpacker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Unpacker").finish_non_exhaustive()
    }
}

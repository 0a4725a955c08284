//! The 61 bytes that begin a record batch. They are never compressed.

use std::ops::Range;

use bytes::Buf;

use super::Codec;
use crate::model::block::Offset;
use crate::model::time::Millis;

const LOG_APPEND_TIME: i16 = 1 << 3;
const TRANSACTIONAL: i16 = 1 << 4;
const CONTROL: i16 = 1 << 5;

/// Where the bytes that the checksum covers begin.
const CHECKED_FROM: usize = 21;

#[derive(Clone, Copy, Debug)]
pub struct Header {
    pub base_offset: Offset,
    /// How many offsets the batch takes. Compaction removes records, and leaves this as it was.
    pub(super) width: u32,
    pub records: u32,
    pub leader_epoch: i32,
    pub producer_id: i64,
    pub(super) codec: Codec,
    attributes: i16,
    /// Of every record with `LogAppendTime`, and otherwise what their deltas are added to.
    timestamp: Millis,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BadHeader {
    /// Format 0 or 1, from before Kafka 0.11, or one that is yet to come.
    Format(u8),
    Codec(u8),
    Checksum,
    Invalid(&'static str),
}

impl Header {
    pub const BYTES: usize = 61;

    /// The first bytes, which every format has: an offset, a length, four more bytes, and the format.
    pub const PREFIX_BYTES: usize = 17;

    /// The length of the whole batch that begins so.
    pub fn batch_length(prefix: &[u8; Self::PREFIX_BYTES]) -> Result<usize, BadHeader> {
        let length = usize::try_from((&prefix[8..]).get_i32()).map_or(0, |rest| rest + 12);
        match prefix[16] {
            2 if length >= Self::BYTES => Ok(length),
            2 => Err(BadHeader::Invalid("it is shorter than its header")),
            format => Err(BadHeader::Format(format)),
        }
    }

    /// Checks the CRC-32C of a batch.
    pub fn verify(header: &[u8; Self::BYTES], body: &[u8]) -> Result<(), BadHeader> {
        let checksum = crc32c::crc32c_append(crc32c::crc32c(&header[CHECKED_FROM..]), body);
        if (&header[Self::PREFIX_BYTES..]).get_u32() == checksum { Ok(()) } else { Err(BadHeader::Checksum) }
    }

    pub fn parse(header: &[u8; Self::BYTES]) -> Result<Self, BadHeader> {
        let at = |start: usize| &header[start..];
        let (base_offset, leader_epoch, attributes) = (at(0).get_i64(), at(12).get_i32(), at(21).get_i16());
        let (width, records) = (i64::from(at(23).get_i32()) + 1, i64::from(at(57).get_i32()));
        if base_offset < 0 || width < 1 || base_offset > Offset::MAX / 2 {
            return Err(BadHeader::Invalid("its offsets are out of range"));
        } else if !(0..=width).contains(&records) {
            return Err(BadHeader::Invalid("its count of records does not fit its offsets"));
        }
        let codec = (attributes & 7) as u8;
        Ok(Self {
            base_offset,
            width: width as u32,
            records: records as u32,
            leader_epoch,
            producer_id: at(43).get_i64(),
            codec: Codec::ALL.get(usize::from(codec)).copied().ok_or(BadHeader::Codec(codec))?,
            attributes,
            timestamp: at(if attributes & LOG_APPEND_TIME == 0 { 27 } else { 35 }).get_i64(),
        })
    }

    pub fn offsets(&self) -> Range<Offset> {
        self.base_offset..self.base_offset + Offset::from(self.width)
    }

    pub fn is_transactional(&self) -> bool {
        self.attributes & TRANSACTIONAL != 0
    }

    /// Whether it holds a marker, such as the end of a transaction, in place of data.
    pub fn is_control(&self) -> bool {
        self.attributes & CONTROL != 0
    }

    /// Of the record that has this delta. It is negative if the record has none.
    #[inline(always)]
    pub(super) fn timestamp(&self, delta: i64) -> Millis {
        if self.attributes & LOG_APPEND_TIME == 0 { self.timestamp.wrapping_add(delta) } else { self.timestamp }
    }
}

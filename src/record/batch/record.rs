//! One record of a batch, read where it lies.

use super::Header;
use crate::model::block::{self, Offset, Record};
use crate::model::time::Millis;
use crate::record::wire::{Cursor, Flaw, Scan};

/// The least that a record counts for, because an empty one can make a row too.
const FOOTPRINT_MIN: usize = 64;

pub struct Unpacked<'a> {
    offset: Offset,
    timestamp: Millis,
    key: Option<&'a [u8]>,
    value: Option<&'a [u8]>,
    /// Each name and value, after their count. They are known to be sound.
    headers: &'a [u8],
    length: usize,
}

impl<'a> Unpacked<'a> {
    /// `bytes` is what follows the record's length.
    #[inline(always)]
    pub fn parse(batch: &Header, bytes: &'a [u8]) -> Scan<Self> {
        let mut cursor = Cursor { rest: bytes };
        let [_attributes] = cursor.array()?;
        let timestamp = batch.timestamp(cursor.long()?);
        let offset = batch.base_offset.saturating_add(cursor.long()?);
        let (key, value) = (nullable(&mut cursor)?, nullable(&mut cursor)?);
        let count = cursor.length()?;
        let headers = cursor.rest;
        for _ in 0..count {
            header(&mut cursor)?;
        }
        if cursor.rest.is_empty() {
            Ok(Self { offset, timestamp, key, value, headers, length: bytes.len() })
        } else {
            Err(Flaw::Invalid("bytes after its headers"))
        }
    }
}

#[inline(always)]
fn nullable<'a>(cursor: &mut Cursor<'a>) -> Scan<Option<&'a [u8]>> {
    match cursor.long()? {
        -1 => Ok(None),
        // Any other negative length is too long to take.
        length => cursor.take(length as usize).map(Some),
    }
}

#[inline]
fn header<'a>(cursor: &mut Cursor<'a>) -> Scan<block::Header<'a>> {
    Ok((cursor.bytes()?, nullable(cursor)?))
}

impl Record for Unpacked<'_> {
    #[inline(always)]
    fn offset(&self) -> Offset {
        self.offset
    }

    #[inline(always)]
    fn timestamp(&self) -> Option<Millis> {
        (self.timestamp >= 0).then_some(self.timestamp)
    }

    #[inline(always)]
    fn key(&self) -> Option<&[u8]> {
        self.key
    }

    #[inline(always)]
    fn value(&self) -> Option<&[u8]> {
        self.value
    }

    #[inline(always)]
    fn headers(&self) -> Option<impl Iterator<Item = block::Header<'_>>> {
        let mut cursor = Cursor { rest: self.headers };
        Some(std::iter::from_fn(move || header(&mut cursor).ok()))
    }

    #[inline(always)]
    fn footprint(&self) -> usize {
        FOOTPRINT_MIN + self.length
    }
}

//! Records, laid out flat until their transaction.
//!
//! Holding the fetched records themselves would take three times the memory, and under a filter would pin whole fetch
//! responses for a few records each.

use super::HOME_HEADER;
use crate::control::grouping::Hash;
use crate::model::block::{Header, Offset, Record};
use crate::model::ledger::{Reason, Rejection};
use crate::model::time::Millis;

/// Stands for the length of a null.
const NULL: u32 = u32::MAX;

#[derive(Debug, Default)]
pub struct Copies {
    /// Of each record: the key, the value, and each header's name and value. Each part follows its length.
    bytes: Vec<u8>,
    /// Where each record ends, and its timestamp.
    records: Vec<(usize, Millis)>,
    hashes: Vec<Option<Hash>>,
    /// Some of the keys that were hashed, by which the dashboard names the hot ones.
    pub(super) sampled_keys: Vec<Vec<u8>>,
}

#[derive(Clone, Copy, Debug)]
pub struct Copy<'a> {
    pub hash: Option<Hash>,
    /// Kafka's -1 if it has none.
    pub timestamp: Millis,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    headers: &'a [u8],
}

impl Copies {
    /// Room for these records, their headers aside.
    pub fn with_room_for(records: &[impl Record]) -> Self {
        let size = |part: Option<&[u8]>| size_of::<u32>() + part.map_or(0, <[u8]>::len);
        Self::with_capacity(records.len(), records.iter().map(|it| size(it.key()) + size(it.value())).sum())
    }

    fn with_capacity(count: usize, bytes: usize) -> Self {
        let (records, hashes) = (Vec::with_capacity(count), Vec::with_capacity(count));
        Self { bytes: Vec::with_capacity(bytes), records, hashes, sampled_keys: Vec::new() }
    }

    /// Keeps the key of one offset in 64. They are chosen by Fibonacci hashing, so that keys which come in turn are all met.
    #[inline]
    pub(crate) fn sample(&mut self, offset: Offset, key: &[u8]) {
        if (offset as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 58 == 0 {
            self.sampled_keys.push(key.into());
        }
    }

    /// Copies a record, without the home header that an earlier job gave it, unless it has more than `limit` bytes.
    #[inline]
    pub fn push(
        &mut self,
        record: &impl Record,
        timestamp: Option<Millis>,
        hash: Option<Hash>,
        limit: usize,
    ) -> Result<(), Rejection> {
        let headers =
            record.headers().ok_or_else(|| Rejection::new(Reason::Malformed, "its headers cannot be read"))?;
        let start = self.bytes.len();
        put(record.key(), &mut self.bytes);
        put(record.value(), &mut self.bytes);
        for (name, value) in headers.filter(|(name, _)| *name != HOME_HEADER.as_bytes()) {
            put(Some(name), &mut self.bytes);
            put(value, &mut self.bytes);
        }
        let size = self.bytes.len() - start;
        if size > limit {
            self.bytes.truncate(start);
            let detail =
                format_args!("it has {size} bytes, and `max.message.bytes` of the output topic allows {limit}");
            return Err(Rejection::new(Reason::TooLarge, detail));
        }
        self.end_record(timestamp.unwrap_or(-1), hash);
        Ok(())
    }

    /// Deals out the records of `blocks` among `hands`, by the hand of each record in turn.
    pub fn deal(blocks: Vec<Self>, routes: &[u32], hands: usize) -> Vec<Self> {
        let mut sizes = vec![(0, 0); hands];
        for ((bytes, _), &hand) in blocks.iter().flat_map(Self::spans).zip(routes) {
            let size = &mut sizes[hand as usize];
            *size = (size.0 + 1, size.1 + bytes.len());
        }
        let mut dealt: Vec<_> = sizes.into_iter().map(|(records, bytes)| Self::with_capacity(records, bytes)).collect();
        let mut routes = routes.iter();
        for block in blocks {
            for (((bytes, timestamp), &hash), &hand) in block.spans().zip(&block.hashes).zip(&mut routes) {
                let hand = &mut dealt[hand as usize];
                hand.bytes.extend_from_slice(bytes);
                hand.end_record(timestamp, hash);
            }
        }
        dealt
    }

    #[inline]
    fn end_record(&mut self, timestamp: Millis, hash: Option<Hash>) {
        self.records.push((self.bytes.len(), timestamp));
        self.hashes.push(hash);
    }

    /// Each record's bytes and timestamp.
    fn spans(&self) -> impl Iterator<Item = (&[u8], Millis)> {
        let mut start = 0;
        self.records
            .iter()
            .map(move |&(end, timestamp)| (&self.bytes[std::mem::replace(&mut start, end)..end], timestamp))
    }

    pub fn shrink(&mut self) {
        self.bytes.shrink_to_fit();
        self.records.shrink_to_fit();
        self.hashes.shrink_to_fit();
    }

    /// Moves the records to memory of just their size, and keeps its own.
    pub(crate) fn take(&mut self) -> Self {
        let (bytes, records, hashes) = (self.bytes.clone(), self.records.clone(), self.hashes.clone());
        let taken = Self { bytes, records, hashes, sampled_keys: std::mem::take(&mut self.sampled_keys) };
        self.bytes.clear();
        self.records.clear();
        self.hashes.clear();
        taken
    }

    /// The memory that [`Self::take`] would need.
    pub(crate) fn least_bytes(&self) -> usize {
        self.bytes.len() + size_of_val(&self.records[..]) + size_of_val(&self.hashes[..])
    }

    pub fn hashes(&self) -> &[Option<Hash>] {
        &self.hashes
    }

    pub fn bytes(&self) -> usize {
        self.bytes.capacity() + size_of_val(&self.records[..]) + size_of_val(&self.hashes[..])
    }

    pub fn iter(&self) -> impl Iterator<Item = Copy<'_>> {
        self.spans().zip(&self.hashes).map(|((mut rest, timestamp), &hash)| {
            let (key, value) = (take(&mut rest), take(&mut rest));
            Copy { hash, timestamp, key, value, headers: rest }
        })
    }
}

impl<'a> Copy<'a> {
    pub fn headers(&self) -> impl Iterator<Item = Header<'a>> + use<'a> {
        let mut rest = self.headers;
        std::iter::from_fn(move || Some((take(&mut rest)?, take(&mut rest))))
    }
}

#[inline]
fn put(part: Option<&[u8]>, bytes: &mut Vec<u8>) {
    bytes.extend_from_slice(&part.map_or(NULL, |part| part.len() as u32).to_le_bytes());
    bytes.extend_from_slice(part.unwrap_or_default());
}

/// `None` for a null, and at the end.
#[inline]
fn take<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (length, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    let length = Some(u32::from_le_bytes(*length)).filter(|&length| length != NULL)?;
    bytes.split_off(..length as usize)
}

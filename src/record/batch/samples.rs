//! Record batches for tests, written by the `kafka-protocol` crate, which shares no code with ours.

use std::ops::ControlFlow;

use bytes::Bytes;
pub use kafka_protocol::records::{Compression, Record as Written};
use kafka_protocol::records::{RecordBatchEncoder, RecordEncodeOptions, TimestampType};

use super::{Header, RecordBatch, Unpacker};
use crate::model::block::{Offset, Record};
use crate::model::time::Millis;
use crate::record::{Sink, Unpack};

pub const CODECS: [Compression; 5] =
    [Compression::None, Compression::Gzip, Compression::Snappy, Compression::Lz4, Compression::Zstd];

pub const BYTES_MAX: usize = 8 << 20;

/// Its value is its offset, and its timestamp a thousand more.
pub fn record(offset: Offset) -> Written {
    Written {
        transactional: false,
        control: false,
        delete_horizon: false,
        partition_leader_epoch: 0,
        producer_id: -1,
        producer_epoch: -1,
        timestamp_type: TimestampType::Creation,
        offset,
        sequence: offset as i32,
        timestamp: 1_000 + offset,
        key: None,
        value: Some(offset.to_string().into()),
        headers: Default::default(),
    }
}

pub fn encode(records: &[Written], compression: Compression) -> Vec<u8> {
    let mut bytes = Vec::new();
    RecordBatchEncoder::encode(&mut bytes, records, &RecordEncodeOptions { version: 2, compression }).unwrap();
    bytes
}

pub fn plain(offsets: impl IntoIterator<Item = Offset>) -> Vec<u8> {
    encode(&Vec::from_iter(offsets.into_iter().map(record)), Compression::None)
}

/// Overwrites a batch from `at` on, and puts its length and checksum right again.
pub fn edit(mut batch: Vec<u8>, at: usize, bytes: &[u8]) -> Vec<u8> {
    batch.splice(at..batch.len().min(at + bytes.len()), bytes.iter().copied());
    let (length, checksum) = (batch.len() as u32 - 12, crc32c::crc32c(&batch[21..]));
    batch[8..12].copy_from_slice(&length.to_be_bytes());
    batch[17..21].copy_from_slice(&checksum.to_be_bytes());
    batch
}

/// As compaction leaves a batch whose last records it has removed.
pub fn widen(batch: Vec<u8>, width: i32) -> Vec<u8> {
    edit(batch, 23, &(width - 1).to_be_bytes())
}

pub fn with_body(batch: &[u8], body: &[u8]) -> Vec<u8> {
    edit(batch[..Header::BYTES].into(), Header::BYTES, body)
}

/// As compaction leaves a batch that has no record left.
pub fn emptied(batch: &[u8]) -> Vec<u8> {
    edit(with_body(batch, &[]), 57, &[0; 4])
}

pub fn open(batch: &[u8]) -> RecordBatch {
    let (header, body) = batch.split_first_chunk().unwrap();
    Header::verify(header, body).unwrap();
    RecordBatch::new(Header::parse(header).unwrap(), Bytes::copy_from_slice(body), BYTES_MAX)
}

/// All that a record has.
#[derive(Debug, PartialEq)]
pub struct Seen {
    pub offset: Offset,
    pub timestamp: Option<Millis>,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<(Vec<u8>, Option<Vec<u8>>)>,
}

impl From<&Written> for Seen {
    fn from(record: &Written) -> Self {
        let owned = |bytes: &Option<Bytes>| bytes.as_deref().map(Vec::from);
        Self {
            offset: record.offset,
            timestamp: Some(record.timestamp).filter(|&timestamp| timestamp != -1),
            key: owned(&record.key),
            value: owned(&record.value),
            headers: record.headers.iter().map(|(name, value)| (name.as_bytes().into(), owned(value))).collect(),
        }
    }
}

impl Sink for Vec<Seen> {
    fn push(&mut self, record: &impl Record) -> ControlFlow<()> {
        let headers = record.headers().unwrap().map(|(name, value)| (name.into(), value.map(Vec::from))).collect();
        let (key, value) = (record.key().map(Vec::from), record.value().map(Vec::from));
        Vec::push(self, Seen { offset: record.offset(), timestamp: record.timestamp(), key, value, headers });
        ControlFlow::Continue(())
    }
}

/// The records of some pieces, or the words for what is wrong with one.
pub fn read(pieces: &[impl Unpack], unpacker: &mut Unpacker) -> Result<Vec<Seen>, String> {
    let mut seen = Vec::new();
    for piece in pieces {
        _ = piece.unpack(unpacker, &mut seen).map_err(|damage| damage.of("logs", 3).to_string())?;
    }
    Ok(seen)
}

pub fn offsets(pieces: &[impl Unpack]) -> Vec<Offset> {
    read(pieces, &mut Unpacker::default()).unwrap().iter().map(|seen| seen.offset).collect()
}

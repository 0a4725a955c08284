//! One partition's part of a fetch response, as a `read_committed` consumer must see it: whole batches that are sound,
//! without markers and aborted transactions. Only markers are looked into.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::io;
use std::ops::ControlFlow;

use super::Failure;
use super::wire::Decoder;
use crate::model::block::{Offset, Piece, Record};
use crate::record::batch::{BadHeader, Header, RecordBatch, Unpacker};
use crate::record::{Sink, Unpack};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Checks {
    pub verifies_crc: bool,
    /// The most that a batch may decompress to.
    pub bytes_max: usize,
}

#[derive(Debug, Default)]
pub struct Batches {
    /// Those with records to read, none of them before the offset that was asked for.
    pub data: Vec<RecordBatch>,
    /// The last whole batch, with data or not.
    pub last: Option<Last>,
    /// What is wrong with the batch after that, if anything.
    pub failure: Option<Failure>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Last {
    /// Where to go on from. Compaction may have removed the records just before it.
    pub end: Offset,
    pub leader_epoch: i32,
}

pub struct Aborted {
    pub producer_id: i64,
    pub first_offset: Offset,
}

/// The aborted transactions of one answer.
struct Transactions {
    /// Those that have not begun yet, the first of them last.
    ahead: Vec<Aborted>,
    /// The producers that are within one.
    open: BTreeSet<i64>,
}

impl Transactions {
    /// Whether a batch has records to read. It must be told every batch, in order.
    fn admits(&mut self, header: &Header, batch: &RecordBatch) -> Result<bool, BadHeader> {
        while let Some(aborted) = self.ahead.pop_if(|it| it.first_offset < header.offsets().end) {
            self.open.insert(aborted.producer_id);
        }
        let is_aborted = header.is_transactional() && self.open.contains(&header.producer_id);
        if is_aborted && header.is_control() {
            let mut marker = Marker { is_abort: false };
            _ = batch
                .unpack(&mut Unpacker::default(), &mut marker)
                .or(Err(BadHeader::Invalid("its marker is damaged")))?;
            if marker.is_abort {
                self.open.remove(&header.producer_id);
            }
        }
        Ok(!is_aborted && !header.is_control() && header.records > 0)
    }
}

struct Marker {
    is_abort: bool,
}

impl Sink for Marker {
    /// The key is a version and a type, of two bytes each.
    fn push(&mut self, record: &impl Record) -> ControlFlow<()> {
        self.is_abort = matches!(record.key(), Some([_, _, 0, 0, ..]));
        ControlFlow::Break(())
    }
}

/// Reads the answer to a fetch from `offset`. `room` is what is left of the bytes that the response was allowed. Only the batch
/// that uses it up may go past it, whatever the broker sends.
pub fn read(
    input: &mut Decoder<'_>,
    mut offset: Offset,
    mut aborted: Vec<Aborted>,
    room: &mut usize,
    checks: Checks,
) -> io::Result<Batches> {
    // Redpanda's list may be out of order.
    aborted.sort_by_key(|it| Reverse(it.first_offset));
    let (mut transactions, mut batches) = (Transactions { ahead: aborted, open: BTreeSet::new() }, Batches::default());
    let length = input.length()?;
    let after = input.left() - length;
    while *room > 0
        && let Some(read) = read_batch(input, input.left() - after, checks)?
    {
        match read.and_then(|(header, batch)| Ok((header, transactions.admits(&header, &batch)?, batch))) {
            Ok((header, is_data, mut batch)) if header.offsets().end > offset => {
                *room = room.saturating_sub(batch.length());
                if header.base_offset < offset {
                    batch.take_before(offset);
                }
                offset = header.offsets().end;
                batches.last = Some(Last { end: offset, leader_epoch: header.leader_epoch });
                batches.data.extend(is_data.then_some(batch));
            }
            Ok(_) => {}
            Err(bad) => {
                batches.failure = Some(failure(bad, offset));
                break;
            }
        }
    }
    input.skip(input.left() - after).map(|()| batches)
}

/// `None` if the next `left` bytes do not hold a whole batch. A broker cuts the last one wherever its limit falls.
fn read_batch(
    input: &mut Decoder<'_>,
    left: usize,
    checks: Checks,
) -> io::Result<Option<Result<(Header, RecordBatch), BadHeader>>> {
    if left < Header::PREFIX_BYTES {
        return Ok(None);
    }
    let mut head = [0; Header::BYTES];
    let (prefix, rest) = head.split_first_chunk_mut().expect("a header begins with its prefix");
    input.fill(prefix)?;
    let length = match Header::batch_length(prefix) {
        Ok(length) if length > left => return Ok(None),
        Ok(length) => length,
        Err(bad) => return Ok(Some(Err(bad))),
    };
    input.fill(rest)?;
    let body = input.take(length - Header::BYTES)?;
    let verified = if checks.verifies_crc { Header::verify(&head, &body) } else { Ok(()) };
    let header = verified.and_then(|()| Header::parse(&head));
    Ok(Some(header.map(|header| (header, RecordBatch::new(header, body.into(), checks.bytes_max)))))
}

fn failure(bad: BadHeader, offset: Offset) -> Failure {
    let batch = format!("the record batch at offset {offset}");
    match bad {
        BadHeader::Format(format) => Failure::Unsupported(format!("{batch} is in message format {format}")),
        BadHeader::Codec(codec) => Failure::Unsupported(format!("{batch} has the unknown compression type {codec}")),
        BadHeader::Checksum => Failure::Retry(format!("{batch} does not match its checksum")),
        BadHeader::Invalid(what) => Failure::Retry(format!("{batch} is damaged: {what}")),
    }
}

//! The model's records as the record batches that a broker would send, so that the stages cut and unpack real ones.

use std::ops::Range;

use bytes::BufMut;

use super::cluster::Log;
use crate::model::block::{Line, Offset, Records};
use crate::record::batch::{Header, RecordBatch};
use crate::record::wire::{put_bytes, put_long};

/// The batches that hold `wanted` of a log. Each takes `width` offsets, or fewer at the end, and so has gaps
/// wherever the log has.
pub fn batches(log: &Log, wanted: Range<Offset>, width: Offset) -> Records<RecordBatch> {
    let records = log.between(wanted.start / width * width..wanted.end);
    let batch = |records: &[Line]| {
        let base = records[0].offset / width * width;
        encode(base..wanted.end.min(base + width), records)
    };
    let mut batches: Records<_> = records.chunk_by(|a, b| a.offset / width == b.offset / width).map(batch).collect();
    batches.take_before(wanted.start);
    batches
}

fn encode(offsets: Range<Offset>, records: &[Line]) -> RecordBatch {
    let (mut body, mut record) = (Vec::new(), Vec::new());
    for line in records {
        record.clear();
        let (attributes, no_key, no_headers) = (0, -1, 0);
        for field in [attributes, line.timestamp, line.offset - offsets.start, no_key] {
            put_long(field, &mut record);
        }
        put_bytes(&line.value, &mut record);
        put_long(no_headers, &mut record);
        put_bytes(&record, &mut body);
    }
    let mut header = [0; Header::BYTES];
    (&mut header[..]).put_i64(offsets.start);
    (&mut header[23..]).put_i32((offsets.end - offsets.start - 1) as i32);
    (&mut header[57..]).put_i32(records.len() as i32);
    RecordBatch::new(Header::parse(&header).expect("its offsets are in order"), body.into(), usize::MAX)
}

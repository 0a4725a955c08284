//! What the fuzzer calls, and the seeded tests too. Each function takes any bytes, and panics only if a promise is broken.

use std::ops::ControlFlow;
use std::time::Duration;

use super::fetch::{self, Ask, Request, Topic};
use super::wire::Decoder;
use super::{Batches, Checks, batches, metadata};
use crate::model::block::{Offset, Record, Records, TopicPartition};
use crate::record::batch::Unpacker;
use crate::record::{Sink, unpack};

/// With no checksum, so that a change gets as far as the records.
const CHECKS: Checks = Checks { verifies_crc: false, bytes_max: 1 << 20 };

/// Reads `bytes` as one partition's record batches. Returns how many records they gave.
pub fn batches(bytes: &[u8]) -> u64 {
    let framed = [&(bytes.len() as u32).to_be_bytes()[..], bytes].concat();
    let (mut input, mut room) = (&framed[..], usize::MAX);
    let read = batches::read(&mut Decoder::new(&mut input, framed.len(), false), 0, Vec::new(), &mut room, CHECKS);
    walk(read.expect("the bytes are all there"))
}

/// Reads `bytes` as each kind of response. Returns how many records they gave.
pub fn responses(bytes: &[u8]) -> u64 {
    _ = metadata::read(&mut Decoder::new(&mut &*bytes, bytes.len(), true));
    let ask = |partition| Ask { partition, offset: 0, leader_epoch: 0, last_epoch: 0, max_bytes: 1 << 20 };
    let request = Request {
        topics: [Topic { name: "logs".into(), id: 1 }].into(),
        asks: TopicPartition::all(&[2]).map(ask).collect(),
        wait: Duration::ZERO,
        min_bytes: 1,
        max_bytes: 1 << 20,
        rack: String::new(),
    };
    let read = |version| fetch::read(&mut Decoder::new(&mut &*bytes, bytes.len(), true), version, &request, CHECKS);
    let answers = [12, 16].into_iter().filter_map(|version| read(version).ok()).flat_map(|(_, it)| it.answers);
    answers.map(|(_, answer)| walk(answer.batches)).sum()
}

/// However the batches are cut, each part gives records in its own offsets, in order, and as many as it says.
fn walk(batches: Batches) -> u64 {
    let (mut rest, mut unpacker, mut total) = (Records::from_iter(batches.data), Unpacker::default(), 0);
    while let Some(offsets) = rest.offsets() {
        let part = rest.take_before(offsets.start.midpoint(offsets.end) + 1);
        let mut count = Count { next: offsets.start, records: 0 };
        if unpack(&part, &mut unpacker, &mut count).is_ok() {
            assert!(part.counts().contains(&count.records) && part.offsets().is_some_and(|it| count.next <= it.end));
            total += count.records;
        }
    }
    total
}

struct Count {
    next: Offset,
    records: u64,
}

impl Sink for Count {
    fn push(&mut self, record: &impl Record) -> ControlFlow<()> {
        assert!(record.offset() >= self.next && record.headers().is_some_and(|it| it.count() <= record.footprint()));
        (self.next, self.records) = (record.offset() + 1, self.records + 1);
        ControlFlow::Continue(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fuzzers_seeds_get_as_far_as_their_records() {
        let seed = |name: &str| std::fs::read(format!("{}/.fuzz/seeds/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap();
        let codecs = ["none", "gzip", "snappy", "xerial", "lz4", "zstd"];
        assert_eq!(codecs.map(|codec| batches(&seed(&format!("batches/{codec}")))), [6; 6]);
        assert_eq!([12, 16].map(|version| responses(&seed(&format!("responses/fetch-{version}")))), [3; 2]);
    }
}

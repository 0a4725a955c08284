use std::io::Write;

use kafka_protocol::protocol::StrBytes;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::samples::*;
use super::*;
use crate::model::block::Records;
use crate::record::wire::put_long;

fn whole(batch: &[u8]) -> Result<Vec<Seen>, String> {
    read(&[open(batch)], &mut Unpacker::default())
}

/// Records with gaps, nulls, headers, falling timestamps, and values on both sides of the window's size.
fn varied(random: &mut Xoshiro256PlusPlus) -> Vec<Written> {
    let mut offset = random.random_range(0..1 << 40);
    let part = |random: &mut Xoshiro256PlusPlus| {
        let length = if random.random_bool(0.004) { 300_000 } else { *[0, 1, 90, 900].choose(random).unwrap() };
        let byte: u8 = random.random();
        random.random_bool(0.8).then(|| (0..length).map(|at: usize| byte ^ (at / 7) as u8).collect())
    };
    let count = random.random_range(1..200);
    let one = |_| {
        offset += *[1, 1, 1, 2, 70].choose(random).unwrap();
        let names = ["", "a", "trace"].into_iter().take(random.random_range(0..4)).map(StrBytes::from_static_str);
        let headers = names.map(|name| (name, part(random))).collect();
        let (key, value, timestamp) = (part(random), part(random), random.random_range(0..1 << 30));
        Written { key, value, headers, timestamp, ..record(offset) }
    };
    (0..count).map(one).collect()
}

#[test]
fn every_codec_gives_back_what_was_written_however_the_batch_is_cut() {
    for seed in 0..40 {
        let random = &mut Xoshiro256PlusPlus::seed_from_u64(seed);
        let written = varied(random);
        let batch = open(&encode(&written, CODECS[seed as usize % CODECS.len()]));
        let (memory, mut rest) = (batch.memory(), Records::from_iter([batch]));
        let (mut unpackers, mut seen, mut shares) = ([Unpacker::default(), Unpacker::default()], Vec::new(), 0);
        while let Some(offsets) = rest.offsets() {
            let part = rest.take_before(offsets.start + random.random_range(1..400));
            // A part may go to either worker, and may be mapped twice.
            for again in [true, false].into_iter().skip(random.random_range(0..2)) {
                let records = read(part.as_slice(), &mut unpackers[random.random_range(0..2)]).unwrap();
                assert!(part.counts().contains(&(records.len() as u64)), "seed {seed}");
                seen.extend(records.into_iter().filter(|_| !again));
            }
            shares += part.bytes();
        }
        assert!(seen.into_iter().eq(written.iter().map(Seen::from)), "seed {seed}");
        assert_eq!(shares, memory);
    }
}

#[test]
fn a_batch_with_no_gaps_is_counted_exactly_and_one_that_compaction_has_cut_keeps_its_width() {
    assert_eq!(open(&plain(10..20)).take_before(13).counts(), 3..=3);
    let mut compacted = open(&widen(plain([10, 14, 15]), 10));
    assert_eq!((compacted.offsets(), compacted.counts()), (10..20, 3..=3));
    assert_eq!(offsets(&[compacted.take_before(15)]), [10, 14]);
    assert_eq!((offsets(&[compacted.take_before(16)]), offsets(&[compacted])), (vec![15], vec![]));
}

#[test]
fn a_timestamp_is_the_base_and_a_signed_delta_or_the_brokers_and_minus_one_is_none() {
    let times = |batch: &[u8]| Vec::from_iter(whole(batch).unwrap().iter().map(|seen| seen.timestamp));
    let by_producer = |deltas: [i64; 3], base: i64| {
        let mut body = Vec::new();
        for (offset, delta) in (0..).zip(deltas) {
            let mut fields = Vec::new();
            [0, delta, offset, -1, -1, 0].into_iter().for_each(|field| put_long(field, &mut fields));
            crate::record::wire::put_bytes(&fields, &mut body);
        }
        edit(with_body(&plain(0..3), &body), 27, &base.to_be_bytes())
    };
    assert_eq!(times(&by_producer([0, -7, 1 << 40], 50)), [Some(50), Some(43), Some(50 + (1 << 40))]);
    assert_eq!(times(&by_producer([0, 0, 6], -1)), [None, None, Some(5)]);
    assert_eq!(times(&edit(plain(0..3), 22, &[1 << 3])), [Some(1_002); 3]);
}

#[test]
fn snappy_is_read_as_one_raw_block_and_as_xerial_blocks_and_frames_may_give_their_size_or_not() {
    let batch = plain(0..30_000);
    let records = &batch[Header::BYTES..];
    let raw = |bytes: &[u8]| snap::raw::Encoder::new().compress_vec(bytes).unwrap();
    let blocks = records.chunks(32 << 10).map(raw).flat_map(|block| [(block.len() as u32).to_be_bytes().into(), block]);
    let xerial: Vec<u8> = b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01".iter().copied().chain(blocks.flatten()).collect();
    let lz4 = |builder: &mut lz4::EncoderBuilder| {
        let mut encoder = builder.build(Vec::new()).unwrap();
        encoder.write_all(records).unwrap();
        encoder.finish().0
    };
    let bodies = [
        (2, raw(records)),
        (2, xerial),
        (3, lz4(lz4::EncoderBuilder::new().block_mode(lz4::BlockMode::Linked))),
        (3, lz4(lz4::EncoderBuilder::new().block_size(lz4::BlockSize::Max4MB).content_size(records.len() as u64))),
        (4, zstd::bulk::compress(records, 1).unwrap()),
        (4, zstd::encode_all(records, 1).unwrap()),
    ];
    for (codec, body) in bodies {
        assert_eq!(whole(&edit(with_body(&batch, &body), 22, &[codec])), whole(&batch));
    }
}

#[test]
fn a_batch_that_decompresses_past_the_limit_is_refused_by_name_and_within_a_small_window() {
    let of = |count, length| {
        let value = Bytes::from(vec![0; length]);
        Vec::from_iter((0..count).map(|offset| Written { value: Some(value.clone()), ..record(offset) }))
    };
    let mut bombs = Vec::new();
    for records in [of(1, BYTES_MAX + 1), of(900, 10_000)] {
        bombs.extend(CODECS[1..].iter().map(|&codec| encode(&records, codec)));
    }
    let raw = snap::raw::Encoder::new().compress_vec(&vec![0; BYTES_MAX + 1]).unwrap();
    bombs.push(edit(with_body(&plain(0..1), &raw), 22, &[2]));
    for bomb in bombs {
        let mut unpacker = Unpacker::default();
        let words = read(&[open(&bomb)], &mut unpacker).unwrap_err();
        assert!(
            words.starts_with("the record batch of `logs` partition 3 at offset 0 decompresses to more than 8388608")
        );
        assert!(words.ends_with("raise `receive.message.max.bytes`") && unpacker.window.capacity() <= 256 << 10);
    }
}

#[test]
fn every_length_and_count_is_checked() {
    // Each record of this has 8 bytes: its length, attributes, two deltas, a null key, a value of one byte, and no headers.
    let (batch, body) = (plain(0..3), Header::BYTES);
    let count = |count: i32| edit(widen(batch.clone(), 9), 57, &count.to_be_bytes());
    for (lie, said) in [
        (count(4), "it ends before its last record"),
        (count(2), "it has more records than it counts"),
        (edit(batch.clone(), body, &[126]), "it ends before its last record"),
        (edit(batch.clone(), body, &[1]), "a record has no valid length"),
        (edit(batch.clone(), body, &[16]), "a record does not fit its length"),
        (edit(batch.clone(), body + 4, &[3]), "a record does not fit its length"),
        (edit(batch.clone(), body + 5, &[60]), "a record does not fit its length"),
        (edit(batch.clone(), body + 7, &[126]), "a record does not fit its length"),
        (with_body(&plain(0..1), &[16, 0, 0, 0, 1, 1, 2, 1, 1]), "a record does not fit its length"),
        (edit(batch.clone(), body + 11, &[0]), "its records' offsets are out of order"),
        (edit(batch.clone(), body + 19, &[6]), "its records' offsets are out of order"),
        (edit(batch.clone(), 22, &[4]), "it cannot be decompressed"),
        (edit(with_body(&batch, &[0xff, 0xff, 0xff, 0x01, 0]), 22, &[2]), "claims a length that it cannot have"),
    ] {
        let words = whole(&lie).unwrap_err();
        assert!(words.contains("at offset 0 is damaged: ") && words.contains(said), "{words}, and not {said}");
    }
}

#[test]
fn a_header_must_have_format_2_a_known_codec_its_checksum_and_offsets_that_fit() {
    let parse = |batch: Vec<u8>| {
        Header::batch_length(batch.first_chunk().unwrap())?;
        let (header, body) = batch.split_first_chunk().unwrap();
        Header::verify(header, body).and_then(|()| Header::parse(header)).map(|header| header.offsets())
    };
    let (batch, flipped) = (plain(5..8), |at: usize| {
        let mut batch = plain(5..8);
        batch[at] ^= 1;
        batch
    });
    assert_eq!(parse(batch.clone()), Ok(5..8));
    assert!((17..batch.len()).all(|at| parse(flipped(at)) == Err(BadHeader::Checksum)));
    assert_eq!(parse(edit(batch.clone(), 16, &[1])), Err(BadHeader::Format(1)));
    assert_eq!(parse(edit(batch.clone(), 22, &[5])), Err(BadHeader::Codec(5)));
    for (at, bytes) in [(0, [0xff; 4]), (0, [0x7f; 4]), (23, [0xff; 4]), (57, [0xff; 4]), (57, [0, 0, 0, 4])] {
        assert!(matches!(parse(edit(batch.clone(), at, &bytes)), Err(BadHeader::Invalid(_))), "{at}");
    }
}

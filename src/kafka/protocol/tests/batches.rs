use kafka_protocol::messages::fetch_response::AbortedTransaction;
use kafka_protocol::protocol::Encodable;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::kafka::protocol::mock::{fetched, partition};
use crate::kafka::protocol::wire::Decoder;
use crate::record::batch::samples::*;

fn response(version: i16, bytes: &[u8], aborted: &[(i64, Offset)]) -> Vec<u8> {
    let one =
        |&(id, first): &(i64, _)| AbortedTransaction::default().with_producer_id(id.into()).with_first_offset(first);
    let (mut response, data) =
        (Vec::new(), partition(0, bytes).with_aborted_transactions(Some(aborted.iter().map(one).collect())));
    fetched(vec![data]).encode(&mut response, version).unwrap();
    response
}

fn read_with(request: &Request, bytes: &[u8], aborted: &[(i64, Offset)], checks: Checks) -> Batches {
    let response = response(16, bytes, aborted);
    let read = crate::kafka::protocol::fetch::read(
        &mut Decoder::new(&mut &*response, response.len(), true),
        16,
        request,
        checks,
    );
    read.unwrap().1.answers.remove(&at(0)).unwrap().batches
}

/// The offsets of the records, and where to go on.
fn fetch_from(offset: Offset, batches: &[Vec<u8>], aborted: &[(i64, Offset)]) -> (Vec<Offset>, Option<Offset>) {
    let read = read_with(&request(&[offset]), &batches.concat(), aborted, CHECKS);
    assert_eq!(read.failure, None);
    (offsets(&read.data), read.last.map(|last| last.end))
}

fn of_producer(producer_id: i64, offset: Offset) -> Written {
    Written { transactional: true, producer_id, ..record(offset) }
}

fn in_transaction(producer_id: i64, offset: Offset) -> Vec<u8> {
    encode(&[of_producer(producer_id, offset)], Compression::Lz4)
}

/// Type 0 aborts, and 1 commits.
fn marker(producer_id: i64, offset: Offset, kind: u8) -> Vec<u8> {
    let key = Some(vec![0, 0, 0, kind].into());
    encode(&[Written { control: true, key, ..of_producer(producer_id, offset) }], Compression::None)
}

#[test]
fn a_last_batch_that_is_cut_anywhere_is_left_to_be_fetched_again() {
    let (first, last) = (plain(0..2), plain(2..4));
    for length in 0..last.len() {
        assert_eq!(fetch_from(0, &[first.clone(), last[..length].into()], &[]), (vec![0, 1], Some(2)));
        assert_eq!(fetch_from(2, &[last[..length].into()], &[]), (vec![], None));
    }
}

#[test]
fn records_before_the_offset_that_was_asked_for_are_skipped() {
    assert_eq!(fetch_from(6, &[plain(0..4), plain(4..8), plain(8..9)], &[]), (vec![6, 7, 8], Some(9)));
}

#[test]
fn compaction_leaves_gaps_and_empty_batches_and_reading_goes_on_after_the_last_offset_delta() {
    let log = [widen(plain([3, 7]), 10), emptied(&plain(20..25)), widen(plain([40]), 6)];
    assert_eq!(fetch_from(0, &log, &[]), (vec![3, 7, 40], Some(46)));
    assert_eq!(fetch_from(8, &log[..2], &[]), (vec![], Some(25)));
}

#[test]
fn markers_take_offsets_and_are_never_data_even_if_empty_or_of_an_unknown_type() {
    let log = [
        in_transaction(1, 0),
        marker(1, 1, 1),
        emptied(&marker(2, 2, 0)),
        marker(3, 3, 9),
        plain(4..5),
        marker(4, 5, 0),
    ];
    assert_eq!(fetch_from(0, &log, &[]), (vec![0, 4], Some(6)));
}

#[test]
fn an_aborted_transaction_is_dropped_from_its_first_offset_to_its_abort_marker_whatever_the_order_of_the_list() {
    let log = [
        in_transaction(1, 0),
        marker(1, 1, 1),
        in_transaction(1, 2),
        in_transaction(2, 3),
        in_transaction(3, 4),
        // Not in a transaction, though from the same producer.
        encode(&[Written { producer_id: 1, ..record(5) }], Compression::None),
        marker(1, 6, 9),
        in_transaction(1, 7),
        marker(1, 8, 0),
        in_transaction(1, 9),
        marker(1, 10, 1),
        in_transaction(2, 11),
        in_transaction(1, 12),
    ];
    let aborted = [(1, 12), (2, 3), (1, 2)];
    assert_eq!(fetch_from(0, &log, &aborted), (vec![0, 4, 5, 9], Some(13)));
    assert_eq!(fetch_from(7, &log[7..], &aborted), (vec![9], Some(13)));
}

#[test]
fn a_wrong_checksum_stops_the_reading_there_and_an_old_format_or_new_codec_is_left_to_librdkafka() {
    let mut flipped = plain(2..4);
    flipped[67] ^= 1;
    let failure = |batch: &[u8], checks| {
        let read = read_with(&request(&[0]), &[&plain(0..2), batch, &plain(4..6)].concat(), &[], checks);
        (read.last.unwrap().end, read.failure)
    };
    let words = |what: &str| format!("the record batch at offset 2 {what}");
    assert_eq!(failure(&flipped, CHECKS), (2, Some(Failure::Retry(words("does not match its checksum")))));
    assert_eq!(failure(&flipped, Checks { verifies_crc: false, ..CHECKS }), (6, None));
    // A message of format 1 can be shorter than a header of format 2.
    let old = [&2_i64.to_be_bytes()[..], &22_i32.to_be_bytes(), &[0, 0, 0, 0, 1], &[0; 17]].concat();
    assert_eq!(failure(&old, CHECKS), (2, Some(Failure::Unsupported(words("is in message format 1")))));
    let unknown = Failure::Unsupported(words("has the unknown compression type 7"));
    assert_eq!(failure(&edit(plain(2..4), 22, &[7]), CHECKS), (2, Some(unknown)));
}

#[test]
fn one_batch_may_exceed_the_limit_and_no_more_is_kept_whatever_the_broker_sends() {
    let small = Request { max_bytes: 100, ..request(&[0]) };
    let read = read_with(&small, &[plain(0..500), plain(500..501)].concat(), &[], CHECKS);
    assert_eq!((read.data.len(), read.last.unwrap().end), (1, 500));
}

#[test]
fn no_change_to_a_response_or_a_batch_breaks_a_promise() {
    let random = &mut Xoshiro256PlusPlus::seed_from_u64(0);
    let with_headers = |offset| Written { headers: [("id".into(), Some("7".into()))].into(), ..record(offset) };
    let batches =
        (0..).step_by(9).zip(CODECS).map(|(at, codec)| encode(&[at, at + 1, at + 4].map(with_headers), codec));
    let log = batches.chain([in_transaction(1, 50), marker(1, 51, 0)]).collect::<Vec<_>>().concat();
    type Target = fn(&[u8]) -> u64;
    let samples: [(Target, _, _); 3] = [
        (fuzz::batches, log.clone(), 16),
        (fuzz::responses, response(12, &log, &[(1, 50)]), 15),
        (fuzz::responses, response(16, &log, &[(1, 50)]), 15),
    ];
    for (target, sample, records) in samples {
        assert_eq!(target(&sample), records);
        for _ in 0..3_000 {
            let mut changed = sample.clone();
            for _ in 0..random.random_range(1..4) {
                let byte = *[0, 1, 0x7f, 0x80, 0xff, random.random()].choose(random).unwrap();
                changed[random.random_range(..sample.len())] = byte;
            }
            target(
                &changed[..if random.random_bool(0.1) { random.random_range(..sample.len()) } else { sample.len() }],
            );
        }
    }
}

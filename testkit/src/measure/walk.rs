//! The limit of the wire: a loop that fetches whole batches, decompresses them, and finds each record's value.
//!
//! It has one thread and one connection, and no checksum, transaction or second broker. It takes only varints from dslash.

use std::io::{Read, Write};
use std::net::TcpStream;

use bytes::{Buf, Bytes};
use dslash::format::wire::{Cursor, Scan};
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::{FetchRequest, FetchResponse, RequestHeader, ResponseHeader, TopicName};
use kafka_protocol::protocol::{Decodable, Encodable};

use crate::broker;

const VERSION: i16 = 12;
const HEADER_BYTES: usize = 61;

/// Reads the first `records` of a topic that has no compression but lz4.
pub fn walk(topic: &str, partitions: usize, records: usize) {
    let mut stream = TcpStream::connect(broker::brokers()).unwrap();
    let (mut offsets, mut plain, mut walked) = (vec![0; partitions], Vec::new(), 0);
    while walked < records {
        for part in fetch(&mut stream, topic, &offsets).responses.into_iter().flat_map(|topic| topic.partitions) {
            assert_eq!(part.error_code, 0);
            let mut rest = &part.records.unwrap_or_default()[..];
            while let Some(batch) = rest.get(8..12).and_then(|mut length| rest.get(..12 + length.get_u32() as usize)) {
                let (at, mut body) = (|start: usize| &batch[start..], &batch[HEADER_BYTES..]);
                if at(21).get_i16() & 7 != 0 {
                    plain.clear();
                    lz4::Decoder::new(body).unwrap().read_to_end(&mut plain).unwrap();
                    body = &plain;
                }
                walked += count_values(body).unwrap();
                offsets[part.partition_index as usize] = at(0).get_i64() + i64::from(at(23).get_i32()) + 1;
                rest = &rest[batch.len()..];
            }
        }
    }
}

fn count_values(body: &[u8]) -> Scan<usize> {
    let (mut records, mut count) = (Cursor { rest: body }, 0);
    while !records.rest.is_empty() {
        let mut record = Cursor { rest: records.bytes()? };
        let (_attributes, timestamp, offset, key) = (record.take(1)?, record.long()?, record.long()?, record.long()?);
        std::hint::black_box((timestamp, offset, record.take(key.max(0) as usize)?, record.bytes()?));
        count += 1;
    }
    Ok(count)
}

fn fetch(stream: &mut TcpStream, topic: &str, offsets: &[i64]) -> FetchResponse {
    let ask = |(partition, &offset)| {
        FetchPartition::default().with_partition(partition).with_fetch_offset(offset).with_partition_max_bytes(1 << 20)
    };
    let topic = FetchTopic::default().with_topic(TopicName(topic.to_owned().into()));
    let topics = vec![topic.with_partitions((0..).zip(offsets).map(ask).collect())];
    let mut request = Vec::new();
    RequestHeader::default().with_request_api_key(1).with_request_api_version(VERSION).encode(&mut request, 2).unwrap();
    FetchRequest::default().with_topics(topics).encode(&mut request, VERSION).unwrap();
    stream.write_all(&[&(request.len() as u32).to_be_bytes()[..], &request].concat()).unwrap();

    let mut length = [0; 4];
    stream.read_exact(&mut length).unwrap();
    let mut response = Vec::with_capacity(u32::from_be_bytes(length) as usize);
    stream.take(u32::from_be_bytes(length).into()).read_to_end(&mut response).unwrap();
    let mut response = Bytes::from(response);
    ResponseHeader::decode(&mut response, 1).unwrap();
    FetchResponse::decode(&mut response, VERSION).unwrap()
}

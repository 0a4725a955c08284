//! A stand-in for a broker, on loopback. The `kafka-protocol` crate reads its requests and writes its responses.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use crossbeam_channel::Receiver;
use kafka_protocol::messages::api_versions_response::ApiVersion;
use kafka_protocol::messages::fetch_response::{FetchableTopicResponse, PartitionData};
use kafka_protocol::messages::{ApiVersionsResponse, FetchResponse, RequestHeader, ResponseHeader, TopicName};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, decode_request_header_from_buffer};

use super::Address;

pub const FETCH: i16 = 1;
pub const METADATA: i16 = 3;
pub const API_VERSIONS: i16 = 18;

#[derive(Clone)]
pub struct Asked {
    pub header: RequestHeader,
    body: Bytes,
}

impl Asked {
    pub fn key(&self) -> i16 {
        self.header.request_api_key
    }

    pub fn version(&self) -> i16 {
        self.header.request_api_version
    }

    pub fn decode<R: Decodable>(&self) -> R {
        let mut body = self.body.clone();
        let request = R::decode(&mut body, self.version()).unwrap();
        assert!(body.is_empty());
        request
    }

    pub fn answer<R: Encodable + HeaderVersion>(&self, response: &R) -> Vec<u8> {
        self.answer_in(self.version(), response)
    }

    /// With the length before it.
    pub fn answer_in<R: Encodable + HeaderVersion>(&self, version: i16, response: &R) -> Vec<u8> {
        let (mut bytes, header) =
            (Vec::new(), ResponseHeader::default().with_correlation_id(self.header.correlation_id));
        header.encode(&mut bytes, R::header_version(version)).unwrap();
        response.encode(&mut bytes, version).unwrap();
        [(bytes.len() as u32).to_be_bytes().into(), bytes].concat()
    }

    /// Answers ApiVersions as a broker whose newest Fetch is this.
    pub fn answer_versions(&self, fetch: i16) -> Vec<u8> {
        let api = |(key, newest)| ApiVersion::default().with_api_key(key).with_max_version(newest);
        let apis = [(FETCH, fetch), (METADATA, if fetch > 12 { 13 } else { 11 }), (17, 1), (36, 2)];
        self.answer(&ApiVersionsResponse::default().with_api_keys(apis.map(api).into()))
    }
}

pub struct Mock {
    pub address: Address,
    asked: Receiver<Asked>,
}

impl Mock {
    /// `answer` gets the port too. An empty answer closes the connection.
    pub fn start(answer: impl FnMut(&Asked, u16) -> Vec<u8> + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (port, answer) = (listener.local_addr().unwrap().port(), Arc::new(Mutex::new(answer)));
        let (note, asked) = crossbeam_channel::unbounded();
        let serve = move |mut stream: TcpStream| -> Option<()> {
            loop {
                let mut length = [0; 4];
                stream.read_exact(&mut length).ok()?;
                let mut body = vec![0; u32::from_be_bytes(length) as usize];
                stream.read_exact(&mut body).ok()?;
                let mut body = Bytes::from(body);
                let asked = Asked { header: decode_request_header_from_buffer(&mut body).unwrap(), body };
                note.send(asked.clone()).ok()?;
                let answer = Some(answer.lock().unwrap()(&asked, port)).filter(|bytes| !bytes.is_empty())?;
                stream.write_all(&answer).ok()?;
            }
        };
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let serve = serve.clone();
                std::thread::spawn(move || serve(stream));
            }
        });
        Self { address: Address { host: "127.0.0.1".into(), port }, asked }
    }

    /// The requests of one kind since the last call. Those of other kinds are forgotten.
    pub fn asked(&self, key: i16) -> Vec<Asked> {
        self.asked.try_iter().filter(|asked| asked.key() == key).collect()
    }
}

pub fn logs() -> TopicName {
    TopicName("logs".into())
}

/// A partition of a log that ends at 100.
pub fn partition(number: i32, batches: &[u8]) -> PartitionData {
    let data = PartitionData::default().with_partition_index(number).with_records(Some(batches.to_vec().into()));
    data.with_high_watermark(100).with_last_stable_offset(100)
}

/// For the topic `logs`, whose id is 1.
pub fn fetched(partitions: Vec<PartitionData>) -> FetchResponse {
    let topic = FetchableTopicResponse::default().with_topic(logs()).with_topic_id(uuid::Uuid::from_u128(1));
    FetchResponse::default().with_responses(vec![topic.with_partitions(partitions)])
}

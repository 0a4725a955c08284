//! Producing with what rdkafka's own call lacks: a topic that is looked up once, many records in one call, and header names as bytes.

use std::ffi::{CString, c_int};
use std::marker::PhantomData;
use std::ptr::{self, NonNull};
use std::time::Duration;

use rdkafka::ClientContext;
use rdkafka::bindings::{self as sys, rd_kafka_vtype_t as Field};
use rdkafka::client::Client;
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::types::{RDKafkaErrorCode, RDKafkaRespErr};

use crate::model::block::Header;
use crate::model::time::Millis;

/// A topic of a producer whose messages carry no opaque value.
pub struct Outlet<'a> {
    client: NonNull<sys::rd_kafka_t>,
    topic: NonNull<sys::rd_kafka_topic_t>,
    _client: PhantomData<&'a ()>,
}

fn raw(bytes: Option<&[u8]>) -> (*const u8, usize) {
    bytes.map_or((ptr::null(), 0), |bytes| (bytes.as_ptr(), bytes.len()))
}

impl<'a> Outlet<'a> {
    pub fn new<C: ClientContext>(client: &'a Client<C>, topic: &str) -> KafkaResult<Self> {
        let (client, name) = (NonNull::new(client.native_ptr()).expect("a client has a handle"), CString::new(topic)?);
        // SAFETY: the handle is live, and a null configuration means the client's own.
        let topic = NonNull::new(unsafe { sys::rd_kafka_topic_new(client.as_ptr(), name.as_ptr(), ptr::null_mut()) });
        let topic = topic.ok_or(KafkaError::MessageProduction(RDKafkaErrorCode::InvalidTopic))?;
        Ok(Self { client, topic, _client: PhantomData })
    }

    /// Queues a record. Without a partition its key chooses one, and without a timestamp it is dated now.
    #[inline]
    pub fn send<'h>(
        &self,
        partition: Option<i32>,
        timestamp: Option<Millis>,
        [key, value]: [Option<&[u8]>; 2],
        all_headers: impl IntoIterator<Item = Header<'h>>,
    ) -> KafkaResult<()> {
        let ((key, key_length), (value, value_length)) = (raw(key), raw(value));
        // SAFETY: both handles are live, and each field is followed by the types that rdkafka.h gives for it. All bytes
        // are copied before the calls return. The headers pass to the message if it is queued, and are ours otherwise.
        let error = unsafe {
            let mut headers: *mut sys::rd_kafka_headers_t = ptr::null_mut();
            for (name, value) in all_headers {
                if headers.is_null() {
                    headers = sys::rd_kafka_headers_new(1);
                }
                let ((value, length), name_length) = (raw(value), name.len() as isize);
                sys::rd_kafka_header_add(headers, name.as_ptr().cast(), name_length, value.cast(), length as isize);
            }
            #[rustfmt::skip]
            let error = sys::rd_kafka_producev(
                self.client.as_ptr(),
                Field::RD_KAFKA_VTYPE_RKT, self.topic.as_ptr(),
                Field::RD_KAFKA_VTYPE_PARTITION, partition.unwrap_or(-1),
                Field::RD_KAFKA_VTYPE_MSGFLAGS, sys::RD_KAFKA_MSG_F_COPY as c_int,
                Field::RD_KAFKA_VTYPE_KEY, key, key_length,
                Field::RD_KAFKA_VTYPE_VALUE, value, value_length,
                Field::RD_KAFKA_VTYPE_TIMESTAMP, timestamp.unwrap_or(0),
                Field::RD_KAFKA_VTYPE_HEADERS, headers,
                Field::RD_KAFKA_VTYPE_END,
            );
            if error != RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR && !headers.is_null() {
                sys::rd_kafka_headers_destroy(headers);
            }
            error
        };
        match error {
            RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR => Ok(()),
            error => Err(KafkaError::MessageProduction(error.into())),
        }
    }

    /// As [`Self::send`], for keys and values that go to one place, with one look at the clock for all. It stops at the
    /// first that is refused, and leaves `records` with those from there on.
    pub fn send_all(&self, partition: Option<i32>, records: &mut &[[Option<&[u8]>; 2]]) -> KafkaResult<()> {
        let message = |&[key, value]: &[Option<&[u8]>; 2]| {
            let ((key, key_len), (payload, len)) = (raw(key), raw(value));
            sys::rd_kafka_message_t {
                err: RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR,
                rkt: ptr::null_mut(),
                partition: 0,
                payload: payload.cast_mut().cast(),
                len,
                key: key.cast_mut().cast(),
                key_len,
                offset: 0,
                _private: ptr::null_mut(),
            }
        };
        let mut messages = Vec::from_iter(records.iter().map(message));
        let (partition, flags) = (partition.unwrap_or(-1), sys::RD_KAFKA_MSG_F_COPY as c_int);
        // SAFETY: the handle is live, and the call writes only each message's error. All bytes are copied before it returns.
        unsafe {
            sys::rd_kafka_produce_batch(
                self.topic.as_ptr(),
                partition,
                flags,
                messages.as_mut_ptr(),
                messages.len() as c_int,
            )
        };
        // A full queue refuses all that follow too, so none is queued twice or out of order. Any other error ends the transaction.
        let refused = messages.iter().position(|it| it.err != RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR);
        *records = &records[refused.unwrap_or(records.len())..];
        refused.map_or(Ok(()), |at| Err(KafkaError::MessageProduction(messages[at].err.into())))
    }
}

impl Drop for Outlet<'_> {
    fn drop(&mut self) {
        // SAFETY: only our reference is given up. Each queued message has its own.
        unsafe { sys::rd_kafka_topic_destroy(self.topic.as_ptr()) }
    }
}

/// Sends what is queued with no lingering, and waits up to `time` for it. The crate's flush polls in steps of 100 ms.
pub fn flush<C: ClientContext>(client: &Client<C>, time: Duration) {
    // SAFETY: the handle is live.
    unsafe { sys::rd_kafka_flush(client.native_ptr(), time.as_millis() as c_int) };
}

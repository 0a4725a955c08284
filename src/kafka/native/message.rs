//! What librdkafka has fetched, held without a copy.

use std::ffi::{CStr, c_void};
use std::ptr::{self, NonNull};

use rdkafka::bindings as sys;
use rdkafka::types::{RDKafkaErrorCode, RDKafkaRespErr};

use crate::kafka::client::RECORD_OVERHEAD;
use crate::model::block::{Header, Offset, Record};
use crate::model::time::Millis;

/// A record, or an event of a partition such as its end.
#[derive(Debug)]
pub struct Fetched(Message);

impl Fetched {
    /// # Safety
    /// `raw` is a consumed message that nothing else owns, of a client that is never destroyed.
    #[inline]
    pub(super) unsafe fn new(raw: *mut sys::rd_kafka_message_t) -> Self {
        // SAFETY: as the caller promises. The timestamp's type may be left unasked, and an event has none.
        unsafe {
            let (value, length, timestamp) =
                ((*raw).payload, (*raw).len, sys::rd_kafka_message_timestamp(raw, ptr::null_mut()));
            Self(Message { raw: NonNull::new_unchecked(raw), value, length, timestamp })
        }
    }

    /// Equal for two messages of one partition, and cheaper than comparing topics' names.
    pub fn partition_id(&self) -> (usize, i32) {
        (self.0.raw().rkt.addr(), self.0.raw().partition)
    }

    pub fn topic(&self) -> Option<&str> {
        let topic = NonNull::new(self.0.raw().rkt)?;
        // SAFETY: the message holds a reference to its topic, which owns the name.
        unsafe { CStr::from_ptr(sys::rd_kafka_topic_name(topic.as_ptr())) }.to_str().ok()
    }

    /// The record, or else the event with its offset.
    pub fn into_record(self) -> Result<Message, (RDKafkaErrorCode, Offset)> {
        match self.0.raw().err {
            RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR => Ok(self.0),
            error => Err((error.into(), self.0.offset())),
        }
    }
}

/// A fetched record, still in librdkafka's buffer.
#[derive(Debug)]
pub struct Message {
    raw: NonNull<sys::rd_kafka_message_t>,
    // Copies of what workers read, or the cache lines of each message would go to a worker's core and back.
    value: *const c_void,
    length: usize,
    timestamp: Millis,
}

// SAFETY: a consumed message belongs to the application, and librdkafka lets any thread read and destroy it.
// It is not `Sync`, because the first look at its headers parses them in place.
unsafe impl Send for Message {}

impl Message {
    fn raw(&self) -> &sys::rd_kafka_message_t {
        // SAFETY: the message is live until `drop`.
        unsafe { self.raw.as_ref() }
    }

    /// # Safety
    /// `start` is null, or `length` bytes that this message keeps alive.
    unsafe fn bytes(&self, start: *const c_void, length: usize) -> Option<&[u8]> {
        // SAFETY: as the caller promises.
        (!start.is_null()).then(|| unsafe { std::slice::from_raw_parts(start.cast(), length) })
    }
}

impl Record for Message {
    fn offset(&self) -> Offset {
        self.raw().offset
    }

    fn timestamp(&self) -> Option<Millis> {
        (self.timestamp >= 0).then_some(self.timestamp)
    }

    fn key(&self) -> Option<&[u8]> {
        // SAFETY: these are the message's own key and length.
        unsafe { self.bytes(self.raw().key, self.raw().key_len) }
    }

    fn value(&self) -> Option<&[u8]> {
        // SAFETY: these are the message's own value and length.
        unsafe { self.bytes(self.value, self.length) }
    }

    fn headers(&self) -> Option<impl Iterator<Item = Header<'_>>> {
        let mut headers = ptr::null_mut();
        // SAFETY: the message is live, and owns the headers, which it keeps until it is destroyed.
        let count = match unsafe { sys::rd_kafka_message_headers(self.raw.as_ptr(), &mut headers) } {
            // SAFETY: as above.
            RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR => unsafe { sys::rd_kafka_header_cnt(headers) },
            RDKafkaRespErr::RD_KAFKA_RESP_ERR__NOENT => 0,
            _ => return None,
        };
        Some((0..count).map(move |index| {
            let (mut name, mut value, mut length) = (ptr::null(), ptr::null(), 0);
            // SAFETY: the index is below the count, so all three are written, and point into the message's headers.
            unsafe {
                sys::rd_kafka_header_get_all(headers, index, &mut name, &mut value, &mut length);
                (CStr::from_ptr(name).to_bytes(), self.bytes(value, length))
            }
        }))
    }

    fn footprint(&self) -> usize {
        RECORD_OVERHEAD + self.length + self.raw().key_len
    }
}

impl Drop for Message {
    fn drop(&mut self) {
        // SAFETY: we own the message, and its client is never destroyed.
        unsafe { sys::rd_kafka_message_destroy(self.raw.as_ptr()) }
    }
}

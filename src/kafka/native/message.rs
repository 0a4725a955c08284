//! What librdkafka has fetched, held without a copy.

use std::ffi::{CStr, c_void};
use std::ptr::{self, NonNull};

use rdkafka::bindings as sys;
use rdkafka::types::{RDKafkaErrorCode, RDKafkaRespErr};

use crate::kafka::client::RECORD_OVERHEAD;
use crate::model::block::{Header, Offset, Record};
use crate::model::time::Millis;

/// Two values that are further apart than this may be in different buffers.
const HEADERS_NEAR: usize = 4 << 10;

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
            Self(Message { raw: NonNull::new_unchecked(raw), value, length: length as u32, header_bytes: 0, timestamp })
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
        self.into_record_before(None)
    }

    /// As [`Self::into_record`], but cheaper if the message that was fetched after it is at hand.
    #[inline]
    pub(crate) fn into_record_before(mut self, next: Option<&Self>) -> Result<Message, (RDKafkaErrorCode, Offset)> {
        if self.0.raw().err != RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR {
            return Err((self.0.raw().err.into(), self.0.offset()));
        }
        // librdkafka tells the size of headers only by parsing and copying them, which costs as much as reading the
        // record. But they lie after the value in the fetch's buffer, so the distance to the next value bounds them.
        let value_end = (!self.0.value.is_null()).then(|| self.0.value.addr() + self.0.length as usize);
        let gap =
            value_end.zip(next).and_then(|(end, next)| next.0.value.addr().checked_sub(end + next.0.raw().key_len));
        self.0.header_bytes = gap.filter(|&gap| gap < HEADERS_NEAR).unwrap_or_else(|| self.0.measure_headers()) as u32;
        Ok(self.0)
    }
}

/// A fetched record, still in librdkafka's buffer.
#[derive(Debug)]
pub struct Message {
    raw: NonNull<sys::rd_kafka_message_t>,
    // Copies of what workers read, or the cache lines of each message would go to a worker's core and back.
    value: *const c_void,
    length: u32,
    /// About how much of the fetch's buffer its headers take.
    header_bytes: u32,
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

    fn measure_headers(&mut self) -> usize {
        let size = |(name, value): Header<'_>| name.len() + value.map_or(0, <[u8]>::len);
        let (bytes, mut parsed) = (self.headers().map_or(0, |headers| headers.map(size).sum()), ptr::null_mut());
        // SAFETY: nothing borrows the parsed copy, which is ours once it is detached. The next look parses them anew.
        unsafe {
            if sys::rd_kafka_message_detach_headers(self.raw.as_ptr(), &mut parsed)
                == RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR
            {
                sys::rd_kafka_headers_destroy(parsed);
            }
        }
        bytes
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
        unsafe { self.bytes(self.value, self.length as usize) }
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
        RECORD_OVERHEAD + self.raw().key_len + self.length as usize + self.header_bytes as usize
    }
}

impl Drop for Message {
    fn drop(&mut self) {
        // SAFETY: we own the message, and its client is never destroyed.
        unsafe { sys::rd_kafka_message_destroy(self.raw.as_ptr()) }
    }
}

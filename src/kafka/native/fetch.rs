//! Batch consume. A `poll` for each record costs more than all else that dslash does with it.

use std::ffi::{CStr, CString, c_void};
use std::ptr::{self, NonNull};

use rdkafka::ClientContext;
use rdkafka::bindings as sys;
use rdkafka::client::Client;
use rdkafka::types::{RDKafkaErrorCode, RDKafkaRespErr};

use crate::block::{Header, Offset, Record};
use crate::kafka::client::RECORD_OVERHEAD;
use crate::time::Millis;

type Wake = Box<dyn Fn() + Send + Sync>;

/// A queue that only partitions feed, so that taking a batch from it swallows no other event.
pub struct Queue {
    client: NonNull<sys::rd_kafka_t>,
    queue: NonNull<sys::rd_kafka_queue_t>,
    _wake: Box<Wake>,
    batch: Vec<*mut sys::rd_kafka_message_t>,
}

impl Queue {
    /// `wake` is called from librdkafka's threads when the queue stops being empty.
    ///
    /// The client is never destroyed, which lets a [`Message`] go to any thread and live for any time without
    /// a count of references.
    pub fn new<C: ClientContext>(client: &'static Client<C>, wake: Wake) -> Self {
        unsafe extern "C" fn call(_: *mut sys::rd_kafka_t, wake: *mut c_void) {
            // SAFETY: it points into `_wake`, which lives until `drop` has disabled this callback.
            unsafe { (*wake.cast::<Wake>())() }
        }
        let client = NonNull::new(client.native_ptr()).expect("a client has a handle");
        let wake = Box::new(wake);
        // SAFETY: the handle is live, and librdkafka aborts rather than return no queue.
        let queue = unsafe {
            let queue = sys::rd_kafka_queue_new(client.as_ptr());
            sys::rd_kafka_queue_cb_event_enable(queue, Some(call), ptr::from_ref::<Wake>(&wake).cast_mut().cast());
            NonNull::new_unchecked(queue)
        };
        Self { client, queue, _wake: wake, batch: Vec::new() }
    }

    /// Makes a partition deliver here. Call it before the partition is assigned.
    pub fn attach(&self, topic: &str, partition: i32) {
        let Ok(topic) = CString::new(topic) else { return };
        // SAFETY: both queues are live; the handle that is destroyed is only our reference to the partition's.
        unsafe {
            let source = sys::rd_kafka_queue_get_partition(self.client.as_ptr(), topic.as_ptr(), partition);
            if !source.is_null() {
                sys::rd_kafka_queue_forward(source, self.queue.as_ptr());
                sys::rd_kafka_queue_destroy(source);
            }
        }
    }

    /// Takes what is ready, up to `limit`, without waiting.
    pub fn take(&mut self, limit: usize) -> impl ExactSizeIterator<Item = Fetched> {
        self.batch.clear();
        self.batch.reserve(limit);
        // SAFETY: the call fills as many of the `limit` places as it returns, each with a message that we now own.
        unsafe {
            let count = sys::rd_kafka_consume_batch_queue(self.queue.as_ptr(), 0, self.batch.as_mut_ptr(), limit);
            self.batch.set_len(usize::try_from(count).unwrap_or(0));
            self.batch.drain(..).map(|message| Fetched(Message(NonNull::new_unchecked(message))))
        }
    }

    /// The high watermark in a partition's last fetch, which counts records of open transactions too.
    pub fn high_watermark(&self, topic: &str, partition: i32) -> Option<Offset> {
        let topic = CString::new(topic).ok()?;
        let (mut low, mut high) = (0, -1);
        // SAFETY: the handle is live, and the call only writes the two integers.
        unsafe {
            sys::rd_kafka_get_watermark_offsets(self.client.as_ptr(), topic.as_ptr(), partition, &mut low, &mut high)
        };
        (high >= 0).then_some(high)
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // SAFETY: the queue is live, and is not used again.
        unsafe {
            sys::rd_kafka_queue_cb_event_enable(self.queue.as_ptr(), None, ptr::null_mut());
            sys::rd_kafka_queue_destroy(self.queue.as_ptr());
        }
    }
}

/// A record, or an event of a partition such as its end.
#[derive(Debug)]
pub struct Fetched(Message);

impl Fetched {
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
pub struct Message(NonNull<sys::rd_kafka_message_t>);

// SAFETY: a consumed message belongs to the application, and librdkafka lets any thread read and destroy it.
// It is not `Sync`, because the first look at its headers parses them in place.
unsafe impl Send for Message {}

impl Message {
    fn raw(&self) -> &sys::rd_kafka_message_t {
        // SAFETY: the message is live until `drop`.
        unsafe { self.0.as_ref() }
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
        // SAFETY: the message is live, and the timestamp's type may be left unasked.
        let timestamp = unsafe { sys::rd_kafka_message_timestamp(self.0.as_ptr(), ptr::null_mut()) };
        (timestamp >= 0).then_some(timestamp)
    }

    fn key(&self) -> Option<&[u8]> {
        // SAFETY: these are the message's own key and length.
        unsafe { self.bytes(self.raw().key, self.raw().key_len) }
    }

    fn value(&self) -> Option<&[u8]> {
        // SAFETY: these are the message's own value and length.
        unsafe { self.bytes(self.raw().payload, self.raw().len) }
    }

    fn headers(&self) -> Option<impl Iterator<Item = Header<'_>>> {
        let mut headers = ptr::null_mut();
        // SAFETY: the message is live, and owns the headers, which it keeps until it is destroyed.
        let count = match unsafe { sys::rd_kafka_message_headers(self.0.as_ptr(), &mut headers) } {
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
        RECORD_OVERHEAD + self.raw().len + self.raw().key_len
    }
}

impl Drop for Message {
    fn drop(&mut self) {
        // SAFETY: we own the message, and its client is never destroyed.
        unsafe { sys::rd_kafka_message_destroy(self.0.as_ptr()) }
    }
}

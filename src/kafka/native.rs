//! The calls that rdkafka offers only as raw bindings. All of the edge's `unsafe` is here.
//!
//! Batch consume is the reason: a `poll` for each record costs more than all else that dslash does with it.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_void};
use std::ptr::{self, NonNull};
use std::time::Duration;

use rdkafka::ClientContext;
use rdkafka::bindings as sys;
use rdkafka::client::Client;
use rdkafka::types::{RDKafkaErrorCode, RDKafkaRespErr};

use super::client::RECORD_OVERHEAD;
use crate::block::{Offset, Record};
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

    fn header(&self, name: &str) -> Option<&[u8]> {
        const OK: RDKafkaRespErr = RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR;
        let name = CString::new(name).ok()?;
        let (mut headers, mut value, mut length) = (ptr::null_mut(), ptr::null(), 0);
        // SAFETY: the message owns its headers, and they own the value.
        unsafe {
            let found = sys::rd_kafka_message_headers(self.0.as_ptr(), &mut headers) == OK
                && sys::rd_kafka_header_get_last(headers, name.as_ptr(), &mut value, &mut length) == OK;
            if found { self.bytes(value, length) } else { None }
        }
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

/// How many events are waiting for a consumer's `poll`, which serves one a call and does not say if it found one.
pub fn events_waiting<C: ClientContext>(client: &Client<C>) -> usize {
    // SAFETY: the handle is live, the queue is checked for null, and only our reference to it is destroyed.
    unsafe {
        let Some(queue) = NonNull::new(sys::rd_kafka_queue_get_consumer(client.native_ptr())) else { return 0 };
        let length = sys::rd_kafka_queue_length(queue.as_ptr());
        sys::rd_kafka_queue_destroy(queue.as_ptr());
        length
    }
}

/// Half of the id that the cluster gave a topic when it was created.
pub fn topic_id<C: ClientContext>(client: &Client<C>, topic: &str, timeout: Duration) -> Option<u64> {
    let topic = CString::new(topic).ok()?;
    // SAFETY: each object is checked for null where librdkafka may return it, read only while its event lives,
    // and destroyed once. A reply that comes after its queue is destroyed is dropped by librdkafka.
    unsafe {
        let queue = sys::rd_kafka_queue_new(client.native_ptr());
        let topics = sys::rd_kafka_TopicCollection_of_topic_names(&mut topic.as_ptr(), 1);
        sys::rd_kafka_DescribeTopics(client.native_ptr(), topics, ptr::null(), queue);
        sys::rd_kafka_TopicCollection_destroy(topics);
        let event = sys::rd_kafka_queue_poll(queue, timeout.as_millis() as i32);
        let id = NonNull::new(event).and_then(|event| {
            let result = sys::rd_kafka_event_DescribeTopics_result(event.as_ptr());
            if result.is_null()
                || sys::rd_kafka_event_error(event.as_ptr()) != RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR
            {
                return None;
            }
            let mut count = 0;
            let descriptions = sys::rd_kafka_DescribeTopics_result_topics(result, &mut count);
            (count == 1 && sys::rd_kafka_TopicDescription_error(*descriptions).is_null()).then(|| {
                sys::rd_kafka_Uuid_least_significant_bits(sys::rd_kafka_TopicDescription_topic_id(*descriptions)) as u64
            })
        });
        sys::rd_kafka_event_destroy(event);
        sys::rd_kafka_queue_destroy(queue);
        id
    }
}

//! Batch consume. A `poll` for each record costs more than all else that dslash does with it.

use std::ffi::{CString, c_void};
use std::ptr::{self, NonNull};

use rdkafka::ClientContext;
use rdkafka::bindings as sys;
use rdkafka::client::Client;

use super::Fetched;
use crate::model::block::Offset;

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
    /// The client is never destroyed, which lets a [`super::Message`] go to any thread and live for any time without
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

    pub fn length(&self) -> usize {
        // SAFETY: the queue is live.
        unsafe { sys::rd_kafka_queue_length(self.queue.as_ptr()) }
    }

    /// Takes what is ready, up to `limit`, without waiting.
    pub fn take(&mut self, limit: usize) -> impl ExactSizeIterator<Item = Fetched> {
        self.batch.clear();
        self.batch.reserve(limit);
        // SAFETY: the call fills as many of the `limit` places as it returns, each with a message that we now own.
        unsafe {
            let count = sys::rd_kafka_consume_batch_queue(self.queue.as_ptr(), 0, self.batch.as_mut_ptr(), limit);
            self.batch.set_len(usize::try_from(count).unwrap_or(0));
            self.batch.drain(..).map(|message| Fetched::new(message))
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

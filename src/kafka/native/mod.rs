//! The calls that rdkafka offers only as raw bindings. All of the edge's `unsafe` is here.

#![allow(unsafe_code)]

mod fetch;
mod send;

use std::ffi::CString;
use std::ptr::{self, NonNull};
use std::time::Duration;

use rdkafka::ClientContext;
use rdkafka::bindings as sys;
use rdkafka::client::Client;
use rdkafka::types::RDKafkaRespErr;

pub use fetch::{Fetched, Message, Queue};
pub use send::{Outlet, flush};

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

//! The calls that rdkafka offers only as raw bindings. All of the edge's `unsafe` is here.

#![allow(unsafe_code)]

mod create;
mod describe;
mod fetch;
mod message;
mod request;
mod send;

use std::ptr::NonNull;

use rdkafka::ClientContext;
use rdkafka::bindings as sys;
use rdkafka::client::Client;

pub use create::{Refusal, create_topic};
pub use describe::{GroupMember, TopicFacts, ask_topics, describe_topic, group_members, member};
pub use fetch::Queue;
pub use message::{Fetched, Message};
pub use send::{Outlet, flush};

/// How many events are waiting for a client's `poll`, which serves one a call and does not say if it found one.
pub fn events_waiting<C: ClientContext>(client: &Client<C>) -> usize {
    // SAFETY: the handle is live, the queue is checked for null, and only our reference to it is destroyed.
    unsafe {
        let consumer = NonNull::new(sys::rd_kafka_queue_get_consumer(client.native_ptr()));
        let Some(queue) = consumer.or_else(|| NonNull::new(sys::rd_kafka_queue_get_main(client.native_ptr()))) else {
            return 0;
        };
        let length = sys::rd_kafka_queue_length(queue.as_ptr());
        sys::rd_kafka_queue_destroy(queue.as_ptr());
        length
    }
}

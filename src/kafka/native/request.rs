//! Admin requests, which can be sent now and have their answer read later.

use std::marker::PhantomData;
use std::ptr::NonNull;
use std::time::Duration;

use rdkafka::ClientContext;
use rdkafka::bindings as sys;
use rdkafka::client::Client;
use rdkafka::types::{RDKafkaErrorCode, RDKafkaRespErr};

pub type Result<T> = std::result::Result<T, RDKafkaErrorCode>;

/// A request that has been sent. An answer that comes after this is dropped is dropped by librdkafka.
pub struct Request<'a> {
    queue: *mut sys::rd_kafka_queue_t,
    timeout: Duration,
    _client: PhantomData<&'a ()>,
}

impl<'a> Request<'a> {
    /// `send` may change the options, and must make one request that answers to the queue.
    pub fn new<C: ClientContext>(
        client: &'a Client<C>,
        timeout: Duration,
        send: impl FnOnce(*mut sys::rd_kafka_AdminOptions_t, *mut sys::rd_kafka_queue_t),
    ) -> Self {
        let any = sys::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_ANY;
        // SAFETY: the handle is live, no error text is asked for, and the request copies the options.
        unsafe {
            let queue = sys::rd_kafka_queue_new(client.native_ptr());
            let options = sys::rd_kafka_AdminOptions_new(client.native_ptr(), any);
            sys::rd_kafka_AdminOptions_set_request_timeout(
                options,
                timeout.as_millis() as i32,
                std::ptr::null_mut(),
                0,
            );
            send(options, queue);
            sys::rd_kafka_AdminOptions_destroy(options);
            Self { queue, timeout, _client: PhantomData }
        }
    }

    /// Waits for the answer, and reads it if that is no error.
    pub fn answer<T>(self, read: impl FnOnce(*mut sys::rd_kafka_event_t) -> Result<T>) -> Result<T> {
        // SAFETY: the queue is live, and the event is checked for null, read only while it lives, and destroyed once.
        unsafe {
            let event = sys::rd_kafka_queue_poll(self.queue, self.timeout.as_millis() as i32);
            let answer = match NonNull::new(event).map(|event| sys::rd_kafka_event_error(event.as_ptr())) {
                None => Err(RDKafkaErrorCode::OperationTimedOut),
                Some(RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR) => read(event),
                Some(error) => Err(error.into()),
            };
            sys::rd_kafka_event_destroy(event);
            answer
        }
    }
}

impl Drop for Request<'_> {
    fn drop(&mut self) {
        // SAFETY: the queue is live, and is not used again.
        unsafe { sys::rd_kafka_queue_destroy(self.queue) }
    }
}

/// # Safety
/// `start` is null, or has `count` entries that outlive the slice.
pub unsafe fn entries<'a, T>(start: *const T, count: usize) -> &'a [T] {
    // SAFETY: as the caller promises.
    if start.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(start, count) } }
}

/// # Safety
/// `error` is null, or live.
pub unsafe fn check(error: *const sys::rd_kafka_error_t) -> Result<()> {
    // SAFETY: as the caller promises.
    if error.is_null() { Ok(()) } else { Err(unsafe { sys::rd_kafka_error_code(error) }.into()) }
}

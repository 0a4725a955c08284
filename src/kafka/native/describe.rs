//! What the cluster says of a topic or a group, beyond its metadata.

use std::ffi::{CStr, CString};
use std::ptr::NonNull;
use std::time::Duration;

use rdkafka::ClientContext;
use rdkafka::bindings::{self as sys, rd_kafka_AclOperation_t as AclOperation};
use rdkafka::client::Client;
use rdkafka::types::{RDKafkaErrorCode, RDKafkaRespErr};

use crate::kafka::access::Operation;
use crate::kafka::membership::Member;

type Result<T> = std::result::Result<T, RDKafkaErrorCode>;

#[derive(Debug)]
pub struct TopicFacts {
    /// Half of the id that the cluster gave the topic when it was created.
    pub id: u64,
    /// What this user may do to it, if the broker says.
    allowed: Option<Vec<AclOperation>>,
}

impl TopicFacts {
    pub fn forbids(&self, operation: Operation) -> bool {
        let operation = match operation {
            Operation::Read => AclOperation::RD_KAFKA_ACL_OPERATION_READ,
            Operation::Write => AclOperation::RD_KAFKA_ACL_OPERATION_WRITE,
            Operation::Create => AclOperation::RD_KAFKA_ACL_OPERATION_CREATE,
            Operation::Delete => AclOperation::RD_KAFKA_ACL_OPERATION_DELETE,
            Operation::Describe => AclOperation::RD_KAFKA_ACL_OPERATION_DESCRIBE,
        };
        self.allowed.as_ref().is_some_and(|allowed| !allowed.contains(&operation))
    }
}

/// Makes one admin request about `name`, and reads its answer if that is no error.
fn ask<C: ClientContext, T>(
    client: &Client<C>,
    (name, timeout): (&str, Duration),
    request: impl FnOnce(&CStr, *const sys::rd_kafka_AdminOptions_t, *mut sys::rd_kafka_queue_t),
    read: impl FnOnce(*mut sys::rd_kafka_event_t) -> Result<T>,
) -> Result<T> {
    let name = CString::new(name).map_err(|_| RDKafkaErrorCode::InvalidArgument)?;
    // SAFETY: the handle is live, the event is checked for null and read only while it lives, and each object is
    // destroyed once. A reply that comes after its queue is destroyed is dropped by librdkafka.
    unsafe {
        let queue = sys::rd_kafka_queue_new(client.native_ptr());
        let options =
            sys::rd_kafka_AdminOptions_new(client.native_ptr(), sys::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_ANY);
        sys::rd_kafka_error_destroy(sys::rd_kafka_AdminOptions_set_include_authorized_operations(options, 1));
        request(&name, options, queue);
        sys::rd_kafka_AdminOptions_destroy(options);
        let event = sys::rd_kafka_queue_poll(queue, timeout.as_millis() as i32);
        let answer = match NonNull::new(event).map(|event| sys::rd_kafka_event_error(event.as_ptr())) {
            None => Err(RDKafkaErrorCode::OperationTimedOut),
            Some(RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR) => read(event),
            Some(error) => Err(error.into()),
        };
        sys::rd_kafka_event_destroy(event);
        sys::rd_kafka_queue_destroy(queue);
        answer
    }
}

/// The one entry of an answer, unless it has an error.
///
/// # Safety
/// `entries` has `count` live entries, and `error` is their accessor.
unsafe fn only<T>(
    entries: *mut *const T,
    count: usize,
    error: unsafe extern "C" fn(*const T) -> *const sys::rd_kafka_error_t,
) -> Result<*const T> {
    // SAFETY: the entry is read only if there is one, and its error only if it has one.
    unsafe {
        let entry = if count == 1 { *entries } else { return Err(RDKafkaErrorCode::BadMessage) };
        let error = error(entry);
        if error.is_null() { Ok(entry) } else { Err(sys::rd_kafka_error_code(error).into()) }
    }
}

pub fn describe_topic<C: ClientContext>(client: &Client<C>, topic: &str, timeout: Duration) -> Result<TopicFacts> {
    // SAFETY: the request copies the collection, which copies the name.
    let request = |name: &CStr, options, queue| unsafe {
        let topics = sys::rd_kafka_TopicCollection_of_topic_names(&mut name.as_ptr(), 1);
        sys::rd_kafka_DescribeTopics(client.native_ptr(), topics, options, queue);
        sys::rd_kafka_TopicCollection_destroy(topics);
    };
    // SAFETY: the event is the live answer to that request. The operations are null or as many as the count says.
    ask(client, (topic, timeout), request, |event| unsafe {
        let mut count = 0;
        let all =
            sys::rd_kafka_DescribeTopics_result_topics(sys::rd_kafka_event_DescribeTopics_result(event), &mut count);
        let topic = only(all, count, sys::rd_kafka_TopicDescription_error)?;
        let id = sys::rd_kafka_Uuid_least_significant_bits(sys::rd_kafka_TopicDescription_topic_id(topic)) as u64;
        let allowed = sys::rd_kafka_TopicDescription_authorized_operations(topic, &mut count);
        Ok(TopicFacts { id, allowed: (count > 0).then(|| std::slice::from_raw_parts(allowed, count).to_vec()) })
    })
}

pub fn group_members<C: ClientContext>(client: &Client<C>, group: &str, timeout: Duration) -> Result<usize> {
    // SAFETY: the request copies the name.
    let request = |name: &CStr, options, queue| unsafe {
        sys::rd_kafka_DescribeConsumerGroups(client.native_ptr(), &mut name.as_ptr(), 1, options, queue);
    };
    // SAFETY: the event is the live answer to that request.
    ask(client, (group, timeout), request, |event| unsafe {
        let (result, mut count) = (sys::rd_kafka_event_DescribeConsumerGroups_result(event), 0);
        let all = sys::rd_kafka_DescribeConsumerGroups_result_groups(result, &mut count);
        let group = only(all, count, sys::rd_kafka_ConsumerGroupDescription_error)?;
        Ok(sys::rd_kafka_ConsumerGroupDescription_member_count(group))
    })
}

/// A consumer's place in its group at this moment, which rdkafka's own type for it does not show.
pub fn member<C: ClientContext>(client: &Client<C>) -> Member {
    // SAFETY: the handle is live, the metadata is checked for null, and its id, which is never null, is copied
    // before it is destroyed.
    unsafe {
        let metadata = sys::rd_kafka_consumer_group_metadata(client.native_ptr());
        if metadata.is_null() {
            return Member::default();
        }
        let member = CStr::from_ptr(sys::rd_kafka_consumer_group_metadata_member_id(metadata)).to_string_lossy().into();
        let generation = sys::rd_kafka_consumer_group_metadata_generation_id(metadata);
        sys::rd_kafka_consumer_group_metadata_destroy(metadata);
        Member { id: member, generation }
    }
}

//! Granting ACLs, which rdkafka has only as raw bindings, and Kafka's own tool does in seconds each.

#![allow(unsafe_code)]

use std::ffi::CString;

use rdkafka::bindings::rd_kafka_AclOperation_t as Operation;
use rdkafka::bindings::rd_kafka_AclPermissionType_t::RD_KAFKA_ACL_PERMISSION_TYPE_ALLOW;
use rdkafka::bindings::rd_kafka_ResourcePatternType_t::RD_KAFKA_RESOURCE_PATTERN_LITERAL;
use rdkafka::bindings::{self as sys, rd_kafka_ResourceType_t as Kind};

use super::broker::{self, PATIENCE};

/// Allows a user what dslash's complaint names, such as ``Read on topic `logs` ``.
pub fn grant(user: &str, acl: &str) {
    let (operation, resource) = acl.split_once(" on ").unwrap();
    let (kind, name) = resource.split_once(" `").unwrap();
    let operation = match operation {
        "Read" => Operation::RD_KAFKA_ACL_OPERATION_READ,
        "Write" => Operation::RD_KAFKA_ACL_OPERATION_WRITE,
        "Create" => Operation::RD_KAFKA_ACL_OPERATION_CREATE,
        "Delete" => Operation::RD_KAFKA_ACL_OPERATION_DELETE,
        "Describe" => Operation::RD_KAFKA_ACL_OPERATION_DESCRIBE,
        _ => panic!("unknown operation in {acl}"),
    };
    let kind = match kind {
        "topic" => Kind::RD_KAFKA_RESOURCE_TOPIC,
        "group" => Kind::RD_KAFKA_RESOURCE_GROUP,
        "transactional id" => Kind::RD_KAFKA_RESOURCE_TRANSACTIONAL_ID,
        _ => panic!("unknown resource in {acl}"),
    };
    let [name, principal] =
        [name.trim_end_matches('`'), &format!("User:{user}")].map(|text| CString::new(text).unwrap());
    let (admin, pattern, allow) =
        (broker::admin(), RD_KAFKA_RESOURCE_PATTERN_LITERAL, RD_KAFKA_ACL_PERMISSION_TYPE_ALLOW);
    // SAFETY: the client and the strings outlive the calls, and each object is destroyed once.
    unsafe {
        let (name, principal, host, no_error) =
            (name.as_ptr(), principal.as_ptr(), c"*".as_ptr(), std::ptr::null_mut());
        let mut binding =
            sys::rd_kafka_AclBinding_new(kind, name, pattern, principal, host, operation, allow, no_error, 0);
        assert!(!binding.is_null());
        let queue = sys::rd_kafka_queue_new(admin.inner().native_ptr());
        sys::rd_kafka_CreateAcls(admin.inner().native_ptr(), &mut binding, 1, std::ptr::null(), queue);
        sys::rd_kafka_event_destroy(sys::rd_kafka_queue_poll(queue, PATIENCE.as_millis() as i32));
        sys::rd_kafka_queue_destroy(queue);
        sys::rd_kafka_AclBinding_destroy(binding);
    }
}

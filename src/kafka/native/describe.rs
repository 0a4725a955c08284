//! What the cluster says of a topic or a group, beyond its metadata.

use std::ffi::{CStr, CString, c_char};
use std::time::Duration;

use rdkafka::ClientContext;
use rdkafka::bindings::{self as sys, rd_kafka_AclOperation_t as AclOperation};
use rdkafka::client::Client;
use rdkafka::types::RDKafkaErrorCode;

use super::request::{Request, Result, check, entries};
use crate::kafka::access::Operation;
use crate::kafka::membership::Member;
use crate::model::block::TopicId;

#[derive(Debug)]
pub struct TopicFacts {
    pub id: TopicId,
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

/// A question about some topics, whose answer has not been read yet.
pub struct TopicsAsked<'a> {
    request: Request<'a>,
    names: Vec<CString>,
}

/// Asking for a user's `permissions` too costs the broker a check for each operation.
pub fn ask_topics<'a, C: ClientContext>(
    client: &'a Client<C>,
    topics: impl IntoIterator<Item: AsRef<str>>,
    permissions: bool,
    timeout: Duration,
) -> Result<TopicsAsked<'a>> {
    let name = |topic: &str| CString::new(topic).map_err(|_| RDKafkaErrorCode::InvalidArgument);
    let names: Vec<_> = topics.into_iter().map(|topic| name(topic.as_ref())).collect::<Result<_>>()?;
    let mut pointers: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
    // SAFETY: the request copies the collection, which copies the names.
    let request = Request::new(client, timeout, |options, queue| unsafe {
        let error = sys::rd_kafka_AdminOptions_set_include_authorized_operations(options, permissions.into());
        sys::rd_kafka_error_destroy(error);
        let topics = sys::rd_kafka_TopicCollection_of_topic_names(pointers.as_mut_ptr(), pointers.len());
        sys::rd_kafka_DescribeTopics(client.native_ptr(), topics, options, queue);
        sys::rd_kafka_TopicCollection_destroy(topics);
    });
    Ok(TopicsAsked { request, names })
}

impl TopicsAsked<'_> {
    /// What the broker says of each topic, in the order that they were asked about.
    pub fn answer(self) -> Result<Vec<Result<TopicFacts>>> {
        // SAFETY: the event is the live answer to that request, and each list has as many entries as its count says.
        self.request.answer(|event| unsafe {
            let (result, mut count) = (sys::rd_kafka_event_DescribeTopics_result(event), 0);
            let all = entries(sys::rd_kafka_DescribeTopics_result_topics(result, &mut count), count);
            let facts = |name: &CString| {
                let is_named = |topic: &&_| CStr::from_ptr(sys::rd_kafka_TopicDescription_name(**topic)) == &**name;
                let &topic = all.iter().find(is_named).ok_or(RDKafkaErrorCode::BadMessage)?;
                check(sys::rd_kafka_TopicDescription_error(topic))?;
                let id = sys::rd_kafka_Uuid_least_significant_bits(sys::rd_kafka_TopicDescription_topic_id(topic));
                let mut count = 0;
                let allowed = entries(sys::rd_kafka_TopicDescription_authorized_operations(topic, &mut count), count);
                Ok(TopicFacts { id: id as TopicId, allowed: (count > 0).then(|| allowed.to_vec()) })
            };
            Ok(self.names.iter().map(facts).collect())
        })
    }
}

pub fn describe_topic<C: ClientContext>(client: &Client<C>, topic: &str, timeout: Duration) -> Result<TopicFacts> {
    ask_topics(client, [topic], true, timeout)?.answer()?.remove(0)
}

#[derive(Debug)]
pub struct GroupMember {
    /// That of its instance, or else the id that the broker has given it.
    pub name: String,
    partitions: Vec<(String, i32)>,
}

impl GroupMember {
    pub fn owns(&self, topic: &str, partition: i32) -> bool {
        self.partitions.iter().any(|owned| owned.0 == topic && owned.1 == partition)
    }

    /// # Safety
    /// `member` is live.
    unsafe fn read(member: *const sys::rd_kafka_MemberDescription_t) -> Self {
        // SAFETY: all that it points to lives as long as it does, and what may be null is checked.
        unsafe {
            let text =
                |text: *const c_char| (!text.is_null()).then(|| CStr::from_ptr(text).to_string_lossy().into_owned());
            let instance = text(sys::rd_kafka_MemberDescription_group_instance_id(member));
            let name =
                instance.or_else(|| text(sys::rd_kafka_MemberDescription_consumer_id(member))).unwrap_or_default();
            let list =
                sys::rd_kafka_MemberAssignment_partitions(sys::rd_kafka_MemberDescription_assignment(member)).as_ref();
            let listed = list.map_or(&[][..], |list| entries(list.elems, list.cnt as usize));
            Self { name, partitions: listed.iter().filter_map(|it| Some((text(it.topic)?, it.partition))).collect() }
        }
    }
}

pub fn group_members<C: ClientContext>(client: &Client<C>, group: &str, timeout: Duration) -> Result<Vec<GroupMember>> {
    let name = CString::new(group).map_err(|_| RDKafkaErrorCode::InvalidArgument)?;
    // SAFETY: the request copies the name.
    let request = Request::new(client, timeout, |options, queue| unsafe {
        sys::rd_kafka_DescribeConsumerGroups(client.native_ptr(), &mut name.as_ptr(), 1, options, queue);
    });
    // SAFETY: the event is the live answer to that request.
    request.answer(|event| unsafe {
        let (result, mut count) = (sys::rd_kafka_event_DescribeConsumerGroups_result(event), 0);
        let all = entries(sys::rd_kafka_DescribeConsumerGroups_result_groups(result, &mut count), count);
        let &group = all.first().ok_or(RDKafkaErrorCode::BadMessage)?;
        check(sys::rd_kafka_ConsumerGroupDescription_error(group))?;
        let members = 0..sys::rd_kafka_ConsumerGroupDescription_member_count(group);
        Ok(members.map(|at| GroupMember::read(sys::rd_kafka_ConsumerGroupDescription_member(group, at))).collect())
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

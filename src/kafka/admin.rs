//! Topics and groups: looking at them, trimming and deleting them.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_executor::block_on;
use rdkafka::ClientContext;
use rdkafka::admin::{AdminClient, AdminOptions, ResourceSpecifier};
use rdkafka::client::Client;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::types::{RDKafkaErrorCode, RDKafkaRespErr};

use super::access::{self, Acl, Operation, Resource, code};
use super::client::{CALL_TIMEOUT, Complaints, Settings, serve, transient};
use super::offsets::list;
use super::{Error, Result, native};
use crate::job::plan::Connection;
use crate::model::block::{Offset, TopicPartition};

pub type TopicSettings = BTreeMap<String, String>;

pub struct Admin {
    admin: AdminClient<Complaints>,
    /// Asks for metadata. The admin client cannot be polled, so it never tells why a connection failed.
    probe: BaseConsumer<Complaints>,
    brokers: String,
}

fn options() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(3 * CALL_TIMEOUT)).operation_timeout(Some(2 * CALL_TIMEOUT))
}

impl Admin {
    pub fn new(connection: &Connection) -> Result<Self> {
        let settings = Settings::new(connection);
        let admin = settings.create(Complaints::default())?;
        let probe = settings.sending_nothing().create(Complaints::default())?;
        Ok(Self { admin, probe, brokers: connection.brokers.join(", ") })
    }

    /// A topic's partition count, or `None` if it does not exist. Every command asks this first, so it is where a
    /// wrong login or certificate ends one.
    pub fn partitions(&self, topic: &str) -> Result<Option<i32>> {
        partition_count(self.probe.client(), topic).map_err(|error| {
            serve(&self.probe);
            match self.probe.context().take() {
                Some(complaint) => match access::refusal(&complaint) {
                    Some(cause) => Error::Fatal(format!("cannot connect to Kafka: {cause} ({complaint})")),
                    None => Error::Transient(format!("cannot reach Kafka at {}: {complaint}", self.brokers)),
                },
                None => Error::Transient(format!("Kafka at {}: {error}", self.brokers)),
            }
        })
    }

    pub(super) fn client(&self) -> &Client<Complaints> {
        self.probe.client()
    }

    /// Brokers learn that a topic has come or gone a moment after the controller has confirmed it.
    pub(super) fn await_topic(&self, topic: &str, exists: bool) -> Result<Option<i32>> {
        for _ in 0..250 {
            let partitions = self.partitions(topic)?;
            if partitions.is_some() == exists {
                return Ok(partitions);
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        let done = if exists { "created" } else { "deleted" };
        Err(Error::Transient(format!("topic `{topic}` was {done}, but the brokers do not show that yet")))
    }

    pub fn delete_topic(&self, topic: &str) -> Result<()> {
        let results = block_on(self.admin.delete_topics(&[topic], &options()));
        match results.map_err(transient(format_args!("delete topic `{topic}`")))?.pop() {
            None | Some(Ok(_) | Err((_, RDKafkaErrorCode::UnknownTopicOrPartition))) => {}
            Some(Err((_, error))) => return Err(failed(Operation::Delete, Resource::Topic(topic), "delete", error)),
        }
        self.await_topic(topic, false).map(drop)
    }

    pub fn members(&self, group: &str) -> Result<usize> {
        Ok(self.group(group)?.len())
    }

    pub(crate) fn group(&self, group: &str) -> Result<Vec<native::GroupMember>> {
        match native::group_members(self.probe.client(), group, 3 * CALL_TIMEOUT) {
            Err(RDKafkaErrorCode::GroupIdNotFound) => Ok(Vec::new()),
            members => members.map_err(|error| failed(Operation::Describe, Resource::Group(group), "describe", error)),
        }
    }

    /// Returns whether there was one. The broker refuses a group that has members.
    pub fn delete_group(&self, group: &str) -> Result<bool> {
        let results = block_on(self.admin.delete_groups(&[group], &options()));
        match results.map_err(transient(format_args!("delete group `{group}`")))?.pop() {
            Some(Ok(_)) => Ok(true),
            None | Some(Err((_, RDKafkaErrorCode::GroupIdNotFound))) => Ok(false),
            Some(Err((_, error))) => Err(failed(Operation::Delete, Resource::Group(group), "delete", error)),
        }
    }

    /// A number that is new each time a topic of this name is created.
    pub fn topic_id(&self, topic: &str) -> Result<u64> {
        let facts = native::describe_topic(self.probe.client(), topic, CALL_TIMEOUT);
        facts
            .map(|facts| facts.id)
            .map_err(|error| failed(Operation::Describe, Resource::Topic(topic), "describe", error))
    }

    /// Whether the broker says that this user may not do this to a topic that exists.
    pub fn forbids(&self, operation: Operation, topic: &str) -> bool {
        native::describe_topic(self.probe.client(), topic, CALL_TIMEOUT).is_ok_and(|facts| facts.forbids(operation))
    }

    /// How many copies a topic's first partition has, if that can be told.
    pub fn replication(&self, topic: &str) -> Option<usize> {
        let metadata = self.probe.fetch_metadata(Some(topic), CALL_TIMEOUT).ok()?;
        Some(metadata.topics().first()?.partitions().first()?.replicas().len())
    }

    /// A topic's settings, defaults included. There are none if we may not ask.
    pub fn settings(&self, topic: &str) -> Result<TopicSettings> {
        let described = block_on(self.admin.describe_configs([&ResourceSpecifier::Topic(topic)], &options()));
        let described = described.map_err(transient(format_args!("read the settings of topic `{topic}`")))?;
        let entries = described.into_iter().flatten().flat_map(|resource| resource.entries);
        Ok(entries.filter_map(|entry| Some((entry.name, entry.value?))).collect())
    }

    /// The largest message that a topic takes, if we may ask.
    pub fn message_limit(&self, topic: &str) -> Option<usize> {
        self.settings(topic).ok()?.get("max.message.bytes")?.parse().ok()
    }

    /// Deletes each partition's records before its offset.
    pub fn trim(&self, topic: &str, offsets: Vec<(TopicPartition, Offset)>) -> Result<()> {
        let trimmed = block_on(self.admin.delete_records(&list(&[topic.into()], offsets), &options()));
        trimmed.and_then(|partitions| partitions.elements().iter().try_for_each(|partition| partition.error())).map_err(
            |error| {
                let refused = Acl(Operation::Delete, Resource::Topic(topic)).refused(code(&error));
                refused.unwrap_or_else(|| transient(format_args!("trim topic `{topic}`"))(error))
            },
        )
    }
}

pub(super) fn failed(operation: Operation, resource: Resource<'_>, doing: &str, error: RDKafkaErrorCode) -> Error {
    let refused = Acl(operation, resource).refused(Some(error));
    refused.unwrap_or_else(|| Error::Transient(format!("cannot {doing} {resource}: {error}")))
}

pub(super) fn partition_count<C: ClientContext>(client: &Client<C>, topic: &str) -> Result<Option<i32>> {
    let metadata =
        client.fetch_metadata(Some(topic), CALL_TIMEOUT).map_err(transient(format_args!("look up topic `{topic}`")))?;
    let Some(found) = metadata.topics().first() else { return Ok(None) };
    match found.error() {
        None => Ok(i32::try_from(found.partitions().len()).ok().filter(|&count| count > 0)),
        Some(RDKafkaRespErr::RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART) => Ok(None),
        Some(error) => Err(failed(Operation::Describe, Resource::Topic(topic), "look up", error.into())),
    }
}

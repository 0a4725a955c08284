//! Topics: looking at them, creating them and trimming them.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_executor::block_on;
use rdkafka::ClientContext;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, ResourceSpecifier, TopicReplication};
use rdkafka::client::Client;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::types::{RDKafkaErrorCode, RDKafkaRespErr};

use super::client::{CALL_TIMEOUT, Complaints, Settings, transient};
use super::group::list;
use super::{Error, Result, native};
use crate::block::{Offset, Source};
use crate::plan::Connection;

/// A topic to create if it is missing. It takes the cluster's default replication.
#[derive(Debug)]
pub struct TopicSpec<'a> {
    pub name: &'a str,
    pub partitions: i32,
    pub settings: &'a [(&'a str, &'a str)],
}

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

    /// A topic's partition count, or `None` if it does not exist.
    pub fn partitions(&self, topic: &str) -> Result<Option<i32>> {
        partition_count(self.probe.client(), topic).map_err(|error| {
            (0..20).for_each(|_| drop(self.probe.poll(Duration::from_millis(1))));
            match self.probe.context().take() {
                Some(complaint) => Error::Transient(format!("cannot reach Kafka at {}: {complaint}", self.brokers)),
                None => Error::Transient(format!("Kafka at {}: {error}", self.brokers)),
            }
        })
    }

    /// Creates the topic if it is missing, and returns its partition count.
    pub fn ensure(&self, spec: &TopicSpec<'_>) -> Result<i32> {
        if let Some(partitions) = self.partitions(spec.name)? {
            return Ok(partitions);
        }
        let topic = NewTopic::new(spec.name, spec.partitions, TopicReplication::Fixed(-1));
        let topic = spec.settings.iter().fold(topic, |topic, (name, value)| topic.set(name, value));
        let results = block_on(self.admin.create_topics([&topic], &options()));
        for result in results.map_err(transient(format_args!("create topic `{}`", spec.name)))? {
            match result {
                Ok(_) => tracing::info!(partitions = spec.partitions, "created topic `{}`", spec.name),
                Err((_, RDKafkaErrorCode::TopicAlreadyExists)) => {}
                Err((_, error)) => {
                    return Err(Error::Transient(format!("cannot create topic `{}`: {error}", spec.name)));
                }
            }
        }
        // Brokers learn of a new topic a moment after the controller has confirmed it.
        for _ in 0..100 {
            if let Some(partitions) = self.partitions(spec.name)? {
                return Ok(partitions);
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        Err(Error::Transient(format!("topic `{}` was created, but no broker shows it yet", spec.name)))
    }

    /// A number that is new each time a topic of this name is created.
    pub fn topic_id(&self, topic: &str) -> Result<u64> {
        native::topic_id(self.probe.client(), topic, CALL_TIMEOUT)
            .ok_or_else(|| Error::Transient(format!("cannot describe topic `{topic}`")))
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
    pub fn trim(&self, topic: &str, offsets: Vec<(Source, Offset)>) -> Result<()> {
        let trimmed = block_on(self.admin.delete_records(&list(&[topic.into()], offsets), &options()));
        trimmed
            .and_then(|partitions| partitions.elements().iter().try_for_each(|partition| partition.error()))
            .map_err(transient(format_args!("trim topic `{topic}`")))
    }
}

pub(super) fn partition_count<C: ClientContext>(client: &Client<C>, topic: &str) -> Result<Option<i32>> {
    let metadata =
        client.fetch_metadata(Some(topic), CALL_TIMEOUT).map_err(transient(format_args!("look up topic `{topic}`")))?;
    let Some(found) = metadata.topics().first() else { return Ok(None) };
    match found.error() {
        None => Ok(i32::try_from(found.partitions().len()).ok().filter(|&count| count > 0)),
        Some(RDKafkaRespErr::RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART) => Ok(None),
        Some(error) => {
            Err(Error::Transient(format!("cannot look up topic `{topic}`: {}", RDKafkaErrorCode::from(error))))
        }
    }
}

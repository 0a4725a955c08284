//! The fetcher of single messages, through librdkafka.
//!
//! All partitions share one queue, so prefetch is bounded however many there are. The fetcher joins no group;
//! [`crate::kafka::Group`] does, on connections of its own, where no request waits behind a parked fetch.

use std::collections::{BTreeMap, BTreeSet};

use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::KafkaResult;
use rdkafka::types::RDKafkaErrorCode;

use super::unseen::Unseen;
use crate::engine::driver::Steer;
use crate::engine::fetcher::{Delivery, Fetcher, Obstacle};
use crate::engine::finding::Finding;
use crate::kafka::Result;
use crate::kafka::access::{Acl, Operation, Resource};
use crate::kafka::client::{CALL_TIMEOUT, Complaints, RECORD_OVERHEAD, Settings, serve, transient};
use crate::kafka::native::{Message, Queue};
use crate::kafka::offsets::list;
use crate::model::block::{Offset, Record, Records, TopicPartition};

/// About the memory of one poll's records: little enough to be still in the cache when a worker reads them.
const POLL_BYTES: usize = 768 << 10;

impl ConsumerContext for Complaints {}

pub struct MessageFetcher {
    consumer: &'static BaseConsumer<Complaints>,
    queue: Queue,
    topics: Vec<String>,
    /// Whether each assigned partition is paused.
    assigned: BTreeMap<TopicPartition, bool>,
    /// The partitions that this user may not read. The client says so once, and goes on trying.
    forbidden: BTreeSet<TopicPartition>,
    unseen: Unseen,
}

impl MessageFetcher {
    /// `wake` is called, from another thread, when there is something to poll. The client lasts as long as the process.
    pub fn new(settings: Settings, topics: Vec<String>, wake: impl Fn() + Send + Sync + 'static) -> Result<Self> {
        let unseen = Unseen::new(POLL_BYTES, settings.uncounted_max);
        let consumer: BaseConsumer<_> = settings.require("enable.partition.eof", true).create(Complaints::default())?;
        let consumer = &*Box::leak(Box::new(consumer));
        let queue = Queue::new(consumer.client(), Box::new(wake));
        Ok(Self { consumer, queue, topics, assigned: BTreeMap::new(), forbidden: BTreeSet::new(), unseen })
    }

    fn fetch(&mut self, partition: TopicPartition, offset: Offset) -> KafkaResult<()> {
        let topic = &self.topics[partition.topic];
        if self.assigned.contains_key(&partition) {
            // Resuming alone would not wake the thread that fetches; the seek after it does.
            self.resume(partition)?;
            let topic = &self.topics[partition.topic];
            if self.consumer.seek(topic, partition.partition, rdkafka::Offset::Offset(offset), CALL_TIMEOUT).is_ok() {
                return Ok(());
            }
            // A partition that has not begun to fetch cannot seek, but can be assigned anew.
            self.release(partition)?;
        } else {
            self.queue.attach(topic, partition.partition);
        }
        self.consumer.incremental_assign(&list(&self.topics, [(partition, offset)]))?;
        self.assigned.insert(partition, false);
        Ok(())
    }

    fn resume(&mut self, partition: TopicPartition) -> KafkaResult<()> {
        if self.assigned.insert(partition, false) == Some(true) {
            self.consumer.resume(&list(&self.topics, [(partition, 0)]))?;
        }
        Ok(())
    }

    fn release(&mut self, partition: TopicPartition) -> KafkaResult<()> {
        if self.assigned.contains_key(&partition) {
            // librdkafka remembers a pause past the assignment. Pausing first also voids, before this call
            // returns, all that was fetched: a stale record after a rewind would look like a compaction gap.
            let listed = list(&self.topics, [(partition, 0)]);
            self.consumer.pause(&listed)?;
            self.consumer.incremental_unassign(&listed)?;
            self.assigned.remove(&partition);
            self.forbidden.remove(&partition);
            self.consumer.resume(&listed)?;
        }
        Ok(())
    }
}

impl Fetcher for MessageFetcher {
    type Piece = Message;

    fn steer(&mut self, steer: Steer) -> Result<()> {
        let result = match steer {
            Steer::Fetch(partition, offset) => self.fetch(partition, offset),
            Steer::Pause(partition) => {
                self.assigned.insert(partition, true);
                self.consumer.pause(&list(&self.topics, [(partition, 0)]))
            }
            Steer::Release(partition) => self.release(partition),
        };
        result.map_err(transient("move within a partition"))
    }

    fn poll(&mut self, mut deliver: impl FnMut(Delivery<Message>)) -> usize {
        let mut batch = self.queue.take(POLL_BYTES.div_ceil(self.unseen.record_bytes)).peekable();
        let count = batch.len();
        self.unseen.handle_taken(count);
        while let Some(first) = batch.peek() {
            let id = first.partition_id();
            let topic = first.topic().and_then(|name| self.topics.iter().position(|topic| topic == name));
            let mut records = Records::with_capacity(batch.len());
            let (mut event, mut value_bytes) = (None, 0);
            // The records may be far larger than those that the batch's length was reckoned by.
            while event.is_none()
                && records.bytes() < 2 * POLL_BYTES
                && let Some(fetched) = batch.next_if(|fetched| fetched.partition_id() == id)
            {
                match fetched.into_record_before(batch.peek()) {
                    Ok(record) => {
                        value_bytes += record.size();
                        records.push(record);
                    }
                    Err(error) => event = Some(error),
                }
            }
            let Some(partition) = topic.map(|topic| TopicPartition { topic, partition: id.1 }) else { continue };
            self.forbidden.remove(&partition);
            if let Some(record_bytes) = records.bytes().checked_div(records.as_slice().len()) {
                self.unseen.record_bytes = record_bytes;
                self.unseen.uncounted = record_bytes - RECORD_OVERHEAD - value_bytes / records.as_slice().len();
                deliver(Delivery::Records(partition, records));
            }
            match event {
                None => {}
                Some((RDKafkaErrorCode::PartitionEOF, end)) => deliver(Delivery::CaughtUp(partition, end)),
                Some((RDKafkaErrorCode::AutoOffsetReset, _)) => deliver(Delivery::Truncated),
                Some((RDKafkaErrorCode::TopicAuthorizationFailed, _)) => {
                    self.forbidden.insert(partition);
                    let acl = Acl(Operation::Read, Resource::Topic(&self.topics[partition.topic]));
                    deliver(Delivery::Trouble(acl.to_string()));
                }
                Some((error, _)) => {
                    let topic = &self.topics[partition.topic];
                    deliver(Delivery::Trouble(format!(
                        "cannot read `{topic}` partition {}: {error}",
                        partition.partition
                    )));
                }
            }
        }
        count
    }

    fn is_overfull(&mut self) -> bool {
        self.unseen.is_overfull(self.queue.length())
    }

    fn obstacle(&self) -> Option<Obstacle> {
        (!self.forbidden.is_empty()).then_some(Obstacle::Acl)
    }

    fn high_watermark(&self, partition: TopicPartition) -> Option<Offset> {
        self.queue.high_watermark(&self.topics[partition.topic], partition.partition)
    }

    /// Serves the client's logs and errors, which would pile up otherwise.
    fn serve(&self) -> Option<Finding> {
        serve(self.consumer);
        None
    }
}

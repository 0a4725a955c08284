//! The fetcher for Kafka, through librdkafka.
//!
//! All partitions share one queue, so prefetch is bounded however many there are. The fetcher joins no group;
//! [`super::Group`] does, on connections of its own, where no request waits behind a parked fetch.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::KafkaResult;
use rdkafka::types::RDKafkaErrorCode;

use super::Result;
use super::access::{Acl, Operation, Resource};
use super::client::{CALL_TIMEOUT, Complaints, RECORD_OVERHEAD, Settings, serve, transient};
use super::native::{Message, Queue};
use super::offsets::list;
use crate::engine::driver::Steer;
use crate::engine::fetcher::{Delivery, Fetcher};
use crate::model::block::{Offset, Records, TopicPartition};

/// About the memory of one poll's records: little enough to be still in the cache when a worker reads them.
const POLL_BYTES: usize = 768 << 10;

impl ConsumerContext for Complaints {}

pub struct KafkaFetcher {
    consumer: &'static BaseConsumer<Complaints>,
    queue: Queue,
    topics: Vec<String>,
    /// Whether each assigned partition is paused.
    assigned: BTreeMap<TopicPartition, bool>,
    /// The partitions that this user may not read. The client says so once, and goes on trying.
    forbidden: BTreeSet<TopicPartition>,
    /// The memory that a record took, on average, in the last run.
    record_bytes: usize,
    /// What has been taken from the queue and not delivered, the memory of its records, and the bound on that.
    ready: VecDeque<(TopicPartition, Delivery<Message>)>,
    ready_bytes: usize,
    ready_max: usize,
}

fn bytes(delivery: &Delivery<Message>) -> usize {
    if let Delivery::Records(_, records) = delivery { records.bytes() } else { RECORD_OVERHEAD }
}

impl KafkaFetcher {
    /// `wake` is called, from another thread, when there is something to poll. The client lasts as long as the process.
    pub fn new(settings: Settings, topics: Vec<String>, wake: impl Fn() + Send + Sync + 'static) -> Result<Self> {
        let ready_max = settings.prefetch;
        let consumer: BaseConsumer<_> = settings.require("enable.partition.eof", true).create(Complaints::default())?;
        let consumer = &*Box::leak(Box::new(consumer));
        let queue = Queue::new(consumer.client(), Box::new(wake));
        Ok(Self {
            consumer,
            queue,
            topics,
            assigned: BTreeMap::new(),
            forbidden: BTreeSet::new(),
            record_bytes: POLL_BYTES,
            ready: VecDeque::new(),
            ready_bytes: 0,
            ready_max,
        })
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

    /// Makes about [`POLL_BYTES`] ready. Returns whether the queue may hold more.
    fn take_from_queue(&mut self) -> bool {
        let wanted = POLL_BYTES.div_ceil(self.record_bytes);
        let mut batch = self.queue.take(wanted).peekable();
        let has_more = batch.len() == wanted;
        while let Some(first) = batch.peek() {
            let id = first.partition_id();
            let topic = first.topic().and_then(|name| self.topics.iter().position(|topic| topic == name));
            let (mut records, mut event) = (Records::with_capacity(batch.len()), None);
            // Records may be far larger than those that `wanted` was reckoned by.
            while event.is_none()
                && records.bytes() < 2 * POLL_BYTES
                && let Some(fetched) = batch.next_if(|fetched| fetched.partition_id() == id)
            {
                match fetched.into_record_before(batch.peek()) {
                    Ok(record) => records.push(record),
                    Err(error) => event = Some(error),
                }
            }
            let Some(partition) = topic.map(|topic| TopicPartition { topic, partition: id.1 }) else { continue };
            self.forbidden.remove(&partition);
            self.forbidden
                .extend(matches!(event, Some((RDKafkaErrorCode::TopicAuthorizationFailed, _))).then_some(partition));
            let record_bytes = records.bytes().checked_div(records.as_slice().len());
            self.record_bytes = record_bytes.unwrap_or(self.record_bytes);
            let event = event.map(|event| delivery_of(event, partition, &self.topics[partition.topic]));
            for delivery in record_bytes.map(|_| Delivery::Records(partition, records)).into_iter().chain(event) {
                self.ready_bytes += bytes(&delivery);
                self.ready.push_back((partition, delivery));
            }
        }
        has_more
    }
}

fn delivery_of(event: (RDKafkaErrorCode, Offset), partition: TopicPartition, topic: &str) -> Delivery<Message> {
    match event {
        (RDKafkaErrorCode::PartitionEOF, end) => Delivery::CaughtUp(partition, end),
        (RDKafkaErrorCode::AutoOffsetReset, _) => Delivery::Truncated,
        (RDKafkaErrorCode::TopicAuthorizationFailed, _) => {
            Delivery::Trouble(Acl(Operation::Read, Resource::Topic(topic)).to_string())
        }
        (error, _) => Delivery::Trouble(format!("cannot read `{topic}` partition {}: {error}", partition.partition)),
    }
}

impl Fetcher for KafkaFetcher {
    type Record = Message;

    fn steer(&mut self, steer: Steer) -> Result<()> {
        let (Steer::Fetch(steered, _) | Steer::Pause(steered) | Steer::Release(steered)) = steer;
        self.ready.retain(|(partition, _)| *partition != steered);
        self.ready_bytes = self.ready.iter().map(|(_, delivery)| bytes(delivery)).sum();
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
        self.prefetch();
        let (mut count, enough) = (0, self.ready_bytes.saturating_sub(POLL_BYTES / 2));
        while self.ready_bytes > enough
            && let Some((_, delivery)) = self.ready.pop_front()
        {
            self.ready_bytes -= bytes(&delivery);
            count += if let Delivery::Records(_, records) = &delivery { records.as_slice().len() } else { 1 };
            deliver(delivery);
        }
        count
    }

    fn prefetch(&mut self) {
        while self.ready_bytes < self.ready_max && self.take_from_queue() {}
    }

    fn is_forbidden(&self) -> bool {
        !self.forbidden.is_empty()
    }

    fn high_watermark(&self, partition: TopicPartition) -> Option<Offset> {
        self.queue.high_watermark(&self.topics[partition.topic], partition.partition)
    }

    /// Serves the client's logs and errors, which would pile up otherwise.
    fn serve(&self) {
        serve(self.consumer);
    }
}

//! The calls on a transactional producer, each with a bound on its time.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crossbeam_channel::Sender;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::message::{DeliveryResult, Message as _};
use rdkafka::producer::{BaseProducer, Producer, ProducerContext};
use rdkafka::types::RDKafkaErrorCode;
use rdkafka::{ClientContext, TopicPartitionList};

use super::access::code;
use super::client::{CALL_TIMEOUT, Complaints};
use super::{Membership, native};

/// How long the offsets may take once all messages are delivered.
const OFFSETS_TIMEOUT: Duration = Duration::from_secs(5);

/// Any longer, and [`connect`] would save nothing.
const CONNECT_TIMEOUT: Duration = Duration::from_millis(400);

const POLL_STEP: Duration = Duration::from_micros(500);

/// A flush ends as soon as all is delivered. This is only how soon it notices a failure, or room in the queue.
const FLUSH_STEP: Duration = Duration::from_millis(2);

#[derive(Default)]
pub struct Context {
    pub complaints: Complaints,
    /// The first message of the transaction that was refused. The transaction's own error does not name the topic.
    pub refused: Mutex<Option<String>>,
}

impl ClientContext for Context {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.complaints.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.complaints.error(error, reason);
    }
}

impl ProducerContext for Context {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        // What an abort purges was not refused.
        if let (Err((error, message)), Ok(mut refused)) = (result, self.refused.lock())
            && !matches!(code(error), Some(RDKafkaErrorCode::PurgeQueue | RDKafkaErrorCode::PurgeInflight))
        {
            refused.get_or_insert_with(|| format!("cannot write to `{}`: {error}", message.topic()));
        }
    }
}

/// With no broker connected, librdkafka looks for the transaction coordinator only half a second later. The first
/// request goes to a bootstrap broker, which the client then drops; the second opens a connection that it keeps.
pub fn connect(producer: &BaseProducer<Context>, topic: &str) {
    _ = (0..2).try_for_each(|_| producer.client().fetch_metadata(Some(topic), CONNECT_TIMEOUT).map(drop));
}

pub fn abort(producer: &BaseProducer<Context>) -> bool {
    // The abort waits for the reports of the messages that it purges, and only a poll serves them.
    std::thread::scope(|scope| {
        let abort = scope.spawn(|| producer.abort_transaction(CALL_TIMEOUT).is_ok());
        while !abort.is_finished() {
            producer.poll(POLL_STEP);
        }
        abort.join().unwrap_or(false)
    })
}

type Call = Box<dyn FnOnce() + Send>;

/// The thread on which one producer sends the offsets of all its transactions.
///
/// librdkafka's call can outlast its timeout without end: it waits for a coordinator whose connection it has retired
/// (confluentinc/librdkafka#5511). The thread is then left behind with its producer, which the next producer fences.
/// Otherwise it ends when this is dropped.
pub struct OffsetSender(Sender<Call>);

impl OffsetSender {
    pub fn start() -> std::io::Result<Self> {
        let (sender, calls) = crossbeam_channel::bounded::<Call>(1);
        std::thread::Builder::new().name("offsets".into()).spawn(move || calls.iter().for_each(|call| call()))?;
        Ok(Self(sender))
    }

    /// After an error that is no broker's answer, the call may still be under way, and this must not be used again.
    pub fn send(
        &self,
        producer: &Arc<BaseProducer<Context>>,
        offsets: TopicPartitionList,
        membership: &Membership,
        deadline: Instant,
    ) -> KafkaResult<()> {
        let failed = KafkaError::ConsumerCommit;
        let (answer, answered) = crossbeam_channel::bounded(1);
        let (caller, metadata) = (Arc::clone(producer), Arc::clone(&membership.0));
        let timeout = deadline.saturating_duration_since(Instant::now());
        let call = move || drop(answer.send(caller.send_offsets_to_transaction(&offsets, &metadata, timeout)));
        self.0.try_send(Box::new(call)).map_err(|_| failed(RDKafkaErrorCode::State))?;
        let mut busy_at = Instant::now();
        while busy_at.elapsed() < OFFSETS_TIMEOUT && Instant::now() < deadline {
            if let Ok(result) = answered.recv_timeout(Duration::from_millis(100)) {
                return result;
            }
            serve(producer);
            busy_at = if producer.in_flight_count() > 0 { Instant::now() } else { busy_at };
        }
        Err(failed(RDKafkaErrorCode::OperationTimedOut))
    }
}

pub fn end(producer: &BaseProducer<Context>, deadline: Instant) -> KafkaResult<()> {
    loop {
        match producer.commit_transaction(CALL_TIMEOUT) {
            Err(KafkaError::Transaction(error)) if error.is_retriable() => wait(producer, deadline)?,
            result => return result,
        }
    }
}

pub fn wait(producer: &BaseProducer<Context>, deadline: Instant) -> KafkaResult<()> {
    native::flush(producer.client(), FLUSH_STEP);
    serve(producer);
    if Instant::now() < deadline { Ok(()) } else { Err(KafkaError::Flush(RDKafkaErrorCode::OperationTimedOut)) }
}

/// Serves all waiting events. They count as messages in flight, and logs can come faster than one a flush.
pub fn serve(producer: &BaseProducer<Context>) {
    (0..native::events_waiting(producer.client())).for_each(|_| producer.poll(Duration::ZERO));
}

/// Sends, and waits while the client's queue is full.
#[inline]
pub fn queue(mut send: impl FnMut() -> KafkaResult<()>, wait: impl Fn() -> KafkaResult<()>) -> KafkaResult<()> {
    loop {
        match send() {
            Err(KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull)) => wait()?,
            result => return result,
        }
    }
}

//! A stage's place in its consumer group. It fetches no record.

use std::mem::ManuallyDrop;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, ConsumerGroupMetadata, RebalanceProtocol};
use rdkafka::error::KafkaError;
use rdkafka::types::{RDKafkaErrorCode, RDKafkaRespErr};
use rdkafka::{ClientContext, TopicPartitionList};

use super::access::{Acl, Operation, Resource, code, is_answer};
use super::client::{Complaints, Settings, serve};
use super::membership::{Change, MembershipLog};
use super::offsets::topic_partition;
use super::{Error, Result, native};
use crate::model::block::TopicPartition;

/// A second fencing this soon after the first is the work of another instance.
const RIVAL_WITHIN: Duration = Duration::from_secs(10);

/// Proof of who this instance was in its group at one moment. The broker refuses offsets that come with a stale one.
pub struct Membership(pub(super) Arc<ConsumerGroupMetadata>);

pub(super) struct Context {
    topics: Vec<String>,
    membership_log: Mutex<MembershipLog>,
    complaints: Complaints,
}

impl Context {
    fn new(topics: Vec<String>) -> Self {
        Self { topics, membership_log: Mutex::default(), complaints: Complaints::default() }
    }

    fn membership_log(&self) -> MutexGuard<'_, MembershipLog> {
        self.membership_log.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl ClientContext for Context {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.complaints.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.complaints.error(error, reason);
    }
}

impl ConsumerContext for Context {
    /// Notes the change, and answers with an empty assignment, so that this client fetches nothing.
    fn rebalance(&self, consumer: &BaseConsumer<Self>, event: RDKafkaRespErr, listed: &mut TopicPartitionList) {
        let partitions = listed
            .elements()
            .iter()
            .filter_map(|at| topic_partition(&self.topics, at.topic(), at.partition()))
            .collect();
        let assigned = event == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS;
        if assigned {
            let member = native::member(consumer.client());
            self.membership_log().handle_assigned(member, partitions);
        } else {
            self.membership_log().handle_revoked(partitions);
        }
        let none = TopicPartitionList::new();
        let answered = match (consumer.rebalance_protocol(), assigned) {
            (RebalanceProtocol::Cooperative, true) => consumer.incremental_assign(&none),
            (RebalanceProtocol::Cooperative, false) => consumer.incremental_unassign(&none),
            (_, true) => consumer.assign(&none),
            (_, false) => consumer.unassign(),
        };
        if let Err(error) = answered {
            tracing::debug!(%error, "could not answer a rebalance");
        }
    }
}

pub struct Group {
    /// Never dropped, because that waits for the broker with no limit. [`Self::leave`] has one.
    consumer: ManuallyDrop<Mutex<Arc<BaseConsumer<Context>>>>,
    fenced_at: Mutex<Option<Instant>>,
    topics: Vec<String>,
    pub(super) name: String,
    settings: Settings,
    /// Reads commits without waiting for open transactions. It is made when it is first needed.
    onlooker: OnceLock<&'static BaseConsumer<Complaints>>,
    news: (Sender<()>, Receiver<()>),
}

fn connect(settings: &Settings, topics: &[String], news: &Sender<()>) -> Result<Arc<BaseConsumer<Context>>> {
    let (mut consumer, news): (BaseConsumer<_>, _) = (settings.create(Context::new(topics.into()))?, news.clone());
    consumer.set_nonempty_callback(move || _ = news.try_send(()));
    Ok(Arc::new(consumer))
}

impl Group {
    /// A member that restarts under the same `instance` gets its partitions back at once, with no rebalance.
    pub fn new(settings: Settings, name: &str, instance: &str, topics: Vec<String>) -> Result<Self> {
        let settings = settings
            .consumer(name)
            .prefer("group.instance.id", instance)
            .prefer("partition.assignment.strategy", "cooperative-sticky")
            // Windows wait from when a new partition is seen until this has the group assign it.
            .prefer("topic.metadata.refresh.interval.ms", 2_000)
            .prefer("session.timeout.ms", 10_000)
            // A member learns of a rebalance from a heartbeat, and moving a partition takes two or three.
            .prefer("heartbeat.interval.ms", 250);
        let news = crossbeam_channel::bounded(1);
        Ok(Self {
            consumer: ManuallyDrop::new(Mutex::new(connect(&settings, &topics, &news.0)?)),
            fenced_at: Mutex::default(),
            topics,
            name: name.into(),
            settings,
            onlooker: OnceLock::new(),
            news,
        })
    }

    /// Gets a message when [`Self::poll`] has something new. It can miss what comes during a poll.
    pub(crate) fn news(&self) -> &Receiver<()> {
        &self.news.1
    }

    pub(super) fn topics(&self) -> &[String] {
        &self.topics
    }

    pub(super) fn consumer(&self) -> Arc<BaseConsumer<Context>> {
        Arc::clone(&self.consumer.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub fn join(&self) -> Result<()> {
        let topics: Vec<&str> = self.topics().iter().map(String::as_str).collect();
        self.consumer()
            .subscribe(&topics)
            .map_err(|error| Error::Fatal(format!("cannot join group `{}`: {error}", self.name)))
    }

    /// What this revokes is reported by the next [`Self::poll`].
    pub fn rejoin(&self, timeout: Duration) -> Result<()> {
        self.unsubscribe(Instant::now() + timeout);
        self.join()
    }

    /// Leaves at once. Merely closing would keep a static member's partitions until its session timed out.
    pub fn leave(&self, timeout: Duration) {
        let started = Instant::now();
        let left_by = started + timeout * 3 / 4;
        // The broker counts a member from its request to join, but only the answer has the id that leaving needs.
        self.poll_until(left_by, || self.has_member_id());
        self.unsubscribe(left_by);
        if self.consumer().close_queue().is_ok() {
            self.poll_until(started + timeout, || self.consumer().closed());
        }
    }

    fn unsubscribe(&self, deadline: Instant) {
        self.consumer().unsubscribe();
        self.poll_until(deadline, || !self.has_member_id());
    }

    fn has_member_id(&self) -> bool {
        !native::member(self.consumer().client()).id.is_empty()
    }

    fn poll_until(&self, deadline: Instant, done: impl Fn() -> bool) {
        while !done() && Instant::now() < deadline {
            serve(&self.consumer());
            _ = self.news().recv_timeout(Duration::from_millis(if done() { 0 } else { 2 }));
        }
    }

    /// The changes of ownership since the last call. Only one thread may call this and [`Self::membership`]:
    /// the group cannot give a partition away until this has reported it revoked, so a membership is never
    /// newer than the ownership that its caller knows.
    pub fn poll(&self) -> Result<Vec<Change>> {
        let errors = serve(&self.consumer());
        match self.consumer().client().fatal_error() {
            Some((RDKafkaErrorCode::FencedInstanceId, _)) => return self.replace_fenced(),
            Some((_, cause)) => return Err(Error::Fatal(format!("cannot stay in group `{}`: {cause}", self.name))),
            None => {}
        }
        let changes = self.consumer().context().membership_log().take_changes();
        // Lost connections are reported by the calls that they make fail. What a broker refuses shows only here.
        let refusal = errors.iter().find(|error| is_answer(error));
        match refusal {
            // A change has been answered already, so no error may keep it from the caller.
            Some(error) if changes.is_empty() => {
                let refused = Acl(Operation::Read, Resource::Group(&self.name)).refused(code(error));
                Err(refused.unwrap_or_else(|| Error::Transient(format!("group `{}`: {error}", self.name))))
            }
            _ => Ok(changes),
        }
    }

    /// A client can fence itself, with a request to join that it repeats while the broker restarts. Only if it happens
    /// twice in a row is it another instance, which takes its place back each time.
    fn replace_fenced(&self) -> Result<Vec<Change>> {
        let before = self.fenced_at.lock().unwrap_or_else(PoisonError::into_inner).replace(Instant::now());
        if before.is_some_and(|before| before.elapsed() < RIVAL_WITHIN) {
            let (name, fix) = (&self.name, "give each its own `runtime.instance`");
            return Err(Error::Fatal(format!("another instance has joined group `{name}` under this one's id; {fix}")));
        }
        tracing::warn!("group `{}` has given this instance's id to another member; joining again", self.name);
        let new = connect(&self.settings, &self.topics, &self.news.0)?;
        let old = std::mem::replace(&mut *self.consumer.lock().unwrap_or_else(PoisonError::into_inner), new);
        let mut changes = old.context().membership_log().take_changes();
        changes.push(Change::Revoked(old.context().membership_log().owned()));
        // Closing may block, so it must not fall to a thread that is still asking the client something.
        _ = std::thread::Builder::new().name("closer".into()).spawn(move || {
            while Arc::strong_count(&old) > 1 {
                std::thread::sleep(Duration::from_millis(100));
            }
        });
        self.join().map(|()| changes)
    }

    /// `None` unless this member has been in the group without a break since the ownership that its caller knows.
    pub fn membership(&self) -> Option<Membership> {
        let member = || native::member(self.consumer().client());
        let (before, metadata) = (member(), Arc::new(self.consumer().group_metadata()?));
        (before == member() && self.consumer().context().membership_log().vouches_for(&before))
            .then_some(Membership(metadata))
    }

    pub(super) fn owned(&self) -> Vec<TopicPartition> {
        self.consumer().context().membership_log().owned()
    }

    pub(super) fn onlooker(&self) -> Result<&BaseConsumer<Complaints>> {
        if let Some(onlooker) = self.onlooker.get() {
            serve(onlooker);
            return Ok(onlooker);
        }
        let settings = self.settings.clone().require("isolation.level", "read_uncommitted");
        let onlooker = Box::leak(Box::new(settings.create(Complaints::default())?));
        Ok(self.onlooker.get_or_init(|| onlooker))
    }

    /// Adds what the client last complained of.
    pub(super) fn explain(&self, error: Error) -> Error {
        match self.consumer().context().complaints.take() {
            Some(complaint) => Error::Transient(format!("{error} ({complaint})")),
            None => error,
        }
    }
}

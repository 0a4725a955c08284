//! All that the batch fetcher decides. It opens no socket and reads no clock: its threads ask it what to send, and tell it
//! what came back.
//!
//! This file has the stage's side. [`ask`] plans requests, and [`learn`] takes in responses and failures.

mod ask;
mod learn;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

pub use ask::{Fetch, Next};

use super::cluster::Cluster;
use super::config::Limits;
use super::position::{Kind, Position};
use super::queue::Queue;
use super::window::Window;
use crate::engine::driver::Steer;
use crate::engine::fetcher::{Delivery, Obstacle};
use crate::engine::finding::Finding;
use crate::kafka::protocol::{Address, NodeId};
use crate::model::block::{Offset, TopicPartition};
use crate::model::time::Seconds;
use crate::record::batch::RecordBatch;

/// An outage that lasts this long is reported.
const PATIENCE: Seconds = 3.0;

const COMPLAIN_EVERY: Seconds = 1.0;

#[derive(Debug)]
pub struct State {
    limits: Limits,
    cluster: Cluster,
    positions: BTreeMap<TopicPartition, Position>,
    /// These outlast a release, because a session does not repeat what has not changed.
    ends: BTreeMap<TopicPartition, Ends>,
    /// Each has a thread.
    brokers: BTreeMap<NodeId, Broker>,
    queue: Queue,
    window: Window,
    /// Counts seeks and requests, to tell which came first.
    turn: u64,
    /// Whether a waiting thread may have something new to do.
    is_stirred: bool,
    obstacle: Option<Obstacle>,
    complained_at: Seconds,
    throttled: Option<Finding>,
    /// Why librdkafka must take over. Nothing more is fetched once this is set.
    unsupported: Option<String>,
    is_closed: bool,
}

#[derive(Clone, Copy, Debug)]
struct Ends {
    high_watermark: Offset,
    last_stable: Offset,
}

#[derive(Debug, Default)]
struct Broker {
    not_before: Seconds,
    /// In a row.
    failures: u32,
    /// When the request that is under way should be answered.
    due_at: Option<Seconds>,
    /// Whether its last response had no batch.
    was_empty: bool,
}

impl State {
    pub fn new(limits: Limits, bootstrap: Vec<Address>, topics: &[String]) -> Self {
        Self {
            cluster: Cluster::new(topics, bootstrap, limits.refresh_every),
            window: Window::new(limits.window_min, limits.window_max),
            limits,
            positions: BTreeMap::new(),
            ends: BTreeMap::new(),
            brokers: BTreeMap::new(),
            queue: Queue::default(),
            turn: 0,
            is_stirred: false,
            obstacle: None,
            complained_at: f64::MIN,
            throttled: None,
            unsupported: None,
            is_closed: false,
        }
    }

    pub fn steer(&mut self, steer: Steer) {
        let (partition, offset) = match steer {
            Steer::Fetch(partition, offset) => (partition, Some(offset)),
            Steer::Pause(partition) | Steer::Release(partition) => (partition, None),
        };
        self.is_stirred = true;
        let position = self.positions.entry(partition).or_insert_with(Position::new);
        let at_hand = position.offset.map(|end| self.queue.start_of(partition).unwrap_or(end)..=end);
        if let Some(offset) = offset.filter(|offset| at_hand.is_some_and(|at_hand| at_hand.contains(offset))) {
            // A seek within what has been fetched needs no round trip.
            position.is_caught_up = false;
            return self.queue.drop_before(partition, offset);
        }
        self.turn += 1;
        position.move_to(offset, self.turn);
        self.queue.drop_before(partition, Offset::MAX);
        if matches!(steer, Steer::Release(_)) {
            self.positions.remove(&partition);
        } else if self.cluster.leader(partition).is_none() {
            self.cluster.doubt();
        }
    }

    pub fn expect(&mut self, partition: TopicPartition, end: Option<Offset>) {
        self.positions.get_mut(&partition).into_iter().for_each(|position| position.expect(end));
    }

    pub fn has_deliveries(&self) -> bool {
        !self.queue.is_empty()
    }

    pub fn take(&mut self, now: Seconds) -> Vec<Delivery<RecordBatch>> {
        let (bytes, taken) = (self.queue.bytes, self.queue.take());
        self.window.handle_taken(now, bytes - self.queue.bytes);
        let is_waiting = |broker: &Broker| broker.due_at.is_none();
        self.is_stirred |= bytes > self.queue.bytes && self.has_room(now) && self.brokers.values().any(is_waiting);
        taken
    }

    pub fn high_watermark(&self, partition: TopicPartition) -> Option<Offset> {
        Some(self.ends.get(&partition)?.high_watermark)
    }

    pub fn obstacle(&self) -> Option<Obstacle> {
        self.obstacle
    }

    pub fn take_throttled(&mut self) -> Option<Finding> {
        self.throttled.take()
    }

    /// Notices what time alone brings about: a broker that does not answer, a setback that lasts, a follower's time being up.
    pub fn handle_tick(&mut self, now: Seconds) {
        let overdue = self.brokers.iter().filter_map(|(&node, broker)| Some((node, broker.due_at?)));
        let overdue: Vec<_> = overdue.filter(|&(_, due_at)| now - due_at >= PATIENCE).collect();
        overdue.into_iter().for_each(|(node, due_at)| self.handle_silence(due_at, node));
        self.positions.values_mut().for_each(|position| self.is_stirred |= position.end_lease(now));

        let setbacks = self.positions.values().filter(|it| it.offset.is_some()).filter_map(|it| it.setback.as_ref());
        let worst =
            setbacks.filter(|it| it.kind != Kind::Outage || now - it.since >= PATIENCE).min_by_key(|it| it.kind);
        self.obstacle = worst.map(|it| if it.kind == Kind::Forbidden { Obstacle::Acl } else { Obstacle::Broker });
        if let Some(setback) = worst.filter(|_| now - self.complained_at >= COMPLAIN_EVERY) {
            self.complained_at = now;
            self.queue.push_event(Delivery::Trouble(setback.cause.clone()));
        }
    }

    /// Ends the fetching, because only librdkafka can go on.
    pub fn give_up(&mut self, reason: String) {
        self.unsupported.get_or_insert(reason);
        self.close();
    }

    pub fn close(&mut self) {
        (self.is_closed, self.is_stirred) = (true, true);
    }

    /// Once it has given up and all that it fetched is taken: why, and the first offset of each partition that is not delivered.
    pub fn handover(&self) -> Option<(String, Vec<(TopicPartition, Offset)>)> {
        let reason = self.unsupported.clone().filter(|_| self.queue.is_empty())?;
        Some((reason, self.positions.iter().filter_map(|(&partition, it)| Some((partition, it.offset?))).collect()))
    }

    /// If waiting threads should look again: the brokers that are needed and have no thread yet.
    pub fn take_stir(&mut self) -> Option<BTreeSet<NodeId>> {
        std::mem::take(&mut self.is_stirred).then(|| {
            let needed = self.positions.keys().filter_map(|&partition| self.source(partition));
            let new: BTreeSet<_> = needed.filter(|node| !self.brokers.contains_key(node)).collect();
            self.brokers.extend(new.iter().map(|&node| (node, Broker::default())));
            new
        })
    }

    /// The broker to fetch a partition from. `None` if it is paused, or has no leader.
    fn source(&self, partition: TopicPartition) -> Option<NodeId> {
        let position = self.positions.get(&partition).filter(|position| position.offset.is_some())?;
        let follower = position.follower().filter(|&node| self.cluster.address(node).is_some());
        Some(follower.unwrap_or(self.cluster.leader(partition)?.node))
    }

    /// Whether the log may hold more than has been fetched.
    fn is_behind(&self, partition: TopicPartition, offset: Offset) -> bool {
        self.ends.get(&partition).is_none_or(|ends| offset < ends.last_stable)
    }

    fn has_room(&self, now: Seconds) -> bool {
        let Limits { queue_bytes, queue_records, .. } = self.limits;
        let bytes_max = queue_bytes.unwrap_or_else(|| (self.window.bytes(now) / 2).max(self.window.least()));
        self.queue.bytes < bytes_max && queue_records.is_none_or(|most| self.queue.records < most)
    }
}

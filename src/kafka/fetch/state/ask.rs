//! What to ask each broker for, and when.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::State;
use crate::kafka::fetch::position::Position;
use crate::kafka::protocol::fetch::{Ask, Request};
use crate::kafka::protocol::{Address, NodeId};
use crate::model::block::TopicPartition;
use crate::model::time::Seconds;

/// The least that is asked of a broker, or of a partition.
const BYTES_MIN: usize = 32 << 10;

/// A partition's last batch is cut, and fetched again. Asking for this many keeps that waste to about an eighth.
const BATCHES_MIN: usize = 4;

/// What a thread does next.
#[derive(Debug)]
pub enum Next<T> {
    Send(T),
    /// Until this time, or until the state is stirred.
    Wait(Seconds),
    End,
}

#[derive(Debug)]
pub struct Fetch {
    pub node: NodeId,
    pub address: Address,
    pub request: Request,
    pub(super) turn: u64,
}

impl State {
    /// Whom to ask for metadata. Nobody is while no partition is being fetched.
    pub fn next_refresh(&mut self, now: Seconds) -> Next<Address> {
        let is_needed = self.positions.values().any(|position| position.offset.is_some());
        match if is_needed { self.cluster.refresh_at() } else { f64::INFINITY } {
            _ if self.is_closed => Next::End,
            due_at if now < due_at => Next::Wait(due_at),
            _ => Next::Send(self.cluster.begin_refresh()),
        }
    }

    pub fn next_fetch(&mut self, now: Seconds, node: NodeId) -> Next<Fetch> {
        let mut own: Vec<_> = self.positions.iter().filter(|(it, _)| self.source(**it) == Some(node)).collect();
        let ready_at = own.iter().map(|(_, position)| position.ready_at()).fold(f64::INFINITY, f64::min);
        match ready_at.max(self.brokers[&node].not_before) {
            _ if self.is_closed => return Next::End,
            _ if !self.has_room(now) => return Next::Wait(f64::INFINITY),
            ready_at if now < ready_at => return Next::Wait(ready_at),
            _ => own.retain(|(_, position)| position.ready_at() <= now),
        }
        own.sort_by_key(|(_, position)| position.served_in);

        let behind = own.iter().filter(|(partition, _)| self.lags(**partition)).count();
        let max_bytes = self.response_bytes(now, behind > 0);
        let share = max_bytes / behind.max(1);
        let asks = own.iter().filter_map(|&(&partition, position)| {
            // A round size changes seldom, and a session sends only what has changed.
            let fitting = share.max(BATCHES_MIN * position.batch_bytes).max(BYTES_MIN).next_power_of_two();
            let fitting = position.run_bytes().map_or(fitting, |bytes| bytes.min(fitting));
            Some(Ask {
                partition,
                offset: position.offset?,
                leader_epoch: self.cluster.leader(partition)?.epoch,
                last_epoch: position.last_epoch,
                max_bytes: self.limits.partition_bytes.unwrap_or(fitting),
            })
        });

        // A seek waits behind a parked fetch. But one comes only to a partition that is paused, or that has had records.
        let is_read_on = |position: &Position| position.offset.is_some() && position.rests_until <= now;
        let is_idle = behind == 0 && self.brokers[&node].was_empty && self.positions.values().all(is_read_on);
        let usual = (self.limits.wait, self.limits.min_bytes);
        let (wait, min_bytes) = self.limits.idle_wait.filter(|_| is_idle).map_or(usual, |wait| (wait, 1));
        let wants_leader = own.iter().any(|(_, position)| position.bans_followers(now));
        let rack = if wants_leader { String::new() } else { self.limits.rack.clone() };
        let topics = Arc::clone(&self.cluster.topics);
        let request = Request { topics, asks: asks.collect(), wait, min_bytes, max_bytes, rack };

        self.turn += 1;
        self.broker(node).due_at = Some(now + wait.as_secs_f64());
        let address = self.cluster.address(node).expect("a partition's source has an address").clone();
        Next::Send(Fetch { node, address, request, turn: self.turn })
    }

    /// The brokers that have a backlog share the window. The others ask for little, until they turn out to have one.
    fn response_bytes(&self, now: Seconds, has_backlog: bool) -> usize {
        let shared = || {
            let busy = self.positions.keys().filter(|&&it| self.lags(it)).filter_map(|&it| self.source(it));
            self.window.bytes(now) / busy.collect::<BTreeSet<_>>().len().max(1)
        };
        let fitting = if has_backlog { shared() } else { self.window.least() / self.brokers.len() };
        self.limits.response_bytes.unwrap_or(fitting.max(BYTES_MIN.min(self.window.least())))
    }

    pub(super) fn lags(&self, partition: TopicPartition) -> bool {
        self.positions[&partition].offset.is_some_and(|offset| self.is_behind(partition, offset))
    }
}

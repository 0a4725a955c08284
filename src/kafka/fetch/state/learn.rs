//! What responses and failures change.

use super::{Broker, Ends, Fetch, State};
use crate::engine::fetcher::Delivery;
use crate::engine::finding::Finding;
use crate::kafka::access::{self, Acl, Operation, Resource};
use crate::kafka::fetch::position::{Kind, Position};
use crate::kafka::protocol::fetch::{Answer, Ask, Response};
use crate::kafka::protocol::metadata::Metadata;
use crate::kafka::protocol::{Address, Batches, Code, Failure, NodeId};
use crate::model::block::TopicPartition;
use crate::model::time::Seconds;
use crate::record::survey::printable;

impl State {
    pub fn handle_metadata(&mut self, now: Seconds, from: &Address, metadata: Result<Metadata, Failure>) {
        self.is_stirred = true;
        let cause = match metadata {
            Err(Failure::Unsupported(reason)) => return self.give_up(format!("of broker {from}: {reason}")),
            Err(Failure::Retry(cause)) => {
                self.cluster.handle_failure(now, |rounds| self.limits.backoff(rounds));
                format!("broker {from}: {}", access::refusal(&cause).unwrap_or(&cause))
            }
            Ok(metadata) => {
                let recreated = self.cluster.handle_metadata(now, metadata);
                self.ends.retain(|partition, _| !recreated.contains(&partition.topic));
                self.active(|_, partition| recreated.contains(&partition.topic))
                    .into_iter()
                    .for_each(|it| self.truncate(it));
                "it has no leader".into()
            }
        };
        for partition in self.active(|state, partition| state.source(partition).is_none()) {
            self.cluster.doubt();
            match self.cluster.error(partition.topic) {
                Code::NONE => self.set_back(now, partition, Kind::Outage, &cause),
                code => self.handle_code(now, partition, code),
            }
        }
    }

    /// `round_trip` is the time to the response's first byte.
    pub fn handle_fetched(&mut self, now: Seconds, fetch: &Fetch, mut response: Response, round_trip: Seconds) {
        if response.error != Code::NONE && !response.error.is_of_session() {
            return self.handle_failure(now, fetch, Failure::Retry(response.error.to_string()));
        }
        let has_batches = response.answers.values().any(|answer| answer.batches.last.is_some());
        let (wait, failures) = (response.throttle.as_secs_f64(), self.broker(fetch.node).failures);
        *self.broker(fetch.node) = Broker { not_before: now + wait, was_empty: !has_batches, ..Broker::default() };
        if wait > 0.0 {
            let before = if let Some(Finding::Throttled { requests, .. }) = self.throttled { requests } else { 0 };
            self.throttled = Some(Finding::Throttled { requests: before + 1, wait });
        }
        if response.error.is_of_session() {
            // The next request says everything, and can go at once. If that fails too, something else is wrong.
            self.broker(fetch.node).failures = failures;
            return self.pause_broker(now, fetch.node);
        } else if self.is_closed || (wait > 0.0 && response.answers.is_empty()) {
            return;
        }
        for ask in &fetch.request.asks {
            let answer = response.answers.remove(&ask.partition);
            if let Some(answer) = answer.as_ref().filter(|answer| answer.tells_ends()) {
                let ends = Ends { high_watermark: answer.high_watermark, last_stable: answer.last_stable };
                self.ends.insert(ask.partition, ends);
            }
            // Records from before a seek would look like a gap that compaction had left.
            let is_current = |it: &Position| it.offset == Some(ask.offset) && it.sought_in < fetch.turn;
            if self.positions.get(&ask.partition).is_some_and(is_current) {
                self.handle_answer(now, fetch, ask, answer, has_batches);
            }
        }
        if has_batches && !self.active(|state, it| state.source(it) == Some(fetch.node) && state.lags(it)).is_empty() {
            self.window.handle_round_trip(now, round_trip);
        }
    }

    /// `answer` is `None` if the partition has no news.
    fn handle_answer(&mut self, now: Seconds, fetch: &Fetch, ask: &Ask, answer: Option<Answer>, has_batches: bool) {
        let partition = ask.partition;
        let is_leader = self.cluster.leader(partition).is_some_and(|it| it.node == fetch.node);
        match answer {
            // A follower may just lag. Only the leader's word on a log counts.
            Some(answer) if !is_leader && (answer.error != Code::NONE || answer.diverges_at.is_some()) => {
                self.position(partition).ban_followers(now);
                self.is_stirred = true;
            }
            Some(Answer { diverges_at: Some(end), .. }) => {
                tracing::warn!(
                    "a new leader has cut {} back to offset {end}, and it had been read to {}. The job's results may count \
                     records that Kafka has lost, and lack those that took their offsets. Was it an unclean election?",
                    self.place(partition),
                    ask.offset
                );
                self.truncate(partition);
            }
            Some(Answer { error: Code::OFFSET_OUT_OF_RANGE, .. }) => self.truncate(partition),
            Some(answer) if answer.error != Code::NONE => self.handle_code(now, partition, answer.error),
            Some(Answer { replica: Some(node), .. }) if node != fetch.node => {
                if self.cluster.address(node).is_some() {
                    self.position(partition).follow(now, node);
                } else {
                    self.position(partition).ban_followers(now);
                    self.cluster.doubt();
                }
                self.is_stirred = true;
            }
            _ => {
                let batches = answer.map(|answer| answer.batches).unwrap_or_default();
                self.handle_batches(now, fetch, ask, batches, has_batches);
            }
        }
    }

    fn handle_batches(&mut self, now: Seconds, fetch: &Fetch, ask: &Ask, batches: Batches, has_batches: bool) {
        let (partition, Batches { data, last, failure }) = (ask.partition, batches);
        let offset = last.map_or(ask.offset, |last| last.end);
        let (is_behind, backoff) = (self.is_behind(partition, offset), self.limits.error_backoff);
        let position = self.position(partition);
        if let Some(last) = last {
            (position.offset, position.last_epoch, position.served_in) = (Some(offset), last.leader_epoch, fetch.turn);
            position.handle_batches(now, &data);
            position.is_caught_up = false;
        } else if is_behind && !has_batches {
            // Nothing whole came, and no other partition took the room. Asking again at once could spin.
            position.not_before = now + backoff;
        }
        let tells_end = !is_behind && !std::mem::replace(&mut position.is_caught_up, true);
        self.queue.push_batches(partition, data);
        if tells_end {
            self.queue.push_event(Delivery::CaughtUp(partition, offset));
        }
        match failure {
            None if last.is_none() && is_behind && !has_batches => {
                self.set_back(
                    now,
                    partition,
                    Kind::Outage,
                    &format!("its broker sends no whole batch at offset {offset}"),
                );
            }
            // Another partition may have taken the room, which says nothing of this one's next batch.
            None if last.is_none() && is_behind => {
                _ = self.position(partition).setback.take_if(|it| it.kind != Kind::Damage)
            }
            None => self.position(partition).setback = None,
            Some(Failure::Unsupported(reason)) => self.give_up(format!("of {}: {reason}", self.place(partition))),
            Some(Failure::Retry(cause)) => {
                self.set_back(now, partition, Kind::Damage, &cause);
                self.position(partition).not_before = now + backoff;
                // The leader's copy may be sound.
                self.position(partition).ban_followers(now);
                self.is_stirred = true;
            }
        }
    }

    fn handle_code(&mut self, now: Seconds, partition: TopicPartition, code: Code) {
        if code == Code::TOPIC_AUTHORIZATION_FAILED {
            let acl = Acl(Operation::Read, Resource::Topic(&self.cluster.topics[partition.topic].name)).to_string();
            self.position(partition).set_back(now, Kind::Forbidden, acl);
        } else {
            self.set_back(now, partition, Kind::Outage, &code.to_string());
        }
        self.position(partition).not_before = now + self.limits.error_backoff;
        // With these two, it is not the metadata that is out of date.
        if ![Code::TOPIC_AUTHORIZATION_FAILED, Code::UNKNOWN_LEADER_EPOCH].contains(&code) {
            self.cluster.doubt();
            self.is_stirred = true;
        }
    }

    /// The request got no response, and its connection is closed.
    pub fn handle_failure(&mut self, now: Seconds, fetch: &Fetch, failure: Failure) {
        let (node, address) = (fetch.node, &fetch.address);
        match failure {
            Failure::Unsupported(reason) => self.give_up(format!("of broker {address}: {reason}")),
            Failure::Retry(cause) => {
                self.pause_broker(now, node);
                self.set_back_broker(
                    now,
                    node,
                    &format!("broker {address}: {}", access::refusal(&cause).unwrap_or(&cause)),
                );
            }
        }
    }

    /// A broker that is frozen keeps its connections, so only the metadata can tell that it has been replaced.
    pub(super) fn handle_silence(&mut self, since: Seconds, node: NodeId) {
        let Some(address) = self.cluster.address(node) else { return };
        self.set_back_broker(since, node, &format!("broker {address} does not answer"));
    }

    /// The first failure is tried again at once, because brokers close the connections that have been idle.
    fn pause_broker(&mut self, now: Seconds, node: NodeId) {
        let failures = self.broker(node).failures;
        let backoff = failures.checked_sub(1).map_or(0.0, |before| self.limits.backoff(before));
        let not_before = self.broker(node).not_before.max(now + backoff);
        *self.broker(node) = Broker { not_before, failures: failures.saturating_add(1), ..Broker::default() };
    }

    fn set_back_broker(&mut self, now: Seconds, node: NodeId, cause: &str) {
        for partition in self.active(|state, partition| state.source(partition) == Some(node)) {
            self.set_back(now, partition, Kind::Outage, cause);
            if self.position(partition).follower().is_some() {
                self.position(partition).ban_followers(now);
            }
            self.cluster.doubt();
            self.is_stirred = true;
        }
    }

    fn set_back(&mut self, now: Seconds, partition: TopicPartition, kind: Kind, cause: &str) {
        let cause = printable(&format!("cannot read {}: {cause}", self.place(partition)));
        self.position(partition).set_back(now, kind, cause);
    }

    /// The log is not the one that was being read. Where to go on is for the stage to say.
    fn truncate(&mut self, partition: TopicPartition) {
        self.position(partition).offset = None;
        self.queue.push_event(Delivery::Truncated);
    }

    /// The partitions that are not paused, and that pass a test.
    fn active(&self, test: impl Fn(&Self, TopicPartition) -> bool) -> Vec<TopicPartition> {
        let active = self.positions.iter().filter(|(_, position)| position.offset.is_some());
        active.map(|(&partition, _)| partition).filter(|&partition| test(self, partition)).collect()
    }

    fn place(&self, partition: TopicPartition) -> String {
        format!("`{}` partition {}", self.cluster.topics[partition.topic].name, partition.partition)
    }

    fn position(&mut self, partition: TopicPartition) -> &mut Position {
        self.positions.get_mut(&partition).expect("only a partition that is being read is looked up")
    }

    pub(super) fn broker(&mut self, node: NodeId) -> &mut Broker {
        self.brokers.entry(node).or_default()
    }
}

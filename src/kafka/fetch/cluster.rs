//! What the fetcher knows of the cluster, and when it asks again.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::kafka::protocol::fetch::Topic;
use crate::kafka::protocol::metadata::{Leader, Metadata};
use crate::kafka::protocol::{Address, Code, NodeId, UNKNOWN};
use crate::model::block::TopicPartition;
use crate::model::time::Seconds;

/// The least time between two requests for metadata, however many errors call for one.
const REFRESH_PAUSE: Seconds = 0.1;

#[derive(Debug)]
pub struct Cluster {
    pub topics: Arc<[Topic]>,
    /// What the last metadata said of each topic.
    errors: Vec<Code>,
    leaders: BTreeMap<TopicPartition, Leader>,
    brokers: BTreeMap<NodeId, Address>,
    bootstrap: Vec<Address>,
    /// The last broker that answered, until it fails to.
    trusted: Option<Address>,
    failures: usize,
    refresh_every: Seconds,
    refreshed_at: Seconds,
    is_stale: bool,
}

impl Cluster {
    pub fn new(topics: &[String], bootstrap: Vec<Address>, refresh_every: Seconds) -> Self {
        Self {
            topics: topics.iter().map(|name| Topic { name: name.clone(), id: 0 }).collect(),
            errors: vec![Code::NONE; topics.len()],
            leaders: BTreeMap::new(),
            brokers: BTreeMap::new(),
            bootstrap,
            trusted: None,
            failures: 0,
            refresh_every,
            refreshed_at: f64::MIN,
            is_stale: true,
        }
    }

    /// `None` unless it has a leader whose address is known.
    pub fn leader(&self, partition: TopicPartition) -> Option<Leader> {
        self.leaders.get(&partition).copied().filter(|leader| self.brokers.contains_key(&leader.node))
    }

    pub fn address(&self, node: NodeId) -> Option<&Address> {
        self.brokers.get(&node)
    }

    pub fn error(&self, topic: usize) -> Code {
        self.errors[topic]
    }

    /// Something has shown that what is known may be out of date.
    pub fn doubt(&mut self) {
        self.is_stale = true;
    }

    pub fn refresh_at(&self) -> Seconds {
        self.refreshed_at + if self.is_stale { REFRESH_PAUSE } else { self.refresh_every }
    }

    /// Whom to ask for metadata. After failures that is each known broker in turn, and then the bootstrap servers again,
    /// because every broker may have moved.
    pub fn begin_refresh(&mut self) -> Address {
        self.is_stale = false;
        let mut all = self.brokers.values().chain(&self.bootstrap).cycle();
        let turn = self.failures % (self.brokers.len() + self.bootstrap.len());
        self.trusted.get_or_insert_with(|| all.nth(turn).expect("there is a bootstrap server").clone()).clone()
    }

    /// The next try is after `backoff`.
    pub fn handle_failure(&mut self, now: Seconds, backoff: impl FnOnce(u32) -> Seconds) {
        let rounds = self.failures / (self.brokers.len() + self.bootstrap.len());
        (self.trusted, self.failures, self.is_stale) = (None, self.failures + 1, true);
        self.refreshed_at = now + backoff(rounds as u32);
    }

    /// Returns the topics that have a new id, and so a new log.
    pub fn handle_metadata(&mut self, now: Seconds, metadata: Metadata) -> Vec<usize> {
        (self.refreshed_at, self.failures) = (now, 0);
        // A broker that has just started may know of none.
        if !metadata.brokers.is_empty() {
            self.brokers = metadata.brokers.into_iter().collect();
        }
        let (mut topics, mut recreated) = (self.topics.to_vec(), Vec::new());
        for found in metadata.topics {
            let Some(topic) = topics.iter().position(|topic| topic.name == found.name) else { continue };
            self.errors[topic] = found.error;
            if found.id != 0 && ![0, found.id].contains(&std::mem::replace(&mut topics[topic].id, found.id)) {
                self.leaders.retain(|partition, _| partition.topic != topic);
                recreated.push(topic);
            }
            for (partition, leader) in found.leaders {
                let known = self.leaders.entry(TopicPartition { topic, partition }).or_insert(leader);
                // Each broker hears of an election in its own time, and this one may lag the last that was asked.
                if leader.epoch >= known.epoch || leader.epoch == UNKNOWN {
                    *known = leader;
                }
            }
        }
        self.topics = topics.into();
        recreated
    }
}

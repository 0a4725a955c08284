//! Fetch sessions (KIP-227). The broker remembers what was asked of each partition, so only changes are sent, and only
//! news comes back.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::fetch::{Ask, Request, Topic};
use crate::model::block::TopicPartition;

/// With fewer partitions, a session would save less than its place in the broker's cache is worth.
const PARTITIONS_MIN: usize = 16;

/// The epoch that asks for a new session, and closes the old one.
const NEW: i32 = 0;

/// The epoch that asks for no session.
const NONE: i32 = -1;

/// One client's session with one broker. It outlasts a connection.
#[derive(Debug, Default)]
pub struct Session {
    /// 0 while there is none.
    id: i32,
    /// `None` if the next request must say everything.
    known: Option<Known>,
}

/// What the broker remembers.
#[derive(Debug)]
struct Known {
    epoch: i32,
    version: i16,
    topics: Arc<[Topic]>,
    asks: BTreeMap<TopicPartition, Ask>,
}

/// What is sent of a request.
#[derive(Debug)]
pub struct Increment {
    pub session_id: i32,
    pub epoch: i32,
    version: i16,
    pub changed: Vec<Ask>,
    pub forgotten: Vec<TopicPartition>,
}

impl Session {
    /// Unless [`Self::end`] follows, the next request says everything again.
    pub(super) fn begin(&mut self, version: i16, request: &Request) -> Increment {
        let session_id = self.id;
        match self.known.take().filter(|known| known.version == version && known.topics == request.topics) {
            Some(Known { epoch, mut asks, .. }) => {
                let changed = request.asks.iter().filter(|&ask| asks.remove(&ask.partition) != Some(*ask));
                let changed = changed.copied().collect();
                Increment { session_id, epoch, version, changed, forgotten: asks.into_keys().collect() }
            }
            None => {
                let epoch = if request.asks.len() >= PARTITIONS_MIN { NEW } else { NONE };
                Increment { session_id, epoch, version, changed: request.asks.clone(), forgotten: Vec::new() }
            }
        }
    }

    /// The broker has answered with no error, and with this id.
    pub(super) fn end(&mut self, id: i32, increment: &Increment, request: &Request) {
        self.id = id;
        self.known = (id != 0).then(|| Known {
            epoch: increment.epoch.checked_add(1).unwrap_or(1),
            version: increment.version,
            topics: Arc::clone(&request.topics),
            asks: request.asks.iter().map(|&ask| (ask.partition, ask)).collect(),
        });
    }
}

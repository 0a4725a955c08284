//! How a stage stands with the cluster, as far as its readiness goes.

use crate::engine::fetcher::Obstacle;
use crate::kafka::Change;

#[derive(Default)]
pub struct Link {
    pub joined: bool,
    /// Whether the last transaction failed.
    pub failing: bool,
}

impl Link {
    /// A failure is forgotten, because an instance that is left with no partition makes no commit that would clear it.
    pub fn after(change: &Change) -> Self {
        Self { joined: matches!(change, Change::Assigned(_)), failing: false }
    }

    pub fn waits_for(&self, obstacle: Option<Obstacle>) -> Option<&'static str> {
        let waits = [
            (!self.joined, "its group to assign the partitions"),
            (self.failing, "a transaction to commit, after one that failed"),
            (obstacle == Some(Obstacle::Acl), "the ACL to read its input"),
            (obstacle == Some(Obstacle::Broker), "a broker to send its input"),
        ];
        waits.into_iter().find_map(|(is_waiting, what)| is_waiting.then_some(what))
    }
}

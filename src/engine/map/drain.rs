//! Where a run that drains stops, and which partitions have yet to get there.

use crate::engine::checkpoint::MapCheckpoint;
use crate::engine::driver::Ends;
use crate::model::block::{Offset, TopicPartition};

#[derive(Debug)]
pub struct Drain {
    ends: Ends,
    /// Those whose commits have not reached their end, or leave a debt before it.
    left: Ends,
}

impl Drain {
    pub fn new(ends: Ends) -> Self {
        Self { left: ends.clone(), ends }
    }

    /// A partition that was added since the start is not read.
    pub fn end(&self, partition: TopicPartition) -> Offset {
        self.ends.get(&partition).copied().unwrap_or(0)
    }

    pub fn left(&self) -> impl Iterator<Item = TopicPartition> {
        self.left.keys().copied()
    }

    /// This instance or another has committed `offset`.
    pub fn handle_committed(&mut self, partition: TopicPartition, offset: Offset, checkpoint: &MapCheckpoint) {
        if checkpoint.owing.map_or(offset, |owing| owing.from) >= self.end(partition) {
            self.left.remove(&partition);
        }
    }
}

//! What has been fetched, and not yet taken by the stage.

use std::collections::VecDeque;

use crate::engine::fetcher::Delivery;
use crate::model::block::{Offset, Records, TopicPartition};
use crate::record::batch::RecordBatch;

/// About the memory of one run, and of one poll. No block is longer than a run, so several workers can share a large response.
const RUN_BYTES: usize = 256 << 10;

#[derive(Debug, Default)]
pub struct Queue {
    deliveries: VecDeque<Delivery<RecordBatch>>,
    pub bytes: usize,
    pub records: u64,
}

impl Queue {
    pub fn is_empty(&self) -> bool {
        self.deliveries.is_empty()
    }

    pub fn push_batches(&mut self, partition: TopicPartition, batches: Vec<RecordBatch>) {
        let mut batches = batches.into_iter().peekable();
        while batches.peek().is_some() {
            let mut run = Records::default();
            while let Some(batch) = batches.next_if(|_| run.bytes() < RUN_BYTES) {
                run.push(batch);
            }
            (self.bytes, self.records) = (self.bytes + run.bytes(), self.records + run.count());
            self.deliveries.push_back(Delivery::Records(partition, run));
        }
    }

    /// Queues anything but records. It takes the place of what it outdates, so a stage that takes nothing gathers nothing.
    pub fn push_event(&mut self, event: Delivery<RecordBatch>) {
        self.deliveries.retain(|queued| match (queued, &event) {
            (Delivery::CaughtUp(old, _), Delivery::CaughtUp(new, _)) => old != new,
            (Delivery::Truncated, Delivery::Truncated) | (Delivery::Trouble(_), Delivery::Trouble(_)) => false,
            _ => true,
        });
        self.deliveries.push_back(event);
    }

    /// The first offset that is queued of a partition.
    pub fn start_of(&self, partition: TopicPartition) -> Option<Offset> {
        self.deliveries.iter().find_map(|delivery| match delivery {
            Delivery::Records(of, run) if *of == partition => Some(run.offsets()?.start),
            _ => None,
        })
    }

    /// Drops what is queued of a partition before `offset`.
    pub fn drop_before(&mut self, partition: TopicPartition, offset: Offset) {
        self.deliveries.retain_mut(|delivery| match delivery {
            Delivery::Records(of, run) if *of == partition => {
                (self.bytes, self.records) = (self.bytes - run.bytes(), self.records - run.count());
                run.take_before(offset);
                (self.bytes, self.records) = (self.bytes + run.bytes(), self.records + run.count());
                run.offsets().is_some()
            }
            Delivery::CaughtUp(of, end) if *of == partition => *end >= offset,
            _ => true,
        });
    }

    pub fn take(&mut self) -> Vec<Delivery<RecordBatch>> {
        let (mut taken, bytes_before) = (Vec::new(), self.bytes);
        while bytes_before - self.bytes < RUN_BYTES
            && let Some(delivery) = self.deliveries.pop_front()
        {
            if let Delivery::Records(_, run) = &delivery {
                (self.bytes, self.records) = (self.bytes - run.bytes(), self.records - run.count());
            }
            taken.push(delivery);
        }
        taken
    }
}

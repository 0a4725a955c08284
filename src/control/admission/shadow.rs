//! A controller whose orders nobody follows. The real job reads everything and falls behind, so the controller is
//! shown an imagined one, which has followed them and works at the measured cost.

use std::collections::BTreeMap;

use super::Costs;
use super::controller::{Controller, InHand};
use super::order::Waiting;
use crate::model::block::{Offset, TopicPartition};
use crate::model::time::Seconds;

#[derive(Debug, Default)]
pub struct Shadow {
    planned_to: BTreeMap<TopicPartition, Offset>,
    /// The offsets that the imagined pool had still to read at `at`.
    in_hand: f64,
    at: Seconds,
}

impl Shadow {
    /// Returns how many more offsets would have been shed. Each partition comes with the first offset under control.
    pub fn step(
        &mut self,
        now: Seconds,
        costs: &Costs,
        controller: &mut Controller,
        partitions: &[(TopicPartition, Waiting<'_>)],
    ) -> u64 {
        self.in_hand = (self.in_hand - (now - self.at) / costs.time_for(1).max(1e-12)).max(0.0);
        self.at = now;
        let from = |partition, first: Offset| self.planned_to.get(&partition).map_or(first, |&to| to.max(first));
        let queues: Vec<_> = partitions
            .iter()
            .map(|&(partition, queue)| Waiting { from: from(partition, queue.from), ..queue })
            .collect();
        let in_hand = InHand { planned: self.in_hand as u64, running: 0 };
        let orders = controller.decide(now, costs, in_hand, &queues).unwrap_or_default();
        let mut shed = 0;
        for ((order, queue), &(partition, _)) in orders.iter().zip(&queues).zip(partitions) {
            let skipped = order.ranges(queue.from).filter(|(_, read)| !read);
            let skipped: Offset = skipped.map(|(offsets, _)| offsets.end - offsets.start).sum();
            let stepped_to = order.steps.last().map_or(queue.from, |step| step.to);
            let to = order.then_up_to.map_or(stepped_to, |to| to.min(queue.arrivals.end()).max(stepped_to));
            self.in_hand += (to - queue.from - skipped) as f64;
            self.planned_to.insert(partition, to);
            shed += skipped.unsigned_abs();
        }
        shed
    }

    pub fn remove(&mut self, partition: TopicPartition) {
        self.planned_to.remove(&partition);
    }
}

//! Watermark alignment: partitions may not run far ahead of one that is working off a backlog.
//!
//! No window closes before the slowest partition has passed it, so reading the others sooner brings no row sooner. It
//! only fills the merge stage with panes, where the records could wait in Kafka.

use std::collections::BTreeMap;

use crate::job::plan::Plan;
use crate::model::block::Offset;
use crate::model::time::{Millis, NEVER, Seconds};
use crate::model::window::Windows;

/// A partition with fewer offsets waiting is not behind, whatever its clock says.
pub const BACKLOG_MIN: Offset = 1_000;

/// A partition that makes no progress for this long holds up no other. Its owner may be waiting for them.
const PATIENCE: Seconds = 15.0;

#[derive(Debug)]
pub struct Alignment {
    windows: Windows,
    budget: usize,
    /// By pane, the memory of the rows that were made for later windows than the slowest partition's.
    ahead: BTreeMap<Millis, usize>,
    bytes: usize,
    /// The slowest watermark, and since when it has been that.
    slowest: (Millis, Option<Seconds>),
    /// Partitions with a watermark past this are paused.
    limit: Option<Millis>,
}

impl Alignment {
    /// `None` where there are no windows, or a controller decides what is read.
    pub fn new(plan: &Plan, drains: bool) -> Option<Self> {
        let reads_in_order = drains || plan.overload.deadline().is_none() || plan.overload.shadow;
        let (windows, budget, ahead) = (plan.windows, plan.runtime.memory.alignment(), BTreeMap::new());
        (reads_in_order && plan.repartition().is_none()).then_some(Self {
            windows,
            budget,
            ahead,
            bytes: 0,
            slowest: (NEVER, None),
            limit: None,
        })
    }

    pub fn handle_rows(&mut self, newest: Millis, bytes: usize) {
        // A pane's index, and its room to grow, take half as much again.
        let bytes = bytes + bytes / 2;
        *self.ahead.entry(self.windows.pane(newest)).or_default() += bytes;
        self.bytes += bytes;
    }

    /// `partitions` has the watermark of every partition of the job, and how many of its offsets are waiting.
    pub fn update(&mut self, now: Seconds, partitions: impl Iterator<Item = (Millis, Offset)>) {
        let Some((watermark, waiting)) = partitions.min_by_key(|&(watermark, waiting)| (watermark, -waiting)) else {
            return;
        };
        if watermark != self.slowest.0 {
            self.slowest = (watermark, None);
        }
        let limit = self.windows.last_end(watermark) + self.windows.lateness;
        while let Some(pane) = self.ahead.first_entry().filter(|pane| *pane.key() <= limit) {
            self.bytes -= pane.remove();
        }
        let is_catching_up = waiting >= BACKLOG_MIN && now - *self.slowest.1.get_or_insert(now) < PATIENCE;
        let allowed = if self.limit.is_some() { self.budget / 2 } else { self.budget };
        self.limit = (is_catching_up && self.bytes > allowed).then_some(limit);
    }

    /// Whether a pause is near, so that it matters how far other instances have got.
    pub fn is_far_ahead(&self) -> bool {
        self.bytes > self.budget / 2
    }

    pub fn pauses(&self, watermark: Millis) -> bool {
        self.limit.is_some_and(|limit| watermark > limit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::config::{self, Isolated, Purpose};

    #[test]
    fn only_a_partition_that_is_catching_up_holds_others_back() {
        let plan = config::parse("window.size = '1s'\naggregate = {}", Purpose::Local, &Isolated).unwrap();
        let mut alignment = Alignment::new(&plan, false).unwrap();
        alignment.handle_rows(60_000, plan.runtime.memory.alignment() + 1);
        let mut pauses = |now, watermark, waiting| {
            alignment.update(now, [(60_000, 0), (watermark, waiting)].into_iter());
            assert!(!alignment.pauses(watermark));
            alignment.pauses(60_000)
        };
        assert!(!pauses(0.0, 1_000, 10));
        assert!(pauses(1.0, 2_000, 5_000) && pauses(10.0, 2_000, 5_000) && !pauses(20.0, 2_000, 5_000));
        assert!(pauses(21.0, 3_000, 5_000) && !pauses(22.0, 59_000, 5_000));
    }
}

//! Which input partition the open windows are waiting for, why, and for how long they have been.

use std::collections::VecDeque;

use super::Watermark;
use super::alignment::BACKLOG_MIN;
use crate::engine::finding::{HoldCause, Holder};
use crate::model::block::{Offset, TopicPartition};
use crate::model::time::{Millis, NEVER, Seconds};
use crate::model::window::Windows;

/// A producer's transactions come and go all the time. One is a cause only if it stays open this long.
const BLOCKED_LONG: Seconds = 2.0;

/// What an instance knows of one of the job's partitions, whoever reads it.
#[derive(Clone, Copy, Debug)]
pub struct Standing {
    pub partition: TopicPartition,
    /// `None` if nobody has committed it.
    pub watermark: Option<Watermark>,
    /// The offsets that have not settled.
    pub waiting: Offset,
    /// Where a producer's open transaction hides the rest of the log, and for how long it has.
    pub blocked: Option<(Offset, Seconds)>,
}

impl Standing {
    pub fn time(&self) -> Millis {
        self.watermark.map_or(NEVER, |watermark| watermark.time)
    }
}

#[derive(Debug, Default)]
pub struct HoldWatch {
    /// The windows that only some partitions have passed: their ends, and when the first partition passed each.
    passed: VecDeque<(Millis, Seconds)>,
}

impl HoldWatch {
    /// `None` if no window with data is open, or every partition is idle.
    pub fn look(&mut self, now: Seconds, windows: Windows, partitions: &[Standing]) -> Option<Holder> {
        let foremost = partitions.iter().map(Standing::time).max()?;
        let busy = partitions.iter().filter(|it| it.watermark.is_none_or(|watermark| !watermark.is_idle));
        let slowest = busy.min_by_key(|it| (it.time(), it.blocked.is_none(), -it.waiting));
        let closed = windows.pane(slowest.map_or(foremost, Standing::time));
        let waited = self.waited(now, closed, windows.pane(foremost));
        let is_open = partitions.iter().filter_map(|it| it.watermark).any(|it| it.last_window_end > closed);
        let blocked = slowest?.blocked.filter(|&(_, seconds)| seconds >= BLOCKED_LONG);
        let slowest = slowest.filter(|_| is_open || blocked.is_some())?;
        let (cause, waited) = match blocked {
            _ if slowest.watermark.is_none() => (HoldCause::NoOwner, waited),
            _ if slowest.waiting >= BACKLOG_MIN => (HoldCause::Backlog(slowest.waiting), waited),
            Some((offset, seconds)) => (HoldCause::OpenTransaction(offset), waited.max(seconds)),
            None => (HoldCause::NoLaterRecord, waited),
        };
        let watermark = Some(slowest.time()).filter(|&time| time != NEVER);
        let behind = watermark.map_or(0, |time| foremost - time);
        Some(Holder { partition: slowest.partition, cause, watermark, behind, waited })
    }

    /// All partitions have passed the windows up to `closed`, and some those up to `passed`.
    fn waited(&mut self, now: Seconds, closed: Millis, passed: Millis) -> Seconds {
        while self.passed.pop_front_if(|&mut (end, _)| end <= closed).is_some() {}
        let waited = self.passed.front().map_or(0.0, |&(_, at)| now - at);
        // The entries thin out as the wait grows, so that a wait of days keeps few of them.
        let is_due = self.passed.back().is_none_or(|&(end, at)| end < passed && now - at >= waited / 100.0);
        if passed > closed && is_due {
            self.passed.push_back((passed, now));
        }
        waited
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WINDOWS: Windows = Windows { size: 1_000, every: 1_000, lateness: 0 };

    fn standing(partition: i32, time: Millis, is_idle: bool) -> Standing {
        let watermark = Watermark { time, last_window_end: time + 500, is_idle, timeline: Default::default() };
        Standing {
            partition: TopicPartition { topic: 0, partition },
            watermark: Some(watermark),
            waiting: 0,
            blocked: None,
        }
    }

    #[test]
    fn the_holder_is_the_slowest_busy_partition_and_not_an_idle_one_that_trails_it() {
        let blame = |slow: Standing| {
            let partitions = [standing(0, 2_500, true), slow, standing(2, 90_500, false)];
            HoldWatch::default().look(0.0, WINDOWS, &partitions).map(|it| (it.partition.partition, it.cause))
        };
        let slow = standing(1, 4_500, false);
        assert_eq!(blame(slow), Some((1, HoldCause::NoLaterRecord)));
        assert_eq!(blame(Standing { waiting: 5_000, ..slow }), Some((1, HoldCause::Backlog(5_000))));
        assert_eq!(blame(Standing { blocked: Some((7, 3.0)), ..slow }), Some((1, HoldCause::OpenTransaction(7))));
        assert_eq!(blame(Standing { watermark: None, ..slow }), Some((1, HoldCause::NoOwner)));
        assert_eq!(HoldWatch::default().look(0.0, WINDOWS, &[standing(0, 2_500, true)]), None);
    }

    #[test]
    fn a_partition_that_moves_with_a_steady_delay_is_waited_for_by_that_delay() {
        let mut watch = HoldWatch::default();
        let waits: Vec<_> =
            (0..5_000).map(|second| watch.waited(second.into(), Millis::from(second) - 600, second.into())).collect();
        assert_eq!(waits[300], 300.0);
        assert!(waits[600..].iter().all(|waited| (590.0..=600.0).contains(waited)) && watch.passed.len() < 400);
        assert_eq!(watch.waited(5_000.0, 5_000, 5_000), 0.0);
    }
}

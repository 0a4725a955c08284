//! The watermark of an idle partition goes on rising, so that a quiet partition holds no window open.
//!
//! Flink leaves idle partitions out of the minimum instead. That would go wrong here after a crash, because the replay
//! could not tell which records had come too late. A watermark is stored in the checkpoint, so it can.

use std::time::Duration;

use super::Watermark;
use crate::model::block::Offset;
use crate::model::time::{Millis, NEVER, Seconds};
use crate::model::window::Windows;

/// An answer from the broker that is older than this proves nothing about the present.
pub const FRESH: Seconds = 2.0;

/// For how long the broker has been saying that a partition's log does not grow.
#[derive(Debug)]
pub struct Quiet {
    since: Seconds,
    asked_at: Seconds,
    end: Offset,
}

impl Quiet {
    pub fn new(now: Seconds, end: Offset) -> Self {
        Self { since: now, asked_at: now, end }
    }

    pub fn handle_record(&mut self, now: Seconds) {
        self.since = now;
    }

    /// `uncommitted` says that records lie past `end`, behind a producer's open transaction.
    pub fn handle_end(&mut self, asked_at: Seconds, end: Offset, uncommitted: bool) {
        // While the broker was away, producers could not write either, so that time does not count as quiet.
        if uncommitted || asked_at - self.asked_at > FRESH {
            self.since = self.since.max(asked_at);
        }
        (self.asked_at, self.end) = (asked_at.max(self.asked_at), end.max(self.end));
    }

    pub fn is_idle(&self, now: Seconds, idle_after: Seconds, settled_to: Offset) -> bool {
        settled_to >= self.end && self.asked_at - self.since >= idle_after && now - self.asked_at <= FRESH
    }
}

/// Event time, as idle partitions see it.
#[derive(Debug)]
pub struct IdleClock {
    windows: Windows,
    idle_after: Seconds,
    /// When the last partition went idle, and the event time that the clock started from then.
    running_from: Option<(Seconds, Millis)>,
}

impl IdleClock {
    pub fn new(windows: Windows, idle_after: Duration) -> Self {
        Self { windows, idle_after: idle_after.as_secs_f64(), running_from: None }
    }

    pub fn idle_after(&self) -> Seconds {
        self.idle_after
    }

    /// How far an idle partition's watermark may go: as far as the slowest busy partition's, or with the clock if all
    /// are idle. `watermarks` has one for every partition of the job, and `None` for one not heard from.
    pub fn time(&mut self, now: Seconds, watermarks: impl Iterator<Item = Option<Watermark>>) -> Millis {
        let unknown = Watermark { time: NEVER, last_window_end: NEVER, is_idle: false };
        let (mut slowest_busy, mut highest, mut last_window_end) = (None::<Millis>, NEVER, NEVER);
        for watermark in watermarks.map(|watermark| watermark.unwrap_or(unknown)) {
            if !watermark.is_idle {
                slowest_busy = Some(slowest_busy.map_or(watermark.time, |slowest| slowest.min(watermark.time)));
            }
            highest = highest.max(watermark.time);
            last_window_end = last_window_end.max(watermark.last_window_end);
        }
        if let Some(time) = slowest_busy {
            self.stop();
            return time;
        }
        // Time runs on from the data. A jump to the wall clock would make the rest of a paused replay late.
        // If every record was shed and then backfilled, no watermark says where the data is, but its last pane does.
        let from = match (highest, last_window_end) {
            (NEVER, NEVER) => return NEVER,
            (NEVER, end) => end - self.windows.size - self.windows.lateness,
            _ => highest,
        };
        let (since, from) = *self.running_from.get_or_insert((now, from));
        highest.max(last_window_end.min(from + ((now - since) * 1e3) as Millis))
    }

    pub fn stop(&mut self) {
        self.running_from = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn clock() -> IdleClock {
        IdleClock::new(Windows { size: 4_000, every: 4_000, lateness: 500 }, Duration::from_secs(5))
    }

    fn idle(time: Millis, last_window_end: Millis) -> Option<Watermark> {
        Some(Watermark { time, last_window_end, is_idle: true })
    }

    #[test]
    fn an_idle_partition_follows_the_slowest_busy_one_and_waits_for_one_not_heard_from() {
        let busy = |time| Some(Watermark { time, last_window_end: 12_000, is_idle: false });
        assert_eq!(clock().time(0.0, [idle(1_000, 4_000), busy(9_000), busy(7_000)].into_iter()), 7_000);
        assert_eq!(clock().time(0.0, [idle(1_000, 4_000), busy(9_000), None].into_iter()), NEVER);
    }

    #[test]
    fn when_all_are_idle_time_runs_on_to_the_end_of_the_last_window_with_data() {
        let mut clock = clock();
        let time = |now| clock.time(now, [idle(1_000, 4_000), idle(5_000, 8_000)].into_iter());
        assert_eq!([10.0, 11.0, 60.0].map(time), [5_000, 6_000, 8_000]);
    }

    #[test]
    fn time_runs_on_from_data_that_only_backfill_has_read() {
        let mut clock = clock();
        let mut time = |now, last_window_end| clock.time(now, [idle(NEVER, last_window_end)].into_iter());
        assert_eq!([time(0.0, NEVER), time(1.0, NEVER)], [NEVER; 2]);
        assert_eq!([2.0, 3.0, 60.0].map(|now| time(now, 100_000)), [95_500, 96_500, 100_000]);
    }

    #[test]
    fn only_time_that_the_broker_vouches_for_counts_as_quiet() {
        let after = |polls: &[(Seconds, bool)]| {
            let mut quiet = Quiet::new(0.0, 10);
            polls.iter().for_each(|&(asked_at, uncommitted)| quiet.handle_end(asked_at, 10, uncommitted));
            quiet
        };
        let steady = after(&[(2.0, false), (4.0, false)]);
        assert!(steady.is_idle(4.0, 3.0, 10));
        assert!(!steady.is_idle(4.0, 3.0, 9), "a record has not settled");
        assert!(!steady.is_idle(7.0, 3.0, 10), "the broker has stopped answering");
        assert!(!after(&[(4.0, false)]).is_idle(4.0, 3.0, 10), "the broker was away");
        assert!(!after(&[(2.0, true), (4.0, false)]).is_idle(4.0, 3.0, 10), "a transaction was open");
    }
}

//! Idle partitions go on promising, so that a quiet partition holds no window open.
//!
//! Leaving them out of the frontier would do the same until a crash: the replay could not tell which records had
//! come too late. A watermark is stored, so it can.

use crate::engine::checkpoint::MapCheckpoint;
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
        // Producers could not write either while the broker was away, so that time was no quiet.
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
#[derive(Debug, Default)]
pub struct IdleClock {
    /// When the last partition went idle, and the highest watermark then.
    running_from: Option<(Seconds, Millis)>,
}

impl IdleClock {
    /// What an idle partition may watermark, given the state of every partition of the job; `None` for one not heard from.
    pub fn watermark<'a>(
        &mut self,
        now: Seconds,
        windows: Windows,
        sources: impl Iterator<Item = Option<&'a MapCheckpoint>>,
    ) -> Millis {
        let (mut slowest_busy, mut highest, mut last_window_end) = (None::<Millis>, NEVER, NEVER);
        for state in sources {
            let watermark = state.map_or(NEVER, |state| state.promise);
            if !state.is_some_and(|state| state.idle) {
                slowest_busy = Some(slowest_busy.map_or(watermark, |slowest| slowest.min(watermark)));
            }
            highest = highest.max(watermark);
            last_window_end = last_window_end.max(state.map_or(NEVER, |state| state.last_window_end));
        }
        if let Some(watermark) = slowest_busy {
            self.stop();
            return watermark;
        }
        // Time runs on from the data and never jumps to the wall clock, which would make a paused replay late.
        // If every record was shed and then backfilled, no watermark says where the data is, but its last pane does.
        let from = match (highest, last_window_end) {
            (NEVER, NEVER) => return NEVER,
            (NEVER, end) => end - windows.size - windows.lateness,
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

    #[test]
    fn time_runs_on_from_data_that_only_backfill_has_read() {
        let (mut clock, windows) = (IdleClock::default(), Windows { size: 4_000, every: 4_000, lateness: 500 });
        let mut watermark = |now, last_window_end| {
            let state = MapCheckpoint { idle: true, last_window_end, ..MapCheckpoint::new(NEVER, 1) };
            clock.watermark(now, windows, [Some(&state)].into_iter())
        };
        assert_eq!([watermark(0.0, NEVER), watermark(1.0, NEVER)], [NEVER; 2]);
        assert_eq!([2.0, 3.0, 60.0].map(|now| watermark(now, 100_000)), [95_500, 96_500, 100_000]);
    }
}

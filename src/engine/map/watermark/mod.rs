//! Watermarks: for each input partition, the event time before which it adds nothing more.
//!
//! A window closes once the watermark of every input partition has passed its end. Three things bear on a watermark:
//! its own records move it, [`idle`] moves it when there are none, and [`alignment`] keeps it near the slowest.

mod alignment;
mod idle;

pub use alignment::Alignment;
pub use idle::{FRESH, IdleClock, Quiet};

use crate::engine::checkpoint::MapCheckpoint;
use crate::model::time::Millis;
use crate::model::window::Windows;

/// One input partition's event time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Watermark {
    /// The partition adds nothing more to windows that end at or before this. It never falls.
    pub time: Millis,
    /// The end of the last window that the partition has rows in. Idleness moves no watermark past all of these.
    pub last_window_end: Millis,
    pub is_idle: bool,
}

impl Watermark {
    pub fn of(checkpoint: &MapCheckpoint) -> Self {
        Self { time: checkpoint.promise, last_window_end: checkpoint.last_window_end, is_idle: checkpoint.idle }
    }

    pub fn advance_to(&mut self, time: Millis) {
        self.time = self.time.max(time);
    }

    /// A block has settled, and its newest event time was `newest`.
    ///
    /// Only settled blocks move a watermark. If a delayed block did, its window could close while it was still queued,
    /// and we would have made our own records late.
    pub fn handle_settled(&mut self, windows: Windows, newest: Millis) {
        self.advance_to(newest - windows.lateness);
    }

    /// The partition has made rows for the pane that starts at `pane`.
    pub fn handle_rows(&mut self, windows: Windows, pane: Millis) {
        self.last_window_end = self.last_window_end.max(windows.last_end(pane));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::time::NEVER;

    #[test]
    fn a_watermark_trails_the_newest_record_by_the_lateness_and_never_falls() {
        let windows = Windows { size: 10_000, every: 5_000, lateness: 300 };
        let mut watermark = Watermark::of(&MapCheckpoint::new(NEVER, 1));
        for newest in [7_000, 4_000] {
            watermark.handle_settled(windows, newest);
            watermark.handle_rows(windows, windows.pane(newest));
            assert_eq!((watermark.time, watermark.last_window_end), (6_700, 15_000));
        }
    }
}

//! Watermarks: for each input partition, the event time before which it adds nothing more.
//!
//! A window closes once the watermark of every input partition has passed its end. Three things bear on a watermark:
//! its own records move it, [`idle`] moves it when they do not, and [`alignment`] keeps it near the slowest.
//! [`hold`] names the partition that windows are waiting for.

mod alignment;
mod hold;
mod idle;
mod quiet;

pub use alignment::Alignment;
pub use hold::{HoldWatch, Standing};
pub use idle::{IdleClock, overdue_stop};
pub use quiet::{FRESH, Quiet};

use crate::engine::checkpoint::MapCheckpoint;
use crate::model::time::{Millis, NEVER};
use crate::model::timeline::{Dated, Push, Timeline};
use crate::model::window::Windows;

/// A partition that was pushed ahead of its records gets its time back, if they trail by no more than this.
///
/// A producer with a steady delay of a few seconds may pause once. If its late records left the partition idle, they
/// would all be late from then on.
const REJOIN_WITHIN: Millis = 60_000;

/// One input partition's event time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Watermark {
    /// The partition adds nothing more to windows that end at or before this. It never falls.
    pub time: Millis,
    /// The watermark at which all rows that the partition has caused are final. Idleness moves no watermark past all of these.
    pub last_window_end: Millis,
    /// Whether it follows the other partitions, by `idle_after` or by `max_wait`.
    pub is_idle: bool,
    pub timeline: Timeline,
}

impl Watermark {
    pub fn of(checkpoint: &MapCheckpoint) -> Self {
        let &MapCheckpoint { promise: time, last_window_end, idle: is_idle, timeline, .. } = checkpoint;
        Self { time, last_window_end, is_idle, timeline }
    }

    /// How far the partition's own records have got, if it has had any.
    pub fn newest(&self, windows: Windows) -> Option<Millis> {
        // A checkpoint of version 4 has only the watermark to tell.
        let implied = (self.time != NEVER && self.timeline.pushed_by.is_none()).then(|| self.time + windows.lateness);
        self.timeline.newest.map(|newest| newest.time).or(implied)
    }

    pub fn push_to(&mut self, time: Millis, cause: Push) {
        if time > self.time {
            (self.time, self.timeline.pushed_by) = (time, Some(cause));
        }
    }

    /// Takes note of a block's newest record. Returns whether it shows that the partition's records, even if they are
    /// late, are about to catch up with the watermark.
    pub fn handle_newest(&mut self, record: Dated) -> bool {
        let is_newer = self.timeline.newest.is_none_or(|newest| record.time > newest.time);
        if is_newer {
            self.timeline.newest = Some(record);
        }
        is_newer && record.time + REJOIN_WITHIN >= self.time
    }

    /// A block has settled, and its newest event time was `newest`.
    ///
    /// Only settled blocks move a watermark. If a delayed block did, its window could close while it was still queued,
    /// and we would have made our own records late.
    pub fn handle_settled(&mut self, windows: Windows, newest: Millis) {
        self.time = self.time.max(newest - windows.lateness);
    }

    /// The partition has made rows for windows up to that which ends at `end`.
    pub fn handle_rows(&mut self, end: Millis) {
        self.last_window_end = self.last_window_end.max(end);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_watermark_trails_the_newest_record_by_the_lateness_and_never_falls() {
        let windows = Windows { size: 10_000, every: 5_000, lateness: 300 };
        let mut watermark = Watermark::of(&MapCheckpoint::new(NEVER, 1));
        for newest in [7_000, 4_000] {
            watermark.handle_settled(windows, newest);
            watermark.handle_rows(windows.last_end(newest));
            assert_eq!((watermark.time, watermark.last_window_end), (6_700, 15_000));
        }
    }
}

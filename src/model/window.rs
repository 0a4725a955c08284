//! Window arithmetic. A pane is one hop long, and a window is the `size / every` panes before its end.

use crate::model::time::{Millis, NEVER};

/// The shape of a job's windows. `every` divides `size`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Windows {
    pub size: Millis,
    pub every: Millis,
    pub lateness: Millis,
}

impl Windows {
    /// Of a job that repartitions. Its records have no event time, so none falls in these.
    pub const NONE: Self = Self { size: 1, every: 1, lateness: 0 };

    /// The start of the pane that holds `time`. For a watermark, that is the end of the last window it closes.
    pub fn pane(&self, time: Millis) -> Millis {
        if time == NEVER { NEVER } else { time - time.rem_euclid(self.every) }
    }

    /// The end of the first window that holds `time`.
    pub fn first_end(&self, time: Millis) -> Millis {
        self.pane(time) + self.every
    }

    /// The end of the last window that holds `time`.
    pub fn last_end(&self, time: Millis) -> Millis {
        self.pane(time) + self.size
    }

    /// Whether a record at `time` comes too late for a partition at `watermark`.
    pub fn is_late(&self, time: Millis, watermark: Millis) -> bool {
        self.first_end(time) <= watermark
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOPPING: Windows = Windows { size: 10, every: 5, lateness: 0 };

    #[test]
    fn panes_align_to_the_epoch_on_both_sides_of_it() {
        assert_eq!([-6, -5, -1, 0, 4, 5].map(|time| HOPPING.pane(time)), [-10, -5, -5, 0, 0, 5]);
    }

    #[test]
    fn a_record_is_late_once_its_first_window_has_closed() {
        assert!(!HOPPING.is_late(6, 9));
        assert!(HOPPING.is_late(6, 10));
        assert_eq!(HOPPING.last_end(6), 15);
        assert!(!HOPPING.is_late(-1_000, NEVER));
    }
}

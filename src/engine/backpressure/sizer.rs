//! The size of the window under a latency target: it shrinks until partials wait for only a part of the target.
//!
//! As in CoDel (Nichols and Jacobson, 2012), only a queue that *stands* counts. One that forms while rows are written, and
//! is gone before the next are due, delays no row. Holding back for it would only shed input.

use crate::model::time::Seconds;

/// Of the window, at each look: while no queue has stood of late, and while one has.
const GROWTH: [f64; 2] = [1.25, 1.01];

/// Of the window, at a look that finds a queue while one has stood of late. Otherwise the lulls between waves would let it
/// grow until the next one stands, which is too late for some rows.
const EASING: f64 = 0.98;

/// A queue stands if it lasts for a hop of the windows, or for this long. It is forgotten once the window has been mostly empty for ten times as long.
const PATIENCE_MAX: Seconds = 10.0;
const MEMORY: f64 = 10.0;

/// The share of the target that partials may wait.
const WAIT_SHARE: f64 = 0.2;

/// What one look at the merge stage has shown.
#[derive(Clone, Copy, Debug)]
pub struct Look {
    pub at: Seconds,
    /// From the commit of some partials until now, and the part of that which was a queue.
    pub age: Seconds,
    pub wait: Seconds,
    pub unmerged: usize,
}

#[derive(Debug)]
pub struct Sizer {
    wait_allowed: Seconds,
    patience: Seconds,
    /// Since when every wait has been too long.
    queued_since: Option<Seconds>,
    /// When a queue was last found standing, or kept from that by the window.
    stood_at: Seconds,
    /// How long a standing queue has been delaying rows of late.
    pub delay: Seconds,
}

impl Sizer {
    pub fn new(target: Seconds, hop: Seconds) -> Self {
        let patience = hop.min(PATIENCE_MAX).max(target / 2.0);
        Self {
            wait_allowed: WAIT_SHARE * target,
            patience,
            queued_since: None,
            stood_at: f64::NEG_INFINITY,
            delay: 0.0,
        }
    }

    pub fn resize(&mut self, window: usize, Look { at, age, wait, unmerged }: Look) -> usize {
        self.queued_since = (wait > self.wait_allowed).then(|| self.queued_since.unwrap_or(at));
        let stands = self.queued_since.take_if(|since| at - *since >= self.patience).is_some();
        let has_stood = stands || at - self.stood_at < MEMORY * self.patience;
        if stands || (has_stood && unmerged >= window / 2) {
            self.stood_at = at;
        }
        // The record that closes a window may wait as long again to be read. It falls slowly, because it comes in waves.
        self.delay = if has_stood { (2.0 * age).max(0.95 * self.delay) } else { 0.0 };
        if stands {
            (window.min(unmerged) as f64 * self.wait_allowed / wait) as usize
        } else if has_stood && wait > self.wait_allowed {
            (window as f64 * EASING) as usize
        } else if wait < self.wait_allowed / 2.0 {
            (window as f64 * GROWTH[usize::from(has_stood)]) as usize
        } else {
            window
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The window and the delay after 5 s with a 1 s target and 1 s hops, given the wait at each tenth of a second.
    fn after(wait: impl Fn(i32) -> Seconds) -> (usize, Seconds) {
        let (mut sizer, mut window) = (Sizer::new(1.0, 1.0), 8_000);
        for tenth in 0..50 {
            let look = Look { at: f64::from(tenth) / 10.0, age: wait(tenth) + 0.1, wait: wait(tenth), unmerged: 8_000 };
            window = sizer.resize(window, look).min(8_000);
        }
        (window, sizer.delay)
    }

    #[test]
    fn a_queue_that_empties_in_every_hop_changes_nothing_and_one_that_stands_shrinks_the_window() {
        assert_eq!(
            after(|tenth| [0.0, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.6, 0.4, 0.3][tenth as usize % 10]),
            (8_000, 0.0)
        );
        assert_eq!(after(|tenth| if tenth < 11 { 0.4 } else { 0.15 }).0, 4_000);
        assert_eq!(after(|tenth| if tenth < 11 || tenth == 20 { 0.4 } else { 0.15 }).0, 3_920);
        assert!(matches!(after(|_| 0.4), (..500, 1.0)));
    }
}

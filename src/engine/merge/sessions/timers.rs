//! Which groups may have a session that ends at which time.
//!
//! Each fragment sets a timer, which is stale if its session goes on. Past a budget the latest are dropped, and are found
//! again by reading all sessions once the watermark gets to them.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::model::time::{Millis, NEVER};
use crate::state::spill::{Pool, Reservation};

/// What one takes in a tree.
const TIMER_BYTES: usize = 28;

/// All merge partitions together get this fraction of `state_memory`, for each of their two sets.
const SHARE: usize = 16;

#[derive(Debug)]
pub struct Timers {
    /// Each is an end, and the hash of a route.
    set: BTreeSet<(Millis, u64)>,
    /// It has a timer for every session that ends after the first of these, and before the second.
    floor: Millis,
    horizon: Millis,
    /// The sessions that end by this are being written, so their timers are kept whatever the budget.
    needed_to: Millis,
    most: usize,
    reservation: Reservation,
}

impl Timers {
    /// Unless it `is_complete`, it takes no timers until it is first needed.
    pub fn new(pool: &Pool, merge_partitions: i32, is_complete: bool) -> Self {
        let most = (pool.limit() / SHARE / TIMER_BYTES / merge_partitions as usize).max(2);
        let horizon = if is_complete { Millis::MAX } else { NEVER };
        Self { set: BTreeSet::new(), floor: NEVER, horizon, needed_to: NEVER, most, reservation: pool.reserve() }
    }

    #[inline]
    pub fn set(&mut self, end: Millis, hash: u64) {
        if self.floor < end && end < self.horizon {
            self.set.insert((end, hash));
        }
    }

    /// Keeps to the budget, but for the timers of the first end.
    pub fn fit(&mut self) {
        let kept_to = self.set.first().map_or(NEVER, |first| first.0).max(self.needed_to);
        while let Some(&(end, _)) = self.set.last().filter(|last| self.set.len() > self.most && last.0 > kept_to) {
            self.set.split_off(&(end, 0));
            self.horizon = end;
        }
        self.reservation.resize(TIMER_BYTES * self.set.len());
    }

    pub fn drop_to(&mut self, end: Millis) {
        self.set = self.set.split_off(&(end + 1, 0));
    }

    /// Whether it knows of all sessions that end after the start of a range, and by its end. If a transaction is aborted,
    /// the next asks again for those that it had passed.
    pub fn knows(&self, ends: Range<Millis>) -> bool {
        self.floor <= ends.start && ends.end <= self.known_to()
    }

    pub fn known_to(&self) -> Millis {
        self.horizon.saturating_sub(1)
    }

    /// Forgets all, so that the sessions that end after `floor` can set them.
    pub fn clear(&mut self, floor: Millis) {
        self.set.clear();
        (self.floor, self.horizon) = (floor, Millis::MAX);
    }

    pub fn keep_to(&mut self, end: Millis) {
        self.needed_to = end;
    }

    /// The routes that may have a session which ends after the start of a range, and by its end.
    pub fn due(&self, ends: &Range<Millis>) -> impl Iterator<Item = u64> {
        self.set.range((ends.start + 1, 0)..=(ends.end, u64::MAX)).map(|&(_, hash)| hash)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::spill::testing::pool_on_disk;

    #[test]
    fn past_the_budget_the_latest_go_and_it_says_how_far_it_knows() {
        let mut timers = Timers::new(&pool_on_disk(4 * SHARE * TIMER_BYTES).1, 1, true);
        let mut set = |ends: &[Millis]| {
            ends.iter().zip(0..).for_each(|(&end, hash)| timers.set(end, hash));
            timers.fit();
            (timers.known_to(), timers.due(&(0..100)).count())
        };
        assert_eq!(set(&[30, 10, 20, 40, 40, 50]), (39, 3));
        assert_eq!(set(&[45, 35]), (39, 4));
        assert_eq!(set(&[5; 6]), (9, 6));
    }
}

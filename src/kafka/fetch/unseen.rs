//! What librdkafka's queue holds, as far as that can be told without taking from it.
//!
//! librdkafka stops fetching at a count of records, or of the bytes of their values. It counts neither keys nor headers,
//! so behind a slow worker it would queue gigabytes of records that are mostly headers. Having it stop at one record
//! would bound that, but costs a sixth of the throughput, because it then pauses after every response.

use std::collections::VecDeque;

/// A queue that has taken this many responses to fill may be one of large records, whatever those at its head are.
const ARRIVALS_MAX: usize = 8;

/// An arrival is *thin* if records like the last ones would make it a small part of a response. Then either the log has
/// ended, and taking them does no harm, or they are far larger. So fewer of these are left unseen.
const THIN_ARRIVALS_MAX: usize = 1;

#[derive(Debug)]
pub struct Unseen {
    /// How many records came each time that the queue was seen to have grown, the oldest first.
    arrivals: VecDeque<usize>,
    count: usize,
    /// The memory that a record took, on average, in the last that were taken.
    pub record_bytes: usize,
    /// The average size of a key and headers, in the last records that were taken.
    pub uncounted: usize,
    uncounted_max: usize,
}

impl Unseen {
    /// `record_bytes` is a first guess.
    pub fn new(record_bytes: usize, uncounted_max: usize) -> Self {
        Self { arrivals: VecDeque::new(), count: 0, record_bytes, uncounted: 0, uncounted_max }
    }

    pub fn handle_taken(&mut self, mut count: usize) {
        while count > 0
            && let Some(first) = self.arrivals.front_mut()
        {
            let taken = count.min(*first);
            (*first, count, self.count) = (*first - taken, count - taken, self.count - taken);
            self.arrivals.pop_front_if(|left| *left == 0);
        }
    }

    /// Whether a queue that now has this `length` may be over its share of memory.
    pub fn is_overfull(&mut self, length: usize) -> bool {
        if length > self.count {
            self.arrivals.push_back(length - self.count);
            self.count = length;
        }
        // A seek or a pause purges the queue.
        self.handle_taken(self.count - length);
        // The first may be what is left of a larger one.
        let thin = self.arrivals.iter().skip(1).filter(|&&count| count * self.record_bytes < self.uncounted_max / 16);
        self.arrivals.len() > ARRIVALS_MAX
            || thin.count() > THIN_ARRIVALS_MAX
            || length * self.uncounted > self.uncounted_max
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_small_records_are_left_queued_but_not_large_ones_nor_those_that_come_a_few_at_a_time() {
        let mut unseen = Unseen { uncounted: 20, ..Unseen::new(1 << 20, 1 << 20) };
        assert!(!unseen.is_overfull(9_000) && !unseen.is_overfull(20_000));
        // Each record that is taken makes room for one more, of which nothing is known.
        let replace = |_: &usize| {
            unseen.handle_taken(1);
            unseen.is_overfull(20_000)
        };
        assert_eq!((1..100).find(replace), Some(7));
        assert!(!unseen.is_overfull(0));
        unseen.uncounted = 200_000;
        assert_eq!([5, 6].map(|length| unseen.is_overfull(length)), [false, true]);
    }

    #[test]
    fn a_few_records_at_a_time_after_small_ones_are_soon_looked_at() {
        let looks = |lengths: [usize; 4]| {
            let mut unseen = Unseen::new(500, 1 << 20);
            lengths.map(|length| unseen.is_overfull(length))
        };
        assert_eq!(looks([4_000, 4_008, 4_048, 4_088]), [false, false, true, true]);
        assert_eq!(looks([8, 1_000, 1_008, 3_000]), [false; 4]);
    }
}

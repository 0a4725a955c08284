//! When each offset of a partition arrived in Kafka.
//!
//! The log's end offset is polled, and an offset's arrival time is that of the last poll that did not show it yet.

use std::collections::VecDeque;

use crate::model::block::Offset;
use crate::model::time::Seconds;

const SAMPLES_MAX: usize = 2_048;

/// The last offsets of a log, enough for a record and a transaction marker, are never shed. If the input stops
/// there, that record still tells which windows the shed range can touch.
const TAIL: Offset = 2;

#[derive(Debug)]
pub struct ArrivalTimes {
    /// Never empty. The offsets before `end`, back to the end of the block before, arrived at `at`.
    blocks: VecDeque<Arrival>,
    sampled_at: Seconds,
}

#[derive(Clone, Copy, Debug)]
struct Arrival {
    end: Offset,
    at: Seconds,
}

impl ArrivalTimes {
    pub fn new(now: Seconds, end: Offset) -> Self {
        Self { blocks: [Arrival { end, at: now }].into(), sampled_at: now }
    }

    pub fn end(&self) -> Offset {
        self.blocks.back().map_or(0, |block| block.end)
    }

    pub fn sheddable_end(&self) -> Offset {
        self.end() - TAIL
    }

    pub fn observe(&mut self, asked_at: Seconds, end: Offset) {
        if end > self.end() {
            self.blocks.push_back(Arrival { end, at: self.sampled_at });
        }
        self.sampled_at = self.sampled_at.max(asked_at);
        if self.blocks.len() > SAMPLES_MAX {
            self.coarsen();
        }
    }

    /// The log is known, with no poll, not to have grown `until` some time after the last.
    pub fn vouch(&mut self, until: impl Fn(Seconds) -> Seconds) {
        self.sampled_at = self.sampled_at.max(until(self.sampled_at));
    }

    /// Joins the older half in pairs, so that endless lag takes bounded memory. Ages only ever round up.
    fn coarsen(&mut self) {
        let older: Vec<Arrival> = self.blocks.drain(..SAMPLES_MAX / 2).collect();
        for [first, second] in older.as_chunks().0.iter().rev() {
            self.blocks.push_front(Arrival { end: second.end, at: first.at });
        }
    }

    pub fn of(&self, offset: Offset) -> Seconds {
        let index = self.blocks.partition_point(|block| block.end <= offset);
        self.blocks.get(index).map_or(self.sampled_at, |block| block.at)
    }

    /// The end of the offsets known to have arrived before `time`.
    pub fn before(&self, time: Seconds) -> Offset {
        let count = self.blocks.partition_point(|block| block.at < time);
        count.checked_sub(1).map_or(0, |last| self.blocks[last].end)
    }

    pub fn forget_before(&mut self, offset: Offset) {
        while self.blocks.len() > 1 && self.blocks[0].end <= offset {
            self.blocks.pop_front();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_offset_arrives_at_the_last_sample_without_it() {
        let mut arrivals = ArrivalTimes::new(0.0, 10);
        arrivals.observe(1.0, 10);
        arrivals.observe(2.0, 30);
        arrivals.observe(3.0, 40);
        assert_eq!([9, 10, 29, 30, 40].map(|offset| arrivals.of(offset)), [0.0, 1.0, 1.0, 2.0, 3.0]);
        assert_eq!([0.0, 1.0, 1.5, 9.0].map(|time| arrivals.before(time)), [0, 10, 30, 40]);
    }

    #[test]
    fn endless_lag_takes_bounded_memory_and_understates_no_age() {
        let mut arrivals = ArrivalTimes::new(0.0, 0);
        (1..100_000).for_each(|sample| arrivals.observe(sample as f64, sample));
        assert!(arrivals.blocks.len() <= SAMPLES_MAX);
        assert!((0..99_999).all(|offset| arrivals.of(offset) <= offset as f64));
        assert_eq!(arrivals.of(99_990), 99_990.0);
    }
}

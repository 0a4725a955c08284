//! A log that stores no records. Each is a function of its partition and offset, and is made when it is read.
//!
//! So a burst of any size takes no memory, and writing it takes none of the CPU that the job is short of. All
//! partitions grow alike.

use std::io::Write;
use std::ops::Range;
use std::sync::LazyLock;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::lab::load::Logs;
use crate::model::block::{Line, Offset, Records};
use crate::model::time::Millis;

pub const PARTITIONS: i32 = 4;

const DECK_SIZE: usize = 4_096;

/// The records that all are drawn from, each cut off before its time.
static DECK: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| {
    let mut logs = Logs::new(0, 10_000, 0.0).expect("the hosts are a valid distribution");
    let mut card = || logs.next(0).1.strip_suffix(b"0}").expect("a record ends with its time").to_vec();
    (0..DECK_SIZE).map(|_| card()).collect()
});

/// A time of even growth.
#[derive(Clone, Copy, Debug)]
struct Phase {
    start: Millis,
    first: Offset,
    /// Offsets a second in each partition.
    rate: i64,
}

#[derive(Clone, Debug)]
pub struct Log {
    phases: Vec<Phase>,
    /// The records before this time have been seen, and can change no more.
    grown_to: Millis,
    closes_at: Millis,
}

fn partition_rate(rate: f64) -> i64 {
    (rate / f64::from(PARTITIONS)).max(1.0) as i64
}

impl Log {
    /// One that grows by `rate` records a second.
    pub fn new(start: Millis, rate: f64) -> Self {
        let phases = vec![Phase { start, first: 0, rate: partition_rate(rate) }];
        Self { phases, grown_to: start, closes_at: Millis::MAX }
    }

    pub fn close_at(&mut self, time: Millis) {
        self.closes_at = time;
    }

    pub fn is_closed(&self) -> bool {
        self.grown_to >= self.closes_at
    }

    /// Where each partition ends at `now`.
    pub fn grow_to(&mut self, now: Millis) -> Offset {
        self.grown_to = self.grown_to.max(now);
        self.offset_at(self.grown_to)
    }

    pub fn closes_at(&self) -> Millis {
        self.closes_at
    }

    /// How many records have been seen.
    pub fn records(&self) -> u64 {
        (self.offset_at(self.grown_to) * Offset::from(PARTITIONS)).unsigned_abs()
    }

    /// Whether no burst is under way or planned, and the log is open.
    pub fn is_calm(&self) -> bool {
        self.last().start <= self.grown_to && !self.is_closed()
    }

    fn last(&self) -> Phase {
        self.phases[self.phases.len() - 1]
    }

    /// Makes a calm log grow by `rate` for a time, from `after` its present. Returns whether it was calm.
    pub fn burst(&mut self, after: Millis, length: Millis, rate: f64) -> bool {
        let (is_calm, start) = (self.is_calm(), self.grown_to + after);
        if is_calm {
            for (start, rate) in [(start, partition_rate(rate)), (start + length, self.last().rate)] {
                self.phases.push(Phase { start, first: self.offset_at(start), rate });
            }
        }
        is_calm
    }

    /// The first offset whose time is `time` or later.
    fn offset_at(&self, time: Millis) -> Offset {
        let time = time.min(self.closes_at);
        let phase = self.phases[..self.phases.partition_point(|phase| phase.start <= time)].last();
        phase.map_or(0, |it| it.first + ((time - it.start) * it.rate + 999) / 1_000)
    }

    fn time_of(&self, offset: Offset) -> Millis {
        let phase = self.phases[self.phases.partition_point(|phase| phase.first <= offset) - 1];
        phase.start + (offset - phase.first) * 1_000 / phase.rate
    }

    pub fn read(&self, partition: i32, offsets: Range<Offset>) -> Records<Line> {
        let mut records = Records::with_capacity(offsets.clone().count());
        let (mut timestamp, mut stamp, mut stamped_to) = (0, Vec::new(), offsets.start);
        for offset in offsets {
            if offset >= stamped_to {
                timestamp = self.time_of(offset);
                stamped_to = self.offset_at(timestamp + 1);
                stamp.clear();
                write!(stamp, "{timestamp}}}").expect("plain data can be written to memory");
            }
            let value = [&DECK[card(partition, offset)][..], &stamp].concat();
            records.push(Line { offset, timestamp, value, dropped: 0 });
        }
        records
    }

    /// Each different record of these times, with a time of 0, and how often it comes.
    pub fn census(&self, times: &Range<Millis>) -> impl Iterator<Item = (Vec<u8>, u64)> {
        let (offsets, mut counts) = (self.offset_at(times.start)..self.offset_at(times.end), vec![0; DECK_SIZE]);
        for partition in 0..PARTITIONS {
            offsets.clone().for_each(|offset| counts[card(partition, offset)] += 1);
        }
        DECK.iter().map(|card| [card, &b"0}"[..]].concat()).zip(counts).filter(|&(_, count)| count > 0)
    }
}

fn card(partition: i32, offset: Offset) -> usize {
    xxh3_64_with_seed(&offset.to_le_bytes(), partition as u64) as usize % DECK_SIZE
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_census_agrees_with_reading_every_record_through_a_burst_and_the_close() {
        let mut log = Log::new(1_000, 444.0);
        assert!(log.burst(300, 250, 50_000.0) && !log.burst(0, 1, 1.0));
        log.close_at(2_500);
        let end = log.grow_to(9_000);
        assert_eq!(end, 34 + 3_125 + 106);
        let records: Vec<_> = (0..PARTITIONS).flat_map(|it| log.read(it, 0..end).as_slice().to_vec()).collect();
        for times in [0..1_301, 1_301..1_550, 1_550..9_000] {
            let timeless =
                |it: &Line| String::from_utf8_lossy(&it.value).replace(&format!(":{}}}", it.timestamp), ":0}");
            let mut read: Vec<_> = records.iter().filter(|it| times.contains(&it.timestamp)).map(timeless).collect();
            let copies = |(value, count)| vec![String::from_utf8(value).unwrap(); count as usize];
            let mut counted: Vec<_> = log.census(&times).flat_map(copies).collect();
            read.sort();
            counted.sort();
            assert!(!read.is_empty() && read == counted, "{times:?}");
        }
    }

    #[test]
    fn a_clock_that_steps_back_changes_no_record() {
        let mut log = Log::new(0, 4_000.0);
        assert_eq!([500, 100].map(|now| log.grow_to(now)), [500, 500]);
        assert!(log.burst(0, 100, 40_000.0));
        assert_eq!([499, 500, 510].map(|offset| log.time_of(offset)), [499, 500, 501]);
    }
}

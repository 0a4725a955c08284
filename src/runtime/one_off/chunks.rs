//! The logs cut into chunks of equal width, in random order. Its memory follows what has been drawn, and not the logs' size.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashMap;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use crate::model::block::{Offset, TopicPartition};

pub type Chunk = (TopicPartition, Range<Offset>);

pub struct Chunks {
    /// By the number of their first chunk.
    logs: BTreeMap<u64, Chunk>,
    width: u64,
    /// The places of a shuffle that are still to be drawn from. Each holds its own number, unless it is in `swapped`.
    left: u64,
    swapped: HashMap<u64, u64>,
    random: Xoshiro256PlusPlus,
}

impl Chunks {
    pub fn new(logs: impl IntoIterator<Item = Chunk>, width: u64, seed: u64) -> Self {
        let (mut numbered, mut left) = (BTreeMap::new(), 0);
        for (partition, log) in logs.into_iter().filter(|(_, log)| !log.is_empty()) {
            let chunks = log.end.abs_diff(log.start).div_ceil(width);
            numbered.insert(left, (partition, log));
            left += chunks;
        }
        Self {
            logs: numbered,
            width,
            left,
            swapped: HashMap::default(),
            random: Xoshiro256PlusPlus::seed_from_u64(seed),
        }
    }
}

impl Iterator for Chunks {
    type Item = Chunk;

    fn next(&mut self) -> Option<Chunk> {
        self.left = self.left.checked_sub(1)?;
        let (place, last) =
            (self.random.random_range(..=self.left), self.swapped.remove(&self.left).unwrap_or(self.left));
        let number = if place == self.left { last } else { self.swapped.insert(place, last).unwrap_or(place) };
        let (first, (partition, log)) = self.logs.range(..=number).next_back()?;
        let start = log.start + ((number - first) * self.width) as Offset;
        Some((*partition, start..log.end.min(start + self.width as Offset)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_offset_is_in_one_chunk_and_a_log_of_any_size_can_be_drawn_from() {
        let logs = |ends: [Offset; 3]| TopicPartition::all(&[3]).zip(ends.map(|end| 5..end)).collect::<Vec<_>>();
        let offsets =
            |chunks: Vec<Chunk>| Vec::from_iter(chunks.into_iter().flat_map(|(at, it)| it.map(move |it| (at, it))));
        let mut drawn = offsets(Chunks::new(logs([1_000, 5, 333]), 10, 1).collect());
        assert!(!drawn.is_sorted());
        drawn.sort();
        assert_eq!(drawn, offsets(logs([1_000, 5, 333])));
        assert!(Chunks::new(logs([1 << 60; 3]), 10, 1).take(20).any(|(_, chunk)| chunk.start > 1 << 59));
    }
}

//! Gives each copy of a batch its partition.

use super::{Copies, Copy};
use crate::control::grouping::{self, Grouper, Hash, Scheme};

/// The reported imbalance is over about this many records for each partition. That of one small batch is all chance.
const REPORTED_OVER: u64 = 1_000;

const STRETCHES: usize = 128;

#[derive(Debug)]
pub struct Spreader {
    scheme: Scheme,
    grouper: Box<dyn Grouper>,
    /// The recent records of each partition.
    loads: Vec<u64>,
}

/// Copies that were routed together.
#[derive(Debug)]
pub struct Routed {
    /// Those of each partition lie together. Produced in the order of the input, they cost librdkafka twice the time,
    /// in cache misses as it walks each partition's messages.
    partitions: Vec<Copies>,
    /// The partition of each, in the order of the input.
    routes: Vec<u32>,
    pub(crate) sampled_keys: Vec<Vec<u8>>,
}

#[derive(Clone, Copy, Debug)]
pub struct Placed<'a> {
    pub copy: Copy<'a>,
    pub partition: usize,
    /// Its key's home, if that is another partition.
    pub home: Option<usize>,
}

impl Spreader {
    pub fn new(scheme: Scheme, partitions: usize) -> Self {
        Self { scheme, grouper: scheme.grouper(partitions), loads: vec![0; partitions] }
    }

    /// Returns whether the count is new. Every home changes with it, so all that was learnt is dropped.
    pub fn resize(&mut self, partitions: usize) -> bool {
        let is_new = partitions != self.loads.len();
        if is_new {
            *self = Self::new(self.scheme, partitions);
        }
        is_new
    }

    pub fn route(&mut self, mut blocks: Vec<Copies>) -> Routed {
        let hashes = blocks.iter().map(Copies::hashes).collect::<Vec<_>>().concat();
        let mut routes = vec![0; hashes.len()];
        let mixed = self.grouper.route(&mixed_order(hashes.len()).map(|index| hashes[index]).collect::<Vec<_>>());
        mixed_order(hashes.len()).zip(mixed).for_each(|(index, partition)| routes[index] = partition);
        if self.loads.iter().sum::<u64>() > REPORTED_OVER * self.loads.len() as u64 {
            self.loads.iter_mut().for_each(|load| *load /= 2);
        }
        routes.iter().for_each(|&partition| self.loads[partition as usize] += 1);
        let sampled_keys = blocks.iter_mut().flat_map(|block| block.sampled_keys.drain(..)).collect();
        Routed { partitions: Copies::deal(blocks, &routes, self.loads.len()), routes, sampled_keys }
    }

    /// The busiest partition's recent records over the mean.
    pub fn imbalance(&self) -> Option<f64> {
        grouping::imbalance(&self.loads)
    }
}

/// The first index of each of some stretches, then the second of each, and so on. A backlog is fetched in long runs of
/// one partition, and in that order it would look to a grouper as if the hot keys changed all the time.
fn mixed_order(count: usize) -> impl Iterator<Item = usize> {
    // An odd length keeps the stretches out of each other's places in the cache.
    let stretch = count.div_ceil(STRETCHES) | 1;
    (0..stretch).flat_map(move |first| (first..count).step_by(stretch))
}

impl Routed {
    /// How many partitions the output topic was taken to have.
    pub fn partitions(&self) -> usize {
        self.partitions.len()
    }

    /// Of each partition's copies.
    pub(crate) fn hashes(&self) -> impl Iterator<Item = &[Option<Hash>]> {
        self.partitions.iter().map(Copies::hashes)
    }

    pub fn by_partition(&self) -> impl Iterator<Item = Placed<'_>> {
        (0..self.partitions()).flat_map(|partition| self.of(partition))
    }

    pub fn in_order(&self) -> impl Iterator<Item = Placed<'_>> {
        let mut partitions: Vec<_> = (0..self.partitions()).map(|partition| self.of(partition)).collect();
        self.routes.iter().filter_map(move |&partition| partitions[partition as usize].next())
    }

    fn of(&self, partition: usize) -> impl Iterator<Item = Placed<'_>> {
        self.partitions[partition].iter().map(move |copy| {
            let home = copy.hash.map(|hash| grouping::home(hash, self.partitions()));
            Placed { copy, partition, home: home.filter(|&home| home != partition) }
        })
    }
}

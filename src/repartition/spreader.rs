//! Gives each copy of a batch its partition.

use super::{Copies, Copy};
use crate::grouping::{self, Grouper, Scheme};

/// The reported imbalance is over about this many records for each partition. That of one small batch is all chance.
const REPORTED_OVER: u64 = 1_000;

#[derive(Debug)]
pub struct Spreader {
    scheme: Scheme,
    grouper: Box<dyn Grouper>,
    /// The recent records of each partition.
    loads: Vec<u64>,
}

/// A batch's copies, in the order of their input.
#[derive(Debug, Default)]
pub struct Routed {
    blocks: Vec<Copies>,
    routes: Vec<u32>,
    /// How many the output topic was taken to have.
    pub partitions: usize,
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

    pub fn route(&mut self, blocks: Vec<Copies>) -> Routed {
        let routes = self.grouper.route(&blocks.iter().map(Copies::hashes).collect::<Vec<_>>().concat());
        if self.loads.iter().sum::<u64>() > REPORTED_OVER * self.loads.len() as u64 && !routes.is_empty() {
            self.loads.iter_mut().for_each(|load| *load /= 2);
        }
        routes.iter().for_each(|&partition| self.loads[partition as usize] += 1);
        Routed { blocks, routes, partitions: self.loads.len() }
    }

    /// The busiest partition's recent records over the mean.
    pub fn imbalance(&self) -> Option<f64> {
        grouping::imbalance(&self.loads)
    }
}

impl Routed {
    pub fn is_empty(&self) -> bool {
        self.routes.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = Placed<'_>> {
        self.blocks.iter().flat_map(Copies::iter).zip(&self.routes).map(|(copy, &partition)| {
            let partition = partition as usize;
            let home = copy.hash.map(|hash| grouping::home(hash, self.partitions));
            Placed { copy, partition, home: home.filter(|&home| home != partition) }
        })
    }
}

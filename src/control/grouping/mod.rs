//! Groupings: which of `n` receivers gets an item with a given key. The receivers are a job's reducers, or the
//! partitions that `repartition` writes to.
//!
//! All but `spill` are from Nasir, De Francisci Morales, Kourtellis and Serafini, "When Two Choices Are not Enough".
//! Each sender has its own [`Grouper`] and counts only the load that it sent, so senders share nothing.

pub mod balance;
mod candidates;
mod d_choices;
mod head;
mod key;
mod loads;
mod pkg;
mod round_robin_head;
mod shuffle;
mod sketch;
pub mod solver;
mod spill;
mod sweep;
mod w_choices;

use std::fmt::Debug;

pub use candidates::home;

use candidates::Candidates;
use loads::Loads;

/// A key's hash, which modulo the number of receivers is its home. Keys that share one are routed as one key.
pub type Hash = u32;

/// Items for each receiver between two halvings. Without decay, a key that turns hot must first outweigh all history.
const DECAY_EVERY: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grouping {
    Key,
    Shuffle,
    Pkg,
    DChoices,
    WChoices,
    RoundRobinHead,
    Spill,
}

impl Grouping {
    /// In the order of the variants.
    pub const NAMES: [(&str, Self); 7] = [
        ("key", Self::Key),
        ("shuffle", Self::Shuffle),
        ("pkg", Self::Pkg),
        ("d-choices", Self::DChoices),
        ("w-choices", Self::WChoices),
        ("round-robin-head", Self::RoundRobinHead),
        ("spill", Self::Spill),
    ];
}

/// A grouping, and the form in which it runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scheme {
    pub grouping: Grouping,
    /// With independent hashes for candidates and no decay, as in the paper. It does not change `spill`.
    pub as_published: bool,
}

impl From<Grouping> for Scheme {
    fn from(grouping: Grouping) -> Self {
        Self { grouping, as_published: false }
    }
}

/// One sender's routing state.
pub trait Grouper: Debug + Send {
    /// The receiver of each item of a batch. An item with no key goes to the least loaded.
    fn route(&mut self, keys: &[Option<Hash>]) -> Vec<u32>;
}

impl Scheme {
    pub fn grouper(self, receivers: usize) -> Box<dyn Grouper> {
        let candidates = Candidates { receivers, distinct: !self.as_published };
        match self.grouping {
            Grouping::Key => self.one_by_one(receivers, key::Key { receivers }),
            Grouping::Shuffle => self.one_by_one(receivers, shuffle::Shuffle::new(receivers)),
            Grouping::Pkg => self.one_by_one(receivers, pkg::Pkg(candidates)),
            Grouping::DChoices => self.one_by_one(receivers, d_choices::DChoices::new(candidates)),
            Grouping::WChoices => self.one_by_one(receivers, w_choices::WChoices::new(candidates)),
            Grouping::RoundRobinHead => self.one_by_one(receivers, round_robin_head::RoundRobinHead::new(candidates)),
            Grouping::Spill => Box::new(spill::Spill::new(receivers)),
        }
    }

    fn one_by_one(self, receivers: usize, rule: impl Rule + 'static) -> Box<dyn Grouper> {
        let decay_every = if self.as_published { usize::MAX } else { DECAY_EVERY * receivers };
        Box::new(OneByOne { rule, loads: Loads::new(receivers), decay_every, since_decay: 0 })
    }
}

/// A grouping that decides on each item as it comes, as those of the paper do.
trait Rule: Debug + Send {
    fn choose(&mut self, hash: Hash, loads: &mut Loads) -> usize;

    /// Halves the weight of the past.
    fn decay(&mut self) {}
}

#[derive(Debug)]
struct OneByOne<R> {
    rule: R,
    loads: Loads,
    decay_every: usize,
    since_decay: usize,
}

impl<R: Rule> Grouper for OneByOne<R> {
    fn route(&mut self, keys: &[Option<Hash>]) -> Vec<u32> {
        let route = |key: &Option<Hash>| {
            if self.since_decay == self.decay_every {
                self.since_decay = 0;
                self.rule.decay();
                self.loads.decay();
            }
            self.since_decay += 1;
            let receiver = match *key {
                Some(hash) => self.rule.choose(hash, &mut self.loads),
                None => self.loads.least_of_all(None),
            };
            self.loads.add(receiver);
            receiver as u32
        };
        keys.iter().map(route).collect()
    }
}

/// The busiest receiver's load over the mean, or `None` with no load.
pub fn imbalance(loads: &[u64]) -> Option<f64> {
    let total: u64 = loads.iter().sum();
    loads.iter().max().filter(|_| total > 0).map(|&busiest| busiest as f64 * loads.len() as f64 / total as f64)
}

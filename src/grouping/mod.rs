//! Groupings: which of `n` receivers gets an item with a given key.
//!
//! From Nasir, De Francisci Morales, Kourtellis and Serafini, "When Two Choices Are not Enough". Each sender
//! has its own [`Grouper`] and counts only the load that it sent, so senders share nothing.

mod candidates;
mod d_choices;
mod pkg;
mod sketch;

use d_choices::DChoices;
use pkg::Pkg;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grouping {
    /// Each key to its one hashed receiver.
    Key,
    /// To the less loaded of the key's two candidates.
    Pkg,
    /// As `Pkg`, with more candidates for the hottest keys.
    DChoices,
}

/// One sender's routing state.
#[derive(Debug)]
pub enum Grouper {
    Key { receivers: usize },
    Pkg(Pkg),
    DChoices(Box<DChoices>),
}

impl Grouper {
    pub fn new(grouping: Grouping, receivers: usize) -> Self {
        match grouping {
            Grouping::Key => Self::Key { receivers },
            Grouping::Pkg => Self::Pkg(Pkg::new(receivers)),
            Grouping::DChoices => Self::DChoices(Box::new(DChoices::new(receivers))),
        }
    }

    /// The receiver of one item whose key has this hash.
    pub fn route(&mut self, hash: u64) -> usize {
        match self {
            Self::Key { receivers } => candidates::home(hash, *receivers),
            Self::Pkg(pkg) => pkg.route(hash),
            Self::DChoices(d_choices) => d_choices.route(hash),
        }
    }
}

/// The busiest receiver's load over the mean, or `None` with no load.
pub fn imbalance(loads: &[u64]) -> Option<f64> {
    let total: u64 = loads.iter().sum();
    loads.iter().max().filter(|_| total > 0).map(|&busiest| busiest as f64 * loads.len() as f64 / total as f64)
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, BTreeSet};

    use rand::SeedableRng;
    use rand::rngs::Xoshiro256PlusPlus;
    use rand_distr::{Distribution, Zipf};

    use super::*;
    use crate::aggregate::key;

    /// The imbalance over 50 receivers, and the most that any key was sent to.
    fn spread(grouping: Grouping) -> (f64, usize) {
        let mut grouper = Grouper::new(grouping, 50);
        let (mut loads, mut used) = ([0; 50], BTreeMap::<u64, BTreeSet<usize>>::new());
        for rank in
            Zipf::new(10_000.0_f64, 1.2).unwrap().sample_iter(Xoshiro256PlusPlus::seed_from_u64(1)).take(200_000)
        {
            let hash = key::hash(&rank.to_le_bytes());
            let receiver = grouper.route(hash);
            loads[receiver] += 1;
            used.entry(hash).or_default().insert(receiver);
        }
        (imbalance(&loads).unwrap(), used.values().map(BTreeSet::len).max().unwrap())
    }

    #[test]
    fn more_choices_balance_a_skewed_stream_better() {
        let (key, pkg, d_choices) = (spread(Grouping::Key), spread(Grouping::Pkg), spread(Grouping::DChoices));
        assert_eq!((key.1, pkg.1), (1, 2));
        assert!(key.0 > 10.0 && (5.0..6.0).contains(&pkg.0), "{key:?} {pkg:?}");
        assert!(d_choices.0 < 1.05 && d_choices.1 < 50, "{d_choices:?}");
    }

    #[test]
    fn one_receiver_gets_everything() {
        for grouping in [Grouping::Key, Grouping::Pkg, Grouping::DChoices] {
            let mut grouper = Grouper::new(grouping, 1);
            assert!((0..3_000).all(|item| grouper.route(item % 7) == 0));
        }
    }
}

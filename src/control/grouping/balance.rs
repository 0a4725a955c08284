//! A stream of keys through a grouping: how even the load is, and how much is split to make it so.

use foldhash::HashSet;

use crate::control::grouping::{self, Grouper, Hash, Scheme};

/// Keys by number. `hashes` has the hash of each number, or `None` for the null key.
#[derive(Clone, Copy, Debug)]
pub struct Stream<'a> {
    pub hashes: &'a [Option<Hash>],
    pub keys: &'a [u32],
}

/// What a grouping made of a stream.
#[derive(Clone, Copy, Debug)]
pub struct Balance {
    /// The busiest receiver's load over the mean.
    pub ratio: f64,
    /// Key-receiver pairs: the states that the receivers keep, and that must be merged.
    pub pairs: usize,
    /// The keys that went to more than one receiver.
    pub split_keys: usize,
    /// The most receivers of any key.
    pub widest: usize,
    /// The share of the records that went to another receiver than their key's home.
    pub moved: f64,
}

impl Balance {
    /// Each figure's own median, but the widest of all. There must be a run.
    pub fn median(runs: &[Self]) -> Self {
        Self { widest: Self::most(runs).widest, ..Self::ranked(runs, runs.len() / 2) }
    }

    /// Each figure's own greatest.
    pub fn most(runs: &[Self]) -> Self {
        Self::ranked(runs, runs.len() - 1)
    }

    fn ranked(runs: &[Self], rank: usize) -> Self {
        let pick = |figure: fn(&Self) -> f64| {
            *runs.iter().map(figure).collect::<Vec<_>>().select_nth_unstable_by(rank, f64::total_cmp).1
        };
        Self {
            ratio: pick(|run| run.ratio),
            pairs: pick(|run| run.pairs as f64) as usize,
            split_keys: pick(|run| run.split_keys as f64) as usize,
            widest: pick(|run| run.widest as f64) as usize,
            moved: pick(|run| run.moved),
        }
    }
}

/// Senders that take a stream's records in turn, and route them in batches.
#[derive(Debug)]
pub struct Senders {
    groupers: Vec<Box<dyn Grouper>>,
    receivers: usize,
    batch: usize,
}

impl Senders {
    /// The batch of a busy job. Only `spill` depends on it.
    pub const BATCH: usize = 20_000;

    pub fn new(scheme: Scheme, senders: usize, receivers: usize, batch: usize) -> Self {
        Self { groupers: (0..senders).map(|_| scheme.grouper(receivers)).collect(), receivers, batch }
    }

    /// Routes a stretch of the stream, and measures that stretch alone. The senders remember earlier ones.
    pub fn send(&mut self, Stream { hashes, keys }: Stream<'_>) -> Balance {
        let (mut loads, mut widths) = (vec![0; self.receivers], vec![0; hashes.len()]);
        let (mut pairs, mut moved, senders) = (HashSet::default(), 0, self.groupers.len());
        for (sender, grouper) in self.groupers.iter_mut().enumerate() {
            let own: Vec<u32> = keys.iter().copied().skip(sender).step_by(senders).collect();
            for batch in own.chunks(self.batch) {
                let routes = grouper.route(&batch.iter().map(|&key| hashes[key as usize]).collect::<Vec<_>>());
                for (&key, receiver) in batch.iter().zip(routes) {
                    loads[receiver as usize] += 1;
                    let Some(hash) = hashes[key as usize] else { continue };
                    widths[key as usize] += usize::from(pairs.insert((key, receiver)));
                    moved += usize::from(receiver as usize != grouping::home(hash, self.receivers));
                }
            }
        }
        Balance {
            ratio: grouping::imbalance(&loads).unwrap_or(1.0),
            pairs: pairs.len(),
            split_keys: widths.iter().filter(|&&width| width > 1).count(),
            widest: widths.into_iter().max().unwrap_or(0),
            moved: moved as f64 / keys.len().max(1) as f64,
        }
    }
}

//! D-Choices: the keys of the head get `d` candidates, and all others two.

use foldhash::HashMap;

use super::candidates;
use super::pkg::Pkg;
use super::sketch::SpaceSaving;

/// The imbalance that the solver tolerates, the paper's ε.
const TOLERANCE: f64 = 1e-4;

/// Items between two computations of the head.
const REFRESH_EVERY: u64 = 1_000;

/// Items for each receiver between two halvings. Without decay, a key that turns hot must first outweigh all history.
const DECAY_EVERY: u64 = 200;

#[derive(Debug)]
pub struct DChoices {
    receivers: usize,
    pkg: Pkg,
    sketch: SpaceSaving,
    /// The candidates of each key in the head.
    head: HashMap<u64, Vec<usize>>,
    routed: u64,
}

impl DChoices {
    pub fn new(receivers: usize) -> Self {
        let sketch = SpaceSaving::new(10 * receivers);
        Self { receivers, pkg: Pkg::new(receivers), sketch, head: HashMap::default(), routed: 0 }
    }

    pub fn route(&mut self, hash: u64) -> usize {
        self.sketch.add(hash);
        self.routed += 1;
        if self.routed.is_multiple_of(REFRESH_EVERY) {
            self.refresh_head();
        }
        if self.routed.is_multiple_of(DECAY_EVERY * self.receivers as u64) {
            self.sketch.halve();
            self.pkg.halve_loads();
        }
        match self.head.get(&hash) {
            Some(candidates) => self.pkg.route_among(candidates),
            None => self.pkg.route(hash),
        }
    }

    fn refresh_head(&mut self) {
        let (keys, shares): (Vec<u64>, Vec<f64>) =
            self.sketch.at_least(0.2 / self.receivers as f64).into_iter().unzip();
        let d = least_d(&shares, self.receivers);
        self.head = keys.into_iter().map(|key| (key, candidates::first(key, d, self.receivers))).collect();
    }
}

/// The fewest choices that can balance a head with these shares, hottest first, over `n` receivers.
fn least_d(head: &[f64], n: usize) -> usize {
    let Some(hottest) = head.first() else { return 2 };
    let head_share: f64 = head.iter().sum();
    let balances = |d: usize| {
        let mut prefix = 0.0;
        head.iter().enumerate().all(|(index, share)| {
            prefix += share;
            // The share of the receivers that this prefix of the head can reach.
            let reach = 1.0 - (1.0 - 1.0 / n as f64).powi(((index + 1) * d) as i32);
            let confined = prefix + reach.powi(d as i32) * (head_share - prefix) + reach.powi(2) * (1.0 - head_share);
            confined <= reach * (1.0 + n as f64 * TOLERANCE)
        })
    };
    let fewest = ((hottest * n as f64).ceil() as usize).max(2);
    (fewest..n).find(|&d| balances(d)).unwrap_or(n)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hotter_key_needs_more_choices() {
        assert_eq!(least_d(&[], 50), 2);
        let (warm, hot) = (least_d(&[0.1], 50), least_d(&[0.3], 50));
        assert!(5 < warm && warm < hot && hot < 50, "{warm} {hot}");
        assert_eq!(least_d(&[0.9], 50), 50);
    }
}

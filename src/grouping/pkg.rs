//! Partial Key Grouping: the less loaded of a key's two candidates.

use super::candidates;

#[derive(Debug)]
pub struct Pkg {
    /// What this sender has sent each receiver.
    loads: Vec<u64>,
}

impl Pkg {
    pub fn new(receivers: usize) -> Self {
        Self { loads: vec![0; receivers] }
    }

    pub fn route(&mut self, hash: u64) -> usize {
        self.route_among(&candidates::pair(hash, self.loads.len()))
    }

    /// Sends to the least loaded candidate, and on a tie to the first, which is the key's home.
    pub fn route_among(&mut self, candidates: &[usize]) -> usize {
        let chosen = candidates.iter().copied().min_by_key(|&receiver| self.loads[receiver]).unwrap_or(0);
        self.loads[chosen] += 1;
        chosen
    }

    pub fn halve_loads(&mut self) {
        self.loads.iter_mut().for_each(|load| *load /= 2);
    }
}

//! What one sender has sent each receiver.

use super::sweep::Sweep;

/// Decay leaves alone a load that is up to this many items above the mean. If it forgave those, they would add up for a
/// receiver that is often ahead.
const AHEAD_KEPT: i64 = 400;

/// And a lag of this many. It is less, because a lag is made up in one burst.
const BEHIND_KEPT: i64 = 64;

/// Room for a candidate's place below its load, in one number.
const PLACE_BITS: u32 = 20;

/// Only the differences between loads matter.
#[derive(Debug)]
pub struct Loads {
    loads: Vec<i64>,
    sweep: Sweep,
}

impl Loads {
    pub fn new(receivers: usize) -> Self {
        Self { loads: vec![0; receivers], sweep: Sweep::new() }
    }

    #[inline]
    pub fn add(&mut self, receiver: usize) {
        self.loads[receiver] += 1;
    }

    /// On a tie, the first, which keeps a key at home.
    #[inline]
    pub fn least(&self, candidates: &[usize]) -> usize {
        // Which is the least is chance, so a branch on it would be mispredicted all the time.
        let ranks = (0..).zip(candidates).map(|(place, &receiver)| (self.loads[receiver] << PLACE_BITS) + place);
        candidates[(ranks.fold(i64::MAX, i64::min) & ((1 << PLACE_BITS) - 1)) as usize]
    }

    /// On a tie, `home`.
    #[inline]
    pub fn least_of_all(&mut self, home: Option<usize>) -> usize {
        let least = self.sweep.find(&self.loads, |&load| load);
        self.least(&[home.unwrap_or(least), least])
    }

    /// Halves what is not kept of each load's distance from the mean, so that an old imbalance is not paid back as a
    /// new one.
    pub fn decay(&mut self) {
        let mean = self.loads.iter().sum::<i64>() / self.loads.len() as i64;
        for load in &mut self.loads {
            let excess = *load - mean;
            *load = excess - (excess - excess.clamp(-BEHIND_KEPT, AHEAD_KEPT)) / 2;
        }
        self.sweep = Sweep::new();
    }
}

//! `round-robin-head`: a key of the head goes to all receivers in turn, from its home on, and any other as under `pkg`.
//! It splits as much as `w-choices`, and its head cannot make up for an uneven tail.

use super::head::Head;
use super::shuffle::Shuffle;
use super::{Candidates, Hash, Loads, Rule, home};

#[derive(Debug)]
pub struct RoundRobinHead {
    candidates: Candidates,
    head: Head<Shuffle>,
}

impl RoundRobinHead {
    pub fn new(candidates: Candidates) -> Self {
        Self { candidates, head: Head::new(candidates.receivers) }
    }
}

impl Rule for RoundRobinHead {
    #[inline]
    fn choose(&mut self, hash: Hash, loads: &mut Loads) -> usize {
        let receivers = self.candidates.receivers;
        match self.head.see(hash, |hash| Shuffle::starting_at(home(hash, receivers), receivers)) {
            Some(turn) => turn.choose(hash, loads),
            None => loads.least(&self.candidates.pair(hash)),
        }
    }

    fn decay(&mut self) {
        self.head.decay();
    }
}

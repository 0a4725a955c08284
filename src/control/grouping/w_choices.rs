//! `w-choices`: a key of the head goes to the least loaded of all receivers, and any other as under `pkg`.

use super::head::Head;
use super::{Candidates, Hash, Loads, Rule, home};

#[derive(Debug)]
pub struct WChoices {
    candidates: Candidates,
    head: Head<()>,
}

impl WChoices {
    pub fn new(candidates: Candidates) -> Self {
        Self { candidates, head: Head::new(candidates.receivers) }
    }
}

impl Rule for WChoices {
    #[inline]
    fn choose(&mut self, hash: Hash, loads: &mut Loads) -> usize {
        match self.head.see(hash, drop) {
            Some(()) => loads.least_of_all(Some(home(hash, self.candidates.receivers))),
            None => loads.least(&self.candidates.pair(hash)),
        }
    }

    fn decay(&mut self) {
        self.head.decay();
    }
}

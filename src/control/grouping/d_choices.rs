//! `d-choices`: a key of the head goes to the least loaded of `d` candidates, and any other as under `pkg`.

use super::head::Head;
use super::{Candidates, Hash, Loads, Rule, home, solver};

#[derive(Debug)]
pub struct DChoices {
    candidates: Candidates,
    /// At least `d` candidates of each key, unless `d` is all receivers.
    head: Head<Vec<usize>>,
    d: usize,
}

impl DChoices {
    pub fn new(candidates: Candidates) -> Self {
        Self { candidates, head: Head::new(candidates.receivers), d: 2 }
    }

    fn refresh(&mut self, head: &[(Hash, f64)]) {
        let receivers = self.candidates.receivers;
        self.d = solver::least_d(&head.iter().map(|&(_, share)| share).collect::<Vec<_>>(), receivers);
        let needed = if self.d < receivers { self.d } else { 0 };
        self.head.replace(head, |hash, kept| {
            kept.filter(|kept| kept.len() >= needed).unwrap_or_else(|| self.candidates.first(hash, needed))
        });
    }
}

impl Rule for DChoices {
    #[inline]
    fn choose(&mut self, hash: Hash, loads: &mut Loads) -> usize {
        if let Some(head) = self.head.count(hash) {
            self.refresh(&head);
        }
        let receivers = self.candidates.receivers;
        match self.head.get(hash) {
            Some(candidates) if self.d < receivers => loads.least(&candidates[..self.d]),
            Some(_) => loads.least_of_all(Some(home(hash, receivers))),
            None => loads.least(&self.candidates.pair(hash)),
        }
    }

    fn decay(&mut self) {
        self.head.decay();
    }
}

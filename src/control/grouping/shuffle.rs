//! `shuffle`: the receivers in turn, whatever the key. The balance is perfect, and every key is split.

use super::{Hash, Loads, Rule};

#[derive(Debug)]
pub struct Shuffle {
    receivers: usize,
    next: usize,
}

impl Shuffle {
    pub fn new(receivers: usize) -> Self {
        Self::starting_at(0, receivers)
    }

    pub fn starting_at(next: usize, receivers: usize) -> Self {
        Self { receivers, next }
    }
}

impl Rule for Shuffle {
    #[inline]
    fn choose(&mut self, _hash: Hash, _loads: &mut Loads) -> usize {
        let after = if self.next + 1 == self.receivers { 0 } else { self.next + 1 };
        std::mem::replace(&mut self.next, after)
    }
}

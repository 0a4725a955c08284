//! `key`: each key to its home. It is the only grouping that keeps a key's items in order.

use super::{Hash, Loads, Rule, home};

#[derive(Debug)]
pub struct Key {
    pub receivers: usize,
}

impl Rule for Key {
    #[inline]
    fn choose(&mut self, hash: Hash, _loads: &mut Loads) -> usize {
        home(hash, self.receivers)
    }
}

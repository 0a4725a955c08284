//! `pkg`, Partial Key Grouping: the less loaded of a key's two candidates. It cannot balance a key whose share is
//! above `2/n`.

use super::{Candidates, Hash, Loads, Rule};

#[derive(Debug)]
pub struct Pkg(pub Candidates);

impl Rule for Pkg {
    #[inline]
    fn choose(&mut self, hash: Hash, loads: &mut Loads) -> usize {
        loads.least(&self.0.pair(hash))
    }
}

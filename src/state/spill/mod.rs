//! Tables of states that may be larger than memory.
//!
//! A [`SpillTable`] is a small log-structured merge tree. New rows go into a hash table. When that is *sealed*, its rows
//! are sorted and encoded into a [`Run`], which never changes. Because states merge in any order, no run is ever
//! searched: a [`Merger`] reads several side by side, and joins the rows that have the same key.
//!
//! Runs are made of blocks, which the [`Pool`] keeps in memory or on a [`Disk`]. The disk is only a cache of what Kafka
//! holds. So nothing is synced, and a block that does not come back as it was written is [`Lost`].

mod compaction;
mod files;
mod merger;
mod model_disk;
mod pool;
mod run;
mod table;

use std::fmt::{Debug, Display};
use std::io;

pub use merger::{MergedRow, Merger};
pub use model_disk::{DiskFault, ModelDisk};
pub use pool::{Pool, Reservation, Usage};
pub use run::Run;
pub use table::{Loan, SpillTable, sorted};

use super::State;

/// Where blocks go when memory is short. It displays as the place that an operator should look at.
pub trait Disk: Debug + Display + Send {
    /// A file is written once, whole. If that fails, nothing of it is left.
    fn write(&mut self, file: u64, bytes: &[u8]) -> io::Result<()>;
    fn read(&mut self, file: u64, at: u64, bytes: &mut [u8]) -> io::Result<()>;
    fn remove(&mut self, file: u64);
}

/// Spilled state could not be read back. All tables of its merge partition must be built anew.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Lost(String);

/// Knows which cells a key's state has.
pub trait Decoder {
    /// `None` if the cells are not those of the key's query.
    fn decode(&self, key: &[u8], seen: u64, cells: &[u8]) -> Option<State>;
}

#[cfg(test)]
pub(crate) mod testing {
    use super::*;

    pub fn pool_on_disk(limit: usize) -> (ModelDisk, Pool) {
        let disk = ModelDisk::default();
        (disk.clone(), Pool::new(limit, Box::new(disk)))
    }

    impl Decoder for crate::state::Values {
        fn decode(&self, _: &[u8], seen: u64, cells: &[u8]) -> Option<State> {
            self.decode(seen, cells)
        }
    }

    /// For states with no cells.
    pub struct Counts;

    impl Decoder for Counts {
        fn decode(&self, _: &[u8], _: u64, _: &[u8]) -> Option<State> {
            None
        }
    }
}

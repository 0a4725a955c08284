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
mod pool;
mod run;
mod table;

use std::fmt::{Debug, Display};
use std::io;

pub use merger::Merger;
pub use pool::{Pool, Usage};
pub use run::Run;
pub use table::{SpillTable, sorted};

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
pub(super) mod testing {
    use std::collections::BTreeMap;
    use std::sync::{Arc, Mutex};

    use super::*;

    type Contents = BTreeMap<u64, Vec<u8>>;

    /// A disk whose files a test can reach. With `None` it is full.
    #[derive(Clone, Debug)]
    pub struct Folder(pub Arc<Mutex<Option<Contents>>>);

    impl Folder {
        pub fn with_pool(limit: usize) -> (Self, Pool) {
            let files = Self(Arc::new(Mutex::new(Some(BTreeMap::new()))));
            (files.clone(), Pool::new(limit, Box::new(files)))
        }

        pub fn with<T>(&self, then: impl FnOnce(&mut Contents) -> T) -> io::Result<T> {
            self.0.lock().unwrap().as_mut().map(then).ok_or(io::ErrorKind::StorageFull.into())
        }
    }

    impl Display for Folder {
        fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("the folder")
        }
    }

    impl Disk for Folder {
        fn write(&mut self, file: u64, bytes: &[u8]) -> io::Result<()> {
            self.with(|files| drop(files.insert(file, bytes.into())))
        }

        fn read(&mut self, file: u64, at: u64, bytes: &mut [u8]) -> io::Result<()> {
            self.with(|files| bytes.copy_from_slice(&files[&file][at as usize..][..bytes.len()]))
        }

        fn remove(&mut self, file: u64) {
            _ = self.with(|files| files.remove(&file));
        }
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

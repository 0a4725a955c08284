//! A model of an instance's disk, and of what can go wrong with it, for the simulator and for tests.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{fmt, io};

use rand::{Rng, RngExt};

use super::Disk;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DiskFault {
    /// All files are gone.
    Wiped,
    /// One bit of each file is wrong.
    Damaged,
    /// Each file has what the one before it had.
    Stale,
    /// It takes no more files, until it is `Freed`.
    Full,
    Freed,
}

#[derive(Debug, Default)]
struct Contents {
    files: BTreeMap<u64, Vec<u8>>,
    is_full: bool,
}

/// Its clones are one disk.
#[derive(Clone, Debug, Default)]
pub struct ModelDisk(Arc<Mutex<Contents>>);

impl ModelDisk {
    fn lock(&self) -> MutexGuard<'_, Contents> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[cfg(test)]
    pub fn files(&self) -> usize {
        self.lock().files.len()
    }

    pub fn suffer(&self, fault: DiskFault, random: &mut impl Rng) {
        let (Contents { files, is_full }, mut older) = (&mut *self.lock(), Vec::new());
        match fault {
            DiskFault::Wiped => files.clear(),
            DiskFault::Damaged => {
                for file in files.values_mut().filter(|file| !file.is_empty()) {
                    let at = random.random_range(..file.len());
                    file[at] ^= 1 << random.random_range(0..8);
                }
            }
            DiskFault::Stale => files.values_mut().for_each(|file| std::mem::swap(file, &mut older)),
            DiskFault::Full | DiskFault::Freed => *is_full = fault == DiskFault::Full,
        }
    }
}

impl fmt::Display for ModelDisk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the model's disk")
    }
}

impl Disk for ModelDisk {
    fn write(&mut self, file: u64, bytes: &[u8]) -> io::Result<()> {
        let mut contents = self.lock();
        if contents.is_full {
            return Err(io::ErrorKind::StorageFull.into());
        }
        contents.files.insert(file, bytes.into());
        Ok(())
    }

    fn read(&mut self, file: u64, at: u64, bytes: &mut [u8]) -> io::Result<()> {
        let contents = self.lock();
        let file = contents.files.get(&file).ok_or(io::ErrorKind::NotFound)?;
        io::Read::read_exact(&mut file.get(at as usize..).unwrap_or_default(), bytes)
    }

    fn remove(&mut self, file: u64) {
        self.lock().files.remove(&file);
    }
}

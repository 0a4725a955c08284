//! The budget for all of an instance's state, and the blocks of its runs.
//!
//! Hash tables reserve their bytes here. Blocks stay in memory until that is short, or until they are called cold. They
//! then go to the disk, many to a file, and a file is removed with the last of its blocks.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use xxhash_rust::xxh3::xxh3_64;

use super::{Disk, Lost};

/// A reader holds one block of each run, and may read one in vain for each page.
const BLOCK_BYTES: usize = 16 << 10;

/// About what the pool and a run keep in memory for each block, wherever it is.
const BLOCK_OVERHEAD: usize = 80;

/// Unless memory is short, blocks wait until they fill a file of the first size. No file is much larger than the second.
const FILE_BYTES: [usize; 2] = [256 << 10, 4 << 20];

/// They are given out in rising order, so the least is the oldest.
pub type BlockId = u64;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub memory: usize,
    pub disk: u64,
}

/// Blocks that are in memory.
#[derive(Debug, Default)]
struct Resident {
    blocks: BTreeMap<BlockId, Box<[u8]>>,
    bytes: usize,
}

impl Resident {
    fn insert(&mut self, id: BlockId, block: Box<[u8]>) {
        self.bytes += block.len();
        self.blocks.insert(id, block);
    }

    fn remove(&mut self, id: BlockId) -> Option<Box<[u8]>> {
        self.blocks.remove(&id).inspect(|block| self.bytes -= block.len())
    }
}

/// Where a block is on the disk.
#[derive(Clone, Copy, Debug)]
struct Extent {
    file: u64,
    at: u32,
    length: u32,
    /// It is kept here and not in the file, so that an older or another's file does not pass either.
    checksum: u64,
}

#[derive(Debug)]
struct File {
    bytes: u64,
    blocks: usize,
}

#[derive(Debug, Default)]
struct Inner {
    limit: usize,
    disk: Option<Box<dyn Disk>>,
    reserved: usize,
    cold: Resident,
    warm: Resident,
    extents: BTreeMap<BlockId, Extent>,
    files: BTreeMap<u64, File>,
    disk_bytes: u64,
    /// Numbers blocks, files and moments.
    counter: u64,
    /// Why the last write failed. No other is tried before [`Pool::retry`].
    refusal: Option<String>,
}

/// Its clones are one pool. One thread uses them all, so the lock is never contended.
#[derive(Clone, Debug)]
pub struct Pool(Arc<Mutex<Inner>>);

/// Bytes that count against the limit until this is dropped.
#[derive(Debug)]
pub struct Reservation {
    pool: Pool,
    bytes: usize,
}

impl Reservation {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn resize(&mut self, bytes: usize) {
        let mut inner = self.pool.lock();
        inner.reserved = inner.reserved + bytes - std::mem::replace(&mut self.bytes, bytes);
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.resize(0);
    }
}

impl Pool {
    pub fn new(limit: usize, disk: Box<dyn Disk>) -> Self {
        Self(Arc::new(Mutex::new(Inner { limit, disk: Some(disk), ..Inner::default() })))
    }

    /// It keeps everything in memory.
    pub fn unlimited() -> Self {
        Self(Arc::new(Mutex::new(Inner { limit: usize::MAX, ..Inner::default() })))
    }

    fn lock(&self) -> MutexGuard<'_, Inner> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn limit(&self) -> usize {
        self.lock().limit
    }

    pub fn usage(&self) -> Usage {
        let inner = self.lock();
        Usage { memory: inner.memory(), disk: inner.disk_bytes }
    }

    /// A number above any that it has given before. It tells which of two tables was used last.
    pub fn moment(&self) -> u64 {
        self.lock().next()
    }

    /// Writes blocks to the disk, the coldest first, until the memory in use is `goal` or less. Returns whether it is.
    pub fn shrink_to(&self, goal: usize) -> bool {
        let mut inner = self.lock();
        while inner.memory() > goal && inner.write_file(true) {}
        inner.memory() <= goal
    }

    /// Writes the cold blocks to the disk, however much memory is free.
    pub fn write_cold(&self) {
        let mut inner = self.lock();
        while inner.cold.bytes >= FILE_BYTES[0].min(inner.limit / 16) && inner.write_file(false) {}
    }

    /// Why the disk takes no more, if it does not.
    pub fn refusal(&self) -> Option<String> {
        self.lock().refusal.clone()
    }

    /// Whether the limit is passed, and the disk is no help.
    pub fn is_stuck(&self) -> bool {
        let inner = self.lock();
        inner.refusal.is_some() && inner.memory() > inner.limit
    }

    pub fn retry(&self) {
        self.lock().refusal = None;
    }

    pub(super) fn reserve(&self) -> Reservation {
        Reservation { pool: self.clone(), bytes: 0 }
    }

    /// The size at which a block is full.
    pub(super) fn block_bytes(&self) -> usize {
        (self.limit() / 16).clamp(128, BLOCK_BYTES)
    }

    /// Takes a block. If the disk is full it stays in memory, whatever the limit.
    pub(super) fn put(&self, block: &[u8]) -> BlockId {
        let mut inner = self.lock();
        let id = inner.next();
        inner.reserved += BLOCK_OVERHEAD;
        inner.warm.insert(id, block.into());
        if inner.memory() > inner.limit && inner.warm.bytes >= (inner.limit / 8).clamp(FILE_BYTES[0], FILE_BYTES[1]) {
            inner.write_file(true);
        }
        id
    }

    /// Replaces `bytes` with a block.
    pub(super) fn get(&self, id: BlockId, bytes: &mut Vec<u8>) -> Result<(), Lost> {
        let inner = &mut *self.lock();
        if let Some(block) = inner.warm.blocks.get(&id).or(inner.cold.blocks.get(&id)) {
            block[..].clone_into(bytes);
            return Ok(());
        }
        let (Extent { file, at, length, checksum }, disk) = (inner.extents[&id], inner.disk.as_mut());
        let disk = disk.expect("a block that is not in memory was written");
        bytes.resize(length as usize, 0);
        match disk.read(file, at.into(), bytes) {
            Ok(()) if xxh3_64(bytes) == checksum => Ok(()),
            Ok(()) => Err(Lost(format!("a file in {disk} is not as it was written"))),
            Err(error) => Err(Lost(format!("cannot read a file in {disk}: {error}"))),
        }
    }

    /// These blocks will not be read soon.
    pub(super) fn chill(&self, ids: impl Iterator<Item = BlockId>) {
        let Inner { warm, cold, .. } = &mut *self.lock();
        ids.filter_map(|id| Some((id, warm.remove(id)?))).for_each(|(id, block)| cold.insert(id, block));
    }

    pub(super) fn free(&self, ids: impl Iterator<Item = BlockId>) {
        let mut inner = self.lock();
        ids.for_each(|id| inner.free(id));
    }
}

impl Inner {
    fn next(&mut self) -> u64 {
        self.counter += 1;
        self.counter
    }

    fn memory(&self) -> usize {
        self.reserved + self.cold.bytes + self.warm.bytes
    }

    /// Moves the coldest blocks to a new file. Returns whether it has.
    fn write_file(&mut self, takes_warm: bool) -> bool {
        let (file, mut bytes, mut extents) = (self.next(), Vec::new(), Vec::new());
        let Some(disk) = self.disk.as_mut().filter(|_| self.refusal.is_none()) else { return false };
        for (&id, block) in self.cold.blocks.iter().chain(self.warm.blocks.iter().take_while(|_| takes_warm)) {
            extents.push((
                id,
                Extent { file, at: bytes.len() as u32, length: block.len() as u32, checksum: xxh3_64(block) },
            ));
            bytes.extend_from_slice(block);
            if bytes.len() >= FILE_BYTES[1] {
                break;
            }
        }
        if bytes.is_empty() {
            return false;
        } else if let Err(error) = disk.write(file, &bytes) {
            self.refusal = Some(format!("cannot write to {disk}: {error}"));
            return false;
        }
        self.disk_bytes += bytes.len() as u64;
        self.files.insert(file, File { bytes: bytes.len() as u64, blocks: extents.len() });
        extents.iter().for_each(|&(id, _)| _ = self.cold.remove(id).or_else(|| self.warm.remove(id)));
        self.extents.extend(extents);
        true
    }

    fn free(&mut self, id: BlockId) {
        self.reserved -= BLOCK_OVERHEAD;
        let Some(Extent { file, .. }) = self.extents.remove(&id) else {
            return drop(self.warm.remove(id).or_else(|| self.cold.remove(id)));
        };
        let File { bytes, blocks } = self.files.get_mut(&file).expect("a file outlives its blocks");
        *blocks -= 1;
        if *blocks == 0 {
            self.disk_bytes -= *bytes;
            self.files.remove(&file);
            self.disk.iter_mut().for_each(|disk| disk.remove(file));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::spill::testing::Files;

    fn get(pool: &Pool, id: BlockId) -> Result<Vec<u8>, String> {
        let mut bytes = Vec::new();
        pool.get(id, &mut bytes).map(|()| bytes).map_err(|lost| lost.0)
    }

    #[test]
    fn cold_blocks_go_to_the_disk_at_once_and_others_when_memory_is_short() {
        let (files, pool) = Files::with_pool(8_000);
        let ids = [1, 2, 3].map(|byte| pool.put(&[byte; 1_000]));
        pool.chill([ids[1]].into_iter());
        pool.write_cold();
        assert_eq!(pool.usage(), Usage { memory: 2_000 + 3 * BLOCK_OVERHEAD, disk: 1_000 });
        assert!(pool.shrink_to(1_000) && pool.usage().disk == 3_000 && !pool.shrink_to(0));
        assert_eq!(ids.map(|id| get(&pool, id)), [1, 2, 3].map(|byte| Ok(vec![byte; 1_000])));
        pool.free(ids.into_iter());
        assert_eq!((pool.usage(), files.with(|files| files.len()).unwrap()), (Usage::default(), 0));
    }

    #[test]
    fn a_block_that_has_changed_on_the_disk_is_lost() {
        let (files, pool) = Files::with_pool(100);
        let id = pool.put(&[7; 1_000]);
        pool.shrink_to(0);
        files.with(|files| files.values_mut().for_each(|file| file[999] = 8)).unwrap();
        assert_eq!(get(&pool, id), Err("a file in the folder is not as it was written".into()));
    }

    #[test]
    fn a_full_disk_loses_nothing_and_matters_only_past_the_limit() {
        let (files, pool) = Files::with_pool(2_000);
        let room = files.0.lock().unwrap().take();
        let id = pool.put(&[7; 1_000]);
        assert!(!pool.shrink_to(0) && pool.refusal().unwrap().starts_with("cannot write to the folder: "));
        assert!(!pool.is_stuck());
        let mut table = pool.reserve();
        table.resize(1_000);
        assert!(pool.is_stuck());
        *files.0.lock().unwrap() = room;
        pool.retry();
        assert!(pool.shrink_to(2_000) && !pool.is_stuck() && get(&pool, id) == Ok(vec![7; 1_000]));
    }
}

//! The budget for all of an instance's state, and the blocks of its runs.
//!
//! Hash tables reserve their bytes here. Blocks stay in memory until that is short, or until they are called cold.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::files::Files;
use super::{Disk, Lost};

/// A reader holds one block of each run, and may read one in vain for each page.
const BLOCK_BYTES: usize = 32 << 10;

/// About what the pool and a run keep in memory for each block, wherever it is.
const BLOCK_OVERHEAD: usize = 32;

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
    blocks: BTreeMap<BlockId, Arc<[u8]>>,
    bytes: usize,
}

impl Resident {
    fn insert(&mut self, id: BlockId, block: Arc<[u8]>) {
        self.bytes += block.len();
        self.blocks.insert(id, block);
    }

    fn remove(&mut self, id: BlockId) -> Option<Arc<[u8]>> {
        self.blocks.remove(&id).inspect(|block| self.bytes -= block.len())
    }
}

#[derive(Debug, Default)]
struct Inner {
    limit: usize,
    files: Option<Files>,
    reserved: usize,
    cold: Resident,
    warm: Resident,
    last_block: BlockId,
    moment: u64,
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

impl Clone for Reservation {
    fn clone(&self) -> Self {
        let mut other = self.pool.reserve();
        other.resize(self.bytes);
        other
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.resize(0);
    }
}

impl Pool {
    pub fn new(limit: usize, disk: Box<dyn Disk>) -> Self {
        Self(Arc::new(Mutex::new(Inner { limit, files: Some(Files::new(disk)), ..Inner::default() })))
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
        Usage { memory: inner.memory(), disk: inner.files.as_ref().map_or(0, |files| files.bytes) }
    }

    /// A number above any that it has given before. It tells which of two tables was used last.
    pub fn moment(&self) -> u64 {
        let mut inner = self.lock();
        inner.moment += 1;
        inner.moment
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

    pub fn reserve(&self) -> Reservation {
        Reservation { pool: self.clone(), bytes: 0 }
    }

    /// The size at which a block is full.
    pub(super) fn block_bytes(&self) -> usize {
        (self.limit() / 16).clamp(128, BLOCK_BYTES)
    }

    /// Takes a block. If the disk is full it stays in memory, whatever the limit.
    pub(super) fn put(&self, block: &[u8]) -> BlockId {
        let mut inner = self.lock();
        inner.last_block += 1;
        let id = inner.last_block;
        inner.reserved += BLOCK_OVERHEAD;
        inner.warm.insert(id, block.into());
        if inner.memory() > inner.limit && inner.warm.bytes >= (inner.limit / 8).clamp(FILE_BYTES[0], FILE_BYTES[1]) {
            inner.write_file(true);
        }
        id
    }

    pub(super) fn get(&self, id: BlockId) -> Result<Arc<[u8]>, Lost> {
        let inner = &mut *self.lock();
        inner.warm.blocks.get(&id).or(inner.cold.blocks.get(&id)).cloned().map_or_else(|| inner.files().read(id), Ok)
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
    fn files(&mut self) -> &mut Files {
        self.files.as_mut().expect("a block that is not in memory was written")
    }

    fn memory(&self) -> usize {
        self.reserved + self.cold.bytes + self.warm.bytes
    }

    /// Moves the coldest blocks to a new file. Returns whether it has.
    fn write_file(&mut self, takes_warm: bool) -> bool {
        let Some(files) = self.files.as_mut().filter(|_| self.refusal.is_none()) else { return false };
        let (coldest, mut bytes) =
            (self.cold.blocks.iter().chain(self.warm.blocks.iter().take_while(|_| takes_warm)), 0);
        let fits = |(_, block): &(BlockId, &[u8])| {
            bytes += block.len();
            bytes - block.len() < FILE_BYTES[1]
        };
        let blocks: Vec<_> = coldest.map(|(&id, block)| (id, &block[..])).take_while(fits).collect();
        if blocks.is_empty() {
            return false;
        } else if let Err(refusal) = files.write(&blocks) {
            self.refusal = Some(refusal);
            return false;
        }
        Vec::from_iter(blocks.iter().map(|&(id, _)| id)).into_iter().for_each(|id| _ = self.take(id));
        true
    }

    /// Takes a block out of memory, if it is there.
    fn take(&mut self, id: BlockId) -> Option<Arc<[u8]>> {
        self.warm.remove(id).or_else(|| self.cold.remove(id))
    }

    fn free(&mut self, id: BlockId) {
        self.reserved -= BLOCK_OVERHEAD;
        if self.take(id).is_none() {
            self.files().free(id);
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::rngs::Xoshiro256PlusPlus;

    use super::*;
    use crate::state::spill::testing::pool_on_disk;
    use crate::state::spill::{DiskFault, ModelDisk};

    fn spoil(disk: &ModelDisk, fault: DiskFault) {
        disk.suffer(fault, &mut Xoshiro256PlusPlus::seed_from_u64(0));
    }

    fn get(pool: &Pool, id: BlockId) -> Result<Vec<u8>, String> {
        pool.get(id).map(|block| block.to_vec()).map_err(|lost| lost.0)
    }

    #[test]
    fn cold_blocks_go_to_the_disk_at_once_and_others_when_memory_is_short() {
        let (disk, pool) = pool_on_disk(8_000);
        let ids = [1, 2, 3].map(|byte| pool.put(&[byte; 1_000]));
        pool.chill([ids[1]].into_iter());
        pool.write_cold();
        assert_eq!(pool.usage(), Usage { memory: 2_000 + 3 * BLOCK_OVERHEAD, disk: 1_000 });
        assert!(pool.shrink_to(1_000) && pool.usage().disk == 3_000 && !pool.shrink_to(0));
        assert_eq!(ids.map(|id| get(&pool, id)), [1, 2, 3].map(|byte| Ok(vec![byte; 1_000])));
        pool.free(ids.into_iter());
        assert_eq!((pool.usage(), disk.files()), (Usage::default(), 0));
    }

    #[test]
    fn a_block_that_has_changed_on_the_disk_is_lost() {
        let (disk, pool) = pool_on_disk(100);
        let id = pool.put(&[7; 1_000]);
        pool.shrink_to(0);
        spoil(&disk, DiskFault::Damaged);
        assert_eq!(get(&pool, id), Err("a file in the model's disk is not as it was written".into()));
    }

    #[test]
    fn a_full_disk_loses_nothing_and_matters_only_past_the_limit() {
        let (disk, pool) = pool_on_disk(2_000);
        spoil(&disk, DiskFault::Full);
        let id = pool.put(&[7; 1_000]);
        assert!(!pool.shrink_to(0) && pool.refusal().unwrap().starts_with("cannot write to the model's disk: "));
        assert!(!pool.is_stuck());
        let mut table = pool.reserve();
        table.resize(1_000);
        assert!(pool.is_stuck());
        spoil(&disk, DiskFault::Freed);
        pool.retry();
        assert!(pool.shrink_to(2_000) && !pool.is_stuck() && get(&pool, id) == Ok(vec![7; 1_000]));
    }
}

//! The blocks that are on the disk. There are many to a file, and a file is removed with the last of them.
//!
//! What is kept of each in memory grows with the disk, so it is eight bytes: blocks come in stretches of consecutive ids.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::pool::BlockId;
use super::{Disk, Lost};

/// Blocks with consecutive ids, which lie one after another in a file.
#[derive(Debug)]
struct Stretch {
    file: u64,
    start: u32,
    /// Where each ends in the file, and its checksum. That is not in the file, so an older or another's file fails too.
    blocks: Vec<(u32, u32)>,
    live: usize,
}

#[derive(Debug)]
struct File {
    bytes: u64,
    stretches: usize,
}

#[derive(Debug)]
pub struct Files {
    disk: Box<dyn Disk>,
    /// By their first block.
    stretches: BTreeMap<BlockId, Stretch>,
    files: BTreeMap<u64, File>,
    written: u64,
    pub bytes: u64,
}

impl Files {
    pub fn new(disk: Box<dyn Disk>) -> Self {
        Self { disk, stretches: BTreeMap::new(), files: BTreeMap::new(), written: 0, bytes: 0 }
    }

    /// Writes a file of these blocks, or says why it cannot.
    pub fn write(&mut self, blocks: &[(BlockId, &[u8])]) -> Result<(), String> {
        self.written += 1;
        let (file, mut bytes) = (self.written, Vec::with_capacity(blocks.iter().map(|(_, block)| block.len()).sum()));
        let stretch = |blocks: &[(BlockId, &[u8])]| {
            let (start, live) = (bytes.len() as u32, blocks.len());
            let add = |&(_, block): &(_, &[u8])| {
                bytes.extend_from_slice(block);
                (bytes.len() as u32, crc32c::crc32c(block))
            };
            (blocks[0].0, Stretch { file, start, blocks: blocks.iter().map(add).collect(), live })
        };
        let stretches: Vec<_> = blocks.chunk_by(|a, b| a.0 + 1 == b.0).map(stretch).collect();
        self.disk.write(file, &bytes).map_err(|error| format!("cannot write to {}: {error}", self.disk))?;
        self.bytes += bytes.len() as u64;
        self.files.insert(file, File { bytes: bytes.len() as u64, stretches: stretches.len() });
        self.stretches.extend(stretches);
        Ok(())
    }

    pub fn read(&mut self, id: BlockId) -> Result<Arc<[u8]>, Lost> {
        let (first, stretch) = self.stretches.range(..=id).next_back().expect("the block was written");
        let index = (id - first) as usize;
        let start = index.checked_sub(1).map_or(stretch.start, |before| stretch.blocks[before].0);
        let (end, checksum) = stretch.blocks[index];
        let mut block = Arc::<[u8]>::from_iter(std::iter::repeat_n(0, (end - start) as usize));
        match self.disk.read(stretch.file, start.into(), Arc::make_mut(&mut block)) {
            Ok(()) if crc32c::crc32c(&block) == checksum => Ok(block),
            Ok(()) => Err(Lost(format!("a file in {} is not as it was written", self.disk))),
            Err(error) => Err(Lost(format!("cannot read a file in {}: {error}", self.disk))),
        }
    }

    pub fn free(&mut self, id: BlockId) {
        let (&first, stretch) = self.stretches.range_mut(..=id).next_back().expect("the block was written");
        stretch.live -= 1;
        if stretch.live > 0 {
            return;
        }
        let number = stretch.file;
        self.stretches.remove(&first);
        let file = self.files.get_mut(&number).expect("a file outlives its blocks");
        file.stretches -= 1;
        if file.stretches == 0 {
            self.bytes -= file.bytes;
            self.files.remove(&number);
            self.disk.remove(number);
        }
    }
}

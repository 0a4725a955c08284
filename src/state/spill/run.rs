//! A run: rows that are encoded, and sorted by their route's hash, their key and their label.
//!
//! The hash comes first because pages are cut by it. Runs never outlive the process, so their encoding has no version.

use std::ops::Range;
use std::sync::Arc;

use super::pool::BlockId;
use super::{Lost, Pool};
use crate::record::wire::{Cursor, Scan, put_bytes, put_long};

/// What a row takes here and not in partials: its hash, and a small label.
const ROW_OVERHEAD: usize = 9;

#[derive(Debug)]
struct Blocks {
    pool: Pool,
    /// Each with the hash of its first row.
    ids: Vec<(u64, BlockId)>,
    rows: usize,
    bytes: usize,
}

impl Drop for Blocks {
    fn drop(&mut self) {
        self.pool.free(self.ids.iter().map(|&(_, id)| id));
    }
}

/// Its clones share its blocks, which are freed with the last of them.
#[derive(Clone, Debug)]
pub struct Run(Arc<Blocks>);

impl Run {
    pub fn rows(&self) -> usize {
        self.0.rows
    }

    /// About what its rows take as partials.
    pub fn bytes(&self) -> usize {
        self.0.bytes - ROW_OVERHEAD * self.0.rows
    }

    pub(super) fn chill(&self) {
        self.0.pool.chill(self.0.ids.iter().map(|&(_, id)| id));
    }
}

/// It must be given rows in their order.
#[derive(Debug)]
pub struct RunWriter {
    blocks: Blocks,
    block_bytes: usize,
    open: Vec<u8>,
    first_hash: u64,
}

impl RunWriter {
    pub fn new(pool: &Pool) -> Self {
        let blocks = Blocks { pool: pool.clone(), ids: Vec::new(), rows: 0, bytes: 0 };
        Self { blocks, block_bytes: pool.block_bytes(), open: Vec::new(), first_hash: 0 }
    }

    #[inline]
    pub fn push(&mut self, (hash, key, label): (u64, &[u8], i64), seen: u64, cells: &[u8]) {
        if self.open.is_empty() {
            self.first_hash = hash;
        }
        self.open.extend_from_slice(&hash.to_le_bytes());
        put_bytes(key, &mut self.open);
        put_long(label, &mut self.open);
        put_long(seen as i64, &mut self.open);
        put_bytes(cells, &mut self.open);
        self.blocks.rows += 1;
        if self.open.len() >= self.block_bytes {
            self.end_block();
        }
    }

    fn end_block(&mut self) {
        self.blocks.ids.push((self.first_hash, self.blocks.pool.put(&self.open)));
        self.blocks.bytes += self.open.len();
        self.open.clear();
    }

    pub fn finish(mut self) -> Run {
        if !self.open.is_empty() {
            self.end_block();
        }
        self.blocks.ids.shrink_to_fit();
        Run(Arc::new(self.blocks))
    }
}

/// A place in a run, and the row that is there.
#[derive(Debug)]
pub struct RunReader {
    run: Run,
    next_block: usize,
    block: Vec<u8>,
    pub hash: u64,
    key: Range<usize>,
    pub label: i64,
    pub seen: u64,
    /// The next row begins where they end.
    cells: Range<usize>,
}

impl RunReader {
    /// At the first row whose hash is `from` or more, if there is one.
    pub fn seek(run: Run, from: u64) -> Result<Option<Self>, Lost> {
        let next_block = run.0.ids.partition_point(|&(first, _)| first < from).saturating_sub(1);
        let mut reader =
            Self { run, next_block, block: Vec::new(), hash: 0, key: 0..0, label: 0, seen: 0, cells: 0..0 };
        while reader.advance()? {
            if reader.hash >= from {
                return Ok(Some(reader));
            }
        }
        Ok(None)
    }

    #[inline]
    pub fn key(&self) -> &[u8] {
        &self.block[self.key.clone()]
    }

    #[inline]
    pub fn cells(&self) -> &[u8] {
        &self.block[self.cells.clone()]
    }

    /// Moves to the next row. Returns whether there is one.
    #[inline]
    pub fn advance(&mut self) -> Result<bool, Lost> {
        if self.cells.end == self.block.len() {
            let Some(&(_, id)) = self.run.0.ids.get(self.next_block) else { return Ok(false) };
            self.run.0.pool.get(id, &mut self.block)?;
            (self.next_block, self.cells) = (self.next_block + 1, 0..0);
        }
        self.parse().expect("the block is as it was written");
        Ok(true)
    }

    #[inline(always)]
    fn parse(&mut self) -> Scan<()> {
        let (mut cursor, length) = (Cursor { rest: &self.block[self.cells.end..] }, self.block.len());
        let span = |cursor: &mut Cursor<'_>| {
            cursor.bytes().map(|bytes| length - cursor.rest.len() - bytes.len()..length - cursor.rest.len())
        };
        self.hash = u64::from_le_bytes(cursor.array()?);
        self.key = span(&mut cursor)?;
        (self.label, self.seen) = (cursor.long()?, cursor.long()? as u64);
        self.cells = span(&mut cursor)?;
        Ok(())
    }
}

//! A run: rows that are encoded, and sorted by their route's hash, their key and their label.
//!
//! The hash comes first because pages are cut by it. Runs never outlive the process, so their encoding has no version.
//!
//! A block ends with *landmarks*, which are where some of its rows begin, and then with their number. So a reader can skip
//! to a hash by two binary searches.

use std::ops::Range;
use std::sync::Arc;

use super::pool::BlockId;
use super::{Lost, Pool};
use crate::record::wire::{Cursor, Scan, put_bytes, put_long};

/// What a row takes here and not in partials: its hash, and a small label.
const ROW_OVERHEAD: usize = 9;

const ROWS_TO_A_LANDMARK: usize = 16;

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
pub struct Run {
    blocks: Arc<Blocks>,
    /// It is added to each row's.
    label: i64,
}

impl Run {
    pub fn rows(&self) -> usize {
        self.blocks.rows
    }

    /// About what its rows take as partials.
    pub fn bytes(&self) -> usize {
        self.blocks.bytes - ROW_OVERHEAD * self.blocks.rows
    }

    /// The same rows, which have no labels, with this one.
    pub fn labelled(&self, label: i64) -> Self {
        Self { label, ..self.clone() }
    }

    pub(super) fn chill(&self) {
        self.blocks.pool.chill(self.blocks.ids.iter().map(|&(_, id)| id));
    }
}

/// It must be given rows in their order.
#[derive(Debug)]
pub struct RunWriter {
    blocks: Blocks,
    block_bytes: usize,
    open: Vec<u8>,
    landmarks: Vec<u32>,
    first_hash: u64,
}

impl RunWriter {
    pub fn new(pool: &Pool) -> Self {
        let blocks = Blocks { pool: pool.clone(), ids: Vec::new(), rows: 0, bytes: 0 };
        Self { blocks, block_bytes: pool.block_bytes(), open: Vec::new(), landmarks: Vec::new(), first_hash: 0 }
    }

    #[inline]
    pub fn push(&mut self, (hash, key, label): (u64, &[u8], i64), seen: u64, cells: &[u8]) {
        if self.open.is_empty() {
            self.first_hash = hash;
        } else if self.blocks.rows.is_multiple_of(ROWS_TO_A_LANDMARK) {
            self.landmarks.push(self.open.len() as u32);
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
        self.blocks.bytes += self.open.len();
        self.landmarks.push(self.landmarks.len() as u32);
        self.open.extend(self.landmarks.drain(..).flat_map(u32::to_le_bytes));
        self.blocks.ids.push((self.first_hash, self.blocks.pool.put(&self.open)));
        self.open.clear();
    }

    pub fn finish(mut self) -> Run {
        if !self.open.is_empty() {
            self.end_block();
        }
        self.blocks.ids.shrink_to_fit();
        Run { blocks: Arc::new(self.blocks), label: 0 }
    }
}

/// A place in a run, and the row that is there.
#[derive(Debug)]
pub struct RunReader {
    run: Run,
    next_block: usize,
    block: Arc<[u8]>,
    /// Where the block's rows end.
    rows_end: usize,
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
        let (next_block, block, rows_end, hash, key, label, seen, cells) = Default::default();
        let mut reader = Self { run, next_block, block, rows_end, hash, key, label, seen, cells };
        Ok(reader.skip_to(from)?.then_some(reader))
    }

    /// Moves to the first of the later rows whose hash is `from` or more. Returns whether there is one.
    pub fn skip_to(&mut self, from: u64) -> Result<bool, Lost> {
        let ids = &self.run.blocks.ids[self.next_block..];
        if let Some(passed) = ids.partition_point(|&(first, _)| first < from).checked_sub(1) {
            self.next_block += passed;
            self.load()?;
        }
        let landmarks = self.block[self.rows_end..].as_chunks::<4>().0.split_last().map_or(&[][..], |(_, all)| all);
        let is_before =
            |at: &[u8; 4]| self.block[place(at)..].first_chunk().is_some_and(|it| u64::from_le_bytes(*it) < from);
        if let Some(last) = landmarks[..landmarks.partition_point(is_before)].last() {
            self.cells.end = self.cells.end.max(place(last));
        }
        while self.advance()? {
            if self.hash >= from {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Moves to the start of the next block. Returns whether there is one.
    fn load(&mut self) -> Result<bool, Lost> {
        let Some(&(_, id)) = self.run.blocks.ids.get(self.next_block) else { return Ok(false) };
        self.block = self.run.blocks.pool.get(id)?;
        self.rows_end = self.block.len() - 4 * (1 + self.block.last_chunk().map_or(0, place));
        (self.next_block, self.cells) = (self.next_block + 1, 0..0);
        Ok(true)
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
        if self.cells.end == self.rows_end && !self.load()? {
            return Ok(false);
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
        (self.label, self.seen) = (self.run.label + cursor.long()?, cursor.long()? as u64);
        self.cells = span(&mut cursor)?;
        Ok(())
    }
}

fn place(bytes: &[u8; 4]) -> usize {
    u32::from_le_bytes(*bytes) as usize
}

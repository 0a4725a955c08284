//! Reads several runs as one. Rows with the same key and label are merged, and the others are never decoded here.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use super::run::{RunReader, RunWriter};
use super::{Decoder, Lost, Pool, Run};
use crate::state::State;

/// The least row is the greatest, so that it is on top of the heap.
#[derive(Debug)]
struct Head(Box<RunReader>);

impl Ord for Head {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        let (a, b) = (&other.0, &self.0);
        a.hash.cmp(&b.hash).then_with(|| (a.key(), a.label).cmp(&(b.key(), b.label)))
    }
}

impl PartialOrd for Head {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Head {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Head {}

/// All that the runs have of one key and label.
#[derive(Debug, Default)]
pub struct MergedRow {
    /// That of the key's route.
    pub hash: u64,
    pub key: Vec<u8>,
    pub label: i64,
    /// The first of the rows, as it was encoded.
    seen: u64,
    cells: Vec<u8>,
    /// The others.
    rest: State,
}

#[inline]
fn decode(decoder: &impl Decoder, key: &[u8], seen: u64, cells: &[u8]) -> State {
    if cells.is_empty() { State::of_count(seen) } else { decoder.decode(key, seen, cells).expect("we encoded them") }
}

impl MergedRow {
    #[inline]
    pub fn take_state(&mut self, decoder: &impl Decoder) -> State {
        let mut state = std::mem::take(&mut self.rest);
        state.absorb(decode(decoder, &self.key, self.seen, &self.cells));
        state
    }

    /// Leaves it with its key alone.
    pub fn clear(&mut self) {
        (self.seen, self.rest) = (0, State::default());
        self.cells.clear();
    }

    /// Its key, its records, and its cells as partials store them.
    #[inline]
    pub fn encoded(&mut self, decoder: &impl Decoder) -> (&[u8], u64, &[u8]) {
        if self.rest.seen > 0 {
            let state = self.take_state(decoder);
            self.seen = state.seen;
            self.cells.clear();
            state.put_cells(&mut self.cells);
        }
        (&self.key, self.seen, &self.cells)
    }

    #[inline]
    pub(super) fn write(&mut self, decoder: &impl Decoder, writer: &mut RunWriter) {
        let (hash, label, (key, seen, cells)) = (self.hash, self.label, self.encoded(decoder));
        writer.push((hash, key, label), seen, cells);
    }
}

#[derive(Debug)]
pub struct Merger {
    /// Nothing is read before the first row is asked for, so a merger that waits holds no block.
    unopened: Vec<Run>,
    from: u64,
    heads: BinaryHeap<Head>,
    row: MergedRow,
}

impl Merger {
    /// Of the rows whose hash is `from` or more.
    pub fn new(runs: &[Run], from: u64) -> Self {
        Self { unopened: runs.into(), from, heads: BinaryHeap::new(), row: MergedRow::default() }
    }

    /// Makes one run of all that is left.
    pub fn into_run(self, pool: &Pool, decoder: &impl Decoder) -> Result<Run, Lost> {
        self.into_run_where(pool, decoder, |_| Ok(true))
    }

    /// As [`Self::into_run`], of the rows that `keeps` takes.
    pub fn into_run_where(
        mut self,
        pool: &Pool,
        decoder: &impl Decoder,
        mut keeps: impl FnMut(&mut MergedRow) -> Result<bool, Lost>,
    ) -> Result<Run, Lost> {
        let mut writer = RunWriter::new(pool);
        while let Some(row) = self.next(decoder)? {
            if keeps(row)? {
                row.write(decoder, &mut writer);
            }
        }
        Ok(writer.finish())
    }

    /// One run of the rows that have these hashes, which rise. Its cost follows their number, and not the size of the runs.
    pub fn select(runs: &[Run], hashes: &[u64], pool: &Pool, decoder: &impl Decoder) -> Result<Run, Lost> {
        let (mut merger, mut writer) = (Self::new(runs, 0), RunWriter::new(pool));
        for &hash in hashes {
            merger.skip_to(hash)?;
            while merger.peek()?.is_some_and(|(next, _)| next == hash) {
                merger.next(decoder)?.into_iter().for_each(|row| row.write(decoder, &mut writer));
            }
        }
        Ok(writer.finish())
    }

    /// Passes over the rows whose hash is less.
    pub fn skip_to(&mut self, hash: u64) -> Result<(), Lost> {
        self.from = self.from.max(hash);
        while self.heads.peek().is_some_and(|head| head.0.hash < hash) {
            move_first(&mut self.heads, |reader| reader.skip_to(hash))?;
        }
        Ok(())
    }

    #[inline]
    fn open(&mut self) -> Result<(), Lost> {
        while let Some(run) = self.unopened.pop() {
            self.heads.extend(RunReader::seek(run, self.from)?.map(|reader| Head(Box::new(reader))));
        }
        Ok(())
    }

    /// The hash and the key of the next row.
    #[inline]
    pub fn peek(&mut self) -> Result<Option<(u64, &[u8])>, Lost> {
        self.open()?;
        Ok(self.heads.peek().map(|Head(first)| (first.hash, first.key())))
    }

    #[inline]
    pub fn next(&mut self, decoder: &impl Decoder) -> Result<Option<&mut MergedRow>, Lost> {
        self.next_relabelled(decoder, |label| label)
    }

    /// As [`Self::next`], with new labels. Where neighbours get the same one, they are merged.
    #[inline]
    pub(super) fn next_relabelled(
        &mut self,
        decoder: &impl Decoder,
        relabel: impl Fn(i64) -> i64,
    ) -> Result<Option<&mut MergedRow>, Lost> {
        self.open()?;
        let (Some(Head(first)), row) = (self.heads.peek(), &mut self.row) else { return Ok(None) };
        (row.hash, row.label, row.seen, row.rest) = (first.hash, relabel(first.label), first.seen, State::default());
        first.key().clone_into(&mut row.key);
        first.cells().clone_into(&mut row.cells);
        move_first(&mut self.heads, RunReader::advance)?;
        while let Some(Head(next)) = self.heads.peek()
            && (next.hash == row.hash && next.key() == row.key && relabel(next.label) == row.label)
        {
            row.rest.absorb(decode(decoder, &row.key, next.seen, next.cells()));
            move_first(&mut self.heads, RunReader::advance)?;
        }
        Ok(Some(row))
    }
}

#[inline]
fn move_first(heads: &mut BinaryHeap<Head>, to: impl FnOnce(&mut RunReader) -> Result<bool, Lost>) -> Result<(), Lost> {
    let Some(mut head) = heads.peek_mut() else { return Ok(()) };
    let has_more = to(&mut head.0);
    // A reader that has failed has no row that the heap could compare.
    if !matches!(has_more, Ok(true)) {
        PeekMut::pop(head);
    }
    has_more.map(drop)
}

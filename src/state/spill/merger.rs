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
    pub fn into_run(mut self, pool: &Pool, decoder: &impl Decoder) -> Result<Run, Lost> {
        let mut writer = RunWriter::new(pool);
        while let Some(row) = self.next(decoder)? {
            row.write(decoder, &mut writer);
        }
        Ok(writer.finish())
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
        advance(&mut self.heads)?;
        while let Some(Head(next)) = self.heads.peek()
            && (next.hash == row.hash && next.key() == row.key && relabel(next.label) == row.label)
        {
            row.rest.absorb(decode(decoder, &row.key, next.seen, next.cells()));
            advance(&mut self.heads)?;
        }
        Ok(Some(row))
    }
}

#[inline]
fn advance(heads: &mut BinaryHeap<Head>) -> Result<(), Lost> {
    let Some(mut head) = heads.peek_mut() else { return Ok(()) };
    let has_more = head.0.advance();
    // A reader that has failed has no row that the heap could compare.
    if !matches!(has_more, Ok(true)) {
        PeekMut::pop(head);
    }
    has_more.map(drop)
}

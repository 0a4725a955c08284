//! States by pane and key, laid out flat: a new key that is only counted costs no allocation of its own.
//!
//! Rows keep the order of their arrival, so the randomly seeded hash never shows in a result.

use std::hash::{BuildHasher, Hasher};
use std::hint::black_box;

use foldhash::fast::RandomState;

use super::State;
use super::index::Index;
use crate::model::time::Millis;

/// A table with fewer rows than this is in the cache already.
const CACHED_ROWS: usize = 4_096;

/// A list of states. A pane and key may repeat.
#[derive(Clone, Debug, Default)]
pub struct Rows {
    keys: Vec<u8>,
    rows: Vec<Row>,
    /// What the states hold beside their own size.
    heap_bytes: usize,
}

#[derive(Clone, Debug)]
struct Row {
    pane: Millis,
    key: std::ops::Range<usize>,
    state: State,
}

impl Rows {
    pub(crate) fn with_room(rows: usize, key_bytes: usize) -> Self {
        Self { keys: Vec::with_capacity(key_bytes), rows: Vec::with_capacity(rows), heap_bytes: 0 }
    }

    #[inline]
    pub fn push(&mut self, pane: Millis, key: &[u8], state: State) {
        let start = self.keys.len();
        self.keys.extend_from_slice(key);
        self.heap_bytes += state.heap_bytes();
        self.rows.push(Row { pane, key: start..self.keys.len(), state });
    }

    pub fn iter(&self) -> impl Iterator<Item = (Millis, &[u8], &State)> {
        self.rows.iter().map(|row| (row.pane, &self.keys[row.key.clone()], &row.state))
    }

    /// Hands out every row, and keeps the memory.
    pub fn drain(&mut self, mut each: impl FnMut(Millis, &[u8], State)) {
        self.rows.drain(..).for_each(|row| each(row.pane, &self.keys[row.key], row.state));
        self.keys.clear();
        self.heap_bytes = 0;
    }

    pub fn count(&self) -> usize {
        self.rows.len()
    }

    pub fn bytes(&self) -> usize {
        self.keys.capacity() + self.rows.capacity() * size_of::<Row>() + self.heap_bytes
    }

    #[inline]
    pub(super) fn at(&self, index: usize) -> (Millis, &[u8]) {
        let row = &self.rows[index];
        (row.pane, &self.keys[row.key.clone()])
    }

    pub(super) fn group_at(&self, index: usize) -> (&[u8], &State) {
        (self.at(index).1, &self.rows[index].state)
    }

    /// Leaves an empty state in its place.
    #[inline]
    pub(super) fn take(&mut self, index: usize) -> (Millis, &[u8], State) {
        let row = &mut self.rows[index];
        (row.pane, &self.keys[row.key.clone()], std::mem::take(&mut row.state))
    }

    pub(super) fn last_state(&mut self) -> &mut State {
        &mut self.rows.last_mut().expect("there is a row").state
    }
}

/// Rows with each pane and key once.
#[derive(Clone, Debug, Default)]
pub struct Table {
    rows: Rows,
    index: Index,
    seed: RandomState,
}

impl Table {
    /// How many keys [`Self::warm`] takes.
    pub const WARMED: usize = 32;

    /// The state of a pane and key, which starts empty.
    #[inline]
    pub fn state(&mut self, pane: Millis, key: &[u8]) -> &mut State {
        let row = self.row(pane, key);
        self.state_at(row)
    }

    #[inline]
    pub fn state_at(&mut self, row: usize) -> &mut State {
        &mut self.rows.rows[row].state
    }

    /// The place of a pane and key, until the table is drained.
    #[inline]
    pub fn row(&mut self, pane: Millis, key: &[u8]) -> usize {
        let hash = self.hash(pane, key);
        let row = self.index.find_or_add(hash, |row| self.rows.at(row) == (pane, key));
        if row == self.rows.count() {
            self.rows.push(pane, key, State::default());
        }
        row
    }

    #[inline(always)]
    fn hash(&self, pane: Millis, key: &[u8]) -> u32 {
        let mut hasher = self.seed.build_hasher();
        hasher.write_i64(pane);
        hasher.write(key);
        (hasher.finish() >> 32) as u32
    }

    /// Brings what these keys will need into the cache. One by one, each would wait for three misses in turn; in loops
    /// this short, the processor waits for all of them at once.
    pub fn warm<'k>(&self, pane: Millis, keys: impl Iterator<Item = &'k [u8]>) {
        let Rows { rows, keys: bytes, .. } = &self.rows;
        if rows.len() >= CACHED_ROWS {
            let mut hashes = [0; Self::WARMED];
            hashes.iter_mut().zip(keys).for_each(|(hash, key)| *hash = self.hash(pane, key));
            let spans =
                hashes.map(|hash| self.index.guess(hash)).map(|row| (rows[row].key.clone(), rows[row].state.seen));
            black_box(spans.map(|(key, seen)| (bytes.get(key.start).copied(), bytes.get(key.end).copied(), seen)));
        }
    }

    pub fn absorb(&mut self, rows: &mut Rows) {
        rows.drain(|pane, key, state| self.state(pane, key).absorb(state));
    }

    pub fn rows(&self) -> &Rows {
        &self.rows
    }

    /// The memory that the table may take at any moment, but for what its states hold beside their own size. Its rows count
    /// twice, because they are copied when they outgrow their place, and need room to be sorted.
    pub(super) fn peak_bytes(&self) -> usize {
        2 * self.least_bytes() + self.index.bytes()
    }

    /// The memory that its rows need at least, which is quick to tell.
    pub(crate) fn least_bytes(&self) -> usize {
        self.rows.keys.len() + size_of_val(&self.rows.rows[..])
    }

    pub fn into_rows(self) -> Rows {
        Rows { heap_bytes: self.rows.iter().map(|(.., state)| state.heap_bytes()).sum(), ..self.rows }
    }

    /// Hands out every row, and keeps the memory.
    pub fn drain(&mut self, each: impl FnMut(Millis, &[u8], State)) {
        self.rows.drain(each);
        self.index.clear();
    }
}

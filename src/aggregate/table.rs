//! States by pane and key, laid out flat: a new key costs no allocation of its own.
//!
//! Rows keep the order of their arrival, so the randomly seeded hash never shows in a result.

use std::hash::{BuildHasher, Hasher};

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::State;
use crate::time::Millis;

/// A list of states. A pane and key may repeat.
#[derive(Debug, Default)]
pub struct Rows {
    keys: Vec<u8>,
    rows: Vec<Row>,
}

#[derive(Debug)]
struct Row {
    pane: Millis,
    key: std::ops::Range<usize>,
    state: State,
}

impl Rows {
    pub fn push(&mut self, pane: Millis, key: &[u8], state: State) {
        let start = self.keys.len();
        self.keys.extend_from_slice(key);
        self.rows.push(Row { pane, key: start..self.keys.len(), state });
    }

    pub fn iter(&self) -> impl Iterator<Item = (Millis, &[u8], &State)> {
        self.rows.iter().map(|row| (row.pane, &self.keys[row.key.clone()], &row.state))
    }

    pub fn count(&self) -> usize {
        self.rows.len()
    }

    pub fn bytes(&self) -> usize {
        self.keys.capacity() + self.rows.capacity() * size_of::<Row>()
    }

    #[inline]
    fn at(&self, index: usize) -> (Millis, &[u8]) {
        let row = &self.rows[index];
        (row.pane, &self.keys[row.key.clone()])
    }
}

/// Rows with each pane and key once.
#[derive(Debug, Default)]
pub struct Table {
    rows: Rows,
    index: HashTable<usize>,
    seed: RandomState,
}

impl Table {
    /// The state of a pane and key, which starts empty.
    #[inline]
    pub fn state(&mut self, pane: Millis, key: &[u8]) -> &mut State {
        let Self { rows, index, seed } = self;
        let hash = |(pane, key): (Millis, &[u8])| {
            let mut hasher = seed.build_hasher();
            hasher.write_i64(pane);
            hasher.write(key);
            hasher.finish()
        };
        let wanted = hash((pane, key));
        let row = index.find(wanted, |&row| rows.at(row) == (pane, key)).copied().unwrap_or_else(|| {
            rows.push(pane, key, State::default());
            *index.insert_unique(wanted, rows.count() - 1, |&row| hash(rows.at(row))).get()
        });
        &mut rows.rows[row].state
    }

    pub fn merge(&mut self, rows: &Rows) {
        rows.iter().for_each(|(pane, key, state)| self.state(pane, key).merge(state));
    }

    pub fn rows(&self) -> &Rows {
        &self.rows
    }

    pub fn into_rows(self) -> Rows {
        self.rows
    }

    /// Empties the table and keeps its memory.
    pub fn clear(&mut self) {
        self.rows.keys.clear();
        self.rows.rows.clear();
        self.index.clear();
    }
}

//! Mergeable state by pane and key. Records, blocks, batches, panes and windows all combine through [`State::merge`].

mod best;
mod cell;
mod distinct;
mod doubt;
pub mod estimate;
mod figure;
mod first;
mod function;
mod group_by;
mod index;
pub mod key;
mod linear;
pub mod lookup;
mod moments;
pub mod panes;
mod parse;
mod quantile;
pub mod spill;
mod sum;
mod table;
mod values;

pub use cell::session_times;
pub(crate) use cell::{Kind, rearrange};
pub use doubt::{Arithmetic, Doubt, Formula, Side};
pub use figure::{Figure, Weights};
pub use first::First;
pub use function::Function;
pub use group_by::GroupBy;
pub use table::{Rows, Table};
pub use values::{Operands, Values};

use cell::Cell;

/// What is known of one group. It is never weighted, so the order of merging cannot matter.
#[derive(Clone, Debug, Default)]
pub struct State {
    /// The records read.
    pub seen: u64,
    /// One for each of the query's measures, or none at all before the first record.
    cells: Box<[Cell]>,
}

impl State {
    /// That of a group with no measures.
    pub(crate) fn of_count(seen: u64) -> Self {
        Self { seen, cells: Box::default() }
    }

    pub fn merge(&mut self, other: &State) {
        self.seen += other.seen;
        if self.cells.is_empty() {
            self.cells.clone_from(&other.cells);
        } else {
            self.cells.iter_mut().zip(&other.cells).for_each(|(cell, other)| cell.merge(other));
        }
    }

    /// As [`Self::merge`], but a first state is not copied.
    #[inline]
    pub fn absorb(&mut self, other: State) {
        if self.seen == 0 {
            *self = other;
        } else {
            self.merge(&other);
        }
    }

    /// A copy with only what an estimate weights.
    pub fn as_sample(&self) -> State {
        State { seen: self.seen, cells: self.cells.iter().map(Cell::as_sample).collect() }
    }

    /// The memory that it holds beside its own size.
    pub fn heap_bytes(&self) -> usize {
        self.cells.iter().map(Cell::bytes).sum()
    }

    /// The cells as partials store them. [`Values::decode`] reads them back.
    pub fn encode_cells(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.put_cells(&mut bytes);
        bytes
    }

    #[inline]
    pub(crate) fn put_cells(&self, out: &mut Vec<u8>) {
        self.cells.iter().for_each(|cell| cell.encode(out));
    }
}

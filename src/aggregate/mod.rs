//! Mergeable state by pane and key. Records, blocks, batches, panes and windows all combine through [`State::merge`].

pub mod key;
mod table;

use std::fmt;

pub use table::{Rows, Table};

use crate::estimate::Estimate;

/// A value that a job computes for each window and key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aggregate {
    Count,
}

impl Aggregate {
    pub fn parse(text: &str) -> Option<Self> {
        (text.split_whitespace().collect::<String>() == "count()").then_some(Aggregate::Count)
    }

    pub fn value(self, state: &State, estimate: Option<Estimate>) -> u64 {
        match self {
            Aggregate::Count => estimate.map_or(state.seen, |estimate| estimate.count),
        }
    }
}

impl fmt::Display for Aggregate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Aggregate::Count => f.write_str("count()"),
        }
    }
}

/// What is known of one group. It is never weighted, so the order of merging cannot matter.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct State {
    /// The records read.
    pub seen: u64,
}

impl State {
    pub fn merge(&mut self, other: &State) {
        self.seen += other.seen;
    }
}

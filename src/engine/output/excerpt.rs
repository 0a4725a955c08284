//! The first few rows of a window, kept as numbers so that they can be shown whatever the output's format.

use super::Verdict;
use crate::state::Figure;

#[derive(Clone, Debug)]
pub struct Excerpt {
    pub verdict: Verdict,
    /// Whether it is of a later page of the window, and so adds to the excerpt before.
    pub continues: bool,
    /// How many rows it was taken from.
    pub of: usize,
    pub rows: Vec<ExcerptRow>,
}

impl Excerpt {
    pub const ROWS_MAX: usize = 12;

    /// What rows are chosen and listed by: their place in a top, or else the most records first.
    pub fn order(rank: Option<usize>, seen: u64) -> impl Ord {
        (rank.unwrap_or(usize::MAX), std::cmp::Reverse(seen))
    }
}

#[derive(Clone, Debug)]
pub struct ExcerptRow {
    pub key: Vec<u8>,
    pub seen: u64,
    /// One for each of the job's values.
    pub figures: Vec<Figure>,
    pub rank: Option<usize>,
}

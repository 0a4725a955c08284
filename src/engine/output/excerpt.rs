//! The first few rows of a window, kept as numbers so that they can be shown whatever the output's format.

use super::{GroupRow, Verdict};
use crate::expr::Datum;
use crate::job::pipeline::{Query, Role};
use crate::record::Number;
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

    pub(crate) fn new(verdict: Verdict, continues: bool) -> Self {
        Self { verdict, continues, of: 0, rows: Vec::new() }
    }

    /// What rows are chosen and listed by: their place in a top, or else the most records first.
    pub fn order(rank: Option<usize>, seen: u64) -> impl Ord {
        (rank.unwrap_or(usize::MAX), std::cmp::Reverse(seen))
    }

    /// Counts a row, and keeps it if it is among the first. Of equals, the earlier comes first.
    #[inline]
    pub(crate) fn offer(&mut self, query: &Query, row: &GroupRow<'_, '_>) {
        self.of += 1;
        let (order, order_of) = (Self::order(row.rank, row.seen), |it: &ExcerptRow| Self::order(it.rank, it.seen));
        if self.rows.get(Self::ROWS_MAX - 1).is_some_and(|last| order_of(last) <= order) {
            return;
        }
        let number =
            |value: Datum<'_>| if let Datum::Float(it) = value { Some(Number::Float(it)) } else { value.number().ok() };
        let whole = |end| if let Number::Integer(end) = end { u64::try_from(end).ok() } else { None };
        let figures = (0..query.columns.len()).filter(|&at| query.columns[at].role == Role::Value).map(|at| Figure {
            value: number(row.values[at]),
            interval: row.interval(at).and_then(|[low, high]| Some([whole(low)?, whole(high)?])),
        });
        let new = ExcerptRow { key: row.key.to_vec(), seen: row.seen, figures: figures.collect(), rank: row.rank };
        self.rows.insert(self.rows.partition_point(|other| order_of(other) <= order), new);
        self.rows.truncate(Self::ROWS_MAX);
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

//! The first few rows of a window of `[aggregate]`, as the library's events have them. The program itself uses [`Listing`]s.

use super::Verdict;
use super::listing::{self, Cause, Listed, Listing};
use crate::job::pipeline::{Query, Role};
use crate::record::Number;
use crate::state::{Figure, key};

#[derive(Clone, Debug)]
pub struct Excerpt {
    pub verdict: Verdict,
    /// Whether it is of a later page of the window, and so adds to the excerpt before.
    pub continues: bool,
    /// How many rows it was taken from.
    pub of: usize,
    pub rows: Vec<ExcerptRow>,
}

#[derive(Clone, Debug)]
pub struct ExcerptRow {
    pub key: Vec<u8>,
    pub seen: u64,
    /// One for each of the job's values.
    pub figures: Vec<Figure>,
    pub rank: Option<usize>,
}

impl Excerpt {
    pub const ROWS_MAX: usize = 12;

    /// What rows are chosen and listed by: their place in a top, or else the most records first.
    pub fn order(rank: Option<usize>, seen: u64) -> impl Ord {
        listing::order(rank, seen)
    }

    /// `None` unless it is of a whole window of `[aggregate]`, with some row.
    pub(crate) fn of(queries: &[Query], listing: &Listing) -> Option<Self> {
        let query = &queries[listing.query];
        if query.name.is_some() || listing.of == 0 || matches!(listing.cause, Cause::Early | Cause::Corrected) {
            return None;
        }
        let mut rows = Vec::from_iter(listing.rows.iter().filter(|row| !row.retracted));
        rows.sort_by_key(|row| row.order());
        let rows = rows.into_iter().take(Self::ROWS_MAX).map(|row| ExcerptRow::of(query, row)).collect();
        Some(Self { verdict: listing.verdict.clone(), continues: listing.continues, of: listing.of, rows })
    }

    /// The way back, for a program that reports events to the dashboard by itself.
    pub(crate) fn into_listing(self, query: &Query, cause: Cause) -> Listing {
        let mut listing = Listing::new(0, self.verdict, cause, Self::ROWS_MAX);
        (listing.continues, listing.of) = (self.continues, self.of);
        listing.rows = self.rows.into_iter().map(|row| row.into_listed(query)).collect();
        listing
    }
}

impl ExcerptRow {
    fn of(query: &Query, row: &Listed) -> Self {
        let number = |json: &str| json.parse().map(Number::Integer).or_else(|_| json.parse().map(Number::Float)).ok();
        let whole = |end| if let Number::Integer(end) = end { u64::try_from(end).ok() } else { None };
        let values = row.values().into_iter().enumerate().filter(|&(at, _)| query.columns[at].role == Role::Value);
        let figures = values.map(|(at, json)| Figure {
            value: number(json.get()),
            interval: row.interval(at).and_then(|[low, high]| Some([whole(low)?, whole(high)?])),
        });
        Self { key: row.key.clone(), seen: row.seen, figures: figures.collect(), rank: row.rank }
    }

    fn into_listed(self, query: &Query) -> Listed {
        let mut fields = key::parts(&self.key).filter(|_| self.key != key::OVERFLOW);
        let mut figures = self.figures.iter();
        let (values, intervals): (Vec<Vec<u8>>, _) = (query.columns.iter())
            .map(|column| match figures.by_ref().take(usize::from(column.role == Role::Value)).next() {
                Some(Figure { value, interval }) => (
                    serde_json::to_vec(value).expect("a number can be written"),
                    interval.map(|ends| ends.map(|end| Number::Integer(end.into()))),
                ),
                None => ((column.role == Role::Key).then(|| fields.next()).flatten().unwrap_or(b"null").into(), None),
            })
            .unzip();
        let values = [b"[", &values.join(&b',')[..], b"]"].concat();
        Listed { key: self.key.clone(), seen: self.seen, rank: self.rank, retracted: false, values, intervals }
    }
}

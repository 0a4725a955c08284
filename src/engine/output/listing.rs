//! A copy of some of the rows that are written, for the dashboard and `output.prometheus`. It is the same whatever the output's
//! format.

use std::cmp::Reverse;

use serde_json::value::RawValue;

use super::{GroupRow, Verdict};
use crate::expr::Datum;
use crate::record::Number;

/// A longer value is cut in the middle.
const VALUE_BYTES_MAX: usize = 1_024;

/// The greatest rows of one page of a window, of one query.
#[derive(Clone, Debug)]
pub struct Listing {
    /// Its index among the job's.
    pub query: usize,
    pub verdict: Verdict,
    pub cause: Cause,
    /// Whether it is of a later page, and so adds to the listing before.
    pub continues: bool,
    /// How many rows it was taken from, but for those that are retracted.
    pub of: usize,
    pub rows: Vec<Listed>,
    rows_max: usize,
    /// Once rows have been dropped, that of the last that was not.
    last: Option<Order>,
}

/// Why rows were made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Closed,
    /// A window that was held has become final.
    Released,
    /// The window is still open. These two have only the groups that have changed.
    Early,
    Corrected,
    /// They were not written.
    Previewed,
}

#[derive(Clone, Debug)]
pub struct Listed {
    pub key: Vec<u8>,
    pub seen: u64,
    pub rank: Option<usize>,
    pub retracted: bool,
    /// A JSON list, with one for each of the query's columns.
    pub values: Vec<u8>,
    /// The same, or none in an exact window.
    pub intervals: Vec<Option<[Number; 2]>>,
}

/// A row's place in a top, or else the most records first.
pub type Order = (usize, Reverse<u64>);

pub fn order(rank: Option<usize>, seen: u64) -> Order {
    (rank.unwrap_or(usize::MAX), Reverse(seen))
}

impl Listing {
    /// The rows of a window that can be searched, and of any other.
    pub const MANY: usize = 20_000;
    pub const FEW: usize = 20;

    /// The dashboard keeps this many windows of a query, so older ones need no listing.
    pub const WINDOWS: usize = 120;

    pub fn new(query: usize, verdict: Verdict, cause: Cause, rows_max: usize) -> Self {
        Self { query, verdict, cause, continues: false, of: 0, rows: Vec::new(), rows_max, last: None }
    }

    #[inline]
    pub fn offer(&mut self, row: &GroupRow<'_, '_>) {
        self.of += usize::from(!row.retracted);
        if self.last.is_none_or(|last| order(row.rank, row.seen) < last) {
            self.rows.push(Listed::of(row));
            if self.rows.len() >= 2 * self.rows_max {
                self.cut();
            }
        }
    }

    /// Drops the rows past its limit. Of equals, the earlier stay.
    pub fn cut(&mut self) {
        if self.rows.len() > self.rows_max {
            self.rows.sort_by_key(Listed::order);
            self.rows.truncate(self.rows_max);
            self.last = self.rows.last().map(Listed::order);
        }
    }
}

impl Listed {
    fn of(row: &GroupRow<'_, '_>) -> Self {
        let mut values = Vec::with_capacity(64);
        for value in row.values.iter() {
            values.push(if values.is_empty() { b'[' } else { b',' });
            if value.bytes().len() <= VALUE_BYTES_MAX {
                value.write_json(&mut values);
            } else {
                Datum::Text(shortened(&value.to_json(), VALUE_BYTES_MAX).as_bytes()).write_json(&mut values);
            }
        }
        values.push(b']');
        let intervals = (0..row.intervals.len()).map(|place| row.interval(place)).collect();
        Self { key: row.key.into(), seen: row.seen, rank: row.rank, retracted: row.retracted, values, intervals }
    }

    pub fn order(&self) -> Order {
        order(self.rank, self.seen)
    }

    /// The JSON of each column.
    pub fn values(&self) -> Vec<&RawValue> {
        serde_json::from_slice(&self.values).unwrap_or_default()
    }

    pub fn interval(&self, place: usize) -> Option<[Number; 2]> {
        *self.intervals.get(place)?
    }

    /// About what it takes in memory.
    pub fn bytes(&self) -> usize {
        size_of::<Self>() + 2 * self.key.len() + self.values.capacity() + size_of_val(&self.intervals[..])
    }
}

/// A string's own text, and the JSON of any other value.
pub fn text_of(json: &str) -> String {
    serde_json::from_str(json).unwrap_or_else(|_| json.into())
}

/// A value's text with at most so many bytes. Long keys often differ only at their ends, so the middle goes.
pub fn shortened(json: &[u8], bytes_max: usize) -> String {
    let text = text_of(&String::from_utf8_lossy(json));
    if text.len() <= bytes_max {
        return text;
    }
    let (start, end) =
        (text.floor_char_boundary(bytes_max / 2 - 2), text.ceil_char_boundary(text.len() - bytes_max / 2 + 2));
    format!("{}…{}", &text[..start], &text[end..])
}

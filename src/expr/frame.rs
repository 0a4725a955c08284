//! All that an expression can read: a record's fields and origin, or the columns of a group's row.

use std::cell::Cell;

use super::{Datum, Misfit, Scratch};
use crate::model::block::Offset;
use crate::model::grid::Grid;
use crate::model::time::Millis;
use crate::record::Value;

/// What a record or a row has beside its fields and columns.
#[derive(Clone, Copy, Debug, Default)]
pub struct Origin {
    pub event_time: Option<Millis>,
    pub timestamp: Option<Millis>,
    pub offset: Option<Offset>,
    /// The start and the end of a row's window.
    pub window: [Millis; 2],
}

/// One part of an [`Origin`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fact {
    EventTime,
    /// The same, as a number.
    EventMillis,
    KafkaTimestamp,
    KafkaOffset,
    /// 0 for the start of a row's window, and 1 for its end.
    Window(usize),
    /// The same for the tumbling window of this size that a record is in.
    Tumble(usize, Grid),
}

impl Origin {
    pub(super) fn get(&self, fact: &Fact) -> Datum<'static> {
        let time = match *fact {
            Fact::KafkaOffset => return self.offset.map_or(Datum::Null, Datum::Integer),
            Fact::EventMillis => return self.event_time.map_or(Datum::Null, Datum::Integer),
            Fact::EventTime => self.event_time,
            Fact::KafkaTimestamp => self.timestamp,
            Fact::Window(edge) => Some(self.window[edge]),
            Fact::Tumble(edge, size) => self.event_time.map(|time| size.shift(time, edge as i64)),
        };
        Datum::time_at(time.and_then(|time| time.checked_mul(1_000))).unwrap_or(Datum::Null)
    }
}

/// The value of an expression that several places share, and the query that skipped a value for it, if one did.
pub(super) type Memo<'a> = Cell<Option<(Datum<'a>, Option<usize>)>>;

#[derive(Clone, Copy)]
pub struct Frame<'f, 'a> {
    pub slots: &'a [Value<'a>],
    /// The items that `UNNEST` has reached, or a group's keys, aggregates and ranks.
    pub columns: &'f [Datum<'a>],
    pub origin: &'f Origin,
    pub scratch: &'a Scratch,
    pub(super) memos: &'a [Memo<'a>],
}

impl<'f, 'a> Frame<'f, 'a> {
    /// For a record, with room for this many shared expressions.
    #[inline(always)]
    pub fn of_record(slots: &'a [Value<'a>], origin: &'f Origin, shared: usize, scratch: &'a Scratch) -> Self {
        let memos: &[Memo<'a>] = if shared == 0 { &[] } else { scratch.bump().alloc_slice_fill_default(shared) };
        Self { slots, columns: &[], origin, scratch, memos }
    }

    pub fn of_row(columns: &'f [Datum<'a>], origin: &'f Origin, scratch: &'a Scratch) -> Self {
        Self { slots: &[], columns, origin, scratch, memos: &[] }
    }

    #[inline(always)]
    pub fn with<'g>(&self, columns: &'g [Datum<'a>], origin: &'g Origin) -> Frame<'g, 'a> {
        Frame { slots: self.slots, columns, origin, scratch: self.scratch, memos: self.memos }
    }

    /// Counts a value that does not fit its operation, and returns the null that takes its place.
    #[cold]
    pub fn skip(&self, misfit: Misfit, operation: &str, operands: &[Datum<'_>]) -> Datum<'a> {
        self.scratch.skip(misfit, operation, operands, self.origin.offset);
        Datum::Null
    }
}

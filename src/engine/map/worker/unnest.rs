//! The steps of a query that has `UNNEST`: from one record to each combination of items that passes its filters.

use crate::expr::function::each_item;
use crate::expr::{Datum, Frame, Misfit};
use crate::job::pipeline::Step;
use crate::model::ledger::{Reason, Rejection};

/// The most items that one query may visit in one record, over all of its lists.
const ITEMS_MAX: usize = 100_000;

/// All combinations are found before any is counted, so a record that has too many counts nowhere in the query.
#[derive(Default)]
pub struct Combinations<'a> {
    /// Each one's columns, one after another.
    columns: Vec<Datum<'a>>,
    width: usize,
    visited: usize,
}

impl<'a> Combinations<'a> {
    pub fn new(steps: &'a [Step], frame: &Frame<'_, 'a>) -> Result<Self, Rejection> {
        let mut all = Self::default();
        all.walk(steps, frame, &mut Vec::new()).map(|()| all)
    }

    pub fn iter(&self) -> impl Iterator<Item = &[Datum<'a>]> {
        self.columns.chunks(self.width.max(1))
    }

    fn walk(&mut self, steps: &'a [Step], record: &Frame<'_, 'a>, path: &mut Vec<Datum<'a>>) -> Result<(), Rejection> {
        let frame = record.with(path, record.origin);
        let (list, keeps_empty, rest) = match Step::pass(steps, &frame) {
            None => return Ok(()),
            Some([Step::Unnest { list, keeps_empty }, rest @ ..]) => (list.value(&frame), *keeps_empty, rest),
            Some(_) => {
                record.scratch.spend(size_of_val(&path[..])).map_err(|_| super::makes_too_much())?;
                self.width = path.len();
                self.columns.extend_from_slice(path);
                return Ok(());
            }
        };
        let mut items = Vec::new();
        let walked = each_item(list, record.scratch, |item| {
            self.visited += 1;
            items.extend((self.visited <= ITEMS_MAX).then(|| [item, Datum::Integer(items.len() as i64 + 1)]));
        });
        match walked {
            _ if self.visited > ITEMS_MAX => {
                return Err(Rejection::new(
                    Reason::TooLarge,
                    format_args!("`UNNEST` makes more than {ITEMS_MAX} rows of it"),
                ));
            }
            Err(Misfit::TooLarge) => return Err(Rejection::new(Reason::TooLarge, "a list is too large for `UNNEST`")),
            Err(misfit) => _ = frame.skip(misfit, "UNNEST", &[list]),
            Ok(()) => {}
        }
        items.extend((keeps_empty && items.is_empty()).then_some([Datum::Null; 2]));
        items.into_iter().try_for_each(|item| {
            path.extend(item);
            self.walk(rest, record, path).map(|()| path.truncate(path.len() - 2))
        })
    }
}

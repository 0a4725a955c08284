//! The steps of a query that has `UNNEST` or `JOIN`: from one record to each combination of items that passes its filters.

use bumpalo::collections::Vec;

use crate::expr::function::each_item;
use crate::expr::{Datum, Expr, Frame, Misfit};
use crate::job::pipeline::{Join, Step};
use crate::model::ledger::{Reason, Rejection};
use crate::state::lookup::key_hash;

/// The most items that one query may visit in one record, over all of its lists and tables.
const ITEMS_MAX: usize = 100_000;

/// All combinations are found before any is counted, so a record that has too many counts nowhere in the query.
pub struct Combinations<'a> {
    /// Each one's columns, one after another.
    columns: Vec<'a, Datum<'a>>,
    width: usize,
    /// The columns of the one that is being made.
    path: Vec<'a, Datum<'a>>,
    visited: usize,
}

impl<'a> Combinations<'a> {
    pub fn new(steps: &'a [Step], frame: &Frame<'_, 'a>) -> Result<Self, Rejection> {
        let bump = frame.scratch.bump();
        let mut all = Self { columns: Vec::new_in(bump), width: 0, path: Vec::new_in(bump), visited: 0 };
        all.walk(steps, frame).map(|()| all)
    }

    pub fn iter(&self) -> impl Iterator<Item = &[Datum<'a>]> {
        self.columns.chunks(self.width.max(1))
    }

    fn walk(&mut self, steps: &'a [Step], record: &Frame<'_, 'a>) -> Result<(), Rejection> {
        let mut items = Vec::new_in(record.scratch.bump());
        let (keeps_empty, rest) = match Step::pass(steps, &record.with(&self.path, record.origin)) {
            None => return Ok(()),
            Some([Step::Unnest { list, keeps_empty }, rest @ ..]) => {
                self.unnest(list, record, &mut items)?;
                (*keeps_empty, rest)
            }
            Some([Step::Join(join), rest @ ..]) => {
                self.join(join, record, &mut items)?;
                (join.keeps_empty, rest)
            }
            Some(_) => {
                record.scratch.spend(size_of_val(&self.path[..])).map_err(|_| super::makes_too_much())?;
                self.width = self.path.len();
                self.columns.extend_from_slice_copy(&self.path);
                return Ok(());
            }
        };
        if self.visited > ITEMS_MAX {
            let detail = format_args!("`UNNEST` or `JOIN` makes more than {ITEMS_MAX} rows of it");
            return Err(Rejection::new(Reason::TooLarge, detail));
        }
        let placed = items.iter().zip(1..).map(|(&item, place)| [item, Datum::Integer(place)]);
        placed.chain((keeps_empty && items.is_empty()).then_some([Datum::Null; 2])).try_for_each(|columns| {
            self.path.extend_from_slice_copy(&columns);
            self.walk(rest, record).map(|()| self.path.truncate(self.path.len() - 2))
        })
    }

    fn unnest(
        &mut self,
        list: &'a Expr,
        record: &Frame<'_, 'a>,
        items: &mut Vec<'a, Datum<'a>>,
    ) -> Result<(), Rejection> {
        let list = list.value(&record.with(&self.path, record.origin));
        let walked = each_item(list, record.scratch, |item| {
            self.visited += 1;
            items.extend((self.visited <= ITEMS_MAX).then_some(item));
        });
        match walked {
            Err(Misfit::TooLarge) => return Err(Rejection::new(Reason::TooLarge, "a list is too large for `UNNEST`")),
            Err(misfit) => _ = record.skip(misfit, "UNNEST", &[list]),
            Ok(()) => {}
        }
        Ok(())
    }

    fn join(
        &mut self,
        join: &'a Join,
        record: &Frame<'_, 'a>,
        items: &mut Vec<'a, Datum<'a>>,
    ) -> Result<(), Rejection> {
        let (number, key) = &join.key;
        let Some(hash) =
            Expr::with_values(key, &record.with(&self.path, record.origin), |parts| key_hash(*number, parts))
        else {
            return Ok(());
        };
        for row in join.rows.read().find(hash).take(ITEMS_MAX + 1) {
            // The table may change once it is unlocked.
            let row = Datum::Text(record.scratch.copy(row).map_err(|_| super::makes_too_much())?);
            self.path.push(row);
            items.extend(join.condition.holds(&record.with(&self.path, record.origin)).then_some(row));
            self.path.pop();
            self.visited += 1;
        }
        Ok(())
    }
}

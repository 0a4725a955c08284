//! What evaluation needs beside a record: memory for the values that it makes, and a count of those that it skips.

use std::cell::{Cell, RefCell};

use bumpalo::Bump;

use super::Datum;
use crate::model::block::Offset;

/// The most that expressions may make of one record or one row. It bounds their time too.
pub const RECORD_BUDGET: usize = 64 << 20;

/// How much of a skipped value is shown.
const EXAMPLE_BYTES: usize = 60;

/// Why a value does not fit its operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Misfit {
    NotNumber,
    NotInteger,
    NotBool,
    NotText,
    NotTime,
    NotJson,
    NotList,
    NotPath,
    NotAddress,
    Overflow,
    ByZero,
    Domain,
    TooLarge,
}

/// These follow "skipped for".
impl std::fmt::Display for Misfit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Misfit::NotNumber => "not being a number",
            Misfit::NotInteger => "not being a whole number",
            Misfit::NotBool => "not being true or false",
            Misfit::NotText => "not being text",
            Misfit::NotTime => "not being a time",
            Misfit::NotJson => "not being JSON",
            Misfit::NotList => "not being a list",
            Misfit::NotPath => "not being a JSON path",
            Misfit::NotAddress => "not being an IP address or network",
            Misfit::Overflow => "being out of range",
            Misfit::ByZero => "a division by zero",
            Misfit::Domain => "having no result",
            Misfit::TooLarge => "being too large",
        })
    }
}

/// The values that one query has skipped, with the first of them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Skips {
    /// Its index among the job's.
    pub query: usize,
    pub values: u64,
    pub misfit: Misfit,
    /// The operator, function or column that it was for.
    pub operation: String,
    /// The start of each operand, as JSON.
    pub text: String,
    /// Its record's, or `None` in a group's row.
    pub offset: Option<Offset>,
}

#[derive(Debug)]
pub struct Scratch {
    bump: Bump,
    budget: usize,
    spent: Cell<usize>,
    /// The query that is being evaluated.
    pub query: Cell<usize>,
    /// Rises whenever a value comes of one that was skipped.
    pub(super) misfits: Cell<u64>,
    skips: RefCell<Vec<Skips>>,
}

impl Default for Scratch {
    fn default() -> Self {
        Self::with_budget(RECORD_BUDGET)
    }
}

impl Scratch {
    pub fn with_budget(budget: usize) -> Self {
        let (bump, spent, query, misfits, skips) = Default::default();
        Self { bump, budget, spent, query, misfits, skips }
    }

    /// Frees all values.
    #[inline(always)]
    pub fn reset(&mut self) {
        self.bump.reset();
        self.renew();
    }

    /// Starts the budget anew, for the next of several rows whose values are kept together.
    #[inline(always)]
    pub fn renew(&self) {
        self.spent.set(0);
    }

    /// For what is small, or has been paid for by [`Self::spend`].
    #[inline(always)]
    pub fn bump(&self) -> &Bump {
        &self.bump
    }

    /// Call it before making a value that could be larger than those it is made from.
    #[inline]
    pub fn spend(&self, bytes: usize) -> Result<(), Misfit> {
        self.spent.set(self.spent.get().checked_add(bytes).filter(|&it| it <= self.budget).ok_or(Misfit::TooLarge)?);
        Ok(())
    }

    pub fn copy(&self, bytes: &[u8]) -> Result<&[u8], Misfit> {
        self.spend(bytes.len()).map(|()| &*self.bump.alloc_slice_copy(bytes))
    }

    pub fn string(&self, text: &str) -> Result<&str, Misfit> {
        self.spend(text.len()).map(|()| &*self.bump.alloc_str(text))
    }

    /// Joins pieces, and stops as soon as they are too many.
    pub fn join<'p>(&self, pieces: impl IntoIterator<Item = &'p [u8]>) -> Result<&[u8], Misfit> {
        let mut joined = bumpalo::collections::Vec::new_in(&self.bump);
        for piece in pieces {
            self.spend(piece.len())?;
            joined.extend_from_slice_copy(piece);
        }
        Ok(joined.into_bump_slice())
    }

    /// Counts a value as skipped by the present query.
    #[cold]
    pub fn skip(&self, misfit: Misfit, operation: &str, operands: &[Datum<'_>], offset: Option<Offset>) {
        self.misfits.update(|count| count + 1);
        let (query, mut skips) = (self.query.get(), self.skips.borrow_mut());
        if let Some(known) = skips.iter_mut().find(|known| known.query == query) {
            return known.values += 1;
        }
        let start = |operand: &Datum<'_>| {
            let json = if operand.is_bulky() { b"a value".into() } else { operand.to_json() };
            String::from_utf8_lossy(&json[..json.len().min(EXAMPLE_BYTES)]).into_owned()
        };
        let text = operands.iter().take(3).map(start).collect::<Vec<_>>().join(" and ");
        skips.push(Skips { query, values: 1, misfit, operation: operation.into(), text, offset });
    }

    pub fn take_skips(&self) -> Vec<Skips> {
        self.skips.take()
    }
}

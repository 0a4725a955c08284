//! Values to values. Whatever the engine computes from a record or from a group's row is an [`Expr`]: a filter, a part
//! of a key, an aggregate's argument, a column.
//!
//! A language only parses and compiles to it. [`filter`] is the language of `input.filter` and `where`; SQL is in
//! `job/sql`. Evaluation never fails: a value that does not fit its operation becomes null, and is counted.

mod coerce;
mod datum;
mod decimal;
pub mod filter;
mod frame;
pub mod function;
mod interval;
mod operator;
pub mod order;
mod scratch;
mod spell;
pub mod stored;

pub use coerce::Numeric;
pub use datum::{Answer, Datum, Owned, Type};
pub use decimal::{Decimal, Rounding};
pub use frame::{Fact, Frame, Origin};
pub use interval::{DAY, Interval};
pub use operator::{Comparison, Operator};
pub use scratch::{Misfit, RECORD_BUDGET, Scratch, Skips};

use crate::record::{Slot, Value};
use filter::{Filter, Test};

/// A tree of steps over a [`Frame`]. Names are already bound to places in it.
///
/// Each thread has a clone of its own, because threads that share a regex contend for its scratch space.
#[derive(Clone, Debug)]
pub enum Expr {
    Slot(Slot),
    /// A slot of a format that has a schema, whose times and decimals keep their types.
    Declared(Slot),
    Column(usize),
    Fact(Fact),
    Constant(Owned),
    /// It is in several places, and is computed once for each record. The number is the same in all of them.
    Shared(usize, Box<Expr>),
    /// A test of the filter language, which is never null.
    Test(Box<Expr>, Test),
    Apply(Operator, Vec<Expr>),
}

impl Expr {
    pub fn constant(datum: Datum<'_>) -> Self {
        Expr::Constant(datum.into())
    }

    #[inline(always)]
    pub fn value<'a>(&'a self, frame: &Frame<'_, 'a>) -> Datum<'a> {
        let mut value = Datum::Null;
        self.put(frame, &mut value);
        value
    }

    /// Computes the value in the place where it will be read. A value that is returned is copied, and that copy stalls:
    /// it reads across the stores that have just made the value.
    ///
    /// Most expressions are a bare field or a constant, which costs a branch here and no call.
    #[inline(always)]
    pub fn put<'a>(&'a self, frame: &Frame<'_, 'a>, out: &mut Datum<'a>) {
        match self {
            Expr::Slot(slot) | Expr::Declared(slot) => match frame.slots[*slot] {
                Value::Integer(integer) => *out = Datum::Integer(integer),
                Value::Text(text) => *out = Datum::Text(text),
                _ => self.compute(frame, out),
            },
            Expr::Constant(constant) => *out = constant.get(),
            _ => self.compute(frame, out),
        }
    }

    /// Hands `then` the values of several.
    #[inline(always)]
    pub fn with_values<'a, T>(exprs: &'a [Expr], frame: &Frame<'_, 'a>, then: impl FnOnce(&[Datum<'a>]) -> T) -> T {
        let (mut few, mut many) = ([Datum::Null; 4], Vec::new());
        let values = few.get_mut(..exprs.len()).unwrap_or_else(|| {
            many.resize(exprs.len(), Datum::Null);
            &mut many
        });
        for (expr, value) in exprs.iter().zip(&mut *values) {
            expr.put(frame, value);
        }
        then(values)
    }

    /// The value as a field. A bare one stays in its slot, which spares it such a copy.
    #[inline(always)]
    pub fn lend<'s, 'a>(&'a self, frame: &Frame<'_, 'a>, computed: &'s mut Option<Value<'a>>) -> &'s Value<'a> {
        match *self {
            Expr::Slot(slot) => &frame.slots[slot],
            _ => computed.insert(self.value(frame).to_value(frame.scratch)),
        }
    }

    fn compute<'a>(&'a self, frame: &Frame<'_, 'a>, out: &mut Datum<'a>) {
        let field = |datum: Answer<'a>| datum.unwrap_or_else(|misfit| frame.skip(misfit, "a field", &[]));
        match self {
            Expr::Slot(slot) => *out = field(Datum::of(frame.slots[*slot], frame.scratch)),
            Expr::Declared(slot) => *out = field(Datum::of_declared(frame.slots[*slot], frame.scratch)),
            Expr::Column(index) => *out = frame.columns[*index],
            Expr::Fact(fact) => *out = frame.origin.get(fact),
            Expr::Constant(constant) => *out = constant.get(),
            Expr::Shared(index, expr) => *out = expr.once(*index, frame),
            Expr::Test(..) => *out = Datum::Bool(self.holds(frame)),
            Expr::Apply(operator, operands) => operator.put(operands, frame, out),
        }
    }

    /// Each query counts its own skipped values, so a value that came of one is computed again for another query.
    fn once<'a>(&'a self, index: usize, frame: &Frame<'_, 'a>) -> Datum<'a> {
        let (memo, query, misfits) = (&frame.memos[index], frame.scratch.query.get(), &frame.scratch.misfits);
        match memo.get() {
            Some((datum, None)) => datum,
            Some((datum, Some(skipper))) if skipper == query => {
                misfits.update(|count| count + 1);
                datum
            }
            _ => {
                let (before, datum) = (misfits.get(), self.value(frame));
                memo.set(Some((datum, (misfits.get() > before).then_some(query))));
                datum
            }
        }
    }

    /// Whether the value is true, as `WHERE` asks.
    #[inline(always)]
    pub fn holds<'a>(&'a self, frame: &Frame<'_, 'a>) -> bool {
        self.truth(frame) == Some(true)
    }

    /// `None` for null.
    #[inline]
    fn truth<'a>(&'a self, frame: &Frame<'_, 'a>) -> Option<bool> {
        match self {
            Expr::Test(operand, test) => Some(test.accepts(*operand.lend(frame, &mut None))),
            Expr::Apply(operator, operands) if operator.is_logical() => operator.truth(operands, frame),
            _ => match self.value(frame) {
                Datum::Bool(truth) => Some(truth),
                other if other.unwrapped().is_null() => None,
                other => other.boolean().inspect_err(|&misfit| _ = frame.skip(misfit, "a condition", &[other])).ok(),
            },
        }
    }

    /// Replaces each slot by what `resolve` gives for it.
    pub fn resolve(&mut self, resolve: &impl Fn(Slot) -> Expr) {
        match self {
            Expr::Slot(slot) => *self = resolve(*slot),
            Expr::Test(operand, _) => operand.resolve(resolve),
            Expr::Apply(_, operands) => operands.iter_mut().for_each(|operand| operand.resolve(resolve)),
            _ => {}
        }
    }
}

impl From<&Filter> for Expr {
    fn from(filter: &Filter) -> Self {
        match filter {
            Filter::Test(slot, test) => Expr::Test(Box::new(Expr::Slot(*slot)), test.clone()),
            Filter::Not(filter) => Expr::Apply(Operator::Not, vec![filter.as_ref().into()]),
            Filter::All(filters) => Expr::Apply(Operator::All, filters.iter().map(Expr::from).collect()),
            Filter::Any(filters) => Expr::Apply(Operator::Any, filters.iter().map(Expr::from).collect()),
        }
    }
}

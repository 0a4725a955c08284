//! Values to values. Whatever the engine computes from one record's fields is an [`Expr`]: a filter, a part of a key,
//! and an aggregate's argument and condition.
//!
//! A language only parses and compiles to it. [`filter`] is the language of `input.filter` and `where`.

pub mod filter;

use crate::record::{Slot, Value};
use filter::{Filter, Test};

/// A tree of steps over the slots that the decoder fills. Field names are already bound to slots.
#[derive(Clone, Debug)]
pub enum Expr {
    Slot(Slot),
    Constant(Value<'static>),
    Test(Box<Expr>, Test),
    Not(Box<Expr>),
    All(Vec<Expr>),
    Any(Vec<Expr>),
}

impl Expr {
    /// Most expressions are a bare field, which costs one branch here and no call.
    #[inline(always)]
    pub fn value<'a>(&self, slots: &[Value<'a>]) -> Value<'a> {
        match *self {
            Expr::Slot(slot) => slots[slot],
            _ => self.compute(slots),
        }
    }

    /// As [`Self::value`], but a bare field stays in its slot. A copy would read across the stores that have just filled that, and stall.
    #[inline(always)]
    pub fn lend<'s, 'a>(&self, slots: &'s [Value<'a>], computed: &'s mut Option<Value<'a>>) -> &'s Value<'a> {
        match *self {
            Expr::Slot(slot) => &slots[slot],
            _ => computed.insert(self.compute(slots)),
        }
    }

    fn compute<'a>(&self, slots: &[Value<'a>]) -> Value<'a> {
        match *self {
            Expr::Slot(slot) => slots[slot],
            Expr::Constant(value) => value,
            Expr::Test(..) | Expr::Not(_) | Expr::All(_) | Expr::Any(_) => Value::Bool(self.holds(slots)),
        }
    }

    /// Whether the value is `true`. `All` and `Any` stop at the first step that decides them.
    pub fn holds(&self, slots: &[Value<'_>]) -> bool {
        match self {
            Expr::Slot(_) | Expr::Constant(_) => self.value(slots) == Value::Bool(true),
            Expr::Test(operand, test) => test.accepts(operand.value(slots)),
            Expr::Not(step) => !step.holds(slots),
            Expr::All(steps) => steps.iter().all(|step| step.holds(slots)),
            Expr::Any(steps) => steps.iter().any(|step| step.holds(slots)),
        }
    }
}

impl From<&Filter> for Expr {
    fn from(filter: &Filter) -> Self {
        match filter {
            Filter::Test(slot, test) => Expr::Test(Box::new(Expr::Slot(*slot)), test.clone()),
            Filter::Not(filter) => Expr::Not(Box::new(filter.as_ref().into())),
            Filter::All(filters) => Expr::All(filters.iter().map(Expr::from).collect()),
            Filter::Any(filters) => Expr::Any(filters.iter().map(Expr::from).collect()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_condition_is_a_value_and_a_value_is_a_condition_only_if_it_is_true() {
        let slots = [Value::Bool(true), Value::Integer(1), Value::Null];
        let not_null = |slot| Expr::Test(Box::new(Expr::Slot(slot)), Test::NotNull).value(&slots);
        assert_eq!([1, 2].map(not_null), [Value::Bool(true), Value::Bool(false)]);
        assert_eq!([0, 1, 2].map(|slot| Expr::Slot(slot).holds(&slots)), [true, false, false]);
        assert_eq!(Expr::Constant(Value::Integer(7)).value(&slots), Value::Integer(7));
    }
}

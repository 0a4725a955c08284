//! What can be applied to operands. Those here choose which of them to evaluate; all else is a function's [`Call`].

use std::cmp::Ordering;

use super::function::Call;
use super::{Datum, Expr, Frame, order};
use crate::record::Value;

#[derive(Clone, Debug)]
pub enum Operator {
    Not,
    /// `AND` of any number, up to the first that is false.
    All,
    /// `OR` of any number, up to the first that is true.
    Any,
    Compare(Comparison),
    /// Conditions and their results by turns, and last the result if none holds.
    Case,
    Coalesce,
    Call(Call),
}

#[derive(Clone, Copy, Debug)]
pub struct Comparison {
    pub symbol: &'static str,
    /// Whether it holds if the left is less, equal and greater.
    holds: [bool; 3],
}

impl Comparison {
    pub const EQUAL: Self = Self { symbol: "=", holds: [false, true, false] };
    pub const UNEQUAL: Self = Self { symbol: "<>", holds: [true, false, true] };
    pub const LESS: Self = Self { symbol: "<", holds: [true, false, false] };
    pub const AT_MOST: Self = Self { symbol: "<=", holds: [true, true, false] };
    pub const GREATER: Self = Self { symbol: ">", holds: [false, false, true] };
    pub const AT_LEAST: Self = Self { symbol: ">=", holds: [false, true, true] };
    pub const ALL: [Self; 6] = [Self::EQUAL, Self::UNEQUAL, Self::LESS, Self::AT_MOST, Self::GREATER, Self::AT_LEAST];

    /// The same, with its operands swapped.
    pub fn flipped(self) -> Self {
        let [less, equal, greater] = self.holds;
        Self::ALL.into_iter().find(|other| other.holds == [greater, equal, less]).unwrap_or(self)
    }

    /// The greatest integer that it holds for against this one, if there is a greatest.
    pub fn most(self, right: i64) -> Option<i64> {
        (!self.holds[2]).then(|| right.saturating_sub((!self.holds[1]).into()))
    }

    #[inline(always)]
    fn accepts(&self, ordering: Ordering) -> bool {
        self.holds[(ordering as isize + 1) as usize]
    }

    #[inline(always)]
    fn truth<'a>(&self, operands: &'a [Expr], frame: &Frame<'_, 'a>) -> Option<bool> {
        // Most tests are of a field against a constant of its type, and those are compared where they lie.
        if let [Expr::Slot(slot) | Expr::Declared(slot), Expr::Constant(constant)] = operands {
            match (&frame.slots[*slot], constant.get()) {
                (Value::Integer(left), Datum::Integer(right)) => return Some(self.accepts(left.cmp(&right))),
                (Value::Text(left), Datum::Text(right)) => return Some(self.accepts((*left).cmp(right))),
                _ => {}
            }
        }
        self.truth_of_any(operands, frame)
    }

    fn truth_of_any<'a>(&self, operands: &'a [Expr], frame: &Frame<'_, 'a>) -> Option<bool> {
        let mut values = [Datum::Null; 2];
        operands[0].put(frame, &mut values[0]);
        operands[1].put(frame, &mut values[1]);
        if values.iter().any(Datum::is_null) {
            return None;
        }
        let skip = |&misfit: &_| _ = frame.skip(misfit, self.symbol, &values);
        Some(self.accepts(order::compare(&values[0], &values[1]).inspect_err(skip).ok()?))
    }
}

impl Expr {
    /// A number that an integer in `column` is at most wherever this condition holds, if one is plain to see.
    pub fn bound_on(&self, column: usize) -> Option<i64> {
        let Expr::Apply(operator, operands) = self else { return None };
        let bounds = || operands.iter().map(|operand| operand.bound_on(column));
        match (operator, &operands[..]) {
            (Operator::All, _) => bounds().flatten().min(),
            (Operator::Any, _) => bounds().try_fold(i64::MIN, |most, bound| Some(most.max(bound?))),
            (Operator::Compare(comparison), [Expr::Column(at), Expr::Constant(bound)]) if *at == column => {
                if let Datum::Integer(bound) = bound.get() {
                    comparison.most(bound)
                } else {
                    None
                }
            }
            (Operator::Compare(comparison), [Expr::Constant(bound), Expr::Column(at)]) if *at == column => {
                if let Datum::Integer(bound) = bound.get() {
                    comparison.flipped().most(bound)
                } else {
                    None
                }
            }
            _ => None,
        }
    }
}

impl Operator {
    /// Fingerprints hash it, so it never changes.
    pub fn name(&self) -> &str {
        match self {
            Operator::Not => "NOT",
            Operator::All => "AND",
            Operator::Any => "OR",
            Operator::Compare(comparison) => comparison.symbol,
            Operator::Case => "CASE",
            Operator::Coalesce => "coalesce",
            Operator::Call(call) => &call.name,
        }
    }

    #[inline(always)]
    pub(super) fn is_logical(&self) -> bool {
        matches!(self, Operator::Not | Operator::All | Operator::Any | Operator::Compare(_))
    }

    #[inline]
    pub(super) fn put<'a>(&'a self, operands: &'a [Expr], frame: &Frame<'_, 'a>, out: &mut Datum<'a>) {
        match self {
            Operator::Call(call) => call.put(operands, frame, out),
            Operator::Case => {
                let (branches, otherwise) = operands.as_chunks();
                let taken = branches.iter().find(|[condition, _]| condition.holds(frame));
                taken.map_or(&otherwise[0], |[_, result]| result).put(frame, out)
            }
            Operator::Coalesce => {
                for operand in operands {
                    operand.put(frame, out);
                    if !out.is_null() {
                        break;
                    }
                }
            }
            _ => *out = self.truth(operands, frame).map_or(Datum::Null, Datum::Bool),
        }
    }

    /// SQL's three-valued logic, in which `None` is null.
    #[inline]
    pub(super) fn truth<'a>(&'a self, operands: &'a [Expr], frame: &Frame<'_, 'a>) -> Option<bool> {
        let until = |decisive: bool| {
            let mut otherwise = Some(!decisive);
            for operand in operands {
                match operand.truth(frame) {
                    Some(truth) if truth == decisive => return Some(decisive),
                    Some(_) => {}
                    None => otherwise = None,
                }
            }
            otherwise
        };
        match self {
            Operator::Compare(comparison) => comparison.truth(operands, frame),
            Operator::Not => operands[0].truth(frame).map(|truth| !truth),
            Operator::All => until(false),
            Operator::Any => until(true),
            _ => unreachable!("only a logical operator is asked"),
        }
    }
}

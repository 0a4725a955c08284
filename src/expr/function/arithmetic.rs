//! The operators of arithmetic. Integers and decimals stay exact, and a float on either side makes a float.

use super::{Function, Known, calendar};
use crate::expr::{Answer, Datum, Decimal, Misfit, Numeric, Type};

pub const FUNCTIONS: &[Function] = &[
    Function::generic("+", 2..=2, sum_type, |it, _| {
        apply(it, i64::checked_add, |a, b| a.aligned(b, i128::checked_add), |a, b| a + b)
            .or_else(|misfit| calendar::plus(it[0], it[1]).unwrap_or(Err(misfit)))
    }),
    Function::generic("-", 2..=2, sum_type, |it, _| {
        apply(it, i64::checked_sub, |a, b| a.aligned(b, i128::checked_sub), |a, b| a - b)
            .or_else(|misfit| calendar::minus(it[0], it[1]).unwrap_or(Err(misfit)))
    }),
    Function::generic(
        "*",
        2..=2,
        |it| result_type(it, u8::saturating_add),
        |it, _| match *it {
            [Datum::Interval(interval), factor] | [factor, Datum::Interval(interval)] => {
                interval.times(factor.float()?).map(Datum::Interval).ok_or(Misfit::Overflow)
            }
            _ => apply(it, i64::checked_mul, Decimal::times, |a, b| a * b),
        },
    ),
    Function::generic("/", 2..=2, quotient_type, |it, _| match (it[0], divisor(it)?) {
        (Datum::Interval(interval), by) => interval.times(by.recip()).map(Datum::Interval).ok_or(Misfit::Overflow),
        (number, by) => Datum::float_of(number.float()? / by),
    }),
    Function::generic(
        "% mod",
        2..=2,
        |it| result_type(it, u8::max),
        |it, _| match *it {
            [Datum::Integer(number), Datum::Integer(by @ 1..)] => Ok(Datum::Integer(number % by)),
            _ => divisor(it)
                .and_then(|_| apply(it, i64::checked_rem, |a, b| a.aligned(b, i128::checked_rem), |a, b| a % b)),
        },
    ),
    Function::new("//", 2..=2, Type::Any, |it, _| {
        let (by, whole) = (divisor(it)?, |it: Datum<'_>| it.numeric().ok()?.exact().filter(|it| it.scale == 0));
        match whole(it[0]).zip(whole(it[1])) {
            Some(_) => apply(it, i64::checked_div, |a, b| a.aligned(b, i128::checked_div), |a, b| a / b),
            None => Datum::float_of(it[0].float()? / by),
        }
    }),
    Function::generic("NEGATE", 1..=1, same_type, |it, _| match it[0] {
        Datum::Interval(interval) => interval.times(-1.0).map(Datum::Interval).ok_or(Misfit::Overflow),
        number => apply(&[number, Datum::Integer(-1)], i64::checked_mul, Decimal::times, |a, b| a * b),
    }),
];

#[inline(always)]
fn apply<'a>(
    operands: &[Datum<'a>],
    integers: fn(i64, i64) -> Option<i64>,
    decimals: fn(Decimal, Decimal) -> Option<Decimal>,
    floats: fn(f64, f64) -> f64,
) -> Answer<'a> {
    match (operands[0].numeric()?, operands[1].numeric()?) {
        (Numeric::Integer(left), Numeric::Integer(right)) => {
            integers(left, right).map(Datum::Integer).ok_or(Misfit::Overflow)
        }
        (left, right) => match left.exact().zip(right.exact()) {
            Some((left, right)) => Datum::decimal_of(decimals(left, right)),
            None => Datum::float_of(floats(left.as_f64(), right.as_f64())),
        },
    }
}

fn divisor(operands: &[Datum<'_>]) -> Result<f64, Misfit> {
    Some(operands[1].float()?).filter(|&divisor| divisor != 0.0).ok_or(Misfit::ByZero)
}

/// That of a function which gives a number of the kind that it gets.
pub fn same_type(operands: &[Known<'_>]) -> Type {
    match operands[0].type_of {
        same @ (Type::Integer | Type::Float | Type::Decimal(_) | Type::Interval) => same,
        _ => Type::Any,
    }
}

fn result_type(operands: &[Known<'_>], scale: fn(u8, u8) -> u8) -> Type {
    match (operands[0].type_of, operands[1].type_of) {
        (Type::Integer, Type::Integer) => Type::Integer,
        (Type::Interval, Type::Integer | Type::Float | Type::Decimal(_) | Type::Interval)
        | (Type::Integer | Type::Float | Type::Decimal(_), Type::Interval) => Type::Interval,
        (Type::Decimal(left), Type::Decimal(right)) => Type::Decimal(scale(left, right).min(Decimal::DIGITS)),
        (decimal @ Type::Decimal(_), Type::Integer) | (Type::Integer, decimal @ Type::Decimal(_)) => decimal,
        (Type::Float, _) | (_, Type::Float) => Type::Float,
        _ => Type::Any,
    }
}

fn sum_type(operands: &[Known<'_>]) -> Type {
    match (operands[0].type_of, operands[1].type_of) {
        (Type::Time | Type::Date, Type::Interval) | (Type::Interval, Type::Time | Type::Date) => Type::Time,
        (Type::Date, Type::Integer) | (Type::Integer, Type::Date) => Type::Date,
        (Type::Date, Type::Date) => Type::Integer,
        (Type::Time | Type::Date, Type::Time | Type::Date) => Type::Interval,
        _ => result_type(operands, u8::max),
    }
}

/// A field is never an interval, and seldom the difference of two times that are fields.
fn quotient_type(operands: &[Known<'_>]) -> Type {
    if operands[0].type_of == Type::Interval { Type::Interval } else { Type::Float }
}

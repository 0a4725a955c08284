//! Which of a query's columns have an interval or are a bound, in a window that lacks records.

use super::term::{Term, What};
use crate::expr::{Operator, Type};
use crate::state::{Arithmetic, Doubt, Formula};

/// `aggregates` are those of the query's first level. A later one is made from estimates, and has no samples.
pub fn of_column(term: &Term, aggregates: &[Term]) -> Option<Doubt> {
    let rounded = |inner: &Term, digits: i32| match of_column(inner, aggregates)? {
        Doubt::Interval(formula, _) => Some(Doubt::Interval(formula, Some(digits))),
        bound => Some(bound),
    };
    match (&term.what, name(term), &term.args[..], term.type_of) {
        (&What::Value(0, place), ..) => of_aggregate(aggregates.get(place)?, place),
        (_, "round" | "floor" | "ceil", [inner], _) => rounded(inner, 0),
        (_, "round", [inner, digits], _) => rounded(inner, digits.constant()?.integer().ok()?.clamp(-15, 15) as i32),
        (_, name, [inner], Type::Integer) if is_cast(name) => rounded(inner, 0),
        (_, name, [inner], Type::Decimal(scale)) if is_cast(name) => rounded(inner, scale.min(15).into()),
        (_, name, [inner], Type::Float) if is_cast(name) => of_column(inner, aggregates),
        _ if term.constant().is_some() => None,
        _ => Some(Doubt::Interval(formula(term, aggregates)?, None)),
    }
}

fn of_aggregate(aggregate: &Term, place: usize) -> Option<Doubt> {
    // What `arg_min` gives may change either way.
    let (What::Aggregate(function, _), [_condition, _argument]) = (&aggregate.what, &aggregate.args[..]) else {
        return None;
    };
    Doubt::of(*function, place)
}

fn name(term: &Term) -> &str {
    if let What::Apply(operator) = &term.what { Operator::name(operator) } else { "" }
}

fn is_cast(name: &str) -> bool {
    name.trim_start_matches("TRY_").starts_with("CAST AS ")
}

fn formula(term: &Term, aggregates: &[Term]) -> Option<Formula> {
    let of = |term: &Term| formula(term, aggregates);
    let apply = |arithmetic, left, right| Some(Formula::Apply(arithmetic, Box::new([left, right])));
    match (&term.what, name(term), &term.args[..]) {
        (What::Constant(constant), ..) => Some(Formula::Constant(constant.get().float().ok()?)),
        (&What::Value(0, place), ..) => match of_aggregate(aggregates.get(place)?, place)? {
            Doubt::Interval(formula, _) => Some(formula),
            Doubt::Bound(_) => None,
        },
        (_, "+", [left, right]) => apply(Arithmetic::Add, of(left)?, of(right)?),
        (_, "-", [left, right]) => apply(Arithmetic::Subtract, of(left)?, of(right)?),
        (_, "*", [left, right]) => apply(Arithmetic::Multiply, of(left)?, of(right)?),
        (_, "/", [left, right]) => apply(Arithmetic::Divide, of(left)?, of(right)?),
        (_, "NEGATE", [inner]) => apply(Arithmetic::Subtract, Formula::Constant(0.0), of(inner)?),
        // These only guard against zero and null, where there is no interval anyway.
        (_, "nullif" | "coalesce", [inner, guard]) if guard.constant().is_some() => of(inner),
        (_, name, [inner]) if is_cast(name) && matches!(term.type_of, Type::Float | Type::Decimal(_)) => of(inner),
        _ => None,
    }
}

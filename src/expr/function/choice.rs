//! Functions that compare values, or choose among them.

use std::cmp::Ordering;

use super::{Call, Function, Known, MANY, kernel};
use crate::expr::order::compare;
use crate::expr::{Answer, Datum, Misfit, Owned, Type};

pub const FUNCTIONS: &[Function] = &[
    Function::new("IS_NULL", 1..=1, Type::Bool, |it, _| Ok(Datum::Bool(it[0].is_null()))).taking_null(),
    Function::new("IS_SAME", 2..=2, Type::Bool, |it, _| Ok(Datum::Bool(is_same(it[0], it[1])))).taking_null(),
    Function::new("IN", 2..=MANY, Type::Bool, |it, _| is_in(it[0], it[1..].iter().copied())).taking_null(),
    Function::generic(
        "nullif",
        2..=2,
        |it| it[0].type_of,
        |it, _| Ok(if is_same(it[0], it[1]) { Datum::Null } else { it[0] }),
    )
    .taking_null(),
    Function::generic("greatest", 1..=MANY, common_type, |it, _| extreme(it, Ordering::Greater)).taking_null(),
    Function::generic("least", 1..=MANY, common_type, |it, _| extreme(it, Ordering::Less)).taking_null(),
    // What `ORDER BY` sorts a value by, once it is JSON.
    Function::new("SORT_KEY", 1..=1, Type::Any, |it, _| {
        Ok(match it[0] {
            Datum::Time(time) | Datum::Date(time) => Datum::Integer(time),
            Datum::Interval(interval) => Datum::Decimal(interval.length().into()),
            other => other,
        })
    }),
];

/// Null is the same as null, and values that cannot be compared differ.
pub fn is_same(left: Datum<'_>, right: Datum<'_>) -> bool {
    match (left, right) {
        (Datum::Null, other) | (other, Datum::Null) => other.is_null(),
        _ => compare(&left, &right).is_ok_and(Ordering::is_eq),
    }
}

fn extreme<'a>(operands: &[Datum<'a>], wins: Ordering) -> Answer<'a> {
    operands.iter().filter(|it| !it.is_null()).try_fold(Datum::Null, |best, &next| {
        Ok(if best.is_null() || compare(&next, &best)? == wins { next } else { best })
    })
}

/// With no match, it is null if the list has a null, and a misfit if it has what cannot be compared.
fn is_in<'l>(wanted: Datum<'_>, list: impl Iterator<Item = Datum<'l>>) -> Answer<'static> {
    let mut otherwise: Result<_, Misfit> = Ok(Datum::Bool(false));
    for item in list {
        match (!wanted.is_null() && !item.is_null()).then(|| compare(&wanted, &item)) {
            Some(Ok(Ordering::Equal)) => return Ok(Datum::Bool(true)),
            Some(Ok(_)) => {}
            Some(Err(misfit)) => otherwise = Err(misfit),
            None => otherwise = otherwise.map(|_| Datum::Null),
        }
    }
    otherwise
}

/// `IN` for a list of constants. If they are all text or all integers, it takes a binary search.
pub fn in_list(list: &[Datum<'_>]) -> Call {
    let mut list: Vec<Owned> = list.iter().map(|&item| item.into()).collect();
    let only = [Type::Text, Type::Integer].into_iter().find(|&only| list.iter().all(|it| it.get().type_of() == only));
    list.sort_by(|a, b| crate::expr::order::sort(a.get(), b.get()));
    let constants = list.clone();
    let kernel = kernel(move |it, _| match only {
        Some(only) if it[0].type_of() == only => {
            let found = list.binary_search_by(|item| compare(&item.get(), &it[0]).expect("they are of one type"));
            Ok(Datum::Bool(found.is_ok()))
        }
        _ => is_in(it[0], list.iter().map(Owned::get)),
    });
    Call { constants, ..Call::new("IN".into(), kernel) }
}

/// The type that holds the values of all of these.
pub fn common_type(operands: &[Known<'_>]) -> Type {
    let types = operands.iter().filter(|it| !it.constant.is_some_and(|it| it.is_null())).map(|it| it.type_of);
    let common = |left, right| match (left, right) {
        _ if left == right => left,
        (Type::Decimal(left), Type::Decimal(right)) => Type::Decimal(left.max(right)),
        (decimal @ Type::Decimal(_), Type::Integer) | (Type::Integer, decimal @ Type::Decimal(_)) => decimal,
        (Type::Float, Type::Integer | Type::Decimal(_)) | (Type::Integer | Type::Decimal(_), Type::Float) => {
            Type::Float
        }
        (Type::Time, Type::Date) | (Type::Date, Type::Time) => Type::Time,
        _ => Type::Any,
    };
    types.reduce(common).unwrap_or(Type::Any)
}

//! How two values compare: in a condition, where their types must agree, and in a ranking, where any two have an order.

use std::borrow::Borrow;
use std::cmp::Ordering;

use super::coerce::Numeric;
use super::{Datum, Decimal, Misfit};

/// For `=`, `<` and their like. Neither is null. A string takes the type of the other side.
#[inline(always)]
pub fn compare(left: &Datum<'_>, right: &Datum<'_>) -> Result<Ordering, Misfit> {
    match (left, right) {
        (Datum::Integer(left), Datum::Integer(right)) => Ok(left.cmp(right)),
        (Datum::Text(left), Datum::Text(right)) => Ok(left.cmp(right)),
        _ => compare_any(*left, *right),
    }
}

fn compare_any(left: Datum<'_>, right: Datum<'_>) -> Result<Ordering, Misfit> {
    let either = |test: fn(&Datum<'_>) -> bool| test(&left.unwrapped()) || test(&right.unwrapped());
    match (left, right) {
        (Datum::Json(_), Datum::Json(_)) => Ok(sort(left, right)),
        // Both `j -> 'a' = '"x"'`, as DuckDB has it, and `j -> 'a' = 'x'` hold.
        (Datum::Json(_), Datum::Text(text)) if left.to_json() == text => Ok(Ordering::Equal),
        (Datum::Json(_), Datum::Text(_)) if !either(|it| it.is_number()) => {
            Ok(serde_json::from_slice::<String>(left.bytes()).map_or(left.to_json(), Vec::from)[..].cmp(right.bytes()))
        }
        (Datum::Text(_), Datum::Json(_)) => compare_any(right, left).map(Ordering::reverse),
        _ if either(|it| it.is_number()) => {
            let numeric = |it: Datum<'_>| match it {
                Datum::Bool(truth) => Ok(Numeric::Integer(truth.into())),
                _ => it.numeric(),
            };
            let (left, right) = (numeric(left)?, numeric(right)?);
            Ok(match left.exact().zip(right.exact()) {
                Some((left, right)) => left.compare(right),
                None => compare_floats(left, right),
            })
        }
        _ if either(|it| matches!(it, Datum::Bool(_))) => Ok(left.boolean()?.cmp(&right.boolean()?)),
        _ if either(|it| matches!(it, Datum::Time(_) | Datum::Date(_))) => Ok(left.time()?.cmp(&right.time()?)),
        _ if either(|it| matches!(it, Datum::Interval(_))) => {
            Ok(left.interval()?.length().cmp(&right.interval()?.length()))
        }
        _ if either(|it| it.is_bulky()) => Err(Misfit::TooLarge),
        _ => Ok(left.bytes().cmp(right.bytes())),
    }
}

fn compare_floats(left: Numeric, right: Numeric) -> Ordering {
    left.as_f64().partial_cmp(&right.as_f64()).expect("floats are finite")
}

/// A total order. Values of different types come in this order: truths, numbers, times, intervals, text, JSON, null.
#[inline(always)]
pub fn sort(left: Datum<'_>, right: Datum<'_>) -> Ordering {
    match (left, right) {
        (Datum::Integer(left), Datum::Integer(right)) => left.cmp(&right),
        _ => Sorted::of(left).cmp(&Sorted::of(right)),
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Sorted<'a> {
    Bool(bool),
    Number(SortedNumber),
    Time(i64),
    Interval(i128),
    Text(&'a [u8]),
    Json(Vec<u8>),
    Null,
}

impl<'a> Sorted<'a> {
    fn of(datum: Datum<'a>) -> Self {
        match datum.unwrapped() {
            Datum::Null => Sorted::Null,
            Datum::Bool(truth) => Sorted::Bool(truth),
            Datum::Time(time) | Datum::Date(time) => Sorted::Time(time),
            Datum::Interval(interval) => Sorted::Interval(interval.length()),
            it if it.is_number()
                && let Ok(numeric) = it.numeric() =>
            {
                Sorted::Number(SortedNumber(numeric))
            }
            it @ Datum::Json(_) => {
                let mut json = Vec::new();
                it.write_canonical(&mut json);
                Sorted::Json(json)
            }
            it => Sorted::Text(it.bytes()),
        }
    }
}

struct SortedNumber(Numeric);

/// Many exact numbers round to one float. If it equalled them all the order would not be total, so it counts as its
/// shortest digits.
impl Ord for SortedNumber {
    fn cmp(&self, other: &Self) -> Ordering {
        let digits = |it: Numeric| it.exact().or_else(|| Decimal::parse(&format!("{:e}", it.as_f64()), None));
        match (self.0.exact(), other.0.exact()) {
            (Some(left), Some(right)) => left.compare(right),
            (None, None) => compare_floats(self.0, other.0),
            _ => compare_floats(self.0, other.0).then_with(|| match (digits(self.0), digits(other.0)) {
                (Some(left), Some(right)) => left.compare(right),
                (left, right) => left.is_none().cmp(&right.is_none()),
            }),
        }
    }
}

impl PartialOrd for SortedNumber {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for SortedNumber {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for SortedNumber {}

/// How one expression of an `ORDER BY` sorts.
#[derive(Clone, Copy, Debug)]
pub struct Direction {
    pub is_descending: bool,
    pub has_nulls_first: bool,
}

impl Direction {
    pub const ASCENDING: Self = Self { is_descending: false, has_nulls_first: false };
    pub const DESCENDING: Self = Self { is_descending: true, has_nulls_first: false };

    #[inline(always)]
    pub fn sort(self, left: &Datum<'_>, right: &Datum<'_>) -> Ordering {
        match (left, right) {
            (Datum::Integer(left), Datum::Integer(right)) if self.is_descending => right.cmp(left),
            (Datum::Integer(left), Datum::Integer(right)) => left.cmp(right),
            _ => self.sort_any(*left, *right),
        }
    }

    fn sort_any(self, left: Datum<'_>, right: Datum<'_>) -> Ordering {
        let is_reversed = if left.is_null() || right.is_null() { self.has_nulls_first } else { self.is_descending };
        if is_reversed { sort(right, left) } else { sort(left, right) }
    }
}

/// The order of two rows, from their values pair by pair. The first pair that differs decides.
#[inline]
pub fn sort_rows<'a, D: Borrow<Datum<'a>>>(
    directions: impl Iterator<Item = Direction>,
    pairs: impl Iterator<Item = (D, D)>,
) -> Ordering {
    let mut each =
        directions.zip(pairs).map(|(direction, (left, right))| direction.sort(left.borrow(), right.borrow()));
    each.find(|ordering| ordering.is_ne()).unwrap_or(Ordering::Equal)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_order_is_total_where_floats_cannot_tell_numbers_apart() {
        let wide = 1 << 60;
        let rising = [
            Datum::Bool(true),
            Datum::Digits(b"-0.5"),
            Datum::Integer(wide - 1),
            Datum::Integer(wide),
            Datum::Float(wide as f64),
            Datum::Integer(wide + 100),
            Datum::Text(b"1"),
            Datum::Json(b"[1]"),
            Datum::Null,
        ];
        for (at, left) in rising.into_iter().enumerate() {
            assert!(rising.into_iter().enumerate().all(|(other, right)| sort(left, right) == at.cmp(&other)), "{left}");
        }
        assert!(sort(Datum::Integer(2), Datum::Digits(b"2.0")).is_eq());
    }
}

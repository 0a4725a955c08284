//! One measure's state for one group.
//!
//! Partials store cells one after another, in Avro's primitives. `docs/architecture.md` has the layout.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use super::best::Best;
use super::distinct::Distinct;
use super::first::First;
use super::moments::Moments;
use super::quantile::Histogram;
use super::sum::Sum;
use crate::expr::{Datum, Misfit};
use crate::record::Number;
use crate::record::wire::{Cursor, Flaw, Scan, put_long};

/// Editions store the names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Count,
    Sum,
    Min,
    Max,
    Distinct,
    Quantile,
    Best(#[serde(with = "Winner")] Ordering),
    Moments,
    First,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Ordering", rename_all = "snake_case")]
enum Winner {
    Less,
    Equal,
    Greater,
}

#[derive(Clone, Debug)]
pub enum Cell {
    Count(u64),
    Sum(Sum),
    /// With how a new number must compare to take its place.
    Extreme(Ordering, Option<Number>),
    Distinct(Distinct),
    Quantile(Histogram),
    Best(Best),
    Moments(Moments),
    First(First),
}

impl Cell {
    pub fn new(kind: Kind) -> Self {
        match kind {
            Kind::Count => Cell::Count(0),
            Kind::Sum => Cell::Sum(Sum::default()),
            Kind::Min => Cell::Extreme(Ordering::Less, None),
            Kind::Max => Cell::Extreme(Ordering::Greater, None),
            Kind::Distinct => Cell::Distinct(Distinct::default()),
            Kind::Quantile => Cell::Quantile(Histogram::default()),
            Kind::Best(wins) => Cell::Best(Best::new(wins)),
            Kind::First => Cell::First(First::default()),
            Kind::Moments => Cell::Moments(Moments::default()),
        }
    }

    /// Fails if the cell takes numbers, and the value is neither one nor null. `buffer` is any.
    #[inline(always)]
    pub fn add(&mut self, datum: &Datum<'_>, buffer: &mut Vec<u8>) -> Result<(), Misfit> {
        match (&mut *self, datum) {
            (_, Datum::Null) => {}
            (Cell::Count(count), _) => *count += 1,
            (Cell::Distinct(distinct), _) => distinct.add(datum, buffer),
            (Cell::Best(best), _) => best.add(*datum, Datum::Null),
            (Cell::Sum(sum), &Datum::Integer(integer)) => sum.add(Number::Integer(integer.into())),
            (Cell::Sum(sum), &Datum::Decimal(decimal)) => sum.add_decimal(decimal),
            _ => self.add_number(datum.number()?),
        }
        Ok(())
    }

    #[inline]
    fn add_number(&mut self, number: Number) {
        match self {
            Cell::Sum(sum) => sum.add(number),
            Cell::Extreme(wins, held) if held.is_none_or(|held| number.partial_cmp(&held) == Some(*wins)) => {
                *held = Some(number)
            }
            Cell::Quantile(histogram) => histogram.add(number.as_f64()),
            Cell::Moments(moments) => moments.add(number.as_f64()),
            _ => {}
        }
    }

    pub fn merge(&mut self, other: &Cell) {
        match (self, other) {
            (Cell::Count(count), Cell::Count(other)) => *count += other,
            (Cell::Sum(sum), Cell::Sum(other)) => sum.merge(other),
            (cell @ Cell::Extreme(..), Cell::Extreme(_, other)) => other.iter().for_each(|&it| cell.add_number(it)),
            (Cell::Distinct(distinct), Cell::Distinct(other)) => distinct.merge(other),
            (Cell::Quantile(histogram), Cell::Quantile(other)) => histogram.merge(other),
            (Cell::Best(best), Cell::Best(other)) => best.merge(other),
            (Cell::Moments(moments), Cell::Moments(other)) => moments.merge(other),
            (Cell::First(first), Cell::First(other)) => first.merge(other),
            _ => unreachable!("all states of a query have the same measures"),
        }
    }

    pub fn as_sample(&self) -> Cell {
        match self {
            Cell::Distinct(_) => Cell::new(Kind::Distinct),
            Cell::Best(best) => Cell::Best(Best::new(best.wins)),
            Cell::First(_) => Cell::new(Kind::First),
            _ => self.clone(),
        }
    }

    pub fn bytes(&self) -> usize {
        size_of::<Self>()
            + match self {
                Cell::Distinct(distinct) => distinct.heap_bytes(),
                Cell::Quantile(histogram) => histogram.heap_bytes(),
                Cell::Best(best) => best.heap_bytes(),
                Cell::First(first) => first.heap_bytes(),
                _ => 0,
            }
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        match self {
            Cell::Count(count) => put_long(*count as i64, out),
            Cell::Sum(sum) => sum.encode(out),
            Cell::Extreme(_, number) => put_number(*number, out),
            Cell::Distinct(distinct) => distinct.encode(out),
            Cell::Quantile(histogram) => histogram.encode(out),
            Cell::Best(best) => best.encode(out),
            Cell::Moments(moments) => moments.encode(out),
            Cell::First(first) => first.encode(out),
        }
    }

    pub fn decode(kind: Kind, cursor: &mut Cursor<'_>) -> Scan<Self> {
        Ok(match Cell::new(kind) {
            Cell::Count(_) => Cell::Count(cursor.length()? as u64),
            Cell::Sum(_) => Cell::Sum(Sum::decode(cursor)?),
            Cell::Extreme(wins, _) => Cell::Extreme(wins, take_number(cursor)?),
            Cell::Distinct(_) => Cell::Distinct(Distinct::decode(cursor)?),
            Cell::Quantile(_) => Cell::Quantile(Histogram::decode(cursor)?),
            Cell::Best(best) => Cell::Best(Best::decode(best.wins, cursor)?),
            Cell::First(_) => Cell::First(First::decode(cursor)?),
            Cell::Moments(_) => Cell::Moments(Moments::decode(cursor)?),
        })
    }
}

/// From encoded cells of the kinds `from`, those of `to`. Each of these has its place among the first, or else is empty.
pub fn rearrange(cells: &[u8], from: &[Kind], to: &[(Kind, Option<usize>)]) -> Option<Vec<u8>> {
    let (mut cursor, mut out) = (Cursor { rest: cells }, Vec::with_capacity(cells.len()));
    let bytes = |&kind: &Kind| {
        let rest = cursor.rest;
        Cell::decode(kind, &mut cursor).ok().map(|_| &rest[..rest.len() - cursor.rest.len()])
    };
    let old: Vec<&[u8]> = from.iter().map(bytes).collect::<Option<_>>()?;
    for &(kind, place) in to {
        match place {
            Some(place) => out.extend_from_slice(old.get(place)?),
            None => Cell::new(kind).encode(&mut out),
        }
    }
    cursor.rest.is_empty().then_some(out)
}

/// The first two cells of a session: the times of its first and last records.
pub fn session_times(cells: &[u8]) -> Option<[i64; 2]> {
    let mut cursor = Cursor { rest: cells };
    let mut time = || match take_number(&mut cursor) {
        Ok(Some(Number::Integer(time))) => time.try_into().ok(),
        _ => None,
    };
    Some([time()?, time()?])
}

/// As the union of `null`, `long`, `double` and a little-endian integer of 16 bytes.
pub fn put_number(number: Option<Number>, out: &mut Vec<u8>) {
    match number {
        None => put_long(0, out),
        Some(Number::Integer(wide)) if let Ok(long) = wide.try_into() => {
            [1, long].into_iter().for_each(|it| put_long(it, out))
        }
        Some(Number::Float(float)) => {
            put_long(2, out);
            out.extend(float.to_le_bytes());
        }
        Some(Number::Integer(wide)) => {
            put_long(3, out);
            out.extend(wide.to_le_bytes());
        }
    }
}

pub fn take_number(cursor: &mut Cursor<'_>) -> Scan<Option<Number>> {
    Ok(Some(match cursor.long()? {
        0 => return Ok(None),
        1 => Number::Integer(cursor.long()?.into()),
        2 => Number::Float(cursor.double()?),
        3 => Number::Integer(i128::from_le_bytes(cursor.array()?)),
        _ => return Err(Flaw::Invalid("an unknown kind of number")),
    }))
}

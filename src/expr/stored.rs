//! Values of any type as bytes, in Avro's primitives. Partials store them, so the encoding never changes.

use super::{Datum, Decimal, Interval};
use crate::record::wire::{Cursor, Flaw, Scan, put_bytes, put_long};
use crate::record::{Number, json};

/// The number of its type, and then its parts.
pub fn put_datum(datum: Datum<'_>, out: &mut Vec<u8>) {
    let mut put = |longs: &[i64]| longs.iter().for_each(|&long| put_long(long, out));
    match datum {
        Datum::Null => put(&[0]),
        Datum::Bool(truth) => put(&[1, truth.into()]),
        Datum::Integer(integer) => put(&[2, integer]),
        Datum::Float(float) => put(&[3, float.to_bits() as i64]),
        Datum::Decimal(Decimal { units, scale }) => put(&[4, (units >> 64) as i64, units as i64, scale.into()]),
        Datum::Time(time) => put(&[5, time]),
        Datum::Date(date) => put(&[6, date]),
        Datum::Interval(it) => put(&[7, it.months.into(), it.days.into(), it.micros]),
        Datum::Digits(_) => put(&[8]),
        Datum::Text(_) | Datum::Opaque(_) => put(&[9]),
        Datum::Json(_) => put(&[10]),
    }
    if let Datum::Digits(_) | Datum::Text(_) | Datum::Opaque(_) | Datum::Json(_) = datum {
        put_bytes(datum.bytes(), out);
    }
}

/// Of bytes that may come from anywhere.
pub fn take_datum<'a>(cursor: &mut Cursor<'a>) -> Scan<Datum<'a>> {
    match take_known(cursor)? {
        Datum::Digits(digits) if Number::parse(digits).is_none() => Err(Flaw::Invalid("digits that are no number")),
        Datum::Json(text) if json::parse(text).is_none() => Err(Flaw::Invalid("JSON that is not valid")),
        datum => Ok(datum),
    }
}

/// Values that [`put_datum`] has written one after another, or [`take_datum`] has checked.
#[inline]
pub fn datums(bytes: &[u8]) -> impl Iterator<Item = Datum<'_>> {
    let mut cursor = Cursor { rest: bytes };
    std::iter::from_fn(move || take_known(&mut cursor).ok())
}

#[inline]
fn take_known<'a>(cursor: &mut Cursor<'a>) -> Scan<Datum<'a>> {
    let datum = match cursor.long()? {
        0 => Some(Datum::Null),
        1 => Some(Datum::Bool(cursor.long()? != 0)),
        2 => Some(Datum::Integer(cursor.long()?)),
        3 => Datum::float_of(f64::from_bits(cursor.long()? as u64)).ok(),
        4 => {
            let units = i128::from(cursor.long()?) << 64 | i128::from(cursor.long()? as u64);
            Decimal::new(units, cursor.long()? as u8).map(Datum::Decimal)
        }
        5 => Datum::time_at(Some(cursor.long()?)).ok(),
        6 => Datum::date_at(Some(cursor.long()?)).ok(),
        7 => Some(Datum::Interval(Interval {
            months: cursor.long()? as i32,
            days: cursor.long()? as i32,
            micros: cursor.long()?,
        })),
        8 => Some(Datum::Digits(cursor.bytes()?)),
        9 => Some(Datum::Text(cursor.bytes()?)),
        10 => Some(Datum::Json(cursor.bytes()?)),
        _ => None,
    };
    datum.ok_or(Flaw::Invalid("a value that is not of its type"))
}

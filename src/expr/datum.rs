//! The value of an expression. Its type comes from the record, and is not known before.

use super::interval::{DAY, Micros};
use super::{Decimal, Interval, Misfit, Scratch};
use crate::record::{Number, Value, json};

/// The years 1 to 9999, less the last two days, which a time zone could take out of range.
const TIMES: std::ops::Range<Micros> = -62_135_596_800_000_000..253_402_128_000_000_000;

// The tag is as wide as that of a `Value`, for the same reason.
#[repr(u64)]
#[derive(Clone, Copy, Debug)]
pub enum Datum<'a> {
    Null,
    Bool(bool),
    Integer(i64),
    /// Finite.
    Float(f64),
    Decimal(Decimal),
    /// Any other number of a record, as written. It acts as a float, but a cast to `DECIMAL` keeps every digit.
    Digits(&'a [u8]),
    /// Not known to be UTF-8.
    Text(&'a [u8]),
    /// In UTC.
    Time(Micros),
    /// The time at which it starts.
    Date(Micros),
    Interval(Interval),
    /// Valid JSON with no white space around it: an object, a list, or whatever `->` has found.
    Json(&'a [u8]),
    /// A Kafka key or header that is not UTF-8, or a value that is too large to be made JSON.
    Opaque(&'a Value<'a>),
}

/// What an operation gives.
pub type Answer<'a> = Result<Datum<'a>, Misfit>;

/// What is known of an expression's values before any record is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Any,
    Bool,
    Integer,
    Float,
    /// With its scale.
    Decimal(u8),
    Text,
    Time,
    Date,
    Interval,
    Json,
}

impl std::fmt::Display for Type {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Type::Any => "any",
            Type::Bool => "boolean",
            Type::Integer => "bigint",
            Type::Float => "double",
            Type::Decimal(scale) => return write!(f, "decimal({}, {scale})", Decimal::DIGITS),
            Type::Text => "varchar",
            Type::Time => "timestamp",
            Type::Date => "date",
            Type::Interval => "interval",
            Type::Json => "json",
        })
    }
}

impl<'a> Datum<'a> {
    /// A field as a filter, a key or an aggregate of `[aggregate]` has it.
    pub fn of(value: Value<'a>, scratch: &'a Scratch) -> Answer<'a> {
        Ok(match value {
            Value::Null => Datum::Null,
            Value::Bool(truth) => Datum::Bool(truth),
            Value::Integer(integer) | Value::Time(integer, _) => Datum::Integer(integer),
            Value::Decimal(digits) => Datum::Digits(digits),
            Value::Float(float) => Datum::Float(float),
            Value::Text(text) => Datum::Text(text),
            Value::Escaped(text) if value.binary().is_none() => {
                scratch.spend(text.len())?;
                Datum::Text(scratch.bump().alloc_slice_copy(&json::unescape(text)))
            }
            Value::Nested(json) => Datum::Json(json),
            Value::Escaped(_) | Value::Bulky(_) => Datum::Opaque(scratch.bump().alloc(value)),
        })
    }

    /// As [`Self::of`], but the times and decimals that a schema declares keep their types.
    pub fn of_declared(value: Value<'a>, scratch: &'a Scratch) -> Answer<'a> {
        match value {
            Value::Time(units, nanos) => {
                Self::time_at((i128::from(units) * i128::from(nanos)).div_euclid(1_000).try_into().ok())
            }
            // The decoders write a decimal as `1999e-2`, and a float as `1.999e1`.
            Value::Decimal(digits)
                if !digits.contains(&b'.')
                    && let Some(decimal) = str::from_utf8(digits).ok().and_then(|it| Decimal::parse(it, None)) =>
            {
                Ok(Datum::Decimal(decimal))
            }
            _ => Self::of(value, scratch),
        }
    }

    /// As a field, for what reads only those: a filter's tests, and a time format.
    pub fn to_value(self, scratch: &'a Scratch) -> Value<'a> {
        let written = |text: Result<&'a [u8], Misfit>, make: fn(&'a [u8]) -> Value<'a>| text.map_or(Value::Null, make);
        match self {
            Datum::Null => Value::Null,
            Datum::Bool(truth) => Value::Bool(truth),
            Datum::Integer(integer) => Value::Integer(integer),
            Datum::Float(float) => Value::Float(float),
            Datum::Decimal(_) => written(self.spelt(scratch), Value::Decimal),
            Datum::Digits(digits) => Value::Decimal(digits),
            Datum::Text(text) => Value::Text(text),
            Datum::Time(time) => Value::Time(time, 1_000),
            Datum::Date(_) | Datum::Interval(_) => written(self.spelt(scratch), Value::Text),
            Datum::Json(json) => json::parse(json).unwrap_or(Value::Null),
            Datum::Opaque(value) => *value,
        }
    }

    pub fn float_of(float: f64) -> Answer<'a> {
        match float {
            _ if float.is_finite() => Ok(Datum::Float(float)),
            _ if float.is_nan() => Err(Misfit::Domain),
            _ => Err(Misfit::Overflow),
        }
    }

    pub fn decimal_of(decimal: Option<Decimal>) -> Answer<'a> {
        decimal.map(Datum::Decimal).ok_or(Misfit::Overflow)
    }

    pub fn time_at(time: Option<Micros>) -> Answer<'a> {
        time.filter(|time| TIMES.contains(time)).map(Datum::Time).ok_or(Misfit::Overflow)
    }

    /// The day that a time is in.
    pub fn date_at(time: Option<Micros>) -> Answer<'a> {
        let time = time.filter(|time| TIMES.contains(time)).ok_or(Misfit::Overflow)?;
        Ok(Datum::Date(time - time.rem_euclid(DAY)))
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Datum::Null)
    }

    pub fn type_of(&self) -> Type {
        match self {
            Datum::Null | Datum::Digits(_) | Datum::Opaque(_) => Type::Any,
            Datum::Bool(_) => Type::Bool,
            Datum::Integer(_) => Type::Integer,
            Datum::Float(_) => Type::Float,
            Datum::Decimal(decimal) => Type::Decimal(decimal.scale),
            Datum::Text(_) => Type::Text,
            Datum::Time(_) => Type::Time,
            Datum::Date(_) => Type::Date,
            Datum::Interval(_) => Type::Interval,
            Datum::Json(_) => Type::Json,
        }
    }

    /// What it borrows.
    pub fn bytes(&self) -> &'a [u8] {
        match *self {
            Datum::Digits(bytes) | Datum::Text(bytes) | Datum::Json(bytes) => bytes,
            Datum::Opaque(value) => value.binary().unwrap_or_default(),
            _ => &[],
        }
    }

    /// The same value, with a copy of its bytes. A binary key becomes text.
    pub fn with_bytes<'b>(self, bytes: &'b [u8]) -> Datum<'b> {
        match self {
            Datum::Null => Datum::Null,
            Datum::Bool(truth) => Datum::Bool(truth),
            Datum::Integer(integer) => Datum::Integer(integer),
            Datum::Float(float) => Datum::Float(float),
            Datum::Decimal(decimal) => Datum::Decimal(decimal),
            Datum::Time(time) => Datum::Time(time),
            Datum::Date(date) => Datum::Date(date),
            Datum::Interval(interval) => Datum::Interval(interval),
            Datum::Digits(_) => Datum::Digits(bytes),
            Datum::Text(_) | Datum::Opaque(_) => Datum::Text(bytes),
            Datum::Json(_) => Datum::Json(bytes),
        }
    }
}

impl From<Number> for Datum<'_> {
    fn from(number: Number) -> Self {
        match number {
            Number::Integer(wide) => wide.try_into().map_or(Datum::Decimal(wide.into()), Datum::Integer),
            Number::Float(float) => Datum::Float(float),
        }
    }
}

/// A value that outlives its record.
#[derive(Clone, Debug)]
pub struct Owned {
    datum: Datum<'static>,
    bytes: Box<[u8]>,
}

impl Owned {
    #[inline(always)]
    pub fn get(&self) -> Datum<'_> {
        match self.datum {
            Datum::Text(_) => Datum::Text(&self.bytes),
            Datum::Json(_) => Datum::Json(&self.bytes),
            Datum::Digits(_) => Datum::Digits(&self.bytes),
            plain => plain,
        }
    }
}

impl From<Datum<'_>> for Owned {
    fn from(datum: Datum<'_>) -> Self {
        Self { datum: datum.with_bytes(&[]), bytes: datum.bytes().into() }
    }
}

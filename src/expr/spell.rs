//! Values written out: as text for a cast, as JSON for a row, and as canonical JSON for a key.

use std::fmt::{self, Write};

use super::coerce::civil;
use super::interval::{DAY, write_clock};
use super::{Datum, Misfit, Scratch};
use crate::record::canonical::{self, write_json};
use crate::record::{Value, json};

/// As Python and DuckDB write a float: `1.0`, `0.0001`, `1e-05` and `1e+16`.
fn write_float(float: f64, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    if float == 0.0 || (1e-4..1e16).contains(&float.abs()) {
        return write!(f, "{float:?}");
    }
    let text = format!("{float:e}");
    let (digits, exponent) = text.split_once('e').expect("it has an exponent");
    write!(f, "{digits}e{:+03}", exponent.parse::<i32>().expect("an exponent is an integer"))
}

/// What a cast to `VARCHAR` gives.
impl fmt::Display for Datum<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Datum::Null => f.write_str("null"),
            Datum::Bool(truth) => truth.fmt(f),
            Datum::Integer(integer) => integer.fmt(f),
            Datum::Float(float) => write_float(float, f),
            Datum::Decimal(decimal) => decimal.fmt(f),
            Datum::Digits(digits)
                if digits.iter().any(|it| b".eE".contains(it))
                    && let Ok(float) = self.float() =>
            {
                write_float(float, f)
            }
            Datum::Digits(_) | Datum::Text(_) | Datum::Opaque(_) => String::from_utf8_lossy(self.bytes()).fmt(f),
            Datum::Time(time) => {
                write!(f, "{}", civil(time).date())?;
                f.write_char(' ')?;
                write_clock(time.rem_euclid(DAY).unsigned_abs(), f)
            }
            Datum::Date(date) => civil(date).date().fmt(f),
            Datum::Interval(interval) => interval.fmt(f),
            Datum::Json(_) => String::from_utf8_lossy(&self.to_json()).fmt(f),
        }
    }
}

impl<'a> Datum<'a> {
    /// As a cast to `VARCHAR`.
    pub fn spelt(self, scratch: &'a Scratch) -> Result<&'a [u8], Misfit> {
        match self {
            _ if self.is_bulky() => Err(Misfit::TooLarge),
            Datum::Text(_) | Datum::Opaque(_) => Ok(self.bytes()),
            Datum::Integer(integer) => scratch.copy(itoa::Buffer::new().format(integer).as_bytes()),
            _ => scratch.copy(self.to_string().as_bytes()),
        }
    }

    /// Whether it is an Avro value that was too large to be made JSON, and so cannot be written.
    pub fn is_bulky(&self) -> bool {
        matches!(self, Datum::Opaque(Value::Bulky(_)))
    }

    /// A number keeps the digits that it has, and a time is in RFC 3339.
    pub fn write_json(self, out: &mut Vec<u8>) {
        match self {
            Datum::Null | Datum::Opaque(Value::Bulky(_)) => out.extend_from_slice(b"null"),
            Datum::Bool(truth) => write_json(&truth, out),
            Datum::Integer(integer) => canonical::write_integer(integer, out),
            Datum::Float(float) => write_json(&float, out),
            Datum::Decimal(decimal) => decimal.spell(|piece| out.extend_from_slice(piece.as_bytes())),
            Datum::Digits(digits) => out.extend_from_slice(digits),
            Datum::Text(text) => canonical::write_text(text, out),
            Datum::Time(time) => write_json(&format_args!("{}Z", civil(time)), out),
            Datum::Date(_) | Datum::Interval(_) => write_json(&format_args!("{self}"), out),
            Datum::Json(json) => json::compact(json, out),
            Datum::Opaque(value) => canonical::write(*value, out),
        }
    }

    pub fn to_json(self) -> Vec<u8> {
        let mut json = Vec::new();
        self.write_json(&mut json);
        json
    }

    /// Equal values get equal bytes.
    pub fn write_canonical(self, out: &mut Vec<u8>) {
        match self {
            Datum::Float(float) => canonical::write(Value::Float(float), out),
            Datum::Decimal(decimal) => Datum::Decimal(decimal.trimmed()).write_json(out),
            Datum::Digits(digits) => canonical::write(Value::Decimal(digits), out),
            Datum::Json(json) => canonical::write(json::parse(json).unwrap_or(Value::Null), out),
            _ => self.write_json(out),
        }
    }
}

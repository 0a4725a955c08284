//! A value as the type that an operation needs. A string that spells a number, a time or a truth counts as one.

use jiff::SignedDuration;
use jiff::civil::{self, DateTime};
use jiff::fmt::temporal::Pieces;

use super::interval::{Micros, SECOND};
use super::{Datum, Decimal, Interval, Misfit, Scratch};
use crate::record::{Number, TimeFormat, Value, json};

const EPOCH: DateTime = civil::datetime(1970, 1, 1, 0, 0, 0, 0);

/// The date and time of day, in UTC, of a time that is in range.
pub fn civil(time: Micros) -> DateTime {
    EPOCH.saturating_add(SignedDuration::from_micros(time))
}

pub fn micros(time: DateTime) -> Micros {
    time.duration_since(EPOCH).as_nanos().div_euclid(1_000) as Micros
}

/// A time as it is written, and how far its zone is ahead of UTC.
pub fn parse_time(text: &[u8]) -> Option<(Micros, Micros)> {
    match Pieces::parse(text.trim_ascii()) {
        // jiff also takes `20240301`, which is more likely a number.
        _ if text.trim_ascii().get(4) != Some(&b'-') => None,
        Ok(pieces) if pieces.time_zone_annotation().is_none() => {
            let local = pieces.date().to_datetime(pieces.time().unwrap_or(civil::Time::midnight()));
            Some((micros(local), pieces.to_numeric_offset().map_or(0, |ahead| SECOND * Micros::from(ahead.seconds()))))
        }
        _ => Some((1_000 * TimeFormat::Rfc3339.read(&Value::Text(text))?, 0)),
    }
}

/// The three kinds of number that arithmetic knows.
#[derive(Clone, Copy, Debug)]
pub enum Numeric {
    Integer(i64),
    Decimal(Decimal),
    Float(f64),
}

impl Numeric {
    /// A spelling with a point or an exponent is a float. `NaN`, `inf` and hexadecimal are not numbers.
    pub fn parse(text: &[u8]) -> Result<Self, Misfit> {
        let text = str::from_utf8(text).or(Err(Misfit::NotNumber))?;
        if text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-' || byte == b'+') {
            if let Ok(integer) = text.parse() {
                return Ok(Numeric::Integer(integer));
            } else if let Some(wide) = Decimal::parse(text, None) {
                return Ok(Numeric::Decimal(wide));
            }
        }
        text.parse().ok().filter(|float: &f64| float.is_finite()).map(Numeric::Float).ok_or(Misfit::NotNumber)
    }

    #[inline]
    pub fn as_f64(self) -> f64 {
        match self {
            Numeric::Integer(integer) => integer as f64,
            Numeric::Decimal(decimal) => decimal.as_f64(),
            Numeric::Float(float) => float,
        }
    }

    /// `None` for a float.
    #[inline]
    pub fn exact(self) -> Option<Decimal> {
        match self {
            Numeric::Integer(integer) => Some(i128::from(integer).into()),
            Numeric::Decimal(decimal) => Some(decimal),
            Numeric::Float(_) => None,
        }
    }
}

impl From<Numeric> for Datum<'_> {
    fn from(numeric: Numeric) -> Self {
        match numeric {
            Numeric::Integer(integer) => Datum::Integer(integer),
            Numeric::Decimal(decimal) => Datum::Decimal(decimal),
            Numeric::Float(float) => Datum::Float(float),
        }
    }
}

impl<'a> Datum<'a> {
    /// A number, truth or plain string that `->` has found, as itself. Anything else stays as it is.
    pub fn unwrapped(self) -> Self {
        let Datum::Json(json @ [..=b'Z' | b'a'..=b'z', ..]) = self else { return self };
        match json::parse(json) {
            Some(Value::Null) => Datum::Null,
            Some(Value::Bool(truth)) => Datum::Bool(truth),
            Some(Value::Integer(integer)) => Datum::Integer(integer),
            Some(Value::Decimal(digits)) => Datum::Digits(digits),
            Some(Value::Text(text)) => Datum::Text(text),
            _ => self,
        }
    }

    pub fn is_number(&self) -> bool {
        matches!(self, Datum::Integer(_) | Datum::Float(_) | Datum::Decimal(_) | Datum::Digits(_))
    }

    #[inline(always)]
    pub fn numeric(self) -> Result<Numeric, Misfit> {
        match self {
            Datum::Integer(integer) => Ok(Numeric::Integer(integer)),
            Datum::Float(float) => Ok(Numeric::Float(float)),
            Datum::Decimal(decimal) => Ok(Numeric::Decimal(decimal)),
            _ => match self.unwrapped() {
                Datum::Integer(integer) => Ok(Numeric::Integer(integer)),
                Datum::Digits(text) | Datum::Text(text) => Numeric::parse(text),
                _ => Err(Misfit::NotNumber),
            },
        }
    }

    /// As [`Self::numeric`], but by value: `2.0` is an integer, however it is written.
    #[inline(always)]
    pub fn number(self) -> Result<Number, Misfit> {
        match self {
            Datum::Integer(integer) => Ok(Number::Integer(integer.into())),
            Datum::Float(float) => Ok(float.into()),
            Datum::Decimal(Decimal { units, scale: 0 }) => Ok(Number::Integer(units)),
            Datum::Decimal(decimal) => Ok(decimal.as_f64().into()),
            _ => match self.unwrapped() {
                Datum::Integer(integer) => Ok(Number::Integer(integer.into())),
                Datum::Digits(text) | Datum::Text(text) => {
                    Number::parse(text).filter(Number::is_finite).ok_or(Misfit::NotNumber)
                }
                _ => Err(Misfit::NotNumber),
            },
        }
    }

    pub fn float(self) -> Result<f64, Misfit> {
        self.numeric().map(Numeric::as_f64)
    }

    pub fn integer(self) -> Result<i64, Misfit> {
        match self.number() {
            Ok(Number::Integer(wide)) => wide.try_into().or(Err(Misfit::Overflow)),
            _ => Err(Misfit::NotInteger),
        }
    }

    pub fn boolean(self) -> Result<bool, Misfit> {
        let is_one_of = |text: &[u8], words: [&str; 5]| words.iter().any(|it| it.as_bytes().eq_ignore_ascii_case(text));
        match self.unwrapped() {
            Datum::Bool(truth) => Ok(truth),
            Datum::Text(text) if is_one_of(text, ["true", "t", "yes", "y", "1"]) => Ok(true),
            Datum::Text(text) if is_one_of(text, ["false", "f", "no", "n", "0"]) => Ok(false),
            number if number.is_number() => Ok(number.float()? != 0.0),
            _ => Err(Misfit::NotBool),
        }
    }

    /// The bytes of a string, or the text of JSON. A number is not text unless it is cast.
    #[inline]
    pub fn text(self, scratch: &'a Scratch) -> Result<&'a [u8], Misfit> {
        match self {
            Datum::Text(text) => Ok(text),
            Datum::Json(_) | Datum::Opaque(_) => self.spelt(scratch),
            _ => Err(Misfit::NotText),
        }
    }

    /// As [`Self::text`], with U+FFFD for what is not UTF-8.
    #[inline]
    pub fn string(self, scratch: &'a Scratch) -> Result<&'a str, Misfit> {
        let text = self.text(scratch)?;
        str::from_utf8(text).or_else(|_| scratch.string(&String::from_utf8_lossy(text)))
    }

    /// The bytes of [`Self::string`], which for ASCII are quicker to get.
    #[inline(always)]
    pub fn utf8(&self, scratch: &'a Scratch) -> Result<&'a [u8], Misfit> {
        match *self {
            Datum::Text(text) if text.is_ascii() => Ok(text),
            _ => self.string(scratch).map(str::as_bytes),
        }
    }

    pub fn time(self) -> Result<Micros, Misfit> {
        match self.unwrapped() {
            Datum::Time(time) | Datum::Date(time) => Ok(time),
            Datum::Text(text) => {
                let (local, ahead) = parse_time(text).ok_or(Misfit::NotTime)?;
                Datum::time_at(Some(local - ahead)).map(|_| local - ahead)
            }
            _ => Err(Misfit::NotTime),
        }
    }

    pub fn interval(self) -> Result<Interval, Misfit> {
        match self {
            Datum::Interval(interval) => Ok(interval),
            Datum::Text(text) => str::from_utf8(text).ok().and_then(Interval::parse).ok_or(Misfit::NotTime),
            _ => Err(Misfit::NotTime),
        }
    }
}

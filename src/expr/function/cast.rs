//! `CAST`, `TRY_CAST` and `::`.

use super::{Call, json, kernel, list};
use crate::expr::coerce::parse_time;
use crate::expr::{Answer, Datum, Decimal, Misfit, Numeric, Rounding, Scratch, Type};
use crate::record::Number;

/// What a value can be cast to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    Bool,
    /// With its least and its greatest value.
    Integer(i128, i128),
    /// With its digits, and how many of them follow the point.
    Decimal(u8, u8),
    /// A float of 32 bits.
    Real,
    Double,
    Text,
    /// Text with a zone gives the time that it shows, as in Postgres and DuckDB.
    Time,
    /// Text with a zone gives the time in UTC.
    ZonedTime,
    Date,
    Interval,
    Json,
    List(Box<Target>),
}

impl Target {
    /// Reads a type such as `DECIMAL(10,2)` or `VARCHAR[]`, in upper case.
    pub fn parse(name: &str) -> Option<Self> {
        if let Some(item) = name.strip_suffix("[]") {
            return Self::parse(item).filter(|item| !matches!(item, Target::List(_))).map(|it| Target::List(it.into()));
        }
        let (base, rest) = name.split_once('(').unwrap_or((name, ")"));
        let (sizes, suffix) = rest.split_once(')')?;
        let signed = |bits: u32| Target::Integer(-1 << (bits - 1), !(-1 << (bits - 1)));
        let unsigned = |bits: u32| Target::Integer(0, (1 << bits) - 1);
        Some(match [base, suffix].concat().as_str() {
            "BOOLEAN" | "BOOL" => Target::Bool,
            "TINYINT" => signed(8),
            "SMALLINT" | "INT2" => signed(16),
            "INTEGER" | "INT" | "INT4" => signed(32),
            "BIGINT" | "INT8" | "LONG" => signed(64),
            "HUGEINT" => Target::Decimal(Decimal::DIGITS, 0),
            "UTINYINT" => unsigned(8),
            "USMALLINT" => unsigned(16),
            "UINTEGER" => unsigned(32),
            "UBIGINT" => unsigned(64),
            "DECIMAL" | "NUMERIC" | "DEC" if sizes.is_empty() => Target::Decimal(18, 3),
            "DECIMAL" | "NUMERIC" | "DEC" => {
                let (digits, scale) = sizes.split_once(',').unwrap_or((sizes, "0"));
                let digits = digits.parse().ok().filter(|digits| (1..=Decimal::DIGITS).contains(digits))?;
                Target::Decimal(digits, scale.trim().parse().ok().filter(|&scale| scale <= digits)?)
            }
            "REAL" | "FLOAT" | "FLOAT4" => Target::Real,
            "DOUBLE" | "DOUBLE PRECISION" | "FLOAT8" => Target::Double,
            "VARCHAR" | "TEXT" | "STRING" | "CHAR" | "CHARACTER VARYING" => Target::Text,
            "TIMESTAMP" | "DATETIME" | "TIMESTAMP WITHOUT TIME ZONE" if sizes.is_empty() => Target::Time,
            "TIMESTAMPTZ" | "TIMESTAMP WITH TIME ZONE" if sizes.is_empty() => Target::ZonedTime,
            "DATE" => Target::Date,
            "INTERVAL" => Target::Interval,
            "JSON" => Target::Json,
            _ => return None,
        })
    }

    /// The widest that gives values of this type. `None` if any will do.
    pub fn of(type_of: Type) -> Option<Self> {
        Some(match type_of {
            Type::Any => return None,
            Type::Bool => Target::Bool,
            Type::Integer => Target::Integer(i128::MIN, i128::MAX),
            Type::Float => Target::Double,
            Type::Decimal(scale) => Target::Decimal(Decimal::DIGITS, scale),
            Type::Text => Target::Text,
            Type::Time => Target::ZonedTime,
            Type::Date => Target::Date,
            Type::Interval => Target::Interval,
            Type::Json => Target::Json,
        })
    }

    pub fn type_of(&self) -> Type {
        match *self {
            Target::Bool => Type::Bool,
            Target::Integer(..) => Type::Integer,
            Target::Decimal(_, scale) => Type::Decimal(scale),
            Target::Real | Target::Double => Type::Float,
            Target::Text => Type::Text,
            Target::Time | Target::ZonedTime => Type::Time,
            Target::Date => Type::Date,
            Target::Interval => Type::Interval,
            Target::Json | Target::List(_) => Type::Json,
        }
    }

    /// `name` is the type as it was written. A cast that `is_try` expects some values not to fit, and counts none.
    pub fn call(self, name: &str, is_try: bool) -> Call {
        let kernel = kernel(move |it, scratch| match self.cast(it[0], scratch) {
            Err(_) if is_try => Ok(Datum::Null),
            answer => answer,
        });
        Call::new(format!("{}CAST AS {name}", if is_try { "TRY_" } else { "" }), kernel)
    }

    pub fn cast<'a>(&self, datum: Datum<'a>, scratch: &'a Scratch) -> Answer<'a> {
        let local = |datum: Datum<'_>| match datum {
            Datum::Text(text) => parse_time(text).map(|(local, _)| local).ok_or(Misfit::NotTime),
            _ => datum.time(),
        };
        match (self, datum.unwrapped()) {
            _ if datum.is_null() => Ok(Datum::Null),
            (Target::Text, _) => datum.spelt(scratch).map(Datum::Text),
            (Target::Json, _) => json::as_json(datum, scratch).map(Datum::Json),
            (_, Datum::Null) => Ok(Datum::Null),
            (Target::Bool, datum) => datum.boolean().map(Datum::Bool),
            (&Target::Integer(least, most), datum) => {
                let integer = Some(to_integer(datum)?).filter(|integer| (least..=most).contains(integer));
                integer.map(|integer| Number::Integer(integer).into()).ok_or(Misfit::Overflow)
            }
            (&Target::Decimal(digits, scale), datum) => {
                Datum::decimal_of(to_decimal(datum, scale)?.and_then(|decimal| decimal.within(digits)))
            }
            (Target::Real, datum) => Datum::float_of((to_numeric(datum)?.as_f64() as f32).into()),
            (Target::Double, datum) => Ok(Datum::Float(to_numeric(datum)?.as_f64())),
            (Target::Time, datum) => Datum::time_at(Some(local(datum)?)),
            (Target::ZonedTime, datum) => datum.time().map(Datum::Time),
            (Target::Date, datum) => Datum::date_at(Some(local(datum)?)),
            (Target::Interval, datum) => datum.interval().map(Datum::Interval),
            (Target::List(target), _) => {
                let mut items = Vec::new();
                list::each_item(datum, scratch, |item| items.push(item))?;
                let cast =
                    |item: Datum<'a>| if **target == Target::Json { Ok(item) } else { target.cast(item, scratch) };
                list::of_items(items.into_iter().map(cast), scratch)
            }
        }
    }
}

fn to_numeric(datum: Datum<'_>) -> Result<Numeric, Misfit> {
    match datum {
        Datum::Bool(truth) => Ok(Numeric::Integer(truth.into())),
        Datum::Text(text) => Numeric::parse(text.trim_ascii()),
        _ => datum.numeric(),
    }
}

/// A float's half goes to the even neighbour, and any other away from zero.
fn to_integer(datum: Datum<'_>) -> Result<i128, Misfit> {
    match to_numeric(datum)? {
        Numeric::Integer(integer) => Ok(integer.into()),
        Numeric::Float(float) if !matches!(datum, Datum::Text(_)) => Ok(float.round_ties_even() as i128),
        _ => Ok(to_decimal(datum, 0)?.ok_or(Misfit::Overflow)?.units),
    }
}

/// `None` if it has too many digits.
fn to_decimal(datum: Datum<'_>, scale: u8) -> Result<Option<Decimal>, Misfit> {
    if let Datum::Digits(text) | Datum::Text(text) = datum
        && let Some(decimal) = str::from_utf8(text.trim_ascii()).ok().and_then(|it| Decimal::parse(it, Some(scale)))
    {
        return Ok(Some(decimal));
    }
    let numeric = to_numeric(datum)?;
    Ok(match numeric.exact() {
        Some(exact) => exact.rescale(scale, Rounding::Nearest),
        None => Decimal::new((numeric.as_f64() * 10_f64.powf(scale.into())).round() as i128, scale),
    })
}

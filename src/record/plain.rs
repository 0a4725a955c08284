//! The types that only binary formats have, as the numbers and strings that filters, keys and aggregates know.

use std::fmt::Arguments;

use base64::Engine;
use bumpalo::Bump;
use num_bigint::BigInt;

use super::Value;
use super::wire::{Flaw, Scan};

fn written<'a>(text: Arguments<'_>, arena: &'a Bump) -> &'a [u8] {
    let mut out = bumpalo::collections::String::new_in(arena);
    std::fmt::write(&mut out, text).expect("plain data can be written to memory");
    out.into_bump_str().as_bytes()
}

/// What is no number is a string, as in Protobuf's JSON.
pub fn double(value: f64) -> Value<'static> {
    match value {
        _ if value.is_finite() => Value::Float(value),
        f64::INFINITY => Value::Text(b"Infinity"),
        f64::NEG_INFINITY => Value::Text(b"-Infinity"),
        _ => Value::Text(b"NaN"),
    }
}

/// By its shortest digits, so that a 32-bit 0.1 equals the 0.1 of a filter.
pub fn float(value: f32, arena: &Bump) -> Value<'_> {
    if value.is_finite() { Value::Decimal(written(format_args!("{value:e}"), arena)) } else { double(value.into()) }
}

pub fn unsigned(value: u64, arena: &Bump) -> Value<'_> {
    i64::try_from(value).map_or_else(|_| Value::Decimal(written(format_args!("{value}"), arena)), Value::Integer)
}

/// Text if they are UTF-8, and base64 if not. With U+FFFD in place of bytes, most binary ids would be one key.
pub fn bytes<'a>(bytes: &'a [u8], arena: &'a Bump) -> Value<'a> {
    let encoded = |_| arena.alloc_str(&base64::engine::general_purpose::STANDARD.encode(bytes)).as_bytes();
    Value::Text(str::from_utf8(bytes).map_or_else(encoded, str::as_bytes))
}

/// `digits` is a big-endian integer in two's complement, to be divided by ten to the power of `scale`.
pub fn decimal<'a>(digits: &[u8], scale: i64, arena: &'a Bump) -> Scan<Value<'a>> {
    let sign = -i128::from(digits.first().is_some_and(|&byte| byte >= 0x80));
    let exact = digits.iter().try_fold(sign, |sum, &byte| sum.checked_mul(256)?.checked_add(byte.into()));
    let exponent = scale.saturating_neg();
    if let Some(exact) = exact {
        return Ok(Value::Decimal(written(format_args!("{exact}e{exponent}"), arena)));
    }
    match BigInt::from_signed_bytes_be(digits) {
        wide if wide.bits() <= 1_024 => Ok(Value::Decimal(written(format_args!("{wide}e{exponent}"), arena))),
        _ => Err(Flaw::TooMuch("a decimal has more than 308 digits")),
    }
}

/// As `2024-03-01`, or as the number of days if that is no date.
pub fn date(days: i64, arena: &Bump) -> Value<'_> {
    let time = days.checked_mul(86_400).and_then(|second| jiff::Timestamp::from_second(second).ok());
    let text = |time| Value::Text(written(format_args!("{}", jiff::tz::Offset::UTC.to_datetime(time).date()), arena));
    time.map_or(Value::Integer(days), text)
}

pub fn uuid(bytes: [u8; 16], arena: &Bump) -> Value<'_> {
    Value::Text(written(format_args!("{}", apache_avro::Uuid::from_bytes(bytes)), arena))
}

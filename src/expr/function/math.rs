//! Functions of numbers.

use super::arithmetic::same_type;
use super::{Function, Known};
use crate::expr::{Answer, Datum, Decimal, Misfit, Numeric, Rounding, Type};

pub const FUNCTIONS: &[Function] = &[
    Function::generic("abs", 1..=1, same_type, |it, _| match it[0].numeric()? {
        Numeric::Integer(integer) => integer.checked_abs().map(Datum::Integer).ok_or(Misfit::Overflow),
        Numeric::Decimal(decimal) => Ok(Datum::Decimal(Decimal { units: decimal.units.abs(), ..decimal })),
        Numeric::Float(float) => Ok(Datum::Float(float.abs())),
    }),
    Function::new("sign", 1..=1, Type::Integer, |it, _| {
        it[0].float().map(|number| Datum::Integer(i64::from(number > 0.0) - i64::from(number < 0.0)))
    }),
    Function::generic("round", 1..=2, rounded_type, |it, _| {
        round(it[0].numeric()?, it.get(1).map_or(Ok(0), |digits| digits.integer())?)
    }),
    Function::generic("floor", 1..=1, whole_type, |it, _| whole(it[0], Rounding::Down, f64::floor)),
    Function::generic("ceil ceiling", 1..=1, whole_type, |it, _| whole(it[0], Rounding::Up, f64::ceil)),
    Function::generic("trunc", 1..=1, rounded_type, |it, _| match it[0].numeric()? {
        Numeric::Integer(integer) => Ok(Datum::Integer(integer)),
        _ => whole(it[0], Rounding::TowardZero, f64::trunc),
    }),
    Function::new("power pow", 2..=2, Type::Float, |it, _| Datum::float_of(it[0].float()?.powf(it[1].float()?))),
    Function::new("sqrt", 1..=1, Type::Float, |it, _| Datum::float_of(it[0].float()?.sqrt())),
    Function::new("exp", 1..=1, Type::Float, |it, _| Datum::float_of(it[0].float()?.exp())),
    Function::new("ln", 1..=1, Type::Float, |it, _| logarithm(it[0], f64::ln)),
    Function::new("log10 log", 1..=1, Type::Float, |it, _| logarithm(it[0], f64::log10)),
    Function::new("log2", 1..=1, Type::Float, |it, _| logarithm(it[0], f64::log2)),
];

fn logarithm(number: Datum<'_>, logarithm: fn(f64) -> f64) -> Answer<'static> {
    Datum::float_of(logarithm(number.float()?)).or(Err(Misfit::Domain))
}

fn whole(number: Datum<'_>, rounding: Rounding, of_float: fn(f64) -> f64) -> Answer<'static> {
    match number.numeric()? {
        Numeric::Decimal(decimal) => Datum::decimal_of(decimal.rescale(0, rounding)),
        other => Ok(Datum::Float(of_float(other.as_f64()))),
    }
}

/// To this many digits after the point, or if that is negative, before it.
fn round(number: Numeric, digits: i64) -> Answer<'static> {
    let digits = digits.clamp(-400, 400);
    let Some(exact) = number.exact() else {
        let (float, unit) = (number.as_f64(), 10_f64.powf(digits.abs() as f64));
        let rounded = if digits < 0 { (float / unit).round() * unit } else { round_product(float, unit) / unit };
        return Ok(Datum::Float(if rounded.is_finite() {
            rounded
        } else if digits < 0 {
            0.0
        } else {
            float
        }));
    };
    let rounded = match i64::from(exact.scale) - digits {
        ..=0 => Some(exact),
        _ if digits >= 0 => exact.rescale(digits as u8, Rounding::Nearest),
        dropped if dropped > Decimal::DIGITS.into() => Some(0.into()),
        dropped => (Decimal { scale: dropped as u8, ..exact }.rescale(0, Rounding::Nearest))
            .and_then(|kept| kept.times(10_i128.pow(digits.unsigned_abs() as u32).into())),
    };
    match (number, rounded) {
        (Numeric::Integer(_), Some(rounded)) => {
            { rounded.units }.try_into().map(Datum::Integer).or(Err(Misfit::Overflow))
        }
        _ => Datum::decimal_of(rounded),
    }
}

/// 2.675 is stored as a little less than that, though its product with 100 comes out as a tie.
fn round_product(float: f64, unit: f64) -> f64 {
    let product = float * unit;
    let falls_short = product.fract().abs() == 0.5 && float.mul_add(unit, -product) * product < 0.0;
    if falls_short { product.trunc() } else { product.round() }
}

fn whole_type(operands: &[Known<'_>]) -> Type {
    match operands[0].type_of {
        Type::Decimal(_) => Type::Decimal(0),
        Type::Integer | Type::Float => Type::Float,
        _ => Type::Any,
    }
}

fn rounded_type(operands: &[Known<'_>]) -> Type {
    let digits = operands.get(1).map_or(Some(0), |digits| digits.constant?.integer().ok());
    match (same_type(operands), digits) {
        (Type::Decimal(scale), Some(digits)) => Type::Decimal(digits.clamp(0, scale.into()) as u8),
        (Type::Interval, _) => Type::Any,
        (same, _) => same,
    }
}

//! Reckoning with times, in UTC. A string in RFC 3339 counts as a time.

use jiff::civil::{self, DateTime};

use super::{Function, Kernel, Known, constant_text, kernel};
use crate::expr::coerce::{civil, micros};
use crate::expr::interval::{DAY, HOUR, MINUTE, Micros, SECOND};
use crate::expr::{Answer, Datum, Interval, Misfit, Type};

/// The first Monday after the epoch. Weeks start there.
const MONDAY: Micros = 4 * DAY;

pub const FUNCTIONS: &[Function] = &[
    Function::prepared("date_trunc", 2..=2, Type::Time, &[1], |it| {
        let unit = unit(it[0])?;
        Ok(kernel(move |it, _| Datum::time_at(truncate(it[0].time()?, unit))))
    }),
    Function::prepared("date_diff datediff", 3..=3, Type::Integer, &[1, 2], |it| {
        let unit = unit(it[0])?;
        Ok(kernel(move |it, _| {
            let (from, to) = (it[0].time()?, it[1].time()?);
            let days = |time: Micros| time.div_euclid(DAY);
            Ok(Datum::Integer(if unit.days == 7 {
                (days(to) - days(from)) / 7
            } else {
                index(to, unit) - index(from, unit)
            }))
        }))
    }),
    Function::prepared("date_part datepart", 2..=2, Type::Any, &[1], |it| part(constant_text(it[0], "the part")?)),
    Function::new("epoch", 1..=1, Type::Float, |it, _| epoch(it[0])),
    Function::generic("epoch_ms", 1..=1, epoch_ms_type, |it, _| match it[0].integer() {
        Ok(millis) => Datum::time_at(millis.checked_mul(1_000)),
        Err(_) => it[0].time().map(|time| Datum::Integer((time + 500 * time.signum()) / 1_000)),
    }),
    Function::new("epoch_us", 1..=1, Type::Integer, |it, _| it[0].time().map(Datum::Integer)),
    Function::new("to_timestamp", 1..=1, Type::Time, |it, _| {
        Datum::time_at(Some((it[0].float()? * SECOND as f64).round_ties_even() as Micros))
    }),
];

fn epoch_ms_type(operands: &[Known<'_>]) -> Type {
    match operands[0].type_of {
        Type::Time | Type::Date => Type::Integer,
        Type::Integer => Type::Time,
        _ => Type::Any,
    }
}

fn unit(name: Datum<'_>) -> Result<Interval, String> {
    let name = constant_text(name, "the unit")?;
    Interval::unit(name)
        .ok_or_else(|| format!("`{name}` is not a unit such as second, minute, hour, day, week, month or year"))
}

/// The number of the unit that a time is in.
fn index(time: Micros, unit: Interval) -> i64 {
    match unit {
        Interval { months: 0, days: 7, .. } => (time - MONDAY).div_euclid(7 * DAY),
        Interval { months: 0, .. } => time.div_euclid(unit.length() as Micros),
        Interval { months, .. } => {
            let time = civil(time);
            (12 * i64::from(time.year()) + i64::from(time.month()) - 1) / i64::from(months)
        }
    }
}

fn truncate(time: Micros, unit: Interval) -> Option<Micros> {
    match (unit, index(time, unit)) {
        (Interval { months: 0, days: 7, .. }, weeks) => Some(MONDAY + weeks * 7 * DAY),
        (Interval { months: 0, .. }, units) => Some(units * unit.length() as Micros),
        (Interval { months, .. }, units) => {
            let months = units * i64::from(months);
            Some(micros(civil::Date::new((months / 12) as i16, (months % 12 + 1) as i8, 1).ok()?.into()))
        }
    }
}

/// The seconds since 1970, or in an interval. There a year has 365.25 days, and any other month 30.
fn epoch(datum: Datum<'_>) -> Answer<'static> {
    let micros = match datum {
        Datum::Interval(it) => it.length() + i128::from(it.months / 12) * i128::from(5 * DAY + 6 * HOUR),
        _ => datum.time()?.into(),
    };
    Ok(Datum::Float(micros as f64 / SECOND as f64))
}

type OfTime = fn(DateTime) -> i64;
type OfInterval = Option<fn(Interval) -> i64>;

const PARTS: [(&str, OfTime, OfInterval); 14] = [
    ("year", |it| it.year().into(), Some(|it| (it.months / 12).into())),
    ("quarter", |it| ((it.month() + 2) / 3).into(), None),
    ("month", |it| it.month().into(), Some(|it| (it.months % 12).into())),
    ("day", |it| it.day().into(), Some(|it| it.days.into())),
    ("hour", |it| it.hour().into(), Some(|it| it.micros / HOUR)),
    ("minute", |it| it.minute().into(), Some(|it| it.micros % HOUR / MINUTE)),
    ("second", |it| it.second().into(), Some(|it| it.micros % MINUTE / SECOND)),
    ("millisecond", |it| micros(it).rem_euclid(MINUTE) / 1_000, Some(|it| it.micros % MINUTE / 1_000)),
    ("microsecond", |it| micros(it).rem_euclid(MINUTE), Some(|it| it.micros % MINUTE)),
    ("week", |it| it.iso_week_date().week().into(), None),
    ("isoyear", |it| it.iso_week_date().year().into(), None),
    ("dow dayofweek", |it| it.weekday().to_sunday_zero_offset().into(), None),
    ("isodow", |it| it.weekday().to_monday_one_offset().into(), None),
    ("doy dayofyear", |it| it.day_of_year().into(), None),
];

fn part(name: &str) -> Result<Box<dyn Kernel>, String> {
    let name = name.to_lowercase();
    if name == "epoch" {
        return Ok(kernel(|it, _| epoch(it[0])));
    }
    let found = PARTS.into_iter().find(|(names, ..)| names.split(' ').any(|it| it == name.trim_end_matches('s')));
    let Some((_, of_time, of_interval)) = found else {
        let known: Vec<_> = PARTS.iter().filter_map(|(names, ..)| names.split(' ').next()).collect();
        return Err(format!("`{name}` is not a part of a time; they are {} and epoch", known.join(", ")));
    };
    Ok(kernel(move |it, _| match (it[0], of_interval) {
        (Datum::Interval(interval), Some(of_interval)) => Ok(Datum::Integer(of_interval(interval))),
        (time, _) => Ok(Datum::Integer(of_time(civil(time.time()?)))),
    }))
}

/// The months come first, and a day that the new month lacks becomes its last.
fn shift(time: Micros, by: Interval) -> Option<Micros> {
    let time = if by.months == 0 {
        time
    } else {
        micros(civil(time).checked_add(jiff::Span::new().try_months(by.months).ok()?).ok()?)
    };
    time.checked_add(Micros::from(by.days).checked_mul(DAY)?)?.checked_add(by.micros)
}

/// `+`, where it is not of two numbers. `None` if it is not of times either.
pub fn plus(left: Datum<'_>, right: Datum<'_>) -> Option<Answer<'static>> {
    Some(match (left, right) {
        (Datum::Interval(left), Datum::Interval(right)) => {
            left.plus(right).map(Datum::Interval).ok_or(Misfit::Overflow)
        }
        (time, Datum::Interval(by)) | (Datum::Interval(by), time) => {
            time.time().and_then(|it| Datum::time_at(shift(it, by)))
        }
        (Datum::Date(date), Datum::Integer(days)) | (Datum::Integer(days), Datum::Date(date)) => {
            Datum::date_at(days.checked_mul(DAY).and_then(|length| date.checked_add(length)))
        }
        _ => return None,
    })
}

/// As [`plus`], for `-`.
pub fn minus(left: Datum<'_>, right: Datum<'_>) -> Option<Answer<'static>> {
    match (left, right) {
        (_, Datum::Interval(by)) => plus(left, Datum::Interval(by.times(-1.0)?)),
        (Datum::Date(_), Datum::Integer(days)) => plus(left, Datum::Integer(days.saturating_neg())),
        (Datum::Date(left), Datum::Date(right)) => Some(Ok(Datum::Integer((left - right) / DAY))),
        _ => {
            let length = left.time().ok()? - right.time().ok()?;
            Some(Ok(Datum::Interval(Interval { months: 0, days: (length / DAY) as i32, micros: length % DAY })))
        }
    }
}

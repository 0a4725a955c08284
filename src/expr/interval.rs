//! Lengths of time. Months and days are kept apart from the rest, as in Postgres and DuckDB.

use std::fmt;

use crate::model::grid::Grid;
use crate::model::timezone::Timezone;

/// Microseconds since the Unix epoch, or a length of time.
pub type Micros = i64;

pub const SECOND: Micros = 1_000_000;
pub const MINUTE: Micros = 60 * SECOND;
pub const HOUR: Micros = 60 * MINUTE;
pub const DAY: Micros = 24 * HOUR;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Interval {
    pub months: i32,
    pub days: i32,
    pub micros: Micros,
}

/// The names of each unit, and its length. A name may also end in an `s`.
const UNITS: [(&str, Interval); 11] = [
    ("microsecond us usec", Interval::of_micros(1)),
    ("millisecond ms msec", Interval::of_micros(1_000)),
    ("second s sec", Interval::of_micros(SECOND)),
    ("minute m min", Interval::of_micros(MINUTE)),
    ("hour h hr", Interval::of_micros(HOUR)),
    ("day d", Interval { months: 0, days: 1, micros: 0 }),
    ("week w", Interval { months: 0, days: 7, micros: 0 }),
    ("month mon", Interval { months: 1, days: 0, micros: 0 }),
    ("quarter", Interval { months: 3, days: 0, micros: 0 }),
    ("year y yr", Interval { months: 12, days: 0, micros: 0 }),
    ("decade", Interval { months: 120, days: 0, micros: 0 }),
];

impl Interval {
    pub const fn of_micros(micros: Micros) -> Self {
        Self { months: 0, days: 0, micros }
    }

    /// As a window's length, if it is whole milliseconds or whole months. Days follow the calendar of a zone, if there is one.
    pub fn grid(self, zone: Option<Timezone>) -> Option<Grid> {
        match (self, zone) {
            (Self { months: months @ 1.., days: 0, micros: 0 }, _) => {
                Some(Grid::Months(months.into(), zone.unwrap_or_else(Timezone::utc)))
            }
            (Self { months: 0, days: days @ 1.., micros: 0 }, Some(zone)) => Some(Grid::Days(days.into(), zone)),
            (Self { months: 0, .. }, _) if self.length() > 0 && self.length() % 1_000 == 0 => {
                (self.length() / 1_000).try_into().ok().map(Grid::Fixed)
            }
            _ => None,
        }
    }

    /// One of a unit, such as `hour`.
    pub fn unit(name: &str) -> Option<Self> {
        let is_called = |known: &str| {
            [name, name.strip_suffix(['s', 'S']).unwrap_or(name)].iter().any(|it| it.eq_ignore_ascii_case(known))
        };
        UNITS.into_iter().find(|(names, _)| names.split(' ').any(is_called)).map(|(_, unit)| unit)
    }

    /// Reads `1 hour 30 minutes`, `1.5h`, `2 days 01:30:00`, or a number of seconds.
    pub fn parse(text: &str) -> Option<Self> {
        let (mut sum, mut rest) = (Self::default(), Some(text.trim()).filter(|text| !text.is_empty())?);
        while !rest.is_empty() {
            let (amount, after) = split_while(rest, |it| it.is_ascii_digit() || "+-.:".contains(it));
            let (unit, after) = split_while(after.trim_start(), char::is_alphabetic);
            let part = match unit {
                "" if amount.contains(':') => Self::of_clock(amount)?,
                "" if amount == text.trim() => Self::of_micros(SECOND).times(amount.parse().ok()?)?,
                _ => Self::unit(unit)?.times(amount.parse().ok()?)?,
            };
            (sum, rest) = (sum.plus(part)?, after.trim_start());
        }
        Some(sum)
    }

    fn of_clock(text: &str) -> Option<Self> {
        let (sign, text) = text.strip_prefix('-').map_or((1.0, text), |text| (-1.0, text));
        let mut units = [HOUR, MINUTE, SECOND].into_iter().map(Self::of_micros);
        text.split(':')
            .try_fold(Self::default(), |sum, it| sum.plus(units.next()?.times(sign * it.parse::<f64>().ok()?)?))
    }

    pub fn plus(self, other: Self) -> Option<Self> {
        let (months, days) = (self.months.checked_add(other.months)?, self.days.checked_add(other.days)?);
        Some(Self { months, days, micros: self.micros.checked_add(other.micros)? })
    }

    /// A fraction of a month becomes days, of which it has 30, and a fraction of a day becomes time.
    pub fn times(self, factor: f64) -> Option<Self> {
        let months = f64::from(self.months) * factor;
        let days = f64::from(self.days) * factor + 30.0 * months.fract();
        let micros = (self.micros as f64 * factor + DAY as f64 * days.fract()).round();
        let fits = months.abs().max(days.abs()) < i32::MAX.into() && micros.abs() < Micros::MAX as f64;
        fits.then_some(Self { months: months as i32, days: days as i32, micros: micros as Micros })
    }

    /// What intervals are compared by. A month counts as 30 days.
    pub fn length(self) -> i128 {
        (30 * i128::from(self.months) + i128::from(self.days)) * i128::from(DAY) + i128::from(self.micros)
    }
}

fn split_while(text: &str, belongs: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|letter| !belongs(letter)).unwrap_or(text.len()))
}

/// Writes `01:02:03`, and any fraction of a second.
pub fn write_clock(micros: u64, f: &mut impl fmt::Write) -> fmt::Result {
    let (seconds, fraction) = (micros / 1_000_000, micros % 1_000_000);
    write!(f, "{:02}:{:02}:{:02}", seconds / 3_600, seconds / 60 % 60, seconds % 60)?;
    if fraction == 0 { Ok(()) } else { f.write_str(format!(".{fraction:06}").trim_end_matches('0')) }
}

/// As in `1 year 2 days 03:00:00`.
impl fmt::Display for Interval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut space = "";
        for (count, unit) in [(self.months / 12, "year"), (self.months % 12, "month"), (self.days, "day")] {
            if count != 0 {
                let plural = if count.unsigned_abs() == 1 { "" } else { "s" };
                write!(f, "{}{count} {unit}{plural}", std::mem::replace(&mut space, " "))?;
            }
        }
        if self.micros != 0 || space.is_empty() {
            write!(f, "{space}{}", if self.micros < 0 { "-" } else { "" })?;
            write_clock(self.micros.unsigned_abs(), f)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_written_reads_back() {
        for (text, want) in [
            ("14 Months 3d", "1 year 2 months 3 days"),
            ("1.5 days", "1 day 12:00:00"),
            ("90", "00:01:30"),
            ("-2 days -1:00:00.5", "-2 days -01:00:00.5"),
            ("0 ms", "00:00:00"),
        ] {
            let interval = Interval::parse(text).unwrap();
            assert_eq!((interval.to_string().as_str(), Interval::parse(want)), (want, Some(interval)));
        }
        for text in ["", "hour", "1 fortnight", "1 2", "1:2:3:4", "1 day!", "99999999999 days"] {
            assert_eq!(Interval::parse(text), None, "{text}");
        }
    }
}

//! A field's value as an event time, rounded down to the millisecond. Windows end on whole milliseconds, so
//! rounding down never moves a record to another window.

use std::ops::Range;

use jiff::civil::{DateTime, Time};
use jiff::fmt::strtime;
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;

use super::{Number, Value};
use crate::model::time::Millis;

/// The years 1 to 9899, which leaves every window's bounds printable.
const VALID: Range<Millis> = -62_135_596_800_000..250_246_627_200_000;

const CLF: &str = "%d/%b/%Y:%H:%M:%S %z";

const NANOS_PER_MILLI: i128 = 1_000_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TimeFormat {
    Auto,
    Rfc3339,
    /// A number of units since the epoch, each this many nanoseconds.
    Unix(i128),
    Pattern(String),
}

impl TimeFormat {
    pub fn from_name(name: &str) -> Result<Self, String> {
        Ok(match name {
            "auto" => Self::Auto,
            "rfc3339" => Self::Rfc3339,
            "clf" => Self::Pattern(CLF.into()),
            "unix_s" => Self::Unix(1_000_000_000),
            "unix_ms" => Self::Unix(1_000_000),
            "unix_us" => Self::Unix(1_000),
            "unix_ns" => Self::Unix(1),
            pattern if pattern.contains('%') => {
                // A pattern that cannot read back what it wrote would make every record a dead letter.
                let sample =
                    strtime::format(pattern, jiff::Timestamp::UNIX_EPOCH).map_err(|error| error.to_string())?;
                by_pattern(pattern, sample.as_bytes()).ok_or("the pattern does not give a whole date and time")?;
                Self::Pattern(pattern.into())
            }
            _ => return Err("this is neither a known format nor a strftime pattern".into()),
        })
    }

    // By reference: a copy would read across the stores that have just filled the slot, and stall.
    #[inline(always)]
    pub fn read(&self, value: &Value<'_>) -> Option<Millis> {
        let time = match (self, value) {
            // The commonest case, spared the wide arithmetic.
            (Self::Auto, &Value::Integer(millis @ 100_000_000_000..100_000_000_000_000))
            | (Self::Unix(NANOS_PER_MILLI), &Value::Integer(millis)) => Some(millis),
            (_, &Value::Time(millis, 1_000_000)) => Some(millis),
            (_, &Value::Time(units, unit)) => Some(units.div_euclid(1_000_000 / i64::from(unit))),
            _ => self.convert(*value),
        };
        time.filter(|time| VALID.contains(time))
    }

    fn convert(&self, value: Value<'_>) -> Option<Millis> {
        match self {
            Self::Auto | Self::Rfc3339
                if let Value::Text(text) = value
                    && let Some(time) = usual_rfc3339(text) =>
            {
                Some(time)
            }
            Self::Auto => match value.number() {
                Some(number) => since_epoch(number, unit_by_size(number)),
                None => value.text().and_then(|text| rfc3339(&text).or_else(|| by_pattern(CLF, &text))),
            },
            Self::Rfc3339 => rfc3339(&value.text()?),
            Self::Unix(unit) => since_epoch(value.number()?, *unit),
            Self::Pattern(pattern) => match value {
                Value::Integer(digits) => by_pattern(pattern, digits.to_string().as_bytes()),
                _ => by_pattern(pattern, &value.text()?),
            },
        }
    }
}

/// Each unit covers the years 1973 to 5138, and seconds all that is earlier.
fn unit_by_size(number: Number) -> i128 {
    match number.as_f64().abs() {
        ..1e11 => 1_000_000_000,
        ..1e14 => 1_000_000,
        ..1e17 => 1_000,
        _ => 1,
    }
}

fn since_epoch(number: Number, unit: i128) -> Option<Millis> {
    let nanos = match number {
        Number::Integer(units) => units.checked_mul(unit)?,
        // Rounds to the microsecond first: as a float, 1709251206.1 is a shade less than it says.
        Number::Float(units) => ((units * unit as f64 / 1e3).round() as i128).checked_mul(1_000)?,
    };
    nanos.div_euclid(NANOS_PER_MILLI).try_into().ok()
}

/// `2024-03-01T00:00:05`, any fraction, and `Z` or `+05:30`.
fn usual_rfc3339(text: &[u8]) -> Option<Millis> {
    let number = |digits: &[u8]| {
        digits.iter().try_fold(0, |sum: i16, digit| digit.is_ascii_digit().then(|| 10 * sum + i16::from(digit - b'0')))
    };
    let (head @ [_, _, _, _, b'-', _, _, b'-', _, _, b'T', _, _, b':', _, _, b':', _, _], rest) =
        text.split_first_chunk()?
    else {
        return None;
    };
    let (fraction, ahead) = match rest {
        [fraction @ .., b'Z'] => (fraction, 0),
        [fraction @ .., sign @ (b'+' | b'-'), h @ b'0'..=b'1', hh, b':', m @ b'0'..=b'5', mm] => {
            let minutes = 60 * number(&[*h, *hh])? + number(&[*m, *mm])?;
            (fraction, if *sign == b'-' { -minutes } else { minutes })
        }
        _ => return None,
    };
    let millis = match fraction {
        [] => 0,
        [b'.', digits @ ..] if (1..=9).contains(&digits.len()) && digits.iter().all(u8::is_ascii_digit) => {
            number(&[0, 1, 2].map(|at| digits.get(at).copied().unwrap_or(b'0')))?
        }
        _ => return None,
    };
    let two = |at: usize| number(&head[at..at + 2]).map(|part| part as i8);
    let local = DateTime::new(number(&head[..4])?, two(5)?, two(8)?, two(11)?, two(14)?, two(17)?, 0).ok()?;
    Some(in_utc(local, Offset::UTC) + Millis::from(millis) - 60_000 * Millis::from(ahead))
}

fn rfc3339(text: &[u8]) -> Option<Millis> {
    let parse = |text: &[u8]| {
        let pieces = Pieces::parse(text).ok()?;
        let local = pieces.date().to_datetime(pieces.time().unwrap_or(Time::midnight()));
        // A zone's name with no offset is not UTC, and guessing would misplace the record.
        let offset = pieces.to_numeric_offset().or(pieces.time_zone_annotation().is_none().then_some(Offset::UTC))?;
        Some(in_utc(local, offset))
    };
    parse(text).or_else(|| {
        // Go and Ruby put a space before the zone: `00:00:05 +0000 UTC`, `00:00:05 UTC`.
        let mut words = text.trim_ascii().split(|&byte| byte == b' ');
        let (date, time) = (words.next()?, words.next()?);
        let zone = words.next().filter(|&zone| zone != b"UTC" && zone != b"GMT").unwrap_or(b"");
        parse(&[date, b"T", time, zone].concat())
    })
}

fn by_pattern(pattern: &str, text: &[u8]) -> Option<Millis> {
    let parsed = strtime::parse(pattern, text).ok()?;
    match parsed.timestamp() {
        Some(time) => time.as_nanosecond().div_euclid(NANOS_PER_MILLI).try_into().ok(),
        None => Some(in_utc(parsed.to_datetime().ok()?, parsed.offset().unwrap_or(Offset::UTC))),
    }
}

fn in_utc(local: DateTime, offset: Offset) -> Millis {
    let whole_days = local.date().duration_since(jiff::civil::date(1970, 1, 1)).as_secs();
    let of_day = local.time().duration_since(Time::midnight()).as_millis() as Millis;
    (whole_days - i64::from(offset.seconds())) * 1_000 + of_day
}

#[cfg(test)]
mod tests {
    use super::*;

    const MARCH: Millis = 1_709_251_205_000;

    fn auto(text: &str) -> Option<Millis> {
        TimeFormat::Auto.read(&Value::Text(text.as_bytes()))
    }

    #[test]
    fn auto_reads_the_usual_spellings() {
        for text in [
            "2024-03-01T00:00:05Z",
            "2024-03-01t00:00:05.0009z",
            "2024-03-01 00:00:05,000",
            "2024-03-01T05:30:05+0530",
            "2024-02-29 19:00:05 -0500 EST",
            "2024-03-01 00:00:05 UTC",
            "01/Mar/2024:01:00:05 +0100",
            "1709251205",
            "1709251205000",
            "1709251205000999",
            "1709251205000999999",
        ] {
            assert_eq!(auto(text), Some(MARCH), "{text}");
        }
        assert_eq!(auto("1709251205.1"), Some(MARCH + 100));
        assert_eq!(auto("1969-12-31T23:59:59.9999Z"), Some(-1));
    }

    #[test]
    fn the_quick_reading_agrees_with_the_general_one_on_any_damage() {
        for text in ["2024-02-29T23:59:59Z", "1969-12-31T00:09:05.12-05:30", "2023-10-30T19:00:00.123456789+14:00"] {
            assert_eq!(usual_rfc3339(text.as_bytes()), Some(rfc3339(text.as_bytes()).unwrap()));
            for (at, byte) in (0..text.len()).flat_map(|at| (0..=255).map(move |byte| (at, byte))) {
                let mut text = text.as_bytes().to_vec();
                text[at] = byte;
                assert!(usual_rfc3339(&text).is_none_or(|time| Some(time) == rfc3339(&text)), "{text:?}");
            }
        }
    }

    #[test]
    fn auto_does_not_guess() {
        for text in ["teatime", "2024-02-30T00:00:00Z", "2024-03-01 00:00:05 CET", "1e30", "1e999", "01/03/2024"] {
            assert_eq!(auto(text), None, "{text}");
        }
    }

    #[test]
    fn a_pattern_must_give_a_whole_date() {
        let format = TimeFormat::from_name("%d.%m.%Y %H:%M:%S").unwrap();
        assert_eq!(format.read(&Value::Text(b"01.03.2024 00:00:05")), Some(MARCH));
        assert!(TimeFormat::from_name("%b %d %H:%M:%S").is_err());
        assert!(TimeFormat::from_name("iso").is_err());
    }
}

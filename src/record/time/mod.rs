//! A field's value as an event time, rounded down to the millisecond. Windows end on whole milliseconds, so
//! rounding down never moves a record to another window.

mod pattern;
mod standard;
mod zone;

use std::borrow::Cow;
use std::ops::Range;

use jiff::fmt::strtime;
use jiff::tz::TimeZone;

pub use zone::Setting;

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
                let epoch = jiff::Timestamp::UNIX_EPOCH.to_zoned_datetime(TimeZone::UTC);
                let sample = strtime::format(pattern, &epoch).map_err(|error| error.to_string())?;
                let read = pattern::read(pattern, sample.as_bytes(), Setting { zone: None, sent: Some(0) });
                read.ok_or("the pattern does not give a month, a day and a time")?;
                Self::Pattern(pattern.into())
            }
            _ => return Err("this is neither a known format nor a strftime pattern".into()),
        })
    }

    /// Reads a time that says all by itself, or is in UTC.
    #[inline(always)]
    pub fn read(&self, value: &Value<'_>) -> Option<Millis> {
        self.read_in(value, Setting::default)
    }

    // By reference: a copy would read across the stores that have just filled the slot, and stall.
    #[inline(always)]
    pub(crate) fn read_in(&self, value: &Value<'_>, setting: impl FnOnce() -> Setting) -> Option<Millis> {
        let time = match (self, value) {
            // The commonest case, spared the wide arithmetic.
            (Self::Auto, &Value::Integer(millis @ 100_000_000_000..100_000_000_000_000))
            | (Self::Unix(NANOS_PER_MILLI), &Value::Integer(millis)) => Some(millis),
            (_, &Value::Time(millis, 1_000_000)) => Some(millis),
            (_, &Value::Time(units, unit)) => Some(units.div_euclid(1_000_000 / i64::from(unit))),
            _ => self.convert(*value, setting()),
        };
        time.filter(|time| VALID.contains(time))
    }

    fn convert(&self, value: Value<'_>, setting: Setting) -> Option<Millis> {
        match self {
            Self::Auto | Self::Rfc3339
                if let Value::Text(text) = value
                    && let Some(time) = standard::usual_rfc3339(text) =>
            {
                Some(time)
            }
            Self::Auto => match value.number() {
                Some(number) => since_epoch(number, unit_by_size(number)),
                None => standard::any(&value.text()?, setting),
            },
            Self::Rfc3339 => standard::rfc3339(&value.text()?, setting),
            Self::Unix(unit) => since_epoch(value.number()?, *unit),
            Self::Pattern(pattern) => match value {
                Value::Integer(digits) => pattern::read(pattern, digits.to_string().as_bytes(), setting),
                _ => pattern::read(pattern, &value.text()?, setting),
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
    round_down(nanos)
}

fn round_down(nanos: i128) -> Option<Millis> {
    nanos.div_euclid(NANOS_PER_MILLI).try_into().ok()
}

/// A fraction of a second may have any number of digits, and jiff reads nine.
fn without_excess_digits(text: &[u8]) -> Cow<'_, [u8]> {
    let excess = memchr::memchr2_iter(b'.', b',', text).find_map(|point| {
        let (digits, rest) = zone::split_while(&text[point + 1..], |byte| byte.is_ascii_digit());
        (digits.len() > 9).then(|| [&text[..=point + 9], rest].concat())
    });
    excess.map_or(Cow::Borrowed(text), Cow::Owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    const MARCH: Millis = 1_709_251_205_000;

    fn read(format: &str, text: &str) -> Option<Millis> {
        TimeFormat::from_name(format).unwrap().read(&Value::Text(text.as_bytes()))
    }

    #[test]
    fn auto_reads_the_usual_spellings() {
        for text in [
            "2024-03-01T00:00:05Z",
            "2024-03-01t00:00:05.0009z",
            "2024-03-01 00:00:05,000",
            "2024-03-01T05:30:05+0530",
            "2024-03-01 01:00:05.000999999999+01",
            "2024-02-29 19:00:05 -0500 EST",
            "2024-02-29 19:00:05.000000001 -0500 EST m=+0.250000001",
            "2024-03-01 00:00:05 UTC",
            "2024-03-01T00:00:05 Z",
            "2024-03-01T00:00:05UTC",
            "2024-03-01  01:00:05  +01:00",
            "2024-03-01 02:00:05 GMT +02:00",
            "2024-02-29T20:30:05 utc-3:30",
            "2024-03-01 01:00:05 Europe/Berlin",
            "2024-02-29 22:00:05 Etc/GMT+2",
            "2024-03-01T01:00:05[Europe/Berlin]",
            "2024-03-01T01:00:05.0000000000+01:00[Europe/Berlin]",
            "2024-03-01 01:00:05 +01:00[Europe/Berlin]",
            "01/Mar/2024:01:00:05 +0100",
            "1/Mar/2024:01:00:05.000 +01:00",
            "Fri, 01 Mar 2024 00:00:05 GMT",
            "Fri, 01 Mar 2024 00:00:05 GMT (Greenwich)",
            "1 Mar 24 01:00:05 +0100 (CET)",
            "Thu, 29 Feb 2024 19:00:05 EST",
            "Fri, 01 Mar 2024 01:00:05 GMT+0100",
            "Friday, 01-Mar-24 00:00:05 GMT",
            "Fri Mar  1 00:00:05 2024",
            "Fri Mar 01 00:00:05 UTC 2024",
            "Fri Mar 01 01:00:05 +0100 2024",
            "Fri Mar 1 01:00:05 2024 +0100",
            "Fri Mar 01 2024 01:00:05 GMT+0100 (Central European Standard Time)",
            "1709251205",
            "1709251205000",
            "1709251205000999",
            "1709251205000999999",
        ] {
            assert_eq!(read("auto", text), Some(MARCH), "{text}");
        }
        assert_eq!(read("auto", "1709251205.1"), Some(MARCH + 100));
        assert_eq!(read("auto", "1969-12-31T23:59:59.9999Z"), Some(-1));
    }

    #[test]
    fn auto_does_not_guess() {
        for text in ["teatime", "2024-02-30T00:00:00Z", "1e30", "1e999", "01/03/2024", "Sat, 01 Mar 2024 00:00:05 GMT"]
        {
            assert_eq!(read("auto", text), None, "{text}");
        }
    }

    #[test]
    fn a_pattern_takes_any_spelling_of_a_zone() {
        for (pattern, text) in [
            ("%F %T%z", "2024-03-01 00:00:05Z"),
            ("%F %T%z", "2024-03-01 01:00:05+01"),
            ("%F %T%:z", "2024-03-01 05:30:05+0530"),
            ("%F %T%.f %z", "2024-03-01 01:00:05.00099999999 +01:00"),
            ("%F %T %Z", "2024-03-01 00:00:05 GMT"),
            ("%F %T %Z", "2024-03-01 03:00:05 +03"),
            ("%F %T %Z%z", "2024-03-01 01:00:05 GMT+0100"),
            ("%F %T %z %Z", "2024-03-01 01:00:05 +0100 CET"),
            ("%F %T %Z %z", "2024-03-01 01:00:05 CET +0100"),
            ("%b %e %T %Z %Y", "Mar  1 00:00:05 UTC 2024"),
            ("%F %T %Q", "2024-03-01 09:00:05 Japan"),
            ("%F %T %Q", "2024-03-01 02:00:05 GMT+2"),
            ("[%Q] %F %T %%Z", "[America/Port-au-Prince] 2024-02-29 19:00:05 %Z"),
        ] {
            assert_eq!(read(pattern, text), Some(MARCH), "{text}");
        }
    }

    #[test]
    fn a_named_zone_follows_its_summer_time() {
        for (local, utc) in [
            ("2024-07-01 12:00:00", "2024-07-01T10:00:00Z"),
            ("2024-03-31 02:30:00", "2024-03-31T01:30:00Z"),
            ("2024-10-27 02:30:00", "2024-10-27T00:30:00Z"),
        ] {
            assert_eq!(read("%F %T %Q", &format!("{local} Europe/Berlin")), Some(read("auto", utc).unwrap()));
        }
    }

    #[test]
    fn a_zone_that_cannot_be_resolved_is_no_time() {
        let zones =
            ["CEST", " IST", "A", "(CET)", "Mars/Olympus", "Etc/Unknown", "UTC+", "GMT +99", "UTC (+1)", "+01:60"];
        for zone in zones {
            for (format, local) in [
                ("auto", "2024-03-01 00:00:05"),
                ("rfc3339", "2024-03-01T00:00:05"),
                ("auto", "Fri, 01 Mar 2024 00:00:05"),
                ("auto", "Fri Mar 01 2024 00:00:05"),
                ("auto", "Fri Mar  1 00:00:05 2024"),
                ("auto", "01/Mar/2024:00:00:05"),
                ("%F %T %z", "2024-03-01 00:00:05"),
                ("%F %T %Z", "2024-03-01 00:00:05"),
                ("%F %T %Q", "2024-03-01 00:00:05"),
            ] {
                assert_eq!(read(format, &format!("{local} {zone}")), None, "{format}: {local} {zone}");
            }
        }
        assert_eq!(read("auto", "2024-03-01 00:00:05 CET"), None);
        assert_eq!(read("auto", "2024-03-01T00:00:05[Mars/Olympus]"), None);
    }

    /// What a time that was sent at `sent` is in UTC, for a job in Berlin.
    fn in_berlin(format: &str, text: &str, sent: &str) -> String {
        let setting =
            Setting { zone: crate::model::timezone::Timezone::named("Europe/Berlin"), sent: read("auto", sent) };
        let time = TimeFormat::from_name(format).unwrap().read_in(&Value::Text(text.as_bytes()), || setting);
        time.map_or("none".into(), |time| crate::model::time::Rfc3339(time).to_string())
    }

    #[test]
    fn a_time_with_no_zone_is_in_the_jobs_and_an_hour_that_repeats_goes_by_when_it_was_sent() {
        for (text, sent, utc) in [
            ("2024-07-01 12:00:00", "2025-01-01", "2024-07-01T10:00:00Z"),
            ("2024-07-01T12:00:00Z", "2025-01-01", "2024-07-01T12:00:00Z"),
            ("Mon Jul  1 12:00:00 2024", "2025-01-01", "2024-07-01T10:00:00Z"),
            ("2024-10-27 02:30:00", "2024-10-27T00:30:01Z", "2024-10-27T00:30:00Z"),
            ("2024-10-27 02:30:00", "2024-10-27T01:30:01Z", "2024-10-27T01:30:00Z"),
            ("2024-10-27 02:30:00", "2025-01-01", "2024-10-27T00:30:00Z"),
        ] {
            assert_eq!(in_berlin("auto", text, sent), utc, "{text}");
        }
    }

    #[test]
    fn a_time_with_no_year_is_in_the_one_in_which_it_was_sent_or_the_next_or_the_last() {
        for (text, sent, utc) in [
            ("Mar  1 01:00:05", "2024-03-01T00:00:06Z", "2024-03-01T00:00:05Z"),
            ("Dec 31 23:59:59.25", "2025-01-01T00:00:01Z", "2024-12-31T22:59:59.25Z"),
            ("Jan 01 00:00:01", "2024-12-31T23:00:00Z", "2024-12-31T23:00:01Z"),
            ("Apr 30 02:00:00", "2025-03-01", "2024-04-30T00:00:00Z"),
            ("Feb 29 01:00:00", "2025-01-01", "2024-02-29T00:00:00Z"),
            ("Feb 29 01:00:00", "2027-01-01", "none"),
        ] {
            assert_eq!(["auto", "%b %d %T%.f"].map(|format| in_berlin(format, text, sent)), [utc; 2], "{text}");
        }
        assert_eq!(read("auto", "Mar  1 01:00:05"), None);
    }

    #[test]
    fn a_pattern_must_give_a_whole_date() {
        let format = TimeFormat::from_name("%d.%m.%Y %H:%M:%S").unwrap();
        assert_eq!(format.read(&Value::Text(b"01.03.2024 00:00:05")), Some(MARCH));
        assert!(TimeFormat::from_name("%d %H:%M:%S").is_err());
        assert!(TimeFormat::from_name("iso").is_err());
    }
}

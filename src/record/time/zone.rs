//! Time zones as records write them: an offset, a word for UTC, or a name from the IANA database.
//!
//! An abbreviation is no zone. `CST` is in Chicago and in Shanghai, and a guess would misplace the record by hours.

use std::sync::LazyLock;

use jiff::civil::{DateTime, Time};
use jiff::tz::{Offset, TimeZoneDatabase};

use crate::model::time::Millis;

/// The copy in the binary, so that all instances agree, and none needs files on its host.
static DATABASE: LazyLock<TimeZoneDatabase> = LazyLock::new(TimeZoneDatabase::bundled);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Zone<'a> {
    Fixed(Offset),
    /// To be looked up in the IANA database.
    Named(&'a str),
    /// A word that may or may not be there. Even if it is, as `CET` is, its writer may mean something else.
    Abbreviation(&'a str),
}

impl<'a> Zone<'a> {
    pub const UTC: Self = Self::Fixed(Offset::UTC);

    /// Splits the zone off the start of `text`: `Z`, `+01`, `+0100`, `UTC`, `GMT +01:00`, `Europe/Berlin` or `CET`.
    pub fn split(text: &'a [u8]) -> Option<(Self, &'a [u8])> {
        let (word, rest) = split_while(text, |byte| byte.is_ascii_alphabetic());
        if word.is_empty() {
            return offset(text);
        }
        if ["UTC", "GMT", "UT", "Z"].iter().any(|utc| word.eq_ignore_ascii_case(utc.as_bytes())) {
            return offset(rest.trim_ascii_start()).or(Some((Self::UTC, rest)));
        }
        let (name, rest) = split_while(text, |byte| byte.is_ascii_alphanumeric() || b"/_+-".contains(&byte));
        let name = str::from_utf8(name).ok()?;
        Some((if name.contains('/') { Self::Named(name) } else { Self::Abbreviation(name) }, rest))
    }

    /// The zone of a time that `text` follows to its end. With none, it is UTC.
    pub fn at_end(text: &'a [u8]) -> Option<Self> {
        let text = text.trim_ascii();
        if text.is_empty() {
            return Some(Self::UTC);
        }
        let (zone, rest) = Self::split(text)?;
        // Go and Java add to an offset: `-0500 EST m=+0.25`, `+01:00[Europe/Berlin]`. What follows `GMT` could be an
        // offset that we failed to read, so there only mail's comment may: `GMT (Greenwich)`.
        let is_offset = text[..text.len() - rest.len()].last().is_some_and(u8::is_ascii_digit);
        let is_whole = match (zone, rest) {
            (_, []) => true,
            (Self::Fixed(_), [b' ' | b'[', ..]) if is_offset => true,
            (Self::Fixed(_), [b' ', b'(', comment @ .., b')']) => !comment.iter().any(u8::is_ascii_digit),
            _ => false,
        };
        is_whole.then_some(zone)
    }

    /// When the clocks of this zone showed `local`. A time that they showed twice, or skipped, has the offset from
    /// before the change.
    #[inline]
    pub fn time_of(self, local: DateTime) -> Option<Millis> {
        match self {
            Self::Fixed(offset) => {
                let whole_days = local.date().duration_since(jiff::civil::date(1970, 1, 1)).as_secs();
                let of_day = local.time().duration_since(Time::midnight()).as_millis() as Millis;
                Some((whole_days - i64::from(offset.seconds())) * 1_000 + of_day)
            }
            Self::Named(name) => {
                // The database answers to `Etc/Unknown`, with a zone that acts as UTC.
                let zone = DATABASE.get(name).ok().filter(|zone| !zone.is_unknown())?;
                super::round_down(zone.to_timestamp(local).ok()?.as_nanosecond())
            }
            Self::Abbreviation(_) => None,
        }
    }
}

/// A sign, and then `h`, `hh`, `hhmm`, `hhmmss`, or those with colons.
fn offset(text: &[u8]) -> Option<(Zone<'static>, &[u8])> {
    let (sign @ (b'+' | b'-'), text) = text.split_first()? else { return None };
    let (mut seconds, mut rest) = match text {
        [tens @ b'0'..=b'9', ones @ b'0'..=b'9', rest @ ..] => (3_600 * two_digits(*tens, *ones), rest),
        [ones @ b'0'..=b'9', rest @ ..] => (3_600 * two_digits(b'0', *ones), rest),
        _ => return None,
    };
    for unit in [60, 1] {
        if let [tens @ b'0'..=b'5', ones @ b'0'..=b'9', after @ ..] = rest.strip_prefix(b":").unwrap_or(rest) {
            (seconds, rest) = (seconds + unit * two_digits(*tens, *ones), after);
        }
    }
    Some((Zone::Fixed(Offset::from_seconds(if *sign == b'-' { -seconds } else { seconds }).ok()?), rest))
}

fn two_digits(tens: u8, ones: u8) -> i32 {
    i32::from(10 * (tens - b'0') + (ones - b'0'))
}

pub fn split_while(text: &[u8], belongs: impl Fn(u8) -> bool) -> (&[u8], &[u8]) {
    text.split_at(text.iter().position(|&byte| !belongs(byte)).unwrap_or(text.len()))
}

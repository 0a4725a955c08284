//! Time zones as records write them: an offset, a word for UTC, or a name from the IANA database.
//!
//! An abbreviation is no zone. `CST` is in Chicago and in Shanghai, and a guess would misplace the record by hours.

use jiff::civil::{DateTime, Time};
use jiff::tz::{AmbiguousOffset, Offset};

use crate::model::time::Millis;
use crate::model::timezone::Timezone;

/// A time that the clocks showed twice is the later one if its record was sent this near to that.
const NEAR: Millis = 30 * 60_000;

/// What stands in for the parts that a time leaves out.
#[derive(Clone, Copy, Debug, Default)]
pub struct Setting {
    /// For a time with no zone. `None` is UTC.
    pub zone: Option<Timezone>,
    /// When its record was sent. Without this, a time must have a year.
    pub sent: Option<Millis>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Zone<'a> {
    /// The time names none.
    Unsaid,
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

    /// The zone of a time that `text` follows to its end.
    pub fn at_end(text: &'a [u8]) -> Option<Self> {
        let text = text.trim_ascii();
        if text.is_empty() {
            return Some(Self::Unsaid);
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

    /// When the clocks of this zone showed `local`. A time that they skipped has the offset from before the change. So has
    /// one that they showed twice, unless its record was sent at about the second time.
    #[inline]
    pub fn time_of(self, local: DateTime, setting: Setting) -> Option<Millis> {
        let at_offset = |offset: Offset| {
            let whole_days = local.date().duration_since(jiff::civil::date(1970, 1, 1)).as_secs();
            let of_day = local.time().duration_since(Time::midnight()).as_millis() as Millis;
            (whole_days - i64::from(offset.seconds())) * 1_000 + of_day
        };
        let zone = match (self, setting.zone) {
            (Self::Fixed(offset), _) => return Some(at_offset(offset)),
            (Self::Unsaid, None) => return Some(at_offset(Offset::UTC)),
            (Self::Unsaid, Some(zone)) => zone,
            (Self::Named(name), _) => Timezone::named(name)?,
            (Self::Abbreviation(_), _) => return None,
        };
        Some(match zone.0.to_ambiguous_timestamp(local).offset() {
            AmbiguousOffset::Fold { after, .. }
                if setting.sent.is_some_and(|it| it.abs_diff(at_offset(after)) < NEAR as u64) =>
            {
                at_offset(after)
            }
            AmbiguousOffset::Unambiguous { offset }
            | AmbiguousOffset::Gap { before: offset, .. }
            | AmbiguousOffset::Fold { before: offset, .. } => at_offset(offset),
        })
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

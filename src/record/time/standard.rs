//! The ways of writing a time that need no pattern: RFC 3339 and its relatives, and those of logs, HTTP and mail.

use jiff::civil::{DateTime, Time};
use jiff::fmt::rfc2822::DateTimeParser;
use jiff::fmt::strtime::BrokenDownTime;
use jiff::fmt::temporal::{Pieces, TimeZoneAnnotationKind};
use jiff::tz::Offset;

use super::pattern;
use super::zone::{Setting, Zone, split_while};
use crate::model::time::Millis;

/// Those that begin with the day of the week, apart from RFC 2822's.
const BY_WEEKDAY: [&str; 4] = [
    // HTTP's two older forms: RFC 850, and C's `asctime`.
    "%A, %d-%b-%y %T %Z",
    "%a %b %e %T %Y",
    // `date` and Java's `Date`, and then git's.
    "%a %b %e %T %Z %Y",
    "%a %b %e %T %Y %z",
];

/// RFC 3164's, which has no year and no zone.
const SYSLOG: &str = "%b %e %T%.f";

/// The abbreviations to which RFC 2822 gives a meaning, with their hours from UTC.
const MAIL_ZONES: [(&str, i8); 8] =
    [("EDT", -4), ("EST", -5), ("CDT", -5), ("CST", -6), ("MDT", -6), ("MST", -7), ("PDT", -7), ("PST", -8)];

pub fn any(text: &[u8], setting: Setting) -> Option<Millis> {
    let text = text.trim_ascii();
    match text {
        [_, b'/', ..] | [_, _, b'/', ..] => pattern::read("%d/%b/%Y:%H:%M:%S%.f %z", text, setting),
        [b'A'..=b'Z', _, _, b' ', b' ' | b'0'..=b'9', ..] => pattern::read(SYSLOG, text, setting),
        _ => rfc3339(text, setting)
            .or_else(|| rfc2822(text, setting))
            .or_else(|| javascript(text, setting))
            .or_else(|| BY_WEEKDAY.iter().find_map(|form| pattern::read(form, text, setting))),
    }
}

/// `2024-03-01T00:00:05`, any fraction, and `Z` or `+05:30`.
pub fn usual_rfc3339(text: &[u8]) -> Option<Millis> {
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
        [b'.', digits @ ..] if !digits.is_empty() && digits.iter().all(u8::is_ascii_digit) => {
            number(&[0, 1, 2].map(|at| digits.get(at).copied().unwrap_or(b'0')))?
        }
        _ => return None,
    };
    let two = |at: usize| number(&head[at..at + 2]).map(|part| part as i8);
    let local = DateTime::new(number(&head[..4])?, two(5)?, two(8)?, two(11)?, two(14)?, two(17)?, 0).ok()?;
    Some(Zone::UTC.time_of(local, Setting::default())? + Millis::from(millis) - 60_000 * Millis::from(ahead))
}

pub fn rfc3339(text: &[u8], setting: Setting) -> Option<Millis> {
    let text = super::without_excess_digits(text.trim_ascii());
    let local = |pieces: &Pieces<'_>| pieces.date().to_datetime(pieces.time().unwrap_or(Time::midnight()));
    if let Ok(pieces) = Pieces::parse(&text) {
        let zone = match (pieces.to_numeric_offset(), pieces.time_zone_annotation().map(|it| it.kind())) {
            (Some(offset), _) | (None, Some(&TimeZoneAnnotationKind::Offset(offset))) => Zone::Fixed(offset),
            (None, Some(TimeZoneAnnotationKind::Named(name))) => Zone::Named(name.as_str()),
            (None, Some(_)) => return None,
            (None, None) => Zone::Unsaid,
        };
        return zone.time_of(local(&pieces), setting);
    }
    // Go, Ruby and databases set the zone apart, or write it in words: `00:00:05 +0000 UTC`, `00:00:05 GMT+2`.
    let (date, rest) = split_while(&text, |byte| byte.is_ascii_digit() || byte == b'-');
    let [b'T' | b't' | b' ', rest @ ..] = rest else { return None };
    let (time, zone) = split_while(rest.trim_ascii_start(), |byte| byte.is_ascii_digit() || b":.,".contains(&byte));
    Zone::at_end(zone)?.time_of(local(&Pieces::parse(&[date, b"T", time].concat()).ok()?), setting)
}

/// `Fri, 01 Mar 2024 00:00:05 GMT`. jiff is not shown the zone, because it takes any that it does not know for UTC.
fn rfc2822(text: &[u8], setting: Setting) -> Option<Millis> {
    let (_, zone) = split_while(&text[memchr::memchr(b':', text)?..], |byte| byte.is_ascii_digit() || byte == b':');
    let in_utc = DateTimeParser::new().parse_timestamp([&text[..text.len() - zone.len()], b" +0000"].concat()).ok()?;
    let zone = match Zone::at_end(zone)? {
        Zone::Abbreviation(name) => {
            let (_, hours) = MAIL_ZONES.iter().find(|(known, _)| known.eq_ignore_ascii_case(name))?;
            Zone::Fixed(Offset::constant(*hours))
        }
        zone => zone,
    };
    zone.time_of(Offset::UTC.to_datetime(in_utc), setting)
}

/// `Fri Mar 01 2024 01:00:05 GMT+0100 (Central European Standard Time)`.
fn javascript(text: &[u8], setting: Setting) -> Option<Millis> {
    let (fields, length) = BrokenDownTime::parse_prefix("%a %b %d %Y %T", text).ok()?;
    Zone::at_end(&text[length..])?.time_of(fields.to_datetime().ok()?, setting)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quick_reading_agrees_with_the_general_one_on_any_damage() {
        for text in ["2024-02-29T23:59:59Z", "1969-12-31T00:09:05.12-05:30", "2023-10-30T19:00:00.123456789+14:00"] {
            assert_eq!(usual_rfc3339(text.as_bytes()), Some(rfc3339(text.as_bytes(), Setting::default()).unwrap()));
            for (at, byte) in (0..text.len()).flat_map(|at| (0..=255).map(move |byte| (at, byte))) {
                let mut text = text.as_bytes().to_vec();
                text[at] = byte;
                assert!(
                    usual_rfc3339(&text).is_none_or(|time| Some(time) == rfc3339(&text, Setting::default())),
                    "{text:?}"
                );
            }
        }
    }
}

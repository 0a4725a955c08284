//! Times by a strftime pattern.
//!
//! jiff reads the fields. It takes one spelling of an offset for each directive, and no `%Z`. So where it fails, the
//! zones are cut out of both the pattern and the text, and it reads what is left.

use std::ops::Range;

use jiff::Timestamp;
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::Offset;

use super::zone::{Setting, Zone};
use crate::model::grid::DAY;
use crate::model::time::Millis;

/// A time with no year is in the latest that puts it no more than this after its record was sent.
const AHEAD_MAX: Millis = 7 * DAY;

pub fn read(pattern: &str, text: &[u8], setting: Setting) -> Option<Millis> {
    match BrokenDownTime::parse(pattern, text) {
        Ok(fields) if fields.iana_time_zone().is_none() => {
            let zone = fields.offset().map(Zone::Fixed);
            time_of(fields, zone, setting)
        }
        _ => read_around_zones(pattern, &super::without_excess_digits(text), setting),
    }
}

fn read_around_zones(mut pattern: &str, mut text: &[u8], setting: Setting) -> Option<Millis> {
    let (mut pattern_left, mut text_left, mut zone) = (String::new(), Vec::new(), None);
    while let Some(directive) = zone_directive(pattern) {
        let (before, is_name) = (&pattern[..directive.start], pattern[directive.clone()].ends_with('Q'));
        let (passed, rest) = text.split_at(BrokenDownTime::parse_prefix(before, text).ok()?.1);
        // The space keeps the digits on either side of the cut apart.
        pattern_left.extend([before, " "]);
        text_left.extend(passed.iter().chain(b" "));
        // In `%Z%z`, the first has taken all of `GMT+0100`.
        let (found, rest) = Zone::split(rest).or(zone.map(|zone| (zone, rest)))?;
        zone = match (zone, found) {
            // Of two, an offset says more than a name, and one from UTC more than the word `UTC`.
            (Some(Zone::Fixed(_)), Zone::Named(_) | Zone::Abbreviation(_) | Zone::UTC) => zone,
            (_, Zone::Abbreviation(name)) if is_name => Some(Zone::Named(name)),
            _ => Some(found),
        };
        (pattern, text) = (&pattern[directive.end..], rest);
    }
    time_of(BrokenDownTime::parse(pattern_left + pattern, [&text_left, text].concat()).ok()?, zone, setting)
}

/// Where the first `%z`, `%Z` or `%Q` is, with its flags and colons.
fn zone_directive(pattern: &str) -> Option<Range<usize>> {
    let mut bytes = pattern.bytes().enumerate();
    loop {
        let (start, _) = bytes.find(|&(_, byte)| byte == b'%')?;
        let (last, letter) = bytes.find(|&(_, byte)| byte.is_ascii_alphabetic() || byte == b'%')?;
        if b"zZQ".contains(&letter) {
            return Some(start..last + 1);
        }
    }
}

fn time_of(mut fields: BrokenDownTime, zone: Option<Zone<'_>>, setting: Setting) -> Option<Millis> {
    let zone = zone.unwrap_or(Zone::Unsaid);
    if let Some(time) = fields.timestamp() {
        return super::round_down(time.as_nanosecond());
    } else if fields.year().or(fields.iso_week_year()).is_some() {
        return zone.time_of(fields.to_datetime().ok()?, setting);
    }
    let latest = setting.sent?.checked_add(AHEAD_MAX)?;
    let year = Offset::UTC.to_datetime(Timestamp::from_millisecond(latest).ok()?).year();
    [year, year - 1].into_iter().find_map(|year| {
        fields.set_year(Some(year)).ok()?;
        zone.time_of(fields.to_datetime().ok()?, setting).filter(|&time| time <= latest)
    })
}

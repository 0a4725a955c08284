//! `strftime` and `strptime`, with DuckDB's directives.

use jiff::civil::DateTime;
use jiff::fmt::strtime::{self, BrokenDownTime};

use super::{Function, constant_text, kernel};
use crate::expr::coerce::{civil, micros};
use crate::expr::interval::{Micros, SECOND};
use crate::expr::{Datum, Misfit, Type};

/// What jiff has under the same letter.
const SAME: &str = "aAbBdGhHIjmMpSTuUVwWyY%";

/// jiff reads one spelling of an offset for each directive, and these are tried in turn.
const OFFSETS: [&str; 4] = ["%z", "%:z", "%:::z", "Z"];

pub const FUNCTIONS: &[Function] = &[
    Function::prepared("strftime", 2..=2, Type::Text, &[0], |it| {
        let pattern = translate(it[0], "+00", true)?;
        Ok(kernel(move |it, scratch| {
            let text = strtime::format(&pattern, civil(it[0].time()?)).or(Err(Misfit::NotTime))?;
            scratch.copy(text.as_bytes()).map(Datum::Text)
        }))
    }),
    Function::prepared("strptime", 2..=2, Type::Time, &[0], |it| {
        let patterns = patterns(it[0])?;
        Ok(kernel(move |it, scratch| {
            Datum::time_at(Some(read(&patterns, it[0].text(scratch)?).ok_or(Misfit::NotTime)?))
        }))
    }),
    Function::prepared("try_strptime", 2..=2, Type::Time, &[0], |it| {
        let patterns = patterns(it[0])?;
        Ok(kernel(move |it, scratch| Datum::time_at(read(&patterns, it[0].text(scratch)?)).or(Ok(Datum::Null))))
    }),
];

/// The pattern in jiff's directives, with `offset` for `%z`.
fn translate(pattern: Datum<'_>, offset: &str, is_written: bool) -> Result<String, String> {
    let (mut out, mut rest) = (String::new(), constant_text(pattern, "the format")?);
    while let Some((plain, after)) = rest.split_once('%') {
        let (flag, after) = after.strip_prefix('-').map_or(("", after), |after| ("-", after));
        let letter = after.chars().next().ok_or("the format ends in `%`; write `%%` for that character")?;
        out += plain;
        match letter {
            _ if SAME.contains(letter) => out += &format!("%{}{letter}", if is_written { flag } else { "" }),
            'f' | 'g' | 'n' if !is_written => out += "%f",
            'g' => out += "%3f",
            'f' => out += "%6f",
            'n' => out += "%9f",
            'c' => out += "%Y-%m-%d %H:%M:%S",
            'x' | 'F' => out += "%Y-%m-%d",
            'X' => out += "%H:%M:%S",
            'z' => out += offset,
            'Z' if is_written => {}
            _ => {
                return Err(format!(
                    "the format has `%{letter}`, which is not a directive such as `%Y`, `%m`, `%d` or `%H`"
                ));
            }
        }
        rest = &after[letter.len_utf8()..];
    }
    Ok(out + rest)
}

fn patterns(pattern: Datum<'_>) -> Result<Vec<String>, String> {
    let mut patterns = OFFSETS.iter().map(|offset| translate(pattern, offset, false)).collect::<Result<Vec<_>, _>>()?;
    patterns.dedup();
    Ok(patterns)
}

/// What the pattern does not give is taken from midnight on 1900-01-01.
fn read(patterns: &[String], text: &[u8]) -> Option<Micros> {
    let fields = patterns.iter().find_map(|pattern| BrokenDownTime::parse(pattern, text.trim_ascii()).ok())?;
    let partial = || {
        jiff::civil::Date::new(fields.year().unwrap_or(1900), fields.month().unwrap_or(1), fields.day().unwrap_or(1))
    };
    let date = fields.to_date().or_else(|_| partial()).ok()?;
    let [hour, minute, second] = [fields.hour(), fields.minute(), fields.second()].map(|part| part.unwrap_or(0));
    let partial = || jiff::civil::Time::new(hour, minute, second, fields.subsec_nanosecond().unwrap_or(0));
    let local = DateTime::from_parts(date, fields.to_time().or_else(|_| partial()).ok()?);
    Some(micros(local) - fields.offset().map_or(0, |ahead| SECOND * Micros::from(ahead.seconds())))
}

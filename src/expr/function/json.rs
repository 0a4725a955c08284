//! Reading JSON, whether it is a nested value or a string that holds it.

use super::{Function, list};
use crate::expr::{Answer, Datum, Misfit, Scratch, Type};
use crate::record::json::{self, each_child};
use crate::record::{Value, canonical};

pub const FUNCTIONS: &[Function] = &[
    Function::new("json", 1..=1, Type::Json, |it, scratch| as_json(it[0], scratch).map(Datum::Json)),
    Function::new("json_valid", 1..=1, Type::Bool, |it, scratch| Ok(Datum::Bool(as_json(it[0], scratch).is_ok()))),
    Function::new("json_extract", 2..=2, Type::Json, |it, scratch| extract(it, scratch, found_as_json)),
    Function::new("json_extract_string", 2..=2, Type::Any, |it, scratch| extract(it, scratch, found_as_text)),
];

/// Text must hold JSON. Any other value is written as JSON.
pub fn as_json<'a>(datum: Datum<'a>, scratch: &'a Scratch) -> Result<&'a [u8], Misfit> {
    match datum {
        Datum::Json(json) => Ok(json),
        Datum::Text(text) => json::parse(text).map(|_| text.trim_ascii()).ok_or(Misfit::NotJson),
        _ if datum.is_bulky() => Err(Misfit::TooLarge),
        _ => scratch.copy(&datum.to_json()),
    }
}

fn found_as_json<'a>(found: Value<'a>, scratch: &'a Scratch) -> Answer<'a> {
    let mut json = Vec::new();
    match found {
        Value::Nested(text) | Value::Decimal(text) => return Ok(Datum::Json(text)),
        _ => canonical::write(found, &mut json),
    }
    scratch.copy(&json).map(Datum::Json)
}

fn found_as_text<'a>(found: Value<'a>, scratch: &'a Scratch) -> Answer<'a> {
    match Datum::of(found, scratch)? {
        Datum::Null => Ok(Datum::Null),
        Datum::Digits(digits) => {
            let mut text = Vec::new();
            json::compact_number(digits, &mut text);
            scratch.copy(&text).map(Datum::Text)
        }
        other => other.spelt(scratch).map(Datum::Text),
    }
}

pub fn is_named(key: Option<Value<'_>>, name: &[u8]) -> bool {
    key.and_then(Value::text).is_some_and(|key| *key == *name)
}

/// Counts from 0, or from the end if `place` is negative.
pub fn item(list: &[u8], mut place: i64) -> Option<Value<'_>> {
    if place < 0 {
        each_child(list, |_, _| place += 1);
    }
    let (mut found, mut at) = (None, 0);
    each_child(list, |_, item| {
        found = if at == place { Some(item) } else { found };
        at += 1;
    });
    found
}

#[derive(Clone, Copy, PartialEq)]
enum Step<'p> {
    Member(&'p [u8]),
    Item(i64),
    /// A part of a JSON pointer, which may be either.
    Either(&'p [u8]),
    /// `[*]` or `.*`, with the bracket that it goes into.
    Every(u8),
}

fn number(digits: &[u8]) -> Option<i64> {
    str::from_utf8(digits).ok()?.parse().ok()
}

/// Reads `$.a."b.c"[0][*]`, `/a/0`, a bare name, or a place in a list.
fn steps(path: Datum<'_>) -> Option<Vec<Step<'_>>> {
    let mut rest = match path {
        Datum::Text([b'$', rest @ ..]) => rest,
        Datum::Text([b'/', rest @ ..]) => return Some(rest.split(|&byte| byte == b'/').map(Step::Either).collect()),
        Datum::Text([]) => return Some(Vec::new()),
        Datum::Text(name) => return Some(vec![Step::Member(name)]),
        _ => return Some(vec![Step::Item(path.integer().ok()?)]),
    };
    let mut steps = Vec::new();
    while !rest.is_empty() {
        let step;
        (step, rest) = match rest {
            [b'.', b'*', rest @ ..] => (Step::Every(b'{'), rest),
            [b'[', b'*', b']', rest @ ..] => (Step::Every(b'['), rest),
            [b'.', b'"', rest @ ..] => {
                memchr::memchr(b'"', rest).map(|end| (Step::Member(&rest[..end]), &rest[end + 1..]))?
            }
            [b'.', rest @ ..] => {
                let (name, rest) = rest.split_at(memchr::memchr2(b'.', b'[', rest).unwrap_or(rest.len()));
                (!name.is_empty()).then_some((Step::Member(name), rest))?
            }
            [b'[', rest @ ..] => {
                let (place, rest) = rest.split_at(memchr::memchr(b']', rest)?);
                (Step::Item(number(place.strip_prefix(b"#").unwrap_or(place))?), &rest[1..])
            }
            _ => return None,
        };
        steps.push(step);
    }
    Some(steps)
}

pub fn is_json_path(path: Datum<'_>) -> bool {
    steps(path).is_some()
}

/// Hands `each` all that a path leads to. Of members with one name, the first counts.
fn follow<'a>(value: Value<'a>, steps: &[Step<'_>], each: &mut dyn FnMut(Value<'a>)) {
    let Some((&step, rest)) = steps.split_first() else { return each(value) };
    let Value::Nested(json) = value else { return };
    let mut found = None;
    match (step, json[0]) {
        (Step::Member(name) | Step::Either(name), b'{') => {
            each_child(json, |key, value| found = found.or(Some(value).filter(|_| is_named(key, name))))
        }
        (Step::Item(place), b'[') => found = item(json, place),
        (Step::Either(digits), b'[') => found = number(digits).filter(|&it| it >= 0).and_then(|it| item(json, it)),
        (Step::Every(wanted), bracket) if wanted == bracket => each_child(json, |_, value| follow(value, rest, each)),
        _ => {}
    }
    found.into_iter().for_each(|value| follow(value, rest, each));
}

/// A path with a `*` gives a list of all that it finds.
fn extract<'a>(
    operands: &[Datum<'a>],
    scratch: &'a Scratch,
    convert: fn(Value<'a>, &'a Scratch) -> Answer<'a>,
) -> Answer<'a> {
    let (json, steps) = (as_json(operands[0], scratch)?, steps(operands[1]).ok_or(Misfit::NotPath)?);
    let root =
        if let [b'{' | b'[', ..] = json { Value::Nested(json) } else { json::parse(json).unwrap_or(Value::Null) };
    if steps.iter().any(|step| matches!(step, Step::Every(_))) {
        let mut all = Vec::new();
        follow(root, &steps, &mut |found| all.push(found));
        return list::of_items(all.into_iter().map(|found| convert(found, scratch)), scratch);
    }
    let mut only = None;
    follow(root, &steps, &mut |found| only = Some(found));
    only.map_or(Ok(Datum::Null), |found| convert(found, scratch))
}

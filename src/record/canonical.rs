//! Canonical JSON: one spelling for each value, so that equal values have equal bytes.
//!
//! Keys are stored and routed in this form, so it never changes.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;

use super::{Number, Value, json, number};

/// The longest key, and so the longest JSON worth writing. A row carries its key twice, and must fit a Kafka message.
pub const BYTES_MAX: usize = 64 << 10;

/// Appends the canonical JSON of one field.
pub fn write(value: Value<'_>, out: &mut Vec<u8>) {
    match value {
        Value::Null => out.extend_from_slice(b"null"),
        Value::Bool(truth) => write_json(&truth, out),
        Value::Integer(integer) | Value::Time(integer, _) => write_json(&integer, out),
        Value::Float(float) => write_number(float.into(), out),
        Value::Decimal(text) => match Number::parse(text).filter(Number::is_finite) {
            // Ids of 128 or 256 bits are too wide for a `Number`, and neighbours would round to one float.
            Some(Number::Float(float))
                if float.abs() >= 1e38
                    && let Some(digits) = number::digits_in_full(text) =>
            {
                out.extend(digits.bytes())
            }
            Some(number) => write_number(number, out),
            None => out.extend_from_slice(text),
        },
        // As an object, because any string could also be the text of another key.
        Value::Escaped(_) if let Some(bytes) = value.binary() => {
            write_json(&BTreeMap::from([("base64", BASE64_STANDARD.encode(bytes))]), out)
        }
        Value::Text(text) => write_text(text, out),
        Value::Escaped(_) => write_json(&lossy(value), out),
        Value::Nested(text) => write_nested(text, out),
        Value::Bulky(_) => unreachable!("no key is that long"),
    }
}

#[inline(always)]
pub(crate) fn write_integer(integer: i64, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(integer).as_bytes());
}

/// Appends a string, with U+FFFD for what is not UTF-8.
#[inline(always)]
pub(crate) fn write_text(text: &[u8], out: &mut Vec<u8>) {
    if is_plain(text) {
        out.push(b'"');
        out.extend_from_slice(text);
        out.push(b'"');
    } else {
        write_json(&String::from_utf8_lossy(text), out);
    }
}

/// Whether JSON spells this text as it is. With no early way out, it compiles to vector instructions.
#[inline(always)]
fn is_plain(text: &[u8]) -> bool {
    let all = |bytes: &[u8]| {
        bytes.iter().fold(true, |plain, &byte| plain & matches!(byte, b' '..0x80) & (byte != b'"') & (byte != b'\\'))
    };
    // Sixteen bytes are tested at once. The last sixteen overlap the others, so none is left to test singly.
    match text.last_chunk::<16>() {
        Some(last) => text.as_chunks::<16>().0.iter().all(|chunk| all(chunk)) && all(last),
        None => all(text),
    }
}

/// Appends the JSON of a finite number.
fn write_number(number: Number, out: &mut Vec<u8>) {
    match number {
        Number::Integer(integer) => write_json(&integer, out),
        // `LowerExp` is the standard library's shortest form that reads back the same.
        Number::Float(float) if !(1e-5..1e38).contains(&float.abs()) => out.extend(format!("{float:e}").bytes()),
        Number::Float(float) => out.extend(float.to_string().bytes()),
    }
}

/// Writes an array, or an object with its names sorted and each only once.
fn write_nested(text: &[u8], out: &mut Vec<u8>) {
    let mut members = BTreeMap::new();
    for (index, (name, value)) in json::children(text).into_iter().enumerate() {
        members.insert(name.map_or((index, None), |name| (0, Some(lossy(name)))), value);
    }
    out.extend(text.first());
    for (index, ((_, name), value)) in members.into_iter().enumerate() {
        if index > 0 {
            out.push(b',');
        }
        if let Some(name) = name {
            write_json(&name, out);
            out.push(b':');
        }
        write(value, out);
    }
    out.extend(text.last());
}

fn lossy(value: Value<'_>) -> String {
    String::from_utf8_lossy(&value.text().unwrap_or_default()).into_owned()
}

/// Appends the JSON of `value`.
pub fn write_json(value: &(impl Serialize + ?Sized), out: &mut Vec<u8>) {
    serde_json::to_writer(out, value).expect("plain data can be written to memory");
}

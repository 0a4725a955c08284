//! JSON: one pass checks a whole record, and keeps only where the wanted fields lie.
//!
//! It builds nothing and does not check UTF-8, so a field that no one reads costs little and does no harm.

mod chunk;
mod compact;
mod escape;
mod layout;
mod scanner;

use fearless_simd::{Level, dispatch};

pub(crate) use compact::{compact, compact_number};
pub(crate) use escape::code_unit;
pub use escape::unescape;
pub use layout::Layout;

use super::Value;
use chunk::Padded;
use scanner::Scanner;

/// The children of a [`Value::Nested`], with their names if it is an object.
pub fn children(nested: &[u8]) -> Vec<(Option<Value<'_>>, Value<'_>)> {
    let mut found = Vec::new();
    each_child(nested, |name, value| found.push((name, value)));
    found
}

/// As [`children`], one at a time.
pub(crate) fn each_child<'a>(nested: &'a [u8], each: impl FnMut(Option<Value<'a>>, Value<'a>)) {
    let text = Padded::new(nested);
    let scanned = dispatch!(Level::baseline(), simd => Scanner::new(simd, &text).children(each));
    debug_assert!(scanned.is_ok(), "the scanner has accepted these bytes once");
}

/// The string, number, truth or null that `text` begins with. It is not checked, but is right if `text` is part of a sound
/// record. `None` for anything else.
#[inline]
pub(crate) fn leading_scalar(text: &[u8]) -> Option<Value<'_>> {
    let Some(inside) = text.strip_prefix(b"\"") else {
        let end = text.iter().position(|byte| b",}]".contains(byte))?;
        return parse(&text[..end]).filter(|value| !matches!(value, Value::Nested(_)));
    };
    let mut end = memchr::memchr2(b'"', b'\\', inside)?;
    if inside[end] == b'"' {
        return Some(Value::Text(&inside[..end]));
    }
    while inside[end] == b'\\' {
        end += 2 + memchr::memchr2(b'"', b'\\', inside.get(end + 2..)?)?;
    }
    Some(Value::Escaped(&inside[..end]))
}

/// The value that the whole of `text` is, if it is JSON.
pub(crate) fn parse(text: &[u8]) -> Option<Value<'_>> {
    let padded = Padded::new(text);
    dispatch!(Level::baseline(), simd => {
        let mut scanner = Scanner::new(simd, &padded);
        let value = scanner.value().ok()?;
        scanner.peek();
        (scanner.at == text.len()).then_some(value)
    })
}

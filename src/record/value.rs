//! A field as it lies in the record. It is converted only when something asks, and only as far as needed.

use std::borrow::Cow;

use bumpalo::Bump;

use super::{Number, json};

/// An escape that JSON lacks, and so no field can begin with. It marks what follows as raw bytes. This stands in for
/// a variant, which a released enum cannot gain.
const BINARY: &[u8] = br"\x";

// With a one-byte tag, a copy reads across the stores that made it, and stalls on every field of every record.
#[repr(u64)]
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    /// Null, or missing.
    Null,
    Bool(bool),
    Integer(i64),
    /// The text of any other JSON number.
    Decimal(&'a [u8]),
    /// Finite.
    Float(f64),
    /// A time that a schema declares, in units of this many nanoseconds since the epoch. Elsewhere it is that integer.
    Time(i64, u32),
    /// Not known to be UTF-8.
    Text(&'a [u8]),
    /// The inside of a JSON string that has escapes; or a Kafka key or header that is not UTF-8, after a mark.
    Escaped(&'a [u8]),
    /// The text of a JSON object or array.
    Nested(&'a [u8]),
    /// The binary encoding of one whose JSON would be too long for a key.
    Bulky(&'a [u8]),
}

impl<'a> Value<'a> {
    /// A Kafka key or header. Filters and partitioners see its bytes in either case. But in a group's key, one that
    /// is not UTF-8 keeps them all, where a field's stray bytes become U+FFFD.
    #[inline]
    pub(super) fn text_or_binary(bytes: &'a [u8], arena: &'a Bump) -> Self {
        if bytes.is_ascii() || str::from_utf8(bytes).is_ok() {
            return Value::Text(bytes);
        }
        let mut marked = bumpalo::collections::Vec::with_capacity_in(BINARY.len() + bytes.len(), arena);
        marked.extend_from_slices_copy(&[BINARY, bytes]);
        Value::Escaped(marked.into_bump_slice())
    }

    /// The bytes of a Kafka key or header that is not UTF-8.
    #[inline]
    pub(crate) fn binary(self) -> Option<&'a [u8]> {
        if let Value::Escaped(text) = self { text.strip_prefix(BINARY) } else { None }
    }

    /// The bytes of a string.
    #[inline]
    pub fn text(self) -> Option<Cow<'a, [u8]>> {
        match self {
            Value::Text(text) => Some(Cow::Borrowed(text)),
            Value::Escaped(text) => Some(self.binary().map_or_else(|| Cow::Owned(json::unescape(text)), Cow::Borrowed)),
            _ => None,
        }
    }

    pub fn is_number(self) -> bool {
        matches!(self, Value::Integer(_) | Value::Decimal(_) | Value::Float(_) | Value::Time(..))
    }

    /// A number, or the one that a string spells.
    #[inline]
    pub fn number(self) -> Option<Number> {
        match self {
            Value::Integer(integer) | Value::Time(integer, _) => Some(Number::Integer(integer.into())),
            Value::Float(float) => Some(Number::from(float)),
            Value::Decimal(text) => Number::parse(text),
            _ => Number::parse(&self.text()?),
        }
    }
}

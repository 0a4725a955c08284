//! A group's key: the canonical JSON of each of its fields, with line feeds between.
//!
//! Equal values have equal bytes, JSON never holds a bare line feed, and a row is written without decoding.
//! Partials store keys and route by their hash, so neither the encoding nor the hash ever changes.

use crate::model::ledger::{Reason, Rejection};
use crate::record::Value;
use crate::record::canonical::{self, BYTES_MAX};

const SEPARATOR: u8 = b'\n';

/// The key of the group that all past `max_groups` are folded into. No record's key begins with the separator.
pub const OVERFLOW: &[u8] = &[SEPARATOR];

/// Replaces `key` with the key of these fields.
#[inline]
pub fn encode<'a>(fields: impl Iterator<Item = Value<'a>>, key: &mut Vec<u8>) -> Result<(), Rejection> {
    let too_large = || Rejection::new(Reason::TooLarge, format_args!("the key is longer than {BYTES_MAX} bytes"));
    key.clear();
    for (index, value) in fields.enumerate() {
        if index > 0 {
            key.push(SEPARATOR);
        }
        match value {
            Value::Text(text) if is_plain(text) => {
                key.push(b'"');
                key.extend_from_slice(text);
                key.push(b'"');
            }
            Value::Integer(integer) => key.extend_from_slice(itoa::Buffer::new().format(integer).as_bytes()),
            Value::Nested(text) if text.len() > BYTES_MAX => return Err(too_large()),
            // No spelling is more than six times the length of what it means.
            Value::Text(text) | Value::Escaped(text) if text.len() > 6 * BYTES_MAX => return Err(too_large()),
            Value::Bulky(_) => return Err(too_large()),
            _ => canonical::write(value, key),
        }
    }
    if key.len() > BYTES_MAX { Err(too_large()) } else { Ok(()) }
}

/// Whether JSON spells this text as it is. With no early way out, it compiles to vector instructions.
#[inline(always)]
fn is_plain(text: &[u8]) -> bool {
    text.iter().fold(true, |plain, &byte| plain & matches!(byte, b' '..0x80) & (byte != b'"') & (byte != b'\\'))
}

/// The JSON of each field of a key.
pub fn parts(key: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    key.split(|&byte| byte == SEPARATOR)
}

/// The hash that picks a key's reducer and its merge partition.
pub fn hash(key: &[u8]) -> u64 {
    xxhash_rust::xxh3::xxh3_64(key)
}

/// Sorts by key. Many keys are far apart in memory, so the first bytes in which they differ are kept at hand.
pub fn sort<'k, T>(items: &mut [T], key_of: impl Fn(&T) -> &'k [u8]) {
    let shared = |a: &'k [u8], b: &'k [u8]| &a[..a.iter().zip(b).take_while(|(a, b)| a == b).count()];
    let skipped = items.iter().map(&key_of).reduce(shared).map_or(0, <[u8]>::len);
    items.sort_by_cached_key(|item| {
        let (key, mut head) = (key_of(item), [0; 8]);
        head.iter_mut().zip(&key[skipped..]).for_each(|(place, &byte)| *place = byte);
        (u64::from_be_bytes(head), key)
    });
}

#[cfg(test)]
mod tests {
    use super::Value::{Decimal, Escaped, Integer, Nested, Null, Text};
    use super::*;

    fn key(fields: &[Value<'_>]) -> String {
        let mut key = Vec::new();
        encode(fields.iter().copied(), &mut key).unwrap();
        String::from_utf8(key).unwrap()
    }

    #[test]
    fn equal_values_have_one_encoding() {
        assert_eq!(key(&[Integer(404), Decimal(b"4.04e2"), Text(b"404"), Null]), "404\n404\n\"404\"\nnull");
        assert_eq!(key(&[Decimal(b"0.50"), Decimal(b"10e299"), Decimal(b"1e999")]), "0.5\n1e300\n1e999");
        assert_eq!(key(&[Escaped(br"\u00e9\/")]), key(&[Text("é/".as_bytes())]));
        assert_eq!(key(&[Nested(br#"{"b": [1.0, "x"], "a": 0, "a": {}}"#)]), r#"{"a":{},"b":[1,"x"]}"#);
    }

    #[test]
    fn an_integer_that_is_written_in_full_keeps_every_digit() {
        let wide = "115792089237316195423570985008687907853269984665640564039457584007913129639935";
        for spelt in [wide.to_owned(), format!("+0{wide}"), format!("{wide}.00"), format!("{wide}00e-2")] {
            assert_eq!(key(&[Decimal(spelt.as_bytes())]), wide);
        }
        assert_eq!(key(&[Nested(format!("[-{wide}]").as_bytes())]), format!("[-{wide}]"));
        assert_eq!(key(&[Decimal(format!("{wide}.5").as_bytes())]), "1.157920892373162e77");
        assert_eq!(key(&[Decimal(b"3.4028235E38")]), "3.4028235e38");
    }

    #[test]
    fn any_bytes_become_valid_json() {
        assert_eq!(key(&[Text(b"a\xff\n\""), Escaped(br"\ud800")]), "\"a\u{fffd}\\n\\\"\"\n\"\u{fffd}\"");
    }

    #[test]
    fn a_key_too_long_for_a_row_is_refused() {
        let long = vec![b'a'; BYTES_MAX];
        assert_eq!(encode([Text(&long)].into_iter(), &mut Vec::new()).unwrap_err().reason, Reason::TooLarge);
    }

    #[test]
    fn keys_sort_as_their_bytes_do() {
        let sorted = ["a", "a\0", "a12345678a", "a12345678b", "a2", "ab"];
        let mut keys = [3, 5, 1, 2, 0, 4].map(|place| sorted[place]);
        sort(&mut keys, |key| key.as_bytes());
        assert_eq!(keys, sorted);
    }

    #[test]
    fn the_routing_hash_is_pinned() {
        assert_eq!(hash(b""), 0x2d06_8005_38d3_94c2);
    }
}

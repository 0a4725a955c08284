//! A group's key: the canonical JSON of each of its fields, with line feeds between.
//!
//! Equal values have equal bytes, JSON never holds a bare line feed, and a row is written without decoding.
//! Partials store keys and route by their hash, so neither the encoding nor the hash ever changes.
//!
//! The key of an SQL query has marks in place of some line feeds, and more at its ends. JSON never holds those either:
//!
//! ```text
//! #a8Zq1 "EU" \v "DE" \r "/home" \n 200 \t 0 "ann"
//! |-tag-|                               |--------|  a member of the group's first `count(DISTINCT)`
//! |-placement-|
//! |-------route-------|
//! ```
//!
//! Groups that are ranked together have one *route*, and are on one page. Those that meet in any later step have one
//! *placement*, and are in one merge partition. Without its mark, the placement is the route, and the route is the group.
//!
//! A member is a row of its own, which sorts right after its group. So a set of any size is sent and stored as other
//! groups are. Spaces after a field give its type, as `group_by.rs` says.

use std::ops::Range;

use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use crate::expr::Datum;
use crate::model::ledger::{Reason, Rejection};
use crate::model::time::Millis;
use crate::record::Value;
use crate::record::canonical::{self, BYTES_MAX};

pub const SEPARATOR: u8 = b'\n';
pub const PLACEMENT_END: u8 = 0x0b;
pub const ROUTE_END: u8 = b'\r';
const MEMBER: u8 = b'\t';
const MARKER: u8 = b'~';
const MARKER_END: u8 = 0x0c;
const TAG: u8 = b'#';
const TAG_BYTES: usize = 6;

/// A longer member is stored as its hash of 128 bits.
const MEMBER_BYTES_MAX: usize = 256;

/// The key of the group that all past `max_groups` are folded into. No record's key begins with the separator.
pub const OVERFLOW: &[u8] = &[SEPARATOR];

#[cold]
fn too_large() -> Rejection {
    Rejection::new(Reason::TooLarge, format_args!("the key is longer than {BYTES_MAX} bytes"))
}

/// Replaces `key` with the key of these fields.
pub fn encode<'a>(fields: impl Iterator<Item = Value<'a>>, key: &mut Vec<u8>) -> Result<(), Rejection> {
    key.clear();
    for (index, value) in fields.enumerate() {
        key.extend((index > 0).then_some(SEPARATOR));
        push_field(value, key)?;
    }
    Ok(())
}

#[inline(always)]
fn push_field(value: Value<'_>, key: &mut Vec<u8>) -> Result<(), Rejection> {
    match value {
        Value::Integer(integer) => canonical::write_integer(integer, key),
        Value::Nested(text) if text.len() > BYTES_MAX => return Err(too_large()),
        // No spelling is more than six times the length of what it means.
        Value::Text(text) | Value::Escaped(text) if text.len() > 6 * BYTES_MAX => return Err(too_large()),
        Value::Bulky(_) => return Err(too_large()),
        Value::Text(text) => canonical::write_text(text, key),
        _ => canonical::write(value, key),
    }
    if key.len() > BYTES_MAX { Err(too_large()) } else { Ok(()) }
}

/// Adds one field to a key.
#[inline(always)]
pub fn push(datum: &Datum<'_>, key: &mut Vec<u8>) -> Result<(), Rejection> {
    match *datum {
        Datum::Text(text) => push_field(Value::Text(text), key),
        Datum::Integer(integer) => push_field(Value::Integer(integer), key),
        Datum::Opaque(value) => push_field(*value, key),
        Datum::Json(json) if json.len() > BYTES_MAX => Err(too_large()),
        _ => {
            datum.write_canonical(key);
            if key.len() > BYTES_MAX { Err(too_large()) } else { Ok(()) }
        }
    }
}

/// Makes a group's key that of a member of its set number `set`.
pub fn push_member(set: usize, member: Datum<'_>, key: &mut Vec<u8>) {
    key.extend([MEMBER, b'0' + set as u8]);
    let start = key.len();
    match member {
        Datum::Opaque(Value::Bulky(bytes)) => key.extend(format!("{:x}", xxh3_128(bytes)).bytes()),
        Datum::Integer(integer) => canonical::write_integer(integer, key),
        Datum::Text(text) => canonical::write_text(text, key),
        _ => member.write_canonical(key),
    }
    if key.len() - start > MEMBER_BYTES_MAX {
        let hash = xxh3_128(&key[start..]);
        key.splice(start.., format!("#{hash:x}").bytes());
    }
}

/// The *marker* of a session's row, from its group's key. It goes with the group as a member does, and stands if it has
/// been counted an odd number of times.
pub fn marker(group: &[u8], window: &Range<Millis>) -> Vec<u8> {
    [group, &[MEMBER, MARKER], format!("{} {}", window.start, window.end).as_bytes(), &[MARKER_END]].concat()
}

#[inline]
pub fn is_marker(key: &[u8]) -> bool {
    key.last() == Some(&MARKER_END)
}

/// The window of a marker.
pub fn marked(key: &[u8]) -> Option<Range<Millis>> {
    let times = key.strip_suffix(&[MARKER_END])?.rsplit(|&byte| byte == MARKER).next()?;
    let (start, end) = str::from_utf8(times).ok()?.split_once(' ')?;
    Some(start.parse().ok()?..end.parse().ok()?)
}

/// Whether a key is a member or a marker of this group.
#[inline]
pub fn belongs_to(key: &[u8], group: &[u8]) -> bool {
    key.strip_prefix(group).is_some_and(|rest| rest.first() == Some(&MEMBER))
}

/// Which of its group's sets a key is a member of. `None` for a group.
#[inline]
pub fn set_of(key: &[u8]) -> Option<usize> {
    let [TAG, rest @ ..] = key else { return None };
    Some(usize::from(rest.get(memchr::memchr(MEMBER, rest)? + 1)?.wrapping_sub(b'0')))
}

/// The key of a member, in the set with another number.
pub fn in_set(member: &[u8], set: usize) -> Vec<u8> {
    let mut key = member.to_vec();
    memchr::memchr(MEMBER, member).into_iter().for_each(|at| key[at + 1] = b'0' + set as u8);
    key
}

/// What the keys begin with, at one level of the query with this digest.
pub fn tag(digest: u64, level: usize) -> Vec<u8> {
    let number = (digest >> 6) + level as u64;
    let letter = |place: usize| b'0' + (number >> (6 * place) & 63) as u8;
    [TAG].into_iter().chain((0..TAG_BYTES - 1).map(letter)).collect()
}

/// It is empty for `[aggregate]`.
#[inline]
pub fn tag_of(key: &[u8]) -> &[u8] {
    key.get(..TAG_BYTES).filter(|tag| tag[0] == TAG).unwrap_or_default()
}

/// The start of a key, which picks its merge partition.
#[inline]
pub fn placement(key: &[u8]) -> &[u8] {
    let [TAG, ..] = key else { return key };
    memchr::memchr(PLACEMENT_END, key).map_or_else(|| route(key), |at| &key[..=at])
}

/// The start of a key, which picks its page.
#[inline]
pub fn route(key: &[u8]) -> &[u8] {
    let [TAG, ..] = key else { return key };
    memchr::memchr2(ROUTE_END, MEMBER, key).map_or(key, |at| &key[..at + usize::from(key[at] == ROUTE_END)])
}

#[inline]
pub fn route_hash(key: &[u8]) -> u64 {
    hash(route(key))
}

/// The JSON of each field of a group's key, with a tag or without.
pub fn fields(key: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    let is_mark = |byte: &u8| matches!(*byte, SEPARATOR | PLACEMENT_END | ROUTE_END);
    key[tag_of(key).len()..].split(is_mark).filter(|field| !field.is_empty())
}

/// The JSON of each field of a key that has no tag.
pub fn parts(key: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    key.split(|&byte| byte == SEPARATOR)
}

/// The hash that picks a key's reducer, and a placement's merge partition.
pub fn hash(key: &[u8]) -> u64 {
    xxh3_64(key)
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
    fn a_member_goes_where_its_group_goes_and_sorts_right_after_it() {
        let plain = [["1\r2", "1\r", "1\r"], ["1"; 3], [""; 3]];
        for parts in plain.into_iter().chain([["\x0b1", "\x0b", "\x0b1"], ["1\x0b2\r3", "1\x0b", "1\x0b2\r"]]) {
            let [group, placed, routed] = parts.map(|text| [&tag(7, 0), text.as_bytes()].concat());
            let mut member = group.clone();
            push_member(3, Datum::Text(&[b'x'; 1_000]), &mut member);
            assert_eq!([&group, &member].map(|key| [placement(key), route(key)]), [[&placed[..], &routed[..]]; 2]);
            assert_eq!((set_of(&group), set_of(&member), tag_of(&member)), (None, Some(3), &b"#00000"[..]));
            assert!(member.len() < 50 && group < member && member < [&group[..], b"\n0"].concat());
        }
    }

    #[test]
    fn the_routing_hash_is_pinned() {
        assert_eq!(hash(b""), 0x2d06_8005_38d3_94c2);
    }
}

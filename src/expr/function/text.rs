//! Functions of text. Places and lengths count characters, from 1.

use memchr::memmem;

use super::{Function, MANY, list};
use crate::expr::{Answer, Datum, Misfit, Scratch, Type};

pub const FUNCTIONS: &[Function] = &[
    Function::new("lower", 1..=1, Type::Text, |it, scratch| map_letters(it[0], scratch, lower)),
    Function::new("upper", 1..=1, Type::Text, |it, scratch| map_letters(it[0], scratch, upper)),
    Function::new("length len char_length", 1..=1, Type::Integer, |it, scratch| match it[0] {
        Datum::Json([b'[', ..]) => list::length(it[0], scratch),
        Datum::Text(text) if text.is_ascii() => Ok(Datum::Integer(text.len() as i64)),
        text => Ok(Datum::Integer(text.string(scratch)?.chars().count() as i64)),
    }),
    Function::new("trim btrim", 1..=2, Type::Text, |it, scratch| trim(it, scratch, [true, true])),
    Function::new("ltrim", 1..=2, Type::Text, |it, scratch| trim(it, scratch, [true, false])),
    Function::new("rtrim", 1..=2, Type::Text, |it, scratch| trim(it, scratch, [false, true])),
    Function::new("substr substring", 2..=3, Type::Text, |it, scratch| {
        let length = it.get(2).map(|length| length.integer()).transpose()?;
        Ok(substring(it[0].string(scratch)?, it[1].integer()?, length))
    }),
    Function::new("left", 2..=2, Type::Text, |it, scratch| {
        let (text, count) = (it[0].string(scratch)?, it[1].integer()?);
        Ok(slice(text, 0, if count < 0 { count + text.chars().count() as i64 } else { count }))
    }),
    Function::new("right", 2..=2, Type::Text, |it, scratch| {
        let (text, count) = (it[0].string(scratch)?, it[1].integer()?);
        Ok(slice(text, if count < 0 { count.saturating_neg() } else { text.chars().count() as i64 - count }, i64::MAX))
    }),
    Function::new("replace", 3..=3, Type::Text, |it, scratch| {
        let (text, old, new) = (it[0].utf8(scratch)?, it[1].utf8(scratch)?, it[2].text(scratch)?);
        let pieces = split(text, old).flat_map(|piece| [new, piece]).skip(1);
        Ok(Datum::Text(if old.is_empty() { text } else { scratch.join(pieces)? }))
    }),
    Function::new("||", 2..=2, Type::Text, concat),
    Function::new("concat", 1..=MANY, Type::Text, concat).taking_null(),
    Function::new("concat_ws", 2..=MANY, Type::Text, |it, scratch| {
        let mut pieces = it[1..].iter().filter(|it| !it.is_null()).flat_map(|&piece| [it[0], piece]);
        pieces.next();
        if it[0].is_null() { Ok(Datum::Null) } else { concat(&Vec::from_iter(pieces), scratch) }
    })
    .taking_null(),
    Function::new("split_part", 3..=3, Type::Text, |it, scratch| {
        let (text, separator) = (it[0].utf8(scratch)?, it[1].utf8(scratch)?);
        let place = match it[2].integer()? {
            place @ 0.. => place - 1,
            from_end => from_end + split(text, separator).count() as i64,
        };
        let piece = usize::try_from(place).ok().and_then(|place| split(text, separator).nth(place));
        Ok(Datum::Text(piece.unwrap_or_default()))
    }),
    Function::new("string_split str_split split string_to_array", 2..=2, Type::Json, |it, scratch| {
        let pieces = split(it[0].utf8(scratch)?, it[1].utf8(scratch)?);
        list::of_items(pieces.map(|piece| Ok(Datum::Text(piece))), scratch)
    }),
    Function::new("starts_with prefix", 2..=2, Type::Bool, |it, scratch| {
        Ok(Datum::Bool(it[0].text(scratch)?.starts_with(it[1].text(scratch)?)))
    }),
    Function::new("ends_with suffix", 2..=2, Type::Bool, |it, scratch| {
        Ok(Datum::Bool(it[0].text(scratch)?.ends_with(it[1].text(scratch)?)))
    }),
    Function::new("contains", 2..=2, Type::Bool, |it, scratch| match it[0] {
        Datum::Json([b'[', ..]) => list::contains(it, scratch),
        text if text.is_null() || it[1].is_null() => Ok(Datum::Null),
        text => Ok(Datum::Bool(memmem::find(text.text(scratch)?, it[1].text(scratch)?).is_some())),
    })
    .taking_null(),
    Function::new("strpos instr", 2..=2, Type::Integer, |it, scratch| {
        let text = it[0].string(scratch)?;
        Ok(Datum::Integer(text.find(it[1].string(scratch)?).map_or(0, |at| text[..at].chars().count() as i64 + 1)))
    }),
];

/// Each letter maps to one, as in DuckDB, where Unicode's full rules would make `SS` of `ß`.
pub fn lower(letter: char) -> char {
    letter.to_lowercase().next().unwrap_or(letter)
}

fn upper(letter: char) -> char {
    match (letter, letter.to_uppercase()) {
        ('ß', _) => 'ẞ',
        (_, mut one) if one.len() == 1 => one.next().unwrap_or(letter),
        _ => letter,
    }
}

pub fn map_letters<'a>(text: Datum<'a>, scratch: &'a Scratch, map: impl Fn(char) -> char) -> Answer<'a> {
    let text = text.string(scratch)?;
    scratch.spend(text.len())?;
    Ok(Datum::Text(if text.is_ascii() {
        scratch.bump().alloc_slice_fill_iter(text.bytes().map(|byte| map(byte.into()) as u8))
    } else {
        scratch.bump().alloc_str(&text.chars().map(map).collect::<String>()).as_bytes()
    }))
}

/// With no characters named, it takes off spaces of any width, but not tabs or line breaks.
fn trim<'a>(operands: &[Datum<'a>], scratch: &'a Scratch, [start, end]: [bool; 2]) -> Answer<'a> {
    let (mut text, named) = (operands[0].string(scratch)?, operands.get(1).map(|it| it.string(scratch)).transpose()?);
    let is_space = |it: char| it.is_whitespace() && !it.is_control() && !matches!(it, '\u{2028}' | '\u{2029}');
    let goes = |letter: char| named.map_or_else(|| is_space(letter), |named| named.contains(letter));
    text = if start { text.trim_start_matches(goes) } else { text };
    Ok(Datum::Text(if end { text.trim_end_matches(goes) } else { text }.as_bytes()))
}

/// The characters from `from` up to `to`, counted from 0, as far as there are any.
fn slice(text: &str, from: i64, to: i64) -> Datum<'_> {
    let byte = |place: i64| text.char_indices().nth(place.max(0) as usize).map_or(text.len(), |(at, _)| at);
    Datum::Text(text.get(byte(from)..byte(to)).unwrap_or_default().as_bytes())
}

/// A negative start counts from the end, and a negative length takes what comes before the start.
pub fn substring(text: &str, start: i64, length: Option<i64>) -> Datum<'_> {
    let from = if start < 0 { start + text.chars().count() as i64 } else { start - 1 };
    let to = length.map_or(i64::MAX, |length| from.saturating_add(length));
    slice(text, from.min(to), from.max(to))
}

fn concat<'a>(operands: &[Datum<'a>], scratch: &'a Scratch) -> Answer<'a> {
    let pieces = operands.iter().filter(|it| !it.is_null()).map(|it| it.spelt(scratch));
    scratch.join(pieces.collect::<Result<Vec<_>, Misfit>>()?).map(Datum::Text)
}

/// Both are UTF-8. An empty separator gives each character.
fn split<'t>(text: &'t [u8], separator: &[u8]) -> impl Iterator<Item = &'t [u8]> {
    let mut rest = Some(text).filter(|_| !(text.is_empty() && separator.is_empty()));
    std::iter::from_fn(move || {
        let text = rest?;
        let end = match *separator {
            [] => (1..text.len()).find(|&at| !matches!(text[at], 0x80..0xc0)),
            [byte] => memchr::memchr(byte, text),
            _ => memmem::find(text, separator),
        };
        rest = end.map(|end| &text[end + separator.len()..]);
        Some(&text[..end.unwrap_or(text.len())])
    })
}

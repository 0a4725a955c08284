//! A JSON scanner that checks a whole record in one pass, and keeps only where the wanted fields lie.
//!
//! It builds nothing and does not check UTF-8, so a field that no one reads costs little and does no harm.

use super::wanted::Wanted;
use super::{DEPTH_MAX, Value};
use crate::ledger::{Reason, Rejection};

impl Wanted {
    /// Checks that `bytes` is one JSON object, and fills the slots of the fields found in it.
    #[inline]
    pub fn decode<'a>(&self, bytes: &'a [u8], slots: &mut [Value<'a>]) -> Result<(), Rejection> {
        let mut scanner = Scanner { bytes, at: 0, depth: 0 };
        let result = match scanner.peek() {
            b'{' => self.object(&mut scanner, slots),
            _ => Err(Expected::Object),
        };
        match result {
            Ok(()) if scanner.at == bytes.len() => Ok(()),
            Ok(()) => Err(scanner.rejection(Expected::End)),
            Err(expected) => Err(scanner.rejection(expected)),
        }
    }

    fn object<'a>(&self, scanner: &mut Scanner<'a>, slots: &mut [Value<'a>]) -> Scan<()> {
        scanner.members(|scanner, name| {
            let Some(child) = self.find(name) else { return scanner.value().map(drop) };
            let value = if child.children.is_empty() { scanner.value()? } else { child.descend(scanner, slots)? };
            if let Some(slot) = child.slot {
                slots[slot] = value;
            }
            Ok(())
        })
    }

    #[inline(always)]
    fn find(&self, name: Value<'_>) -> Option<&Self> {
        match name {
            // Names are short, so a loop beats a call to memcmp.
            Value::Text(name) => self
                .children
                .iter()
                .find(|child| child.name.len() == name.len() && child.name.iter().zip(name).all(|(a, b)| a == b)),
            _ => name.text().and_then(|name| self.children.iter().find(|child| child.name == *name)),
        }
    }

    fn descend<'a>(&self, scanner: &mut Scanner<'a>, slots: &mut [Value<'a>]) -> Scan<Value<'a>> {
        // Where a name repeats the last wins, and must not keep what an earlier one held.
        self.clear(slots);
        if scanner.peek() != b'{' {
            return scanner.value();
        }
        let start = scanner.at;
        self.object(scanner, slots)?;
        Ok(Value::Nested(&scanner.bytes[start..scanner.at]))
    }

    fn clear(&self, slots: &mut [Value<'_>]) {
        if let Some(slot) = self.slot {
            slots[slot] = Value::Null;
        }
        self.children.iter().for_each(|child| child.clear(slots));
    }
}

/// The children of a [`Value::Nested`], with their names if it is an object.
pub fn children(nested: &[u8]) -> Vec<(Option<Value<'_>>, Value<'_>)> {
    let mut scanner = Scanner { bytes: nested, at: 0, depth: 0 };
    let mut found = Vec::new();
    let scanned = match scanner.peek() {
        b'{' => scanner.members(|scanner, name| scanner.value().map(|value| found.push((Some(name), value)))),
        _ => scanner.list(b']', |scanner| scanner.value().map(|value| found.push((None, value)))),
    };
    debug_assert!(scanned.is_ok(), "the scanner has accepted these bytes once");
    found
}

/// Resolves the escapes of a [`Value::Escaped`]. Half a surrogate pair becomes U+FFFD.
pub fn unescape(mut text: &[u8]) -> Vec<u8> {
    let mut out = Vec::with_capacity(text.len());
    while let Some(at) = memchr::memchr(b'\\', text) {
        out.extend_from_slice(&text[..at]);
        text = &text[at..];
        if code_unit(text).is_some() {
            let units = std::iter::from_fn(|| code_unit(text).inspect(|_| text = &text[6..]));
            for decoded in char::decode_utf16(units) {
                out.extend(decoded.unwrap_or(char::REPLACEMENT_CHARACTER).encode_utf8(&mut [0; 4]).bytes());
            }
        } else {
            out.extend(text.get(1).copied().and_then(escaped_byte));
            text = text.get(2..).unwrap_or_default();
        }
    }
    out.extend_from_slice(text);
    out
}

/// The value of a leading `\uXXXX`.
fn code_unit(text: &[u8]) -> Option<u16> {
    let digits = text.strip_prefix(b"\\u")?.get(..4)?;
    digits.iter().try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)? as u16))
}

fn escaped_byte(letter: u8) -> Option<u8> {
    match letter {
        b'"' | b'\\' | b'/' => Some(letter),
        b'b' => Some(0x08),
        b'f' => Some(0x0c),
        b'n' => Some(b'\n'),
        b'r' => Some(b'\r'),
        b't' => Some(b'\t'),
        _ => None,
    }
}

// As wide as the tag of a `Value`, for the same reason.
#[repr(u64)]
#[derive(Clone, Copy, Debug)]
enum Expected {
    Object,
    Name,
    Colon,
    Value,
    Separator,
    Digit,
    Escape,
    Quote,
    End,
    LessDepth,
}

type Scan<T> = Result<T, Expected>;

struct Scanner<'a> {
    bytes: &'a [u8],
    at: usize,
    depth: usize,
}

impl<'a> Scanner<'a> {
    #[cold]
    fn rejection(&self, expected: Expected) -> Rejection {
        let wanted = match expected {
            Expected::Object => "a JSON object",
            Expected::Name => "a name in double quotes",
            Expected::Colon => "a colon",
            Expected::Value => "a value",
            Expected::Separator => "a comma or a closing bracket",
            Expected::Digit => "a digit",
            Expected::Escape => "a valid escape",
            Expected::Quote => "a closing quote",
            Expected::End => "the end of the record",
            Expected::LessDepth => {
                return Rejection::new(Reason::TooLarge, format_args!("nested more than {DEPTH_MAX} deep"));
            }
        };
        let place = if self.at < self.bytes.len() { "at" } else { "but the record ends at" };
        Rejection::new(Reason::Malformed, format_args!("expected {wanted} {place} byte {}", self.at))
    }

    /// The byte at the cursor, or 0 past the end, which nothing accepts.
    #[inline(always)]
    fn byte(&self) -> u8 {
        self.bytes.get(self.at).copied().unwrap_or(0)
    }

    /// The next byte that is not white space.
    #[inline(always)]
    fn peek(&mut self) -> u8 {
        loop {
            let byte = self.byte();
            if byte > b' ' || !matches!(byte, b' ' | b'\t' | b'\n' | b'\r') {
                return byte;
            }
            self.at += 1;
        }
    }

    /// Walks from an opening bracket past `close`, calling `item` for each thing between the commas.
    #[inline(always)]
    fn list(&mut self, close: u8, mut item: impl FnMut(&mut Self) -> Scan<()>) -> Scan<()> {
        if self.depth == DEPTH_MAX {
            return Err(Expected::LessDepth);
        }
        self.depth += 1;
        self.at += 1;
        if self.peek() != close {
            loop {
                item(self)?;
                match self.peek() {
                    b',' => self.at += 1,
                    byte if byte == close => break,
                    _ => return Err(Expected::Separator),
                }
            }
        }
        self.at += 1;
        self.depth -= 1;
        Ok(())
    }

    /// Walks an object. `member` gets each name, and must scan its value.
    #[inline(always)]
    fn members(&mut self, mut member: impl FnMut(&mut Self, Value<'a>) -> Scan<()>) -> Scan<()> {
        self.list(b'}', |scanner| {
            if scanner.peek() != b'"' {
                return Err(Expected::Name);
            }
            let name = scanner.string()?;
            if scanner.peek() != b':' {
                return Err(Expected::Colon);
            }
            scanner.at += 1;
            member(scanner, name)
        })
    }

    #[inline(always)]
    fn value(&mut self) -> Scan<Value<'a>> {
        match self.peek() {
            b'"' => self.string(),
            b'-' | b'0'..=b'9' => self.number(),
            b'{' | b'[' => self.nested(),
            b't' => self.word(b"true", Value::Bool(true)),
            b'f' => self.word(b"false", Value::Bool(false)),
            _ => self.word(b"null", Value::Null),
        }
    }

    #[inline(never)]
    fn nested(&mut self) -> Scan<Value<'a>> {
        let start = self.at;
        match self.byte() {
            b'{' => self.members(|scanner, _| scanner.value().map(drop))?,
            _ => self.list(b']', |scanner| scanner.value().map(drop))?,
        }
        Ok(Value::Nested(&self.bytes[start..self.at]))
    }

    fn word(&mut self, word: &[u8], value: Value<'a>) -> Scan<Value<'a>> {
        if !self.bytes[self.at..].starts_with(word) {
            return Err(Expected::Value);
        }
        self.at += word.len();
        Ok(value)
    }

    #[inline(always)]
    fn string(&mut self) -> Scan<Value<'a>> {
        self.at += 1;
        let start = self.at;
        let mut escaped = false;
        loop {
            self.at += plain_len(&self.bytes[self.at..]);
            match self.byte() {
                b'"' => break,
                b'\\' => self.escape()?,
                _ => return Err(Expected::Quote),
            }
            escaped = true;
        }
        let text = &self.bytes[start..self.at];
        self.at += 1;
        Ok(if escaped { Value::Escaped(text) } else { Value::Text(text) })
    }

    fn escape(&mut self) -> Scan<()> {
        let rest = &self.bytes[self.at..];
        let short = || rest.get(1).copied().and_then(escaped_byte).map(|_| 2);
        self.at += code_unit(rest).map(|_| 6).or_else(short).ok_or(Expected::Escape)?;
        Ok(())
    }

    #[inline(always)]
    fn number(&mut self) -> Scan<Value<'a>> {
        let start = self.at;
        let negative = self.byte() == b'-';
        self.at += usize::from(negative);
        let magnitude = if self.byte() == b'0' {
            self.at += 1;
            0
        } else {
            self.digits()?
        };
        // Eighteen digits cannot overflow.
        if self.at - start <= 18 && !matches!(self.byte(), b'.' | b'e' | b'E') {
            return Ok(Value::Integer(if negative { -magnitude } else { magnitude }));
        }
        if self.byte() == b'.' {
            self.at += 1;
            self.digits()?;
        }
        if matches!(self.byte(), b'e' | b'E') {
            self.at += 1;
            self.at += usize::from(matches!(self.byte(), b'+' | b'-'));
            self.digits()?;
        }
        Ok(Value::Decimal(&self.bytes[start..self.at]))
    }

    /// Passes one digit or more, and returns their value if it fits.
    #[inline(always)]
    fn digits(&mut self) -> Scan<i64> {
        let (mut count, mut value) = (0, 0_i64);
        for digit in self.bytes[self.at..].iter().take_while(|byte| byte.is_ascii_digit()) {
            value = value.wrapping_mul(10).wrapping_add(i64::from(digit - b'0'));
            count += 1;
        }
        self.at += count;
        if count == 0 { Err(Expected::Digit) } else { Ok(value) }
    }
}

/// The number of bytes before the first quote, backslash or control character.
#[inline(always)]
pub fn plain_len(bytes: &[u8]) -> usize {
    const ONES: u64 = u64::MAX / 255;
    // Sets the top bit of each byte that is below `limit`. A borrow can set more, but only after a true one.
    let below = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word & (ONES << 7);
    let equal = |word: u64, byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
    let (words, tail) = bytes.as_chunks::<8>();
    for (index, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        let hits = equal(word, b'"') | equal(word, b'\\') | below(word, b' ');
        if hits != 0 {
            return index * 8 + hits.trailing_zeros() as usize / 8;
        }
    }
    words.len() * 8 + tail.iter().take_while(|&&byte| byte >= b' ' && byte != b'"' && byte != b'\\').count()
}

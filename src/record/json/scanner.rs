//! JSON's grammar, as a cursor that moves a chunk at a time.

use fearless_simd::Simd;

use super::chunk::{self, Chunk, Padded, WIDTH};
use super::escape;
use crate::model::ledger::{Reason, Rejection};
use crate::record::{DEPTH_MAX, Value};

// As wide as the tag of a `Value`, for the same reason.
#[repr(u64)]
#[derive(Clone, Copy, Debug)]
pub enum Expected {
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

pub type Scan<T> = Result<T, Expected>;

#[derive(Clone, Copy)]
pub struct Scanner<'t, 'a, S> {
    pub simd: S,
    text: &'t Padded<'a>,
    pub at: usize,
    depth: usize,
}

impl<'t, 'a, S: Simd> Scanner<'t, 'a, S> {
    #[inline(always)]
    pub fn new(simd: S, text: &'t Padded<'a>) -> Self {
        Self { simd, text, at: 0, depth: 0 }
    }

    #[cold]
    pub fn rejection(self, expected: Expected) -> Rejection {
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
        let place = if self.at < self.text.bytes.len() { "at" } else { "but the record ends at" };
        Rejection::new(Reason::Malformed, format_args!("expected {wanted} {place} byte {}", self.at))
    }

    /// What was passed since `start`.
    #[inline(always)]
    pub fn since(&self, start: usize) -> &'a [u8] {
        &self.text.bytes[start..self.at]
    }

    #[inline(always)]
    pub fn chunk(&self) -> &'t Chunk {
        self.text.chunk(self.at)
    }

    /// The byte at the cursor, or 0 past the end, which nothing accepts.
    #[inline(always)]
    fn byte(&self) -> u8 {
        self.text.bytes.get(self.at).copied().unwrap_or(0)
    }

    /// The next byte that is not white space.
    #[inline(always)]
    pub fn peek(&mut self) -> u8 {
        loop {
            let byte = self.byte();
            if byte > b' ' || !matches!(byte, b' ' | b'\t' | b'\n' | b'\r') {
                return byte;
            }
            self.at += 1;
        }
    }

    /// Goes down into an object or array, in a call of its own that has the same instructions. `inside` gets a copy, so
    /// that the cursor here can stay in a register.
    #[inline(always)]
    pub fn descend(&mut self, inside: impl FnOnce(&mut Self) -> Scan<()>) -> Scan<Value<'a>> {
        #[inline(never)]
        fn call<S: Simd, T>(simd: S, body: impl FnOnce() -> T) -> T {
            simd.vectorize(body)
        }
        if self.depth + 1 == DEPTH_MAX {
            return Err(Expected::LessDepth);
        }
        let (start, mut inner) = (self.at, Self { depth: self.depth + 1, ..*self });
        let scanned = call(
            self.simd,
            #[inline(always)]
            || inside(&mut inner),
        );
        self.at = inner.at;
        scanned.map(|()| Value::Nested(self.since(start)))
    }

    /// Passes the opening bracket before the first item, or the comma before another. If the list ends instead, it
    /// passes `close` and returns false.
    #[inline(always)]
    pub fn has_item(&mut self, is_first: bool, close: u8) -> Scan<bool> {
        self.at += usize::from(is_first);
        let byte = self.peek();
        if byte != close && !is_first && byte != b',' {
            return Err(Expected::Separator);
        }
        self.at += usize::from(byte == close || !is_first);
        Ok(byte != close)
    }

    /// Passes a member's name and its colon.
    #[inline(always)]
    pub fn name(&mut self) -> Scan<Value<'a>> {
        if self.peek() != b'"' {
            return Err(Expected::Name);
        }
        let name = self.string()?;
        if self.peek() != b':' {
            return Err(Expected::Colon);
        }
        self.at += 1;
        Ok(name)
    }

    /// Walks the object or array at the cursor.
    #[inline(always)]
    pub fn children(&mut self, mut each: impl FnMut(Option<Value<'a>>, Value<'a>)) -> Scan<()> {
        let (is_object, mut is_first) = (self.byte() == b'{', true);
        while self.has_item(std::mem::take(&mut is_first), if is_object { b'}' } else { b']' })? {
            let name = if is_object { Some(self.name()?) } else { None };
            each(name, self.value()?);
        }
        Ok(())
    }

    #[inline(always)]
    pub fn value(&mut self) -> Scan<Value<'a>> {
        match self.peek() {
            b'"' => self.string(),
            b'-' | b'0'..=b'9' => self.number(),
            b'{' | b'[' => self.descend(
                #[inline(always)]
                |inside| inside.children(|_, _| {}),
            ),
            b't' => self.word(b"true", Value::Bool(true)),
            b'f' => self.word(b"false", Value::Bool(false)),
            _ => self.word(b"null", Value::Null),
        }
    }

    #[inline(always)]
    fn word(&mut self, word: &[u8], value: Value<'a>) -> Scan<Value<'a>> {
        if !self.chunk().starts_with(word) {
            return Err(Expected::Value);
        }
        self.at += word.len();
        Ok(value)
    }

    #[inline(always)]
    fn string(&mut self) -> Scan<Value<'a>> {
        self.at += 1;
        let (start, mut is_escaped) = (self.at, false);
        loop {
            let plain = chunk::plain_len(self.simd, self.chunk());
            self.at += plain;
            match self.byte() {
                b'"' => break,
                _ if plain == WIDTH => {}
                b'\\' => {
                    self.at += escape::length(self.chunk()).ok_or(Expected::Escape)?;
                    is_escaped = true;
                }
                _ => return Err(Expected::Quote),
            }
        }
        let text = self.since(start);
        self.at += 1;
        Ok(if is_escaped { Value::Escaped(text) } else { Value::Text(text) })
    }

    #[inline(always)]
    fn number(&mut self) -> Scan<Value<'a>> {
        let (start, is_negative) = (self.at, self.byte() == b'-');
        self.at += usize::from(is_negative);
        let (digits, first) = (self.chunk(), self.at);
        if digits[0] == b'0' {
            self.at += 1;
        } else {
            self.digits()?;
        }
        // Eighteen digits cannot overflow.
        if self.at - start <= 18 && !matches!(self.byte(), b'.' | b'e' | b'E') {
            let magnitude = chunk::integer(digits, self.at - first);
            return Ok(Value::Integer(if is_negative { -magnitude } else { magnitude }));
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
        Ok(Value::Decimal(self.since(start)))
    }

    /// Passes one digit or more.
    #[inline(always)]
    fn digits(&mut self) -> Scan<()> {
        let start = self.at;
        loop {
            let count = chunk::digits_len(self.simd, self.chunk());
            self.at += count;
            if count < WIDTH {
                return if self.at == start { Err(Expected::Digit) } else { Ok(()) };
            }
        }
    }
}

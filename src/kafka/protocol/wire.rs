//! What requests and responses are made of. A *flexible* version has varints for lengths, and tagged fields after each struct.

use std::io::{self, Read, Take};

use bytes::BufMut;
use prost_reflect::prost::encoding::encode_varint;

use super::{Code, Uuid};

pub struct Encoder {
    pub bytes: Vec<u8>,
    pub is_flexible: bool,
}

impl Encoder {
    pub fn i8(&mut self, value: i8) -> &mut Self {
        self.bytes.put_i8(value);
        self
    }

    pub fn i16(&mut self, value: i16) -> &mut Self {
        self.bytes.put_i16(value);
        self
    }

    pub fn i32(&mut self, value: i32) -> &mut Self {
        self.bytes.put_i32(value);
        self
    }

    pub fn i64(&mut self, value: i64) -> &mut Self {
        self.bytes.put_i64(value);
        self
    }

    pub fn uuid(&mut self, value: Uuid) -> &mut Self {
        self.bytes.put_u128(value);
        self
    }

    pub fn string(&mut self, text: &str) -> &mut Self {
        if self.is_flexible { self.length(text.len()) } else { self.i16(text.len() as i16) }.bytes.put(text.as_bytes());
        self
    }

    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.length(bytes.len()).bytes.put(bytes);
        self
    }

    /// Of bytes, or of an array.
    pub fn length(&mut self, length: usize) -> &mut Self {
        if !self.is_flexible {
            return self.i32(length as i32);
        }
        encode_varint(length as u64 + 1, &mut self.bytes);
        self
    }

    /// An array of structs.
    pub fn structs<T>(&mut self, items: &[T], mut each: impl FnMut(&mut Self, &T)) -> &mut Self {
        self.length(items.len());
        for item in items {
            each(self, item);
            self.end();
        }
        self
    }

    /// Ends a struct, with no tagged field.
    pub fn end(&mut self) -> &mut Self {
        self.bytes.extend(self.is_flexible.then_some(0));
        self
    }
}

pub fn invalid(what: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("its answer is not valid: {what}"))
}

/// Reads one response. What it keeps is in proportion to the bytes that have really come.
pub struct Decoder<'a> {
    input: Take<&'a mut dyn Read>,
    pub is_flexible: bool,
}

impl<'a> Decoder<'a> {
    pub fn new(input: &'a mut dyn Read, length: usize, is_flexible: bool) -> Self {
        Self { input: input.take(length as u64), is_flexible }
    }

    /// The bytes of the response that are still to be read.
    pub fn left(&self) -> usize {
        self.input.limit() as usize
    }

    fn need(&self, length: usize) -> io::Result<usize> {
        if length <= self.left() { Ok(length) } else { Err(invalid("a length goes past its end")) }
    }

    pub fn fill(&mut self, buffer: &mut [u8]) -> io::Result<()> {
        self.need(buffer.len())?;
        self.input.read_exact(buffer)
    }

    fn fixed<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.fill(&mut bytes).map(|()| bytes)
    }

    pub fn take(&mut self, length: usize) -> io::Result<Vec<u8>> {
        // Memory that is reserved and not written takes none.
        let mut bytes = Vec::with_capacity(self.need(length)?);
        let read = self.input.by_ref().take(length as u64).read_to_end(&mut bytes)?;
        if read == length { Ok(bytes) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    }

    pub fn skip(&mut self, length: usize) -> io::Result<()> {
        let length = self.need(length)? as u64;
        let read = io::copy(&mut self.input.by_ref().take(length), &mut io::sink())?;
        if read == length { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    }

    pub fn i16(&mut self) -> io::Result<i16> {
        self.fixed().map(i16::from_be_bytes)
    }

    pub fn i32(&mut self) -> io::Result<i32> {
        self.fixed().map(i32::from_be_bytes)
    }

    pub fn i64(&mut self) -> io::Result<i64> {
        self.fixed().map(i64::from_be_bytes)
    }

    pub fn uuid(&mut self) -> io::Result<Uuid> {
        self.fixed().map(Uuid::from_be_bytes)
    }

    pub fn code(&mut self) -> io::Result<Code> {
        self.i16().map(Code)
    }

    fn varint(&mut self) -> io::Result<usize> {
        let mut value = 0;
        for shift in (0..35).step_by(7) {
            let [byte] = self.fixed()?;
            value |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(invalid("a varint is too long"))
    }

    /// Of bytes, or of an array. A null has 0.
    pub fn length(&mut self) -> io::Result<usize> {
        let length = if self.is_flexible { self.varint()?.saturating_sub(1) } else { self.i32()?.max(0) as usize };
        self.need(length)
    }

    /// A null is empty.
    pub fn string(&mut self) -> io::Result<String> {
        let length = if self.is_flexible { self.length()? } else { self.i16()?.max(0) as usize };
        if length > i16::MAX as usize {
            return Err(invalid("a string is too long"));
        }
        Ok(String::from_utf8_lossy(&self.take(length)?).into())
    }

    pub fn bytes(&mut self) -> io::Result<Vec<u8>> {
        let length = self.length()?;
        self.take(length)
    }

    /// An array of structs, whose tagged fields are skipped.
    pub fn structs<T>(&mut self, mut each: impl FnMut(&mut Self) -> io::Result<T>) -> io::Result<Vec<T>> {
        (0..self.length()?).map(|_| each(self).and_then(|item| self.end().map(|()| item))).collect()
    }

    pub fn end(&mut self) -> io::Result<()> {
        self.end_with(|_, _| Ok(()))
    }

    /// Ends a struct. `read` gets each tagged field with its number, and what it leaves is skipped.
    pub fn end_with(&mut self, mut read: impl FnMut(usize, &mut Decoder<'_>) -> io::Result<()>) -> io::Result<()> {
        for _ in 0..if self.is_flexible { self.varint()? } else { 0 } {
            let (tag, length) = (self.varint()?, self.varint()?);
            let length = self.need(length)?;
            let mut field = Decoder::new(&mut self.input, length, true);
            read(tag, &mut field)?;
            field.skip(field.left())?;
        }
        Ok(())
    }
}

//! What the binary formats are made of: varints, and runs of bytes. No length is trusted beyond the bytes at hand.

use super::DEPTH_MAX;
use crate::model::ledger::{Reason, Rejection};

/// Why reading stopped.
// With a one-byte tag, each integer that shares a `Result` with it is split and joined again.
#[repr(u64)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    Cut,
    /// Names what was found.
    Invalid(&'static str),
    TooDeep,
    /// Says what there is too much of.
    TooMuch(&'static str),
}

pub type Scan<T> = Result<T, Flaw>;

#[derive(Clone, Debug)]
pub struct Cursor<'a> {
    pub rest: &'a [u8],
}

impl<'a> Cursor<'a> {
    #[inline(always)]
    pub fn take(&mut self, length: usize) -> Scan<&'a [u8]> {
        self.rest.split_off(..length).ok_or(Flaw::Cut)
    }

    #[inline(always)]
    pub fn array<const N: usize>(&mut self) -> Scan<[u8; N]> {
        let (head, rest) = self.rest.split_first_chunk().ok_or(Flaw::Cut)?;
        self.rest = rest;
        Ok(*head)
    }

    #[inline(always)]
    pub fn varint(&mut self) -> Scan<u64> {
        let mut value = 0;
        for shift in (0..63).step_by(7) {
            let [byte] = self.array()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        match self.array()? {
            [last @ 0..=1] => Ok(value | u64::from(last) << 63),
            _ => Err(Flaw::Invalid("an integer of more than 64 bits")),
        }
    }

    /// A zigzag varint, which is Avro's `long`.
    #[inline(always)]
    pub fn long(&mut self) -> Scan<i64> {
        self.varint().map(unzigzag)
    }

    /// A `long` that cannot be negative.
    #[inline(always)]
    pub fn length(&mut self) -> Scan<usize> {
        usize::try_from(self.long()?).or(Err(Flaw::Invalid("a negative length or index")))
    }

    /// Avro's `bytes` and `string`.
    #[inline(always)]
    pub fn bytes(&mut self) -> Scan<&'a [u8]> {
        let length = self.length()?;
        self.take(length)
    }

    /// The number of items in the next block of an Avro array or map, which is 0 at its end.
    #[inline]
    pub fn block(&mut self) -> Scan<u64> {
        let count = self.long()?;
        if count < 0 {
            // The block's size in bytes. It is not used, so that named and skipped lists are checked alike.
            self.length()?;
        }
        Ok(count.unsigned_abs())
    }

    pub fn boolean(&mut self) -> Scan<bool> {
        match self.array()? {
            [byte @ 0..=1] => Ok(byte == 1),
            _ => Err(Flaw::Invalid("a boolean that is neither 0 nor 1")),
        }
    }

    pub fn double(&mut self) -> Scan<f64> {
        self.array().map(f64::from_le_bytes)
    }
}

#[inline(always)]
pub fn unzigzag(bits: u64) -> i64 {
    (bits >> 1) as i64 ^ -((bits & 1) as i64)
}

#[inline]
pub fn put_long(value: i64, out: &mut Vec<u8>) {
    match value {
        0..64 => out.push((value << 1) as u8),
        _ => prost_reflect::prost::encoding::encode_varint((value << 1 ^ value >> 63) as u64, out),
    }
}

#[inline]
pub fn put_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    put_long(bytes.len() as i64, out);
    out.extend_from_slice(bytes);
}

impl Flaw {
    /// `at` is how much of the `format`'s data had been read.
    #[cold]
    pub fn rejection(self, format: &str, at: usize) -> Rejection {
        match self {
            Flaw::Cut => {
                Rejection::new(Reason::Malformed, format_args!("the {format} data ends in the value at byte {at}"))
            }
            Flaw::Invalid(what) => Rejection::new(
                Reason::Malformed,
                format_args!("the {format} data does not fit its schema: {what} near byte {at}"),
            ),
            Flaw::TooDeep => Rejection::new(Reason::TooLarge, format_args!("nested more than {DEPTH_MAX} deep")),
            Flaw::TooMuch(what) => Rejection::new(Reason::TooLarge, what),
        }
    }
}

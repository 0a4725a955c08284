//! Looking at 32 bytes at once, with the vector instructions that the processor turns out to have.

use fearless_simd::prelude::*;
use fearless_simd::{Simd, u8x32};

pub const WIDTH: usize = 32;

pub type Chunk = [u8; WIDTH];

/// Bytes that read as zeros past their end. No part of JSON accepts a zero, so a scan needs no other end.
pub struct Padded<'a> {
    pub bytes: &'a [u8],
    /// The last chunk, then zeros.
    tail: [Chunk; 2],
}

impl<'a> Padded<'a> {
    #[inline(always)]
    pub fn new(bytes: &'a [u8]) -> Self {
        let short = || {
            let mut last = [0; WIDTH];
            last[WIDTH - bytes.len()..].copy_from_slice(bytes);
            last
        };
        Self { bytes, tail: [bytes.last_chunk().copied().unwrap_or_else(short), [0; WIDTH]] }
    }

    /// `at` is not past the end.
    #[inline(always)]
    pub fn chunk(&self, at: usize) -> &Chunk {
        let rest = &self.bytes[at..];
        let padded = || self.tail.as_flattened()[WIDTH - rest.len()..].first_chunk().expect("the tail is long");
        rest.first_chunk().unwrap_or_else(padded)
    }
}

/// The number of bytes before the first quote, backslash or control character.
#[inline(always)]
pub fn plain_len<S: Simd>(simd: S, chunk: &Chunk) -> usize {
    let bytes = u8x32::simd_from(simd, *chunk);
    let stops = bytes.simd_eq(b'"') | bytes.simd_eq(b'\\') | bytes.simd_le(b' ' - 1);
    (stops.to_bitmask() as u32).trailing_zeros() as usize
}

/// The number of leading digits.
#[inline(always)]
pub fn digits_len<S: Simd>(simd: S, chunk: &Chunk) -> usize {
    ((u8x32::simd_from(simd, *chunk) - b'0').simd_le(9).to_bitmask() as u32).trailing_ones() as usize
}

/// The number of leading bytes that two chunks share.
#[inline(always)]
pub fn shared_len<S: Simd>(simd: S, a: &Chunk, b: &Chunk) -> usize {
    (u8x32::simd_from(simd, *a).simd_eq(u8x32::simd_from(simd, *b)).to_bitmask() as u32).trailing_ones() as usize
}

/// The value of the first `count` bytes, which are 1 to 18 digits.
#[inline(always)]
pub fn integer(chunk: &Chunk, count: usize) -> i64 {
    const SCALES: [u64; 8] = [10, 100, 1_000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000];
    // Joins the first `count` digits of a word in pairs, then fours, then eights.
    let word = |index: usize, count: usize| {
        let word = u64::from_le_bytes(chunk.as_chunks().0[index]) << (64 - 8 * count);
        let pairs = (word & 0x0f0f_0f0f_0f0f_0f0f).wrapping_mul(10 << 8 | 1) >> 8;
        let fours = (pairs & 0x00ff_00ff_00ff_00ff).wrapping_mul(100 << 16 | 1) >> 16;
        (fours & 0x0000_ffff_0000_ffff).wrapping_mul(10_000 << 32 | 1) >> 32
    };
    (match count {
        ..=8 => word(0, count),
        9..=16 => word(0, 8) * SCALES[count - 9] + word(1, count - 8),
        _ => (word(0, 8) * SCALES[7] + word(1, 8)) * SCALES[(count - 17) % 8] + word(2, count - 16),
    }) as i64
}

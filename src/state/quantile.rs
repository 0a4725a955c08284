//! Quantiles, from a histogram of the numbers rounded to 8 significant bits.
//!
//! That is DDSketch's guarantee, an error of at most 2^-8 (0.4%) of the value at any rank, with buckets that need no
//! logarithm. They are the same on every machine, so they can be stored, and integers up to 256 are exact.

use std::collections::BTreeMap;

use crate::record::wire::{Cursor, Flaw, Scan, put_long};

/// The bits of a float that are rounded away.
const SHIFT: u32 = 45;

/// Enough to fill 19 powers of ten with no gap. Past this, those nearest to zero are counted as zero.
const BUCKETS_MAX: usize = 8_192;

/// The bits of the rounded magnitude, with the number's sign. Buckets are in the order of their numbers.
type Bucket = i32;

const BUCKET_MAX: Bucket = (f64::MAX.to_bits() >> SHIFT) as Bucket;

fn bucket(number: f64) -> Bucket {
    let magnitude = BUCKET_MAX.min(((number.abs().to_bits() + (1 << (SHIFT - 1))) >> SHIFT) as Bucket);
    if number < 0.0 { -magnitude } else { magnitude }
}

fn middle(bucket: Bucket) -> f64 {
    f64::from_bits(u64::from(bucket.unsigned_abs()) << SHIFT).copysign(bucket.into())
}

#[derive(Clone, Debug)]
pub struct Histogram {
    counts: BTreeMap<Bucket, u64>,
    min: f64,
    max: f64,
}

impl Default for Histogram {
    fn default() -> Self {
        Self { counts: BTreeMap::new(), min: f64::INFINITY, max: f64::NEG_INFINITY }
    }
}

impl Histogram {
    #[inline]
    pub fn add(&mut self, number: f64) {
        (self.min, self.max) = (self.min.min(number), self.max.max(number));
        self.count(bucket(number), 1);
    }

    #[inline]
    fn count(&mut self, bucket: Bucket, count: u64) {
        *self.counts.entry(bucket).or_default() += count;
        // What stays is the largest in magnitude, whatever the order in which they came.
        while self.counts.len() > BUCKETS_MAX {
            let around = self.counts.range(..0).next_back().into_iter().chain(self.counts.range(1..).next());
            let (&nearest, &count) = around.min_by_key(|(bucket, _)| bucket.abs()).expect("there are thousands");
            self.counts.remove(&nearest);
            *self.counts.entry(0).or_default() += count;
        }
    }

    pub fn merge(&mut self, other: &Histogram) {
        (self.min, self.max) = (self.min.min(other.min), self.max.max(other.max));
        other.counts.iter().for_each(|(&bucket, &count)| self.count(bucket, count));
    }

    /// The least number that `rank` of all do not exceed, which is SQL's `percentile_disc`. Each of the `samples` is
    /// a part of this histogram, with how many more times it counts.
    pub fn quantile<'s>(&self, rank: f64, samples: impl Iterator<Item = (&'s Histogram, f64)>) -> Option<f64> {
        let mut weights: Vec<(Bucket, f64)> =
            self.counts.iter().map(|(&bucket, &count)| (bucket, count as f64)).collect();
        for (sample, extra) in samples {
            weights.extend(sample.counts.iter().map(|(&bucket, &count)| (bucket, extra * count as f64)));
        }
        weights.sort_by_key(|&(bucket, _)| bucket);
        // As floats, 0.07 of 100 is a shade more than 7.
        let mut left = rank * weights.iter().map(|(_, weight)| weight).sum::<f64>() * (1.0 - 4.0 * f64::EPSILON);
        let last = weights.last()?;
        let found = weights.iter().find(|(_, weight)| {
            left -= weight;
            left <= 0.0
        });
        Some(match rank {
            0.0 => self.min,
            1.0 => self.max,
            _ => middle(found.unwrap_or(last).0).max(self.min).min(self.max),
        })
    }

    /// How many of its numbers are in the bucket of `number` or below, and how many it has.
    pub fn share(&self, number: f64) -> (u64, u64) {
        (self.counts.range(..=bucket(number)).map(|(_, count)| count).sum(), self.counts.values().sum())
    }

    pub fn heap_bytes(&self) -> usize {
        if self.counts.is_empty() { 0 } else { 140 + 24 * self.counts.len() }
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        put_long(self.counts.len() as i64, out);
        let mut last = 0;
        for (&bucket, &count) in &self.counts {
            put_long((bucket - std::mem::replace(&mut last, bucket)).into(), out);
            put_long(count as i64, out);
        }
        if !self.counts.is_empty() {
            out.extend([self.min, self.max].map(f64::to_le_bytes).as_flattened());
        }
    }

    pub fn decode(cursor: &mut Cursor<'_>) -> Scan<Self> {
        let (mut histogram, mut bucket) = (Self::default(), 0_i64);
        for _ in 0..cursor.length()? {
            bucket = bucket.saturating_add(cursor.long()?);
            if bucket.unsigned_abs() > BUCKET_MAX as u64 {
                return Err(Flaw::Invalid("a bucket past the largest number"));
            }
            histogram.count(bucket as Bucket, cursor.length()? as u64);
        }
        if !histogram.counts.is_empty() {
            (histogram.min, histogram.max) = (cursor.double()?, cursor.double()?);
        }
        Ok(histogram)
    }
}

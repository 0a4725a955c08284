//! What a variance needs. Distances are taken from the running mean (Welford; Chan, Golub and LeVeque), so numbers that
//! are large and close together, such as timestamps, lose no precision.

use crate::record::wire::{Cursor, Scan, put_long};

#[derive(Clone, Copy, Debug, Default)]
pub struct Moments {
    count: u64,
    mean: f64,
    /// The sum of the squared distances from the mean.
    squares: f64,
}

impl Moments {
    pub fn add(&mut self, number: f64) {
        self.merge(&Self { count: 1, mean: number, squares: 0.0 });
    }

    pub fn merge(&mut self, other: &Self) {
        if self.count == 0 {
            *self = *other;
        } else if other.count > 0 {
            let (distance, share) = (other.mean - self.mean, other.count as f64 / (self.count + other.count) as f64);
            self.squares += other.squares + distance * distance * share * self.count as f64;
            (self.count, self.mean) = (self.count + other.count, self.mean + distance * share);
        }
    }

    /// `None` with too few numbers.
    pub fn variance(&self, of_sample: bool) -> Option<f64> {
        self.count.checked_sub(of_sample.into()).filter(|&count| count > 0).map(|count| self.squares / count as f64)
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        put_long(self.count as i64, out);
        out.extend([self.mean, self.squares].map(f64::to_le_bytes).as_flattened());
    }

    pub fn decode(cursor: &mut Cursor<'_>) -> Scan<Self> {
        Ok(Self { count: cursor.length()? as u64, mean: cursor.double()?, squares: cursor.double()? })
    }
}

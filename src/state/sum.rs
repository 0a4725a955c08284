//! A sum that is exact for integers, in any order. Fractions are added apart, and their rounding errors with them.

use super::cell::{put_number, take_number};
use crate::record::Number;
use crate::record::wire::{Cursor, Flaw, Scan, put_long};

#[derive(Clone, Copy, Debug, Default)]
pub struct Sum {
    pub count: u64,
    integers: i128,
    floats: f64,
    /// What `floats` has lost to rounding (Neumaier's summation).
    lost: f64,
}

impl Sum {
    #[inline]
    pub fn add(&mut self, number: Number) {
        self.count += 1;
        self.raise(number);
    }

    #[inline]
    fn raise(&mut self, number: Number) {
        if let Number::Integer(integer) = number
            && let Some(sum) = self.integers.checked_add(integer)
        {
            return self.integers = sum;
        }
        let (float, sum) = (number.as_f64(), self.floats + number.as_f64());
        self.lost +=
            if self.floats.abs() >= float.abs() { self.floats - sum + float } else { float - sum + self.floats };
        self.floats = sum;
    }

    pub fn merge(&mut self, other: &Sum) {
        self.count += other.count;
        self.lost += other.lost;
        self.raise(Number::Integer(other.integers));
        self.raise(Number::Float(other.floats));
    }

    /// Not finite if it has outgrown a float.
    pub fn total(&self) -> Number {
        if self.floats == 0.0 && self.lost == 0.0 {
            return Number::Integer(self.integers);
        }
        let mut all = *self;
        all.raise(Number::Float(self.integers as f64));
        Number::Float(all.floats + all.lost)
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        put_long(self.count as i64, out);
        put_number(Some(Number::Integer(self.integers)), out);
        for float in [self.floats, self.lost] {
            put_number((float != 0.0).then_some(Number::Float(float)), out);
        }
    }

    pub fn decode(cursor: &mut Cursor<'_>) -> Scan<Self> {
        let count = cursor.length()? as u64;
        let Some(Number::Integer(integers)) = take_number(cursor)? else { return Err(Flaw::Invalid("no integer")) };
        let mut float = || Ok(take_number(cursor)?.map_or(0.0, Number::as_f64));
        Ok(Self { count, integers, floats: float()?, lost: float()? })
    }
}

//! A sum that is exact for integers and decimals, in any order. Floats are added apart, and their rounding errors with
//! them.

use super::cell::{put_number, take_number};
use crate::expr::Decimal;
use crate::record::Number;
use crate::record::wire::{Cursor, Flaw, Scan, put_long};

/// In place of a kind of number: a scale follows, and then the exact part.
const SCALED: i64 = 4;

#[derive(Clone, Copy, Debug, Default)]
pub struct Sum {
    pub count: u64,
    /// The exact part, times ten to the power of `scale`.
    units: i128,
    scale: u8,
    floats: f64,
    /// What `floats` has lost to rounding (Neumaier's summation).
    lost: f64,
}

impl Sum {
    #[inline]
    pub fn add(&mut self, number: Number) {
        self.count += 1;
        match number {
            Number::Integer(integer) => self.raise_exact(integer.into()),
            Number::Float(float) => self.raise(float),
        }
    }

    pub fn add_decimal(&mut self, decimal: Decimal) {
        self.count += 1;
        self.raise_exact(decimal);
    }

    #[inline]
    fn raise_exact(&mut self, by: Decimal) {
        match self.units.checked_add(by.units) {
            Some(units) if self.scale == by.scale => self.units = units,
            _ => match self.exact().aligned(by, i128::checked_add) {
                Some(sum) => (self.units, self.scale) = (sum.units, sum.scale),
                // Integers go on as floats. Decimals are exact or nothing.
                None => self.raise(if self.scale.max(by.scale) == 0 { by.as_f64() } else { f64::INFINITY }),
            },
        }
    }

    #[inline]
    fn raise(&mut self, float: f64) {
        let sum = self.floats + float;
        self.lost +=
            if self.floats.abs() >= float.abs() { self.floats - sum + float } else { float - sum + self.floats };
        self.floats = sum;
    }

    pub fn merge(&mut self, other: &Sum) {
        self.count += other.count;
        self.lost += other.lost;
        self.raise_exact(other.exact());
        self.raise(other.floats);
    }

    fn exact(&self) -> Decimal {
        Decimal { units: self.units, scale: self.scale }
    }

    /// The total, if no float has gone into it.
    pub fn exact_total(&self) -> Option<Decimal> {
        (self.floats == 0.0 && self.lost == 0.0).then(|| self.exact())
    }

    /// Not finite if it has outgrown its type.
    pub fn total(&self) -> Number {
        if let Some(Decimal { units, scale: 0 }) = self.exact_total() {
            return Number::Integer(units);
        }
        let mut all = *self;
        all.raise(self.exact().as_f64());
        Number::Float(all.floats + all.lost)
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        put_long(self.count as i64, out);
        if self.scale > 0 {
            [SCALED, self.scale.into()].into_iter().for_each(|long| put_long(long, out));
        }
        put_number(Some(Number::Integer(self.units)), out);
        for float in [self.floats, self.lost] {
            put_number((float != 0.0).then_some(Number::Float(float)), out);
        }
    }

    pub fn decode(cursor: &mut Cursor<'_>) -> Scan<Self> {
        let (count, mut scale) = (cursor.length()? as u64, 0);
        if cursor.clone().long()? == SCALED {
            let stored = cursor.long().and_then(|_| cursor.long())?.try_into().ok();
            scale = stored.filter(|&scale| scale <= Decimal::DIGITS).ok_or(Flaw::Invalid("a scale out of range"))?;
        }
        let Some(Number::Integer(units)) = take_number(cursor)? else { return Err(Flaw::Invalid("no integer")) };
        let mut float = || Ok(take_number(cursor)?.map_or(0.0, Number::as_f64));
        Ok(Self { count, units, scale, floats: float()?, lost: float()? })
    }
}

//! Exact numbers of up to 38 digits: SQL's `DECIMAL`, and integers too wide for 64 bits.

use std::cmp::Ordering;
use std::fmt;

// Aligned as an `i128` is, it would make every value half as large again.
#[repr(Rust, packed(8))]
#[derive(Clone, Copy, Debug)]
pub struct Decimal {
    /// The number, times ten to the power of `scale`.
    pub units: i128,
    pub scale: u8,
}

/// How digits are dropped.
#[derive(Clone, Copy, Debug)]
pub enum Rounding {
    /// Halves go away from zero.
    Nearest,
    Down,
    Up,
    TowardZero,
}

fn power(exponent: u8) -> i128 {
    static POWERS: [i128; Decimal::DIGITS as usize + 1] = {
        let (mut powers, mut at) = ([1; _], 1);
        while at < powers.len() {
            powers[at] = 10 * powers[at - 1];
            at += 1;
        }
        powers
    };
    POWERS[usize::from(exponent)]
}

impl From<i128> for Decimal {
    fn from(units: i128) -> Self {
        Self { units, scale: 0 }
    }
}

impl Decimal {
    pub const DIGITS: u8 = 38;

    /// `None` if it has too many digits, as with all that follows.
    pub fn new(units: i128, scale: u8) -> Option<Self> {
        Self { units, scale }.within(Self::DIGITS).filter(|_| scale <= Self::DIGITS)
    }

    pub fn within(self, digits: u8) -> Option<Self> {
        (self.units.unsigned_abs() < power(digits).unsigned_abs()).then_some(self)
    }

    /// Reads digits with a sign, a point and an exponent. They are rounded to `scale`, or with none are all kept.
    pub fn parse(text: &str, scale: Option<u8>) -> Option<Self> {
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let unsigned = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let mut digits = whole.bytes().chain(fraction.bytes());
        if whole.len() + fraction.len() == 0 || !digits.clone().all(|digit| digit.is_ascii_digit()) {
            return None;
        }
        let written_scale = fraction.len() as i64 - i64::from(exponent.parse::<i32>().ok()?);
        let scale = scale.or_else(|| written_scale.max(0).try_into().ok())?;
        let kept = (whole.len() + fraction.len()) as i64 + i64::from(scale) - written_scale;
        let push = |units: i128, digit: u8| units.checked_mul(10)?.checked_add((digit - b'0').into());
        let mut units = digits.by_ref().take(kept.max(0) as usize).try_fold(0, push)?;
        match i64::from(scale) - written_scale {
            zeros @ 1.. if units != 0 => units = units.checked_mul(10_i128.checked_pow(zeros.try_into().ok()?)?)?,
            _ => units = units.checked_add((kept >= 0 && digits.next().is_some_and(|next| next >= b'5')).into())?,
        }
        Self::new(if mantissa.starts_with('-') { -units } else { units }, scale)
    }

    /// The same number with this many digits after the point.
    pub fn rescale(self, scale: u8, rounding: Rounding) -> Option<Self> {
        if scale >= self.scale {
            return Self::new(self.units.checked_mul(10_i128.checked_pow((scale - self.scale).into())?)?, scale);
        }
        let unit = power(self.scale - scale);
        let (whole, rest) = (self.units / unit, self.units % unit);
        let is_away = match rounding {
            Rounding::Nearest => rest.abs() >= unit / 2,
            Rounding::Down => rest < 0,
            Rounding::Up => rest > 0,
            Rounding::TowardZero => false,
        };
        Self::new(whole + if is_away { rest.signum() } else { 0 }, scale)
    }

    /// Does `operation` on the units of both, at the greater of their scales.
    pub fn aligned(self, other: Self, operation: fn(i128, i128) -> Option<i128>) -> Option<Self> {
        let scale = self.scale.max(other.scale);
        let units = |it: Self| it.units.checked_mul(power(scale - it.scale));
        Self::new(operation(units(self)?, units(other)?)?, scale)
    }

    pub fn times(self, other: Self) -> Option<Self> {
        Self::new(self.units.checked_mul(other.units)?, self.scale + other.scale)
    }

    /// With no zero at the end of its fraction.
    pub fn trimmed(mut self) -> Self {
        while self.scale > 0 && self.units % 10 == 0 {
            self = Self { units: self.units / 10, scale: self.scale - 1 };
        }
        self
    }

    /// The nearest float.
    pub fn as_f64(self) -> f64 {
        match (i64::try_from(self.units), self.scale) {
            // Both are floats exactly, so the division rounds once.
            (Ok(units), ..=18) if units.unsigned_abs() < 1 << 53 => units as f64 / 10_i64.pow(self.scale.into()) as f64,
            _ => self.to_string().parse().expect("digits are a float"),
        }
    }

    pub fn compare(self, other: Self) -> Ordering {
        let scale = self.scale.max(other.scale);
        let parts = |it: Self| (it.units / power(it.scale), it.units % power(it.scale) * power(scale - it.scale));
        let units =
            |it: Self| if it.scale == scale { Some(it.units) } else { it.units.checked_mul(power(scale - it.scale)) };
        units(self).zip(units(other)).map_or_else(|| parts(self).cmp(&parts(other)), |(left, right)| left.cmp(&right))
    }

    /// Hands over its text, piece by piece.
    #[inline]
    pub fn spell(self, mut each: impl FnMut(&str)) {
        let (mut buffer, size, scale) = (itoa::Buffer::new(), self.units.unsigned_abs(), usize::from(self.scale));
        let digits = if let Ok(small) = u64::try_from(size) { buffer.format(small) } else { buffer.format(size) };
        let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale));
        if self.units < 0 {
            each("-");
        }
        each(if whole.is_empty() { "0" } else { whole });
        if scale > 0 {
            each(".");
            (fraction.len()..scale).for_each(|_| each("0"));
            each(fraction);
        }
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut result = Ok(());
        self.spell(|piece| result = result.and_then(|()| f.write_str(piece)));
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(text: &str, scale: Option<u8>) -> Option<String> {
        Decimal::parse(text, scale).map(|decimal| decimal.to_string())
    }

    #[test]
    fn digits_are_read_as_written_and_halves_round_away_from_zero() {
        let widest = "9".repeat(38);
        for (text, scale, want) in [
            ("2.675", Some(2), "2.68"),
            ("-.005", Some(2), "-0.01"),
            ("5e-4", Some(2), "0.00"),
            ("1999e-2", None, "19.99"),
            ("+1.5E3", Some(1), "1500.0"),
            ("0e999999", Some(0), "0"),
            ("0.1234567890123456789012345678901234567890123", Some(37), "0.1234567890123456789012345678901234568"),
            (&widest, None, &widest),
        ] {
            assert_eq!(parsed(text, scale).as_deref(), Some(want), "{text}");
        }
        for text in ["", ".", "-", "1e", "1.2.3", "--1", "1e38", "1e-39", "0x1", &format!("{widest}.5")] {
            assert_eq!(parsed(text, None), None, "{text}");
        }
    }

    #[test]
    fn numbers_of_far_apart_scales_compare_with_no_overflow() {
        let [tiny, huge] = ["-1e-38", "9e37"].map(|text| Decimal::parse(text, None).unwrap());
        assert!(tiny.compare(huge).is_lt() && huge.compare(tiny).is_gt() && tiny.compare(tiny).is_eq());
        assert!(tiny.aligned(huge, i128::checked_add).is_none());
    }
}

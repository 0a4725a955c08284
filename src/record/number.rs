//! Numbers by value and not by spelling: `404`, `404.0` and `4.04e2` are one, and wide integers keep every digit.

use std::cmp::Ordering;

#[derive(Clone, Copy, Debug)]
pub enum Number {
    Integer(i128),
    /// As read from a record, it has a fraction or is too large for an integer, and is infinite if too large for this.
    Float(f64),
}

impl Number {
    /// Reads a decimal number. `NaN`, `inf` and hexadecimal are not numbers.
    pub fn parse(text: &[u8]) -> Option<Self> {
        if !text.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'+' | b'-' | b'.' | b'e' | b'E')) {
            return None;
        }
        let text = str::from_utf8(text).ok()?;
        if let Ok(integer) = text.parse() {
            return Some(Number::Integer(integer));
        }
        let float: f64 = text.parse().ok()?;
        Some(if float.fract() == 0.0 && float.abs() < 1e38 {
            // A float has 53 bits, so `9007199254740993.0` must be read from its digits.
            Number::Integer(whole(text).unwrap_or(float as i128))
        } else {
            Number::Float(float)
        })
    }

    pub fn is_finite(&self) -> bool {
        !matches!(self, Number::Float(float) if !float.is_finite())
    }

    pub fn as_f64(self) -> f64 {
        match self {
            Number::Integer(integer) => integer as f64,
            Number::Float(float) => float,
        }
    }
}

impl From<f64> for Number {
    fn from(float: f64) -> Self {
        match float.abs() {
            _ if float.fract() != 0.0 => Number::Float(float),
            ..1e15 => Number::Integer(float as i128),
            // By its shortest digits, as JSON would have spelt it.
            _ => Number::parse(format!("{float:e}").as_bytes()).unwrap_or(Number::Float(float)),
        }
    }
}

/// The exact value of a spelling with a point or an exponent, if it is an integer.
fn whole(text: &str) -> Option<i128> {
    let (digits, shift) = shifted_digits(text)?;
    let digits: i128 = digits.parse().ok()?;
    let scale = 10_i128.checked_pow(shift.unsigned_abs())?;
    if shift >= 0 { digits.checked_mul(scale) } else { (digits % scale == 0).then_some(digits / scale) }
}

/// The sign and digits of an integer of any size that is written out in full, as `-12`, `+012`, `12.0` and `120e-1` are.
/// One whose exponent adds zeros, as in `1e40`, is most likely a float.
pub(super) fn digits_in_full(text: &[u8]) -> Option<String> {
    let (digits, shift) = shifted_digits(str::from_utf8(text).ok()?)?;
    let (sign, digits) = digits.strip_prefix('-').map_or(("", digits.trim_start_matches('+')), |digits| ("-", digits));
    let point = digits.len().checked_sub(usize::try_from(-i64::from(shift)).ok()?)?;
    let (integer, fraction) = (digits[..point].trim_start_matches('0'), &digits[point..]);
    (!integer.is_empty() && fraction.bytes().all(|digit| digit == b'0')).then(|| [sign, integer].concat())
}

/// A spelling with no point, and the power of ten to multiply it by.
fn shifted_digits(text: &str) -> Option<(String, i32)> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (integer, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let fraction = fraction.trim_end_matches('0');
    let shift = exponent.parse::<i32>().ok()?.checked_sub(i32::try_from(fraction.len()).ok()?)?;
    Some(([integer, fraction].concat(), shift))
}

impl serde::Serialize for Number {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self {
            Number::Integer(integer) => serializer.serialize_i128(integer),
            Number::Float(float) => serializer.serialize_f64(float),
        }
    }
}

impl PartialEq for Number {
    fn eq(&self, other: &Self) -> bool {
        self.partial_cmp(other) == Some(Ordering::Equal)
    }
}

impl PartialOrd for Number {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (Number::Integer(left), Number::Integer(right)) => Some(left.cmp(right)),
            (Number::Float(left), Number::Float(right)) => left.partial_cmp(right),
            // A wide integer may round to the float without being it, and sorting needs a total order.
            (&Number::Integer(left), &Number::Float(right)) => {
                Some((left as f64).partial_cmp(&right)?.then_with(|| left.cmp(&(right as i128))))
            }
            (Number::Float(_), Number::Integer(_)) => other.partial_cmp(self).map(Ordering::reverse),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_an_integer_agree() {
        for (text, want) in
            [("404.0", 404), ("4.04e2", 404), ("40400E-2", 404), ("-0.0", 0), ("9007199254740993.0", 9007199254740993)]
        {
            assert!(matches!(Number::parse(text.as_bytes()), Some(Number::Integer(got)) if got == want), "{text}");
        }
    }

    #[test]
    fn words_are_not_numbers() {
        for text in ["", "-", "NaN", "inf", "0x10", "1, 2", "e5", " 1"] {
            assert_eq!(Number::parse(text.as_bytes()), None, "{text}");
        }
    }
}

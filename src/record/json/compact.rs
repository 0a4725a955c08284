//! Valid JSON, written again on one line and in UTF-8. Unlike canonical JSON, it keeps the order of members.

use crate::record::Value;
use crate::record::canonical::{self, write_json};

/// A number of up to this many characters has no more digits than a float keeps.
const FLOAT_CHARACTERS: usize = 16;

pub fn compact(mut json: &[u8], out: &mut Vec<u8>) {
    while let Some(&first) = json.first() {
        let length = match first {
            b'"' => string_length(json),
            b'-' | b'0'..=b'9' => json.iter().take_while(|it| it.is_ascii_digit() || b"+-.eE".contains(it)).count(),
            b't' | b'f' | b'n' => json.iter().take_while(|it| it.is_ascii_lowercase()).count(),
            _ => 1,
        };
        let token;
        (token, json) = json.split_at(length);
        match token {
            [b'"', text @ .., b'"'] if !text.is_ascii() || text.contains(&b'\\') => {
                canonical::write(Value::Escaped(text), out)
            }
            [b'-' | b'0'..=b'9', ..] => compact_number(token, out),
            _ => out.extend_from_slice(token.trim_ascii()),
        }
    }
}

/// Writes `1.50` as `1.5`, and `1e3` as `1000.0`. A number that would lose digits stays as it is.
pub fn compact_number(number: &[u8], out: &mut Vec<u8>) {
    let is_short_float = number.len() <= FLOAT_CHARACTERS && number.iter().any(|byte| b".eE".contains(byte));
    match str::from_utf8(number).ok().filter(|_| is_short_float).and_then(|text| text.parse::<f64>().ok()) {
        Some(float) if float.is_finite() => write_json(&float, out),
        _ => out.extend_from_slice(number),
    }
}

/// With both quotes.
fn string_length(json: &[u8]) -> usize {
    let mut at = 1;
    while let Some(step) = json.get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        if json[at + step] == b'"' {
            return at + step + 1;
        }
        at += step + 2;
    }
    json.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn white_space_and_needless_escapes_go_and_order_and_digits_stay() {
        let mut out = Vec::new();
        compact(b"{ \"b\" : [1.50, 1e3, true,\n 0.12345678901234567890], \"a\\\" \": \"\\u00e9 \xff\" }", &mut out);
        assert_eq!(
            String::from_utf8(out).unwrap(),
            "{\"b\":[1.5,1000.0,true,0.12345678901234567890],\"a\\\" \":\"é \u{fffd}\"}"
        );
    }
}

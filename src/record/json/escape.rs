//! The escapes of JSON strings.

/// Resolves the escapes in the text between the quotes of a string. Half a surrogate pair becomes U+FFFD.
pub fn unescape(mut text: &[u8]) -> Vec<u8> {
    let mut out = Vec::with_capacity(text.len());
    while let Some(at) = memchr::memchr(b'\\', text) {
        out.extend_from_slice(&text[..at]);
        text = &text[at..];
        if code_unit(text).is_some() {
            let units = std::iter::from_fn(|| code_unit(text).inspect(|_| text = &text[6..]));
            for decoded in char::decode_utf16(units) {
                out.extend(decoded.unwrap_or(char::REPLACEMENT_CHARACTER).encode_utf8(&mut [0; 4]).bytes());
            }
        } else {
            out.extend(text.get(1).copied().and_then(escaped_byte));
            text = text.get(2..).unwrap_or_default();
        }
    }
    out.extend_from_slice(text);
    out
}

/// That of the escape which `text` starts with, if it is valid.
pub fn length(text: &[u8]) -> Option<usize> {
    code_unit(text).map(|_| 6).or_else(|| text.get(1).copied().and_then(escaped_byte).map(|_| 2))
}

/// The value of a leading `\uXXXX`.
pub fn code_unit(text: &[u8]) -> Option<u16> {
    let digits = text.strip_prefix(b"\\u")?.get(..4)?;
    digits.iter().try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)? as u16))
}

fn escaped_byte(letter: u8) -> Option<u8> {
    match letter {
        b'"' | b'\\' | b'/' => Some(letter),
        b'b' => Some(0x08),
        b'f' => Some(0x0c),
        b'n' => Some(b'\n'),
        b'r' => Some(b'\r'),
        b't' => Some(b'\t'),
        _ => None,
    }
}

//! An aggregate with its filter, then a field's value on each line. Its state survives a parcel, and no other bytes harm.
#![no_main]

use dslash::aggregate::{State, Values};
use dslash::format::Value;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let mut lines = data.split(|&byte| byte == b'\n');
    let (text, mut values) = (String::from_utf8_lossy(lines.next().unwrap_or_default()), Values::default());
    if let Err(error) = values.push("v", &text, &mut |_| Ok(0)) {
        return assert!(text.is_char_boundary(error.at));
    }
    let (mut state, mut scratch) = (State::default(), Vec::new());
    for line in lines.chain([&b"1"[..]]) {
        values.add(&mut state, &[Value::Text(line)], &mut scratch);
        values.decode(1, line);
    }
    let stored = values.decode(state.seen, &state.encode_cells()).unwrap();
    assert_eq!(values.columns[0].figure(&stored, None), values.columns[0].figure(&state, None));
});

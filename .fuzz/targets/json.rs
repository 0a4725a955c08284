//! The JSON scanner takes exactly the objects that serde_json does. A reader that has learnt from the first half of
//! the input reads the second as a new one does. The input is read as a time too.
#![no_main]

#[allow(dead_code)]
#[path = "../../tests/properties/fields.rs"]
mod fields;

use dslash::format::{RecordReader, Syntax, TimeFormat, Value};
use dslash::ledger::Reason;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let data = data.trim_ascii();
    let valid = data.starts_with(b"{") && serde_json::from_slice::<serde::de::IgnoredAny>(data).is_ok();
    let decoder = fields::decoder(Syntax::Json, &["a", "b.a", "b"]);
    let mut reader = RecordReader::new(&decoder);
    let (first, second) = data.split_at(data.len() / 2);
    for bytes in [first, second, data, data] {
        let [learnt, fresh] = [fields::read_next(&mut reader, &decoder, bytes), fields::read_with(&decoder, bytes)];
        assert_eq!(learnt.map_err(|it| it.detail), fresh.map_err(|it| it.detail));
    }
    match fields::read_with(&decoder, data) {
        Ok(_) => assert!(valid || data.is_empty()),
        Err(rejection) => assert!(!valid || rejection.reason == Reason::TooLarge),
    }
    TimeFormat::Auto.read(&Value::Text(data));
    TimeFormat::Pattern("%F %T%.f %Z%z %Q".into()).read(&Value::Text(data));
});

//! The JSON scanner takes exactly the objects that serde_json does. What it finds is read as a time too.
#![no_main]

#[allow(dead_code)]
#[path = "../../tests/properties/fields.rs"]
mod fields;

use dslash::format::{Syntax, TimeFormat, Value};
use dslash::ledger::Reason;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let data = data.trim_ascii();
    let valid = data.starts_with(b"{") && serde_json::from_slice::<serde::de::IgnoredAny>(data).is_ok();
    match fields::read(Syntax::Json, &["a", "b.a", "b"], data) {
        Ok(_) => assert!(valid || data.is_empty()),
        Err(rejection) => assert!(!valid || rejection.reason == Reason::TooLarge),
    }
    TimeFormat::Auto.read(&Value::Text(data));
});

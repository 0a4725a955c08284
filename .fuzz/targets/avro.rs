//! A schema, a line feed, and a datum. What can be read can also be skipped.
#![no_main]

#[allow(dead_code)]
#[path = "../../tests/properties/fields.rs"]
mod fields;

use std::sync::Arc;

use dslash::format::{Syntax, avro};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let (schema, datum) = data.split_at(data.iter().position(|&byte| byte == b'\n').map_or(0, |at| at + 1));
    let Ok(schema) = avro::Schema::parse(&String::from_utf8_lossy(schema), []) else { return };
    let syntax = Syntax::Avro(Arc::new(schema));
    assert!(syntax.paths().iter().take(20).all(|path| syntax.allows(path)));
    if fields::read(syntax.clone(), &["a", "b", "b.a", "c.a.b"], datum).is_ok() {
        fields::read(syntax, &["@key"], datum).unwrap();
    }
});

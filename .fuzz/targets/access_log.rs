//! Any line gives a key of valid JSON, or is rejected.
#![no_main]

#[allow(dead_code)]
#[path = "../../tests/properties/fields.rs"]
mod fields;

use dslash::format::Syntax;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let names = ["client", "user", "time", "method", "path", "protocol", "status", "bytes", "referer", "agent"];
    _ = fields::read(Syntax::AccessLog, &names, data);
});

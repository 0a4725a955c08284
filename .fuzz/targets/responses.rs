//! Any bytes, as a broker's response, give records in order or an error.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    _ = dslash::kafka::fuzz::responses(data);
});

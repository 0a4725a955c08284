//! Any bytes, as record batches, give records in order or an error.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    _ = dslash::kafka::fuzz::batches(data);
});

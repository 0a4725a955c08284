//! Any file gives records that fit its schema, or an error.
#![no_main]

#[allow(dead_code)]
#[path = "../../tests/properties/fields.rs"]
mod fields;

use dslash::format::Syntax;
use dslash::format::avro::Container;
use dslash::ledger::Reason;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Ok(mut container) = Container::open(data) else { return };
    let decoder = fields::decoder(Syntax::Avro(container.schema.clone()), &["@key"]);
    for record in std::iter::from_fn(|| container.next_record().ok()?).take(100) {
        assert!(fields::read_with(&decoder, &record).err().is_none_or(|it| it.reason == Reason::TooLarge));
    }
});

//! Any message, after the id in Confluent's framing, gives a key of valid JSON or is rejected.
#![no_main]

#[allow(dead_code)]
#[path = "../../tests/properties/fields.rs"]
mod fields;

use std::sync::LazyLock;

use dslash::format::catalog::{self, Registered};
use dslash::format::{Decoder, Format, Syntax};

/// One reads in place, and one takes the slow way.
static DECODERS: LazyLock<[Decoder; 2]> = LazyLock::new(|| {
    let scalars =
        "i32 u64 s64 f32 sf64 real flag text level maybe part.next.size left right.name wrapped at took price";
    [scalars, "list parts.a part extra.a"].map(|paths| {
        let decoder = fields::decoder(Syntax::Framed(Format::Protobuf), &Vec::from_iter(paths.split(' ')));
        let text = include_str!("../../tests/properties/event.proto").into();
        let schema = Registered { kind: "PROTOBUF".into(), text, references: Vec::new() };
        decoder.catalog.learn(Format::Protobuf, vec![(1, Ok(schema))], 0);
        decoder
    })
});

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let framed: Vec<u8> = catalog::header(1).chain(data.iter().copied()).collect();
    DECODERS.iter().for_each(|decoder| _ = fields::read_with(decoder, &framed));
});

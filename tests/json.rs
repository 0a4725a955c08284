//! The JSON scanner and the key encoding, against serde_json.

use dslash::aggregate::key;
use dslash::format::{Decoder, Field, Fields, Format};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

const PATHS: [&str; 3] = ["a", "b.a", "b.b.c"];

fn value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<u64>().prop_map(Value::from),
        (-9_999..9_999).prop_map(|eighths| json!(f64::from(2 * eighths + 1) / 8.0)),
        any::<String>().prop_map(Value::from),
        "[a\"\\\\\n\u{0}/]{0,20}".prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 24, 4, |inner| {
        prop_oneof![prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from), object(inner)]
    })
}

fn object(values: impl Strategy<Value = Value>) -> impl Strategy<Value = Value> {
    prop::collection::vec(("[abc\n]", values), 0..5).prop_map(|members| members.into_iter().collect())
}

/// The fields at [`PATHS`], as a row would show them.
fn scan(bytes: &[u8]) -> Option<Vec<Value>> {
    let mut fields = Fields::default();
    PATHS.iter().for_each(|path| _ = fields.slot(&Field::parse(path).unwrap()));
    let decoder = Decoder::new(Format::Json, &fields);
    let (mut slots, mut encoded) = (decoder.slots(), Vec::new());
    decoder.decode(bytes, &mut slots).ok()?;
    key::encode(slots.into_iter(), &mut encoded).unwrap();
    Some(key::parts(&encoded).map(|part| serde_json::from_slice(part).unwrap_or_default()).collect())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn fields_are_those_that_serde_json_finds(record in object(value()), pretty: bool) {
        let text = if pretty { format!("{record:#}") } else { record.to_string() };
        let want = PATHS.map(|path| path.split('.').fold(&record, |value, name| &value[name]).clone());
        prop_assert_eq!(scan(text.as_bytes()), Some(want.to_vec()));
    }

    #[test]
    fn damage_is_refused_exactly_when_serde_json_refuses_it(
        record in object(value()),
        place: prop::sample::Index,
        patch in r#"[\[\]{}:,"\\ .eEu0-9+\t-]{0,2}"#,
        removed in 0..3_usize,
    ) {
        let mut bytes = record.to_string().into_bytes();
        let at = place.index(bytes.len());
        bytes.splice(at..bytes.len().min(at + removed), patch.bytes());
        let bytes = bytes.trim_ascii();
        let valid = bytes.starts_with(b"{") && serde_json::from_slice::<serde::de::IgnoredAny>(bytes).is_ok();
        prop_assert_eq!(scan(bytes).is_some(), valid, "{}", String::from_utf8_lossy(bytes));
    }
}

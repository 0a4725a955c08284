//! The JSON scanner and the key encoding, against serde_json.

use dslash::format::{RecordReader, Syntax};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::fields::{at, decoder, read, read_next, read_with};

const PATHS: [&str; 3] = ["a", "b.a", "b.b.c"];
const PATCH: &str = r#"[\[\]{}:,"\\ .eEu0-9+\tabc-]{0,2}"#;

fn value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        (any::<i64>(), 0..64).prop_map(|(bits, shift)| Value::from(bits >> shift)),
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
    prop::collection::vec(("[abc\n]|a{26,34}", values), 0..5).prop_map(|members| members.into_iter().collect())
}

fn scan(bytes: &[u8]) -> Option<Vec<Value>> {
    read(Syntax::Json, &PATHS, bytes).ok()
}

fn damaged(text: &str, place: prop::sample::Index, patch: &str, removed: usize) -> Vec<u8> {
    let (bytes, at) = (text.as_bytes(), place.index(text.len()));
    [&bytes[..at], patch.as_bytes(), &bytes[bytes.len().min(at + removed)..]].concat()
}

proptest! {
    #![proptest_config(crate::seeded(2_000))]

    #[test]
    fn fields_are_those_that_serde_json_finds(record in object(value()), pretty: bool) {
        let text = if pretty { format!("{record:#}") } else { record.to_string() };
        prop_assert_eq!(scan(text.as_bytes()), Some(at(&record, &PATHS)));
    }

    #[test]
    fn damage_is_refused_exactly_when_serde_json_refuses_it(
        record in object(value()),
        place: prop::sample::Index,
        patch in PATCH,
        removed in 0..3_usize,
    ) {
        let bytes = damaged(&record.to_string(), place, &patch, removed);
        let bytes = bytes.trim_ascii();
        prop_assume!(!bytes.is_empty());
        let valid = bytes.starts_with(b"{") && serde_json::from_slice::<serde::de::IgnoredAny>(bytes).is_ok();
        prop_assert_eq!(scan(bytes).is_some(), valid, "{}", String::from_utf8_lossy(bytes));
    }

    #[test]
    fn earlier_records_change_nothing_in_how_one_is_read(
        record in object(value()),
        other in object(value()),
        place: prop::sample::Index,
        patch in PATCH,
        removed in 0..3_usize,
        pretty: bool,
    ) {
        let text = if pretty { format!("{record:#}") } else { record.to_string() };
        let (damaged, other) = (damaged(&text, place, &patch, removed), other.to_string());
        let (text, cut) = (text.as_bytes(), &text.as_bytes()[..place.index(text.len())]);
        let decoder = decoder(Syntax::Json, &PATHS);
        let mut reader = RecordReader::new(&decoder);
        for bytes in [text, text, &damaged, &damaged, text, cut, cut, other.as_bytes(), text] {
            let [learnt, fresh] = [read_next(&mut reader, &decoder, bytes), read_with(&decoder, bytes)];
            prop_assert_eq!(learnt.map_err(|it| it.detail), fresh.map_err(|it| it.detail));
        }
    }
}

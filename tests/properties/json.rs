//! The JSON scanner and the key encoding, against serde_json.

use dslash::format::Syntax;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::fields::{at, read};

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

fn scan(bytes: &[u8]) -> Option<Vec<Value>> {
    read(Syntax::Json, &PATHS, bytes).ok()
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
        patch in r#"[\[\]{}:,"\\ .eEu0-9+\t-]{0,2}"#,
        removed in 0..3_usize,
    ) {
        let mut bytes = record.to_string().into_bytes();
        let at = place.index(bytes.len());
        bytes.splice(at..bytes.len().min(at + removed), patch.bytes());
        let bytes = bytes.trim_ascii();
        prop_assume!(!bytes.is_empty());
        let valid = bytes.starts_with(b"{") && serde_json::from_slice::<serde::de::IgnoredAny>(bytes).is_ok();
        prop_assert_eq!(scan(bytes).is_some(), valid, "{}", String::from_utf8_lossy(bytes));
    }
}

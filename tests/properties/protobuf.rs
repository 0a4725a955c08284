//! The Protobuf scanner, against prost-reflect.

use std::sync::LazyLock;

use dslash::format::{Syntax, protobuf};
use proptest::prelude::*;
use prost_reflect::prost::Message;
use prost_reflect::{DynamicMessage, MessageDescriptor, SerializeOptions};
use serde_json::{Value, json};

use crate::fields::{at, read};

static EVENT: LazyLock<MessageDescriptor> = LazyLock::new(|| {
    protobuf::main_message(&protobuf::compile("event.proto", include_str!("event.proto"), |_| None).unwrap()).unwrap()
});

const PATHS: &str = "i32 i64 u32 u64 s64 f32 f64 sf32 sf64 real flag text level maybe part.name part.size part.next.size \
                     part.next left right.size list parts.a.size";

fn part() -> impl Strategy<Value = Value> {
    let leaf = ("[ab]?", -2..3).prop_map(|(name, size)| json!({"name": name, "size": size}));
    leaf.prop_recursive(2, 4, 1, |next| {
        (any::<i32>(), next).prop_map(|(size, next)| json!({"size": size, "next": next}))
    })
}

/// One field of an event, on the wire. Joined, they are an event, in which later fields replace or merge.
fn field() -> impl Strategy<Value = Vec<u8>> {
    let named =
        |names: &'static str, values: BoxedStrategy<Value>| (names, values).prop_map(|(name, it)| json!({name: it}));
    let json = prop_oneof![
        named("i32|sf32|maybe|level", prop_oneof![Just(0), Just(5), any::<i32>()].prop_map(Value::from).boxed()),
        named("i64|s64|sf64", any::<i64>().prop_map(Value::from).boxed()),
        named("u32|f32", any::<u32>().prop_map(Value::from).boxed()),
        named("u64|f64", any::<u64>().prop_map(Value::from).boxed()),
        named("real", any::<i16>().prop_map(|it| json!(f64::from(it | 1) / 8.0)).boxed()),
        named("flag", any::<bool>().prop_map(Value::from).boxed()),
        named("text|left", any::<String>().prop_map(Value::from).boxed()),
        named("part|right", part().boxed()),
        named("part|right", part().boxed()),
        named("list", any::<[i32; 2]>().prop_map(|it| json!(it)).boxed()),
        named("parts", ("[ab]", part()).prop_map(|(name, part)| json!({name: part})).boxed()),
    ];
    json.prop_map(encode)
}

fn encode(json: Value) -> Vec<u8> {
    DynamicMessage::deserialize(EVENT.clone(), json).unwrap().encode_to_vec()
}

fn reference(bytes: &[u8], paths: &[&str]) -> Option<Vec<Value>> {
    let options =
        SerializeOptions::new().use_proto_field_name(true).stringify_64_bit_integers(false).skip_default_fields(false);
    let message = DynamicMessage::decode(EVENT.clone(), bytes).ok()?;
    let mut json = message.serialize_with_options(serde_json::value::Serializer, &options).ok()?;
    if json["real"] == 0.0 {
        json["real"] = 0.into();
    }
    Some(at(&json, paths))
}

proptest! {
    #![proptest_config(crate::seeded(1_000))]

    #[test]
    fn fields_are_those_that_prost_reflect_finds(fields in prop::collection::vec(field(), 1..12)) {
        let (bytes, paths) = (fields.concat(), Vec::from_iter(PATHS.split_whitespace()));
        prop_assume!(!bytes.is_empty());
        prop_assert_eq!(read(Syntax::Protobuf(EVENT.clone()), &paths, &bytes).ok(), reference(&bytes, &paths));
    }

    #[test]
    fn a_cut_is_refused_exactly_when_prost_reflect_refuses_it(
        fields in prop::collection::vec(field(), 1..6),
        place: prop::sample::Index,
    ) {
        let bytes = fields.concat();
        prop_assume!(!bytes.is_empty());
        let bytes = &bytes[..=place.index(bytes.len())];
        prop_assert_eq!(read(Syntax::Protobuf(EVENT.clone()), &["i64"], bytes).ok(), reference(bytes, &["i64"]));
    }
}

#[test]
fn well_known_types_are_plain_values() {
    let event = json!({"wrapped": 0, "at": "1970-01-01T00:00:01.5Z", "took": "-0.25s", "extra": {"a": {"b": "c"}},
        "price": {"value": "AQA=", "scale": 2}});
    let paths = ["wrapped", "at", "at.seconds", "took", "extra.a.b", "price"];
    let want = json!([0, 1_500_000, 1, -0.25, "c", 2.56]);
    assert_eq!(json!(read(Syntax::Protobuf(EVENT.clone()), &paths, &encode(event)).unwrap()), want);
}

#[test]
fn what_is_not_read_does_no_harm() {
    let (bad_text, unknown_group) = (&b"\x62\x01\xff"[..], &b"\xa3\x06\x08\x01\xa4\x06"[..]);
    let bytes = [bad_text, unknown_group, &encode(json!({"i32": 7, "list": [1]}))].concat();
    assert_eq!(read(Syntax::Protobuf(EVENT.clone()), &["i32", "list"], &bytes), Ok(vec![json!(7), json!([1])]));
}

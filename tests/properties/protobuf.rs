//! The Protobuf scanner, against prost-reflect; and the schemas that registries hold.

use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use dslash::format::{Syntax, protobuf};
use proptest::prelude::*;
use prost_reflect::prost::Message;
use prost_reflect::{DynamicMessage, FileDescriptor, MessageDescriptor, SerializeOptions};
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

/// Compiles the first of some proto3 files, each given by its name and what follows its `syntax`.
fn compile(files: &[(&str, &str)]) -> Result<FileDescriptor, String> {
    let text =
        |name: &str| files.iter().find(|file| file.0 == name).map(|file| format!("syntax = 'proto3'; {}", file.1));
    protobuf::compile(files[0].0, &text(files[0].0).unwrap(), text)
}

/// The fields of a file's main message, which is given as JSON.
fn fields_of(files: &[(&str, &str)], message: Value, paths: &[&str]) -> Value {
    let kind = protobuf::main_message(&compile(files).unwrap()).unwrap();
    let bytes = DynamicMessage::deserialize(kind.clone(), message).unwrap().encode_to_vec();
    json!(read(Syntax::Protobuf(kind), paths, &bytes).unwrap())
}

#[test]
fn each_kind_of_decimal_is_a_number_even_in_a_map() {
    let text = r#"import "confluent/type/decimal.proto"; import "google/type/decimal.proto";
        message Value {
            confluent.type.Decimal fixed = 1 [(confluent.field_meta) = { params: [{ key: "scale", value: "2" }] }];
            VariableScaleDecimal free = 2;
            google.type.Decimal text = 3;
            map<string, google.type.Decimal> prices = 4;
            map<string, Value> parts = 5;
            message VariableScaleDecimal { int32 scale = 1; bytes value = 2; }
        }"#;
    let read = |message, paths: &[&str]| fields_of(&[("a.proto", text)], message, paths);
    let free = json!({"scale": 3, "value": "z8c="});
    let message = json!({"fixed": {"value": "AQA=", "scale": 2}, "free": free, "text": {"value": "+.25E1"},
        "prices": {"eur": {"value": "9.50"}}, "parts": {"a": {"free": free}}});
    let paths = ["fixed", "free", "free.scale", "text", "prices.eur", "prices.usd", "parts.a.free"];
    assert_eq!(read(message, &paths), json!([2.56, -12.345, 3, 2.5, 9.5, null, -12.345]));
    assert_eq!(read(json!({"free": {}, "text": {}}), &["fixed", "free", "text"]), json!([null, 0, 0]));
    assert_eq!(read(json!({"text": {"value": "n/a"}}), &["text"]), json!(["n/a"]));
}

#[test]
fn options_need_no_import_and_those_that_shape_the_data_still_hold() {
    let text = r#"option (confluent.file_meta) = { doc: "a" };
        message Value {
            option (confluent.message_meta) = { params: [{ key: "connect.name", value: "Value" }] };
            repeated LabelsEntry labels = 1 [(buf.validate.field).required = true];
            oneof one { option (own) = 1; Kind kind = 2; }
            message LabelsEntry { option map_entry = true; string key = 1; string value = 2; }
            enum Kind { option allow_alias = true; option (confluent.enum_meta).doc = "a"; A = 0; Z = 0 [(own) = 1]; B = 1; }
        }"#;
    let message = json!({"labels": {"a": "b"}, "kind": "B"});
    assert_eq!(fields_of(&[("a.proto", text)], message, &["labels.a", "kind"]), json!(["b", "B"]));
}

#[test]
fn public_imports_are_followed_to_any_depth_and_a_bad_import_is_named() {
    let files = [
        ("wrapper.proto", "import public 'a.proto';"),
        ("a.proto", "import 'b.proto'; message A { D d = 1; }"),
        ("b.proto", "import public 'c.proto';"),
        ("c.proto", "import public 'd.proto';"),
        ("d.proto", "message D { int32 n = 1; }"),
    ];
    assert_eq!(fields_of(&files, json!({"d": {"n": 7}}), &["d.n"]), json!([7]));
    assert_eq!(protobuf::message_at(&compile(&files).unwrap(), &[]).unwrap().name(), "A");
    for (last, said) in [
        ("import 'e.proto';", "d.proto: import 'e.proto' not found"),
        ("import public 'b.proto';", "cycle"),
        ("\nmessage D { E e = 1; }", "d.proto:2:"),
    ] {
        let error = compile(&[&files[..4], &[("d.proto", last)]].concat()).unwrap_err();
        assert!(error.contains(said), "{error}");
    }
}

#[test]
fn every_file_that_confluent_builds_in_is_built_in() {
    let google = "calendar_period:CalendarPeriod color:Color date:Date datetime:DateTime dayofweek:DayOfWeek decimal:Decimal \
        expr:Expr fraction:Fraction interval:Interval latlng:LatLng localized_text:LocalizedText money:Money month:Month \
        phone_number:PhoneNumber postal_address:PostalAddress quaternion:Quaternion timeofday:TimeOfDay";
    let well_known = "any:Any api:Api descriptor:FileOptions duration:Duration empty:Empty field_mask:FieldMask \
        source_context:SourceContext struct:Struct timestamp:Timestamp type:Type wrappers:BoolValue";
    for (folder, package, files) in [
        ("google/type", "google.type", google),
        ("google/protobuf", "google.protobuf", well_known),
        ("confluent", "confluent", "meta:Meta"),
        ("confluent/type", "confluent.type", "decimal:Decimal variant:Variant"),
        ("confluent/types", "confluent.type", "decimal:Decimal"),
    ] {
        for (file, name) in files.split(' ').map(|pair| pair.split_once(':').unwrap()) {
            let text = format!("import '{folder}/{file}.proto'; message A {{ {package}.{name} a = 1; }}");
            assert_eq!(compile(&[("a.proto", &text)]).err(), None);
        }
    }
}

#[test]
fn message_indexes_count_as_javas_serializer_does_and_then_as_pythons() {
    let names = |file: &FileDescriptor| {
        json!([0, 1, 2, 3].map(|index| protobuf::message_at(file, &[0, index]).map(|it| it.name().to_owned())))
    };
    let outer = |map: &str| compile(&[("a.proto", &format!("message O {{ {map} message A {{}} message B {{}} }}"))]);
    let short = outer("map<string, int32> m = 1;").unwrap();
    assert_eq!(names(&short), json!(["A", "B", "B", null]));

    // As Confluent's registry writes out a descriptor, and as others hand it back.
    let long = "repeated MEntry m = 1; message MEntry { option map_entry = true; string key = 1; int32 value = 2; }";
    assert_eq!(names(&outer(long).unwrap()), json!(["A", "A", "B", null]));
    let mut descriptor = short.file_descriptor_proto().clone();
    descriptor.source_code_info = None;
    let encoded = BASE64_STANDARD.encode(descriptor.encode_to_vec());
    assert_eq!(names(&protobuf::compile("1.proto", &encoded, |_| None).unwrap()), json!(["A", "A", "B", null]));
}

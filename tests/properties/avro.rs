//! The Avro decoder, on random schemas and on what apache-avro writes with them.

use std::sync::Arc;

use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::types::Value as Avro;
use apache_avro::writer::datum::GenericDatumWriter;
use apache_avro::{Codec, Decimal, Schema};
use dslash::format::avro::{self, Container};
use dslash::format::{Syntax, TimeFormat, Value};
use dslash::ledger::Reason;
use proptest::prelude::*;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use serde_json::{Value as Json, json};

use crate::fields::{at, read};

const PATHS: [&str; 6] = ["a", "b", "b.a", "b.b.c", "c.a", "c.b"];

struct Maker {
    random: Xoshiro256PlusPlus,
    names: usize,
}

impl Maker {
    fn named(&mut self, mut schema: Json) -> Json {
        self.names += 1;
        schema["name"] = format!("n{}.T{}", self.names % 2, self.names).into();
        schema
    }

    fn record(&mut self, depth: u32) -> Json {
        let names = ["x", "a", "y", "b", "c"].map(|name| self.random.random_bool(0.7).then_some(name));
        let fields: Vec<_> =
            names.iter().flatten().map(|name| json!({"name": name, "type": self.schema(depth)})).collect();
        self.named(json!({"type": "record", "fields": fields}))
    }

    fn schema(&mut self, depth: u32) -> Json {
        match self.random.random_range(0..if depth < 3 { 22 } else { 12 }) {
            plain @ 0..7 => ["null", "boolean", "int", "long", "float", "double", "string"][plain].into(),
            7 => self.named(json!({"type": "enum", "symbols": ["P", "Q", "R"]})),
            8 => self.named(json!({"type": "fixed", "size": 3})),
            9 => json!({"type": "bytes", "logicalType": "decimal", "precision": 18, "scale": 2}),
            10 => json!({"type": "long", "logicalType": "timestamp-micros"}),
            11 => "bytes".into(),
            12 => json!({"type": "array", "items": self.schema(depth + 1)}),
            13..15 => json!({"type": "map", "values": self.schema(depth + 1)}),
            15..18 => json!([self.record(depth + 1), "null", "string", self.record(depth + 1), "long"]),
            _ => self.record(depth + 1),
        }
    }

    /// A value, and the same as plain JSON.
    fn value(&mut self, schema: &Schema) -> (Avro, Json) {
        let long = self.random.random::<i64>() >> self.random.random_range(0..64);
        let (odd, count) = (f64::from(long as i16 | 1), self.random.random_range(0..4));
        let text: String = (0..count * 3).map(|_| ['a', '"', 'é', '\n', ' '][self.random.random_range(0..5)]).collect();
        match schema {
            Schema::Null => (Avro::Null, Json::Null),
            Schema::Boolean => (Avro::Boolean(long > 0), json!(long > 0)),
            Schema::Int => (Avro::Int(long as i32), json!(long as i32)),
            Schema::Long => (Avro::Long(long), json!(long)),
            Schema::TimestampMicros => (Avro::TimestampMicros(long), json!(long)),
            Schema::Float => (Avro::Float((odd / 10.0) as f32), json!(odd / 10.0)),
            Schema::Double => (Avro::Double(odd / 8.0), json!(odd / 8.0)),
            Schema::String => (Avro::String(text.clone()), json!(text)),
            Schema::Bytes => (Avro::Bytes(text.clone().into()), json!(text)),
            Schema::Fixed(_) => (Avro::Fixed(3, vec![0xff, 0, 1]), json!("/wAB")),
            Schema::Decimal(_) => {
                (Avro::Decimal(Decimal::new((odd as i32).to_be_bytes()).unwrap()), json!(odd / 100.0))
            }
            Schema::Enum(it) => {
                (Avro::Enum(count % 3, it.symbols[count as usize % 3].clone()), json!(it.symbols[count as usize % 3]))
            }
            Schema::Array(it) => {
                let (avro, json): (_, Vec<_>) = (0..count).map(|_| self.value(&it.items)).unzip();
                (Avro::Array(avro), json.into())
            }
            Schema::Map(it) => {
                let (avro, json) =
                    self.members(["b", "a", "c"].into_iter().take(count as usize).map(|name| (name, &*it.types)));
                (Avro::Map(avro.into_iter().collect()), json)
            }
            Schema::Record(it) => {
                let (avro, json) = self.members(it.fields.iter().map(|field| (field.name.as_str(), &field.schema)));
                (Avro::Record(avro), json)
            }
            Schema::Union(it) => {
                let index = self.random.random_range(0..it.variants().len());
                let (avro, json) = self.value(&it.variants()[index]);
                (Avro::Union(index as u32, avro.into()), json)
            }
            other => unreachable!("{other:?} is never made"),
        }
    }

    fn members<'s>(&mut self, members: impl Iterator<Item = (&'s str, &'s Schema)>) -> (Vec<(String, Avro)>, Json) {
        let member = |(name, schema): (&str, &Schema)| {
            let (avro, json) = self.value(schema);
            ((name.to_owned(), avro), (name.to_owned(), json))
        };
        let (avro, json): (_, serde_json::Map<_, _>) = members.map(member).unzip();
        (avro, json.into())
    }
}

fn ours(schema: &str) -> Syntax {
    Syntax::Avro(Arc::new(avro::Schema::parse(schema, []).unwrap()))
}

fn make(seed: u64) -> (Maker, Syntax, Schema) {
    let mut maker = Maker { random: Xoshiro256PlusPlus::seed_from_u64(seed), names: 0 };
    let text = maker.record(0).to_string();
    (maker, ours(&text), Schema::parse_str(&text).unwrap())
}

fn write(schema: &Schema, value: Avro) -> Vec<u8> {
    GenericDatumWriter::builder(schema).build().unwrap().write_value_to_vec(value).unwrap()
}

proptest! {
    #![proptest_config(crate::seeded(500))]

    #[test]
    fn fields_are_those_that_apache_avro_wrote(seed: u64) {
        let (mut maker, syntax, schema) = make(seed);
        let (value, plain) = maker.value(&schema);
        let bytes = write(&schema, value);
        prop_assume!(!bytes.is_empty());
        prop_assert_eq!(read(syntax.clone(), &PATHS, &bytes), Ok(at(&plain, &PATHS)));
        for (path, found) in PATHS.iter().zip(at(&plain, &PATHS)) {
            prop_assert!(found.is_null() || syntax.allows(&path.split('.').map(String::from).collect::<Vec<_>>()));
        }
        prop_assert!(read(syntax.clone(), &["z"], &[&bytes[..], &[0]].concat()).is_err());
        prop_assert!((1..bytes.len()).all(|cut| read(syntax.clone(), &["z"], &bytes[..cut]).is_err()));
    }

    #[test]
    fn damage_that_apache_avro_can_read_is_read(seed: u64, place: prop::sample::Index, byte in 0..16_u8) {
        let (mut maker, syntax, schema) = make(seed);
        let mut bytes = write(&schema, maker.value(&schema).0);
        prop_assume!(!bytes.is_empty());
        *place.get_mut(&mut bytes) = byte;
        // Writing it again shows that the reference read all of it, and made nothing up at the end of the input.
        let theirs = GenericDatumReader::builder(&schema).build().unwrap().read_value(&mut &bytes[..]);
        let again = theirs.and_then(|value| GenericDatumWriter::builder(&schema).build()?.write_value_to_vec(value));
        let ours = read(syntax, &PATHS, &bytes);
        prop_assert!(ours.is_ok() || again.ok().is_none_or(|again| again != bytes), "{:?}", ours);
    }

    #[test]
    fn a_container_gives_back_its_records(seed: u64, codec in "null|deflate|snappy|zstandard") {
        let (mut maker, _, schema) = make(seed);
        let mut writer = apache_avro::Writer::with_codec(&schema, Vec::new(), codec.parse::<Codec>().unwrap()).unwrap();
        let records: Vec<_> = (0..5).map(|_| maker.value(&schema)).collect();
        prop_assume!(!write(&schema, records[0].0.clone()).is_empty());
        for (index, (value, _)) in records.iter().enumerate() {
            writer.append_value_ref(value).unwrap();
            (index == 1).then(|| writer.flush().unwrap());
        }
        let file = writer.into_inner().unwrap();
        let mut container = Container::open(&file[..]).unwrap();
        for (_, plain) in &records {
            let bytes = container.next_record().unwrap().unwrap();
            prop_assert_eq!(read(Syntax::Avro(container.schema.clone()), &PATHS, &bytes), Ok(at(plain, &PATHS)));
        }
        prop_assert!(container.next_record().unwrap().is_none());
        let mut cut = Container::open(&file[..file.len() - 1]).unwrap();
        prop_assert!((0..5).any(|_| cut.next_record().is_err()));
    }
}

fn field(kind: &str, bytes: &[u8]) -> Result<Json, Reason> {
    let schema = format!(r#"{{"type":"record","name":"R","fields":[{{"name":"a","type":{kind},"default":[]}}]}}"#);
    read(ours(&schema), &["a"], bytes).map(|mut fields| fields.remove(0)).map_err(|rejection| rejection.reason)
}

#[test]
fn logical_types_are_plain_values() {
    let fixed =
        |logical: &str| format!(r#"{{"type":"fixed","name":"F","size":16,"logicalType":"{logical}","scale":1}}"#);
    assert_eq!(field(r#"{"type":"int","logicalType":"date"}"#, b"\x8e\xb5\x02"), Ok(json!("2024-03-01")));
    assert_eq!(field(&fixed("uuid"), &[0xab; 16]), Ok(json!("abababab-abab-abab-abab-abababababab")));
    assert_eq!(field(&fixed("decimal"), &[0xff; 16]), Ok(json!(-0.1)));
    assert_eq!(field(r#"{"type":"bytes","logicalType":"big-decimal"}"#, b"\x06\x02\x7b\x04"), Ok(json!(1.23)));
    assert_eq!(field(r#"{"type":"long","logicalType":"unheard-of"}"#, b"\x03"), Ok(json!(-2)));
    assert_eq!(field(r#""double""#, &f64::NAN.to_le_bytes()), Ok(json!("NaN")));
    // A small one would pass for seconds, if its size had to tell.
    assert_eq!(
        [1_000_000, 1_000, 1].map(|unit| TimeFormat::Auto.read(&Value::Time(-2_000, unit))),
        [-2_000, -2, -1].map(Some)
    );
}

#[test]
fn the_decimals_of_connect_and_debezium_are_numbers() {
    let connect =
        |more: &str| format!(r#"{{"type":"bytes","connect.name":"org.apache.kafka.connect.data.Decimal",{more}}}"#);
    assert_eq!(field(&connect(r#""connect.parameters":{"scale":"2"}"#), b"\x04\xfe\x0b"), Ok(json!(-5.01)));
    assert_eq!(field(&connect(r#""scale":-2"#), b"\x02\x31"), Ok(json!(4_900)));

    let debezium = r#"{"type":"record","name":"VariableScaleDecimal","namespace":"io.debezium.data",
        "fields":[{"name":"scale","type":"int"},{"name":"value","type":"bytes"}]}"#;
    assert_eq!(field(&format!(r#"["null",{debezium}]"#), b"\x02\x06\x04\x30\x39"), Ok(json!(12.345)));
    assert_eq!(field(&format!(r#"{{"type":"array","items":{debezium}}}"#), b"\x02\x02\x02\xf1\0"), Ok(json!([-1.5])));
    assert_eq!(field(&debezium.replace("bytes", "string"), b"\x02\x02a"), Ok(json!({"scale": 1, "value": "a"})));
}

#[test]
fn a_few_bytes_cannot_cost_much() {
    let huge = b"\xfe\xff\xff\xff\xff\xff\xff\xff\x7f";
    assert_eq!(field(r#"{"type":"array","items":"null"}"#, huge), Err(Reason::TooLarge));
    assert_eq!(field(r#""string""#, huge), Err(Reason::Malformed));
    assert_eq!(field(r#"["null","R"]"#, &[2; 600]), Err(Reason::TooLarge));
    assert_eq!(field(r#""R""#, &[0]), Err(Reason::TooLarge));
    assert_eq!(field(r#"{"type":"array","items":"int"}"#, b"\x03\x04\x02\x04\0"), Ok(json!([1, 2])));
}

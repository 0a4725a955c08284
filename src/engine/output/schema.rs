//! The Avro schemas of rows and of the ledger. Those of a job in SQL are made from its queries.

use serde_json::{Value, json};

use crate::expr::{Decimal, Type};
use crate::job::pipeline::{Column, Pipeline, Query, Says, Shape};

pub const ROW_SCHEMA: &str = include_str!("../../../schemas/row.avsc");
pub const LEDGER_SCHEMA: &str = include_str!("../../../schemas/ledger.avsc");

fn parsed(schema: &str) -> Value {
    serde_json::from_str(schema).expect("the schema is JSON")
}

fn nullable(name: &str, types: &[Value]) -> Value {
    json!({ "name": name, "type": ([&[json!("null")], types].concat()), "default": null })
}

/// Adds `query` at the end, with a default. A registry takes that as the next version of the schema.
fn with_query(schema: Value) -> Value {
    with_field(schema, nullable("query", &[json!("string")]))
}

fn with_field(mut schema: Value, field: Value) -> Value {
    schema["fields"].as_array_mut().expect("it is a record").push(field);
    schema
}

/// The text of a schema. One that has not grown keeps that of its file.
fn text(schema: &Value, file: &str) -> String {
    if *schema == parsed(file) { file.into() } else { schema.to_string() }
}

pub fn of_ledger(pipeline: &Pipeline) -> String {
    let schema = if pipeline.is_sql() { with_query(parsed(LEDGER_SCHEMA)) } else { parsed(LEDGER_SCHEMA) };
    let keeping = [("scanned", "boolean"), ("kept", "long"), ("unscanned", "long")];
    let keeping = keeping.iter().filter(|_| pipeline.keep.is_some()).map(|(name, only)| nullable(name, &[json!(only)]));
    text(&keeping.fold(schema, with_field), LEDGER_SCHEMA)
}

/// The fields that only some jobs have come last, so that a reader which does not know them can stop before.
pub fn of_rows(query: &Query) -> String {
    let map = |name, values| json!({ "name": name, "type": { "type": "map", "values": values }, "default": {} });
    let Says { open, unscanned, doubts } = query.says;
    let fields = [
        (open, json!({ "name": "open", "type": "boolean", "default": false })),
        (unscanned, json!({ "name": "unscanned", "type": "long", "default": 0 })),
        (doubts, map("bounds", json!("string"))),
        (doubts && query.name.is_none(), map("real_intervals", json!({ "type": "array", "items": "double" }))),
    ];
    text(&fields.into_iter().filter_map(|(has, field)| has.then_some(field)).fold(usual(query), with_field), ROW_SCHEMA)
}

fn usual(query: &Query) -> Value {
    let mut nested = parsed(ROW_SCHEMA);
    let fields: Vec<Value> = match (&query.aggregate, query.shape) {
        (None, _) => query.columns.iter().map(field).collect(),
        (_, Shape::Flat) => flat_fields(query, nested["fields"].as_array().expect("it is a record")),
        _ if query.name.is_none() => return nested,
        _ => {
            let values = nested.pointer_mut("/fields/3/type/values").and_then(Value::as_array_mut);
            values.expect("the values are a map of a union").push(json!("boolean"));
            nested["fields"][4]["type"]["values"]["items"] = json!(["long", "double"]);
            return with_query(nested);
        }
    };
    let name = query.label().replace(['.', '-'], "_");
    json!({ "type": "record", "name": format!("Row_{name}"), "namespace": "dslash", "fields": fields })
}

/// The columns take the place of a nested row's `key`, `values` and `intervals`.
fn flat_fields(query: &Query, nested: &[Value]) -> Vec<Value> {
    let columns = || query.columns.iter().filter(|column| !column.is_window_field());
    let doubts = columns().flat_map(|column| {
        let types = if column.has_interval() { vec![json!("long"), json!("double")] } else { vec![json!("string")] };
        column.flat_doubts().map(move |name| nullable(&name, &types))
    });
    let is_of_top_or_overflow =
        |field: &Value| ["rank", "overflow", "shard", "shards"].iter().any(|it| field["name"] == *it);
    let rest = nested[5..].iter().filter(|field| query.name.is_none() || !is_of_top_or_overflow(field)).cloned();
    let name = query.name.as_ref().map(|_| nullable("query", &[json!("string")]));
    nested[..2].iter().cloned().chain(columns().map(field)).chain(doubts).chain(rest).chain(name).collect()
}

fn field(column: &Column) -> Value {
    let only = match column.type_of {
        Type::Any => return nullable(&column.name, &["long", "double", "string", "boolean"].map(Value::from)),
        Type::Bool => json!("boolean"),
        Type::Integer => json!("long"),
        Type::Float => json!("double"),
        Type::Decimal(scale) => {
            json!({ "type": "bytes", "logicalType": "decimal", "precision": Decimal::DIGITS, "scale": scale })
        }
        Type::Text | Type::Interval | Type::Json => json!("string"),
        Type::Time => json!({ "type": "long", "logicalType": "timestamp-micros" }),
        Type::Date => json!({ "type": "int", "logicalType": "date" }),
    };
    nullable(&column.name, &[only])
}

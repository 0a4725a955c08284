//! A writer's schema, as a graph of types.
//!
//! It is read for the layout of the data alone. Registries hold schemas whose defaults or names a strict library
//! refuses, and the records that they wrote must count all the same.

use std::collections::HashMap;

use serde_json::Value as Json;

use crate::record::{Path, field};

/// Kafka Connect's names for types, which its converters put in `connect.name`.
const CONNECT_DECIMAL: &str = "org.apache.kafka.connect.data.Decimal";
const DEBEZIUM_DECIMAL: &str = "io.debezium.data.VariableScaleDecimal";

/// An index into a schema's types.
pub type Id = usize;

#[derive(Debug)]
pub enum Type {
    Null,
    Boolean,
    /// `int` too.
    Long,
    Date,
    /// In units of this many nanoseconds.
    Timestamp(u32),
    Float,
    Double,
    String,
    /// Of this size, if it is `fixed`.
    Bytes(Option<usize>, Meaning),
    Enum(Vec<String>),
    Array(Id),
    Map(Id),
    Union(Vec<Id>),
    Record {
        fields: Vec<(String, Id)>,
        /// Debezium's, for a column with no fixed scale. Its fields are the scale and the digits.
        is_decimal: bool,
    },
}

#[derive(Clone, Copy, Debug)]
pub enum Meaning {
    Plain,
    Decimal { scale: i64 },
    BigDecimal,
    Uuid,
}

#[derive(Debug, Default)]
pub struct Schema {
    pub(super) types: Vec<Type>,
    pub(super) root: Id,
    names: HashMap<String, Id>,
}

impl Schema {
    /// Each of the `references` may use the types of those before it.
    pub fn parse<'t>(text: &'t str, references: impl IntoIterator<Item = &'t str>) -> Result<Self, String> {
        let mut schema = Self::default();
        for text in references.into_iter().chain([text]) {
            // This also bounds the recursion below: serde_json stops at a depth of 128.
            let json = serde_json::from_str(text).map_err(|error| format!("it is not JSON: {error}"))?;
            schema.root = schema.read(&json, "")?;
        }
        Ok(schema)
    }

    fn add(&mut self, kind: Type) -> Id {
        self.types.push(kind);
        self.types.len() - 1
    }

    fn read(&mut self, json: &Json, space: &str) -> Result<Id, String> {
        if let Json::Array(branches) = json {
            let branches: Vec<Id> = branches.iter().map(|branch| self.read(branch, space)).collect::<Result<_, _>>()?;
            if branches.iter().any(|&branch| matches!(self.types[branch], Type::Union(_))) {
                return Err("a union holds another union".into());
            }
            return Ok(self.add(Type::Union(branches)));
        }
        let name = match (json, &json["type"]) {
            (Json::String(name), _) | (_, Json::String(name)) => name.as_str(),
            (_, Json::Null) => return Err("a type is missing".into()),
            (_, inner) => return self.read(inner, space),
        };
        let logical = json["logicalType"].as_str().unwrap_or_default();
        let kind = match (name, logical.trim_start_matches("local-")) {
            ("null", _) => Type::Null,
            ("boolean", _) => Type::Boolean,
            ("int", "date") => Type::Date,
            ("long", "timestamp-millis") => Type::Timestamp(1_000_000),
            ("long", "timestamp-micros") => Type::Timestamp(1_000),
            ("long", "timestamp-nanos") => Type::Timestamp(1),
            ("int" | "long", _) => Type::Long,
            ("float", _) => Type::Float,
            ("double", _) => Type::Double,
            ("string", _) => Type::String,
            ("bytes", _) => Type::Bytes(None, meaning(json)),
            ("array", _) if json.is_object() => Type::Array(self.read(&json["items"], space)?),
            ("map", _) if json.is_object() => Type::Map(self.read(&json["values"], space)?),
            ("record" | "error" | "enum" | "fixed", _) if json.is_object() => return self.define(name, json, space),
            _ => {
                let known = self.names.get(&format!("{space}.{name}")).or(self.names.get(name.trim_start_matches('.')));
                return known.copied().ok_or_else(|| format!("the type `{name}` is not defined"));
            }
        };
        Ok(self.add(kind))
    }

    fn define(&mut self, kind: &str, json: &Json, space: &str) -> Result<Id, String> {
        let name = json["name"].as_str().ok_or_else(|| format!("a {kind} has no name"))?;
        let (space, name) = name.rsplit_once('.').unwrap_or((json["namespace"].as_str().unwrap_or(space), name));
        // It is named before it is read, since its fields may refer to it.
        let id = self.add(Type::Null);
        self.names.insert(if space.is_empty() { name.into() } else { format!("{space}.{name}") }, id);
        let lacks = |what: &str| format!("the {kind} `{name}` lacks {what}");
        self.types[id] = match kind {
            "enum" => Type::Enum(serde_json::from_value(json["symbols"].clone()).map_err(|_| lacks("its symbols"))?),
            "fixed" => Type::Bytes(Some(json["size"].as_u64().ok_or_else(|| lacks("a size"))? as usize), meaning(json)),
            _ => {
                let field = |field: &Json| {
                    let name = field["name"].as_str().ok_or_else(|| lacks("the name of a field"))?;
                    Ok((name.to_owned(), self.read(&field["type"], space)?))
                };
                let fields = json["fields"].as_array().ok_or_else(|| lacks("its fields"))?;
                let fields: Vec<_> = fields.iter().map(field).collect::<Result<_, String>>()?;
                let is_named = name == "VariableScaleDecimal" || json["connect.name"] == DEBEZIUM_DECIMAL;
                let types = fields.iter().map(|(name, id)| (name.as_str(), &self.types[*id]));
                let is_decimal = is_named
                    && matches!(
                        Vec::from_iter(types)[..],
                        [("scale", Type::Long), ("value", Type::Bytes(None, Meaning::Plain))]
                    );
                Type::Record { fields, is_decimal }
            }
        };
        Ok(id)
    }

    /// What a value of a type can be, with a union resolved.
    fn shapes<'s>(&'s self, id: &'s Id) -> impl Iterator<Item = &'s Type> {
        let branches = if let Type::Union(branches) = &self.types[*id] { branches } else { std::slice::from_ref(id) };
        branches.iter().map(|&branch| &self.types[branch])
    }

    fn fields<'s>(&'s self, id: &'s Id) -> impl Iterator<Item = &'s (String, Id)> {
        self.shapes(id).flat_map(|shape| if let Type::Record { fields, .. } = shape { &fields[..] } else { &[] })
    }

    /// Whether a record of this schema can have the field.
    pub fn has(&self, path: &[String]) -> bool {
        let step = |ids: Vec<Id>, name: &String| {
            let fields =
                ids.iter().flat_map(|id| self.fields(id)).filter(|field| field.0 == *name).map(|field| field.1);
            let shapes = ids.iter().flat_map(|id| self.shapes(id));
            let values = shapes.filter_map(|shape| if let Type::Map(values) = shape { Some(*values) } else { None });
            Vec::from_iter(fields.chain(values).collect::<std::collections::BTreeSet<_>>())
        };
        !path.iter().fold(vec![self.root], step).is_empty()
    }

    pub fn paths(&self) -> Vec<Path> {
        field::paths(self.root, |id| self.fields(&id).cloned().collect())
    }
}

fn meaning(json: &Json) -> Meaning {
    // Connect writes its parameters as strings.
    let integer = |json: &Json| json.as_i64().or_else(|| json.as_str()?.parse().ok());
    let scale = integer(&json["scale"]).or(integer(&json["connect.parameters"]["scale"])).unwrap_or(0);
    match json["logicalType"].as_str() {
        Some("decimal") => Meaning::Decimal { scale },
        Some("big-decimal") => Meaning::BigDecimal,
        Some("uuid") => Meaning::Uuid,
        _ if json["connect.name"] == CONNECT_DECIMAL => Meaning::Decimal { scale },
        _ => Meaning::Plain,
    }
}

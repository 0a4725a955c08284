//! What a job says of its records' values: the format, and the pattern or schema that it needs.

use std::sync::Arc;

use prost_reflect::MessageDescriptor;
use regex::Regex;

use super::survey::advice;
use super::{Field, Path, access_log, avro, protobuf, spell};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Json,
    AccessLog,
    Text,
    Avro,
    Protobuf,
}

impl Format {
    pub const NAMES: [(&str, Self); 5] = [
        ("json", Self::Json),
        ("access-log", Self::AccessLog),
        ("text", Self::Text),
        ("avro", Self::Avro),
        ("protobuf", Self::Protobuf),
    ];

    pub fn is_binary(self) -> bool {
        matches!(self, Self::Avro | Self::Protobuf)
    }
}

#[derive(Clone, Debug)]
pub enum Syntax {
    Json,
    AccessLog,
    Text(Regex),
    Avro(Arc<avro::Schema>),
    Protobuf(MessageDescriptor),
    /// Each value begins with the id of its schema in a registry. JSON may also come without.
    Framed(Format),
}

impl Syntax {
    pub fn format(&self) -> Format {
        match self {
            Syntax::Json => Format::Json,
            Syntax::AccessLog => Format::AccessLog,
            Syntax::Text(_) => Format::Text,
            Syntax::Avro(_) => Format::Avro,
            Syntax::Protobuf(_) => Format::Protobuf,
            Syntax::Framed(format) => *format,
        }
    }

    /// Whether its fields are known without a record.
    pub(crate) fn has_schema(&self) -> bool {
        !matches!(self, Syntax::Json | Syntax::Framed(_))
    }

    /// Refuses a field that no record can have, and names the nearest that one can.
    pub(crate) fn check(&self, field: &Field) -> Result<(), String> {
        let Field::Path(path) = field else { return Ok(()) };
        let what = match self {
            _ if path.is_empty() || self.allows(path) => return Ok(()),
            Syntax::Text(_) => "the pattern".into(),
            Syntax::Avro(_) => "the schema".into(),
            Syntax::Protobuf(message) => format!("the message `{}`, which `input.message` chooses,", message.name()),
            _ => "this format".into(),
        };
        Err(format!("{what} has no field `{}`{}", spell(path), advice(path, &self.paths())))
    }

    /// Whether any record can have this field.
    pub fn allows(&self, path: &[String]) -> bool {
        match self {
            Syntax::Json | Syntax::Framed(_) => true,
            Syntax::AccessLog => access_log::NAMES.iter().any(|name| path == [*name]),
            Syntax::Text(pattern) => pattern.capture_names().any(|name| name == Some(&path.join("."))),
            Syntax::Avro(schema) => schema.has(path),
            Syntax::Protobuf(message) => protobuf::has(message, path),
        }
    }

    /// The fields that are known without a record, to suggest in place of a mistake.
    pub fn paths(&self) -> Vec<Path> {
        match self {
            Syntax::Json | Syntax::Framed(_) => Vec::new(),
            Syntax::AccessLog => access_log::NAMES.iter().map(|&name| vec![name.into()]).collect(),
            Syntax::Text(pattern) => pattern.capture_names().flatten().map(|name| vec![name.into()]).collect(),
            Syntax::Avro(schema) => schema.paths(),
            Syntax::Protobuf(message) => protobuf::paths(message),
        }
    }
}

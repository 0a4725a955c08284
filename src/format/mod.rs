//! Bytes to fields. Only the fields that a job names are decoded, each into its slot, borrowed from the record.

mod access_log;
mod field;
pub mod json;
mod number;
mod timestamp;
mod value;

pub use field::{Field, Fields, Slot, unquote};
pub use number::Number;
pub use timestamp::TimeFormat;
pub use value::Value;

use crate::block::Record;
use crate::ledger::Rejection;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Json,
    AccessLog,
}

impl Format {
    pub const NAMES: [(&str, Self); 2] = [("json", Self::Json), ("access-log", Self::AccessLog)];

    /// The names of the fields, if the format fixes them.
    pub fn field_names(self) -> Option<&'static [&'static str]> {
        match self {
            Format::Json => None,
            Format::AccessLog => Some(&access_log::NAMES),
        }
    }
}

/// A value without the byte order mark and white space that editors and shippers put around it.
pub fn trim(value: &[u8]) -> &[u8] {
    value.strip_prefix("\u{feff}".as_bytes()).unwrap_or(value).trim_ascii()
}

/// Reads one job's fields from records.
#[derive(Debug)]
pub struct Decoder {
    body: Body,
    /// The fields that come from the Kafka record and not from its value.
    envelope: Vec<(Slot, Field)>,
    slots: usize,
}

#[derive(Debug)]
enum Body {
    Json(json::Wanted),
    AccessLog(access_log::Wanted),
}

impl Decoder {
    pub fn new(format: Format, fields: &Fields) -> Self {
        let body = match format {
            Format::Json => Body::Json(json::Wanted::new(fields.paths())),
            Format::AccessLog => Body::AccessLog(access_log::Wanted::new(fields.paths())),
        };
        let envelope = fields.iter().filter(|(_, field)| !matches!(field, Field::Path(_)));
        Self { body, envelope: envelope.map(|(slot, field)| (slot, field.clone())).collect(), slots: fields.count() }
    }

    /// Room for one record's fields.
    pub fn slots<'a>(&self) -> Vec<Value<'a>> {
        vec![Value::Null; self.slots]
    }

    /// Fills the slots that name parts of the record's value; `body` is that value after [`trim`].
    #[inline]
    pub fn decode<'a>(&self, body: &'a [u8], slots: &mut [Value<'a>]) -> Result<(), Rejection> {
        slots.fill(Value::Null);
        match &self.body {
            Body::Json(wanted) => wanted.decode(body, slots),
            Body::AccessLog(wanted) => wanted.decode(body, slots),
        }
    }

    /// As [`Self::decode`], but a blank value has only nulls, and a value of which no field is named may be any bytes.
    #[inline]
    pub fn decode_if_named<'a>(&self, body: &'a [u8], slots: &mut [Value<'a>]) -> Result<(), Rejection> {
        if body.is_empty() || self.envelope.len() == self.slots {
            slots.fill(Value::Null);
            return Ok(());
        }
        self.decode(body, slots)
    }

    /// Fills the slots of `@key`, `@topic`, `@partition` and `@headers`.
    #[inline]
    pub fn decode_envelope<'a>(
        &self,
        record: &'a impl Record,
        topic: &'a str,
        partition: i32,
        slots: &mut [Value<'a>],
    ) {
        for (slot, field) in &self.envelope {
            slots[*slot] = match field {
                Field::Key => record.key().map_or(Value::Null, Value::Text),
                Field::Topic => Value::Text(topic.as_bytes()),
                Field::Partition => Value::Integer(partition.into()),
                Field::Header(name) => record.header(name).map_or(Value::Null, Value::Text),
                Field::Path(_) => continue,
            };
        }
    }
}

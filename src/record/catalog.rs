//! Confluent's framing, and the schemas that a registry has answered with so far.
//!
//! Decoding never waits for the registry. It notes the ids that are not here, and whoever drives it adds them.

use std::collections::HashMap;
use std::sync::{Arc, RwLock};

use prost_reflect::FileDescriptor;

use super::wire::{Cursor, Scan};
use super::{Format, Syntax, avro, protobuf};
use crate::model::ledger::{Reason, Rejection};
use crate::model::time::Millis;

pub type SchemaId = u32;

/// After this long, the registry is asked again for an id that it lacked: schemas are sometimes imported late.
const REFUSAL_LASTS: Millis = 30_000;

const MAGIC: u8 = 0;

/// A zero, and the id in four bytes.
pub const HEADER_BYTES: usize = 5;

pub fn header(id: SchemaId) -> impl Iterator<Item = u8> {
    [MAGIC].into_iter().chain(id.to_be_bytes())
}

/// Whether a value could begin with a header.
pub fn looks_framed(value: &[u8]) -> bool {
    value.len() >= HEADER_BYTES && value[0] == MAGIC
}

/// Splits a value into its frame and its data. Protobuf's frame goes on to say which of the schema's messages it is.
#[inline]
pub fn unframe(format: Format, value: &[u8]) -> Result<(&[u8], &[u8]), Rejection> {
    let malformed = |detail: std::fmt::Arguments<'_>| Err(Rejection::new(Reason::Malformed, detail));
    if let Some(first) = value.first().filter(|&&first| first != MAGIC) {
        return malformed(format_args!("the magic byte is {first:#04x} and not 0, so there is no Confluent framing"));
    }
    let Some(rest) = value.get(HEADER_BYTES..) else {
        return malformed(format_args!("{} bytes are too short for Confluent's header of {HEADER_BYTES}", value.len()));
    };
    let mut cursor = Cursor { rest };
    if format == Format::Protobuf && message_indexes(&mut cursor, drop).is_err() {
        return malformed(format_args!("Confluent's header is not followed by the indexes of a Protobuf message"));
    }
    Ok(value.split_at(value.len() - cursor.rest.len()))
}

#[inline]
fn message_indexes(cursor: &mut Cursor<'_>, mut each: impl FnMut(usize)) -> Scan<()> {
    (0..cursor.length()?.min(super::DEPTH_MAX)).try_for_each(|_| cursor.length().map(&mut each))
}

/// A schema as a registry holds it.
#[derive(Debug, Default)]
pub struct Registered {
    /// `AVRO`, `PROTOBUF` or `JSON`.
    pub kind: String,
    pub text: String,
    /// The name and text of all that it refers to, each after those that it refers to itself.
    pub references: Vec<(String, String)>,
}

#[derive(Debug)]
enum Entry {
    Avro(Arc<avro::Schema>),
    Protobuf(FileDescriptor),
    Refused { detail: String, at: Millis },
}

#[derive(Debug, Default)]
pub struct Catalog(RwLock<HashMap<SchemaId, Entry>>);

pub enum Miss {
    /// The registry must be asked.
    Unknown(SchemaId),
    Refused(Rejection),
}

impl Catalog {
    /// Adds what the registry said of each id at `wall`: the schema, or why it has none.
    pub fn learn(&self, format: Format, answers: Vec<(SchemaId, Result<Registered, String>)>, wall: Millis) {
        let entry = |(id, answer): (SchemaId, Result<Registered, String>)| {
            let compiled = answer.and_then(|schema| compile(format, id, &schema));
            (id, compiled.unwrap_or_else(|detail| Entry::Refused { detail, at: wall }))
        };
        let answers: Vec<_> = answers.into_iter().map(entry).collect();
        let mut entries = self.0.write().expect("a panic ends the process");
        entries.retain(|_, entry| !matches!(entry, Entry::Refused { at, .. } if wall - *at > 20 * REFUSAL_LASTS));
        entries.extend(answers);
    }

    /// The schema of the data that follows `frame`, which is from [`unframe`].
    pub fn syntax(&self, frame: &[u8], wall: Millis) -> Result<Syntax, Miss> {
        let mut cursor = Cursor { rest: &frame[1..] };
        let id = SchemaId::from_be_bytes(cursor.array().expect("a frame has an id"));
        let refused = |detail: &str| Miss::Refused(Rejection::new(Reason::Malformed, detail));
        match self.0.read().expect("a panic ends the process").get(&id) {
            Some(Entry::Avro(schema)) => Ok(Syntax::Avro(Arc::clone(schema))),
            Some(Entry::Protobuf(file)) => {
                let mut indexes = Vec::new();
                message_indexes(&mut cursor, |index| indexes.push(index)).expect("a frame has its indexes");
                let message = protobuf::message_at(file, &indexes).map(Syntax::Protobuf);
                message.ok_or_else(|| refused(&format!("schema {id} has no message at the indexes {indexes:?}")))
            }
            Some(Entry::Refused { detail, at }) if wall - at <= REFUSAL_LASTS => Err(refused(detail)),
            None if i32::try_from(id).is_err() => Err(refused(&format!("no registry gives a schema the id {id}"))),
            _ => Err(Miss::Unknown(id)),
        }
    }
}

fn compile(format: Format, id: SchemaId, Registered { kind, text, references }: &Registered) -> Result<Entry, String> {
    let import = |name: &str| references.iter().find(|(known, _)| known == name).map(|(_, text)| text.clone());
    let compiled = match (format, kind.as_str()) {
        (Format::Avro, "AVRO") => {
            avro::Schema::parse(text, references.iter().map(|(_, text)| text.as_str())).map(Arc::new).map(Entry::Avro)
        }
        (Format::Protobuf, "PROTOBUF") => protobuf::compile(&format!("{id}.proto"), text, import).map(Entry::Protobuf),
        _ => return Err(format!("schema {id} is {kind}, which is not the job's `input.format`")),
    };
    compiled.map_err(|cause| format!("schema {id} cannot be read: {cause}"))
}

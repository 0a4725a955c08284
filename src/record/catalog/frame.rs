//! Confluent's framing: how a record names its schema, before its data or in a Kafka header.

use std::fmt;

use apache_avro::Uuid;

use crate::model::ledger::{Reason, Rejection};
use crate::record::wire::{Cursor, Flaw, Scan};
use crate::record::{DEPTH_MAX, Format};

pub type SchemaId = u32;

/// The Kafka header that holds the frame, if the value does not.
pub const KAFKA_HEADER: &str = "__value_schema_id";

/// What a frame begins with, before an id and before a GUID.
const MAGIC: u8 = 0;
const MAGIC_OF_GUID: u8 = 1;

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
    (0..cursor.length()?.min(DEPTH_MAX)).try_for_each(|_| cursor.length().map(&mut each))
}

/// What to ask a registry for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum SchemaName {
    /// In the registry's default context.
    Id(SchemaId),
    /// Each of a registry's contexts counts its ids from 1, and the topic tells it which is meant.
    IdInTopic(SchemaId, String),
    Guid(Uuid),
}

impl SchemaName {
    /// Reads a frame from a record of `topic`, which is empty if it is not known. A Protobuf message's indexes follow.
    pub(super) fn read(frame: &[u8], topic: &str) -> Scan<(Self, Vec<usize>)> {
        let (mut cursor, mut indexes) = (Cursor { rest: frame }, Vec::new());
        let name = match cursor.array()? {
            [MAGIC] if topic.is_empty() => Self::Id(SchemaId::from_be_bytes(cursor.array()?)),
            [MAGIC] => Self::IdInTopic(SchemaId::from_be_bytes(cursor.array()?), topic.into()),
            [MAGIC_OF_GUID] => Self::Guid(Uuid::from_bytes(cursor.array()?)),
            _ => return Err(Flaw::Invalid("an unknown magic byte")),
        };
        if !cursor.rest.is_empty() {
            message_indexes(&mut cursor, |index| indexes.push(index))?;
        }
        Ok((name, indexes))
    }

    /// The number that stands for it between the workers and the registry's client. A GUID's is no registry's id,
    /// and names may share one.
    pub(super) fn id(&self) -> SchemaId {
        match self {
            Self::Id(id) | Self::IdInTopic(id, _) => *id,
            Self::Guid(guid) => guid.as_u128() as SchemaId | 1 << 31,
        }
    }
}

impl fmt::Display for SchemaName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Id(id) | Self::IdInTopic(id, _) => id.fmt(f),
            Self::Guid(guid) => guid.fmt(f),
        }
    }
}

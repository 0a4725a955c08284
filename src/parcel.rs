//! Parcels: what the map stage tells the merge stage. One version byte, then Avro by `schemas/parcel.avsc`.

use std::sync::LazyLock;

use apache_avro::Schema;
use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::writer::datum::GenericDatumWriter;
use serde::{Deserialize, Serialize};

use crate::block::{Offset, Source};
use crate::plan::Fingerprint;
use crate::time::Millis;

pub const VERSION: u8 = 1;

static SCHEMA: LazyLock<Schema> =
    LazyLock::new(|| Schema::parse_str(include_str!("../schemas/parcel.avsc")).expect("the schema is valid"));

static WRITER: LazyLock<GenericDatumWriter<'static>> =
    LazyLock::new(|| GenericDatumWriter::builder(&SCHEMA).build().expect("the schema has no references"));

static READER: LazyLock<GenericDatumReader<'static>> =
    LazyLock::new(|| GenericDatumReader::builder(&SCHEMA).build().expect("the schema has no references"));

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Parcel {
    pub fingerprint: Fingerprint,
    pub partitions: Vec<i32>,
    pub panes: Vec<Pane>,
    pub unread: Vec<Unread>,
    pub progress: Vec<Progress>,
}

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pane {
    pub start: Millis,
    /// A key that was split among reducers comes once from each.
    pub rows: Vec<Row>,
}

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Row {
    pub key: String,
    pub seen: i64,
}

/// Offsets that are missing from the windows that end after `after` and start before `before`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unread {
    pub offsets: i64,
    pub after: Millis,
    pub before: Millis,
}

/// A source has settled `from..to`, and now makes `promise`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    pub topic: i32,
    pub partition: i32,
    pub from: Offset,
    pub to: Offset,
    pub promise: Millis,
}

impl Progress {
    pub fn source(&self) -> Source {
        Source { topic: self.topic as usize, partition: self.partition }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    #[error("format version {0}")]
    Version(u8),
    #[error("it is empty")]
    Empty,
    #[error(transparent)]
    Avro(#[from] apache_avro::Error),
}

impl Parcel {
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = vec![VERSION];
        WRITER.write_ser(&mut bytes, self).expect("a parcel fits its schema");
        bytes
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        match bytes.split_first() {
            Some((&VERSION, mut avro)) => Ok(READER.read_deser(&mut avro)?),
            Some((&version, _)) => Err(DecodeError::Version(version)),
            None => Err(DecodeError::Empty),
        }
    }
}

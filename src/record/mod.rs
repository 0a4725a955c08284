//! Bytes to fields. Only the fields that a job names are decoded, each into its slot, borrowed from the record.

mod access_log;
pub mod avro;
pub mod batch;
pub mod canonical;
pub mod catalog;
mod decoder;
mod envelope;
mod field;
mod framed;
pub mod json;
mod layout;
mod number;
mod plain;
pub mod protobuf;
pub mod survey;
mod syntax;
mod text;
mod time;
mod unpack;
mod value;
mod wanted;
pub mod wire;

pub use decoder::{Decoder, RecordReader};
pub use field::{Field, Fields, Path, Slot, spell, unquote};
pub use number::Number;
pub use syntax::{Format, Syntax};
pub use time::{Setting as TimeSetting, TimeFormat};
pub use unpack::{Sink, Unpack, unpack};
pub use value::Value;

/// The longest value that is decoded.
pub const RECORD_BYTES_MAX: usize = 64 << 20;

/// Bounds the recursion of every decoder.
pub const DEPTH_MAX: usize = 512;

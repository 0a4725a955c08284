//! Reading fields as a row's key would show them. The fuzz targets use this too.

use dslash::aggregate::key;
use dslash::block::Line;
use dslash::format::{Decoder, Field, Fields, RecordReader, Syntax};
use dslash::ledger::Rejection;
use serde_json::Value;

pub fn decoder(syntax: Syntax, paths: &[&str]) -> Decoder {
    let mut fields = Fields::default();
    paths.iter().for_each(|path| _ = fields.slot(&Field::parse(path).unwrap()));
    Decoder::new(syntax, fields)
}

/// A number too large for serde_json, or a value too deep, is null.
pub fn read_with(decoder: &Decoder, bytes: &[u8]) -> Result<Vec<Value>, Rejection> {
    read_next(&mut RecordReader::new(decoder), decoder, bytes)
}

/// With a reader that may have learnt from earlier records.
pub fn read_next(reader: &mut RecordReader, decoder: &Decoder, bytes: &[u8]) -> Result<Vec<Value>, Rejection> {
    let mut encoded = Vec::new();
    let encode = |slots: &[dslash::format::Value<'_>]| key::encode(slots.iter().copied(), &mut encoded);
    reader.read(decoder, ("", 0), &Line::from(bytes), bytes, encode)?;
    let parts =
        key::parts(&encoded).inspect(|part| assert!(serde_json::from_slice::<serde::de::IgnoredAny>(part).is_ok()));
    Ok(parts.map(|part| serde_json::from_slice(part).unwrap_or_default()).collect())
}

pub fn read(syntax: Syntax, paths: &[&str], bytes: &[u8]) -> Result<Vec<Value>, Rejection> {
    read_with(&decoder(syntax, paths), bytes)
}

/// The same fields of a reference's reading.
pub fn at(record: &Value, paths: &[&str]) -> Vec<Value> {
    paths.iter().map(|path| path.split('.').fold(record, |value, name| &value[name]).clone()).collect()
}

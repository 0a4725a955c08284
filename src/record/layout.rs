//! Where a job's fields lie in records that all have one syntax.

use bumpalo::Bump;

use super::wanted::Wanted;
use super::{Fields, Format, Syntax, Value, access_log, avro, catalog, json, protobuf, text};
use crate::model::ledger::Rejection;

#[derive(Debug)]
pub enum Layout {
    Json(json::Layout),
    /// JSON needs no schema, so its frame is only skipped.
    FramedJson(json::Layout),
    AccessLog(access_log::Layout),
    Text(text::Layout),
    Avro(avro::Layout),
    Protobuf(protobuf::Layout),
}

impl Layout {
    /// `None` if it depends on the schema that each record names.
    pub fn new(syntax: &Syntax, fields: &Fields) -> Option<Self> {
        let wanted = Wanted::new(fields.paths());
        Some(match syntax {
            Syntax::Json => Layout::Json(json::Layout::new(&wanted)),
            Syntax::Framed(Format::Json) => Layout::FramedJson(json::Layout::new(&wanted)),
            Syntax::AccessLog => Layout::AccessLog(access_log::Layout::new(fields.paths())),
            Syntax::Text(pattern) => Layout::Text(text::Layout::new(pattern, fields.paths())),
            Syntax::Avro(schema) => Layout::Avro(avro::Layout::new(schema, &wanted)),
            Syntax::Protobuf(message) => Layout::Protobuf(protobuf::Layout::new(message, &wanted)),
            Syntax::Framed(_) => return None,
        })
    }

    pub fn decode<'a>(&mut self, body: &'a [u8], arena: &'a Bump, slots: &mut [Value<'a>]) -> Result<(), Rejection> {
        match self {
            Layout::FramedJson(layout) if catalog::looks_framed(body) => {
                layout.decode(&body[catalog::HEADER_BYTES..], slots)
            }
            Layout::Json(layout) | Layout::FramedJson(layout) => layout.decode(body, slots),
            Layout::AccessLog(layout) => layout.decode(body, slots),
            Layout::Text(layout) => layout.decode(body, arena, slots),
            Layout::Avro(layout) => layout.decode(body, arena, slots),
            Layout::Protobuf(layout) => layout.decode(body, arena, slots),
        }
    }
}

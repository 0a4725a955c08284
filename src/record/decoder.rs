//! From a record to its slots, whatever the format.

use std::collections::BTreeSet;

use bumpalo::Bump;
use foldhash::HashMap;

use super::catalog::{self, Catalog, Miss, SchemaId};
use super::envelope::Envelope;
use super::wanted::Wanted;
use super::{Fields, Format, RECORD_BYTES_MAX, Syntax, Value, access_log, avro, json, protobuf, text};
use crate::model::block::Record;
use crate::model::ledger::{Reason, Rejection};
use crate::model::time::Millis;

/// A reader forgets its layouts when it has this many. One message can be framed in any number of ways.
const FRAMES_MAX: usize = 1_024;

/// Up to this many slots are on the stack, where they are cleared with no loop.
const FEW_SLOTS: usize = 6;

/// How one job's fields are read. It is shared, and each thread has a [`RecordReader`].
#[derive(Debug)]
pub struct Decoder {
    pub syntax: Syntax,
    pub fields: Fields,
    pub catalog: Catalog,
}

impl Decoder {
    pub fn new(syntax: Syntax, fields: Fields) -> Self {
        Self { syntax, fields, catalog: Catalog::default() }
    }

    /// A value without the byte order mark and white space that editors and shippers put around text. It is empty
    /// for a tombstone and for a blank record.
    #[inline]
    pub fn body<'a>(&self, record: &'a impl Record) -> &'a [u8] {
        let value = record.value().unwrap_or_default();
        let text = value.strip_prefix("\u{feff}".as_bytes()).unwrap_or(value);
        match &self.syntax {
            Syntax::Json | Syntax::AccessLog | Syntax::Framed(Format::Json) => without_padding(text),
            // A pattern may rely on indentation, or on the separator before a last field that is empty.
            Syntax::Text(_) if text.trim_ascii().is_empty() => &[],
            Syntax::Text(_) => {
                &text[..text.iter().rposition(|byte| !b"\r\n".contains(byte)).map_or(0, |last| last + 1)]
            }
            Syntax::Avro(_) | Syntax::Protobuf(_) | Syntax::Framed(_) => value,
        }
    }

    /// As [`Self::body`], but empty if no field comes from it, so that it may be any bytes.
    #[inline]
    pub fn body_if_named<'a>(&self, record: &'a impl Record) -> &'a [u8] {
        if self.fields.paths().next().is_some() { self.body(record) } else { &[] }
    }
}

/// Producers in C often send the zero that ends their string, or all the rest of their buffer.
#[inline]
fn without_padding(text: &[u8]) -> &[u8] {
    let end = text.iter().rposition(|byte| !byte.is_ascii_whitespace() && *byte != 0).map_or(0, |last| last + 1);
    text[..end].trim_ascii_start()
}

#[derive(Debug)]
enum Layout {
    Json(json::Layout),
    AccessLog(access_log::Layout),
    Text(text::Layout),
    Avro(avro::Layout),
    Protobuf(protobuf::Layout),
    FramedJson(json::Layout),
    /// By frame.
    Framed(Format, HashMap<Vec<u8>, Layout>),
}

/// What a framed record needs beside its bytes.
#[derive(Debug)]
struct Lookups {
    wall: Millis,
    unknown: BTreeSet<SchemaId>,
}

impl Layout {
    fn new(syntax: &Syntax, fields: &Fields) -> Self {
        let wanted = Wanted::new(fields.paths());
        match syntax {
            Syntax::Json => Layout::Json(json::Layout::new(&wanted)),
            Syntax::AccessLog => Layout::AccessLog(access_log::Layout::new(fields.paths())),
            Syntax::Text(pattern) => Layout::Text(text::Layout::new(pattern, fields.paths())),
            Syntax::Avro(schema) => Layout::Avro(avro::Layout::new(schema, &wanted)),
            Syntax::Protobuf(message) => Layout::Protobuf(protobuf::Layout::new(message, &wanted)),
            Syntax::Framed(Format::Json) => Layout::FramedJson(json::Layout::new(&wanted)),
            Syntax::Framed(format) => Layout::Framed(*format, HashMap::default()),
        }
    }

    fn decode<'a>(
        &mut self,
        (decoder, lookups): (&Decoder, &mut Lookups),
        body: &'a [u8],
        arena: &'a Bump,
        slots: &mut [Value<'a>],
    ) -> Result<(), Rejection> {
        match self {
            Layout::FramedJson(layout) if catalog::looks_framed(body) => {
                layout.decode(&body[catalog::HEADER_BYTES..], slots)
            }
            Layout::Json(layout) | Layout::FramedJson(layout) => layout.decode(body, slots),
            Layout::AccessLog(layout) => layout.decode(body, slots),
            Layout::Text(layout) => layout.decode(body, arena, slots),
            Layout::Avro(layout) => layout.decode(body, arena, slots),
            Layout::Protobuf(layout) => layout.decode(body, arena, slots),
            Layout::Framed(format, layouts) => {
                let (frame, data) = catalog::unframe(*format, body)?;
                if let Some(layout) = layouts.get_mut(frame) {
                    return layout.decode((decoder, lookups), data, arena, slots);
                }
                let syntax = decoder.catalog.syntax(frame, lookups.wall).map_err(|miss| match miss {
                    Miss::Refused(rejection) => rejection,
                    Miss::Unknown(id) => {
                        lookups.unknown.insert(id);
                        Rejection::new(Reason::Malformed, "its schema has not been looked up")
                    }
                })?;
                if layouts.len() == FRAMES_MAX {
                    layouts.clear();
                }
                let layout = layouts.entry(frame.into()).or_insert(Layout::new(&syntax, &decoder.fields));
                layout.decode((decoder, lookups), data, arena, slots)
            }
        }
    }
}

/// One thread's means of reading the records of one [`Decoder`].
#[derive(Debug)]
pub struct RecordReader {
    layout: Layout,
    envelope: Envelope,
    /// Holds what is not in the record as it is read, such as a decimal's digits, until the next record.
    arena: Bump,
    /// For a job with many fields. It is always empty, and only its memory is kept.
    slots: Vec<Value<'static>>,
    lookups: Lookups,
}

impl RecordReader {
    pub fn new(decoder: &Decoder) -> Self {
        Self {
            layout: Layout::new(&decoder.syntax, &decoder.fields),
            envelope: Envelope::new(&decoder.fields),
            arena: Bump::new(),
            slots: Vec::new(),
            lookups: Lookups { wall: 0, unknown: BTreeSet::new() },
        }
    }

    /// Tells the time, by which the registry's refusals age.
    pub fn set_wall(&mut self, wall: Millis) {
        self.lookups.wall = wall;
    }

    /// The schemas that records have needed in vain. Those records were rejected, and must be read again.
    pub fn take_unknown(&mut self) -> Vec<SchemaId> {
        std::mem::take(&mut self.lookups.unknown).into_iter().collect()
    }

    /// Hands `then` the fields of a record of `topic` and `partition`. `body` is from [`Decoder::body`]; if it is
    /// empty, all that would come from it is null.
    #[inline(always)]
    pub fn read<T>(
        &mut self,
        decoder: &Decoder,
        (topic, partition): (&str, i32),
        record: &impl Record,
        body: &[u8],
        then: impl FnOnce(&[Value<'_>]) -> Result<T, Rejection>,
    ) -> Result<T, Rejection> {
        if record.size() > RECORD_BYTES_MAX && !body.is_empty() {
            return Err(Rejection::new(Reason::TooLarge, format_args!("it is longer than {RECORD_BYTES_MAX} bytes")));
        }
        let (mut few, mut many) = ([Value::Null; FEW_SLOTS], None::<Vec<Value<'_>>>);
        let slots = few.get_mut(..decoder.fields.count()).unwrap_or_else(|| {
            let many = many.insert(std::mem::take(&mut self.slots));
            many.resize(decoder.fields.count(), Value::Null);
            many
        });
        let decoded = match &mut self.layout {
            _ if body.is_empty() => Ok(()),
            Layout::Json(layout) => layout.decode(body, slots),
            layout => {
                self.arena.reset();
                layout.decode((decoder, &mut self.lookups), body, &self.arena, slots)
            }
        };
        self.envelope.fill((topic, partition), record, slots);
        let result = match decoded {
            Ok(()) => then(slots),
            Err(rejection) => Err(with_advice(rejection, decoder, body)),
        };
        if let Some(mut many) = many {
            // This reuses the allocation under another lifetime, and compiles to nothing.
            many.clear();
            self.slots = many.into_iter().map(|_| Value::Null).collect();
        }
        result
    }
}

#[cold]
fn with_advice(mut rejection: Rejection, decoder: &Decoder, body: &[u8]) -> Rejection {
    if catalog::looks_framed(body) && matches!(decoder.syntax, Syntax::Json | Syntax::Avro(_) | Syntax::Protobuf(_)) {
        rejection.detail += "; it may have Confluent's framing, which needs `input.registry`";
    }
    rejection
}

//! From a record to its slots, whatever the format.

use bumpalo::Bump;

use super::catalog::{self, Catalog, SchemaId};
use super::envelope::Envelope;
use super::framed::{Framed, Target};
use super::layout::Layout;
use super::{Fields, Format, RECORD_BYTES_MAX, Syntax, Value};
use crate::model::block::Record;
use crate::model::ledger::{Reason, Rejection};
use crate::model::time::Millis;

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
    #[inline(always)]
    pub fn body<'a>(&self, record: &'a impl Record) -> &'a [u8] {
        match (&self.syntax, record.value().unwrap_or_default()) {
            (Syntax::Json, value @ [b'{', .., b'}']) | (Syntax::Avro(_) | Syntax::Protobuf(_), value) => value,
            (_, value) => self.trim(record, value),
        }
    }

    fn trim<'a>(&self, record: &'a impl Record, value: &'a [u8]) -> &'a [u8] {
        let text = value.strip_prefix("\u{feff}".as_bytes()).unwrap_or(value);
        match &self.syntax {
            Syntax::Json | Syntax::AccessLog | Syntax::Framed(Format::Json) => without_padding(text),
            // A pattern may rely on indentation, or on the separator before a last field that is empty.
            Syntax::Text(_) if text.trim_ascii().is_empty() => &[],
            Syntax::Text(_) => {
                &text[..text.iter().rposition(|byte| !b"\r\n".contains(byte)).map_or(0, |last| last + 1)]
            }
            // A message whose fields all have their defaults has no bytes. It is a record all the same, which consists
            // of the frame in its header.
            Syntax::Framed(_) if record.value() == Some(&[]) => {
                record.header(catalog::KAFKA_HEADER).unwrap_or_default()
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

/// One thread's means of reading the records of one [`Decoder`].
#[derive(Debug)]
pub struct RecordReader {
    /// `None` where each record names its schema.
    layout: Option<Layout>,
    framed: Framed,
    envelope: Envelope,
    /// Holds what is not in the record as it is read, such as a decimal's digits, until the next record.
    arena: Bump,
    /// For a job with many fields. It is always empty, and only its memory is kept.
    slots: Vec<Value<'static>>,
}

impl RecordReader {
    pub fn new(decoder: &Decoder) -> Self {
        Self {
            layout: Layout::new(&decoder.syntax, &decoder.fields),
            framed: Framed::default(),
            envelope: Envelope::new(&decoder.fields),
            arena: Bump::new(),
            slots: Vec::new(),
        }
    }

    /// Tells the time, by which the registry's refusals age.
    pub fn set_wall(&mut self, wall: Millis) {
        self.framed.wall = wall;
    }

    /// The schemas that records have needed in vain. Those records were rejected, and must be read again.
    pub fn take_unknown(&mut self) -> Vec<SchemaId> {
        std::mem::take(&mut self.framed.unknown).into_iter().collect()
    }

    /// Whether a record since the last call lacked its schema, and so might be read another time.
    pub(crate) fn take_missed(&mut self) -> bool {
        std::mem::take(&mut self.framed.has_missed)
    }

    /// The schemas from the registry that records have had.
    pub(super) fn syntaxes(&self) -> impl Iterator<Item = &Syntax> {
        self.framed.syntaxes()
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
            Some(Layout::Json(layout)) => layout.decode(body, slots),
            Some(layout) => {
                self.arena.reset();
                layout.decode(body, &self.arena, slots)
            }
            None => {
                self.arena.reset();
                self.framed.decode(decoder, (topic, record, body), Target { arena: &self.arena, slots })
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

//! Avro and Protobuf whose records each name their schema in a registry.

use std::collections::BTreeSet;

use bumpalo::Bump;
use foldhash::HashMap;

use super::catalog::{self, KAFKA_HEADER, Miss, SchemaId};
use super::layout::Layout;
use super::{Decoder, Syntax, Value};
use crate::model::block::Record;
use crate::model::ledger::{Reason, Rejection};
use crate::model::time::Millis;

/// A topic's layouts are forgotten when there are this many. One message can be framed in any number of ways.
const FRAMES_MAX: usize = 1_024;

type ByFrame = HashMap<Vec<u8>, (Syntax, Layout)>;

/// One thread's layouts for the schemas that it has met.
#[derive(Debug, Default)]
pub struct Framed {
    /// By topic, because one id can be two schemas in two. The last record's topic is first.
    topics: Vec<(String, ByFrame)>,
    pub wall: Millis,
    /// The schemas that records have needed in vain.
    pub unknown: BTreeSet<SchemaId>,
    /// Whether the catalog has had no schema for a record. It may have one later.
    pub has_missed: bool,
}

/// Where a record's fields go.
pub struct Target<'s, 'a> {
    pub arena: &'a Bump,
    pub slots: &'s mut [Value<'a>],
}

impl Framed {
    /// The schemas that records have had.
    pub fn syntaxes(&self) -> impl Iterator<Item = &Syntax> {
        self.topics.iter().flat_map(|(_, layouts)| layouts.values()).map(|(syntax, _)| syntax)
    }

    pub fn decode<'a>(
        &mut self,
        decoder: &Decoder,
        (topic, record, body): (&str, &'a impl Record, &'a [u8]),
        mut target: Target<'_, 'a>,
    ) -> Result<(), Rejection> {
        // A look at the headers costs more than decoding does. A value that begins with a frame that we know, and
        // fits its schema to the last byte, is spared it.
        let (format, layouts) = (decoder.syntax.format(), layouts_of(&mut self.topics, topic));
        if catalog::looks_framed(body)
            && let Ok((frame, data)) = catalog::unframe(format, body)
            && let Some((_, layout)) = layouts.get_mut(frame)
            && layout.decode(data, target.arena, target.slots).is_ok()
        {
            return Ok(());
        }
        let mut read = |parts| self.decode_parts(decoder, topic, parts, &mut target);
        let in_value = || catalog::unframe(format, body).map_err(Miss::Refused);
        // The header comes first, because Avro's data often begins with zeros that look like a frame.
        let decoded = match record.header(KAFKA_HEADER).map(|frame| read((frame, record.value().unwrap_or_default()))) {
            None => in_value().and_then(read),
            // A program that rewrites records may pass on a header that is no longer true.
            Some(Err(refusal @ Miss::Refused(_))) if catalog::looks_framed(body) => {
                in_value().and_then(read).map_err(|miss| if let Miss::Unknown(_) = miss { miss } else { refusal })
            }
            Some(decoded) => decoded,
        };
        decoded.map_err(|miss| match miss {
            Miss::Refused(rejection) => rejection,
            Miss::Unknown(id) => {
                self.unknown.insert(id);
                Rejection::new(Reason::Malformed, "its schema has not been looked up")
            }
        })
    }

    fn decode_parts<'a>(
        &mut self,
        decoder: &Decoder,
        topic: &str,
        (frame, data): (&[u8], &'a [u8]),
        target: &mut Target<'_, 'a>,
    ) -> Result<(), Miss> {
        // Another schema may have filled some before it failed.
        target.slots.fill(Value::Null);
        let (wall, Self { topics, has_missed, .. }) = (self.wall, self);
        let layouts = layouts_of(topics, topic);
        let (_, layout) = match layouts.get_mut(frame) {
            Some(known) => known,
            None => {
                let syntax = decoder.catalog.syntax_in(topic, frame, wall).inspect_err(|_| *has_missed = true)?;
                if layouts.len() == FRAMES_MAX {
                    layouts.clear();
                }
                let layout = Layout::new(&syntax, &decoder.fields).expect("a catalog holds whole schemas");
                layouts.entry(frame.into()).or_insert((syntax, layout))
            }
        };
        layout.decode(data, target.arena, target.slots).map_err(Miss::Refused)
    }
}

#[inline]
fn layouts_of<'t>(topics: &'t mut Vec<(String, ByFrame)>, topic: &str) -> &'t mut ByFrame {
    match topics.iter().position(|(known, _)| known == topic) {
        Some(0) => {}
        Some(place) => topics.swap(0, place),
        None => topics.insert(0, (topic.into(), ByFrame::default())),
    }
    &mut topics[0].1
}

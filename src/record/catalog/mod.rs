//! The schemas that a registry has answered with so far.
//!
//! Decoding never waits for the registry. It notes the ids that are not here, and whoever drives it adds them. An id
//! alone does not name a schema, so the catalog also keeps what exactly is to be asked for each.

mod frame;

use std::collections::HashMap;
use std::sync::{Arc, RwLock};

use prost_reflect::FileDescriptor;

pub use frame::{HEADER_BYTES, SchemaId, header, looks_framed, unframe};
pub(crate) use frame::{KAFKA_HEADER, SchemaName};

use super::{Format, Syntax, avro, protobuf};
use crate::model::ledger::{Reason, Rejection};
use crate::model::time::Millis;

/// After this long, the registry is asked again for an id that it lacked: schemas are sometimes imported late.
const REFUSAL_LASTS: Millis = 30_000;

/// A schema as a registry holds it.
#[derive(Debug, Default)]
pub struct Registered {
    /// `AVRO`, `PROTOBUF` or `JSON`.
    pub kind: String,
    pub text: String,
    /// The name and text of all that it refers to, each after those that it refers to itself.
    pub references: Vec<(String, String)>,
}

/// A schema, or why the registry has none.
type Answer = Result<Registered, String>;

#[derive(Clone, Debug)]
enum Entry {
    Avro(Arc<avro::Schema>),
    Protobuf(FileDescriptor),
    Refused {
        detail: String,
        at: Millis,
    },
    /// A record needs it, and the registry has yet to answer.
    Needed,
}

/// By [`SchemaName::id`].
#[derive(Debug, Default)]
pub struct Catalog(RwLock<HashMap<SchemaId, HashMap<SchemaName, Entry>>>);

pub enum Miss {
    /// The registry must be asked.
    Unknown(SchemaId),
    Refused(Rejection),
}

impl Catalog {
    /// Adds what the registry said of each id at `wall`: the schema, or why it has none. It holds for every topic.
    pub fn learn(&self, format: Format, answers: Vec<(SchemaId, Answer)>, wall: Millis) {
        self.learn_names(format, answers.into_iter().map(|(id, answer)| (SchemaName::Id(id), answer)).collect(), wall);
    }

    /// Adds the answers to [`Self::questions`].
    pub(crate) fn learn_names(&self, format: Format, answers: Vec<(SchemaName, Answer)>, wall: Millis) {
        let entry = |(name, answer): (SchemaName, Answer)| {
            let compiled = answer.and_then(|schema| compile(format, &name, &schema));
            (name, compiled.unwrap_or_else(|detail| Entry::Refused { detail, at: wall }))
        };
        let answers: Vec<_> = answers.into_iter().map(entry).collect();
        let mut entries = self.0.write().expect("a panic ends the process");
        entries.retain(|_, named| {
            named.retain(|_, entry| !matches!(entry, Entry::Refused { at, .. } if wall - *at > 20 * REFUSAL_LASTS));
            !named.is_empty()
        });
        for (name, entry) in answers {
            entries.entry(name.id()).or_default().insert(name, entry);
        }
    }

    /// What to ask the registry, for an id that was [`Miss::Unknown`].
    pub(crate) fn questions(&self, id: SchemaId) -> Vec<SchemaName> {
        let entries = self.0.read().expect("a panic ends the process");
        let Some(named) = entries.get(&id) else { return vec![SchemaName::Id(id)] };
        let open = named.iter().filter(|(_, entry)| matches!(entry, Entry::Needed | Entry::Refused { .. }));
        open.map(|(name, _)| name.clone()).collect()
    }

    /// The schema of the data that follows `frame`, which is from [`unframe`], in whichever topic it was met.
    pub fn syntax(&self, frame: &[u8], wall: Millis) -> Result<Syntax, Miss> {
        self.syntax_in("", frame, wall)
    }

    /// The schema that `frame` names in `topic`.
    pub(super) fn syntax_in(&self, topic: &str, frame: &[u8], wall: Millis) -> Result<Syntax, Miss> {
        let refused = |detail: &str| Miss::Refused(Rejection::new(Reason::Malformed, detail));
        let (name, indexes) = SchemaName::read(frame, topic)
            .map_err(|_| refused(&format!("the header `{KAFKA_HEADER}` holds neither a schema's id nor its GUID")))?;
        match self.find(&name, wall) {
            Some(Entry::Avro(schema)) => Ok(Syntax::Avro(schema)),
            Some(Entry::Protobuf(file)) => {
                let message = protobuf::message_at(&file, &indexes).map(Syntax::Protobuf);
                message.ok_or_else(|| refused(&format!("schema {name} has no message at the indexes {indexes:?}")))
            }
            Some(Entry::Refused { detail, .. }) => Err(refused(&detail)),
            _ if !matches!(name, SchemaName::Guid(_)) && i32::try_from(name.id()).is_err() => {
                Err(refused(&format!("no registry gives a schema the id {name}")))
            }
            _ => Err(Miss::Unknown(self.need(name))),
        }
    }

    /// The answer that holds for `name`: its own, or else one for every topic.
    fn find(&self, name: &SchemaName, wall: Millis) -> Option<Entry> {
        let entries = self.0.read().expect("a panic ends the process");
        let (named, in_any_topic) = (entries.get(&name.id())?, SchemaName::Id(name.id()));
        let others = named.values().filter(|_| *name == in_any_topic);
        let holds = |entry: &&Entry| match entry {
            Entry::Refused { at, .. } => wall - at <= REFUSAL_LASTS,
            _ => !matches!(entry, Entry::Needed),
        };
        named.get(name).into_iter().chain(named.get(&in_any_topic)).chain(others).find(holds).cloned()
    }

    /// Adds `name` to the questions, and returns its id.
    fn need(&self, name: SchemaName) -> SchemaId {
        let id = name.id();
        // A bare id is asked for only if nothing else is, or its answer would pass for that of another context.
        if name != SchemaName::Id(id) {
            let mut entries = self.0.write().expect("a panic ends the process");
            let entry = entries.entry(id).or_default().entry(name).or_insert(Entry::Needed);
            // A refusal that has run out could be forgotten before it is asked about again.
            if matches!(entry, Entry::Refused { .. }) {
                *entry = Entry::Needed;
            }
        }
        id
    }
}

fn compile(
    format: Format,
    id: &SchemaName,
    Registered { kind, text, references }: &Registered,
) -> Result<Entry, String> {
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

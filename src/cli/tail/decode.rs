//! A job's own messages as JSON, whether it writes that or Avro.

use std::sync::Arc;

use super::Subject;
use crate::job::plan::{Encoding, Spec};
use crate::kafka::registry;
use crate::model::block::Record;
use crate::model::time::Millis;
use crate::record::survey::printable;
use crate::record::{Decoder, Field, Fields, Format, RecordReader, Syntax, Value, avro};
use crate::runtime;

pub struct Entry {
    pub written_at: Option<Millis>,
    /// The index of the query whose row it is.
    pub query: Option<usize>,
    /// A sound object.
    pub json: Vec<u8>,
}

/// One topic.
pub struct Source<'s> {
    pub topic: String,
    spec: &'s Spec,
    decoder: Decoder,
    reader: RecordReader,
    registry: Option<registry::Client>,
}

impl<'s> Source<'s> {
    pub fn all(spec: &'s Spec, subject: Subject) -> anyhow::Result<Vec<Self>> {
        let output = &spec.plan.output;
        let topics = match subject {
            Subject::Rows => spec.pipeline.row_topics(&spec.plan),
            Subject::Ledger => vec![&output.ledger],
            Subject::DeadLetters => vec![&output.dead_letters],
        };
        let (schemas, is_avro) =
            (runtime::schemas(spec), output.encoding == Encoding::Avro && subject != Subject::DeadLetters);
        let source = |topic: &String| {
            let syntax = match schemas.iter().find(|(its, _)| *its == topic).filter(|_| is_avro) {
                None => Syntax::Json,
                Some(_) if output.registry.is_some() => Syntax::Framed(Format::Avro),
                Some((_, schema)) => {
                    Syntax::Avro(Arc::new(avro::Schema::parse(schema, []).map_err(anyhow::Error::msg)?))
                }
            };
            let mut whole = Fields::default();
            whole.slot(&Field::Path(Vec::new()));
            let (decoder, registry) =
                (Decoder::new(syntax, whole), output.registry.as_ref().map(registry::Client::new));
            let reader = RecordReader::new(&decoder);
            Ok(Self { topic: topic.clone(), spec, decoder, reader, registry: registry.transpose()? })
        };
        topics.into_iter().map(source).collect()
    }

    /// `None` for what another job has written to the same topic.
    pub fn decode(&mut self, record: &impl Record) -> Result<Option<Entry>, String> {
        let mut json = self.json(record);
        let unknown = self.reader.take_unknown();
        if let Some(client) = self.registry.as_ref().filter(|_| !unknown.is_empty()) {
            client.look_up(&self.decoder, &unknown).map_err(|error| error.to_string())?;
            json = self.json(record);
        }
        let (json, queries) = (json?, &self.spec.pipeline.queries);
        let name = text_of(record.key().unwrap_or_default(), "query");
        let query = queries.iter().position(|query| query.name == name);
        // The row of a record has only the query's own columns.
        let is_signed = query.is_none_or(|query| queries[query].aggregate.is_some());
        let is_foreign = is_signed && text_of(&json, "job").is_some_and(|job| job != self.spec.plan.name);
        Ok((!is_foreign).then(|| Entry { written_at: record.timestamp(), query, json }))
    }

    fn json(&mut self, record: &impl Record) -> Result<Vec<u8>, String> {
        let whole =
            |slots: &[Value<'_>]| Ok(if let [Value::Nested(json)] = slots { Some(json.to_vec()) } else { None });
        let read = self.reader.read(&self.decoder, (&self.topic, 0), record, self.decoder.body(record), whole);
        read.map_err(|rejection| printable(&rejection.detail))?
            .ok_or_else(|| "it is empty, or too large to show".into())
    }
}

fn text_of(object: &[u8], name: &str) -> Option<String> {
    Some(serde_json::from_slice::<serde_json::Value>(object).ok()?.get(name)?.as_str()?.into())
}

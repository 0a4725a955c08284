//! The fields that come from the Kafka record and not from its value: `@key`, `@headers.NAME` and their like.

use bumpalo::Bump;

use super::{Field, Fields, Slot, Value};
use crate::model::block::Record;

#[derive(Debug)]
pub struct Envelope {
    fields: Vec<(Slot, Field)>,
    /// Holds binary keys and headers until the next record.
    arena: Bump,
}

impl Envelope {
    pub fn new(fields: &Fields) -> Self {
        let fields = fields.iter().filter(|(_, field)| !matches!(field, Field::Path(_)));
        Self { fields: fields.map(|(slot, field)| (slot, field.clone())).collect(), arena: Bump::new() }
    }

    #[inline(always)]
    pub fn fill<'a>(
        &'a mut self,
        (topic, partition): (&'a str, i32),
        record: &'a impl Record,
        slots: &mut [Value<'a>],
    ) {
        if self.fields.is_empty() {
            return;
        }
        self.arena.reset();
        let bytes = |bytes: Option<&'a [u8]>| bytes.map_or(Value::Null, |it| Value::text_or_binary(it, &self.arena));
        for (slot, field) in &self.fields {
            slots[*slot] = match field {
                Field::Key => bytes(record.key()),
                Field::Topic => Value::Text(topic.as_bytes()),
                Field::Partition => Value::Integer(partition.into()),
                Field::Header(name) => bytes(record.header(name)),
                Field::Path(_) => continue,
            };
        }
    }
}

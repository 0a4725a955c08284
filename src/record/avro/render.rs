//! A record, array or map that a job names as a whole, as JSON.

use bumpalo::Bump;

use super::schema::{Id, Type};
use super::walk::Walk;
use crate::record::wire::Scan;
use crate::record::{Value, canonical};

impl<'a> Walk<'_, 'a> {
    pub fn nested(&mut self, id: Id, arena: &'a Bump) -> Scan<Value<'a>> {
        let (start, mut json) = (self.cursor.rest, Vec::new());
        self.render(id, arena, &mut json)?;
        Ok(if json.len() > canonical::BYTES_MAX {
            Value::Bulky(&start[..start.len() - self.cursor.rest.len()])
        } else {
            Value::Nested(arena.alloc_slice_copy(&json))
        })
    }

    fn render(&mut self, id: Id, arena: &'a Bump, out: &mut Vec<u8>) -> Scan<()> {
        // Names and symbols come from the schema, so the JSON could be any number of times the size of the data.
        if out.len() > canonical::BYTES_MAX {
            return self.skip(id);
        }
        let close = match &self.types[id] {
            Type::Union(branches) => return self.choose(branches).and_then(|&branch| self.render(branch, arena, out)),
            Type::Array(items) => {
                out.push(b'[');
                self.items(|walk| walk.member(None, *items, arena, out))?;
                b']'
            }
            Type::Map(values) => {
                out.push(b'{');
                self.items(|walk| walk.cursor.bytes().and_then(|name| walk.member(Some(name), *values, arena, out)))?;
                b'}'
            }
            Type::Record { fields, is_decimal: false } => {
                out.push(b'{');
                self.within(fields.len(), |walk| {
                    fields.iter().try_for_each(|(name, id)| walk.member(Some(name.as_bytes()), *id, arena, out))
                })?;
                b'}'
            }
            _ => return self.value(id, arena).map(|value| canonical::write(value, out)),
        };
        out.pop_if(|last| *last == b',');
        out.push(close);
        Ok(())
    }

    fn member(&mut self, name: Option<&[u8]>, id: Id, arena: &'a Bump, out: &mut Vec<u8>) -> Scan<()> {
        if out.len() > canonical::BYTES_MAX {
            return self.skip(id);
        }
        if let Some(name) = name {
            canonical::write(Value::Text(name), out);
            out.push(b':');
        }
        self.render(id, arena, out)?;
        out.push(b',');
        Ok(())
    }
}

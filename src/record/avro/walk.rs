//! A pass over one datum: skipping a value of any type, and reading one that has no parts.

use bumpalo::Bump;

use super::schema::{Id, Meaning, Schema, Type};
use crate::record::wire::{Cursor, Flaw, Scan};
use crate::record::{DEPTH_MAX, Value, plain};

/// Nulls and empty records take no bytes, so ten bytes can claim a list of 2^60 of them. A datum may have this many
/// parts for each of its bytes, and [`PARTS_FREE`] more.
const PARTS_PER_BYTE: usize = 16;
const PARTS_FREE: usize = 1 << 16;

#[derive(Clone, Debug)]
pub struct Walk<'s, 'a> {
    pub types: &'s [Type],
    pub cursor: Cursor<'a>,
    depth: usize,
    parts_left: usize,
}

impl<'s, 'a> Walk<'s, 'a> {
    #[inline]
    pub fn new(schema: &'s Schema, bytes: &'a [u8]) -> Self {
        let parts_left = PARTS_FREE + PARTS_PER_BYTE * bytes.len();
        Self { types: &schema.types, cursor: Cursor { rest: bytes }, depth: 0, parts_left }
    }

    /// Reads the index of a union's branch, or of an enum's symbol.
    #[inline(always)]
    pub fn choose<'o, T>(&mut self, options: &'o [T]) -> Scan<&'o T> {
        options.get(self.cursor.length()?).ok_or(Flaw::Invalid("an index past the end of a union or enum"))
    }

    fn spend(&mut self, parts: usize) -> Scan<()> {
        let left = self.parts_left.checked_sub(parts);
        self.parts_left = left.ok_or(Flaw::TooMuch("the record claims far more values than it has bytes"))?;
        Ok(())
    }

    /// Goes down into a value that has `parts`.
    pub fn within(&mut self, parts: usize, body: impl FnOnce(&mut Self) -> Scan<()>) -> Scan<()> {
        if self.depth == DEPTH_MAX {
            return Err(Flaw::TooDeep);
        }
        self.spend(parts)?;
        self.depth += 1;
        body(self)?;
        self.depth -= 1;
        Ok(())
    }

    /// Calls `item` for each item of an array or map.
    pub fn items(&mut self, mut item: impl FnMut(&mut Self) -> Scan<()>) -> Scan<()> {
        self.within(0, |walk| {
            while let count @ 1.. = walk.cursor.block()? {
                for _ in 0..count {
                    walk.spend(1)?;
                    item(walk)?;
                }
            }
            Ok(())
        })
    }

    #[inline(always)]
    pub fn skip(&mut self, id: Id) -> Scan<()> {
        match self.types[id] {
            Type::Null => Ok(()),
            Type::Long | Type::Date | Type::Timestamp(_) => self.cursor.varint().map(drop),
            Type::String => self.cursor.bytes().map(drop),
            Type::Double => self.cursor.take(8).map(drop),
            _ => self.skip_other(id),
        }
    }

    fn skip_other(&mut self, id: Id) -> Scan<()> {
        match &self.types[id] {
            Type::Boolean => self.cursor.boolean().map(drop),
            Type::Float => self.cursor.take(4).map(drop),
            Type::Bytes(size, _) => self.bytes(*size).map(drop),
            Type::Enum(symbols) => self.choose(symbols).map(drop),
            Type::Union(branches) => self.choose(branches).and_then(|&branch| self.skip(branch)),
            Type::Array(items) => self.items(|walk| walk.skip(*items)),
            Type::Map(values) => self.items(|walk| walk.cursor.bytes().and_then(|_| walk.skip(*values))),
            Type::Record { fields, .. } => {
                self.within(fields.len(), |walk| fields.iter().try_for_each(|it| walk.skip(it.1)))
            }
            _ => self.skip(id),
        }
    }

    fn bytes(&mut self, size: Option<usize>) -> Scan<&'a [u8]> {
        match size {
            Some(size) => self.cursor.take(size),
            None => self.cursor.bytes(),
        }
    }

    #[inline(always)]
    pub fn value(&mut self, id: Id, arena: &'a Bump) -> Scan<Value<'a>> {
        Ok(match &self.types[id] {
            Type::Null => Value::Null,
            Type::Long => Value::Integer(self.cursor.long()?),
            Type::String => Value::Text(self.cursor.bytes()?),
            Type::Timestamp(unit) => Value::Time(self.cursor.long()?, *unit),
            Type::Double => plain::double(self.cursor.double()?),
            Type::Enum(symbols) => Value::Text(arena.alloc_slice_copy(self.choose(symbols)?.as_bytes())),
            _ => self.other_value(id, arena)?,
        })
    }

    fn other_value(&mut self, id: Id, arena: &'a Bump) -> Scan<Value<'a>> {
        match &self.types[id] {
            Type::Boolean => self.cursor.boolean().map(Value::Bool),
            Type::Date => Ok(plain::date(self.cursor.long()?, arena)),
            Type::Float => Ok(plain::float(f32::from_le_bytes(self.cursor.array()?), arena)),
            Type::Union(branches) => self.choose(branches).and_then(|&branch| self.value(branch, arena)),
            Type::Bytes(size, meaning) => match (self.bytes(*size)?, *meaning) {
                (digits, Meaning::Decimal { scale }) => plain::decimal(digits, scale, arena),
                (rest, Meaning::BigDecimal) => {
                    let mut inner = Cursor { rest };
                    plain::decimal(inner.bytes()?, inner.long()?, arena)
                }
                (bytes, Meaning::Uuid) if let Ok(bytes) = bytes.try_into() => Ok(plain::uuid(bytes, arena)),
                (bytes, _) => Ok(plain::bytes(bytes, arena)),
            },
            Type::Record { is_decimal: true, .. } => {
                let scale = self.cursor.long()?;
                plain::decimal(self.cursor.bytes()?, scale, arena)
            }
            _ => self.nested(id, arena),
        }
    }
}

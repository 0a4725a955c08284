//! Where a job's fields lie in the data of one schema.

use std::collections::HashMap;
use std::sync::Arc;

use bumpalo::Bump;

use super::schema::{Id, Schema, Type};
use super::walk::Walk;
use crate::model::ledger::Rejection;
use crate::record::wanted::Wanted;
use crate::record::wire::{Flaw, Scan};
use crate::record::{Slot, Value};

#[derive(Clone, Debug)]
enum Step {
    Skip(Id),
    Keep(Id, Slot),
    /// The value is named, and so are parts of it.
    KeepAndEnter(Id, Slot, Arc<Step>),
    Record(Arc<[Step]>),
    Union(Arc<[Step]>),
    Map(Id, Arc<[Entry]>),
}

#[derive(Debug)]
struct Entry {
    name: Vec<u8>,
    /// Where a name repeats the last wins, and must not keep what an earlier one held.
    slots: Vec<Slot>,
    step: Step,
}

#[derive(Debug)]
pub struct Layout {
    schema: Arc<Schema>,
    root: Step,
}

/// Unions of unions' records can reach one type in very many ways, so each is compiled once for each name.
struct Compiler<'s> {
    types: &'s [Type],
    done: HashMap<(Id, *const Wanted), Step>,
}

impl Compiler<'_> {
    fn step(&mut self, id: Id, wanted: Option<&Wanted>) -> Step {
        let Some(wanted) = wanted else { return Step::Skip(id) };
        match wanted.slot {
            Some(slot) if wanted.children.is_empty() => Step::Keep(id, slot),
            Some(slot) => Step::KeepAndEnter(id, slot, Arc::new(self.enter(id, wanted))),
            None => self.enter(id, wanted),
        }
    }

    fn enter(&mut self, id: Id, wanted: &Wanted) -> Step {
        if let Some(step) = self.done.get(&(id, std::ptr::from_ref(wanted))) {
            return step.clone();
        }
        let step = match &self.types[id] {
            Type::Record { fields, .. } => {
                Step::Record(fields.iter().map(|(name, id)| self.step(*id, wanted.get(name))).collect())
            }
            Type::Union(branches) => Step::Union(branches.iter().map(|&branch| self.enter(branch, wanted)).collect()),
            Type::Map(values) => {
                let entry = |it: &Wanted| Entry {
                    name: it.name.clone(),
                    slots: it.slots(),
                    step: self.step(*values, Some(it)),
                };
                Step::Map(*values, wanted.children.iter().map(entry).collect())
            }
            _ => Step::Skip(id),
        };
        self.done.insert((id, wanted), step.clone());
        step
    }
}

impl Layout {
    pub(in crate::record) fn new(schema: &Arc<Schema>, wanted: &Wanted) -> Self {
        let root = Compiler { types: &schema.types, done: HashMap::new() }.step(schema.root, Some(wanted));
        Self { schema: Arc::clone(schema), root }
    }

    /// Checks that `bytes` is one whole datum, and fills the slots of the fields found in it.
    #[inline]
    pub fn decode<'a>(&self, bytes: &'a [u8], arena: &'a Bump, slots: &mut [Value<'a>]) -> Result<(), Rejection> {
        let mut walk = Walk::new(&self.schema, bytes);
        let flaw = match self.root.run(&mut walk, arena, slots) {
            Ok(()) if walk.cursor.rest.is_empty() => return Ok(()),
            // Avro has no names or tags on the wire. This is often the only sign of a wrong schema.
            Ok(()) => Flaw::Invalid("bytes left over"),
            Err(flaw) => flaw,
        };
        Err(flaw.rejection("Avro", bytes.len() - walk.cursor.rest.len()))
    }
}

impl Step {
    #[inline(always)]
    fn run<'a>(&self, walk: &mut Walk<'_, 'a>, arena: &'a Bump, slots: &mut [Value<'a>]) -> Scan<()> {
        match *self {
            Step::Skip(id) => walk.skip(id),
            Step::Keep(id, slot) => walk.value(id, arena).map(|value| slots[slot] = value),
            _ => self.enter(walk, arena, slots),
        }
    }

    fn enter<'a>(&self, walk: &mut Walk<'_, 'a>, arena: &'a Bump, slots: &mut [Value<'a>]) -> Scan<()> {
        match self {
            Step::Record(fields) => {
                walk.within(fields.len(), |walk| fields.iter().try_for_each(|field| field.run(walk, arena, slots)))
            }
            Step::Union(branches) => walk.choose(branches)?.run(walk, arena, slots),
            Step::Map(values, entries) => walk.items(|walk| {
                let name = walk.cursor.bytes()?;
                let Some(entry) = entries.iter().find(|entry| entry.name == name) else { return walk.skip(*values) };
                entry.slots.iter().for_each(|&slot| slots[slot] = Value::Null);
                entry.step.run(walk, arena, slots)
            }),
            Step::KeepAndEnter(id, slot, inner) => {
                let start = walk.cursor.clone();
                slots[*slot] = walk.value(*id, arena)?;
                walk.cursor = start;
                inner.run(walk, arena, slots)
            }
            Step::Skip(_) | Step::Keep(..) => self.run(walk, arena, slots),
        }
    }
}

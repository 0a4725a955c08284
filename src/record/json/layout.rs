//! Finding a job's fields in JSON.
//!
//! One producer's records mostly have the same names in the same order. So the bytes that led to each value of the last
//! record are kept, and where the next has the same, one comparison stands for reading the name and looking it up.

use fearless_simd::{Level, Simd, dispatch};

use super::chunk::{self, Chunk, Padded};
use super::scanner::{Expected, Scan, Scanner};
use crate::model::ledger::Rejection;
use crate::record::wanted::Wanted;
use crate::record::{Slot, Value};

/// The members of an object beyond this many are always read in full.
const LEADS_MAX: usize = 256;

#[derive(Debug)]
pub struct Layout {
    level: Level,
    root: Node,
}

#[derive(Debug)]
struct Node {
    name: Vec<u8>,
    slot: Option<Slot>,
    children: Vec<Node>,
    /// By the member's place in the object that was last read here.
    prefixes: Vec<Prefix>,
}

/// From an object's opening bracket, or from the end of a value, to the start of the next value.
#[derive(Debug)]
struct Prefix {
    start: Chunk,
    /// One that is longer than a chunk never matches.
    length: usize,
    child: Option<usize>,
}

impl Layout {
    pub(in crate::record) fn new(wanted: &Wanted) -> Self {
        Self { level: Level::new(), root: Node::new(wanted) }
    }

    /// Checks that `bytes` is one JSON object, and fills the slots of the fields found in it.
    #[inline(always)]
    pub fn decode<'a>(&mut self, bytes: &'a [u8], slots: &mut [Value<'a>]) -> Result<(), Rejection> {
        // The empty path names the whole record.
        if let Some(slot) = self.root.slot {
            slots[slot] = Value::Nested(bytes);
        }
        dispatch!(self.level, simd => self.root.record(simd, bytes, slots))
    }
}

impl Node {
    fn new(wanted: &Wanted) -> Self {
        let children = wanted.children.iter().map(Self::new).collect();
        Self { name: wanted.name.clone(), slot: wanted.slot, children, prefixes: Vec::new() }
    }

    #[inline(always)]
    fn record<'a>(&mut self, simd: impl Simd, bytes: &'a [u8], slots: &mut [Value<'a>]) -> Result<(), Rejection> {
        let text = Padded::new(bytes);
        let mut scanner = Scanner::new(simd, &text);
        let scanned = if scanner.peek() == b'{' { self.object(&mut scanner, slots) } else { Err(Expected::Object) };
        match scanned {
            Ok(()) if scanner.at == bytes.len() => Ok(()),
            Ok(()) => Err(scanner.rejection(Expected::End)),
            Err(expected) => Err(scanner.rejection(expected)),
        }
    }

    #[inline(always)]
    fn object<'a>(&mut self, scanner: &mut Scanner<'_, 'a, impl Simd>, slots: &mut [Value<'a>]) -> Scan<()> {
        for place in 0.. {
            let (chunk, from) = (scanner.chunk(), scanner.at);
            let child = match self.prefixes.get(place) {
                Some(prefix) if chunk::shared_len(scanner.simd, chunk, &prefix.start) >= prefix.length => {
                    scanner.at += prefix.length;
                    prefix.child
                }
                _ if !scanner.has_item(place == 0, b'}')? => break,
                _ => {
                    let child = self.find(scanner.name()?);
                    scanner.peek();
                    self.remember(place, Prefix { start: *chunk, length: scanner.at - from, child });
                    child
                }
            };
            match child {
                None => _ = scanner.value()?,
                Some(child) => self.children[child].member(scanner, slots)?,
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn member<'a>(&mut self, scanner: &mut Scanner<'_, 'a, impl Simd>, slots: &mut [Value<'a>]) -> Scan<()> {
        let has_children = !self.children.is_empty();
        if has_children {
            // Where a name repeats the last wins, and must not keep what an earlier one held.
            self.clear(slots);
        }
        let value = if has_children && scanner.peek() == b'{' {
            scanner.descend(
                #[inline(always)]
                |scanner| self.object(scanner, slots),
            )?
        } else {
            scanner.value()?
        };
        if let Some(slot) = self.slot {
            slots[slot] = value;
        }
        Ok(())
    }

    #[inline(always)]
    fn find(&self, name: Value<'_>) -> Option<usize> {
        let mut names = self.children.iter().map(|child| &child.name);
        match name {
            // Names are short, so a loop beats a call to memcmp.
            Value::Text(name) => {
                names.position(|it| it.len() == name.len() && it.iter().zip(name).all(|(a, b)| a == b))
            }
            _ => name.text().and_then(|name| names.position(|it| **it == *name)),
        }
    }

    #[inline(always)]
    fn remember(&mut self, place: usize, prefix: Prefix) {
        if let Some(old) = self.prefixes.get_mut(place) {
            *old = prefix;
        } else if place < LEADS_MAX {
            self.prefixes.push(prefix);
        }
    }

    fn clear(&self, slots: &mut [Value<'_>]) {
        if let Some(slot) = self.slot {
            slots[slot] = Value::Null;
        }
        self.children.iter().for_each(|child| child.clear(slots));
    }
}

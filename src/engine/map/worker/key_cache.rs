//! From short fields straight to their group's row, with no key to build, hash and compare.
//!
//! Most jobs group by a few short fields, such as a status and a method. This is a cache in front of a block's table: a
//! miss costs one store, and two spellings of one key only take two places.

use crate::expr::{Datum, Expr};
use crate::model::time::Millis;
use crate::record::Value;

const PARTS_MAX: usize = 4;
const PLACES: usize = 1 << 10;

/// A pane and the fields of a key, in whole words. Equal ones have equal keys.
#[derive(Clone, Copy, Debug, Default)]
pub struct Packed {
    pane: Millis,
    /// A byte for each field: a text's length, or another type.
    kinds: u64,
    parts: [[u64; 2]; PARTS_MAX],
}

impl Packed {
    /// For a key of bare fields, which stay in their slots. `None` if there are too many, or one is too long.
    #[inline(always)]
    pub fn of_slots(pane: Millis, key: &[Expr], slots: &[Value<'_>]) -> Option<Self> {
        Self::new(pane, key, |field| {
            let (&Expr::Slot(slot) | &Expr::Declared(slot)) = field else { return None };
            match slots[slot] {
                Value::Text(text) => part(&Datum::Text(text)),
                Value::Integer(integer) => part(&Datum::Integer(integer)),
                Value::Bool(truth) => part(&Datum::Bool(truth)),
                Value::Null => part(&Datum::Null),
                _ => None,
            }
        })
    }

    /// As [`Self::of_slots`], for a key that is computed.
    #[inline(always)]
    pub fn of_values(pane: Millis, key: &[Datum<'_>]) -> Option<Self> {
        Self::new(pane, key, part)
    }

    #[inline(always)]
    fn new<T>(pane: Millis, key: &[T], pack: impl Fn(&T) -> Option<(u64, [u64; 2])>) -> Option<Self> {
        let (mut packed, mut fields) = (Self { pane, ..Self::default() }, key.iter());
        for part in &mut packed.parts {
            let Some(field) = fields.next() else { break };
            let kind;
            (kind, *part) = pack(field)?;
            packed.kinds = packed.kinds << 8 | kind;
        }
        (fields.len() == 0).then_some(packed)
    }

    #[inline(always)]
    fn place(&self) -> usize {
        const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
        // No part waits for another's product.
        let mix =
            |(part, turn): (&[u64; 2], u32)| (part[0] ^ part[1].rotate_left(29)).wrapping_mul(ODD).rotate_left(turn);
        let mixed = self.parts.iter().zip([23, 37, 11, 47]).map(mix).fold(self.pane as u64, |all, part| all ^ part);
        (mixed.wrapping_mul(ODD) >> (64 - PLACES.ilog2())) as usize
    }

    /// With no branch, and no call to memcmp.
    #[inline(always)]
    fn is(&self, other: &Self) -> bool {
        let words = self.parts.as_flattened().iter().zip(other.parts.as_flattened());
        words.fold((self.pane ^ other.pane) as u64 | (self.kinds ^ other.kinds), |differ, (a, b)| differ | (a ^ b)) == 0
    }
}

/// A field's kind, and its words.
#[inline(always)]
fn part(field: &Datum<'_>) -> Option<(u64, [u64; 2])> {
    Some(match *field {
        Datum::Text(text) => (text.len() as u64, words(text)?),
        Datum::Integer(integer) => (32, [integer as u64, 0]),
        Datum::Bool(truth) => (33, [truth.into(), 0]),
        Datum::Null => (34, [0, 0]),
        Datum::Time(time) => (35, [time as u64, 0]),
        Datum::Float(float) => (36, [float.to_bits(), 0]),
        _ => return None,
    })
}

/// The start and the end of a text, which between them hold all of it.
#[inline(always)]
fn words(text: &[u8]) -> Option<[u64; 2]> {
    Some(match text.len() {
        0 => [0, 0],
        1..4 => [u64::from(text[0]) << 8 | u64::from(text[text.len() / 2]), text[text.len() - 1].into()],
        4..8 => [text.first_chunk()?, text.last_chunk()?].map(|half| u32::from_le_bytes(*half).into()),
        8..=16 => [text.first_chunk()?, text.last_chunk()?].map(|half| u64::from_le_bytes(*half)),
        _ => return None,
    })
}

#[derive(Clone, Copy, Debug, Default)]
struct Place {
    packed: Packed,
    block: u64,
    row: usize,
}

#[derive(Debug)]
pub struct KeyCache {
    places: Box<[Place]>,
    block: u64,
}

impl KeyCache {
    pub fn new() -> Self {
        Self { places: vec![Place::default(); PLACES].into(), block: 1 }
    }

    #[inline(always)]
    pub fn get(&self, packed: &Packed) -> Option<usize> {
        let place = &self.places[packed.place()];
        (place.block == self.block && place.packed.is(packed)).then_some(place.row)
    }

    #[inline(always)]
    pub fn set(&mut self, packed: Packed, row: usize) {
        self.places[packed.place()] = Place { packed, block: self.block, row };
    }

    /// For a cache that is used as a set. Returns whether it did not have the key.
    #[inline(always)]
    pub fn insert(&mut self, packed: Packed) -> bool {
        let is_new = self.get(&packed).is_none();
        if is_new {
            self.set(packed, 0);
        }
        is_new
    }

    /// Forgets every row.
    pub fn clear(&mut self) {
        self.block += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn packed(pane: Millis, fields: &[Value<'_>]) -> Option<Packed> {
        Packed::of_slots(pane, &Vec::from_iter((0..fields.len()).map(Expr::Slot)), fields)
    }

    #[test]
    fn fields_that_differ_anywhere_are_told_apart() {
        let changed = |length: usize, at: usize| (0..length).map(|index| u8::from(index == at)).collect::<Vec<u8>>();
        let texts: Vec<_> = (0..=16).flat_map(|length| (0..=length).map(move |at| changed(length, at))).collect();
        let others = [Value::Null, Value::Bool(false), Value::Bool(true), Value::Integer(0), Value::Integer(1)];
        let values: Vec<_> = texts.iter().map(|text| Value::Text(text)).chain(others).collect();
        let keys =
            values.iter().flat_map(|&it| [(0, [it, Value::Integer(7)]), (0, [Value::Integer(7), it]), (1, [it, it])]);
        let all: Vec<_> = keys.map(|(pane, fields)| packed(pane, &fields).unwrap()).collect();
        assert!(all.iter().all(|one| all.iter().filter(|other| one.is(other)).count() == 1));
    }

    #[test]
    fn what_does_not_fit_is_not_cached() {
        assert!(packed(0, &[Value::Text(&[0; 17])]).is_none() && packed(0, &[Value::Escaped(b"a")]).is_none());
        assert!(packed(0, &[Value::Null; PARTS_MAX]).is_some() && packed(0, &[Value::Null; PARTS_MAX + 1]).is_none());
    }

    #[test]
    fn a_row_lasts_for_its_block() {
        let (mut cache, key) = (KeyCache::new(), packed(0, &[]).unwrap());
        assert_eq!(cache.get(&key), None);
        cache.set(key, 3);
        assert_eq!(cache.get(&key), Some(3));
        cache.clear();
        assert_eq!(cache.get(&key), None);
    }
}

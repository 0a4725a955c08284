//! Distinct values, by Apache DataSketches' HyperLogLog.
//!
//! Up to 6,144 values it keeps a hash of each, and is all but exact. Past that it has 2^16 registers in 64 KiB, and a
//! standard error of 0.41%.

use std::fmt;

use datasketches::hll::{HllSketch, HllType, HllUnion};

use super::key;
use crate::expr::Datum;
use crate::record::Value;
use crate::record::wire::{Cursor, Flaw, Scan, put_bytes};

const LOG_REGISTERS: u8 = 16;

#[derive(Clone, Default)]
pub struct Distinct(Option<Box<HllUnion>>);

impl fmt::Debug for Distinct {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Distinct").field(&self.count()).finish()
    }
}

impl Distinct {
    fn union(&mut self) -> &mut HllUnion {
        self.0.get_or_insert_with(|| Box::new(HllUnion::new(LOG_REGISTERS).expect("the size is in range")))
    }

    pub fn add(&mut self, datum: &Datum<'_>, buffer: &mut Vec<u8>) {
        buffer.clear();
        let bytes = match (key::push(datum, buffer), *datum) {
            // What is too long for a key is told apart by its spelling.
            (
                Err(_),
                Datum::Text(raw) | Datum::Json(raw) | Datum::Opaque(&(Value::Escaped(raw) | Value::Bulky(raw))),
            ) => raw,
            _ => buffer,
        };
        // The sketch hashes the integer's bytes as they lie in memory.
        self.union().update_value(key::hash(bytes).to_le());
    }

    pub fn merge(&mut self, other: &Distinct) {
        other.0.iter().for_each(|other| self.union().update(&other.to_sketch(HllType::Hll8)));
    }

    /// It does not depend on the order of the values, nor on how they were merged.
    pub fn count(&self) -> u64 {
        self.0.as_ref().map_or(0, |union| union.composite_estimate().round() as u64)
    }

    pub fn heap_bytes(&self) -> usize {
        self.0.as_ref().map_or(0, |union| union.estimated_size())
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        put_bytes(&self.0.as_ref().map(|union| union.serialize(HllType::Hll6)).unwrap_or_default(), out);
    }

    pub fn decode(cursor: &mut Cursor<'_>) -> Scan<Self> {
        let (bytes, mut distinct) = (cursor.bytes()?, Self::default());
        if !bytes.is_empty() {
            distinct.union().update(&HllSketch::deserialize(bytes).or(Err(Flaw::Invalid("no sketch")))?);
        }
        Ok(distinct)
    }
}

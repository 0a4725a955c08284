//! The rows of a lookup table, in memory, by the hash of each key that a query joins it by.
//!
//! A row has only the columns that queries read. Equal values have equal hashes, as `=` sees them, so the text `'7'` finds
//! the number 7. The join's condition then has the last word.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, PoisonError};

use crossbeam_utils::sync::{ShardedLock, ShardedLockReadGuard, ShardedLockWriteGuard};
use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128};

use crate::expr::Datum;
use crate::record::Number;

/// About what is kept beside a row's bytes: for its place, for its Kafka key, and for each key that it is joined by.
const ROW_BYTES: usize = 24;
const ID_BYTES: usize = 32;
const KEY_BYTES: usize = 24;

/// Its clones are one table. Each thread reads through a lock of its own, so workers do not slow each other.
#[derive(Clone, Debug, Default)]
pub struct SharedRows(Arc<ShardedLock<LookupRows>>);

impl SharedRows {
    pub fn read(&self) -> ShardedLockReadGuard<'_, LookupRows> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn write(&self) -> ShardedLockWriteGuard<'_, LookupRows> {
        self.0.write().unwrap_or_else(PoisonError::into_inner)
    }

    /// The old rows are freed after the lock is.
    pub fn replace(&self, rows: LookupRows) {
        let old = std::mem::replace(&mut *self.write(), rows);
        drop(old);
    }
}

#[derive(Debug, Default)]
pub struct LookupRows {
    /// Each begins with its number of hashes, and those. One that was deleted is empty.
    rows: Vec<Box<[u8]>>,
    free: Vec<u32>,
    /// By a hash of the Kafka key.
    by_id: BTreeMap<[u64; 2], u32>,
    by_hash: BTreeSet<(u64, u32)>,
    pub bytes: usize,
    /// For each column, whether any row has had a value in it.
    pub has_values: Vec<bool>,
    /// Tells which state of its source it was read from. `None` before it is read.
    pub version: Option<u64>,
}

fn split(row: &[u8]) -> (&[[u8; 8]], &[u8]) {
    let (hashes, columns) = row[1..].split_at(8 * usize::from(row[0]));
    (hashes.as_chunks().0, columns)
}

fn id_of(key: &[u8]) -> [u64; 2] {
    let hash = xxh3_128(key);
    [hash as u64, (hash >> 64) as u64]
}

impl LookupRows {
    /// The most keys that one table may be joined by.
    pub const KEYS_MAX: usize = u8::MAX as usize;

    pub fn count(&self) -> usize {
        self.rows.len() - self.free.len()
    }

    /// Adds a row, in place of any with its Kafka key.
    pub fn insert(&mut self, key: Option<&[u8]>, hashes: &[u64], columns: &[u8]) {
        key.into_iter().for_each(|key| self.remove(key));
        let place = self.free.pop().unwrap_or(self.rows.len() as u32);
        self.rows.resize_with(self.rows.len().max(place as usize + 1), Box::default);
        let head = [hashes.len() as u8].into_iter().chain(hashes.iter().flat_map(|hash| hash.to_le_bytes()));
        self.rows[place as usize] = head.chain(columns.iter().copied()).collect();
        self.by_hash.extend(hashes.iter().map(|&hash| (hash, place)));
        self.by_id.extend(key.map(|key| (id_of(key), place)));
        self.bytes += size(&self.rows[place as usize]) + if key.is_some() { ID_BYTES } else { 0 };
    }

    pub fn remove(&mut self, key: &[u8]) {
        let Some(place) = self.by_id.remove(&id_of(key)) else { return };
        let row = std::mem::take(&mut self.rows[place as usize]);
        split(&row).0.iter().for_each(|&hash| _ = self.by_hash.remove(&(u64::from_le_bytes(hash), place)));
        self.bytes -= size(&row) + ID_BYTES;
        self.free.push(place);
    }

    /// The columns of each row that has a key with this hash.
    #[inline]
    pub fn find(&self, hash: u64) -> impl Iterator<Item = &[u8]> {
        let found = self.by_hash.range((hash, 0)..).take_while(move |entry| entry.0 == hash);
        found.map(|&(_, place)| split(&self.rows[place as usize]).1)
    }
}

fn size(row: &[u8]) -> usize {
    ROW_BYTES + row.len() + KEY_BYTES * usize::from(row[0])
}

/// That of a table's key with this number. `None` if a part is null, and so equals nothing.
#[inline]
pub fn key_hash(number: usize, parts: &[Datum<'_>]) -> Option<u64> {
    parts.iter().try_fold(number as u64, |seed, part| {
        let integer = |integer: i128| xxh3_64_with_seed(&integer.to_le_bytes(), seed);
        Some(match part.unwrapped() {
            Datum::Null => return None,
            Datum::Integer(value) | Datum::Time(value) | Datum::Date(value) => integer(value.into()),
            Datum::Interval(interval) => integer(interval.length()),
            part if let Ok(number) = part.numeric().and_then(|numeric| Datum::from(numeric).number()) => match number {
                Number::Integer(value) => integer(value),
                Number::Float(float) => integer(float.to_bits().into()),
            },
            part if let Ok(truth) = part.boolean() => integer(truth.into()),
            part @ Datum::Text([_, _, _, _, b'-', _, _, b'-', ..]) if let Ok(time) = part.time() => {
                integer(time.into())
            }
            Datum::Json(json) if let Ok(text) = serde_json::from_slice::<String>(json) => {
                xxh3_64_with_seed(text.as_bytes(), seed)
            }
            part @ Datum::Json(_) => {
                let mut canonical = Vec::new();
                part.write_canonical(&mut canonical);
                xxh3_64_with_seed(&canonical, seed)
            }
            part => xxh3_64_with_seed(part.bytes(), seed),
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::expr::Decimal;
    use crate::expr::order::compare;

    #[test]
    fn values_that_are_equal_have_one_hash() {
        let texts =
            ["7", "007", "7.0", "0.5", "true", "1", "é", "1970-01-02", "89014103211118510720", "89014103211118510721"];
        let others = [
            Datum::Integer(7),
            Datum::Integer(1),
            Datum::Float(7.0),
            Datum::Digits(b"7e0"),
            Datum::Digits(b"0.50"),
            Datum::Decimal(Decimal::parse("7.00", None).unwrap()),
            Datum::Bool(true),
            Datum::Json(b"7"),
            Datum::Json(br#""\u00e9""#),
            Datum::Date(86_400_000_000),
        ];
        let all = Vec::from_iter(texts.map(|text| Datum::Text(text.as_bytes())).into_iter().chain(others));
        let equal = all
            .iter()
            .flat_map(|a| all.iter().map(move |b| (a, b)))
            .filter(|(a, b)| compare(a, b).is_ok_and(|it| it.is_eq()));
        assert!(equal.inspect(|(a, b)| assert_eq!(key_hash(0, &[**a]), key_hash(0, &[**b]), "{a} {b}")).count() > 70);
        assert_ne!(key_hash(0, &all[8..9]), key_hash(0, &all[9..10]));
        assert_eq!(key_hash(0, &[all[0], Datum::Null]), None);
    }

    #[test]
    fn a_row_is_replaced_and_deleted_by_its_kafka_key_and_leaves_nothing() {
        let mut rows = LookupRows::default();
        let found = |rows: &LookupRows| [1, 2].map(|hash| Vec::from_iter(rows.find(hash)).concat());
        [(b"a", 1, b"x"), (b"b", 1, b"y"), (b"a", 2, b"z")]
            .iter()
            .for_each(|(key, hash, row)| rows.insert(Some(*key), &[*hash], *row));
        assert_eq!((rows.count(), found(&rows)), (2, [b"y".to_vec(), b"z".to_vec()]));
        [b"a", b"b", b"c"].iter().for_each(|key| rows.remove(*key));
        assert_eq!((rows.count(), rows.bytes, found(&rows)), (0, 0, [vec![], vec![]]));
    }
}

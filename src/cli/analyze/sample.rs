//! The keys of the records that were sampled, by number.

use std::borrow::Cow;

use foldhash::HashMap;
use xxhash_rust::xxh3::xxh3_64;

use crate::control::grouping::Hash;
use crate::engine::repartition;
use crate::model::block::Record;
use crate::record::{Decoder, Field, Fields, RecordReader, Slot, Syntax, Value};

/// The number of the null key.
pub const NULL: u32 = 0;

/// The most keys that a report lists. Later ones get a label only if they come twice, so unique keys cost little.
const LISTED_MAX: usize = 1_000;

const LABEL_BYTES: usize = 200;

#[derive(Debug)]
pub struct Sample {
    pub(super) topic: String,
    decoder: Decoder,
    reader: RecordReader,
    slot: Slot,
    numbers: HashMap<u64, u32>,
    pub(super) hashes: Vec<Option<Hash>>,
    pub(super) labels: HashMap<u32, String>,
    /// The key of each record of each partition.
    pub(super) partitions: Vec<Vec<u32>>,
    /// The records whose key field could not be read.
    pub(super) unreadable: u64,
}

impl Sample {
    pub fn new(topic: &str, partitions: usize, key: &Field, syntax: Syntax) -> Self {
        let mut fields = Fields::default();
        let slot = fields.slot(key);
        let (decoder, partitions) = (Decoder::new(syntax, fields), vec![Vec::new(); partitions]);
        let (numbers, labels) = Default::default();
        Self {
            topic: topic.into(),
            reader: RecordReader::new(&decoder),
            decoder,
            slot,
            numbers,
            hashes: vec![None],
            labels,
            partitions,
            unreadable: 0,
        }
    }

    pub fn add(&mut self, partition: i32, record: &impl Record) {
        match self.number(partition, record) {
            Some(number) => self.partitions[partition as usize].push(number),
            None => self.unreadable += 1,
        }
    }

    fn number(&mut self, partition: i32, record: &impl Record) -> Option<u32> {
        let (origin, body) = ((self.topic.as_str(), partition), self.decoder.body_if_named(record));
        let key = |slots: &[Value<'_>]| Ok(repartition::key_of(slots[self.slot])?.map(Cow::into_owned));
        let Some(key) = self.reader.read(&self.decoder, origin, record, body, key).ok()? else { return Some(NULL) };
        let next = self.hashes.len() as u32;
        let number = *self.numbers.entry(xxh3_64(&key)).or_insert(next);
        if number == next {
            self.hashes.push(Some(repartition::hash(&key)));
        }
        if number != next || self.hashes.len() <= LISTED_MAX + 1 {
            self.labels.entry(number).or_insert_with(|| label(&key));
        }
        Some(number)
    }

    /// `read` is the share of each partition's part that was read. All are cut to the least, or the partition that was
    /// slowest to read, which is the busiest, would look less busy.
    pub fn even_out(&mut self, read: &[f64]) {
        let least = read.iter().copied().fold(1.0, f64::min);
        for (keys, read) in self.partitions.iter_mut().zip(read).filter(|&(_, &read)| read > least) {
            keys.truncate((keys.len() as f64 * least / read).round() as usize);
        }
    }

    /// All keys, as if the partitions had been written side by side at steady rates.
    pub(super) fn interleaved(&self) -> Vec<u32> {
        let timed = |keys: &'_ Vec<u32>| -> Vec<(f32, u32)> {
            keys.iter().enumerate().map(|(index, &key)| ((index as f32 + 0.5) / keys.len() as f32, key)).collect()
        };
        let mut all: Vec<_> = self.partitions.iter().flat_map(timed).collect();
        all.sort_by(|a, b| a.0.total_cmp(&b.0));
        all.into_iter().map(|(_, key)| key).collect()
    }
}

/// The key as text, with `\x` escapes if it is not UTF-8.
fn label(key: &[u8]) -> String {
    let shown = match str::from_utf8(key) {
        Ok(text) => text[..text.floor_char_boundary(LABEL_BYTES)].to_owned(),
        Err(_) => key[..key.len().min(LABEL_BYTES)].escape_ascii().to_string(),
    };
    if key.len() > LABEL_BYTES { shown + "..." } else { shown }
}

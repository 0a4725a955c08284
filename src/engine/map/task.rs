//! What workers are given, and what they give back. A map task combines or copies one block. A reduce task combines one
//! reducer's share of a batch.

use crate::engine::output::Message;
use crate::engine::repartition::Copies;
use crate::expr::Skips;
use crate::model::block::{Offset, Piece, Records, Ticket, TopicPartition};
use crate::model::ledger::{Entry, Fate, Tally};
use crate::model::time::Millis;
use crate::model::timeline::{Dated, LateCause, Timeline};
use crate::model::window::Windows;
use crate::record::catalog::SchemaId;
use crate::state::{Rows, Table, key};

/// Fewer rows than this are always combined.
const SAMPLED_FROM: usize = 8_192;

/// One key in this many is counted, to tell how often the keys of more rows repeat.
const SAMPLE_EVERY: u64 = 16;

/// Combining a row costs about a quarter of sending and merging it. So it pays only where it leaves less than this share.
const WORTH_COMBINING: f64 = 0.75;

#[derive(Debug)]
pub struct MapTask<R> {
    pub ticket: Ticket,
    pub records: Records<R>,
    /// The partition's watermark so far. Blocks that are still running may raise it.
    pub promise: Millis,
    /// A record whose pane starts at or after this is `future`. Only a debt has such a limit.
    pub before: Millis,
    /// The wall clock when the task was made.
    pub wall: Millis,
}

#[derive(Debug)]
pub struct Mapped<R> {
    /// Kept until the block is settled, in case the blocks before it turn out to make some of it late.
    pub task: MapTask<R>,
    pub tally: Tally,
    /// After them come the rows of the queries that write one for each record.
    pub dead_letters: Vec<Message>,
    /// The combined rows, for each reducer. If some records were set apart from the sample, as many again follow.
    pub bundles: Vec<Rows>,
    /// What a job that repartitions has in their place.
    pub copies: Copies,
    /// Of the records that had a good time and were not late, filtered or not.
    pub times: Option<Times>,
    pub oldest_timestamp: Option<Millis>,
    /// The schemas that the decoder did not have. If there are any, the block must be mapped again.
    pub unknown: Vec<SchemaId>,
}

/// A task as a worker gets it. A release has fixed the fields of [`MapTask`], so all else is beside it.
#[derive(Debug)]
pub struct Dispatch<R> {
    pub task: MapTask<R>,
    /// What has moved the task's watermark.
    pub timeline: Timeline,
    /// The worker stops early once its output takes this much memory. A compressed block's size does not bound that.
    pub output_max: usize,
    /// A scan stops early once it has parsed this many records. It was sized for few to match.
    pub parsed_max: u64,
}

/// All that a worker gives back. A release has fixed the fields of [`Mapped`] too.
#[derive(Debug)]
pub struct Finished<R> {
    pub mapped: Mapped<R>,
    pub notes: Notes,
}

/// What a worker has noticed in a block.
#[derive(Debug, Default)]
pub struct Notes {
    /// The block's newest record, late or not, if it is newer than the timeline's.
    pub newest: Option<Dated>,
    /// The latest event time of any of its records, in a scan too.
    pub reach: Option<Millis>,
    /// How many records were late, for each kind of cause.
    pub late: Vec<(LateCause, u64)>,
    /// The least watermark that would have made a record late for a query that took it.
    pub late_at: Option<Millis>,
    /// The watermark at which all rows that the block causes are final.
    pub last_window_end: Option<Millis>,
    /// One for each query that has skipped values.
    pub skipped: Vec<Skips>,
    /// The first record that was not mapped, if the worker stopped early.
    pub stopped_at: Option<Offset>,
    pub passed: Passed,
    /// Whether the registry had no schema for some record.
    pub lacked_schema: bool,
}

/// The records of a block that have their fate in the other pass over its range.
#[derive(Clone, Copy, Debug, Default)]
pub struct Passed {
    pub parsed: u64,
    pub unparsed: u64,
}

impl<R> From<MapTask<R>> for Dispatch<R> {
    fn from(task: MapTask<R>) -> Self {
        Self { task, timeline: Timeline::default(), output_max: usize::MAX, parsed_max: u64::MAX }
    }
}

impl<R> Finished<R> {
    /// How many records the worker has parsed.
    pub fn parsed(&self) -> u64 {
        self.mapped.tally.total() + self.notes.passed.parsed
    }

    /// For a block of `[aggregate]` whose notes were not kept.
    pub fn without_notes(mapped: Mapped<R>, windows: Windows) -> Self {
        let last_pane = mapped.bundles.iter().flat_map(Rows::iter).map(|(pane, ..)| pane).max();
        Self {
            mapped,
            notes: Notes { last_window_end: last_pane.map(|pane| windows.last_end(pane)), ..Notes::default() },
        }
    }
}

impl<R> Mapped<R> {
    pub fn entry(&self, fate: Fate) -> Entry {
        let Ticket { source: partition, offsets, .. } = &self.task.ticket;
        Entry { source: *partition, offsets: offsets.clone(), fate, tally: self.tally, oldest: self.oldest_timestamp }
    }

    /// The memory of what the worker has made.
    pub(super) fn output_bytes(&self) -> usize {
        let rows: usize = self.bundles.iter().map(Rows::bytes).sum();
        rows + self.copies.bytes()
            + self.dead_letters.iter().map(|it| it.key.len() + it.value.capacity()).sum::<usize>()
    }
}

impl<R: Piece> MapTask<R> {
    /// The offsets that the task stands for when its cost is learnt. They are capped, or a wide gap left by compaction
    /// would make records look free.
    pub(super) fn work(&self) -> u64 {
        let offsets = &self.ticket.offsets;
        offsets.end.abs_diff(offsets.start).min(4 * self.records.count())
    }

    /// Keeps the offsets before `offset`, and returns a task for the rest.
    pub(super) fn split_off(&mut self, offset: Offset) -> Self {
        let head = self.records.take_before(offset);
        Self { ticket: self.ticket.split_off(offset), records: std::mem::replace(&mut self.records, head), ..*self }
    }
}

/// Event times in a block: that of its first record, the least, and the greatest.
#[derive(Clone, Copy, Debug)]
pub struct Times {
    pub first: Millis,
    pub oldest: Millis,
    pub newest: Millis,
}

/// Rows, with the partition and first offset of the stratum that they are a sample of, if any.
pub type Bundle = (Option<(TopicPartition, Offset)>, Rows);

#[derive(Debug)]
pub struct ReduceTask {
    pub batch: u64,
    pub bundles: Vec<Bundle>,
}

#[derive(Debug)]
pub struct Reduced {
    pub batch: u64,
    /// One for each stratum, and one for all else, unless their keys hardly repeat.
    pub bundles: Vec<Bundle>,
}

impl ReduceTask {
    pub fn run(mut self) -> Reduced {
        if !self.is_worth_combining() {
            return Reduced { batch: self.batch, bundles: self.bundles };
        }
        self.bundles.sort_by_key(|&(stratum, _)| stratum);
        let combine = |bundles: &mut [Bundle]| {
            let mut table = Table::default();
            bundles.iter_mut().for_each(|(_, rows)| table.absorb(rows));
            (bundles[0].0, table.into_rows())
        };
        Reduced { batch: self.batch, bundles: self.bundles.chunk_by_mut(|a, b| a.0 == b.0).map(combine).collect() }
    }

    fn is_worth_combining(&self) -> bool {
        let bundles = || self.bundles.iter().map(|(_, rows)| rows);
        if bundles().map(Rows::count).sum::<usize>() < SAMPLED_FROM {
            return true;
        }
        // The low half of the hash has chosen this reducer.
        let is_sampled = |key| (key::hash(key) >> 32).is_multiple_of(SAMPLE_EVERY);
        let (mut distinct, sample) = (Table::default(), bundles().flat_map(Rows::iter).filter(|row| is_sampled(row.1)));
        let sampled = sample.map(|(pane, key, _)| distinct.row(pane, key)).count();
        // A few keys can make many rows, and none of them be in the sample.
        sampled < SAMPLED_FROM / 2 / SAMPLE_EVERY as usize
            || (distinct.rows().count() as f64) < WORTH_COMBINING * sampled as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::Values;

    /// The rows that are left of 20,000 with this many keys.
    fn reduced(keys: usize) -> usize {
        let bundle = |first: usize| {
            let mut rows = Rows::default();
            for key in (first..first + 1_000).map(|row| (row % keys).to_string()) {
                rows.push(0, key.as_bytes(), Values::default().decode(1, &[]).unwrap());
            }
            (None, rows)
        };
        let bundles = ReduceTask { batch: 0, bundles: (0..20_000).step_by(1_000).map(bundle).collect() }.run().bundles;
        assert_eq!(bundles.iter().flat_map(|(_, rows)| rows.iter()).map(|row| row.2.seen).sum::<u64>(), 20_000);
        bundles.iter().map(|(_, rows)| rows.count()).sum()
    }

    #[test]
    fn rows_are_combined_unless_their_keys_hardly_repeat() {
        assert_eq!([1, 3, 1_000, 12_000, 18_000].map(reduced), [1, 3, 1_000, 12_000, 20_000]);
    }
}

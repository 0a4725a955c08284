//! The operator of a query that aggregates: it combines a block's records into one row for each pane and key, and
//! deals the rows out to the reducers.

use super::event_time::EventClock;
use super::key_cache::{KeyCache, Packed};
use super::{Kept, Operator, Output};
use crate::control::grouping::{Grouper, Hash};
use crate::engine::finding::Skipped;
use crate::engine::map::task::{MapTask, Notes};
use crate::job::pipeline::{AggregateQuery, Source};
use crate::model::block::Record;
use crate::model::ledger::Rejection;
use crate::model::time::Millis;
use crate::model::timeline::Timeline;
use crate::record::{Decoder, Value};
use crate::state::{Rows, Table, key};

/// How much of a skipped value is shown.
const EXAMPLE_BYTES: usize = 60;

/// A worker's table of groups. It is emptied after each block, and keeps its memory.
#[derive(Debug)]
pub struct Groups {
    table: Table,
    cache: KeyCache,
    /// Where a key is built.
    key: Vec<u8>,
    grouper: Box<dyn Grouper>,
    reducers: usize,
}

impl Groups {
    pub fn new(query: &AggregateQuery, reducers: usize) -> Self {
        let grouper = query.scheme.grouper(reducers);
        Self { table: Table::default(), cache: KeyCache::new(), key: Vec::new(), grouper, reducers }
    }

    /// Counts a record into its group. Returns how many of its values were skipped.
    #[inline(always)]
    fn add(&mut self, query: &AggregateQuery, pane: Millis, slots: &[Value<'_>]) -> Result<u64, Rejection> {
        let packed = Packed::new(pane, &query.key, slots);
        let row = match packed.as_ref().and_then(|packed| self.cache.get(packed)) {
            Some(row) => row,
            None => {
                let row = self.look_up(query, pane, slots)?;
                packed.into_iter().for_each(|packed| self.cache.set(packed, row));
                row
            }
        };
        Ok(query.values.accumulate(self.table.state_at(row), slots, &mut self.key))
    }

    #[inline(never)]
    fn look_up(&mut self, query: &AggregateQuery, pane: Millis, slots: &[Value<'_>]) -> Result<usize, Rejection> {
        key::encode(query.key.iter().map(|part| part.value(slots)), &mut self.key)?;
        Ok(self.table.row(pane, &self.key))
    }

    /// Empties the table into one bundle for each reducer.
    fn deal(&mut self) -> Vec<Rows> {
        // Rows are routed, not records: each row is one merge for its reducer, however many records it stands for.
        let hashes: Vec<_> = self.table.rows().iter().map(|(_, key, _)| Some(key::hash(key) as Hash)).collect();
        let (reducers, mut sizes) = (self.grouper.route(&hashes), vec![(0, 0); self.reducers]);
        for ((_, key, _), &reducer) in self.table.rows().iter().zip(&reducers) {
            let (rows, key_bytes) = &mut sizes[reducer as usize];
            (*rows, *key_bytes) = (*rows + 1, *key_bytes + key.len());
        }
        let mut bundles = Vec::from_iter(sizes.into_iter().map(|(rows, key_bytes)| Rows::with_room(rows, key_bytes)));
        let mut reducers = reducers.into_iter();
        self.table.drain(|pane, key, state| {
            bundles[reducers.next().expect("each row has a reducer") as usize].push(pane, key, state)
        });
        self.cache.clear();
        bundles
    }
}

pub struct Combiner<'a> {
    source: &'a Source,
    query: &'a AggregateQuery,
    groups: &'a mut Groups,
    clock: EventClock,
    skipped: Option<Skipped>,
}

impl<'a> Combiner<'a> {
    pub fn new<R>(
        source: &'a Source,
        query: &'a AggregateQuery,
        groups: &'a mut Groups,
        task: &MapTask<R>,
        timeline: Timeline,
    ) -> Self {
        Self { source, query, groups, clock: EventClock::new(query.windows, task, timeline), skipped: None }
    }

    #[cold]
    fn note_skipped(&mut self, values: u64, record: &impl Record, slots: &[Value<'_>]) {
        let example = || {
            let (column, value) = self.query.values.first_skipped(slots).expect("a value was skipped");
            let mut json = Vec::new();
            // A value that is too large to be a key is shown as far as it was written.
            _ = key::encode([value].into_iter(), &mut json);
            let text = String::from_utf8_lossy(&json[..json.len().min(EXAMPLE_BYTES)]).into();
            Skipped { values: 0, offset: record.offset(), column: column.into(), text }
        };
        self.skipped.get_or_insert_with(example).values += values;
    }
}

impl Operator for Combiner<'_> {
    #[inline(always)]
    fn body<'a>(decoder: &Decoder, record: &'a impl Record) -> Option<&'a [u8]> {
        Some(decoder.body(record)).filter(|body| !body.is_empty())
    }

    /// A record takes the first fate that fits: filtered, no time, future, late, counted.
    #[inline(always)]
    fn push(
        &mut self,
        record: &impl Record,
        timestamp: Option<Millis>,
        slots: &[Value<'_>],
    ) -> Result<Kept, Rejection> {
        // A filtered record moves the watermark too, or windows would stay open while nothing passes the filter.
        let pane = self.clock.pane_of(self.source, record, timestamp, slots);
        if !self.source.accepts(slots) {
            return Ok(Kept::Filtered);
        }
        let pane = pane.map_err(|fault| self.clock.reject(self.source, fault))?;
        let skipped = self.groups.add(self.query, pane, slots)?;
        if skipped > 0 {
            self.note_skipped(skipped, record, slots);
        }
        Ok(Kept::Counted)
    }

    fn bytes(&self) -> usize {
        self.groups.table.least_bytes()
    }

    fn finish(self) -> Output {
        let notes = Notes { skipped: self.skipped, ..self.clock.notes() };
        Output { bundles: self.groups.deal(), times: self.clock.times(), notes, ..Output::default() }
    }
}

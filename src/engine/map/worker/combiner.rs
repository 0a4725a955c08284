//! The operator of a query that aggregates: it combines a block's records into one row for each pane and key, and
//! deals the rows out to the reducers.

use super::event_time::EventClock;
use super::key_cache::{KeyCache, Packed};
use super::{Kept, Operator, Output};
use crate::control::grouping::{Grouper, Hash};
use crate::engine::map::task::MapTask;
use crate::job::pipeline::{AggregateQuery, Source};
use crate::model::block::Record;
use crate::model::ledger::Rejection;
use crate::model::time::Millis;
use crate::record::{Decoder, Value};
use crate::state::{Rows, Table, key};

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

    /// Counts a record into its group.
    #[inline(always)]
    fn add(&mut self, query: &AggregateQuery, pane: Millis, slots: &[Value<'_>]) -> Result<(), Rejection> {
        let fields = || query.key.iter().map(|part| part.value(slots));
        let packed = Packed::new(pane, fields());
        let row = match packed.as_ref().and_then(|packed| self.cache.get(packed)) {
            Some(row) => row,
            None => {
                key::encode(fields(), &mut self.key)?;
                let row = self.table.row(pane, &self.key);
                packed.into_iter().for_each(|packed| self.cache.set(packed, row));
                row
            }
        };
        query.values.add(self.table.state_at(row), slots, &mut self.key);
        Ok(())
    }

    /// Empties the table into one bundle for each reducer.
    fn deal(&mut self) -> Vec<Rows> {
        let mut bundles: Vec<Rows> = (0..self.reducers).map(|_| Rows::default()).collect();
        // Rows are routed, not records: each row is one merge for its reducer, however many records it stands for.
        let hashes: Vec<_> = self.table.rows().iter().map(|(_, key, _)| Some(key::hash(key) as Hash)).collect();
        let mut reducers = self.grouper.route(&hashes).into_iter();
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
}

impl<'a> Combiner<'a> {
    pub fn new<R>(source: &'a Source, query: &'a AggregateQuery, groups: &'a mut Groups, task: &MapTask<R>) -> Self {
        Self { source, query, groups, clock: EventClock::new(query.windows, task) }
    }
}

impl Operator for Combiner<'_> {
    #[inline(always)]
    fn body<'a>(decoder: &Decoder, record: &'a impl Record) -> Option<&'a [u8]> {
        Some(decoder.body(record)).filter(|body| !body.is_empty())
    }

    /// A record takes the first fate that fits: filtered, no time, future, late, counted.
    #[inline(always)]
    fn push(&mut self, _: &impl Record, timestamp: Option<Millis>, slots: &[Value<'_>]) -> Result<Kept, Rejection> {
        // A filtered record moves the watermark too, or windows would stay open while nothing passes the filter.
        let pane = self.clock.pane_of(self.source, timestamp, slots);
        if !self.source.accepts(slots) {
            return Ok(Kept::Filtered);
        }
        let pane = pane.map_err(|fault| fault.rejection(self.source, self.query.windows))?;
        self.groups.add(self.query, pane, slots).map(|()| Kept::Counted)
    }

    fn finish(self) -> Output {
        Output { bundles: self.groups.deal(), times: self.clock.times(), ..Output::default() }
    }
}

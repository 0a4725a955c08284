//! States by key and label: the newest in a hash table, and the rest in runs.
//!
//! A *label* keeps states of one key apart. Samples are labelled with their stratum, and all else with 0.
//!
//! Past its limit of groups, a table keeps those with the smallest key hashes, and merges the rest into one overflow
//! group. A key that is among the smallest of all is among the smallest of any part, so a group that is kept has lost no
//! record, whatever the order of the input.

use std::hint::black_box;
use std::sync::Arc;

use super::compaction::{Compaction, LimitedWriter, Priority};
use super::pool::Reservation;
use super::{Decoder, Lost, Pool, Run};
use crate::state::{Rows, State, Table, key};

/// A compaction merges this many rows for each new one, so that it ends before the next is due.
const COMPACTION_PACE: usize = 4;

/// This many rows are encoded to tell the size of all.
const ROWS_MEASURED: usize = 32;

#[derive(Clone, Debug)]
struct Fresh {
    table: Table,
    /// What the states hold beside their own size. They grow in place, so it is counted as they do.
    heap_bytes: usize,
    reservation: Reservation,
}

/// A hash table that is read where it is. If its owner changes it meanwhile, that makes a copy.
#[derive(Clone, Debug)]
pub struct Loan(Arc<Fresh>);

impl Loan {
    pub fn rows(&self) -> &Rows {
        self.0.table.rows()
    }
}

#[derive(Debug)]
pub struct SpillTable {
    pool: Pool,
    fresh: Option<Box<Fresh>>,
    /// In place of that, from a loan until the next change.
    lent: Option<Arc<Fresh>>,
    /// Oldest first.
    runs: Vec<Run>,
    compaction: Option<Box<Compaction>>,
    groups_max: usize,
    /// Keys of this priority or a greater one are in the overflow.
    cut: Option<Priority>,
    /// The rows merged since the last [`Self::settle`].
    unsettled: usize,
    /// The pool's moment when it last got a row. It is `None` once it has been chilled.
    used_at: Option<u64>,
}

impl SpillTable {
    /// How many keys [`Self::prefetch`] takes.
    pub const PREFETCHED: usize = Table::WARMED;

    pub fn new(pool: &Pool) -> Self {
        Self::with_limit(pool, usize::MAX)
    }

    pub fn with_limit(pool: &Pool, groups_max: usize) -> Self {
        let (fresh, lent, runs, compaction, cut, unsettled, used_at) = Default::default();
        Self { pool: pool.clone(), fresh, lent, runs, compaction, groups_max, cut, unsettled, used_at }
    }

    fn fresh(&self) -> Option<&Fresh> {
        self.fresh.as_deref().or(self.lent.as_deref())
    }

    /// The group that a key's records are counted in: its own, or the overflow.
    #[inline]
    pub fn group_of<'k>(&self, key: &'k [u8]) -> &'k [u8] {
        if self.cut.as_ref().is_some_and(|cut| (key::hash(key), key) >= (cut.0, &cut.1)) { key::OVERFLOW } else { key }
    }

    /// A hint that these keys are about to be merged, with no label.
    pub fn prefetch<'k>(&self, keys: impl Iterator<Item = &'k [u8]>) {
        if let Some(fresh) = &self.fresh {
            fresh.table.warm(0, keys);
        }
    }

    /// This is where a key that the grouping split among reducers becomes whole again. Call [`Self::settle`] after a few.
    #[inline]
    pub fn merge(&mut self, key: &[u8], label: i64, new: State) {
        let key = self.group_of(key);
        let empty = || Fresh { table: Table::default(), heap_bytes: 0, reservation: self.pool.reserve() };
        let fresh = self.fresh.get_or_insert_with(|| self.lent.take().map_or_else(empty, Arc::unwrap_or_clone).into());
        let state = fresh.table.state(label, key);
        fresh.heap_bytes -= state.heap_bytes();
        state.absorb(new);
        fresh.heap_bytes += state.heap_bytes();
        self.unsettled += 1;
    }

    /// Accounts for the new rows, and does their share of the upkeep. The hash table is sealed if it has `rows_max`.
    /// `relabel` may give neighbouring labels the same one.
    pub fn settle(
        &mut self,
        rows_max: usize,
        decoder: &impl Decoder,
        relabel: impl Fn(i64) -> i64,
    ) -> Result<(), Lost> {
        let Some(fresh) = self.fresh.as_mut().filter(|_| self.unsettled > 0) else { return Ok(()) };
        fresh.reservation.resize(size_of::<Fresh>() + fresh.table.peak_bytes() + fresh.heap_bytes);
        self.used_at = Some(self.pool.moment());
        // Applying the limit takes a pass over all groups, so a quarter more may gather first.
        if fresh.table.rows().count() >= rows_max.min(self.groups_max.saturating_add(self.groups_max / 4 + 16)) {
            self.seal();
        }
        if self.compaction.is_none() {
            self.compaction = Compaction::if_due(&self.runs, &self.pool, self.groups_max).map(Box::new);
        }
        let rows = COMPACTION_PACE * std::mem::take(&mut self.unsettled);
        if let Some(mut compaction) = self.compaction.take() {
            if compaction.advance(rows, decoder, relabel)? {
                let runs = self.finish(compaction.output);
                self.runs.splice(compaction.inputs, runs);
            } else {
                self.compaction = Some(compaction);
            }
        }
        Ok(())
    }

    fn finish(&mut self, output: LimitedWriter) -> Vec<Run> {
        let (runs, cut) = output.finish(&self.pool);
        self.cut = self.cut.take().into_iter().chain(cut).min();
        runs
    }

    /// Turns the hash table into a run, and returns all runs.
    pub fn seal(&mut self) -> &[Run] {
        if let Some(fresh) = self.fresh.take().map(|fresh| *fresh).or(self.lent.take().map(Arc::unwrap_or_clone)) {
            let runs = self.finish(self.write(fresh.table.into_rows()));
            self.runs.extend(runs);
        }
        &self.runs
    }

    /// Adds the rows of a run, to which no limit applies.
    pub fn add(&mut self, run: Run) {
        self.runs.extend((run.rows() > 0).then_some(run));
    }

    /// Whether it has put any group in the overflow.
    pub fn has_overflowed(&self) -> bool {
        self.cut.is_some()
    }

    /// All of its rows, if they are in the hash table, within the limit, and have cells that would be costly to encode.
    /// It lends no members, which only a merge counts.
    pub fn lend(&mut self) -> Option<Loan> {
        let rows = self.fresh().filter(|fresh| fresh.heap_bytes > 0 && self.runs.is_empty())?.table.rows();
        if rows.count() >= self.groups_max || rows.iter().any(|(_, key, _)| key::set_of(key).is_some()) {
            return None;
        }
        self.lent = self.fresh.take().map(Arc::from).or(self.lent.take());
        self.lent.clone().map(Loan)
    }

    /// As [`Self::seal`], from a copy of the hash table.
    pub fn copy(&self) -> Vec<Run> {
        let rows = self.fresh().map(|fresh| fresh.table.rows().clone()).unwrap_or_default();
        [self.runs.clone(), self.write(rows).finish(&self.pool).0].concat()
    }

    fn write(&self, mut rows: Rows) -> LimitedWriter {
        let (mut output, mut cells) = (LimitedWriter::new(&self.pool, self.groups_max), Vec::new());
        for chunk in sorted(&rows).chunks(Self::PREFETCHED) {
            // In this order the rows lie far apart in memory. Touching a few at once lets their cache misses overlap.
            chunk.iter().for_each(|&(_, row)| _ = black_box(rows.at(row).1.first().copied()));
            for &(hash, row) in chunk {
                // Each state is dropped as it is encoded, or a table of sketches would be in memory twice.
                let (label, key, state) = rows.take(row);
                if output.keeps(hash, key) {
                    cells.clear();
                    state.put_cells(&mut cells);
                    output.writer.push((hash, key, label), state.seen, &cells);
                } else {
                    output.overflow.absorb(state);
                }
            }
        }
        output
    }

    /// Readies all of it for the disk, unless it has got a row since the pool's `moment`.
    pub fn chill_if_unused_since(&mut self, moment: u64) {
        if self.used_at.take_if(|used_at| *used_at < moment).is_some() {
            self.compaction = None;
            self.seal().iter().for_each(Run::chill);
        }
    }

    /// How much sealing would gain: the memory of the hash table, times how long it has not been used.
    pub fn coldness(&self, moment: u64) -> Option<u128> {
        let is_read = self.lent.as_ref().is_some_and(|lent| Arc::strong_count(lent) > 1);
        Some(
            self.fresh().filter(|_| !is_read)?.reservation.bytes() as u128
                * u128::from(moment - self.used_at.unwrap_or(0)),
        )
    }

    /// A key may count more than once.
    pub fn rows(&self) -> usize {
        self.fresh().map_or(0, |fresh| fresh.table.rows().count()) + self.runs.iter().map(Run::rows).sum::<usize>()
    }

    /// Its size, in memory and on the disk together.
    pub fn bytes(&self) -> usize {
        self.fresh().map_or(0, |fresh| fresh.reservation.bytes()) + self.runs.iter().map(Run::bytes).sum::<usize>()
    }

    /// About what its rows would take as partials.
    pub fn encoded_bytes(&self) -> usize {
        let sampled = |rows: &Rows| {
            let step = rows.count().div_ceil(ROWS_MEASURED).max(1);
            let measured = (0..rows.count()).step_by(step).map(|row| rows.group_at(row));
            step * measured.map(|(key, state)| key.len() + state.encode_cells().len() + 3).sum::<usize>()
        };
        self.fresh().map_or(0, |fresh| sampled(fresh.table.rows())) + self.runs.iter().map(Run::bytes).sum::<usize>()
    }
}

/// The hash and the place of each row, in the order of a run.
pub fn sorted(rows: &Rows) -> Vec<(u64, usize)> {
    let mut order: Vec<_> = rows.iter().map(|(_, key, _)| key::route_hash(key)).zip(0..).collect();
    order.sort_unstable_by_key(|&(hash, _)| hash);
    for route in order.chunk_by_mut(|a, b| a.0 == b.0).filter(|route| route.len() > 1) {
        route.sort_unstable_by_key(|&(_, row)| rows.at(row).0);
        key::sort(route, |&(_, row)| rows.at(row).1);
    }
    order
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::state::spill::testing::{Counts, pool_on_disk};
    use crate::state::spill::{Merger, Usage};

    /// Each row comes once, or the map would have too few records.
    fn contents(runs: &[Run]) -> BTreeMap<(Vec<u8>, i64), u64> {
        let (mut merger, mut rows) = (Merger::new(runs, 0), BTreeMap::new());
        while let Some(row) = merger.next(&Counts).unwrap() {
            rows.insert((row.key.clone(), row.label), row.take_state(&Counts).seen);
        }
        rows
    }

    #[test]
    fn keys_that_repeat_take_a_bounded_space_in_few_runs_and_lose_no_record() {
        let (_, pool) = pool_on_disk(4_000);
        let (mut table, mut expected) = (SpillTable::new(&pool), BTreeMap::new());
        for record in 0..100_000_i64 {
            let (key, label) = ((record * 7_919 % 2_003).to_string().into_bytes(), record % 2);
            table.merge(&key, label, State::of_count(1));
            *expected.entry((key, label)).or_default() += 1;
            table.settle(50, &Counts, |label| label).unwrap();
            pool.shrink_to(4_000);
            assert!(table.rows() < 3 * 4_006 && table.runs.len() < 50, "{} in {}", table.rows(), table.runs.len());
        }
        assert!(pool.usage().disk > 50_000);
        assert_eq!([contents(&table.copy()), contents(table.seal())], [expected.clone(), expected]);
        drop(table);
        assert_eq!(pool.usage(), Usage::default());
    }

    #[test]
    fn a_selection_has_the_rows_with_its_hashes_from_every_run_and_block() {
        let (_, pool) = pool_on_disk(40_000);
        let (mut table, key) = (SpillTable::new(&pool), |key: u32| key.to_string().into_bytes());
        for record in 0..30_000 {
            table.merge(&key(record % 10_000), 0, State::of_count(1));
            table.settle(4_000, &Counts, |label| label).unwrap();
        }
        for step in [1, 7, 3_000] {
            let mut hashes = Vec::from_iter((0..12_000).step_by(step).map(|it| key::hash(&key(it))));
            hashes.sort();
            let selected = Merger::select(table.seal(), &hashes, &pool, &Counts).unwrap();
            assert_eq!(contents(&[selected]), (0..10_000).step_by(step).map(|it| ((key(it), 0), 3)).collect());
        }
    }

    #[test]
    fn the_pool_counts_keys_and_the_sketches_that_grow_in_place() {
        let (mut values, pool) = (crate::state::Values::default(), Pool::unlimited());
        values.push("n", "distinct(x)", &mut |_| Ok(0)).unwrap();
        let mut table = SpillTable::new(&pool);
        let mut add = |key: &[u8], value| {
            let mut state = State::default();
            values.accumulate_fields(&mut state, &[crate::record::Value::Integer(value)], &mut Vec::new());
            table.merge(key, 0, state);
            table.settle(usize::MAX, &Counts, |label| label).unwrap();
            pool.usage().memory
        };
        assert!((20_000..22_000).contains(&add(&[b'k'; 10_000], 0)));
        assert!((85_000..105_000).contains(&(0..10_000).map(|value| add(b"k", value)).max().unwrap()));
    }
}

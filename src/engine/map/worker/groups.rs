//! A worker's table of groups, which all queries share. It is emptied after each block, and keeps its memory.

use super::key_cache::{KeyCache, Packed};
use super::leaders::Leaders;
use crate::control::grouping::{Grouper, Hash};
use crate::expr::{Datum, Expr, Frame};
use crate::job::pipeline::{Aggregate, Level, Pipeline};
use crate::job::program::Program;
use crate::model::ledger::Rejection;
use crate::model::time::{Millis, NEVER};
use crate::model::window_spec::WindowSpec;
use crate::state::{Rows, Table, key};

#[derive(Debug)]
pub struct Groups {
    table: Table,
    /// Where a key is built.
    key: Vec<u8>,
    grouper: Box<dyn Grouper>,
    reducers: usize,
    /// The end of the last window that a group is in.
    last_window_end: Millis,
}

/// One query's way to its groups.
#[derive(Debug)]
pub struct Finder {
    cache: KeyCache,
    has_bare_key: bool,
    /// The members that its sets have got in this block, if it has a `count(DISTINCT)`.
    members: Option<KeyCache>,
    leaders: Box<Leaders>,
    pub windows: WindowSpec,
    /// The last one computed. Most records fall in it, which spares them a division or a calendar.
    pane: Pane,
}

#[derive(Clone, Copy, Debug)]
pub struct Pane {
    pub start: Millis,
    /// It holds the times from the first, and before the second.
    times: [Millis; 2],
    /// The watermark for which its records are late, unless that differs among them.
    pub late_at: Option<Millis>,
    /// The watermark at which all rows that it causes are final.
    final_at: Millis,
}

impl Pane {
    /// That of a query with no windows.
    const TIMELESS: Self = Self { start: 0, times: [NEVER, Millis::MAX], late_at: Some(Millis::MAX), final_at: 1 };

    #[inline(never)]
    fn of(windows: &WindowSpec, time: Millis) -> Self {
        let (start, late_at) = (windows.pane(time), windows.gap().is_none().then(|| windows.late_at(time)));
        let final_at = windows.reach(time) + windows.timing.correct_for;
        Self { start, times: [start, windows.first_end(time)], late_at, final_at }
    }
}

impl Finder {
    pub fn new(pipeline: &Pipeline, aggregate: &Aggregate) -> Self {
        let has_bare_key = aggregate.group_by().key.iter().all(|it| matches!(it, Expr::Slot(_) | Expr::Declared(_)));
        let windows = pipeline.windowings[aggregate.windowing];
        let pane = if pipeline.is_timeless() { Pane::TIMELESS } else { Pane::of(&windows, 0) };
        let members = (aggregate.group_by().values.sets() > 0).then(KeyCache::new);
        Self { cache: KeyCache::new(), has_bare_key, members, leaders: Box::default(), windows, pane }
    }

    /// Makes its pane the one that holds `time`.
    #[inline(always)]
    pub fn move_to(&mut self, time: Millis) -> Pane {
        if !(self.pane.times[0]..self.pane.times[1]).contains(&time) {
            self.pane = Pane::of(&self.windows, time);
        }
        self.pane
    }

    /// The table has been emptied.
    pub fn clear(&mut self) {
        self.cache.clear();
        self.members.iter_mut().for_each(KeyCache::clear);
        self.leaders.clear();
    }
}

impl Groups {
    pub fn new(program: &Program) -> Self {
        let reducers = program.plan.runtime.workers;
        let grouper = program.plan.aggregation().scheme.grouper(reducers);
        Self { table: Table::default(), key: Vec::new(), grouper, reducers, last_window_end: NEVER }
    }

    /// Counts a record into its group in the finder's pane.
    #[inline(always)]
    pub fn add<'a>(
        &mut self,
        aggregate: &'a Aggregate,
        finder: &mut Finder,
        frame: &Frame<'_, 'a>,
    ) -> Result<(), Rejection> {
        let group_by = aggregate.group_by();
        let row = if finder.has_bare_key
            && let Some(packed) = Packed::of_slots(finder.pane.start, &group_by.key, frame.slots)
            && let Some(row) = finder.cache.get(&packed)
        {
            row
        } else if let Some(row) = self.find(aggregate, finder, frame)? {
            row
        } else {
            return Ok(());
        };
        let is_new = |set: usize, member: Datum<'_>| {
            let packed = Packed::of_values(row as Millis, &[Datum::Integer(set as i64), member]);
            finder.members.as_mut().zip(packed).is_none_or(|(known, packed)| known.insert(packed))
        };
        group_by.add(&mut self.table, row, frame, &mut self.key, is_new);
        Ok(())
    }

    /// `None` for a record that is past its ranking's cutoff.
    #[inline(never)]
    fn find<'a>(
        &mut self,
        aggregate: &'a Aggregate,
        finder: &mut Finder,
        frame: &Frame<'_, 'a>,
    ) -> Result<Option<usize>, Rejection> {
        let Level { group_by, cutoff, .. } = &aggregate.levels[0];
        Expr::with_values(&group_by.key, frame, |fields| {
            if let Some(cutoff) = cutoff {
                group_by.encode(&fields[..group_by.route.unwrap_or(0)], &mut self.key)?;
                let is_in = finder.leaders.admit(cutoff, (finder.pane.start, &self.key), cutoff.by.value(frame));
                return is_in.then(|| self.look_up(aggregate, finder, fields, frame)).transpose();
            }
            let packed = Packed::of_values(finder.pane.start, fields);
            if let Some(packed) = &packed
                && let Some(row) = finder.cache.get(packed)
            {
                return Ok(Some(row));
            }
            let row = self.look_up(aggregate, finder, fields, frame)?;
            packed.into_iter().for_each(|packed| finder.cache.set(packed, row));
            Ok(Some(row))
        })
    }

    #[inline(always)]
    fn look_up(
        &mut self,
        aggregate: &Aggregate,
        finder: &Finder,
        fields: &[Datum<'_>],
        frame: &Frame<'_, '_>,
    ) -> Result<usize, Rejection> {
        aggregate.group_by().encode(fields, &mut self.key)?;
        frame.scratch.spend(self.key.len()).map_err(|_| super::makes_too_much())?;
        self.last_window_end = self.last_window_end.max(finder.pane.final_at);
        Ok(self.table.row(finder.pane.start, &self.key))
    }

    pub fn bytes(&self) -> usize {
        self.table.least_bytes()
    }

    /// Empties the table into one bundle for each reducer. With them comes the end of their last window.
    pub fn deal(&mut self) -> (Vec<Rows>, Option<Millis>) {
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
        (bundles, Some(std::mem::replace(&mut self.last_window_end, NEVER)).filter(|&end| end != NEVER))
    }
}

//! Rows that are written because they have changed: those of open windows under `emit_every`, and those of closed ones
//! that a late record amends under `correct_for`.
//!
//! Folding notes which routes get rows. A *refresh* takes those notes, looks those routes up in their panes, and writes
//! them as any window is written, over as many transactions as that takes. So its cost follows what has changed. The
//! checkpoint has the offset up to which all changes are written, and a replay notes only those after it.

mod changes;
mod running;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::draft::Draft;
use super::reading::Reading;
use super::sessions::Wanted;
use super::unread::Missing;
use crate::engine::checkpoint::MergeCheckpoint;
use crate::engine::partials::flat::FlatPane;
use crate::job::pipeline::Pipeline;
use crate::model::block::Offset;
use crate::model::time::{Millis, Seconds};
use crate::model::window_spec::WindowSpec;
use crate::state::panes::{PaneStore, Pass, Request, Scan};
use crate::state::spill::{Lost, Pool};
use crate::state::{key, session_times};
use changes::{Changes, Routes, union};
use running::RunningTotals;

/// How often corrections are written, where `emit_every` does not say.
const AMEND_EVERY: Millis = 1_000;

/// In a refresh: the index of the next window, and the key hash at which its next page starts.
pub type Place = (usize, u64);

#[derive(Debug)]
pub struct Refresher {
    windows: WindowSpec,
    /// Whether a row can change by any route, as in a `top` or when groups are grouped again.
    is_one_route: bool,
    changes: Changes,
    /// The ends of the windows whose rows were written while they were owed something. All change once they are not.
    estimated: BTreeSet<Millis>,
    /// Whether it has added those that the last owner had.
    has_inherited: bool,
    running: Option<RunningTotals>,
    current: Option<Refresh>,
    next_at: Seconds,
}

#[derive(Debug)]
struct Refresh {
    /// It has the changes of the partials before this offset.
    of: Offset,
    begun_at: Seconds,
    /// As it was then. A window that has closed since has got newer rows.
    frontier: Millis,
    changes: BTreeMap<Millis, Routes>,
    /// The end of each window to write, and what it was missing. For sessions, one stands for all.
    windows: Vec<(Millis, Missing)>,
    committed: Place,
    /// The changed routes of the panes that start in a range. Hopping windows slide over those alone.
    selection: Option<(Range<Millis>, PaneStore)>,
}

impl Refresher {
    /// `None` if the windowing writes its rows only when its windows close or become final.
    pub fn new(pipeline: &Pipeline, windowing: usize, pool: &Pool) -> Option<Self> {
        let windows = Some(pipeline.windowings[windowing]).filter(|it| it.timing.refreshes())?;
        let (.., first) = pipeline.aggregates().find(|(.., aggregate)| aggregate.windowing == windowing)?;
        let running = RunningTotals::new(first, windows, pool);
        let is_one_route = first.top.is_some() || (first.levels.len() > 1 && running.is_none());
        let (changes, estimated, current) = Default::default();
        Some(Self {
            windows,
            is_one_route,
            changes,
            estimated,
            has_inherited: false,
            running,
            current,
            next_at: f64::NEG_INFINITY,
        })
    }

    /// The windows that end by `closed_to` have closed, or are about to.
    pub fn handle_pane(&mut self, pane: &FlatPane, closed_to: Millis) {
        let (is_early, has_sessions) = (self.windows.timing.emit_every.is_some(), self.windows.gap().is_some());
        if !is_early && pane.start >= closed_to {
            return;
        }
        let is_late = |cells| session_times(cells).is_some_and(|[first, _]| first < closed_to);
        let rows = pane
            .rows
            .iter()
            .filter(|row| !key::is_marker(row.key) && (is_early || !has_sessions || is_late(row.cells)));
        let mut keys = rows.map(|row| row.key);
        match self.is_one_route {
            true => keys.next().into_iter().for_each(|_| self.changes.add_all(pane.start)),
            false => self.changes.add(pane.start, keys.map(key::route_hash)),
        }
    }

    pub fn is_idle(&self) -> bool {
        self.current.is_none() && self.changes.is_empty()
    }

    pub fn due_at(&self) -> Option<Seconds> {
        match &self.current {
            Some(current) => Some(current.begun_at),
            None => (!self.changes.is_empty() || !self.estimated.is_empty()).then_some(self.next_at),
        }
    }

    pub fn handle_committed(&mut self, now: Seconds, place: Place) {
        self.current.iter_mut().for_each(|current| current.committed = place);
        // One that takes long is followed by as long a rest, so that folding gets half of the time.
        if let Some(done) = self.current.take_if(|current| place.0 == current.windows.len()) {
            self.next_at = self.next_at.max(now + (now - done.begun_at));
        }
    }

    pub fn drop_final(&mut self, checkpoint: &MergeCheckpoint) {
        self.estimated.retain(|&end| !checkpoint.is_final(end - 1, end));
        let is_needed = |start| !checkpoint.is_final(start, self.windows.last_end(start));
        self.running.iter_mut().for_each(|running| running.retain(is_needed));
    }
}

impl Draft<'_> {
    /// Goes on with a refresh, or begins one if it is due or the run `is_ending`. Returns how far it has got.
    pub fn refresh(&mut self, now: Seconds, is_ending: bool) -> Result<Option<Place>, Lost> {
        // Rows that are half written would be overtaken, and keys that are on their way are not known yet.
        let is_free = self.checkpoint.closing.is_none() && self.checkpoint.releasing.is_none() && self.echo.is_empty();
        let may_write = is_free && self.has_room();
        let Some(mut refresher) = self.state.refresher.take() else { return Ok(None) };
        if !std::mem::replace(&mut refresher.has_inherited, true)
            && let Some(from) = self.checkpoint.estimated_from
        {
            let ends = self.state.first_offsets.keys().flat_map(|&start| refresher.windows.ends(start));
            refresher.estimated.extend(ends.filter(|&end| end >= from));
        }
        if may_write && refresher.current.is_none() && refresher.due_at().is_some_and(|at| at <= now || is_ending) {
            refresher.current = self.begin(&mut refresher, now, is_ending)?;
        }
        let place = (may_write && refresher.current.is_some()).then(|| self.go_on(&mut refresher)).transpose()?;
        let done = refresher.current.as_ref().filter(|it| place.is_some_and(|(index, _)| index == it.windows.len()));
        if let Some(refreshed) = done.map(|it| it.of).or(refresher.is_idle().then_some(self.checkpoint.read_to)) {
            (self.checkpoint.refreshed, self.checkpoint.estimated_from) = (refreshed, None);
        }
        self.checkpoint.estimated_from =
            refresher.estimated.first().copied().into_iter().chain(self.checkpoint.estimated_from).min();
        self.state.refresher = Some(refresher);
        Ok(place)
    }

    /// `None` if no window has rows to refresh. A run that is ending writes its open windows whole.
    fn begin(&mut self, refresher: &mut Refresher, now: Seconds, is_ending: bool) -> Result<Option<Refresh>, Lost> {
        let (spec, frontier) = (refresher.windows, self.checkpoint.frontier);
        refresher.next_at = now + spec.timing.emit_every.unwrap_or(AMEND_EVERY) as Seconds / 1e3;
        for end in refresher.estimated.extract_if(.., |&end| self.owed(end).offsets == 0) {
            refresher.changes.add_all(spec.pane(end - 1));
        }
        let mut changes =
            BTreeMap::from_iter(refresher.changes.starts().into_iter().map(|it| (it, refresher.changes.take(it))));
        let (writes_open, writes_closed) =
            (spec.timing.emit_every.is_some() && !is_ending, spec.timing.correct_for > 0);
        let mut windows = Vec::new();
        if spec.gap().is_some() {
            let last = if writes_open { Millis::MAX } else { frontier };
            windows
                .extend((!changes.is_empty() && (writes_open || writes_closed)).then_some((last, Missing::default())));
        } else {
            let ends = BTreeSet::from_iter(changes.keys().flat_map(|&start| spec.ends(start)));
            for end in ends.into_iter().filter(|&end| !self.checkpoint.is_final(end - 1, end)) {
                let owed = self.owed(end);
                // Backfill changes most groups of a closed window, so that waits until it is done.
                let is_written = if end > frontier { writes_open } else { writes_closed && owed.offsets == 0 };
                refresher.estimated.extend((owed.offsets != 0 && (is_written || writes_closed)).then_some(end));
                windows.extend(is_written.then(|| (end, owed + self.state.unread.gone(end))));
            }
        }
        if let Some(running) = &mut refresher.running {
            let is_written = |start| windows.binary_search_by_key(&spec.first_end(start), |it| it.0).is_ok();
            running.retain(|start| is_written(start) || !changes.contains_key(&start));
            for (&start, routes) in changes.iter_mut().filter(|(start, _)| is_written(**start)) {
                *routes = running.update(self.state, (start, routes.take()), self.size, &mut self.scratch)?;
            }
        }
        let (of, committed) = (self.checkpoint.read_to, (0, 0));
        Ok((!windows.is_empty()).then_some(Refresh {
            of,
            begun_at: now,
            frontier,
            changes,
            windows,
            committed,
            selection: None,
        }))
    }

    fn go_on(&mut self, refresher: &mut Refresher) -> Result<Place, Lost> {
        let Refresher { windows: spec, running, current: Some(refresh), .. } = refresher else {
            unreachable!("it has begun")
        };
        // A closed window has had the next revision, and the checkpoint does not record which windows have this one.
        self.checkpoint.revision += u64::from(spec.timing.correct_for > 0);
        let (mut index, mut hash) = refresh.committed;
        while let Some(&(end, missing)) = refresh.windows.get(index).filter(|_| self.has_room()) {
            let has_closed = refresh.frontier < end && end <= self.checkpoint.frontier;
            let next = if spec.gap().is_some() {
                let from =
                    if spec.timing.correct_for > 0 { self.checkpoint.final_to() } else { self.checkpoint.frontier };
                let (hashes, changes) = (union(refresh.changes.values()), &refresh.changes);
                let has_changed = |hash, window: &Range<Millis>| {
                    let mut panes = changes.range(spec.pane(window.start)..window.end - spec.panes().length() + 1);
                    panes.any(|(_, routes)| routes.as_ref().is_none_or(|hashes| hashes.binary_search(&hash).is_ok()))
                };
                let wanted = Wanted { ends: from..end, hashes: hashes.as_deref(), test: &has_changed };
                self.write_sessions(Pass::Refresh, &wanted, false, hash)?
            } else if has_closed || self.checkpoint.is_final(end - 1, end) {
                None
            } else {
                let request = self.request(Pass::Refresh, spec.start(end)..end, missing);
                let read = |draft: &mut Self| draft.read_changed(refresh, running.as_mut(), &request, missing);
                self.write_page(Pass::Refresh, (request.window.clone(), hash), false, read)?.1
            };
            (index, hash) = next.map_or((index + 1, 0), |hash| (index, hash));
        }
        self.checkpoint.revision += 1;
        Ok((index, hash))
    }

    fn read_changed(
        &mut self,
        refresh: &mut Refresh,
        running: Option<&mut RunningTotals>,
        request: &Request,
        missing: Missing,
    ) -> Result<Reading, Lost> {
        let (window, spec, is_regrouped) = (&request.window, self.state.windows, running.is_some());
        let (panes, decoder) =
            (running.map_or(&mut self.state.panes, |it| &mut it.totals), &self.state.program.pipeline);
        if !refresh
            .selection
            .as_ref()
            .is_some_and(|(starts, _)| starts.start <= window.start && window.end <= starts.end)
        {
            // It serves all windows up to the last that has one of this window's panes.
            let starts = window.start..spec.last_end(window.end - 1);
            let hashes = union(refresh.changes.range(starts.clone()).map(|(_, routes)| routes));
            let selection = hashes.map(|hashes| panes.select(starts.clone(), &hashes, decoder)).transpose()?;
            refresh.selection = selection.flatten().map(|selection| (starts, selection));
        }
        let scan =
            refresh.selection.as_mut().map_or(panes, |(_, selection)| selection).scan(request.clone(), decoder)?;
        let mut reading = self.reading(request, missing, scan, is_regrouped)?;
        if let Some(hashes) =
            refresh.selection.as_ref().and(union(refresh.changes.range(window.clone()).map(|it| it.1)))
        {
            reading.select(&hashes, self.state)?;
        }
        Ok(reading)
    }

    /// A window is about to be read whole for `request`. If it is closing with provisional rows, and has running totals, this
    /// is their scan.
    pub fn running_totals_at_close(
        &mut self,
        request: &Request,
        owed: Missing,
        is_final: bool,
    ) -> Result<Option<Scan>, Lost> {
        let (start, end) = (request.window.start, request.window.end);
        let Some(mut refresher) = self.state.refresher.take_if(|_| request.pass == Pass::Close) else {
            return Ok(None);
        };
        refresher.estimated.extend((owed.offsets != 0 && refresher.windows.timing.correct_for > 0).then_some(end));
        let mut scan = None;
        // Its rows will show all that has changed so far, and no other window has its pane.
        if refresher.windows.kind.tumbling().is_some() {
            let changed = refresher.changes.take(start);
            if let Some(running) =
                refresher.running.as_mut().filter(|_| !is_final && refresher.windows.first_end(start) == end)
            {
                running.update(self.state, (start, changed), self.size, &mut self.scratch)?;
                scan = Some(running.totals.scan(request.clone(), &self.state.program.pipeline)?);
            }
        }
        self.state.refresher = Some(refresher);
        Ok(scan)
    }
}

//! All that a merge partition has folded from the partials of one windowing. It can be rebuilt from the partials topic at any time.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::emitted::EmittedKeys;
use super::fill::Fill;
use super::memory;
use super::reading::Reading;
use super::refresh::Refresher;
use super::rows::Rows;
use super::sessions::Sessions;
use super::strata::Strata;
use super::unread::UnreadRanges;
use crate::engine::checkpoint::{Checkpoint, MergeCheckpoint};
use crate::engine::driver;
use crate::engine::event::Event;
use crate::engine::output::{Cause, GroupRow, Listing, Message, Verdict};
use crate::engine::partials::flat::{FlatPane, FlatPartials};
use crate::engine::partials::packer::Packer;
use crate::engine::partials::{Partials, Progress, UnreadRange};
use crate::expr::{Frame, Scratch};
use crate::job::pipeline::{Aggregate, Query};
use crate::job::program::Program;
use crate::model::block::{Offset, TopicPartition};
use crate::model::fault::Fault;
use crate::model::time::{Millis, NEVER};
use crate::model::window_spec::WindowSpec;
use crate::state::key;
use crate::state::panes::{PageSize, Pane, PaneStore, Pass};
use crate::state::spill::{Decoder, Lost, Pool, SpillTable};

/// A preview takes time from rows that are due, so it is made only of a window whose panes have no more than this.
const PREVIEW_ROWS_MAX: usize = 2_000;

/// Why a message was not folded.
#[derive(Debug, thiserror::Error)]
pub enum FoldError {
    #[error(transparent)]
    Fault(#[from] Fault),
    #[error(transparent)]
    Lost(#[from] Lost),
}

/// How far the input partitions' watermarks have got. Each is the end of the last window that all of them have passed.
#[derive(Clone, Copy, Debug)]
pub struct Horizon {
    pub closed: Millis,
    /// Those that they have passed by `correct_for`, which take no more records but from debts.
    pub corrected: Millis,
    /// Those that backfill has passed too.
    pub settled: Millis,
}

#[derive(Debug)]
pub struct MergeState {
    pub program: Arc<Program>,
    pub pool: Pool,
    /// Its index among the job's.
    pub windowing: usize,
    pub windows: WindowSpec,
    /// The merge partition's number.
    pub partition: i32,
    /// Each input topic's number of partitions.
    pub input_counts: Vec<i32>,
    /// What each input partition last reported.
    pub progress: BTreeMap<TopicPartition, Progress>,
    pub panes: PaneStore,
    /// By pane, the offset of the first message that added to it. To rebuild the pane, a replay must begin there.
    pub first_offsets: BTreeMap<Millis, Offset>,
    pub unread: UnreadRanges,
    pub emitted: EmittedKeys,
    pub strata: Strata,
    /// By pass, the window that has had some of its pages.
    pub readings: [Option<Reading>; Pass::COUNT],
    /// Each of these is there if the windows need it.
    pub refresher: Option<Refresher>,
    pub fill: Option<Fill>,
    pub sessions: Option<Sessions>,
}

impl MergeState {
    pub fn new(
        program: Arc<Program>,
        pool: &Pool,
        (partition, windowing): (i32, usize),
        input_counts: Vec<i32>,
    ) -> Self {
        let windows = program.pipeline.windowings[windowing];
        let panes = PaneStore::new(windows, program.groups_max(partition), pool);
        let sessions = windows.gap().map(|gap| Sessions::new(gap, pool, program.shards));
        let unread = UnreadRanges::new(sessions.as_ref().map_or(windows, |sessions| sessions.ticks(windows)));
        let (refresher, fill) = (Refresher::new(&program.pipeline, windowing, pool), Fill::new(windows, pool));
        let (progress, first_offsets, emitted, strata, readings) = Default::default();
        let mut state = Self {
            program,
            pool: pool.clone(),
            windowing,
            windows,
            partition,
            input_counts,
            progress,
            panes,
            first_offsets,
            unread,
            emitted,
            strata,
            readings,
            refresher,
            fill,
            sessions,
        };
        // An aggregate with no window has one pane for all time, and that is written even if no record comes.
        if state.program.pipeline.is_timeless() && state.queries().next().is_some() {
            state.first_offsets.insert(0, 0);
            state.panes.open(0);
        }
        state
    }

    /// Those that have this windowing, each with its index among all.
    pub fn queries(&self) -> impl Iterator<Item = (usize, &Query, &Aggregate)> {
        self.program.pipeline.aggregates().filter(|(.., aggregate)| aggregate.windowing == self.windowing)
    }

    /// For the messages that it writes to itself.
    pub fn packer<'m>(&self, blank: Partials, messages: &'m mut Vec<Message>) -> Packer<'m> {
        Packer::new(&self.program, (self.partition, self.windowing), blank, messages)
    }

    /// Whether some window of the pane that starts at `start` does not have its final rows yet. A session may go on
    /// from any pane.
    pub fn needs_pane(&self, checkpoint: &MergeCheckpoint, start: Millis) -> bool {
        self.sessions.is_some() || !checkpoint.is_final(start, self.windows.reach(start))
    }

    /// Takes in the rows of the message at `offset`. Returns an event for each of its panes that came too late for a window.
    pub fn fold(
        &mut self,
        checkpoint: &Checkpoint,
        offset: Offset,
        message: &FlatPartials,
    ) -> Result<Vec<Event>, FoldError> {
        let FlatPartials { panes, rest: partials, annex, .. } = message;
        let labels: Vec<i64> = partials.strata.iter().map(|&stratum| self.strata.update(stratum)).collect();
        annex.runs.iter().for_each(|&run| self.strata.locate(run));
        let mut missed = Vec::new();
        for pane in panes {
            missed.extend(self.missed_window(checkpoint, offset, pane));
            let label = pane.stratum.and_then(|index| labels.get(index as usize).copied());
            self.merge_pane(checkpoint, (offset, offset), pane, label)?;
        }
        if !labels.is_empty() {
            self.fit_strata(checkpoint);
        }
        self.emitted.fold(partials, &self.pool, &self.program.pipeline)?;
        Ok(missed)
    }

    /// Takes in what the message at `offset` says of the input, whichever windowing its rows are for.
    pub fn handle_input(&mut self, offset: Offset, message: &FlatPartials) -> Result<(), Fault> {
        let Partials { unread, repaid, partitions, progress, .. } = &message.rest;
        for (place, &unread) in unread.iter().enumerate() {
            let unsampled = self.strata.unsampled(&unread, message.scanned(place));
            self.unread.add(offset, UnreadRange { unread, unsampled }, message.scanned(place));
        }
        repaid.iter().for_each(|&span| self.strata.repay(span));
        driver::raise(&mut self.input_counts, partitions);
        progress.iter().try_for_each(|progress| self.handle_progress(progress))
    }

    /// Rows for a window that has its final ones are expected in a replay. In a new message, they are lost records.
    fn missed_window(&self, checkpoint: &MergeCheckpoint, offset: Offset, pane: &FlatPane) -> Option<Event> {
        let end = self.windows.first_end(pane.start);
        let is_half_written = checkpoint.closing.is_some_and(|it| it.is_final) && pane.start == checkpoint.frontier;
        let is_written = checkpoint.is_final(pane.start, end) || is_half_written;
        (is_written && self.sessions.is_none() && offset >= checkpoint.read_to && pane.rows.bytes() > 0)
            .then(|| Event::MissedWindow { end, records: pane.rows.iter().map(|row| row.seen.unsigned_abs()).sum() })
    }

    /// Merges the rows of one pane of the message at `offset`, if it is needed. They count as coming from `origin`. If they
    /// are a sample, they have their stratum's `label`.
    pub fn merge_pane(
        &mut self,
        checkpoint: &Checkpoint,
        (offset, origin): (Offset, Offset),
        new: &FlatPane,
        label: Option<i64>,
    ) -> Result<(), FoldError> {
        if !self.needs_pane(checkpoint, new.start) {
            return Ok(());
        }
        self.first_offsets.entry(new.start).or_insert(origin);
        // Part of a session cannot stand for the rest.
        let label = label.filter(|_| self.sessions.is_none());
        let (pipeline, Pane { groups, samples }) = (&self.program.pipeline, self.panes.open(new.start));
        for rows in Vec::from_iter(new.rows.iter()).chunks(SpillTable::PREFETCHED) {
            groups.prefetch(rows.iter().map(|row| row.key));
            for row in rows {
                let Some(state) = pipeline.decode(row.key, row.seen.unsigned_abs(), row.cells) else {
                    return Err(self.foreign_row(offset).into());
                };
                if let Some(label) = label.filter(|_| key::set_of(row.key).is_none()) {
                    samples.merge(groups.group_of(row.key), label, state.as_sample());
                }
                groups.merge(row.key, 0, state);
            }
        }
        self.fill.iter_mut().for_each(|fill| fill.handle_pane(new.start));
        self.sessions.iter_mut().for_each(|sessions| sessions.handle_pane(new));
        if self.refresher.is_some() && origin >= checkpoint.refreshed {
            let closed_to = checkpoint.frontier.max(self.horizon().closed);
            self.refresher.iter_mut().for_each(|refresher| refresher.handle_pane(new, closed_to));
        }
        Ok(self.settle(new.start)?)
    }

    /// As [`SpillTable::settle`], for the pane that starts at `start`.
    pub fn settle(&mut self, start: Millis) -> Result<(), Lost> {
        let (Pane { groups, samples }, pipeline) = (self.panes.open(start), &self.program.pipeline);
        let rows_max = memory::table_rows_max(&self.program.plan);
        groups.settle(rows_max, pipeline, |label| label)?;
        samples.settle(rows_max, pipeline, |label| self.strata.relabel(label))
    }

    /// The samples of held windows do not count, because they are on the disk and grow no more.
    fn fit_strata(&mut self, checkpoint: &MergeCheckpoint) {
        let shares = self.program.shards as usize * self.program.pipeline.windowings.len();
        let open =
            self.panes.iter_mut().rev().take_while(|&(start, _)| self.windows.last_end(start) > checkpoint.frontier);
        let samples: Vec<&mut SpillTable> = open.map(|(_, pane)| &mut pane.samples).collect();
        let bytes = samples.iter().map(|table| table.bytes()).sum();
        if self.strata.fit(self.windows, bytes, self.program.plan.runtime.memory.samples() / shares) {
            // The rows of strata that were joined are merged when their runs are.
            samples.into_iter().for_each(|table| _ = table.seal());
        }
    }

    /// Each table, with the end of the last window that needs it.
    pub fn tables(&mut self) -> impl Iterator<Item = (Millis, &mut SpillTable)> {
        let windows = self.windows;
        let panes = self.panes.iter_mut().map(move |(start, pane)| (windows.last_end(start), pane));
        panes.flat_map(|(end, pane)| [(end, &mut pane.groups), (end, &mut pane.samples)]).chain(self.emitted.iter_mut())
    }

    /// The fault of a message with a row that the job's pipeline cannot decode.
    pub fn foreign_row(&self, offset: Offset) -> Fault {
        let cause = "a row's cells are not those of the job's values".into();
        Fault::BadParcel { topic: self.program.plan.partials_topic(), shard: self.partition, offset, cause }
    }

    fn handle_progress(&mut self, progress: &Progress) -> Result<(), Fault> {
        let input = progress.topic_partition();
        self.unread.handle_progress(progress);
        let Some(last) = self.progress.insert(input, *progress) else { return Ok(()) };
        if last.to != progress.from {
            let topic = self.program.plan.input.topics.get(input.topic).cloned().unwrap_or_default();
            let (partition, ended, started) = (input.partition, last.to, progress.from);
            return Err(Fault::RangesApart { topic, partition, ended, started });
        }
        let rises =
            progress.watermark() >= last.watermark() && progress.settled_watermark() >= last.settled_watermark();
        assert!(rises, "watermark moved backwards on {input:?}");
        Ok(())
    }

    /// A partition that has not been heard from holds back every window.
    pub fn horizon(&self) -> Horizon {
        let passed_by = |watermark: fn(&Progress) -> Millis, by: Millis| {
            let of = |input| self.progress.get(&input).map_or(NEVER, watermark);
            let least = TopicPartition::all(&self.input_counts).map(of).min().unwrap_or(NEVER);
            self.windows.closed_by(least.saturating_sub(by))
        };
        let correct_for = self.windows.timing.correct_for;
        Horizon {
            closed: passed_by(Progress::watermark, 0),
            corrected: passed_by(Progress::watermark, correct_for),
            settled: passed_by(Progress::settled_watermark, correct_for),
        }
    }

    /// What the rows of the window that ends at `end` would say now, unless it is too large to ask that often.
    pub fn preview(&self, end: Millis) -> Option<Vec<Listing>> {
        if self.sessions.is_some() {
            return None;
        }
        let (span, missing) = (self.windows.start(end)..end, self.unread.owed(end) + self.unread.gone(end));
        // What is lost will be noticed again when the window is written.
        let scan = self.panes.peek(span.clone(), PREVIEW_ROWS_MAX, &self.program.pipeline).ok()??;
        let (reading, mut scratch) = (Reading::new(self, span.clone(), missing, scan, Vec::new()), Scratch::default());
        let page = reading.page(self, 0, PageSize::WHOLE, &mut scratch).ok()?;
        let verdict = Verdict { span, shard: self.partition, unread: reading.unread(), is_final: false, revision: 0 };
        let window = reading.window(&page);
        // A query that groups twice needs a pass that may spill.
        let listings =
            self.queries().filter(|(_, query, _)| query.levels().len() == 1).map(|(index, query, aggregate)| {
                let mut listing = Listing::new(index, verdict.clone(), Cause::Previewed, Listing::MANY);
                window.write((query, aggregate), ([].into(), false), &mut scratch, &mut listing);
                listing
            });
        Some(listings.collect())
    }

    /// The offset of the first message that is needed for a window that is not final.
    pub fn first_offset(&self, checkpoint: &MergeCheckpoint) -> Option<Offset> {
        let needed = self.first_offsets.iter().filter(|&(&start, _)| self.needs_pane(checkpoint, start));
        needed.map(|(_, &offset)| offset).chain(self.unread.first_offset(&self.needing_ranges(checkpoint))).min()
    }

    /// A checkpoint whose windows that are not final tell which unread ranges still matter.
    fn needing_ranges(&self, checkpoint: &MergeCheckpoint) -> MergeCheckpoint {
        match &self.sessions {
            Some(sessions) => {
                MergeCheckpoint { frontier: sessions.untouched_to(checkpoint), ..MergeCheckpoint::default() }
            }
            None => checkpoint.clone(),
        }
    }

    /// Forgets all that only final windows needed.
    pub fn drop_final(&mut self, checkpoint: &MergeCheckpoint) {
        let (windows, mut first_offsets) = (self.windows, std::mem::take(&mut self.first_offsets));
        first_offsets.retain(|&start, _| self.needs_pane(checkpoint, start));
        self.first_offsets = first_offsets;
        let is_needed = |start| self.first_offsets.contains_key(&start);
        self.panes.retain(is_needed);
        self.fill.iter_mut().for_each(|fill| fill.retain(is_needed));
        self.refresher.iter_mut().for_each(|refresher| refresher.drop_final(checkpoint));
        self.sessions.iter_mut().for_each(|sessions| sessions.drop_final(checkpoint));
        if checkpoint.held.is_empty() {
            self.panes.end(Pass::Release);
        }
        for reading in &mut self.readings {
            reading.take_if(|reading| checkpoint.is_final(reading.span.end - 1, reading.span.end));
        }
        self.unread.drop_final(&self.needing_ranges(checkpoint), checkpoint.frontier);
        self.emitted.drop_final(checkpoint);
        self.strata.drop_final(windows, checkpoint.final_to());
    }
}

impl Rows for Listing {
    fn push<'a>(&mut self, _: &'a Query, row: &mut GroupRow<'_, 'a>, _: &Frame<'_, 'a>) {
        self.offer(row);
    }
}

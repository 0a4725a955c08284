//! The rows and the checkpoint of one windowing in one transaction, while they are being written.
//!
//! A window closes when the live watermarks have passed its end. If it is owed nothing, its rows are final. Otherwise
//! it gets estimates, and is *held*. It is *released*, with final rows, when the settled watermarks have passed it too.

use std::ops::Range;

use super::emitted;
use super::reading::Reading;
use super::regroup::regroup;
use super::rows::Rows;
use super::state::MergeState;
use super::unread::Missing;
use crate::engine::checkpoint::{Closing, MergeCheckpoint};
use crate::engine::output::{self, Excerpt, GroupRow, GroupWriter, Message, Verdict};
use crate::engine::partials::Progress;
use crate::expr::{Frame, Scratch, Skips};
use crate::job::pipeline::Query;
use crate::model::time::{Millis, NEVER};
use crate::state::key;
use crate::state::panes::{Page, PageSize, Pass, Request};
use crate::state::spill::Lost;

/// A transaction takes no further window once it has this many messages.
const MESSAGES_ENOUGH: usize = 20_000;

/// A checkpoint lists the runs of held windows, and must fit Kafka's 4 KiB of metadata. The windowings share this
/// many. Once one has its share, every window that closes joins its last run, even if it is owed nothing.
const HELD_RUNS_MAX: usize = 64;

/// How far the open windows are written: those that end by the time, and the next one's groups below the key hash.
pub type Opened = (Millis, u64);

pub struct Draft<'a> {
    state: &'a mut MergeState,
    pub checkpoint: MergeCheckpoint,
    messages: &'a mut Vec<Message>,
    /// About the most rows of one window.
    rows: usize,
    /// By the window's end, the keys of the provisional rows that may have to be retracted.
    emitted: Vec<(Millis, Vec<Vec<u8>>)>,
    excerpts: Vec<Excerpt>,
    scratch: Scratch,
}

/// Where one query's rows of one window go.
struct Sink<'a> {
    writer: GroupWriter<'a>,
    messages: &'a mut Vec<Message>,
    /// Only `[aggregate]` has one.
    excerpt: Option<Excerpt>,
    /// The keys that have got a row, if they may be needed.
    keys: Option<Vec<Vec<u8>>>,
}

impl Rows for Sink<'_> {
    #[inline]
    fn push<'a>(&mut self, query: &'a Query, row: &mut GroupRow<'_, 'a>, frame: &Frame<'_, 'a>) {
        self.messages.push(self.writer.row(query, row, frame));
        if !row.retracted {
            self.excerpt.iter_mut().for_each(|excerpt| excerpt.offer(query, row));
            self.keys.iter_mut().for_each(|keys| keys.push(row.key.into()));
        }
    }
}

impl<'a> Draft<'a> {
    pub fn new(
        state: &'a mut MergeState,
        checkpoint: MergeCheckpoint,
        messages: &'a mut Vec<Message>,
        rows: usize,
    ) -> Self {
        Self {
            state,
            checkpoint,
            messages,
            rows,
            emitted: Vec::new(),
            excerpts: Vec::new(),
            scratch: Scratch::default(),
        }
    }

    pub fn finish(self) -> (MergeCheckpoint, Vec<Excerpt>, Vec<Skips>) {
        emitted::send(self.state, &self.emitted, self.checkpoint.read_to, self.messages);
        let checkpoint = MergeCheckpoint { awaits_echo: !self.emitted.is_empty(), ..self.checkpoint };
        (checkpoint, self.excerpts, self.scratch.take_skips())
    }

    /// Whether the transaction can take another page.
    pub fn has_room(&self) -> bool {
        self.messages.len() < MESSAGES_ENOUGH.min(self.rows)
    }

    /// Closes the windows that end at or before `to`, as far as there is room.
    pub fn close(&mut self, to: Millis) -> Result<(), Lost> {
        let (checkpoint, state) = (&mut self.checkpoint, &self.state);
        if checkpoint.frontier == NEVER && to != NEVER {
            // The first window to close is the first with data, and not one at the beginning of time. Debts may yet
            // bring data for earlier ones, so in that case all of those are held.
            let first = state.panes.first_start(to);
            checkpoint.frontier = first;
            checkpoint.held.extend(state.unread.is_owed_before(first).then_some((NEVER, first)));
        }
        while self.checkpoint.frontier < to && self.has_room() {
            let from = self.checkpoint.frontier;
            let (verdict, next) = self.write(Pass::Close, from..to, self.checkpoint.closing.map_or(0, |it| it.hash))?;
            let checkpoint = &mut self.checkpoint;
            checkpoint.closing = next.map(|hash| Closing { hash, is_final: verdict.is_final });
            if next.is_some() {
                continue;
            }
            checkpoint.frontier = verdict.span.end;
            match checkpoint.held.last_mut() {
                _ if verdict.is_final => {}
                Some((_, last)) if *last == from => *last = checkpoint.frontier,
                _ => checkpoint.held.push((from, checkpoint.frontier)),
            }
        }
        Ok(())
    }

    /// Writes the final rows of the held windows that backfill has passed, oldest first, as far as there is room.
    pub fn release(&mut self) -> Result<(), Lost> {
        let settled = self.state.passed_by(Progress::settled_watermark);
        while let Some(&(from, last)) = self.checkpoint.held.first().filter(|(from, _)| *from < settled)
            && self.has_room()
        {
            let to = settled.min(last);
            if from == NEVER {
                self.checkpoint.held[0].0 = self.state.panes.first_start(to);
            } else {
                let (verdict, next) = self.write(Pass::Release, from..to, self.checkpoint.releasing.unwrap_or(0))?;
                self.checkpoint.releasing = next;
                self.checkpoint.held[0].0 = if next.is_some() { from } else { verdict.span.end };
            }
            if self.checkpoint.held[0].0 == last {
                self.checkpoint.held.remove(0);
            }
        }
        Ok(())
    }

    /// Writes the windows that are still open, up to that which ends at `to`. Returns how far it has got.
    pub fn write_open(&mut self, opened: Option<Opened>, to: Millis) -> Result<Opened, Lost> {
        let frontier = self.checkpoint.frontier;
        let first = if frontier == NEVER { self.state.panes.first_start(to) } else { frontier };
        let (mut written, mut hash) = opened.filter(|&(written, _)| written >= first).unwrap_or((first, 0));
        while written < to && self.has_room() {
            let (verdict, next) = self.write(Pass::Open, written..to, hash)?;
            (written, hash) = next.map_or((verdict.span.end, 0), |hash| (written, hash));
        }
        // The checkpoint does not record which open windows have rows, so all later rows get a higher revision.
        self.checkpoint.revision += 1;
        Ok((written, hash))
    }

    /// Writes one page of the window after the one that ends at `ends.start`, from the key hash `hash` on. Returns the
    /// hash at which its next page starts, if there is one.
    ///
    /// An empty window shares its ledger row with the empty ones after it, up to `ends.end`, if they are missing the
    /// same offsets. So a gap of years costs one row.
    fn write(&mut self, pass: Pass, ends: Range<Millis>, hash: u64) -> Result<(Verdict, Option<u64>), Lost> {
        let MergeState { program, windows, panes, unread, .. } = &*self.state;
        let (end, settled) = (ends.start + windows.every, self.state.passed_by(Progress::settled_watermark));
        let to = if end <= settled { ends.end.min(settled) } else { ends.end };
        let last = panes.empty_until(end).min(unread.same_until(end, end <= settled)).min(to);
        let owed = if end <= settled { Missing::default() } else { unread.owed(end) };
        let missing = owed + unread.gone(end);
        let is_final = match (pass, self.checkpoint.closing) {
            (Pass::Open, _) => false,
            // If its first page was provisional, so is the rest, or that page would never be made final.
            (Pass::Close, Some(closing)) => closing.is_final,
            (Pass::Close, None) => {
                owed.offsets == 0 && self.checkpoint.held.len() < HELD_RUNS_MAX / program.pipeline.windowings.len()
            }
            (Pass::Release, _) => true,
        };
        // A top is one page, because backfill could change it between two. So is each route of a query in SQL.
        let is_one_route = self.state.queries().any(|(.., aggregate)| aggregate.top.is_some());
        let size = PageSize { groups: self.rows, bytes: program.plan.runtime.memory.page(), is_one_route };
        let window = end - windows.size..last;
        let reading = match self.state.readings[pass as usize].take().filter(|it| hash > 0 && it.span == window) {
            Some(reading) => reading,
            None => self.read(Request { pass, window, needs_samples: missing.offsets != 0, settled }, missing, size)?,
        };
        let verdict = Verdict {
            span: reading.span.clone(),
            shard: self.state.partition,
            unread: reading.unread,
            is_final,
            revision: self.checkpoint.revision + if pass == Pass::Release { 2 } else { 1 },
        };
        let page = reading.page(self.state, hash, size, &mut self.scratch)?;
        self.write_page(pass, &verdict, &reading, &page)?;
        self.state.readings[pass as usize] = page.next().map(|_| reading);
        Ok((verdict, page.next()))
    }

    fn read(&mut self, request: Request, missing: Missing, size: PageSize) -> Result<Reading, Lost> {
        let (state, span) = (&mut *self.state, request.window.clone());
        let (scan, emitted) = (state.panes.scan(request, &state.program.pipeline)?, state.emitted.of(span.end));
        let mut reading = Reading::new(state, span, missing, scan, emitted);
        regroup(&mut reading, state, size, &mut self.scratch)?;
        Ok(reading)
    }

    fn write_page(&mut self, pass: Pass, verdict: &Verdict, reading: &Reading, page: &Page) -> Result<(), Lost> {
        let MergeState { program, panes, .. } = &*self.state;
        let (emitted, window) = (reading.emitted(page, &program.pipeline)?, reading.window(page));
        for (index, query, aggregate) in self.state.queries() {
            // Keys are remembered only if their rows could be retracted. A closed window gains at most one group for each
            // unread offset, so it can overflow only if that would take it past `max_groups`.
            let may_overflow = |groups: usize| {
                query.name.is_none() && (pass == Pass::Open || groups + verdict.unread as usize > panes.groups_max())
            };
            let may_retract = |groups| !verdict.is_final && (aggregate.can_retract() || may_overflow(groups));
            let mut sink = Sink {
                writer: GroupWriter::new(program, query, program.outlets[index], verdict),
                messages: self.messages,
                excerpt: query.name.is_none().then(|| Excerpt::new(verdict.clone(), *page.hashes().start() > 0)),
                keys: may_retract(reading.scan.groups() + 1).then(Vec::new),
            };
            let earlier =
                emitted.iter().map(|(_, key, _)| key).filter(|key| key::tag_of(key) == aggregate.last().group_by.tag);
            self.scratch.query.set(index);
            window.write((query, aggregate), earlier.collect(), &mut self.scratch, &mut sink);

            self.excerpts.extend(sink.excerpt.filter(|excerpt| excerpt.of > 0));
            let keys = sink.keys.filter(|keys| !keys.is_empty() && (!page.is_whole() || may_retract(keys.len())));
            self.emitted.extend(keys.map(|keys| (verdict.span.end, keys)));
            self.messages.extend(
                page.next().is_none().then(|| output::query_window_row(program, query.name.as_deref(), verdict)),
            );
        }
        Ok(())
    }
}

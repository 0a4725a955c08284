//! The rows and the checkpoint of one windowing in one transaction, while they are being written.
//!
//! A window closes when the live watermarks have passed its end. If it is owed nothing and takes no corrections, its rows
//! are final. Otherwise it gets provisional rows, and is *held*. It is *released*, with final rows, when the settled
//! watermarks have passed its end by `correct_for`.

use std::ops::Range;

use super::emitted::Echo;
use super::reading::Reading;
use super::regroup::regroup;
use super::rows::Rows;
use super::sessions::Wanted;
use super::state::{Horizon, MergeState};
use super::unread::Missing;
use crate::engine::checkpoint::{Checkpoint, Closing};
use crate::engine::output::{self, Cause, GroupRow, GroupWriter, Listing, Message, Remarks, Verdict};
use crate::expr::{Datum, Frame, Scratch, Skips};
use crate::job::pipeline::Query;
use crate::model::time::{Millis, NEVER};
use crate::state::key;
use crate::state::panes::{Page, PageSize, Pass, Request, Scan};
use crate::state::spill::Lost;

/// A transaction takes no further window once it has this many messages.
const MESSAGES_ENOUGH: usize = 20_000;

/// A checkpoint lists the runs of held windows, and must fit Kafka's 4 KiB of metadata. The windowings share this
/// many. Once one has its share, every window that closes joins its last run, even if it is owed nothing.
const HELD_RUNS_MAX: usize = 64;

/// How far the open windows are written: those that end by the time, and the next one's groups below the key hash.
pub type Opened = (Millis, u64);

pub struct Draft<'a> {
    pub state: &'a mut MergeState,
    pub checkpoint: Checkpoint,
    pub horizon: Horizon,
    pub messages: &'a mut Vec<Message>,
    /// About the most rows of one window.
    pub size: PageSize,
    pub echo: Echo,
    listings: Vec<Listing>,
    pub scratch: Scratch,
}

/// Where one query's rows of one window go.
pub struct Sink<'a, 'w> {
    writer: &'a mut GroupWriter<'w>,
    messages: &'a mut Vec<Message>,
    listing: Option<Listing>,
    /// The rows that are not retracted.
    kept: usize,
    /// The keys whose rows have appeared or been retracted, if they may be needed.
    toggled: Option<Vec<Vec<u8>>>,
    /// The places of the columns that are too new to have a figure.
    withheld: &'a [usize],
}

impl<'a, 'w> Sink<'a, 'w> {
    pub fn new(writer: &'a mut GroupWriter<'w>, messages: &'a mut Vec<Message>, withheld: &'a [usize]) -> Self {
        Self { writer, messages, listing: None, kept: 0, toggled: None, withheld }
    }
}

impl Rows for Sink<'_, '_> {
    #[inline]
    fn push<'a>(&mut self, query: &'a Query, row: &mut GroupRow<'_, 'a>, frame: &Frame<'_, 'a>) {
        self.withheld.iter().for_each(|&place| row.values[place] = Datum::Null);
        self.messages.push(self.writer.row(query, row, frame));
        self.listing.iter_mut().for_each(|listing| listing.offer(row));
        self.kept += usize::from(!row.retracted);
    }

    #[inline]
    fn toggle(&mut self, key: &[u8]) {
        self.toggled.iter_mut().for_each(|keys| keys.push(key.into()));
    }
}

impl<'a> Draft<'a> {
    pub fn new(
        state: &'a mut MergeState,
        (checkpoint, horizon): (Checkpoint, Horizon),
        messages: &'a mut Vec<Message>,
        rows: usize,
    ) -> Self {
        // A top is one page, because backfill could change it between two. So is each route of a query in SQL.
        let is_one_route = state.queries().any(|(.., aggregate)| aggregate.top.is_some());
        let size = PageSize { groups: rows, bytes: state.program.plan.runtime.memory.page(), is_one_route };
        let (echo, listings, scratch) = Default::default();
        Self { state, checkpoint, horizon, messages, size, echo, listings, scratch }
    }

    pub fn finish(mut self) -> (Checkpoint, Vec<Listing>, Vec<Skips>) {
        self.checkpoint.awaits_echo = !self.echo.is_empty();
        self.echo.send(self.state, self.checkpoint.read_to, self.messages);
        (self.checkpoint, self.listings, self.scratch.take_skips())
    }

    /// Whether the transaction can take another page.
    pub fn has_room(&self) -> bool {
        self.messages.len() < MESSAGES_ENOUGH.min(self.size.groups)
    }

    /// Whether all rows are written that the watermarks call for.
    pub fn has_written_all(&self) -> bool {
        let (checkpoint, horizon) = (&self.checkpoint, self.horizon);
        let is_released = checkpoint.held.first().is_none_or(|&(from, _)| from >= horizon.settled);
        let is_refreshed = self.state.refresher.as_ref().is_none_or(|refresher| refresher.is_idle());
        checkpoint.frontier >= horizon.closed && checkpoint.closing.is_none() && is_released && is_refreshed
    }

    /// Closes the windows that the watermarks have passed, as far as there is room.
    pub fn close(&mut self) -> Result<(), Lost> {
        let (checkpoint, state, to) = (&mut self.checkpoint, &self.state, self.horizon.closed);
        if checkpoint.frontier == NEVER && to != NEVER {
            // The first window to close is the first with data, and not one at the beginning of time. Debts and
            // corrections may yet bring data for earlier ones, so in that case all of those are held.
            let first = state.panes.first_start(to);
            checkpoint.close_to(first, !state.unread.is_owed_before(first) && first <= self.horizon.corrected);
        }
        while self.checkpoint.frontier < to && self.has_room() {
            let from = self.checkpoint.frontier;
            let (verdict, next) = self.write(Pass::Close, from..to, self.checkpoint.closing.map_or(0, |it| it.hash))?;
            self.checkpoint.closing = next.map(|hash| Closing { hash, is_final: verdict.is_final });
            if next.is_none() {
                self.checkpoint.close_to(verdict.span.end, verdict.is_final);
            }
        }
        Ok(())
    }

    /// Writes the final rows of the held windows that are settled, oldest first, as far as there is room.
    pub fn release(&mut self) -> Result<(), Lost> {
        while let Some(&(from, last)) = self.checkpoint.held.first().filter(|(from, _)| *from < self.horizon.settled)
            && self.has_room()
        {
            let to = self.horizon.settled.min(last);
            if from == NEVER {
                self.checkpoint.release_to(self.state.panes.first_start(to));
            } else {
                let (verdict, next) = self.write(Pass::Release, from..to, self.checkpoint.releasing.unwrap_or(0))?;
                self.checkpoint.releasing = next;
                self.checkpoint.release_to(if next.is_some() { from } else { verdict.span.end });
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
            let (end, next) = match self.state.sessions {
                Some(_) => {
                    let wanted = Wanted { ends: frontier..Millis::MAX, hashes: None, test: &|_, _| true };
                    (to, self.write_sessions(Pass::Open, &wanted, false, hash)?)
                }
                None => self.write(Pass::Open, written..to, hash).map(|(verdict, next)| (verdict.span.end, next))?,
            };
            (written, hash) = next.map_or((end, 0), |hash| (written, hash));
        }
        // The checkpoint does not record which open windows have rows, so all later rows get a higher revision.
        self.checkpoint.revision += 1;
        Ok((written, hash))
    }

    /// What the window that ends at `end` is owed.
    pub fn owed(&self, end: Millis) -> Missing {
        if end <= self.horizon.settled { Missing::default() } else { self.state.unread.owed(end) }
    }

    /// The places of a query's columns that are too new to have a figure in a window. `None` if the query itself is.
    pub fn withheld(&self, query: usize, start: Millis, is_final: bool) -> Option<Vec<usize>> {
        let edition = self.state.program.pipeline.edition.as_ref();
        self.checkpoint.starts.as_ref().map_or(Some(Vec::new()), |it| it.withheld(edition, query, start, is_final))
    }

    pub fn revision(&self, pass: Pass) -> u64 {
        self.checkpoint.revision + if pass == Pass::Release { 2 } else { 1 }
    }

    /// For the rows of the window that ends at `end`.
    pub fn remarks(&self, pass: Pass, end: Millis, missing: Missing) -> Remarks {
        let is_early = matches!(pass, Pass::Open | Pass::Refresh) && end > self.checkpoint.frontier;
        let is_open = is_early && self.state.windows.timing.emit_every.is_some();
        Remarks { is_open, unscanned: missing.unscanned(), share_read: None }
    }

    /// Writes one page of the window after the one that ends at `ends.start`, from the key hash `hash` on. Returns the
    /// hash at which its next page starts, if there is one.
    ///
    /// An empty window shares its ledger row with the empty ones after it, up to `ends.end`, if they are missing the
    /// same offsets. So a gap of years costs one row.
    fn write(&mut self, pass: Pass, ends: Range<Millis>, hash: u64) -> Result<(Verdict, Option<u64>), Lost> {
        let (MergeState { program, windows, panes, unread, .. }, horizon) = (&*self.state, self.horizon);
        let end = windows.first_end(ends.start);
        let to = [horizon.settled, horizon.corrected].into_iter().filter(|&it| end <= it).fold(ends.end, Millis::min);
        let last = panes.empty_until(end).min(unread.same_until(end, end <= horizon.settled)).min(to);
        let (owed, window) = (self.owed(end), windows.start(end)..last);
        let is_final = match (pass, self.checkpoint.closing) {
            (Pass::Open | Pass::Refresh, _) => false,
            // If its first page was provisional, so is the rest, or that page would never be made final.
            (Pass::Close, Some(closing)) => closing.is_final,
            (Pass::Close, None) => {
                let has_runs_left = self.checkpoint.held.len() < HELD_RUNS_MAX / program.pipeline.windowings.len();
                owed.offsets == 0 && end <= horizon.corrected && has_runs_left
            }
            (Pass::Release, _) => true,
        };
        let missing = owed + unread.gone(end);
        self.write_page(pass, (window.clone(), hash), is_final, |draft| {
            let request = draft.request(pass, window, missing);
            match draft.running_totals_at_close(&request, owed, is_final)? {
                Some(scan) => draft.reading(&request, missing, scan, true),
                None => {
                    let scan = draft.state.panes.scan(request.clone(), &draft.state.program.pipeline)?;
                    draft.reading(&request, missing, scan, false)
                }
            }
        })
    }

    pub fn request(&self, pass: Pass, window: Range<Millis>, missing: Missing) -> Request {
        Request { pass, window, needs_samples: missing.offsets != 0, settled: self.horizon.settled }
    }

    /// From a scan of the queries' first levels, or of their last if it `is_regrouped`.
    pub fn reading(
        &mut self,
        request: &Request,
        missing: Missing,
        scan: Scan,
        is_regrouped: bool,
    ) -> Result<Reading, Lost> {
        let emitted = self.state.emitted.of(request.window.end);
        let mut reading = Reading::new(self.state, request.window.clone(), missing, scan, emitted);
        if !is_regrouped {
            regroup(&mut reading, self.state, self.size, &mut self.scratch)?;
        }
        // A group may yet come to a window that is open.
        if request.pass == Pass::Close || request.window.end <= self.checkpoint.frontier {
            reading.scan.add(&self.state.recent_keys(request, self.size, &mut self.scratch)?);
        }
        Ok(reading)
    }

    /// Writes the page of a window that starts at a hash, and returns that at which its next starts. `read` is called unless
    /// the reading of the page before can go on.
    pub fn write_page(
        &mut self,
        pass: Pass,
        (window, hash): (Range<Millis>, u64),
        is_final: bool,
        read: impl FnOnce(&mut Self) -> Result<Reading, Lost>,
    ) -> Result<(Verdict, Option<u64>), Lost> {
        let known = self.state.readings[pass as usize].take().filter(|it| hash > 0 && it.span == window);
        let reading = known.map_or_else(|| read(self), Ok)?;
        let (shard, revision) = (self.state.partition, self.revision(pass));
        let verdict = Verdict { span: window, shard, unread: reading.unread(), is_final, revision };
        let page = reading.page(self.state, hash, self.size, &mut self.scratch)?;
        self.write_rows(pass, &verdict, &reading, &page)?;
        self.state.readings[pass as usize] = page.next().map(|_| reading);
        Ok((verdict, page.next()))
    }

    /// Nobody looks at most windows of a backlog, so only the newest has all of its rows listed, and the oldest have none.
    fn listing(&self, pass: Pass, query: usize, verdict: &Verdict, reading: &Reading, page: &Page) -> Option<Listing> {
        let (MergeState { program, windows, .. }, end) = (&*self.state, verdict.span.end);
        let cause = match pass {
            Pass::Close => Cause::Closed,
            Pass::Release => Cause::Released,
            Pass::Refresh if end <= self.checkpoint.frontier => Cause::Corrected,
            Pass::Open | Pass::Refresh => Cause::Early,
        };
        let newest = if pass == Pass::Release { self.horizon.settled } else { self.horizon.closed };
        let windows_behind = newest.saturating_sub(end) / (windows.first_end(end) - end).max(1);
        let continues = *page.hashes().start() > 0;
        let is_searched = program.plan.runtime.show_rows && (!continues || reading.scan.groups() <= Listing::MANY);
        let is_whole = windows_behind <= 0 && (is_searched || program.options.prometheus);
        let mut listing =
            Listing::new(query, verdict.clone(), cause, if is_whole { Listing::MANY } else { Listing::FEW });
        listing.continues = continues;
        (windows_behind <= Listing::WINDOWS as i64 || program.pipeline.queries[query].name.is_none()).then_some(listing)
    }

    fn write_rows(&mut self, pass: Pass, verdict: &Verdict, reading: &Reading, page: &Page) -> Result<(), Lost> {
        let (MergeState { program, panes, .. }, end) = (&*self.state, verdict.span.end);
        let (emitted, window) = (reading.emitted(page, &program.pipeline)?, reading.window(page));
        // Otherwise it gains at most one group for each unread offset.
        let takes_records = pass == Pass::Refresh || end > self.horizon.corrected;
        for (index, query, aggregate) in self.state.queries() {
            let Some(withheld) = self.withheld(index, verdict.span.start, verdict.is_final) else { continue };
            // Keys are remembered only if their rows could be retracted.
            let may_overflow = |groups: usize| {
                query.name.is_none() && (takes_records || groups + verdict.unread as usize > panes.groups_max())
            };
            let may_retract = |groups| !verdict.is_final && (aggregate.can_retract() || may_overflow(groups));
            let mut writer = GroupWriter::new(program, query, program.outlets[index]);
            writer.begin(verdict, self.remarks(pass, end, reading.missing));
            let mut sink = Sink {
                listing: self.listing(pass, index, verdict, reading, page),
                toggled: may_retract(reading.scan.groups() + 1).then(Vec::new),
                ..Sink::new(&mut writer, self.messages, &withheld)
            };
            let earlier = emitted.iter().filter(|(_, key, _)| key::tag_of(key) == aggregate.last().group_by.tag);
            let earlier = earlier.map(|(_, key, times)| (key, times.seen % 2 == 1)).collect();
            self.scratch.query.set(index);
            window.write((query, aggregate), (earlier, verdict.is_final), &mut self.scratch, &mut sink);

            let Sink { mut listing, kept, toggled, .. } = sink;
            listing.iter_mut().for_each(Listing::cut);
            self.listings.extend(listing);
            let keys = toggled.filter(|keys| !keys.is_empty() && (!page.is_whole() || may_retract(kept)));
            self.echo.keys.extend(keys.map(|keys| (end, keys)));
            if page.next().is_none() && pass != Pass::Refresh {
                self.messages.push(output::query_window_row(
                    program,
                    query.name.as_deref(),
                    verdict,
                    query.says.unscanned.then(|| reading.missing.unscanned()),
                ));
            }
        }
        Ok(())
    }
}

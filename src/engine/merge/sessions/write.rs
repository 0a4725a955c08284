//! Which sessions a transaction writes, and their rows.
//!
//! Sessions close, are held and are released as windows are, by their ends. But a debt could join any two, so once one is
//! held, all that end later are too.
//!
//! A row that is not final leaves a [marker](crate::state::key::marker). A session only grows, so when it is next written
//! with other bounds, that row is retracted for good.

use std::ops::Range;

use super::reader::{Group, Reader, Session};
use crate::engine::checkpoint::Closing;
use crate::engine::merge::draft::{Draft, Sink};
use crate::engine::merge::finish::{Candidate, Candidates, Finisher};
use crate::engine::merge::rows::hand_over;
use crate::engine::output::{self, GroupWriter, Remarks, Verdict};
use crate::expr::Origin;
use crate::job::pipeline::{Aggregate, Query};
use crate::model::time::{Millis, NEVER};
use crate::state::key;
use crate::state::panes::Pass;
use crate::state::spill::Lost;

/// Which sessions to write.
pub struct Wanted<'a> {
    /// They end after its start, and by its end.
    pub ends: Range<Millis>,
    /// Those of their routes, which rise. `None` for any.
    pub hashes: Option<&'a [u64]>,
    /// A last test, of a session's hash and window.
    pub test: &'a dyn Fn(u64, &Range<Millis>) -> bool,
}

impl Draft<'_> {
    /// Closes and releases sessions, as far as there is room. Unless the run `is_ending`, time in which none ends is passed
    /// only once in a tick.
    pub fn end_sessions(&mut self, is_ending: bool) -> Result<(), Lost> {
        // None may close and be released in one transaction, or its markers would not be known. With no debts the
        // release goes first, so that the sessions after it need not be held.
        let (horizon, frontier) = (self.horizon, self.checkpoint.frontier);
        if horizon.settled >= horizon.closed {
            self.release_sessions(frontier, is_ending)?;
            self.close_sessions(is_ending)
        } else {
            self.close_sessions(is_ending)?;
            self.release_sessions(frontier.min(horizon.settled), is_ending)
        }
    }

    fn close_sessions(&mut self, is_ending: bool) -> Result<(), Lost> {
        while self.checkpoint.frontier < self.horizon.closed && self.has_room() {
            let (from, closing) = (self.checkpoint.frontier, self.checkpoint.closing);
            let is_final =
                closing.map_or(self.checkpoint.held.is_empty() && from < self.horizon.settled, |it| it.is_final);
            let to = if is_final { self.horizon.settled.min(self.horizon.closed) } else { self.horizon.closed };
            let Some(to) = self.next_range(Pass::Close, from..to, is_ending)? else { break };
            let next = self.write_range(Pass::Close, from..to, is_final, closing.map_or(0, |it| it.hash))?;
            self.checkpoint.closing = next.map(|hash| Closing { hash, is_final });
            if next.is_none() {
                self.checkpoint.close_to(to, is_final);
            }
        }
        Ok(())
    }

    fn release_sessions(&mut self, limit: Millis, is_ending: bool) -> Result<(), Lost> {
        while let Some(&(from, last)) =
            self.checkpoint.held.first().filter(|&&(from, _)| from < limit && self.has_room())
        {
            let Some(to) = self.next_range(Pass::Release, from..limit, is_ending || limit == last)? else { break };
            self.checkpoint.releasing =
                self.write_range(Pass::Release, from..to, true, self.checkpoint.releasing.unwrap_or(0))?;
            if self.checkpoint.releasing.is_none() {
                self.checkpoint.release_to(to);
            }
        }
        Ok(())
    }

    /// How much of a range of ends to write now, if any: what is already half written, or as much as the timers know of.
    fn next_range(&mut self, pass: Pass, ends: Range<Millis>, is_urgent: bool) -> Result<Option<Millis>, Lost> {
        let (state, set) = (&mut *self.state, usize::from(pass == Pass::Release));
        let sessions = state.sessions.as_mut().expect("the windows are sessions");
        let (paged_to, tick, timers) = (self.checkpoint.paged_to[set], sessions.tick(), &mut sessions.timers[set]);
        let needed_to = paged_to.unwrap_or(ends.start + 1);
        timers.keep_to(needed_to);
        if !timers.knows(ends.start..needed_to) {
            timers.clear(ends.start);
            let (runs, mut group) = (state.panes.runs(.., true), Group::default());
            let mut reader = Reader::new(&runs, (None, 0), sessions.gap, &state.program.pipeline);
            while reader.peek()?.is_some() {
                reader.read(&mut group)?;
                group.sessions.iter().for_each(|session| timers.set(session.window.end, group.hash));
                timers.fit();
            }
        }
        let to = ends.end.min(timers.known_to());
        let is_worth =
            is_urgent || to < ends.end || tick.pane(to) > ends.start || timers.due(&(ends.start..to)).next().is_some();
        Ok(paged_to.or(is_worth.then_some(to)))
    }

    /// Writes a page of the sessions that end in a range, and returns the hash at which the next starts. The last page of
    /// final ones has the range's row in the ledger.
    fn write_range(&mut self, pass: Pass, ends: Range<Millis>, is_final: bool, hash: u64) -> Result<Option<u64>, Lost> {
        let (set, sessions) =
            (usize::from(pass == Pass::Release), self.state.sessions.as_ref().expect("the windows are sessions"));
        let (mut hashes, tick) =
            (Vec::from_iter(sessions.timers[set].due(&ends).filter(|&due| due >= hash)), sessions.tick());
        hashes.sort_unstable();
        let wanted = Wanted { ends: ends.clone(), hashes: Some(&hashes), test: &|_, _| true };
        let next = if hashes.is_empty() { None } else { self.write_sessions(pass, &wanted, is_final, hash)? };
        self.checkpoint.paged_to[set] = next.map(|_| ends.end);
        let start = if ends.start == NEVER { self.state.panes.first_start(ends.end) } else { ends.start };
        if is_final && next.is_none() && start < ends.end {
            let missing = self.state.unread.sums(false).between(tick.first_end(start), tick.first_end(ends.end - 1));
            let unread = missing.offsets.unsigned_abs();
            let verdict = Verdict { span: start..ends.end, shard: self.state.partition, unread, is_final, revision: 0 };
            let row = |(_, query, _): (_, &Query, _)| {
                output::query_window_row(
                    &self.state.program,
                    query.name.as_deref(),
                    &verdict,
                    query.says.unscanned.then(|| missing.unscanned()),
                )
            };
            let whole = self.state.queries().filter(|&(index, ..)| self.withheld(index, start, true).is_some());
            let rows = Vec::from_iter(whole.map(row));
            self.messages.extend(rows);
        }
        Ok(next)
    }

    /// Writes the sessions whose hash is `from` or more, as far as there is room. Returns the hash at which to go on.
    pub fn write_sessions(
        &mut self,
        pass: Pass,
        wanted: &Wanted<'_>,
        is_final: bool,
        from: u64,
    ) -> Result<Option<u64>, Lost> {
        let (runs, program) = (self.state.panes.runs(..wanted.ends.end, true), self.state.program.clone());
        let sessions = self.state.sessions.as_ref().expect("the windows are sessions");
        let (gap, tick, sums) = (sessions.gap, sessions.tick(), self.state.unread.sums(!is_final));
        let mut reader = Reader::new(&runs, (wanted.hashes, from), gap, &program.pipeline);
        let writer = |(query, &outlet)| GroupWriter::new(&program, query, outlet);
        let mut writers = Vec::from_iter(program.pipeline.queries.iter().zip(&program.outlets).map(writer));
        let (mut group, mut last) = (Group::default(), None);
        while let Some(hash) = reader.peek()? {
            if last.replace(hash).is_some_and(|last| last != hash) && !self.has_room() {
                return Ok(Some(hash));
            }
            reader.read(&mut group)?;
            for session in &group.sessions {
                let Range { start, end } = session.window;
                if wanted.ends.start < end && end <= wanted.ends.end && (wanted.test)(hash, &session.window) {
                    let missing = sums.between(tick.first_end(start - gap + 1), tick.first_end(end - 1));
                    let (shard, unread, revision) =
                        (self.state.partition, missing.offsets.unsigned_abs(), self.revision(pass));
                    let verdict = Verdict { span: start..end, shard, unread, is_final, revision };
                    self.write_session(
                        (&group.key, session),
                        (verdict, self.remarks(pass, end, missing)),
                        &mut writers,
                    );
                }
            }
        }
        Ok(None)
    }

    fn write_session(
        &mut self,
        (key, session): (&[u8], &Session),
        (verdict, remarks): (Verdict, Remarks),
        writers: &mut [GroupWriter<'_>],
    ) {
        let is_its = |(.., aggregate): &(_, _, &Aggregate)| key.starts_with(&aggregate.group_by().tag);
        let (index, query, aggregate) = self.state.queries().find(is_its).expect("its state was decoded");
        let (level, writer, is_final) = (aggregate.last(), &mut writers[index], verdict.is_final);
        // A record that was not counted could have begun the session earlier.
        let earliest = session.window.start - self.state.windows.gap().unwrap_or(0) + 1;
        let Some(withheld) = self.withheld(index, earliest, is_final) else { return };
        self.scratch.query.set(index);
        // No record, read or not, can make a session shorter again.
        let outgrown = Verdict { is_final: true, unread: 0, revision: self.revision(Pass::Release), ..verdict.clone() };
        let mut toggle = |window: &Range<Millis>| {
            if !is_final {
                self.echo.markers.entry(session.pane).or_default().push_encoded(&key::marker(key, window), 1, &[]);
            }
        };
        for window in session.marked.iter().filter(|&window| *window != session.window) {
            self.scratch.reset();
            let origin = Origin { window: [window.start, window.end], ..Origin::default() };
            let finisher = Finisher { query, level, origin: &origin, scratch: &self.scratch };
            writer.begin(&Verdict { span: window.clone(), ..outgrown }, Remarks::default());
            hand_over(
                finisher,
                &Candidate { is_kept: false, ..finisher.empty(key) },
                &mut Sink::new(writer, self.messages, &[]),
            );
            toggle(window);
        }
        self.scratch.reset();
        let origin = Origin { window: [session.window.start, session.window.end], ..Origin::default() };
        let finisher = Finisher { query, level, origin: &origin, scratch: &self.scratch };
        let candidate = finisher.candidate((key, &session.state), session.sets.iter().copied().enumerate(), None);
        let mut candidates = Candidates::from_iter_in([candidate], self.scratch.bump());
        finisher.finish(level.stages.len(), &mut candidates);
        let is_marked = session.marked.contains(&session.window);
        if candidates[0].is_kept || is_marked {
            writer.begin(&verdict, remarks);
            hand_over(finisher, &candidates[0], &mut Sink::new(writer, self.messages, &withheld));
            if !is_marked {
                toggle(&session.window);
            }
        }
    }
}

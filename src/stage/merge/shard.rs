//! One merge partition: which windows its sources' promises let it write, and which of those are final.
//!
//! The live promises close a window. If it is owed anything it gets provisional rows and is held, until the promises
//! that wait for debts have passed it too.

use std::ops::Range;

use super::lacks::Lack;
use super::store::Store;
use super::{Ending, shown};
use crate::block::Offset;
use crate::checkpoint::Mark;
use crate::event::Event;
use crate::fault::Fault;
use crate::output::{self, Message, Verdict};
use crate::parcel::{Parcel, Progress};
use crate::plan::Job;
use crate::time::{Millis, NEVER};

/// A transaction takes no further window once it has this many messages.
const MESSAGES_ENOUGH: usize = 20_000;

/// A mark must fit Kafka's 4 KiB of metadata. With this many runs held, the last takes in even exact windows.
const HELD_RUNS_MAX: usize = 64;

/// What a shard becomes if a transaction commits. Until then it is unchanged, so an abort needs no undoing.
#[derive(Debug)]
pub struct Step {
    pub mark: Mark,
    pub finishes: bool,
}

/// The occasions on which a window gets rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Pass {
    /// A run that drains is ending, and the window is still open.
    Open,
    Close,
    /// The window was held, and is owed nothing any more.
    Release,
}

/// A step in the making.
struct Draft<'a> {
    mark: Mark,
    messages: &'a mut Vec<Message>,
    /// By the window's end, the keys of the provisional rows that may have to be retracted.
    shown: Vec<(Millis, Vec<&'a [u8]>)>,
}

#[derive(Debug)]
pub struct Shard {
    mark: Mark,
    low_water: Offset,
    /// The offset after the last parcel folded.
    position: Offset,
    store: Store,
    finished: bool,
}

impl Shard {
    pub fn new(index: i32, offset: Offset, mark: Option<Mark>) -> Self {
        let mark = mark.unwrap_or(Mark {
            frontier: NEVER,
            held: vec![],
            revision: 0,
            read_to: 0,
            partitions: vec![],
            awaits_echo: false,
        });
        let store = Store::new(index, mark.partitions.clone());
        Self { mark, low_water: offset, position: offset, store, finished: false }
    }

    pub fn is_finished(&self) -> bool {
        self.finished
    }

    pub fn low_water(&self) -> Offset {
        self.low_water
    }

    pub fn fold(&mut self, job: &Job, offset: Offset, parcel: &Parcel) -> Result<Vec<Event>, Fault> {
        self.position = offset + 1;
        self.store.fold(job, &self.mark, offset, parcel)
    }

    fn has_reached(&self, ending: &Ending) -> bool {
        let is_done = |progress: &Progress, end| progress.to >= end && progress.owing.is_none();
        ending.ends.iter().all(|(source, &end)| self.store.heard.get(source).is_some_and(|at| is_done(at, end)))
    }

    /// The end of the last window that can be owed nothing.
    fn settled(&self, job: &Job) -> Millis {
        job.plan.windows.pane(self.store.least(Progress::settled_promise))
    }

    /// Adds the rows that can be written now to `messages`. `None` during a replay: one that began after a debt, and
    /// has not yet come to its repayment, would take its windows for whole.
    pub fn step(&self, job: &Job, ending: Option<&Ending>, messages: &mut Vec<Message>) -> Option<Step> {
        if self.position < self.mark.read_to || !self.store.shown.is_complete(&self.mark) {
            return None;
        }
        let windows = job.plan.windows;
        let ending = ending.filter(|ending| !self.finished && self.has_reached(ending));
        let last_end = self.store.panes.last_end(windows);
        let mut closable = windows.pane(self.store.least(|progress| progress.promise));
        if ending.is_some_and(|ending| ending.for_good) {
            closable = closable.max(last_end);
        }
        let mark = Mark { read_to: self.position, partitions: self.store.partitions.clone(), ..self.mark.clone() };
        let mut draft = Draft { mark, messages, shown: Vec::new() };
        self.close(job, closable, &mut draft);
        self.release(job, &mut draft);
        let (frontier, has_room) = (draft.mark.frontier, draft.messages.len() < MESSAGES_ENOUGH);
        let finishes = ending.is_some() && frontier >= closable && draft.mark.held.is_empty() && has_room;
        if finishes && last_end > frontier {
            let mut written = if frontier == NEVER { self.store.panes.first_start(last_end) } else { frontier };
            while written < last_end {
                written = self.write(job, Pass::Open, written..last_end, &mut draft).span.end;
            }
            draft.mark.revision += 1;
        }
        let Draft { mark, messages, shown } = draft;
        shown::send(job, self.store.shard, &shown, mark.read_to, messages);
        Some(Step { mark: Mark { awaits_echo: !shown.is_empty(), ..mark }, finishes })
    }

    fn close<'a>(&'a self, job: &'a Job, to: Millis, draft: &mut Draft<'a>) {
        let mark = &mut draft.mark;
        if mark.frontier == NEVER && to != NEVER {
            // A job's ledger begins with its first data, and not at the beginning of time. That data may be owed.
            mark.frontier = self.store.panes.first_start(to);
            mark.held.extend(self.store.lacks.is_owed_before(mark.frontier).then_some((NEVER, mark.frontier)));
        }
        while draft.mark.frontier < to && draft.messages.len() < MESSAGES_ENOUGH {
            let from = draft.mark.frontier;
            let (verdict, mark) = (self.write(job, Pass::Close, from..to, draft), &mut draft.mark);
            mark.frontier = verdict.span.end;
            match mark.held.last_mut() {
                _ if verdict.is_final => {}
                Some((_, last)) if *last == from => *last = mark.frontier,
                _ => mark.held.push((from, mark.frontier)),
            }
        }
    }

    fn release<'a>(&'a self, job: &'a Job, draft: &mut Draft<'a>) {
        let settled = self.settled(job);
        while let Some(&(from, last)) = draft.mark.held.first().filter(|(from, _)| *from < settled)
            && draft.messages.len() < MESSAGES_ENOUGH
        {
            let to = settled.min(last);
            draft.mark.held[0].0 = match from {
                NEVER => self.store.panes.first_start(to),
                from => self.write(job, Pass::Release, from..to, draft).span.end,
            };
            if draft.mark.held[0].0 == last {
                draft.mark.held.remove(0);
            }
        }
    }

    /// Writes the window after the one that ends at `ends.start`. Empty windows that lack the same share one ledger
    /// row, up to `ends.end`, so a gap of years costs one row.
    fn write<'a>(&'a self, job: &'a Job, pass: Pass, ends: Range<Millis>, draft: &mut Draft<'a>) -> Verdict {
        let (windows, &Store { ref panes, ref lacks, shard, .. }) = (job.plan.windows, &self.store);
        let (end, to, settled) = (ends.start + windows.every, ends.end, self.settled(job));
        let hold = pass == Pass::Close && draft.mark.held.len() >= HELD_RUNS_MAX;
        let to = if end <= settled { to.min(settled) } else { to };
        let last = panes.empty_until(windows, end).min(lacks.alike_until(windows, end, end <= settled)).min(to);
        let owed = if end <= settled { Lack::default() } else { lacks.owed(end) };
        let lack = owed + lacks.gone(end);
        let verdict = Verdict {
            span: end - windows.size..last,
            shard,
            unread: lack.offsets.unsigned_abs(),
            is_final: pass != Pass::Open && owed.offsets == 0 && !hold,
            revision: self.mark.revision + if pass == Pass::Release { 2 } else { 1 },
        };
        let keys = self.store.write_rows(job, &verdict, lack, draft.messages);
        draft.messages.push(output::window_row(job, &verdict));
        // A closed window can gain no more groups than it lacks records.
        let may_overflow = pass == Pass::Open || keys.len() + verdict.unread as usize > job.groups_max(shard);
        if !verdict.is_final && !keys.is_empty() && (may_overflow || job.plan.aggregation().top.is_some()) {
            draft.shown.push((last, keys));
        }
        verdict
    }

    /// The first parcel that a replay would need after a step.
    pub fn low_water_after(&self, job: &Job, step: &Step) -> Offset {
        self.store.first_offset(job, &step.mark).unwrap_or(step.mark.read_to)
    }

    /// Whether a step with no rows changes what is committed.
    pub fn is_moved_by(&self, job: &Job, step: &Step) -> bool {
        step.mark.frontier > self.mark.frontier || self.low_water_after(job, step) > self.low_water
    }

    pub fn apply(&mut self, job: &Job, step: Step, low_water: Offset) {
        self.store.drop_final(job, &step.mark);
        (self.mark, self.low_water) = (step.mark, low_water);
        self.finished |= step.finishes;
    }
}

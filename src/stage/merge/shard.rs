//! One merge partition: what it has heard from each source, and how far that lets it write.

use std::collections::BTreeMap;

use super::Ending;
use super::panes::Panes;
use crate::block::{Offset, Source};
use crate::checkpoint::Mark;
use crate::event::Event;
use crate::fault::Fault;
use crate::output::{self, Message, Verdict};
use crate::parcel::{Parcel, Progress};
use crate::plan::Job;
use crate::time::{Millis, NEVER};

/// A transaction takes no further window once it has this many messages.
const MESSAGES_ENOUGH: usize = 20_000;

/// What a shard becomes if a transaction commits. Until then it is unchanged, so an abort needs no undoing.
#[derive(Debug)]
pub struct Step {
    pub mark: Mark,
    pub low_water: Offset,
    finishes: bool,
}

#[derive(Debug)]
pub struct Shard {
    index: i32,
    mark: Mark,
    low_water: Offset,
    /// The offset after the last parcel folded.
    position: Offset,
    partitions: Vec<i32>,
    heard: BTreeMap<Source, Progress>,
    panes: Panes,
    finished: bool,
}

impl Shard {
    pub fn new(index: i32, offset: Offset, mark: Option<Mark>) -> Self {
        let mark = mark.unwrap_or(Mark { frontier: NEVER, revision: 0, read_to: 0, partitions: Vec::new() });
        let (partitions, heard, panes) = (mark.partitions.clone(), BTreeMap::new(), Panes::default());
        Self { index, mark, low_water: offset, position: offset, partitions, heard, panes, finished: false }
    }

    pub fn is_finished(&self) -> bool {
        self.finished
    }

    pub fn low_water(&self) -> Offset {
        self.low_water
    }

    pub fn fold(&mut self, job: &Job, offset: Offset, parcel: &Parcel) -> Result<Vec<Event>, Fault> {
        let windows = job.plan.windows;
        let mut missed = Vec::new();
        for pane in &parcel.panes {
            let end = windows.first_end(pane.start);
            if end <= self.mark.frontier && offset >= self.mark.read_to && !pane.rows.is_empty() {
                let records = pane.rows.iter().map(|row| row.seen.unsigned_abs()).sum();
                missed.push(Event::MissedWindow { end, records });
            }
            if windows.last_end(pane.start) > self.mark.frontier {
                self.panes.add(offset, pane);
            }
        }
        parcel.unread.iter().for_each(|unread| self.panes.add_unread(windows, offset, unread));
        crate::stage::raise(&mut self.partitions, &parcel.partitions);
        for progress in &parcel.progress {
            let Some(last) = self.heard.insert(progress.source(), *progress) else { continue };
            if last.to != progress.from {
                let topic = job.plan.input.topics.get(progress.source().topic).cloned().unwrap_or_default();
                return Err(Fault::RangesApart {
                    topic,
                    partition: last.partition,
                    ended: last.to,
                    started: progress.from,
                });
            }
            assert!(progress.promise >= last.promise, "promise moved backwards on {:?}", progress.source());
        }
        self.position = offset + 1;
        Ok(missed)
    }

    /// The least promise. A source that has not been heard from holds everything.
    fn least_promise(&self) -> Millis {
        let promise = |source| self.heard.get(&source).map_or(NEVER, |progress| progress.promise);
        Source::all(&self.partitions).map(promise).min().unwrap_or(NEVER)
    }

    fn has_reached(&self, ending: &Ending) -> bool {
        ending.ends.iter().all(|(source, &end)| self.heard.get(source).is_some_and(|progress| progress.to >= end))
    }

    /// Adds the rows that can be written now to `messages`.
    pub fn step(&self, job: &Job, ending: Option<&Ending>, messages: &mut Vec<Message>) -> Step {
        let windows = job.plan.windows;
        let ending = ending.filter(|ending| !self.finished && self.has_reached(ending));
        let last_end = self.panes.last_end(windows);
        let mut closable = windows.pane(self.least_promise());
        if ending.is_some_and(|ending| ending.for_good) {
            closable = closable.max(last_end);
        }
        let mut mark = self.mark.clone();
        mark.frontier = self.write(job, mark.frontier, closable, true, messages);
        let finishes = ending.is_some() && mark.frontier >= closable;
        if finishes && last_end > mark.frontier {
            self.write(job, mark.frontier, last_end, false, messages);
            mark.revision += 1;
        }
        mark.read_to = mark.read_to.max(self.position);
        mark.partitions.clone_from(&self.partitions);
        let low_water = self.panes.first_offset(windows, mark.frontier).unwrap_or(self.position);
        Step { mark, low_water, finishes }
    }

    /// Writes the windows that end after `written` and no later than `to`. Returns how far it got.
    fn write(&self, job: &Job, mut written: Millis, to: Millis, is_final: bool, messages: &mut Vec<Message>) -> Millis {
        let windows = job.plan.windows;
        if written == NEVER && to != NEVER {
            // A job's ledger begins with its first data, and not at the beginning of time.
            written = self.panes.first_start().map_or(to, |start| start.min(to));
        }
        while written < to && !(is_final && messages.len() >= MESSAGES_ENOUGH) {
            let end = written + windows.every;
            written = self.panes.alike_until(windows, end).min(to);
            let (unread, revision) = (self.panes.unread(end), self.mark.revision + 1);
            let verdict = Verdict { span: end - windows.size..written, unread, is_final, revision };
            self.panes.write_rows(job, &verdict, messages);
            messages.push(output::window_row(job, &verdict, self.index));
        }
        written
    }

    /// Whether a step with no rows is worth a transaction.
    pub fn is_moved_by(&self, step: &Step, checkpoint_due: bool) -> bool {
        step.finishes
            || (checkpoint_due && (step.low_water > self.low_water || step.mark.frontier > self.mark.frontier))
    }

    pub fn apply(&mut self, job: &Job, step: Step) {
        self.panes.drop_closed(job.plan.windows, step.mark.frontier);
        (self.mark, self.low_water) = (step.mark, step.low_water);
        self.finished |= step.finishes;
    }
}

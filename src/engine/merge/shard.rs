//! One merge partition: what it has folded, what it has committed, and the step from one commit to the next.

use super::Ending;
use super::draft::{Draft, Opened};
use super::replay::Replay;
use super::store::Store;
use crate::engine::checkpoint::Mark;
use crate::engine::event::Event;
use crate::engine::output::{Excerpt, Message};
use crate::engine::partials::{Parcel, Progress};
use crate::job::plan::Job;
use crate::model::block::Offset;
use crate::model::fault::Fault;
use crate::model::time::NEVER;

const PREVIEWS: i64 = 4;

/// What a shard becomes if a transaction commits. Until then it is unchanged, so an abort needs no undoing.
#[derive(Debug)]
pub struct Step {
    pub mark: Mark,
    pub finishes: bool,
    pub excerpts: Vec<Excerpt>,
    opened: Option<Opened>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    /// Reading on to the snapshot that the mark names.
    Restoring,
    /// Waiting for the client to go back from the snapshot's last part, which is at this offset.
    Rewinding(Offset),
    Folding,
}

/// What the stage must do after a parcel.
pub enum Folded {
    Report(Vec<Event>),
    /// Fetch again from the low-water offset.
    Rewind,
}

#[derive(Debug)]
pub struct Shard {
    mark: Mark,
    low_water: Offset,
    phase: Phase,
    /// The offset after the last parcel folded.
    position: Offset,
    store: Store,
    replay: Replay,
    opened: Option<Opened>,
    finished: bool,
}

impl Shard {
    pub fn new(index: i32, offset: Offset, mark: Mark) -> Self {
        let (store, replay) = (Store::new(index, mark.partitions.clone()), Replay::default());
        let phase = if mark.snapshot.is_some() { Phase::Restoring } else { Phase::Folding };
        Self { mark, low_water: offset, phase, position: offset, store, replay, opened: None, finished: false }
    }

    pub fn is_finished(&self) -> bool {
        self.finished
    }

    pub fn low_water(&self) -> Offset {
        self.low_water
    }

    /// Whether it has yet to get back to where its last owner was.
    pub fn is_replaying(&self) -> bool {
        self.phase != Phase::Folding || self.position < self.mark.read_to
    }

    /// Takes in the parcel at `offset`, which had this many bytes.
    pub fn fold(&mut self, job: &Job, offset: Offset, parcel: &Parcel, bytes: usize) -> Result<Folded, Fault> {
        let mut events = Vec::new();
        match (self.phase, &parcel.snapshot) {
            (Phase::Restoring, Some(part)) if Some(part.of) == self.mark.snapshot => {
                self.store.restore(job, &self.mark, offset, parcel, part)?;
                self.replay.handle_snapshot(bytes);
                if part.is_last {
                    self.phase = Phase::Rewinding(offset);
                    return Ok(Folded::Rewind);
                }
            }
            (Phase::Restoring, _) => {}
            (Phase::Rewinding(last), _) if offset > last => {}
            (_, snapshot) => {
                (self.phase, self.position) = (Phase::Folding, offset + 1);
                if snapshot.is_none() {
                    self.replay.handle_parcel(offset, bytes);
                    events = self.store.fold(job, &self.mark, offset, parcel)?;
                }
            }
        }
        Ok(Folded::Report(events))
    }

    fn has_reached(&self, ending: &Ending) -> bool {
        let is_done = |progress: &Progress, end| progress.to >= end && progress.owing.is_none();
        ending.ends.iter().all(|(source, &end)| self.store.heard.get(source).is_some_and(|at| is_done(at, end)))
    }

    /// Adds the rows that can be written now to `messages`. `None` during a replay: one that began after a debt, and
    /// has not yet come to its repayment, would take its windows for whole.
    pub fn step(&self, job: &Job, ending: Option<&Ending>, messages: &mut Vec<Message>) -> Option<Step> {
        if self.is_replaying() || !self.store.shown.is_complete(&self.mark) {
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
        let mut draft = Draft::new(job, &self.store, mark, messages);
        draft.close(closable);
        draft.release();
        let Mark { frontier, ref held, closing, .. } = draft.mark;
        let is_closed = frontier >= closable && held.is_empty() && closing.is_none();
        let (mut finishes, mut opened) = (ending.is_some() && is_closed && draft.has_room(), self.opened);
        if finishes && last_end > frontier {
            finishes = opened.insert(draft.show_open(opened, last_end)).0 >= last_end;
        }
        draft.mark.drained = ending.filter(|_| finishes).map(Ending::sum).or(self.mark.drained);
        let (mark, excerpts) = draft.finish();
        Some(Step { mark, finishes, excerpts, opened })
    }

    /// The oldest windows that are held, which are those that backfill is repaying.
    pub fn preview(&self, job: &Job) -> impl Iterator<Item = Excerpt> {
        let every = job.plan.windows.every;
        let run = self.mark.held.first().filter(|_| !self.is_replaying());
        let ends = run.into_iter().flat_map(move |&(from, last)| {
            let from = if from == NEVER { self.store.panes.first_start(last) } else { from };
            (1..=PREVIEWS).map(move |index| from + index * every).take_while(move |&end| end <= last)
        });
        ends.filter_map(|end| self.store.preview(job, end))
    }

    /// The first parcel that a replay would need after a step, and the snapshot that it would need, if any.
    fn start_after(&self, job: &Job, step: &Step) -> (Offset, Option<Offset>) {
        let first = self.store.first_offset(job, &step.mark).unwrap_or(step.mark.read_to);
        let snapshot = step.mark.snapshot.filter(|&snapshot| first < snapshot);
        (snapshot.unwrap_or(first), snapshot)
    }

    /// Whether a step with no rows changes what is committed.
    pub fn is_moved_by(&self, job: &Job, step: &Step) -> bool {
        step.mark.frontier > self.mark.frontier || self.start_after(job, step).0 > self.low_water
    }

    /// Adds a snapshot to a step, if a replay would be too long without.
    pub fn snapshot(&mut self, job: &Job, step: &mut Step, messages: &mut Vec<Message>) {
        if self.replay.is_too_long(|| self.start_after(job, step).0, job.plan.runtime.snapshot_after) {
            let first = messages.len();
            self.store.send_snapshot(job, &step.mark, messages);
            messages[first..].iter().for_each(|message| self.replay.handle_snapshot(message.value.len()));
            step.mark.snapshot = Some(step.mark.read_to);
        }
    }

    /// Completes the mark of a step that is to be committed, and returns its low-water offset.
    pub fn seal(&self, job: &Job, step: &mut Step) -> Offset {
        let (low_water, snapshot) = self.start_after(job, step);
        step.mark.snapshot = snapshot;
        low_water
    }

    pub fn apply(&mut self, job: &Job, step: Step, low_water: Offset) {
        self.store.drop_final(job, &step.mark);
        self.replay.handle_committed(low_water);
        (self.mark, self.low_water, self.opened) = (step.mark, low_water, step.opened);
        self.finished |= step.finishes;
    }
}

//! One merge partition: what it has folded, what it has committed, and the step from one commit to the next.

use super::Ending;
use super::draft::{Draft, Opened};
use super::replay::Replay;
use super::store::Store;
use crate::engine::checkpoint::MergeCheckpoint;
use crate::engine::event::Event;
use crate::engine::output::{Excerpt, Message};
use crate::engine::partials::{Partials, Progress};
use crate::job::plan::Job;
use crate::model::block::Offset;
use crate::model::fault::Fault;
use crate::model::time::NEVER;

const PREVIEWS: i64 = 4;

/// What a merge partition becomes if a transaction commits. Until then it is unchanged, so an abort needs no undoing.
#[derive(Debug)]
pub struct Step {
    pub checkpoint: MergeCheckpoint,
    pub finishes: bool,
    pub excerpts: Vec<Excerpt>,
    opened: Option<Opened>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    /// Reading on to the snapshot that the checkpoint names.
    Restoring,
    /// Waiting for the client to go back from the snapshot's last part, which is at this offset.
    Rewinding(Offset),
    Folding,
}

/// What the stage must do after a message.
pub enum Folded {
    Report(Vec<Event>),
    /// Fetch again from the low-water offset.
    Rewind,
}

#[derive(Debug)]
pub struct MergePartition {
    checkpoint: MergeCheckpoint,
    low_water: Offset,
    phase: Phase,
    /// The offset after the last message folded.
    position: Offset,
    store: Store,
    replay: Replay,
    opened: Option<Opened>,
    finished: bool,
}

impl MergePartition {
    pub fn new(index: i32, offset: Offset, checkpoint: MergeCheckpoint) -> Self {
        let (store, replay) = (Store::new(index, checkpoint.partitions.clone()), Replay::default());
        let phase = if checkpoint.snapshot.is_some() { Phase::Restoring } else { Phase::Folding };
        Self { checkpoint, low_water: offset, phase, position: offset, store, replay, opened: None, finished: false }
    }

    pub fn is_finished(&self) -> bool {
        self.finished
    }

    pub fn low_water(&self) -> Offset {
        self.low_water
    }

    /// Whether it has yet to get back to where its last owner was.
    pub fn is_replaying(&self) -> bool {
        self.phase != Phase::Folding || self.position < self.checkpoint.read_to
    }

    /// Takes in the message at `offset`, which had this many bytes.
    pub fn fold(&mut self, job: &Job, offset: Offset, partials: &Partials, bytes: usize) -> Result<Folded, Fault> {
        let mut events = Vec::new();
        match (self.phase, &partials.snapshot) {
            (Phase::Restoring, Some(part)) if Some(part.of) == self.checkpoint.snapshot => {
                self.store.restore(job, &self.checkpoint, offset, partials, part)?;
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
                    self.replay.handle_partials(offset, bytes);
                    events = self.store.fold(job, &self.checkpoint, offset, partials)?;
                }
            }
        }
        Ok(Folded::Report(events))
    }

    fn has_reached(&self, ending: &Ending) -> bool {
        let is_done = |progress: &Progress, end| progress.to >= end && progress.owing.is_none();
        ending.ends.iter().all(|(partition, &end)| self.store.heard.get(partition).is_some_and(|at| is_done(at, end)))
    }

    /// Adds the rows that can be written now to `messages`. `None` during a replay: one that began after a debt, and
    /// has not yet come to its repayment, would take its windows for whole.
    pub fn step(&self, job: &Job, ending: Option<&Ending>, messages: &mut Vec<Message>) -> Option<Step> {
        if self.is_replaying() || !self.store.emitted.is_complete(&self.checkpoint) {
            return None;
        }
        let windows = job.plan.windows;
        let ending = ending.filter(|ending| !self.finished && self.has_reached(ending));
        let last_end = self.store.panes.last_end(windows);
        let mut closable = windows.pane(self.store.least(|progress| progress.promise));
        if ending.is_some_and(|ending| ending.for_good) {
            closable = closable.max(last_end);
        }
        let checkpoint = MergeCheckpoint {
            read_to: self.position,
            partitions: self.store.partitions.clone(),
            ..self.checkpoint.clone()
        };
        let mut draft = Draft::new(job, &self.store, checkpoint, messages);
        draft.close(closable);
        draft.release();
        let MergeCheckpoint { frontier, ref held, closing, .. } = draft.checkpoint;
        let is_closed = frontier >= closable && held.is_empty() && closing.is_none();
        let (mut finishes, mut opened) = (ending.is_some() && is_closed && draft.has_room(), self.opened);
        if finishes && last_end > frontier {
            finishes = opened.insert(draft.show_open(opened, last_end)).0 >= last_end;
        }
        draft.checkpoint.drained = ending.filter(|_| finishes).map(Ending::sum).or(self.checkpoint.drained);
        let (checkpoint, excerpts) = draft.finish();
        Some(Step { checkpoint, finishes, excerpts, opened })
    }

    /// The oldest windows that are held, which are those that backfill is repaying.
    pub fn preview(&self, job: &Job) -> impl Iterator<Item = Excerpt> {
        let every = job.plan.windows.every;
        let run = self.checkpoint.held.first().filter(|_| !self.is_replaying());
        let ends = run.into_iter().flat_map(move |&(from, last)| {
            let from = if from == NEVER { self.store.panes.first_start(last) } else { from };
            (1..=PREVIEWS).map(move |index| from + index * every).take_while(move |&end| end <= last)
        });
        ends.filter_map(|end| self.store.preview(job, end))
    }

    /// The first message that a replay would need after a step, and the snapshot that it would need, if any.
    fn start_after(&self, job: &Job, step: &Step) -> (Offset, Option<Offset>) {
        let first = self.store.first_offset(job, &step.checkpoint).unwrap_or(step.checkpoint.read_to);
        let snapshot = step.checkpoint.snapshot.filter(|&snapshot| first < snapshot);
        (snapshot.unwrap_or(first), snapshot)
    }

    /// Whether a step with no rows changes what is committed.
    pub fn is_moved_by(&self, job: &Job, step: &Step) -> bool {
        step.checkpoint.frontier > self.checkpoint.frontier || self.start_after(job, step).0 > self.low_water
    }

    /// Adds a snapshot to a step, if a replay would be too long without.
    pub fn snapshot(&mut self, job: &Job, step: &mut Step, messages: &mut Vec<Message>) {
        if self.replay.is_too_long(|| self.start_after(job, step).0, job.plan.runtime.snapshot_after) {
            let first = messages.len();
            self.store.send_snapshot(job, &step.checkpoint, messages);
            messages[first..].iter().for_each(|message| self.replay.handle_snapshot(message.value.len()));
            step.checkpoint.snapshot = Some(step.checkpoint.read_to);
        }
    }

    /// Completes the checkpoint of a step that is to be committed, and returns its low-water offset.
    pub fn seal(&self, job: &Job, step: &mut Step) -> Offset {
        let (low_water, snapshot) = self.start_after(job, step);
        step.checkpoint.snapshot = snapshot;
        low_water
    }

    pub fn apply(&mut self, job: &Job, step: Step, low_water: Offset) {
        self.store.drop_final(job, &step.checkpoint);
        self.replay.handle_committed(low_water);
        (self.checkpoint, self.low_water, self.opened) = (step.checkpoint, low_water, step.opened);
        self.finished |= step.finishes;
    }
}

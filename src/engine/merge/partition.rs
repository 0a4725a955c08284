//! One merge partition: what it has folded, what it has committed, and the step from one commit to the next.

use std::sync::Arc;

use super::Ending;
use super::draft::{Draft, Opened};
use super::replay::Replay;
use super::state::MergeState;
use crate::engine::checkpoint::MergeCheckpoint;
use crate::engine::event::Event;
use crate::engine::output::{Excerpt, Message};
use crate::engine::partials::Progress;
use crate::engine::partials::flat::FlatPartials;
use crate::job::plan::Job;
use crate::model::block::Offset;
use crate::model::fault::Fault;
use crate::model::time::{Millis, NEVER};

/// How many held windows are previewed.
const PREVIEWS: i64 = 4;

/// What a merge partition becomes if a transaction commits. Until then it is unchanged, so an abort needs no undoing.
#[derive(Debug)]
pub struct Step {
    pub checkpoint: MergeCheckpoint,
    /// Whether it writes the last of what the run's [`Ending`] asks for.
    pub finishes: bool,
    pub excerpts: Vec<Excerpt>,
    opened: Option<Opened>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    /// Skipping all but the parts of the snapshot that the checkpoint names.
    Restoring,
    /// The snapshot is loaded, and its last part was at this offset. The fetcher has been told to seek back, but may
    /// first deliver later messages that it had already.
    Rewinding(Offset),
    Folding,
}

/// What the stage must do after a message.
pub enum Folded {
    Report(Vec<Event>),
    /// Fetch again from the committed offset.
    Rewind,
}

#[derive(Debug)]
pub struct MergePartition {
    checkpoint: MergeCheckpoint,
    /// Where a new owner would begin its replay. No earlier message is needed any more.
    committed: Offset,
    phase: Phase,
    /// The offset after the last message folded.
    position: Offset,
    state: MergeState,
    replay: Replay,
    opened: Option<Opened>,
    finished: bool,
}

impl MergePartition {
    pub fn new(job: Arc<Job>, partition: i32, committed: Offset, checkpoint: MergeCheckpoint) -> Self {
        let (state, replay) = (MergeState::new(job, partition, checkpoint.partitions.clone()), Replay::default());
        let phase = if checkpoint.snapshot.is_some() { Phase::Restoring } else { Phase::Folding };
        Self { checkpoint, committed, phase, position: committed, state, replay, opened: None, finished: false }
    }

    pub fn is_finished(&self) -> bool {
        self.finished
    }

    pub fn committed(&self) -> Offset {
        self.committed
    }

    /// The time up to which windows have closed. Until one has, it is where the data begins.
    pub fn closed_to(&self) -> Option<Millis> {
        let frontier = Some(self.checkpoint.frontier).filter(|&frontier| frontier != NEVER);
        frontier.or_else(|| self.state.first_offsets.keys().next().copied())
    }

    pub fn pane_bytes(&self) -> usize {
        self.state.panes.bytes()
    }

    /// Whether it has yet to get back to where its last owner was.
    pub fn is_replaying(&self) -> bool {
        self.phase != Phase::Folding || self.position < self.checkpoint.read_to
    }

    /// Takes in the message at `offset`, which had this many bytes.
    pub fn fold(&mut self, offset: Offset, message: &FlatPartials, bytes: usize) -> Result<Folded, Fault> {
        let mut events = Vec::new();
        match (self.phase, &message.rest.snapshot) {
            (Phase::Restoring, Some(part)) if Some(part.of) == self.checkpoint.snapshot => {
                self.state.restore(&self.checkpoint, offset, message, part)?;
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
                    events = self.state.fold(&self.checkpoint, offset, message)?;
                }
            }
        }
        Ok(Folded::Report(events))
    }

    fn has_reached(&self, ending: &Ending) -> bool {
        let is_done = |progress: &Progress, end| progress.to >= end && progress.owing.is_none();
        ending.ends.iter().all(|(input, &end)| self.state.progress.get(input).is_some_and(|at| is_done(at, end)))
    }

    /// Adds the rows that can be written now to `messages`, about `rows` of them at most.
    ///
    /// After a restart, no rows are written until the replay reaches the last checkpoint. The replay may have begun
    /// after a debt was reported and not yet reached its repayment, and we would write a short count as exact.
    pub fn step(&self, ending: Option<&Ending>, messages: &mut Vec<Message>, rows: usize) -> Option<Step> {
        if self.is_replaying() || !self.state.emitted.is_complete(&self.checkpoint) {
            return None;
        }
        let ending = ending.filter(|ending| !self.finished && self.has_reached(ending));
        let (mut closable, last_end) = (self.state.passed_by(Progress::watermark), self.state.panes.last_end());
        if ending.is_some_and(|ending| ending.for_good) {
            closable = closable.max(last_end);
        }
        let (read_to, partitions) = (self.position, self.state.input_counts.clone());
        let checkpoint = MergeCheckpoint { read_to, partitions, ..self.checkpoint.clone() };
        let mut draft = Draft::new(&self.state, checkpoint, messages, rows);
        draft.close(closable);
        draft.release();
        let MergeCheckpoint { frontier, ref held, closing, .. } = draft.checkpoint;
        let is_closed = frontier >= closable && held.is_empty() && closing.is_none();
        let (mut finishes, mut opened) = (ending.is_some() && is_closed && draft.has_room(), self.opened);
        if finishes && last_end > frontier {
            finishes = opened.insert(draft.write_open(opened, last_end)).0 >= last_end;
        }
        draft.checkpoint.drained = ending.filter(|_| finishes).map(Ending::sum).or(self.checkpoint.drained);
        let (checkpoint, excerpts) = draft.finish();
        Some(Step { checkpoint, finishes, excerpts, opened })
    }

    /// The oldest windows that are held, which are those that backfill is repaying.
    pub fn preview(&self) -> impl Iterator<Item = Excerpt> {
        let every = self.state.query.windows.every;
        let run = self.checkpoint.held.first().filter(|_| !self.is_replaying());
        let ends = run.into_iter().flat_map(move |&(from, last)| {
            let from = if from == NEVER { self.state.panes.first_start(last) } else { from };
            (1..=PREVIEWS).map(move |index| from + index * every).take_while(move |&end| end <= last)
        });
        ends.filter_map(|end| self.state.preview(end))
    }

    /// Where a replay would begin after a step, and the snapshot that it would have to load, if any.
    fn start_after(&self, step: &Step) -> (Offset, Option<Offset>) {
        let first = self.state.first_offset(&step.checkpoint).unwrap_or(step.checkpoint.read_to);
        let snapshot = step.checkpoint.snapshot.filter(|&snapshot| first < snapshot);
        (snapshot.unwrap_or(first), snapshot)
    }

    /// Whether a step with no rows changes what is committed. The first always does: it is the proof that the job has
    /// begun, should the map stage's offsets be lost.
    pub fn is_moved_by(&self, step: &Step) -> bool {
        let is_first = self.checkpoint.read_to == 0 && step.checkpoint.read_to > 0;
        is_first || step.checkpoint.frontier > self.checkpoint.frontier || self.start_after(step).0 > self.committed
    }

    /// Adds a snapshot to a step, if a replay would be too long without.
    pub fn snapshot(&mut self, step: &mut Step, messages: &mut Vec<Message>) {
        if self.replay.is_too_long(|| self.start_after(step).0, self.state.job.plan.runtime.snapshot_after) {
            let first = messages.len();
            self.state.send_snapshot(&step.checkpoint, messages);
            messages[first..].iter().for_each(|message| self.replay.handle_snapshot(message.value.len()));
            step.checkpoint.snapshot = Some(step.checkpoint.read_to);
        }
    }

    /// Completes the checkpoint of a step, and returns the offset to commit with it.
    pub fn seal(&self, step: &mut Step) -> Offset {
        let (offset, snapshot) = self.start_after(step);
        step.checkpoint.snapshot = snapshot;
        offset
    }

    /// The step's transaction has committed, with this offset.
    pub fn apply(&mut self, step: Step, offset: Offset) {
        self.state.drop_final(&step.checkpoint);
        self.replay.handle_committed(offset);
        (self.checkpoint, self.committed, self.opened) = (step.checkpoint, offset, step.opened);
        self.finished |= step.finishes;
    }
}

//! One merge partition: what it has folded, what it has committed, and the step from one commit to the next.
//!
//! Each of the job's windowings has its own messages, state and checkpoint here. They are read in one pass, and are
//! committed, replayed and snapshotted together. All hear of the input from the same message. So wherever a checkpoint
//! falls they agree on it, and a windowing that another edition adds can go on from any of them.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Ending;
use super::replay::Replay;
use super::snapshot::{Frozen, Snapshot};
use super::state::{FoldError, MergeState};
use super::translation::Translation;
use super::windowing::{Step, Windowing};
use crate::engine::checkpoint::Checkpoint;
use crate::engine::event::Event;
use crate::engine::output::{Listing, Message};
use crate::engine::partials::Progress;
use crate::engine::partials::flat::FlatPartials;
use crate::engine::starts::Starts;
use crate::job::program::Program;
use crate::model::block::{Offset, TopicPartition};
use crate::model::time::{Millis, NEVER, Seconds};
use crate::state::spill::{Lost, Pool, SpillTable};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    /// Skipping all but the parts of the snapshot that the checkpoint names.
    Restoring,
    /// The snapshot is loaded, and its last part was at this offset. The fetcher has been told to seek back, but may
    /// first deliver later messages that it had already.
    Rewinding(Offset),
    Folding,
}

/// A message, and its translation if another edition wrote it.
type Written<'a> = (&'a FlatPartials, Option<&'a Translation>);

/// What the stage must do after a message.
pub enum Folded {
    Report(Vec<Event>),
    /// Fetch again from the committed offset.
    Rewind,
}

#[derive(Debug)]
pub struct MergePartition {
    /// Never empty.
    windowings: Vec<Windowing>,
    /// Where a new owner would begin its replay. No earlier message is needed any more.
    committed: Offset,
    phase: Phase,
    /// The offset after the last message folded.
    position: Offset,
    replay: Replay,
    snapshot: Option<Snapshot>,
    /// `None` in a job with no edition.
    starts: Option<Starts>,
    /// The input partitions whose last partials were another edition's.
    read_by_others: BTreeSet<TopicPartition>,
    finished: bool,
}

impl MergePartition {
    /// `checkpoints` has one for each windowing.
    pub fn new(
        program: &Arc<Program>,
        pool: &Pool,
        partition: i32,
        committed: Offset,
        checkpoints: Vec<Checkpoint>,
    ) -> Self {
        let phase = if checkpoints[0].snapshot.is_some() { Phase::Restoring } else { Phase::Folding };
        let starts = program.pipeline.edition.as_ref().map(|_| checkpoints[0].starts.clone().unwrap_or_default());
        let windowing = |(index, checkpoint): (usize, Checkpoint)| {
            let state = MergeState::new(Arc::clone(program), pool, (partition, index), checkpoint.partitions.clone());
            Windowing { checkpoint, state, opened: None }
        };
        let windowings = checkpoints.into_iter().enumerate().map(windowing).collect();
        Self {
            windowings,
            committed,
            phase,
            position: committed,
            replay: Replay::default(),
            snapshot: None,
            starts,
            read_by_others: BTreeSet::new(),
            finished: false,
        }
    }

    /// For what all of the checkpoints agree in.
    fn checkpoint(&self) -> &Checkpoint {
        &self.windowings[0].checkpoint
    }

    /// A job that is only ever run to drain needs its snapshots too, so the run waits for one that has begun.
    pub fn is_finished(&self) -> bool {
        self.finished && !self.is_snapshotting()
    }

    pub fn is_snapshotting(&self) -> bool {
        self.snapshot.is_some()
    }

    /// Whether [`Self::step`] can make one.
    ///
    /// After a restart, no rows are written until the replay reaches the last checkpoint. The replay may have begun
    /// after a debt was reported and not yet reached its repayment, and we would write a short count as exact.
    pub fn can_step(&self) -> bool {
        !self.is_replaying() && self.windowings.iter().all(|it| it.state.emitted.is_complete(&it.checkpoint))
    }

    /// The bytes that it has folded, and not yet said so in a checkpoint.
    pub fn unreported_bytes(&self) -> usize {
        self.replay.bytes_from(self.checkpoint().read_to)
    }

    pub fn committed(&self) -> Offset {
        self.committed
    }

    /// The time up to which windows have closed. Until one has, it is where the data begins. The shortest windows tell
    /// it best, because the same watermarks close all.
    pub fn closed_to(&self) -> Option<Millis> {
        let closed_to = |Windowing { checkpoint, state, .. }: &Windowing| {
            Some(checkpoint.frontier)
                .filter(|&frontier| frontier != NEVER)
                .or_else(|| state.first_offsets.keys().next().copied())
        };
        self.windowings.iter().filter_map(closed_to).max()
    }

    /// Each table, and whether only held windows need it.
    pub fn tables(&mut self) -> impl Iterator<Item = (bool, &mut SpillTable)> {
        self.windowings.iter_mut().flat_map(|Windowing { checkpoint, state, .. }| {
            state.tables().map(|(last_end, table)| (last_end <= checkpoint.frontier, table))
        })
    }

    /// Whether it has yet to get back to where its last owner was.
    pub fn is_replaying(&self) -> bool {
        self.phase != Phase::Folding || self.position < self.checkpoint().read_to
    }

    /// Takes in the message at `offset`, which had this many bytes. If another edition wrote it, it has a translation.
    pub fn fold(&mut self, offset: Offset, written: Written<'_>, bytes: usize) -> Result<Folded, FoldError> {
        let mut events = Vec::new();
        match (self.phase, &written.0.rest.snapshot) {
            (Phase::Restoring, Some(part)) if Some(part.of) == self.checkpoint().snapshot => {
                self.deliver(offset, written, |state, checkpoint, message| {
                    message.rest.snapshot.iter().try_for_each(|part| state.restore(checkpoint, offset, message, part))
                })?;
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
                    self.note_writer(written);
                    self.deliver(offset, written, |state, checkpoint, message| {
                        state.fold(checkpoint, offset, message).map(|missed| events.extend(missed))
                    })?;
                    self.windowings.iter_mut().try_for_each(|it| it.state.handle_input(offset, written.0))?;
                }
            }
        }
        Ok(Folded::Report(events))
    }

    /// Hands a message to each windowing that it is for.
    fn deliver(
        &mut self,
        offset: Offset,
        (message, translation): Written<'_>,
        mut take: impl FnMut(&mut MergeState, &Checkpoint, &FlatPartials) -> Result<(), FoldError>,
    ) -> Result<(), FoldError> {
        let translated =
            translation.map(|it| it.messages(message).ok_or_else(|| self.foreign_row(offset))).transpose()?;
        for message in translated.as_deref().unwrap_or(std::slice::from_ref(message)) {
            match self.windowings.get_mut(message.windowing.unwrap_or(0) as usize) {
                Some(Windowing { checkpoint, state, .. }) => take(state, checkpoint, message)?,
                None => return Err(self.foreign_row(offset)),
            }
        }
        Ok(())
    }

    fn foreign_row(&self, offset: Offset) -> FoldError {
        self.windowings[0].state.foreign_row(offset).into()
    }

    /// Delays the start of all that a message's edition lacks.
    fn note_writer(&mut self, (message, translation): Written<'_>) {
        let is_mapped = message.annex.reach.is_some() || !message.rest.progress.is_empty();
        let Some(starts) = self.starts.as_mut().filter(|_| is_mapped) else { return };
        starts.reach = starts.reach.max(message.reach());
        starts.delay(translation.into_iter().flat_map(Translation::new_parts), message.reach());
        for input in message.rest.progress.iter().map(Progress::topic_partition) {
            _ = if translation.is_some() {
                self.read_by_others.insert(input)
            } else {
                self.read_by_others.remove(&input)
            };
        }
        starts.is_mixed = !self.read_by_others.is_empty();
    }

    /// The new queries and values that have no figure in the next window to close.
    pub fn pending(&self) -> BTreeSet<String> {
        let known = self.starts.as_ref().zip(self.windowings[0].state.program.pipeline.edition.as_ref());
        let next_start = |index: usize| self.windowings[index].start_after(self.windowings[index].checkpoint.frontier);
        known.map(|(starts, edition)| starts.pending(edition, next_start)).unwrap_or_default()
    }

    /// Adds the rows that can be written now to `messages`, about `rows` of them at most.
    pub fn step(
        &mut self,
        now: Seconds,
        ending: Option<&Ending>,
        messages: &mut Vec<Message>,
        rows: usize,
    ) -> Result<Step, Lost> {
        let ending = ending.filter(|ending| !self.finished && self.windowings.iter().all(|it| it.has_reached(ending)));
        let mut step = Step { finishes: true, ..Step::default() };
        let partitions = self.windowings[0].state.input_counts.clone();
        for windowing in &mut self.windowings {
            let mut checkpoint = windowing.checkpoint.clone();
            (checkpoint.read_to, checkpoint.partitions) = (self.position, partitions.clone());
            checkpoint.starts.clone_from(&self.starts);
            windowing.step(now, checkpoint, ending, (messages, rows), &mut step)?;
        }
        let drained = ending.filter(|_| step.finishes).map(Ending::sum).or(self.checkpoint().drained);
        step.checkpoints.iter_mut().for_each(|checkpoint| checkpoint.drained = drained);
        Ok(step)
    }

    /// When it has rows to refresh.
    pub fn refresh_due_at(&self) -> Option<Seconds> {
        self.windowings.iter().filter_map(|it| it.state.refresher.as_ref()?.due_at()).reduce(f64::min)
    }

    pub fn preview(&self) -> impl Iterator<Item = Listing> {
        let is_whole = self.starts.as_ref().is_none_or(|starts| starts.after.is_empty());
        self.windowings.iter().filter(move |_| is_whole && !self.is_replaying()).flat_map(Windowing::preview)
    }

    /// Where a replay would begin after a step, and the snapshot that it would have to load, if any.
    fn start_after(&self, step: &Step) -> (Offset, Option<Offset>) {
        let needed = self.windowings.iter().zip(&step.checkpoints).filter_map(|(it, next)| it.state.first_offset(next));
        let first = needed.min().unwrap_or(step.checkpoints[0].read_to);
        let snapshot = step.checkpoints[0].snapshot.filter(|&snapshot| first < snapshot);
        (snapshot.unwrap_or(first), snapshot)
    }

    /// Whether a step with no rows changes what is committed.
    pub fn is_moved_by(&self, step: &Step) -> bool {
        self.windowings
            .iter()
            .zip(&step.checkpoints)
            .any(|(it, next)| next.read_to > it.checkpoint.read_to || next.frontier > it.checkpoint.frontier)
    }

    /// Whether a replay after a step would be too long, and a snapshot much shorter.
    fn needs_snapshot(&mut self, step: &Step) -> bool {
        let allowed = self.windowings[0].state.program.plan.runtime.snapshot_after;
        // Parts are known by their snapshot's offset. At that of the last checkpoint, an earlier owner may have sent some.
        let is_new = self.position > self.checkpoint().read_to;
        let is_paging = step.checkpoints.iter().any(|next| next.closing.is_some());
        if !is_new || is_paging || !self.replay.may_be_too_long(allowed) {
            return false;
        }
        let tables =
            self.windowings.iter_mut().zip(&step.checkpoints).flat_map(|(it, next)| {
                it.state.tables().filter(|&(last_end, _)| !next.is_final(last_end - 1, last_end))
            });
        let size = tables.map(|(_, table)| table.encoded_bytes()).sum();
        self.replay.is_worth(size, self.start_after(step).0, allowed)
    }

    /// Adds about this many bytes of a snapshot to a step, if one is needed or has begun.
    pub fn add_part(&mut self, step: &mut Step, bytes: usize, messages: &mut Vec<Message>) -> Result<(), Lost> {
        if self.snapshot.is_none() && self.needs_snapshot(step) {
            let frozen = self.windowings.iter_mut().map(|windowing| Frozen::of(&mut windowing.state));
            self.snapshot = Some(Snapshot::new(self.position, frozen));
        }
        let Some(snapshot) = &mut self.snapshot else { return Ok(()) };
        // The step may not commit, and its part would then go with another. So it is the last checkpoint that counts.
        let windowing = |index: usize| (&self.windowings[index].state, &self.windowings[index].checkpoint);
        messages.extend_from_slice(snapshot.part(bytes, windowing)?);
        step.has_part = true;
        if snapshot.is_at_end() {
            step.set_snapshot(Some(snapshot.of));
        }
        Ok(())
    }

    /// Completes the checkpoints of a step, and returns the offset to commit with them.
    pub fn seal(&self, step: &mut Step) -> Offset {
        let (offset, snapshot) = self.start_after(step);
        step.set_snapshot(snapshot);
        offset
    }

    /// The step's transaction has committed, with this offset.
    pub fn apply(&mut self, now: Seconds, step: Step, offset: Offset) {
        for (windowing, (checkpoint, cursors)) in
            self.windowings.iter_mut().zip(step.checkpoints.into_iter().zip(step.cursors))
        {
            windowing.apply(now, checkpoint, cursors);
        }
        if let Some((starts, edition)) =
            self.starts.as_mut().zip(self.windowings[0].state.program.pipeline.edition.as_ref())
        {
            starts.prune(edition, |index| self.windowings[index].first_start());
        }
        if let Some(snapshot) = self.snapshot.as_mut().filter(|_| step.has_part) {
            self.replay.handle_snapshot(snapshot.handle_committed());
        }
        // It is done, or the windows that it was for are final.
        self.snapshot.take_if(|snapshot| snapshot.of <= offset);
        self.replay.handle_committed(offset);
        self.committed = offset;
        self.finished |= step.finishes;
    }
}

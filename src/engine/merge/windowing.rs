//! One windowing of a merge partition, and the step that it adds its part to.

use super::Ending;
use super::draft::{Draft, Opened};
use super::refresh::Place;
use super::state::{Horizon, MergeState};
use crate::engine::checkpoint::Checkpoint;
use crate::engine::output::{Listing, Message};
use crate::engine::partials::Progress;
use crate::expr::Skips;
use crate::model::block::{Offset, TopicPartition};
use crate::model::time::{Millis, NEVER, Seconds};
use crate::state::spill::Lost;

/// How many held windows are previewed.
const PREVIEWS: usize = 4;

/// What a merge partition becomes if a transaction commits. Until then it is unchanged, so an abort needs no undoing.
#[derive(Debug, Default)]
pub struct Step {
    /// One for each windowing. They agree in `read_to`, `partitions`, `snapshot` and `drained`.
    pub checkpoints: Vec<Checkpoint>,
    /// Whether it writes the last of what the run's [`Ending`] asks for.
    pub finishes: bool,
    pub listings: Vec<Listing>,
    pub skipped: Vec<Skips>,
    pub cursors: Vec<Cursors>,
    /// Whether it has the next part of the snapshot.
    pub has_part: bool,
}

/// How far one windowing has got with the rows that no checkpoint tells of. A new owner writes them again.
#[derive(Clone, Copy, Debug)]
pub struct Cursors {
    opened: Option<Opened>,
    refreshed: Option<Place>,
}

impl Step {
    /// Whether it goes on with a refresh, if only past groups that get no row.
    pub fn refreshes(&self) -> bool {
        self.cursors.iter().any(|cursors| cursors.refreshed.is_some())
    }

    pub fn set_snapshot(&mut self, snapshot: Option<Offset>) {
        self.checkpoints.iter_mut().for_each(|checkpoint| checkpoint.snapshot = snapshot);
    }
}

#[derive(Debug)]
pub struct Windowing {
    pub checkpoint: Checkpoint,
    pub state: MergeState,
    pub opened: Option<Opened>,
}

impl Windowing {
    pub fn has_reached(&self, ending: &Ending) -> bool {
        let MergeState { program, progress, input_counts, .. } = &self.state;
        let last = program.pipeline.last_watermark();
        let has_stopped = |at: &Progress| last.is_some_and(|last| at.settled_watermark() >= last);
        let is_done = |at: &Progress, end| (at.to >= end && at.owing.is_none()) || has_stopped(at);
        if last.is_some() && ending.ends.is_empty() {
            return !progress.is_empty()
                && TopicPartition::all(input_counts).all(|it| progress.get(&it).is_some_and(has_stopped));
        }
        ending.ends.iter().all(|(input, &end)| progress.get(input).is_some_and(|at| is_done(at, end)))
    }

    /// The earliest time that bears on the window after that which ends at `end`, or on a session that begins then.
    pub fn start_after(&self, end: Millis) -> Millis {
        match self.state.windows {
            _ if end == NEVER => NEVER,
            windows => windows.gap().map_or_else(|| windows.start(windows.first_end(end)), |gap| end - gap),
        }
    }

    /// No window that is not final starts before this. A session may be of any age.
    pub fn first_start(&self) -> Millis {
        if self.state.sessions.is_some() { NEVER } else { self.start_after(self.checkpoint.final_to()) }
    }

    /// Adds this windowing's part to a step. It leaves `finishes` set only if it has written all that the ending asks for.
    pub fn step(
        &mut self,
        now: Seconds,
        checkpoint: Checkpoint,
        ending: Option<&Ending>,
        (messages, rows): (&mut Vec<Message>, usize),
        step: &mut Step,
    ) -> Result<(), Lost> {
        self.state.retire_panes(&self.checkpoint)?;
        // A window that `input.stop` cuts short is never written.
        let limit =
            self.state.program.pipeline.source.stop.map_or(Millis::MAX, |stop| self.state.windows.closed_by(stop));
        let last_end = self.state.panes.last_end().min(limit);
        let Horizon { closed, corrected, settled } = match self.state.horizon() {
            Horizon { closed, .. } if ending.is_some_and(|ending| ending.for_good) => {
                Horizon { closed: closed.max(last_end), corrected: Millis::MAX, settled: Millis::MAX }
            }
            horizon => horizon,
        };
        let horizon =
            Horizon { closed: closed.min(limit), corrected: corrected.min(limit), settled: settled.min(limit) };
        let mut draft = Draft::new(&mut self.state, (checkpoint, horizon), messages, rows);
        if draft.state.sessions.is_some() {
            draft.end_sessions(ending.is_some())?;
        } else {
            draft.close()?;
            draft.release()?;
        }
        let mut cursors = Cursors { opened: self.opened, refreshed: draft.refresh(now, ending.is_some())? };
        let mut finishes = ending.is_some() && draft.has_written_all() && draft.has_room();
        if finishes && last_end > draft.checkpoint.frontier {
            finishes = cursors.opened.insert(draft.write_open(self.opened, last_end)?).0 >= last_end;
        }
        let (checkpoint, listings, skipped) = draft.finish();
        step.finishes &= finishes;
        step.checkpoints.push(checkpoint);
        step.cursors.push(cursors);
        step.listings.extend(listings);
        step.skipped.extend(skipped);
        Ok(())
    }

    /// Its part of a step has committed.
    pub fn apply(&mut self, now: Seconds, checkpoint: Checkpoint, Cursors { opened, refreshed }: Cursors) {
        self.state.drop_final(&checkpoint);
        if let Some((refresher, place)) = self.state.refresher.as_mut().zip(refreshed) {
            refresher.handle_committed(now, place);
        }
        (self.checkpoint, self.opened) = (checkpoint, opened);
    }

    /// The oldest windows that are held, which are those that backfill is repaying.
    pub fn preview(&self) -> impl Iterator<Item = Listing> {
        let ends = self.checkpoint.held.first().into_iter().flat_map(move |&(from, last)| {
            let from = if from == NEVER { self.state.panes.first_start(last) } else { from };
            let ends = std::iter::successors(Some(from), |&end| Some(self.state.windows.first_end(end)));
            ends.skip(1).take(PREVIEWS).take_while(move |&end| end <= last)
        });
        ends.filter_map(|end| self.state.preview(end)).flatten()
    }
}

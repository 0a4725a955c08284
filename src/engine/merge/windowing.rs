//! One windowing of a merge partition, and the step that it adds its part to.

use super::Ending;
use super::draft::{Draft, Opened};
use super::state::MergeState;
use crate::engine::checkpoint::MergeCheckpoint;
use crate::engine::output::{Excerpt, Message};
use crate::engine::partials::Progress;
use crate::expr::Skips;
use crate::model::block::Offset;
use crate::model::time::NEVER;
use crate::state::spill::Lost;

/// How many held windows are previewed.
const PREVIEWS: i64 = 4;

/// What a merge partition becomes if a transaction commits. Until then it is unchanged, so an abort needs no undoing.
#[derive(Debug)]
pub struct Step {
    /// One for each windowing. They agree in `read_to`, `partitions`, `snapshot` and `drained`.
    pub checkpoints: Vec<MergeCheckpoint>,
    /// Whether it writes the last of what the run's [`Ending`] asks for.
    pub finishes: bool,
    pub excerpts: Vec<Excerpt>,
    pub skipped: Vec<Skips>,
    pub opened: Vec<Option<Opened>>,
    /// Whether it has the next part of the snapshot.
    pub has_part: bool,
}

impl Step {
    pub fn set_snapshot(&mut self, snapshot: Option<Offset>) {
        self.checkpoints.iter_mut().for_each(|checkpoint| checkpoint.snapshot = snapshot);
    }
}

#[derive(Debug)]
pub struct Windowing {
    pub checkpoint: MergeCheckpoint,
    pub state: MergeState,
    pub opened: Option<Opened>,
}

impl Windowing {
    pub fn has_reached(&self, ending: &Ending) -> bool {
        let is_done = |progress: &Progress, end| progress.to >= end && progress.owing.is_none();
        ending.ends.iter().all(|(input, &end)| self.state.progress.get(input).is_some_and(|at| is_done(at, end)))
    }

    /// Adds this windowing's part to a step. It leaves `finishes` set only if it has written all that the ending asks for.
    pub fn step(
        &mut self,
        checkpoint: MergeCheckpoint,
        ending: Option<&Ending>,
        (messages, rows): (&mut Vec<Message>, usize),
        step: &mut Step,
    ) -> Result<(), Lost> {
        let (mut closable, last_end) = (self.state.passed_by(Progress::watermark), self.state.panes.last_end());
        if ending.is_some_and(|ending| ending.for_good) {
            closable = closable.max(last_end);
        }
        let mut draft = Draft::new(&mut self.state, checkpoint, messages, rows);
        draft.close(closable)?;
        draft.release()?;
        let MergeCheckpoint { frontier, ref held, closing, .. } = draft.checkpoint;
        let is_closed = frontier >= closable && held.is_empty() && closing.is_none();
        let (mut finishes, mut opened) = (ending.is_some() && is_closed && draft.has_room(), self.opened);
        if finishes && last_end > frontier {
            finishes = opened.insert(draft.write_open(opened, last_end)?).0 >= last_end;
        }
        let (checkpoint, excerpts, skipped) = draft.finish();
        step.finishes &= finishes;
        step.checkpoints.push(checkpoint);
        step.opened.push(opened);
        step.excerpts.extend(excerpts);
        step.skipped.extend(skipped);
        Ok(())
    }

    /// The oldest windows that are held, which are those that backfill is repaying.
    pub fn preview(&self) -> impl Iterator<Item = Excerpt> {
        let ends = self.checkpoint.held.first().into_iter().flat_map(move |&(from, last)| {
            let from = if from == NEVER { self.state.panes.first_start(last) } else { from };
            (1..=PREVIEWS).map(move |index| from + index * self.state.windows.every).take_while(move |&end| end <= last)
        });
        ends.filter_map(|end| self.state.preview(end))
    }
}

//! Snapshots, which keep a replay short when a window stays open for long.
//!
//! A snapshot is a merge partition's whole state as of some offset, written back to that partition. It is *frozen* at that
//! offset by sealing its tables, because runs never change. It is then sent in *parts*, a transaction each, between the
//! rows. The checkpoint of the last part names the offset, and all before that can be trimmed.
//!
//! The map stage keeps writing meanwhile, so ordinary partials lie between the offset and the parts:
//!
//! ```text
//!   trimmed | partials | partials | part 1/2 | partials | part 2/2 | partials
//!           ^ the committed offset
//! ```
//!
//! A new owner therefore reads twice. The first pass loads only the parts. The second starts again at the committed
//! offset, and folds only the partials. The parts of a snapshot that was never finished are skipped in both.

mod frozen;
mod pace;

use std::collections::VecDeque;

pub use frozen::Frozen;
pub use pace::SnapshotPace;

use super::state::{FoldError, MergeState};
use crate::engine::checkpoint::Checkpoint;
use crate::engine::output::Message;
use crate::engine::partials::flat::FlatPartials;
use crate::engine::partials::{self, Sample};
use crate::model::block::Offset;
use crate::state::spill::{Decoder, Lost};

/// One that is being sent.
#[derive(Debug)]
pub struct Snapshot {
    pub of: Offset,
    /// What is left of each windowing.
    left: VecDeque<Frozen>,
    /// The next part. It is kept until it is committed, because its rows cannot be read again.
    part: Vec<Message>,
}

impl Snapshot {
    pub fn new(of: Offset, windowings: impl Iterator<Item = Frozen>) -> Self {
        Self { of, left: windowings.collect(), part: Vec::new() }
    }

    /// The next part, of about this many bytes. `windowing` gives the state and the checkpoint of one by its index.
    pub fn part<'a>(
        &mut self,
        mut bytes: usize,
        windowing: impl Fn(usize) -> (&'a MergeState, &'a Checkpoint),
    ) -> Result<&[Message], Lost> {
        if self.part.is_empty() {
            while let Some(frozen) = self.left.front_mut().filter(|_| bytes > 0) {
                let (state, checkpoint) = windowing(frozen.windowing);
                if frozen.send(self.of, state, checkpoint, &mut bytes, &mut self.part)? {
                    self.left.pop_front();
                }
            }
        }
        Ok(&self.part)
    }

    /// Whether there is no part after that one.
    pub fn is_at_end(&self) -> bool {
        self.left.is_empty()
    }

    /// That part is committed. Returns its size.
    pub fn handle_committed(&mut self) -> usize {
        self.part.drain(..).map(|message| message.value.len()).sum()
    }
}

impl MergeState {
    /// Loads one message of a snapshot, from `offset`.
    pub fn restore(
        &mut self,
        checkpoint: &Checkpoint,
        offset: Offset,
        flat: &FlatPartials,
        part: &partials::Snapshot,
    ) -> Result<(), FoldError> {
        // All that is restored is recorded as coming from the offset just before the snapshot's. While any of it is
        // still needed, the first needed offset is then below the snapshot's, and so checkpoints keep naming the
        // snapshot.
        let (origin, FlatPartials { panes, rest: message, annex, .. }) = (part.of - 1, flat);
        for pane in panes {
            self.merge_pane(checkpoint, (offset, origin), pane, None)?;
        }
        for Sample { stratum, repaid, panes } in &part.samples {
            let label = self.strata.restore(*stratum, *repaid);
            for pane in panes {
                if self.needs_pane(checkpoint, pane.start) {
                    self.restore_samples(offset, label, pane)?;
                }
            }
        }
        annex.runs.iter().for_each(|&run| self.strata.locate(run));
        part.lacks.iter().enumerate().for_each(|(place, &range)| self.unread.add(origin, range, flat.scanned(place)));
        self.emitted.fold(message, &self.pool, &self.program.pipeline)?;
        self.progress.extend(message.progress.iter().map(|progress| (progress.topic_partition(), *progress)));
        Ok(())
    }

    fn restore_samples(&mut self, offset: Offset, label: i64, pane: &partials::Pane) -> Result<(), FoldError> {
        for row in &pane.rows {
            let state = self.program.pipeline.decode(row.key.as_bytes(), row.seen.unsigned_abs(), &row.cells);
            let state = state.ok_or_else(|| self.foreign_row(offset))?;
            self.panes.open(pane.start).samples.merge(row.key.as_bytes(), label, state);
        }
        Ok(self.settle(pane.start)?)
    }
}

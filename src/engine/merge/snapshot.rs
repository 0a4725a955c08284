//! Snapshots, which keep a replay short when a window stays open for long.
//!
//! A snapshot is a merge partition's whole state as of some offset, written back to that partition as one or more
//! messages. The checkpoint that is committed with it names the offset, and all before that can be trimmed.
//!
//! The map stage keeps writing meanwhile, so ordinary partials lie between the offset and the snapshot:
//!
//! ```text
//!   trimmed | partials | partials | snapshot 1/2 | partials | snapshot 2/2 | partials
//!           ^ the committed offset
//! ```
//!
//! A new owner therefore reads twice. The first pass loads only the snapshot. The second starts again at the committed
//! offset, and folds only the partials.

use super::state::{self, MergeState};
use crate::engine::checkpoint::MergeCheckpoint;
use crate::engine::output::Message;
use crate::engine::partials::flat::FlatPartials;
use crate::engine::partials::packer::{self, RANGE_BYTES, Runs};
use crate::engine::partials::{Pane, Partials, Row, Sample, Snapshot};
use crate::model::block::Offset;
use crate::model::fault::Fault;
use crate::model::time::Millis;

fn part(message: &mut Partials) -> &mut Snapshot {
    message.snapshot.as_mut().expect("every message of a snapshot is a part of it")
}

/// Adds a row to the last of `panes` if that starts at `start`, and otherwise to a new one.
fn add(panes: &mut Vec<Pane>, start: Millis, row: Row) {
    let pane = panes.pop_if(|last| last.start == start);
    panes.push_mut(pane.unwrap_or(Pane { start, stratum: None, rows: Vec::new() })).rows.push(row);
}

impl MergeState {
    /// Adds this windowing's parts of a snapshot to `messages`.
    /// It leaves out the panes that only windows final in `checkpoint` need.
    pub fn send_snapshot(&self, checkpoint: &MergeCheckpoint, messages: &mut Vec<Message>) {
        let snapshot = Some(Snapshot { of: checkpoint.read_to, ..Snapshot::default() });
        let mut packer = self.packer(Partials { snapshot, ..Partials::default() }, messages);
        for (start, groups) in self.panes.iter().filter(|&(start, _)| self.needs_pane(checkpoint, start)) {
            let mut runs = Runs::default();
            groups.for_each(|(key, state)| runs.push(key, state));
            // Even a pane with no rows is sent, because it decides which windows get a ledger row of their own.
            packer.pane(start, None, runs);
        }
        for (stratum, repaid, rows) in self.strata.iter() {
            let empty = Sample { stratum, repaid, panes: Vec::new() };
            part(packer.room(2 * RANGE_BYTES)).samples.push(empty.clone());
            for (start, row) in rows.map(|(start, key, state)| (start, packer::row(key, state))) {
                let samples = &mut part(packer.room(row.bytes())).samples;
                let sample = samples.pop().unwrap_or_else(|| empty.clone());
                add(&mut samples.push_mut(sample).panes, start, row);
            }
        }
        self.unread.iter().for_each(|range| part(packer.room(RANGE_BYTES)).lacks.push(range));
        self.emitted.pack(&mut packer);
        let last = packer.room(RANGE_BYTES * self.progress.len());
        last.progress = self.progress.values().copied().collect();
        part(last).is_last = self.windowing + 1 == self.program.pipeline.windowings.len();
        packer.send();
    }

    /// Loads one part of a snapshot, from the message at `offset`.
    pub fn restore(
        &mut self,
        checkpoint: &MergeCheckpoint,
        offset: Offset,
        FlatPartials { panes, rest: message, .. }: &FlatPartials,
        part: &Snapshot,
    ) -> Result<(), Fault> {
        // All that is restored is recorded as coming from the offset just before the snapshot's. While any of it is
        // still needed, the first needed offset is then below the snapshot's, and so checkpoints keep naming the
        // snapshot.
        let origin = part.of - 1;
        for pane in panes {
            if self.needs_pane(checkpoint, pane.start) {
                self.first_offsets.entry(pane.start).or_insert(origin);
                self.merge_pane(offset, pane, None)?;
            }
        }
        for Sample { stratum, repaid, panes } in &part.samples {
            self.strata.restore(*stratum, *repaid);
            for (start, row) in panes.iter().flat_map(|pane| pane.rows.iter().map(|row| (pane.start, row))) {
                let state = state::decode(&self.program, row.into()).ok_or_else(|| self.foreign_row(offset))?;
                self.strata.add(stratum.span, start, row.key.as_bytes(), state.as_sample());
            }
        }
        part.lacks.iter().for_each(|range| self.unread.add(origin, range.unread, range.unsampled));
        self.emitted.fold(message);
        self.progress.extend(message.progress.iter().map(|progress| (progress.topic_partition(), *progress)));
        Ok(())
    }
}

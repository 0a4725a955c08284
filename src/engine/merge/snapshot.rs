//! A snapshot: all that a merge partition has folded before some offset, sent to that partition as partials.
//!
//! It lands after that offset, among later partials. So a new owner reads on until it has the snapshot, and then goes
//! back and folds what came after the offset.

use super::store::Store;
use crate::engine::checkpoint::MergeCheckpoint;
use crate::engine::output::Message;
use crate::engine::partials::packer::{self, Packer, RANGE_BYTES};
use crate::engine::partials::{Pane, Partials, Row, Sample, Snapshot};
use crate::job::plan::Job;
use crate::model::block::Offset;
use crate::model::fault::Fault;
use crate::model::time::Millis;
use crate::state::State;

fn part(partials: &mut Partials) -> &mut Snapshot {
    partials.snapshot.as_mut().expect("the blank is a snapshot")
}

/// Adds a row to the last of `panes`, or to a new one.
fn add(panes: &mut Vec<Pane>, start: Millis, row: Row) {
    let pane = panes.pop_if(|last| last.start == start);
    panes.push_mut(pane.unwrap_or(Pane { start, stratum: None, rows: Vec::new() })).rows.push(row);
}

fn encode((start, key, state): (Millis, &[u8], &State)) -> (Millis, Row) {
    (start, packer::row(key, state))
}

impl Store {
    /// Adds the partials of what the windows need that `checkpoint` leaves unfinished.
    pub fn send_snapshot(&self, job: &Job, checkpoint: &MergeCheckpoint, messages: &mut Vec<Message>) {
        let (windows, snapshot) = (job.plan.windows, Some(Snapshot { of: checkpoint.read_to, ..Snapshot::default() }));
        let blank = Partials { fingerprint: job.fingerprint.clone(), snapshot, ..Partials::default() };
        let mut packer = Packer::new(self.shard, &blank, messages);
        for (start, rows) in self.panes.unfinished(windows, checkpoint) {
            // A pane with no rows here still decides which windows get a ledger row.
            packer.room(0).panes.push(Pane { start, stratum: None, rows: Vec::new() });
            rows.iter().map(encode).for_each(|(_, row)| add(&mut packer.room(row.bytes()).panes, start, row));
        }
        for (stratum, repaid, rows) in self.strata.iter() {
            let empty = Sample { stratum, repaid, panes: Vec::new() };
            part(packer.room(2 * RANGE_BYTES)).samples.push(empty.clone());
            for (start, row) in rows.map(encode) {
                let samples = &mut part(packer.room(row.bytes())).samples;
                let sample = samples.pop().unwrap_or_else(|| empty.clone());
                add(&mut samples.push_mut(sample).panes, start, row);
            }
        }
        self.unread.iter(windows).for_each(|missing| part(packer.room(RANGE_BYTES)).lacks.push(missing));
        self.emitted.pack(&mut packer);
        let last = packer.room(RANGE_BYTES * self.heard.len());
        last.progress = self.heard.values().copied().collect();
        part(last).is_last = true;
        packer.send();
    }

    /// Takes in one part of a snapshot, which lies at `offset`.
    pub fn restore(
        &mut self,
        job: &Job,
        checkpoint: &MergeCheckpoint,
        offset: Offset,
        partials: &Partials,
        part: &Snapshot,
    ) -> Result<(), Fault> {
        // What seems to have come just before the snapshot keeps it in the checkpoint for as long as it is needed.
        let (windows, before) = (job.plan.windows, part.of - 1);
        for told in partials.panes.iter().filter(|pane| !checkpoint.is_final(pane.start, windows.last_end(pane.start)))
        {
            self.panes.open(told.start, before);
            self.add(job, offset, told, None)?;
        }
        for Sample { stratum, repaid, panes } in &part.samples {
            self.strata.restore(*stratum, *repaid);
            for (start, row) in panes.iter().flat_map(|pane| pane.rows.iter().map(|row| (pane.start, row))) {
                let state = Self::decode(job, self.shard, offset, row)?;
                self.strata.add(stratum.span, start, row.key.as_bytes(), state.as_sample());
            }
        }
        part.lacks.iter().for_each(|missing| self.unread.add(windows, before, missing.unread, missing.unsampled));
        self.emitted.fold(partials);
        self.heard.extend(partials.progress.iter().map(|progress| (progress.topic_partition(), *progress)));
        Ok(())
    }
}

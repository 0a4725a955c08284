//! A snapshot: all that a merge partition has folded before some offset, sent to that partition as parcels.
//!
//! It lands after that offset, among later parcels. So a new owner reads on until it has the snapshot, and then goes
//! back and folds what came after the offset.

use super::store::Store;
use crate::engine::checkpoint::Mark;
use crate::engine::output::Message;
use crate::engine::partials::packer::{self, Packer, RANGE_BYTES};
use crate::engine::partials::{Pane, Parcel, Row, Sample, Snapshot};
use crate::job::plan::Job;
use crate::model::block::Offset;
use crate::model::fault::Fault;
use crate::model::time::Millis;
use crate::state::State;

fn part(parcel: &mut Parcel) -> &mut Snapshot {
    parcel.snapshot.as_mut().expect("the blank is a snapshot")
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
    /// Adds the parcels of what the windows need that `mark` leaves unfinished.
    pub fn send_snapshot(&self, job: &Job, mark: &Mark, messages: &mut Vec<Message>) {
        let (windows, snapshot) = (job.plan.windows, Some(Snapshot { of: mark.read_to, ..Snapshot::default() }));
        let blank = Parcel { fingerprint: job.fingerprint.clone(), snapshot, ..Parcel::default() };
        let mut packer = Packer::new(self.shard, &blank, messages);
        for (start, rows) in self.panes.unfinished(windows, mark) {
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
        self.lacks.iter(windows).for_each(|lack| part(packer.room(RANGE_BYTES)).lacks.push(lack));
        self.shown.pack(&mut packer);
        let last = packer.room(RANGE_BYTES * self.heard.len());
        last.progress = self.heard.values().copied().collect();
        part(last).is_last = true;
        packer.send();
    }

    /// Takes in one part of a snapshot, which lies at `offset`.
    pub fn restore(
        &mut self,
        job: &Job,
        mark: &Mark,
        offset: Offset,
        parcel: &Parcel,
        part: &Snapshot,
    ) -> Result<(), Fault> {
        // What seems to have come just before the snapshot keeps it in the mark for as long as it is needed.
        let (windows, before) = (job.plan.windows, part.of - 1);
        for told in parcel.panes.iter().filter(|pane| !mark.is_final(pane.start, windows.last_end(pane.start))) {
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
        part.lacks.iter().for_each(|lack| self.lacks.add(windows, before, lack.unread, lack.unsampled));
        self.shown.fold(parcel);
        self.heard.extend(parcel.progress.iter().map(|progress| (progress.source(), *progress)));
        Ok(())
    }
}

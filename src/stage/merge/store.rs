//! All that a merge partition has folded from its parcels, and the rows that it makes of a window.

use std::collections::BTreeMap;

use super::lacks::{Lack, Lacks};
use super::panes::Panes;
use super::strata::Strata;
use crate::block::{Offset, Source};
use crate::checkpoint::Mark;
use crate::estimate::Design;
use crate::event::Event;
use crate::fault::Fault;
use crate::output::{Message, RowWriter, Verdict};
use crate::parcel::{Parcel, Progress};
use crate::plan::Job;
use crate::time::{Millis, NEVER};

#[derive(Debug, Default)]
pub struct Store {
    pub partitions: Vec<i32>,
    pub heard: BTreeMap<Source, Progress>,
    pub panes: Panes,
    pub lacks: Lacks,
    strata: Strata,
}

impl Store {
    pub fn new(partitions: Vec<i32>) -> Self {
        Self { partitions, ..Self::default() }
    }

    pub fn fold(&mut self, job: &Job, mark: &Mark, offset: Offset, parcel: &Parcel) -> Result<Vec<Event>, Fault> {
        let windows = job.plan.windows;
        let mut missed = Vec::new();
        parcel.strata.iter().for_each(|&stratum| self.strata.update(stratum));
        for pane in &parcel.panes {
            let end = windows.first_end(pane.start);
            if mark.is_final(pane.start, end) && offset >= mark.read_to && !pane.rows.is_empty() {
                let records = pane.rows.iter().map(|row| row.state().seen).sum();
                missed.push(Event::MissedWindow { end, records });
            }
            if !mark.is_final(pane.start, windows.last_end(pane.start)) {
                self.panes.add(offset, pane);
                if let Some(stratum) = pane.stratum.and_then(|index| parcel.strata.get(index as usize)) {
                    self.strata.add(stratum.span, pane);
                }
            }
        }
        for &unread in &parcel.unread {
            self.lacks.add(windows, offset, unread, (unread.offsets - self.strata.covered(unread.span)).max(0));
        }
        parcel.repaid.iter().for_each(|&span| self.strata.repay(span));
        self.strata.fit(windows, job.plan.runtime.memory.samples() / job.shards as usize);
        crate::stage::raise(&mut self.partitions, &parcel.partitions);
        parcel.progress.iter().try_for_each(|progress| self.hear(job, progress))?;
        Ok(missed)
    }

    fn hear(&mut self, job: &Job, progress: &Progress) -> Result<(), Fault> {
        self.lacks.handle_progress(job.plan.windows, progress);
        let Some(last) = self.heard.insert(progress.source(), *progress) else { return Ok(()) };
        if last.to != progress.from {
            let topic = job.plan.input.topics.get(progress.source().topic).cloned().unwrap_or_default();
            return Err(Fault::RangesApart {
                topic,
                partition: last.partition,
                ended: last.to,
                started: progress.from,
            });
        }
        let rises = progress.promise >= last.promise && progress.settled_promise() >= last.settled_promise();
        assert!(rises, "promise moved backwards on {:?}", progress.source());
        Ok(())
    }

    /// The least of a promise over all sources. One that has not been heard from holds everything.
    pub fn least(&self, promise: fn(&Progress) -> Millis) -> Millis {
        Source::all(&self.partitions)
            .map(|source| self.heard.get(&source).map_or(NEVER, promise))
            .min()
            .unwrap_or(NEVER)
    }

    /// Adds a row for each group in the verdict's span, which lacks `lack`.
    pub fn write_rows(&self, job: &Job, verdict: &Verdict, lack: Lack, messages: &mut Vec<Message>) {
        let writer = RowWriter::new(job, verdict);
        if lack.offsets == 0 {
            return self.panes.groups(verdict.span.clone(), |key, state| messages.push(writer.row(key, state, None)));
        }
        let mut design = Design::new(lack.offsets.unsigned_abs(), lack.unsampled.unsigned_abs());
        let samples = self.strata.describe(job.plan.windows, &verdict.span, &self.heard, &mut design);
        let mut counts = Vec::new();
        self.panes.groups(verdict.span.clone(), |key, state| {
            let rest = &samples[samples.partition_point(|sample| sample.0 < key)..];
            let strata = rest[..rest.partition_point(|sample| sample.0 == key)].chunk_by(|a, b| a.1 == b.1);
            counts.clear();
            counts.extend(strata.map(|panes| (panes[0].1, panes.iter().map(|sample| sample.2).sum())));
            messages.push(writer.row(key, state, Some(design.estimate(state.seen, &counts))));
        });
    }

    /// The first parcel that the windows which are not final need.
    pub fn first_offset(&self, job: &Job, mark: &Mark) -> Option<Offset> {
        self.panes.first_offset(job.plan.windows, mark).into_iter().chain(self.lacks.first_offset(mark)).min()
    }

    pub fn drop_final(&mut self, job: &Job, mark: &Mark) {
        self.panes.drop_final(job.plan.windows, mark);
        self.lacks.drop_final(mark);
        self.strata.drop_final(job.plan.windows, mark.held.first().map_or(mark.frontier, |&(from, _)| from));
    }
}

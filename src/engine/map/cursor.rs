//! One partition's live lane, once its blocks have left the feed: its watermark, its ledger, and what it has left unread.

use super::batch::Batch;
use super::debts::Debts;
use super::sampling::Sampling;
use super::task::{MapTask, Mapped};
use super::unsettled::{Ready, Unsettled};
use crate::engine::checkpoint::{Gap, MapCheckpoint};
use crate::engine::partials::{Progress, Span, Unread};
use crate::job::plan::Plan;
use crate::model::block::{Offset, Record, TopicPartition};
use crate::model::ledger::{Entry, Fate};
use crate::model::time::Millis;

#[derive(Debug)]
pub struct Cursor<R> {
    partition: TopicPartition,
    pub state: MapCheckpoint,
    pub unsettled: Unsettled<R>,
    pub debts: Debts,
    pub sampling: Sampling,
    /// What is shed before this lay waiting at assignment, or through a pause.
    pub backlog_end: Offset,
    settled_to: Offset,
    sealed_to: Offset,
    /// The ranges between `sealed_to` and `settled_to`.
    entries: Vec<Entry>,
}

impl<R: Record> Cursor<R> {
    pub fn new(
        partition: TopicPartition,
        offset: Offset,
        state: MapCheckpoint,
        debts: Debts,
        backlog_end: Offset,
    ) -> Self {
        let (unsettled, sampling, entries) = (Unsettled::new(), Sampling::default(), Vec::new());
        Self {
            partition,
            state,
            unsettled,
            debts,
            sampling,
            backlog_end,
            settled_to: offset,
            sealed_to: offset,
            entries,
        }
    }

    pub fn settled_to(&self) -> Offset {
        self.settled_to
    }

    pub fn has_entries(&self) -> bool {
        !self.entries.is_empty() || self.debts.has_entries()
    }

    /// Settles the blocks at the head that are ready. Returns one that must be mapped again.
    pub fn settle(&mut self, plan: &Plan, wall: Millis, batch: &mut Batch) -> Option<MapTask<R>> {
        loop {
            match self.unsettled.pop(plan.windows, self.state.promise)? {
                Ready::Bare(entry) => self.settle_bare(plan, entry, wall),
                Ready::Mapped(mapped) => self.settle_mapped(plan, *mapped, batch),
                Ready::Again(task) => return Some(task),
            }
        }
    }

    fn settle_bare(&mut self, plan: &Plan, entry: Entry, wall: Millis) {
        if entry.fate != Fate::Read {
            let newest_possible = wall + plan.input.max_ahead;
            let gap = self.state.gap.get_or_insert(Gap { from: entry.offsets.start, offsets: 0, newest_possible });
            gap.newest_possible = newest_possible;
            let backlog = entry.offsets.start < self.backlog_end;
            if entry.fate == Fate::Shed && (backlog || plan.overload.backfill) {
                self.debts.incur(entry.offsets.clone(), self.state.promise, wall, backlog);
            } else {
                gap.offsets += entry.width();
            }
        }
        self.sampling.settle(&entry, None);
        self.record(entry);
    }

    fn settle_mapped(&mut self, plan: &Plan, mapped: Mapped<R>, batch: &mut Batch) {
        let (windows, entry) = (plan.windows, mapped.entry(Fate::Read));
        if let Some(times) = mapped.times {
            // Were the next record a straggler, a week of backlog would be dead letters for being after it.
            let next = if self.debts.open().any(|debt| debt.backlog) { times.newest } else { times.first };
            self.close_gap(windows.first_end(next) + windows.lateness, batch);
            // Only settled blocks move the watermark. If a delayed block did, its window could close while it
            // was still queued, and we would have made our own records late.
            self.state.promise = self.state.promise.max(times.newest - windows.lateness);
        } else if plan.repartition().is_some() {
            self.close_gap(Millis::MAX, batch);
        }
        let stratum = self.sampling.settle(&entry, mapped.times);
        self.add_rows(plan, mapped, stratum, batch);
        self.record(entry);
    }

    /// Gives the batch the results of a block of either lane. `stratum` is the first offset of the one that it samples.
    pub fn add_rows(&mut self, plan: &Plan, mapped: Mapped<R>, stratum: Option<Offset>, batch: &mut Batch) {
        if let Some(pane) = mapped.bundles.iter().flat_map(|rows| rows.iter()).map(|(pane, ..)| pane).max() {
            self.state.last_window_end = self.state.last_window_end.max(plan.windows.last_end(pane));
        }
        batch.add(stratum.map(|from| (self.partition, from)), mapped);
    }

    fn record(&mut self, entry: Entry) {
        assert_eq!(entry.offsets.start, self.settled_to, "ledger gap on {:?}", self.partition);
        self.settled_to = entry.offsets.end;
        entry.append_to(&mut self.entries);
    }

    /// Reports the open gap as unread in the windows that start before `before`. The watermark must not move
    /// while a gap is open, or a window that the gap touches could close as exact.
    fn close_gap(&mut self, before: Millis, batch: &mut Batch) {
        let Some(gap) = self.state.gap.take() else { return };
        if gap.offsets > 0 {
            let (span, after) = (Span::new(self.partition, gap.from..self.settled_to), self.state.promise);
            batch.unread.push(Unread { offsets: gap.offsets as i64, after, before, span, owed: false });
        }
        self.debts.bound(before, batch);
    }

    /// Gives up waiting for a record to follow the open gap, and bounds it by the clock.
    pub fn give_up_gap(&mut self, batch: &mut Batch) {
        if let Some(gap) = self.state.gap {
            self.close_gap(gap.newest_possible + 1, batch);
        }
    }

    /// Moves what has settled since the last batch into this one.
    pub fn seal(&mut self, batch: &mut Batch) {
        let (topic, partition) = (self.partition.topic as i32, self.partition.partition);
        let from = std::mem::replace(&mut self.sealed_to, self.settled_to);
        self.state.owing = self.debts.owing(self.state.promise);
        let MapCheckpoint { promise: watermark, owing, .. } = self.state;
        let progress = Progress { topic, partition, from, to: self.settled_to, promise: watermark, owing };
        batch.sources.push((progress, self.state.clone()));
        batch.entries.append(&mut self.entries);
        self.debts.seal(batch);
        self.sampling.seal(batch);
    }
}

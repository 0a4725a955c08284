//! One source's settling. Blocks finish in any order and settle in offset order, so that promises, lateness and
//! the ledger do not depend on workers or speed.

use std::collections::VecDeque;

use super::batch::Batch;
use super::task::{MapTask, Mapped};
use crate::aggregate::Rows;
use crate::block::{Offset, Record, Source};
use crate::checkpoint::{Checkpoint, Gap};
use crate::ledger::{Entry, Fate};
use crate::parcel::{Progress, Unread};
use crate::plan::Plan;
use crate::time::Millis;

#[derive(Debug)]
enum Block<R> {
    /// A worker has the block that starts here.
    Running(Offset),
    Mapped(Box<Mapped<R>>),
    Bare(Entry),
}

#[derive(Debug)]
pub struct Cursor<R> {
    source: Source,
    pub state: Checkpoint,
    unsettled: VecDeque<Block<R>>,
    /// The memory of the records in `unsettled`.
    bytes: usize,
    settled_to: Offset,
    sealed_to: Offset,
    /// The ranges between `sealed_to` and `settled_to`.
    entries: Vec<Entry>,
}

impl<R: Record> Cursor<R> {
    pub fn new(source: Source, offset: Offset, state: Checkpoint) -> Self {
        let (unsettled, entries) = Default::default();
        Self { source, state, unsettled, bytes: 0, settled_to: offset, sealed_to: offset, entries }
    }

    pub fn settled_to(&self) -> Offset {
        self.settled_to
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn has_entries(&self) -> bool {
        !self.entries.is_empty()
    }

    pub fn push_running(&mut self, task: &MapTask<R>) {
        self.bytes += task.records.bytes();
        self.unsettled.push_back(Block::Running(task.ticket.offsets.start));
    }

    pub fn push_bare(&mut self, entry: Entry) {
        self.unsettled.push_back(Block::Bare(entry));
    }

    pub fn handle_mapped(&mut self, mapped: Mapped<R>) {
        let start = mapped.task.ticket.offsets.start;
        let block = self.unsettled.iter_mut().find(|block| matches!(block, Block::Running(from) if *from == start));
        *block.expect("a ticket of the current lease is for a running block") = Block::Mapped(Box::new(mapped));
    }

    /// Settles the blocks at the head that are ready. Returns one that must be mapped again.
    pub fn settle(&mut self, plan: &Plan, wall: Millis, batch: &mut Batch) -> Option<MapTask<R>> {
        while let Some(block) = self.unsettled.pop_front_if(|block| !matches!(block, Block::Running(_))) {
            match block {
                Block::Running(_) => unreachable!("only blocks that are not running were taken"),
                Block::Bare(entry) => self.settle_bare(entry, wall + plan.input.max_ahead),
                // The worker could not know what the blocks before this one would promise. They have closed a
                // pane that it used, so some records are late after all, and each needs its dead letter.
                Block::Mapped(mapped)
                    if mapped.times.is_some_and(|t| plan.windows.is_late(t.oldest, self.state.promise)) =>
                {
                    self.unsettled.push_front(Block::Running(mapped.task.ticket.offsets.start));
                    return Some(MapTask { promise: self.state.promise, ..mapped.task });
                }
                Block::Mapped(mapped) => self.settle_mapped(plan, *mapped, batch),
            }
        }
        None
    }

    fn settle_bare(&mut self, entry: Entry, newest_possible: Millis) {
        if entry.fate != Fate::Read {
            let offsets = self.state.gap.map_or(0, |gap| gap.offsets) + entry.width();
            self.state.gap = Some(Gap { offsets, newest_possible });
        }
        self.record(entry);
    }

    fn settle_mapped(&mut self, plan: &Plan, mapped: Mapped<R>, batch: &mut Batch) {
        let Mapped { task, tally, dead_letters, bundles, times, oldest_timestamp } = mapped;
        assert_eq!(tally.total(), task.records.as_slice().len() as u64, "a record of {:?} has no fate", self.source);
        let windows = plan.windows;
        if let Some(times) = times {
            self.close_gap(windows.first_end(times.first) + windows.lateness, batch);
            // Only settled blocks move the promise. If a delayed block did, its window could close while it
            // was still queued, and we would have made our own records late.
            self.state.promise = self.state.promise.max(times.newest - windows.lateness);
        }
        if let Some(pane) = bundles.iter().flat_map(Rows::iter).map(|(pane, ..)| pane).max() {
            self.state.last_window_end = self.state.last_window_end.max(windows.last_end(pane));
        }
        batch.add(bundles, dead_letters);
        self.bytes -= task.records.bytes();
        let offsets = task.ticket.offsets;
        self.record(Entry { source: self.source, offsets, fate: Fate::Read, tally, oldest: oldest_timestamp });
    }

    fn record(&mut self, entry: Entry) {
        assert_eq!(entry.offsets.start, self.settled_to, "ledger gap on {:?}", self.source);
        self.settled_to = entry.offsets.end;
        entry.append_to(&mut self.entries);
    }

    /// Reports the open gap as unread in the windows that start before `before`. The promise must not move
    /// while a gap is open, or a window that the gap touches could close as exact.
    fn close_gap(&mut self, before: Millis, batch: &mut Batch) {
        let unread = |gap: Gap| Unread { offsets: gap.offsets as i64, after: self.state.promise, before };
        batch.unread.extend(self.state.gap.take().map(unread));
    }

    /// Gives up waiting for a record to follow the open gap, and bounds it by the clock.
    pub fn give_up_gap(&mut self, batch: &mut Batch) {
        if let Some(gap) = self.state.gap {
            self.close_gap(gap.newest_possible + 1, batch);
        }
    }

    /// Moves what has settled since the last batch into this one.
    pub fn seal(&mut self, batch: &mut Batch) {
        let (topic, partition) = (self.source.topic as i32, self.source.partition);
        let from = std::mem::replace(&mut self.sealed_to, self.settled_to);
        let progress = Progress { topic, partition, from, to: self.settled_to, promise: self.state.promise };
        batch.sources.push((progress, self.state.clone()));
        batch.entries.append(&mut self.entries);
    }
}

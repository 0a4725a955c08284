//! One partition's live lane, once its blocks have left the feed: its watermark, its ledger, and what it has left
//! unread.

use super::batch::Batch;
use super::debts::Debts;
use super::recover::Start;
use super::sampling::Sampling;
use super::task::{Finished, MapTask};
use super::unsettled::{Ready, Unsettled};
use super::watermark::{Quiet, Watermark};
use crate::engine::checkpoint::{Gap, MapCheckpoint};
use crate::engine::finding::Finding;
use crate::engine::partials::{Progress, Span, Unread};
use crate::job::plan::Plan;
use crate::job::program::Program;
use crate::model::block::{Offset, Piece, Selection, TopicId, TopicPartition};
use crate::model::ledger::{Fate, Settled};
use crate::model::time::{Millis, Now};
use crate::model::timeline::Push;

#[derive(Debug)]
pub struct Cursor<R> {
    partition: TopicPartition,
    pub watermark: Watermark,
    pub quiet: Quiet,
    /// Offsets that were shed, lost or skipped since the last record. Which windows they belong to is known only once a record
    /// follows them.
    gap: Option<Gap>,
    /// How many of its offsets were scanned, as far as this instance knows.
    gap_scanned: i64,
    /// Carried from checkpoint to checkpoint.
    first_partitions: i32,
    topic_id: TopicId,
    /// Until the first batch: whether the job has never committed the partition.
    taken_up: Option<bool>,
    pub unsettled: Unsettled<R>,
    pub debts: Debts,
    pub sampling: Sampling,
    /// Offsets before this are a backlog: they were waiting at assignment, or gathered during a schema lookup.
    pub backlog_end: Offset,
    /// Where the log ended when it was taken up.
    pub found_end: Offset,
    settled_to: Offset,
    sealed_to: Offset,
    /// The ranges between `sealed_to` and `settled_to`.
    entries: Vec<Settled>,
}

impl<R: Piece> Cursor<R> {
    pub fn new(partition: TopicPartition, start: Start, quiet: Quiet, backlog_end: Offset) -> Self {
        let Start { offset, checkpoint, debts, is_first } = start;
        Self {
            partition,
            watermark: Watermark::of(&checkpoint),
            quiet,
            gap: checkpoint.gap,
            gap_scanned: 0,
            first_partitions: checkpoint.first_partitions,
            topic_id: checkpoint.topic_id,
            taken_up: Some(is_first),
            unsettled: Unsettled::new(),
            debts: Debts::new(partition, checkpoint.owing, debts),
            sampling: Sampling::default(),
            backlog_end,
            found_end: offset,
            settled_to: offset,
            sealed_to: offset,
            entries: Vec::new(),
        }
    }

    pub fn settled_to(&self) -> Offset {
        self.settled_to
    }

    pub fn has_entries(&self) -> bool {
        !self.entries.is_empty() || self.debts.has_entries()
    }

    /// Settles the blocks at the head that are ready, until the batch has `room` bytes. Returns one that must be mapped
    /// again.
    pub fn settle(&mut self, program: &Program, now: Now, batch: &mut Batch, room: usize) -> Option<MapTask<R>> {
        let plan = &program.plan;
        while batch.bytes() < room {
            match self.unsettled.pop(plan.windows, self.watermark.time)? {
                Ready::Bare(range) => self.settle_unread(plan, range, now.wall),
                Ready::Mapped(finished) if finished.mapped.task.ticket.selection() == Selection::Kept => {
                    let range = Settled { entry: finished.mapped.entry(Fate::Shed), is_scanned: true };
                    self.add_rows(*finished, None, batch);
                    self.settle_unread(plan, range, now.wall);
                }
                Ready::Mapped(finished) => self.settle_mapped(program, now, *finished, batch),
                Ready::Again(task) => return Some(task),
            }
        }
        None
    }

    /// For a range that is bare, or was only scanned.
    fn settle_unread(&mut self, plan: &Plan, range: Settled, wall: Millis) {
        let entry = &range.entry;
        if entry.fate != Fate::Read {
            let newest_possible = wall + plan.input.max_ahead;
            let gap = self.gap.get_or_insert(Gap { from: entry.offsets.start, offsets: 0, newest_possible });
            gap.newest_possible = newest_possible;
            let backlog = entry.offsets.start < self.backlog_end;
            if entry.fate == Fate::Shed && (backlog || plan.overload.backfill) {
                self.debts.incur(&range, self.watermark.time, wall, backlog);
            } else {
                gap.offsets += entry.width();
                self.gap_scanned += if range.is_scanned { entry.width() as i64 } else { 0 };
            }
        }
        self.sampling.settle(entry, None);
        self.record(range);
    }

    fn settle_mapped(&mut self, program: &Program, now: Now, finished: Finished<R>, batch: &mut Batch) {
        let Finished { mapped, notes } = &finished;
        let (windows, entry) = (program.plan.windows, mapped.entry(Fate::Read));
        let is_rejoining = notes.newest.is_some_and(|newest| self.watermark.handle_newest(newest));
        self.quiet.handle_block(now.steady, mapped.times.is_some() || is_rejoining);
        if let Some(times) = mapped.times {
            // A gap is bounded by the first record after it. For a backlog the block's newest is used: if the first
            // were a straggler, a week of backlog would lie after it, and become dead letters.
            let next = if self.debts.open().any(|debt| debt.backlog) { times.newest } else { times.first };
            self.close_gap(windows.first_end(next) + windows.lateness + program.pipeline.correct_for(), batch);
            self.watermark.handle_settled(windows, times.newest);
        } else if !program.pipeline.source.has_watermarks {
            self.close_gap(Millis::MAX, batch);
        }
        let stratum = self.sampling.settle(&entry, mapped.times);
        self.add_rows(finished, stratum, batch);
        self.record(entry.into());
    }

    /// Adds a block of either lane to the batch. If the block is a sample, `stratum` is its stratum's first offset.
    pub fn add_rows(&mut self, finished: Finished<R>, stratum: Option<Offset>, batch: &mut Batch) {
        finished.notes.last_window_end.into_iter().for_each(|end| self.watermark.handle_rows(end));
        batch.add(stratum.map(|from| (self.partition, from)), finished);
    }

    fn record(&mut self, range: Settled) {
        assert_eq!(range.entry.offsets.start, self.settled_to, "ledger gap on {:?}", self.partition);
        self.settled_to = range.entry.offsets.end;
        range.append_to(&mut self.entries);
    }

    /// Reports the open gap as unread in the windows that start before `before`. The watermark must not move
    /// while a gap is open, or a window that the gap touches could close as exact.
    fn close_gap(&mut self, before: Millis, batch: &mut Batch) {
        let Some(gap) = self.gap.take() else { return };
        if gap.offsets > 0 {
            let (span, after) = (Span::new(self.partition, gap.from..self.settled_to), self.watermark.time);
            let before = before.min(gap.newest_possible + 1);
            let unread = Unread { offsets: gap.offsets as i64, after, before, span, owed: false };
            batch.unread.push((unread, std::mem::take(&mut self.gap_scanned)));
        }
        self.debts.bound(before, batch);
    }

    /// Gives up waiting for a record to follow the open gap, and bounds it by the clock.
    pub fn give_up_gap(&mut self, batch: &mut Batch) {
        if let Some(gap) = self.gap {
            self.close_gap(gap.newest_possible + 1, batch);
        }
    }

    /// Moves the watermark of an idle partition.
    pub fn advance_idle(&mut self, time: Millis, cause: Push, batch: &mut Batch) {
        self.give_up_gap(batch);
        self.watermark.push_to(time, cause);
    }

    /// Moves what has settled since the last batch into this one.
    pub fn seal(&mut self, batch: &mut Batch) {
        let (topic, partition) = (self.partition.topic as i32, self.partition.partition);
        let from = std::mem::replace(&mut self.sealed_to, self.settled_to);
        if let Some(is_first) = self.taken_up.take() {
            batch.taken_up.push(self.partition);
            batch
                .findings
                .extend((from < self.found_end).then_some(Finding::Backlog(self.partition, from..self.found_end)));
            let finding = Finding::StartedLate { partition: self.partition, offset: from };
            batch.findings.extend((is_first && from > 0).then_some(finding));
        }
        let Watermark { time, last_window_end, is_idle: idle, timeline } = self.watermark;
        let (owing, gap) = (self.debts.owing(time), self.gap);
        let (first_partitions, topic_id) = (self.first_partitions, self.topic_id);
        let progress = Progress { topic, partition, from, to: self.settled_to, promise: time, owing };
        let checkpoint =
            MapCheckpoint { promise: time, last_window_end, idle, gap, first_partitions, owing, topic_id, timeline };
        batch.progress.push((progress, checkpoint));
        batch.entries.append(&mut self.entries);
        self.debts.seal(batch);
        self.sampling.seal(batch);
    }
}

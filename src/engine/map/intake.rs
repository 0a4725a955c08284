//! What comes back to the stage as records move on: from the fetcher, the workers, the registry and the committer.

use super::scheduler::Class;
use super::{Action, Dispatch, Finished, MapStage, MapTask, Mapped, Reduced};
use crate::engine::backpressure::Written;
use crate::engine::driver::Outcome;
use crate::engine::event::Event;
use crate::model::block::{Lane, Offset, Piece, Records, TopicPartition};
use crate::model::time::{Now, Seconds};
use crate::state::Rows;

/// However costly records are, a scan may parse this many before it stops early.
const PARSED_MIN: u64 = 8;

impl<R: Piece> MapStage<R> {
    /// Queues fetched records. They wait in their partition's feed until [`Self::handle_tick`] hands them out.
    pub fn handle_records(&mut self, now: Now, lane: Lane, partition: TopicPartition, records: Records<R>) {
        let Some(input) = self.inputs.get_mut(partition) else { return };
        let has_grown = records.offsets().is_some_and(|offsets| offsets.end > self.admission.end(partition));
        let seek_time = input.feed_of(lane).and_then(|feed| feed.enqueue(now.steady, records));
        if has_grown {
            self.handle_growth(now.steady);
        }
        // Backfill is left waiting whenever live input needs the time, so its seeks measure nothing.
        if lane == Lane::Live {
            seek_time.into_iter().for_each(|took| self.admission.costs.handle_sought(took));
        }
    }

    /// The lane's fetcher has delivered every record of `partition` before `end`.
    pub fn handle_caught_up(&mut self, lane: Lane, partition: TopicPartition, end: Offset) {
        if let Some(feed) = self.inputs.get_mut(partition).and_then(|input| input.feed_of(lane)) {
            feed.handle_caught_up(end);
        }
    }

    /// What a worker needs for the task of an [`Action::Map`].
    pub(crate) fn dispatch(&self, task: MapTask<R>) -> Dispatch<R> {
        // The backfill lane has a watermark of its own, which only its records move.
        let input = self.inputs.get(task.ticket.source).filter(|_| task.ticket.lane == Lane::Live);
        let timeline = input.map(|input| input.cursor.watermark.timeline).unwrap_or_default();
        let parsed_max =
            (2 * self.admission.costs.task_size(self.admission.task_time())).unsigned_abs().max(PARSED_MIN);
        Dispatch { task, timeline, output_max: self.batches.limit().block_bytes(), parsed_max }
    }

    /// A worker spent `took` on a block. The result waits until [`Self::handle_tick`] settles it, in offset order.
    pub(crate) fn handle_finished(&mut self, Finished { mut mapped, notes }: Finished<R>, took: Seconds) {
        let class = self.class_of(&mapped.task.ticket);
        self.scheduler.handle_finished(class, mapped.task.work());
        if !mapped.unknown.is_empty() {
            return self.actions.extend(self.lookup.set_aside(mapped.task, mapped.unknown).map(Action::LookUp));
        }
        let (left, work) = (notes.stopped_at.map(|offset| mapped.task.split_off(offset)), mapped.task.work());
        match class {
            Class::Scan => self.admission.costs.handle_scanned(work, took),
            _ => self.admission.costs.handle_mapped(work, took, self.admission.task_time(), class == Class::Controlled),
        }
        if let Some(input) = self.inputs.holder_of(&mapped.task.ticket) {
            if let Some((alignment, times)) = self.alignment.as_mut().zip(mapped.times) {
                alignment.handle_rows(times.newest, mapped.bundles.iter().map(Rows::bytes).sum());
            }
            input.handle_finished(Finished { mapped, notes }, left);
        }
    }

    pub(crate) fn handle_without_notes(&mut self, mapped: Mapped<R>, took: Seconds) {
        self.handle_finished(Finished::without_notes(mapped, self.job.plan.windows), took);
    }

    /// The decoder's catalog now has the answers to the last [`Action::LookUp`].
    pub fn handle_looked_up(&mut self, now: Now) {
        let (waited, tasks) = self.lookup.handle_answer(now.steady);
        if waited > self.admission.slice_time() {
            // What has gathered is a backlog, which is never given up, even with `backfill = false`.
            for input in self.inputs.iter_mut() {
                input.cursor.backlog_end = self.admission.start_backlog(input.partition);
            }
        }
        for task in tasks {
            if self.inputs.holder_of(&task.ticket).is_some() {
                self.start(task);
            }
        }
    }

    pub fn handle_reduced(&mut self, reduced: Reduced) {
        self.batches.handle_reduced(reduced);
    }

    pub fn handle_outcome(&mut self, now: Now, outcome: Outcome) {
        self.backpressure.handle_outcome();
        let Some(receipt) = self.batches.handle_outcome(now.steady, outcome) else { return self.start_over() };
        self.announcement = None;
        for (partition, offset, checkpoint) in receipt.offsets {
            self.assignment.handle_committed(partition, offset, &checkpoint);
            self.admission.handle_committed(partition, offset);
        }
        if let Some(opened_at) = receipt.opened_at.filter(|opened_at| opened_at.is_finite()) {
            self.admission.costs.handle_committed(now.steady - receipt.sent_at, now.steady - opened_at);
        }
        self.actions.push_back(Action::Report(Event::Settled { entries: receipt.entries, wall: now.wall }));
        if receipt.rows > 0 {
            self.actions.push_back(Action::Report(Event::RowsWritten { rows: receipt.rows, excerpts: Vec::new() }));
        }
        if self.batches.is_oversized() {
            self.start_over();
        }
    }

    /// As [`Self::handle_outcome`], with what the transaction had for the merge stage.
    pub(crate) fn handle_written(&mut self, now: Now, outcome: Outcome, written: &Written) {
        if outcome == Outcome::Committed {
            self.backpressure.handle_written(now.steady, written);
        }
        self.handle_outcome(now, outcome);
    }
}

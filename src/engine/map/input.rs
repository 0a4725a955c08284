//! All that the stage holds for a partition that it is reading.

use super::backfill::Backfill;
use super::batch::Batch;
use super::cursor::Cursor;
use super::feed::Feed;
use super::idle::Quiet;
use super::task::{MapTask, Mapped};
use crate::control::admission::Order;
use crate::job::plan::Plan;
use crate::model::block::{Lane, Offset, Record, Ticket, TopicPartition};
use crate::model::ledger::Entry;
use crate::model::time::Millis;

/// How long a debt waits for a record to follow it, beyond the time that a controller may take to read one.
const OPEN_MAX: Millis = 5_000;

/// After a long stop, every debt may have expired. A batch that took them all would outlast its transaction.
const CLEARED_ENOUGH: usize = 2_000;

#[derive(Debug)]
pub struct InputPartition<R> {
    pub partition: TopicPartition,
    pub feed: Feed<R>,
    pub cursor: Cursor<R>,
    /// There while the partition has debts.
    pub backfill: Option<Backfill<R>>,
    pub quiet: Quiet,
    /// Where the log began when the partition was taken up. If a client finds that passed, it is taken up anew.
    pub log_start: Offset,
    pub taken_up_at: Millis,
    /// Where a draining run stops.
    pub stop: Offset,
}

impl<R: Record> InputPartition<R> {
    pub fn feed_of(&mut self, lane: Lane) -> Option<&mut Feed<R>> {
        match lane {
            Lane::Live => Some(&mut self.feed),
            Lane::Backfill => self.backfill.as_mut().map(|backfill| &mut backfill.feed),
        }
    }

    /// The memory of the records that workers hold, or have finished with out of turn.
    pub fn mapping_bytes(&self) -> usize {
        self.cursor.unsettled.bytes() + self.backfill.as_ref().map_or(0, |backfill| backfill.unsettled.bytes())
    }

    pub fn follow(&mut self, mut order: Order) {
        order.then_up_to = order.then_up_to.map(|offset| offset.min(self.stop));
        if let Some(sample) = order.sample.take() {
            self.cursor.sampling.plan(self.partition, sample);
        }
        self.feed.follow(order);
    }

    /// Expires the debts that were shed before `shed_since`, and plans the reading of the next ones.
    pub fn plan_backfill(&mut self, plan: &Plan, wall: Millis, shed_since: Millis, batch: &mut Batch) {
        let Some(owing) = self.cursor.debts.owing(self.cursor.state.promise) else { return };
        // If the input has no good record again, an open debt could neither be read nor expire.
        let patience = OPEN_MAX + plan.overload.deadline().map_or(0, |target| 2 * target.as_millis() as Millis);
        if self.cursor.debts.open().next().is_some_and(|debt| wall - debt.since.max(self.taken_up_at) > patience) {
            self.cursor.give_up_gap(batch);
        }
        let backfill = self.backfill.get_or_insert_with(|| Backfill::new(self.partition, owing.from));
        if batch.debts.len() < CLEARED_ENOUGH && backfill.expire(&self.cursor.debts, self.log_start, shed_since) {
            backfill.plan(&self.cursor.debts);
        }
    }

    /// The lane's next block, of at most `span` offsets.
    pub fn take_task(&mut self, lane: Lane, lease: u64, span: Offset, wall: Millis) -> Option<MapTask<R>> {
        if lane == Lane::Backfill {
            return self.backfill.as_mut()?.take_task(&self.cursor.debts, lease, span, wall);
        }
        let (offsets, records) = self.feed.take_records(span)?;
        let ticket = Ticket { source: self.partition, lane, lease, offsets };
        let task = MapTask { ticket, records, promise: self.cursor.state.promise, before: Millis::MAX, wall };
        self.cursor.unsettled.push_running(&task);
        self.pass_bare();
        Some(task)
    }

    pub fn handle_mapped(&mut self, mapped: Mapped<R>) {
        let unsettled = match mapped.task.ticket.lane {
            Lane::Live => &mut self.cursor.unsettled,
            Lane::Backfill => &mut self.backfill.as_mut().expect("a debt lasts until its blocks settle").unsettled,
        };
        unsettled.handle_mapped(mapped);
    }

    /// Passes the ranges that need no worker from the feed to the cursor.
    fn pass_bare(&mut self) {
        while let Some((offsets, fate)) = self.feed.take_bare() {
            self.cursor.unsettled.push_bare(Entry::bare(self.partition, offsets, fate));
        }
    }

    /// Settles what is ready in both lanes. Returns the blocks that must be mapped again.
    pub fn settle(&mut self, plan: &Plan, wall: Millis, batch: &mut Batch) -> [Option<MapTask<R>>; 2] {
        self.pass_bare();
        let live = self.cursor.settle(plan, wall, batch);
        if self.cursor.settled_to() >= self.stop {
            self.cursor.give_up_gap(batch);
        }
        [live, self.backfill.as_mut().and_then(|backfill| backfill.settle(plan, &mut self.cursor, batch))]
    }
}

//! All that the stage holds for a partition that it is reading.

use std::ops::Range;

use super::backfill::Backfill;
use super::batch::Batch;
use super::cursor::Cursor;
use super::feed::{Feed, Way};
use super::recover::Start;
use super::task::{Finished, MapTask};
use super::watermark::{Alignment, IdleClock, Quiet, overdue_stop};
use crate::control::admission::{Order, Route};
use crate::engine::driver::Steer;
use crate::job::plan::Plan;
use crate::job::program::Program;
use crate::model::block::{Lane, Offset, Piece, Selection, Ticket, TopicPartition};
use crate::model::ledger::{Entry, Fate};
use crate::model::time::{Millis, NEVER, Now, Seconds};
use crate::model::timeline::Push;

/// How long a debt waits for a record to follow it, beyond the time that a controller may take to read one.
const OPEN_MAX: Millis = 5_000;

/// After a long stop, every debt may have expired. A batch that took them all would outlast its transaction.
const CLEARED_ENOUGH: usize = 2_000;

/// A gap counts as unread in every window up to the next record that is read. So this many offsets after one are read
/// at once, even if the backlog is put off. Otherwise all of the backlog's windows would be inexact.
const AFTER_GAP: Offset = 16;

#[derive(Debug)]
pub struct InputPartition<R> {
    pub partition: TopicPartition,
    /// Live records that wait for a worker.
    pub feed: Feed<R>,
    /// Live blocks from when a worker gets them until they are in a batch.
    pub cursor: Cursor<R>,
    /// There while the partition has debts.
    backfill: Option<Backfill<R>>,
    /// Why the partition is idle, while it is.
    idle: Option<Push>,
    /// Where the log began when the partition was taken up. If retention overtakes a fetcher, the stage starts over,
    /// which reads this anew.
    log_start: Offset,
    taken_up_at: Millis,
    /// Where a draining run stops.
    stop: Offset,
}

impl<R: Piece> InputPartition<R> {
    /// Takes up a partition whose log holds the offsets `log`.
    pub fn new(
        now: Now,
        partition: TopicPartition,
        start: Start,
        log: &Range<Offset>,
        backlog_end: Offset,
        stop: Offset,
    ) -> Self {
        let (offset, has_gap) = (start.offset, start.checkpoint.gap.is_some_and(|gap| gap.offsets > 0));
        let mut cursor = Cursor::new(partition, start, Quiet::new(now.steady, log.end), backlog_end);
        cursor.found_end = log.end;
        if offset < log.start {
            cursor.unsettled.push_bare(Entry::bare(partition, offset..log.start, Fate::Lost));
        }
        let mut feed = Feed::new(partition, offset.max(log.start));
        if has_gap || offset < log.start {
            let mut route = Route::new(feed.next());
            route.push(backlog_end.min(feed.next() + AFTER_GAP), true);
            feed.follow(route.then_wait());
        }
        Self { partition, feed, cursor, backfill: None, idle: None, log_start: log.start, taken_up_at: now.wall, stop }
    }

    /// Whether anything is left to read, in a log that ends at `end`.
    pub fn has_work(&self, end: Offset) -> bool {
        self.feed.next() < end.min(self.stop) || self.cursor.debts.offsets() > 0
    }

    /// Decides whether the partition is idle. None is while the stage is not working.
    pub fn judge_idle(&mut self, now: Seconds, clock: &IdleClock, is_working: bool) {
        let (settled_to, known_to) = (self.cursor.settled_to(), self.feed.known_to());
        let Cursor { quiet, watermark, .. } = &mut self.cursor;
        quiet.handle_settled(settled_to);
        self.idle = clock.judge(now, quiet, watermark, settled_to, known_to).filter(|_| is_working);
        watermark.is_idle = self.idle.is_some();
    }

    /// Moves the watermark up to `time`, if the partition is idle.
    pub fn advance_idle(&mut self, time: Millis, batch: &mut Batch) {
        self.idle.into_iter().for_each(|cause| self.cursor.advance_idle(time, cause, batch));
    }

    /// Whether the partition must wait for a slower one.
    pub fn is_ahead(&self, alignment: &Option<Alignment>) -> bool {
        alignment.as_ref().is_some_and(|alignment| alignment.pauses(self.cursor.watermark.time))
    }

    pub fn backfill_feed(&self) -> Option<&Feed<R>> {
        self.backfill.as_ref().map(|backfill| &backfill.feed)
    }

    /// If records are at hand to repay a debt: the event time from which that debt holds windows back.
    pub fn repayable_from(&self) -> Option<Millis> {
        let debt = self.backfill.as_ref().filter(|it| it.feed.has_records())?.next_debt(&self.cursor.debts)?;
        Some(debt.after.max(self.cursor.debts.watermark))
    }

    /// What the backfill lane's fetcher must do. It lets go of the partition once nothing is owed. `share` is
    /// the partition's part of the lane's memory, and `is_crowded` says that the lane has too much.
    pub fn steer_backfill(&mut self, now: Seconds, is_repaying: bool, is_crowded: bool, share: usize) -> Option<Steer> {
        if self.backfill.take_if(|_| self.cursor.debts.oldest().is_none()).is_some() {
            return Some(Steer::Release(self.partition));
        }
        let feed = &mut self.backfill.as_mut()?.feed;
        let trimmed = if is_crowded { feed.trim(share) } else { None };
        trimmed.or_else(|| is_repaying.then(|| feed.steer(now, Offset::MAX, share))?)
    }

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

    /// The ways are for what it sheds before its sample, and within it.
    pub fn follow(&mut self, mut order: Order, [before, in_sample]: [Way; 2]) {
        order.then_up_to = order.then_up_to.map(|offset| offset.min(self.stop));
        let sampled = order.sample.take().map_or(Offset::MAX..Offset::MAX, |sample| sample.offsets);
        let reads = order.ranges(self.feed.planned_to()).filter_map(|(offsets, read)| read.then_some(offsets));
        let runs = Vec::from_iter(reads.filter(|run| sampled.contains(&run.start)));
        self.cursor.sampling.plan(self.partition, sampled.clone(), &runs, in_sample != Way::Skip);
        self.feed.follow_with(order, |to| if to > sampled.start { in_sample } else { before });
    }

    /// Expires the debts that were shed before `expiry`, and plans the reading of the next ones.
    pub fn plan_backfill(&mut self, plan: &Plan, wall: Millis, expiry: Millis, batch: &mut Batch) {
        let Some(owing) = self.cursor.debts.owing(self.cursor.watermark.time) else { return };
        // A debt can be read, or expire, only once a record after it has bounded its windows. That record may never
        // come.
        let patience = OPEN_MAX + plan.overload.deadline().map_or(0, |target| 2 * target.as_millis() as Millis);
        if self.cursor.debts.open().next().is_some_and(|debt| wall - debt.since.max(self.taken_up_at) > patience) {
            self.cursor.give_up_gap(batch);
        }
        let backfill = self.backfill.get_or_insert_with(|| Backfill::new(self.partition, owing.from));
        if batch.debts.len() < CLEARED_ENOUGH && backfill.expire(&self.cursor.debts, self.log_start, expiry) {
            backfill.plan(&self.cursor.debts);
        }
    }

    /// The lane's next block, of at most `span` offsets.
    pub fn take_task(&mut self, lane: Lane, lease: u64, span: Offset, wall: Millis) -> Option<MapTask<R>> {
        if lane == Lane::Backfill {
            return self.backfill.as_mut()?.take_task(&self.cursor.debts, lease, span, wall);
        }
        let selection = match (self.feed.is_scanning(), self.cursor.sampling.is_scanned(self.feed.next())) {
            (true, _) => Selection::Kept,
            (false, true) => Selection::KeptApart,
            (false, false) => Selection::All,
        };
        let (offsets, records) = self.feed.take_records(span)?;
        let ticket = Ticket::new(self.partition, (lane, selection), lease, offsets);
        let task = MapTask { ticket, records, promise: self.cursor.watermark.time, before: Millis::MAX, wall };
        self.cursor.unsettled.push_running(&task);
        self.pass_bare();
        Some(task)
    }

    pub fn handle_finished(&mut self, finished: Finished<R>, left: Option<MapTask<R>>) {
        let unsettled = match finished.mapped.task.ticket.lane {
            Lane::Live => &mut self.cursor.unsettled,
            Lane::Backfill => &mut self.backfill.as_mut().expect("a debt lasts until its blocks settle").unsettled,
        };
        unsettled.handle_finished(finished, left);
    }

    /// Passes the ranges that need no worker from the feed to the cursor.
    fn pass_bare(&mut self) {
        while let Some(range) = self.feed.take_bare() {
            self.cursor.unsettled.push_bare(range);
        }
    }

    /// Settles what is ready in both lanes, until the batch has `room` bytes. Returns the blocks that must be mapped again.
    pub fn settle(&mut self, program: &Program, now: Now, batch: &mut Batch, room: usize) -> [Option<MapTask<R>>; 2] {
        self.pass_bare();
        let live = self.cursor.settle(program, now, batch, room);
        if self.cursor.settled_to() >= self.stop {
            self.cursor.advance_idle(overdue_stop(program, now.wall).unwrap_or(NEVER), Push::IdleAfter, batch);
        }
        [
            live,
            self.backfill.as_mut().and_then(|backfill| backfill.settle(&program.plan, &mut self.cursor, batch, room)),
        ]
    }
}

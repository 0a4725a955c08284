//! One partition's backfill lane. It walks the log a second time, reading the debts and skipping what lies between.

use super::batch::Batch;
use super::cursor::Cursor;
use super::debts::Debts;
use super::feed::{Feed, Way};
use super::task::MapTask;
use super::unsettled::{Ready, Unsettled};
use crate::control::admission::Route;
use crate::engine::debt::Debt;
use crate::job::plan::Plan;
use crate::model::block::{Lane, Offset, Piece, Selection, Ticket, TopicPartition};
use crate::model::ledger::{Entry, Fate, Settled};
use crate::model::time::Millis;

/// The feed is given up to this many steps ahead, so that its seeks overlap work.
const STEPS_AHEAD: usize = 32;

const EXPIRED_AT_ONCE: usize = 16;

#[derive(Debug)]
pub struct Backfill<R> {
    partition: TopicPartition,
    pub feed: Feed<R>,
    pub unsettled: Unsettled<R>,
}

impl<R: Piece> Backfill<R> {
    /// `from` is the first offset that is owed.
    pub fn new(partition: TopicPartition, from: Offset) -> Self {
        Self { partition, feed: Feed::new(partition, from), unsettled: Unsettled::new() }
    }

    /// Gives up what the log, which begins at `log_start`, has lost, and what was shed before `expiry`.
    /// Returns false if more is left to give up.
    pub fn expire(&mut self, debts: &Debts, log_start: Offset, expiry: Millis) -> bool {
        let (mut to, mut whole) = (self.feed.next(), 0);
        for debt in debts.bounded_after(to).take(EXPIRED_AT_ONCE) {
            let kept_from = if debt.since < expiry && !debt.backlog { debt.to } else { log_start.min(debt.to) };
            to = if kept_from > debt.from { to.max(kept_from) } else { to };
            if kept_from < debt.to {
                break;
            }
            whole += 1;
        }
        self.feed.shed_to(to, Way::Skip);
        whole < EXPIRED_AT_ONCE
    }

    pub fn plan(&mut self, debts: &Debts) {
        let from = self.feed.planned_to();
        let mut route = Route::new(from);
        for debt in debts.bounded_after(from).take(STEPS_AHEAD.saturating_sub(self.feed.steps()) / 2) {
            route.push(debt.from, false);
            route.push(debt.to, true);
        }
        self.feed.follow(route.then(None));
    }

    /// The debt that the next block belongs to.
    pub fn next_debt<'a>(&self, debts: &'a Debts) -> Option<&'a Debt> {
        debts.bounded_after(self.feed.next()).next()
    }

    /// The next block, of at most `span` offsets. A record outside its debt's limits becomes a dead letter.
    pub fn take_task(&mut self, debts: &Debts, lease: u64, span: Offset, wall: Millis) -> Option<MapTask<R>> {
        let debt = self.next_debt(debts)?;
        let (watermark, before) = (debts.watermark.max(debt.after), debt.before?);
        let selection = if debts.is_scanned(debt) { Selection::Rest } else { Selection::All };
        let (offsets, records) = self.feed.take_records(span)?;
        let ticket = Ticket::new(self.partition, (Lane::Backfill, selection), lease, offsets);
        let task = MapTask { ticket, records, promise: watermark, before, wall };
        self.unsettled.push_running(&task);
        self.pass_bare(debts);
        Some(task)
    }

    /// Passes on the ranges that need no worker. A debt that the feed has skipped has expired.
    fn pass_bare(&mut self, debts: &Debts) {
        while let Some(Settled { entry: Entry { offsets, fate, .. }, .. }) = self.feed.take_bare() {
            let fate = if fate == Fate::Read { Fate::Backfilled } else { Fate::Expired };
            for debt in debts.bounded_after(offsets.start).take_while(|debt| debt.from < offsets.end) {
                let owed = debt.from.max(offsets.start)..debt.to.min(offsets.end);
                self.unsettled.push_bare(Entry::bare(self.partition, owed, fate));
            }
        }
    }

    /// Settles the blocks at the head that are ready, until the batch has `room` bytes. Returns one that must be mapped
    /// again.
    pub fn settle(
        &mut self,
        plan: &Plan,
        cursor: &mut Cursor<R>,
        batch: &mut Batch,
        room: usize,
    ) -> Option<MapTask<R>> {
        self.pass_bare(&cursor.debts);
        while batch.bytes() < room {
            match self.unsettled.pop(plan.windows, cursor.debts.watermark)? {
                Ready::Bare(range) => cursor.debts.clear(range.entry, batch),
                Ready::Mapped(finished) => {
                    cursor.debts.clear(finished.mapped.entry(Fate::Backfilled), batch);
                    if let Some(times) = finished.mapped.times {
                        cursor.debts.watermark = cursor.debts.watermark.max(times.newest - plan.windows.lateness);
                    }
                    cursor.add_rows(*finished, None, batch);
                }
                Ready::Again(task) => return Some(task),
            }
        }
        None
    }
}

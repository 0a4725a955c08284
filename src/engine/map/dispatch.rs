//! Who gets the pool, and how much is fetched for them: protected input first, then the rest, then debts.

use super::alignment::Alignment;
use super::cursor::Cursor;
use super::input::InputPartition;
use super::{Action, MapStage, MapTask};
use crate::engine::driver::Steer;
use crate::model::block::{Lane, Record, Ticket, TopicPartition};
use crate::model::time::{Now, Seconds};

/// The most tasks that a worker is handed ahead: enough to ride out a late wake-up of the stage's thread.
const TASKS_AHEAD: usize = 4;

/// The most work that a worker is handed ahead, in task times. What it holds can no longer be shed.
const TIME_AHEAD: f64 = 2.5;

/// The kinds of work, in the order in which they get the pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Protected,
    Controlled,
    Debt,
}

/// The tasks that workers hold and their offsets, by class.
#[derive(Debug, Default)]
pub struct Running([(usize, u64); 3]);

impl Running {
    pub fn offsets(&self, class: Class) -> u64 {
        self.0[class as usize].1
    }

    pub fn is_empty(&self) -> bool {
        self.ahead_of(Class::Debt).0 == 0
    }

    pub fn finish(&mut self, class: Class, offsets: u64) {
        let held = &mut self.0[class as usize];
        *held = (held.0 - 1, held.1 - offsets);
    }

    /// What is in the way of a task of `class`. Debts are in nobody's way, or they would keep live input unfetched.
    fn ahead_of(&self, class: Class) -> (usize, u64) {
        let counted = if class == Class::Debt { &self.0[..] } else { &self.0[..Class::Debt as usize] };
        counted.iter().fold((0, 0), |sum, held| (sum.0 + held.0, sum.1 + held.1))
    }
}

/// When debts may be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Repaying {
    No,
    InSpareTime,
    /// One task at a time, spare or not. A backlog cannot expire, and all later windows that are owed anything wait
    /// for it, so under endless overload they would pile up for ever.
    Regardless,
}

/// The offsets that a task stands for when its cost is learnt. A wide compaction gap must not make records look free.
pub fn work<R: Record>(task: &MapTask<R>) -> u64 {
    let offsets = &task.ticket.offsets;
    offsets.end.abs_diff(offsets.start).min(4 * task.records.as_slice().len() as u64)
}

/// Whether a partition must wait for a slower one.
fn leads<R>(alignment: &Option<Alignment>, cursor: &Cursor<R>) -> bool {
    alignment.as_ref().is_some_and(|alignment| alignment.pauses(cursor.state.promise))
}

impl<R: Record> MapStage<R> {
    pub(super) fn class_of(&self, ticket: &Ticket) -> Class {
        match ticket.lane {
            Lane::Backfill => Class::Debt,
            Lane::Live if self.admission.is_protected(ticket.source) => Class::Protected,
            Lane::Live => Class::Controlled,
        }
    }

    /// Whether to take more records from a lane's client. Records that are not taken hold back its fetching.
    pub fn is_hungry(&self, lane: Lane) -> bool {
        let memory = self.job.plan.runtime.memory;
        if self.lookup.is_some() {
            return false;
        } else if lane == Lane::Backfill {
            let feeds = || self.sources.values().filter_map(|input| Some(&input.backfill.as_ref()?.feed));
            let bytes: usize = feeds().map(|feed| feed.bytes()).sum();
            return self.repaying != Repaying::No
                && feeds().any(|feed| feed.awaits_planned())
                && bytes < memory.backfill();
        }
        // A step's records are taken early, or the seeks that follow it would wait for the pool to run dry.
        // So are protected records, or they would wait behind all that was taken before.
        let is_awaited = |InputPartition { partition, feed, .. }: &InputPartition<R>| {
            feed.awaits_planned()
                || (self.admission.is_protected(*partition) && feed.awaits(self.admission.end(*partition)))
        };
        self.has_room(Class::Controlled)
            || (self.sources.values().any(is_awaited) && self.delayed_bytes() < memory.delayed() / 2)
    }

    fn delayed_bytes(&self) -> usize {
        self.sources.values().map(|input| input.feed.bytes()).sum()
    }

    fn has_room(&self, class: Class) -> bool {
        let runtime = &self.job.plan.runtime;
        let (tasks, offsets) = self.running.ahead_of(class);
        let short = self.admission.costs.time_for(offsets) < TIME_AHEAD * self.admission.task_time();
        (tasks <= runtime.workers || (tasks < TASKS_AHEAD * runtime.workers && short))
            && self.sources.values().map(InputPartition::mapping_bytes).sum::<usize>()
                < runtime.memory.mapping(runtime.workers)
            && self.batches.open.bytes() < self.batch_limit.bytes()
    }

    /// Gives the workers the oldest admitted blocks, and fills what room is left with the oldest debts.
    pub(super) fn hand_out(&mut self, now: Now) {
        while self.has_room(Class::Controlled)
            && let Some(partition) = self.next_live(now.steady)
            && self.hand(now, partition, Lane::Live)
        {
            if !self.admission.is_protected(partition) {
                self.unprotected_at = now.steady;
            }
        }
        while self.has_room_for_debt()
            && let Some(partition) = self.next_debtor()
            && self.hand(now, partition, Lane::Backfill)
        {}
    }

    fn has_room_for_debt(&self) -> bool {
        match self.repaying {
            Repaying::No => false,
            Repaying::InSpareTime => self.has_room(Class::Debt),
            Repaying::Regardless => self.running.offsets(Class::Debt) == 0,
        }
    }

    fn next_live(&self, now: Seconds) -> Option<TopicPartition> {
        // Unprotected input gets a block a slice at least. Its watermarks would stand still, and no window close.
        let starved = now - self.unprotected_at >= self.admission.slice_time();
        let rank = |InputPartition { partition, feed, .. }: &InputPartition<R>| {
            (
                self.admission.is_protected(*partition) == starved,
                self.admission.arrival_time(*partition, feed.next()),
                *partition,
            )
        };
        let ready =
            self.sources.values().filter(|it| it.feed.has_records() && !leads(&self.alignment, &it.cursor)).map(rank);
        ready.min_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1))).map(|(.., partition)| partition)
    }

    /// The partition whose debts hold back the oldest window, of those with records at hand.
    fn next_debtor(&self) -> Option<TopicPartition> {
        let rank = |InputPartition { partition, backfill, cursor, .. }: &InputPartition<R>| {
            let debt = backfill.as_ref().filter(|backfill| backfill.feed.has_records())?.next_debt(&cursor.debts)?;
            Some((debt.after.max(cursor.debts.watermark), *partition))
        };
        self.sources.values().filter_map(rank).min().map(|(_, partition)| partition)
    }

    fn hand(&mut self, now: Now, partition: TopicPartition, lane: Lane) -> bool {
        let span = self.admission.costs.task_size(self.admission.task_time());
        let task = self.sources.get_mut(&partition).and_then(|input| input.take_task(lane, self.lease, span, now.wall));
        task.map(|task| self.run(task)).is_some()
    }

    pub(super) fn run(&mut self, task: MapTask<R>) {
        let held = &mut self.running.0[self.class_of(&task.ticket) as usize];
        *held = (held.0 + 1, held.1 + work(&task));
        self.actions.push_back(Action::Map(task));
    }

    pub(super) fn steer(&mut self, now: Now) {
        let budget = self.job.plan.runtime.memory.delayed();
        let (crowded, share) = (self.delayed_bytes() > budget, budget / self.sources.len().max(1));
        for (&partition, InputPartition { feed, backfill, cursor, .. }) in &mut self.sources {
            // Protected input that is behind would fill the client's queue, and bury the runs of the rest.
            let protected = self.admission.is_protected(partition);
            let limit = if protected { share / 4 } else { share };
            let trimmed = if crowded { feed.trim(share) } else { None };
            let waits = leads(&self.alignment, cursor);
            let paused = if waits || (protected && feed.bytes() > limit) { feed.pause() } else { None };
            let steered = if waits { None } else { feed.steer(now.steady, self.admission.end(partition), limit) };
            self.actions
                .extend([trimmed, paused, steered].into_iter().flatten().map(|it| Action::Steer(Lane::Live, it)));

            let steered = match backfill.take_if(|_| cursor.debts.oldest().is_none()) {
                Some(_) => Some(Steer::Release(partition)),
                None if self.repaying == Repaying::No => None,
                None => backfill.as_mut().and_then(|backfill| backfill.feed.steer(now.steady, i64::MAX, usize::MAX)),
            };
            self.actions.extend(steered.map(|steer| Action::Steer(Lane::Backfill, steer)));
        }
    }
}

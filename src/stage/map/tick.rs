//! The map stage's turn: admit, hand out, settle, promise, seal, and steer the client, in that order.

use super::idle::FRESH;
use super::{Action, MapStage, MapTask, Reading};
use crate::admission::Position;
use crate::block::{Record, Source, Ticket};
use crate::event::Event;
use crate::grouping;
use crate::ledger::Entry;
use crate::time::{Millis, NEVER, Now, Seconds};

/// Admission looks at every source, so it runs at most this often, however many events there are.
const DECIDE_EVERY: Seconds = 0.002;

const REPORT_EVERY: Seconds = 0.1;

/// The most tasks that a worker is handed ahead: enough to ride out a late wake-up of the stage's thread.
const TASKS_AHEAD: usize = 4;

/// The most work that a worker is handed ahead, in task times. What it holds can no longer be shed.
const TIME_AHEAD: f64 = 2.5;

/// The offsets that a task stands for when its cost is learnt. A wide compaction gap must not make records look free.
pub(super) fn work<R: Record>(task: &MapTask<R>) -> u64 {
    let offsets = &task.ticket.offsets;
    offsets.end.abs_diff(offsets.start).min(4 * task.records.as_slice().len() as u64)
}

impl<R: Record> MapStage<R> {
    /// Acts on all that has been handled since the last tick.
    pub fn handle_tick(&mut self, now: Now) {
        if now.steady - self.decided_at >= DECIDE_EVERY {
            self.decided_at = now.steady;
            let positions: Vec<Position> = self.sources.values().map(|reading| reading.feed.position()).collect();
            self.admit(now, &positions);
            self.report(now, &positions);
            self.promise_for_idle(now);
        }
        self.settle(now);
        self.hand_out(now);
        self.seal(now);
        self.steer(now);
    }

    /// When to tick again if nothing else happens.
    pub fn next_deadline(&self) -> Option<Seconds> {
        let waiting = |(&source, reading): (&Source, &Reading<R>)| {
            reading.feed.next() < self.admission.end(source).min(reading.stop)
        };
        let decide = self.sources.iter().any(waiting).then_some(self.decided_at + 2.0 * DECIDE_EVERY);
        decide.into_iter().chain(self.seal_at()).reduce(f64::min)
    }

    /// Whether to take more records from the client. Records that are not taken hold back its fetching.
    pub fn is_hungry(&self) -> bool {
        // A step's records are taken early, or the seeks that follow it would wait for the pool to run dry.
        let planned = self.sources.values().any(|reading| reading.feed.awaits_planned());
        self.has_room() || (planned && self.delayed_bytes() < self.job.plan.runtime.memory.delayed() / 2)
    }

    fn delayed_bytes(&self) -> usize {
        self.sources.values().map(|reading| reading.feed.bytes()).sum()
    }

    fn has_room(&self) -> bool {
        let runtime = &self.job.plan.runtime;
        let (tasks, offsets) = self.running;
        let short = self.admission.costs.time_for(offsets) < TIME_AHEAD * self.admission.task_time();
        (tasks <= runtime.workers || (tasks < TASKS_AHEAD * runtime.workers && short))
            && self.sources.values().map(|reading| reading.cursor.bytes()).sum::<usize>() < runtime.memory.mapping()
            && self.batches.open.bytes() < runtime.memory.batch()
    }

    fn admit(&mut self, now: Now, positions: &[Position]) {
        let orders = self.admission.decide(now.steady, positions, self.running.1);
        for (reading, mut order) in self.sources.values_mut().zip(orders.into_iter().flatten()) {
            order.then_up_to = order.then_up_to.map(|offset| offset.min(reading.stop));
            reading.feed.follow(order);
        }
        for (&source, reading) in &mut self.sources {
            if let Some(offset) = self.admission.overdue_to(now.steady, source, self.running.1) {
                reading.feed.shed_to(offset);
            }
        }
    }

    fn report(&mut self, now: Now, positions: &[Position]) {
        if now.steady - self.reported_at < REPORT_EVERY {
            return;
        }
        self.reported_at = now.steady;
        let behind = |at: &Position| (self.admission.end(at.source) - at.next).max(0).unsigned_abs();
        let lag = Event::Lag {
            seconds: self.admission.lag(now.steady, positions),
            offsets: positions.iter().map(behind).sum(),
        };
        let costs = Event::Costs { seek: self.admission.costs.seek(), overhead: self.admission.costs.overhead() };
        self.actions.extend([lag, costs].map(Action::Report));
    }

    /// Gives the workers the oldest admitted blocks.
    fn hand_out(&mut self, now: Now) {
        let span = self.admission.costs.task_size(self.admission.task_time());
        while self.has_room() {
            let ready = self.sources.iter_mut().filter(|(_, reading)| reading.feed.has_records());
            let aged =
                ready.map(|(&source, reading)| (self.admission.birth(source, reading.feed.next()), source, reading));
            let Some((_, source, reading)) = aged.min_by(|a, b| a.0.total_cmp(&b.0)) else { return };
            let Some((offsets, records)) = reading.feed.take_records(span) else { return };
            let ticket = Ticket { source, lease: self.lease, offsets };
            let task = MapTask { ticket, records, promise: reading.cursor.state.promise, wall: now.wall };
            reading.cursor.push_running(&task);
            reading.pass_bare(source);
            self.run(task);
        }
    }

    fn run(&mut self, task: MapTask<R>) {
        self.running = (self.running.0 + 1, self.running.1 + work(&task));
        self.actions.push_back(Action::Map(task));
    }

    fn settle(&mut self, now: Now) {
        let mut again = Vec::new();
        for (&source, reading) in &mut self.sources {
            reading.pass_bare(source);
            again.extend(reading.cursor.settle(&self.job.plan, now.wall, &mut self.batches.open));
            if reading.cursor.settled_to() >= reading.stop {
                reading.cursor.give_up_gap(&mut self.batches.open);
            }
            if reading.cursor.has_entries() {
                self.batches.touch(now.steady);
            }
        }
        again.into_iter().for_each(|task| self.run(task));
    }

    fn promise_for_idle(&mut self, now: Now) {
        let Some(idle_after) = self.job.plan.idle_after.filter(|_| self.drain.is_none()) else { return };
        let working = self.is_working(now);
        let mut any_idle = false;
        for reading in self.sources.values_mut() {
            let settled_to = reading.cursor.settled_to();
            let idle = working
                && settled_to == reading.feed.next()
                && reading.feed.bytes() == 0
                && reading.quiet.is_idle(now.steady, idle_after.as_secs_f64(), settled_to);
            reading.cursor.state.idle = idle;
            any_idle |= idle;
        }
        if !any_idle {
            return self.idle_clock.stop();
        }
        let (read_at, peers) = &self.peers;
        let state = |source| match self.sources.get(&source) {
            Some(reading) => Some(&reading.cursor.state),
            None => peers.get(&source).filter(|_| now.steady - read_at <= FRESH),
        };
        let promise = self.idle_clock.promise(now.steady, Source::all(&self.partitions).map(state));
        for Reading { cursor, .. } in self.sources.values_mut().filter(|reading| reading.cursor.state.idle) {
            cursor.give_up_gap(&mut self.batches.open);
            cursor.state.promise = cursor.state.promise.max(promise);
        }
    }

    /// The end of the last window that this instance's sources let close.
    fn closes(&self) -> Millis {
        self.job.plan.windows.pane(self.least_promise().unwrap_or(NEVER))
    }

    fn seal_at(&self) -> Option<Seconds> {
        let due_at = self.batches.due_at(self.closes()).filter(|_| !self.sources.is_empty())?;
        let full = self.batches.open.bytes() >= self.job.plan.runtime.memory.batch() / 2;
        Some(if full { f64::NEG_INFINITY } else { due_at })
    }

    fn seal(&mut self, now: Now) {
        if self.seal_at().is_some_and(|due_at| due_at <= now.steady) {
            let closes = self.closes();
            let batch = &mut self.batches.open;
            self.sources.values_mut().for_each(|reading| reading.cursor.seal(batch));
            batch.partitions.clone_from(&self.partitions);
            let grouped = grouping::imbalance(&batch.loads()).map(|imbalance| Event::Grouped { imbalance });
            self.actions.extend(grouped.map(Action::Report));
            self.actions.extend(self.batches.seal(now.steady, closes).into_iter().map(Action::Reduce));
        }
        self.actions.extend(self.batches.take_reduced(now.steady).map(Action::Commit));
    }

    fn steer(&mut self, now: Now) {
        let budget = self.job.plan.runtime.memory.delayed();
        let (crowded, share) = (self.delayed_bytes() > budget, budget / self.sources.len().max(1));
        for (&source, Reading { feed, .. }) in &mut self.sources {
            let trimmed = if crowded { feed.trim(share) } else { None };
            let steered = feed.steer(now.steady, self.admission.end(source), share);
            self.actions.extend(trimmed.into_iter().chain(steered).map(Action::Steer));
        }
    }
}

impl<R: Record> Reading<R> {
    /// Passes the ranges that need no worker from the feed to the cursor.
    fn pass_bare(&mut self, source: Source) {
        while let Some((offsets, fate)) = self.feed.take_bare() {
            self.cursor.push_bare(Entry::bare(source, offsets, fate));
        }
    }
}

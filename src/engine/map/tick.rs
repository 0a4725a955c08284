//! The map stage's turn: admit, settle, hand out, seal, and steer the fetchers, in that order.

use super::diagnose::standings;
use super::input::InputPartition;
use super::scheduler::{Class, Load, Ready, Repayment};
use super::watermark::overdue_stop;
use super::{Action, MapStage, MapTask};
use crate::control::admission::Position;
use crate::engine::event::{Event, PartitionOffsets};
use crate::model::block::{Lane, Offset, Piece, Selection, Ticket, TopicPartition};
use crate::model::time::{Millis, NEVER, Now, Seconds};

/// A block of a debt is as long as this many live ones. Nothing in it is urgent, and each block has a cost of its own.
const DEBT_TASKS: Offset = 3;

impl<R: Piece> MapStage<R> {
    /// Acts on all that has been handled since the last tick.
    pub fn handle_tick(&mut self, now: Now) {
        if self.pace.take_decision(now.steady) {
            self.decide(now);
        }
        self.settle(now);
        if !self.lookup.is_waiting() {
            self.hand_out(now);
        }
        self.seal(now);
        self.steer(now);
    }

    /// When to tick again if nothing else happens.
    pub fn next_deadline(&self) -> Option<Seconds> {
        let has_work = |input: &InputPartition<R>| input.has_work(self.admission.end(input.partition));
        let decide = (!self.lookup.is_waiting() && self.inputs.iter().any(has_work)).then(|| self.pace.next_decision());
        decide.into_iter().chain(self.seal_at()).reduce(f64::min)
    }

    /// Whether to take more records from a lane's fetcher. Records that are not taken hold back its fetching.
    pub fn is_hungry(&self, lane: Lane) -> bool {
        let memory = self.job.plan.runtime.memory;
        if self.lookup.is_waiting() {
            return false;
        } else if lane == Lane::Backfill {
            return self.scheduler.is_repaying() && self.inputs.awaits_backfill(memory.backfill());
        }
        // A step's records are taken early, or the seeks that follow it would wait for the workers to run dry.
        // So are protected records, or they would wait behind all that was taken before.
        let is_awaited = |InputPartition { partition, feed, .. }: &InputPartition<R>| {
            feed.awaits_planned()
                || (self.admission.is_protected(*partition) && feed.awaits(self.admission.end(*partition)))
        };
        self.scheduler.has_room_for_live(&self.load())
            || (self.inputs.iter().any(is_awaited) && self.inputs.delayed_bytes() < memory.delayed() / 2)
    }

    /// All that looks at every partition, and so is not done on every tick.
    fn decide(&mut self, now: Now) {
        let positions: Vec<Position> =
            self.inputs.iter().map(|input| input.feed.position(&self.admission.costs)).collect();
        if self.lookup.is_waiting() {
            self.lookup.handle_tick(now.steady);
        } else {
            self.admit(now, &positions);
            self.plan_backfill(now, &positions);
        }
        self.set_pace(now, &positions);
        self.backpressure.handle_tick(now.steady, self.batches.open.bytes());
        if self.pace.take_report(now.steady) {
            self.report(now, &positions);
        }
        self.advance_idle_watermarks(now);
        self.align_watermarks(now);
    }

    fn admit(&mut self, now: Now, positions: &[Position]) {
        let scans = self.admission.costs.as_reads(self.scheduler.running(Class::Scan));
        let running = self.scheduler.running(Class::Controlled) + scans;
        let (orders, notice) = self.admission.admit(now.steady, positions, running);
        self.actions.extend(notice.map(Event::of_admission).map(Action::Report));
        let mut in_hand = self.in_hand(&orders);
        orders.into_iter().for_each(|(partition, order)| self.follow(now.steady, partition, order, &mut in_hand));
        self.shed_overdue(now, positions, running, &mut in_hand);
    }

    fn plan_backfill(&mut self, now: Now, positions: &[Position]) {
        let (plan, drains) = (&self.job.plan, self.assignment.drains());
        // A run that drains repays every debt, however old.
        let expiry = if drains { 0 } else { now.wall - plan.overload.max_debt };
        self.inputs.iter_mut().for_each(|input| input.plan_backfill(plan, now.wall, expiry, &mut self.batches.open));
        let debts = self.inputs.iter().filter_map(|input| input.cursor.debts.oldest_and_newest());
        let (keeps_up, slice_time) = (self.admission.keeps_up(now.steady, positions), self.admission.slice_time());
        self.scheduler.repayment = if drains {
            Repayment::InSpareTime
        } else {
            Repayment::choose(now.wall, keeps_up, slice_time, expiry, debts)
        };
    }

    fn set_pace(&mut self, now: Now, positions: &[Position]) {
        let running = self.scheduler.running(Class::Protected) + self.scheduler.running(Class::Controlled);
        if self.admission.is_pressed(positions, running) {
            self.pace.handle_pressure(now.steady);
        }
        let is_owed = self.inputs.iter().any(|input| input.cursor.debts.offsets() > 0);
        self.batches.interval = self.pace.commit_interval(now.steady, is_owed && self.scheduler.is_repaying());
    }

    fn report(&mut self, now: Now, positions: &[Position]) {
        let offsets = |(input, at): (&InputPartition<R>, &Position)| PartitionOffsets {
            source: input.partition,
            offered: self.admission.take_growth(input.partition),
            waiting: self.admission.waiting(at),
            owed: input.cursor.debts.offsets(),
        };
        let partitions: Vec<PartitionOffsets> = self.inputs.iter().zip(positions).map(offsets).collect();
        let (admission, sum) = (&self.admission, |of: fn(&PartitionOffsets) -> u64| partitions.iter().map(of).sum());
        let protected = positions.iter().filter(|at| admission.is_protected(at.source));
        let oldest_debts = self.inputs.iter().filter_map(|input| input.cursor.debts.oldest());
        let owed_since = oldest_debts.map(|debt| debt.since).fold(now.wall, Millis::min);
        let events = [
            Event::Lag { seconds: admission.lag(now.steady, positions), offsets: sum(|it| it.waiting) },
            Event::Costs { seek: admission.costs.seek(), overhead: admission.costs.overhead() },
            Event::ProtectedLag { seconds: admission.lag(now.steady, protected) },
            Event::Debt { offsets: sum(|it| it.owed), seconds: (now.wall - owed_since) as f64 / 1e3 },
            Event::Sources(partitions),
        ];
        self.actions.extend(events.map(Action::Report));
    }

    fn advance_idle_watermarks(&mut self, now: Now) {
        let is_working = self.is_working(now);
        let Some(clock) = &mut self.idle_clock else { return };
        self.inputs.iter_mut().for_each(|input| input.judge_idle(now.steady, clock, is_working));
        let watermark = |partition| match self.inputs.get(partition) {
            Some(input) => Some(input.cursor.watermark),
            None => self.assignment.peers().fresh_watermark(now.steady, partition),
        };
        if clock.watches_front() {
            clock.handle_watermarks(self.assignment.all().filter_map(watermark));
        }
        if !self.inputs.iter().any(|input| input.cursor.watermark.is_idle) {
            return clock.stop();
        }
        let is_quiet = self.assignment.all().all(|partition| watermark(partition).is_some_and(|it| it.is_idle));
        let time = clock.time(now.steady, self.assignment.all().map(watermark));
        let time = overdue_stop(&self.job, now.wall).filter(|_| is_quiet).map_or(time, |last| last.max(time));
        self.inputs.iter_mut().for_each(|input| input.advance_idle(time, &mut self.batches.open));
    }

    fn align_watermarks(&mut self, now: Now) {
        let Some(alignment) = &mut self.alignment else { return };
        alignment.update(now.steady, standings(&self.assignment, &self.inputs).map(|it| (it.time(), it.waiting)));
    }

    /// Moves the blocks that workers have finished into the open batch, in offset order.
    fn settle(&mut self, now: Now) {
        let (mut again, room) = (Vec::new(), self.batches.limit().bytes());
        for input in self.inputs.iter_mut() {
            again.extend(input.settle(&self.job, now, &mut self.batches.open, room).into_iter().flatten());
            if input.cursor.has_entries() {
                self.batches.touch(now.steady);
            }
        }
        again.into_iter().for_each(|task| self.start(task));
    }

    /// Gives the workers the oldest admitted blocks, and fills what room is left with the oldest debts.
    fn hand_out(&mut self, now: Now) {
        let most = self.batches.limit().block_offsets(self.backpressure.block_bytes());
        let span = self.admission.costs.task_size(self.admission.task_time()).min(most);
        let scan_span = self.admission.costs.scan_size(self.admission.task_time());
        while self.scheduler.has_room_for_live(&self.load())
            && let Some(partition) = self.next_live(now.steady)
            && let span =
                if self.inputs.get(partition).is_some_and(|it| it.feed.is_scanning()) { scan_span } else { span }
            && let Some(task) = self.inputs.take_task(partition, Lane::Live, span, now.wall)
        {
            self.scheduler.handle_turn(now.steady, self.class_of(&task.ticket));
            self.start(task);
        }
        while self.scheduler.is_repaying()
            && self.scheduler.has_room_for_debt(&self.load())
            && let Some(partition) = self.inputs.next_debtor()
            && let Some(task) =
                self.inputs.take_task(partition, Lane::Backfill, (DEBT_TASKS * span).min(most), now.wall)
        {
            self.start(task);
        }
    }

    fn next_live(&self, now: Seconds) -> Option<TopicPartition> {
        let ready = self.inputs.iter().filter(|input| input.feed.has_records() && !input.is_ahead(&self.alignment));
        let describe = |&InputPartition { partition, ref feed, .. }: &InputPartition<R>| Ready {
            partition,
            is_protected: self.admission.is_protected(partition),
            arrived_at: self.admission.arrival_time(partition, feed.next()),
        };
        self.scheduler.next_live(now, self.admission.slice_time(), ready.map(describe))
    }

    fn load(&self) -> Load<'_> {
        Load {
            costs: &self.admission.costs,
            task_time: self.admission.task_time(),
            mapping_bytes: self.inputs.iter().map(InputPartition::mapping_bytes).sum(),
            is_output_full: self.batches.is_full() || self.backpressure.is_full(self.batches.open.bytes()),
        }
    }

    pub(super) fn class_of(&self, ticket: &Ticket) -> Class {
        match ticket.lane {
            Lane::Backfill => Class::Debt,
            Lane::Live if ticket.selection() == Selection::Kept => Class::Scan,
            Lane::Live if self.admission.is_protected(ticket.source) => Class::Protected,
            Lane::Live => Class::Controlled,
        }
    }

    /// Sends a block to the workers.
    pub(super) fn start(&mut self, task: MapTask<R>) {
        self.scheduler.handle_started(self.class_of(&task.ticket), task.work());
        self.actions.push_back(Action::Map(task));
    }

    /// The end of the last window that this instance's watermarks let close.
    fn closes(&self) -> Millis {
        self.job.plan.windows.pane(self.inputs.least_watermark().unwrap_or(NEVER))
    }

    fn seal_at(&self) -> Option<Seconds> {
        self.batches.due_at(self.closes()).filter(|_| self.inputs.len() > 0)
    }

    /// Ends the open batch if it is due, and sends a sealed one to be committed once its reducers are done.
    fn seal(&mut self, now: Now) {
        let is_due = self.seal_at().is_some_and(|due_at| due_at <= now.steady);
        // A full batch is routed while it waits for the committer, which would stand idle meanwhile otherwise.
        if is_due || (self.batches.is_full() && self.scheduler.is_empty()) {
            self.batches.route_copies();
        }
        if is_due {
            self.inputs.iter_mut().for_each(|input| input.cursor.seal(&mut self.batches.open));
            let scanned = self.job.pipeline.keep.as_ref().and_then(|_| self.batches.open.scan_finding());
            self.batches.open.findings.extend(scanned);
            let newest = self.inputs.iter().filter_map(|input| input.cursor.watermark.newest(self.job.plan.windows));
            self.batches.open.reach = self.batches.open.reach.max(newest.max());
            self.batches.open.messages.extend(self.announcement.clone());
            self.batches.open.partition_counts = self.assignment.counts().to_vec();
            self.actions.extend(self.batches.imbalance().map(|imbalance| Action::Report(Event::Grouped { imbalance })));
            self.actions.extend(self.batches.seal(now.steady, self.closes()).into_iter().map(Action::Reduce));
        }
        if let Some(batch) = self.batches.take_reduced(now.steady) {
            self.backpressure.handle_sending(batch.bytes());
            self.actions.push_back(Action::Commit(batch));
        }
    }

    /// Tells the fetchers where to seek, and what to pause.
    fn steer(&mut self, now: Now) {
        let budget = self.job.plan.runtime.memory.delayed();
        let (is_crowded, share) = (self.inputs.delayed_bytes() > budget, budget / self.inputs.len().max(1));
        // The backfill lane takes records up to its budget, and gets more only from a fetcher that is overfull.
        let for_debts = self.job.plan.runtime.memory.backfill();
        let (is_glutted, debt_share) =
            (self.inputs.backfill_bytes() > 2 * for_debts, for_debts / self.inputs.len().max(1));
        for input in self.inputs.iter_mut() {
            let (is_ahead, partition) = (input.is_ahead(&self.alignment), input.partition);
            // Protected input that is behind would fill the fetcher's queue, and bury the samples of the rest.
            let is_protected = self.admission.is_protected(partition);
            let (feed, limit) = (&mut input.feed, if is_protected { share / 4 } else { share });
            let trimmed = if is_crowded { feed.trim(share) } else { None };
            let paused = if is_ahead || (is_protected && feed.bytes() > limit) { feed.pause() } else { None };
            let sought = if is_ahead { None } else { feed.steer(now.steady, self.admission.end(partition), limit) };
            let live = [trimmed, paused, sought].into_iter().flatten();
            self.actions.extend(live.map(|steer| Action::Steer(Lane::Live, steer)));
            let backfill = input.steer_backfill(now.steady, self.scheduler.is_repaying(), is_glutted, debt_share);
            self.actions.extend(backfill.map(|steer| Action::Steer(Lane::Backfill, steer)));
        }
    }
}

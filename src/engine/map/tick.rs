//! The map stage's turn: admit, hand out, settle, watermark, seal, and steer the client, in that order.

use super::debts::Debts;
use super::dispatch::{Class, Repaying};
use super::input::InputPartition;
use super::{Action, MapStage};
use crate::control::admission::Position;
use crate::control::grouping;
use crate::engine::event::{Event, PartitionOffsets};
use crate::engine::repartition::Spreader;
use crate::model::block::{Record, TopicPartition};
use crate::model::time::{Millis, NEVER, Now, Seconds};

/// Admission looks at every partition, so it runs at most this often, however many events there are.
const DECIDE_EVERY: Seconds = 0.002;

/// Repayment begins once nothing has been shed for this many slices.
const CALM_SLICES: f64 = 2.0;

const REPORT_EVERY: Seconds = 0.1;

impl<R: Record> MapStage<R> {
    /// Acts on all that has been handled since the last tick.
    pub fn handle_tick(&mut self, now: Now) {
        if now.steady - self.decided_at >= DECIDE_EVERY {
            self.decided_at = now.steady;
            let positions: Vec<Position> = self.sources.values().map(|input| input.feed.position()).collect();
            if let Some(lookup) = &mut self.lookup {
                lookup.since.get_or_insert(now.steady);
            } else {
                self.admit(now, &positions);
                self.plan_backfill(now, &positions);
            }
            self.set_pace(now, &positions);
            self.report(now, &positions);
            self.advance_idle(now);
            self.limit_lead(now);
        }
        self.settle(now);
        if self.lookup.is_none() {
            self.hand_out(now);
        }
        self.seal(now);
        self.steer(now);
    }

    /// When to tick again if nothing else happens.
    pub fn next_deadline(&self) -> Option<Seconds> {
        let waiting = |(&partition, input): (&TopicPartition, &InputPartition<R>)| {
            input.feed.next() < self.admission.end(partition).min(input.stop) || input.cursor.debts.offsets() > 0
        };
        let decide =
            (self.lookup.is_none() && self.sources.iter().any(waiting)).then_some(self.decided_at + 2.0 * DECIDE_EVERY);
        decide.into_iter().chain(self.seal_at()).reduce(f64::min)
    }

    fn admit(&mut self, now: Now, positions: &[Position]) {
        let running = self.running.offsets(Class::Controlled);
        let (orders, notice) = self.admission.admit(now.steady, positions, running);
        self.actions.extend(notice.map(Event::of_admission).map(Action::Report));
        for (partition, order) in orders {
            self.sources.get_mut(&partition).expect("an order is for a position").follow(order);
        }
        for (input, at) in self.sources.values_mut().zip(positions) {
            if let Some(offset) = self.admission.overdue_to(now.steady, at, running) {
                input.feed.shed_to(offset);
            }
        }
    }

    fn plan_backfill(&mut self, now: Now, positions: &[Position]) {
        // A run that drains repays every debt, however old.
        let shed_since = if self.drain.is_some() { 0 } else { now.wall - self.job.plan.overload.max_debt };
        for input in self.sources.values_mut() {
            input.plan_backfill(&self.job.plan, now.wall, shed_since, &mut self.batches.open);
        }
        let debts = || self.sources.values().map(|input| &input.cursor.debts);
        // Shedding can itself bring the lag down for a moment, which is no spare time.
        let calm_since = now.wall - (CALM_SLICES * self.admission.slice_time() * 1e3) as Millis;
        let is_calm = !debts().filter_map(Debts::newest).any(|debt| (calm_since..=now.wall).contains(&debt.since));
        self.repaying = if self.drain.is_some() || (is_calm && self.admission.keeps_up(now.steady, positions)) {
            Repaying::InSpareTime
        } else if debts().filter_map(Debts::oldest).any(|debt| debt.backlog && debt.since < shed_since) {
            Repaying::Regardless
        } else {
            Repaying::No
        };
    }

    fn set_pace(&mut self, now: Now, positions: &[Position]) {
        let running = self.running.offsets(Class::Protected) + self.running.offsets(Class::Controlled);
        let is_owed = self.sources.values().any(|input| input.cursor.debts.offsets() > 0);
        if is_owed || self.admission.is_pressed(positions, running) {
            self.pace.handle_pressure(now.steady);
        }
        self.batches.interval = self.pace.commit_interval(now.steady);
    }

    fn report(&mut self, now: Now, positions: &[Position]) {
        if now.steady - self.reported_at < REPORT_EVERY {
            return;
        }
        self.reported_at = now.steady;
        let standing = |at: &Position| PartitionOffsets {
            source: at.source,
            offered: self.admission.take_growth(at.source),
            waiting: self.admission.waiting(at),
            owed: self.sources[&at.source].cursor.debts.offsets(),
        };
        let sources: Vec<PartitionOffsets> = positions.iter().map(standing).collect();
        let lag = Event::Lag {
            seconds: self.admission.lag(now.steady, positions),
            offsets: sources.iter().map(|it| it.waiting).sum(),
        };
        let costs = Event::Costs { seek: self.admission.costs.seek(), overhead: self.admission.costs.overhead() };
        let protected = positions.iter().filter(|at| self.admission.is_protected(at.source));
        let protected = Event::ProtectedLag { seconds: self.admission.lag(now.steady, protected) };
        let debts = || self.sources.values().map(|input| &input.cursor.debts);
        let since = debts().filter_map(|debts| Some(debts.oldest()?.since)).fold(now.wall, Millis::min);
        let debt =
            Event::Debt { offsets: sources.iter().map(|it| it.owed).sum(), seconds: (now.wall - since) as f64 / 1e3 };
        self.actions.extend([lag, costs, protected, debt, Event::Sources(sources)].map(Action::Report));
    }

    fn settle(&mut self, now: Now) {
        let mut again = Vec::new();
        for input in self.sources.values_mut() {
            again.extend(input.settle(&self.job.plan, now.wall, &mut self.batches.open).into_iter().flatten());
            if input.cursor.has_entries() {
                self.batches.touch(now.steady);
            }
        }
        again.into_iter().for_each(|task| self.run(task));
    }

    fn advance_idle(&mut self, now: Now) {
        let Some(idle_after) = self.job.plan.idle_after.filter(|_| self.drain.is_none()) else { return };
        let working = self.is_working(now);
        let mut any_idle = false;
        for input in self.sources.values_mut() {
            let settled_to = input.cursor.settled_to();
            let idle = working
                && settled_to == input.feed.next()
                && input.feed.bytes() == 0
                && input.quiet.is_idle(now.steady, idle_after.as_secs_f64(), settled_to);
            input.cursor.state.idle = idle;
            any_idle |= idle;
        }
        if !any_idle {
            return self.idle_clock.stop();
        }
        let state = |partition| match self.sources.get(&partition) {
            Some(input) => Some(&input.cursor.state),
            None => self.peers.fresh(now.steady, partition),
        };
        let watermark = self.idle_clock.watermark(
            now.steady,
            self.job.plan.windows,
            TopicPartition::all(&self.partitions).map(state),
        );
        for InputPartition { cursor, .. } in self.sources.values_mut().filter(|input| input.cursor.state.idle) {
            cursor.give_up_gap(&mut self.batches.open);
            cursor.state.promise = cursor.state.promise.max(watermark);
        }
    }

    fn limit_lead(&mut self, now: Now) {
        let Some(alignment) = &mut self.alignment else { return };
        let standing = |partition| {
            let own = self.sources.get(&partition).map(|it| (it.cursor.settled_to(), it.cursor.state.promise));
            let peer = || self.peers.sources.get(&partition).map(|(offset, state)| (*offset, state.promise));
            let (offset, watermark) = own.or_else(peer).unwrap_or((0, NEVER));
            let end = self.drain.as_ref().map(|drain| drain.end(partition)).or(self.ends.get(&partition).copied());
            (watermark, end.unwrap_or(0) - offset)
        };
        alignment.update(now.steady, TopicPartition::all(&self.partitions).map(standing));
    }

    /// The end of the last window that this instance's partitions let close.
    fn closes(&self) -> Millis {
        self.job.plan.windows.pane(self.least_watermark().unwrap_or(NEVER))
    }

    fn seal_at(&self) -> Option<Seconds> {
        let due_at = self.batches.due_at(self.closes()).filter(|_| !self.sources.is_empty())?;
        let full = self.batches.open.bytes() >= self.batch_limit.bytes() / 2;
        Some(if full { f64::NEG_INFINITY } else { due_at })
    }

    fn seal(&mut self, now: Now) {
        let is_due = self.seal_at().is_some_and(|due_at| due_at <= now.steady);
        // A full batch is routed while it waits for the committer, which would stand idle meanwhile otherwise.
        let is_full = self.batches.open.bytes() >= self.batch_limit.bytes() && self.running.is_empty();
        if let Some(spreader) = self.spreader.as_mut().filter(|_| is_due || is_full) {
            self.batches.open.route(spreader);
        }
        if is_due {
            let closes = self.closes();
            let batch = &mut self.batches.open;
            self.sources.values_mut().for_each(|input| input.cursor.seal(batch));
            batch.partitions.clone_from(&self.partitions);
            let imbalance = self.spreader.as_ref().map_or(grouping::imbalance(&batch.loads()), Spreader::imbalance);
            self.actions.extend(imbalance.map(|imbalance| Action::Report(Event::Grouped { imbalance })));
            self.actions.extend(self.batches.seal(now.steady, closes).into_iter().map(Action::Reduce));
        }
        self.actions.extend(self.batches.take_reduced(now.steady).map(Action::Commit));
    }
}

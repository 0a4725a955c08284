//! Admission control: which offsets are read now, which wait in Kafka, and which are shed.
//!
//! It plans on offsets that are not fetched yet, so what it sheds is never transferred. It ages them by samples
//! of each log's end, and never by a record's timestamp, which only the producer's clock vouches for.

mod arrivals;
mod controller;
mod costs;
mod deadline;
mod jobs;
mod order;
mod overload;
mod paper;
mod pid;
mod scan_cost;
mod shadow;

use std::collections::BTreeMap;

use crate::model::block::{Offset, TopicPartition};
use crate::model::time::Seconds;
use arrivals::ArrivalTimes;
use controller::{Controller, InHand};
pub use costs::Costs;
use deadline::Deadline;
use order::Waiting;
pub use order::{Order, Route, Sample, Step};
pub use overload::{Control, Overload};
use shadow::Shadow;

/// A backlog is read in order if that takes no more than this share of the target. What arrives meanwhile waits.
const BACKLOG_FITS: f64 = 0.5;

/// The end of a backlog is always read, to tell which windows the rest can touch. One record could be a straggler.
const BACKLOG_TAIL: Offset = 16;

/// How far a partition has got.
#[derive(Clone, Copy, Debug)]
pub struct Position {
    pub source: TopicPartition,
    /// The first offset that is neither handed to a worker nor shed.
    pub next: Offset,
    /// The end of its steps.
    pub planned_to: Offset,
    /// How many offsets its steps still read.
    pub planned_reads: u64,
}

/// A partition that gets no new order goes on with its last.
pub type Orders = Vec<(TopicPartition, Order)>;

/// A decision that the ledger will not show, and that an operator should hear of.
#[derive(Clone, Copy, Debug)]
pub enum Notice {
    /// A backlog that was found at assignment does not fit the target.
    BacklogDeferred { offsets: u64 },
    /// What the controller would have shed, were it not in shadow.
    ShadowShed { offsets: u64 },
}

#[derive(Debug)]
struct Log {
    arrivals: ArrivalTimes,
    /// Where it ended at assignment. What lay waiting then is no overload, and no controller sees it.
    backlog_end: Offset,
    /// Where it ended when its growth was last taken.
    reported_end: Offset,
}

#[derive(Debug)]
pub struct Admission {
    controller: Option<Controller>,
    /// The target, if the controller is one that sheds.
    target: Option<Seconds>,
    shadow: Option<Shadow>,
    protect: Vec<usize>,
    pub costs: Costs,
    logs: BTreeMap<TopicPartition, Log>,
}

impl Admission {
    /// A run that `drains` has no control, whatever `overload` says.
    pub(crate) fn with_costs(overload: &Overload, costs: Costs, drains: bool, seed: u64) -> Self {
        let target = overload.deadline().filter(|_| !drains).map(|target| target.as_secs_f64());
        Self {
            controller: Controller::new(overload, seed).filter(|_| !drains),
            target,
            shadow: overload.shadow.then(Shadow::default),
            protect: target.map_or(Vec::new(), |_| overload.protect.clone()),
            costs,
            logs: BTreeMap::new(),
        }
    }

    /// From now on, it leaves time to scan what it sheds.
    pub(crate) fn expect_scans(&mut self) {
        if let Some(Controller::Deadline(deadline, _)) = &mut self.controller {
            deadline.scans = true;
        }
    }

    /// As [`Deadline::scan_until`], for so many offsets from one on.
    pub(crate) fn scan_until(
        &mut self,
        now: Seconds,
        (partition, from): (TopicPartition, Offset),
        offsets: u64,
        in_hand: [u64; 2],
    ) -> Option<Seconds> {
        let (deadline, arrived) = (Deadline::new(self.target?), self.arrival_time(partition, from));
        let until = deadline.scan_until(now, &self.costs, arrived, offsets, in_hand);
        if until.is_none() {
            self.costs.handle_scan_refused();
        }
        until
    }

    /// Takes on a partition whose log ends at `end`, unless it is known.
    pub fn add(&mut self, now: Seconds, partition: TopicPartition, end: Offset) {
        let backlog_end = if self.target.is_some() { end } else { 0 };
        self.logs.entry(partition).or_insert_with(|| Log {
            arrivals: ArrivalTimes::new(now, end),
            backlog_end,
            reported_end: end,
        });
    }

    /// Makes all that a partition now holds a backlog, and returns its end.
    pub(crate) fn start_backlog(&mut self, partition: TopicPartition) -> Offset {
        let log = self.logs.get_mut(&partition).expect("a partition that is read has a log");
        log.backlog_end = if self.target.is_some() { log.arrivals.end() } else { 0 };
        log.backlog_end
    }

    pub fn remove(&mut self, partition: TopicPartition) {
        self.logs.remove(&partition);
        self.shadow.iter_mut().for_each(|shadow| shadow.remove(partition));
    }

    /// A request sent at `asked_at` found the log of `partition` to end at `end`.
    pub fn handle_end(&mut self, asked_at: Seconds, partition: TopicPartition, end: Offset) {
        if let Some(log) = self.logs.get_mut(&partition) {
            log.arrivals.observe(asked_at, end);
        }
    }

    /// As [`ArrivalTimes::vouch`], for every log.
    pub(crate) fn handle_silence(&mut self, until: impl Fn(Seconds) -> Seconds) {
        self.logs.values_mut().for_each(|log| log.arrivals.vouch(&until));
    }

    pub fn handle_committed(&mut self, partition: TopicPartition, offset: Offset) {
        if let Some(log) = self.logs.get_mut(&partition) {
            log.arrivals.forget_before(offset);
        }
    }

    /// The latest known end of a partition's log.
    pub fn end(&self, partition: TopicPartition) -> Offset {
        self.logs[&partition].arrivals.end()
    }

    /// The offsets from a position to the end of its log.
    pub fn waiting(&self, at: &Position) -> u64 {
        (self.end(at.source) - at.next).max(0).unsigned_abs()
    }

    /// How much a partition's log has grown since the last call.
    pub fn take_growth(&mut self, partition: TopicPartition) -> u64 {
        let log = self.logs.get_mut(&partition).expect("a partition that is read has a log");
        std::mem::replace(&mut log.reported_end, log.arrivals.end()).abs_diff(log.reported_end)
    }

    pub fn backlog_end(&self, partition: TopicPartition) -> Offset {
        self.logs[&partition].backlog_end
    }

    pub(crate) fn arrival_time(&self, partition: TopicPartition, offset: Offset) -> Seconds {
        self.logs[&partition].arrivals.of(offset)
    }

    /// Whether the partition is read whole and first, while others may be shed.
    pub fn is_protected(&self, partition: TopicPartition) -> bool {
        self.protect.contains(&partition.topic)
    }

    /// The age of the oldest offset that is waiting.
    pub fn lag<'a>(&self, now: Seconds, positions: impl IntoIterator<Item = &'a Position>) -> Seconds {
        let waiting = positions.into_iter().filter(|at| at.next < self.end(at.source));
        waiting.map(|at| now - self.arrival_time(at.source, at.next)).fold(0.0, f64::max)
    }

    /// Whether live input is keeping up, so that time which it leaves unused is really spare.
    pub fn keeps_up(&self, now: Seconds, positions: &[Position]) -> bool {
        // A trickle may look old because the ends are polled seldom, or wait in a fetch that is gathering.
        let is_trickle =
            self.costs.time_for(positions.iter().map(|at| self.waiting(at)).sum()) < self.slice_time() / 2.0;
        is_trickle
            || self.lag(now, positions) < self.slice_time() + self.controller.as_ref().map_or(0.0, Controller::interval)
    }

    /// Whether work is piling up. `running` is the offsets that workers hold.
    pub fn is_pressed(&self, positions: &[Position], running: u64) -> bool {
        let waiting: u64 = positions.iter().map(|at| self.waiting(at)).sum();
        self.costs.time_for(waiting + running) > self.slice_time() / 2.0
    }

    /// How long one map task should take.
    pub fn task_time(&self) -> Seconds {
        self.slice_time() / 10.0
    }

    pub fn slice_time(&self) -> Seconds {
        self.target.map_or(0.1, |target| Deadline::new(target).slice_time(&self.costs))
    }

    /// Where to shed a partition up to, because its offsets before that would miss the target even if mapped next.
    pub fn overdue_to(&self, now: Seconds, at: &Position, running: u64) -> Option<Offset> {
        let Some(Controller::Deadline(deadline, _)) = &self.controller else { return None };
        let log = &self.logs[&at.source];
        (self.shadow.is_none() && !self.is_protected(at.source) && at.next >= log.backlog_end)
            .then(|| deadline.overdue_to(now, &self.costs, running, &log.arrivals))
    }

    /// Decides what to read and shed next. `running` is the live offsets that workers hold, protected ones aside.
    pub(crate) fn admit(&mut self, now: Seconds, positions: &[Position], running: u64) -> (Orders, Option<Notice>) {
        let (protected, others): (Vec<&Position>, Vec<_>) =
            positions.iter().partition(|at| self.is_protected(at.source));
        self.costs.handle_tick(now, self.slice_time(), self.lag(now, others.iter().copied()));
        let read_all = |at: &Position| (at.source, Order::read_up_to(Offset::MAX));
        let Some(controller) = &mut self.controller else {
            return (positions.iter().map(read_all).collect(), None);
        };
        let queue = |at: &Position| {
            let log = &self.logs[&at.source];
            Waiting { arrivals: &log.arrivals, from: at.planned_to.max(log.backlog_end) }
        };
        if let Some(shadow) = &mut self.shadow {
            let partitions: Vec<_> = others.iter().map(|at| (at.source, queue(at))).collect();
            let offsets = shadow.step(now, &self.costs, controller, &partitions);
            let notice = (offsets > 0).then_some(Notice::ShadowShed { offsets });
            return (positions.iter().map(read_all).collect(), notice);
        }
        let (behind, live): (Vec<&Position>, Vec<_>) =
            others.into_iter().partition(|at| at.planned_to < self.logs[&at.source].backlog_end);
        let in_hand = InHand { planned: live.iter().map(|at| at.planned_reads).sum(), running };
        let decided =
            controller.decide(now, &self.costs, in_hand, &live.iter().map(|at| queue(at)).collect::<Vec<_>>());
        let (mut orders, notice) = self.decide_backlog(now, &behind);
        orders.extend(live.iter().map(|at| at.source).zip(decided.into_iter().flatten()));
        orders.extend(protected.into_iter().map(read_all));
        (orders, notice)
    }

    /// Reads backlogs in order while that fits the target, and otherwise skips to their ends. No sample is taken:
    /// a run from a week of input would stand for no window at all.
    fn decide_backlog(&self, now: Seconds, behind: &[&Position]) -> (Orders, Option<Notice>) {
        let left = |at: &&Position| self.backlog_end(at.source).abs_diff(at.planned_to);
        let offsets: u64 = behind.iter().map(left).sum();
        let fresh: Vec<_> = behind.iter().map(|&&at| Position { next: self.backlog_end(at.source), ..at }).collect();
        let done_in = self.lag(now, &fresh) + self.costs.time_for(offsets);
        let defers = self.costs.is_measured() && self.target.is_some_and(|target| done_in > BACKLOG_FITS * target);
        let order = |at: &&Position| {
            let (mut route, end) = (Route::new(at.planned_to), self.backlog_end(at.source));
            if defers {
                route.push(end - BACKLOG_TAIL, false);
                route.push(end, true);
            }
            (at.source, route.then(Some(end)))
        };
        let notice = (defers && offsets > 0).then_some(Notice::BacklogDeferred { offsets });
        (behind.iter().map(order).collect(), notice)
    }
}

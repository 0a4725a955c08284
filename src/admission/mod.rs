//! Admission control: which offsets are read now, which wait in Kafka, and which are shed.
//!
//! It plans on offsets that are not fetched yet, so what it sheds is never transferred. It ages them by samples
//! of each log's end, and never by a record's timestamp, which only the producer's clock vouches for.

mod births;
mod costs;
mod deadline;

use std::collections::BTreeMap;

use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;

use crate::block::{Offset, Source};
use crate::time::Seconds;
use births::Births;
pub use costs::Costs;
use deadline::{Backlog, Deadline};

/// A round of catching up must leave less than this share of itself to do, or the job is not gaining.
const GAINING: f64 = 0.9;

/// Reads or sheds a source's offsets from the end of the step before up to `to`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    pub to: Offset,
    pub read: bool,
}

/// What to do with one source, from the end of the steps that it was given earlier.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Order {
    pub steps: Vec<Step>,
    /// After the steps, read on in order up to here; the rest is delayed. `None` if the next order may shed it.
    pub then_up_to: Option<Offset>,
}

impl Order {
    fn read_up_to(offset: Offset) -> Self {
        Self { steps: Vec::new(), then_up_to: Some(offset) }
    }
}

/// How far a source has got.
#[derive(Clone, Copy, Debug)]
pub struct Position {
    pub source: Source,
    /// The first offset that is neither handed to a worker nor shed.
    pub next: Offset,
    /// The end of its steps.
    pub planned_to: Offset,
    /// How many offsets its steps still read.
    pub planned_reads: u64,
}

#[derive(Debug)]
pub struct Admission {
    /// `None` with control off.
    deadline: Option<Deadline>,
    pub costs: Costs,
    births: BTreeMap<Source, Births>,
    /// Where each source's current round of catching up ends.
    round: BTreeMap<Source, Offset>,
    round_size: u64,
    random: Xoshiro256PlusPlus,
}

impl Admission {
    pub fn new(target: Option<Seconds>, workers: usize, seed: u64) -> Self {
        Self {
            deadline: target.map(Deadline::new),
            costs: Costs::new(workers),
            births: BTreeMap::new(),
            round: BTreeMap::new(),
            round_size: 0,
            random: Xoshiro256PlusPlus::seed_from_u64(seed),
        }
    }

    /// Takes on a source, unless it is known. The backlog that it comes with is no overload, and is read whole.
    pub fn add(&mut self, now: Seconds, source: Source, next: Offset, end: Offset) {
        self.births.entry(source).or_insert_with(|| {
            if next < end {
                self.round.insert(source, end);
                self.round_size += end.abs_diff(next);
            }
            Births::new(now, end)
        });
    }

    pub fn remove(&mut self, source: Source) {
        self.births.remove(&source);
        self.round.remove(&source);
    }

    /// A request sent at `asked_at` found the log of `source` to end at `end`.
    pub fn handle_end(&mut self, asked_at: Seconds, source: Source, end: Offset) {
        if let Some(births) = self.births.get_mut(&source) {
            births.observe(asked_at, end);
        }
    }

    pub fn handle_committed(&mut self, source: Source, offset: Offset) {
        if let Some(births) = self.births.get_mut(&source) {
            births.forget_before(offset);
        }
    }

    /// The latest known end of a source's log.
    pub fn end(&self, source: Source) -> Offset {
        self.births[&source].end()
    }

    pub fn birth(&self, source: Source, offset: Offset) -> Seconds {
        self.births[&source].of(offset)
    }

    /// The age of the oldest offset that is waiting.
    pub fn lag(&self, now: Seconds, positions: &[Position]) -> Seconds {
        let waiting = positions.iter().filter(|at| at.next < self.end(at.source));
        waiting.map(|at| now - self.birth(at.source, at.next)).fold(0.0, f64::max)
    }

    /// How long one map task should take.
    pub fn task_time(&self) -> Seconds {
        self.slice_time() / 10.0
    }

    fn slice_time(&self) -> Seconds {
        self.deadline.map_or(0.1, |deadline| deadline.slice_time(&self.costs))
    }

    /// The end of the head of `source` that would miss the target even if a worker took it next.
    pub fn overdue_to(&self, now: Seconds, source: Source, running: u64) -> Option<Offset> {
        let deadline = self.deadline.filter(|_| self.round.is_empty())?;
        Some(deadline.overdue_to(now, &self.costs, running, &self.births[&source]))
    }

    /// An order for each position, or `None` while earlier orders will keep the pool busy.
    /// `running` is the offsets that workers hold.
    pub fn decide(&mut self, now: Seconds, positions: &[Position], running: u64) -> Option<Vec<Order>> {
        let slice_time = self.slice_time();
        self.costs.handle_tick(now, slice_time, self.lag(now, positions));
        self.end_round(positions);
        let Some(deadline) = self.deadline.filter(|_| self.round.is_empty()) else {
            return Some(vec![Order::read_up_to(Offset::MAX); positions.len()]);
        };
        let planned: u64 = positions.iter().map(|at| at.planned_reads).sum();
        // Planning half a slice ahead lets the next seeks overlap this slice's work.
        if self.costs.time_for(planned) > slice_time / 2.0 {
            return None;
        }
        let backlog = |at: &Position| Backlog { births: &self.births[&at.source], from: at.planned_to };
        let backlogs: Vec<_> = positions.iter().map(backlog).collect();
        Some(deadline.decide(now, &self.costs, planned + running, &backlogs, &mut self.random))
    }

    /// What arrives while a backlog is read is old through no overload either. It becomes the next round for
    /// as long as rounds shrink; if they do not, the load is beyond capacity and the controller takes over.
    fn end_round(&mut self, positions: &[Position]) {
        let unfinished = |at: &Position| self.round.get(&at.source).is_some_and(|&end| at.next < end);
        if self.round_size == 0 || positions.iter().any(unfinished) {
            return;
        }
        let left: u64 = positions.iter().map(|at| (self.end(at.source) - at.next).max(0).unsigned_abs()).sum();
        if left > 0 && (left as f64) < GAINING * self.round_size as f64 {
            self.round = positions.iter().map(|at| (at.source, self.end(at.source))).collect();
            self.round_size = left;
        } else {
            self.round.clear();
            self.round_size = 0;
        }
    }
}

//! Which block the workers get next, and whether they have room for it: protected input first, then the rest, then
//! debts.
//!
//! The scheduler holds no records. It is told what is ready and what is running, and answers with a partition.

use crate::control::admission::Costs;
use crate::engine::debt::Debt;
use crate::job::plan::Memory;
use crate::model::block::TopicPartition;
use crate::model::time::{Millis, Seconds};

/// The most tasks that a worker is handed ahead: enough to ride out a late wake-up of the stage's thread.
const TASKS_AHEAD: usize = 4;

/// The most work that a worker is handed ahead, in task times. What it holds can no longer be shed.
const TIME_AHEAD: f64 = 2.5;

/// Repayment begins once nothing has been shed for this many slices.
const CALM_SLICES: f64 = 2.0;

/// The kinds of work, in the order in which they get the workers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// Live input of a topic in `overload.protect`.
    Protected,
    /// All other live input, which admission control may shed.
    Controlled,
    /// What that has shed, while it is scanned for `overload.keep`.
    Scan,
    Debt,
}

/// When debts may be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Repayment {
    NotNow,
    InSpareTime,
    /// One task at a time, whether or not there is time to spare. A backlog never expires, and every later window that
    /// is owed anything waits for it, so under endless overload those windows would pile up for ever.
    Regardless,
}

impl Repayment {
    /// `debts` has each partition's oldest and newest. One that was shed before `expiry` is older than `max_debt`.
    pub fn choose<'a>(
        wall: Millis,
        keeps_up: bool,
        slice_time: Seconds,
        expiry: Millis,
        debts: impl Iterator<Item = (&'a Debt, &'a Debt)>,
    ) -> Self {
        // Shedding can itself bring the lag down for a moment, which is no spare time.
        let recently = wall - (CALM_SLICES * slice_time * 1e3) as Millis..=wall;
        let (mut is_shedding, mut has_old_backlog) = (false, false);
        for (oldest, newest) in debts {
            is_shedding |= recently.contains(&newest.since);
            has_old_backlog |= oldest.backlog && oldest.since < expiry;
        }
        match (keeps_up && !is_shedding, has_old_backlog) {
            (true, _) => Self::InSpareTime,
            (false, true) => Self::Regardless,
            (false, false) => Self::NotNow,
        }
    }
}

/// A partition that has live records for a worker.
#[derive(Clone, Copy, Debug)]
pub struct Ready {
    pub partition: TopicPartition,
    pub is_protected: bool,
    /// When its next offset arrived in Kafka.
    pub arrived_at: Seconds,
}

/// What else decides whether there is room for a task.
#[derive(Clone, Copy, Debug)]
pub struct Load<'a> {
    pub costs: &'a Costs,
    /// How long one task is meant to take.
    pub task_time: Seconds,
    /// The memory of the records in blocks that have not settled.
    pub mapping_bytes: usize,
    /// Whether the open batch, or the merge stage, can take no more.
    pub is_output_full: bool,
}

#[derive(Clone, Copy, Debug, Default)]
struct Running {
    tasks: usize,
    offsets: u64,
}

#[derive(Debug)]
pub struct Scheduler {
    pub repayment: Repayment,
    workers: usize,
    mapping_bytes_max: usize,
    /// By class.
    running: [Running; 4],
    /// When controlled input last had its turn.
    controlled_at: Seconds,
}

impl Scheduler {
    pub fn new(workers: usize, memory: Memory) -> Self {
        Self {
            repayment: Repayment::NotNow,
            workers,
            mapping_bytes_max: memory.mapping(workers),
            running: Default::default(),
            controlled_at: f64::NEG_INFINITY,
        }
    }

    /// The offsets of a class that workers hold.
    pub fn running(&self, class: Class) -> u64 {
        self.running[class as usize].offsets
    }

    /// Whether the workers hold no task at all.
    pub fn is_empty(&self) -> bool {
        self.running.iter().all(|running| running.tasks == 0)
    }

    pub fn is_repaying(&self) -> bool {
        self.repayment != Repayment::NotNow
    }

    pub fn handle_started(&mut self, class: Class, offsets: u64) {
        let running = &mut self.running[class as usize];
        *running = Running { tasks: running.tasks + 1, offsets: running.offsets + offsets };
    }

    pub fn handle_finished(&mut self, class: Class, offsets: u64) {
        let running = &mut self.running[class as usize];
        *running = Running { tasks: running.tasks - 1, offsets: running.offsets - offsets };
    }

    /// A block was taken from the partition that [`Self::next_live`] chose.
    pub fn handle_turn(&mut self, now: Seconds, class: Class) {
        if class != Class::Protected {
            self.controlled_at = now;
        }
    }

    /// Running debts do not count here. If they did, they would keep live input from being fetched.
    pub fn has_room_for_live(&self, load: &Load<'_>) -> bool {
        self.has_room_beside(&self.running[..Class::Debt as usize], load)
    }

    pub fn has_room_for_debt(&self, load: &Load<'_>) -> bool {
        match self.repayment {
            Repayment::NotNow => false,
            Repayment::InSpareTime => self.has_room_beside(&self.running, load),
            Repayment::Regardless => self.running(Class::Debt) == 0,
        }
    }

    fn has_room_beside(&self, running: &[Running], load: &Load<'_>) -> bool {
        let tasks: usize = running.iter().map(|running| running.tasks).sum();
        let scans = self.running(Class::Scan);
        let reads = running.iter().map(|running| running.offsets).sum::<u64>() - scans;
        let time = load.costs.time_for(reads) + load.costs.scan_time(scans);
        let is_short = tasks < TASKS_AHEAD * self.workers && time < TIME_AHEAD * load.task_time;
        (tasks <= self.workers || is_short) && load.mapping_bytes < self.mapping_bytes_max && !load.is_output_full
    }

    /// The protected partition that has waited longest, or else the controlled one.
    pub fn next_live(
        &self,
        now: Seconds,
        slice_time: Seconds,
        ready: impl Iterator<Item = Ready>,
    ) -> Option<TopicPartition> {
        // Controlled input goes first once in each slice. Otherwise a flood of protected input would freeze its
        // watermarks, and no window would close.
        let protected_first = now - self.controlled_at < slice_time;
        let goes_second = |it: &Ready| it.is_protected != protected_first;
        let order =
            |a: &Ready, b: &Ready| goes_second(a).cmp(&goes_second(b)).then(a.arrived_at.total_cmp(&b.arrived_at));
        ready.min_by(order).map(|it| it.partition)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two workers, at a millisecond an offset.
    fn scheduler() -> (Scheduler, Costs) {
        let mut costs = Costs::new(2, true);
        costs.handle_mapped(10, 0.01, 0.01, true);
        (Scheduler::new(2, Memory(256 << 20)), costs)
    }

    fn load(costs: &Costs) -> Load<'_> {
        Load { costs, task_time: 0.01, mapping_bytes: 0, is_output_full: false }
    }

    #[test]
    fn workers_are_handed_many_short_tasks_ahead_but_few_long_ones() {
        let handed = |offsets| {
            let (mut scheduler, costs) = scheduler();
            while scheduler.has_room_for_live(&load(&costs)) {
                scheduler.handle_started(Class::Controlled, offsets);
            }
            scheduler.running(Class::Controlled) / offsets
        };
        assert_eq!([1, 12, 1_000].map(handed), [8, 5, 3]);
    }

    #[test]
    fn a_full_batch_or_too_many_bytes_leave_no_room() {
        let (scheduler, costs) = scheduler();
        assert!(scheduler.has_room_for_live(&Load { mapping_bytes: (4 << 20) - 1, ..load(&costs) }));
        assert!(!scheduler.has_room_for_live(&Load { mapping_bytes: 4 << 20, ..load(&costs) }));
        assert!(!scheduler.has_room_for_live(&Load { is_output_full: true, ..load(&costs) }));
    }

    #[test]
    fn debts_wait_for_live_input_and_never_the_other_way_round() {
        let (mut scheduler, costs) = scheduler();
        assert!(!scheduler.has_room_for_debt(&load(&costs)));
        scheduler.repayment = Repayment::InSpareTime;
        (0..3).for_each(|_| scheduler.handle_started(Class::Debt, 1_000));
        assert!(scheduler.has_room_for_live(&load(&costs)) && !scheduler.has_room_for_debt(&load(&costs)));
        (0..3).for_each(|_| scheduler.handle_finished(Class::Debt, 1_000));
        assert!(scheduler.is_empty() && scheduler.has_room_for_debt(&load(&costs)));
        (0..3).for_each(|_| scheduler.handle_started(Class::Controlled, 1_000));
        assert!(!scheduler.has_room_for_debt(&load(&costs)));

        scheduler.repayment = Repayment::Regardless;
        assert!(scheduler.has_room_for_debt(&load(&costs)));
        scheduler.handle_started(Class::Debt, 1);
        assert!(!scheduler.has_room_for_debt(&load(&costs)));
    }

    #[test]
    fn protected_input_goes_first_but_starves_the_rest_for_no_more_than_a_slice() {
        let ready = [(0, false, 2.0), (1, false, 1.0), (2, true, 4.0), (3, true, 3.0)].map(
            |(partition, is_protected, arrived_at)| Ready {
                partition: TopicPartition { topic: 0, partition },
                is_protected,
                arrived_at,
            },
        );
        let (mut scheduler, _) = scheduler();
        scheduler.handle_turn(10.0, Class::Controlled);
        scheduler.handle_turn(10.4, Class::Protected);
        let next = |now| scheduler.next_live(now, 0.5, ready.into_iter()).map(|it| it.partition);
        assert_eq!([10.4, 10.5].map(next), [Some(3), Some(1)]);
    }

    #[test]
    fn repayment_waits_for_calm_unless_a_backlog_is_older_than_max_debt() {
        let choose = |keeps_up, since, backlog| {
            let debt = Debt { from: 0, to: 1, after: 0, before: None, since, backlog };
            Repayment::choose(10_000, keeps_up, 0.1, 5_000, [(&debt, &debt)].into_iter())
        };
        assert_eq!(choose(true, 9_799, false), Repayment::InSpareTime);
        assert_eq!([choose(true, 9_800, false), choose(false, 9_000, false)], [Repayment::NotNow; 2]);
        assert_eq!([choose(false, 4_999, false), choose(false, 5_000, true)], [Repayment::NotNow; 2]);
        assert_eq!(choose(false, 4_999, true), Repayment::Regardless);
    }
}

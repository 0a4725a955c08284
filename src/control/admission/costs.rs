//! What work costs, as measured. Nothing here is configured, so a cost that changes is simply followed.

use super::scan_cost::ScanCost;
use crate::model::time::Seconds;

/// The weight that the past keeps at each step.
const MEMORY: f64 = 0.7;

/// A measurement counts as at most this many times the estimate, so that one stall does not shed a slice.
const OUTLIER: f64 = 3.0;

const WARM_UP: Seconds = 0.01;

#[derive(Debug)]
pub struct Costs {
    workers: f64,
    /// Whether a merge stage follows.
    merges: bool,
    measured: Seconds,
    /// Time in map tasks, which is all there is to measure at light load.
    mapping: Rate,
    /// Time on the clock while work was always waiting, which also holds fetching and the fight for cores.
    saturated: Rate,
    period: Period,
    scan: ScanCost,
    seek: Mean,
    commit: Mean,
    batch: Mean,
    merge_wait: Seconds,
}

/// Seconds over offsets, both summed, so that large tasks outweigh the overhead of small ones.
#[derive(Clone, Copy, Debug, Default)]
struct Rate {
    seconds: Seconds,
    offsets: f64,
}

impl Rate {
    fn per_offset(self) -> Seconds {
        if self.offsets > 0.0 { self.seconds / self.offsets } else { 0.0 }
    }

    fn fade(&mut self) {
        *self = Self { seconds: self.seconds * MEMORY, offsets: self.offsets * MEMORY };
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Period {
    start: Seconds,
    /// Those that a controller admitted.
    offsets: f64,
    worked: bool,
    saturated: bool,
}

#[derive(Clone, Copy, Debug)]
struct Mean(Seconds);

impl Mean {
    fn add(&mut self, sample: Seconds) {
        self.0 = MEMORY * self.0 + (1.0 - MEMORY) * sample.clamp(1e-4, OUTLIER * self.0);
    }
}

impl Costs {
    pub fn new(workers: usize, merges: bool) -> Self {
        let (mapping, saturated, period) = Default::default();
        let guess = Mean(0.01);
        Self {
            workers: workers as f64,
            merges,
            measured: 0.0,
            mapping,
            saturated,
            period,
            scan: ScanCost::new(),
            seek: guess,
            commit: guess,
            batch: guess,
            merge_wait: 0.0,
        }
    }

    /// How long the whole pool takes over this many offsets: the paper's `n·ĉ`.
    pub fn time_for(&self, offsets: u64) -> Seconds {
        offsets as f64 * (self.mapping.per_offset() / self.workers).max(self.saturated.per_offset())
    }

    /// How many offsets one worker maps in `time`. One, until something has been measured.
    pub fn task_size(&self, time: Seconds) -> i64 {
        let cost = self.mapping.per_offset();
        if cost > 0.0 { (time / cost).clamp(1.0, 1e9) as i64 } else { 1 }
    }

    /// How long the whole pool takes to scan this many offsets for `overload.keep`.
    pub(crate) fn scan_time(&self, offsets: u64) -> Seconds {
        offsets as f64 * self.scan.per_offset / self.workers
    }

    /// How many offsets one worker scans in `time`.
    pub(crate) fn scan_size(&self, time: Seconds) -> i64 {
        (time / self.scan.per_offset).clamp(1.0, 1e9) as i64
    }

    /// How many offsets take as long to read as this many to scan.
    pub(crate) fn as_reads(&self, scans: u64) -> u64 {
        (self.scan_time(scans) / self.time_for(1).max(1e-9)) as u64
    }

    pub(crate) fn handle_scanned(&mut self, offsets: u64, took: Seconds) {
        (self.scan.offsets, self.scan.took) = (self.scan.offsets + offsets, self.scan.took + took);
    }

    pub(crate) fn handle_scan_overdue(&mut self) {
        self.scan.was_overdue = true;
    }

    pub(super) fn handle_scan_refused(&mut self) {
        self.scan.was_refused = true;
    }

    /// From a seek to its first record.
    pub fn seek(&self) -> Seconds {
        self.seek.0
    }

    /// From when a block is mapped until its window's rows can be read: its own batch, then the merge stage's
    /// fetch and transaction, which may be on another instance and are reckoned as a transaction each. With no
    /// merge stage, one is kept as a margin.
    pub fn overhead(&self) -> Seconds {
        self.batch.0 + self.commit.0 * if self.merges { 2.0 } else { 1.0 }
    }

    /// As [`Self::overhead`], and the time that partials wait for a merge stage that is behind.
    pub(crate) fn downstream(&self) -> Seconds {
        self.overhead() + self.merge_wait
    }

    /// How long a transaction takes.
    pub(crate) fn commit(&self) -> Seconds {
        self.commit.0
    }

    pub(crate) fn handle_merge_wait(&mut self, wait: Seconds) {
        self.merge_wait = wait;
    }

    /// Whether the pool has mapped for long enough that cold caches do not make up most of the cost.
    pub fn is_measured(&self) -> bool {
        self.measured >= WARM_UP
    }

    /// A task that was sized to last `meant` took `took`. One that is not `controlled` only takes time from those
    /// that are, as another process would, and so raises their cost.
    pub fn handle_mapped(&mut self, offsets: u64, took: Seconds, meant: Seconds, controlled: bool) {
        let offsets = offsets as f64;
        self.mapping.seconds += took.min((OUTLIER * self.mapping.per_offset() * offsets).max(10.0 * meant));
        self.mapping.offsets += offsets;
        self.measured += took;
        self.period.worked = true;
        self.period.offsets += if controlled { offsets } else { 0.0 };
    }

    pub fn handle_sought(&mut self, took: Seconds) {
        self.seek.add(took);
    }

    /// A transaction took `commit`, and ended `batch` after the first of its blocks was mapped.
    pub fn handle_committed(&mut self, commit: Seconds, batch: Seconds) {
        self.commit.add(commit);
        self.batch.add(batch);
    }

    /// Learning goes by periods of one slice. `lag` is the age of the oldest offset that waits.
    pub(super) fn handle_tick(&mut self, now: Seconds, slice_time: Seconds, lag: Seconds) {
        self.period.saturated &= lag >= slice_time;
        let Period { start, offsets, worked, saturated } = self.period;
        if now - start < slice_time {
            return;
        }
        if !saturated {
            self.saturated = Rate::default();
        } else if offsets > 0.0 {
            let seconds =
                (now - start - self.scan.took / self.workers).max(0.0).min(OUTLIER * self.time_for(offsets as u64));
            self.saturated.fade();
            self.saturated.seconds += seconds;
            self.saturated.offsets += offsets;
        }
        // Fading only when there was work keeps the estimate through a quiet hour.
        if worked {
            self.mapping.fade();
        }
        self.scan.end_period();
        self.period = Period { start: now, offsets: 0.0, worked: false, saturated: true };
    }
}

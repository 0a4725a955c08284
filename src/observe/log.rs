//! The log lines. What goes on happening is summed, and logged at intervals.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::findings::{Findings, Kind};
use crate::engine::event::Event;
use crate::engine::finding::{Finding, Holder};
use crate::job::plan::Plan;
use crate::job::program::Program;
use crate::model::block::TopicPartition;
use crate::model::ledger::{Entry, Fate, Tally};
use crate::model::time::{Rfc3339, Seconds};

/// A condition that lasts is logged again after this long.
const REPEAT_AFTER: Duration = Duration::from_secs(10);

/// Windows that have waited this long for a partition get a line, and another each minute. It is longer than the default
/// `idle_after`, so that a partition that is merely empty gets none.
pub(super) const HELD_LONG: Seconds = 10.0;
const HELD_REPEAT_AFTER: Duration = Duration::from_secs(60);

/// Warns if more than 1% of these records became dead letters. `see` says where to find them.
pub fn warn_of_bad_records(tally: Tally, see: &str) {
    if tally.bad() * 100 > tally.total() {
        tracing::warn!(
            late = tally.late,
            rejected = tally.rejected,
            "{} of {} records were not counted; {see}",
            tally.bad(),
            tally.total()
        );
    }
}

/// A count since the last line about it.
#[derive(Debug, Default)]
struct Recurring {
    count: u64,
    logged_at: Option<Instant>,
}

impl Recurring {
    /// The count, if it is time for a line.
    fn take(&mut self) -> Option<u64> {
        (self.count > 0 && self.logged_at.is_none_or(|at| at.elapsed() >= REPEAT_AFTER)).then(|| {
            self.logged_at = Some(Instant::now());
            std::mem::take(&mut self.count)
        })
    }
}

#[derive(Debug)]
pub struct Log {
    /// Infinite if nothing enforces one.
    target: Seconds,
    dead_letters: String,
    tally: Tally,
    tally_since: Instant,
    shed: Recurring,
    shadow_shed: Recurring,
    expired: Recurring,
    /// `None` while protected topics keep up.
    protected_late: Option<Recurring>,
    warned_of_target: bool,
    findings: Findings,
    findings_logged_at: BTreeMap<Kind, Instant>,
    /// The partition that was last said to hold the windows, while they are held.
    held: Option<(TopicPartition, Instant)>,
    /// What was last said to be too new for a figure.
    pending: BTreeSet<String>,
}

impl Log {
    pub fn describe(&mut self, program: &Program) {
        self.findings = Findings::of(program);
    }

    pub fn new(plan: &Plan) -> Self {
        Self {
            target: plan.overload.deadline().map_or(f64::INFINITY, |target| target.as_secs_f64()),
            dead_letters: format!("topic `{}` says why", plan.output.dead_letters),
            tally: Tally::default(),
            tally_since: Instant::now(),
            shed: Recurring::default(),
            shadow_shed: Recurring::default(),
            expired: Recurring::default(),
            protected_late: None,
            warned_of_target: false,
            findings: Findings::new(plan),
            findings_logged_at: BTreeMap::new(),
            held: None,
            pending: BTreeSet::new(),
        }
    }

    pub fn report(&mut self, event: &Event) {
        match *event {
            Event::Settled { ref entries, .. } => {
                entries.iter().for_each(|entry| self.settled(entry));
                self.flush();
            }
            Event::ShadowShed { offsets } => self.shadow_shed.count += offsets,
            Event::ProtectedLag { seconds } => self.protected_lag(seconds),
            Event::BacklogDeferred { offsets } => {
                tracing::info!(offsets, "the backlog does not fit the latency target; fresh input is read first");
            }
            Event::Costs { seek, overhead } if seek + overhead > self.target / 2.0 && !self.warned_of_target => {
                self.warned_of_target = true;
                let millis = (seek + overhead) * 1e3;
                tracing::warn!("seeks and commits take {millis:.0} ms, over half of `latency_target`; it may not hold");
            }
            Event::TargetResized { partitions } => {
                tracing::info!("the output topic now has {partitions} partitions, which gives most keys a new home");
            }
            Event::MissedWindow { end, records } => {
                tracing::error!(records, "records came for the window to {} after its final rows", Rfc3339(end));
            }
            _ => {}
        }
    }

    pub fn note(&mut self, finding: &Finding) {
        match *finding {
            Finding::Pending(ref names) if *names == self.pending => {}
            Finding::Pending(ref names) => {
                self.pending.clone_from(names);
                tracing::info!("{}", self.findings.words(1, finding));
            }
            Finding::StartedLate { .. } | Finding::Changed(_) => tracing::info!("{}", self.findings.words(1, finding)),
            Finding::Held(holder) => self.held(holder.filter(|holder| holder.waited >= HELD_LONG)),
            _ => self.findings.add(finding),
        }
        let is_due = |kind| {
            let is_due = self.findings_logged_at.get(&kind).is_none_or(|at| at.elapsed() >= REPEAT_AFTER);
            self.findings_logged_at.extend(is_due.then(|| (kind, Instant::now())));
            is_due
        };
        self.findings.take(is_due).iter().for_each(|line| tracing::warn!("{line}"));
    }

    fn held(&mut self, holder: Option<Holder>) {
        let Some(holder) = holder else {
            return self.held.take().into_iter().for_each(|_| tracing::info!("windows are no longer held up"));
        };
        // In a backlog, partitions take turns at being the slowest.
        let pause = |partition| if partition == holder.partition { HELD_REPEAT_AFTER } else { REPEAT_AFTER };
        if self.held.is_none_or(|(partition, at)| at.elapsed() >= pause(partition)) {
            self.held = Some((holder.partition, Instant::now()));
            tracing::warn!(waited_seconds = holder.waited as u64, "{}", self.findings.holder(holder));
        }
    }

    pub fn finish(&mut self) {
        self.findings.take_all().iter().for_each(|line| tracing::warn!("{line}"));
        (self.shed.logged_at, self.shadow_shed.logged_at, self.expired.logged_at) = (None, None, None);
        self.flush();
        warn_of_bad_records(self.tally, &self.dead_letters);
    }

    fn settled(&mut self, entry: &Entry) {
        self.tally += entry.tally;
        match entry.fate {
            Fate::Read | Fate::Backfilled => {}
            Fate::Shed => self.shed.count += entry.width(),
            Fate::Expired => self.expired.count += entry.width(),
            Fate::Lost => {
                let (partition, offsets) = (entry.source.partition, &entry.offsets);
                tracing::error!(partition, ?offsets, "retention deleted input before it was read; the output lacks it");
            }
        }
    }

    fn flush(&mut self) {
        if let Some(offsets) = self.shed.take() {
            tracing::warn!(offsets, "shedding input to hold the latency target");
        }
        if let Some(offsets) = self.shadow_shed.take() {
            tracing::warn!(offsets, "shadow: input would have been shed to hold the latency target, and is read late");
        }
        if let Some(offsets) = self.expired.take() {
            tracing::error!(offsets, "debts expired, by `max_debt` or by retention; the output lacks them for good");
        }
        if self.tally_since.elapsed() >= REPEAT_AFTER {
            warn_of_bad_records(std::mem::take(&mut self.tally), &self.dead_letters);
            self.tally_since = Instant::now();
        }
    }

    fn protected_lag(&mut self, seconds: Seconds) {
        if seconds > self.target {
            let late = self.protected_late.get_or_insert_default();
            late.count = 1;
            if late.take().is_some() {
                tracing::warn!("protected topics exceed capacity: they run late and exact, {seconds:.1} s behind");
            }
        } else if seconds < self.target / 2.0 && self.protected_late.take().is_some() {
            tracing::info!("protected topics have caught up");
        }
    }
}

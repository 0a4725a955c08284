//! Events to metrics and log lines. No label takes its value from a record.

use std::sync::Mutex;

use metrics::{
    Counter, Gauge, Histogram, counter, describe_counter, describe_gauge, describe_histogram, gauge, histogram,
};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};

use crate::event::Event;
use crate::ledger::{Entry, Fate, Tally};
use crate::placement::Locality;
use crate::plan::Plan;
use crate::time::{Millis, Rfc3339, Seconds};

const LATENCY_BUCKETS: [f64; 16] =
    [0.01, 0.025, 0.05, 0.1, 0.15, 0.25, 0.5, 0.75, 1.0, 1.5, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0];

/// A condition that lasts is logged again after this long.
const REPEAT_AFTER: Millis = 10_000;

/// The recorder that `/metrics` renders. Install it before creating any [`Telemetry`].
pub fn install() -> Result<PrometheusHandle, metrics_exporter_prometheus::BuildError> {
    PrometheusBuilder::new().set_buckets(&LATENCY_BUCKETS)?.install_recorder()
}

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

#[derive(Debug)]
pub struct Telemetry {
    /// In the order of [`Tally`]'s fields.
    records: [Counter; 5],
    shed: Counter,
    lost: Counter,
    fetched: Counter,
    rows: Counter,
    worker_records: Vec<Counter>,
    /// Local, then remote.
    tasks: [Counter; 2],
    latency: Histogram,
    lag: Gauge,
    lag_offsets: Gauge,
    imbalance: Gauge,
    seek: Gauge,
    overhead: Gauge,
    target: Option<Seconds>,
    dead_letters: String,
    recent: Mutex<Recent>,
}

/// What has happened since the last log line about it.
#[derive(Debug, Default)]
struct Recent {
    tally: Tally,
    tally_since: Option<Millis>,
    shed: u64,
    shed_logged_at: Millis,
    warned_of_target: bool,
}

impl Telemetry {
    pub fn new(plan: &Plan) -> Self {
        describe();
        gauge!("dslash_backfill_debt_offsets").set(0.0);
        gauge!("dslash_latency_target_seconds")
            .set(plan.overload.latency_target.map_or(0.0, |target| target.as_secs_f64()));
        let worker = |worker: usize| counter!("dslash_worker_records_total", "worker" => worker.to_string());
        Self {
            records: ["counted", "filtered", "late", "rejected", "empty"]
                .map(|fate| counter!("dslash_records_total", "fate" => fate)),
            shed: counter!("dslash_offsets_shed_total"),
            lost: counter!("dslash_offsets_lost_total"),
            fetched: counter!("dslash_records_fetched_total"),
            rows: counter!("dslash_rows_total"),
            worker_records: (0..plan.runtime.workers).map(worker).collect(),
            tasks: ["local", "remote"].map(|locality| counter!("dslash_tasks_total", "locality" => locality)),
            latency: histogram!("dslash_latency_seconds"),
            lag: gauge!("dslash_lag_seconds"),
            lag_offsets: gauge!("dslash_lag_offsets"),
            imbalance: gauge!("dslash_grouping_imbalance_ratio"),
            seek: gauge!("dslash_seek_seconds"),
            overhead: gauge!("dslash_overhead_seconds"),
            target: plan.overload.deadline().map(|target| target.as_secs_f64()),
            dead_letters: format!("topic `{}` says why", plan.output.dead_letters),
            recent: Mutex::default(),
        }
    }

    pub fn report(&self, event: Event) {
        match event {
            Event::Settled { entries, wall } => self.settled(&entries, wall),
            Event::Lag { seconds, offsets } => {
                self.lag.set(seconds);
                self.lag_offsets.set(offsets as f64);
            }
            Event::Costs { seek, overhead } => self.costs(seek, overhead),
            Event::Grouped { imbalance } => self.imbalance.set(imbalance),
            Event::Fetched { records } => self.fetched.increment(records),
            Event::Mapped { worker, locality, records } => {
                self.worker_records[worker].increment(records);
                self.tasks[usize::from(locality == Locality::Remote)].increment(1);
            }
            Event::RowsWritten { rows } => self.rows.increment(rows),
            Event::MissedWindow { end, records } => {
                tracing::error!(records, "records came for the window to {} after its final rows", Rfc3339(end));
            }
        }
    }

    /// Logs what has not been logged yet.
    pub fn finish(&self) {
        if let Ok(recent) = self.recent.lock() {
            warn_of_bad_records(recent.tally, &self.dead_letters);
        }
    }

    fn settled(&self, entries: &[Entry], wall: Millis) {
        let Ok(mut recent) = self.recent.lock() else { return };
        for entry in entries {
            let Tally { counted, filtered, late, rejected, empty } = entry.tally;
            self.records
                .iter()
                .zip([counted, filtered, late, rejected, empty])
                .for_each(|(counter, count)| counter.increment(count));
            recent.tally += entry.tally;
            if let Some(latency) = entry.latency(wall) {
                self.latency.record(latency as f64 / 1e3);
            }
            match entry.fate {
                Fate::Read => {}
                Fate::Shed => {
                    self.shed.increment(entry.width());
                    recent.shed += entry.width();
                }
                Fate::Lost => {
                    self.lost.increment(entry.width());
                    let (partition, offsets) = (entry.source.partition, &entry.offsets);
                    tracing::error!(
                        partition,
                        ?offsets,
                        "retention deleted input before it was read; its windows are inexact"
                    );
                }
            }
        }
        if recent.shed > 0 && wall - recent.shed_logged_at >= REPEAT_AFTER {
            tracing::warn!(offsets = recent.shed, "shedding input to hold the latency target");
            (recent.shed, recent.shed_logged_at) = (0, wall);
        }
        if wall - *recent.tally_since.get_or_insert(wall) >= REPEAT_AFTER {
            warn_of_bad_records(std::mem::take(&mut recent.tally), &self.dead_letters);
            recent.tally_since = Some(wall);
        }
    }

    fn costs(&self, seek: Seconds, overhead: Seconds) {
        self.seek.set(seek);
        self.overhead.set(overhead);
        if self.target.is_some_and(|target| seek + overhead > target / 2.0)
            && self.recent.lock().is_ok_and(|mut recent| !std::mem::replace(&mut recent.warned_of_target, true))
        {
            tracing::warn!(
                "seeks and commits take {:.0} ms, over half of `latency_target`; it may not hold",
                (seek + overhead) * 1e3
            );
        }
    }
}

fn describe() {
    describe_counter!("dslash_records_total", "Input records committed, by what became of them.");
    describe_counter!("dslash_offsets_shed_total", "Input offsets skipped to hold the latency target.");
    describe_counter!("dslash_offsets_lost_total", "Input offsets that retention deleted before they were read.");
    describe_counter!("dslash_records_fetched_total", "Input records taken from the Kafka client.");
    describe_counter!("dslash_rows_total", "Result rows committed.");
    describe_counter!("dslash_worker_records_total", "Records mapped by each worker.");
    describe_counter!("dslash_tasks_total", "Map tasks, by whether the block's owner ran them.");
    describe_histogram!(
        "dslash_latency_seconds",
        "For each range read, from its oldest Kafka timestamp to its commit."
    );
    describe_gauge!("dslash_latency_target_seconds", "The latency target, or 0 with none.");
    describe_gauge!("dslash_lag_seconds", "How long the oldest unread input has been known of.");
    describe_gauge!("dslash_backfill_debt_offsets", "Shed offsets to be read later: none, as shedding is final.");
    describe_gauge!("dslash_lag_offsets", "Input offsets that are waiting.");
    describe_gauge!("dslash_grouping_imbalance_ratio", "The busiest reducer's rows over the mean, in the last batch.");
    describe_gauge!("dslash_seek_seconds", "From a seek to its first record.");
    describe_gauge!("dslash_overhead_seconds", "The part of the target that is kept for batching and both commits.");
}

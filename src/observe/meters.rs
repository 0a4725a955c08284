//! The metrics. No label takes its value from a record.

use std::sync::OnceLock;

use metrics::{
    Counter, Gauge, Histogram, counter, describe_counter, describe_gauge, describe_histogram, gauge, histogram,
};
use metrics_exporter_prometheus::{BuildError, Matcher, PrometheusBuilder, PrometheusHandle};

use crate::engine::event::Event;
use crate::engine::finding::Finding;
use crate::job::pipeline::{Pipeline, Query};
use crate::job::plan::Plan;
use crate::model::ledger::{Entry, Fate, Tally};
use crate::model::time::{Millis, Seconds};

const LATENCY_BUCKETS: [f64; 16] =
    [0.01, 0.025, 0.05, 0.1, 0.15, 0.25, 0.5, 0.75, 1.0, 1.5, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0];

const WAIT_BUCKETS: [f64; 6] = [0.0001, 0.001, 0.01, 0.05, 0.25, 1.0];

const WINDOW_WAIT: &str = "dslash_window_wait_seconds";

/// The recorder that `/metrics` renders. Install it before creating any [`super::Telemetry`].
pub fn install() -> Result<PrometheusHandle, BuildError> {
    let builder = PrometheusBuilder::new().set_buckets(&LATENCY_BUCKETS)?;
    builder.set_buckets_for_metric(Matcher::Full("dslash_task_wait_seconds".into()), &WAIT_BUCKETS)?.install_recorder()
}

#[derive(Debug)]
pub struct Meters {
    /// In the order of [`Tally`]'s fields.
    records: [Counter; 5],
    offered: Counter,
    shed: Counter,
    lost: Counter,
    backfilled: Counter,
    expired: Counter,
    shadow_shed: Counter,
    kept: Counter,
    unscanned: Counter,
    skipped: Counter,
    missed: Counter,
    /// By query, once they are known.
    values_skipped: OnceLock<Vec<Counter>>,
    slow_commits: Counter,
    throttled: Counter,
    held_back: Counter,
    state_lost: Counter,
    fetched: Counter,
    rows: Counter,
    worker_records: Vec<Counter>,
    /// Remote, then local.
    tasks: [Counter; 2],
    latency: Histogram,
    task_wait: Histogram,
    lag: Gauge,
    lag_offsets: Gauge,
    protected_lag: Gauge,
    protected_late: Gauge,
    debt: Gauge,
    debt_age: Gauge,
    imbalance: Gauge,
    seek: Gauge,
    overhead: Gauge,
    merge_lag: Gauge,
    pending: Gauge,
    /// In memory, then on the disk.
    state_bytes: [Gauge; 2],
    pub watermark_lag: Gauge,
    pub ready: Gauge,
    target: Option<Seconds>,
}

fn described_counter(name: &'static str, help: &'static str) -> Counter {
    describe_counter!(name, help);
    counter!(name)
}

fn described_gauge(name: &'static str, help: &'static str) -> Gauge {
    describe_gauge!(name, help);
    gauge!(name)
}

fn described_histogram(name: &'static str, help: &'static str) -> Histogram {
    describe_histogram!(name, help);
    histogram!(name)
}

impl Meters {
    pub fn new(plan: &Plan) -> Self {
        let (counter, gauge, histogram) = (described_counter, described_gauge, described_histogram);
        let target = plan.overload.latency_target.map(|target| target.as_secs_f64());
        gauge("dslash_latency_target_seconds", "The latency target, or 0 with none.").set(target.unwrap_or(0.0));
        describe_counter!("dslash_records_total", "Input records committed, by what became of them.");
        describe_counter!("dslash_worker_records_total", "Records mapped by each worker.");
        describe_counter!("dslash_tasks_total", "Map tasks, by whether the block's owner ran them.");
        describe_counter!(
            "dslash_values_skipped_total",
            "Values that did not fit their operation, and counted as null."
        );
        describe_gauge!(WINDOW_WAIT, "How long the next window to close has been waiting for this partition.");
        describe_gauge!("dslash_state_bytes", "The size of all windows' state, in memory and on the disk.");
        let worker = |worker: usize| counter!("dslash_worker_records_total", "worker" => worker.to_string());
        Self {
            records: ["counted", "filtered", "late", "rejected", "empty"]
                .map(|fate| counter!("dslash_records_total", "fate" => fate)),
            offered: counter("dslash_offsets_offered_total", "Offsets added to this instance's input partitions."),
            shed: counter("dslash_offsets_shed_total", "Input offsets skipped to hold the latency target."),
            lost: counter("dslash_offsets_lost_total", "Input offsets that retention deleted before they were read."),
            backfilled: counter("dslash_offsets_backfilled_total", "Shed offsets that were read later."),
            expired: counter("dslash_offsets_expired_total", "Shed offsets given up to retention or max_debt."),
            shadow_shed: counter("dslash_offsets_shadow_shed_total", "Offsets that would have been shed, in shadow."),
            kept: counter("dslash_records_kept_total", "Records of shed ranges that matched overload.keep."),
            unscanned: counter("dslash_offsets_unscanned_total", "Offsets shed with no scan for overload.keep."),
            skipped: counter("dslash_offsets_skipped_total", "Input offsets before the first that the job read."),
            missed: counter("dslash_records_missed_total", "Records that reached a window after its final rows."),
            values_skipped: OnceLock::new(),
            slow_commits: counter("dslash_commits_slow_total", "Large transactions that were slow, or timed out."),
            throttled: counter("dslash_fetches_throttled_total", "Fetch requests that a broker held back for a quota."),
            held_back: counter(
                "dslash_backpressure_milliseconds_total",
                "How long reading has waited for the merge stage.",
            ),
            state_lost: counter(
                "dslash_state_lost_total",
                "Replays of a merge partition whose spilled state was lost or damaged.",
            ),
            fetched: counter("dslash_records_fetched_total", "Input records taken from the Kafka clients."),
            rows: counter("dslash_rows_total", "Result rows committed."),
            worker_records: (0..plan.runtime.workers).map(worker).collect(),
            tasks: ["remote", "local"].map(|locality| counter!("dslash_tasks_total", "locality" => locality)),
            latency: histogram(
                "dslash_latency_seconds",
                "For each range read live, from its oldest record to its commit.",
            ),
            task_wait: histogram("dslash_task_wait_seconds", "How long a map task waited for a worker."),
            lag: gauge("dslash_lag_seconds", "How long the oldest unread input has been known of."),
            lag_offsets: gauge("dslash_lag_offsets", "Input offsets that are waiting."),
            protected_lag: gauge("dslash_protected_lag_seconds", "The lag of the protected topics alone."),
            protected_late: gauge("dslash_protected_late", "1 while protected topics lag by more than the target."),
            debt: gauge("dslash_backfill_debt_offsets", "Shed offsets that are still to be read."),
            debt_age: gauge("dslash_backfill_debt_age_seconds", "How long ago the oldest debt was shed."),
            imbalance: gauge(
                "dslash_grouping_imbalance_ratio",
                "The busiest reducer's or output partition's recent load over the mean.",
            ),
            seek: gauge("dslash_seek_seconds", "From a seek to its first record."),
            overhead: gauge("dslash_overhead_seconds", "The part of the target kept for batching and both commits."),
            merge_lag: gauge(
                "dslash_merge_lag_offsets",
                "Offsets of the partials that the merge stage has yet to read.",
            ),
            pending: gauge("dslash_figures_pending", "New queries and values that are waiting for a whole window."),
            state_bytes: ["memory", "disk"].map(|place| gauge!("dslash_state_bytes", "place" => place)),
            watermark_lag: gauge("dslash_watermark_lag_seconds", "Now, less the time up to which windows have closed."),
            ready: gauge("dslash_ready", "1 while /readyz answers 200."),
            target,
        }
    }

    /// A job that repartitions has no query, but may skip values in its fields.
    pub fn name_queries(&self, pipeline: &Pipeline) {
        let labels = pipeline.queries.iter().map(Query::label).chain(pipeline.copy_key.as_ref().map(|_| "aggregate"));
        let counter = |label: &str| counter!("dslash_values_skipped_total", "query" => label.to_owned());
        _ = self.values_skipped.set(labels.map(counter).collect());
    }

    pub fn report(&self, event: &Event) {
        match *event {
            Event::Settled { ref entries, wall } => entries.iter().for_each(|entry| self.settled(entry, wall)),
            Event::Lag { seconds, offsets } => {
                self.lag.set(seconds);
                self.lag_offsets.set(offsets as f64);
            }
            Event::ProtectedLag { seconds } => {
                self.protected_lag.set(seconds);
                self.protected_late.set(u8::from(self.target.is_some_and(|target| seconds > target)));
            }
            Event::Debt { offsets, seconds } => {
                self.debt.set(offsets as f64);
                self.debt_age.set(seconds);
            }
            Event::ShadowShed { offsets } => self.shadow_shed.increment(offsets),
            Event::Costs { seek, overhead } => {
                self.seek.set(seek);
                self.overhead.set(overhead);
            }
            Event::Grouped { imbalance } => self.imbalance.set(imbalance),
            Event::Fetched { records } => self.fetched.increment(records),
            Event::Mapped { worker, scheduled, records, .. } => {
                self.worker_records[worker].increment(records);
                self.tasks[usize::from(scheduled.local)].increment(1);
                self.task_wait.record(scheduled.waited);
            }
            Event::RowsWritten { rows, .. } => self.rows.increment(rows),
            Event::Sources(ref partitions) => self.offered.increment(partitions.iter().map(|it| it.offered).sum()),
            Event::MissedWindow { records, .. } => self.missed.increment(records),
            Event::BacklogDeferred { .. }
            | Event::TargetResized { .. }
            | Event::Previewed(_)
            | Event::ShardReleased { .. } => {}
        }
    }

    pub fn note(&self, finding: &Finding) {
        match *finding {
            Finding::ValuesSkipped { ref skips, .. } => {
                self.values_skipped.get().iter().for_each(|counters| counters[skips.query].increment(skips.values))
            }
            Finding::Scanned { kept, unscanned } => {
                self.kept.increment(kept);
                self.unscanned.increment(unscanned);
            }
            Finding::StartedLate { offset, .. } => self.skipped.increment(offset.unsigned_abs()),
            Finding::SlowCommit { .. } => self.slow_commits.increment(1),
            Finding::Throttled { requests, .. } => self.throttled.increment(requests),
            Finding::HeldBack(millis) => self.held_back.increment(millis),
            Finding::StateLost { .. } => self.state_lost.increment(1),
            Finding::Merging { lag, state, .. } => {
                self.merge_lag.set(lag as f64);
                self.state_bytes[0].set(state.memory as f64);
                self.state_bytes[1].set(state.disk as f64);
            }
            Finding::Pending(ref names) => self.pending.set(names.len() as f64),
            Finding::Late { .. }
            | Finding::Changed(_)
            | Finding::Listed(_)
            | Finding::Backlog(..)
            | Finding::InputPartitions(_)
            | Finding::LeftOut(_)
            | Finding::Held(_)
            | Finding::DiskRefused(_) => {}
        }
    }

    /// A partition gets this series when it is first waited for.
    pub fn set_window_wait(&self, topic: &str, partition: i32, seconds: Seconds) {
        gauge!(WINDOW_WAIT, "topic" => topic.to_owned(), "partition" => partition.to_string()).set(seconds);
    }

    fn settled(&self, entry: &Entry, wall: Millis) {
        let Tally { counted, filtered, late, rejected, empty } = entry.tally;
        let counts = self.records.iter().zip([counted, filtered, late, rejected, empty]);
        counts.for_each(|(counter, count)| counter.increment(count));
        match entry.fate {
            Fate::Read => entry.latency(wall).into_iter().for_each(|latency| self.latency.record(latency as f64 / 1e3)),
            Fate::Shed => self.shed.increment(entry.width()),
            Fate::Lost => self.lost.increment(entry.width()),
            Fate::Backfilled => self.backfilled.increment(entry.width()),
            Fate::Expired => self.expired.increment(entry.width()),
        }
    }
}

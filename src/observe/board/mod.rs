//! What the dashboard shows of this instance, kept in bounded memory. The names of the fields are those of `/status`.

mod rates;
mod windows;

use std::collections::BTreeMap;

use serde::Serialize;

pub use rates::Sample;

use crate::engine::event::Event;
use crate::job::plan::{Plan, Work};
use crate::model::time::{Now, Seconds};
use crate::state::Side;
use rates::{Flow, Partition, Rates, Worker};
use windows::{Window, Windows};

/// Someone is taken to be looking for this long after a snapshot.
const WATCHED_FOR: Seconds = 5.0;
const PREVIEW_EVERY: Seconds = 0.5;

/// What stays the same through a run.
#[derive(Clone, Debug, Serialize)]
struct About {
    job: String,
    version: &'static str,
    /// These two are known once the cluster has answered.
    instance: Option<String>,
    epoch: Option<String>,
    input: Vec<String>,
    output: String,
    latency_target_ms: Option<u128>,
    shadow: bool,
    /// `None` if no rows are shown.
    columns: Option<Columns>,
}

#[derive(Clone, Debug, Serialize)]
struct Columns {
    key: Vec<String>,
    values: Vec<String>,
    /// The values that are bounds in a row that is not exact.
    bounds: BTreeMap<String, Side>,
}

#[derive(Debug, Serialize)]
pub struct Snapshot {
    #[serde(flatten)]
    about: About,
    uptime_seconds: u64,
    totals: Totals,
    current: Option<Sample>,
    workers: Vec<Worker>,
    partitions: Vec<Partition>,
    latest: Option<Window>,
    estimates: Vec<Window>,
    history: Vec<Sample>,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
struct Totals {
    #[serde(flatten)]
    offsets: Flow,
    /// Expired or lost: the offsets that the output lacks for good.
    missing: u64,
    dead_letters: u64,
    rows: u64,
}

#[derive(Debug)]
pub struct Board {
    about: About,
    started_at: Seconds,
    rates: Rates,
    windows: Windows,
    watched_at: Seconds,
    previewed_at: Seconds,
}

impl Board {
    pub fn new(plan: &Plan, now: Now) -> Self {
        let columns = match &plan.work {
            Work::Aggregate(aggregation) if plan.runtime.show_rows => Some(Columns {
                key: aggregation.group_by.iter().map(|part| part.name.clone()).collect(),
                values: aggregation.values.columns.iter().map(|column| column.name.clone()).collect(),
                bounds: (aggregation.values.columns.iter().enumerate())
                    .filter_map(|(place, column)| Some((column.name.clone(), column.doubt(place)?.side()?)))
                    .collect(),
            }),
            _ => None,
        };
        let about = About {
            job: plan.name.clone(),
            version: env!("CARGO_PKG_VERSION"),
            instance: None,
            epoch: None,
            input: plan.input.topics.clone(),
            output: plan.output.topic.clone(),
            latency_target_ms: plan.overload.latency_target.map(|target| target.as_millis()),
            shadow: plan.overload.shadow,
            columns,
        };
        Self {
            about,
            started_at: now.steady,
            rates: Rates::new(now, plan.runtime.workers),
            windows: Windows::default(),
            watched_at: f64::NEG_INFINITY,
            previewed_at: f64::NEG_INFINITY,
        }
    }

    pub fn identify(&mut self, instance: &str, epoch: &str) {
        (self.about.instance, self.about.epoch) = (Some(instance.into()), Some(epoch.into()));
    }

    pub fn report(&mut self, now: Now, event: Event) {
        self.rates.report(now, &event);
        match event {
            _ if self.about.columns.is_none() => {}
            Event::RowsWritten { excerpts, .. } => excerpts.into_iter().for_each(|it| self.windows.written(it)),
            Event::Previewed(excerpts) => excerpts.into_iter().for_each(|it| self.windows.previewed(it)),
            Event::ShardReleased { shard } => self.windows.release(shard),
            _ => {}
        }
    }

    pub fn wants_preview(&mut self, now: Now) -> bool {
        let is_watched = self.about.columns.is_some() && now.steady - self.watched_at < WATCHED_FOR;
        let is_due = is_watched && now.steady - self.previewed_at >= PREVIEW_EVERY;
        if is_due {
            self.previewed_at = now.steady;
        }
        is_due
    }

    pub fn last_sample(&self) -> Option<Sample> {
        self.rates.history.back().copied()
    }

    pub fn snapshot(&mut self, now: Now) -> Snapshot {
        self.watched_at = now.steady;
        self.rates.catch_up(now);
        let columns = self.about.columns.as_ref();
        Snapshot {
            about: self.about.clone(),
            uptime_seconds: (now.steady - self.started_at) as u64,
            totals: self.rates.totals,
            current: self.last_sample(),
            workers: self.rates.workers.clone(),
            partitions: self.rates.partitions(&self.about.input),
            latest: columns.and_then(|columns| self.windows.latest(columns)),
            estimates: columns.map(|columns| self.windows.estimates(columns)).unwrap_or_default(),
            history: self.rates.history.iter().copied().collect(),
        }
    }
}

#[cfg(test)]
mod tests;

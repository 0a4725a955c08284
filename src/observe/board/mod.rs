//! What the dashboard shows of this instance, kept in bounded memory. The names of the fields are those of `/status`.

mod health;
mod newest;
mod rates;
mod rows;
mod spread;
mod windows;

use serde::Serialize;

pub(crate) use health::Health;
pub use rates::Sample;
pub(crate) use rows::{RowsPage, RowsRequest};

use crate::engine::driver::Transaction;
use crate::engine::event::Event;
use crate::engine::finding::Finding;
use crate::engine::output::{Cause, Excerpt, Listing};
use crate::job::pipeline::{Pipeline, Query};
use crate::job::plan::Plan;
use crate::model::time::{Now, Seconds};
use newest::{DeadLetter, Newest};
use rates::{Partition, Rates, Second, Totals, Worker};
use rows::{Columns, WindowRows};
use spread::{Spread, SpreadReport};
use windows::Windows;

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
    dead_letter_topic: String,
    latency_target_ms: Option<u128>,
    shadow: bool,
    show_rows: bool,
}

/// How much of the job this instance has.
#[derive(Clone, Copy, Debug, Default, Serialize)]
struct Scope {
    /// Each is this instance's, and the job's. The second is 0 until it is known.
    input_partitions: [usize; 2],
    merge_partitions: [usize; 2],
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
struct StateBytes {
    memory: u64,
    disk: u64,
}

#[derive(Debug, Serialize)]
struct QueryReport {
    name: String,
    /// `None` if it has no windows, or has sessions. It then has its newest rows.
    columns: Option<Columns>,
    newest: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Snapshot {
    #[serde(flatten)]
    about: About,
    scope: Scope,
    uptime_seconds: u64,
    totals: Totals,
    current: Option<Second>,
    workers: Vec<Worker>,
    partitions: Vec<Partition>,
    state_bytes: StateBytes,
    queries: Vec<QueryReport>,
    repartition: Option<SpreadReport>,
    newest_dead_letters: Vec<DeadLetter>,
    /// Of the last records, how many became dead letters, and how many they were.
    #[serde(skip)]
    lately: [u64; 2],
    /// These three are of `[aggregate]`.
    columns: Option<Columns>,
    latest: Option<WindowRows>,
    estimates: Vec<WindowRows>,
    history: Vec<Second>,
}

#[derive(Debug)]
struct Shown {
    query: Query,
    /// `None` for one that shows only its newest rows.
    windows: Option<Windows>,
}

#[derive(Debug)]
pub struct Board {
    about: About,
    started_at: Seconds,
    scope: Scope,
    rates: Rates,
    state_bytes: StateBytes,
    /// There is none if no rows are shown.
    queries: Vec<Shown>,
    /// Whether it has been told of the program, and so gets listings. If not, its rows come in events.
    is_described: bool,
    newest: Newest,
    spread: Option<Spread>,
    watched_at: Seconds,
    previewed_at: Seconds,
}

impl Board {
    pub fn new(plan: &Plan, now: Now) -> Self {
        let about = About {
            job: plan.name.clone(),
            version: env!("CARGO_PKG_VERSION"),
            instance: None,
            epoch: None,
            input: plan.input.topics.clone(),
            output: plan.output.topic.clone(),
            dead_letter_topic: plan.output.dead_letters.clone(),
            latency_target_ms: plan.overload.latency_target.map(|target| target.as_millis()),
            shadow: plan.overload.shadow,
            show_rows: plan.runtime.show_rows,
        };
        Self {
            started_at: now.steady,
            scope: Scope::default(),
            rates: Rates::new(now, plan.runtime.workers),
            state_bytes: StateBytes::default(),
            queries: shown(&Pipeline::new(plan), about.show_rows),
            is_described: false,
            newest: Newest::new(about.show_rows, []),
            spread: plan.repartition().map(|_| Spread::new(now.steady, about.show_rows)),
            watched_at: f64::NEG_INFINITY,
            previewed_at: f64::NEG_INFINITY,
            about,
        }
    }

    pub fn identify(&mut self, instance: &str, epoch: &str) {
        (self.about.instance, self.about.epoch) = (Some(instance.into()), Some(epoch.into()));
    }

    pub(crate) fn describe(&mut self, pipeline: &Pipeline, merge_partitions: usize) {
        (self.queries, self.is_described) = (shown(pipeline, self.about.show_rows), true);
        let unlisted = self.queries.iter().filter(|it| it.windows.is_none()).map(|it| it.query.label());
        self.newest = Newest::new(self.about.show_rows, unlisted);
        self.scope.merge_partitions[1] = if self.spread.is_some() { 0 } else { merge_partitions };
    }

    pub fn report(&mut self, now: Now, event: Event) {
        self.rates.report(now, &event);
        match event {
            Event::ShardReleased { shard } => {
                self.queries.iter_mut().flat_map(|it| &mut it.windows).for_each(|windows| windows.release(shard));
            }
            Event::RowsWritten { excerpts, .. } => self.list_excerpts(excerpts, Cause::Closed),
            Event::Previewed(excerpts) => self.list_excerpts(excerpts, Cause::Previewed),
            _ => {}
        }
    }

    fn list_excerpts(&mut self, excerpts: Vec<Excerpt>, cause: Cause) {
        if let [Shown { query, windows: Some(windows) }] = &mut self.queries[..]
            && !self.is_described
        {
            excerpts.into_iter().for_each(|excerpt| windows.add(excerpt.into_listing(query, cause)));
        }
    }

    pub(crate) fn list(&mut self, listing: Listing) {
        if let Some(Shown { windows: Some(windows), .. }) = self.queries.get_mut(listing.query) {
            windows.add(listing);
        }
    }

    pub(crate) fn note(&mut self, finding: &Finding) {
        match *finding {
            Finding::Backlog(partition, ref offsets) => self.rates.found(partition, offsets.clone()),
            Finding::InputPartitions(partitions) => self.scope.input_partitions[1] = partitions,
            Finding::Merging { partitions, state, .. } => {
                self.scope.merge_partitions[0] = partitions;
                self.state_bytes = StateBytes { memory: state.memory as u64, disk: state.disk };
            }
            _ => {}
        }
    }

    pub(crate) fn committed(&mut self, now: Now, transaction: &Transaction) {
        self.newest.add(now.wall, &transaction.messages);
        if let Some(spread) = &mut self.spread {
            transaction.copies.iter().for_each(|routed| spread.count(now.steady, routed));
        }
    }

    pub fn wants_preview(&mut self, now: Now) -> bool {
        let is_watched = !self.queries.is_empty() && now.steady - self.watched_at < WATCHED_FOR;
        let is_due = is_watched && now.steady - self.previewed_at >= PREVIEW_EVERY;
        if is_due {
            self.previewed_at = now.steady;
        }
        is_due
    }

    pub fn last_sample(&self) -> Option<Sample> {
        self.rates.history.back().map(|second| second.sample)
    }

    pub(crate) fn rows(&self, request: &RowsRequest) -> Option<RowsPage> {
        let Shown { query, windows } = self.queries.iter().find(|it| it.query.label() == request.query)?;
        Some(RowsPage::of(query, windows.as_ref()?, request))
    }

    pub fn snapshot(&mut self, now: Now) -> Snapshot {
        self.watched_at = now.steady;
        self.rates.catch_up(now);
        let partitions = self.rates.partitions(&self.about.input);
        self.scope.input_partitions[0] = partitions.len();
        let report = |Shown { query, windows }: &Shown| QueryReport {
            name: query.label().into(),
            columns: windows.as_ref().map(|_| Columns::of(query)),
            newest: self.newest.rows(query.label()),
        };
        let aggregate = self.queries.iter().find(|it| it.query.name.is_none());
        let aggregate = aggregate.and_then(|it| Some((&it.query, it.windows.as_ref()?)));
        let first_rows = |window| aggregate.map(|(query, _)| WindowRows::first(query, window));
        Snapshot {
            about: self.about.clone(),
            scope: self.scope,
            uptime_seconds: (now.steady - self.started_at) as u64,
            totals: self.rates.totals,
            current: self.rates.history.back().copied(),
            workers: self.rates.workers.clone(),
            partitions,
            state_bytes: self.state_bytes,
            queries: self.queries.iter().map(report).collect(),
            repartition: self.spread.as_ref().map(Spread::report),
            newest_dead_letters: self.newest.dead_letters(),
            lately: self.rates.lately(),
            columns: aggregate.map(|(query, _)| Columns::of(query)),
            latest: aggregate.and_then(|(_, windows)| first_rows(windows.latest()?)),
            estimates: aggregate.iter().flat_map(|(_, windows)| windows.estimated()).filter_map(first_rows).collect(),
            history: self.rates.history.iter().copied().collect(),
        }
    }
}

fn shown(pipeline: &Pipeline, show_rows: bool) -> Vec<Shown> {
    let windowed = Vec::from_iter(pipeline.gauged().map(|(index, _)| index));
    let shown = |(index, query): (usize, &Query)| Shown {
        query: query.clone(),
        windows: windowed.contains(&index).then(|| Windows::new(windowed.len())),
    };
    pipeline.queries.iter().enumerate().filter(|_| show_rows).map(shown).collect()
}

#[cfg(test)]
mod tests;

//! Events and findings to metrics, log lines and the dashboard's figures.

use std::sync::{Mutex, MutexGuard, PoisonError};

use super::board::{Board, RowsPage, RowsRequest, Sample, Snapshot};
use super::progress::{Progress, ProgressReport};
use super::results::Results;
use super::{clock, log, meters};
use crate::engine::driver::Transaction;
use crate::engine::event::Event;
use crate::engine::finding::Finding;
use crate::job::plan::{Plan, Spec};
use crate::job::program::Program;

#[derive(Debug)]
pub struct Telemetry {
    meters: meters::Meters,
    /// `None` once it is muted.
    log: Mutex<Option<log::Log>>,
    board: Mutex<Board>,
    progress: Mutex<Progress>,
    /// Only a job with `output.prometheus` has them.
    results: Mutex<Option<Results>>,
}

impl Telemetry {
    pub fn new(plan: &Plan) -> Self {
        let (log, board) = (Mutex::new(Some(log::Log::new(plan))), Mutex::new(Board::new(plan, clock::now())));
        Self {
            meters: meters::Meters::new(plan),
            log,
            board,
            progress: Mutex::new(Progress::new(plan)),
            results: Mutex::default(),
        }
    }

    fn log(&self) -> MutexGuard<'_, Option<log::Log>> {
        self.log.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn board(&self) -> MutexGuard<'_, Board> {
        self.board.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn results(&self) -> MutexGuard<'_, Option<Results>> {
        self.results.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Tells it of the job's queries, before the cluster has answered.
    pub(crate) fn introduce(&self, spec: &Spec) {
        self.board().describe(&spec.pipeline, 0);
        *self.results() = spec.options.prometheus.then(|| Results::new(&spec.pipeline));
    }

    pub(crate) fn note(&self, finding: Finding) {
        let finding = match finding {
            Finding::Listed(listing) => {
                let left_out = self.results().as_mut().map_or(0, |results| results.add(&listing));
                self.board().list(listing);
                if left_out == 0 {
                    return;
                }
                Finding::LeftOut(left_out as u64)
            }
            other => other,
        };
        self.board().note(&finding);
        self.meters.note(&finding);
        self.log().iter_mut().for_each(|log| log.note(&finding));
        self.progress().note(&finding, &self.meters);
        self.refresh();
    }

    pub(crate) fn committed(&self, transaction: &Transaction) {
        self.board().committed(clock::now(), transaction);
    }

    /// `None` if the job has no such query, or does not show its rows.
    pub(crate) fn rows(&self, request: &RowsRequest) -> Option<RowsPage> {
        self.board().rows(request)
    }

    pub(crate) fn progress_report(&self) -> ProgressReport {
        self.progress().report()
    }

    /// Sets the gauges that change with the time alone.
    pub(crate) fn refresh(&self) {
        self.meters.watermark_lag.set(self.progress().watermark_lag(clock::now().wall));
    }

    pub fn report(&self, event: Event) {
        if let Event::ShardReleased { shard } = event {
            self.results().iter_mut().for_each(|results| results.release(shard));
        }
        self.meters.report(&event);
        self.log().iter_mut().for_each(|log| log.report(&event));
        self.board().report(clock::now(), event);
    }

    pub fn identify(&self, instance: &str, epoch: &str) {
        self.board().identify(instance, epoch);
    }

    /// Tells it what a plan cannot say.
    pub(crate) fn describe(&self, program: &Program) {
        self.board().describe(&program.pipeline, program.shards as usize);
        self.meters.name_queries(&program.pipeline);
        self.log().iter_mut().for_each(|log| log.describe(program));
    }

    pub fn set_ready(&self, ready: bool) {
        self.meters.ready.set(u8::from(ready));
    }

    pub fn snapshot(&self) -> Snapshot {
        self.board().snapshot(clock::now())
    }

    pub fn last_sample(&self) -> Option<Sample> {
        self.board().last_sample()
    }

    /// Whether it is time to report the merge stage's preview. It never is while nobody looks.
    pub fn wants_preview(&self) -> bool {
        self.board().wants_preview(clock::now())
    }

    /// Logs what has not been logged yet.
    pub fn finish(&self) {
        self.log().iter_mut().for_each(log::Log::finish);
    }

    /// For a command that tells of events in its own words.
    pub fn mute_log(&self) {
        *self.log() = None;
    }
}

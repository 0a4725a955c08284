//! Events and findings to metrics, log lines and the dashboard's figures.

use std::sync::{Mutex, MutexGuard, PoisonError};

use super::board::{Board, Sample, Snapshot};
use super::progress::{Progress, ProgressReport};
use super::{clock, log, meters};
use crate::engine::event::Event;
use crate::engine::finding::Finding;
use crate::job::plan::Plan;
use crate::job::program::Program;

#[derive(Debug)]
pub struct Telemetry {
    meters: meters::Meters,
    /// `None` once it is muted.
    log: Mutex<Option<log::Log>>,
    board: Mutex<Board>,
    progress: Mutex<Progress>,
}

impl Telemetry {
    pub fn new(plan: &Plan) -> Self {
        let (log, board) = (Mutex::new(Some(log::Log::new(plan))), Mutex::new(Board::new(plan, clock::now())));
        Self { meters: meters::Meters::new(plan), log, board, progress: Mutex::new(Progress::new(plan)) }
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

    pub(crate) fn note(&self, finding: Finding) {
        self.meters.note(&finding);
        self.log().iter_mut().for_each(|log| log.note(&finding));
        self.progress().note(&finding, &self.meters);
        self.refresh();
    }

    pub(crate) fn progress_report(&self) -> ProgressReport {
        self.progress().report()
    }

    /// Sets the gauges that change with the time alone.
    pub(crate) fn refresh(&self) {
        self.meters.watermark_lag.set(self.progress().watermark_lag(clock::now().wall));
    }

    pub fn report(&self, event: Event) {
        self.meters.report(&event);
        self.log().iter_mut().for_each(|log| log.report(&event));
        self.board().report(clock::now(), event);
    }

    pub fn identify(&self, instance: &str, epoch: &str) {
        self.board().identify(instance, epoch);
    }

    /// Tells it what a plan cannot say.
    pub(crate) fn describe(&self, program: &Program) {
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

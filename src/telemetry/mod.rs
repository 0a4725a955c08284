//! Events to metrics and log lines.

mod log;
mod meters;

use std::sync::Mutex;

pub use log::warn_of_bad_records;
pub use meters::install;

use crate::event::Event;
use crate::plan::Plan;

#[derive(Debug)]
pub struct Telemetry {
    meters: meters::Meters,
    log: Mutex<log::Log>,
}

impl Telemetry {
    pub fn new(plan: &Plan) -> Self {
        Self { meters: meters::Meters::new(plan), log: Mutex::new(log::Log::new(plan)) }
    }

    pub fn report(&self, event: Event) {
        self.meters.report(&event);
        if let Ok(mut log) = self.log.lock() {
            log.report(&event);
        }
    }

    /// Logs what has not been logged yet.
    pub fn finish(&self) {
        if let Ok(mut log) = self.log.lock() {
            log.finish();
        }
    }
}

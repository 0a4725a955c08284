//! The part of a run that can be reached from outside it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::{Status, Telemetry, clock};
use crate::job::plan::Plan;

/// What all of a run's threads share with each other, and with the HTTP server.
#[derive(Debug)]
pub struct Shared {
    pub telemetry: Telemetry,
    pub status: Status,
    stopping: AtomicBool,
}

impl Shared {
    pub fn new(plan: &Plan) -> Arc<Self> {
        Arc::new(Self { telemetry: Telemetry::new(plan), status: Status::default(), stopping: AtomicBool::new(false) })
    }

    /// Asks every thread to finish what it is committing, leave its group and return.
    pub fn stop(&self) {
        self.stopping.store(true, Ordering::Relaxed);
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.stopping.load(Ordering::Relaxed)
    }

    /// Sleeps, but not past a request to stop.
    pub(crate) fn sleep(&self, time: Duration) {
        let until = clock::now().steady + time.as_secs_f64();
        while !self.is_stopping() && clock::now().steady < until {
            std::thread::sleep(clock::until(until).min(Duration::from_millis(100)));
        }
    }
}

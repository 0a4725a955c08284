//! The part of a run that can be reached from outside it.

use std::convert::Infallible;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, TryRecvError};

use super::{Status, Telemetry};
use crate::job::plan::Plan;

/// What all of a run's threads share with each other, and with the HTTP server.
#[derive(Debug)]
pub struct Shared {
    pub telemetry: Telemetry,
    pub status: Status,
    /// Dropping it wakes every thread that waits on `stopped`.
    running: Mutex<Option<Sender<Infallible>>>,
    stopped: Receiver<Infallible>,
}

impl Shared {
    pub fn new(plan: &Plan) -> Arc<Self> {
        let (running, stopped) = crossbeam_channel::bounded(1);
        let running = Mutex::new(Some(running));
        Arc::new(Self { telemetry: Telemetry::new(plan), status: Status::default(), running, stopped })
    }

    /// Asks every thread to finish what it is committing, leave its group and return.
    pub fn stop(&self) {
        *self.running.lock().unwrap_or_else(PoisonError::into_inner) = None;
    }

    /// A channel that closes when the run is asked to stop.
    pub(crate) fn stopped(&self) -> &Receiver<Infallible> {
        &self.stopped
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.stopped.try_recv() == Err(TryRecvError::Disconnected)
    }

    /// Sleeps, but not past a request to stop.
    pub(crate) fn sleep(&self, time: Duration) {
        _ = self.stopped.recv_timeout(time);
    }
}

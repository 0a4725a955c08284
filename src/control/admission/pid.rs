//! Spark Streaming's backpressure, as a baseline. It limits each job's size, and never drops.

use super::jobs::Jobs;
use super::order::{self, Order, Route, Waiting};
use crate::model::block::Offset;
use crate::model::time::Seconds;

/// Spark's defaults. Its proportional gain is 1, which sets the rate to that of the last job, and it has no derivative.
const INTEGRAL_GAIN: f64 = 0.2;
const RATE_MIN: f64 = 100.0;

#[derive(Debug)]
pub struct Pid {
    jobs: Jobs,
    /// Records a second.
    rate: f64,
}

impl Pid {
    pub fn new(interval: Seconds) -> Self {
        Self { jobs: Jobs::new(interval), rate: RATE_MIN }
    }

    pub fn interval(&self) -> Seconds {
        self.jobs.interval
    }

    pub fn decide(&mut self, now: Seconds, in_hand: u64, queues: &[Waiting<'_>]) -> Option<Vec<Order>> {
        if !self.jobs.tick(now, in_hand) {
            return None;
        }
        if let Some(job) = self.jobs.finished.take() {
            let processing_rate = job.records / job.processed;
            self.rate = (processing_rate * (1.0 - INTEGRAL_GAIN * job.waited / self.interval())).max(RATE_MIN);
        }
        let ends = order::oldest(queues, self.rate * self.interval(), now);
        self.jobs.submit(now, queues.iter().zip(&ends).map(|(queue, end)| end.abs_diff(queue.from)).sum());
        let order = |(queue, end): (&Waiting<'_>, Offset)| {
            let mut route = Route::new(queue.from);
            route.push(end, true);
            route.then_wait()
        };
        Some(queues.iter().zip(ends).map(order).collect())
    }
}

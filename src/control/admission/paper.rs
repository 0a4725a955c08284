//! The Dslash paper's controllers, `psd` and `ps`.
//!
//! Shedding is the paper's. The law by which `n` follows job latency is a reconstruction: that section of the paper
//! was not available.

use super::Costs;
use super::jobs::Jobs;
use super::order::{self, Order, Route, Waiting};
use crate::model::block::Offset;
use crate::model::time::Seconds;

/// The gain `q`. At 0.1 it is too slow to follow a load, and at 2 it oscillates.
const GAIN: f64 = 0.5;

/// The least `n`, and the first.
const ADMITTED_MIN: f64 = 100.0;

#[derive(Debug)]
pub struct Paper {
    /// `L*`
    target: Seconds,
    /// Whether what a job leaves waits for the next, as in `psd`, or is dropped at once, as in `ps`.
    delays: bool,
    jobs: Jobs,
    /// `n`
    admitted: f64,
    /// `ĉ`, the last job's latency for each of its records.
    cost: Seconds,
}

impl Paper {
    pub fn new(target: Seconds, interval: Seconds, delays: bool) -> Self {
        Self { target, delays, jobs: Jobs::new(interval), admitted: ADMITTED_MIN, cost: 0.0 }
    }

    pub fn interval(&self) -> Seconds {
        self.jobs.interval
    }

    /// The longest wait `w*` after which a block can still meet the target. If even the newest interval could be
    /// shed, no job might run, and nothing would be measured again.
    fn max_wait(&self) -> Seconds {
        (self.target - self.admitted * self.cost).max(self.interval())
    }

    pub fn decide(&mut self, now: Seconds, costs: &Costs, in_hand: u64, queues: &[Waiting<'_>]) -> Option<Vec<Order>> {
        if !self.jobs.tick(now, in_hand) {
            return None;
        }
        if let Some(job) = self.jobs.finished.take() {
            let latency = job.waited + job.processed + costs.overhead();
            self.cost = latency / job.records;
            // From what the job held and not from the old `n`, or a quiet hour would wind `n` up before a spike.
            self.admitted = (job.records + GAIN * (self.interval() - latency) / self.cost).max(ADMITTED_MIN);
        }
        let expiry = now - self.max_wait();
        let kept_from =
            |queue: &Waiting<'_>, time| queue.before(time).min(queue.arrivals.sheddable_end()).max(queue.from);
        let kept: Vec<_> = queues.iter().map(|queue| Waiting { from: kept_from(queue, expiry), ..*queue }).collect();
        let ends = order::oldest(&kept, self.admitted, now);
        let order = |((queue, kept), &end): ((&Waiting<'_>, &Waiting<'_>), &Offset)| {
            let mut route = Route::new(queue.from);
            // The job stands for what is dropped beside it, but not for what a stall has left from long before.
            route.push(kept_from(queue, expiry - self.interval()), false);
            if self.delays {
                route.sample_run(end, kept.from..end);
            } else {
                route.sample_run(end.max(queue.arrivals.sheddable_end()), kept.from..end);
                route.push(queue.arrivals.end(), true);
            }
            route.then_wait()
        };
        let orders: Vec<Order> = queues.iter().zip(&kept).zip(&ends).map(order).collect();
        self.jobs.submit(now, kept.iter().zip(ends).map(|(queue, end)| end.abs_diff(queue.from)).sum());
        Some(orders)
    }
}

#[cfg(test)]
mod tests {
    use super::super::arrivals::ArrivalTimes;
    use super::*;

    /// The steps of the first job, after 8 s of 100 offsets a second.
    fn first_job(delays: bool) -> Vec<(std::ops::Range<Offset>, bool)> {
        let mut arrivals = ArrivalTimes::new(0.0, 0);
        (1..=8).for_each(|second| arrivals.observe(second as f64, second * 100));
        let queues = [Waiting { arrivals: &arrivals, from: 0 }];
        Paper::new(6.0, 2.0, delays).decide(8.0, &Costs::new(1, true), 0, &queues).unwrap()[0].ranges(0).collect()
    }

    #[test]
    fn psd_keeps_what_a_job_leaves_and_ps_drops_it() {
        assert_eq!(first_job(true), [(0..200, false), (200..300, true)]);
        assert_eq!(first_job(false), [(0..200, false), (200..300, true), (300..798, false), (798..800, true)]);
    }
}

//! How many bytes a transaction may hold, by the speed at which the broker has been taking them.
//!
//! A transaction that outlasts its timeout is aborted, and at the same size its retry would be too. Under a producer
//! quota the job would then never write anything. A quota lets a burst through at full speed and throttles what
//! follows, so one quick commit proves little: the size grows in small steps, and speed is an average.

use std::time::Duration;

use super::driver::Outcome;
use super::finding::Finding;
use crate::model::time::Seconds;

/// The size before anything is measured.
pub const FIRST: usize = 1 << 20;

const GROWTH: f64 = 1.5;

/// The share of the timeout that a transaction should take. It is small because Kafka throttles each request for all
/// that the client is over its quota, so a transaction can take many times its own share.
const AIM: f64 = 0.1;

/// The average covers about this much time spent in commits. A quota is measured over 11 s by default.
const MEMORY: Seconds = 20.0;

/// Below this, the time of a transaction says nothing about its bytes.
const TELLING: usize = 64 << 10;

/// Only a commit that takes [`NEAR_TIMEOUT`] brings the size under this. If every commit is slow whatever it holds,
/// smaller ones are no cure.
const USUAL_LEAST: usize = 256 << 10;
const NEAR_TIMEOUT: f64 = 0.6;

const LEAST: usize = 16 << 10;

#[derive(Debug)]
pub struct CommitSize {
    bytes: usize,
    aim: Seconds,
    /// Recent transactions' bytes, and the time that they took.
    written: (f64, Seconds),
}

impl CommitSize {
    pub fn new(timeout: Duration) -> Self {
        Self { bytes: FIRST, aim: AIM * timeout.as_secs_f64(), written: (0.0, 0.0) }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// A transaction of this many bytes has ended. Returns a finding if it was slow.
    pub fn handle_outcome(&mut self, bytes: usize, took: Seconds, outcome: Outcome) -> Option<Finding> {
        let is_slow = took > 2.0 * self.aim && bytes >= TELLING;
        if outcome == Outcome::Committed && (is_slow || bytes >= self.bytes / 2) {
            self.measure(bytes as f64, took.max(1e-6));
        } else if is_slow {
            self.bytes = (bytes / 8).min(self.bytes / 2).clamp(LEAST, FIRST);
            // The next commits may be quick, on a quota's allowance. This keeps them from raising the size at once.
            self.written = (self.bytes as f64 * took / self.aim, took);
        }
        is_slow.then_some(Finding::SlowCommit { bytes, took, limit: self.bytes })
    }

    fn measure(&mut self, bytes: f64, took: Seconds) {
        let fade = (-took / MEMORY).exp();
        self.written = (self.written.0 * fade + bytes, self.written.1 * fade + took);
        // The average is slow to see a quota that has just begun, so the last speed is a bound too.
        let speed = (self.written.0 / self.written.1).min(2.0 * bytes / took);
        let fitting = (speed * self.aim).min(GROWTH * self.bytes as f64) as usize;
        let is_near_timeout = took > NEAR_TIMEOUT / AIM * self.aim;
        self.bytes = fitting.max(if is_near_timeout { LEAST } else { self.bytes.min(USUAL_LEAST) });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TIMEOUT: Duration = Duration::from_secs(15);

    /// Makes 40 full transactions, and returns how many of them timed out.
    fn commit(size: &mut CommitSize, time: impl Fn(f64) -> Seconds) -> usize {
        let timeout = TIMEOUT.as_secs_f64();
        let mut times_out = || {
            let took = time(size.bytes() as f64);
            let outcome = if took > timeout { Outcome::Aborted } else { Outcome::Committed };
            size.handle_outcome(size.bytes(), took.min(timeout), outcome);
            took > timeout
        };
        (0..40).filter(|_| times_out()).count()
    }

    #[test]
    fn a_quota_that_begins_costs_few_timeouts_and_one_that_ends_is_forgotten() {
        for (quota, timeouts) in [(200e3, 1), (10e3, 2)] {
            let mut size = CommitSize::new(TIMEOUT);
            assert_eq!(commit(&mut size, |bytes| 0.02 + bytes / 100e6), 0);
            assert!(size.bytes() > 100 << 20);
            assert_eq!(commit(&mut size, |bytes| 0.02 + bytes / quota), timeouts);
            assert!((1.0..4.0).contains(&(size.bytes() as f64 / quota)), "{size:?}");
            (0..3).for_each(|_| _ = commit(&mut size, |bytes| 0.02 + bytes / 100e6));
            assert!(size.bytes() > 16 << 20, "{size:?}");
        }
    }

    #[test]
    fn a_broker_that_is_slow_or_away_whatever_the_size_does_not_make_transactions_tiny() {
        let mut size = CommitSize::new(TIMEOUT);
        assert!(size.handle_outcome(500, 15.0, Outcome::Unknown).is_none());
        assert_eq!(size.bytes(), FIRST);
        commit(&mut size, |_| 8.0);
        assert_eq!(size.bytes(), USUAL_LEAST);
    }
}

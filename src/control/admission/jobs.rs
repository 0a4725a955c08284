//! The paper's jobs: one is submitted at each tick, and they finish first come, first served.

use std::collections::VecDeque;

use crate::model::time::Seconds;

/// The paper lets this many jobs run at once.
const RUNNING_MAX: usize = 4;

#[derive(Clone, Copy, Debug)]
pub struct Finished {
    pub records: f64,
    /// From its submission until the job before it had finished.
    pub waited: Seconds,
    pub processed: Seconds,
}

#[derive(Debug)]
pub struct Jobs {
    /// The paper's `β`.
    pub interval: Seconds,
    tick_at: Seconds,
    /// Each one's size and when it was submitted.
    running: VecDeque<(u64, Seconds)>,
    finished_at: Seconds,
    /// The latest to finish since the last tick.
    pub finished: Option<Finished>,
}

impl Jobs {
    pub fn new(interval: Seconds) -> Self {
        let never = f64::NEG_INFINITY;
        Self { interval, tick_at: never, running: VecDeque::new(), finished_at: never, finished: None }
    }

    /// Whether to submit a job now. `in_hand` is the offsets that are admitted and not mapped yet.
    pub fn tick(&mut self, now: Seconds, in_hand: u64) -> bool {
        while let Some(&(size, submitted_at)) = self.running.front()
            && in_hand <= self.running.iter().skip(1).map(|&(size, _)| size).sum()
        {
            let started_at = submitted_at.max(self.finished_at);
            let (waited, processed) = (started_at - submitted_at, (now - started_at).max(1e-3));
            self.finished = Some(Finished { records: size as f64, waited, processed });
            self.finished_at = now;
            self.running.pop_front();
        }
        let due = now >= self.tick_at;
        if due {
            self.tick_at = (self.tick_at + self.interval).max(now + self.interval / 2.0);
        }
        due && self.running.len() < RUNNING_MAX
    }

    pub fn submit(&mut self, now: Seconds, size: u64) {
        self.running.extend((size > 0).then_some((size, now)));
    }
}

//! How often the stage samples the logs' ends, and commits.
//!
//! Shedding needs fine births and short batches. A job that keeps up would pay for both and gain nothing, so it takes
//! them only while work is piling up, and for a moment after.

use crate::plan::{Control, Overload};
use crate::time::Seconds;

/// How long the pace stays quick after the last sign of pressure, and how long logs must not grow for it to be slowest.
const LINGER: Seconds = 2.0;

/// With no pressure, a sample of the ends stands for this many, up to the longest interval of any job.
const CALM_SAMPLES: f64 = 5.0;

#[derive(Debug)]
pub struct Pace {
    /// The intervals of samples and of commits: under pressure, and without.
    quick: (Seconds, Seconds),
    calm: (Seconds, Seconds),
    pressed_at: Seconds,
    grew_at: Seconds,
}

impl Pace {
    pub fn new(overload: &Overload) -> Self {
        let quick = (overload.sample_interval().as_secs_f64(), overload.commit_interval.as_secs_f64());
        let samples = (CALM_SAMPLES * quick.0).min(Overload::INTERVAL_MAX.as_secs_f64());
        // The controllers that are there for comparison keep to their own tick.
        let relaxes = matches!(overload.control, Control::Deadline | Control::Off);
        let calm = if relaxes { (samples, overload.calm_commit_interval.as_secs_f64()) } else { quick };
        Self { quick, calm, pressed_at: f64::NEG_INFINITY, grew_at: f64::NEG_INFINITY }
    }

    pub fn handle_pressure(&mut self, now: Seconds) {
        self.pressed_at = now;
    }

    pub fn handle_growth(&mut self, now: Seconds) {
        self.grew_at = now;
    }

    pub fn sample_interval(&self, now: Seconds) -> Seconds {
        match (now - self.pressed_at < LINGER, now - self.grew_at < LINGER) {
            (true, _) => self.quick.0,
            (false, true) => self.calm.0,
            (false, false) => 2.0 * self.calm.0,
        }
    }

    pub fn commit_interval(&self, now: Seconds) -> Seconds {
        if now - self.pressed_at < LINGER { self.quick.1 } else { self.calm.1 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::{self, Isolated, Purpose};

    fn pace(overload: &str) -> Pace {
        let text = format!("window.size = '1s'\naggregate = {{}}\noverload = {{ {overload} }}");
        Pace::new(&config::parse(&text, Purpose::Local, &Isolated).unwrap().overload)
    }

    #[test]
    fn the_pace_is_quick_under_pressure_and_slowest_in_silence() {
        let mut pace = pace("latency_target = '1s'");
        pace.handle_pressure(10.0);
        pace.handle_growth(11.0);
        let paces = [11.0, 12.5, 13.5].map(|now| (pace.sample_interval(now), pace.commit_interval(now)));
        assert_eq!(paces, [(0.02, 0.05), (0.1, 0.1), (0.2, 0.1)]);
    }

    #[test]
    fn a_batch_interval_that_is_set_always_holds() {
        assert_eq!(pace("latency_target = '1s', batch_interval = '30ms'").commit_interval(0.0), 0.03);
    }
}

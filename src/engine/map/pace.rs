//! How often the stage decides, reports, has the logs' end offsets polled, and commits.
//!
//! Shedding needs precise arrival times and short batches. A job that keeps up would pay for both and gain nothing, so
//! it takes them only while work is piling up, and for a moment after.
//!
//! While debts are repaid, all that commits cost is taken from backfill. So they are then as rare as the target allows.
//!
//! While no log grows, the ends are polled too seldom to date an arrival. But a fetch is parked at each end then, which
//! the first new record answers. So that record is taken to be no older than [`Pace::handle_growth`] says.

use crate::control::admission::Overload;
use crate::model::time::Seconds;

/// Admission looks at every partition, so it runs at most this often, however many events there are.
const DECIDE_EVERY: Seconds = 0.002;

const REPORT_EVERY: Seconds = 0.1;

/// How long the pace stays quick after the last sign of pressure, and how long logs must not grow for it to be slowest.
const LINGER: Seconds = 2.0;

/// With no pressure, the ends are polled this many times less often, but at least every [`Overload::INTERVAL_MAX`].
const CALM_SAMPLES: f64 = 5.0;

/// While debts are repaid, a batch stays open this many times longer than it does in calm, up to [`Overload::INTERVAL_MAX`].
const REPAYING_COMMITS: f64 = 4.0;

/// How often the ends are polled while no log grows.
const SILENT_SAMPLE: Seconds = 0.2;

#[derive(Debug)]
pub struct Pace {
    /// The intervals under pressure, without, and while no log grows.
    samples: [Seconds; 3],
    commits: [Seconds; 3],
    repaying_commit: Seconds,
    pressed_at: Seconds,
    grew_at: Seconds,
    decided_at: Seconds,
    reported_at: Seconds,
}

impl Pace {
    pub fn new(overload: &Overload) -> Self {
        let (sample, commit) = (overload.sample_interval().as_secs_f64(), overload.commit_interval.as_secs_f64());
        let (samples, commits) = if overload.control.has_tick() {
            ([sample; 3], [commit; 3])
        } else {
            let calm_sample = (CALM_SAMPLES * sample).min(Overload::INTERVAL_MAX.as_secs_f64());
            let calm_commit = overload.calm_commit_interval.as_secs_f64();
            ([sample, calm_sample, SILENT_SAMPLE], [commit, calm_commit, calm_commit])
        };
        // An interval that the job sets, or that goes with a tick, is the same at any pace.
        let longer = (REPAYING_COMMITS * commits[1]).min(Overload::INTERVAL_MAX.as_secs_f64());
        let (repaying_commit, never) = (if commits[0] < commits[1] { longer } else { commits[1] }, f64::NEG_INFINITY);
        Self {
            samples,
            commits,
            repaying_commit,
            pressed_at: never,
            grew_at: never,
            decided_at: never,
            reported_at: never,
        }
    }

    /// Whether a decision is due. If so, it counts as made.
    pub fn take_decision(&mut self, now: Seconds) -> bool {
        take(&mut self.decided_at, now, DECIDE_EVERY)
    }

    /// When to wake for a decision, if no event brings a tick before.
    pub fn next_decision(&self) -> Seconds {
        self.decided_at + 2.0 * DECIDE_EVERY
    }

    pub fn decide_at_once(&mut self) {
        self.decided_at = f64::NEG_INFINITY;
    }

    /// Whether a report is due. If so, it counts as made.
    pub fn take_report(&mut self, now: Seconds) -> bool {
        take(&mut self.reported_at, now, REPORT_EVERY)
    }

    pub fn handle_pressure(&mut self, now: Seconds) {
        self.pressed_at = now;
    }

    /// If this ends a silence, returns the time until which the logs had not grown, given that of their last poll.
    /// A process that was frozen missed a poll too, so nothing is assumed beyond when that was due.
    pub fn handle_growth(&mut self, now: Seconds) -> Option<impl Fn(Seconds) -> Seconds + use<>> {
        let (interval, doubt) = (self.sample_interval(now), 2.0 * self.samples[1]);
        self.grew_at = now;
        (interval > doubt).then_some(move |polled_at: Seconds| now.min(polled_at + interval) - doubt)
    }

    pub fn sample_interval(&self, now: Seconds) -> Seconds {
        self.choose(now, self.samples)
    }

    pub fn commit_interval(&self, now: Seconds, is_repaying: bool) -> Seconds {
        self.choose(
            now,
            if is_repaying { [self.commits[0], self.repaying_commit, self.repaying_commit] } else { self.commits },
        )
    }

    fn choose(&self, now: Seconds, [pressed, calm, silent]: [Seconds; 3]) -> Seconds {
        match (now - self.pressed_at < LINGER, now - self.grew_at < LINGER) {
            (true, _) => pressed,
            (false, true) => calm,
            (false, false) => silent,
        }
    }
}

fn take(done_at: &mut Seconds, now: Seconds, every: Seconds) -> bool {
    let is_due = now - *done_at >= every;
    if is_due {
        *done_at = now;
    }
    is_due
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::config::{self, Isolated, Purpose};

    fn pace(overload: &str) -> Pace {
        let text = format!("window.size = '1s'\naggregate = {{}}\noverload = {{ {overload} }}");
        Pace::new(&config::parse(&text, Purpose::Local, &Isolated).unwrap().overload)
    }

    #[test]
    fn the_pace_is_quick_under_pressure_and_slowest_in_silence() {
        let mut pace = pace("latency_target = '1s'");
        pace.handle_pressure(10.0);
        pace.handle_growth(11.0);
        let paces = [11.0, 12.5, 13.5].map(|now| (pace.sample_interval(now), pace.commit_interval(now, false)));
        assert_eq!(paces, [(0.02, 0.05), (0.1, 0.1), (0.2, 0.1)]);
    }

    #[test]
    fn the_first_growth_after_a_silence_is_fresh_unless_a_poll_was_missed() {
        let mut pace = pace("latency_target = '250ms'");
        let quiet_until = pace.handle_growth(10.0).unwrap();
        assert_eq!([9.85, 3.0].map(|polled_at| (quiet_until(polled_at) * 1e3).round()), [9_950.0, 3_150.0]);
        assert!(pace.handle_growth(11.0).is_none());
    }

    #[test]
    fn a_controller_with_a_tick_never_slows() {
        let pace = pace("latency_target = '1s', control = 'psd'");
        assert_eq!((pace.sample_interval(60.0), pace.commit_interval(60.0, true)), (0.02, 0.05));
    }

    #[test]
    fn commits_are_rarest_while_debts_are_repaid_in_calm() {
        let mut pace = pace("latency_target = '200ms'");
        pace.handle_pressure(10.0);
        let intervals =
            [(11.0, true), (13.0, false), (13.0, true)].map(|(now, repays)| pace.commit_interval(now, repays));
        assert_eq!(intervals, [0.01, 0.02, 0.08]);
    }

    #[test]
    fn a_batch_interval_that_is_set_always_holds() {
        assert_eq!(pace("latency_target = '1s', batch_interval = '30ms'").commit_interval(0.0, true), 0.03);
    }
}

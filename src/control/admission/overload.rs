//! `[overload]`, validated.

use std::time::Duration;

use crate::model::time::Millis;

#[derive(Clone, Debug)]
pub struct Overload {
    pub latency_target: Option<Duration>,
    pub control: Control,
    /// The longest that a settled block waits for its transaction to begin: under pressure, and without.
    pub commit_interval: Duration,
    pub calm_commit_interval: Duration,
    /// The paper's `β`, for the controllers that admit one job at each tick.
    pub batch_interval: Duration,
    pub backfill: bool,
    pub max_debt: Millis,
    pub shadow: bool,
    /// The indexes of the input topics that are never shed.
    pub protect: Vec<usize>,
}

impl Overload {
    /// Between the commits of a busy job, and its samples, however lax its target.
    pub const INTERVAL_MAX: Duration = Duration::from_millis(100);

    /// The target that shedding enforces, or in shadow would.
    pub fn deadline(&self) -> Option<Duration> {
        self.latency_target.filter(|_| self.control.sheds())
    }

    /// How often the ends of the input are sampled under pressure, which is also how much too old an offset may be
    /// taken for.
    pub fn sample_interval(&self) -> Duration {
        let from_target = self.deadline().map_or(Duration::MAX, |target| target / 50);
        from_target.clamp(Duration::from_millis(5), Self::INTERVAL_MAX)
    }

    /// How long the broker may park a fetch, and so a seek behind it. Below the floor, empty fetches keep an idle job
    /// busy.
    pub fn fetch_wait(&self) -> Duration {
        self.sample_interval().max(Duration::from_millis(10))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Control {
    Deadline,
    Off,
    /// The paper's placement, shedding and delaying.
    Psd,
    /// The same with no delaying.
    Ps,
    /// Spark's backpressure.
    Pid,
}

impl Control {
    pub const NAMES: [(&str, Self); 5] =
        [("off", Self::Off), ("pid", Self::Pid), ("ps", Self::Ps), ("psd", Self::Psd), ("deadline", Self::Deadline)];

    pub fn sheds(self) -> bool {
        !matches!(self, Self::Off | Self::Pid)
    }

    /// Whether it admits once in each `batch_interval`, as the controllers that are there for comparison do.
    pub fn has_tick(self) -> bool {
        matches!(self, Self::Psd | Self::Ps | Self::Pid)
    }
}

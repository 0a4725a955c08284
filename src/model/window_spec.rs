//! A query's windows: where they start and end, and when they write their rows.
//!
//! A window is known by its end, and is made of whole panes. Sessions have panes too, which are as long as the gap.
//! So the records of one group in one pane are always of one session.

use std::fmt;

use super::grid::{DAY, Grid};
use super::time::{Millis, NEVER};
use super::window::Windows;

/// Each window is summed from its panes, and each record shows in this many rows.
pub const PANES_MAX: i64 = 10_080;

/// Sessions end at any time. What has to count time in steps takes steps of this length for them.
pub const SESSION_TICK: Millis = 1_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WindowKind {
    /// They tumble if the two are the same.
    Hop {
        size: Grid,
        every: Grid,
    },
    /// All windows of one `period` start with it, and each is a `step` longer than the last.
    Cumulate {
        period: Grid,
        step: Grid,
    },
    Session {
        gap: Millis,
    },
}

/// Why two lengths make no windows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mismatch {
    /// One follows a calendar, and the other does not, or not the same.
    Unlike,
    Indivisible,
    TooMany,
}

impl WindowKind {
    pub fn hop(size: Grid, every: Grid) -> Result<Self, Mismatch> {
        size.is_like(every).then_some(()).ok_or(Mismatch::Unlike)?;
        fits(every, size.length(), size).map(|()| Self::Hop { size, every })
    }

    pub fn cumulate(period: Grid, step: Grid) -> Result<Self, Mismatch> {
        let whole = match (period, step) {
            _ if period.is_like(step) => period.length(),
            (Grid::Days(..), Grid::Fixed(_)) => period.length(),
            (Grid::Months(..), _) => DAY,
            _ => return Err(Mismatch::Unlike),
        };
        fits(step, whole, period).map(|()| Self::Cumulate { period, step })
    }

    /// The size of the windows, if each record is in one and can tell which.
    pub fn tumbling(self) -> Option<Grid> {
        if let Self::Hop { size, every } = self { (size == every).then_some(size) } else { None }
    }

    /// For people, to follow "a row for each group and".
    pub fn words(self) -> String {
        match self {
            Self::Hop { size, every } if size == every => format!("window of {}", size.words()),
            Self::Hop { size, every } => format!("window of {}, every {}", size.words(), every.words()),
            Self::Cumulate { period, step } => format!("step of {}, up to {}", step.words(), period.words()),
            Self::Session { gap } => format!("session with a gap of {}", Grid::Fixed(gap).words()),
        }
    }
}

fn fits(pane: Grid, whole: Millis, window: Grid) -> Result<(), Mismatch> {
    match pane.length() {
        length if whole % length != 0 => Err(Mismatch::Indivisible),
        length if window.length() / length > PANES_MAX => Err(Mismatch::TooMany),
        _ => Ok(()),
    }
}

/// Fingerprints hash this spelling, so it never changes.
impl fmt::Display for WindowKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Hop { size, every } => write!(f, "{size}/{every}"),
            Self::Cumulate { period, step } => write!(f, "cumulate {period}/{step}"),
            Self::Session { gap } => write!(f, "session {gap}"),
        }
    }
}

/// The keys of `[window]` that a query may set for itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Timing {
    /// For how long after its end a window still takes records.
    pub correct_for: Millis,
    /// For how long a group gets rows in the windows that have no record of it.
    pub fill: Millis,
    /// On the steady clock.
    pub emit_every: Option<Millis>,
}

impl Timing {
    /// Whether rows are written because they have changed, and not only when their window closes or becomes final.
    pub fn refreshes(self) -> bool {
        self.emit_every.is_some() || self.correct_for > 0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct WindowSpec {
    pub kind: WindowKind,
    pub lateness: Millis,
    pub timing: Timing,
}

impl From<Windows> for WindowSpec {
    fn from(Windows { size, every, lateness }: Windows) -> Self {
        let kind = WindowKind::Hop { size: Grid::Fixed(size), every: Grid::Fixed(every) };
        Self { kind, lateness, timing: Timing::default() }
    }
}

impl WindowSpec {
    pub fn gap(&self) -> Option<Millis> {
        if let WindowKind::Session { gap } = self.kind { Some(gap) } else { None }
    }

    /// The start of the pane that holds `time`. For a watermark, that is the end of the last window that it closes.
    pub fn pane(&self, time: Millis) -> Millis {
        match self.kind {
            _ if time == NEVER => NEVER,
            WindowKind::Cumulate { period, step: Grid::Fixed(step) } => time - (time - period.floor(time)) % step,
            _ => self.panes().floor(time),
        }
    }

    /// The end of that pane, and so of the first window that holds `time`.
    pub fn first_end(&self, time: Millis) -> Millis {
        match self.kind {
            _ if time == NEVER => NEVER + 1,
            // A day may be shorter than its steps.
            WindowKind::Cumulate { period, step: Grid::Fixed(step) } => {
                (self.pane(time) + step).min(period.shift(time, 1))
            }
            _ => self.panes().shift(time, 1),
        }
    }

    /// The end of the last window that holds `time`. For sessions, it is the latest that one can end which goes no
    /// further than that pane.
    pub fn last_end(&self, time: Millis) -> Millis {
        match self.kind {
            _ if time == NEVER => NEVER + 1,
            WindowKind::Hop { size, every } => every.shift(time, size.length() / every.length()),
            WindowKind::Cumulate { period, .. } => period.shift(time, 1),
            WindowKind::Session { .. } => self.panes().shift(time, 2),
        }
    }

    /// The end of the last window in which a record at `time` causes a row, if only by `fill`.
    pub fn reach(&self, time: Millis) -> Millis {
        self.last_end(if self.timing.fill == 0 { time } else { self.first_end(time) - 1 + self.timing.fill })
    }

    /// The start of the window that ends at `end`.
    pub fn start(&self, end: Millis) -> Millis {
        match self.kind {
            WindowKind::Hop { size, every } => every.shift(end - 1, 1 - size.length() / every.length()),
            WindowKind::Cumulate { period, .. } => period.floor(end - 1),
            WindowKind::Session { .. } => self.pane(end - 1),
        }
    }

    /// The ends of the windows that hold `time`.
    pub fn ends(&self, time: Millis) -> impl Iterator<Item = Millis> {
        let last = self.last_end(time);
        std::iter::successors(Some(self.first_end(time)), move |&end| (end < last).then(|| self.first_end(end)))
    }

    /// The least watermark for which a record at `time` is late. Any record could lengthen a session that ends after it.
    pub fn late_at(&self, time: Millis) -> Millis {
        self.timing.correct_for + if self.gap().is_some() { time + 1 } else { self.first_end(time) }
    }

    /// The end of the last window that has closed at a watermark.
    pub fn closed_by(&self, watermark: Millis) -> Millis {
        if self.gap().is_some() { watermark } else { self.pane(watermark) }
    }

    pub fn panes(&self) -> Grid {
        match self.kind {
            WindowKind::Hop { every: panes, .. } | WindowKind::Cumulate { step: panes, .. } => panes,
            WindowKind::Session { gap } => Grid::Fixed(gap),
        }
    }

    /// The fixed windows that the map stage keeps time by. They are as long as any of `specs`, and one ends whenever
    /// one of those does.
    pub fn common(specs: impl Iterator<Item = Self>) -> Windows {
        fn gcd(a: Millis, b: Millis) -> Millis {
            if b == 0 { a } else { gcd(b, a % b) }
        }
        let fixed = specs.map(|Self { kind, lateness, .. }| match kind {
            WindowKind::Hop { size, every } => Windows { size: size.length(), every: every.unit(), lateness },
            WindowKind::Cumulate { period, step } => {
                Windows { size: period.length(), every: gcd(period.unit(), step.unit()), lateness }
            }
            WindowKind::Session { gap } => Windows { size: 2 * gap, every: SESSION_TICK, lateness },
        });
        let joined = |a: Windows, b: Windows| Windows { size: a.size.max(b.size), every: gcd(a.every, b.every), ..a };
        fixed.reduce(joined).unwrap_or(Windows::NONE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::timezone::Timezone;

    const HOUR: Millis = 3_600_000;

    fn spec(kind: Result<WindowKind, Mismatch>) -> WindowSpec {
        WindowSpec { kind: kind.unwrap(), lateness: 0, timing: Timing::default() }
    }

    #[test]
    fn the_last_step_of_a_short_day_ends_with_the_day() {
        let day = Grid::Days(1, Timezone::named("Europe/Berlin").unwrap());
        let (windows, midnight) = (spec(WindowKind::cumulate(day, Grid::Fixed(8 * HOUR))), 1_711_839_600_000);
        assert_eq!(Vec::from_iter(windows.ends(midnight).map(|end| (end - midnight) / HOUR)), [8, 16, 23]);
        assert_eq!(
            [windows.start(midnight + 23 * HOUR), windows.pane(midnight + 24 * HOUR)],
            [midnight, midnight + 23 * HOUR]
        );
    }

    #[test]
    fn fill_reaches_the_windows_that_start_within_it() {
        let windows = spec(WindowKind::hop(Grid::Fixed(10), Grid::Fixed(10)));
        let reach = |fill| WindowSpec { timing: Timing { fill, ..Timing::default() }, ..windows }.reach(3);
        assert_eq!([0, 1, 10, 11, 30].map(reach), [10, 20, 20, 30, 40]);
    }

    #[test]
    fn lengths_must_fit_each_other() {
        let [day, week] = [1, 7].map(|days| Grid::Days(days, Timezone::utc()));
        let (month, hour) = (Grid::Months(1, Timezone::utc()), Grid::Fixed(HOUR));
        assert_eq!([(day, hour), (month, day)].map(|(a, b)| WindowKind::hop(a, b)), [Err(Mismatch::Unlike); 2]);
        assert!([(day, hour), (month, day), (week, day)].iter().all(|&(a, b)| WindowKind::cumulate(a, b).is_ok()));
        assert_eq!(WindowKind::cumulate(month, week), Err(Mismatch::Indivisible));
        assert_eq!(WindowKind::cumulate(day, Grid::Fixed(1_000)), Err(Mismatch::TooMany));
    }
}

//! The demo's live summary: a line a second while there is anything to see, and one group's rows as they come.

use std::net::SocketAddr;
use std::ops::Range;

use indicatif::HumanCount;

use crate::cli::print;
use crate::lab::demo::{Audit, News};
use crate::model::time::Millis;
use crate::observe::board::Sample;

const HEADER: &str = "    time  offered/s     read/s     shed/s  backfill/s       debt    latency\n";

/// After this many lines of calm, the rest would only push the burst off the screen.
const CALM_LINES: u32 = 3;

/// Three digits and a prefix.
pub fn compact(count: u64) -> String {
    let scales = [(1e9, "G"), (1e6, "M"), (1e3, "k")];
    let Some((scale, prefix)) = scales.into_iter().find(|(scale, _)| count as f64 >= 0.9995 * scale) else {
        return count.to_string();
    };
    let number = count as f64 / scale;
    format!("{number:.*}{prefix}", usize::from(number < 99.95) + usize::from(number < 9.995))
}

fn clock_time(time: Millis) -> String {
    let time = jiff::Timestamp::from_millisecond(time).unwrap_or_default();
    time.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%H:%M:%S").to_string()
}

pub struct Narrator {
    /// The dashboard, in a demo that goes on until it is stopped.
    dashboard: Option<SocketAddr>,
    shown: Option<Sample>,
    calm_lines: u32,
    has_shed: bool,
    peak: u64,
}

impl Narrator {
    pub fn new(dashboard: Option<SocketAddr>) -> Self {
        Self { dashboard, shown: None, calm_lines: 0, has_shed: false, peak: 0 }
    }

    /// The most that was offered in a second.
    pub fn peak(&self) -> u64 {
        self.peak
    }

    pub fn show(&mut self, sample: Sample) -> anyhow::Result<()> {
        let before = self.shown.replace(sample);
        if before.is_some_and(|before| before.time == sample.time) {
            return Ok(());
        }
        let Sample { time, rates, debt, latency_ms, .. } = sample;
        let is_calm =
            debt + rates.shed + rates.backfilled == 0 && before.is_none_or(|it| rates.offered <= 2 * it.rates.offered);
        if before.is_none() || (!is_calm && self.calm_lines > CALM_LINES) {
            print(HEADER)?;
        }
        self.calm_lines = if is_calm && self.has_shed { self.calm_lines.saturating_add(1) } else { 0 };
        self.has_shed |= rates.shed > 0;
        self.peak = self.peak.max(rates.offered);
        if self.calm_lines < CALM_LINES {
            let [offered, read, shed, backfilled, debt] =
                [rates.offered, rates.read, rates.shed, rates.backfilled, debt].map(compact);
            let (time, latency) = (clock_time(time), latency_ms.map_or("-".into(), |it| format!("{it} ms")));
            print(&format!("{time} {offered:>10} {read:>10} {shed:>10} {backfilled:>11} {debt:>10} {latency:>10}\n"))?;
        } else if self.calm_lines == CALM_LINES {
            let more = self
                .dashboard
                .map(|it| format!(" Send another burst from http://{it}, or press Ctrl-C for a summary."));
            print(&format!("\nAll that was shed has been read.{}\n\n", more.unwrap_or_default()))?;
        }
        Ok(())
    }

    pub fn tell(&self, news: &News) -> anyhow::Result<()> {
        let (severity, code) = Audit::FOLLOWED;
        let group =
            |window: &Range<Millis>| format!("  > {severity} {code} in the window from {}", clock_time(window.start));
        print(&match *news {
            News::Estimated { ref window, count, interval, seen } => {
                let interval = interval.map(|[low, high]| format!(" ({} to {})", HumanCount(low), HumanCount(high)));
                let (interval, share) = (interval.unwrap_or_default(), 100.0 * seen as f64 / count as f64);
                format!("{}: about {}{interval}, from {share:.0}% of it\n", group(window), HumanCount(count))
            }
            News::Exact { ref window, count, estimate } => {
                let error = 100.0 * estimate.abs_diff(count) as f64 / count as f64;
                format!("{}: exactly {}; the estimate was off by {error:.2}%\n", group(window), HumanCount(count))
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_compact_count_has_three_digits_even_where_it_rounds_up() {
        let counts = [0, 999, 1_000, 9_996, 99_960, 999_499, 999_600, 41_230_000];
        assert_eq!(counts.map(compact), ["0", "999", "1.00k", "10.0k", "100k", "999k", "1.00M", "41.2M"]);
    }
}

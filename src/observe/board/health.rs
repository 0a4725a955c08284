//! Is the instance healthy, and if not, why? The answer is one sentence, of the gravest thing that is true.

use indicatif::{HumanCount as Count, HumanDuration};
use serde::Serialize;

use super::Snapshot;
use super::rates::Second;
use crate::observe::status::Part;
use crate::observe::text::percent;

/// Rates and trends are over this many samples.
const TREND_SAMPLES: usize = 5;

/// A lag is none if it is under this many offsets, or would be read in a second.
const LAG_MIN: f64 = 1_000.0;

/// A lag is steady if it changes by less than this share of what is offered.
const STEADY: f64 = 0.03;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Level {
    Good,
    /// It is dealing with something, as it was made to.
    Busy,
    Bad,
}

#[derive(Debug, Serialize)]
pub struct Health {
    state: &'static str,
    level: Level,
    sentence: String,
    /// The cause in its own words, or an example.
    detail: Option<String>,
}

/// A second, as means over the last samples.
struct Trend {
    offered: f64,
    read: f64,
    /// Of the lag.
    growth: f64,
}

fn health(state: &'static str, level: Level, sentence: impl Into<String>) -> Health {
    Health { state, level, sentence: sentence.into(), detail: None }
}

fn count(number: f64) -> Count {
    Count(number.abs().round() as u64)
}

impl Trend {
    fn of(history: &[Second]) -> Option<Self> {
        let [first, rest @ ..] = &history[history.len().saturating_sub(TREND_SAMPLES + 1)..] else { return None };
        let (first, last) = (first.sample, rest.last()?.sample);
        let mean = |of: fn(&Second) -> u64| rest.iter().map(of).sum::<u64>() as f64 / rest.len() as f64;
        let growth = (last.lag as f64 - first.lag as f64) * 1e3 / (last.time - first.time).max(1) as f64;
        Some(Self { offered: mean(|it| it.sample.rates.offered), read: mean(|it| it.sample.rates.read), growth })
    }
}

/// As in ", about 3 minutes more".
fn time_left(offsets: u64, rate: f64) -> String {
    let time = std::time::Duration::try_from_secs_f64(offsets as f64 / rate).ok().filter(|time| time.as_secs() > 1);
    time.map_or(String::new(), |time| format!(", which should take about {}", HumanDuration(time)))
}

impl Health {
    /// `trouble` is why it is not ready, and `wait` what has held the windows for long.
    pub fn of(trouble: Option<&(Option<Part>, String)>, wait: Option<&str>, snapshot: &Snapshot) -> Self {
        if let Some((part, cause)) = trouble {
            return Self::not_ready(*part, cause);
        }
        let Some(now) = snapshot.current else { return health("Starting", Level::Busy, "It has only just started.") };
        let held = |wait: &str| Self {
            detail: Some(format!("The {wait}.")),
            ..health(
                "Windows wait",
                Level::Bad,
                "One partition keeps the windows from closing, so no new rows are written.",
            )
        };
        // In a backlog, windows always wait for some partition.
        let is_stuck = wait.is_some() && now.sample.rates.read + now.sample.rates.backfilled == 0;
        (Self::loss(snapshot).or_else(|| Self::load(snapshot, now).filter(|_| !is_stuck)).or(wait.map(held)))
            .or_else(|| Self::repayment(snapshot, now))
            .unwrap_or_else(|| Self::calm(snapshot, now))
    }

    fn not_ready(part: Option<Part>, cause: &str) -> Self {
        let sentence = match part {
            None if cause == "starting" => return health("Starting", Level::Busy, "It is joining the job."),
            None => "It is waiting for Kafka or the schema registry, and writes nothing meanwhile.",
            Some(Part::Registry) => {
                "The schema registry does not answer or refuses, so records wait while dslash keeps trying."
            }
            Some(Part::Disk) => "There is no room for the windows' state, so the job is paused.",
            Some(Part::Table(_)) => "A lookup table cannot be read, and dslash keeps trying.",
            Some(_) => "Kafka does not answer or refuses, so no rows are written while dslash keeps trying.",
        };
        Self { detail: Some(cause.into()), ..health("Not ready", Level::Bad, sentence) }
    }

    /// Input that is missing from the output.
    fn loss(snapshot: &Snapshot) -> Option<Self> {
        let missing: u64 = snapshot.history.iter().map(|it| it.missing).sum();
        if missing > 0 {
            let sentence = format!(
                "{} offsets were deleted or expired before they were read, so some rows will stay short.",
                Count(missing)
            );
            return Some(health("Input lost", Level::Bad, sentence));
        }
        let [bad, all] = snapshot.lately;
        let letter = snapshot.newest_dead_letters.first().filter(|_| bad * 100 > all)?;
        let (bad, all, reason) = (Count(bad), Count(all), letter.reason.replace('_', " "));
        let sentence = format!("{bad} of the last {all} records became dead letters; the newest was {reason}.");
        let detail =
            letter.detail.as_ref().zip(letter.payload.as_ref()).map(|(why, start)| format!("{why}, in: {start}"));
        Some(Self { detail, ..health("Rejecting records", Level::Bad, sentence) })
    }

    /// More input than it can read now.
    fn load(snapshot: &Snapshot, now: Second) -> Option<Self> {
        let (lag, backlog) = (now.sample.lag, snapshot.totals.backlog_left);
        let shed = now.sample.rates.shed.saturating_sub(now.put_off);
        if shed > 0 {
            let share = percent(shed as f64 / (shed + now.sample.rates.read) as f64);
            let sentence =
                format!("Input outruns this instance, so it sheds {share} of it, and rows come on time as estimates.");
            return Some(health("Shedding", Level::Busy, sentence));
        }
        let trend = Trend::of(&snapshot.history).filter(|trend| lag as f64 > trend.read.max(LAG_MIN));
        let (waiting, pace) = (Count(lag), trend.as_ref().map_or(0.0, |trend| trend.growth));
        let backfilled = now.sample.rates.backfilled as f64;
        Some(match trend {
            Some(Trend { offered, read, growth }) if growth > STEADY * offered => {
                let (offered, read, growth) = (count(offered), count(read), count(growth));
                let sentence = format!(
                    "{offered} offsets come a second and {read} are read, so the lag of {waiting} grows by {growth} a second."
                );
                let detail = "More instances or workers would read more. With `overload.latency_target`, rows would come on time as estimates.";
                Self { detail: Some(detail.into()), ..health("Falling behind", Level::Bad, sentence) }
            }
            _ if backlog > 0 => {
                let (left, all, time) =
                    (Count(backlog), Count(snapshot.totals.backlog), time_left(backlog, backfilled.max(-pace)));
                let sentence = format!("{left} of the {all} offsets that it found waiting are still to be read{time}.");
                health("Working off a backlog", Level::Busy, sentence)
            }
            Some(Trend { offered, growth, .. }) if growth < -STEADY * offered => {
                let sentence = format!(
                    "The lag of {waiting} offsets shrinks by {} a second{}.",
                    count(growth),
                    time_left(lag, -growth)
                );
                health("Catching up", Level::Busy, sentence)
            }
            Some(_) => {
                health("Behind", Level::Bad, format!("{waiting} offsets are waiting, and that is not shrinking."))
            }
            None => return None,
        })
    }

    fn repayment(snapshot: &Snapshot, Second { sample, .. }: Second) -> Option<Self> {
        let target = snapshot.about.latency_target_ms.map(|target| target as i64);
        if let Some((latency, target)) = sample.latency_ms.zip(target).filter(|(latency, target)| latency > target)
            && sample.debt == 0
        {
            let sentence =
                format!("Records are {latency} ms old by the time that they are read, and the target is {target} ms.");
            return Some(health("Late", Level::Bad, sentence));
        }
        let time = time_left(sample.debt, sample.rates.backfilled as f64);
        let sentence =
            format!("It keeps up, and makes its estimates exact by reading {} shed offsets{time}.", Count(sample.debt));
        (sample.debt > 0).then(|| health("Backfilling", Level::Busy, sentence))
    }

    fn calm(snapshot: &Snapshot, now: Second) -> Self {
        match now.sample.rates.offered + now.sample.rates.read {
            _ if snapshot.partitions.is_empty() => health(
                "Standing by",
                Level::Good,
                "It is healthy, and other instances have all of the input partitions.",
            ),
            0 => health("Keeping up", Level::Good, "It is healthy, and has read all of its input."),
            _ => health("Keeping up", Level::Good, "It is healthy, and reads its input as it comes."),
        }
    }
}

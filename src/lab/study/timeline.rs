//! A run as someone outside sees it: what was produced, and when its results could be read.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::model::time::{Millis, Seconds};

#[derive(Debug, Default)]
pub struct Timeline {
    /// Each partition's Kafka timestamps by offset. They do not fall, and no offset lacks a record.
    pub times: BTreeMap<i64, Vec<Millis>>,
    /// Ledger rows and result rows, each with the time at which it was read.
    pub seen: Vec<(Millis, Value)>,
}

/// Latencies are in milliseconds, and the rest is in records.
#[derive(Clone, Copy, Debug)]
pub struct Figures {
    pub offered: usize,
    /// Those that were not shed.
    pub read: usize,
    pub on_time: usize,
    /// The most that any controller could have read on time.
    pub optimum: f64,
    pub mean: Millis,
    pub p95: Millis,
    pub p99: Millis,
    /// The 99th percentile of the windows' result delays.
    pub delay_p99: Millis,
}

impl Figures {
    pub fn goodput(&self) -> f64 {
        self.on_time as f64 / self.optimum
    }

    pub fn dropped(&self) -> f64 {
        1.0 - self.read as f64 / self.offered as f64
    }

    pub fn least_drop(&self) -> f64 {
        (1.0 - self.optimum / self.offered as f64).max(0.0)
    }
}

/// One stretch of a run, by the time at which its records were produced.
#[derive(Clone, Copy, Debug, Default)]
pub struct Point {
    pub at: Seconds,
    /// Records a second.
    pub offered: f64,
    pub dropped: f64,
    /// The greatest, if any record was read.
    pub latency: Option<Seconds>,
}

pub fn quantile(sorted: &[Millis], share: f64) -> Millis {
    sorted.get(((sorted.len() as f64 * share).ceil() as usize).saturating_sub(1)).copied().unwrap_or(0)
}

/// One end of a row's window.
pub(super) fn millis(time: &Value) -> Millis {
    time.as_str().and_then(|time| time.parse::<jiff::Timestamp>().ok()).expect("a row has its window").as_millisecond()
}

impl Timeline {
    pub fn start(&self) -> Millis {
        self.times.values().filter_map(|times| times.first().copied()).min().unwrap_or(0)
    }

    pub fn end(&self) -> Millis {
        self.times.values().filter_map(|times| times.last().copied()).max().unwrap_or(0)
    }

    /// The timestamp and the latency of each record in a range of this fate.
    pub fn records(&self, fate: &str) -> impl Iterator<Item = (Millis, Millis)> {
        let times = |range: &Value| {
            let offsets = range["from"].as_u64()? as usize..range["to"].as_u64()? as usize;
            self.times.get(&range["partition"].as_i64()?)?.get(offsets)
        };
        self.seen.iter().filter(move |(_, row)| row["fate"] == fate).flat_map(move |(read_at, range)| {
            times(range).expect("a range has its records").iter().map(move |&time| (time, read_at - time))
        })
    }

    /// The latencies, least first, of the records that were read live and whose timestamps are `wanted`.
    pub fn latencies(&self, wanted: impl Fn(Millis) -> bool) -> Vec<Millis> {
        let read = self.records("read").filter(|&(time, _)| wanted(time));
        let mut latencies: Vec<Millis> = read.map(|(_, latency)| latency).collect();
        latencies.sort_unstable();
        latencies
    }

    /// For each window, from when every partition had a record past it until its first row. There is no lateness.
    pub fn delays(&self) -> Vec<Millis> {
        let mut first_rows = BTreeMap::new();
        for (read_at, row) in self.seen.iter().filter(|(_, row)| row["values"].is_object()) {
            first_rows.entry(millis(&row["window_end"])).or_insert(*read_at);
        }
        let closable_at = |end| {
            let firsts = self.times.values().map(|times| times.get(times.partition_point(|&time| time < end)));
            firsts.collect::<Option<Vec<_>>>()?.into_iter().max()
        };
        let mut delays: Vec<_> =
            first_rows.into_iter().filter_map(|(end, read_at)| Some(read_at - closable_at(end)?)).collect();
        delays.sort_unstable();
        delays
    }

    /// What a pool keeps that is never idle and starts only what it can finish within `target`, at no cost but
    /// the records' own. `capacity` is in records a second, for those produced so long after the start.
    pub fn optimum(&self, target: Seconds, capacity: impl Fn(Seconds) -> f64) -> f64 {
        let (mut arrivals, start) = (BTreeMap::<Millis, f64>::new(), self.start());
        for same in self.times.values().flat_map(|times| times.chunk_by(|a, b| a == b)) {
            *arrivals.entry(same[0] - start).or_default() += same.len() as f64;
        }
        let mut busy_until: Seconds = 0.0;
        let keep = |(millis, records): (Millis, f64)| {
            let time = millis as f64 / 1e3;
            busy_until = busy_until.max(time);
            let kept = records.min((time + target - busy_until).max(0.0) * capacity(time));
            busy_until += kept / capacity(time);
            kept
        };
        arrivals.into_iter().map(keep).sum()
    }

    pub fn figures(&self, target: Seconds, capacity: impl Fn(Seconds) -> f64) -> Figures {
        let latencies = self.latencies(|_| true);
        Figures {
            offered: self.times.values().map(Vec::len).sum(),
            read: latencies.len(),
            on_time: latencies.partition_point(|&latency| latency as f64 <= target * 1e3),
            optimum: self.optimum(target, capacity),
            mean: latencies.iter().sum::<Millis>() / latencies.len().max(1) as Millis,
            p95: quantile(&latencies, 0.95),
            p99: quantile(&latencies, 0.99),
            delay_p99: quantile(&self.delays(), 0.99),
        }
    }

    /// The run in at most `count` stretches.
    pub fn series(&self, count: i64) -> Vec<Point> {
        let (start, end) = (self.start(), self.end());
        let step = (end - start) / count + 1;
        let at = |index: i64| Point { at: (index * step) as f64 / 1e3, ..Point::default() };
        let mut points: Vec<Point> = (0..=(end - start) / step).map(at).collect();
        let (index, one) = (|time: Millis| ((time - start) / step) as usize, 1e3 / step as f64);
        self.times.values().flatten().for_each(|&time| points[index(time)].offered += one);
        self.records("shed").for_each(|(time, _)| points[index(time)].dropped += one);
        for (time, latency) in self.records("read") {
            let greatest = points[index(time)].latency.get_or_insert(0.0);
            *greatest = greatest.max(latency as f64 / 1e3);
        }
        points
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_optimum_drops_the_excess_that_outlasts_the_target() {
        // Three times a capacity of 1,000 for 10 s, with a 6 s target, must drop (3 - 1) * 10 - 6 seconds' worth.
        let timeline = Timeline { times: [(0, (0..30_000).map(|index| index / 3).collect())].into(), seen: vec![] };
        assert!((30_000.0 - timeline.optimum(6.0, |_| 1_000.0) - 14_000.0).abs() < 2.0);
        assert_eq!(timeline.optimum(21.0, |_| 1_000.0), 30_000.0);
    }
}

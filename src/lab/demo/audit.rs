//! The demo's consumer. It reads rows and ledger as a user's program would, and recounts each window that goes final.
//!
//! The recount shares no code with the engine: serde_json reads the records, and the job's filter is spelt out here.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::Deserialize;

use super::Log;
use crate::engine::output::{Destination, Message};
use crate::model::time::Millis;
use crate::observe::latencies::Latencies;

#[derive(Clone, Debug, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    severity: String,
    code: u16,
}

#[derive(Deserialize)]
struct Record {
    #[serde(flatten)]
    key: Key,
    host: String,
}

impl Record {
    fn passes(&self) -> bool {
        let Key { severity, code } = &self.key;
        let is_problem = *code >= 400 || severity == "WARN" || severity == "ERROR";
        severity != "DEBUG" && is_problem && self.host.starts_with("web-") && self.host.contains(".eu-")
    }
}

#[derive(Deserialize)]
struct Count<T> {
    count: T,
}

#[derive(Deserialize)]
struct Row {
    window_end: String,
    key: Key,
    values: Count<u64>,
    intervals: Option<Count<[u64; 2]>>,
    seen: u64,
    r#final: bool,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum LedgerRow {
    Range { from: u64, to: u64, fate: String, latency_ms: Option<Millis> },
    Window { window_start: String, window_end: String, r#final: bool },
}

/// The rows of a window that the ledger has not yet called final.
#[derive(Default)]
struct Window {
    estimates: BTreeMap<Key, Row>,
    finals: Vec<(Key, u64)>,
}

/// What has become of one group, which stands for its window.
#[derive(Debug, PartialEq, Eq)]
pub enum News {
    Estimated { window: Range<Millis>, count: u64, interval: Option<[u64; 2]>, seen: u64 },
    Exact { window: Range<Millis>, count: u64, estimate: u64 },
}

#[derive(Default)]
pub struct Audit {
    windows: BTreeMap<Millis, Window>,
    /// The end of the last window that has had a row.
    closed_to: Millis,
    /// Offsets, by their fate in the ledger.
    pub offsets: BTreeMap<String, u64>,
    pub latencies: Latencies,
    pub result_delays: Latencies,
    /// Of the windows that are final: their records, their rows, and the groups whose row is wrong or missing.
    pub recounted: u64,
    pub rows: u64,
    pub wrong: u64,
    /// Of each estimate that has been followed by its final row, as a share of that.
    pub errors: Vec<f64>,
    /// Of the same estimates, those with an interval, and those whose interval held the final count.
    pub intervals: u64,
    pub covered: u64,
}

impl Audit {
    /// The group that [`News`] is of.
    pub const FOLLOWED: (&str, u16) = ("ERROR", 500);

    /// Takes in a message that could be read at `wall`.
    pub fn read(&mut self, log: &Log, wall: Millis, message: &Message) -> serde_json::Result<Option<News>> {
        let time = |text: &str| text.parse().map(jiff::Timestamp::as_millisecond).map_err(serde::de::Error::custom);
        if message.to == Destination::Rows {
            let row: Row = serde_json::from_slice(&message.value)?;
            let window = self.windows.entry(time(&row.window_end)?).or_default();
            match row.r#final {
                true => window.finals.push((row.key, row.values.count)),
                false => _ = window.estimates.insert(row.key.clone(), row),
            }
        } else if message.to == Destination::Ledger {
            match serde_json::from_slice(&message.value)? {
                LedgerRow::Range { from, to, fate, latency_ms } => {
                    latency_ms.filter(|_| fate == "read").into_iter().for_each(|it| self.latencies.add(it, to - from));
                    *self.offsets.entry(fate).or_default() += to - from;
                }
                LedgerRow::Window { window_start, window_end, r#final } => {
                    return Ok(self.handle_window(log, wall, time(&window_start)?..time(&window_end)?, r#final));
                }
            }
        }
        Ok(None)
    }

    fn handle_window(&mut self, log: &Log, wall: Millis, window: Range<Millis>, is_final: bool) -> Option<News> {
        // No record passes the windows that the log's end closes.
        if window.end > self.closed_to && window.end < log.closes_at() {
            self.result_delays.add(wall - window.end, 1);
        }
        self.closed_to = self.closed_to.max(window.end);
        let followed = Key { severity: Self::FOLLOWED.0.into(), code: Self::FOLLOWED.1 };
        if !is_final {
            let row = self.windows.get(&window.end)?.estimates.get(&followed)?;
            let interval = row.intervals.as_ref().map(|it| it.count);
            return Some(News::Estimated { window, count: row.values.count, interval, seen: row.seen });
        }
        let Window { estimates, finals } = self.windows.remove(&window.end).unwrap_or_default();
        self.recount(log, &window, &finals);
        let mut news = None;
        for (estimate, count) in finals.iter().filter_map(|(key, count)| Some((estimates.get(key)?, *count))) {
            self.errors.push(estimate.values.count.abs_diff(count) as f64 / count as f64);
            if let Some(Count { count: [low, high] }) = estimate.intervals {
                self.intervals += 1;
                self.covered += u64::from((low..=high).contains(&count));
            }
            if estimate.key == followed {
                news = Some(News::Exact { window: window.clone(), count, estimate: estimate.values.count });
            }
        }
        news
    }

    fn recount(&mut self, log: &Log, window: &Range<Millis>, finals: &[(Key, u64)]) {
        let mut counts = BTreeMap::<Key, u64>::new();
        for (value, count) in log.census(window) {
            self.recounted += count;
            if let Some(record) = serde_json::from_slice::<Record>(&value).ok().filter(Record::passes) {
                *counts.entry(record.key).or_default() += count;
            }
        }
        self.rows += finals.len() as u64;
        self.wrong += finals.iter().filter(|(key, count)| counts.remove(key) != Some(*count)).count() as u64;
        self.wrong += counts.len() as u64;
    }

    /// The windows that have rows, and no final ones yet.
    pub fn provisional(&self) -> usize {
        self.windows.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_that_is_off_by_one_or_doubled_or_missing_is_wrong() {
        let log = Log::new(0, 4_000.0);
        let records = (0..4).flat_map(|partition| log.read(partition, 0..1_000).as_slice().to_vec());
        let mut counts = BTreeMap::<Key, u64>::new();
        for record in records.map(|it| serde_json::from_slice::<Record>(&it.value).unwrap()).filter(Record::passes) {
            *counts.entry(record.key).or_default() += 1;
        }
        let wrong = |spoil: fn(&mut Vec<(Key, u64)>)| {
            let (mut audit, mut finals) = (Audit::default(), Vec::from_iter(counts.clone()));
            spoil(&mut finals);
            audit.recount(&log, &(0..1_000), &finals);
            audit.wrong
        };
        assert_eq!(wrong(|_| {}), 0);
        assert_eq!(
            [wrong(|rows| rows[3].1 += 1), wrong(|rows| rows.push(rows[0].clone())), wrong(|rows| _ = rows.pop())],
            [1; 3]
        );
    }
}

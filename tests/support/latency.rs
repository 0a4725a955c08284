//! The two latencies that the target covers, as a reader of the output sees them, in milliseconds.

use std::collections::BTreeMap;

use serde_json::Value;

use super::audit::{int, millis};

/// What was produced, and when its results could be read.
pub struct Timeline {
    /// Each partition's Kafka timestamps by offset. They do not fall, and no offset lacks a record.
    pub times: BTreeMap<i64, Vec<i64>>,
    /// Ledger rows and result rows, each with the time at which it was read.
    pub seen: Vec<(i64, Value)>,
}

impl Timeline {
    /// The timestamp and the latency of each record that was read.
    pub fn records(&self) -> impl Iterator<Item = (i64, i64)> {
        self.seen.iter().filter(|(_, row)| row["fate"] == "read").flat_map(|(read_at, range)| {
            let times = &self.times[&int(range, "partition")][int(range, "from") as usize..int(range, "to") as usize];
            times.iter().map(move |&time| (time, read_at - time))
        })
    }

    pub fn record_p99(&self) -> i64 {
        let mut latencies: Vec<i64> = self.records().map(|(_, latency)| latency).collect();
        latencies.sort_unstable();
        latencies[(latencies.len() * 99).div_ceil(100) - 1]
    }

    /// The longest wait for a row, from when every partition had a record past its window. There is no lateness.
    pub fn delay_max(&self) -> i64 {
        let closable_at = |end| {
            let firsts = self.times.values().map(|times| times.get(times.partition_point(|&time| time < end)));
            firsts.collect::<Option<Vec<_>>>()?.into_iter().max()
        };
        let rows = self.seen.iter().filter(|(_, row)| row["values"].is_object());
        rows.filter_map(|(read_at, row)| Some(read_at - closable_at(millis(row, "window_end"))?)).max().unwrap()
    }
}

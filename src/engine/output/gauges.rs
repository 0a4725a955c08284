//! A closed window's rows as numbers with labels, for `output.prometheus`.

use super::{GroupRow, Verdict};
use crate::expr::Datum;
use crate::job::pipeline::{Query, Role};

/// The rows of one page of a window, of one query.
#[derive(Clone, Debug)]
pub struct Gauges {
    /// Its index among the job's.
    pub query: usize,
    pub verdict: Verdict,
    /// Whether it is the first that is written of its window.
    pub is_first: bool,
    pub groups: Vec<GaugeGroup>,
    /// The values of the rows that it has no room for.
    pub left_out: usize,
}

#[derive(Clone, Debug)]
pub struct GaugeGroup {
    pub key: Vec<u8>,
    /// The text of each key column. That of null is empty.
    pub labels: Vec<String>,
    /// Those that are numbers, each with its place among the value columns. A row that is retracted has none.
    pub values: Vec<(usize, f64)>,
}

impl Gauges {
    /// For each instance. The queries share them equally.
    pub const SERIES_MAX: usize = 20_000;
    const LABEL_BYTES_MAX: usize = 1_024;

    pub fn new(query: usize, verdict: Verdict, is_first: bool) -> Self {
        Self { query, verdict, is_first, groups: Vec::new(), left_out: 0 }
    }

    pub fn offer(&mut self, query: &Query, row: &GroupRow<'_, '_>) {
        let number =
            |value: &Datum<'_>| if let Datum::Bool(truth) = *value { Some(truth.into()) } else { value.float().ok() };
        let values = row.of_role(query, Role::Value).enumerate().filter(|_| !row.retracted);
        let values = values.filter_map(|(at, (_, value))| Some((at, number(value)?)));
        if self.groups.len() == Self::SERIES_MAX || row.is_overflow() || row.key.len() > Self::LABEL_BYTES_MAX {
            self.left_out += values.count();
            return;
        }
        let label = |(_, value): (_, &Datum<'_>)| match &value.to_json()[..] {
            b"null" => String::new(),
            json => serde_json::from_slice(json).unwrap_or_else(|_| String::from_utf8_lossy(json).into()),
        };
        let labels = row.of_role(query, Role::Key).map(label).collect();
        self.groups.push(GaugeGroup { key: row.key.into(), labels, values: values.collect() });
    }
}

//! Editions: what one version of a job file stores, in enough detail for another version to go on from it.
//!
//! Each query that groups is a *part* of its edition, and so is each of its measures. Stored state is of use to another
//! edition for the parts that the two share. An edition is stored as JSON, so the names here are a stored format.

mod changes;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

pub use changes::Changes;

use crate::model::time::Millis;
use crate::state::{Kind, Values};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Edition {
    /// One for each of the pipeline's queries.
    pub queries: Vec<Outline>,
    pub stop: Option<Millis>,
}

/// What one query stores. If it writes a row for each record, it has only a name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outline {
    /// `None` for `[aggregate]`.
    pub name: Option<String>,
    pub windowing: Option<usize>,
    /// Hashes of all but its values. None of them can change.
    pub basis: Vec<u64>,
    /// Its cells in order, and then its sets.
    pub measures: Vec<Measure>,
    /// Each column's name, with the places of the measures that it is computed from.
    pub columns: Vec<(String, Vec<usize>)>,
    /// The measures that decide which groups get a row. Only the edition that is running needs to know.
    #[serde(skip)]
    pub decisive: Vec<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Measure {
    /// A hash of what it takes from each record.
    pub operands: u64,
    /// `None` for a set.
    pub kind: Option<Kind>,
}

impl Measure {
    /// Those of some values. `operands` has a hash for each value.
    pub fn all_of(values: &Values, operands: &[u64]) -> Vec<Self> {
        let first_use = |place| (0..operands.len()).find(|&value| values.measure_of(value) == Some(place));
        let measure = |(place, kind)| Self { operands: first_use(place).map_or(0, |value| operands[value]), kind };
        values.kinds().enumerate().map(measure).collect()
    }
}

impl Outline {
    pub fn label(&self) -> String {
        self.name.as_ref().map_or("`[aggregate]`".into(), |name| format!("query `{name}`"))
    }

    pub fn label_of(&self, column: &str) -> String {
        match &self.name {
            Some(name) => format!("value `{column}` of query `{name}`"),
            None => format!("value `{column}`"),
        }
    }

    /// The kinds of its cells.
    pub fn cells(&self) -> Vec<Kind> {
        self.measures.iter().filter_map(|measure| measure.kind).collect()
    }
}

impl Edition {
    pub fn digest(&self) -> u64 {
        xxh3_64(&serde_json::to_vec(self).expect("plain data can be written to memory"))
    }

    pub fn has_windows(&self) -> bool {
        self.queries.iter().any(|query| query.windowing.is_some())
    }

    /// The number of the part that a query is. Those of its measures follow.
    pub fn part_of(&self, query: usize) -> usize {
        self.queries[..query].iter().map(|it| 1 + it.measures.len()).sum()
    }
}

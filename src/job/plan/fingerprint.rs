//! What a job may not change while it has stored state.

use xxhash_rust::xxh3::xxh3_64;

use super::{Job, Plan, Work};
use crate::model::fault::Fault;

impl Plan {
    /// Hashes the parts of the job that give stored state its meaning. The texts hashed are a stored format.
    pub fn fingerprint(&self) -> Fingerprint {
        let hash = |part: String| format!("{:08x}", xxh3_64(part.as_bytes()) as u32);
        let topics = self.input.topics.join("\n");
        let Work::Aggregate(aggregation) = &self.work else {
            return Fingerprint(hash(topics) + Fingerprint::REPARTITION);
        };
        let key: Vec<_> = aggregation.group_by.iter().map(|part| format!("{}={}", part.name, part.field)).collect();
        let values: Vec<_> =
            aggregation.values.columns.iter().map(|it| format!("{}={}", it.name, it.spelling)).collect();
        let window = format!("{}/{}", self.windows.size, self.windows.every);
        Fingerprint([topics, window, key.join("\n"), values.join("\n")].map(hash).join("."))
    }
}

impl Job {
    /// Refuses state that was stored by a job with another fingerprint.
    pub(crate) fn check_fingerprint(&self, stored: &Fingerprint) -> Result<(), Fault> {
        let changes = self.fingerprint.changes(stored);
        if changes.is_empty() {
            return Ok(());
        }
        Err(Fault::JobChanged { name: self.plan.name.clone(), changes: changes.join(" and ") })
    }
}

/// One short hash for each part of a job that its state depends on, so that a change can be named.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(transparent)]
pub struct Fingerprint(pub String);

impl Fingerprint {
    const PARTS: [&str; 4] = ["input.topics", "window.size or window.every", "aggregate.group_by", "aggregate.values"];

    /// Stands for all but the first part in a job that repartitions, whose key and grouping may change freely.
    const REPARTITION: &str = ".repartition";

    /// The settings in which `stored` differs.
    pub fn changes(&self, stored: &Fingerprint) -> Vec<&'static str> {
        if self.0.ends_with(Self::REPARTITION) != stored.0.ends_with(Self::REPARTITION) {
            return vec!["the choice of `[aggregate]` or `[repartition]`"];
        }
        let mut stored = stored.0.split('.');
        let parts = Self::PARTS.into_iter().zip(self.0.split('.'));
        parts.filter(|(_, hash)| stored.next() != Some(hash)).map(|(name, _)| name).collect()
    }
}

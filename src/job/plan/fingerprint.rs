//! The name of a job's [edition](crate::job::edition), which all of its stored state carries.

use xxhash_rust::xxh3::xxh3_64;

use super::{Job, Plan, Spec, Work};
use crate::job::edition::Edition;
use crate::job::pipeline::Digest;
use crate::model::fault::Fault;
use crate::model::window_spec::WindowSpec;

fn hash(part: String) -> String {
    format!("{:08x}", xxh3_64(part.as_bytes()) as u32)
}

impl Spec {
    /// As [`Plan::fingerprint`], with what a plan cannot hold.
    pub fn fingerprint(&self) -> Fingerprint {
        let (Fingerprint(of_plan), windows) = (self.plan.fingerprint(), self.pipeline.windowings[0]);
        let fields = match self.pipeline.digest {
            Digest::Queries => {
                let topics = hash(self.plan.input.topics.join("\n"));
                let digest = self.pipeline.edition.as_ref().map_or(0, Edition::digest);
                return Fingerprint(format!("{topics}.{digest:016x}{}", Fingerprint::QUERIES));
            }
            Digest::Fields(digest) if self.plan.repartition().is_none() => format!("{:08x}", digest as u32),
            _ => String::new(),
        };
        // With a longer `correct_for`, records would be taken for windows whose rows are final.
        let is_planned = windows.kind == WindowSpec::from(self.plan.windows).kind && windows.timing.correct_for == 0;
        let timing =
            if is_planned { String::new() } else { hash(format!("{} {}", windows.kind, windows.timing.correct_for)) };
        let stop = self.pipeline.source.stop.map_or(String::new(), |stop| hash(stop.to_string()));
        Fingerprint([of_plan, fields, timing, stop].join(".").trim_end_matches('.').into())
    }
}

impl Plan {
    /// Hashes the parts of the job that give stored state its meaning. The texts hashed are a stored format.
    pub fn fingerprint(&self) -> Fingerprint {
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

    /// Refuses state that no edition of this job can have stored: that of other topics, or of another kind of work.
    pub(crate) fn check_kind(&self, stored: &Fingerprint) -> Result<(), Fault> {
        if self.fingerprint.kind() == stored.kind() { Ok(()) } else { self.check_fingerprint(stored) }
    }
}

/// One short hash for each part of a job that its state depends on, so that a change can be named.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(transparent)]
pub struct Fingerprint(pub String);

impl Fingerprint {
    const PARTS: [&str; 7] = [
        "input.topics",
        "window.size or window.every",
        "aggregate.group_by",
        "aggregate.values",
        "input.fields",
        "the windows' calendar or window.correct_for",
        "input.stop",
    ];

    /// Stands for all but the first part in a job that repartitions, whose key and grouping may change freely.
    const REPARTITION: &str = ".repartition";

    /// Follows the two parts of a job in SQL.
    const QUERIES: &str = ".sql";

    pub(crate) fn is_sql(&self) -> bool {
        self.0.ends_with(Self::QUERIES)
    }

    fn kind(&self) -> (Option<&str>, bool, bool) {
        (self.0.split('.').next(), self.is_sql(), self.0.ends_with(Self::REPARTITION))
    }

    /// The settings in which `stored` differs.
    pub fn changes(&self, stored: &Fingerprint) -> Vec<&'static str> {
        if self.is_sql() != stored.is_sql() {
            return vec!["the choice of `[aggregate]`, `[query]` or `[repartition]`"];
        } else if self.0.ends_with(Self::REPARTITION) != stored.0.ends_with(Self::REPARTITION) {
            return vec!["the choice of `[aggregate]` or `[repartition]`"];
        }
        let names = if self.is_sql() { &["input.topics", "a query that aggregates"] } else { &Self::PARTS[..] };
        let (mut own, mut stored) = (self.0.split('.'), stored.0.split('.'));
        names.iter().copied().filter(|_| own.next().unwrap_or_default() != stored.next().unwrap_or_default()).collect()
    }
}

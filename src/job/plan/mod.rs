//! A validated job: everything that the job file says, with defaults filled in and expressions compiled.

mod fingerprint;
mod memory;
mod moment;
mod runtime;
mod spec;
mod target;

use std::fmt;
use std::time::Duration;

pub use fingerprint::Fingerprint;
pub use memory::Memory;
pub(crate) use moment::Moment;
pub use runtime::{Http, Runtime};
pub use spec::{Options, Spec};
pub use target::Target;

use crate::control::admission::{Admission, Costs, Overload};
use crate::control::grouping::Scheme;
use crate::expr::filter::Filter;
use crate::model::time::Millis;
use crate::model::window::Windows;
use crate::record::catalog::SchemaId;
use crate::record::{Decoder, Field, Slot, Syntax, TimeFormat};
use crate::state::Values;

#[derive(Debug)]
pub struct Plan {
    pub name: String,
    pub kafka: Connection,
    pub input: Input,
    pub windows: Windows,
    /// `None` when partitions never go idle.
    pub idle_after: Option<Duration>,
    pub work: Work,
    pub overload: Overload,
    pub runtime: Runtime,
    pub output: Output,
}

#[derive(Clone, Default)]
pub struct Connection {
    pub brokers: Vec<String>,
    pub properties: Vec<(String, String)>,
}

/// Leaves out the properties, which hold passwords.
impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection").field("brokers", &self.brokers).finish_non_exhaustive()
    }
}

#[derive(Debug)]
pub struct Input {
    /// Sorted, so that a topic's index does not depend on how the job file lists them.
    pub topics: Vec<String>,
    pub start: Start,
    pub decoder: Decoder,
    pub registry: Option<Registry>,
    pub filter: Option<Filter>,
    /// `None` for the Kafka timestamp.
    pub time: Option<TimeField>,
    pub max_ahead: Millis,
}

impl Input {
    /// Whether its records name their schemas, with no registry to ask. Only a container file can then be read.
    pub(crate) fn lacks_schema(&self) -> bool {
        matches!(self.decoder.syntax, Syntax::Framed(_)) && self.registry.is_none()
    }
}

/// A schema registry that speaks Confluent's API.
#[derive(Clone, Default)]
pub struct Registry {
    /// With no login in it, and no slash at the end.
    pub url: String,
    /// A user's name and password; or `":bearer"`, which can be no user's name, and a token.
    pub login: Option<(String, String)>,
    /// The PEM of the certificates to trust in place of the system's.
    pub authorities: Option<Vec<u8>>,
    /// The PEM of a client's certificates, and of its key.
    pub identity: Option<(Vec<u8>, Vec<u8>)>,
}

/// Leaves out the secrets.
impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Registry").field("url", &self.url).finish_non_exhaustive()
    }
}

/// Where a job with no committed offsets begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    Earliest,
    Latest,
}

#[derive(Clone, Debug)]
pub struct TimeField {
    pub field: Field,
    pub slot: Slot,
    pub format: TimeFormat,
}

/// What becomes of the records that pass the filter.
#[derive(Debug)]
pub enum Work {
    Aggregate(Aggregation),
    /// Such a job has no merge stage.
    Repartition(Repartition),
}

#[derive(Debug)]
pub struct Repartition {
    /// The slot of a field, or of the Kafka key.
    pub key: Slot,
    pub scheme: Scheme,
}

#[derive(Debug)]
pub struct Aggregation {
    pub group_by: Vec<KeyPart>,
    pub values: Values,
    pub top: Option<Top>,
    /// For each window, over all merge partitions.
    pub max_groups: usize,
    pub scheme: Scheme,
}

#[derive(Clone, Copy, Debug)]
pub struct Top {
    pub n: usize,
    /// An index into the values.
    pub by: usize,
}

#[derive(Debug)]
pub struct KeyPart {
    pub name: String,
    pub field: Field,
    pub slot: Slot,
}

#[derive(Debug)]
pub struct Output {
    pub topic: String,
    pub ledger: String,
    pub dead_letters: String,
    pub partitions: Option<i32>,
    pub encoding: Encoding,
    /// Where the schemas of Avro output are registered.
    pub registry: Option<Registry>,
}

/// Of rows and the ledger. Dead letters, and all Kafka keys, are text either way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Json,
    Avro,
}

/// The ids that a registry gave the schemas of Avro output. Without one, the data is bare.
#[derive(Clone, Copy, Debug, Default)]
pub struct SchemaIds {
    pub rows: Option<SchemaId>,
    pub ledger: Option<SchemaId>,
}

impl Plan {
    /// Admission control for this job. A run that `drains` has none, whatever the plan says.
    pub(crate) fn admission(&self, drains: bool, seed: u64) -> Admission {
        let costs = Costs::new(self.runtime.workers, self.repartition().is_none());
        Admission::with_costs(&self.overload, costs, drains, seed)
    }

    pub fn repartition(&self) -> Option<&Repartition> {
        match &self.work {
            Work::Aggregate(_) => None,
            Work::Repartition(repartition) => Some(repartition),
        }
    }

    /// For the code that only a job that aggregates can reach.
    pub fn aggregation(&self) -> &Aggregation {
        match &self.work {
            Work::Aggregate(aggregation) => aggregation,
            Work::Repartition(_) => unreachable!("a job that repartitions has no rows"),
        }
    }

    /// The internal topic that the job always has. Its id gives the epoch.
    pub fn epoch_topic(&self) -> String {
        if self.repartition().is_some() { self.debts_topic() } else { self.partials_topic() }
    }

    pub fn partials_topic(&self) -> String {
        format!("{}-partials", self.name)
    }

    pub fn debts_topic(&self) -> String {
        format!("{}-debts", self.name)
    }

    pub fn merge_group(&self) -> String {
        format!("{}-merge", self.name)
    }
}

/// Kafka's and librdkafka's default limit for a message.
pub const MESSAGE_BYTES: usize = 1_000_000;

/// A plan, joined by what only the cluster can say about it.
#[derive(Debug)]
pub struct Job {
    pub plan: Plan,
    pub fingerprint: Fingerprint,
    /// Names the job's stored state. A reset makes a new one.
    pub epoch: String,
    /// The number of merge partitions, which is 0 for a job that repartitions.
    pub shards: i32,
    /// The largest message that the dead letter topic takes.
    pub dead_letter_bytes: usize,
    /// Where a job that repartitions writes.
    pub target: Target,
    pub schema_ids: SchemaIds,
}

impl Job {
    pub fn new(plan: Plan, epoch: String, shards: i32, dead_letter_bytes: usize) -> Self {
        let target = Target::unlimited(plan.output.partitions.unwrap_or(1) as usize);
        Self {
            fingerprint: plan.fingerprint(),
            plan,
            epoch,
            shards,
            dead_letter_bytes,
            target,
            schema_ids: SchemaIds::default(),
        }
    }

    /// A merge partition's share of `max_groups`.
    pub fn groups_max(&self, shard: i32) -> usize {
        (self.plan.aggregation().max_groups + shard as usize) / self.shards as usize
    }

    /// A job with no cluster to ask: a run on a file, or a simulation.
    pub fn offline(plan: Plan, shards: i32) -> Self {
        let shards = if plan.repartition().is_some() { 0 } else { shards };
        Self::new(plan, "000000".into(), shards, MESSAGE_BYTES)
    }
}

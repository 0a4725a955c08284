//! A validated job: everything that the job file says, with defaults filled in and expressions compiled.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use xxhash_rust::xxh3::xxh3_64;

use crate::aggregate::Values;
use crate::filter::Filter;
use crate::format::{Decoder, Field, Slot, TimeFormat};
use crate::grouping::Scheme;
use crate::output::{Encoding, SchemaIds};
use crate::placement::Policy;
use crate::repartition::Target;
use crate::time::Millis;
use crate::window::Windows;

#[derive(Debug)]
pub struct Plan {
    pub name: String,
    pub kafka: Connection,
    pub input: Input,
    pub windows: Windows,
    /// `None` when sources never go idle.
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

/// A schema registry that speaks Confluent's API.
#[derive(Clone, Default)]
pub struct Registry {
    /// With no login in it, and no slash at the end.
    pub url: String,
    /// A user's name and password.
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

#[derive(Debug)]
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

#[derive(Clone, Debug)]
pub struct Overload {
    pub latency_target: Option<Duration>,
    pub control: Control,
    /// The longest that a settled block waits for its transaction to begin.
    pub commit_interval: Duration,
    /// The paper's `β`, for the controllers that admit one job at each tick.
    pub batch_interval: Duration,
    pub backfill: bool,
    pub max_debt: Millis,
    pub shadow: bool,
    /// The indexes of the input topics that are never shed.
    pub protect: Vec<usize>,
}

impl Overload {
    /// The target that shedding enforces, or in shadow would.
    pub fn deadline(&self) -> Option<Duration> {
        self.latency_target.filter(|_| self.control.sheds())
    }

    /// How often the ends of the input are sampled, which is also how much too old an offset may be taken for.
    pub fn sample_interval(&self) -> Duration {
        let from_target = self.deadline().map_or(Duration::MAX, |target| target / 50);
        from_target.clamp(Duration::from_millis(5), Duration::from_millis(100))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Control {
    Deadline,
    Off,
    /// The paper's placement, shedding and delaying.
    Psd,
    /// The same with no delaying.
    Ps,
    /// Spark's backpressure.
    Pid,
}

impl Control {
    pub const NAMES: [(&str, Self); 5] =
        [("off", Self::Off), ("pid", Self::Pid), ("ps", Self::Ps), ("psd", Self::Psd), ("deadline", Self::Deadline)];

    pub fn sheds(self) -> bool {
        !matches!(self, Self::Off | Self::Pid)
    }
}

#[derive(Debug)]
pub struct Runtime {
    pub workers: usize,
    pub placement: Policy,
    pub locality_wait: Duration,
    pub memory: Memory,
    pub extra_cost: Duration,
    pub extra_sleep: Duration,
    pub http: Http,
    /// Whether the dashboard has rows, and so users' keys.
    pub show_rows: bool,
    pub instance: Option<String>,
    pub merge_partitions: Option<i32>,
    /// The bytes of parcels that a merge partition may leave its next owner to replay.
    pub snapshot_after: usize,
    /// About the most rows of one window that go in one transaction.
    pub transaction_rows: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Http {
    Off,
    /// The default address. A second instance on the host finds it busy, and runs without.
    IfFree(SocketAddr),
    At(SocketAddr),
}

impl Http {
    pub const DEFAULT: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 9464);
}

/// The budget for buffers in bytes, and its shares. `docs/architecture.md` adds them up.
#[derive(Clone, Copy, Debug)]
pub struct Memory(pub usize);

impl Memory {
    /// One fetch response as sent. Decompressed and split into records, it can be 100 times that.
    pub fn fetch(self) -> usize {
        (self.0 / 256).min(8 << 20)
    }

    /// What a client holds ready before it stops fetching.
    pub fn prefetch(self) -> usize {
        self.0 / 32
    }

    /// Records that are fetched but delayed.
    pub fn delayed(self) -> usize {
        self.0 / 8
    }

    /// Records that are fetched to repay debts.
    pub fn backfill(self) -> usize {
        self.0 / 32
    }

    /// The samples that a merge stage keeps apart, before it joins the older ones.
    pub fn samples(self) -> usize {
        self.0 / 8
    }

    /// The rows that an instance makes for windows beyond the slowest source's, before it pauses those ahead.
    pub fn lead(self) -> usize {
        self.0 / 4
    }

    /// Records that the workers hold.
    pub fn mapping(self) -> usize {
        self.0 / 16
    }

    /// The results and dead letters of one batch.
    pub fn batch(self) -> usize {
        self.0 / 32
    }

    /// The copies and dead letters of one batch, in a job that repartitions.
    pub fn copies(self) -> usize {
        self.0 / 8
    }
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

impl Plan {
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

/// One short hash for each of [`Fingerprint::PARTS`], so that a change can be named.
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

/// Kafka's and librdkafka's default limit for a message.
pub const MESSAGE_BYTES: usize = 1_000_000;

/// A plan, joined by what only the cluster can say about it.
#[derive(Debug)]
pub struct Job {
    pub plan: Plan,
    pub fingerprint: Fingerprint,
    /// Names this life of the job's stored state.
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

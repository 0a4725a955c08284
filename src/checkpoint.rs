//! What the stages store beside their committed offsets, as JSON, so that Kafka's own tools can show it.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::fault::Fault;
use crate::plan::{Fingerprint, Job};
use crate::time::{Millis, NEVER};

const VERSION: u32 = 1;

/// The state of a source, which its next owner inherits.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    /// The source adds nothing more to windows that end at or before this.
    pub promise: Millis,
    /// The end of the last window that this source has data in.
    pub last_window_end: Millis,
    pub idle: bool,
    /// Shed or lost offsets that no record has followed yet.
    pub gap: Option<Gap>,
    /// How many partitions the topic had when the job first saw it.
    pub first_partitions: i32,
}

impl Checkpoint {
    pub fn new(promise: Millis, first_partitions: i32) -> Self {
        Self { promise, last_window_end: NEVER, idle: false, gap: None, first_partitions }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gap {
    pub offsets: u64,
    /// A record of the gap dated after this would have been rejected as future.
    pub newest_possible: Millis,
}

/// The state of a merge partition: how much of what a replay finds is written already.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    /// Windows that end at or before this have their final rows.
    pub frontier: Millis,
    /// The revision of the newest provisional rows.
    pub revision: u64,
    /// Parcels before this offset have been folded before.
    pub read_to: i64,
    /// The input topics' partition counts. A replay may begin after the parcel that raised one.
    pub partitions: Vec<i32>,
}

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    version: u32,
    fingerprint: Fingerprint,
    epoch: String,
    shards: i32,
    #[serde(flatten)]
    state: T,
}

pub fn encode(job: &Job, state: &impl Serialize) -> String {
    let (fingerprint, epoch) = (job.fingerprint.clone(), job.epoch.clone());
    let stored = Stored { version: VERSION, fingerprint, epoch, shards: job.shards, state };
    serde_json::to_string(&stored).expect("plain data can be written to memory")
}

/// Reads the metadata of an offset that `group` committed, if it belongs to this very job.
pub fn decode<T: DeserializeOwned>(job: &Job, group: &str, metadata: &str) -> Result<T, Fault> {
    #[derive(Deserialize)]
    struct Header {
        version: u32,
    }
    let foreign = |_| Fault::ForeignOffsets { group: group.into() };
    let Header { version } = serde_json::from_str(metadata).map_err(foreign)?;
    if version != VERSION {
        return Err(Fault::UnknownVersion { what: format!("the committed offsets of group `{group}`"), version });
    }
    let stored: Stored<T> = serde_json::from_str(metadata).map_err(foreign)?;
    Fault::check_fingerprint(job, &stored.fingerprint)?;
    if stored.epoch != job.epoch || stored.shards != job.shards {
        return Err(Fault::PartialsReplaced { topic: job.plan.partials_topic(), name: job.plan.name.clone() });
    }
    Ok(stored.state)
}

//! What happened, once a batch or block. Only `observe` turns these into metrics and log lines.

use crate::control::admission::Notice;
use crate::control::placement::Scheduled;
use crate::engine::output::Excerpt;
use crate::model::block::TopicPartition;
use crate::model::ledger::Entry;
use crate::model::time::{Millis, Seconds};

/// One input partition's load, in offsets.
#[derive(Clone, Copy, Debug)]
pub struct PartitionOffsets {
    pub source: TopicPartition,
    /// How much its log has grown since the last report.
    pub offered: u64,
    pub waiting: u64,
    pub owed: u64,
}

#[derive(Clone, Debug)]
pub enum Event {
    /// The ledger rows of these ranges were committed at `wall`.
    Settled {
        entries: Vec<Entry>,
        wall: Millis,
    },
    /// The input that is waiting: the age of its oldest offset, and its size.
    Lag {
        seconds: Seconds,
        offsets: u64,
    },
    /// Every partition that is being read.
    Sources(Vec<PartitionOffsets>),
    /// The age of the oldest offset that waits in a protected topic.
    ProtectedLag {
        seconds: Seconds,
    },
    /// The shed offsets that are still to be read, and the age of the oldest debt.
    Debt {
        offsets: u64,
        seconds: Seconds,
    },
    /// A backlog that was found at assignment does not fit the target.
    BacklogDeferred {
        offsets: u64,
    },
    /// What the controller would have shed, were it not in shadow.
    ShadowShed {
        offsets: u64,
    },
    /// The measured time of a seek, and of a batch's way through both transactions.
    Costs {
        seek: Seconds,
        overhead: Seconds,
    },
    /// The busiest reducer's share of a batch, or the busiest output partition's of recent copies, over the mean.
    Grouped {
        imbalance: f64,
    },
    /// The output topic of a job that repartitions has a new number of partitions.
    TargetResized {
        partitions: usize,
    },
    Fetched {
        records: u64,
    },
    Mapped {
        worker: usize,
        scheduled: Scheduled,
        records: u64,
        took: Seconds,
    },
    RowsWritten {
        rows: u64,
        excerpts: Vec<Excerpt>,
    },
    /// Windows that wait for backfill, as they stand now.
    Previewed(Vec<Excerpt>),
    /// This instance may not be the one to finish the windows of a merge partition.
    ShardReleased {
        shard: i32,
    },
    /// A message brought records for a window that already has its final rows.
    MissedWindow {
        end: Millis,
        records: u64,
    },
}

impl Event {
    pub(crate) fn of_admission(notice: Notice) -> Self {
        match notice {
            Notice::BacklogDeferred { offsets } => Event::BacklogDeferred { offsets },
            Notice::ShadowShed { offsets } => Event::ShadowShed { offsets },
        }
    }
}

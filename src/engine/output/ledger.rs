//! The ledger's rows: one for each range of offsets, and one for each window of each query and merge partition.

use serde::Serialize;

use super::{Destination, Message, Verdict, avro, signed};
use crate::job::plan::{Encoding, Job};
use crate::model::block::Offset;
use crate::model::ledger::{Entry, Fate, Tally};
use crate::model::time::{Millis, Rfc3339};

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub(super) enum LedgerRow<'a> {
    Range {
        topic: &'a str,
        partition: i32,
        from: Offset,
        to: Offset,
        fate: Fate,
        #[serde(flatten)]
        tally: Tally,
        latency_ms: Option<Millis>,
    },
    Window {
        #[serde(skip_serializing_if = "Option::is_none")]
        query: Option<&'a str>,
        window_start: Rfc3339,
        window_end: Rfc3339,
        unread: u64,
        r#final: bool,
        shard: i32,
        shards: i32,
    },
}

fn message(job: &Job, key: String, row: &LedgerRow<'_>) -> Message {
    let value = match job.plan.output.encoding {
        Encoding::Json => signed(job, row),
        Encoding::Avro => avro::ledger_row(job, row),
    };
    Message { to: Destination::Ledger, key: key.into_bytes(), value }
}

/// The ledger row of a range whose transaction starts at `wall`.
pub fn range_row(job: &Job, entry: &Entry, wall: Millis) -> Message {
    let (topic, partition) = (&job.plan.input.topics[entry.source.topic], entry.source.partition);
    let (from, to, fate, tally) = (entry.offsets.start, entry.offsets.end, entry.fate, entry.tally);
    let row = LedgerRow::Range { topic, partition, from, to, fate, tally, latency_ms: entry.latency(wall) };
    // These start where a shed range does, and compaction must keep both.
    let kind = if matches!(fate, Fate::Backfilled | Fate::Expired) { "debt" } else { "range" };
    message(job, format!("{kind}/{topic}/{partition}/{from}"), &row)
}

pub fn window_row(job: &Job, verdict: &Verdict) -> Message {
    query_window_row(job, None, verdict)
}

/// `query` is `None` for `[aggregate]`.
pub fn query_window_row(job: &Job, query: Option<&str>, verdict: &Verdict) -> Message {
    let &Verdict { ref span, shard, unread, is_final, .. } = verdict;
    let (window_start, window_end) = (Rfc3339(span.start), Rfc3339(span.end));
    let row =
        LedgerRow::Window { query, window_start, window_end, unread, r#final: is_final, shard, shards: job.shards };
    let query = query.map_or(String::new(), |query| format!("{query}/"));
    message(job, format!("window/{query}{window_start}/{window_end}/{shard}"), &row)
}

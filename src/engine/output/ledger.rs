//! The ledger's rows: one for each range of offsets, and one for each window of each query and merge partition.

use serde::Serialize;

use super::{Destination, Message, Verdict, avro, signed};
use crate::job::plan::{Encoding, Job};
use crate::model::block::Offset;
use crate::model::ledger::{Entry, Fate, Settled, Tally};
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

/// What a job with `overload.keep` adds: the first two to a shed range, and the last to a window.
#[derive(Clone, Copy, Default, Serialize)]
pub(super) struct Keeping {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scanned: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kept: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unscanned: Option<u64>,
}

fn message(job: &Job, key: String, row: &LedgerRow<'_>, keeping: Option<Keeping>) -> Message {
    #[derive(Serialize)]
    struct Whole<'a> {
        #[serde(flatten)]
        row: &'a LedgerRow<'a>,
        #[serde(flatten)]
        keeping: Option<Keeping>,
    }
    let value = match job.plan.output.encoding {
        Encoding::Json => signed(job, Whole { row, keeping }),
        Encoding::Avro => avro::ledger_row(job, row, keeping),
    };
    Message { to: Destination::Ledger, key: key.into_bytes(), value }
}

/// The ledger row of a range whose transaction starts at `wall`.
pub fn range_row(job: &Job, entry: &Entry, wall: Millis) -> Message {
    settled_row(job, &entry.clone().into(), false, wall)
}

/// The same in any job. `keeps` says whether it has `overload.keep`.
pub fn settled_row(job: &Job, &Settled { ref entry, is_scanned }: &Settled, keeps: bool, wall: Millis) -> Message {
    let (topic, partition) = (&job.plan.input.topics[entry.source.topic], entry.source.partition);
    let (from, to, fate, tally) = (entry.offsets.start, entry.offsets.end, entry.fate, entry.tally);
    let row = LedgerRow::Range { topic, partition, from, to, fate, tally, latency_ms: entry.latency(wall) };
    // These start where a shed range does, and compaction must keep both.
    let kind = if matches!(fate, Fate::Backfilled | Fate::Expired) { "debt" } else { "range" };
    let keeping = match fate {
        Fate::Shed => Keeping { scanned: Some(is_scanned), kept: Some(tally.total()), unscanned: None },
        _ => Keeping::default(),
    };
    message(job, format!("{kind}/{topic}/{partition}/{from}"), &row, keeps.then_some(keeping))
}

pub fn window_row(job: &Job, verdict: &Verdict) -> Message {
    query_window_row(job, None, verdict, None)
}

/// `query` is `None` for `[aggregate]`, and `unscanned` in a job with no `overload.keep`.
pub fn query_window_row(job: &Job, query: Option<&str>, verdict: &Verdict, unscanned: Option<u64>) -> Message {
    let &Verdict { ref span, shard, unread, is_final, .. } = verdict;
    let (window_start, window_end) = (Rfc3339(span.start), Rfc3339(span.end));
    let row =
        LedgerRow::Window { query, window_start, window_end, unread, r#final: is_final, shard, shards: job.shards };
    let query = query.map_or(String::new(), |query| format!("{query}/"));
    let keeping = unscanned.map(|_| Keeping { unscanned, ..Keeping::default() });
    message(job, format!("window/{query}{window_start}/{window_end}/{shard}"), &row, keeping)
}

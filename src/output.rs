//! What users read: result rows, ledger rows and dead letters, as JSON.

use std::io::Write;
use std::ops::Range;

use base64::Engine;
use serde::Serialize;

use crate::aggregate::State;
use crate::aggregate::key::{self, write_json};
use crate::block::{Offset, Record, Source};
use crate::estimate::Estimate;
use crate::ledger::{Entry, Fate, Reason, Rejection, Tally};
use crate::plan::Job;
use crate::time::{Millis, Rfc3339};

/// Room in a dead letter for its other fields, its key and Kafka's framing.
const DEAD_LETTER_OVERHEAD: usize = 2_048;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Destination {
    Rows,
    Ledger,
    DeadLetters,
    /// The compacted topic of debts. An empty value is a tombstone.
    Debts,
    /// This partition of the partials topic.
    Partials(i32),
}

#[derive(Clone, Debug)]
pub struct Message {
    pub to: Destination,
    /// Never the same for two things that must both survive compaction.
    pub key: Vec<u8>,
    pub value: Vec<u8>,
}

/// What is said of one window, or of a run of windows with no rows.
#[derive(Debug)]
pub struct Verdict {
    pub span: Range<Millis>,
    pub unread: u64,
    pub is_final: bool,
    pub revision: u64,
}

/// Every message ends with the job's name and epoch.
#[derive(Serialize)]
struct Signed<'a, T> {
    #[serde(flatten)]
    body: T,
    job: &'a str,
    epoch: &'a str,
}

fn signed(job: &Job, body: impl Serialize) -> Vec<u8> {
    let mut value = Vec::new();
    write_json(&Signed { body, job: &job.plan.name, epoch: &job.epoch }, &mut value);
    value
}

/// Writes the rows of one window. All that they share is rendered once.
pub struct RowWriter<'a> {
    job: &'a Job,
    head: Vec<u8>,
    tail: Vec<u8>,
}

impl<'a> RowWriter<'a> {
    pub fn new(job: &'a Job, verdict: &Verdict) -> Self {
        #[derive(Serialize)]
        struct Tail {
            unread: u64,
            exact: bool,
            r#final: bool,
            revision: u64,
        }
        let &Verdict { ref span, unread, is_final, revision } = verdict;
        let head = format!(r#"{{"window_start":"{}","window_end":"{}","key":"#, Rfc3339(span.start), Rfc3339(span.end));
        let mut tail = signed(job, Tail { unread, exact: unread == 0, r#final: is_final, revision });
        tail[0] = b',';
        Self { job, head: head.into_bytes(), tail }
    }

    /// `estimate` is of the group's records, in a window that lacks some.
    pub fn row(&self, key: &[u8], state: &State, estimate: Option<Estimate>) -> Message {
        let aggregate = self.job.plan.aggregation();
        let mut value = Vec::with_capacity(self.head.len() + key.len() + self.tail.len() + 128);
        value.extend_from_slice(&self.head);
        let parts = aggregate.group_by.iter().map(|part| &part.name).zip(key::parts(key));
        write_object(parts, &mut value, |part, out| out.extend_from_slice(part));
        let key = [&value[..], b"}"].concat();
        value.extend_from_slice(br#","values":"#);
        let values = aggregate.values.iter().map(|(name, aggregate)| (name, aggregate.value(state, estimate)));
        write_object(values, &mut value, |value, out| write_json(&value, out));
        if let Some(interval) = estimate.and_then(|estimate| estimate.interval) {
            value.extend_from_slice(br#","intervals":"#);
            let intervals = aggregate.values.iter().map(|(name, _)| (name, interval));
            write_object(intervals, &mut value, |interval, out| write_json(&interval, out));
        }
        write!(value, r#","seen":{}"#, state.seen).expect("plain data can be written to memory");
        value.extend_from_slice(&self.tail);
        Message { to: Destination::Rows, key, value }
    }
}

fn write_object<'n, T>(members: impl Iterator<Item = (&'n String, T)>, out: &mut Vec<u8>, write: fn(T, &mut Vec<u8>)) {
    out.push(b'{');
    for (index, (name, value)) in members.enumerate() {
        if index > 0 {
            out.push(b',');
        }
        write_json(name, out);
        out.push(b':');
        write(value, out);
    }
    out.push(b'}');
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum LedgerRow<'a> {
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
        window_start: String,
        window_end: String,
        unread: u64,
        r#final: bool,
        shard: i32,
        shards: i32,
    },
}

/// The ledger row of a range whose transaction starts at `wall`.
pub fn range_row(job: &Job, entry: &Entry, wall: Millis) -> Message {
    let (topic, partition) = (&job.plan.input.topics[entry.source.topic], entry.source.partition);
    let (from, to, fate, tally) = (entry.offsets.start, entry.offsets.end, entry.fate, entry.tally);
    let row = LedgerRow::Range { topic, partition, from, to, fate, tally, latency_ms: entry.latency(wall) };
    // These start where a shed range does, and compaction must keep both.
    let kind = if matches!(fate, Fate::Backfilled | Fate::Expired) { "debt" } else { "range" };
    let key = format!("{kind}/{topic}/{partition}/{from}");
    Message { to: Destination::Ledger, key: key.into_bytes(), value: signed(job, row) }
}

pub fn window_row(job: &Job, verdict: &Verdict, shard: i32) -> Message {
    let (window_start, window_end) = (Rfc3339(verdict.span.start).to_string(), Rfc3339(verdict.span.end).to_string());
    let key = format!("window/{window_start}/{window_end}/{shard}");
    let (unread, shards) = (verdict.unread, job.shards);
    let row = LedgerRow::Window { window_start, window_end, unread, r#final: verdict.is_final, shard, shards };
    Message { to: Destination::Ledger, key: key.into_bytes(), value: signed(job, row) }
}

#[cold]
pub fn dead_letter(job: &Job, source: Source, record: &impl Record, rejection: &Rejection) -> Message {
    #[derive(Serialize)]
    struct DeadLetter<'a> {
        reason: Reason,
        detail: &'a str,
        topic: &'a str,
        partition: i32,
        offset: Offset,
        size: usize,
        payload: String,
    }
    let (topic, partition, offset) = (&job.plan.input.topics[source.topic], source.partition, record.offset());
    let value = record.value().unwrap_or_default();
    let room = job.dead_letter_bytes.saturating_sub(DEAD_LETTER_OVERHEAD + rejection.detail.len()) / 4 * 3;
    let payload = base64::engine::general_purpose::STANDARD.encode(&value[..value.len().min(room)]);
    let Rejection { reason, ref detail } = *rejection;
    let letter = DeadLetter { reason, detail, topic, partition, offset, size: value.len(), payload };
    let key = format!("{topic}/{partition}/{offset}");
    Message { to: Destination::DeadLetters, key: key.into_bytes(), value: signed(job, letter) }
}

//! A record that was not counted, with why, cut to fit its topic.

use base64::Engine;
use serde::Serialize;

use super::{Destination, Message, signed};
use crate::job::plan::Job;
use crate::model::block::{Offset, Record, TopicPartition};
use crate::model::ledger::{Reason, Rejection};

/// Room in a dead letter for its other fields, its key and Kafka's framing.
const OVERHEAD: usize = 2_048;

/// A detail may quote a schema or a registry, which can say anything.
const DETAIL_BYTES_MAX: usize = 500;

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

#[cold]
pub fn dead_letter(job: &Job, partition: TopicPartition, record: &impl Record, rejection: &Rejection) -> Message {
    let (topic, partition, offset) = (&job.plan.input.topics[partition.topic], partition.partition, record.offset());
    let (value, detail) = (record.value().unwrap_or_default(), &rejection.detail);
    let detail = &detail[..detail.floor_char_boundary(DETAIL_BYTES_MAX)];
    // As JSON, a byte of the detail may take six.
    let room = job.dead_letter_bytes.saturating_sub(OVERHEAD + 6 * detail.len()) / 4 * 3;
    let payload = base64::engine::general_purpose::STANDARD.encode(&value[..value.len().min(room)]);
    let letter =
        DeadLetter { reason: rejection.reason, detail, topic, partition, offset, size: record.size(), payload };
    let key = format!("{topic}/{partition}/{offset}");
    Message { to: Destination::DeadLetters, key: key.into_bytes(), value: signed(job, letter) }
}

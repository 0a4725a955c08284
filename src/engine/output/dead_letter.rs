//! A record that was not counted, with why, cut to fit its topic.

use base64::Engine;
use serde::Serialize;

use super::{Destination, Message, signed};
use crate::job::plan::Job;
use crate::model::block::{Offset, Record, TopicPartition};
use crate::model::ledger::{Reason, Rejection};
use crate::model::time::Millis;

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
    #[serde(flatten)]
    envelope: Envelope,
    timestamp: Option<Millis>,
    /// Whether it has all of the record.
    whole: bool,
}

#[derive(Default, Serialize)]
struct Envelope {
    key: Option<String>,
    headers: Vec<Header>,
}

#[derive(Serialize)]
struct Header {
    name: String,
    value: Option<String>,
}

impl Envelope {
    /// With its size as JSON, unless that is over `room` or its headers cannot be read.
    fn of(record: &impl Record, room: usize) -> Option<(Self, usize)> {
        let (key, mut headers) = (record.key(), Vec::new());
        let mut left = room.checked_sub(key.map_or(0, <[u8]>::len))?;
        for (name, value) in record.headers()? {
            left = left.checked_sub(1 + name.len() + value.map_or(0, <[u8]>::len))?;
            headers.push(Header { name: String::from_utf8_lossy(name).into(), value: value.map(base64) });
        }
        let envelope = Self { key: key.map(base64), headers };
        let bytes = serde_json::to_vec(&envelope).ok()?.len();
        (bytes <= room).then_some((envelope, bytes))
    }
}

fn base64(bytes: &[u8]) -> String {
    base64::engine::general_purpose::STANDARD.encode(bytes)
}

#[cold]
pub fn dead_letter(job: &Job, partition: TopicPartition, record: &impl Record, rejection: &Rejection) -> Message {
    let (topic, partition, offset) = (&job.plan.input.topics[partition.topic], partition.partition, record.offset());
    let (value, detail) = (record.value().unwrap_or_default(), &rejection.detail);
    let detail = &detail[..detail.floor_char_boundary(DETAIL_BYTES_MAX)];
    // As JSON, a byte of the detail may take six.
    let room = job.dead_letter_bytes.saturating_sub(OVERHEAD + 6 * detail.len());
    // The key and the headers may take half of the room, and what the value leaves of the other half.
    let envelope = Envelope::of(record, room - (room / 2).min(value.len().div_ceil(3) * 4));
    let kept = &value[..value.len().min((room - envelope.as_ref().map_or(0, |it| it.1)) / 4 * 3)];
    let letter = DeadLetter {
        reason: rejection.reason,
        detail,
        topic,
        partition,
        offset,
        size: record.size(),
        payload: base64(kept),
        timestamp: record.timestamp(),
        whole: envelope.is_some() && kept.len() == record.size(),
        envelope: envelope.unwrap_or_default().0,
    };
    let key = format!("{topic}/{partition}/{offset}");
    Message { to: Destination::DeadLetters, key: key.into_bytes(), value: signed(job, letter) }
}

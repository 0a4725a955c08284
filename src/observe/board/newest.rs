//! The newest dead letters, and the newest rows of the queries that have no windows to show.

use std::collections::VecDeque;

use base64::Engine;
use serde::{Deserialize, Serialize};

use crate::engine::output::{Destination, Message, key_start};
use crate::model::time::{Millis, Rfc3339};

const KEPT: usize = 5;
const TEXT_BYTES_MAX: usize = 400;

/// Rows are looked for among this many at the end of a transaction.
const ROWS_SEARCHED: usize = 1_000;

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct DeadLetter {
    /// When it was written.
    #[serde(skip_deserializing)]
    time: Option<Rfc3339>,
    pub reason: String,
    topic: String,
    partition: i32,
    offset: i64,
    /// These two come from the record, so they may be hidden. The payload is its start, as text.
    pub detail: Option<String>,
    pub payload: Option<String>,
}

#[derive(Debug)]
pub struct Newest {
    show_rows: bool,
    dead_letters: VecDeque<DeadLetter>,
    /// By what their query's Kafka keys begin with.
    rows: Vec<(String, VecDeque<String>)>,
}

fn start_of(bytes: &[u8]) -> String {
    String::from_utf8_lossy(&bytes[..bytes.len().min(TEXT_BYTES_MAX)]).into_owned()
        + if bytes.len() > TEXT_BYTES_MAX { "…" } else { "" }
}

/// Puts items before those that are kept. Both are newest first.
fn put_first<T>(kept: &mut VecDeque<T>, newer: impl Iterator<Item = T>) {
    *kept = newer.chain(std::mem::take(kept)).take(KEPT).collect();
}

impl Newest {
    pub fn new<'a>(show_rows: bool, queries: impl IntoIterator<Item = &'a str>) -> Self {
        let rows = queries.into_iter().map(|name| (key_start(name), VecDeque::new())).collect();
        Self { show_rows, dead_letters: VecDeque::new(), rows }
    }

    pub fn add(&mut self, wall: Millis, messages: &[Message]) {
        let newest = |to| messages.iter().rev().filter(move |message| message.to == to);
        let letters =
            newest(Destination::DeadLetters).filter_map(|message| serde_json::from_slice(&message.value).ok());
        let shown = |letter: DeadLetter| {
            let [detail, payload] = [letter.detail, letter.payload].map(|it| it.filter(|_| self.show_rows));
            let payload = payload.and_then(|text| base64::engine::general_purpose::STANDARD.decode(text).ok());
            DeadLetter { time: Some(Rfc3339(wall)), detail, payload: payload.as_deref().map(start_of), ..letter }
        };
        put_first(&mut self.dead_letters, letters.map(shown));
        for (key_start, rows) in &mut self.rows {
            let own =
                newest(Destination::Rows).take(ROWS_SEARCHED).filter(|it| it.key.starts_with(key_start.as_bytes()));
            // A row in Avro begins with a zero. Its key says at least which it is.
            put_first(rows, own.map(|it| start_of(if it.value.starts_with(b"{") { &it.value } else { &it.key })));
        }
    }

    pub fn dead_letters(&self) -> Vec<DeadLetter> {
        self.dead_letters.iter().cloned().collect()
    }

    pub fn rows(&self, query: &str) -> Vec<String> {
        self.rows.iter().filter(|(start, _)| *start == key_start(query)).flat_map(|(_, rows)| rows).cloned().collect()
    }
}

//! Counts by window and group: those of the records that were sent, and those that an engine's rows give.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::time::Duration;

use dslash::time::Millis;
use foldhash::HashMap;
use rdkafka::Message;
use rdkafka::consumer::BaseConsumer;
use serde::Deserialize;

use crate::broker;

#[derive(Clone, Copy, Debug, Default, Deserialize, Hash)]
pub struct Key<'a> {
    pub severity: Option<&'a str>,
    pub code: Option<u16>,
    pub host: Option<&'a str>,
    pub rack: Option<&'a str>,
    pub outcome: Option<&'a str>,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// By the hash of the key.
    groups: HashMap<u64, i64>,
    sum: i64,
}

impl Counts {
    pub fn change(&mut self, key: Key<'_>, new: impl FnOnce(i64) -> i64) {
        let count = self.groups.entry(foldhash::quality::FixedState::default().hash_one(key)).or_default();
        self.sum -= *count;
        *count = new(*count);
        self.sum += *count;
    }
}

/// By the window's end.
pub type Recount = BTreeMap<Millis, Counts>;

#[derive(Deserialize)]
struct Row<'a> {
    #[serde(borrow)]
    window_end: End<'a>,
    key: Key<'a>,
    seen: i64,
    /// Only dslash has one.
    revision: Option<u64>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum End<'a> {
    Text(&'a str),
    Millis(Millis),
}

#[derive(Debug, Default)]
pub struct Heard {
    /// The newest row of each group.
    counts: Counts,
    /// When its last row came, leaving out dslash's corrections of its estimates.
    pub answered_at: Millis,
    pub exact_at: Millis,
}

/// A `read_committed` consumer of an engine's rows.
pub struct Listener {
    consumer: BaseConsumer,
    windows: BTreeMap<Millis, Heard>,
}

impl Listener {
    pub fn new(topic: &str) -> Self {
        Self { consumer: broker::consumer(&[topic]), windows: BTreeMap::new() }
    }

    /// Takes in the next row, if one comes soon.
    pub fn listen(&mut self) {
        let Some(Ok(message)) = self.consumer.poll(Duration::from_millis(100)) else { return };
        let row: Row<'_> = serde_json::from_slice(message.payload().unwrap()).unwrap();
        let window = self.windows.entry(match row.window_end {
            End::Text(text) => text.parse::<jiff::Timestamp>().unwrap().as_millisecond(),
            End::Millis(millis) => millis,
        });
        let window = window.or_default();
        window.counts.change(row.key, |_| row.seen);
        window.exact_at = broker::now();
        if row.revision.is_none_or(|revision| revision == 1) {
            window.answered_at = window.exact_at;
        }
    }

    /// Whether the rows have as many records as the recount, in each of its windows.
    pub fn has_all(&self, recount: &Recount) -> bool {
        recount.iter().rev().all(|(end, sent)| self.windows.get(end).is_some_and(|it| it.counts.sum >= sent.sum))
    }

    /// Takes out the windows of a recount, and panics unless every group of each has its count.
    pub fn verify(&mut self, recount: &Recount) -> BTreeMap<Millis, Heard> {
        let later = self.windows.split_off(&(recount.last_key_value().unwrap().0 + 1));
        let heard = std::mem::replace(&mut self.windows, later);
        assert!(heard.keys().eq(recount.keys()), "the engine's windows are not the recount's");
        for ((end, heard), sent) in heard.iter().zip(recount.values()) {
            assert!(heard.counts == *sent, "the window to {end} has {} records for {}", heard.counts.sum, sent.sum);
        }
        heard
    }
}

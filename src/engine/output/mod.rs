//! What users read: result rows, ledger rows and dead letters.

mod avro;
mod dead_letter;
mod excerpt;
mod figures;
mod ledger;
pub(crate) mod listing;
mod record;
mod route;
mod row;
pub mod schema;

use std::ops::Range;

use serde::Serialize;

pub use dead_letter::dead_letter;
pub use excerpt::{Excerpt, ExcerptRow};
pub use figures::{Row, RowWriter};
pub use ledger::{query_window_row, range_row, settled_row, window_row};
pub(crate) use listing::{Cause, Listed, Listing};
pub use record::RecordWriter;
pub use route::Routes;
pub(crate) use route::key_start;
pub use row::{GroupRow, GroupWriter};
pub use schema::{LEDGER_SCHEMA, ROW_SCHEMA};

use crate::job::plan::Job;
use crate::model::time::Millis;
use crate::record::canonical::write_json;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Destination {
    /// The topic of the query that the key names, or else `output.topic`.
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

impl Message {
    /// The size of these messages' keys and values.
    pub(crate) fn bytes<'a>(messages: impl IntoIterator<Item = &'a Self>) -> usize {
        messages.into_iter().map(|message| message.key.len() + message.value.len()).sum()
    }
}

/// What is said of one window, or of a run of windows with no rows.
#[derive(Clone, Debug)]
pub struct Verdict {
    pub span: Range<Millis>,
    pub shard: i32,
    pub unread: u64,
    pub is_final: bool,
    pub revision: u64,
}

/// What is said of a window beside its verdict, whose fields a release has fixed.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Remarks {
    pub is_open: bool,
    /// The unread offsets that were not scanned for `overload.keep`.
    pub unscanned: u64,
    /// The share of its input that `dslash query` has read, if it is to say so.
    pub share_read: Option<f64>,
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

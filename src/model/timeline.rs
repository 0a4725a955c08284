//! What has moved an input partition's watermark, so that a late record can be told why it is late.

use serde::{Deserialize, Serialize};

use super::block::Offset;
use super::time::Millis;

/// A record, by its offset, with its event time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dated {
    pub offset: Offset,
    pub time: Millis,
}

/// What moves a watermark past the partition's own records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Push {
    IdleAfter,
    MaxWait,
    /// The partition was added to its topic after windows had closed.
    Added,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Timeline {
    /// The record with the greatest event time so far, late or not.
    pub newest: Option<Dated>,
    /// The last thing that moved the watermark, records aside.
    pub pushed_by: Option<Push>,
}

/// Why a record's window had closed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LateCause {
    /// An earlier record of its partition is dated past the window, and past `lateness`.
    Record(Dated),
    Pushed(Push),
}

//! The two clocks, as plain numbers. The core is told the time; it never asks.

use std::fmt;

/// Milliseconds since the Unix epoch, or a length of event time.
pub type Millis = i64;

/// A reading of the steady clock, or a length of time on it.
pub type Seconds = f64;

/// Earlier than any event: the watermark of a partition that has shown nothing yet.
pub const NEVER: Millis = Millis::MIN;

/// One reading of both clocks.
#[derive(Clone, Copy, Debug, Default)]
pub struct Now {
    /// Never jumps, so it times deadlines and idleness.
    pub steady: Seconds,
    /// Comparable with Kafka's timestamps.
    pub wall: Millis,
}

/// Displays a time as RFC 3339 in UTC.
#[derive(Clone, Copy, Debug)]
pub struct Rfc3339(pub Millis);

impl serde::Serialize for Rfc3339 {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl fmt::Display for Rfc3339 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match jiff::Timestamp::from_millisecond(self.0) {
            Ok(time) => time.fmt(f),
            Err(_) => write!(f, "{} ms from the epoch", self.0),
        }
    }
}

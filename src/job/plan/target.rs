//! What the output topic of a job that repartitions takes.
//!
//! A record that the broker refused would fail every transaction from then on, so it becomes a dead letter beforehand.

use crate::model::ledger::{Reason, Rejection};
use crate::model::time::{Millis, Rfc3339};

#[derive(Clone, Copy, Debug)]
pub struct Target {
    /// At the start. More may be added.
    pub partitions: usize,
    /// The most in a record's key, value and headers.
    pub record_bytes: usize,
    /// How far a timestamp may be after now, and before it.
    pub ahead: Millis,
    pub behind: Millis,
}

impl Target {
    pub fn unlimited(partitions: usize) -> Self {
        Self { partitions, record_bytes: usize::MAX, ahead: Millis::MAX, behind: Millis::MAX }
    }

    /// If the broker's clock disagrees and the commit fails, the replay comes later, and the two agree in the end.
    #[inline]
    pub fn check_timestamp(&self, timestamp: Option<Millis>, wall: Millis) -> Result<(), Rejection> {
        let Some(timestamp) = timestamp else { return Ok(()) };
        let (reason, side) = match timestamp - wall {
            ahead if ahead > self.ahead => (Reason::Future, "after"),
            ahead if -ahead > self.behind => (Reason::Late, "before"),
            _ => return Ok(()),
        };
        let setting = format_args!("`message.timestamp.{side}.max.ms` of the output topic");
        Err(Rejection::new(reason, format_args!("its timestamp, {}, is outside {setting}", Rfc3339(timestamp))))
    }
}

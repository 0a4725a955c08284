//! Event time within one block: each record's pane, or why it has none.

use crate::engine::map::task::{MapTask, Times};
use crate::job::pipeline::Source;
use crate::model::ledger::{Reason, Rejection};
use crate::model::time::{Millis, NEVER, Rfc3339};
use crate::model::window::Windows;
use crate::record::Value;

pub struct EventClock {
    windows: Windows,
    /// The task's, as raised by the block's records so far.
    watermark: Millis,
    /// A record whose pane starts at or after this is rejected as future.
    before: Millis,
    wall: Millis,
    times: Option<Times>,
    /// The last pane computed. Most records fall in it, which spares them a division.
    pane: Millis,
}

impl EventClock {
    pub fn new<R>(windows: Windows, task: &MapTask<R>) -> Self {
        Self { windows, watermark: task.promise, before: task.before, wall: task.wall, times: None, pane: 0 }
    }

    /// Of the records that had a pane.
    pub fn times(&self) -> Option<Times> {
        self.times
    }

    /// Moves time on by a record, and returns the start of its pane.
    #[inline(always)]
    pub fn pane_of(
        &mut self,
        source: &Source,
        timestamp: Option<Millis>,
        slots: &[Value<'_>],
    ) -> Result<Millis, BadTime> {
        let (time, present) = match &source.time {
            Some(field) if matches!(slots[field.slot], Value::Null) => return Err(BadTime::Missing),
            Some(field) => {
                let present = timestamp.map_or(self.wall, |timestamp| timestamp.min(self.wall));
                (field.format.read(&slots[field.slot]).ok_or(BadTime::Unreadable)?, present)
            }
            None => (timestamp.ok_or(BadTime::Missing)?, self.wall),
        };
        if time > present + source.max_ahead {
            return Err(BadTime::Future(time));
        }
        if !(self.pane..self.pane + self.windows.every).contains(&time) {
            self.pane = self.windows.pane(time);
        }
        if self.pane >= self.before {
            return Err(BadTime::PastDebt(time));
        }
        if self.pane + self.windows.every <= self.watermark {
            return Err(BadTime::Late(time));
        }
        self.watermark = self.watermark.max(time - self.windows.lateness);
        let times = self.times.get_or_insert(Times { first: time, oldest: time, newest: NEVER });
        (times.oldest, times.newest) = (times.oldest.min(time), times.newest.max(time));
        Ok(self.pane)
    }
}

/// Not yet a rejection: the filter may still drop the record, and then no words are needed.
pub enum BadTime {
    Missing,
    Unreadable,
    Future(Millis),
    PastDebt(Millis),
    Late(Millis),
}

impl BadTime {
    #[cold]
    pub fn rejection(self, source: &Source, windows: Windows) -> Rejection {
        let what = source.time.as_ref().map(|time| format!("field `{}`", time.field.label()));
        let what = what.as_deref().unwrap_or("the Kafka timestamp");
        match self {
            BadTime::Missing => Rejection::new(Reason::NoTime, format_args!("{what} is missing or null")),
            BadTime::Unreadable => {
                let why = "is not a time in the job's `time.format`, or its zone is unknown or ambiguous";
                Rejection::new(Reason::NoTime, format_args!("{what} {why}"))
            }
            BadTime::Future(time) => {
                Rejection::new(Reason::Future, format_args!("{} is more than `time.max_ahead` ahead", Rfc3339(time)))
            }
            BadTime::PastDebt(time) => {
                let why = "more than `lateness` past the window of the record that followed its shed range";
                Rejection::new(Reason::Future, format_args!("{} is {why}", Rfc3339(time)))
            }
            BadTime::Late(time) => {
                let (end, time) = (Rfc3339(windows.first_end(time)), Rfc3339(time));
                Rejection::new(Reason::Late, format_args!("{time} is in the window to {end}, which had closed"))
            }
        }
    }
}

//! Event time within one block: each record's pane, or why it has none.

use crate::engine::map::task::{MapTask, Notes, Times};
use crate::job::pipeline::Source;
use crate::model::block::{Offset, Record};
use crate::model::ledger::{Reason, Rejection};
use crate::model::time::{Millis, NEVER, Rfc3339};
use crate::model::timeline::{Dated, LateCause, Push, Timeline};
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
    /// As it stood before the block.
    timeline: Timeline,
    newest: Newest,
    /// The late records whose window another record closed, with the last such record.
    late_by_record: (u64, Newest),
    /// And those whose window closed because the watermark was pushed.
    late_by_push: u64,
}

/// The greatest event time so far, and the offset of its record if that is in this block.
#[derive(Clone, Copy)]
struct Newest {
    time: Millis,
    offset: Option<Offset>,
}

impl EventClock {
    pub fn new<R>(windows: Windows, task: &MapTask<R>, timeline: Timeline) -> Self {
        let newest = Newest { time: timeline.newest.map_or(NEVER, |newest| newest.time), offset: None };
        let &MapTask { promise: watermark, before, wall, .. } = task;
        let (late_by_record, late_by_push) = ((0, newest), 0);
        Self { windows, watermark, before, wall, times: None, pane: 0, timeline, newest, late_by_record, late_by_push }
    }

    pub fn notes(&self) -> Notes {
        let in_block = |Newest { time, offset }| Some(Dated { offset: offset?, time });
        let (by_record, closer) = self.late_by_record;
        let by_record = in_block(closer).or(self.timeline.newest).map(|record| (LateCause::Record(record), by_record));
        let by_push = self.timeline.pushed_by.map(|push| (LateCause::Pushed(push), self.late_by_push));
        let late = by_record.into_iter().chain(by_push).filter(|&(_, records)| records > 0).collect();
        Notes { newest: in_block(self.newest), late, ..Notes::default() }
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
        record: &impl Record,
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
        if time > self.newest.time {
            self.newest = Newest { time, offset: Some(record.offset()) };
        }
        if self.pane + self.windows.every <= self.watermark {
            return Err(BadTime::Late(time));
        }
        self.watermark = self.watermark.max(time - self.windows.lateness);
        let times = self.times.get_or_insert(Times { first: time, oldest: time, newest: NEVER });
        (times.oldest, times.newest) = (times.oldest.min(time), times.newest.max(time));
        Ok(self.pane)
    }

    /// Words the fault that [`Self::pane_of`] has just found.
    #[cold]
    pub fn reject(&mut self, source: &Source, fault: BadTime) -> Rejection {
        let what = source.time.as_ref().map(|time| format!("field `{}`", time.field.label()));
        let what = what.as_deref().unwrap_or("the Kafka timestamp");
        match fault {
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
            BadTime::Late(time) => self.reject_late(time),
        }
    }

    fn reject_late(&mut self, time: Millis) -> Rejection {
        let is_by_record = self.windows.is_late(time, self.newest.time - self.windows.lateness);
        if is_by_record {
            self.late_by_record = (self.late_by_record.0 + 1, self.newest);
        } else {
            self.late_by_push += 1;
        }
        let why = match self.timeline.pushed_by.filter(|_| !is_by_record) {
            None => "",
            Some(Push::IdleAfter) => " because the partition had been quiet for `window.idle_after`",
            Some(Push::MaxWait) => " because the partition trailed the others by more than `window.max_wait`",
            Some(Push::Added) => " before the partition was added",
        };
        let (end, time) = (Rfc3339(self.windows.first_end(time)), Rfc3339(time));
        Rejection::new(Reason::Late, format_args!("{time} is in the window to {end}, which had closed{why}"))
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

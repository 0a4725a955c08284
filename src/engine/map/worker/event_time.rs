//! Event time within one block: each record's time and pane, or why it has none.

use super::groups::Finder;
use crate::engine::map::task::{Dispatch, MapTask, Notes, Times};
use crate::expr::Frame;
use crate::job::pipeline::{Pipeline, Source};
use crate::job::program::Program;
use crate::model::block::{Offset, Selection};
use crate::model::ledger::{Reason, Rejection};
use crate::model::time::{Millis, NEVER, Rfc3339};
use crate::model::timeline::{Dated, LateCause, Push, Timeline};
use crate::model::window::Windows;
use crate::record::{TimeSetting, Value};

pub struct EventClock {
    /// The job's grid, whose panes are as short as any query's.
    windows: Windows,
    /// The least watermark that would have made a record late for a query that took it.
    late_at: Millis,
    /// The task's, as raised by the block's records so far.
    watermark: Millis,
    /// A record whose pane starts at or after this is rejected as future.
    before: Millis,
    /// Not in a scan: what lies between its records is unread, and their windows must not close.
    advances: bool,
    wall: Millis,
    times: Option<Times>,
    /// The last pane computed. Most records fall in it, which spares them a division.
    pane: Millis,
    /// As it stood before the block.
    timeline: Timeline,
    newest: Newest,
    reach: Millis,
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
    pub fn new<R>(program: &Program, &Dispatch { ref task, timeline, .. }: &Dispatch<R>) -> Self {
        let newest = Newest { time: timeline.newest.map_or(NEVER, |newest| newest.time), offset: None };
        let (&MapTask { promise: watermark, before, wall, .. }, windows) = (task, program.plan.windows);
        Self {
            windows,
            late_at: Millis::MAX,
            watermark,
            before,
            advances: program.pipeline.source.has_watermarks && task.ticket.selection() != Selection::Kept,
            wall,
            times: None,
            pane: 0,
            timeline,
            newest,
            reach: NEVER,
            late_by_record: (0, newest),
            late_by_push: 0,
        }
    }

    pub fn notes(&self) -> Notes {
        let in_block = |Newest { time, offset }| Some(Dated { offset: offset?, time });
        let (by_record, closer) = self.late_by_record;
        let by_record = in_block(closer).or(self.timeline.newest).map(|record| (LateCause::Record(record), by_record));
        let by_push = self.timeline.pushed_by.map(|push| (LateCause::Pushed(push), self.late_by_push));
        let late = by_record.into_iter().chain(by_push).filter(|&(_, records)| records > 0).collect();
        let reach = Some(self.reach).filter(|&reach| reach != NEVER);
        Notes { newest: in_block(self.newest), reach, late, late_at: Some(self.late_at), ..Notes::default() }
    }

    /// Of the records that had a pane.
    pub fn times(&self) -> Option<Times> {
        self.times
    }

    /// Reads a record's time, and moves the watermark on by it.
    #[inline(always)]
    pub fn time_of<'a>(
        &mut self,
        source: &'a Source,
        offset: Offset,
        timestamp: Option<Millis>,
        frame: &Frame<'_, 'a>,
    ) -> Result<Millis, BadTime> {
        let (time, present) = match &source.time {
            Some(clock) => match clock.value.lend(frame, &mut None) {
                Value::Null => return Err(BadTime::Missing),
                value => {
                    let present = timestamp.map_or(self.wall, |timestamp| timestamp.min(self.wall));
                    let setting = || TimeSetting { zone: clock.zone, sent: Some(present) };
                    (clock.format.read_in(value, setting).ok_or(BadTime::Unreadable)?, present)
                }
            },
            None => (timestamp.ok_or(BadTime::Missing)?, self.wall),
        };
        if time > present + source.max_ahead {
            return Err(BadTime::Future(time));
        }
        self.reach = self.reach.max(time);
        if self.advances {
            self.advance(time, offset);
        }
        Ok(time)
    }

    #[inline(always)]
    fn advance(&mut self, time: Millis, offset: Offset) {
        if !(self.pane..self.pane + self.windows.every).contains(&time) {
            self.pane = self.windows.pane(time);
        }
        if self.pane >= self.before {
            return;
        }
        if time > self.newest.time {
            self.newest = Newest { time, offset: Some(offset) };
        }
        if self.pane + self.windows.every <= self.watermark {
            return;
        }
        self.watermark = self.watermark.max(time - self.windows.lateness);
        let times = self.times.get_or_insert(Times { first: time, oldest: time, newest: NEVER });
        (times.oldest, times.newest) = (times.oldest.min(time), times.newest.max(time));
    }

    /// Sets a query's pane to that of a record's time. Each query judges lateness by its own windows.
    #[inline(always)]
    pub fn place(&mut self, time: Millis, finder: &mut Finder) -> Result<(), BadTime> {
        let pane = finder.move_to(time);
        let (start, late_at) = pane.late_at.map_or_else(|| (time, finder.windows.late_at(time)), |at| (pane.start, at));
        if start >= self.before {
            return Err(BadTime::PastDebt(time));
        } else if late_at <= self.watermark {
            return Err(BadTime::Late(time, late_at));
        }
        self.late_at = self.late_at.min(late_at);
        Ok(())
    }

    /// Words the fault that has just been found.
    #[cold]
    pub fn reject(&mut self, pipeline: &Pipeline, fault: BadTime) -> Rejection {
        let what = pipeline.source.time.as_ref().map(|time| format!("field `{}`", time.label));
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
            BadTime::Late(time, late_at) => self.reject_late(pipeline, time, late_at),
        }
    }

    fn reject_late(&mut self, pipeline: &Pipeline, time: Millis, late_at: Millis) -> Rejection {
        let is_by_record = late_at <= self.newest.time - self.windows.lateness;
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
        let windows =
            pipeline.windowings.iter().find(|it| it.late_at(time) == late_at).expect("a query has refused it");
        let (end, time) = (Rfc3339(windows.first_end(time)), Rfc3339(time));
        let what = match (windows.gap(), windows.timing.correct_for) {
            (Some(_), _) => format_args!("{time} could be in a session that was final"),
            (None, 0) => format_args!("{time} is in the window to {end}, which had closed"),
            (None, _) => format_args!("{time} is in the window to {end}, whose `correct_for` had passed"),
        };
        Rejection::new(Reason::Late, format_args!("{what}{why}"))
    }
}

/// Not yet a rejection: the filter may still drop the record, and then no words are needed.
#[derive(Clone, Copy)]
pub enum BadTime {
    Missing,
    Unreadable,
    Future(Millis),
    PastDebt(Millis),
    /// With the watermark that makes it so.
    Late(Millis, Millis),
}

impl BadTime {
    /// The time of a record that has one, though it is too far ahead for a window.
    #[inline(always)]
    pub fn future(self) -> Result<Millis, Self> {
        if let BadTime::Future(time) = self { Ok(time) } else { Err(self) }
    }
}

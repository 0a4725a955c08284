//! The map task of a job that aggregates: it decodes, filters and combines a block, and groups the rows for the reducers.

use super::shortcut::{Packed, Shortcut};
use super::task::{Kept, MapTask, Mapped, Times};
use crate::control::grouping::{Grouper, Hash};
use crate::engine::repartition::Copies;
use crate::expr::filter::Filter;
use crate::job::plan::Job;
use crate::model::block::Record;
use crate::model::ledger::{Reason, Rejection};
use crate::model::time::{Millis, NEVER, Rfc3339};
use crate::record::{RecordReader, Value};
use crate::state::{Rows, Table, Values, key};

#[derive(Debug)]
pub struct Combiner {
    grouper: Box<dyn Grouper>,
    /// A clone, for the sake of the [`Filter`]s in it.
    values: Values,
    table: Table,
    shortcut: Shortcut,
    key: Vec<u8>,
}

/// The record loop's view of event time.
struct Clock {
    watermark: Millis,
    before: Millis,
    wall: Millis,
    times: Option<Times>,
    /// The last pane computed. Most records fall in it, which spares them a division.
    pane: Millis,
}

impl Combiner {
    pub fn new(job: &Job) -> Self {
        let aggregation = job.plan.aggregation();
        let (grouper, values) = (aggregation.scheme.grouper(job.plan.runtime.workers), aggregation.values.clone());
        Self { grouper, values, table: Table::default(), shortcut: Shortcut::new(), key: Vec::new() }
    }

    pub fn map<R: Record>(
        &mut self,
        job: &Job,
        reader: &mut RecordReader,
        filter: Option<&Filter>,
        task: MapTask<R>,
    ) -> Mapped<R> {
        let (input, partition) = (&job.plan.input, task.ticket.source);
        let origin = (input.topics[partition.topic].as_str(), partition.partition);
        let mut clock = Clock { watermark: task.promise, before: task.before, wall: task.wall, times: None, pane: 0 };
        // A record takes the first fate that fits: empty, malformed, filtered, no time, future, late, counted.
        let (tally, dead_letters, oldest_timestamp) =
            task.judge(job, |record, timestamp| match input.decoder.body(record) {
                [] => Ok(Kept::Empty),
                body => reader.read(&input.decoder, origin, record, body, |slots| {
                    self.count(job, filter, timestamp, slots, &mut clock)
                }),
            });
        let mut bundles: Vec<Rows> = (0..job.plan.runtime.workers).map(|_| Rows::default()).collect();
        // Each row is one merge for its reducer, however many records it stands for.
        let hashes: Vec<_> = self.table.rows().iter().map(|(_, key, _)| Some(key::hash(key) as Hash)).collect();
        let mut reducers = self.grouper.route(&hashes).into_iter();
        self.table.drain(|pane, key, state| {
            bundles[reducers.next().expect("each row has a reducer") as usize].push(pane, key, state)
        });
        self.shortcut.clear();
        let (copies, unknown) = (Copies::default(), reader.take_unknown());
        Mapped { task, tally, dead_letters, bundles, copies, times: clock.times, oldest_timestamp, unknown }
    }

    #[inline(always)]
    fn count(
        &mut self,
        job: &Job,
        filter: Option<&Filter>,
        timestamp: Option<Millis>,
        slots: &[Value<'_>],
        clock: &mut Clock,
    ) -> Result<Kept, Rejection> {
        let pane = clock.admit(job, timestamp, slots);
        if filter.is_some_and(|filter| !filter.accepts(slots)) {
            return Ok(Kept::Filtered);
        }
        let (pane, aggregation) = (pane.map_err(|fault| fault.rejection(job))?, job.plan.aggregation());
        let fields = || aggregation.group_by.iter().map(|part| &slots[part.slot]);
        let packed = Packed::new(pane, fields());
        let row = match packed.as_ref().and_then(|packed| self.shortcut.get(packed)) {
            Some(row) => row,
            None => {
                key::encode(fields().copied(), &mut self.key)?;
                let row = self.table.row(pane, &self.key);
                packed.into_iter().for_each(|packed| self.shortcut.set(packed, row));
                row
            }
        };
        self.values.add(self.table.state_at(row), slots, &mut self.key);
        Ok(Kept::Counted)
    }
}

impl Clock {
    /// Moves time on by a record, and returns the record's pane.
    #[inline(always)]
    fn admit(&mut self, job: &Job, timestamp: Option<Millis>, slots: &[Value<'_>]) -> Result<Millis, BadTime> {
        let (input, windows) = (&job.plan.input, job.plan.windows);
        let (time, present) = match &input.time {
            Some(time) if matches!(slots[time.slot], Value::Null) => return Err(BadTime::Missing),
            Some(time) => {
                let present = timestamp.map_or(self.wall, |timestamp| timestamp.min(self.wall));
                (time.format.read(&slots[time.slot]).ok_or(BadTime::Unreadable)?, present)
            }
            None => (timestamp.ok_or(BadTime::Missing)?, self.wall),
        };
        if time > present + input.max_ahead {
            return Err(BadTime::Future(time));
        }
        if !(self.pane..self.pane + windows.every).contains(&time) {
            self.pane = windows.pane(time);
        }
        if self.pane >= self.before {
            return Err(BadTime::PastDebt(time));
        }
        if self.pane + windows.every <= self.watermark {
            return Err(BadTime::Late(time));
        }
        self.watermark = self.watermark.max(time - windows.lateness);
        let times = self.times.get_or_insert(Times { first: time, oldest: time, newest: NEVER });
        (times.oldest, times.newest) = (times.oldest.min(time), times.newest.max(time));
        Ok(self.pane)
    }
}

/// Not yet a rejection: the filter may still drop the record, and then no words are needed.
enum BadTime {
    Missing,
    Unreadable,
    Future(Millis),
    PastDebt(Millis),
    Late(Millis),
}

impl BadTime {
    #[cold]
    fn rejection(self, job: &Job) -> Rejection {
        let what = job.plan.input.time.as_ref().map(|time| format!("field `{}`", time.field.label()));
        let what = what.as_deref().unwrap_or("the Kafka timestamp");
        match self {
            BadTime::Missing => Rejection::new(Reason::NoTime, format_args!("{what} is missing or null")),
            BadTime::Unreadable => {
                Rejection::new(Reason::NoTime, format_args!("{what} is not a time in the job's `time.format`"))
            }
            BadTime::Future(time) => {
                Rejection::new(Reason::Future, format_args!("{} is more than `time.max_ahead` ahead", Rfc3339(time)))
            }
            BadTime::PastDebt(time) => {
                let why = "more than `lateness` past the window of the record that followed its shed range";
                Rejection::new(Reason::Future, format_args!("{} is {why}", Rfc3339(time)))
            }
            BadTime::Late(time) => {
                let (end, time) = (Rfc3339(job.plan.windows.first_end(time)), Rfc3339(time));
                Rejection::new(Reason::Late, format_args!("{time} is in the window to {end}, which had closed"))
            }
        }
    }
}

//! What workers do. A map task decodes, filters and combines one block; a reduce task combines a batch's share.
//!
//! Apart from which reducer gets a row, a result depends on the task alone, and not on the worker or the time.

use std::sync::Arc;

use crate::aggregate::{Rows, Table, key};
use crate::block::{Offset, Record, Records, Source, Ticket};
use crate::format::{self, Value};
use crate::grouping::Grouper;
use crate::ledger::{Entry, Fate, Reason, Rejection, Tally};
use crate::output::{self, Message};
use crate::plan::Job;
use crate::time::{Millis, NEVER, Rfc3339};

#[derive(Debug)]
pub struct MapTask<R> {
    pub ticket: Ticket,
    pub records: Records<R>,
    /// The source's promise so far. Blocks that are still running may raise it.
    pub promise: Millis,
    /// A record whose pane starts at or after this is `future`. Only a debt has such a limit.
    pub before: Millis,
    pub wall: Millis,
}

#[derive(Debug)]
pub struct Mapped<R> {
    /// Kept until the block is settled, in case the blocks before it turn out to make some of it late.
    pub task: MapTask<R>,
    pub tally: Tally,
    pub dead_letters: Vec<Message>,
    /// The combined rows, for each reducer.
    pub bundles: Vec<Rows>,
    /// Of the records that had a good time and were not late, filtered or not.
    pub times: Option<Times>,
    pub oldest_timestamp: Option<Millis>,
}

impl<R> Mapped<R> {
    pub fn entry(&self, fate: Fate) -> Entry {
        let Ticket { source, offsets, .. } = &self.task.ticket;
        Entry { source: *source, offsets: offsets.clone(), fate, tally: self.tally, oldest: self.oldest_timestamp }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Times {
    pub first: Millis,
    pub oldest: Millis,
    pub newest: Millis,
}

/// Rows, with the source and first offset of the stratum that they are a sample of, if any.
pub type Bundle = (Option<(Source, Offset)>, Rows);

#[derive(Debug)]
pub struct ReduceTask {
    pub batch: u64,
    pub bundles: Vec<Bundle>,
}

#[derive(Debug)]
pub struct Reduced {
    pub batch: u64,
    /// One for each stratum, and one for all else.
    pub bundles: Vec<Bundle>,
}

impl ReduceTask {
    pub fn run(mut self) -> Reduced {
        self.bundles.sort_by_key(|&(stratum, _)| stratum);
        let combine = |bundles: &[Bundle]| {
            let mut table = Table::default();
            bundles.iter().for_each(|(_, rows)| table.merge(rows));
            (bundles[0].0, table.into_rows())
        };
        Reduced { batch: self.batch, bundles: self.bundles.chunk_by(|a, b| a.0 == b.0).map(combine).collect() }
    }
}

/// One worker's means of mapping.
#[derive(Debug)]
pub struct Mapper {
    job: Arc<Job>,
    grouper: Grouper,
    table: Table,
    key: Vec<u8>,
}

/// The record loop's view of event time.
struct Clock {
    promise: Millis,
    before: Millis,
    wall: Millis,
    times: Option<Times>,
    /// The last pane computed. Most records fall in it, which spares them a division.
    pane: Millis,
}

enum Kept {
    Empty,
    Filtered,
    Counted,
}

impl Mapper {
    pub fn new(job: Arc<Job>) -> Self {
        let grouper = Grouper::new(job.plan.aggregate.grouping, job.plan.runtime.workers);
        Self { job, grouper, table: Table::default(), key: Vec::new() }
    }

    pub fn map<R: Record>(&mut self, task: MapTask<R>) -> Mapped<R> {
        let job = Arc::clone(&self.job);
        let source = task.ticket.source;
        let mut slots = job.plan.input.decoder.slots();
        let mut clock = Clock { promise: task.promise, before: task.before, wall: task.wall, times: None, pane: 0 };
        let (mut tally, mut dead_letters, mut oldest) = (Tally::default(), Vec::new(), Millis::MAX);
        for record in task.records.as_slice() {
            let timestamp = record.timestamp();
            oldest = oldest.min(timestamp.unwrap_or(Millis::MAX));
            match self.map_record(&job, source, record, timestamp, &mut slots, &mut clock) {
                Ok(Kept::Counted) => tally.counted += 1,
                Ok(Kept::Filtered) => tally.filtered += 1,
                Ok(Kept::Empty) => tally.empty += 1,
                Err(rejection) => {
                    *(if rejection.reason == Reason::Late { &mut tally.late } else { &mut tally.rejected }) += 1;
                    dead_letters.push(output::dead_letter(&job, source, record, &rejection));
                }
            }
        }
        let mut bundles: Vec<Rows> = (0..job.plan.runtime.workers).map(|_| Rows::default()).collect();
        for (pane, key, state) in self.table.rows().iter() {
            bundles[self.grouper.route(key::hash(key))].push(pane, key, state.clone());
        }
        self.table.clear();
        let oldest_timestamp = (oldest < Millis::MAX).then_some(oldest);
        Mapped { task, tally, dead_letters, bundles, times: clock.times, oldest_timestamp }
    }

    /// A record takes the first fate that fits: empty, malformed, filtered, no time, future, late, counted.
    #[inline]
    fn map_record<'a>(
        &mut self,
        job: &'a Job,
        source: Source,
        record: &'a impl Record,
        timestamp: Option<Millis>,
        slots: &mut [Value<'a>],
        clock: &mut Clock,
    ) -> Result<Kept, Rejection> {
        let input = &job.plan.input;
        let body = format::trim(record.value().unwrap_or_default());
        if body.is_empty() {
            return Ok(Kept::Empty);
        }
        input.decoder.decode(body, slots)?;
        input.decoder.decode_envelope(record, &input.topics[source.topic], source.partition, slots);
        let pane = clock.admit(job, timestamp, slots);
        if input.filter.as_ref().is_some_and(|filter| !filter.accepts(slots)) {
            return Ok(Kept::Filtered);
        }
        let pane = pane.map_err(|fault| fault.rejection(job))?;
        key::encode(job.plan.aggregate.group_by.iter().map(|part| slots[part.slot]), &mut self.key)?;
        self.table.state(pane, &self.key).seen += 1;
        Ok(Kept::Counted)
    }
}

impl Clock {
    /// Moves time on by a record, and returns the record's pane.
    #[inline]
    fn admit(&mut self, job: &Job, timestamp: Option<Millis>, slots: &[Value<'_>]) -> Result<Millis, BadTime> {
        let (input, windows) = (&job.plan.input, job.plan.windows);
        let (time, present) = match &input.time {
            Some(time) if slots[time.slot] == Value::Null => return Err(BadTime::Missing),
            Some(time) => {
                let present = timestamp.map_or(self.wall, |timestamp| timestamp.min(self.wall));
                (time.format.read(slots[time.slot]).ok_or(BadTime::Unreadable)?, present)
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
        if self.pane + windows.every <= self.promise {
            return Err(BadTime::Late(time));
        }
        self.promise = self.promise.max(time - windows.lateness);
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

//! The operator of a job that has queries. Those that aggregate combine a block's records into one row for each pane and
//! key; the others write a row for each record.

use super::combinations::Combinations;
use super::event_time::{BadTime, EventClock};
use super::groups::{Finder, Groups};
use super::{Operator, Output, Taken};
use crate::engine::map::task::{Dispatch, Notes};
use crate::engine::output::{Message, RecordWriter};
use crate::expr::{Frame, Origin, Scratch};
use crate::job::pipeline::{Pipeline, Query, Step};
use crate::job::program::Program;
use crate::model::block::{Record, TopicPartition};
use crate::model::ledger::Rejection;
use crate::model::time::Millis;
use crate::record::{Decoder, Value};

/// Where one query's records go.
#[derive(Debug)]
enum Sink {
    Groups(Finder),
    Rows(RecordWriter),
}

/// What a worker keeps for its queries from block to block.
#[derive(Debug)]
pub struct Sinks {
    groups: Groups,
    by_query: Vec<Sink>,
}

impl Sinks {
    pub fn new(program: &Program) -> Self {
        let sink = |(index, query): (usize, &Query)| match &query.aggregate {
            Some(aggregate) => Sink::Groups(Finder::new(&program.pipeline, aggregate)),
            None => Sink::Rows(RecordWriter::new(program, index)),
        };
        Self { groups: Groups::new(program), by_query: program.pipeline.queries.iter().enumerate().map(sink).collect() }
    }
}

pub struct Combiner<'w> {
    pipeline: &'w Pipeline,
    scratch: &'w mut Scratch,
    by_query: &'w mut [Sink],
    /// What takes the place of that, and of the block's groups, for a record that is no part of the sample.
    apart: Option<(&'w mut [Sink], &'w mut Groups)>,
    block: Block<'w>,
}

/// What the queries are making of a block.
struct Block<'w> {
    groups: &'w mut Groups,
    clock: EventClock,
    rows: Vec<Message>,
    row_bytes: usize,
    topic: &'w str,
    partition: TopicPartition,
}

/// Why a query that takes a record cannot count it.
enum Refusal {
    Time(BadTime),
    Other(Rejection),
}

impl<'w> Combiner<'w> {
    pub fn new<R>(
        program: &'w Program,
        pipeline: &'w Pipeline,
        scratch: &'w mut Scratch,
        (Sinks { groups, by_query }, apart): (&'w mut Sinks, Option<&'w mut Sinks>),
        dispatch: &Dispatch<R>,
    ) -> Self {
        let (partition, clock) = (dispatch.task.ticket.source, EventClock::new(program, dispatch));
        let topic = &program.plan.input.topics[partition.topic];
        Self {
            pipeline,
            scratch,
            by_query,
            apart: apart.map(|Sinks { groups, by_query }| (&mut by_query[..], groups)),
            block: Block { groups, clock, rows: Vec::new(), row_bytes: 0, topic, partition },
        }
    }

    fn swap_apart(&mut self) {
        if let Some((by_query, groups)) = &mut self.apart {
            std::mem::swap(by_query, &mut self.by_query);
            std::mem::swap(groups, &mut self.block.groups);
        }
    }
}

impl Block<'_> {
    /// Runs one query on a record.
    #[inline(always)]
    fn run<'a>(
        &mut self,
        (query, sink): (&'a Query, &mut Sink),
        time: Result<Millis, BadTime>,
        frame: &Frame<'_, 'a>,
    ) -> Result<Taken, Refusal> {
        match Step::pass(&query.steps, frame) {
            None => Ok(Taken::Filtered),
            Some([]) => self.take((query, sink), time, frame, None).map(|()| Taken::Counted),
            Some(steps) => self.run_each((query, sink), steps, time, frame),
        }
    }

    #[inline(never)]
    fn run_each<'a>(
        &mut self,
        (query, sink): (&'a Query, &mut Sink),
        steps: &'a [Step],
        time: Result<Millis, BadTime>,
        frame: &Frame<'_, 'a>,
    ) -> Result<Taken, Refusal> {
        let mut taken = Taken::Filtered;
        for (item, columns) in Combinations::new(steps, frame).map_err(Refusal::Other)?.iter().enumerate() {
            self.take((query, sink), time, &frame.with(columns, frame.origin), Some(item))?;
            taken = Taken::Multiplied;
        }
        Ok(taken)
    }

    /// `item` tells apart the rows that one record makes.
    #[inline(always)]
    fn take<'a>(
        &mut self,
        (query, sink): (&'a Query, &mut Sink),
        time: Result<Millis, BadTime>,
        frame: &Frame<'_, 'a>,
        item: Option<usize>,
    ) -> Result<(), Refusal> {
        let time = if query.needs_time { time.map_err(Refusal::Time)? } else { 0 };
        match (sink, &query.aggregate) {
            (Sink::Groups(finder), Some(aggregate)) => {
                self.clock.place(time, finder).map_err(Refusal::Time)?;
                self.groups.add(aggregate, finder, frame).map_err(Refusal::Other)
            }
            (Sink::Rows(writer), _) => {
                let row =
                    writer.row(query, (self.topic, self.partition.partition), item, frame).map_err(Refusal::Other)?;
                self.row_bytes += row.key.len() + row.value.len();
                frame
                    .scratch
                    .spend(self.rows.push_mut(row).value.len())
                    .map_err(|_| Refusal::Other(super::makes_too_much()))
            }
            (Sink::Groups(_), None) => unreachable!("only a query that aggregates has groups"),
        }
    }

    #[cold]
    fn reject(&mut self, pipeline: &Pipeline, refusal: Refusal) -> Rejection {
        match refusal {
            Refusal::Time(fault) => self.clock.reject(pipeline, fault),
            Refusal::Other(rejection) => rejection,
        }
    }
}

impl Operator for Combiner<'_> {
    #[inline(always)]
    fn body<'a>(decoder: &Decoder, record: &'a impl Record) -> Option<&'a [u8]> {
        Some(decoder.body(record)).filter(|body| !body.is_empty())
    }

    /// In each query, a record takes the first fate that fits: filtered, no time, future, late, counted. It is one dead
    /// letter if any query refuses it, and still counts in the others.
    #[inline(always)]
    fn push(
        &mut self,
        record: &impl Record,
        timestamp: Option<Millis>,
        slots: &[Value<'_>],
    ) -> Result<Taken, Rejection> {
        self.scratch.reset();
        let (Pipeline { source, queries, shared, .. }, scratch) = (self.pipeline, &*self.scratch);
        let origin = Origin { timestamp, offset: Some(record.offset()), ..Origin::default() };
        let frame = Frame::of_record(slots, &origin, *shared, scratch);
        scratch.query.set(0);
        // A filtered record moves the watermark too, or windows would stay open while nothing passes the filter.
        let time = self.block.clock.time_of(source, record.offset(), timestamp, &frame);
        let origin = Origin { event_time: time.or_else(BadTime::future).ok(), ..origin };
        let frame = frame.with(&[], &origin);
        if !source.accepts(&frame) {
            return Ok(Taken::Filtered);
        }
        let (mut taken, mut refused) = (Taken::Filtered, None);
        for (index, query) in queries.iter().zip(&mut *self.by_query).enumerate() {
            scratch.query.set(index);
            match self.block.run(query, time, &frame) {
                Ok(fate) => taken = taken.max(fate),
                Err(refusal) => _ = refused.get_or_insert(refusal),
            }
        }
        refused.map_or(Ok(taken), |refusal| Err(self.block.reject(self.pipeline, refusal)))
    }

    #[cold]
    fn push_apart(
        &mut self,
        record: &impl Record,
        timestamp: Option<Millis>,
        slots: &[Value<'_>],
    ) -> Result<Taken, Rejection> {
        self.swap_apart();
        let taken = self.push(record, timestamp, slots);
        self.swap_apart();
        taken
    }

    /// It moves the watermark, as it would have done had nothing been shed.
    fn pass(&mut self, record: &impl Record, timestamp: Option<Millis>, slots: &[Value<'_>]) {
        self.scratch.reset();
        let origin = Origin { timestamp, offset: Some(record.offset()), ..Origin::default() };
        let frame = Frame::of_record(slots, &origin, self.pipeline.shared, self.scratch);
        _ = self.block.clock.time_of(&self.pipeline.source, record.offset(), timestamp, &frame);
    }

    fn bytes(&self) -> usize {
        self.block.groups.bytes() + self.apart.as_ref().map_or(0, |(_, groups)| groups.bytes()) + self.block.row_bytes
    }

    fn finish(self) -> Output {
        let Block { groups, clock, rows, .. } = self.block;
        let (mut bundles, mut last_window_end) = (Vec::new(), None);
        for (by_query, groups) in [(self.by_query, groups)].into_iter().chain(self.apart) {
            for sink in by_query {
                if let Sink::Groups(finder) = sink {
                    finder.clear();
                }
            }
            let (dealt, end) = groups.deal();
            bundles.extend(dealt);
            last_window_end = last_window_end.max(end);
        }
        let notes = Notes { skipped: self.scratch.take_skips(), last_window_end, ..clock.notes() };
        Output { bundles, rows, times: clock.times(), notes, ..Output::default() }
    }
}

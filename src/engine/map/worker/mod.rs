//! What a worker does with a block: it unpacks and decodes each record once, and hands its fields to the pipeline's queries.
//!
//! Apart from which reducer gets a row, the result depends on the task alone, and not on the worker or the time.

mod choose;
mod combinations;
mod combiner;
mod copier;
mod event_time;
mod groups;
mod key_cache;
mod leaders;
mod scan;

use std::sync::Arc;

use super::task::{Dispatch, Finished, Notes, Times};
use crate::engine::output::Message;
use crate::engine::repartition::Copies;
use crate::expr::{RECORD_BUDGET, Scratch};
use crate::job::pipeline::Pipeline;
use crate::job::plan::Job;
use crate::job::program::Program;
use crate::model::block::{Record, Selection};
use crate::model::failure;
use crate::model::ledger::{Reason, Rejection};
use crate::model::time::Millis;
use crate::record::batch::Unpacker;
use crate::record::{Decoder, RecordReader, Unpack, Value};
use crate::state::Rows;
use choose::Chooser;
use combiner::{Combiner, Sinks};
use copier::Copier;
use scan::scan;

/// The fate of a record that is no dead letter. Of those that several queries give it, the last here holds.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Taken {
    Empty,
    Filtered,
    Counted,
    /// Counted for each of its items, so its size says little of how much it has made.
    Multiplied,
}

#[cold]
fn makes_too_much() -> Rejection {
    Rejection::new(Reason::TooLarge, format_args!("the queries make more than {RECORD_BUDGET} bytes of it"))
}

/// What an operator has made of a block. These become fields of [`Finished`].
#[derive(Default)]
struct Output {
    bundles: Vec<Rows>,
    rows: Vec<Message>,
    copies: Copies,
    times: Option<Times>,
    notes: Notes,
}

/// A job's queries, or its copying, at work on one block.
trait Operator {
    /// The part of a record to decode. `None` if the record counts as empty.
    fn body<'a>(decoder: &Decoder, record: &'a impl Record) -> Option<&'a [u8]>;

    /// Takes one record, with its Kafka timestamp and its decoded fields.
    fn push(
        &mut self,
        record: &impl Record,
        timestamp: Option<Millis>,
        slots: &[Value<'_>],
    ) -> Result<Taken, Rejection>;

    /// As [`Self::push`], for a record that is to be no part of the block's sample.
    fn push_apart(
        &mut self,
        record: &impl Record,
        timestamp: Option<Millis>,
        slots: &[Value<'_>],
    ) -> Result<Taken, Rejection> {
        self.push(record, timestamp, slots)
    }

    /// Takes note of a record that has been counted before.
    fn pass(&mut self, _record: &impl Record, _timestamp: Option<Millis>, _slots: &[Value<'_>]) {}

    /// About the memory of its output so far.
    fn bytes(&self) -> usize;

    fn finish(self) -> Output;
}

/// What one worker keeps from block to block.
#[derive(Debug)]
pub struct Mapper {
    program: Arc<Program>,
    pipeline: Pipeline,
    unpacker: Unpacker,
    reader: RecordReader,
    scratch: Scratch,
    /// Made for the first block of a job that has queries.
    sinks: Option<Sinks>,
    /// For the records that are no part of the sample.
    sinks_apart: Option<Sinks>,
    chooser: Option<Chooser>,
    copies: Copies,
}

impl Mapper {
    pub fn new(job: Arc<Job>) -> Self {
        Self::of(Program::of_job(job))
    }

    pub(crate) fn of(program: Arc<Program>) -> Self {
        let (pipeline, reader) = (program.pipeline.clone(), RecordReader::new(&program.plan.input.decoder));
        let (chooser, (unpacker, scratch, sinks, sinks_apart, copies)) =
            (pipeline.keep.as_ref().map(Chooser::new), Default::default());
        Self { program, pipeline, unpacker, reader, scratch, sinks, sinks_apart, chooser, copies }
    }

    /// Fails only if a record batch cannot be unpacked, which no retry cures.
    pub(crate) fn run<R: Unpack>(&mut self, dispatch: Dispatch<R>) -> failure::Result<Finished<R>> {
        let Self { program, pipeline, unpacker, reader, scratch, sinks, sinks_apart, chooser, copies } = self;
        let selection = dispatch.task.ticket.selection();
        let chooser = chooser.as_mut().filter(|_| selection != Selection::All);
        match &pipeline.copy_key {
            None => {
                let sinks = sinks.get_or_insert_with(|| Sinks::new(program));
                let apart =
                    (selection == Selection::KeptApart).then(|| sinks_apart.get_or_insert_with(|| Sinks::new(program)));
                let combiner = Combiner::new(program, pipeline, scratch, (sinks, apart), &dispatch);
                scan(program, (unpacker, reader, chooser), dispatch, combiner)
            }
            Some(key) => {
                let copier = Copier { job: program, pipeline, key, wall: dispatch.task.wall, scratch, copies };
                scan(program, (unpacker, reader, chooser), dispatch, copier)
            }
        }
    }
}

//! What a worker does with a block: it unpacks and decodes each record once, and hands its fields to the pipeline's query.
//!
//! Apart from which reducer gets a row, the result depends on the task alone, and not on the worker or the time.

mod combiner;
mod copier;
mod event_time;
mod key_cache;
mod scan;

use std::sync::Arc;

use super::task::{Dispatch, Finished, Notes, Times};
use crate::engine::repartition::Copies;
use crate::job::pipeline::{Pipeline, Query};
use crate::job::plan::Job;
use crate::model::block::Record;
use crate::model::failure;
use crate::model::ledger::Rejection;
use crate::model::time::Millis;
use crate::record::batch::Unpacker;
use crate::record::{Decoder, RecordReader, Unpack, Value};
use crate::state::Rows;
use combiner::{Combiner, Groups};
use copier::Copier;
use scan::scan;

/// The fate of a record that is no dead letter.
enum Kept {
    Empty,
    Filtered,
    Counted,
}

/// What a query has made of a block. These become fields of [`Finished`].
#[derive(Default)]
struct Output {
    bundles: Vec<Rows>,
    copies: Copies,
    times: Option<Times>,
    notes: Notes,
}

/// One query at work on one block.
trait Operator {
    /// The part of a record to decode. `None` if the record counts as empty.
    fn body<'a>(decoder: &Decoder, record: &'a impl Record) -> Option<&'a [u8]>;

    /// Takes one record, with its Kafka timestamp and its decoded fields.
    fn push(&mut self, record: &impl Record, timestamp: Option<Millis>, slots: &[Value<'_>])
    -> Result<Kept, Rejection>;

    /// About the memory of its output so far.
    fn bytes(&self) -> usize;

    fn finish(self) -> Output;
}

/// What one worker keeps from block to block.
#[derive(Debug)]
pub struct Mapper {
    job: Arc<Job>,
    pipeline: Pipeline,
    unpacker: Unpacker,
    reader: RecordReader,
    /// Made for the first block of a query that aggregates.
    groups: Option<Groups>,
    copies: Copies,
}

impl Mapper {
    pub fn new(job: Arc<Job>) -> Self {
        let (pipeline, reader) = (Pipeline::new(&job.plan), RecordReader::new(&job.plan.input.decoder));
        Self { job, pipeline, unpacker: Unpacker::default(), reader, groups: None, copies: Copies::default() }
    }

    /// Fails only if a record batch cannot be unpacked, which no retry cures.
    pub(crate) fn run<R: Unpack>(&mut self, dispatch: Dispatch<R>) -> failure::Result<Finished<R>> {
        let Self { job, pipeline: Pipeline { source, query }, unpacker, reader, groups, copies } = self;
        match query {
            Query::Aggregate(query) => {
                let groups = groups.get_or_insert_with(|| Groups::new(query, job.plan.runtime.workers));
                let combiner = Combiner::new(source, query, groups, &dispatch.task, dispatch.timeline);
                scan(job, unpacker, reader, dispatch, combiner)
            }
            Query::Copy(query) => {
                let copier = Copier::new(job, source, query, copies, dispatch.task.wall);
                scan(job, unpacker, reader, dispatch, copier)
            }
        }
    }
}

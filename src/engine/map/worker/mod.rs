//! What a worker does with a block: it decodes each record once, and hands its fields to the pipeline's query.
//!
//! Apart from which reducer gets a row, the result depends on the task alone, and not on the worker or the time.

mod combiner;
mod copier;
mod event_time;
mod key_cache;

use std::sync::Arc;

use super::task::{Dispatch, Finished, MapTask, Mapped, Notes, Times};
use crate::engine::output;
use crate::engine::repartition::Copies;
use crate::job::pipeline::{Pipeline, Query};
use crate::job::plan::Job;
use crate::model::block::Record;
use crate::model::ledger::{Reason, Rejection, Tally};
use crate::model::time::Millis;
use crate::record::{Decoder, RecordReader, Value};
use crate::state::Rows;
use combiner::{Combiner, Groups};
use copier::Copier;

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

    /// Takes one record, with its index in the block, its Kafka timestamp and its decoded fields.
    fn push(
        &mut self,
        record: (usize, &impl Record),
        timestamp: Option<Millis>,
        slots: &[Value<'_>],
    ) -> Result<Kept, Rejection>;

    fn finish(self, block: &[impl Record]) -> Output;
}

/// What one worker keeps from block to block.
#[derive(Debug)]
pub struct Mapper {
    job: Arc<Job>,
    pipeline: Pipeline,
    reader: RecordReader,
    /// Made for the first block of a query that aggregates.
    groups: Option<Groups>,
}

impl Mapper {
    pub fn new(job: Arc<Job>) -> Self {
        let (pipeline, reader) = (Pipeline::new(&job.plan), RecordReader::new(&job.plan.input.decoder));
        Self { job, pipeline, reader, groups: None }
    }

    pub(crate) fn run<R: Record>(&mut self, Dispatch { task, timeline }: Dispatch<R>) -> Finished<R> {
        let (job, Pipeline { source, query }) = (&*self.job, &self.pipeline);
        match query {
            Query::Aggregate(query) => {
                let groups = self.groups.get_or_insert_with(|| Groups::new(query, job.plan.runtime.workers));
                let combiner = Combiner::new(source, query, groups, &task, timeline);
                scan(job, &mut self.reader, task, combiner)
            }
            Query::Copy(query) => {
                let copier = Copier::new(job, source, query, &task);
                scan(job, &mut self.reader, task, copier)
            }
        }
    }
}

/// The record loop. Every record of the block leaves it with exactly one fate.
fn scan<R: Record, O: Operator>(
    job: &Job,
    reader: &mut RecordReader,
    task: MapTask<R>,
    mut operator: O,
) -> Finished<R> {
    let (decoder, partition) = (&job.plan.input.decoder, task.ticket.source);
    let origin = (job.plan.input.topics[partition.topic].as_str(), partition.partition);
    let (mut tally, mut dead_letters, mut oldest) = (Tally::default(), Vec::new(), Millis::MAX);
    reader.set_wall(task.wall);
    for (index, record) in task.records.as_slice().iter().enumerate() {
        let timestamp = record.timestamp();
        oldest = oldest.min(timestamp.unwrap_or(Millis::MAX));
        let fate = match O::body(decoder, record) {
            None => Ok(Kept::Empty),
            Some(body) => {
                reader.read(decoder, origin, record, body, |slots| operator.push((index, record), timestamp, slots))
            }
        };
        match fate {
            Ok(Kept::Counted) => tally.counted += 1,
            Ok(Kept::Filtered) => tally.filtered += 1,
            Ok(Kept::Empty) => tally.empty += 1,
            Err(rejection) => {
                *(if rejection.reason == Reason::Late { &mut tally.late } else { &mut tally.rejected }) += 1;
                dead_letters.push(output::dead_letter(job, partition, record, &rejection));
            }
        }
    }
    let Output { bundles, copies, times, notes } = operator.finish(task.records.as_slice());
    let (oldest_timestamp, unknown) = ((oldest < Millis::MAX).then_some(oldest), reader.take_unknown());
    Finished { mapped: Mapped { task, tally, dead_letters, bundles, copies, times, oldest_timestamp, unknown }, notes }
}

//! What workers do. A map task combines or copies one block; a reduce task combines a batch's share.
//!
//! Apart from which reducer gets a row, a result depends on the task alone, and not on the worker or the time.

use std::sync::Arc;

use super::combiner::Combiner;
use super::copier;
use crate::engine::output::{self, Message};
use crate::engine::repartition::Copies;
use crate::expr::filter::Filter;
use crate::job::plan::{Job, Work};
use crate::model::block::{Offset, Record, Records, Ticket, TopicPartition};
use crate::model::ledger::{Entry, Fate, Reason, Rejection, Tally};
use crate::model::time::Millis;
use crate::record::RecordReader;
use crate::record::catalog::SchemaId;
use crate::state::{Rows, Table};

#[derive(Debug)]
pub struct MapTask<R> {
    pub ticket: Ticket,
    pub records: Records<R>,
    /// The partition's watermark so far. Blocks that are still running may raise it.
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
    /// What a job that repartitions has in their place.
    pub copies: Copies,
    /// Of the records that had a good time and were not late, filtered or not.
    pub times: Option<Times>,
    pub oldest_timestamp: Option<Millis>,
    /// The schemas that it lacked. If there are any, all else here is void.
    pub unknown: Vec<SchemaId>,
}

impl<R> Mapped<R> {
    pub fn entry(&self, fate: Fate) -> Entry {
        let Ticket { source: partition, offsets, .. } = &self.task.ticket;
        Entry { source: *partition, offsets: offsets.clone(), fate, tally: self.tally, oldest: self.oldest_timestamp }
    }
}

/// The fate of a record that is no dead letter.
pub enum Kept {
    Empty,
    Filtered,
    Counted,
}

impl<R: Record> MapTask<R> {
    /// Has `each` give every record its fate, from the record and its Kafka timestamp. Returns their tally, the dead
    /// letters, and the oldest timestamp.
    #[inline]
    pub(super) fn judge<'a>(
        &'a self,
        job: &Job,
        mut each: impl FnMut(&'a R, Option<Millis>) -> Result<Kept, Rejection>,
    ) -> (Tally, Vec<Message>, Option<Millis>) {
        let (mut tally, mut dead_letters, mut oldest) = (Tally::default(), Vec::new(), Millis::MAX);
        for record in self.records.as_slice() {
            let timestamp = record.timestamp();
            oldest = oldest.min(timestamp.unwrap_or(Millis::MAX));
            match each(record, timestamp) {
                Ok(Kept::Counted) => tally.counted += 1,
                Ok(Kept::Filtered) => tally.filtered += 1,
                Ok(Kept::Empty) => tally.empty += 1,
                Err(rejection) => {
                    *(if rejection.reason == Reason::Late { &mut tally.late } else { &mut tally.rejected }) += 1;
                    dead_letters.push(output::dead_letter(job, self.ticket.source, record, &rejection));
                }
            }
        }
        (tally, dead_letters, (oldest < Millis::MAX).then_some(oldest))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Times {
    pub first: Millis,
    pub oldest: Millis,
    pub newest: Millis,
}

/// Rows, with the partition and first offset of the stratum that they are a sample of, if any.
pub type Bundle = (Option<(TopicPartition, Offset)>, Rows);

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
        let combine = |bundles: &mut [Bundle]| {
            let mut table = Table::default();
            bundles.iter_mut().for_each(|(_, rows)| table.absorb(rows));
            (bundles[0].0, table.into_rows())
        };
        Reduced { batch: self.batch, bundles: self.bundles.chunk_by_mut(|a, b| a.0 == b.0).map(combine).collect() }
    }
}

/// One worker's means of mapping.
#[derive(Debug)]
pub struct Mapper {
    job: Arc<Job>,
    reader: RecordReader,
    filter: Option<Filter>,
    combiner: Option<Combiner>,
}

impl Mapper {
    pub fn new(job: Arc<Job>) -> Self {
        Self {
            reader: RecordReader::new(&job.plan.input.decoder),
            filter: job.plan.input.filter.clone(),
            job,
            combiner: None,
        }
    }

    pub fn map<R: Record>(&mut self, task: MapTask<R>) -> Mapped<R> {
        let (job, reader, filter) = (&*self.job, &mut self.reader, self.filter.as_ref());
        reader.set_wall(task.wall);
        match &job.plan.work {
            Work::Aggregate(_) => {
                self.combiner.get_or_insert_with(|| Combiner::new(job)).map(job, reader, filter, task)
            }
            Work::Repartition(repartition) => copier::map(job, repartition, reader, filter, task),
        }
    }
}

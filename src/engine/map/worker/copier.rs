//! The operator of a job that repartitions: it filters a block, and copies and hashes what is left.

use super::{Kept, Operator, Output};
use crate::engine::repartition::{self, Copies};
use crate::job::pipeline::{CopyQuery, Source};
use crate::job::plan::Job;
use crate::model::block::Record;
use crate::model::ledger::Rejection;
use crate::model::time::Millis;
use crate::record::{Decoder, Value};

pub struct Copier<'a> {
    job: &'a Job,
    source: &'a Source,
    query: &'a CopyQuery,
    wall: Millis,
    /// The worker's own, which is empty between blocks and keeps its memory.
    copies: &'a mut Copies,
}

impl<'a> Copier<'a> {
    pub fn new(job: &'a Job, source: &'a Source, query: &'a CopyQuery, copies: &'a mut Copies, wall: Millis) -> Self {
        Self { job, source, query, wall, copies }
    }
}

impl Operator for Copier<'_> {
    /// Tombstones and blank records are copied like any other.
    #[inline(always)]
    fn body<'a>(decoder: &Decoder, record: &'a impl Record) -> Option<&'a [u8]> {
        Some(decoder.body_if_named(record))
    }

    #[inline(always)]
    fn push(
        &mut self,
        record: &impl Record,
        timestamp: Option<Millis>,
        slots: &[Value<'_>],
    ) -> Result<Kept, Rejection> {
        // Tombstones and blanks pass the filter: they have no fields to be judged by.
        if !self.source.accepts(slots) && !self.job.plan.input.decoder.body(record).is_empty() {
            return Ok(Kept::Filtered);
        }
        self.job.target.check_timestamp(timestamp, self.wall)?;
        let hash = repartition::key_of(self.query.key.value(slots))?.map(|key| repartition::hash(&key));
        self.copies.push(record, timestamp, hash, self.job.target.record_bytes).map(|()| Kept::Counted)
    }

    fn bytes(&self) -> usize {
        self.copies.least_bytes()
    }

    fn finish(self) -> Output {
        Output { copies: self.copies.take(), ..Output::default() }
    }
}

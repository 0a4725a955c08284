//! The operator of a job that repartitions: it filters a block, and copies and hashes what is left.

use super::{Operator, Output, Taken};
use crate::engine::map::task::Notes;
use crate::engine::repartition::{self, Copies};
use crate::expr::{Expr, Frame, Origin, Scratch};
use crate::job::pipeline::Pipeline;
use crate::job::plan::Job;
use crate::model::block::Record;
use crate::model::ledger::Rejection;
use crate::model::time::Millis;
use crate::record::{Decoder, Value};

pub struct Copier<'a> {
    pub job: &'a Job,
    pub pipeline: &'a Pipeline,
    pub key: &'a Expr,
    pub wall: Millis,
    pub scratch: &'a mut Scratch,
    /// The worker's own, which is empty between blocks and keeps its memory.
    pub copies: &'a mut Copies,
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
    ) -> Result<Taken, Rejection> {
        self.scratch.reset();
        let origin = Origin { event_time: timestamp, timestamp, offset: Some(record.offset()), ..Origin::default() };
        let frame = Frame::of_record(slots, &origin, self.pipeline.shared, self.scratch);
        // Tombstones and blanks pass the filter: they have no fields to be judged by.
        if !self.pipeline.source.accepts(&frame) && !self.job.plan.input.decoder.body(record).is_empty() {
            return Ok(Taken::Filtered);
        }
        self.job.target.check_timestamp(timestamp, self.wall)?;
        let hash = repartition::key_of(*self.key.lend(&frame, &mut None))?.map(|key| {
            self.copies.sample(record.offset(), &key);
            repartition::hash(&key)
        });
        self.copies.push(record, timestamp, hash, self.job.target.record_bytes).map(|()| Taken::Counted)
    }

    fn bytes(&self) -> usize {
        self.copies.least_bytes()
    }

    fn finish(self) -> Output {
        let notes = Notes { skipped: self.scratch.take_skips(), ..Notes::default() };
        Output { copies: self.copies.take(), notes, ..Output::default() }
    }
}

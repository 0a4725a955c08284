//! The map task of a job that repartitions: it filters a block, and copies and hashes what is left.

use super::task::{Kept, MapTask, Mapped};
use crate::block::{Record, Source};
use crate::format::{self, Value};
use crate::ledger::Rejection;
use crate::plan::{Job, Repartition};
use crate::repartition::{self, Copies};

pub fn map<R: Record>(job: &Job, spec: &Repartition, task: MapTask<R>) -> Mapped<R> {
    let (source, records) = (task.ticket.source, task.records.as_slice());
    let (mut slots, mut copies) = (job.plan.input.decoder.slots(), Copies::with_room_for(records));
    let (tally, dead_letters, oldest_timestamp) = task.judge(job, |record, timestamp| {
        if !accepts(job, source, record, &mut slots)? {
            return Ok(Kept::Filtered);
        }
        job.target.check_timestamp(timestamp, task.wall)?;
        let hash = repartition::key_of(slots[spec.key])?.map(|key| repartition::hash(&key));
        copies.push(record, timestamp, hash, job.target.record_bytes).map(|()| Kept::Counted)
    });
    copies.shrink();
    Mapped { task, tally, dead_letters, bundles: Vec::new(), copies, times: None, oldest_timestamp }
}

/// Fills the slots, and applies the filter. Tombstones and blanks pass it: they have no fields to be judged by.
#[inline]
fn accepts<'a>(
    job: &'a Job,
    source: Source,
    record: &'a impl Record,
    slots: &mut [Value<'a>],
) -> Result<bool, Rejection> {
    let input = &job.plan.input;
    let body = format::trim(record.value().unwrap_or_default());
    input.decoder.decode_if_named(body, slots)?;
    input.decoder.decode_envelope(record, &input.topics[source.topic], source.partition, slots);
    Ok(body.is_empty() || input.filter.as_ref().is_none_or(|filter| filter.accepts(slots)))
}

//! The map task of a job that repartitions: it filters a block, and copies and hashes what is left.

use super::task::{Kept, MapTask, Mapped};
use crate::engine::repartition::{self, Copies};
use crate::expr::filter::Filter;
use crate::job::plan::{Job, Repartition};
use crate::model::block::Record;
use crate::record::RecordReader;

pub fn map<R: Record>(
    job: &Job,
    spec: &Repartition,
    reader: &mut RecordReader,
    filter: Option<&Filter>,
    task: MapTask<R>,
) -> Mapped<R> {
    let (input, partition) = (&job.plan.input, task.ticket.source);
    let origin = (input.topics[partition.topic].as_str(), partition.partition);
    let mut copies = Copies::with_room_for(task.records.as_slice());
    let (tally, dead_letters, oldest_timestamp) = task.judge(job, |record, timestamp| {
        reader.read(&input.decoder, origin, record, input.decoder.body_if_named(record), |slots| {
            // Tombstones and blanks pass the filter: they have no fields to be judged by.
            if filter.is_some_and(|it| !it.accepts(slots)) && !input.decoder.body(record).is_empty() {
                return Ok(Kept::Filtered);
            }
            job.target.check_timestamp(timestamp, task.wall)?;
            let hash = repartition::key_of(slots[spec.key])?.map(|key| repartition::hash(&key));
            copies.push(record, timestamp, hash, job.target.record_bytes).map(|()| Kept::Counted)
        })
    });
    copies.shrink();
    let unknown = reader.take_unknown();
    Mapped { task, tally, dead_letters, bundles: Vec::new(), copies, times: None, oldest_timestamp, unknown }
}

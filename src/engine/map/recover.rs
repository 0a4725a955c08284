//! Where a partition starts when an instance takes it up.

use std::collections::BTreeMap;

use crate::engine::checkpoint::{self, MapCheckpoint};
use crate::engine::driver::{Committed, Recovery};
use crate::job::plan::{Job, Start};
use crate::model::block::{Offset, TopicPartition};
use crate::model::fault::Fault;
use crate::model::time::{Millis, NEVER};

pub type Checkpoints = BTreeMap<TopicPartition, MapCheckpoint>;

pub fn checkpoints(job: &Job, committed: &BTreeMap<TopicPartition, Committed>) -> Result<Checkpoints, Fault> {
    let decode = |committed: &Committed| checkpoint::decode(job, &job.plan.name, &committed.metadata);
    committed.iter().map(|(&partition, committed)| Ok((partition, decode(committed)?))).collect()
}

/// The offset and state to go on from. `promised` is the most that can have closed without this partition, if this
/// instance saw it being added.
pub fn start(
    job: &Job,
    partition: TopicPartition,
    recovery: &Recovery,
    checkpoints: &Checkpoints,
    closed_to: Option<Millis>,
) -> Result<(Offset, MapCheckpoint), Fault> {
    let log = &recovery.logs[&partition];
    if let Some(state) = checkpoints.get(&partition) {
        let committed = recovery.committed[&partition].offset;
        if committed > log.end {
            let topic = job.plan.input.topics[partition.topic].clone();
            return Err(Fault::LogRewound { topic, partition: partition.partition, committed, end: log.end });
        }
        return Ok((committed, MapCheckpoint { idle: false, ..state.clone() }));
    }
    let siblings = checkpoints.iter().filter(|(other, _)| other.topic == partition.topic);
    let first_partitions = siblings.map(|(_, state)| state.first_partitions).min();
    let first_partitions = first_partitions.unwrap_or(recovery.partitions[partition.topic]);
    if partition.partition < first_partitions {
        let offset = if job.plan.input.start == Start::Latest { log.end } else { log.start };
        return Ok((offset, MapCheckpoint::new(NEVER, first_partitions)));
    }
    // The merge stage did not wait for a partition that was added, so it must start out promising all that may
    // have closed. Its older records then become dead letters, where they would have vanished.
    let watermark = closed_to.or_else(|| checkpoints.values().map(|state| state.promise).min());
    Ok((log.start, MapCheckpoint::new(watermark.unwrap_or(NEVER), first_partitions)))
}

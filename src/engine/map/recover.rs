//! Where a source starts when an instance takes it up.

use std::collections::BTreeMap;

use crate::engine::checkpoint::{self, Checkpoint};
use crate::engine::driver::{Committed, Recovery};
use crate::job::plan::{Job, Start};
use crate::model::block::{Offset, Source};
use crate::model::fault::Fault;
use crate::model::time::{Millis, NEVER};

pub type Checkpoints = BTreeMap<Source, Checkpoint>;

pub fn checkpoints(job: &Job, committed: &BTreeMap<Source, Committed>) -> Result<Checkpoints, Fault> {
    let decode = |committed: &Committed| checkpoint::decode(job, &job.plan.name, &committed.metadata);
    committed.iter().map(|(&source, committed)| Ok((source, decode(committed)?))).collect()
}

/// The offset and state to go on from. `promised` is the most that can have closed without this source, if this
/// instance saw it being added.
pub fn start(
    job: &Job,
    source: Source,
    recovery: &Recovery,
    checkpoints: &Checkpoints,
    promised: Option<Millis>,
) -> Result<(Offset, Checkpoint), Fault> {
    let log = &recovery.logs[&source];
    if let Some(state) = checkpoints.get(&source) {
        let committed = recovery.committed[&source].offset;
        if committed > log.end {
            let topic = job.plan.input.topics[source.topic].clone();
            return Err(Fault::LogRewound { topic, partition: source.partition, committed, end: log.end });
        }
        return Ok((committed, Checkpoint { idle: false, ..state.clone() }));
    }
    let siblings = checkpoints.iter().filter(|(other, _)| other.topic == source.topic);
    let first_partitions = siblings.map(|(_, state)| state.first_partitions).min();
    let first_partitions = first_partitions.unwrap_or(recovery.partitions[source.topic]);
    if source.partition < first_partitions {
        let offset = if job.plan.input.start == Start::Latest { log.end } else { log.start };
        return Ok((offset, Checkpoint::new(NEVER, first_partitions)));
    }
    // The merge stage did not wait for a partition that was added, so it must start out promising all that may
    // have closed. Its older records then become dead letters, where they would have vanished.
    let promise = promised.or_else(|| checkpoints.values().map(|state| state.promise).min());
    Ok((log.start, Checkpoint::new(promise.unwrap_or(NEVER), first_partitions)))
}

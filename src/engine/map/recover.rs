//! Where a partition starts when an instance takes it up.

use std::collections::BTreeMap;

use super::watermark::Watermark;
use crate::engine::checkpoint::{self, Gap, MapCheckpoint};
use crate::engine::debt::{self, Debt};
use crate::engine::driver::{Committed, Recovery};
use crate::engine::editions;
use crate::job::edition::{Changes, Edition};
use crate::job::plan::{self, Job};
use crate::job::program::Program;
use crate::model::block::{Offset, TopicPartition};
use crate::model::fault::Fault;
use crate::model::time::{Millis, NEVER};
use crate::model::timeline::Push;

pub type Checkpoints = BTreeMap<TopicPartition, MapCheckpoint>;

pub fn checkpoints(job: &Job, committed: &BTreeMap<TopicPartition, Committed>) -> Result<Checkpoints, Fault> {
    let decode = |committed: &Committed| checkpoint::decode_any(job, &job.plan.name, &committed.metadata);
    committed.iter().map(|(&partition, committed)| Ok((partition, decode(committed)?.1))).collect()
}

/// What the job adds to the other editions that have committed last, and drops. It refuses one that it cannot go on from.
pub fn changes(job: &Program, recovery: &Recovery) -> Result<Changes, Fault> {
    let (editions, mut all) = (editions::all(recovery), Changes::default());
    for writer in checkpoint::writers(&recovery.committed).filter(|writer| *writer != job.fingerprint) {
        let (_, Changes { added, dropped }) = editions::admit(job, &editions, &writer)?;
        all.added.extend(added);
        all.dropped.extend(dropped);
    }
    Ok(all)
}

/// Whether the edition that has committed a partition had no windows, and this one has.
fn gains_windows(job: &Program, recovery: &Recovery, partition: TopicPartition) -> Result<bool, Fault> {
    let metadata = &recovery.committed[&partition].metadata;
    let (writer, MapCheckpoint { .. }) = checkpoint::decode_any(job, &job.plan.name, metadata)?;
    Ok(writer != job.fingerprint
        && job.pipeline.edition.as_ref().is_some_and(Edition::has_windows)
        && editions::all(recovery).get(&writer.0).is_some_and(|edition| !edition.has_windows()))
}

/// What a partition goes on from.
#[derive(Debug)]
pub struct Start {
    pub offset: Offset,
    pub checkpoint: MapCheckpoint,
    /// Each with whether it was scanned.
    pub debts: Vec<(Debt, bool)>,
    /// Whether the job has never committed the partition.
    pub is_first: bool,
}

/// `added_at` is this instance's watermark when it saw the partition being added, if it did.
pub fn start(
    job: &Program,
    partition: TopicPartition,
    recovery: &Recovery,
    checkpoints: &Checkpoints,
    added_at: Option<Millis>,
    wall: Millis,
) -> Result<Start, Fault> {
    let log = &recovery.logs[&partition];
    // The offsets before the first are a gap like any other. Their records may belong to the same windows as those
    // that are read, and the rows of those windows would be short and still say that they are exact.
    let skipped = |offset: Offset, newest: Millis| {
        let newest_possible = newest.min(wall + job.plan.input.max_ahead);
        (offset > 0).then_some(Gap { from: 0, offsets: offset.unsigned_abs(), newest_possible })
    };
    if let Some(checkpoint) = checkpoints.get(&partition) {
        let committed = recovery.committed[&partition].offset;
        if committed > log.end {
            let topic = job.plan.input.topics[partition.topic].clone();
            return Err(Fault::LogRewound { topic, partition: partition.partition, committed, end: log.end });
        }
        let debts = checkpoint
            .owing
            .map(|owing| debt::recover_under(job, job.pipeline.keep.as_ref(), partition, owing, recovery))
            .transpose()?;
        let mut checkpoint = MapCheckpoint { idle: false, ..checkpoint.clone() };
        if gains_windows(job, recovery, partition)? {
            checkpoint.gap = skipped(committed, Millis::MAX);
        }
        return Ok(Start { offset: committed, checkpoint, debts: debts.unwrap_or_default(), is_first: false });
    }
    let siblings = checkpoints.iter().filter(|(other, _)| other.topic == partition.topic);
    let first_partitions = siblings.map(|(_, checkpoint)| checkpoint.first_partitions).min();
    let first_partitions = first_partitions.unwrap_or(recovery.partitions[partition.topic]);
    let fresh = |offset: Offset, newest_skipped, watermark| {
        let mut checkpoint = MapCheckpoint::new(watermark, first_partitions);
        checkpoint.gap = skipped(offset, newest_skipped);
        checkpoint.timeline.pushed_by = (watermark != NEVER).then_some(Push::Added);
        Start { offset, checkpoint, debts: Vec::new(), is_first: true }
    };
    if partition.partition < first_partitions {
        let (offset, newest_skipped) =
            match job.start.as_ref().and_then(|(time, at)| Some((*at.get(&partition)?, time))) {
                // If retention has got this far, it may have deleted later records too.
                Some((offset, time)) if offset > log.start => (offset.min(log.end), time - 1),
                _ if job.plan.input.start == plan::Start::Latest => (log.end, Millis::MAX),
                _ => (log.start, Millis::MAX),
            };
        return Ok(fresh(offset, newest_skipped, NEVER));
    }
    // The partition was added later, and windows may have closed without it. So its watermark starts past those, and
    // its older records become dead letters. Otherwise they would vanish, counted into windows that are never written.
    let watermark = added_at.or_else(|| checkpoints.values().map(|checkpoint| Watermark::of(checkpoint).time).min());
    Ok(fresh(log.start, Millis::MAX, watermark.unwrap_or(NEVER)))
}

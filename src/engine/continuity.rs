//! Whether Kafka still holds the topics and the offsets that the job's state was made from.
//!
//! An offset means something only in the topic that it came from, and a topic that is deleted and created again keeps
//! its name. So topics are known by their ids: in each map checkpoint, and again before each transaction commits.
//!
//! Kafka deletes a group's offsets with their topic, and when they expire. To the map stage that looks like a first
//! start, and it would read all of the input again. So before it starts afresh, it looks for traces of an earlier start:
//! the merge stage's checkpoints, or in a job that repartitions, the *start markers* in `<name>-debts`.

use std::collections::BTreeMap;

use super::checkpoint::{self, MapCheckpoint};
use super::driver::{Committed, Recovery};
use super::output::{Destination, Message};
use crate::job::plan::Job;
use crate::model::block::{TopicId, TopicPartition};
use crate::model::fault::Fault;
use crate::model::time::NEVER;

const MARKER_PREFIX: &str = "started/";

/// Only a marker's key is read. Its value is there because an empty one would be a tombstone.
const MARKER: &str = r#"{"version":1}"#;

/// Why a job cannot go on from its stored state.
#[derive(Debug, thiserror::Error)]
pub enum Break {
    #[error(
        "topic `{topic}` was deleted and created again, so what the job has stored of it no longer applies. Start \
         afresh with `dslash reset`"
    )]
    Recreated { topic: String },
    #[error("topic `{topic}` was deleted, and the job cannot go on without it. Start afresh with `dslash reset`")]
    Deleted { topic: String },
    #[error(
        "job `{name}` has read `{topic}` before, but its group has no offsets for it: the topic was recreated, or the \
         offsets expired or were deleted. To read it again from `input.start`, run `dslash reset`"
    )]
    OffsetsGone { name: String, topic: String },
    #[error(transparent)]
    Fault(#[from] Fault),
}

/// The ids that the input topics and the internal ones had when this instance started.
#[derive(Clone, Debug, Default)]
pub struct TopicIds(pub BTreeMap<String, TopicId>);

impl TopicIds {
    pub fn of(&self, topic: &str) -> TopicId {
        self.0.get(topic).copied().unwrap_or_default()
    }

    /// Refuses another id for the topic. While a cluster is being upgraded, some brokers may give none.
    pub fn verify(&self, topic: &str, id: TopicId) -> Result<(), Break> {
        let known = self.of(topic);
        if known == id || known == 0 || id == 0 { Ok(()) } else { Err(Break::Recreated { topic: topic.into() }) }
    }
}

/// The message that says that a job which repartitions has committed an offset for this partition.
pub fn start_marker(job: &Job, partition: TopicPartition) -> Message {
    Message { to: Destination::Debts, key: marker_key(job, partition), value: MARKER.into() }
}

pub fn is_start_marker(key: &[u8]) -> bool {
    key.starts_with(MARKER_PREFIX.as_bytes())
}

fn marker_key(job: &Job, partition: TopicPartition) -> Vec<u8> {
    format!("{MARKER_PREFIX}{}/{}", job.plan.input.topics[partition.topic], partition.partition).into_bytes()
}

/// Where [`verify`] must look for traces of an earlier start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Traces {
    /// In the recovery's `debts`.
    Markers,
    MergeCommits,
}

/// `None` if the map stage's offsets leave nothing to suspect.
pub fn traces_needed(job: &Job, recovery: &Recovery) -> Option<Traces> {
    if job.plan.repartition().is_some() {
        uncommitted(recovery).next().map(|_| Traces::Markers)
    } else {
        unread_topic(recovery).map(|_| Traces::MergeCommits)
    }
}

fn uncommitted(recovery: &Recovery) -> impl Iterator<Item = TopicPartition> {
    TopicPartition::all(&recovery.partitions).filter(|partition| !recovery.committed.contains_key(partition))
}

fn unread_topic(recovery: &Recovery) -> Option<usize> {
    (0..recovery.partitions.len()).find(|&topic| recovery.committed.keys().all(|partition| partition.topic != topic))
}

/// Checks the map stage's recovery before the stage gets it. `merged` is what the merge stage has committed.
pub fn verify(
    job: &Job,
    ids: &TopicIds,
    recovery: &Recovery,
    merged: &BTreeMap<TopicPartition, Committed>,
) -> Result<(), Break> {
    let (name, topics) = (&job.plan.name, &job.plan.input.topics);
    for (partition, committed) in &recovery.committed {
        let (_, checkpoint): (_, MapCheckpoint) = checkpoint::decode_any(job, name, &committed.metadata)?;
        ids.verify(&topics[partition.topic], checkpoint.topic_id)?;
    }
    let mut gone =
        uncommitted(recovery).find(|&it| recovery.debts.contains_key(&marker_key(job, it))).map(|it| it.topic);
    for committed in merged.values() {
        // Any merge checkpoint follows a map checkpoint. One that has closed a window follows one for every topic.
        let checkpoint = checkpoint::decode_windowings(job, &committed.metadata)?.1.swap_remove(0);
        if checkpoint.frontier != NEVER || recovery.committed.is_empty() {
            gone = gone.or(unread_topic(recovery));
        }
    }
    gone.map_or(Ok(()), |topic| Err(Break::OffsetsGone { name: name.clone(), topic: topics[topic].clone() }))
}

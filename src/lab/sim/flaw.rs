//! Rules of the protocol, each broken on purpose, to show that a simulation notices.
//!
//! The stages are not touched. What they commit is changed on its way to the cluster, into what they would have
//! committed without the rule. Watermarks are kept from falling, so that no assertion of the stages gives it away.

use std::collections::BTreeMap;

use super::cluster::{Client, Stage, Topics};
use crate::engine::checkpoint::{self, MapCheckpoint, MergeCheckpoint};
use crate::engine::driver::Transaction;
use crate::engine::output::Destination;
use crate::engine::partials::flat::FlatPartials;
use crate::job::plan::Job;
use crate::model::block::TopicPartition;
use crate::model::time::{Millis, NEVER};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    /// An idle partition is only flagged, and its next owner does not know what closed meanwhile.
    IdleFlag,
    PromiseNotInherited,
    /// A record moves the watermark as soon as it is fetched.
    PromiseFromQueued,
    /// The committed offset is the client's, not the ledger's.
    CommitReadPosition,
    NoMark,
}

impl Flaw {
    pub const ALL: [Self; 5] =
        [Self::IdleFlag, Self::PromiseNotInherited, Self::PromiseFromQueued, Self::CommitReadPosition, Self::NoMark];
}

#[derive(Debug)]
pub struct Saboteur {
    flaw: Flaw,
    /// Each partition's last watermark while it was not idle.
    busy: BTreeMap<TopicPartition, Millis>,
    /// And the highest that the merge stage has been told.
    told: BTreeMap<TopicPartition, Millis>,
}

impl Saboteur {
    pub fn new(flaw: Flaw) -> Self {
        Self { flaw, busy: BTreeMap::new(), told: BTreeMap::new() }
    }

    /// `client` is the one that fetches `input` for the sender.
    pub fn spoil(&mut self, job: &Job, stage: Stage, transaction: &mut Transaction, client: &Client, input: &Topics) {
        for (partition, committed) in &mut transaction.offsets {
            if stage == Stage::Map {
                let mut state: MapCheckpoint =
                    checkpoint::decode(job, &job.plan.name, &committed.metadata).expect("it is ours");
                match self.flaw {
                    Flaw::IdleFlag if state.idle => state.promise = self.busy.get(partition).copied().unwrap_or(NEVER),
                    Flaw::PromiseNotInherited => state.promise = NEVER,
                    Flaw::CommitReadPosition => {
                        committed.offset = client.position(*partition).unwrap_or(committed.offset)
                    }
                    _ => _ = self.busy.insert(*partition, state.promise),
                }
                committed.metadata = state.encode(job);
            } else if self.flaw == Flaw::NoMark {
                let MergeCheckpoint { snapshot, .. } =
                    checkpoint::decode(job, "", &committed.metadata).expect("it is ours");
                committed.metadata =
                    checkpoint::encode(job, &MergeCheckpoint { snapshot, ..MergeCheckpoint::default() });
            }
        }
        let is_partials = |to| stage == Stage::Map && matches!(to, Destination::Partials(_));
        for message in transaction.messages.iter_mut().filter(|message| is_partials(message.to)) {
            let mut partials = FlatPartials::decode(&message.value).expect("it is ours");
            for progress in &mut partials.rest.progress {
                let partition = progress.topic_partition();
                let fetched = client.position(partition).and_then(|offset| input.log(partition).time_before(offset));
                let queued = fetched.filter(|_| self.flaw == Flaw::PromiseFromQueued);
                let told = self.told.entry(partition).or_insert(NEVER);
                *told = progress.promise.max(*told).max(queued.map_or(NEVER, |time| time - job.plan.windows.lateness));
                progress.promise = *told;
            }
            message.value = partials.encode();
        }
    }
}

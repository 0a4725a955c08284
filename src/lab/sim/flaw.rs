//! Rules of the protocol, each broken on purpose, to show that a simulation notices.
//!
//! The stages are not touched. What they commit is changed on its way to the cluster, into what they would have
//! committed without the rule. Promises are kept from falling, so that no assertion of the stages gives it away.

use std::collections::BTreeMap;

use super::cluster::{Client, Stage, Topics};
use crate::engine::checkpoint::{self, Checkpoint, Mark};
use crate::engine::driver::Transaction;
use crate::engine::output::Destination;
use crate::engine::partials::Parcel;
use crate::job::plan::Job;
use crate::model::block::Source;
use crate::model::time::{Millis, NEVER};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    /// An idle source is only flagged, and its next owner does not know what closed meanwhile.
    IdleFlag,
    PromiseNotInherited,
    /// A record moves the promise as soon as it is fetched.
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
    /// Each source's last promise while it was not idle.
    busy: BTreeMap<Source, Millis>,
    /// And the highest that the merge stage has been told.
    told: BTreeMap<Source, Millis>,
}

impl Saboteur {
    pub fn new(flaw: Flaw) -> Self {
        Self { flaw, busy: BTreeMap::new(), told: BTreeMap::new() }
    }

    /// `client` is the one that fetches `input` for the sender.
    pub fn spoil(&mut self, job: &Job, stage: Stage, transaction: &mut Transaction, client: &Client, input: &Topics) {
        for (source, committed) in &mut transaction.offsets {
            if stage == Stage::Map {
                let mut state: Checkpoint = checkpoint::decode(job, "", &committed.metadata).expect("it is ours");
                match self.flaw {
                    Flaw::IdleFlag if state.idle => state.promise = self.busy.get(source).copied().unwrap_or(NEVER),
                    Flaw::PromiseNotInherited => state.promise = NEVER,
                    Flaw::CommitReadPosition => committed.offset = client.position(*source).unwrap_or(committed.offset),
                    _ => _ = self.busy.insert(*source, state.promise),
                }
                committed.metadata = checkpoint::encode(job, &state);
            } else if self.flaw == Flaw::NoMark {
                let Mark { snapshot, .. } = checkpoint::decode(job, "", &committed.metadata).expect("it is ours");
                committed.metadata = checkpoint::encode(job, &Mark { snapshot, ..Mark::default() });
            }
        }
        let is_parcel = |to| stage == Stage::Map && matches!(to, Destination::Partials(_));
        for message in transaction.messages.iter_mut().filter(|message| is_parcel(message.to)) {
            let mut parcel = Parcel::decode(&message.value).expect("it is ours");
            for progress in &mut parcel.progress {
                let source = progress.source();
                let fetched = client.position(source).and_then(|offset| input.log(source).time_before(offset));
                let queued = fetched.filter(|_| self.flaw == Flaw::PromiseFromQueued);
                let told = self.told.entry(source).or_insert(NEVER);
                *told = progress.promise.max(*told).max(queued.map_or(NEVER, |time| time - job.plan.windows.lateness));
                progress.promise = *told;
            }
            message.value = parcel.encode();
        }
    }
}

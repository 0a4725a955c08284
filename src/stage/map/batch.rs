//! A batch: all that settles between two transactions, from its blocks' results to its messages.

use std::collections::{BTreeMap, BTreeSet};

use super::task::ReduceTask;
use crate::aggregate::{Rows, key};
use crate::checkpoint::{self, Checkpoint};
use crate::ledger::Entry;
use crate::output::{self, Destination, Message};
use crate::parcel::{self, Parcel, Progress, Unread};
use crate::plan::Job;
use crate::stage::{Committed, Transaction};
use crate::time::Millis;

/// A parcel is split near this size, well under Kafka's default limit for a message.
const PARCEL_BYTES: usize = 512 << 10;

/// The most that a pane or a row takes in a parcel, its key aside.
const ITEM_BYTES: usize = 16;

#[derive(Debug, Default)]
pub struct Batch {
    /// What each reducer is to combine.
    bundles: Vec<Vec<Rows>>,
    bytes: usize,
    dead_letters: Vec<Message>,
    /// What the reducers made of the bundles.
    pub(super) reduced: Vec<Rows>,
    pub(super) unread: Vec<Unread>,
    pub(super) entries: Vec<Entry>,
    pub(super) sources: Vec<(Progress, Checkpoint)>,
    pub(super) partitions: Vec<i32>,
}

impl Batch {
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn add(&mut self, bundles: Vec<Rows>, dead_letters: Vec<Message>) {
        self.bundles.resize_with(bundles.len(), Vec::new);
        for (reducer, bundle) in self.bundles.iter_mut().zip(bundles).filter(|(_, bundle)| bundle.count() > 0) {
            self.bytes += bundle.bytes();
            reducer.push(bundle);
        }
        self.bytes += dead_letters.iter().map(|letter| letter.value.capacity()).sum::<usize>();
        self.dead_letters.extend(dead_letters);
    }

    /// How many rows each reducer has to combine.
    pub(super) fn loads(&self) -> Vec<u64> {
        self.bundles.iter().map(|bundles| bundles.iter().map(|rows| rows.count() as u64).sum()).collect()
    }

    pub(super) fn take_reduce_tasks(&mut self, batch: u64) -> Vec<ReduceTask> {
        let bundles = self.bundles.drain(..).filter(|bundles| !bundles.is_empty());
        bundles.map(|bundles| ReduceTask { batch, bundles }).collect()
    }

    /// Encodes the batch for a transaction that starts at `wall`. This is the committer's work, not the stage's.
    pub fn into_transaction(mut self, job: &Job, wall: Millis) -> Transaction {
        let mut messages = std::mem::take(&mut self.dead_letters);
        messages.extend(self.entries.iter().map(|entry| output::range_row(job, entry, wall)));
        self.pack(job, &mut messages);
        let committed = |(progress, state): &(Progress, Checkpoint)| {
            (progress.source(), Committed { offset: progress.to, metadata: checkpoint::encode(job, state) })
        };
        Transaction { messages, offsets: self.sources.iter().map(committed).collect() }
    }

    fn pack(&self, job: &Job, messages: &mut Vec<Message>) {
        let mut shards: Vec<BTreeMap<Millis, Vec<parcel::Row>>> = (0..job.shards).map(|_| BTreeMap::new()).collect();
        for (pane, key, state) in self.reduced.iter().flat_map(Rows::iter) {
            let row = parcel::Row { key: String::from_utf8_lossy(key).into_owned(), seen: state.seen as i64 };
            shards[(key::hash(key) % job.shards as u64) as usize].entry(pane).or_default().push(row);
        }
        // Every shard hears of every pane, so that all of them write a ledger row for the same windows.
        let starts: BTreeSet<Millis> = shards.iter().flat_map(BTreeMap::keys).copied().collect();
        for (shard, mut panes) in (0..).zip(shards) {
            let mut send = |panes, unread, progress| {
                let (fingerprint, partitions) = (job.fingerprint.clone(), self.partitions.clone());
                let value = Parcel { fingerprint, partitions, panes, unread, progress }.encode();
                messages.push(Message { to: Destination::Partials(shard), key: Vec::new(), value });
            };
            let (mut packed, mut bytes) = (Vec::new(), 0);
            for &start in &starts {
                let mut rows = Vec::new();
                for row in panes.remove(&start).unwrap_or_default().into_iter().map(Some).chain([None]) {
                    bytes += ITEM_BYTES + row.as_ref().map_or(0, |row| row.key.len());
                    let full = bytes >= PARCEL_BYTES;
                    let ended = row.is_none();
                    rows.extend(row);
                    if ended || full {
                        packed.push(parcel::Pane { start, rows: std::mem::take(&mut rows) });
                    }
                    if full {
                        send(std::mem::take(&mut packed), Vec::new(), Vec::new());
                        bytes = 0;
                    }
                }
            }
            // Progress goes last: a promise may close a window only after all of its rows.
            send(packed, self.unread.clone(), self.sources.iter().map(|(progress, _)| *progress).collect());
        }
    }
}

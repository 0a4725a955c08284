//! The way of batches to the committer: one fills while the one before is reduced and committed.

use super::batch::Batch;
use super::task::{ReduceTask, Reduced};
use crate::engine::checkpoint::MapCheckpoint;
use crate::model::block::{Offset, TopicPartition};
use crate::model::ledger::Entry;
use crate::model::time::{Millis, NEVER, Seconds};

/// With nothing to say, a stage still commits this often: a merge stage that replays must hear from every partition.
const HEARTBEAT: Seconds = 1.0;

/// What the stage keeps of a batch that is with the committer.
#[derive(Debug)]
pub struct Receipt {
    pub entries: Vec<Entry>,
    pub offsets: Vec<(TopicPartition, Offset, MapCheckpoint)>,
    /// When its first block settled.
    pub opened_at: Option<Seconds>,
    pub sent_at: Seconds,
    pub bytes: usize,
}

#[derive(Debug)]
enum Sealed {
    Reducing { batch: Box<Batch>, reducers: usize, opened_at: Option<Seconds> },
    Committing(Receipt),
}

#[derive(Debug)]
pub struct Batches {
    pub open: Batch,
    opened_at: Option<Seconds>,
    sealed: Option<Sealed>,
    sealed_at: Seconds,
    /// The end of the last window that the sealed batches let close.
    closed: Millis,
    count: u64,
    pub interval: Seconds,
}

impl Batches {
    pub fn new(interval: Seconds) -> Self {
        let (open, sealed_at) = (Batch::default(), f64::NEG_INFINITY);
        Self { open, opened_at: None, sealed: None, sealed_at, closed: NEVER, count: 0, interval }
    }

    /// The open batch has something to commit.
    pub fn touch(&mut self, now: Seconds) {
        self.opened_at.get_or_insert(now);
    }

    pub fn is_committing(&self) -> bool {
        matches!(self.sealed, Some(Sealed::Committing(_)))
    }

    /// Whether the output has been refusing a batch for longer than a heartbeat.
    pub fn is_stuck(&self, now: Seconds) -> bool {
        self.sealed.is_some() && now - self.sealed_at > HEARTBEAT
    }

    /// When the open batch is to be sealed, given the last window that it lets close. `None` while one is sealed.
    pub fn due_at(&self, closes: Millis) -> Option<Seconds> {
        let filled = self.opened_at.map_or(self.sealed_at + HEARTBEAT, |opened_at| opened_at + self.interval);
        // Rows wait for this batch. Old data closes windows all the time, though, and must not commit flat out.
        let urgent = if closes > self.closed { self.sealed_at + self.interval / 2.0 } else { filled };
        self.sealed.is_none().then_some(filled.min(urgent))
    }

    pub fn seal(&mut self, now: Seconds, closes: Millis) -> Vec<ReduceTask> {
        assert!(self.sealed.is_none(), "batches commit in order");
        self.count += 1;
        (self.sealed_at, self.closed) = (now, closes);
        let mut batch = Box::new(std::mem::take(&mut self.open));
        let tasks = batch.take_reduce_tasks(self.count);
        self.sealed = Some(Sealed::Reducing { batch, reducers: tasks.len(), opened_at: self.opened_at.take() });
        tasks
    }

    pub fn handle_reduced(&mut self, reduced: Reduced) {
        if let Some(Sealed::Reducing { batch, .. }) = &mut self.sealed
            && reduced.batch == self.count
        {
            batch.reduced.push(reduced.bundles);
        }
    }

    /// The sealed batch, once all of its reducers are done.
    pub fn take_reduced(&mut self, now: Seconds) -> Option<Batch> {
        let done = |sealed: &mut Sealed| matches!(sealed, Sealed::Reducing { batch, reducers, .. } if batch.reduced.len() == *reducers);
        let Some(Sealed::Reducing { batch, opened_at, .. }) = self.sealed.take_if(done) else { return None };
        let offsets = batch.sources.iter().map(|(it, state)| (it.topic_partition(), it.to, state.clone())).collect();
        let (entries, bytes) = (batch.entries.clone(), batch.bytes());
        self.sealed = Some(Sealed::Committing(Receipt { entries, offsets, opened_at, sent_at: now, bytes }));
        Some(*batch)
    }

    pub fn take_receipt(&mut self) -> Receipt {
        match self.sealed.take() {
            Some(Sealed::Committing(receipt)) => receipt,
            _ => unreachable!("only a batch that was sent has an outcome"),
        }
    }

    /// Drops all but a batch that is with the committer, which cannot be called back.
    pub fn discard(&mut self) {
        let sealed = self.sealed.take().filter(|sealed| matches!(sealed, Sealed::Committing(_)));
        *self = Self { sealed, count: self.count, ..Self::new(self.interval) };
    }
}

//! Batches on their way to the committer: one fills while the one before it is reduced and committed.

use super::batch::Batch;
use super::limit::BatchLimit;
use super::task::{ReduceTask, Reduced};
use crate::control::grouping;
use crate::engine::checkpoint::MapCheckpoint;
use crate::engine::driver::Outcome;
use crate::engine::finding::Finding;
use crate::engine::repartition::Spreader;
use crate::job::program::Program;
use crate::model::block::{Offset, TopicPartition};
use crate::model::ledger::{Entry, Fate};
use crate::model::time::{Millis, NEVER, Seconds};

/// With nothing to say, a stage still commits this often: a merge stage that replays must hear from every partition.
const HEARTBEAT: Seconds = 1.0;

/// However slow commits have been, one that takes this much more than a heartbeat is stuck.
const PATIENCE_MAX: Seconds = 10.0;

/// What the stage keeps of a batch that is with the committer.
#[derive(Debug)]
pub struct Receipt {
    pub entries: Vec<Entry>,
    pub offsets: Vec<(TopicPartition, Offset, MapCheckpoint)>,
    /// When its first block settled.
    pub opened_at: Option<Seconds>,
    pub sent_at: Seconds,
    /// The rows that it has, of queries that write one for each record.
    pub rows: u64,
    bytes: usize,
    findings: Vec<Finding>,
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
    /// The number of the last batch sealed. Reduce tasks carry it, so that those of a discarded batch are ignored.
    count: u64,
    /// How long a batch stays open.
    pub interval: Seconds,
    limit: BatchLimit,
    /// Set for a job that repartitions.
    spreader: Option<Spreader>,
    /// How long the slowest of the last commits took.
    took: Seconds,
    /// Those of the last transaction, until they are taken.
    pub findings: Vec<Finding>,
}

impl Batches {
    pub fn new(job: &Program, drains: bool) -> Self {
        Self {
            open: Batch::default(),
            opened_at: None,
            sealed: None,
            sealed_at: f64::NEG_INFINITY,
            closed: NEVER,
            count: 0,
            interval: job.plan.overload.commit_interval.as_secs_f64(),
            limit: BatchLimit::new(&job.plan, job.pipeline.writes_records(), drains),
            spreader: job.plan.repartition().map(|it| Spreader::new(it.scheme, job.target.partitions)),
            took: 0.0,
            findings: Vec::new(),
        }
    }

    pub fn limit(&self) -> &BatchLimit {
        &self.limit
    }

    pub fn is_full(&self) -> bool {
        self.open.bytes() >= self.limit.bytes()
    }

    /// Whether the open batch was filled before commits turned out to be slow, and would now time out.
    pub fn is_oversized(&self) -> bool {
        let is_slow = self.findings.iter().any(|finding| matches!(finding, Finding::SlowCommit { .. }));
        is_slow && self.open.bytes() > 2 * self.limit.bytes()
    }

    /// Gives the open batch's copies their output partitions, in a job that repartitions.
    pub fn route_copies(&mut self) {
        self.spreader.iter_mut().for_each(|spreader| self.open.route(spreader));
    }

    /// Returns whether copies go to a new number of partitions from now on.
    pub fn resize_target(&mut self, partitions: usize) -> bool {
        self.spreader.as_mut().is_some_and(|spreader| spreader.resize(partitions))
    }

    /// The load of the busiest reducer or output partition, over the mean.
    pub fn imbalance(&self) -> Option<f64> {
        self.spreader.as_ref().map_or_else(|| grouping::imbalance(&self.open.loads()), Spreader::imbalance)
    }

    /// The open batch has something to commit.
    pub fn touch(&mut self, now: Seconds) {
        self.opened_at.get_or_insert(now);
    }

    pub fn is_committing(&self) -> bool {
        matches!(self.sealed, Some(Sealed::Committing(_)))
    }

    /// Whether the output has been refusing a batch for a heartbeat longer than a commit should take.
    pub fn is_stuck(&self, now: Seconds) -> bool {
        self.sealed.is_some() && now - self.sealed_at > HEARTBEAT + PATIENCE_MAX.min(2.0 * self.took)
    }

    /// When the open batch is to be sealed, given the last window that it lets close. `None` while one is sealed.
    pub fn due_at(&self, closes: Millis) -> Option<Seconds> {
        let filled = self.opened_at.map_or(self.sealed_at + HEARTBEAT, |opened_at| opened_at + self.interval);
        // A batch that closes a window goes early, because rows wait for it. It still waits half an interval: old data
        // closes windows all the time, and would commit flat out.
        let urgent = if closes > self.closed { self.sealed_at + self.interval / 2.0 } else { filled };
        let is_large = self.open.bytes() >= self.limit.bytes() / 2;
        self.sealed.is_none().then_some(if is_large { f64::NEG_INFINITY } else { filled.min(urgent) })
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
        let Some(Sealed::Reducing { mut batch, opened_at, .. }) = self.sealed.take_if(done) else { return None };
        let offsets =
            batch.progress.iter().map(|(it, checkpoint)| (it.topic_partition(), it.to, checkpoint.clone())).collect();
        let entries = batch.entries.iter().map(|range| range.entry.clone()).collect();
        let (bytes, findings) = (batch.bytes(), std::mem::take(&mut batch.findings));
        self.sealed = Some(Sealed::Committing(Receipt {
            entries,
            offsets,
            opened_at,
            sent_at: now,
            rows: batch.rows(),
            bytes,
            findings,
        }));
        Some(*batch)
    }

    /// Frees the committer for the next batch. Returns the receipt if the batch was committed.
    pub fn handle_outcome(&mut self, now: Seconds, outcome: Outcome) -> Option<Receipt> {
        let Some(Sealed::Committing(mut receipt)) = self.sealed.take() else {
            unreachable!("only a batch that was sent has an outcome")
        };
        let read = receipt.entries.iter().filter(|entry| matches!(entry.fate, Fate::Read | Fate::Backfilled));
        let took = now - receipt.sent_at;
        self.findings =
            Vec::from_iter(self.limit.handle_outcome(receipt.bytes, read.map(Entry::width).sum(), took, outcome));
        (outcome == Outcome::Committed).then(|| {
            self.took = took.max(0.9 * self.took);
            self.findings.append(&mut receipt.findings);
            receipt
        })
    }

    /// Drops all but a batch that is with the committer, which cannot be called back.
    pub fn discard(&mut self) {
        self.sealed.take_if(|sealed| matches!(sealed, Sealed::Reducing { .. }));
        (self.open, self.opened_at, self.sealed_at, self.closed) = (Batch::default(), None, f64::NEG_INFINITY, NEVER);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::config::{self, Isolated, Purpose};

    /// Batches of half a second, of which one was committed at 10 s, and let windows close up to 1,000.
    fn batches() -> Batches {
        let plan = config::parse("window.size = '1s'\naggregate = {}", Purpose::Local, &Isolated).unwrap();
        let mut batches = Batches { interval: 0.5, ..Batches::new(&Program::offline(plan.into(), 1), false) };
        batches.seal(10.0, 1_000);
        assert!(batches.take_reduced(10.0).is_some() && batches.due_at(1_000).is_none());
        assert!(batches.handle_outcome(10.0, Outcome::Committed).is_some());
        batches
    }

    #[test]
    fn a_batch_is_due_as_a_heartbeat_sooner_with_content_and_soonest_if_it_closes_a_window() {
        let mut batches = batches();
        assert_eq!(batches.due_at(1_000), Some(11.0));
        batches.touch(10.125);
        assert_eq!([1_000, 2_000].map(|closes| batches.due_at(closes)), [Some(10.625), Some(10.25)]);
    }

    #[test]
    fn discarding_drops_a_sealed_batch_unless_it_is_with_the_committer() {
        let mut batches = batches();
        batches.seal(11.0, 1_000);
        batches.discard();
        assert!(batches.take_reduced(11.0).is_none());
        batches.seal(12.0, 1_000);
        batches.take_reduced(12.0);
        batches.discard();
        assert!(batches.is_committing() && batches.handle_outcome(12.5, Outcome::Aborted).is_none());
    }
}

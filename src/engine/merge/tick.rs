//! The merge stage's turn: one transaction of every partition's next step, and what becomes of it.

use super::partition::MergePartition;
use super::windowing::Step;
use super::{Action, MergeStage};
use crate::engine::checkpoint;
use crate::engine::driver::{Committed, Outcome, Transaction};
use crate::engine::event::Event;
use crate::engine::finding::Finding;
use crate::engine::output::{Destination, Excerpt, Message};
use crate::model::block::{Offset, TopicPartition};
use crate::model::time::{Now, Seconds};
use crate::state::spill::Lost;

/// With no rows to write, offsets are still committed this often, so that the partials topic can be trimmed, and the
/// map stage never waits for long on partials that were too few to report.
const CHECKPOINT_EVERY: Seconds = 5.0;

type Steps = Vec<(TopicPartition, Step)>;

#[derive(Debug)]
pub struct Pending {
    /// Each with the offset that is committed for it.
    steps: Vec<(TopicPartition, Step, Offset)>,
    rows: u64,
    /// If it has nothing but a part of a snapshot: its bytes, and when it was begun.
    part: Option<(usize, Seconds)>,
}

impl MergeStage {
    /// When to tick again if nothing else happens.
    pub(crate) fn next_deadline(&self) -> Option<Seconds> {
        let sends = self.partitions.values().any(|merging| merging.can_step() && merging.is_snapshotting());
        let refreshes = self.partitions.values().filter(|it| it.can_step()).filter_map(MergePartition::refresh_due_at);
        refreshes.chain(sends.then(|| self.snapshot_pace.due_at())).chain(self.report_due_at()).reduce(f64::min)
    }

    /// When to commit, with rows or without, so that the map stage learns how far this one has got.
    fn report_due_at(&self) -> Option<Seconds> {
        let terms = self.terms.as_ref()?;
        let owes = |merging: &MergePartition| merging.can_step() && merging.unreported_bytes() >= terms.reported_bytes;
        self.partitions.values().any(owes).then_some(self.committed_at + terms.interval)
    }

    /// Makes each partition's next step, and adds its messages. If those are only a part of a snapshot, returns its size too.
    fn step(
        &mut self,
        now: Seconds,
        messages: &mut Vec<Message>,
    ) -> Result<(Steps, Option<usize>), (TopicPartition, Lost)> {
        let mut steps = Steps::new();
        for (&partition, merging) in self.partitions.iter_mut().filter(|(_, merging)| merging.can_step()) {
            let step = merging.step(now, self.ending.as_ref(), messages, self.room.rows());
            steps.push((partition, step.map_err(|cause| (partition, cause))?));
        }
        let (rows, row_bytes) = (messages.len(), Message::bytes(&*messages));
        let Some(bytes) = self.snapshot_pace.room(now, row_bytes) else { return Ok((steps, None)) };
        for (partition, step) in &mut steps {
            let merging = self.partitions.get_mut(partition).expect("it has made the step");
            merging.add_part(step, bytes, messages).map_err(|cause| (*partition, cause))?;
            if messages.len() > rows {
                return Ok((steps, (rows == 0).then(|| Message::bytes(&*messages))));
            }
        }
        Ok((steps, None))
    }

    /// Writes the windows that the partials so far have closed.
    pub fn handle_tick(&mut self, now: Now) {
        if self.pending.is_some() {
            return;
        }
        self.findings.extend(self.memory.handle_tick(now.steady, self.partitions.values_mut()));
        let mut transaction = Transaction::default();
        let (steps, part) = match self.step(now.steady, &mut transaction.messages) {
            Ok(made) => made,
            // Steps change nothing until they commit, so the other partitions make theirs again.
            Err((partition, cause)) => return self.handle_lost(partition, &cause),
        };
        let due_at = self.report_due_at().unwrap_or(self.committed_at + CHECKPOINT_EVERY);
        let worthwhile = |(partition, step): &(TopicPartition, Step)| {
            step.finishes || step.refreshes() || (now.steady >= due_at && self.partitions[partition].is_moved_by(step))
        };
        if transaction.messages.is_empty() && !steps.iter().any(worthwhile) {
            return;
        }
        transaction.messages.extend(self.announcement.clone());
        let committed = |(partition, mut step): (TopicPartition, Step)| {
            let offset = self.partitions[&partition].seal(&mut step);
            let metadata = checkpoint::encode_windowings(&self.job, &step.checkpoints);
            transaction.offsets.push((partition, Committed { offset, metadata }));
            (partition, step, offset)
        };
        let steps = steps.into_iter().map(committed).collect();
        let rows = transaction.messages.iter().filter(|message| message.to == Destination::Rows).count() as u64;
        self.pending = Some(Pending { steps, rows, part: part.map(|bytes| (bytes, now.steady)) });
        self.actions.push_back(Action::Commit(transaction));
    }

    /// The driver is sending the transaction. Building it may have taken seconds, which are not the broker's.
    pub(crate) fn handle_sent(&mut self, now: Now, transaction: &Transaction) {
        self.room.handle_sent(now.steady, transaction);
    }

    /// What there is to tell after [`Self::handle_tick`] or [`Self::handle_outcome`].
    pub(crate) fn take_findings(&mut self) -> Vec<Finding> {
        std::mem::take(&mut self.findings)
    }

    pub fn handle_outcome(&mut self, now: Now, outcome: Outcome) {
        self.findings = Vec::from_iter(self.room.handle_outcome(now.steady, outcome));
        let Pending { steps, rows, part } =
            self.pending.take().expect("only a transaction that was sent has an outcome");
        if let Some((bytes, begun_at)) = part {
            self.snapshot_pace.handle_part(now.steady, bytes, now.steady - begun_at);
        }
        match outcome {
            Outcome::Committed => {
                (self.committed_at, self.announcement) = (now.steady, None);
                let mut excerpts = Vec::new();
                for (partition, mut step, offset) in steps {
                    self.findings
                        .extend(step.skipped.drain(..).map(|skips| Finding::ValuesSkipped { partition: None, skips }));
                    if let Some(merging) = self.partitions.get_mut(&partition) {
                        excerpts
                            .extend(step.listings.iter().filter_map(|it| Excerpt::of(&self.job.pipeline.queries, it)));
                        self.findings.extend(step.listings.drain(..).map(Finding::Listed));
                        merging.apply(now.steady, step, offset);
                    }
                }
                self.actions.push_back(Action::Report(Event::RowsWritten { rows, excerpts }));
            }
            // The panes are still there, so the next tick writes the same rows again.
            Outcome::Aborted => {}
            Outcome::Unknown => steps.into_iter().for_each(|(partition, ..)| self.release(partition)),
        }
    }
}

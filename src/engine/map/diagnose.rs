//! What the map stage can say of itself: what it waits for, what holds the windows, and what it has found.

use super::MapStage;
use super::assignment::Assignment;
use super::inputs::Inputs;
use super::watermark::Standing;
use crate::engine::finding::{Finding, Holder};
use crate::model::block::Piece;
use crate::model::time::Now;

impl<R: Piece> MapStage<R> {
    /// What keeps the stage from working, if anything does.
    pub(crate) fn waits_for(&self, now: Now) -> Option<&'static str> {
        let waits = [
            (self.inputs.len() < self.assignment.owned().len(), "its committed offsets"),
            (self.lookup.is_waiting(), "a schema from the registry"),
            (self.batches.is_stuck(now.steady), "a transaction to commit"),
        ];
        waits.into_iter().find_map(|(is_waiting, what)| is_waiting.then_some(what))
    }

    /// What there is to tell after [`Self::handle_outcome`].
    pub(crate) fn take_findings(&mut self) -> Vec<Finding> {
        self.batches.findings.drain(..).chain(self.backpressure.take_held().map(Finding::HeldBack)).collect()
    }

    /// How many input partitions the whole job has.
    pub(crate) fn partitions(&self) -> usize {
        self.assignment.all().count()
    }

    /// The partition that the open windows are waiting for. A drain has an end, and waits for nothing else.
    pub(crate) fn holder(&mut self, now: Now) -> Option<Holder> {
        let is_reading = self.inputs.len() == self.assignment.owned().len();
        if !is_reading || self.assignment.drains() || !self.job.pipeline.source.has_watermarks {
            return None;
        }
        let partitions: Vec<_> = standings(&self.assignment, &self.inputs).collect();
        self.hold_watch.look(now.steady, self.job.plan.windows, &partitions)
    }
}

/// Every partition of the job: as this instance reads it, or else as its owner last committed it.
pub(super) fn standings<R: Piece>(assignment: &Assignment, inputs: &Inputs<R>) -> impl Iterator<Item = Standing> {
    assignment.all().map(|partition| {
        let own = inputs.get(partition).map(|input| &input.cursor);
        let progress = own.map(|it| (it.settled_to(), it.watermark)).or_else(|| assignment.peers().progress(partition));
        let (offset, watermark) = progress.unzip();
        let waiting = assignment.end(partition) - offset.unwrap_or(0);
        Standing { partition, watermark, waiting, blocked: own.and_then(|cursor| cursor.quiet.blocked()) }
    })
}

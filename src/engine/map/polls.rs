//! What the driver asks the cluster for the stage: where the logs end, and how far the other instances and the merge stage are.

use std::collections::BTreeMap;

use super::watermark::{Alignment, IdleClock};
use super::{Action, MapStage, recover};
use crate::engine::checkpoint;
use crate::engine::driver::{Committed, Ends};
use crate::engine::event::Event;
use crate::model::block::{Offset, Piece, TopicPartition};
use crate::model::fault::Fault;
use crate::model::time::{NEVER, Now, Seconds};

impl<R: Piece> MapStage<R> {
    /// The input topics now have this many partitions.
    pub fn handle_partitions(&mut self, counts: &[i32]) {
        self.assignment.handle_counts(counts, self.inputs.least_watermark());
    }

    /// The output topic of a job that repartitions now has this many partitions.
    pub fn handle_target(&mut self, partitions: usize) {
        if self.batches.resize_target(partitions) {
            self.actions.push_back(Action::Report(Event::TargetResized { partitions }));
        }
    }

    /// How long after one request for [`Self::handle_end`] the next is due.
    pub fn sample_interval(&self, now: Now) -> Seconds {
        self.pace.sample_interval(now.steady)
    }

    /// A request sent at `asked_at` found the readable log of `partition` to end at `end`. `uncommitted` says that
    /// more lies behind a producer's open transaction.
    pub fn handle_end(&mut self, asked_at: Seconds, partition: TopicPartition, end: Offset, uncommitted: bool) {
        if self.assignment.handle_end(partition, end) {
            self.handle_growth(asked_at);
        }
        self.admission.handle_end(asked_at, partition, end);
        if let Some(input) = self.inputs.get_mut(partition) {
            let front = self.idle_clock.as_ref().map_or(NEVER, IdleClock::front);
            input.cursor.quiet.handle_end(asked_at, end, uncommitted, front);
        }
    }

    pub(super) fn handle_growth(&mut self, now: Seconds) {
        self.pace.handle_growth(now).into_iter().for_each(|until| self.admission.handle_silence(until));
    }

    /// How often to call [`Self::handle_peers`], if at all. Where nothing else needs it, [`Self::holder`] does.
    pub(crate) fn peers_interval(&self) -> Option<Seconds> {
        let has_peers =
            self.assignment.peers().has_joined() && self.assignment.owned().len() < self.assignment.all().count();
        let has_windows = self.job.pipeline.source.has_watermarks;
        if self.needs_peers() { Some(0.25) } else { (has_peers && has_windows).then_some(1.0) }
    }

    /// Whether the stage needs to know, by [`Self::handle_peers`], how far other instances have got.
    pub fn needs_peers(&self) -> bool {
        let has_peers = self.inputs.len() < self.assignment.all().count();
        let is_idle = self.inputs.iter().any(|input| input.cursor.watermark.is_idle);
        let is_far_ahead = self.alignment.as_ref().is_some_and(Alignment::is_far_ahead);
        let watches_front = self.idle_clock.as_ref().is_some_and(IdleClock::watches_front);
        (has_peers && (is_idle || is_far_ahead || watches_front || self.assignment.has_orphans()))
            || self.undrained().is_some_and(|mut left| left.any(|partition| !self.assignment.owns(partition)))
    }

    pub fn handle_peers(
        &mut self,
        asked_at: Seconds,
        committed: &BTreeMap<TopicPartition, Committed>,
    ) -> Result<(), Fault> {
        let checkpoints = recover::checkpoints(&self.job, committed)?.into_iter();
        let commits = checkpoints.map(|(at, checkpoint)| (at, (committed[&at].offset, checkpoint))).collect();
        self.assignment.handle_peers(asked_at, commits);
        if self.assignment.wants_rebalance() {
            self.actions.push_back(Action::Rejoin);
        }
        Ok(())
    }

    /// Whether to find out, for [`Self::handle_merge_progress`], how far the merge stage has got. If so, it counts as asked.
    pub(crate) fn wants_merge_progress(&mut self, now: Now) -> bool {
        self.backpressure.take_question(now.steady)
    }

    /// Takes the ends of the merge partitions, and what is committed for them.
    pub(crate) fn handle_merge_progress(
        &mut self,
        asked_at: Seconds,
        ends: &Ends,
        committed: &BTreeMap<TopicPartition, Committed>,
    ) -> Result<(), Fault> {
        let read_to = |(&partition, it): (&TopicPartition, &Committed)| {
            Ok((partition, checkpoint::decode_windowings(&self.job, &it.metadata)?.1[0].read_to))
        };
        let (read_to, costs) =
            (committed.iter().map(read_to).collect::<Result<_, Fault>>()?, &mut self.admission.costs);
        self.backpressure.handle_progress(asked_at, ends, &read_to, costs.commit());
        costs.handle_merge_wait(self.backpressure.delay());
        Ok(())
    }
}

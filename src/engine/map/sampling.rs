//! One partition's strata, from when admission plans them until the merge stage has been told how they went.

use std::collections::VecDeque;
use std::ops::Range;

use super::batch::Batch;
use super::task::Times;
use crate::engine::partials::{Run, Span, Stratum};
use crate::model::block::{Offset, TopicPartition};
use crate::model::ledger::{Entry, Fate};
use crate::model::time::{Millis, NEVER};

#[derive(Debug, Default)]
pub struct Sampling(VecDeque<(Stratum, Run)>);

impl Sampling {
    /// Each of the `runs` stands for an equal part of `offsets`. `is_scanned` says that what lies between is to be scanned.
    pub fn plan(
        &mut self,
        partition: TopicPartition,
        offsets: Range<Offset>,
        runs: &[Range<Offset>],
        is_scanned: bool,
    ) {
        let boundary = |index: usize| offsets.start + (offsets.end - offsets.start) * index as i64 / runs.len() as i64;
        for (index, run) in runs.iter().enumerate() {
            let (from, planned_to, planned_read) = (boundary(index), boundary(index + 1), run.end - run.start);
            let span = Span::new(partition, from..from);
            let stratum = Stratum { span, read: 0, planned_to, planned_read, oldest: Millis::MAX, newest: NEVER };
            self.0.push_back((stratum, Run { stratum: span, from: run.start, continues: index > 0, is_scanned }));
        }
    }

    /// Whether the run at this offset must leave the records that `overload.keep` matches out of its sample.
    pub fn is_scanned(&self, offset: Offset) -> bool {
        self.0.iter().any(|(stratum, run)| run.is_scanned && (stratum.span.from..stratum.planned_to).contains(&offset))
    }

    /// Counts a range that has settled. If it has `times` and is a stratum's sample, returns where that begins.
    pub fn settle(&mut self, entry: &Entry, times: Option<Times>) -> Option<Offset> {
        let touches = |it: &&mut Stratum| it.span.from < entry.offsets.end && entry.offsets.start < it.planned_to;
        for stratum in self.0.iter_mut().map(|(stratum, _)| stratum).filter(touches) {
            stratum.span.to = entry.offsets.end.min(stratum.planned_to);
            // A range that is read lies within one step, and so within one stratum.
            stratum.read += if entry.fate == Fate::Read { entry.width() as i64 } else { 0 };
            if let Some(times) = times {
                (stratum.oldest, stratum.newest) = (stratum.oldest.min(times.oldest), stratum.newest.max(times.newest));
                return Some(stratum.span.from);
            }
        }
        self.pass_on_empty();
        None
    }

    /// A stratum whose run was overdue, or had no record, becomes a part of the next in its slice.
    fn pass_on_empty(&mut self) {
        let is_empty = |(it, _): &(Stratum, Run)| it.newest == NEVER && it.span.to == it.planned_to;
        let passes =
            |all: &VecDeque<_>, at: usize| is_empty(&all[at - 1]) && all[at].0.newest == NEVER && all[at].1.continues;
        while let Some(at) = (1..self.0.len()).find(|&at| passes(&self.0, at))
            && let Some((empty, first)) = self.0.remove(at - 1)
        {
            let (next, run) = &mut self.0[at - 1];
            (next.span.from, run.stratum, run.continues) = (empty.span.from, first.stratum, first.continues);
            (next.read, next.planned_read) = (next.read + empty.read, next.planned_read + empty.read);
        }
    }

    /// A stratum of which no record was read is no sample, and the merge stage never hears of it.
    pub fn seal(&mut self, batch: &mut Batch) {
        batch.strata.extend(self.0.iter().filter(|(stratum, _)| stratum.newest != NEVER));
        self.0.retain(|(stratum, _)| stratum.span.to < stratum.planned_to);
    }
}

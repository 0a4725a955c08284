//! One partition's strata, from when admission plans them until the merge stage has been told how they went.

use std::collections::VecDeque;

use super::batch::Batch;
use super::task::Times;
use crate::control::admission::Sample;
use crate::engine::partials::{Span, Stratum};
use crate::model::block::{Offset, TopicPartition};
use crate::model::ledger::{Entry, Fate};
use crate::model::time::{Millis, NEVER};

#[derive(Debug, Default)]
pub struct Sampling(VecDeque<Stratum>);

impl Sampling {
    pub fn plan(&mut self, partition: TopicPartition, Sample { offsets, read }: Sample) {
        self.0.push_back(Stratum {
            span: Span::new(partition, offsets.start..offsets.start),
            read: 0,
            planned_to: offsets.end,
            planned_read: read,
            oldest: Millis::MAX,
            newest: NEVER,
        });
    }

    /// Counts a range that has settled. If it has `times` and is a stratum's sample, returns where that begins.
    pub fn settle(&mut self, entry: &Entry, times: Option<Times>) -> Option<Offset> {
        let touches =
            |stratum: &&mut Stratum| stratum.span.from < entry.offsets.end && entry.offsets.start < stratum.planned_to;
        for stratum in self.0.iter_mut().filter(touches) {
            stratum.span.to = entry.offsets.end.min(stratum.planned_to);
            // A range that is read lies within one step, and so within one stratum.
            stratum.read += if entry.fate == Fate::Read { entry.width() as i64 } else { 0 };
            if let Some(times) = times {
                (stratum.oldest, stratum.newest) = (stratum.oldest.min(times.oldest), stratum.newest.max(times.newest));
                return Some(stratum.span.from);
            }
        }
        None
    }

    /// A stratum of which no record was read is no sample, and the merge stage never hears of it.
    pub fn seal(&mut self, batch: &mut Batch) {
        batch.strata.extend(self.0.iter().filter(|stratum| stratum.newest != NEVER));
        self.0.retain(|stratum| stratum.span.to < stratum.planned_to);
    }
}

//! One partition's queue between the fetcher and the workers: the records that wait, and the steps by which admission
//! has ordered them to be read or shed.

use std::collections::VecDeque;
use std::ops::Range;

use crate::control::admission::{Order, Position, Step};
use crate::engine::driver::Steer;
use crate::model::block::{Offset, Piece, Records, TopicPartition};
use crate::model::ledger::Fate;
use crate::model::time::Seconds;

/// The fetcher has most likely prefetched a gap shorter than this, and a seek would only throw that away.
const SEEK_WORTH: Offset = 1_000;

#[derive(Debug)]
pub struct Feed<R> {
    partition: TopicPartition,
    /// The first offset that is neither handed out nor shed.
    next: Offset,
    /// What to read and what to shed, from `next` on.
    steps: VecDeque<Step>,
    /// After the steps, read on in order up to here.
    then_up_to: Option<Offset>,
    runs: VecDeque<Records<R>>,
    bytes: usize,
    /// Every record before this that a step reads is in `runs` or handed out.
    fetched_to: Offset,
    fetching: bool,
    sought_at: Option<Seconds>,
}

impl<R: Piece> Feed<R> {
    pub fn new(partition: TopicPartition, next: Offset) -> Self {
        let (steps, runs) = Default::default();
        let then_up_to = Some(next);
        Self { partition, next, steps, then_up_to, runs, bytes: 0, fetched_to: next, fetching: false, sought_at: None }
    }

    pub fn next(&self) -> Offset {
        self.next
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Where the records that the fetcher has delivered end.
    pub fn known_to(&self) -> Offset {
        self.runs.back().and_then(Records::offsets).map_or(self.next, |offsets| offsets.end)
    }

    pub fn position(&self) -> Position {
        let planned_reads = self.reads().map(|read| read.end.abs_diff(read.start)).sum();
        Position { source: self.partition, next: self.next, planned_to: self.planned_to(), planned_reads }
    }

    pub fn steps(&self) -> usize {
        self.steps.len()
    }

    pub fn planned_to(&self) -> Offset {
        self.steps.back().map_or(self.next, |step| step.to)
    }

    fn reads(&self) -> impl Iterator<Item = Range<Offset>> {
        Step::ranges(&self.steps, self.next).filter_map(|(offsets, read)| read.then_some(offsets))
    }

    pub fn follow(&mut self, order: Order) {
        self.steps.extend(order.steps);
        self.then_up_to = order.then_up_to;
    }

    /// Sheds all that is left before `offset`, whatever was ordered for it.
    pub fn shed_to(&mut self, offset: Offset) {
        if offset > self.next {
            self.steps.retain(|step| step.to > offset);
            self.steps.push_front(Step { to: offset, read: false });
        }
    }

    /// Queues records for [`Self::take_records`]. If they are the first after a seek, returns how long that took.
    pub fn enqueue(&mut self, now: Seconds, mut records: Records<R>) -> Option<Seconds> {
        let offsets = records.offsets().filter(|_| self.fetching)?;
        records.take_before(self.fetched_to.max(self.next));
        self.fetched_to = self.fetched_to.max(offsets.end);
        if records.offsets().is_some() {
            self.bytes += records.bytes();
            self.runs.push_back(records);
        }
        self.sought_at.take().map(|sought_at| now - sought_at)
    }

    /// The fetcher has delivered all that the log holds before `end`.
    pub fn handle_caught_up(&mut self, end: Offset) {
        if self.fetching {
            self.fetched_to = self.fetched_to.max(end);
            self.sought_at = None;
        }
    }

    /// Whether a step is waiting for records that the fetcher has not delivered.
    pub fn awaits_planned(&self) -> bool {
        self.reads().any(|read| read.end > self.fetched_to)
    }

    /// Whether the fetcher is fetching, and has not delivered all before `end`.
    pub fn awaits(&self, end: Offset) -> bool {
        self.fetching && self.fetched_to < end
    }

    /// Where reading may go on to without another step.
    fn read_limit(&self) -> Option<Offset> {
        self.steps.front().map_or(self.then_up_to, |step| step.read.then_some(step.to))
    }

    fn first_waiting(&self) -> Option<Offset> {
        Some(self.runs.front()?.offsets()?.start)
    }

    /// Whether [`Self::take_records`] has something for a worker.
    pub fn has_records(&self) -> bool {
        self.first_waiting().zip(self.read_limit()).is_some_and(|(first, limit)| first < limit)
    }

    /// The next block, of at most `span` offsets from its first record. It ends with a piece if it can, because each
    /// worker that gets a part of one has to unpack it from its start.
    pub fn take_records(&mut self, span: Offset) -> Option<(Range<Offset>, Records<R>)> {
        let farthest = self.first_waiting()? + span;
        let limit = self.read_limit()?.min(self.runs[0].boundary(farthest).unwrap_or(farthest));
        let records = self.take_run_before(limit)?;
        let to = records.offsets()?.end;
        Some((self.advance(to), records))
    }

    /// The next range, if it is *bare*, which means that it needs no worker:
    /// it is shed, or holds only markers, aborted records and compaction gaps.
    pub fn take_bare(&mut self) -> Option<(Range<Offset>, Fate)> {
        if let Some(&Step { to, read: false }) = self.steps.front() {
            while self.take_run_before(to).is_some() {}
            return Some((self.advance(to), Fate::Shed));
        }
        let to = self.read_limit()?.min(self.fetched_to);
        (to > self.next && !self.has_records()).then(|| (self.advance(to), Fate::Read))
    }

    fn take_run_before(&mut self, limit: Offset) -> Option<Records<R>> {
        self.first_waiting().filter(|&first| first < limit)?;
        let records = self.runs[0].take_before(limit);
        self.runs.pop_front_if(|run| run.offsets().is_none());
        self.bytes -= records.bytes();
        Some(records)
    }

    fn advance(&mut self, to: Offset) -> Range<Offset> {
        self.steps.pop_front_if(|step| step.to == to);
        std::mem::replace(&mut self.next, to)..to
    }

    /// What the fetcher must do for the steps to get their records. `end` is where the log was last seen to end,
    /// and `share` is this partition's part of the memory for delayed records.
    pub fn steer(&mut self, now: Seconds, end: Offset, share: usize) -> Option<Steer> {
        let planned = self.reads().find(|read| read.end > self.fetched_to).map(|read| read.start);
        let Some(wanted) = planned.or(self.then_up_to.map(|_| self.planned_to())) else {
            // The next order will seek. Until then, all that the fetcher fetched would most likely be shed.
            return if end - self.fetched_to >= SEEK_WORTH { self.pause() } else { None };
        };
        let seek = if self.fetching { wanted - self.fetched_to >= SEEK_WORTH } else { self.bytes <= share / 2 };
        seek.then(|| {
            self.fetched_to = self.fetched_to.max(wanted);
            self.fetching = true;
            self.sought_at = planned.map(|_| now);
            Steer::Fetch(self.partition, self.fetched_to)
        })
    }

    /// The end of the read that is being fetched, if [`Self::steer`] is likely to seek or pause there.
    pub fn run_end(&self) -> Option<Offset> {
        let mut reads = self.reads().filter(|read| read.end > self.fetched_to);
        let end = reads.next()?.end;
        let wanted = reads.next().map(|read| read.start).or(self.then_up_to.map(|_| self.planned_to()));
        wanted.is_none_or(|wanted| wanted - end >= SEEK_WORTH).then_some(end)
    }

    /// Gives delayed records back to Kafka until those left fit `share`, and stops fetching more.
    pub fn trim(&mut self, share: usize) -> Option<Steer> {
        if self.bytes <= share {
            return None;
        }
        while self.bytes > share
            && let Some(mut run) = self.runs.pop_back()
            && let Some(offsets) = run.offsets()
        {
            // One piece stays however large it is, or it could never be read. Cutting one would free nothing.
            let only = self.runs.is_empty();
            let half = run.boundary(offsets.start.midpoint(offsets.end + 1)).unwrap_or(run.as_slice()[0].offsets().end);
            let kept = run.take_before(if only { half } else { offsets.start });
            self.bytes -= run.bytes();
            self.runs.extend(only.then_some(kept));
            let Some(dropped) = run.offsets() else { break };
            self.fetched_to = dropped.start;
        }
        self.pause()
    }

    pub fn pause(&mut self) -> Option<Steer> {
        std::mem::take(&mut self.fetching).then_some(Steer::Pause(self.partition))
    }
}

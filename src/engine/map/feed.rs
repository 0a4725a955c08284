//! One partition's queue between the fetcher and the workers: the records that wait, and the steps by which admission
//! has ordered them to be read or shed.

use std::collections::VecDeque;
use std::ops::Range;

use crate::control::admission::{Costs, Order, Position};
use crate::engine::driver::Steer;
use crate::model::block::{Offset, Piece, Records, TopicPartition};
use crate::model::ledger::{Entry, Fate, Settled};
use crate::model::time::Seconds;

/// The fetcher has most likely prefetched a gap shorter than this, and a seek would only throw that away.
const SEEK_WORTH: Offset = 1_000;

/// What a step does with its offsets.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Way {
    Read,
    /// They are shed, but scanned for `overload.keep` if that can be begun by this time.
    Scan {
        until: Seconds,
    },
    /// They are shed, and never fetched.
    Skip,
}

#[derive(Debug)]
pub struct Feed<R> {
    partition: TopicPartition,
    /// The first offset that is neither handed out nor shed.
    next: Offset,
    /// What to read and what to shed, from `next` on. Each has its end.
    steps: VecDeque<(Offset, Way)>,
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

    /// Its scans count as the reads that would take as long.
    pub fn position(&self, costs: &Costs) -> Position {
        let planned_reads = self.reads() + costs.as_reads(self.scans());
        Position { source: self.partition, next: self.next, planned_to: self.planned_to(), planned_reads }
    }

    pub fn steps(&self) -> usize {
        self.steps.len()
    }

    pub fn planned_to(&self) -> Offset {
        self.steps.back().map_or(self.next, |&(to, _)| to)
    }

    fn ranges(&self) -> impl Iterator<Item = (Range<Offset>, Way)> {
        self.steps.iter().scan(self.next, |at, &(to, way)| Some((std::mem::replace(at, to)..to, way)))
    }

    /// The ranges whose records are needed.
    fn wanted(&self) -> impl Iterator<Item = Range<Offset>> {
        self.ranges().filter_map(|(offsets, way)| (way != Way::Skip).then_some(offsets))
    }

    fn count(&self, is_it: impl Fn(Way) -> bool) -> u64 {
        self.ranges().filter(|&(_, way)| is_it(way)).map(|(offsets, _)| offsets.end.abs_diff(offsets.start)).sum()
    }

    /// How many offsets its steps are still to read.
    pub fn reads(&self) -> u64 {
        self.count(|way| way == Way::Read)
    }

    pub fn scans(&self) -> u64 {
        self.count(|way| matches!(way, Way::Scan { .. }))
    }

    pub fn is_scanning(&self) -> bool {
        matches!(self.steps.front(), Some((_, Way::Scan { .. })))
    }

    pub fn follow(&mut self, order: Order) {
        self.follow_with(order, |_| Way::Skip);
    }

    /// `shed` gives the way of a step that does not read, from its end.
    pub fn follow_with(&mut self, order: Order, shed: impl Fn(Offset) -> Way) {
        self.steps.extend(order.steps.iter().map(|step| (step.to, if step.read { Way::Read } else { shed(step.to) })));
        self.then_up_to = order.then_up_to;
    }

    /// From the first offset before `offset` that is not shed, up to that.
    pub fn unshed_before(&self, offset: Offset) -> Option<Range<Offset>> {
        let from =
            self.ranges().find(|&(_, way)| way == Way::Read).map_or(self.planned_to(), |(offsets, _)| offsets.start);
        (from < offset).then_some(from..offset)
    }

    /// Sheds all that is left before `offset`, in this way unless it is shed already.
    pub fn shed_to(&mut self, offset: Offset, way: Way) {
        if offset > self.next {
            let at = self.steps.partition_point(|&(to, _)| to < offset);
            match self.steps.get(at) {
                Some(&(to, _)) if to == offset => {}
                step => self.steps.insert(at, (offset, step.map_or(Way::Read, |&(_, way)| way))),
            }
            self.steps.range_mut(..=at).filter(|(_, old)| *old == Way::Read).for_each(|(_, old)| *old = way);
        }
    }

    /// Returns whether any scan had run out of time.
    pub fn give_up_scans(&mut self, now: Seconds) -> bool {
        let overdue = self.steps.iter_mut().filter(|(_, way)| matches!(*way, Way::Scan { until } if until < now));
        overdue.map(|(_, way)| *way = Way::Skip).count() > 0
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
        self.wanted().any(|read| read.end > self.fetched_to)
    }

    /// Whether the fetcher is fetching, and has not delivered all before `end`.
    pub fn awaits(&self, end: Offset) -> bool {
        self.fetching && self.fetched_to < end
    }

    /// Where reading may go on to without another step.
    fn read_limit(&self) -> Option<Offset> {
        self.steps.front().map_or(self.then_up_to, |&(to, way)| (way != Way::Skip).then_some(to))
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
    pub fn take_bare(&mut self) -> Option<Settled> {
        let way = self.steps.front().map_or(Way::Read, |&(_, way)| way);
        let to = match self.steps.front() {
            Some(&(to, Way::Skip)) => to,
            _ => Some(self.read_limit()?.min(self.fetched_to)).filter(|&to| to > self.next && !self.has_records())?,
        };
        while self.take_run_before(to).is_some() {}
        let entry =
            Entry::bare(self.partition, self.advance(to), if way == Way::Read { Fate::Read } else { Fate::Shed });
        Some(Settled { entry, is_scanned: matches!(way, Way::Scan { .. }) })
    }

    fn take_run_before(&mut self, limit: Offset) -> Option<Records<R>> {
        self.first_waiting().filter(|&first| first < limit)?;
        let records = self.runs[0].take_before(limit);
        self.runs.pop_front_if(|run| run.offsets().is_none());
        self.bytes -= records.bytes();
        Some(records)
    }

    fn advance(&mut self, to: Offset) -> Range<Offset> {
        self.steps.pop_front_if(|step| step.0 == to);
        std::mem::replace(&mut self.next, to)..to
    }

    /// What the fetcher must do for the steps to get their records. `end` is where the log was last seen to end,
    /// and `share` is this partition's part of the memory for delayed records.
    pub fn steer(&mut self, now: Seconds, end: Offset, share: usize) -> Option<Steer> {
        let planned = self.wanted().find(|read| read.end > self.fetched_to).map(|read| read.start);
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
        let mut reads = self.wanted().filter(|read| read.end > self.fetched_to);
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

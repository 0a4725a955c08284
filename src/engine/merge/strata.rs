//! The strata of a merge partition. A stratum is a part of one input partition's slice, of which one run was read.
//!
//! Its rows are in the panes, unweighted. For estimates each pane keeps a copy of them too, under the stratum's *label*.
//!
//! Strata last until their windows are final, since a debt may yet expire. Past a budget the older ones are joined,
//! which costs those windows their intervals and some of the estimate's accuracy.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use super::edges::{self, Located};
use crate::engine::partials::{self, Progress, Run, Span, Unread};
use crate::model::block::{Offset, TopicPartition, overlap};
use crate::model::time::{Millis, NEVER};
use crate::model::window_spec::WindowSpec;
use crate::state::estimate::Design;

/// A label has its input partition's place in the bits above these, and a number that rises in them.
const NUMBER_BITS: u32 = 40;

/// What a stratum counts for in the budget. It is more than its size: it cannot spill, and every estimate walks over it.
const STRATUM_BYTES: usize = 512;

#[derive(Clone, Debug)]
struct Stratum {
    /// After a join it also stands for the labels up to the next stratum's.
    label: i64,
    reported: partials::Stratum,
    /// `None` if it has been joined, or an earlier release made it.
    run: Option<Run>,
    /// Its offsets that have been backfilled.
    repaid: i64,
    /// The newest event time in this stratum and all before it. It never falls, so it allows a binary search.
    newest_so_far: Millis,
}

impl Stratum {
    fn located(&self, progress: Option<&Progress>) -> Located {
        let partials::Stratum { span, read, planned_to, planned_read, oldest, newest } = self.reported;
        // A stratum that is still being read is taken as planned. If its partition has moved past it instead, the
        // instance that planned it is gone, and only the settled part counts.
        let under_way = span.to < planned_to && progress.is_some_and(|progress| progress.to <= span.to);
        let (to, read) = if under_way { (planned_to, planned_read.max(read)) } else { (span.to, read) };
        let from = self.run.map_or((span.from + to - read) / 2, |run| run.from.min(to - read));
        // Debts are repaid in offset order.
        let before = (span.from + self.repaid).min(from)..from;
        let after = (span.from + read + self.repaid).clamp(from + read, to)..to;
        let continues = self.run.is_some_and(|run| run.continues);
        Located { run: from..from + read, missing: [before, after], times: [oldest, newest], continues }
    }

    fn join(&mut self, next: Stratum) {
        let (span, oldest) =
            (Span { to: next.reported.span.to, ..self.reported.span }, self.reported.oldest.min(next.reported.oldest));
        let (read, newest) = (self.reported.read + next.reported.read, self.reported.newest.max(next.reported.newest));
        let reported = partials::Stratum { span, read, planned_to: span.to, planned_read: read, oldest, newest };
        (self.reported, self.repaid, self.newest_so_far) = (reported, self.repaid + next.repaid, next.newest_so_far);
        self.run = None;
    }
}

/// Which stratum of a design each label stood for when that was made, whatever has been joined since.
#[derive(Debug, Default)]
pub struct Indexes(BTreeMap<i64, Option<usize>>);

impl Indexes {
    /// For so many strata whose labels are their indexes.
    pub fn same(strata: usize) -> Self {
        Self((0..strata).map(|index| (index as i64, Some(index))).collect())
    }

    pub fn get(&self, label: i64) -> Option<usize> {
        *self.0.range(..=label).next_back()?.1
    }
}

#[derive(Clone, Debug, Default)]
pub struct Strata {
    /// Each input partition's place in `inputs`.
    places: BTreeMap<TopicPartition, usize>,
    /// Each input partition's, in offset order.
    inputs: Vec<VecDeque<Stratum>>,
    /// How many there have been.
    numbered: i64,
    /// What they and their samples took after the last joining, or the least since.
    joined_bytes: usize,
}

impl Strata {
    fn place(&mut self, span: Span) -> usize {
        let place = *self.places.entry(span.topic_partition()).or_insert(self.inputs.len());
        self.inputs.resize_with(self.places.len(), VecDeque::new);
        place
    }

    fn upsert(&mut self, reported: partials::Stratum) -> &mut Stratum {
        let place = self.place(reported.span);
        let strata = &mut self.inputs[place];
        let at = strata.partition_point(|known| known.reported.span.from < reported.span.from);
        if at == strata.len() {
            self.numbered += 1;
            let newest_so_far = strata.back().map_or(NEVER, |last| last.newest_so_far);
            strata.push_back(Stratum {
                label: (place as i64) << NUMBER_BITS | self.numbered,
                reported,
                run: None,
                repaid: 0,
                newest_so_far,
            });
        }
        let known = &mut strata[at];
        (known.reported, known.newest_so_far) = (reported, known.newest_so_far.max(reported.newest));
        known
    }

    /// Adds a stratum, or takes note that it has grown. Returns its label.
    pub fn update(&mut self, reported: partials::Stratum) -> i64 {
        self.upsert(reported).label
    }

    /// As [`Self::update`], from a snapshot. Each must first come in the order of [`Self::labels`].
    pub fn restore(&mut self, reported: partials::Stratum, repaid: i64) -> i64 {
        let stratum = self.upsert(reported);
        stratum.repaid = repaid;
        stratum.label
    }

    /// Takes note of where a known stratum's sample lies.
    pub fn locate(&mut self, run: Run) {
        let place = self.place(run.stratum);
        let strata = &mut self.inputs[place];
        if let Ok(at) = strata.binary_search_by_key(&run.stratum.from, |known| known.reported.span.from) {
            strata[at].run = Some(run);
        }
    }

    pub fn run(&self, label: i64) -> Option<Run> {
        self.find(label)?.run
    }

    pub fn labels(&self) -> impl Iterator<Item = i64> {
        self.inputs.iter().flatten().map(|stratum| stratum.label)
    }

    fn find(&self, label: i64) -> Option<&Stratum> {
        let strata = &self.inputs[(label >> NUMBER_BITS) as usize];
        strata.get(strata.partition_point(|stratum| stratum.label <= label).checked_sub(1)?)
    }

    /// The stratum that a label stands for, and its offsets that are repaid.
    pub fn get(&self, label: i64) -> Option<(partials::Stratum, i64)> {
        self.find(label).map(|stratum| (stratum.reported, stratum.repaid))
    }

    /// The label of the stratum that this one's has been joined to, or else the same.
    pub fn relabel(&self, label: i64) -> i64 {
        self.find(label).map_or(label, |stratum| stratum.label)
    }

    fn overlapping(&mut self, span: Span) -> impl Iterator<Item = (&mut Stratum, Offset)> {
        let place = self.place(span);
        let strata = &mut self.inputs[place];
        let first = strata.partition_point(|stratum| stratum.reported.span.to <= span.from);
        let shared = move |stratum: &Stratum| overlap(&stratum.reported.span.offsets(), &span.offsets());
        let strata = strata.range_mut(first..).map(move |stratum| (shared(stratum), stratum));
        strata.take_while(|&(shared, _)| shared > 0).map(|(shared, stratum)| (stratum, shared))
    }

    /// How many offsets of a range no sample stands for, if so many were `scanned`. A sample that has left out what a scan
    /// would find does not stand for offsets whose scan was given up.
    pub fn unsampled(&mut self, unread: &Unread, scanned: i64) -> i64 {
        let (mut covered, mut unaided) = (0, 0);
        for (stratum, shared) in self.overlapping(unread.span) {
            covered += shared;
            unaided += if stratum.run.is_some_and(|run| run.is_scanned) { 0 } else { shared };
        }
        (unread.offsets - covered.min(unaided + scanned)).max(0)
    }

    pub fn repay(&mut self, span: Span) {
        self.overlapping(span).for_each(|(stratum, shared)| stratum.repaid += shared);
    }

    /// Adds the strata of a window to its design.
    pub fn describe(
        &self,
        windows: WindowSpec,
        window: &Range<Millis>,
        progress: &BTreeMap<TopicPartition, Progress>,
        design: &mut Design,
    ) -> Indexes {
        let mut indexes = BTreeMap::new();
        for (partition, &place) in &self.places {
            let strata = &self.inputs[place];
            let first = strata.partition_point(|stratum| stratum.newest_so_far < window.start);
            // The stratum that closed the window is the last that can have a record of it.
            let closing = strata.partition_point(|stratum| stratum.newest_so_far < window.end + windows.lateness);
            let beyond = strata.get(closing + 2).map_or((place as i64 + 1) << NUMBER_BITS, |stratum| stratum.label);
            let strata = strata.range(first.saturating_sub(1)..(closing + 2).min(strata.len()));
            let located = Vec::from_iter(strata.clone().map(|stratum| stratum.located(progress.get(partition))));
            let first_index = design.add_strata(&edges::cut(&located, window));
            indexes.extend(strata.map(|stratum| stratum.label).zip((first_index..).map(Some)).chain([(beyond, None)]));
        }
        Indexes(indexes)
    }

    /// Forgets the strata of the windows that end at or before `settled`, but for one neighbour.
    pub fn drop_final(&mut self, windows: WindowSpec, settled: Millis) {
        for strata in &mut self.inputs {
            let done = strata.partition_point(|stratum| windows.last_end(stratum.newest_so_far) <= settled);
            strata.drain(..done.saturating_sub(1));
        }
    }

    fn bytes(&self) -> usize {
        STRATUM_BYTES * self.inputs.iter().map(VecDeque::len).sum::<usize>()
    }

    /// Joins the older strata in pairs, within a pane, if they and their samples have outgrown `budget`. Returns whether
    /// it has.
    pub fn fit(&mut self, windows: WindowSpec, sample_bytes: usize, budget: usize) -> bool {
        let bytes = self.bytes() + sample_bytes;
        self.joined_bytes = self.joined_bytes.min(bytes);
        if bytes <= budget.max(self.joined_bytes + self.joined_bytes / 4) {
            return false;
        }
        let joins = |a: &Stratum, b: &Stratum| {
            a.reported.span.to == b.reported.span.from
                && windows.pane(a.reported.oldest) == windows.pane(b.reported.newest)
        };
        for strata in &mut self.inputs {
            let newer = strata.split_off(strata.len() * 7 / 8);
            let mut older = std::mem::take(strata).into_iter().peekable();
            while let Some(mut stratum) = older.next() {
                if let Some(next) = older.next_if(|next| joins(&stratum, next)) {
                    stratum.join(next);
                }
                strata.push_back(stratum);
            }
            strata.extend(newer);
        }
        self.joined_bytes = self.bytes() + sample_bytes;
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::window::Windows;

    const WINDOWS: Windows = Windows { size: 100_000, every: 100_000, lateness: 0 };

    fn span(offsets: Range<Offset>) -> Span {
        Span::new(TopicPartition { topic: 0, partition: 0 }, offsets)
    }

    /// Slices of 100 offsets, each with 10 read. It returns their labels too.
    fn sampled(slices: i64, budget: usize) -> (Strata, Vec<i64>) {
        let (mut strata, mut labels) = (Strata::default(), Vec::new());
        for at in 0..slices {
            let span = span(at * 100..at * 100 + 100);
            let (planned_to, planned_read) = (span.to, 10);
            labels.push(strata.update(partials::Stratum {
                span,
                read: 10,
                planned_to,
                planned_read,
                oldest: at,
                newest: at,
            }));
            strata.fit(WINDOWS.into(), 0, budget);
        }
        (strata, labels)
    }

    /// Of a key that has 5 records in each sample.
    fn unseen(strata: &Strata, labels: &[i64]) -> u64 {
        let (mut design, mut counts) = (Design::new(u64::MAX, 0), BTreeMap::new());
        let indexes = strata.describe(WINDOWS.into(), &(0..100_000), &BTreeMap::new(), &mut design);
        labels.iter().for_each(|&label| *counts.entry(indexes.get(label).unwrap()).or_default() += 5);
        design.estimate(0, &Vec::from_iter(counts)).count
    }

    #[test]
    fn what_is_repaid_is_no_longer_estimated() {
        let (mut strata, labels) = sampled(10, usize::MAX);
        assert_eq!(unseen(&strata, &labels), 450);
        [10..100, 110..150].into_iter().for_each(|offsets| strata.repay(span(offsets)));
        assert_eq!(unseen(&strata, &labels), 450 - 45 - 20);
    }

    #[test]
    fn a_long_window_of_overload_stays_within_the_budget_and_keeps_its_estimate() {
        let (strata, labels) = sampled(20_000, 50_000);
        assert!(strata.bytes() <= 50_000, "{}", strata.bytes());
        assert_eq!(unseen(&strata, &labels), 900_000);
    }
}

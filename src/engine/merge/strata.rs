//! The samples of a merge partition, by stratum: one slice of one input partition, of which a part was read.
//!
//! Their rows are in the panes too, unweighted; these copies are only for estimates.
//!
//! They last until their windows are final, since a debt may yet expire. Past a budget the older ones are joined,
//! which costs those windows their intervals and some of the estimate's accuracy.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use crate::engine::partials::{self, Progress, Span};
use crate::model::block::{Offset, TopicPartition, overlap};
use crate::model::time::{Millis, NEVER};
use crate::model::window::Windows;
use crate::state::estimate::{Design, Slice};
use crate::state::{Rows, State, Table, key};

#[derive(Debug)]
struct Stratum {
    reported: partials::Stratum,
    /// Its offsets that have been backfilled.
    repaid: i64,
    /// The newest event time in this stratum and all before it. It never falls, so it allows a binary search.
    newest_so_far: Millis,
    rows: Rows,
    /// The overflow group of each pane.
    overflow: BTreeMap<Millis, State>,
}

impl Stratum {
    fn bytes(&self) -> usize {
        size_of::<Self>() + self.rows.bytes() + self.overflow.values().map(State::heap_bytes).sum::<usize>()
    }

    fn states(&self) -> impl Iterator<Item = (Millis, &[u8], &State)> {
        self.rows.iter().chain(self.overflow.iter().map(|(&pane, state)| (pane, key::OVERFLOW, state)))
    }

    fn slice(&self, progress: Option<&Progress>, inside: bool) -> Slice {
        let partials::Stratum { span, read, planned_to, planned_read, .. } = self.reported;
        // A stratum that is still being read is taken as planned. If its partition has moved past it instead, the
        // instance that planned it is gone, and only the settled part counts.
        let under_way = span.to < planned_to && progress.is_some_and(|progress| progress.to <= span.to);
        let (to, read) = if under_way { (planned_to, planned_read.max(read)) } else { (span.to, read) };
        Slice { read: read as f64, missing: (to - span.from - read - self.repaid).max(0) as f64, inside }
    }

    fn join(&mut self, mut next: Stratum) {
        let mut table = Table::default();
        [&mut self.rows, &mut next.rows].into_iter().for_each(|rows| table.absorb(rows));
        let (span, oldest) =
            (Span { to: next.reported.span.to, ..self.reported.span }, self.reported.oldest.min(next.reported.oldest));
        let (read, newest) = (self.reported.read + next.reported.read, self.reported.newest.max(next.reported.newest));
        let reported = partials::Stratum { span, read, planned_to: span.to, planned_read: read, oldest, newest };
        (self.reported, self.repaid, self.newest_so_far, self.rows) =
            (reported, self.repaid + next.repaid, next.newest_so_far, table.into_rows());
        next.overflow.into_iter().for_each(|(pane, state)| self.overflow.entry(pane).or_default().absorb(state));
    }
}

/// What one stratum's sample has of a key in a pane. The stratum is an index into the design.
pub type Sampled<'a> = (&'a [u8], usize, &'a State);

#[derive(Debug, Default)]
pub struct Strata {
    /// Each input partition's, in offset order.
    inputs: BTreeMap<TopicPartition, VecDeque<Stratum>>,
    bytes: usize,
    /// What was left after the last joining.
    joined_bytes: usize,
}

impl Strata {
    pub fn update(&mut self, reported: partials::Stratum) {
        let strata = self.inputs.entry(reported.span.topic_partition()).or_default();
        let newest_so_far = strata.back().map_or(NEVER, |last| last.newest_so_far).max(reported.newest);
        match strata.iter_mut().rev().take_while(|known| known.reported.span.from >= reported.span.from).last() {
            Some(known) => (known.reported, known.newest_so_far) = (reported, known.newest_so_far.max(reported.newest)),
            None => {
                let (rows, overflow) = Default::default();
                self.bytes +=
                    strata.push_back_mut(Stratum { reported, repaid: 0, newest_so_far, rows, overflow }).bytes();
            }
        }
    }

    /// Each stratum, with its offsets that are repaid, and its rows.
    pub fn iter(
        &self,
    ) -> impl Iterator<Item = (partials::Stratum, i64, impl Iterator<Item = (Millis, &[u8], &State)>)> {
        self.inputs.values().flatten().map(|stratum| (stratum.reported, stratum.repaid, stratum.states()))
    }

    /// Restores a stratum from a snapshot. They must come in the order of [`Self::iter`].
    pub fn restore(&mut self, reported: partials::Stratum, repaid: i64) {
        self.update(reported);
        self.inputs
            .get_mut(&reported.span.topic_partition())
            .and_then(VecDeque::back_mut)
            .expect("it was added")
            .repaid = repaid;
    }

    pub fn add(&mut self, span: Span, pane: Millis, key: &[u8], state: State) {
        let strata = self.inputs.entry(span.topic_partition()).or_default();
        let Some(stratum) = strata.iter_mut().rfind(|stratum| stratum.reported.span.from <= span.from) else { return };
        self.bytes -= stratum.bytes();
        // Overflow rows are merged and not listed: one comes for each key in the overflow, and those have no bound.
        if key == key::OVERFLOW {
            stratum.overflow.entry(pane).or_default().absorb(state);
        } else {
            stratum.rows.push(pane, key, state);
        }
        self.bytes += stratum.bytes();
    }

    fn overlapping(&mut self, span: Span) -> impl Iterator<Item = (&mut Stratum, Offset)> {
        let strata = self.inputs.entry(span.topic_partition()).or_default();
        let first = strata.partition_point(|stratum| stratum.reported.span.to <= span.from);
        let shared = move |stratum: &Stratum| overlap(&stratum.reported.span.offsets(), &span.offsets());
        let strata = strata.range_mut(first..).map(move |stratum| (shared(stratum), stratum));
        strata.take_while(|&(shared, _)| shared > 0).map(|(shared, stratum)| (stratum, shared))
    }

    /// How many offsets of a span lie in a stratum.
    pub fn covered(&mut self, span: Span) -> i64 {
        self.overlapping(span).map(|(_, shared)| shared).sum()
    }

    pub fn repay(&mut self, span: Span) {
        self.overlapping(span).for_each(|(stratum, shared)| stratum.repaid += shared);
    }

    /// Adds the strata of a window to its design, and returns their samples.
    pub fn describe(
        &self,
        windows: Windows,
        window: &Range<Millis>,
        progress: &BTreeMap<TopicPartition, Progress>,
        design: &mut Design,
    ) -> Vec<Sampled<'_>> {
        let mut samples = Vec::new();
        for (partition, strata) in &self.inputs {
            let first = strata.partition_point(|stratum| stratum.newest_so_far < window.start);
            // The stratum that closed the window is the last that can have a record of it.
            let closing = strata.partition_point(|stratum| stratum.newest_so_far < window.end + windows.lateness);
            let strata = strata.range(first.saturating_sub(1)..(closing + 2).min(strata.len()));
            let inside =
                |stratum: &Stratum| stratum.reported.newest >= window.start && stratum.reported.oldest < window.end;
            let slice = |stratum: &Stratum| stratum.slice(progress.get(partition), inside(stratum));
            let first_index = design.add_partition(&strata.clone().map(slice).collect::<Vec<_>>());
            for (index, stratum) in (first_index..).zip(strata) {
                let rows = stratum.states().filter(|(pane, ..)| window.contains(pane));
                samples.extend(rows.map(|(_, key, state)| (key, index, state)));
            }
        }
        samples
    }

    /// Forgets the strata of the windows that end at or before `settled`, but for one neighbour.
    pub fn drop_final(&mut self, windows: Windows, settled: Millis) {
        for strata in self.inputs.values_mut() {
            let done = strata.partition_point(|stratum| windows.last_end(stratum.newest_so_far) <= settled);
            self.bytes -= strata.drain(..done.saturating_sub(1)).map(|stratum| stratum.bytes()).sum::<usize>();
        }
    }

    /// Joins the older strata in pairs, within a pane, if they have outgrown `budget`.
    pub fn fit(&mut self, windows: Windows, budget: usize) {
        self.joined_bytes = self.joined_bytes.min(self.bytes);
        if self.bytes <= budget.max(self.joined_bytes + self.joined_bytes / 4) {
            return;
        }
        let joins = |a: &Stratum, b: &Stratum| {
            a.reported.span.to == b.reported.span.from
                && windows.pane(a.reported.oldest) == windows.pane(b.reported.newest)
        };
        for strata in self.inputs.values_mut() {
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
        self.bytes = self.inputs.values().flatten().map(Stratum::bytes).sum();
        self.joined_bytes = self.bytes;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::Values;

    const WINDOWS: Windows = Windows { size: 100_000, every: 100_000, lateness: 0 };

    fn span(offsets: Range<Offset>) -> Span {
        Span::new(TopicPartition { topic: 0, partition: 0 }, offsets)
    }

    /// Slices of 100 offsets, each with 10 read, and 5 of those of one key.
    fn sampled(slices: i64, budget: usize) -> Strata {
        let mut strata = Strata::default();
        for at in 0..slices {
            let span = span(at * 100..at * 100 + 100);
            let (planned_to, planned_read) = (span.to, 10);
            strata.update(partials::Stratum { span, read: 10, planned_to, planned_read, oldest: at, newest: at });
            strata.add(span, 0, b"k", Values::default().decode(5, &[]).unwrap());
            strata.fit(WINDOWS, budget);
        }
        strata
    }

    fn unseen(strata: &Strata) -> u64 {
        let mut design = Design::new(u64::MAX, 0);
        let samples = strata.describe(WINDOWS, &(0..100_000), &BTreeMap::new(), &mut design);
        design.estimate(0, &samples.iter().map(|&(_, index, state)| (index, state.seen)).collect::<Vec<_>>()).count
    }

    #[test]
    fn what_is_repaid_is_no_longer_estimated() {
        let mut strata = sampled(10, usize::MAX);
        assert_eq!(unseen(&strata), 450);
        [10..100, 110..150].into_iter().for_each(|offsets| strata.repay(span(offsets)));
        assert_eq!(unseen(&strata), 450 - 45 - 20);
    }

    #[test]
    fn a_long_window_of_overload_stays_within_the_budget_and_keeps_its_estimate() {
        let strata = sampled(20_000, 50_000);
        assert!(strata.bytes <= 50_000, "{}", strata.bytes);
        assert_eq!(unseen(&strata), 900_000);
    }
}

//! Unread ranges: input offsets that were shed or lost, and the windows that their records could belong to.
//!
//! A range is either *owed*, so that backfill may still read it, or *gone* for good. Together they make a row's
//! `unread`. Nobody knows the event times of records that were not read, so a range counts in full in every window
//! between the watermark before it and the record after it.

use std::collections::{BTreeMap, VecDeque};

use crate::engine::checkpoint::MergeCheckpoint;
use crate::engine::partials::{Progress, Span, Unread, UnreadRange};
use crate::model::block::{Offset, TopicPartition};
use crate::model::time::{Millis, NEVER};
use crate::model::window_spec::WindowSpec;

/// Debts are joined once there are this many more.
const JOIN_AFTER: usize = 1_024;

/// A number of unread offsets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Missing {
    pub offsets: i64,
    /// How many of them lie outside every sampled stratum, so that nothing can be estimated for them.
    pub unsampled: i64,
    /// How many were scanned for `overload.keep`.
    pub scanned: i64,
}

impl Missing {
    pub fn unscanned(self) -> u64 {
        self.offsets.abs_diff(self.scanned)
    }
}

impl std::ops::Neg for Missing {
    type Output = Self;

    fn neg(self) -> Self {
        Self { offsets: -self.offsets, unsampled: -self.unsampled, scanned: -self.scanned }
    }
}

impl std::ops::Add for Missing {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            offsets: self.offsets + other.offsets,
            unsampled: self.unsampled + other.unsampled,
            scanned: self.scanned + other.scanned,
        }
    }
}

/// Consecutive windows, by the ends of the first and the last. They sort by the last, so that a search can skip all
/// runs that end before some window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct WindowRun {
    last: Millis,
    first: Millis,
}

impl WindowRun {
    /// The windows that a range counts in. A debt also holds those that its groups could get a row in by `fill`.
    fn of(windows: WindowSpec, unread: &Unread) -> Self {
        let last = if unread.owed { windows.reach(unread.before - 1) } else { windows.last_end(unread.before - 1) };
        Self { last, first: windows.first_end(unread.after.saturating_sub(windows.timing.correct_for)) }
    }

    fn is_final(self, checkpoint: &MergeCheckpoint) -> bool {
        checkpoint.is_final(self.first - 1, self.last)
    }
}

/// What is missing from one run of windows.
#[derive(Debug)]
struct Total {
    missing: Missing,
    /// The first range that was part of it, and the offset of the message that reported that.
    first: Unread,
    reported_at: Offset,
}

#[derive(Debug, Default)]
struct Totals(BTreeMap<WindowRun, Total>);

/// Tells quickly how many offsets are unread in any of several windows.
#[derive(Debug)]
pub struct Sums {
    /// By the end of their first window and of their last, the offsets of all ranges up to there.
    by_first: Vec<(Millis, Missing)>,
    by_last: Vec<(Millis, Missing)>,
}

impl Sums {
    /// In the windows that end at these two times, and those between.
    pub fn between(&self, first: Millis, last: Millis) -> Missing {
        let before = |sums: &[(Millis, Missing)], end| {
            sums[..sums.partition_point(|it| it.0 < end)].last().map_or(Missing::default(), |it| it.1)
        };
        before(&self.by_first, last + 1) + -before(&self.by_last, first)
    }
}

impl Totals {
    /// `missing` is negative to take a range off again.
    fn add(&mut self, windows: WindowSpec, reported_at: Offset, unread: &Unread, missing: Missing) {
        let run = WindowRun::of(windows, unread);
        let empty = Total { missing: Missing::default(), first: *unread, reported_at };
        let total = &mut self.0.entry(run).or_insert(empty).missing;
        *total = *total + missing;
        if total.offsets == 0 {
            self.0.remove(&run);
        }
    }

    /// The runs that include the window ending at `end`, or any later window.
    fn not_before(&self, end: Millis) -> impl Iterator<Item = (WindowRun, Missing)> {
        self.0.range(WindowRun { last: end, first: NEVER }..).map(|(&run, total)| (run, total.missing))
    }

    fn of(&self, end: Millis) -> Missing {
        self.not_before(end).filter(|(run, _)| run.first <= end).fold(Missing::default(), |sum, (_, it)| sum + it)
    }

    fn same_until(&self, windows: WindowSpec, end: Millis) -> Millis {
        let before_change =
            |(run, _): (WindowRun, _)| if run.first > end { windows.pane(run.first - 1) } else { run.last };
        self.not_before(end).map(before_change).min().unwrap_or(Millis::MAX)
    }
}

/// What is left of one debt, or of several that were joined.
#[derive(Debug)]
struct Owed {
    /// The offset of the message that reported it.
    reported_at: Offset,
    unread: Unread,
    unsampled: i64,
    is_scanned: bool,
}

impl Owed {
    fn missing(&self) -> Missing {
        let offsets = self.unread.offsets;
        Missing { offsets, unsampled: self.unsampled, scanned: if self.is_scanned { offsets } else { 0 } }
    }
}

#[derive(Debug)]
pub struct UnreadRanges {
    windows: WindowSpec,
    gone: Totals,
    /// The sums of `debts`.
    owed: Totals,
    /// Each input partition's, in offset order, which is the order in which they are repaid.
    debts: BTreeMap<TopicPartition, VecDeque<Owed>>,
    /// The debts added since the last joining.
    added: usize,
}

impl UnreadRanges {
    pub fn new(windows: WindowSpec) -> Self {
        Self { windows, gone: Totals::default(), owed: Totals::default(), debts: BTreeMap::new(), added: 0 }
    }

    /// Adds a range from the message at `reported_at`. Of its offsets, so many were `scanned`.
    pub fn add(&mut self, reported_at: Offset, UnreadRange { unread, unsampled }: UnreadRange, scanned: i64) {
        let totals = if unread.owed { &mut self.owed } else { &mut self.gone };
        totals.add(self.windows, reported_at, &unread, Missing { offsets: unread.offsets, unsampled, scanned });
        if unread.owed {
            let debts = self.debts.entry(unread.span.topic_partition()).or_default();
            debts.push_back(Owed { reported_at, unread, unsampled, is_scanned: scanned > 0 });
            self.added += 1;
        }
    }

    /// Removes the debts that an input partition no longer owes. They were repaid or have expired, and the map stage
    /// reports those that expire again, as gone.
    pub fn handle_progress(&mut self, progress: &Progress) {
        let Some(debts) = self.debts.get_mut(&progress.topic_partition()) else { return };
        let owed_from = progress.owing.map_or(Offset::MAX, |owing| owing.from);
        while let Some(debt) = debts.pop_front_if(|debt| debt.unread.span.from < owed_from) {
            let Owed { reported_at, mut unread, unsampled, .. } = debt;
            self.owed.add(self.windows, reported_at, &unread, -debt.missing());
            // Put back the rest of a debt that is cleared only in part. It cannot belong to windows that backfill has
            // passed.
            if unread.span.to > owed_from {
                let (left, width) = (unread.span.to - owed_from, unread.span.to - unread.span.from);
                // Debts that were joined are not the whole of their span.
                (unread.span.from, unread.offsets) =
                    (owed_from, left - (width - unread.offsets).saturating_mul(left) / width);
                unread.after = unread.after.max(progress.settled_watermark());
                let rest = Owed { unread, unsampled: unsampled.min(unread.offsets), ..debt };
                self.owed.add(self.windows, reported_at, &unread, rest.missing());
                debts.push_front(rest);
            }
        }
    }

    /// All ranges, for a snapshot. Giving them to [`Self::add`] in this order rebuilds the same state.
    pub fn iter(&self) -> impl Iterator<Item = (UnreadRange, i64)> {
        let gone = self.gone.0.values().map(|it| (Unread { span: Span::default(), ..it.first }, it.missing));
        let all = gone.chain(self.debts.values().flatten().map(|it| (it.unread, it.missing())));
        all.map(|(unread, Missing { offsets, unsampled, scanned })| {
            (UnreadRange { unread: Unread { offsets, ..unread }, unsampled }, scanned)
        })
    }

    /// What the window that ends at `end` will never get.
    pub fn gone(&self, end: Millis) -> Missing {
        self.gone.of(end)
    }

    /// What the window that ends at `end` may still get from backfill.
    pub fn owed(&self, end: Millis) -> Missing {
        self.owed.of(end)
    }

    /// Of all that is gone, and of the debts if `has_debts` is set.
    pub fn sums(&self, has_debts: bool) -> Sums {
        let sums = |end_of: fn(WindowRun) -> Millis| {
            let runs = self.gone.not_before(NEVER).chain(self.owed.not_before(NEVER).filter(|_| has_debts));
            let mut sums = Vec::from_iter(runs.map(|(run, missing)| (end_of(run), missing)));
            sums.sort_unstable_by_key(|&(end, _)| end);
            (1..sums.len()).for_each(|at| sums[at].1 = sums[at].1 + sums[at - 1].1);
            sums
        };
        Sums { by_first: sums(|run| run.first), by_last: sums(|run| run.last) }
    }

    /// Whether anything is owed to a window that ends at or before `time`.
    pub fn is_owed_before(&self, time: Millis) -> bool {
        self.owed.not_before(NEVER).any(|(run, _)| run.first <= time)
    }

    /// The end of the last window, from the one ending at `end` on, that is missing the same ranges as that one. Debts
    /// are ignored if backfill has `settled` the window.
    pub fn same_until(&self, end: Millis, settled: bool) -> Millis {
        let owed = if settled { Millis::MAX } else { self.owed.same_until(self.windows, end) };
        self.gone.same_until(self.windows, end).min(owed)
    }

    /// The offset of the first message with a range that still matters to a window that is not final.
    pub fn first_offset(&self, checkpoint: &MergeCheckpoint) -> Option<Offset> {
        let gone = self.gone.0.iter().filter(|(run, _)| !run.is_final(checkpoint));
        let owed = self.debts.values().filter_map(|debts| Some(debts.front()?.reported_at));
        gone.map(|(_, total)| total.reported_at).chain(owed).min()
    }

    /// `closed_to` is the end of the last window that has closed.
    pub fn drop_final(&mut self, checkpoint: &MergeCheckpoint, closed_to: Millis) {
        self.gone.0.retain(|run, _| !run.is_final(checkpoint));
        if self.added >= JOIN_AFTER {
            self.added = 0;
            self.join_debts(closed_to);
        }
    }

    /// Endless overload makes a debt in every slice, so neighbours that count in the same closed windows become one. That
    /// changes no row, because those windows get no more until they are owed nothing.
    fn join_debts(&mut self, closed_to: Millis) {
        let run = |debt: &Owed| Some(WindowRun::of(self.windows, &debt.unread)).filter(|run| run.last <= closed_to);
        for debts in self.debts.values_mut() {
            let mut all = Vec::from(std::mem::take(debts));
            all.dedup_by(|next, kept| {
                let joins = run(kept).is_some() && run(kept) == run(next) && kept.is_scanned == next.is_scanned;
                if joins {
                    (kept.unread.span.to, kept.unsampled) = (next.unread.span.to, kept.unsampled + next.unsampled);
                    kept.unread.offsets += next.unread.offsets;
                }
                joins
            });
            *debts = all.into();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::debt::Owing;
    use crate::model::window::Windows;

    const WINDOWS: Windows = Windows { size: 10, every: 10, lateness: 0 };

    /// Offsets 100 to 200 are owed to the windows ending at 20, 30 and 40, and 7 are gone from that ending at 30.
    fn ranges() -> UnreadRanges {
        let (mut ranges, span) = (UnreadRanges::new(WINDOWS.into()), Span { from: 100, to: 200, ..Span::default() });
        let owed = Unread { offsets: 100, after: 15, before: 40, span, owed: true };
        let gone = Unread { offsets: 7, after: 20, before: 30, span: Span::default(), owed: false };
        ranges.add(1, UnreadRange { unread: owed, unsampled: 0 }, 100);
        ranges.add(2, UnreadRange { unread: gone, unsampled: 7 }, 2);
        ranges
    }

    fn owed_and_gone(ranges: &UnreadRanges) -> [(i64, i64); 5] {
        [10, 20, 30, 40, 50].map(|end| (ranges.owed(end).offsets, ranges.gone(end).offsets))
    }

    #[test]
    fn a_range_counts_in_every_window_that_it_could_belong_to_and_survives_a_snapshot() {
        let mut restored = UnreadRanges::new(WINDOWS.into());
        ranges().iter().for_each(|(range, scanned)| restored.add(0, range, scanned));
        assert_eq!((restored.owed(30) + restored.gone(30)).unscanned(), 5);
        assert_eq!([&ranges(), &restored].map(owed_and_gone), [[(0, 0), (100, 0), (100, 7), (100, 0), (0, 0)]; 2]);
    }

    #[test]
    fn a_range_counts_once_in_several_windows_together() {
        let between = |has_debts| {
            [(10, 10), (10, 20), (20, 50), (40, 50), (50, 60)]
                .map(|(a, b)| ranges().sums(has_debts).between(a, b).offsets)
        };
        assert_eq!([between(true), between(false)], [[0, 100, 107, 100, 0], [0, 0, 7, 0, 0]]);
    }

    #[test]
    fn the_debts_of_closed_windows_are_joined_and_still_add_up() {
        let mut ranges = UnreadRanges::new(WINDOWS.into());
        for at in 0..2_000 {
            let (span, after) = (Span { from: 10 * at, to: 10 * at + 6, ..Span::default() }, at / 100);
            let unread = Unread { offsets: 6, after, before: after + 1, span, owed: true };
            ranges.add(at, UnreadRange { unread, unsampled: 0 }, 0);
        }
        ranges.drop_final(&MergeCheckpoint { frontier: 10, held: vec![(0, 10)], ..MergeCheckpoint::default() }, 10);
        assert_eq!((ranges.iter().count(), ranges.owed(10).offsets, ranges.owed(20).offsets), (1_001, 6_000, 6_000));
        let owed_from = |ranges: &mut UnreadRanges, from| {
            let owing = Some(Owing { from, offsets: 0, promise: 0 });
            ranges.handle_progress(&Progress { topic: 0, partition: 0, from: 0, to: 0, promise: 0, owing });
            [10, 20].map(|end| ranges.owed(end).offsets)
        };
        assert_eq!([4_998, 10_003].map(|from| owed_from(&mut ranges, from)), [[3_000, 6_000], [0, 5_997]]);
    }

    #[test]
    fn a_debt_that_is_partly_repaid_leaves_the_windows_that_backfill_has_passed() {
        let mut ranges = ranges();
        let owing = Some(Owing { from: 160, offsets: 40, promise: 25 });
        let progress = Progress { topic: 0, partition: 0, from: 200, to: 200, promise: 45, owing };
        ranges.handle_progress(&progress);
        assert_eq!(owed_and_gone(&ranges), [(0, 0), (0, 0), (40, 7), (40, 0), (0, 0)]);
        ranges.handle_progress(&Progress { owing: None, ..progress });
        assert_eq!(owed_and_gone(&ranges), [(0, 0), (0, 0), (0, 7), (0, 0), (0, 0)]);
        assert_eq!(ranges.first_offset(&MergeCheckpoint::default()), Some(2));
    }
}

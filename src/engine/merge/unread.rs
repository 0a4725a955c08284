//! What the windows of a merge partition may lack: offsets that are gone for good, and offsets that are owed.

use std::collections::{BTreeMap, VecDeque};

use crate::engine::checkpoint::MergeCheckpoint;
use crate::engine::partials::{self, Progress, Span, Unread};
use crate::model::block::{Offset, TopicPartition};
use crate::model::time::{Millis, NEVER};
use crate::model::window::Windows;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Missing {
    pub offsets: i64,
    /// Those for which no sample stands.
    pub unsampled: i64,
}

impl std::ops::Add for Missing {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { offsets: self.offsets + other.offsets, unsampled: self.unsampled + other.unsampled }
    }
}

/// By the ends of the last and the first window that they are missing from, with the first message to add to each.
#[derive(Debug, Default)]
struct Ranges(BTreeMap<(Millis, Millis), (Offset, Missing)>);

impl Ranges {
    fn add(&mut self, windows: Windows, partials: Offset, unread: &Unread, missing: Missing) {
        let ends = (windows.last_end(unread.before - 1), windows.first_end(unread.after));
        let sum = &mut self.0.entry(ends).or_insert((partials, Missing::default())).1;
        *sum = *sum + missing;
        if sum.offsets == 0 {
            self.0.remove(&ends);
        }
    }

    /// The first and last window of each range that reaches the window ending at `end`, or a later one.
    fn reaching(&self, end: Millis) -> impl Iterator<Item = (Millis, Millis, Missing)> {
        self.0.range((end, NEVER)..).map(|(&(last, first), &(_, missing))| (first, last, missing))
    }

    fn of(&self, end: Millis) -> Missing {
        self.reaching(end)
            .filter(|&(first, ..)| first <= end)
            .fold(Missing::default(), |sum, (.., missing)| sum + missing)
    }

    fn alike_until(&self, windows: Windows, end: Millis) -> Millis {
        let change = |(first, last, _)| if first > end { first - windows.every } else { last };
        self.reaching(end).map(change).min().unwrap_or(Millis::MAX)
    }
}

#[derive(Debug)]
struct Owed {
    partials: Offset,
    unread: Unread,
    unsampled: i64,
}

#[derive(Debug, Default)]
pub struct UnreadRanges {
    gone: Ranges,
    /// The sum of `debts`.
    owed: Ranges,
    debts: BTreeMap<TopicPartition, VecDeque<Owed>>,
}

impl UnreadRanges {
    pub fn add(&mut self, windows: Windows, partials: Offset, unread: Unread, unsampled: i64) {
        let ranges = if unread.owed { &mut self.owed } else { &mut self.gone };
        ranges.add(windows, partials, &unread, Missing { offsets: unread.offsets, unsampled });
        if unread.owed {
            self.debts.entry(unread.span.topic_partition()).or_default().push_back(Owed {
                partials,
                unread,
                unsampled,
            });
        }
    }

    /// Takes off what an input partition no longer owes. If that has expired, it has come again as gone.
    pub fn handle_progress(&mut self, windows: Windows, progress: &Progress) {
        let Some(debts) = self.debts.get_mut(&progress.topic_partition()) else { return };
        let from = progress.owing.map_or(Offset::MAX, |owing| owing.from);
        while let Some(Owed { partials, mut unread, unsampled }) =
            debts.pop_front_if(|debt| debt.unread.span.from < from)
        {
            self.owed.add(windows, partials, &unread, Missing { offsets: -unread.offsets, unsampled: -unsampled });
            if unread.span.to > from {
                (unread.span.from, unread.offsets) = (from, unread.span.to - from);
                unread.after = unread.after.max(progress.settled_watermark());
                let unsampled = unsampled.min(unread.offsets);
                self.owed.add(windows, partials, &unread, Missing { offsets: unread.offsets, unsampled });
                debts.push_front(Owed { partials, unread, unsampled });
            }
        }
    }

    /// What would make these lacks anew, if added in this order.
    pub fn iter(&self, windows: Windows) -> impl Iterator<Item = partials::UnreadRange> {
        let gone = self.gone.0.iter().map(move |(&(last, first), &(_, Missing { offsets, unsampled }))| {
            let (after, before) = (first - windows.every, last - windows.size + 1);
            partials::UnreadRange {
                unread: Unread { offsets, after, before, span: Span::default(), owed: false },
                unsampled,
            }
        });
        gone.chain(
            self.debts
                .values()
                .flatten()
                .map(|it| partials::UnreadRange { unread: it.unread, unsampled: it.unsampled }),
        )
    }

    pub fn gone(&self, end: Millis) -> Missing {
        self.gone.of(end)
    }

    pub fn owed(&self, end: Millis) -> Missing {
        self.owed.of(end)
    }

    pub fn is_owed_before(&self, time: Millis) -> bool {
        self.owed.reaching(NEVER).any(|(first, ..)| first <= time)
    }

    /// The end of the last window that lacks the same as the one ending at `end`. Debts count if it is not `settled`.
    pub fn alike_until(&self, windows: Windows, end: Millis, settled: bool) -> Millis {
        self.gone.alike_until(windows, end).min(if settled { Millis::MAX } else { self.owed.alike_until(windows, end) })
    }

    /// The first message that the windows which are not final need.
    pub fn first_offset(&self, checkpoint: &MergeCheckpoint) -> Option<Offset> {
        let gone = self.gone.0.iter().filter(|&(&(last, first), _)| !checkpoint.is_final(first - 1, last));
        let owed = self.debts.values().filter_map(|debts| Some(debts.front()?.partials));
        gone.map(|(_, &(partials, _))| partials).chain(owed).min()
    }

    pub fn drop_final(&mut self, checkpoint: &MergeCheckpoint) {
        self.gone.0.retain(|&(last, first), _| !checkpoint.is_final(first - 1, last));
    }
}

//! What the windows of a merge partition may lack: offsets that are gone for good, and offsets that are owed.

use std::collections::{BTreeMap, VecDeque};

use crate::engine::checkpoint::Mark;
use crate::engine::partials::{self, Progress, Span, Unread};
use crate::model::block::{Offset, Source};
use crate::model::time::{Millis, NEVER};
use crate::model::window::Windows;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Lack {
    pub offsets: i64,
    /// Those for which no sample stands.
    pub unsampled: i64,
}

impl std::ops::Add for Lack {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { offsets: self.offsets + other.offsets, unsampled: self.unsampled + other.unsampled }
    }
}

/// By the ends of the last and the first window that they are missing from, with the first parcel to add to each.
#[derive(Debug, Default)]
struct Ranges(BTreeMap<(Millis, Millis), (Offset, Lack)>);

impl Ranges {
    fn add(&mut self, windows: Windows, parcel: Offset, unread: &Unread, lack: Lack) {
        let ends = (windows.last_end(unread.before - 1), windows.first_end(unread.after));
        let sum = &mut self.0.entry(ends).or_insert((parcel, Lack::default())).1;
        *sum = *sum + lack;
        if sum.offsets == 0 {
            self.0.remove(&ends);
        }
    }

    /// The first and last window of each range that reaches the window ending at `end`, or a later one.
    fn reaching(&self, end: Millis) -> impl Iterator<Item = (Millis, Millis, Lack)> {
        self.0.range((end, NEVER)..).map(|(&(last, first), &(_, lack))| (first, last, lack))
    }

    fn of(&self, end: Millis) -> Lack {
        self.reaching(end).filter(|&(first, ..)| first <= end).fold(Lack::default(), |sum, (.., lack)| sum + lack)
    }

    fn alike_until(&self, windows: Windows, end: Millis) -> Millis {
        let change = |(first, last, _)| if first > end { first - windows.every } else { last };
        self.reaching(end).map(change).min().unwrap_or(Millis::MAX)
    }
}

#[derive(Debug)]
struct Owed {
    parcel: Offset,
    unread: Unread,
    unsampled: i64,
}

#[derive(Debug, Default)]
pub struct Lacks {
    gone: Ranges,
    /// The sum of `debts`.
    owed: Ranges,
    debts: BTreeMap<Source, VecDeque<Owed>>,
}

impl Lacks {
    pub fn add(&mut self, windows: Windows, parcel: Offset, unread: Unread, unsampled: i64) {
        let ranges = if unread.owed { &mut self.owed } else { &mut self.gone };
        ranges.add(windows, parcel, &unread, Lack { offsets: unread.offsets, unsampled });
        if unread.owed {
            self.debts.entry(unread.span.source()).or_default().push_back(Owed { parcel, unread, unsampled });
        }
    }

    /// Takes off what a source no longer owes. If that has expired, it has come again as gone.
    pub fn handle_progress(&mut self, windows: Windows, progress: &Progress) {
        let Some(debts) = self.debts.get_mut(&progress.source()) else { return };
        let from = progress.owing.map_or(Offset::MAX, |owing| owing.from);
        while let Some(Owed { parcel, mut unread, unsampled }) = debts.pop_front_if(|debt| debt.unread.span.from < from)
        {
            self.owed.add(windows, parcel, &unread, Lack { offsets: -unread.offsets, unsampled: -unsampled });
            if unread.span.to > from {
                (unread.span.from, unread.offsets) = (from, unread.span.to - from);
                unread.after = unread.after.max(progress.settled_promise());
                let unsampled = unsampled.min(unread.offsets);
                self.owed.add(windows, parcel, &unread, Lack { offsets: unread.offsets, unsampled });
                debts.push_front(Owed { parcel, unread, unsampled });
            }
        }
    }

    /// What would make these lacks anew, if added in this order.
    pub fn iter(&self, windows: Windows) -> impl Iterator<Item = partials::Lack> {
        let gone = self.gone.0.iter().map(move |(&(last, first), &(_, Lack { offsets, unsampled }))| {
            let (after, before) = (first - windows.every, last - windows.size + 1);
            partials::Lack { unread: Unread { offsets, after, before, span: Span::default(), owed: false }, unsampled }
        });
        gone.chain(
            self.debts.values().flatten().map(|it| partials::Lack { unread: it.unread, unsampled: it.unsampled }),
        )
    }

    pub fn gone(&self, end: Millis) -> Lack {
        self.gone.of(end)
    }

    pub fn owed(&self, end: Millis) -> Lack {
        self.owed.of(end)
    }

    pub fn is_owed_before(&self, time: Millis) -> bool {
        self.owed.reaching(NEVER).any(|(first, ..)| first <= time)
    }

    /// The end of the last window that lacks the same as the one ending at `end`. Debts count if it is not `settled`.
    pub fn alike_until(&self, windows: Windows, end: Millis, settled: bool) -> Millis {
        self.gone.alike_until(windows, end).min(if settled { Millis::MAX } else { self.owed.alike_until(windows, end) })
    }

    /// The first parcel that the windows which are not final need.
    pub fn first_offset(&self, mark: &Mark) -> Option<Offset> {
        let gone = self.gone.0.iter().filter(|&(&(last, first), _)| !mark.is_final(first - 1, last));
        let owed = self.debts.values().filter_map(|debts| Some(debts.front()?.parcel));
        gone.map(|(_, &(parcel, _))| parcel).chain(owed).min()
    }

    pub fn drop_final(&mut self, mark: &Mark) {
        self.gone.0.retain(|&(last, first), _| !mark.is_final(first - 1, last));
    }
}

//! One partition's debts. The live lane adds them at the back, and the backfill lane clears them from the front.

use std::collections::{BTreeSet, VecDeque};

use super::batch::Batch;
use crate::engine::debt::{Debt, Owing, Standing};
use crate::engine::partials::{Span, Unread};
use crate::model::block::{Offset, TopicPartition};
use crate::model::ledger::{Entry, Fate, Settled};
use crate::model::time::{Millis, NEVER};

#[derive(Debug)]
pub struct Debts {
    partition: TopicPartition,
    list: VecDeque<Debt>,
    /// The first offsets of those that were scanned for `overload.keep`.
    scanned: BTreeSet<Offset>,
    /// What lies before this is backfilled or has expired.
    cleared_to: Offset,
    offsets: i64,
    /// The backfill lane's own watermark. It lets the windows of a long backlog go final as they are read.
    pub watermark: Millis,
    /// The debts that start at or after this have changed since the last batch.
    changed_from: Offset,
    /// The ledger of the backfill lane since the last batch.
    entries: Vec<Entry>,
}

impl Debts {
    pub fn new(partition: TopicPartition, owing: Option<Owing>, list: Vec<(Debt, bool)>) -> Self {
        let Owing { from, offsets, promise: watermark } =
            owing.unwrap_or(Owing { from: 0, offsets: 0, promise: NEVER });
        Self {
            partition,
            list: list.iter().map(|&(debt, _)| debt).collect(),
            scanned: list.iter().filter_map(|(debt, is_scanned)| is_scanned.then_some(debt.from)).collect(),
            cleared_to: from,
            offsets,
            watermark,
            changed_from: Offset::MAX,
            entries: vec![],
        }
    }

    pub fn oldest(&self) -> Option<&Debt> {
        self.list.front()
    }

    pub fn oldest_and_newest(&self) -> Option<(&Debt, &Debt)> {
        self.list.front().zip(self.list.back())
    }

    pub fn is_scanned(&self, debt: &Debt) -> bool {
        self.scanned.contains(&debt.from)
    }

    pub fn offsets(&self) -> u64 {
        self.offsets.unsigned_abs()
    }

    pub fn has_entries(&self) -> bool {
        !self.entries.is_empty()
    }

    /// The debts that end after `offset`, up to the first that no record has followed yet.
    pub fn bounded_after(&self, offset: Offset) -> impl Iterator<Item = &Debt> {
        let first = self.list.partition_point(|debt| debt.to <= offset);
        self.list.range(first..).take_while(|debt| debt.before.is_some())
    }

    /// The debts that no record has followed yet.
    pub fn open(&self) -> impl Iterator<Item = &Debt> {
        self.list.range(self.first_open()..)
    }

    fn first_open(&self) -> usize {
        self.list.partition_point(|debt| debt.before.is_some())
    }

    /// The sum of the debts, for a partition whose live lane is at `watermark`.
    pub fn owing(&self, watermark: Millis) -> Option<Owing> {
        let oldest = self.oldest()?;
        let watermark = watermark.min(self.watermark.max(oldest.after));
        Some(Owing { from: self.cleared_to.max(oldest.from), offsets: self.offsets, promise: watermark })
    }

    pub fn incur(&mut self, range: &Settled, after: Millis, since: Millis, backlog: bool) {
        let offsets = &range.entry.offsets;
        self.offsets += offsets.end - offsets.start;
        let is_alike = |last: &Debt| last.backlog == backlog && self.scanned.contains(&last.from) == range.is_scanned;
        let joins = |last: &&mut Debt| last.before.is_none() && last.to == offsets.start && is_alike(last);
        let debt = match self.list.back_mut().filter(joins) {
            Some(last) => last,
            None => self.list.push_back_mut(Debt { from: offsets.start, to: 0, after, before: None, since, backlog }),
        };
        debt.to = offsets.end;
        self.scanned.extend(range.is_scanned.then_some(debt.from));
        self.changed_from = self.changed_from.min(debt.from);
    }

    /// Limits the open debts to the windows that start before `before`, and tells the merge stage of them.
    pub fn bound(&mut self, before: Millis, batch: &mut Batch) {
        for debt in self.list.range_mut(self.first_open()..) {
            debt.before = Some(before);
            self.changed_from = self.changed_from.min(debt.from);
            let span = Span::new(self.partition, debt.offsets());
            let unread = Unread { offsets: debt.to - debt.from, after: debt.after, before, span, owed: true };
            batch.unread.push((unread, if self.scanned.contains(&debt.from) { unread.offsets } else { 0 }));
        }
    }

    /// Takes a range that is backfilled or has expired off the oldest debt.
    pub fn clear(&mut self, entry: Entry, batch: &mut Batch) {
        let debt = *self.oldest().expect("only what is owed is cleared");
        assert_eq!(entry.offsets.start, self.cleared_to.max(debt.from), "gap in the debts of {:?}", self.partition);
        let (offsets, span) = (entry.width() as i64, Span::new(self.partition, entry.offsets.clone()));
        self.watermark = self.watermark.max(debt.after);
        if entry.fate == Fate::Expired {
            let before = debt.before.expect("only a bounded debt is cleared");
            let scanned = if self.is_scanned(&debt) { offsets } else { 0 };
            batch.unread.push((Unread { offsets, after: self.watermark, before, span, owed: false }, scanned));
        }
        (self.cleared_to, self.offsets) = (entry.offsets.end, self.offsets - offsets);
        if self.list.pop_front_if(|debt| debt.to == span.to).is_some() {
            self.scanned.remove(&debt.from);
            batch.debts.push((self.partition, debt, Standing::Cleared));
        }
        entry.append_to(&mut self.entries);
    }

    pub fn seal(&mut self, batch: &mut Batch) {
        let changed_from = std::mem::replace(&mut self.changed_from, Offset::MAX);
        let changed = self.list.range(self.list.partition_point(|debt| debt.from < changed_from)..);
        batch
            .debts
            .extend(changed.map(|&debt| (self.partition, debt, Standing::Owed { is_scanned: self.is_scanned(&debt) })));
        batch.entries.extend(self.entries.drain(..).map(Settled::from));
    }
}

//! The panes of a merge partition's windows that are not final.
//!
//! Each remembers the first message that added to it, which is where a replay would have to begin.
//!
//! Past a limit, the groups with the smallest hashes stay. A group among the smallest of a window is among the
//! smallest of each of its panes, from its first record on, so it is whole whatever the order of the input.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;

use super::page::Page;
use crate::engine::checkpoint::MergeCheckpoint;
use crate::model::block::Offset;
use crate::model::time::{Millis, NEVER};
use crate::model::window::Windows;
use crate::state::{Rows, State, Table, key};

/// A key and its state in a window.
pub type Group<'a> = (&'a [u8], Cow<'a, State>);

/// The order in which groups stay.
pub fn standing(key: &[u8]) -> (u64, &[u8]) {
    (key::hash(key), key)
}

/// The standing of the first key that must go, if there are more than `limit`.
fn first_out<'k>(keys: impl Iterator<Item = &'k [u8]>, limit: usize) -> Option<(u64, &'k [u8])> {
    let mut all: Vec<_> = keys.filter(|&key| key != key::OVERFLOW).map(standing).collect();
    (all.len() > limit).then(|| *all.select_nth_unstable(limit).1)
}

#[derive(Debug)]
pub struct Pane {
    start: Millis,
    first_offset: Offset,
    table: Table,
    /// Groups of this standing or worse are in the overflow.
    cut: Option<(u64, Vec<u8>)>,
}

impl Pane {
    /// The group that a key's records are counted in.
    pub fn group_of<'k>(&self, key: &'k [u8]) -> &'k [u8] {
        if self.cut.as_ref().is_some_and(|cut| standing(key) >= (cut.0, &cut.1)) { key::OVERFLOW } else { key }
    }

    /// See [`Table::warm`].
    pub fn warm<'k>(&self, keys: impl Iterator<Item = &'k [u8]>) {
        self.table.warm(self.start, keys);
    }

    /// This is where a key that the grouping split among reducers becomes whole again.
    pub fn add(&mut self, key: &[u8], state: State, limit: usize) {
        self.table.state(self.start, self.group_of(key)).absorb(state);
        // Trimming takes a pass over all groups, so a quarter more may gather first.
        if self.table.rows().count() > limit + limit / 4 + 16 {
            self.cut = first_out(self.table.rows().iter().map(|row| row.1), limit).map(|cut| (cut.0, cut.1.into()));
            let mut all = std::mem::take(&mut self.table).into_rows();
            all.drain(|start, key, state| self.table.state(start, self.group_of(key)).absorb(state));
        }
    }
}

/// By start.
#[derive(Debug, Default)]
pub struct Panes(BTreeMap<Millis, Pane>);

impl Panes {
    /// The pane that the message at `offset` adds to.
    pub fn open(&mut self, start: Millis, offset: Offset) -> &mut Pane {
        self.0.entry(start).or_insert_with(|| Pane { start, first_offset: offset, table: Table::default(), cut: None })
    }

    /// The start of the first pane, or `limit` if that comes first. A job's ledger begins there.
    pub fn first_start(&self, limit: Millis) -> Millis {
        self.0.keys().next().map_or(limit, |&start| start.min(limit))
    }

    /// The end of the last window with data.
    pub fn last_end(&self, windows: Windows) -> Millis {
        self.0.keys().next_back().map_or(NEVER, |&start| windows.last_end(start))
    }

    /// The end of the last window in a run of empty ones from that ending at `end`; `end` if that is not empty.
    pub fn empty_until(&self, windows: Windows, end: Millis) -> Millis {
        self.0.range(end - windows.size..).next().map_or(Millis::MAX, |(&start, _)| start.max(end))
    }

    fn rows(&self, window: Range<Millis>) -> impl Iterator<Item = &Rows> {
        self.0.range(window).map(|(_, pane)| pane.table.rows())
    }

    /// The rows in a window's panes, in which a key may repeat.
    pub fn count(&self, window: Range<Millis>) -> usize {
        self.rows(window).map(Rows::count).sum()
    }

    /// About `size` groups from the hash `from`, of a window that keeps `limit`.
    pub fn page(&self, window: Range<Millis>, limit: usize, from: u64, size: usize) -> Page<'_> {
        let keys = self.rows(window.clone()).flat_map(Rows::iter).map(|(_, key, _)| key);
        Page::new(keys, self.count(window), limit, from, size)
    }

    /// The groups on a page of a window, the overflow among them, in the order of their keys.
    pub fn groups(&self, window: Range<Millis>, page: &Page<'_>) -> Vec<Group<'_>> {
        let rows = self.rows(window).flat_map(Rows::iter);
        let mut groups: Vec<Group<'_>> =
            rows.filter_map(|(_, key, state)| Some((page.group_of(key)?, Cow::Borrowed(state)))).collect();
        key::sort(&mut groups, |group| group.0);
        groups.dedup_by(|next, kept| (next.0 == kept.0).then(|| kept.1.to_mut().merge(&next.1)).is_some());
        groups
    }

    fn needed(&self, windows: Windows, checkpoint: &MergeCheckpoint) -> impl Iterator<Item = &Pane> {
        self.0.values().filter(move |pane| !checkpoint.is_final(pane.start, windows.last_end(pane.start)))
    }

    /// The start and rows of each pane of the windows that are not final.
    pub fn unfinished(&self, windows: Windows, checkpoint: &MergeCheckpoint) -> impl Iterator<Item = (Millis, &Rows)> {
        self.needed(windows, checkpoint).map(|pane| (pane.start, pane.table.rows()))
    }

    /// The first message that the windows which are not final need.
    pub fn first_offset(&self, windows: Windows, checkpoint: &MergeCheckpoint) -> Option<Offset> {
        self.needed(windows, checkpoint).map(|pane| pane.first_offset).min()
    }

    pub fn drop_final(&mut self, windows: Windows, checkpoint: &MergeCheckpoint) {
        self.0.retain(|&start, _| !checkpoint.is_final(start, windows.last_end(start)));
    }
}

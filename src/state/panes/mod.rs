//! The pane store: every group of every pane that a merge partition still needs.
//!
//! It merges states in, scans a window in key order, and tells its size in bytes. That each pane is a hash table in
//! memory is known only here.
//!
//! When a window has more than `max_groups` groups, those with the smallest key hashes are kept, and the rest are
//! merged into one overflow group. A key that is among the smallest of a window is among the smallest of each of its
//! panes too, so a group that is kept has lost no record, whatever the order of the input.

mod page;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;

pub use page::Page;

use super::{Rows, State, Table, key};
use crate::model::time::{Millis, NEVER};
use crate::model::window::Windows;

/// A key and its state in a window.
pub type Group<'a> = (&'a [u8], Cow<'a, State>);

/// The order in which groups are kept: the least first.
fn priority(key: &[u8]) -> (u64, &[u8]) {
    (key::hash(key), key)
}

/// The priority of the first key that must go to the overflow, if there are more than `limit`.
fn first_out<'k>(keys: impl Iterator<Item = &'k [u8]>, limit: usize) -> Option<(u64, &'k [u8])> {
    let mut all: Vec<_> = keys.filter(|&key| key != key::OVERFLOW).map(priority).collect();
    (all.len() > limit).then(|| *all.select_nth_unstable(limit).1)
}

#[derive(Debug)]
pub struct Pane {
    start: Millis,
    table: Table,
    groups_max: usize,
    /// Keys of this priority or a greater one are in the overflow.
    cut: Option<(u64, Vec<u8>)>,
}

impl Pane {
    /// How many keys [`Self::prefetch`] takes.
    pub const PREFETCHED: usize = Table::WARMED;

    /// The group that a key's records are counted in: its own, or the overflow.
    pub fn group_of<'k>(&self, key: &'k [u8]) -> &'k [u8] {
        if self.cut.as_ref().is_some_and(|cut| priority(key) >= (cut.0, &cut.1)) { key::OVERFLOW } else { key }
    }

    /// A hint that these keys are about to be merged.
    pub fn prefetch<'k>(&self, keys: impl Iterator<Item = &'k [u8]>) {
        self.table.warm(self.start, keys);
    }

    /// This is where a key that the grouping split among reducers becomes whole again.
    pub fn merge(&mut self, key: &[u8], state: State) {
        self.table.state(self.start, self.group_of(key)).absorb(state);
        // Trimming takes a pass over all groups, so a quarter more may gather first.
        if self.table.rows().count() > self.groups_max + self.groups_max / 4 + 16 {
            let keys = self.table.rows().iter().map(|(_, key, _)| key);
            self.cut = first_out(keys, self.groups_max).map(|(hash, key)| (hash, key.into()));
            let mut all = std::mem::take(&mut self.table).into_rows();
            all.drain(|start, key, state| self.table.state(start, self.group_of(key)).absorb(state));
        }
    }
}

#[derive(Debug)]
pub struct PaneStore {
    windows: Windows,
    /// The most groups that a window keeps, beside its overflow.
    groups_max: usize,
    /// By start.
    panes: BTreeMap<Millis, Pane>,
}

impl PaneStore {
    pub fn new(windows: Windows, groups_max: usize) -> Self {
        Self { windows, groups_max, panes: BTreeMap::new() }
    }

    pub fn groups_max(&self) -> usize {
        self.groups_max
    }

    /// The pane that starts at `start`. From now on its windows count as having data, even if it gets no row.
    pub fn open(&mut self, start: Millis) -> &mut Pane {
        let groups_max = self.groups_max;
        self.panes.entry(start).or_insert_with(|| Pane { start, table: Table::default(), groups_max, cut: None })
    }

    /// Drops the panes whose start `keep` refuses.
    pub fn retain(&mut self, keep: impl Fn(Millis) -> bool) {
        self.panes.retain(|&start, _| keep(start));
    }

    /// The memory that the panes take. This visits every group.
    pub fn bytes(&self) -> usize {
        self.panes.values().map(|pane| pane.table.bytes()).sum()
    }

    /// The start of the first pane, or `limit` if that comes first.
    pub fn first_start(&self, limit: Millis) -> Millis {
        self.panes.keys().next().map_or(limit, |&start| start.min(limit))
    }

    /// The end of the last window with data.
    pub fn last_end(&self) -> Millis {
        self.panes.keys().next_back().map_or(NEVER, |&start| self.windows.last_end(start))
    }

    /// The end of the last window in the run of empty ones that begins with the window ending at `end`. If that window
    /// has data, this is `end`.
    pub fn empty_until(&self, end: Millis) -> Millis {
        self.panes.range(end - self.windows.size..).next().map_or(Millis::MAX, |(&start, _)| start.max(end))
    }

    /// Each pane's start and groups. The groups are in no order.
    pub fn iter(&self) -> impl Iterator<Item = (Millis, impl Iterator<Item = (&[u8], &State)>)> {
        self.panes.values().map(|pane| (pane.start, pane.table.rows().iter().map(|(_, key, state)| (key, state))))
    }

    fn rows(&self, window: Range<Millis>) -> impl Iterator<Item = &Rows> {
        self.panes.range(window).map(|(_, pane)| pane.table.rows())
    }

    /// The groups in a window's panes. A key counts once for each pane that it is in.
    pub fn count(&self, window: Range<Millis>) -> usize {
        self.rows(window).map(Rows::count).sum()
    }

    /// The page of a window that starts at the key hash `from`, and has about `size` groups.
    pub fn page(&self, window: Range<Millis>, from: u64, size: usize) -> Page<'_> {
        let keys = self.rows(window.clone()).flat_map(Rows::iter).map(|(_, key, _)| key);
        Page::new(keys, (self.count(window.clone()), self.rows(window).count()), self.groups_max, from, size)
    }

    /// The groups on a page of a window, each merged over the window's panes, in the order of their keys.
    pub fn scan(&self, window: Range<Millis>, page: &Page<'_>) -> Vec<Group<'_>> {
        let rows = self.rows(window.clone()).flat_map(Rows::iter);
        let mut groups: Vec<Group<'_>> =
            rows.filter_map(|(_, key, state)| Some((page.group_of(key)?, Cow::Borrowed(state)))).collect();
        key::sort(&mut groups, |group| group.0);
        if page.has_overflow() || self.rows(window).count() > 1 {
            groups.dedup_by(|next, kept| (next.0 == kept.0).then(|| kept.1.to_mut().merge(&next.1)).is_some());
        }
        groups
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::Values;

    const HOPPING: Windows = Windows { size: 10, every: 5, lateness: 0 };

    /// One record for each pane and key given.
    fn store(groups_max: usize, records: impl IntoIterator<Item = (Millis, u32)>) -> PaneStore {
        let mut store = PaneStore::new(HOPPING, groups_max);
        for (pane, key) in records {
            store.open(pane).merge(key.to_string().as_bytes(), Values::default().decode(1, &[]).unwrap());
        }
        store
    }

    /// The keys and counts of the window from 0 to 10, by page.
    fn pages(store: &PaneStore, size: usize) -> Vec<Vec<(String, u64)>> {
        let pages =
            std::iter::successors(Some(store.page(0..10, 0, size)), |it| Some(store.page(0..10, it.next()?, size)));
        let plain = |(key, state): Group<'_>| (String::from_utf8_lossy(key).into_owned(), state.seen);
        pages.map(|page| store.scan(0..10, &page).into_iter().map(plain).collect()).collect()
    }

    #[test]
    fn a_scan_merges_the_panes_of_its_window_in_key_order() {
        let store = store(100, [(5, 2), (0, 3), (0, 2), (5, 1), (0, 2), (10, 1), (-5, 3)]);
        assert_eq!(pages(&store, 100), [[("1".into(), 1), ("2".into(), 3), ("3".into(), 1)]]);
    }

    #[test]
    fn pages_hold_each_group_once() {
        let store = store(1_000, (0..250).flat_map(|key| [(0, key), (5, key)]));
        let paged = pages(&store, 100);
        assert_eq!(paged.iter().map(Vec::len).collect::<Vec<_>>(), [100, 100, 50]);
        let mut all = paged.concat();
        all.sort();
        assert_eq!(all, pages(&store, 1_000)[0]);
    }

    #[test]
    fn past_the_limit_the_same_groups_stay_whole_in_any_order() {
        let records = || (0..3).flat_map(|round| (0..500).map(move |key| (round % 2 * 5, key)));
        let groups = pages(&store(10, records()), 100).concat();
        assert_eq!(groups, pages(&store(10, records().rev()), 100).concat());
        assert_eq!(groups.iter().map(|group| group.1).collect::<Vec<_>>(), [[490 * 3].as_slice(), &[3; 10]].concat());
    }

    #[test]
    fn the_size_grows_with_the_groups_and_is_given_back_with_their_pane() {
        let mut store = store(usize::MAX / 2, (0..10_000).map(|key| (0, key)).chain([(5, 0)]));
        assert!((10_000 * 60..10_000 * 120).contains(&store.bytes()), "{}", store.bytes());
        store.retain(|start| start == 5);
        assert!((1..1_000).contains(&store.bytes()), "{}", store.bytes());
    }
}

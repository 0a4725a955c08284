//! The pane store: every group and sample of every pane that a merge partition still needs.
//!
//! It merges states in, and reads a window a page at a time. Each pane is a [`SpillTable`], so it may be on the disk.

mod page;
mod slide;

use std::collections::BTreeMap;
use std::ops::Range;

pub use page::{Group, Page, PageSize};

use super::key;
use super::spill::{Decoder, Lost, Pool, Run, SpillTable};
use crate::model::time::{Millis, NEVER};
use crate::model::window::Windows;
use page::Scan;
use slide::Slide;

/// The occasions on which a window is read. Each takes the windows in order, at its own pace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pass {
    /// A run that drains is ending, and the window is still open.
    Open,
    Close,
    /// The window was held, and is owed nothing any more.
    Release,
}

#[derive(Debug)]
pub struct Pane {
    pub groups: SpillTable,
    /// Copies of the rows that were read as a sample, labelled with their stratum.
    pub samples: SpillTable,
}

/// Which page is wanted.
#[derive(Clone, Debug)]
pub struct Request {
    pub window: Range<Millis>,
    /// The key hash at which it starts.
    pub from: u64,
    pub size: PageSize,
    pub needs_samples: bool,
    /// The panes before this get no more rows.
    pub settled: Millis,
}

/// What a pass has worked out, and can use again until a pane changes.
#[derive(Debug, Default)]
struct Reader {
    slide: Slide,
    /// The window that has had some of its pages.
    scan: Option<(Range<Millis>, Scan)>,
}

#[derive(Debug)]
pub struct PaneStore {
    windows: Windows,
    /// The most groups that a window keeps, beside its overflow.
    groups_max: usize,
    pool: Pool,
    /// By start.
    panes: BTreeMap<Millis, Pane>,
    /// By pass.
    readers: [Reader; 3],
}

impl PaneStore {
    pub fn new(windows: Windows, groups_max: usize, pool: &Pool) -> Self {
        Self { windows, groups_max, pool: pool.clone(), panes: BTreeMap::new(), readers: Default::default() }
    }

    pub fn groups_max(&self) -> usize {
        self.groups_max
    }

    /// The pane that starts at `start`, to merge rows into. From now on its windows count as having data, even if it gets none.
    pub fn open(&mut self, start: Millis) -> &mut Pane {
        for reader in &mut self.readers {
            reader.scan.take_if(|(window, _)| window.contains(&start));
            reader.slide.forget(start);
        }
        self.panes.entry(start).or_insert_with(|| Pane {
            groups: SpillTable::with_limit(&self.pool, self.groups_max),
            samples: SpillTable::new(&self.pool),
        })
    }

    /// Drops the panes whose start `keep` refuses.
    pub fn retain(&mut self, keep: impl Fn(Millis) -> bool) {
        self.panes.retain(|&start, _| keep(start));
        if self.panes.is_empty() {
            self.readers = Default::default();
        }
    }

    /// A pass has no window left to read for now.
    pub fn end(&mut self, pass: Pass) {
        self.readers[pass as usize] = Reader::default();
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

    /// Each pane with its start, in order. This is for upkeep: rows go in through [`Self::open`].
    pub fn iter_mut(&mut self) -> impl DoubleEndedIterator<Item = (Millis, &mut Pane)> {
        self.panes.iter_mut().map(|(&start, pane)| (start, pane))
    }

    pub fn page(&mut self, pass: Pass, request: Request, decoder: &impl Decoder) -> Result<Page, Lost> {
        let (Request { window, from, size, needs_samples, settled }, reader) =
            (request, &mut self.readers[pass as usize]);
        let mut panes = self.panes.range(window.clone());
        let only = panes.next().filter(|_| panes.next().is_none());
        let unsealed = only.and_then(|(&start, pane)| Some((start, pane.groups.unsealed()?)));
        // A table may have been sealed since the last page, to make room.
        let known =
            reader.scan.take().filter(|(of, scan)| *of == window && (unsealed.is_some() || !scan.is_of_unsealed()));
        let scan = match known
            .map(|(_, scan)| scan)
            .or_else(|| unsealed.and_then(|(start, rows)| Scan::of_unsealed(start, rows)))
        {
            Some(scan) => scan,
            None => {
                let panes = slide::Panes { by_start: &mut self.panes, hop: self.windows.every, pool: &self.pool };
                Scan::new(reader.slide.cover(panes, &window, settled, decoder)?, self.groups_max, decoder)?
            }
        };
        let sampled = self.panes.range_mut(window.clone()).take_while(|_| needs_samples);
        let samples: Vec<Run> = sampled.flat_map(|(_, pane)| pane.samples.seal()).cloned().collect();
        let page = scan.page(&samples, from, size, decoder)?;
        reader.scan = page.next().map(|_| (window, scan));
        Ok(page)
    }

    /// Those of a page that has just been read. Each query's are together, and each route's among those are in the order of
    /// their keys. If the page is a whole window, all are in that order.
    pub fn groups<'a>(&'a self, page: &'a Page) -> Vec<Group<'a>> {
        let mut groups = Vec::from_iter(page.groups());
        if let Some((start, places)) = &page.unsealed {
            let rows = self.panes[start].groups.unsealed().expect("nothing has changed the pane");
            groups.extend(places.iter().map(|&place| rows.group_at(place)));
        }
        if page.is_whole() {
            key::sort(&mut groups, |group| group.0);
        } else {
            groups.sort_by_key(|group| key::tag_of(group.0));
        }
        groups
    }

    /// A whole window with its samples, unless its panes have more than `rows_max` rows. Nothing is changed.
    pub fn peek(&self, window: Range<Millis>, rows_max: usize, decoder: &impl Decoder) -> Result<Option<Page>, Lost> {
        let panes = || self.panes.range(window.clone()).map(|(_, pane)| pane);
        if panes().map(|pane| pane.groups.rows()).sum::<usize>() > rows_max {
            return Ok(None);
        }
        let scan = Scan::new(panes().flat_map(|pane| pane.groups.copy()).collect(), self.groups_max, decoder)?;
        scan.page(&Vec::from_iter(panes().flat_map(|pane| pane.samples.copy())), 0, PageSize::WHOLE, decoder).map(Some)
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::Xoshiro256PlusPlus;
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::state::State;
    use crate::state::spill::testing::{Counts, Folder};

    const HOPPING: Windows = Windows { size: 10, every: 5, lateness: 0 };

    fn add(store: &mut PaneStore, pane: Millis, key: u32) {
        let table = &mut store.open(pane).groups;
        table.merge(key.to_string().as_bytes(), 0, State::of_count(1));
        table.settle(40, &Counts, |label| label).unwrap();
        store.pool.shrink_to(2_000);
    }

    /// One record for each pane and key given, most of them on the disk.
    fn store(groups_max: usize, records: impl IntoIterator<Item = (Millis, u32)>) -> PaneStore {
        let mut store = PaneStore::new(HOPPING, groups_max, &Folder::with_pool(2_000).1);
        records.into_iter().for_each(|(pane, key)| add(&mut store, pane, key));
        store
    }

    /// The keys and counts of a window, by page.
    fn pages(store: &mut PaneStore, window: Range<Millis>, groups: usize) -> Vec<Vec<(String, u64)>> {
        let (mut pages, mut next, settled) = (Vec::new(), Some(0), window.end - 20);
        while let Some(from) = next {
            let size = PageSize { groups, ..PageSize::WHOLE };
            let request = Request { window: window.clone(), from, size, needs_samples: false, settled };
            let page = store.page(Pass::Close, request, &Counts).unwrap();
            pages
                .push(store.groups(&page).iter().map(|it| (String::from_utf8_lossy(it.0).into(), it.1.seen)).collect());
            next = page.next();
        }
        pages
    }

    #[test]
    fn a_page_merges_the_panes_of_its_window_in_key_order() {
        let mut store = store(100, [(5, 2), (0, 3), (0, 2), (5, 1), (0, 2), (10, 1), (-5, 3)]);
        assert_eq!(pages(&mut store, 0..10, 100), [[("1".into(), 1), ("2".into(), 3), ("3".into(), 1)]]);
    }

    #[test]
    fn pages_hold_each_group_once() {
        let mut store = store(1_000, (0..250).flat_map(|key| [(0, key), (5, key)]));
        let paged = pages(&mut store, 0..10, 100);
        assert_eq!(paged.iter().map(Vec::len).collect::<Vec<_>>(), [100, 100, 50]);
        let mut all = paged.concat();
        all.sort();
        assert_eq!(all, pages(&mut store, 0..10, 1_000)[0]);
    }

    #[test]
    fn a_table_that_is_read_where_it_is_may_be_sealed_between_two_pages() {
        let mut values = crate::state::Values::default();
        values.push("n", "count(x)", &mut |_| Ok(0)).unwrap();
        let mut store = PaneStore::new(HOPPING, 1_000, &Pool::unlimited());
        for key in (0..250).map(|key| key.to_string()) {
            store.open(0).groups.merge(key.as_bytes(), 0, values.decode(1, &[2]).unwrap());
        }
        let (mut next, mut pages, mut keys) = (Some(0), Vec::new(), std::collections::BTreeSet::new());
        while let Some(from) = next {
            let size = PageSize { groups: 100, ..PageSize::WHOLE };
            let request = Request { window: 0..10, from, size, needs_samples: false, settled: 10 };
            let page = store.page(Pass::Close, request, &values).unwrap();
            keys.extend(store.groups(&page).iter().map(|group| group.0.to_vec()));
            pages.push((store.groups(&page).len(), page.unsealed.is_some()));
            store.iter_mut().filter(|_| pages.len() == 2).for_each(|(_, pane)| _ = pane.groups.seal());
            next = page.next();
        }
        assert_eq!((pages, keys.len()), (vec![(100, true), (100, true), (50, false)], 250));
    }

    #[test]
    fn past_the_limit_the_same_groups_stay_whole_in_any_order_and_on_any_pages() {
        let records = || (0..3).flat_map(|round| (0..500).map(move |key| (round % 2 * 5, key)));
        let groups = pages(&mut store(10, records()), 0..10, 100).concat();
        let mut reversed = pages(&mut store(10, records().rev()), 0..10, 3).concat();
        reversed.sort();
        assert_eq!(groups, reversed);
        assert_eq!(groups.iter().map(|group| group.1).collect::<Vec<_>>(), [[490 * 3].as_slice(), &[3; 10]].concat());
        assert_eq!(pages(&mut store(0, records()), 0..10, 3), [[("\n".into(), 1_500)]]);
    }

    #[test]
    fn a_window_that_slides_equals_a_recount_though_old_panes_change_and_windows_are_read_again() {
        for (seed, keys) in [(0, 3), (1, 60), (2, 100_000)] {
            let (mut random, mut records) = (Xoshiro256PlusPlus::seed_from_u64(seed), Vec::new());
            let mut store =
                PaneStore::new(Windows { size: 60, every: 1, lateness: 0 }, 1 << 30, &Folder::with_pool(2_000).1);
            for last in 0..300 {
                for _ in 0..random.random_range(0..8) {
                    let age = if random.random_bool(0.02) { random.random_range(0..60) } else { 0 };
                    let &mut (pane, key) = records.push_mut((last - age, random.random_range(0..keys)));
                    add(&mut store, pane, key);
                }
                let end = last + 1 - if random.random_bool(0.1) { 3 } else { 0 };
                let mut expected = BTreeMap::new();
                for (_, key) in records.iter().filter(|(pane, _)| (end - 60..end).contains(pane)) {
                    *expected.entry(key.to_string()).or_default() += 1;
                }
                assert_eq!(pages(&mut store, end - 60..end, usize::MAX)[0], Vec::from_iter(expected), "{seed} {end}");
            }
        }
    }
}

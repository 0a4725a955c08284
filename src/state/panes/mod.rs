//! The pane store: every group and sample of every pane that a merge partition still needs.
//!
//! It merges states in, and gives a [`Scan`] of a window. Each pane is a [`SpillTable`], so it may be on the disk.

mod page;
mod scan;
mod slide;

use std::collections::BTreeMap;
use std::ops::{Range, RangeBounds};

pub use page::{Group, Page, PageSize};
pub use scan::Scan;

use super::spill::{Decoder, Lost, Merger, Pool, Run, SpillTable};
use crate::model::time::{Millis, NEVER};
use crate::model::window_spec::WindowSpec;
use slide::Slide;

/// The occasions on which a window is read. Each takes the windows in order, at its own pace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pass {
    /// A run that drains is ending, and the window is still open.
    Open,
    Close,
    /// The window was held, and is owed nothing any more.
    Release,
    /// Some of its groups have changed, and it is not final.
    Refresh,
}

impl Pass {
    pub const COUNT: usize = 4;
}

#[derive(Debug)]
pub struct Pane {
    pub groups: SpillTable,
    /// Copies of the rows that were read as a sample, labelled with their stratum.
    pub samples: SpillTable,
}

/// Which scan is wanted.
#[derive(Clone, Debug)]
pub struct Request {
    pub pass: Pass,
    pub window: Range<Millis>,
    pub needs_samples: bool,
    /// The panes before this get no more rows.
    pub settled: Millis,
}

#[derive(Debug)]
pub struct PaneStore {
    windows: WindowSpec,
    /// The most groups that a window keeps, beside its overflow.
    groups_max: usize,
    pool: Pool,
    /// By start.
    panes: BTreeMap<Millis, Pane>,
    /// By pass.
    slides: [Slide; Pass::COUNT],
}

impl PaneStore {
    pub fn new(windows: WindowSpec, groups_max: usize, pool: &Pool) -> Self {
        Self { windows, groups_max, pool: pool.clone(), panes: BTreeMap::new(), slides: Default::default() }
    }

    pub fn groups_max(&self) -> usize {
        self.groups_max
    }

    /// The pane that starts at `start`, to merge rows into. From now on its windows count as having data, even if it gets none.
    pub fn open(&mut self, start: Millis) -> &mut Pane {
        self.slides.iter_mut().for_each(|slide| slide.forget(start));
        self.panes.entry(start).or_insert_with(|| Pane {
            groups: SpillTable::with_limit(&self.pool, self.groups_max),
            samples: SpillTable::new(&self.pool),
        })
    }

    /// Drops the panes whose start `keep` refuses.
    pub fn retain(&mut self, keep: impl Fn(Millis) -> bool) {
        self.panes.retain(|&start, _| keep(start));
        if self.panes.is_empty() {
            self.slides = Default::default();
        }
    }

    /// A pass has no window left to read for now.
    pub fn end(&mut self, pass: Pass) {
        self.slides[pass as usize] = Slide::default();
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
    /// has data, or may have rows by `fill`, this is `end`.
    pub fn empty_until(&self, end: Millis) -> Millis {
        let from = self.windows.pane(self.windows.start(end) - self.windows.timing.fill);
        self.panes.range(from..).next().map_or(Millis::MAX, |(&start, _)| start.max(end))
    }

    /// The groups of the panes that start in a range, each labelled with its pane's start if `labels` is set.
    pub fn runs(&mut self, starts: impl RangeBounds<Millis>, labels: bool) -> Vec<Run> {
        let panes = self.panes.range_mut(starts);
        panes
            .flat_map(|(&start, pane)| {
                pane.groups.seal().iter().map(move |run| run.labelled(start * i64::from(labels)))
            })
            .collect()
    }

    /// A store of the routes with these hashes, in the panes that start in a range. `None` if a pane has overflowed, so
    /// that a group's row depends on all others.
    pub fn select(
        &mut self,
        starts: Range<Millis>,
        hashes: &[u64],
        decoder: &impl Decoder,
    ) -> Result<Option<Self>, Lost> {
        let mut selection = Self::new(self.windows, usize::MAX, &self.pool);
        for (&start, Pane { groups, samples }) in self.panes.range_mut(starts) {
            let selected = selection.open(start);
            selected.groups.add(Merger::select(groups.seal(), hashes, &self.pool, decoder)?);
            selected.samples.add(Merger::select(samples.seal(), hashes, &self.pool, decoder)?);
            if groups.has_overflowed() {
                return Ok(None);
            }
        }
        Ok(Some(selection))
    }

    /// Each pane with its start, in order. This is for upkeep: rows go in through [`Self::open`].
    pub fn iter_mut(&mut self) -> impl DoubleEndedIterator<Item = (Millis, &mut Pane)> {
        self.panes.iter_mut().map(|(&start, pane)| (start, pane))
    }

    pub fn scan(&mut self, request: Request, decoder: &impl Decoder) -> Result<Scan, Lost> {
        let Request { pass, window, needs_samples, settled } = request;
        let mut panes = self.panes.range_mut(window.clone());
        // The keys that `fill` adds are merged with the groups, which takes runs.
        let only = panes.next().filter(|_| panes.next().is_none() && self.windows.timing.fill == 0);
        let scan = match only.and_then(|(_, pane)| pane.groups.lend()) {
            Some(loan) => Scan::of_loan(loan),
            None => {
                let panes = slide::Panes { by_start: &mut self.panes, windows: &self.windows, pool: &self.pool };
                let runs = self.slides[pass as usize].cover(panes, &window, settled, decoder)?;
                Scan::of_runs(runs, self.groups_max, decoder)?
            }
        };
        let sampled = self.panes.range_mut(window).take_while(|_| needs_samples);
        Ok(scan.with_samples(sampled.flat_map(|(_, pane)| pane.samples.seal()).cloned().collect()))
    }

    /// A scan with samples, unless the window's panes have more than `rows_max` rows. Nothing is changed.
    pub fn peek(&self, window: Range<Millis>, rows_max: usize, decoder: &impl Decoder) -> Result<Option<Scan>, Lost> {
        let panes = || self.panes.range(window.clone()).map(|(_, pane)| pane);
        if panes().map(|pane| pane.groups.rows()).sum::<usize>() > rows_max {
            return Ok(None);
        }
        let scan = Scan::of_runs(panes().flat_map(|pane| pane.groups.copy()).collect(), self.groups_max, decoder)?;
        Ok(Some(scan.with_samples(panes().flat_map(|pane| pane.samples.copy()).collect())))
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::Xoshiro256PlusPlus;
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::model::window::Windows;
    use crate::state::State;
    use crate::state::spill::testing::{Counts, pool_on_disk};

    const HOPPING: Windows = Windows { size: 10, every: 5, lateness: 0 };

    fn add(store: &mut PaneStore, pane: Millis, key: u32) {
        let table = &mut store.open(pane).groups;
        table.merge(key.to_string().as_bytes(), 0, State::of_count(1));
        table.settle(40, &Counts, |label| label).unwrap();
        store.pool.shrink_to(2_000);
    }

    /// One record for each pane and key given, most of them on the disk.
    fn store(groups_max: usize, records: impl IntoIterator<Item = (Millis, u32)>) -> PaneStore {
        let mut store = PaneStore::new(HOPPING.into(), groups_max, &pool_on_disk(2_000).1);
        records.into_iter().for_each(|(pane, key)| add(&mut store, pane, key));
        store
    }

    fn scan(store: &mut PaneStore, window: Range<Millis>, decoder: &impl Decoder) -> Scan {
        let settled = window.end - 20;
        store.scan(Request { pass: Pass::Close, window, needs_samples: false, settled }, decoder).unwrap()
    }

    fn counts(page: &Page) -> Vec<(String, u64)> {
        page.groups().iter().map(|it| (String::from_utf8_lossy(it.0).into(), it.1.seen)).collect()
    }

    /// The keys and counts of a scan, by page.
    fn read(scan: &Scan, groups: usize, decoder: &impl Decoder) -> Vec<Vec<(String, u64)>> {
        let size = PageSize { groups, bytes: usize::MAX, is_one_route: false };
        let page = |from| scan.page(from, size, decoder, |_| unreachable!("each route is one group")).unwrap();
        std::iter::successors(Some(page(0)), |last| last.next().map(page)).map(|page| counts(&page)).collect()
    }

    fn pages(store: &mut PaneStore, window: Range<Millis>, groups: usize) -> Vec<Vec<(String, u64)>> {
        read(&scan(store, window, &Counts), groups, &Counts)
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
    fn a_scan_stays_as_it_was_though_its_table_changes_and_is_sealed() {
        let (mut values, pool) = (crate::state::Values::default(), Pool::unlimited());
        values.push("n", "count(x)", &mut |_| Ok(0)).unwrap();
        let mut store = PaneStore::new(HOPPING.into(), 1_000, &pool);
        let scans = [false, false, true].map(|seals| {
            let table = &mut store.open(0).groups;
            (0..250).for_each(|key| table.merge(key.to_string().as_bytes(), 0, values.decode(1, &[2]).unwrap()));
            table.settle(if seals { 1 } else { usize::MAX }, &values, |label| label).unwrap();
            scan(&mut store, 0..10, &values)
        });
        for (scan, records) in scans.iter().zip(1..) {
            let pages = read(scan, 100, &values);
            assert_eq!(Vec::from_iter(pages.iter().map(Vec::len)), [100, 100, 50]);
            assert_eq!(BTreeMap::from_iter(pages.concat()), (0..250).map(|key| (key.to_string(), records)).collect());
        }
        drop((scans, store));
        assert_eq!(pool.usage().memory, 0);
    }

    #[test]
    fn a_route_that_is_thinned_never_fills_a_page_more_than_twice() {
        let mut store = store(usize::MAX, (0..5_000).map(|key| (0, key)));
        let (size, mut most) = (PageSize { groups: 100, ..PageSize::WHOLE }, 0);
        let thin = |page: &mut Page| {
            most = most.max(page.groups().len());
            page.retain(|key| key.len() == 1);
            Ok(())
        };
        let page = scan(&mut store, 0..10, &Counts).page(0, size, &Counts, thin).unwrap();
        let kept = counts(&page).iter().filter(|(key, _)| key.len() == 1).count();
        assert_eq!((page.is_whole(), kept, most), (true, 10, 200));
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
                PaneStore::new(Windows { size: 60, every: 1, lateness: 0 }.into(), 1 << 30, &pool_on_disk(2_000).1);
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

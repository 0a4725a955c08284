//! One query's recent windows. The newest have all of their rows, and the older their greatest.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::engine::output::{Cause, Listed, Listing, Verdict};
use crate::model::time::Millis;

/// So many windows that needed estimates are kept, however old.
const ESTIMATED_KEPT: usize = 8;

/// The queries share it. The last window to be written may pass it.
const BYTES_MAX: usize = 4 << 20;

/// The most of that window, for each query.
const WINDOW_BYTES_MAX: usize = 6 << 20;

#[derive(Debug)]
pub struct Row {
    pub now: Listed,
    /// The estimate that was written when the window closed, once that has been improved on.
    pub first: Option<Box<Listed>>,
}

/// One merge partition's share of a window.
#[derive(Debug)]
struct Share {
    verdict: Verdict,
    is_open: bool,
    /// What it lacked when its estimates were written.
    first_unread: Option<u64>,
    /// By key.
    rows: BTreeMap<Vec<u8>, Row>,
    /// How many rows it has, kept or not.
    groups: usize,
}

#[derive(Debug, Default)]
pub struct Window {
    shares: BTreeMap<i32, Share>,
    /// What its rows take, or 0 if they are few.
    bytes: usize,
}

#[derive(Debug)]
pub struct Windows {
    by_end: BTreeMap<Millis, Window>,
    bytes_max: usize,
}

impl Row {
    /// Takes a later word on its group. A preview's intervals are reckoned from less and less of the sample, so one may be
    /// wider than the last, or be missing. Each is as true as the other, so the row keeps the tighter.
    fn improve(&mut self, later: Listed, is_preview: bool, was_estimate: bool) {
        let width = |row: &Listed, at| row.interval(at).map(|[low, high]| high.as_f64() - low.as_f64());
        let is_tighter =
            |at| width(&self.now, at).is_none_or(|before| width(&later, at).is_some_and(|it| it <= before));
        if is_preview && !later.intervals.is_empty() && !(0..self.now.intervals.len()).all(is_tighter) {
            let (before, after) = (self.now.values(), later.values());
            let places = || (0..after.len().min(before.len())).map(|at| (at, is_tighter(at)));
            let values = Vec::from_iter(places().map(|(at, is_new)| if is_new { after[at] } else { before[at] }));
            let intervals = places().map(|(at, is_new)| if is_new { &later } else { &self.now }.interval(at)).collect();
            let values = serde_json::to_vec(&values).expect("they are JSON");
            return self.improve(Listed { values, intervals, ..later }, false, was_estimate);
        }
        let earlier = std::mem::replace(&mut self.now, later);
        if was_estimate {
            self.first.get_or_insert(earlier.into());
        }
    }
}

impl Share {
    fn new(verdict: Verdict) -> Self {
        Self { verdict, is_open: false, first_unread: None, rows: BTreeMap::new(), groups: 0 }
    }

    fn add(&mut self, Listing { verdict, cause, continues, of, rows, .. }: Listing) {
        let (was_estimate, before) = (self.verdict.unread > 0 && !self.is_open, self.rows.len());
        let is_change = matches!(cause, Cause::Early | Cause::Corrected);
        // A whole window leaves no other row standing.
        let mut earlier = if is_change || continues { BTreeMap::new() } else { std::mem::take(&mut self.rows) };
        for now in rows {
            let key = now.key.clone();
            match earlier.remove(&key).or_else(|| self.rows.remove(&key)) {
                _ if now.retracted => {}
                Some(mut row) => {
                    row.improve(now, cause == Cause::Previewed && verdict.unread > 0, was_estimate);
                    self.rows.insert(key, row);
                }
                None => _ = self.rows.insert(key, Row { now, first: None }),
            }
        }
        self.groups = match (is_change, continues) {
            // A row that is new here may be one that was not kept.
            (true, _) if self.groups > before => self.groups.max(of),
            (true, _) => (self.groups + self.rows.len() - before).max(of),
            (false, true) => self.groups + of,
            (false, false) => of,
        };
        if cause == Cause::Closed && verdict.unread > 0 {
            self.first_unread = Some(verdict.unread);
        }
        (self.verdict, self.is_open) = (verdict, cause == Cause::Early);
    }
}

impl Window {
    fn verdicts(&self) -> impl Iterator<Item = &Verdict> {
        self.shares.values().map(|share| &share.verdict)
    }

    pub fn span(&self) -> Range<Millis> {
        self.verdicts().next().map_or(0..0, |verdict| verdict.span.clone())
    }

    pub fn unread(&self) -> u64 {
        self.verdicts().map(|verdict| verdict.unread).max().unwrap_or(0)
    }

    pub fn first_unread(&self) -> Option<u64> {
        self.shares.values().filter_map(|share| share.first_unread).max()
    }

    pub fn is_final(&self) -> bool {
        self.verdicts().all(|verdict| verdict.is_final)
    }

    pub fn is_open(&self) -> bool {
        self.shares.values().any(|share| share.is_open)
    }

    pub fn groups(&self) -> usize {
        self.shares.values().map(|share| share.groups).sum()
    }

    pub fn rows(&self) -> impl Iterator<Item = &Row> {
        self.shares.values().flat_map(|share| share.rows.values())
    }

    pub fn row(&self, key: &[u8]) -> Option<&Row> {
        self.shares.values().find_map(|share| share.rows.get(key))
    }

    fn measure(&mut self) {
        let bytes = |row: &Row| row.now.bytes() * (1 + usize::from(row.first.is_some()));
        self.bytes = if self.rows().count() > Listing::FEW { self.rows().map(bytes).sum() } else { 0 };
    }

    /// Keeps so many of its greatest rows.
    fn thin(&mut self, most: usize) {
        let mut places = Vec::from_iter(self.rows().map(|row| (row.now.order(), &row.now.key)));
        if places.len() > most {
            let (order, key) = *places.select_nth_unstable(most).1;
            let (key, shares) = (key.clone(), self.shares.values_mut());
            shares.for_each(|share| share.rows.retain(|own, row| (row.now.order(), own) < (order, &key)));
        }
        self.measure();
    }
}

impl Windows {
    pub fn new(queries: usize) -> Self {
        Self { by_end: BTreeMap::new(), bytes_max: BYTES_MAX / queries }
    }

    pub fn add(&mut self, listing: Listing) {
        let end = listing.verdict.span.end;
        if listing.rows.is_empty() && !self.by_end.contains_key(&end) {
            return;
        }
        let window = self.by_end.entry(end).or_default();
        window.shares.entry(listing.verdict.shard).or_insert_with(|| Share::new(listing.verdict.clone())).add(listing);
        window.thin(Listing::MANY);
        while window.bytes > WINDOW_BYTES_MAX {
            window.thin(window.rows().count() * 3 / 4);
        }
        if self.by_end.len() > Listing::WINDOWS {
            let spared = Vec::from_iter(self.estimated().iter().map(|window| window.span().end));
            self.by_end.extract_if(.., |end, _| !spared.contains(end)).next();
        }
        let newest = self.by_end.keys().next_back().copied();
        let mut bytes: usize = self.by_end.values().map(|window| window.bytes).sum();
        for (_, window) in self.by_end.iter_mut().filter(|it| *it.0 != end && Some(*it.0) != newest && it.1.bytes > 0) {
            if bytes > self.bytes_max {
                bytes -= window.bytes;
                window.thin(Listing::FEW);
            }
        }
    }

    /// Forgets the rows that would never be seen to become final.
    pub fn release(&mut self, merge_partition: i32) {
        self.by_end.retain(|_, window| {
            window.shares.retain(|&of, share| of != merge_partition || share.verdict.is_final);
            !window.shares.is_empty()
        });
    }

    pub fn all(&self) -> impl DoubleEndedIterator<Item = &Window> {
        self.by_end.values()
    }

    pub fn get(&self, end: Millis) -> Option<&Window> {
        self.by_end.get(&end)
    }

    /// The newest that has closed, if any has.
    pub fn latest(&self) -> Option<&Window> {
        self.all().rfind(|window| !window.is_open()).or(self.all().next())
    }

    /// Some of those that needed estimates. The finished go first, but for the last of them. Then the middle goes: backfill
    /// works on the oldest, and the newest are the news.
    pub fn estimated(&self) -> Vec<&Window> {
        let mut windows = Vec::from_iter(self.all().filter(|it| it.unread() > 0 || it.first_unread().is_some()));
        while windows.len() > ESTIMATED_KEPT {
            let mut finished = (0..windows.len()).filter(|&at| windows[at].is_final());
            let oldest = finished.next().filter(|_| finished.next().is_some());
            windows.remove(oldest.unwrap_or(ESTIMATED_KEPT / 2 + 1));
        }
        windows
    }
}

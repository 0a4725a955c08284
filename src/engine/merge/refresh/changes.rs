//! Which routes have got rows, by pane. A route is known by its hash alone, so a rare one that shares it is written too.

use std::collections::BTreeMap;

use foldhash::HashSet;

use crate::model::time::Millis;

/// Past this many hashes, a pane counts as wholly changed. They take about 16 MB.
const HASHES_MAX: usize = 1 << 20;

/// Hashes that rise, or `None` for all.
pub type Routes = Option<Vec<u64>>;

/// Those in any of several.
pub fn union<'a>(all: impl Iterator<Item = &'a Routes>) -> Routes {
    let mut hashes = all.map(Option::as_deref).collect::<Option<Vec<_>>>()?.concat();
    hashes.sort_unstable();
    hashes.dedup();
    Some(hashes)
}

#[derive(Debug, Default)]
pub struct Changes {
    by_pane: BTreeMap<Millis, Option<HashSet<u64>>>,
    hashes: usize,
}

impl Changes {
    pub fn is_empty(&self) -> bool {
        self.by_pane.is_empty()
    }

    pub fn add(&mut self, start: Millis, hashes: impl Iterator<Item = u64>) {
        let mut hashes = hashes.peekable();
        if hashes.peek().is_some()
            && let Some(known) = self.by_pane.entry(start).or_insert_with(|| Some(HashSet::default()))
        {
            self.hashes += hashes.filter(|&hash| known.insert(hash)).count();
            if self.hashes > HASHES_MAX {
                self.add_all(start);
            }
        }
    }

    pub fn add_all(&mut self, start: Millis) {
        self.hashes -= self.by_pane.insert(start, None).flatten().map_or(0, |known| known.len());
    }

    /// Removes one pane's.
    pub fn take(&mut self, start: Millis) -> Routes {
        let mut hashes = Vec::from_iter(self.by_pane.remove(&start).unwrap_or(Some(HashSet::default()))?);
        self.hashes -= hashes.len();
        hashes.sort_unstable();
        Some(hashes)
    }

    pub fn starts(&self) -> Vec<Millis> {
        self.by_pane.keys().copied().collect()
    }
}

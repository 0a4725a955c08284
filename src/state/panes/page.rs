//! The part of a window that one transaction writes: its groups whose route has a hash in some range.
//!
//! Pages are cut by hash and not by key, because the checkpoint records where the next one starts, and a key might not
//! fit there.

use std::ops::RangeInclusive;

use super::priority;
use crate::state::key;

#[derive(Debug)]
pub struct Page<'a> {
    hashes: RangeInclusive<u64>,
    /// Whether the window has reached its limit of groups. Any key after `last_in` is then in the overflow.
    is_full: bool,
    last_in: Option<(u64, &'a [u8])>,
    /// The most groups that the whole window has.
    pub groups: usize,
}

/// Sorted, and each once.
fn in_order<T: Ord>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut items: Vec<T> = items.collect();
    items.sort_unstable();
    items.dedup();
    items
}

/// The hash at which a page of about `size` groups ends, of a window with these hashes in so many panes.
fn last_hash(hashes: impl Iterator<Item = u64>, size: usize, panes: usize) -> u64 {
    let (mut hashes, enough) = (Vec::from_iter(hashes), (size + 1).saturating_mul(panes));
    let has_more = hashes.len() > enough;
    if has_more {
        hashes.select_nth_unstable(enough);
        hashes.truncate(enough);
    }
    match in_order(hashes.into_iter()) {
        // Keys that share a route share a hash, so a few hashes may fill the page.
        few if has_more && few.len() <= size => few[few.len() - 1],
        least => *span(least, 0, size).end(),
    }
}

/// The range from `from` that holds the first `size` of the sorted hashes `left`. The last page runs to the end.
fn span(left: impl IntoIterator<Item = u64>, from: u64, size: usize) -> RangeInclusive<u64> {
    let mut last = left.into_iter().skip(size - 1);
    from..=last.next().filter(|_| last.next().is_some()).unwrap_or(u64::MAX)
}

impl<'a> Page<'a> {
    /// The page that starts at the hash `from`, with about `size` groups of a window that keeps `limit`.
    /// `rows` is the number of `keys`, of which each may come once for each of the window's `panes`.
    pub fn new(
        keys: impl Iterator<Item = &'a [u8]>,
        (rows, panes): (usize, usize),
        limit: usize,
        from: u64,
        size: usize,
    ) -> Self {
        let keys = keys.filter(|&key| key != key::OVERFLOW);
        if rows < limit {
            let hashes = if rows <= size {
                from..=u64::MAX
            } else {
                from..=last_hash(keys.map(key::route_hash).filter(|&hash| hash >= from), size, panes)
            };
            return Self { hashes, is_full: false, last_in: None, groups: rows };
        }
        let mut kept = in_order(keys.map(priority));
        kept.truncate(limit);
        let hashes = span(kept.iter().map(|&(hash, _)| hash).filter(|&hash| hash >= from), from, size);
        Self { hashes, is_full: kept.len() == limit, last_in: kept.last().copied(), groups: kept.len() }
    }

    /// Where the next page starts, if there is one.
    pub fn next(&self) -> Option<u64> {
        self.hashes.end().checked_add(1)
    }

    pub fn is_whole(&self) -> bool {
        self.hashes == (0..=u64::MAX)
    }

    /// Whether several keys may be counted in one group.
    pub(super) fn has_overflow(&self) -> bool {
        self.is_full
    }

    pub fn holds(&self, group: &[u8]) -> bool {
        self.is_whole() || self.hashes.contains(&key::route_hash(group))
    }

    /// The group that a key's records are counted in, if that is on this page.
    pub fn group_of<'k>(&self, key: &'k [u8]) -> Option<&'k [u8]> {
        let stays = !self.is_full || self.last_in.is_some_and(|last| priority(key) <= last);
        Some(if stays { key } else { key::OVERFLOW }).filter(|group| self.holds(group))
    }
}

//! The part of a window that one transaction writes: its groups with a key hash in some range.
//!
//! A hash, unlike a key, is sure to fit in a mark.

use std::ops::RangeInclusive;

use super::panes::standing;
use crate::aggregate::key;

#[derive(Debug)]
pub struct Page<'a> {
    hashes: RangeInclusive<u64>,
    /// Whether the window has all the groups that it may. Any key after `last_in` is then in the overflow.
    is_full: bool,
    last_in: Option<(u64, &'a [u8])>,
    /// The most groups that the whole window has.
    pub groups: usize,
}

impl<'a> Page<'a> {
    /// The page that starts at the hash `from`, with about `size` groups of a window that keeps `limit`.
    /// There are `rows` of the `keys`, which may repeat.
    pub fn new(keys: impl Iterator<Item = &'a [u8]>, rows: usize, limit: usize, from: u64, size: usize) -> Self {
        if rows < limit && rows <= size {
            return Self { hashes: from..=u64::MAX, is_full: false, last_in: None, groups: rows };
        }
        let mut staying: Vec<_> = keys.filter(|&key| key != key::OVERFLOW).map(standing).collect();
        staying.sort_unstable();
        staying.dedup();
        staying.truncate(limit);
        let left = &staying[staying.partition_point(|&(hash, _)| hash < from)..];
        let hashes = from..=if left.len() > size { left[size - 1].0 } else { u64::MAX };
        Self { hashes, is_full: staying.len() == limit, last_in: staying.last().copied(), groups: staying.len() }
    }

    /// Where the next page starts, if there is one.
    pub fn next(&self) -> Option<u64> {
        self.hashes.end().checked_add(1)
    }

    pub fn is_whole(&self) -> bool {
        self.hashes == (0..=u64::MAX)
    }

    pub fn holds(&self, group: &[u8]) -> bool {
        self.is_whole() || self.hashes.contains(&key::hash(group))
    }

    /// The group that a key's records are counted in, if that is on this page.
    pub fn group_of<'k>(&self, key: &'k [u8]) -> Option<&'k [u8]> {
        let stays = !self.is_full || self.last_in.is_some_and(|last| standing(key) <= last);
        Some(if stays { key } else { key::OVERFLOW }).filter(|group| self.holds(group))
    }
}

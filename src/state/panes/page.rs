//! The part of a window that one transaction writes: its groups whose route has a hash in some range.
//!
//! Pages are cut by hash and not by key, because the checkpoint records where the next one starts, and a key might not
//! fit there.

use std::ops::RangeInclusive;

use crate::state::spill::Loan;
use crate::state::{Rows, State, Table, key};

/// A key and its state in a window. A group's members come as one row for each set, whose `seen` is the set's size.
pub type Group<'a> = (&'a [u8], &'a State);

/// A page is full when it has either of these.
#[derive(Clone, Copy, Debug)]
pub struct PageSize {
    pub groups: usize,
    pub bytes: usize,
    /// Whether all groups are ranked together, so that a full page does not end with its route.
    pub is_one_route: bool,
}

impl PageSize {
    pub const WHOLE: Self = Self { groups: usize::MAX, bytes: usize::MAX, is_one_route: true };

    /// Twice itself, or twice what a page has.
    pub(super) fn doubled(self, page: &Page) -> Self {
        let (groups, bytes) = (self.groups.max(page.count()), self.bytes.max(page.decoded.bytes()));
        Self { groups: groups.saturating_mul(2), bytes: bytes.saturating_mul(2), ..self }
    }
}

#[derive(Debug)]
pub struct Page {
    pub(super) hashes: RangeInclusive<u64>,
    /// The groups that came from runs, in their order.
    pub(super) decoded: Rows,
    /// The others, by their places in a hash table.
    pub(super) loan: Option<Loan>,
    pub(super) places: Vec<usize>,
    /// By label and group.
    pub(super) samples: Table,
}

impl Page {
    pub(super) fn new(from: u64, loan: Option<Loan>) -> Self {
        let (decoded, places, samples) = Default::default();
        Self { hashes: from..=u64::MAX, decoded, loan, places, samples }
    }

    pub fn hashes(&self) -> RangeInclusive<u64> {
        self.hashes.clone()
    }

    /// Where the next page starts, if there is one.
    pub fn next(&self) -> Option<u64> {
        self.hashes.end().checked_add(1)
    }

    pub fn is_whole(&self) -> bool {
        self.hashes == (0..=u64::MAX)
    }

    fn count(&self) -> usize {
        self.decoded.count() + self.places.len()
    }

    #[inline]
    pub(super) fn has(&self, size: PageSize) -> bool {
        self.count() >= size.groups.max(1) || self.decoded.bytes() >= size.bytes.max(1)
    }

    /// Each level's are together, and each route's among those are in the order of their keys. If the page is a whole
    /// window, all are in that order.
    pub fn groups(&self) -> Vec<Group<'_>> {
        let mut groups = Vec::from_iter(self.decoded.iter().map(|(_, key, state)| (key, state)));
        if let Some(loan) = &self.loan {
            groups.extend(self.places.iter().map(|&place| loan.rows().group_at(place)));
        }
        if self.is_whole() {
            key::sort(&mut groups, |group| group.0);
        } else {
            groups.sort_by_key(|group| key::tag_of(group.0));
        }
        groups
    }

    /// Each one's label, group and state, in no order.
    pub fn samples(&self) -> impl Iterator<Item = (i64, &[u8], &State)> {
        self.samples.rows().iter()
    }

    /// Drops the groups that `keep` refuses, with their members and samples.
    pub fn retain(&mut self, keep: impl Fn(&[u8]) -> bool) {
        let mut is_kept = false;
        std::mem::take(&mut self.decoded).drain(|label, key, state| {
            is_kept = if key::set_of(key).is_some() { is_kept } else { keep(key) };
            if is_kept {
                self.decoded.push(label, key, state);
            }
        });
        if let Some(loan) = &self.loan {
            self.places.retain(|&place| keep(loan.rows().at(place).1));
        }
        std::mem::take(&mut self.samples).drain(|label, key, state| {
            if keep(key) {
                *self.samples.state(label, key) = state;
            }
        });
    }
}

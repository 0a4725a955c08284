//! The part of a window that one transaction writes: its groups whose route has a hash in some range.
//!
//! Pages are cut by hash and not by key, because the checkpoint records where the next one starts, and a key might not
//! fit there. Runs are sorted by that hash, so all pages of a window together read it once.
//!
//! A window that is a single hash table is read where it is. Encoding its sketches and decoding them again would add
//! a third to the job's CPU, where most groups have few records.

use std::ops::RangeInclusive;

use crate::model::time::Millis;
use crate::state::spill::{self, Decoder, Lost, Merger, Run};
use crate::state::{Rows, State, Table, key};

/// About how many times the size of its encoding a state takes in memory.
const DECODED_SIZE: usize = 8;

/// A key and its state in a window. A group's members come as one row for each set, whose `seen` is the set's size.
pub type Group<'a> = (&'a [u8], &'a State);

/// A page ends with the route that takes it to either of these.
#[derive(Clone, Copy, Debug)]
pub struct PageSize {
    pub groups: usize,
    pub bytes: usize,
}

impl PageSize {
    pub const WHOLE: Self = Self { groups: usize::MAX, bytes: usize::MAX };
}

#[derive(Debug)]
pub struct Page {
    hashes: RangeInclusive<u64>,
    groups: Rows,
    /// In place of those: the start of a pane, and places in its hash table.
    pub(super) unsealed: Option<(Millis, Vec<usize>)>,
    /// By label and group.
    samples: Table,
    /// The most groups that the whole window has.
    pub window_groups: usize,
}

impl Page {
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

    pub(super) fn groups(&self) -> impl Iterator<Item = Group<'_>> {
        self.groups.iter().map(|(_, key, state)| (key, state))
    }

    /// Each one's label, group and state, in no order.
    pub fn samples(&self) -> impl Iterator<Item = (i64, &[u8], &State)> {
        self.samples.rows().iter()
    }
}

/// One window, ready to be read.
#[derive(Debug)]
pub struct Scan {
    runs: Vec<Run>,
    /// In place of those: the start of a pane, and the hash and place of each row of its hash table, in order.
    unsealed: Option<(Millis, Vec<(u64, usize)>)>,
    /// The most groups that it keeps.
    groups: usize,
    /// If it has as many as it may, the keys from this hash and key on are counted in the overflow.
    cut: Option<(u64, Vec<u8>)>,
}

impl Scan {
    /// This reads the window once more, if it may have `groups_max`.
    pub fn new(runs: Vec<Run>, groups_max: usize, decoder: &impl Decoder) -> Result<Self, Lost> {
        let rows = runs.iter().map(Run::rows).sum();
        if rows < groups_max {
            return Ok(Self { runs, unsealed: None, groups: rows, cut: None });
        }
        let (mut merger, mut groups, mut cut) = (Merger::new(&runs, 0), 0, (groups_max == 0).then(Default::default));
        while cut.is_none()
            && let Some(row) = merger.next(decoder)?
        {
            groups += usize::from(row.key != key::OVERFLOW);
            // It is right after the last group, because samples may have keys that the panes have already cut.
            cut = (groups == groups_max).then(|| (row.hash, [&row.key[..], &[0]].concat()));
        }
        Ok(Self { runs, unsealed: None, groups, cut })
    }

    /// Of the pane that starts at `start`, unless it has members, which only a merge counts.
    pub fn of_unsealed(start: Millis, rows: &Rows) -> Option<Self> {
        let scan =
            || Self { runs: Vec::new(), unsealed: Some((start, spill::sorted(rows))), groups: rows.count(), cut: None };
        rows.iter().all(|(_, key, _)| key::set_of(key).is_none()).then(scan)
    }

    pub fn is_of_unsealed(&self) -> bool {
        self.unsealed.is_some()
    }

    #[inline]
    fn is_past_cut(&self, hash: u64, key: &[u8]) -> bool {
        self.cut.as_ref().is_some_and(|cut| (hash, key) >= (cut.0, &cut.1))
    }

    /// The page that starts at the hash `from`.
    pub fn page(&self, samples: &[Run], from: u64, mut size: PageSize, decoder: &impl Decoder) -> Result<Page, Lost> {
        let sample_bytes = DECODED_SIZE * samples.iter().map(Run::bytes).sum::<usize>();
        size.groups = size.groups.min(size.bytes.saturating_div((sample_bytes / self.groups.max(1)).max(1)).max(1));
        let (mut groups, mut last) = self.groups(from, size, decoder)?;
        let unsealed = self.unsealed.as_ref().map(|(start, order)| {
            let rest = &order[order.partition_point(|&(hash, _)| hash < from)..];
            let full = rest.get(size.groups - 1).map(|&(hash, _)| hash);
            last = full.filter(|&hash| hash < rest[rest.len() - 1].0).unwrap_or(u64::MAX);
            (*start, rest.iter().take_while(|&&(hash, _)| hash <= last).map(|&(_, row)| row).collect())
        });
        let (hashes, mut overflow, mut table) = (from..=last, State::default(), Table::default());

        let mut merger = Merger::new(samples, from);
        while let Some(row) =
            merger.next(decoder)?.filter(|row| row.hash <= last && !self.is_past_cut(row.hash, &row.key))
        {
            if row.key != key::OVERFLOW {
                let state = row.take_state(decoder);
                table.state(row.label, &row.key).absorb(state);
            }
        }
        if hashes.contains(&key::hash(key::OVERFLOW)) {
            self.overflow(&self.runs, decoder, |_, state| overflow.absorb(state))?;
            self.overflow(samples, decoder, |label, state| table.state(label, key::OVERFLOW).absorb(state))?;
        }
        if overflow.seen > 0 {
            groups.push(0, key::OVERFLOW, overflow);
        }
        Ok(Page { hashes, groups, unsealed, samples: table, window_groups: self.groups })
    }

    /// A page's groups but for the overflow, and the hash at which it ends.
    fn groups(&self, from: u64, size: PageSize, decoder: &impl Decoder) -> Result<(Rows, u64), Lost> {
        let (mut merger, mut groups) = (Merger::new(&self.runs, from), Rows::default());
        let (mut last_hash, mut last_set) = (from, None);
        while let Some(row) = merger.next(decoder)?.filter(|row| !self.is_past_cut(row.hash, &row.key)) {
            if row.key == key::OVERFLOW {
                continue;
            }
            if row.hash != last_hash
                && groups.count() > 0
                && (groups.count() >= size.groups || groups.bytes() >= size.bytes)
            {
                return Ok((groups, last_hash));
            }
            // Members are counted as they pass, so a set of any size takes no memory here.
            let set = key::set_of(&row.key);
            if set.is_some() && set == last_set {
                groups.last_state().seen += 1;
            } else {
                let state = if set.is_some() { State::of_count(1) } else { row.take_state(decoder) };
                groups.push(0, &row.key, state);
            }
            (last_hash, last_set) = (row.hash, set);
        }
        Ok((groups, u64::MAX))
    }

    /// Hands over the label and state of each row that belongs to the overflow: its own, and all past the cut.
    fn overflow(&self, runs: &[Run], decoder: &impl Decoder, mut each: impl FnMut(i64, State)) -> Result<(), Lost> {
        let own = key::hash(key::OVERFLOW);
        let mut merger = Merger::new(runs, own);
        while let Some(row) = merger.next(decoder)?.filter(|row| row.hash == own) {
            if row.key == key::OVERFLOW {
                each(row.label, row.take_state(decoder));
            }
        }
        let Some((from, _)) = self.cut else { return Ok(()) };
        let mut merger = Merger::new(runs, from);
        while let Some(row) = merger.next(decoder)? {
            if row.key != key::OVERFLOW && self.is_past_cut(row.hash, &row.key) {
                each(row.label, row.take_state(decoder));
            }
        }
        Ok(())
    }
}

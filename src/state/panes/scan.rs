//! A window as it was at one moment, to be read a [`Page`] at a time. Later changes to its panes do not show in it.
//!
//! Runs are sorted by the hash that pages are cut by, so all pages of a window together read it once.
//!
//! A window that is a single hash table is read where it is. Encoding its sketches and decoding them again would add
//! a third to the job's CPU, where most groups have few records.

use super::{Page, PageSize};
use crate::state::spill::{self, Decoder, Loan, Lost, Merger, Pool, Run};
use crate::state::{State, key};

/// About how many times the size of its encoding a state takes in memory.
const DECODED_SIZE: usize = 8;

/// A row's place in the order of a run: its route's hash, and its key.
type Position<'k> = (u64, &'k [u8]);

#[derive(Debug, Default)]
pub struct Scan {
    runs: Vec<Run>,
    /// Beside those: a hash table, and the hash and place of each of its rows, in the order of a run.
    loan: Option<Loan>,
    order: Vec<(u64, usize)>,
    samples: Vec<Run>,
    /// The most groups that it keeps.
    groups: usize,
    /// If it has as many as it may, the keys from this hash and key on are counted in the overflow.
    cut: Option<(u64, Vec<u8>)>,
}

impl Scan {
    /// This reads the window once more, if it may have `groups_max`.
    pub(super) fn of_runs(runs: Vec<Run>, groups_max: usize, decoder: &impl Decoder) -> Result<Self, Lost> {
        let mut scan = Self::from(&runs[..]);
        if scan.groups >= groups_max {
            let mut merger = Merger::new(&runs, 0);
            (scan.groups, scan.cut) = (0, (groups_max == 0).then(Default::default));
            while scan.cut.is_none()
                && let Some(row) = merger.next(decoder)?
            {
                scan.groups += usize::from(row.key != key::OVERFLOW);
                // It is right after the last group, because samples may have keys that the panes have already cut.
                scan.cut = (scan.groups == groups_max).then(|| (row.hash, [&row.key[..], &[0]].concat()));
            }
        }
        Ok(scan)
    }

    pub(super) fn of_loan(loan: Loan) -> Self {
        Self { order: spill::sorted(loan.rows()), groups: loan.rows().count(), loan: Some(loan), ..Self::default() }
    }

    pub(super) fn with_samples(self, samples: Vec<Run>) -> Self {
        Self { samples, ..self }
    }

    /// Adds groups whose keys are not in its hash table. They do not count towards its limit.
    pub fn add(&mut self, runs: &[Run]) {
        self.groups += runs.iter().map(Run::rows).sum::<usize>();
        self.runs.extend_from_slice(runs);
    }

    /// Those of a scan that has no hash table.
    pub fn runs(&self) -> &[Run] {
        assert!(self.loan.is_none(), "a table that is lent is in no run");
        &self.runs
    }

    /// Drops all routes but those with these hashes, which rise.
    pub fn select(&mut self, hashes: &[u64], pool: &Pool, decoder: &impl Decoder) -> Result<(), Lost> {
        self.samples = vec![Merger::select(&self.samples, hashes, pool, decoder)?];
        self.runs = vec![Merger::select(self.runs(), hashes, pool, decoder)?];
        self.groups = self.runs[0].rows();
        Ok(())
    }

    /// The most groups that the window has.
    pub fn groups(&self) -> usize {
        self.groups
    }

    #[inline]
    fn is_past_cut(&self, position: Position<'_>) -> bool {
        self.cut.as_ref().is_some_and(|cut| position >= (cut.0, &cut.1))
    }

    /// The page that starts at the hash `from`. It ends with the route that fills it. If that route would fill it twice,
    /// `thin` is given the page so far, to drop the groups that cannot matter.
    pub fn page(
        &self,
        from: u64,
        mut size: PageSize,
        decoder: &impl Decoder,
        mut thin: impl FnMut(&mut Page) -> Result<(), Lost>,
    ) -> Result<Page, Lost> {
        let sample_bytes = DECODED_SIZE * self.samples.iter().map(Run::bytes).sum::<usize>();
        size.groups = size.groups.min(size.bytes / (sample_bytes / self.groups.max(1)).max(1));
        let (mut page, mut samples) = (Page::new(from, self.loan.clone()), Merger::new(&self.samples, from));
        let (mut cursor, mut crowded) = (Cursor::new(self, from), size.doubled(&page));
        let mut last = from;
        loop {
            let Some((hash, key)) = cursor.peek()? else {
                last = u64::MAX;
                break;
            };
            if hash != last && !size.is_one_route && page.has(size) {
                break;
            } else if page.has(crowded) && key::set_of(key).is_none() {
                page.hashes = from..=last;
                self.add_samples(&mut samples, |position| position < (hash, key), &mut page, decoder)?;
                thin(&mut page)?;
                crowded = size.doubled(&page);
            }
            last = hash;
            cursor.take(&mut page, decoder)?;
        }
        page.hashes = from..=last;
        self.add_samples(&mut samples, |(hash, _)| hash <= last, &mut page, decoder)?;
        if page.hashes.contains(&key::hash(key::OVERFLOW)) {
            self.add_overflow(&mut page, decoder)?;
        }
        Ok(page)
    }

    fn add_samples(
        &self,
        samples: &mut Merger,
        is_due: impl Fn(Position<'_>) -> bool,
        page: &mut Page,
        decoder: &impl Decoder,
    ) -> Result<(), Lost> {
        while samples.peek()?.is_some_and(|position| is_due(position) && !self.is_past_cut(position)) {
            if let Some(row) = samples.next(decoder)?.filter(|row| row.key != key::OVERFLOW) {
                let state = row.take_state(decoder);
                page.samples.state(row.label, &row.key).absorb(state);
            }
        }
        Ok(())
    }

    fn add_overflow(&self, page: &mut Page, decoder: &impl Decoder) -> Result<(), Lost> {
        let mut overflow = State::default();
        self.overflow(&self.runs, decoder, |_, state| overflow.absorb(state))?;
        if overflow.seen > 0 {
            page.decoded.push(0, key::OVERFLOW, overflow);
        }
        self.overflow(&self.samples, decoder, |label, state| page.samples.state(label, key::OVERFLOW).absorb(state))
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
            if row.key != key::OVERFLOW && self.is_past_cut((row.hash, &row.key)) {
                each(row.label, row.take_state(decoder));
            }
        }
        Ok(())
    }
}

impl From<&[Run]> for Scan {
    fn from(runs: &[Run]) -> Self {
        let mut scan = Self::default();
        scan.add(runs);
        scan
    }
}

/// The groups of a scan's runs and of its hash table, in one order.
struct Cursor<'s> {
    scan: &'s Scan,
    merger: Merger,
    /// What is left of the hash table.
    order: &'s [(u64, usize)],
    /// Whether the row that was last peeked at is in the hash table.
    is_lent: bool,
    last_set: Option<usize>,
}

impl<'s> Cursor<'s> {
    fn new(scan: &'s Scan, from: u64) -> Self {
        let order = &scan.order[scan.order.partition_point(|&(hash, _)| hash < from)..];
        Self { scan, merger: Merger::new(&scan.runs, from), order, is_lent: false, last_set: None }
    }

    #[inline]
    fn peek(&mut self) -> Result<Option<Position<'_>>, Lost> {
        let merged = self.merger.peek()?.filter(|&position| !self.scan.is_past_cut(position));
        let lent = self.order.first().zip(self.scan.loan.as_ref());
        let lent = lent.map(|(&(hash, place), loan)| (hash, loan.rows().at(place).1));
        self.is_lent = lent.is_some_and(|lent| merged.is_none_or(|merged| lent < merged));
        Ok(if self.is_lent { lent } else { merged })
    }

    /// Adds the row that was last peeked at to a page. The overflow of the runs is left for the end.
    #[inline]
    fn take(&mut self, page: &mut Page, decoder: &impl Decoder) -> Result<(), Lost> {
        if self.is_lent {
            page.places.extend(self.order.split_off_first().map(|&(_, place)| place));
        } else if let Some(row) = self.merger.next(decoder)?.filter(|row| row.key != key::OVERFLOW) {
            // Members are counted as they pass, so a set of any size takes no memory here.
            let set = key::set_of(&row.key);
            if set.is_some() && set == self.last_set {
                page.decoded.last_state().seen += 1;
            } else {
                let state = if set.is_some() { State::of_count(1) } else { row.take_state(decoder) };
                page.decoded.push(0, &row.key, state);
            }
            self.last_set = set;
        }
        Ok(())
    }
}

//! What a merge partition holds for its open windows: the panes, and the offsets that windows may lack.
//!
//! Each remembers the first parcel that added to it, which is where a replay would have to begin.

use std::collections::BTreeMap;

use crate::aggregate::{State, Table};
use crate::block::Offset;
use crate::output::{Message, RowWriter, Verdict};
use crate::parcel::{self, Unread};
use crate::plan::Job;
use crate::time::{Millis, NEVER};
use crate::window::Windows;

#[derive(Debug, Default)]
pub struct Panes {
    /// By start.
    panes: BTreeMap<Millis, (Offset, Table)>,
    /// By the ends of the last and the first window that they are missing from.
    unread: BTreeMap<(Millis, Millis), (Offset, u64)>,
}

impl Panes {
    /// This is where a key that the grouping split among reducers becomes whole again.
    pub fn add(&mut self, offset: Offset, pane: &parcel::Pane) {
        let (_, table) = self.panes.entry(pane.start).or_insert_with(|| (offset, Table::default()));
        for row in &pane.rows {
            table.state(pane.start, row.key.as_bytes()).merge(&State { seen: row.seen.unsigned_abs() });
        }
    }

    pub fn add_unread(&mut self, windows: Windows, offset: Offset, unread: &Unread) {
        let ends = (windows.last_end(unread.before - 1), windows.first_end(unread.after));
        self.unread.entry(ends).or_insert((offset, 0)).1 += unread.offsets.unsigned_abs();
    }

    pub fn first_start(&self) -> Option<Millis> {
        self.panes.keys().next().copied()
    }

    /// The end of the last window with data.
    pub fn last_end(&self, windows: Windows) -> Millis {
        self.panes.keys().next_back().map_or(NEVER, |&start| windows.last_end(start))
    }

    /// The most records that the window ending at `end` may lack.
    pub fn unread(&self, end: Millis) -> u64 {
        let touching = self.unread.range((end, NEVER)..).filter(|&(&(_, first), _)| first <= end);
        touching.map(|(_, &(_, offsets))| offsets).sum()
    }

    /// The end of the last window that can share a ledger row with the one ending at `end`: both are empty, and
    /// lack the same. A gap of years thus costs one row.
    pub fn alike_until(&self, windows: Windows, end: Millis) -> Millis {
        let next_pane = self.panes.range(end - windows.size..).next().map(|(&start, _)| start.max(end));
        let change =
            |(&(last, first), _): (&(Millis, Millis), _)| if first > end { first - windows.every } else { last };
        self.unread.range((end, NEVER)..).map(change).chain(next_pane).min().unwrap_or(Millis::MAX)
    }

    /// Adds a row for each group in the verdict's span, in the order of their keys.
    pub fn write_rows(&self, job: &Job, verdict: &Verdict, messages: &mut Vec<Message>) {
        let tables = self.panes.range(verdict.span.clone()).map(|(_, (_, table))| table);
        let mut rows: Vec<_> =
            tables.flat_map(|table| table.rows().iter()).map(|(_, key, state)| (key, state)).collect();
        rows.sort_unstable_by_key(|&(key, _)| key);
        let writer = RowWriter::new(job, verdict);
        for group in rows.chunk_by(|a, b| a.0 == b.0) {
            let mut whole = State::default();
            group.iter().for_each(|(_, state)| whole.merge(state));
            messages.push(writer.row(group[0].0, &whole));
        }
    }

    /// The first parcel that a window ending after `frontier` needs.
    pub fn first_offset(&self, windows: Windows, frontier: Millis) -> Option<Offset> {
        let panes = self.panes.range(first_live(windows, frontier)..).map(|(_, &(offset, _))| offset);
        panes.chain(self.unread.range((frontier + 1, NEVER)..).map(|(_, &(offset, _))| offset)).min()
    }

    pub fn drop_closed(&mut self, windows: Windows, frontier: Millis) {
        self.panes = self.panes.split_off(&first_live(windows, frontier));
        self.unread = self.unread.split_off(&(frontier + 1, NEVER));
    }
}

/// The least start of a pane that is part of a window ending after `frontier`.
fn first_live(windows: Windows, frontier: Millis) -> Millis {
    frontier.saturating_sub(windows.size) + 1
}

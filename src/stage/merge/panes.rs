//! The panes of a merge partition's windows that are not final.
//!
//! Each remembers the first parcel that added to it, which is where a replay would have to begin.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::aggregate::{State, Table};
use crate::block::Offset;
use crate::checkpoint::Mark;
use crate::parcel;
use crate::time::{Millis, NEVER};
use crate::window::Windows;

/// By start.
#[derive(Debug, Default)]
pub struct Panes(BTreeMap<Millis, (Offset, Table)>);

impl Panes {
    /// This is where a key that the grouping split among reducers becomes whole again.
    pub fn add(&mut self, offset: Offset, pane: &parcel::Pane) {
        let (_, table) = self.0.entry(pane.start).or_insert_with(|| (offset, Table::default()));
        pane.rows.iter().for_each(|row| table.state(pane.start, row.key.as_bytes()).merge(&row.state()));
    }

    /// The start of the first pane, or `limit` if that comes first. A job's ledger begins there.
    pub fn first_start(&self, limit: Millis) -> Millis {
        self.0.keys().next().map_or(limit, |&start| start.min(limit))
    }

    /// The end of the last window with data.
    pub fn last_end(&self, windows: Windows) -> Millis {
        self.0.keys().next_back().map_or(NEVER, |&start| windows.last_end(start))
    }

    /// The end of the last window in a run of empty ones from that ending at `end`; `end` if that is not empty.
    pub fn empty_until(&self, windows: Windows, end: Millis) -> Millis {
        self.0.range(end - windows.size..).next().map_or(Millis::MAX, |(&start, _)| start.max(end))
    }

    /// Calls `each` for the groups of a window, in the order of their keys.
    pub fn groups(&self, window: Range<Millis>, mut each: impl FnMut(&[u8], &State)) {
        let tables = self.0.range(window).map(|(_, (_, table))| table);
        let mut rows: Vec<_> =
            tables.flat_map(|table| table.rows().iter()).map(|(_, key, state)| (key, state)).collect();
        rows.sort_unstable_by_key(|&(key, _)| key);
        for group in rows.chunk_by(|a, b| a.0 == b.0) {
            let mut whole = State::default();
            group.iter().for_each(|(_, state)| whole.merge(state));
            each(group[0].0, &whole);
        }
    }

    /// The first parcel that the windows which are not final need.
    pub fn first_offset(&self, windows: Windows, mark: &Mark) -> Option<Offset> {
        let needed = self.0.iter().filter(|&(&start, _)| !mark.is_final(start, windows.last_end(start)));
        needed.map(|(_, &(offset, _))| offset).min()
    }

    pub fn drop_final(&mut self, windows: Windows, mark: &Mark) {
        self.0.retain(|&start, _| !mark.is_final(start, windows.last_end(start)));
    }
}

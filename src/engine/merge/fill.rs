//! `fill`: a group that was seen recently gets a row in a window that has no record of it.
//!
//! Panes are kept for that much longer, so a replay or a snapshot brings back which groups those are. Their keys are
//! copied to panes of their own, which slide as a hopping window does, with no states to merge.

use std::collections::BTreeSet;

use super::reading::Reading;
use super::regroup::regroup;
use super::state::MergeState;
use crate::expr::Scratch;
use crate::model::time::Millis;
use crate::model::window_spec::WindowSpec;
use crate::state::key;
use crate::state::panes::{PageSize, PaneStore, Request, Scan};
use crate::state::spill::{Lost, Merger, Pool, Run, SpillTable};

#[derive(Debug)]
pub struct Fill {
    /// Each pane's keys, at the last level of each query.
    keys: PaneStore,
    /// The panes that have changed since their keys were copied.
    stale: BTreeSet<Millis>,
}

impl Fill {
    pub fn new(windows: WindowSpec, pool: &Pool) -> Option<Self> {
        (windows.timing.fill > 0)
            .then(|| Self { keys: PaneStore::new(windows, usize::MAX, pool), stale: BTreeSet::new() })
    }

    pub fn handle_pane(&mut self, start: Millis) {
        self.stale.insert(start);
    }

    /// Drops the panes whose start `keep` refuses.
    pub fn retain(&mut self, keep: impl Fn(Millis) -> bool) {
        self.stale.retain(|&start| keep(start));
        self.keys.retain(keep);
    }
}

impl MergeState {
    /// The groups that were seen within `fill` before a window, with no records.
    pub fn recent_keys(&mut self, request: &Request, size: PageSize, scratch: &mut Scratch) -> Result<Vec<Run>, Lost> {
        let Some(mut fill) = self.fill.take() else { return Ok(Vec::new()) };
        let window = self.windows.pane(request.window.start - self.windows.timing.fill)..request.window.start;
        for start in fill.stale.extract_if(window.clone(), |_| true) {
            let table = &mut fill.keys.open(start).groups;
            *table = SpillTable::new(&self.pool);
            table.add(self.keys_of(start, size, scratch)?);
        }
        let scan = fill.keys.scan(Request { window, needs_samples: false, ..*request }, &self.program.pipeline)?;
        self.fill = Some(fill);
        Ok(scan.runs().into())
    }

    fn keys_of(&mut self, start: Millis, size: PageSize, scratch: &mut Scratch) -> Result<Run, Lost> {
        let scan = Scan::from(&self.panes.runs(start..=start, false)[..]);
        let mut reading = Reading::plain(start..self.windows.first_end(start), scan);
        regroup(&mut reading, self, size, scratch)?;
        let is_last = |key: &[u8]| self.queries().any(|(.., it)| it.last().group_by.tag == key::tag_of(key));
        Merger::new(reading.scan.runs(), 0).into_run_where(&self.pool, &self.program.pipeline, |row| {
            row.clear();
            Ok(row.key != key::OVERFLOW && key::set_of(&row.key).is_none() && is_last(&row.key))
        })
    }
}

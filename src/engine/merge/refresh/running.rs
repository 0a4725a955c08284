//! The running totals of a query that removes duplicates, and then groups what is left.
//!
//! Grouping all of a day's records again for each refresh would cost more as the day went on. But nearly every change is
//! a record with a new id, which can be added to the totals, or a duplicate, which changes nothing. Only when an earlier
//! duplicate with other values takes the place of a record are they counted anew.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::changes::Routes;
use crate::engine::merge::reading::Reading;
use crate::engine::merge::state::MergeState;
use crate::engine::merge::{memory, regroup};
use crate::expr::{Datum, Scratch};
use crate::job::pipeline::Aggregate;
use crate::model::time::Millis;
use crate::model::window_spec::WindowSpec;
use crate::state::panes::{PageSize, PaneStore, Scan};
use crate::state::spill::{Lost, Merger, Pool, Run};
use crate::state::{Table, key};

#[derive(Debug)]
pub struct RunningTotals {
    /// The groups of the second level.
    pub totals: PaneStore,
    /// By pane, the groups of the first level that those were made from.
    counted: BTreeMap<Millis, Vec<Run>>,
}

impl RunningTotals {
    /// `None` for any other query, or for windows of more than one pane.
    pub fn new(aggregate: &Aggregate, windows: WindowSpec, pool: &Pool) -> Option<Self> {
        let removes_duplicates = matches!(&aggregate.levels[..], [first, _] if first.first_rank().is_none() && first.group_by.values.only_picks());
        (removes_duplicates && windows.kind.tumbling().is_some())
            .then(|| Self { totals: PaneStore::new(windows, usize::MAX, pool), counted: BTreeMap::new() })
    }

    /// Drops the panes whose start `keep` refuses. If they are needed again, they are counted anew.
    pub fn retain(&mut self, keep: impl Fn(Millis) -> bool) {
        self.counted.retain(|&start, _| keep(start));
        self.totals.retain(keep);
    }

    /// Brings a pane's totals up to date. `changed` are all of its routes that have got rows since the last time. Returns the
    /// routes of the totals that have changed.
    pub fn update(
        &mut self,
        state: &mut MergeState,
        (start, changed): (Millis, Routes),
        size: PageSize,
        scratch: &mut Scratch,
    ) -> Result<Routes, Lost> {
        let (runs, span) = (state.panes.runs(start..=start, false), start..state.windows.first_end(start));
        if let Some((before, hashes)) = self.counted.insert(start, runs.clone()).zip(changed) {
            let (mut updated, mut chunks) = (Vec::new(), hashes.chunks(size.groups));
            let is_added = loop {
                let Some(hashes) = chunks.next() else { break true };
                let select = |runs| Merger::select(runs, hashes, &state.pool, &state.program.pipeline);
                let readings =
                    [select(&before)?, select(&runs)?].map(|run| Reading::plain(span.clone(), Scan::from(&[run][..])));
                let Some(mut added) = new_rows(state, &readings, scratch)? else { break false };
                let totals = &mut self.totals.open(start).groups;
                added.drain(|label, key, state| {
                    updated.push(key::route_hash(key));
                    totals.merge(key, label, state);
                });
                totals.settle(memory::table_rows_max(&state.program.plan), &state.program.pipeline, |label| label)?;
                totals.seal();
            };
            if is_added {
                return Ok(super::changes::union([&Some(updated)].into_iter()));
            }
        }
        let totals = &mut self.totals.open(start).groups;
        *totals = regroup::group(&Reading::plain(span, Scan::from(&runs[..])), 1, state, size, scratch)?;
        totals.seal();
        Ok(None)
    }
}

/// The rows of the first level that are in the second reading and not in the first, in their groups of the next level.
/// `None` if a row of the first has changed or gone.
fn new_rows(state: &MergeState, [before, now]: &[Reading; 2], scratch: &mut Scratch) -> Result<Option<Table>, Lost> {
    let (index, query, aggregate) = state.queries().next().expect("the query has its windowing to itself");
    let (level, spell) =
        ((query, &aggregate.levels[0]), |columns: &[Datum<'_>]| Vec::from_iter(columns.iter().map(|it| it.to_json())));
    scratch.query.set(index);
    let mut counted = HashMap::default();
    let page = before.page(state, 0, PageSize::WHOLE, scratch)?;
    before.window(&page).each_row(level, scratch, |key, columns| _ = counted.insert(key.to_vec(), spell(columns)));

    let (mut page, mut same) = (now.page(state, 0, PageSize::WHOLE, scratch)?, 0);
    if !counted.is_empty() {
        now.window(&page).each_row(level, scratch, |key, it| {
            same += usize::from(counted.get(key).is_some_and(|was| *was == spell(it)))
        });
        page.retain(|key| !counted.contains_key(key));
    }
    let mut added = Table::default();
    now.window(&page).regroup(level, scratch, &mut added);
    Ok((same == counted.len()).then_some(added))
}

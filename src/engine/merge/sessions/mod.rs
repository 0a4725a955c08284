//! Session windows.
//!
//! Their panes are as long as the gap, so a group's state in one pane is a *fragment* of one session. It has the times of
//! its first and last records. Fragments merge as any states do, in any order, and are joined into sessions only when
//! they are read ([`reader`]). [`timers`] say which groups to read, and when.
//!
//! A pane is *retired* once all sessions that stop in it are final. The fragments that go on are added to the next
//! pane, so a session of any length takes about three. A replay brings back some fragments of final sessions, but what
//! those make ends no later than the whole did, and so counts as final too.

mod reader;
mod timers;
mod write;

use std::collections::BTreeMap;

pub use write::Wanted;

use super::state::MergeState;
use crate::engine::checkpoint::MergeCheckpoint;
use crate::engine::partials::flat::FlatPane;
use crate::model::time::Millis;
use crate::model::window::Windows;
use crate::model::window_spec::{SESSION_TICK, WindowSpec};
use crate::state::spill::{Decoder, Lost, MergedRow, Merger, Pool};
use crate::state::{key, session_times};
use timers::Timers;

#[derive(Debug)]
pub struct Sessions {
    gap: Millis,
    /// By pane, the earliest time in its fragments.
    firsts: BTreeMap<Millis, Millis>,
    /// Those of closing, and those of releasing. With one set, the sessions that are held would crowd out the others.
    timers: [Timers; 2],
}

impl Sessions {
    pub fn new(gap: Millis, pool: &Pool, merge_partitions: i32) -> Self {
        let timers = [true, false].map(|is_complete| Timers::new(pool, merge_partitions, is_complete));
        Self { gap, firsts: BTreeMap::new(), timers }
    }

    fn tick(&self) -> WindowSpec {
        let length = self.gap.min(SESSION_TICK);
        Windows { size: length, every: length, lateness: 0 }.into()
    }

    /// The windows that unread ranges are kept by.
    pub fn ticks(&self, windows: WindowSpec) -> WindowSpec {
        WindowSpec { kind: self.tick().kind, ..windows }
    }

    pub fn handle_pane(&mut self, pane: &FlatPane) {
        let mut earliest = Millis::MAX;
        for (row, [first, last]) in pane.rows.iter().filter_map(|row| Some((row, session_times(row.cells)?))) {
            let hash = key::route_hash(row.key);
            self.timers.iter_mut().for_each(|timers| timers.set(last + self.gap, hash));
            earliest = earliest.min(first);
        }
        self.firsts.entry(pane.start).and_modify(|it| *it = earliest.min(*it)).or_insert(earliest);
        self.timers.iter_mut().for_each(Timers::fit);
    }

    /// No record before this could change a session that is not final.
    pub fn untouched_to(&self, checkpoint: &MergeCheckpoint) -> Millis {
        self.firsts.values().fold(checkpoint.final_to(), |least, &first| least.min(first)).saturating_sub(self.gap)
    }

    pub fn drop_final(&mut self, checkpoint: &MergeCheckpoint) {
        self.timers[0].drop_to(checkpoint.frontier);
        self.timers[1].drop_to(checkpoint.final_to());
    }
}

impl MergeState {
    /// It must have replayed all that `checkpoint` rests on, or it could not tell which fragments go on.
    pub fn retire_panes(&mut self, checkpoint: &MergeCheckpoint) -> Result<(), Lost> {
        let Some(sessions) = &mut self.sessions else { return Ok(()) };
        let (gap, decoder, panes) = (sessions.gap, &self.program.pipeline, self.first_offsets.len());
        while let Some(pane) = self.first_offsets.first_entry().filter(|it| it.key() + 2 * gap <= checkpoint.final_to())
        {
            let (start, first_offset) = pane.remove_entry();
            let next = start + gap;
            sessions.firsts.remove(&start);
            let Some(next_offset) = self.first_offsets.get_mut(&next) else { continue };

            let (mut later, mut goes_on, mut earliest) =
                (Merger::new(&self.panes.runs(next..=next, false), 0), false, Millis::MAX);
            let carried =
                Merger::new(&self.panes.runs(start..=start, false), 0).into_run_where(&self.pool, decoder, |row| {
                    // Members and markers follow their group.
                    if let Some([first, last]) = session_times(row.encoded(decoder).2) {
                        goes_on = first_time(&mut later, row, decoder)?.is_some_and(|resumed| resumed < last + gap);
                        earliest = if goes_on { earliest.min(first) } else { earliest };
                    }
                    Ok(goes_on)
                })?;
            if carried.rows() > 0 {
                *next_offset = first_offset.min(*next_offset);
                sessions.firsts.entry(next).and_modify(|it| *it = earliest.min(*it));
                self.panes.open(next).groups.add(carried);
            }
        }
        if self.first_offsets.len() < panes {
            self.panes.retain(|start| self.first_offsets.contains_key(&start));
        }
        Ok(())
    }
}

/// That of a group's fragment in a pane, if it has one. Groups must be asked for in the order of a run.
fn first_time(pane: &mut Merger, group: &MergedRow, decoder: &impl Decoder) -> Result<Option<Millis>, Lost> {
    pane.skip_to(group.hash)?;
    while pane.peek()?.is_some_and(|next| next <= (group.hash, &group.key)) {
        if let Some(row) = pane.next(decoder)?.filter(|row| row.key == group.key) {
            return Ok(session_times(row.encoded(decoder).2).map(|[first, _]| first));
        }
    }
    Ok(None)
}

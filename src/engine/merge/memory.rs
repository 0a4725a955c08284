//! What is spilled, and when. Nothing reads a held window until its debt is paid, so those go to the disk at once. All
//! else goes only when the state has outgrown `runtime.state_memory`, the coldest first.

use std::cmp::Reverse;

use super::partition::MergePartition;
use crate::engine::finding::Finding;
use crate::job::plan::Plan;
use crate::model::time::Seconds;
use crate::state::spill::{Pool, SpillTable};

/// Held windows are looked for this often, and whenever the state has grown by this much, as it does in a replay.
const SWEEP_EVERY: Seconds = 1.0;
const SWEEP_BYTES: usize = 32 << 20;

/// The most rows of a hash table, however much memory there is. Sealing one holds up the stage for about a fifth of a
/// second for each million. A smaller table gets rows that a larger one would have merged, so it costs more CPU.
pub fn table_rows_max(plan: &Plan) -> usize {
    let millions = plan.overload.deadline().map_or(4.0, |target| target.as_secs_f64().clamp(0.25, 4.0));
    (millions * 1e6) as usize
}

#[derive(Debug)]
pub struct StateMemory {
    pub pool: Pool,
    swept_at: Seconds,
    /// The pool's moment at the last sweep, and the memory that was left in use.
    swept: (u64, usize),
}

impl StateMemory {
    pub fn new(pool: Pool) -> Self {
        Self { pool, swept_at: f64::NEG_INFINITY, swept: (0, 0) }
    }

    /// Also tries a disk again that has refused. Returns a finding if it still does.
    pub fn handle_tick<'a>(
        &mut self,
        now: Seconds,
        partitions: impl Iterator<Item = &'a mut MergePartition>,
    ) -> Option<Finding> {
        let is_due = now - self.swept_at >= SWEEP_EVERY;
        if is_due {
            self.swept_at = now;
            self.pool.retry();
        }
        self.fit(is_due, partitions);
        self.pool.refusal().filter(|_| is_due && !self.pool.is_stuck()).map(Finding::DiskRefused)
    }

    pub fn handle_folded<'a>(&mut self, partitions: impl Iterator<Item = &'a mut MergePartition>) {
        self.fit(self.pool.usage().memory > self.swept.1 + SWEEP_BYTES, partitions);
    }

    fn fit<'a>(&mut self, sweeps: bool, partitions: impl Iterator<Item = &'a mut MergePartition>) {
        let limit = self.pool.limit();
        if !sweeps && self.pool.shrink_to(limit) {
            return;
        }
        let mut tables: Vec<_> = partitions.flat_map(MergePartition::tables).collect();
        if sweeps {
            // One that backfill is adding to stays, or each message would become a run.
            tables
                .iter_mut()
                .filter(|(is_held, _)| *is_held)
                .for_each(|(_, it)| it.chill_if_unused_since(self.swept.0));
            self.pool.write_cold();
            self.swept = (self.pool.moment(), self.pool.usage().memory);
        }
        if !self.pool.shrink_to(limit) {
            // It frees more than it must, so that the next message does not take another look at every table.
            self.seal_coldest(tables, limit - limit / 8);
        }
    }

    fn seal_coldest(&self, mut tables: Vec<(bool, &mut SpillTable)>, goal: usize) {
        let moment = self.pool.moment();
        tables.retain(|(_, table)| table.coldness(moment).is_some());
        tables.sort_by_key(|(is_held, table)| Reverse((*is_held, table.coldness(moment))));
        for (_, table) in tables.into_iter().take_while(|_| self.pool.usage().memory > goal) {
            table.seal();
        }
        self.pool.shrink_to(goal);
    }
}

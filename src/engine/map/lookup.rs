//! A pause for the schema registry.
//!
//! A block that meets an unknown schema is set aside, and mapped again once the registry has answered. Meanwhile
//! nothing is admitted or shed and no partition is idle: a registry that is down is neither overload nor silence.

use super::{Action, MapStage, MapTask};
use crate::model::block::Record;
use crate::model::time::{Now, Seconds};
use crate::record::catalog::SchemaId;

#[derive(Debug)]
pub struct Lookup<R> {
    /// When the first tick found the stage paused.
    pub since: Option<Seconds>,
    tasks: Vec<MapTask<R>>,
}

impl<R: Record> MapStage<R> {
    pub(super) fn set_aside(&mut self, task: MapTask<R>, unknown: Vec<SchemaId>) {
        // One question at a time. If its answer does not help a block, that block asks the next.
        if self.lookup.is_none() {
            self.actions.push_back(Action::LookUp(unknown));
        }
        self.lookup.get_or_insert_with(|| Lookup { since: None, tasks: Vec::new() }).tasks.push(task);
    }

    /// The decoder's catalog now has the answers to the last [`Action::LookUp`].
    pub fn handle_looked_up(&mut self, now: Now) {
        let Lookup { since, tasks } = self.lookup.take().expect("only a question has an answer");
        if since.is_some_and(|since| now.steady - since > self.admission.slice_time()) {
            // What has gathered is a backlog, which is never given up, even with `backfill = false`.
            for (&partition, input) in &mut self.sources {
                input.cursor.backlog_end = self.admission.start_backlog(partition);
            }
        }
        let lease = self.lease;
        tasks.into_iter().filter(|task| task.ticket.lease == lease).for_each(|task| self.run(task));
    }
}

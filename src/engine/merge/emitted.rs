//! Emitted keys: the groups that have had a provisional row in a window.
//!
//! If `top`, `max_groups`, `HAVING` or `QUALIFY` later leaves such a group without a final row, its row must be retracted. A replay could
//! not work out which groups those are, because that depends on how much had been read when the window was written. So
//! the transaction that writes the rows also writes their keys to its own partition of the partials topic, and the
//! stage learns them by reading them back.
//!
//! A key is sent when its row appears, and again when that is retracted. So the row stands if the key was sent an odd
//! number of times, and a ranking that is refreshed retracts each of its former leaders once.

use std::collections::BTreeMap;

use super::state::MergeState;
use crate::engine::checkpoint::MergeCheckpoint;
use crate::engine::output::Message;
use crate::engine::partials::packer::{self, Packer, Runs};
use crate::engine::partials::{self, Partials};
use crate::model::block::Offset;
use crate::model::time::Millis;
use crate::state::State;
use crate::state::spill::{Decoder, Lost, Pool, Run, SpillTable};

/// What one step has to remember of its provisional rows.
#[derive(Debug, Default)]
pub struct Echo {
    /// By the window's end.
    pub keys: Vec<(Millis, Vec<Vec<u8>>)>,
    /// Those of sessions are rows of their panes, by whose starts they are here.
    pub markers: BTreeMap<Millis, Runs>,
}

impl Echo {
    pub fn is_empty(&self) -> bool {
        self.keys.is_empty() && self.markers.is_empty()
    }

    /// Adds its messages. The last carries `read_to`, which tells the reader that it has them all.
    pub fn send(self, state: &MergeState, read_to: Offset, messages: &mut Vec<Message>) {
        if self.is_empty() {
            return;
        }
        let mut packer = state.packer(Partials::default(), messages);
        self.keys.iter().for_each(|(end, keys)| keys.iter().for_each(|key| pack(&mut packer, *end, key)));
        self.markers.into_iter().for_each(|(start, runs)| packer.pane(start, None, runs));
        packer.room(0).echo = Some(read_to);
        packer.send();
    }
}

pub fn pack(packer: &mut Packer<'_>, end: Millis, key: &[u8]) {
    let emitted = &mut packer.room(key.len()).shown;
    let window = emitted.pop_if(|last| last.end == end).unwrap_or(partials::Emitted { end, keys: Vec::new() });
    emitted.push_mut(window).keys.push(packer::text(key));
}

#[derive(Debug, Default)]
pub struct EmittedKeys {
    /// By the window's end. Each is counted as often as it was sent.
    keys: BTreeMap<Millis, SpillTable>,
    /// The `read_to` of the last step whose keys have all been read back.
    complete_to: Option<Offset>,
}

impl EmittedKeys {
    pub fn fold(&mut self, partials: &Partials, pool: &Pool, decoder: &impl Decoder) -> Result<(), Lost> {
        for window in &partials.shown {
            let table = self.keys.entry(window.end).or_insert_with(|| SpillTable::new(pool));
            window.keys.iter().for_each(|key| table.merge(key.as_bytes(), 0, State::of_count(1)));
            table.settle(usize::MAX, decoder, |label| label)?;
        }
        self.complete_to = partials.echo.or(self.complete_to);
        Ok(())
    }

    /// Whether all keys up to the checkpoint are known. Until then, no window can be given its final rows.
    pub fn is_complete(&self, checkpoint: &MergeCheckpoint) -> bool {
        !checkpoint.awaits_echo || self.complete_to == Some(checkpoint.read_to)
    }

    /// Those of the window that ends at `end`, as they are now.
    pub fn of(&mut self, end: Millis) -> Vec<Run> {
        self.keys.get_mut(&end).map_or(Vec::new(), |table| table.seal().into())
    }

    /// Each window's, with its end.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (Millis, &mut SpillTable)> {
        self.keys.iter_mut().map(|(&end, table)| (end, table))
    }

    pub fn drop_final(&mut self, checkpoint: &MergeCheckpoint) {
        self.keys.retain(|&end, _| !checkpoint.is_final(end - 1, end));
    }
}

//! Emitted keys: the groups that have had a provisional row in a window.
//!
//! If `top`, `max_groups`, `HAVING` or `QUALIFY` later leaves such a group without a final row, its row must be retracted. A replay could
//! not work out which groups those are, because that depends on how much had been read when the window was written. So
//! the transaction that writes the rows also writes their keys to its own partition of the partials topic, and the
//! stage learns them by reading them back.

use std::collections::{BTreeMap, BTreeSet};

use super::state::MergeState;
use crate::engine::checkpoint::MergeCheckpoint;
use crate::engine::output::Message;
use crate::engine::partials::packer::{self, Packer};
use crate::engine::partials::{self, Partials};
use crate::model::block::Offset;
use crate::model::time::Millis;

/// Adds messages with the keys of one step, given by their window's end. The last message carries `read_to`, which
/// tells the reader that it has them all.
pub fn send(state: &MergeState, windows: &[(Millis, Vec<Vec<u8>>)], read_to: Offset, messages: &mut Vec<Message>) {
    if windows.is_empty() {
        return;
    }
    let mut packer = state.packer(Partials::default(), messages);
    windows.iter().for_each(|(end, keys)| keys.iter().for_each(|key| pack(&mut packer, *end, key)));
    packer.room(0).echo = Some(read_to);
    packer.send();
}

fn pack(packer: &mut Packer<'_>, end: Millis, key: &[u8]) {
    let emitted = &mut packer.room(key.len()).shown;
    let window = emitted.pop_if(|last| last.end == end).unwrap_or(partials::Emitted { end, keys: Vec::new() });
    emitted.push_mut(window).keys.push(packer::text(key));
}

#[derive(Debug, Default)]
pub struct EmittedKeys {
    /// By the window's end.
    keys: BTreeMap<Millis, BTreeSet<Vec<u8>>>,
    /// The `read_to` of the last step whose keys have all been read back.
    complete_to: Option<Offset>,
}

impl EmittedKeys {
    pub fn fold(&mut self, partials: &Partials) {
        for window in &partials.shown {
            self.keys.entry(window.end).or_default().extend(window.keys.iter().map(|key| key.as_bytes().to_vec()));
        }
        self.complete_to = partials.echo.or(self.complete_to);
    }

    /// Whether all keys up to the checkpoint are known. Until then, no window can be given its final rows.
    pub fn is_complete(&self, checkpoint: &MergeCheckpoint) -> bool {
        !checkpoint.awaits_echo || self.complete_to == Some(checkpoint.read_to)
    }

    pub fn of(&self, end: Millis) -> impl Iterator<Item = &[u8]> {
        self.keys.get(&end).into_iter().flatten().map(Vec::as_slice)
    }

    /// Adds all keys to a snapshot.
    pub fn pack(&self, packer: &mut Packer<'_>) {
        self.keys.iter().for_each(|(&end, keys)| keys.iter().for_each(|key| pack(packer, end, key)));
    }

    pub fn drop_final(&mut self, checkpoint: &MergeCheckpoint) {
        self.keys.retain(|&end, _| !checkpoint.is_final(end - 1, end));
    }
}

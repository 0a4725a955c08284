//! How much a new owner of a merge partition would have to replay, and when to spare it that with a snapshot.

use std::collections::VecDeque;

use crate::model::block::Offset;

/// The fixed cost of reading a message, as the number of bytes that take as long to fold.
const MESSAGE_COST: usize = 256;

/// A snapshot is taken only in place of this many times its size in partials. So snapshots cost a quarter of what has
/// changed at most, and where keys do not repeat there are none.
const SPACING: usize = 4;

/// Past this many messages, the older ones are known only roughly.
const MESSAGES_MAX: usize = 4_096;

#[derive(Debug, Default)]
pub struct Replay {
    /// Stretches of messages from the committed offset on: the last offset of each, and the bytes folded before it.
    messages: VecDeque<(Offset, usize)>,
    folded: usize,
    /// No snapshot is thought of before this much is folded.
    not_before: usize,
}

impl Replay {
    pub fn handle_partials(&mut self, offset: Offset, bytes: usize) {
        if self.messages.len() == MESSAGES_MAX {
            let (older, newer) = self.messages.make_contiguous().split_at(MESSAGES_MAX / 2);
            self.messages = older.chunks(2).map(|pair| (pair[1].0, pair[0].1)).chain(newer.iter().copied()).collect();
        }
        self.messages.push_back((offset, self.folded));
        self.folded += bytes + MESSAGE_COST;
    }

    /// A part of a snapshot was sent, or restored. Its size was only guessed when it was taken.
    pub fn handle_snapshot(&mut self, bytes: usize) {
        self.not_before += SPACING * bytes;
    }

    pub fn handle_committed(&mut self, replay_from: Offset) {
        self.messages.drain(..self.first_from(replay_from));
    }

    /// What has been folded from this offset on, or somewhat more.
    pub fn bytes_from(&self, offset: Offset) -> usize {
        self.messages.get(self.first_from(offset)).map_or(0, |&(_, before)| self.folded - before)
    }

    /// Whether a replay could be `allowed` bytes or more. This is quick to tell.
    pub fn may_be_too_long(&self, allowed: usize) -> bool {
        self.folded >= self.not_before && self.bytes_from(Offset::MIN) >= allowed
    }

    /// Whether to take a snapshot of about `size`, in place of a replay from `replay_from`.
    pub fn is_worth(&mut self, size: usize, replay_from: Offset, allowed: usize) -> bool {
        let (bytes, wanted) = (self.bytes_from(replay_from), allowed.max(SPACING * size));
        // Measuring the size visits every pane, so it waits for a part of what is lacking.
        self.not_before = self.folded + wanted.saturating_sub(bytes).min(allowed) / 2;
        bytes >= wanted
    }

    fn first_from(&self, offset: Offset) -> usize {
        self.messages.partition_point(|&(at, _)| at < offset)
    }
}

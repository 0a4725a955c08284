//! How much a new owner of a merge partition would have to replay, and when to spare it that with a snapshot.

use std::collections::VecDeque;

use crate::model::block::Offset;

/// The fixed cost of reading a message, as the number of bytes that take as long to fold.
const MESSAGE_COST: usize = 256;

/// This many times a snapshot's size is folded before the next. So snapshots add a quarter at most to the work, and
/// one that is too large to commit is not tried again at once.
const SPACING: usize = 4;

#[derive(Debug, Default)]
pub struct Replay {
    /// Each message from the committed offset on, with the bytes folded before it.
    messages: VecDeque<(Offset, usize)>,
    folded: usize,
    /// No snapshot is taken before this much is folded.
    not_before: usize,
}

impl Replay {
    pub fn handle_partials(&mut self, offset: Offset, bytes: usize) {
        self.messages.push_back((offset, self.folded));
        self.folded += bytes + MESSAGE_COST;
    }

    /// A part of a snapshot was sent, or restored.
    pub fn handle_snapshot(&mut self, bytes: usize) {
        self.not_before = self.not_before.max(self.folded) + SPACING * bytes;
    }

    pub fn handle_committed(&mut self, replay_from: Offset) {
        self.messages.drain(..self.first_from(replay_from));
    }

    /// Whether to take a snapshot, because a replay from `replay_from` would read `allowed` bytes or more.
    pub fn is_too_long(&self, replay_from: impl FnOnce() -> Offset, allowed: usize) -> bool {
        let is_over =
            |first: usize| self.messages.get(first).is_some_and(|&(_, before)| self.folded - before >= allowed);
        self.folded >= self.not_before && is_over(0) && is_over(self.first_from(replay_from()))
    }

    fn first_from(&self, replay_from: Offset) -> usize {
        self.messages.partition_point(|&(offset, _)| offset < replay_from)
    }
}

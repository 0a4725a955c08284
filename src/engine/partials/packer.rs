//! Splits one merge partition's partials into messages that Kafka takes.

use crate::engine::output::{Destination, Message};
use crate::engine::partials::{Partials, Row};
use crate::state::State;

/// A message is split at this size, well under Kafka's default limit. A larger item has one to itself.
const MESSAGE_BYTES_ENOUGH: usize = 512 << 10;

/// The most that an item takes in a message, its key and cells aside.
const ITEM_BYTES: usize = 24;

/// The most that a range of offsets and its times take in a message.
pub const RANGE_BYTES: usize = 64;

pub fn row(key: &[u8], state: &State) -> Row {
    Row { key: text(key), seen: state.seen as i64, cells: state.encode_cells() }
}

/// A key as partials hold it.
pub fn text(key: &[u8]) -> String {
    str::from_utf8(key).expect("a key is JSON").into()
}

#[derive(Debug)]
pub struct Packer<'a> {
    merge_partition: i32,
    /// What every message repeats.
    blank: &'a Partials,
    open: Partials,
    bytes: usize,
    messages: &'a mut Vec<Message>,
}

impl<'a> Packer<'a> {
    pub fn new(merge_partition: i32, blank: &'a Partials, messages: &'a mut Vec<Message>) -> Self {
        Self { merge_partition, blank, open: blank.clone(), bytes: 0, messages }
    }

    /// The message to add an item of this size to. If the open one is full, it is sent and a new one begun.
    pub fn room(&mut self, bytes: usize) -> &mut Partials {
        if self.bytes > 0 && self.bytes + ITEM_BYTES + bytes > MESSAGE_BYTES_ENOUGH {
            self.send();
        }
        self.bytes += ITEM_BYTES + bytes;
        &mut self.open
    }

    /// Ends the open message.
    pub fn send(&mut self) {
        let value = std::mem::replace(&mut self.open, self.blank.clone()).encode();
        self.messages.push(Message { to: Destination::Partials(self.merge_partition), key: Vec::new(), value });
        self.bytes = 0;
    }
}

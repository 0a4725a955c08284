//! Splits what one merge partition is to be told into parcels that fit a Kafka message.

use crate::engine::output::{Destination, Message};
use crate::engine::partials::{Parcel, Row};
use crate::state::State;

/// A parcel is split at this size, well under Kafka's default limit. A larger item has one to itself.
const PARCEL_BYTES: usize = 512 << 10;

/// The most that an item takes in a parcel, its key and cells aside.
const ITEM_BYTES: usize = 24;

/// The most that a range of offsets and its times take in a parcel.
pub const RANGE_BYTES: usize = 64;

pub fn row(key: &[u8], state: &State) -> Row {
    Row { key: text(key), seen: state.seen as i64, cells: state.encode_cells() }
}

/// A key as parcels hold it.
pub fn text(key: &[u8]) -> String {
    str::from_utf8(key).expect("a key is JSON").into()
}

#[derive(Debug)]
pub struct Packer<'a> {
    shard: i32,
    /// What every parcel repeats.
    blank: &'a Parcel,
    open: Parcel,
    bytes: usize,
    messages: &'a mut Vec<Message>,
}

impl<'a> Packer<'a> {
    pub fn new(shard: i32, blank: &'a Parcel, messages: &'a mut Vec<Message>) -> Self {
        Self { shard, blank, open: blank.clone(), bytes: 0, messages }
    }

    /// The parcel to add an item of this size to.
    pub fn room(&mut self, bytes: usize) -> &mut Parcel {
        if self.bytes > 0 && self.bytes + ITEM_BYTES + bytes > PARCEL_BYTES {
            self.send();
        }
        self.bytes += ITEM_BYTES + bytes;
        &mut self.open
    }

    /// Ends the open parcel.
    pub fn send(&mut self) {
        let value = std::mem::replace(&mut self.open, self.blank.clone()).encode();
        self.messages.push(Message { to: Destination::Partials(self.shard), key: Vec::new(), value });
        self.bytes = 0;
    }
}

//! Splits one merge partition's partials into messages that Kafka takes.

use crate::engine::output::{Destination, Message};
use crate::engine::partials::flat::{FlatPane, FlatPartials, FlatRow, FlatRows};
use crate::engine::partials::{Partials, Run};
use crate::job::plan::Job;
use crate::model::time::Millis;
use crate::state::State;

/// A message is split at this size, well under Kafka's default limit. A larger item has one to itself.
const MESSAGE_BYTES_ENOUGH: usize = 512 << 10;

/// A pane's rows go into messages in runs of up to this size. A larger row is a run by itself.
const RUN_BYTES: usize = 64 << 10;

/// The most that an item takes in a message, its key and cells aside.
const ITEM_BYTES: usize = 24;

/// The most that a range of offsets and its times take in a message.
pub const RANGE_BYTES: usize = 64;

/// A key as partials hold it.
pub fn text(key: &[u8]) -> String {
    str::from_utf8(key).expect("a key is JSON").into()
}

/// The rows of one pane, on their way to a [`Packer`].
#[derive(Debug, Default)]
pub struct Runs {
    full: Vec<FlatRows>,
    open: FlatRows,
    /// Where a row's cells are encoded.
    cells: Vec<u8>,
}

impl Runs {
    #[inline]
    pub fn push(&mut self, key: &[u8], state: &State) {
        let mut cells = std::mem::take(&mut self.cells);
        cells.clear();
        state.put_cells(&mut cells);
        self.push_encoded(key, state.seen, &cells);
        self.cells = cells;
    }

    #[inline]
    pub fn push_encoded(&mut self, key: &[u8], seen: u64, cells: &[u8]) {
        if self.open.bytes() > 0 && self.open.bytes() + ITEM_BYTES + key.len() + cells.len() > RUN_BYTES {
            self.full.push(std::mem::take(&mut self.open));
        }
        self.open.push(FlatRow { key, seen: seen as i64, cells });
    }
}

#[derive(Debug)]
pub struct Packer<'a> {
    merge_partition: i32,
    /// What every message repeats.
    blank: FlatPartials,
    open: FlatPartials,
    bytes: usize,
    messages: &'a mut Vec<Message>,
}

impl<'a> Packer<'a> {
    pub fn new(
        job: &Job,
        (merge_partition, windowing): (i32, usize),
        blank: Partials,
        messages: &'a mut Vec<Message>,
    ) -> Self {
        let windowing = job.fingerprint.is_sql().then_some(windowing as i32);
        let blank = FlatPartials { windowing, ..Partials { fingerprint: job.fingerprint.clone(), ..blank }.into() };
        Self { merge_partition, open: blank.clone(), blank, bytes: 0, messages }
    }

    /// The message to add an item of this size to. If the open one is full, it is sent and a new one begun.
    pub fn room(&mut self, bytes: usize) -> &mut Partials {
        if self.bytes > 0 && self.bytes + ITEM_BYTES + bytes > MESSAGE_BYTES_ENOUGH {
            self.send();
        }
        self.bytes += ITEM_BYTES + bytes;
        &mut self.open.rest
    }

    /// Adds a pane, even if it has no rows.
    pub fn pane(&mut self, start: Millis, stratum: Option<i32>, runs: Runs) {
        for rows in runs.full.into_iter().chain([runs.open]) {
            self.room(rows.bytes());
            self.open.panes.push(FlatPane { start, stratum, rows });
        }
    }

    /// Sets the [reach](super::Annex::reach) of every message. A checkpoint may fall between any two.
    pub fn reach(&mut self, time: Option<Millis>) {
        (self.open.annex.reach, self.blank.annex.reach) = (time, time);
    }

    /// Adds the run of a stratum that the open message has.
    pub fn run(&mut self, run: Run) {
        self.open.annex.runs.push(run);
    }

    /// Says how many offsets were scanned of the unread range that was added last.
    pub fn scanned(&mut self, offsets: i64) {
        if offsets > 0 {
            let FlatPartials { rest, annex, .. } = &mut self.open;
            annex.scanned.resize(rest.snapshot.as_ref().map_or(rest.unread.len(), |part| part.lacks.len()) - 1, 0);
            annex.scanned.push(offsets);
        }
    }

    /// Ends the open message.
    pub fn send(&mut self) {
        let value = std::mem::replace(&mut self.open, self.blank.clone()).encode();
        self.messages.push(Message { to: Destination::Partials(self.merge_partition), key: Vec::new(), value });
        self.bytes = 0;
    }
}

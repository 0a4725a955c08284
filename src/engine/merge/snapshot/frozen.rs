//! One windowing's state as of a snapshot's offset, and its way into messages.

use std::collections::{BTreeMap, VecDeque};

use crate::engine::checkpoint::MergeCheckpoint;
use crate::engine::merge::emitted;
use crate::engine::merge::state::MergeState;
use crate::engine::merge::strata::Strata;
use crate::engine::output::Message;
use crate::engine::partials::packer::{self, Packer, RANGE_BYTES, Runs};
use crate::engine::partials::{Pane, Partials, Progress, Row, Sample, Snapshot, UnreadRange};
use crate::model::block::Offset;
use crate::model::time::Millis;
use crate::state::spill::{Decoder, Lost, Merger};

/// A stratum's rows are scattered among the others, and each part that has some repeats the stratum. So a part takes
/// this much of them at least.
const SAMPLES_LEAST: usize = 16 << 10;

#[derive(Debug)]
enum Item {
    /// By its label.
    Stratum(i64),
    /// With its offsets that were scanned.
    Unread(UnreadRange, i64),
    /// These two have their pane's start.
    Groups(Millis, Box<Merger>),
    Samples(Millis, Box<Merger>),
    /// With the window's end.
    Emitted(Millis, Box<Merger>),
}

#[derive(Debug)]
pub struct Frozen {
    pub windowing: usize,
    strata: Strata,
    /// What is still to be sent. Strata come before their samples.
    items: VecDeque<Item>,
    progress: Vec<Progress>,
}

fn part(message: &mut Partials) -> &mut Snapshot {
    message.snapshot.as_mut().expect("every message of a snapshot is a part of it")
}

impl Frozen {
    pub fn of(state: &mut MergeState) -> Self {
        let mut items: VecDeque<_> = state.strata.labels().map(Item::Stratum).collect();
        items.extend(state.unread.iter().map(|(range, scanned)| Item::Unread(range, scanned)));
        for (start, pane) in state.panes.iter_mut() {
            items.push_back(Item::Groups(start, Merger::new(pane.groups.seal(), 0).into()));
            items.push_back(Item::Samples(start, Merger::new(pane.samples.seal(), 0).into()));
        }
        items
            .extend(state.emitted.iter_mut().map(|(end, keys)| Item::Emitted(end, Merger::new(keys.seal(), 0).into())));
        let progress = state.progress.values().copied().collect();
        Self { windowing: state.windowing, strata: state.strata.clone(), items, progress }
    }

    /// Adds messages of the snapshot `of`, until they have used up `room` bytes. Returns whether that was all.
    /// It leaves out what only windows need that are final in `checkpoint`.
    pub fn send(
        &mut self,
        of: Offset,
        state: &MergeState,
        checkpoint: &MergeCheckpoint,
        room: &mut usize,
        messages: &mut Vec<Message>,
    ) -> Result<bool, Lost> {
        let blank = Partials { snapshot: Some(Snapshot { of, ..Snapshot::default() }), ..Partials::default() };
        let mut sender = Sender { packer: state.packer(blank, messages), room, strata: &self.strata };
        while let Some(item) = self.items.front_mut().filter(|_| *sender.room > 0) {
            let is_needed = match *item {
                Item::Groups(start, _) | Item::Samples(start, _) => state.needs_pane(checkpoint, start),
                Item::Emitted(end, _) => !checkpoint.is_final(end - 1, end),
                Item::Stratum(_) | Item::Unread(..) => true,
            };
            if !is_needed || sender.send(item, &state.program.pipeline)? {
                self.items.pop_front();
            }
        }
        if self.items.is_empty() {
            let last = sender.packer.room(RANGE_BYTES * self.progress.len());
            last.progress = std::mem::take(&mut self.progress);
            part(last).is_last = self.windowing + 1 == state.program.pipeline.windowings.len();
        }
        sender.packer.send();
        Ok(self.items.is_empty())
    }
}

struct Sender<'a> {
    packer: Packer<'a>,
    /// The bytes that the part still takes.
    room: &'a mut usize,
    strata: &'a Strata,
}

impl Sender<'_> {
    /// Returns whether all of it is sent.
    fn send(&mut self, item: &mut Item, decoder: &impl Decoder) -> Result<bool, Lost> {
        match item {
            Item::Stratum(label) => {
                self.sample(*label, 0, Vec::new());
                self.strata.run(*label).into_iter().for_each(|run| self.packer.run(run));
            }
            Item::Unread(range, scanned) => {
                part(self.packer.room(RANGE_BYTES)).lacks.push(*range);
                self.packer.scanned(*scanned);
            }
            Item::Groups(start, rows) => {
                let mut runs = Runs::default();
                let is_all = take(rows, self.room, decoder, |_, key, seen, cells| runs.push_encoded(key, seen, cells))?;
                // Even a pane with no rows is sent, because it decides which windows get a ledger row of their own.
                self.packer.pane(*start, None, runs);
                return Ok(is_all);
            }
            Item::Samples(start, rows) => {
                let (mut by_label, mut room) = (BTreeMap::<_, Vec<_>>::new(), SAMPLES_LEAST.max(*self.room));
                let is_all = take(rows, &mut room, decoder, |label, key, seen, cells| {
                    let row = Row { key: packer::text(key), seen: seen as i64, cells: cells.into() };
                    by_label.entry(self.strata.relabel(label)).or_default().push(row);
                })?;
                *self.room = room.saturating_sub(SAMPLES_LEAST.saturating_sub(*self.room));
                by_label.into_iter().for_each(|(label, rows)| self.sample(label, *start, rows));
                return Ok(is_all);
            }
            Item::Emitted(end, keys) => {
                return take(keys, self.room, decoder, |_, key, times, _| {
                    (0..2 - times % 2).for_each(|_| emitted::pack(&mut self.packer, *end, key))
                });
            }
        }
        *self.room = self.room.saturating_sub(RANGE_BYTES / 2);
        Ok(true)
    }

    /// Adds a stratum, with some of its rows in the pane that starts at `start`.
    fn sample(&mut self, label: i64, start: Millis, rows: Vec<Row>) {
        let Some((stratum, repaid)) = self.strata.get(label) else { return };
        let empty = Sample { stratum, repaid, panes: Vec::new() };
        part(self.packer.room(2 * RANGE_BYTES)).samples.push(empty.clone());
        for row in rows {
            // The row may begin a new message.
            let samples = &mut part(self.packer.room(row.bytes())).samples;
            let sample = samples.pop().unwrap_or_else(|| empty.clone());
            let panes = &mut samples.push_mut(sample).panes;
            let pane = panes.pop().unwrap_or(Pane { start, stratum: None, rows: Vec::new() });
            panes.push_mut(pane).rows.push(row);
        }
    }
}

/// Hands over each row's label, key, records and cells, while there is `room`. Returns whether that was all.
fn take(
    rows: &mut Merger,
    room: &mut usize,
    decoder: &impl Decoder,
    mut each: impl FnMut(i64, &[u8], u64, &[u8]),
) -> Result<bool, Lost> {
    while *room > 0 {
        let Some(row) = rows.next(decoder)? else { return Ok(true) };
        let (label, (key, seen, cells)) = (row.label, row.encoded(decoder));
        *room = room.saturating_sub(key.len() + cells.len() + 3);
        each(label, key, seen, cells);
    }
    Ok(false)
}

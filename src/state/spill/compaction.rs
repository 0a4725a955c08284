//! Merging a table's runs into one, a few rows at a time, so that keys which repeat do not fill the disk.
//!
//! This is also where a table is held to its limit of groups: in a run's order, those that stay come first.

use std::ops::Range;

use super::run::RunWriter;
use super::{Decoder, Lost, Merger, Pool, Run};
use crate::state::{State, key};

/// Runs after the oldest are merged once there are this many that are worth it.
const FAN_IN: usize = 8;

/// A key's hash, and the key. When there are too many groups, the least are kept.
pub type Priority = (u64, Vec<u8>);

/// Writes a run of the first so many groups, and merges the rest into the overflow.
#[derive(Debug)]
pub struct LimitedWriter {
    pub writer: RunWriter,
    pub overflow: State,
    room: usize,
    /// The first key that was left out.
    cut: Option<Priority>,
}

impl LimitedWriter {
    pub fn new(pool: &Pool, groups_max: usize) -> Self {
        Self { writer: RunWriter::new(pool), overflow: State::default(), room: groups_max, cut: None }
    }

    /// Whether the next row goes to `writer`, and not to `overflow`.
    #[inline]
    pub fn keeps(&mut self, hash: u64, key: &[u8]) -> bool {
        if self.room == 0 && key != key::OVERFLOW {
            self.cut.get_or_insert_with(|| (hash, key.into()));
            return false;
        }
        self.room -= usize::from(key != key::OVERFLOW);
        true
    }

    pub fn finish(self, pool: &Pool) -> (Vec<Run>, Option<Priority>) {
        let mut runs = vec![self.writer.finish()];
        // The overflow's place in that run may have been passed, so it has one of its own.
        if self.cut.is_some() {
            let mut writer = RunWriter::new(pool);
            writer.push(
                (key::hash(key::OVERFLOW), key::OVERFLOW, 0),
                self.overflow.seen,
                &self.overflow.encode_cells(),
            );
            runs.push(writer.finish());
        }
        (runs, self.cut)
    }
}

#[derive(Debug)]
pub struct Compaction {
    /// Which of the table's runs it will replace. Until it is done, they are the ones that count.
    pub inputs: Range<usize>,
    merger: Merger,
    pub output: LimitedWriter,
}

impl Compaction {
    /// One of `runs`, which are oldest first, if any is due.
    ///
    /// A run is merged once those after it are as large together. So a table takes twice its size at most, and has few runs.
    pub fn if_due(runs: &[Run], pool: &Pool, groups_max: usize) -> Option<Self> {
        let mut later: usize = runs.iter().map(Run::bytes).sum();
        let first = runs.iter().position(|run| {
            later -= run.bytes();
            run.bytes() <= later
        })?;
        (runs.len() - first >= if first == 0 { 2 } else { FAN_IN }).then(|| Self {
            inputs: first..runs.len(),
            merger: Merger::new(&runs[first..], 0),
            output: LimitedWriter::new(pool, groups_max),
        })
    }

    /// Merges this many rows more. Returns whether that was all.
    pub fn advance(&mut self, rows: usize, decoder: &impl Decoder, relabel: impl Fn(i64) -> i64) -> Result<bool, Lost> {
        for _ in 0..rows {
            let Some(row) = self.merger.next_relabelled(decoder, &relabel)? else { return Ok(true) };
            if key::is_marker(&row.key) && row.encoded(decoder).1 % 2 == 0 {
                continue;
            } else if self.output.keeps(row.hash, &row.key) {
                row.write(decoder, &mut self.output.writer);
            } else {
                self.output.overflow.absorb(row.take_state(decoder));
            }
        }
        Ok(false)
    }
}

//! Blocks finish in any order and settle in offset order, so that watermarks, lateness and the ledger do not depend on
//! workers or speed.

use std::collections::VecDeque;

use super::task::{Finished, MapTask, Mapped};
use crate::model::block::{Offset, Piece, Selection};
use crate::model::ledger::{Entry, Fate, Settled};
use crate::model::time::Millis;
use crate::model::window::Windows;

#[derive(Debug)]
enum Block<R> {
    /// A worker has the block that starts here.
    Running(Offset),
    Mapped(Box<Finished<R>>),
    Bare(Settled),
    /// What a worker left of a block when it stopped early. It waits for the part before it to settle.
    Left(MapTask<R>),
}

/// The block at the head, once no worker has it.
pub enum Ready<R> {
    Mapped(Box<Finished<R>>),
    Bare(Settled),
    /// It stays at the head, and a worker must get it again.
    Again(MapTask<R>),
}

/// The blocks of one partition in one lane.
#[derive(Debug)]
pub struct Unsettled<R> {
    blocks: VecDeque<Block<R>>,
    /// The memory of their records, and of what workers have made of them.
    bytes: usize,
}

impl<R: Piece> Unsettled<R> {
    pub fn new() -> Self {
        Self { blocks: VecDeque::new(), bytes: 0 }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn push_running(&mut self, task: &MapTask<R>) {
        self.bytes += task.records.bytes();
        self.blocks.push_back(Block::Running(task.ticket.offsets.start));
    }

    pub fn push_bare(&mut self, range: impl Into<Settled>) {
        self.blocks.push_back(Block::Bare(range.into()));
    }

    /// Leaves unscanned what workers have left of the scans that were handed out before `time`. Returns whether there was any.
    pub fn give_up_scans(&mut self, time: Millis) -> bool {
        let bytes = self.bytes;
        for block in &mut self.blocks {
            if let Block::Left(task) = block
                && task.ticket.selection() == Selection::Kept
                && task.wall < time
            {
                self.bytes -= task.records.bytes();
                *block = Block::Bare(unscanned(task));
            }
        }
        self.bytes < bytes
    }

    /// `left` is the rest of the block, if the worker stopped early.
    pub fn handle_finished(&mut self, finished: Finished<R>, left: Option<MapTask<R>>) {
        let start = finished.mapped.task.ticket.offsets.start;
        let index = self.blocks.iter().position(|block| matches!(block, Block::Running(from) if *from == start));
        let index = index.expect("a ticket of the current lease is for a running block");
        self.bytes += finished.mapped.output_bytes();
        self.blocks[index] = Block::Mapped(Box::new(finished));
        left.into_iter().for_each(|task| self.blocks.insert(index + 1, Block::Left(task)));
    }

    /// Takes the block at the head, if it is ready. `watermark` is where the blocks before it have left the partition.
    pub fn pop(&mut self, windows: Windows, watermark: Millis) -> Option<Ready<R>> {
        Some(match self.blocks.pop_front_if(|block| !matches!(block, Block::Running(_)))? {
            Block::Running(_) => unreachable!("only a block that is not running was taken"),
            Block::Bare(entry) => Ready::Bare(entry),
            Block::Left(task) => self.run_again(task, watermark),
            Block::Mapped(done) => {
                let Mapped { task, times, .. } = &done.mapped;
                self.bytes -= done.mapped.output_bytes();
                // The worker could not know how far the blocks before this one would move the watermark. They have closed a
                // pane that it used, so some records are late after all, and each needs its dead letter.
                let has_closed_more = windows.pane(watermark) > windows.pane(task.promise);
                let is_stale = has_closed_more && times.is_some_and(|times| windows.is_late(times.oldest, watermark));
                if is_stale || done.notes.late_at.is_some_and(|late_at| late_at <= watermark) {
                    return Some(self.run_again(done.mapped.task, watermark));
                }
                let records = done.parsed() + done.notes.passed.unparsed;
                assert!(task.records.counts().contains(&records), "a record of {:?} has no fate", task.ticket);
                self.bytes -= task.records.bytes();
                // Backfill may get the schema, find that the record matches, and take it for counted.
                if done.notes.lacked_schema && task.ticket.selection() == Selection::Kept {
                    return Some(Ready::Bare(unscanned(task)));
                }
                Ready::Mapped(done)
            }
        })
    }

    fn run_again(&mut self, task: MapTask<R>, watermark: Millis) -> Ready<R> {
        self.blocks.push_front(Block::Running(task.ticket.offsets.start));
        Ready::Again(MapTask { promise: task.promise.max(watermark), ..task })
    }
}

fn unscanned<R>(task: &MapTask<R>) -> Settled {
    Entry::bare(task.ticket.source, task.ticket.offsets.clone(), Fate::Shed).into()
}

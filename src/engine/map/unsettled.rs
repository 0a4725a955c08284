//! Blocks finish in any order and settle in offset order, so that watermarks, lateness and the ledger do not depend on
//! workers or speed.

use std::collections::VecDeque;

use super::task::{Finished, MapTask};
use crate::model::block::{Offset, Record};
use crate::model::ledger::Entry;
use crate::model::time::Millis;
use crate::model::window::Windows;

#[derive(Debug)]
enum Block<R> {
    /// A worker has the block that starts here.
    Running(Offset),
    Mapped(Box<Finished<R>>),
    Bare(Entry),
}

/// The block at the head, once no worker has it.
pub enum Ready<R> {
    Mapped(Box<Finished<R>>),
    Bare(Entry),
    /// It stays at the head, and must be mapped again.
    Again(MapTask<R>),
}

/// The blocks of one partition in one lane.
#[derive(Debug)]
pub struct Unsettled<R> {
    blocks: VecDeque<Block<R>>,
    /// The memory of their records.
    bytes: usize,
}

impl<R: Record> Unsettled<R> {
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

    pub fn push_bare(&mut self, entry: Entry) {
        self.blocks.push_back(Block::Bare(entry));
    }

    pub fn handle_finished(&mut self, finished: Finished<R>) {
        let start = finished.mapped.task.ticket.offsets.start;
        let block = self.blocks.iter_mut().find(|block| matches!(block, Block::Running(from) if *from == start));
        *block.expect("a ticket of the current lease is for a running block") = Block::Mapped(Box::new(finished));
    }

    /// Takes the block at the head, if it is ready. `watermark` is where the blocks before it have left the partition.
    pub fn pop(&mut self, windows: Windows, watermark: Millis) -> Option<Ready<R>> {
        Some(match self.blocks.pop_front_if(|block| !matches!(block, Block::Running(_)))? {
            Block::Running(_) => unreachable!("only a block that is not running was taken"),
            Block::Bare(entry) => Ready::Bare(entry),
            // The worker could not know how far the blocks before this one would move the watermark. They have closed a
            // pane that it used, so some records are late after all, and each needs its dead letter.
            Block::Mapped(done) if done.mapped.times.is_some_and(|times| windows.is_late(times.oldest, watermark)) => {
                self.blocks.push_front(Block::Running(done.mapped.task.ticket.offsets.start));
                Ready::Again(MapTask { promise: watermark, ..done.mapped.task })
            }
            Block::Mapped(done) => {
                let mapped = &done.mapped;
                let records = mapped.task.records.as_slice().len() as u64;
                assert_eq!(mapped.tally.total(), records, "a record of {:?} has no fate", mapped.task.ticket);
                self.bytes -= mapped.task.records.bytes();
                Ready::Mapped(done)
            }
        })
    }
}

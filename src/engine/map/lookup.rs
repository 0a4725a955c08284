//! A pause for the schema registry.
//!
//! A block that meets an unknown schema is set aside, and mapped again once the registry has answered. Meanwhile
//! nothing is admitted or shed and no partition is idle: a registry that is down is neither overload nor silence.

use super::task::MapTask;
use crate::model::time::Seconds;
use crate::record::catalog::SchemaId;

#[derive(Debug)]
pub struct SchemaLookup<R> {
    /// There are some exactly while the registry is being asked.
    tasks: Vec<MapTask<R>>,
    /// When the first tick found the stage paused.
    since: Option<Seconds>,
}

impl<R> SchemaLookup<R> {
    pub fn new() -> Self {
        Self { tasks: Vec::new(), since: None }
    }

    pub fn is_waiting(&self) -> bool {
        !self.tasks.is_empty()
    }

    /// Returns the ids to ask the registry for, unless it is being asked already. If that answer does not help this
    /// block, the block comes back here and asks its own question.
    pub fn set_aside(&mut self, task: MapTask<R>, unknown: Vec<SchemaId>) -> Option<Vec<SchemaId>> {
        self.tasks.push(task);
        (self.tasks.len() == 1).then_some(unknown)
    }

    pub fn handle_tick(&mut self, now: Seconds) {
        self.since.get_or_insert(now);
    }

    /// Ends the pause. Returns how long it lasted, and the blocks to map again.
    pub fn handle_answer(&mut self, now: Seconds) -> (Seconds, Vec<MapTask<R>>) {
        assert!(self.is_waiting(), "the registry answered, but was not asked");
        (self.since.take().map_or(0.0, |since| now - since), std::mem::take(&mut self.tasks))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::block::{Lane, Line, Records, Ticket, TopicPartition};

    fn task() -> MapTask<Line> {
        let source = TopicPartition { topic: 0, partition: 0 };
        let ticket = Ticket { source, lane: Lane::Live, lease: 0, offsets: 0..1 };
        MapTask { ticket, records: Records::default(), promise: 0, before: 0, wall: 0 }
    }

    #[test]
    fn one_question_is_asked_at_a_time_and_its_answer_frees_every_block() {
        let mut lookup = SchemaLookup::new();
        assert_eq!([7, 8].map(|id| lookup.set_aside(task(), vec![id])), [Some(vec![7]), None]);
        [1.0, 2.0].into_iter().for_each(|now| lookup.handle_tick(now));
        let (waited, tasks) = lookup.handle_answer(4.0);
        assert_eq!((waited, tasks.len(), lookup.is_waiting()), (3.0, 2, false));
        assert_eq!(lookup.set_aside(task(), vec![8]), Some(vec![8]));
        assert_eq!(lookup.handle_answer(9.0).0, 0.0);
    }
}

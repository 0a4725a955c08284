//! Warning of the fields that a job names and that its first records lack, as `try` does.

use std::ops::ControlFlow;

use crate::engine::map::Mapped;
use crate::job::program::Program;
use crate::model::block::Record;
use crate::model::time::Seconds;
use crate::record::batch::Unpacker;
use crate::record::survey::Survey;
use crate::record::{Sink, Unpack, unpack};

/// The sample is full with this many records, or this long after its first.
const RECORDS_ENOUGH: usize = 2_000;
const TIME_ENOUGH: Seconds = 5.0;

/// So that the sample is not all from one partition.
const RECORDS_OF_A_BLOCK: u64 = 100;

pub struct FieldCheck<'a> {
    /// `None` once it has been judged.
    survey: Option<Survey<'a>>,
    topics: &'a [String],
    due_at: Option<Seconds>,
}

impl<'a> FieldCheck<'a> {
    pub fn new(program: &'a Program) -> Self {
        Self { survey: Some(program.pipeline.survey(&program.plan)), topics: &program.plan.input.topics, due_at: None }
    }

    /// Records are looked at once they are mapped, when the schemas that they need are known.
    pub fn handle_mapped<R: Unpack>(&mut self, now: Seconds, mapped: &Mapped<R>) {
        let Some(survey) = self.survey.as_mut().filter(|_| mapped.unknown.is_empty()) else { return };
        survey.set_topic(&self.topics[mapped.task.ticket.source.topic]);
        let mut sampler = Sampler { survey, every: mapped.tally.total().div_ceil(RECORDS_OF_A_BLOCK).max(1), seen: 0 };
        // If a batch is damaged, the worker that comes to it says so.
        _ = unpack(&mapped.task.records, &mut Unpacker::default(), &mut sampler);
        if survey.readable + survey.unreadable >= RECORDS_ENOUGH {
            self.finish();
        } else if survey.readable > 0 {
            self.due_at.get_or_insert(now + TIME_ENOUGH);
        }
    }

    pub fn handle_tick(&mut self, now: Seconds) {
        if self.due_at.is_some_and(|due_at| now >= due_at) {
            self.finish();
        }
    }

    pub fn finish(&mut self) {
        self.survey.take().iter().flat_map(Survey::complaints).for_each(|complaint| tracing::warn!("{complaint}"));
    }
}

struct Sampler<'a, 'b> {
    survey: &'a mut Survey<'b>,
    every: u64,
    seen: u64,
}

impl Sink for Sampler<'_, '_> {
    fn push(&mut self, record: &impl Record) -> ControlFlow<()> {
        if self.seen.is_multiple_of(self.every) {
            self.survey.add(record);
        }
        self.seen += 1;
        if self.seen < self.every * RECORDS_OF_A_BLOCK { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    }
}

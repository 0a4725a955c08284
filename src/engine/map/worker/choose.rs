//! Which of a block's records a worker takes, in a job with `overload.keep`.

use crate::expr::{Origin, Scratch, Skips};
use crate::job::pipeline::Keep;
use crate::model::block::{Record, Selection};
use crate::record::{Decoder, RecordReader, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Choice {
    Take,
    /// Counted as any other, but left out of the sample.
    TakeApart,
    /// It has its fate in the other pass over its range.
    Pass,
}

#[derive(Debug)]
pub struct Chooser {
    keep: Keep,
    scratch: Scratch,
    /// A sieve tests values that are not the field's, so what it skips is not reported.
    sieve_scratch: Scratch,
}

impl Chooser {
    pub fn new(keep: &Keep) -> Self {
        Self { keep: keep.clone(), scratch: Scratch::default(), sieve_scratch: Scratch::default() }
    }

    /// Whether a scan must parse a record. `origin` is its topic and partition.
    #[inline]
    pub fn may_keep(
        &mut self,
        (decoder, reader): (&Decoder, &mut RecordReader),
        origin: (&str, i32),
        record: &impl Record,
        body: &[u8],
    ) -> bool {
        let Self { keep, sieve_scratch: scratch, .. } = self;
        if keep.reads_body {
            return keep.sieve.as_ref().is_none_or(|sieve| sieve.passes(body, scratch));
        }
        let holds = |slots: &[Value<'_>]| Ok(keep.condition.holds(slots, &origin_of(record), scratch));
        reader.read(decoder, origin, record, &[], holds).unwrap_or(true)
    }

    pub fn choose(&mut self, selection: Selection, record: &impl Record, slots: &[Value<'_>]) -> Choice {
        match (selection, self.keep.condition.holds(slots, &origin_of(record), &mut self.scratch)) {
            (Selection::Kept, false) | (Selection::Rest, true) => Choice::Pass,
            (Selection::KeptApart, true) => Choice::TakeApart,
            _ => Choice::Take,
        }
    }

    pub fn take_skips(&self) -> Vec<Skips> {
        self.sieve_scratch.take_skips();
        self.scratch.take_skips()
    }
}

fn origin_of(record: &impl Record) -> Origin {
    Origin { timestamp: record.timestamp(), offset: Some(record.offset()), ..Origin::default() }
}

//! The record loop. Every record that it reaches leaves it with exactly one fate, unless a range is passed over twice: a
//! scan for `overload.keep` gives some their fate, and backfill the rest.

use std::ops::ControlFlow;

use super::choose::{Choice, Chooser};
use super::{Operator, Output, Taken};
use crate::engine::map::task::{Dispatch, Finished, Mapped, Notes, Passed};
use crate::engine::output::{self, Message};
use crate::job::plan::Job;
use crate::model::block::{Offset, Record, Selection, TopicPartition};
use crate::model::failure;
use crate::model::ledger::{Reason, Rejection, Tally};
use crate::model::time::Millis;
use crate::record::batch::Unpacker;
use crate::record::{RecordReader, Sink, Unpack, Value, unpack};

/// The output is measured each time that this many bytes of input have been read.
const MEASURE_EVERY: usize = 32 << 10;

struct Scan<'a, O> {
    job: &'a Job,
    partition: TopicPartition,
    topic: &'a str,
    reader: &'a mut RecordReader,
    operator: O,
    /// `None` if it takes every record.
    chooser: Option<&'a mut Chooser>,
    selection: Selection,
    passed: Passed,
    parsed_max: u64,
    tally: Tally,
    dead_letters: Vec<Message>,
    letter_bytes: usize,
    oldest: Millis,
    /// The input since the output was last measured.
    unmeasured: usize,
    output_max: usize,
    stopped_at: Option<Offset>,
}

pub fn scan<R: Unpack, O: Operator>(
    job: &Job,
    (unpacker, reader, chooser): (&mut Unpacker, &mut RecordReader, Option<&mut Chooser>),
    Dispatch { task, output_max, parsed_max, .. }: Dispatch<R>,
    operator: O,
) -> failure::Result<Finished<R>> {
    let partition = task.ticket.source;
    let topic = &job.plan.input.topics[partition.topic];
    reader.set_wall(task.wall);
    let mut scan = Scan {
        job,
        partition,
        topic,
        reader,
        operator,
        chooser,
        selection: task.ticket.selection(),
        passed: Passed::default(),
        parsed_max,
        tally: Tally::default(),
        dead_letters: Vec::new(),
        letter_bytes: 0,
        oldest: Millis::MAX,
        unmeasured: 0,
        output_max,
        stopped_at: None,
    };
    let unpacked = unpack(&task.records, unpacker, &mut scan);
    let Scan { reader, operator, chooser, passed, tally, mut dead_letters, oldest, stopped_at, .. } = scan;
    let (Output { bundles, rows, copies, times, mut notes }, unknown) = (operator.finish(), reader.take_unknown());
    unpacked.map_err(|damage| damage.of(topic, partition.partition))?;
    dead_letters.extend(rows);
    notes.skipped.extend(chooser.into_iter().flat_map(|chooser| chooser.take_skips()));
    let oldest_timestamp = (oldest < Millis::MAX).then_some(oldest);
    let mapped = Mapped { task, tally, dead_letters, bundles, copies, times, oldest_timestamp, unknown };
    Ok(Finished { mapped, notes: Notes { stopped_at, passed, lacked_schema: reader.take_missed(), ..notes } })
}

impl<O: Operator> Sink for Scan<'_, O> {
    #[inline(always)]
    fn push(&mut self, record: &impl Record) -> ControlFlow<()> {
        if self.unmeasured >= MEASURE_EVERY && self.is_full() {
            self.stopped_at = Some(record.offset());
            return ControlFlow::Break(());
        } else if self.chooser.is_some() {
            return self.push_chosen(record);
        }
        let (decoder, timestamp) = (&self.job.plan.input.decoder, record.timestamp());
        let origin = (self.topic, self.partition.partition);
        let fate = match O::body(decoder, record) {
            None => Ok(Taken::Empty),
            Some(body) => self.reader.read(
                decoder,
                origin,
                record,
                body,
                #[inline(always)]
                |slots| self.operator.push(record, timestamp, slots),
            ),
        };
        self.count(record, fate);
        ControlFlow::Continue(())
    }
}

impl<O: Operator> Scan<'_, O> {
    #[inline(never)]
    fn push_chosen(&mut self, record: &impl Record) -> ControlFlow<()> {
        let Self { job, reader, operator, selection, .. } = self;
        let chooser = self.chooser.as_mut().expect("the caller has looked");
        let (decoder, origin) = (&job.plan.input.decoder, (self.topic, self.partition.partition));
        let (body, is_scan) = (O::body(decoder, record), *selection == Selection::Kept);
        if is_scan && !body.is_some_and(|body| chooser.may_keep((decoder, reader), origin, record, body)) {
            self.passed.unparsed += 1;
            return ControlFlow::Continue(());
        } else if is_scan && self.tally.total() + self.passed.parsed >= self.parsed_max {
            self.stopped_at = Some(record.offset());
            return ControlFlow::Break(());
        }
        // A record that cannot be decoded matches nothing.
        let mut choice = if is_scan { Choice::Pass } else { Choice::Take };
        let push = |slots: &[Value<'_>]| {
            choice = chooser.choose(*selection, record, slots);
            match choice {
                Choice::Take => return operator.push(record, record.timestamp(), slots),
                Choice::TakeApart => return operator.push_apart(record, record.timestamp(), slots),
                Choice::Pass if is_scan => {}
                Choice::Pass => operator.pass(record, record.timestamp(), slots),
            }
            Ok(Taken::Empty)
        };
        let fate = body.map_or(Ok(Taken::Empty), |body| reader.read(decoder, origin, record, body, push));
        if choice == Choice::Pass {
            self.passed.parsed += 1;
        } else {
            self.count(record, fate);
        }
        ControlFlow::Continue(())
    }

    #[inline(always)]
    fn count(&mut self, record: &impl Record, fate: Result<Taken, Rejection>) {
        self.unmeasured += record.footprint();
        self.oldest = self.oldest.min(record.timestamp().unwrap_or(Millis::MAX));
        match fate {
            Ok(Taken::Counted) => self.tally.counted += 1,
            Ok(Taken::Multiplied) => (self.tally.counted, self.unmeasured) = (self.tally.counted + 1, MEASURE_EVERY),
            Ok(Taken::Filtered) => self.tally.filtered += 1,
            Ok(Taken::Empty) => self.tally.empty += 1,
            Err(rejection) => self.reject(record, &rejection),
        }
    }

    #[cold]
    fn is_full(&mut self) -> bool {
        self.unmeasured = 0;
        self.operator.bytes() + self.letter_bytes >= self.output_max
    }

    #[cold]
    fn reject(&mut self, record: &impl Record, rejection: &Rejection) {
        *(if rejection.reason == Reason::Late { &mut self.tally.late } else { &mut self.tally.rejected }) += 1;
        let letter = output::dead_letter(self.job, self.partition, record, rejection);
        self.letter_bytes += letter.value.capacity();
        self.dead_letters.push(letter);
        // One query may have multiplied it before another refused it.
        self.unmeasured = MEASURE_EVERY;
    }
}

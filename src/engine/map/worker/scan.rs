//! The record loop. Every record that it reaches leaves it with exactly one fate.

use std::ops::ControlFlow;

use super::{Kept, Operator, Output};
use crate::engine::map::task::{Dispatch, Finished, Mapped, Notes};
use crate::engine::output::{self, Message};
use crate::job::plan::Job;
use crate::model::block::{Offset, Record, TopicPartition};
use crate::model::failure;
use crate::model::ledger::{Reason, Rejection, Tally};
use crate::model::time::Millis;
use crate::record::batch::Unpacker;
use crate::record::{RecordReader, Sink, Unpack, unpack};

/// The output is measured each time that this many bytes of input have been read.
const MEASURE_EVERY: usize = 32 << 10;

struct Scan<'a, O> {
    job: &'a Job,
    partition: TopicPartition,
    topic: &'a str,
    reader: &'a mut RecordReader,
    operator: O,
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
    unpacker: &mut Unpacker,
    reader: &mut RecordReader,
    Dispatch { task, output_max, .. }: Dispatch<R>,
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
        tally: Tally::default(),
        dead_letters: Vec::new(),
        letter_bytes: 0,
        oldest: Millis::MAX,
        unmeasured: 0,
        output_max,
        stopped_at: None,
    };
    let unpacked = unpack(&task.records, unpacker, &mut scan);
    let Scan { reader, operator, tally, mut dead_letters, oldest, stopped_at, .. } = scan;
    let (Output { bundles, rows, copies, times, notes }, unknown) = (operator.finish(), reader.take_unknown());
    unpacked.map_err(|damage| damage.of(topic, partition.partition))?;
    dead_letters.extend(rows);
    let oldest_timestamp = (oldest < Millis::MAX).then_some(oldest);
    let mapped = Mapped { task, tally, dead_letters, bundles, copies, times, oldest_timestamp, unknown };
    Ok(Finished { mapped, notes: Notes { stopped_at, ..notes } })
}

impl<O: Operator> Sink for Scan<'_, O> {
    #[inline(always)]
    fn push(&mut self, record: &impl Record) -> ControlFlow<()> {
        if self.unmeasured >= MEASURE_EVERY && self.is_full() {
            self.stopped_at = Some(record.offset());
            return ControlFlow::Break(());
        }
        self.unmeasured += record.footprint();
        let (decoder, timestamp) = (&self.job.plan.input.decoder, record.timestamp());
        self.oldest = self.oldest.min(timestamp.unwrap_or(Millis::MAX));
        let origin = (self.topic, self.partition.partition);
        let fate = match O::body(decoder, record) {
            None => Ok(Kept::Empty),
            Some(body) => self.reader.read(
                decoder,
                origin,
                record,
                body,
                #[inline(always)]
                |slots| self.operator.push(record, timestamp, slots),
            ),
        };
        match fate {
            Ok(Kept::Counted) => self.tally.counted += 1,
            Ok(Kept::Multiplied) => (self.tally.counted, self.unmeasured) = (self.tally.counted + 1, MEASURE_EVERY),
            Ok(Kept::Filtered) => self.tally.filtered += 1,
            Ok(Kept::Empty) => self.tally.empty += 1,
            Err(rejection) => self.reject(record, &rejection),
        }
        ControlFlow::Continue(())
    }
}

impl<O: Operator> Scan<'_, O> {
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

//! The engine on a file or a pipe, as one partition.

use std::io;

use crossbeam_channel::{Receiver, Sender, select};

use super::Error;
use super::engine::{Effect, Engine};
use super::file::RecordFile;
use crate::engine::driver::{Ends, Steer, Transaction};
use crate::engine::event::Event;
use crate::engine::merge::Ending;
use crate::job::plan::Plan;
use crate::model::block::{Lane, Line, Offset, Records, TopicPartition};
use crate::model::ledger::Tally;
use crate::observe::clock;
use crate::record::Decoder;
use crate::record::survey::Survey;

const PARTITION: TopicPartition = TopicPartition { topic: 0, partition: 0 };

/// The most that is handed to the stage at once, unless it is a single line. That fits the least memory budget, so
/// the stage never gives records back, which a pipe could not deliver again.
const RUN_BYTES: usize = 256 << 10;

/// How much of the start of the input is searched for the job's fields.
const SAMPLE_RECORDS: usize = 10_000;
const SAMPLE_BYTES: usize = 8 << 20;

/// Runs `plan` over `input` to its end. It hands `write` each transaction, in JSON, and `warn` each field that the first
/// records lack. Returns the records' fates.
pub fn run(
    plan: Plan,
    input: RecordFile,
    mut write: impl FnMut(&Transaction) -> Result<(), Error>,
    warn: impl Fn(&String),
) -> Result<Tally, Error> {
    // Draining to an end that never comes is what rules out shedding and idleness.
    let mut engine = Engine::start(plan, 1, Some(Ends::from([(PARTITION, Offset::MAX)])))?;
    let (lines, read) = crossbeam_channel::bounded(2);
    let mut reading = Some(super::thread("reader", move || read_records(input, &lines))?);

    let (mut tally, never): (Tally, Receiver<Records<Line>>) = (Tally::default(), crossbeam_channel::never());
    let (mut delivered, mut sample) = (0, Some(Sample::default()));
    loop {
        engine.turn(|effect| {
            match effect {
                Effect::Write(transaction) => write(&transaction)?,
                Effect::Report(Event::Settled { entries, .. }) => entries.iter().for_each(|entry| tally += entry.tally),
                Effect::Steer(_, Steer::Fetch(_, offset)) => assert_eq!(offset, delivered, "a pipe cannot seek"),
                Effect::Report(_) | Effect::Steer(..) => {}
            }
            Ok(())
        })?;
        let Engine { job, mapping, merging, finished, .. } = &mut engine;
        let is_mapped = reading.is_none() && tally.total() == delivered.unsigned_abs();
        let is_due = |it: &mut Sample| is_mapped || (it.is_full() && tally.total() >= it.0.as_slice().len() as u64);
        if let Some(sample) = sample.take_if(is_due) {
            sample.complaints(&job.plan.input.decoder).iter().for_each(&warn);
        }
        if is_mapped && (job.plan.repartition().is_some() || merging.is_finished()) {
            return Ok(tally);
        }
        select! {
            recv(finished) -> done => drop(done.map(|done| done.deliver(mapping))),
            recv(if reading.is_some() && mapping.is_hungry(Lane::Live) { &read } else { &never }) -> records => match records {
                Ok(records) => {
                    delivered += records.as_slice().len() as Offset;
                    sample.iter_mut().for_each(|sample| sample.add(records.as_slice()));
                    mapping.handle_records(clock::now(), Lane::Live, PARTITION, records);
                }
                Err(_) => {
                    let end = reading.take().and_then(|thread| thread.join().ok()).expect("a panic ends the process");
                    let end = end.map_err(|error| Error::Io("cannot read the input".into(), error))?;
                    merging.end_at(Ending { ends: [(PARTITION, end)].into(), for_good: true });
                }
            },
            default(clock::until(mapping.next_deadline().unwrap_or(clock::now().steady + 1.0))) => {}
        }
    }
}

/// Sends the records as they come, so that a pipe gets its rows while it is still open. Returns how many there were.
fn read_records(mut input: RecordFile, out: &Sender<Records<Line>>) -> io::Result<Offset> {
    let (mut records, mut offset, mut timestamp) = (Records::default(), 0, None);
    let send = |records: &mut Records<Line>| out.send(std::mem::take(records)).map_err(io::Error::other);
    while let Some((value, dropped)) = input.next_record()? {
        if records.bytes() + value.len() > RUN_BYTES {
            send(&mut records)?;
        }
        records.push(Line { offset, timestamp: *timestamp.get_or_insert_with(|| clock::now().wall), value, dropped });
        offset += 1;
        if input.may_block() {
            timestamp = None;
            send(&mut records)?;
        }
    }
    Ok(offset)
}

/// The first records, kept until they have been mapped. By then the schemas that they need are known.
#[derive(Default)]
struct Sample(Records<Line>);

impl Sample {
    fn is_full(&self) -> bool {
        self.0.as_slice().len() >= SAMPLE_RECORDS || self.0.bytes() >= SAMPLE_BYTES
    }

    fn add(&mut self, records: &[Line]) {
        for record in records {
            if !self.is_full() {
                self.0.push(record.clone());
            }
        }
    }

    fn complaints(&self, decoder: &Decoder) -> Vec<String> {
        let mut survey = Survey::new(decoder);
        self.0.as_slice().iter().for_each(|record| survey.add(record));
        survey.complaints()
    }
}

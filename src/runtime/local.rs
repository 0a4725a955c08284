//! Both stages and the pool on a file or a pipe, as one partition. A transaction is a call from one stage to the next.

use std::io;
use std::sync::Arc;

use crossbeam_channel::{Receiver, Sender, select};

use super::file::RecordFile;
use super::pool::Pool;
use super::{Error, clock};
use crate::block::{Lane, Line, Offset, Records, Source};
use crate::event::Event;
use crate::format::Decoder;
use crate::format::survey::Survey;
use crate::ledger::Tally;
use crate::output::{Destination, Encoding, Message};
use crate::plan::{Job, Plan};
use crate::registry;
use crate::stage::map::{self, MapStage};
use crate::stage::merge::{self, Ending, MergeStage};
use crate::stage::{Ends, Outcome, Recovery, Steer, Transaction};

const SOURCE: Source = Source { topic: 0, partition: 0 };

/// The most that is handed to the stage at once, unless it is a single line. That fits the least memory budget, so
/// the stage never gives records back, which a pipe could not deliver again.
const RUN_BYTES: usize = 256 << 10;

/// How much of the start of the input is searched for the job's fields.
const SAMPLE_RECORDS: usize = 10_000;
const SAMPLE_BYTES: usize = 8 << 20;

/// Runs `plan` over `input` to its end. It hands `write` each transaction, in JSON, and `warn` each field that the first
/// records lack. Returns the records' fates.
pub fn run(
    mut plan: Plan,
    input: RecordFile,
    mut write: impl FnMut(&Transaction) -> Result<(), Error>,
    warn: impl Fn(&String),
) -> Result<Tally, Error> {
    plan.input.topics.truncate(1);
    plan.output.encoding = Encoding::Json;
    let registry = plan.input.registry.as_ref().map(registry::Client::new).transpose()?;
    // Nothing will be replayed.
    plan.runtime.snapshot_after = usize::MAX;
    let job = Arc::new(Job::offline(plan, 1));
    let (done, finished) = crossbeam_channel::unbounded();
    let pool = Pool::start(&job, move |task| drop(done.send(task)))?;
    let (lines, read) = crossbeam_channel::bounded(2);
    let reading = super::thread("reader", move || read_records(input, &lines))?;
    let mut reading = Some(reading);

    let recovery = Recovery { partitions: vec![1], logs: [(SOURCE, 0..0)].into(), ..Recovery::default() };
    // Draining to an end that never comes is what rules out shedding and idleness.
    let mut mapping = MapStage::new(Arc::clone(&job), Some(Ends::from([(SOURCE, Offset::MAX)])), 0);
    mapping.handle_assigned(&[SOURCE]);
    mapping.handle_recovered(clock::now(), &recovery)?;
    let mut merging = Merging { stage: MergeStage::new(Arc::clone(&job)), parcels: 0 };
    let copies = job.plan.repartition().is_some();
    if !copies {
        merging.stage.handle_assigned(&[SOURCE]);
        merging.stage.handle_recovered(&recovery)?;
    }

    let (mut tally, never): (Tally, Receiver<Records<Line>>) = (Tally::default(), crossbeam_channel::never());
    let (mut delivered, mut sample) = (0, Some(Sample::default()));
    loop {
        let now = clock::now();
        mapping.handle_tick(now);
        while let Some(action) = mapping.poll_action() {
            match action {
                map::Action::Map(task) => pool.map(now.steady, task),
                map::Action::Reduce(task) => pool.reduce(task),
                map::Action::Commit(batch) => {
                    let transaction = batch.into_transaction(&job, now.wall);
                    write(&transaction)?;
                    merging.fold(&transaction.messages)?;
                    mapping.handle_outcome(now, Outcome::Committed);
                }
                map::Action::LookUp(ids) => {
                    registry.as_ref().expect("framed input has a registry").look_up(&job.plan.input.decoder, &ids)?;
                    mapping.handle_looked_up(clock::now());
                }
                map::Action::Report(Event::Settled { entries, .. }) => {
                    entries.iter().for_each(|entry| tally += entry.tally)
                }
                map::Action::Steer(_, Steer::Fetch(_, offset)) => assert_eq!(offset, delivered, "a pipe cannot seek"),
                map::Action::Report(_) | map::Action::Steer(..) | map::Action::Rejoin => {}
            }
        }
        merging.write_rows(&mut write)?;
        let is_mapped = reading.is_none() && tally.total() == delivered.unsigned_abs();
        let is_due = |it: &mut Sample| is_mapped || (it.is_full() && tally.total() >= it.0.as_slice().len() as u64);
        if let Some(sample) = sample.take_if(is_due) {
            sample.complaints(&job.plan.input.decoder).iter().for_each(&warn);
        }
        if is_mapped && (copies || merging.stage.is_finished()) {
            return Ok(tally);
        }
        select! {
            recv(finished) -> done => drop(done.map(|done| done.deliver(&mut mapping))),
            recv(if reading.is_some() && mapping.is_hungry(Lane::Live) { &read } else { &never }) -> records => match records {
                Ok(records) => {
                    delivered += records.as_slice().len() as Offset;
                    sample.iter_mut().for_each(|sample| sample.add(records.as_slice()));
                    mapping.handle_records(clock::now(), Lane::Live, SOURCE, records);
                }
                Err(_) => {
                    let end = reading.take().and_then(|thread| thread.join().ok()).expect("a panic ends the process");
                    let end = end.map_err(|error| Error::Io("cannot read the input".into(), error))?;
                    merging.stage.end_at(Ending { ends: [(SOURCE, end)].into(), for_good: true });
                }
            },
            default(clock::until(mapping.next_deadline().unwrap_or(now.steady + 1.0))) => {}
        }
    }
}

struct Merging {
    stage: MergeStage,
    parcels: Offset,
}

impl Merging {
    fn fold(&mut self, messages: &[Message]) -> Result<(), Error> {
        for message in messages.iter().filter(|message| matches!(message.to, Destination::Partials(_))) {
            self.stage.handle_parcel(SOURCE, self.parcels, &message.value)?;
            self.parcels += 1;
        }
        Ok(())
    }

    fn write_rows(&mut self, write: &mut impl FnMut(&Transaction) -> Result<(), Error>) -> Result<(), Error> {
        let now = clock::now();
        self.stage.handle_tick(now);
        while let Some(action) = self.stage.poll_action() {
            if let merge::Action::Commit(transaction) = action {
                write(&transaction)?;
                self.stage.handle_outcome(now, Outcome::Committed);
                self.stage.handle_tick(now);
            }
        }
        Ok(())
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

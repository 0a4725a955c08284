//! Both stages and the pool on a stream of lines, as one partition. A transaction is a call from one stage to the next.

use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;

use crossbeam_channel::{Receiver, Sender, select};

use super::pool::Pool;
use super::{Error, clock};
use crate::block::{Lane, Line, Offset, Records, Source};
use crate::event::Event;
use crate::ledger::Tally;
use crate::output::{Destination, Message};
use crate::plan::{Job, Plan};
use crate::stage::map::{self, MapStage};
use crate::stage::merge::{self, Ending, MergeStage};
use crate::stage::{Ends, Outcome, Recovery, Steer, Transaction};

const SOURCE: Source = Source { topic: 0, partition: 0 };

/// The most that is handed to the stage at once, unless it is a single line. That fits the least memory budget, so
/// the stage never gives records back, which a pipe could not deliver again.
const RUN_BYTES: usize = 256 << 10;

/// Runs `plan` over `input` to its end, and hands each transaction to `write`. Returns the records' fates.
pub fn run(
    mut plan: Plan,
    input: Box<dyn Read + Send>,
    mut write: impl FnMut(&Transaction) -> Result<(), Error>,
) -> Result<Tally, Error> {
    plan.input.topics.truncate(1);
    let job = Arc::new(Job::offline(plan, 1));
    let (done, finished) = crossbeam_channel::unbounded();
    let pool = Pool::start(&job, move |task| drop(done.send(task)))?;
    let (lines, read) = crossbeam_channel::bounded(2);
    let reading = super::thread("reader", move || read_lines(input, &lines))?;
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
    let mut delivered = 0;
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
                map::Action::Report(Event::Settled { entries, .. }) => {
                    entries.iter().for_each(|entry| tally += entry.tally)
                }
                map::Action::Steer(_, Steer::Fetch(_, offset)) => assert_eq!(offset, delivered, "a pipe cannot seek"),
                map::Action::Report(_) | map::Action::Steer(..) => {}
            }
        }
        merging.write_rows(&mut write)?;
        let is_mapped = reading.is_none() && tally.total() == delivered.unsigned_abs();
        if is_mapped && (copies || merging.stage.is_finished()) {
            return Ok(tally);
        }
        select! {
            recv(finished) -> done => drop(done.map(|done| done.deliver(&mut mapping))),
            recv(if reading.is_some() && mapping.is_hungry(Lane::Live) { &read } else { &never }) -> records => match records {
                Ok(records) => {
                    delivered += records.as_slice().len() as Offset;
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

/// Sends the lines as they come, so that a pipe gets its rows while it is still open. Returns how many there were.
fn read_lines(input: Box<dyn Read + Send>, lines: &Sender<Records<Line>>) -> io::Result<Offset> {
    let mut input = BufReader::with_capacity(RUN_BYTES, input);
    let (mut records, mut offset, mut timestamp) = (Records::default(), 0, None);
    let send = |records: &mut Records<Line>| lines.send(std::mem::take(records)).map_err(io::Error::other);
    loop {
        let mut value = Vec::new();
        if input.read_until(b'\n', &mut value)? == 0 {
            return Ok(offset);
        }
        value.pop_if(|byte| *byte == b'\n');
        value.pop_if(|byte| *byte == b'\r');
        if records.bytes() + value.len() > RUN_BYTES {
            send(&mut records)?;
        }
        records.push(Line { offset, timestamp: *timestamp.get_or_insert_with(|| clock::now().wall), value });
        offset += 1;
        // The next line would need another read, which may block.
        if memchr::memchr(b'\n', input.buffer()).is_none() {
            timestamp = None;
            send(&mut records)?;
        }
    }
}

//! The fetcher for records that can be read only once, and in order: a file, a pipe, or a list in memory.

use std::io;

use crossbeam_channel::{Receiver, Sender, TryRecvError};

use super::Error;
use super::file::RecordFile;
use super::threads::Thread;
use crate::engine::driver::Steer;
use crate::engine::fetcher::{Delivery, Fetcher};
use crate::model::block::{Line, Offset, Records, TopicPartition};
use crate::model::failure;
use crate::observe::clock;

/// A stream is one partition.
pub const PARTITION: TopicPartition = TopicPartition { topic: 0, partition: 0 };

/// The most that is delivered at once, unless it is a single record. That fits the least memory budget, so the stage
/// never gives records back, which a pipe could not deliver again.
const RUN_BYTES: usize = 256 << 10;

/// How much of the start of a stream is kept as its head.
const HEAD_RECORDS: usize = 10_000;
const HEAD_BYTES: usize = 8 << 20;

pub trait Stream: Send + 'static {
    /// A value, and how many bytes were dropped from its end because it is too long to read.
    fn next_record(&mut self) -> io::Result<Option<(Vec<u8>, usize)>>;

    /// Whether the next record may be long in coming.
    fn may_block(&self) -> bool;
}

impl Stream for RecordFile {
    fn next_record(&mut self) -> io::Result<Option<(Vec<u8>, usize)>> {
        RecordFile::next_record(self)
    }

    fn may_block(&self) -> bool {
        RecordFile::may_block(self)
    }
}

impl Stream for std::vec::IntoIter<Vec<u8>> {
    fn next_record(&mut self) -> io::Result<Option<(Vec<u8>, usize)>> {
        Ok(self.next().map(|value| (value, 0)))
    }

    fn may_block(&self) -> bool {
        false
    }
}

pub struct StreamFetcher {
    runs: Receiver<Records<Line>>,
    /// `None` once the stream has ended.
    reader: Option<Thread<()>>,
    failure: Option<Error>,
    delivered: Offset,
    /// A copy of the first records, until it is taken.
    head: Option<Records<Line>>,
}

impl StreamFetcher {
    /// Reads the stream on a thread of its own, which signals `wake` whenever there is something to poll.
    pub fn start(stream: impl Stream, wake: Sender<()>) -> Result<Self, Error> {
        let (sender, runs) = crossbeam_channel::bounded(2);
        let outlet = Outlet { runs: Some(sender), wake };
        let failed = |error| Error::Io("cannot read the input".into(), error);
        let reader = Some(Thread::spawn("reader", move || read(stream, &outlet).map_err(failed))?);
        Ok(Self { runs, reader, failure: None, delivered: 0, head: Some(Records::default()) })
    }

    /// The number of records, once they have all been delivered.
    pub fn end(&mut self) -> Result<Option<Offset>, Error> {
        self.failure.take().map_or(Ok(self.reader.is_none().then_some(self.delivered)), Err)
    }

    /// The first records, once there are all that there will be and `settled` records cover them; with `None`, at
    /// once. It gives them once.
    pub fn take_head(&mut self, settled: Option<u64>) -> Option<Records<Line>> {
        let is_whole = |head: &Records<Line>| self.reader.is_none() || is_full(head);
        self.head
            .take_if(|head| settled.is_none_or(|settled| is_whole(head) && settled >= head.as_slice().len() as u64))
    }
}

fn is_full(head: &Records<Line>) -> bool {
    head.as_slice().len() >= HEAD_RECORDS || head.bytes() >= HEAD_BYTES
}

impl Fetcher for StreamFetcher {
    type Piece = Line;

    fn steer(&mut self, steer: Steer) -> failure::Result<()> {
        if let Steer::Fetch(_, offset) = steer {
            assert_eq!(offset, self.delivered, "a stream cannot seek");
        }
        Ok(())
    }

    fn poll(&mut self, mut deliver: impl FnMut(Delivery<Line>)) -> usize {
        match self.runs.try_recv() {
            Ok(records) => {
                for record in records.as_slice() {
                    let Some(head) = self.head.as_mut().filter(|head| !is_full(head)) else { break };
                    head.push(record.clone());
                }
                let count = records.as_slice().len();
                self.delivered += count as Offset;
                deliver(Delivery::Records(PARTITION, records));
                count
            }
            Err(TryRecvError::Empty) => 0,
            Err(TryRecvError::Disconnected) => {
                let Some(reader) = self.reader.take() else { return 0 };
                self.failure = reader.join().err();
                deliver(Delivery::CaughtUp(PARTITION, self.delivered));
                1
            }
        }
    }
}

/// The reader's end of the channel.
struct Outlet {
    runs: Option<Sender<Records<Line>>>,
    wake: Sender<()>,
}

impl Outlet {
    fn send(&self, records: Records<Line>) -> io::Result<()> {
        if records.as_slice().is_empty() {
            return Ok(());
        }
        self.runs.as_ref().expect("it is there until the drop").send(records).map_err(io::Error::other)?;
        _ = self.wake.try_send(());
        Ok(())
    }
}

/// However the reader ends, whoever it wakes finds the channel closed.
impl Drop for Outlet {
    fn drop(&mut self) {
        self.runs = None;
        _ = self.wake.try_send(());
    }
}

/// Sends the records as they come, so that a pipe gets its rows while it is still open.
fn read(mut stream: impl Stream, outlet: &Outlet) -> io::Result<()> {
    let (mut run, mut offset, mut timestamp) = (Records::default(), 0, None);
    while let Some((value, dropped)) = stream.next_record()? {
        if run.bytes() + value.len() > RUN_BYTES {
            outlet.send(std::mem::take(&mut run))?;
        }
        run.push(Line { offset, timestamp: *timestamp.get_or_insert_with(|| clock::now().wall), value, dropped });
        offset += 1;
        if stream.may_block() {
            timestamp = None;
            outlet.send(std::mem::take(&mut run))?;
        }
    }
    outlet.send(run)
}

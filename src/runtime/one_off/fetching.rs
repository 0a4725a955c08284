//! Fetches chunks from anywhere in the logs, several at a time.

use std::collections::BTreeMap;
use std::ops::Range;

use super::chunks::Chunk;
use crate::engine::driver::Steer;
use crate::engine::fetcher::{Delivery, Fetcher};
use crate::engine::finding::Finding;
use crate::model::block::{Offset, Piece, Records, TopicPartition};
use crate::model::failure::{Error, Result};

pub struct Fetched<R> {
    /// Its place in the order of drawing.
    pub number: u64,
    pub offsets: Range<Offset>,
    pub records: Records<R>,
}

/// The chunk that a fetcher is on, in each partition.
type Busy<R> = BTreeMap<TopicPartition, Fetched<R>>;

/// A fetcher is at one place in each partition, so there are several.
pub struct Fetching<F: Fetcher>(Vec<(F, Busy<F::Piece>)>);

impl<F: Fetcher> Fetching<F> {
    pub fn new(fetchers: Vec<F>) -> Self {
        Self(fetchers.into_iter().map(|fetcher| (fetcher, BTreeMap::new())).collect())
    }

    /// Returns false if every fetcher is busy with that partition.
    pub fn start(&mut self, number: u64, (partition, offsets): Chunk) -> Result<bool> {
        let free = self.0.iter_mut().filter(|(_, busy)| !busy.contains_key(&partition));
        let Some((fetcher, busy)) = free.min_by_key(|(_, busy)| busy.len()) else { return Ok(false) };
        fetcher.expect(partition, Some(offsets.end));
        fetcher.steer(Steer::Fetch(partition, offsets.start))?;
        busy.insert(partition, Fetched { number, offsets, records: Records::default() });
        Ok(true)
    }

    /// Hands over the chunks that are whole. Returns whether anything came. With nobody to wait for a cure, any trouble is fatal.
    pub fn poll(&mut self, mut done: impl FnMut(TopicPartition, Fetched<F::Piece>)) -> Result<bool> {
        let mut polled = 0;
        for (fetcher, busy) in &mut self.0 {
            let (mut reached, mut trouble) = (BTreeMap::new(), None);
            polled += fetcher.poll(|delivery| match delivery {
                Delivery::Records(partition, mut records) => {
                    let Some((chunk, offsets)) = busy.get_mut(&partition).zip(records.offsets()) else { return };
                    reached.insert(partition, offsets.end);
                    records.take_before(chunk.offsets.start);
                    chunk.records.append(records.take_before(chunk.offsets.end));
                }
                Delivery::CaughtUp(partition, end) => _ = reached.insert(partition, end),
                Delivery::Truncated => trouble = Some("the input was deleted as it was read".into()),
                Delivery::Trouble(cause) => trouble = Some(cause),
            });
            trouble.map_or(Ok(()), |cause| Err(Error::Fatal(cause)))?;
            for (partition, chunk) in busy.extract_if(.., |at, chunk| reached.get(at) >= Some(&chunk.offsets.end)) {
                fetcher.steer(Steer::Pause(partition))?;
                done(partition, chunk);
            }
        }
        Ok(polled > 0)
    }

    pub fn serve(&self) -> impl Iterator<Item = Finding> {
        self.0.iter().filter_map(|(fetcher, _)| fetcher.serve())
    }

    /// The width of the widest piece that one response has from `offset` on, and the bytes of one of its offsets. `wait` is
    /// called until it has come.
    pub fn probe(&mut self, partition: TopicPartition, offset: Offset, wait: impl Fn()) -> Result<(u64, u64)> {
        let (fetcher, mut found) = (&mut self.0[0].0, None);
        fetcher.steer(Steer::Fetch(partition, offset))?;
        while found.is_none() {
            let polled = fetcher.poll(|delivery| {
                found.get_or_insert(match delivery {
                    Delivery::Records(_, records) => {
                        let size =
                            |it: &F::Piece| (it.offsets().count() as u64, (it.memory() / it.offsets().count()) as u64);
                        Ok(records.as_slice().iter().map(size).max().unwrap_or((1, 1)))
                    }
                    Delivery::Trouble(cause) => Err(Error::Fatal(cause)),
                    Delivery::CaughtUp(..) | Delivery::Truncated => Ok((1, 1)),
                });
            });
            if polled == 0 {
                fetcher.serve();
                wait();
            }
        }
        fetcher.steer(Steer::Pause(partition))?;
        found.expect("the loop has ended")
    }
}

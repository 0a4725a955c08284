//! Reading a compacted topic as a whole, and following it from there.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;

use super::client::{CALL_TIMEOUT, Settings};
use super::{Error, Message, MessageFetcher, Result};
use crate::engine::driver::Steer;
use crate::engine::fetcher::{Delivery, Fetcher};
use crate::model::block::{Offset, Record, TopicPartition};

/// librdkafka's offset for wherever a log begins.
const BEGINNING: Offset = -2;

const WAIT: Duration = Duration::from_millis(50);

pub struct Table {
    fetcher: MessageFetcher,
    woken: Receiver<()>,
    topic: String,
    /// How many partitions are being read.
    partitions: i32,
}

/// What one poll has found, beside records.
#[derive(Default)]
struct News {
    fetched: usize,
    ends: Vec<(TopicPartition, Offset)>,
    trouble: Option<String>,
    is_truncated: bool,
}

impl Table {
    pub fn new(settings: Settings, topic: String) -> Result<Self> {
        let (wake, woken) = crossbeam_channel::bounded(1);
        let fetcher = MessageFetcher::new(settings, vec![topic.clone()], move || _ = wake.try_send(()))?;
        Ok(Self { fetcher, woken, topic, partitions: 0 })
    }

    /// The newest value of each key of a topic with one partition.
    pub fn read(&mut self) -> Result<BTreeMap<Vec<u8>, Vec<u8>>> {
        let mut values = BTreeMap::new();
        let read = self.read_whole(1, |_, record| {
            let key = record.key().unwrap_or_default().to_vec();
            match record.value() {
                Some(value) => values.insert(key, value.to_vec()),
                None => values.remove(&key),
            };
            Ok(())
        });
        self.release().and(read).map(|()| values)
    }

    fn release(&mut self) -> Result<()> {
        let partitions = [std::mem::take(&mut self.partitions)];
        TopicPartition::all(&partitions).try_for_each(|partition| self.fetcher.steer(Steer::Release(partition)))
    }

    /// Hands over each record with its partition, from every transaction that had committed when the call was made.
    pub fn read_whole(&mut self, partitions: i32, mut each: impl FnMut(i32, &Message) -> Result<()>) -> Result<()> {
        self.release()?;
        self.partitions = partitions;
        TopicPartition::all(&[partitions]).try_for_each(|it| self.fetcher.steer(Steer::Fetch(it, BEGINNING)))?;
        let (mut caught_up, mut goals, mut heard_at, mut trouble) =
            (BTreeMap::new(), BTreeMap::new(), Instant::now(), None);
        // Another's open transaction hides the committed ones behind it, so the first end may not be the last.
        while goals.len() < partitions as usize || goals.iter().any(|(partition, goal)| caught_up[partition] < *goal) {
            let news = self.poll(WAIT, &mut each)?;
            caught_up.extend(news.ends);
            for &partition in caught_up.keys() {
                self.fetcher
                    .high_watermark(partition)
                    .into_iter()
                    .for_each(|end| _ = goals.entry(partition).or_insert(end));
            }
            trouble = news.trouble.or(trouble);
            if news.fetched > 0 {
                heard_at = Instant::now();
            } else if heard_at.elapsed() > CALL_TIMEOUT {
                return Err(Error::Transient(trouble.unwrap_or(format!("cannot read `{}` to its end", self.topic))));
            }
        }
        Ok(())
    }

    /// Goes on from [`Self::read_whole`] with the records that have come. If there are none, it waits.
    pub fn follow(&mut self, wait: Duration, mut each: impl FnMut(i32, &Message) -> Result<()>) -> Result<()> {
        let News { trouble, is_truncated, .. } = self.poll(wait, &mut each)?;
        let truncated = is_truncated.then(|| format!("`{}` has lost records that were still to be read", self.topic));
        truncated.or(trouble).map_or(Ok(()), |cause| Err(Error::Transient(cause)))
    }

    fn poll(&mut self, wait: Duration, each: &mut impl FnMut(i32, &Message) -> Result<()>) -> Result<News> {
        let (mut news, mut taken) = (News::default(), Ok(()));
        self.fetcher.serve();
        news.fetched = self.fetcher.poll(|delivery| match delivery {
            Delivery::Records(from, records) if taken.is_ok() => {
                taken = records.as_slice().iter().try_for_each(|record| each(from.partition, record));
            }
            Delivery::Records(..) => {}
            Delivery::CaughtUp(partition, end) => news.ends.push((partition, end)),
            Delivery::Trouble(cause) => news.trouble = Some(cause),
            Delivery::Truncated => news.is_truncated = true,
        });
        if news.fetched == 0 {
            _ = self.woken.recv_timeout(wait);
        }
        taken.map(|()| news)
    }
}

//! Reading a compacted topic of one partition as a whole.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;

use super::client::{CALL_TIMEOUT, Settings};
use super::{Error, MessageFetcher, Result};
use crate::engine::driver::Steer;
use crate::engine::fetcher::{Delivery, Fetcher};
use crate::model::block::{Offset, Record, TopicPartition};

const PARTITION: TopicPartition = TopicPartition { topic: 0, partition: 0 };

/// librdkafka's offset for wherever a log begins.
const BEGINNING: Offset = -2;

pub struct Table {
    fetcher: MessageFetcher,
    woken: Receiver<()>,
    topic: String,
}

impl Table {
    pub fn new(settings: Settings, topic: String) -> Result<Self> {
        let (wake, woken) = crossbeam_channel::bounded(1);
        Ok(Self {
            fetcher: MessageFetcher::new(settings, vec![topic.clone()], move || _ = wake.try_send(()))?,
            woken,
            topic,
        })
    }

    /// The newest value of each key, from every transaction that had committed when the call was made.
    pub fn read(&mut self) -> Result<BTreeMap<Vec<u8>, Vec<u8>>> {
        self.fetcher.steer(Steer::Fetch(PARTITION, BEGINNING))?;
        let values = self.read_to_the_end();
        self.fetcher.steer(Steer::Release(PARTITION))?;
        values
    }

    fn read_to_the_end(&mut self) -> Result<BTreeMap<Vec<u8>, Vec<u8>>> {
        let (mut values, mut goal, mut caught_up, mut heard_at) = (BTreeMap::new(), None, None, Instant::now());
        let mut trouble = None;
        // Another instance's open transaction hides the committed ones behind it, so the first end may not be the last.
        while caught_up.zip(goal).is_none_or(|(caught_up, goal)| caught_up < goal) {
            self.fetcher.serve();
            let fetched = self.fetcher.poll(|delivery| match delivery {
                Delivery::Records(_, records) => {
                    for record in records.as_slice() {
                        let key = record.key().unwrap_or_default().to_vec();
                        match record.value() {
                            Some(value) => values.insert(key, value.to_vec()),
                            None => values.remove(&key),
                        };
                    }
                }
                Delivery::CaughtUp(_, end) => caught_up = Some(end),
                Delivery::Trouble(cause) => trouble = Some(cause),
                Delivery::Truncated => {}
            });
            goal = goal.or(caught_up.and_then(|_| self.fetcher.high_watermark(PARTITION)));
            if fetched > 0 {
                heard_at = Instant::now();
            } else if heard_at.elapsed() > CALL_TIMEOUT {
                return Err(Error::Transient(trouble.unwrap_or(format!("cannot read `{}` to its end", self.topic))));
            } else {
                _ = self.woken.recv_timeout(Duration::from_millis(50));
            }
        }
        Ok(values)
    }
}

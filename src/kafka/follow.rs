//! Following some topics from their last few records, with no group joined and nothing committed.

use std::time::{Duration, Instant};

use super::{Error, Group, Message, MessageFetcher, Result, Settings};
use crate::engine::driver::{Ends, Steer};
use crate::engine::fetcher::{Delivery, Fetcher};
use crate::job::plan::{Connection, Memory};
use crate::model::block::{Offset, TopicPartition};

/// The client needs a group's name even to read without one.
const GROUP: &str = "dslash-tail";

const WAIT: Duration = Duration::from_millis(100);

/// The records that were there at the start must not take longer than this each.
const SILENCE_MAX: Duration = Duration::from_secs(15);

pub struct Follower {
    fetcher: MessageFetcher,
    woken: crossbeam_channel::Receiver<()>,
    /// Where each log ended at the start, until it has been read that far.
    behind: Ends,
    heard_at: Instant,
}

impl Follower {
    /// It begins far enough back in each partition for its `last` records.
    pub fn new(connection: &Connection, topics: Vec<String>, counts: &[i32], last: usize) -> Result<Self> {
        let (settings, (wake, woken)) = (Settings::new(connection), crossbeam_channel::bounded(1));
        let logs = Group::new(settings.clone(), GROUP, GROUP, topics.clone())?.logs(counts)?;
        let settings = settings.consumer(GROUP).fetching(Memory(256 << 20), WAIT);
        let (mut fetcher, mut behind) =
            (MessageFetcher::new(settings, topics, move || _ = wake.try_send(()))?, Ends::new());
        for (partition, log) in logs {
            // Each transaction's marker takes an offset too.
            let start =
                log.start.max(log.end.saturating_sub(Offset::try_from(last).unwrap_or(Offset::MAX).saturating_mul(2)));
            fetcher.steer(Steer::Fetch(partition, start))?;
            behind.extend((start < log.end).then_some((partition, log.end)));
        }
        Ok(Self { fetcher, woken, behind, heard_at: Instant::now() })
    }

    /// Whether it has read all that was there at the start.
    pub fn is_caught_up(&self) -> bool {
        self.behind.is_empty()
    }

    /// Hands over the records that have come, and returns whether there were any. If not, it has waited a moment.
    pub fn poll(&mut self, mut each: impl FnMut(TopicPartition, &Message)) -> Result<bool> {
        let (mut reached, mut is_truncated) = (Ends::new(), false);
        self.fetcher.serve();
        let fetched = self.fetcher.poll(|delivery| match delivery {
            Delivery::Records(partition, records) => {
                records.as_slice().iter().for_each(|record| each(partition, record));
                reached.extend(records.offsets().map(|offsets| (partition, offsets.end)));
            }
            Delivery::CaughtUp(partition, end) => _ = reached.insert(partition, end),
            Delivery::Truncated => is_truncated = true,
            Delivery::Trouble(cause) => tracing::warn!("{cause}"),
        });
        self.behind.retain(|partition, end| reached.get(partition).is_none_or(|reached| reached < end));
        if is_truncated {
            return Err(Error::Fatal("records were deleted before they could be shown".into()));
        } else if fetched > 0 {
            self.heard_at = Instant::now();
        } else if !self.is_caught_up() && self.heard_at.elapsed() > SILENCE_MAX {
            return Err(Error::Transient("the brokers have stopped sending".into()));
        } else {
            _ = self.woken.recv_timeout(WAIT);
        }
        Ok(fetched > 0)
    }
}

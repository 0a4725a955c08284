//! The fetcher for Kafka. It reads whole record batches itself, and leaves to librdkafka what it does not cover.
//!
//! librdkafka makes a message of each record, which costs more than all that a worker does with it. But it knows every setting,
//! broker and format. So it takes over, from the first offset that was not delivered, where one of those needs it.

mod batches;
mod cluster;
mod config;
mod librdkafka;
mod piece;
mod position;
mod queue;
mod state;
#[cfg(test)]
mod tests;
mod unseen;
mod window;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use batches::BatchFetcher;
use config::Config;
pub use librdkafka::MessageFetcher;
pub use piece::KafkaPiece;

use super::{Result, Settings};
use crate::engine::driver::Steer;
use crate::engine::fetcher::{Delivery, Fetcher, Obstacle};
use crate::engine::finding::Finding;
use crate::job::plan::Memory;
use crate::model::block::{Offset, TopicPartition};

/// Called, from another thread, when there is something to poll.
type Wake = Arc<dyn Fn() + Send + Sync>;

/// How a stage would have its input fetched, where the job's properties do not say.
#[derive(Clone, Copy, Debug)]
pub struct Pace {
    pub memory: Memory,
    /// How long the broker may park a fetch, and so how long a seek may wait behind one.
    pub wait: Duration,
    /// Whether the broker spends that time gathering a trickle into fewer responses.
    pub gathers: bool,
    /// Whether the stage has a buffer of its own, so that librdkafka need not fetch ahead.
    pub has_buffer: bool,
}

pub struct KafkaFetcher {
    client: Client,
    /// What librdkafka's client is made from.
    settings: Settings,
    topics: Vec<String>,
    wake: Wake,
}

enum Client {
    Batches(BatchFetcher),
    Messages(MessageFetcher),
}

/// Makes the same call on whichever client is in use.
macro_rules! either {
    ($client:expr, $it:ident => $call:expr) => {
        match $client {
            Client::Batches($it) => $call,
            Client::Messages($it) => $call,
        }
    };
}

impl KafkaFetcher {
    /// `settings` are a consumer's.
    pub fn new(
        settings: Settings,
        pace: Pace,
        topics: Vec<String>,
        wake: impl Fn() + Send + Sync + 'static,
    ) -> Result<Self> {
        let config = match settings.forces_librdkafka {
            true => Err("`runtime.fetcher` says so".into()),
            false => Config::new(settings.properties(), pace),
        };
        let settings = settings.fetching(pace.memory, pace.wait);
        let settings = if pace.has_buffer { settings.unbuffered() } else { settings };
        let (settings, wake): (_, Wake) = (if pace.gathers { settings.gathering() } else { settings }, Arc::new(wake));
        let client = match config {
            Ok(config) => Client::Batches(BatchFetcher::new(config, topics.clone(), Arc::clone(&wake))),
            Err(reason) => Client::Messages(fall_back(&settings, &topics, &wake, &reason)?),
        };
        Ok(Self { client, settings, topics, wake })
    }

    /// Has librdkafka go on from where the batch fetcher gave up. Returns what the stage must know of that.
    fn hand_over(&mut self, reason: &str, offsets: Vec<(TopicPartition, Offset)>) -> Option<Delivery<KafkaPiece>> {
        match fall_back(&self.settings, &self.topics, &self.wake, reason) {
            Ok(fetcher) => self.client = Client::Messages(fetcher),
            Err(error) => return Some(Delivery::Trouble(error.to_string())),
        }
        let resumed = offsets.into_iter().try_for_each(|(partition, at)| self.steer(Steer::Fetch(partition, at)));
        resumed.err().map(|_| Delivery::Truncated)
    }
}

fn fall_back(settings: &Settings, topics: &[String], wake: &Wake, reason: &str) -> Result<MessageFetcher> {
    // A run has three fetchers, and one cause tends to hold for them all.
    if !settings.has_fallen_back.swap(true, Ordering::Relaxed) {
        tracing::info!("fetching with librdkafka, which takes more CPU, because {reason}");
    }
    let wake = Arc::clone(wake);
    MessageFetcher::new(settings.clone(), topics.to_vec(), move || wake())
}

impl Fetcher for KafkaFetcher {
    type Piece = KafkaPiece;

    fn steer(&mut self, steer: Steer) -> Result<()> {
        either!(&mut self.client, it => it.steer(steer))
    }

    fn expect(&mut self, partition: TopicPartition, end: Option<Offset>) {
        either!(&mut self.client, it => it.expect(partition, end))
    }

    fn poll(&mut self, mut deliver: impl FnMut(Delivery<KafkaPiece>)) -> usize {
        let polled = either!(&mut self.client, it => it.poll(|delivery| deliver(delivery.map(KafkaPiece::from))));
        if polled == 0
            && let Client::Batches(fetcher) = &self.client
            && let Some((reason, offsets)) = fetcher.handover()
        {
            self.hand_over(&reason, offsets).into_iter().for_each(deliver);
        }
        polled
    }

    fn is_overfull(&mut self) -> bool {
        either!(&mut self.client, it => it.is_overfull())
    }

    fn high_watermark(&self, partition: TopicPartition) -> Option<Offset> {
        either!(&self.client, it => it.high_watermark(partition))
    }

    fn obstacle(&self) -> Option<Obstacle> {
        either!(&self.client, it => it.obstacle())
    }

    fn serve(&self) -> Option<Finding> {
        either!(&self.client, it => it.serve())
    }
}

//! Where a stage's records come from.
//!
//! A stage never calls a fetcher. It asks for seeks and pauses as [`Steer`] actions, and its driver carries those to
//! the fetcher, and the fetcher's deliveries back. There is one for Kafka, one for a file or pipe, and one for the
//! demo's log.

use super::driver::Steer;
use super::finding::Finding;
use crate::model::block::{Offset, Piece, Records, TopicPartition};
use crate::model::failure;
use crate::record::Unpack;

#[derive(Debug)]
pub enum Delivery<R> {
    /// A run of one partition, which follows the last run or the last seek.
    Records(TopicPartition, Records<R>),
    /// Every record before this offset has been delivered.
    CaughtUp(TopicPartition, Offset),
    /// A log does not hold the offset that was asked for.
    Truncated,
    /// Something went wrong, and the fetcher goes on trying.
    Trouble(String),
}

impl<R: Piece> Delivery<R> {
    pub fn map<T>(self, convert: impl FnMut(R) -> T) -> Delivery<T> {
        match self {
            Self::Records(partition, records) => Delivery::Records(partition, records.map(convert)),
            Self::CaughtUp(partition, end) => Delivery::CaughtUp(partition, end),
            Self::Truncated => Delivery::Truncated,
            Self::Trouble(cause) => Delivery::Trouble(cause),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    Acl,
    Broker,
}

pub trait Fetcher {
    /// Records stay in the fetcher's own form, and only workers look inside them.
    type Piece: Unpack + Send + 'static;

    /// After an error the partition's position is unknown, and the stage must take it up again.
    fn steer(&mut self, steer: Steer) -> failure::Result<()>;

    /// A hint that comes before a seek: if there is an `end`, the stage will most likely skip what follows that.
    fn expect(&mut self, _partition: TopicPartition, _end: Option<Offset>) {}

    /// Delivers some of what is ready, without waiting. Returns how many pieces and events that was.
    fn poll(&mut self, deliver: impl FnMut(Delivery<Self::Piece>)) -> usize;

    /// Whether it may be holding more than its share of memory. It must then be polled, even if no records are wanted.
    /// The stage counts their real size, and pauses the partitions that have too many.
    fn is_overfull(&mut self) -> bool {
        false
    }

    /// Where the log ended at its last fetch, counting the records of open transactions, which cannot be read yet.
    fn high_watermark(&self, _partition: TopicPartition) -> Option<Offset> {
        None
    }

    /// What keeps some partition from being read. [`Delivery::Trouble`] has said more.
    fn obstacle(&self) -> Option<Obstacle> {
        None
    }

    /// Housekeeping, which is needed now and then even while no records are wanted. Returns what it has found since.
    fn serve(&self) -> Option<Finding> {
        None
    }
}

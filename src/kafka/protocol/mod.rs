//! The part of Kafka's protocol that fetching needs: five requests, and a connection to send them on.
//!
//! Responses are decoded as they come off the socket, and no length in them is believed before its bytes have come. That is
//! why this is not the `kafka-protocol` crate, which needs a whole response in memory and allocates whatever length an array
//! claims. The tests hold this code to that crate's.

mod batches;
mod connection;
pub mod fetch;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
pub mod metadata;
#[cfg(test)]
pub mod mock;
mod sasl;
mod session;
#[cfg(test)]
mod tests;
mod wire;

use std::fmt;

#[cfg(test)]
pub use batches::Last;
pub use batches::{Batches, Checks};
pub use connection::{Address, Connection, Connector, Family, Socket, Tls};
use rdkafka::types::{RDKafkaErrorCode, RDKafkaRespErr};
pub use sasl::{Login, Mechanism};
pub use session::Session;

pub type NodeId = i32;

/// A topic's whole id. It is 0 from a broker that has none.
pub type Uuid = u128;

/// A leader epoch or a node that is not known.
pub const UNKNOWN: i32 = -1;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    #[error("{0}")]
    Retry(String),
    /// Only librdkafka can go on from here.
    #[error("{0}")]
    Unsupported(String),
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        use std::io::ErrorKind::{TimedOut, UnexpectedEof, WouldBlock};
        Self::Retry(match error.kind() {
            TimedOut | WouldBlock => "it did not answer in time".into(),
            UnexpectedEof => "it closed the connection".into(),
            _ => error.to_string(),
        })
    }
}

/// An error code of the protocol.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Code(pub i16);

impl Code {
    pub const NONE: Self = Self(0);
    pub const OFFSET_OUT_OF_RANGE: Self = Self(1);
    pub const TOPIC_AUTHORIZATION_FAILED: Self = Self(29);
    pub const UNSUPPORTED_VERSION: Self = Self(35);
    pub const UNKNOWN_LEADER_EPOCH: Self = Self(75);

    /// Whether the broker has lost the fetch session, or disagrees about it.
    pub fn is_of_session(self) -> bool {
        matches!(self.0, 70 | 71 | 106)
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match RDKafkaRespErr::try_from(i32::from(self.0)).ok().filter(|_| self.0 >= -1) {
            Some(known) => RDKafkaErrorCode::from(known).fmt(f),
            None => write!(f, "error {}", self.0),
        }
    }
}

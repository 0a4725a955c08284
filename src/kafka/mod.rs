//! The Kafka edge: the only user of rdkafka, and of sockets to brokers. It classifies each failure once, and decides nothing about data.

mod access;
mod admin;
mod client;
mod fetch;
mod follow;
mod group;
mod identity;
mod loader;
mod membership;
mod native;
mod offsets;
mod producer;
mod protocol;
mod provision;
pub mod recent;
pub(crate) mod registry;
mod table;
mod tls;
mod writer;

pub use access::{Acl, Operation, Resource};
pub use admin::{Admin, TopicSettings};
pub use client::{MESSAGE_BYTES_MAX, Settings, check_property};
pub(crate) use fetch::{KafkaFetcher, KafkaPiece, MessageFetcher, Pace};
pub(crate) use follow::Follower;
pub use group::{Group, Membership};
pub(crate) use identity::Guard;
pub use loader::Loader;
pub use membership::Change;
pub use native::{Fetched, Message};
#[cfg(fuzzing)]
pub use protocol::fuzz;
pub(crate) use provision::NewTopic;
pub use table::Table;
pub(crate) use writer::Failure;
pub use writer::{Topics, Writer};

pub use crate::model::failure::{Error, Result};
pub use crate::released::in_kafka::*;

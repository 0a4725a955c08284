//! The Metadata request: where the brokers are, and which one leads each partition.

use std::io;

use super::connection::{Address, Api, Connection};
use super::wire::{Decoder, Encoder, invalid};
use super::{Code, Failure, NodeId, Uuid};

const METADATA: Api = Api { name: "Metadata", key: 3, versions: 11..=12, flexible_from: 9 };

#[derive(Debug, PartialEq)]
pub struct Metadata {
    pub brokers: Vec<(NodeId, Address)>,
    pub topics: Vec<TopicMetadata>,
}

#[derive(Debug, PartialEq)]
pub struct TopicMetadata {
    pub error: Code,
    pub name: String,
    pub id: Uuid,
    /// With the number of each one's partition.
    pub leaders: Vec<(i32, Leader)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Leader {
    /// [`super::UNKNOWN`] while the partition has none.
    pub node: NodeId,
    pub epoch: i32,
}

impl Connection {
    pub fn metadata(&mut self, topics: &[String]) -> Result<Metadata, Failure> {
        let version = self.version(&METADATA)?;
        // The two flags would create missing topics, and list this user's rights.
        let write = |request: &mut Encoder| {
            request.structs(topics, |topic, name| _ = topic.uuid(0).string(name)).i8(0).i8(0);
        };
        Ok(self.call(&METADATA, version, write, read)?)
    }
}

pub(super) fn read(response: &mut Decoder<'_>) -> io::Result<Metadata> {
    let _throttle = response.i32()?;
    let brokers = response.structs(|broker| {
        let (node, host, port, _rack) = (broker.i32()?, broker.string()?, broker.i32()?, broker.string()?);
        Ok((node, Address { host, port: port.try_into().map_err(|_| invalid("a port is out of range"))? }))
    })?;
    let (_cluster, _controller) = (response.string()?, response.i32()?);
    let topics = response.structs(|topic| {
        let (error, name, id, _is_internal) = (topic.code()?, topic.string()?, topic.uuid()?, topic.skip(1)?);
        let (leaders, _rights) = (topic.structs(read_partition)?, topic.i32()?);
        Ok(TopicMetadata { error, name, id, leaders })
    })?;
    Ok(Metadata { brokers, topics })
}

fn read_partition(partition: &mut Decoder<'_>) -> io::Result<(i32, Leader)> {
    let (_error, number) = (partition.code()?, partition.i32()?);
    let leader = Leader { node: partition.i32()?, epoch: partition.i32()? };
    for _ in ["replicas", "in sync", "offline"] {
        let nodes = partition.length()?;
        partition.skip(4 * nodes)?;
    }
    Ok((number, leader))
}

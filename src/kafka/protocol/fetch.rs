//! The Fetch request, in versions 12 to 16: Kafka 2.8 to 4.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use super::batches::{self, Batches, Checks};
use super::connection::{Api, Connection};
use super::session::{Increment, Session};
use super::wire::{Decoder, Encoder, invalid};
use super::{Code, Failure, NodeId, Uuid};
use crate::model::block::{Offset, TopicPartition};

const BY_ID: Api = Api { name: "Fetch", key: 1, versions: 12..=16, flexible_from: 12 };

/// Version 12 is the last that can name a topic that has no id.
const BY_NAME: Api = Api { versions: 12..=12, ..BY_ID };

const READ_COMMITTED: i8 = 1;

/// The tagged field by which a leader says that its log is not the one that was being read.
const DIVERGING_EPOCH: usize = 0;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Topic {
    pub name: String,
    pub id: Uuid,
}

#[derive(Clone, Debug)]
pub struct Request {
    /// What a [`TopicPartition`] indexes.
    pub topics: Arc<[Topic]>,
    /// A broker fills its response in this order.
    pub asks: Vec<Ask>,
    pub wait: Duration,
    pub min_bytes: usize,
    pub max_bytes: usize,
    pub rack: String,
}

/// What is asked of one partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ask {
    pub partition: TopicPartition,
    pub offset: Offset,
    pub leader_epoch: i32,
    /// That of the batch before `offset`, by which the leader checks that it has the same log.
    pub last_epoch: i32,
    pub max_bytes: usize,
}

#[derive(Debug, Default)]
pub struct Response {
    /// How long the broker must be left alone. A response that has this is empty, however much the logs hold.
    pub throttle: Duration,
    pub error: Code,
    /// In a session, a partition with no news is left out.
    pub answers: BTreeMap<TopicPartition, Answer>,
}

#[derive(Debug)]
pub struct Answer {
    pub error: Code,
    pub high_watermark: Offset,
    /// Where the first open transaction begins, or else the high watermark.
    pub last_stable: Offset,
    /// The follower that the leader would have this client read from.
    pub replica: Option<NodeId>,
    /// Where the log that was being read and this broker's part ways, if they do.
    pub diverges_at: Option<Offset>,
    pub batches: Batches,
}

impl Answer {
    pub fn tells_ends(&self) -> bool {
        self.error == Code::NONE && self.high_watermark >= 0 && self.last_stable >= 0
    }
}

impl Connection {
    pub fn fetch(&mut self, session: &mut Session, request: &Request, checks: Checks) -> Result<Response, Failure> {
        let has_ids = request.topics.iter().all(|topic| topic.id != 0);
        let version = self.version(if has_ids { &BY_ID } else { &BY_NAME })?;
        let increment = session.begin(version, request);
        let (session_id, response) = self.call(
            &BY_ID,
            version,
            |encoder| write(encoder, version, request, &increment),
            |decoder| read(decoder, version, request, checks),
        )?;
        if response.error == Code::NONE {
            session.end(session_id, &increment, request);
        }
        Ok(response)
    }
}

fn write(out: &mut Encoder, version: i16, request: &Request, increment: &Increment) {
    let size = |bytes: usize| bytes.try_into().unwrap_or(i32::MAX);
    let name = |out: &mut Encoder, partition: TopicPartition| {
        let topic = &request.topics[partition.topic];
        if version > 12 {
            out.uuid(topic.id)
        } else {
            out.string(&topic.name)
        };
    };
    if version < 15 {
        // The id of a replica, which a consumer is not.
        out.i32(-1);
    }
    out.i32(request.wait.as_millis() as i32).i32(size(request.min_bytes)).i32(size(request.max_bytes));
    out.i8(READ_COMMITTED).i32(increment.session_id).i32(increment.epoch);
    // A topic is named again whenever the order comes back to it.
    let topics: Vec<_> = increment.changed.chunk_by(|a, b| a.partition.topic == b.partition.topic).collect();
    out.structs(&topics, |out, asks| {
        name(out, asks[0].partition);
        out.structs(asks, |out, ask| {
            let no_log_start = -1;
            out.i32(ask.partition.partition).i32(ask.leader_epoch).i64(ask.offset).i32(ask.last_epoch);
            out.i64(no_log_start).i32(size(ask.max_bytes));
        });
    });
    let topics: Vec<_> = increment.forgotten.chunk_by(|a, b| a.topic == b.topic).collect();
    out.structs(&topics, |out, partitions| {
        name(out, partitions[0]);
        partitions.iter().fold(out.length(partitions.len()), |out, it| out.i32(it.partition));
    });
    out.string(&request.rack);
}

/// Returns the session's id too.
pub(super) fn read(
    input: &mut Decoder<'_>,
    version: i16,
    request: &Request,
    checks: Checks,
) -> io::Result<(i32, Response)> {
    let throttle = Duration::from_millis(input.i32()?.max(0) as u64);
    let (error, session_id, mut answers) = (input.code()?, input.i32()?, BTreeMap::new());
    let mut offsets: BTreeMap<_, _> = request.asks.iter().map(|ask| (ask.partition, ask.offset)).collect();
    let mut room = request.max_bytes;
    input.structs(|input| {
        let topic = if version > 12 {
            let id = input.uuid()?;
            request.topics.iter().position(|topic| topic.id == id)
        } else {
            let name = input.string()?;
            request.topics.iter().position(|topic| topic.name == name)
        };
        let topic = topic.ok_or_else(|| invalid("it has a topic that was not asked for"))?;
        for _ in 0..input.length()? {
            let partition = TopicPartition { topic, partition: input.i32()? };
            let offset =
                offsets.remove(&partition).ok_or_else(|| invalid("it has a partition that was not asked for"))?;
            answers.insert(partition, read_answer(input, offset, &mut room, checks)?);
        }
        Ok(())
    })?;
    Ok((session_id, Response { throttle, error, answers }))
}

fn read_answer(input: &mut Decoder<'_>, offset: Offset, room: &mut usize, checks: Checks) -> io::Result<Answer> {
    let (error, high_watermark, last_stable, _log_start) = (input.code()?, input.i64()?, input.i64()?, input.i64()?);
    let aborted = input.structs(|it| Ok(batches::Aborted { producer_id: it.i64()?, first_offset: it.i64()? }))?;
    let replica = Some(input.i32()?).filter(|&node| node >= 0);
    let batches = batches::read(input, offset, aborted, room, checks)?;
    let mut diverges_at = None;
    input.end_with(|tag, field| {
        if tag == DIVERGING_EPOCH {
            let (epoch, end) = (field.i32()?, field.i64()?);
            diverges_at = (epoch >= 0).then_some(end);
        }
        Ok(())
    })?;
    Ok(Answer { error, high_watermark, last_stable, replica, diverges_at, batches })
}

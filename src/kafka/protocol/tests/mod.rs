//! Our requests as another implementation reads them, and its responses as we do.

mod batches;
mod connection;
mod fetch;

use std::time::Duration;

use super::fetch::{Ask, Request, Topic};
use super::*;
use crate::model::block::{Offset, TopicPartition};
use crate::record::batch::samples::BYTES_MAX;

const CHECKS: Checks = Checks { verifies_crc: true, bytes_max: BYTES_MAX };

fn connector() -> Connector {
    let socket = Socket {
        family: Family::Any,
        connect_timeout: Duration::from_secs(60),
        timeout: Duration::from_secs(60),
        idle_max: None,
        send_buffer: None,
        receive_buffer: None,
        keeps_alive: false,
        has_no_delay: true,
    };
    Connector { client_id: "tester".into(), bytes_max: BYTES_MAX, socket, tls: None, login: None }
}

fn at(partition: i32) -> TopicPartition {
    TopicPartition { topic: 0, partition }
}

/// For the first partitions of `logs`, from these offsets.
fn request(offsets: &[Offset]) -> Request {
    let ask =
        |(number, &offset)| Ask { partition: at(number), offset, leader_epoch: 7, last_epoch: 6, max_bytes: 4_096 };
    Request {
        topics: [Topic { name: "logs".into(), id: 1 }].into(),
        asks: (0..).zip(offsets).map(ask).collect(),
        wait: Duration::from_millis(20),
        min_bytes: 2,
        max_bytes: 1 << 20,
        rack: "east".into(),
    }
}

//! The fetcher's decisions under a virtual clock. A test plays the brokers and the stage.

mod failures;
mod positions;
mod sizes;

use std::time::Duration;

use super::*;
use crate::job::plan::Memory;
use crate::kafka::fetch::Pace;
use crate::kafka::fetch::config::Config;
use crate::kafka::protocol::fetch::{Answer, Response};
use crate::kafka::protocol::metadata::{Leader, Metadata, TopicMetadata};
use crate::kafka::protocol::{Batches, Code, Failure, Last};
use crate::model::block::{Piece, Records};
use crate::record::batch::samples::{open, plain};

struct Rig {
    state: State,
    now: Seconds,
}

fn at(partition: i32) -> TopicPartition {
    TopicPartition { topic: 0, partition }
}

/// Brokers 0 to 2, and the topic `logs` with these leaders.
fn metadata(id: u128, epoch: i32, leaders: &[NodeId]) -> Metadata {
    let leaders = (0..).zip(leaders).map(|(number, &node)| (number, Leader { node, epoch })).collect();
    let brokers = (0..3).map(|node| (node, Address { host: format!("b{node}"), port: 9092 })).collect();
    Metadata { brokers, topics: vec![TopicMetadata { error: Code::NONE, name: "logs".into(), id, leaders }] }
}

/// Of a log whose readable part ends at `end`. The batches are of leader epoch 4.
fn answer(end: Offset, data: Vec<RecordBatch>) -> Answer {
    let last = data.last().map(|batch| Last { end: batch.offsets().end, leader_epoch: 4 });
    let batches = Batches { data, last, failure: None };
    Answer { error: Code::NONE, high_watermark: end, last_stable: end, replica: None, diverges_at: None, batches }
}

/// Of a log that ends at 100.
fn records(offsets: std::ops::Range<Offset>) -> Answer {
    answer(100, vec![open(&plain(offsets))])
}

fn nothing() -> Answer {
    answer(100, Vec::new())
}

fn error(code: i16) -> Answer {
    Answer { error: Code(code), ..answer(-1, Vec::new()) }
}

/// Each partition with its offset, in the order of the request.
fn asks(fetch: &Fetch) -> Vec<(i32, Offset)> {
    fetch.request.asks.iter().map(|ask| (ask.partition.partition, ask.offset)).collect()
}

impl Rig {
    /// Each partition is fetched from offset 0, and has this leader in epoch 5.
    fn new(leaders: &[NodeId], properties: &[(&str, &str)]) -> Self {
        let pace =
            Pace { memory: Memory(256 << 20), wait: Duration::from_millis(20), gathers: true, has_buffer: false };
        let config = Config::new([("bootstrap.servers", "seed")].iter().chain(properties).copied(), pace).unwrap();
        let mut rig = Self { state: State::new(config.limits, config.bootstrap, &["logs".into()]), now: 0.0 };
        assert!(rig.refresh_due().is_none(), "nothing is asked before a partition is fetched");
        (0..leaders.len() as i32).for_each(|number| rig.state.steer(Steer::Fetch(at(number), 0)));
        rig.refresh(Ok(metadata(1, 5, leaders)));
        rig
    }

    fn pass(&mut self, time: Seconds) -> &mut Self {
        self.now += time;
        self.state.handle_tick(self.now);
        self
    }

    fn refresh_due(&mut self) -> Option<Address> {
        if let Next::Send(address) = self.state.next_refresh(self.now) { Some(address) } else { None }
    }

    /// Returns the host that was asked.
    #[track_caller]
    fn refresh(&mut self, metadata: Result<Metadata, Failure>) -> String {
        let address = self.refresh_due().expect("metadata is due");
        self.state.handle_metadata(self.now, &address, metadata);
        address.host
    }

    fn fetch_due(&mut self, node: NodeId) -> Option<Fetch> {
        self.state.take_stir();
        self.state.brokers.get(&node)?;
        if let Next::Send(fetch) = self.state.next_fetch(self.now, node) { Some(fetch) } else { None }
    }

    #[track_caller]
    fn fetch(&mut self, node: NodeId) -> Fetch {
        self.fetch_due(node).expect("a fetch is due")
    }

    fn respond(&mut self, fetch: &Fetch, answers: impl IntoIterator<Item = (i32, Answer)>) {
        let answers = answers.into_iter().map(|(number, answer)| (at(number), answer)).collect();
        self.state.handle_fetched(self.now, fetch, Response { answers, ..Response::default() }, 0.001);
    }

    /// A fetch and its response.
    #[track_caller]
    fn exchange(&mut self, node: NodeId, answers: impl IntoIterator<Item = (i32, Answer)>) -> Fetch {
        let fetch = self.fetch(node);
        self.respond(&fetch, answers);
        fetch
    }

    /// All that the stage gets, in words.
    fn take(&mut self) -> Vec<String> {
        let words = |delivery| match delivery {
            Delivery::Records(TopicPartition { partition, .. }, run) => {
                format!("{partition}: {:?}", Records::<RecordBatch>::offsets(&run).unwrap())
            }
            Delivery::CaughtUp(TopicPartition { partition, .. }, end) => format!("{partition}: ends at {end}"),
            Delivery::Truncated => "truncated".into(),
            Delivery::Trouble(cause) => cause,
        };
        std::iter::from_fn(|| Some(self.state.take(self.now)).filter(|taken| !taken.is_empty()))
            .flatten()
            .map(words)
            .collect()
    }
}

//! The end-offset poller. It asks the cluster what the map stage cannot learn from records: where the logs end, how
//! many there are, and how far other instances have got. These calls can block, so they have a thread of their own.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use super::Error;
use crate::engine::driver::{Committed, Ends};
use crate::job::plan::Plan;
use crate::kafka::Group;
use crate::model::block::TopicPartition;
use crate::model::time::Seconds;
use crate::observe::{Part, Shared, clock};

/// Windows go on closing without a new partition until it is seen, and its first records may be late by that much.
const PARTITIONS_EVERY: Seconds = 1.0;
const PEERS_EVERY: Seconds = 0.25;

/// An answer, with the time at which it was asked for.
#[derive(Debug)]
pub enum Answer {
    /// Each input topic's number of partitions.
    Partitions(Vec<i32>),
    /// The partitions of the output topic of a job that repartitions.
    Target(usize),
    Ends(Seconds, Ends),
    Peers(Seconds, BTreeMap<TopicPartition, Committed>),
}

/// How often the stage wants the end offsets, and whether it wants other instances' commits too.
#[derive(Debug, Default)]
pub struct Schedule {
    peers: AtomicBool,
    /// The seconds between polls, as the bits of an `f64`.
    interval: AtomicU64,
}

impl Schedule {
    pub fn set_peers(&self, wanted: bool) {
        self.peers.store(wanted, Ordering::Relaxed);
    }

    pub fn set_interval(&self, interval: Seconds) {
        self.interval.store(interval.to_bits(), Ordering::Relaxed);
    }
}

pub fn run(
    group: &Group,
    plan: &Plan,
    schedule: &Schedule,
    shared: &Shared,
    tell: impl Fn(Answer),
) -> Result<(), Error> {
    let mut partitions = Vec::new();
    let (mut partitions_at, mut peers_at) = (f64::NEG_INFINITY, f64::NEG_INFINITY);
    while !shared.is_stopping() {
        let asked_at = clock::now().steady;
        let mut look = || {
            if asked_at - partitions_at >= PARTITIONS_EVERY {
                partitions = group.partitions()?;
                partitions_at = asked_at;
                tell(Answer::Partitions(partitions.clone()));
                if plan.repartition().is_some() {
                    tell(Answer::Target(group.partitions_of(&plan.output.topic)? as usize));
                }
            }
            tell(Answer::Ends(asked_at, group.ends(&partitions)?));
            if schedule.peers.load(Ordering::Relaxed) && asked_at - peers_at >= PEERS_EVERY {
                peers_at = asked_at;
                tell(Answer::Peers(asked_at, group.peers(&partitions)?));
            }
            Ok(())
        };
        if shared.tolerate(Part::Input, look())?.is_some() {
            shared.status.clear(Part::Input);
            shared.sleep(clock::until(asked_at + f64::from_bits(schedule.interval.load(Ordering::Relaxed))));
        } else {
            shared.sleep(Duration::from_millis(200));
        }
    }
    Ok(())
}

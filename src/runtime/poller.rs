//! The end-offset poller. It asks the cluster what the map stage cannot learn from records: where the logs end, how
//! many there are, and how far other instances have got. These calls can block, so they have a thread of their own.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, select};

use super::Error;
use super::watch::TopicWatch;
use crate::engine::continuity::TopicIds;
use crate::engine::driver::{Committed, Ends};
use crate::job::program::Program;
use crate::kafka::{self, Group};
use crate::model::block::TopicPartition;
use crate::model::time::Seconds;
use crate::observe::{Part, Shared, clock};

/// Windows go on closing without a new partition until it is seen, and its first records may be late by that much.
const PARTITIONS_EVERY: Seconds = 1.0;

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

/// How often the stage wants the end offsets, and other instances' commits.
#[derive(Debug)]
pub struct Schedule {
    /// The seconds between polls, as the bits of an `f64`.
    ends: AtomicU64,
    peers: AtomicU64,
    /// Wakes the poller when its next poll has become due sooner.
    hurry: (Sender<()>, Receiver<()>),
}

impl Schedule {
    pub fn new(interval: Seconds) -> Self {
        Self { ends: interval.to_bits().into(), peers: f64::MAX.to_bits().into(), hurry: crossbeam_channel::bounded(1) }
    }

    /// `None` for never.
    pub fn set_peers(&self, interval: Option<Seconds>) {
        self.peers.store(interval.unwrap_or(f64::MAX).to_bits(), Ordering::Relaxed);
    }

    pub fn set_interval(&self, interval: Seconds) {
        if interval < f64::from_bits(self.ends.swap(interval.to_bits(), Ordering::Relaxed)) {
            _ = self.hurry.0.try_send(());
        }
    }

    /// Sleeps until the poll after the one at `asked_at` is due, or the run stops.
    fn wait(&self, asked_at: Seconds, shared: &Shared) {
        loop {
            select! {
                recv(self.hurry.1) -> _ => {}
                recv(shared.stopped()) -> _ => return,
                default(clock::until(asked_at + seconds(&self.ends))) => return,
            }
        }
    }
}

fn seconds(bits: &AtomicU64) -> Seconds {
    f64::from_bits(bits.load(Ordering::Relaxed))
}

pub fn run(
    group: &Group,
    job: &Program,
    topic_ids: &TopicIds,
    schedule: &Schedule,
    shared: &Shared,
    tell: impl Fn(Answer),
) -> Result<(), Error> {
    let (plan, mut partitions, mut watch) = (&job.plan, Vec::new(), TopicWatch::new(job, topic_ids));
    let [mut watched_at, mut partitions_at, mut peers_at] = [-PARTITIONS_EVERY; 3];
    while !shared.is_stopping() {
        let asked_at = clock::now().steady;
        if asked_at - watched_at >= PARTITIONS_EVERY {
            watched_at = asked_at;
            // A broker that does not answer is reported below.
            if let Ok(ids) = group.topic_ids(watch.names())
                && shared.tolerate(Part::Topics, watch.handle_ids(asked_at, &ids))?.is_some()
            {
                shared.status.clear(Part::Topics);
            }
        }
        let mut look = || -> kafka::Result<()> {
            if asked_at - partitions_at >= PARTITIONS_EVERY {
                partitions = group.partitions()?;
                partitions_at = asked_at;
                tell(Answer::Partitions(partitions.clone()));
                if plan.repartition().is_some() {
                    tell(Answer::Target(group.partitions_of(&plan.output.topic)? as usize));
                }
            }
            tell(Answer::Ends(asked_at, group.ends(&partitions)?));
            if asked_at - peers_at >= seconds(&schedule.peers) {
                peers_at = asked_at;
                tell(Answer::Peers(asked_at, group.peers(&partitions)?));
            }
            Ok(())
        };
        if shared.tolerate(Part::Input, look())?.is_some() {
            shared.status.clear(Part::Input);
            schedule.wait(asked_at, shared);
        } else {
            shared.sleep(Duration::from_millis(200));
        }
    }
    Ok(())
}

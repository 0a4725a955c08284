//! Where one partition is being read, and from which replica.

use crate::kafka::protocol::{NodeId, UNKNOWN};
use crate::model::block::{Offset, Piece};
use crate::model::time::Seconds;
use crate::record::batch::RecordBatch;

/// How long a follower is read from before the leader is asked again, which knows whether it has fallen behind.
const FOLLOWER_LEASE: Seconds = 300.0;

/// How long the leader itself is read from, after a follower has failed. Asked at once, it would name the same one.
const FOLLOWER_BAN: Seconds = 10.0;

/// How long a partition is left alone at the end of a run, for the stage to seek or pause.
const REST: Seconds = 0.02;

#[derive(Debug)]
pub struct Position {
    /// The next offset to fetch. `None` while the partition is paused.
    pub offset: Option<Offset>,
    /// The leader epoch of the batch before `offset`, unless a seek came since.
    pub last_epoch: i32,
    /// The fetcher's turn at the last seek. A response to an earlier request is void.
    pub sought_in: u64,
    /// The turn in which it last got a batch. Partitions are asked for in this order, so that none starves.
    pub served_in: u64,
    /// The length of the largest batch that it got then.
    pub batch_bytes: usize,
    /// What an offset of that batch took, rounded up.
    offset_bytes: usize,
    /// The stage will most likely skip what follows this.
    run_end: Option<Offset>,
    pub rests_until: Seconds,
    /// Whether the stage has been told that `offset` is the end.
    pub is_caught_up: bool,
    pub not_before: Seconds,
    /// Since the last good answer.
    pub setback: Option<Setback>,
    source: Source,
}

#[derive(Clone, Copy, Debug)]
enum Source {
    /// No follower may be named until then.
    Leader {
        until: Seconds,
    },
    Follower {
        node: NodeId,
        until: Seconds,
    },
}

#[derive(Debug)]
pub struct Setback {
    pub since: Seconds,
    pub kind: Kind,
    pub cause: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Forbidden,
    /// A batch is damaged.
    Damage,
    /// It is part of any election or restart, and worth a word only if it lasts.
    Outage,
}

impl Position {
    pub fn new() -> Self {
        Self {
            offset: None,
            last_epoch: UNKNOWN,
            sought_in: 0,
            served_in: 0,
            batch_bytes: 0,
            offset_bytes: 0,
            run_end: None,
            rests_until: f64::MIN,
            is_caught_up: false,
            not_before: f64::MIN,
            setback: None,
            source: Source::Leader { until: f64::MIN },
        }
    }

    /// Seeks, or with `None` pauses.
    pub fn move_to(&mut self, offset: Option<Offset>, turn: u64) {
        (self.offset, self.last_epoch, self.sought_in, self.is_caught_up) = (offset, UNKNOWN, turn, false);
    }

    pub fn expect(&mut self, run_end: Option<Offset>) {
        (self.run_end, self.rests_until) = (run_end, f64::MIN);
    }

    pub fn ready_at(&self) -> Seconds {
        self.not_before.max(self.rests_until)
    }

    /// About the bytes that reach the end of the run, whose first and last batch hold other records too.
    pub fn run_bytes(&self) -> Option<usize> {
        let offsets = usize::try_from(self.run_end? - self.offset?).ok().filter(|_| self.batch_bytes > 0)?;
        Some(offsets.saturating_mul(self.offset_bytes).saturating_add(2 * self.batch_bytes))
    }

    /// These have come, and brought it to its `offset`.
    pub fn handle_batches(&mut self, now: Seconds, batches: &[RecordBatch]) {
        if let Some(largest) = batches.iter().max_by_key(|batch| batch.length()) {
            self.batch_bytes = largest.length();
            self.offset_bytes = largest.length().div_ceil(largest.offsets().count());
        }
        if self.run_end.take_if(|end| self.offset >= Some(*end)).is_some() {
            self.rests_until = now + REST;
        }
    }

    pub fn set_back(&mut self, now: Seconds, kind: Kind, cause: String) {
        self.setback = Some(Setback { since: self.setback.as_ref().map_or(now, |it| it.since), kind, cause });
    }

    pub fn follower(&self) -> Option<NodeId> {
        match self.source {
            Source::Follower { node, .. } => Some(node),
            Source::Leader { .. } => None,
        }
    }

    pub fn follow(&mut self, now: Seconds, node: NodeId) {
        self.source = Source::Follower { node, until: now + FOLLOWER_LEASE };
    }

    /// Returns to the leader if the follower's time is up, and says whether it did.
    pub fn end_lease(&mut self, now: Seconds) -> bool {
        let has_ended = matches!(self.source, Source::Follower { until, .. } if until <= now);
        if has_ended {
            self.source = Source::Leader { until: now };
        }
        has_ended
    }

    pub fn ban_followers(&mut self, now: Seconds) {
        self.source = Source::Leader { until: now + FOLLOWER_BAN };
    }

    pub fn bans_followers(&self, now: Seconds) -> bool {
        matches!(self.source, Source::Leader { until } if now < until)
    }
}

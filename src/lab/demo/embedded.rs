//! The engine on the demo's log, in real time. This file stands in for Kafka's clients: a fetcher for each lane, and
//! the end-offset poller.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use super::{Log, PARTITIONS};
use crate::engine::driver::{Ends, Steer};
use crate::engine::event::Event;
use crate::engine::fetcher::{Delivery, Fetcher};
use crate::engine::finding::Finding;
use crate::engine::merge::Ending;
use crate::engine::output::Message;
use crate::job::plan::Plan;
use crate::model::block::{Line, Offset, TopicPartition};
use crate::model::failure;
use crate::model::time::Seconds;
use crate::observe::{Shared, clock};
use crate::runtime::Error;
use crate::runtime::in_process::{Effect, InProcess};

/// The most records of one partition that are delivered at once.
const RUN: Offset = 1_024;

/// A measurement leaves out the time in which caches fill and tasks find their size, and then takes this long.
const WARM_UP: Seconds = 0.2;
const MEASURE_FOR: Seconds = 0.8;

/// Records a second in the log that is drained to measure capacity, which holds an hour of them.
const BACKLOG_RATE: f64 = 4e6;

fn each_partition(offset: Offset) -> Ends {
    TopicPartition::all(&[PARTITIONS]).map(|partition| (partition, offset)).collect()
}

struct LogFetcher<'a> {
    log: &'a Mutex<Log>,
    /// The next offset of each partition that is being fetched.
    positions: BTreeMap<TopicPartition, Offset>,
    /// Where every partition was last seen to end.
    end: Offset,
}

impl Fetcher for LogFetcher<'_> {
    type Piece = Line;

    fn steer(&mut self, steer: Steer) -> failure::Result<()> {
        match steer {
            Steer::Fetch(partition, offset) => self.positions.insert(partition, offset),
            Steer::Pause(partition) | Steer::Release(partition) => self.positions.remove(&partition),
        };
        Ok(())
    }

    fn poll(&mut self, mut deliver: impl FnMut(Delivery<Line>)) -> usize {
        let (log, mut delivered) = (self.log.lock().unwrap_or_else(PoisonError::into_inner), 0);
        for (&partition, position) in self.positions.iter_mut().filter(|(_, position)| **position < self.end) {
            let offsets = *position..self.end.min(*position + RUN);
            (*position, delivered) = (offsets.end, delivered + offsets.clone().count());
            deliver(Delivery::Records(partition, log.read(partition.partition, offsets)));
        }
        delivered
    }
}

struct Player<'a> {
    engine: InProcess<LogFetcher<'a>>,
    log: &'a Mutex<Log>,
    polled_at: Seconds,
}

impl<'a> Player<'a> {
    fn start(plan: Plan, log: &'a Mutex<Log>, drain: Option<Ends>) -> Result<Self, Error> {
        let fetcher = || LogFetcher { log, positions: BTreeMap::new(), end: 0 };
        let engine = InProcess::start(plan.into(), PARTITIONS, drain, vec![fetcher(), fetcher()])?;
        Ok(Self { engine, log, polled_at: f64::NEG_INFINITY })
    }

    fn turn(&mut self, mut perform: impl FnMut(Effect)) -> Result<(), Error> {
        let interval = self.engine.job.plan.overload.sample_interval().as_secs_f64();
        if clock::now().steady - self.polled_at >= interval {
            self.poll_ends();
        }
        let fetched = self.engine.turn(|effect| {
            perform(effect);
            Ok(())
        })?;
        if !fetched {
            self.engine.wait(&crossbeam_channel::never(), self.polled_at + interval);
        }
        Ok(())
    }

    fn poll_ends(&mut self) {
        let (mut log, now) = (self.log.lock().unwrap_or_else(PoisonError::into_inner), clock::now());
        let end = log.grow_to(now.wall);
        self.polled_at = now.steady;
        self.engine.fetchers.iter_mut().for_each(|fetcher| fetcher.end = end);
        TopicPartition::all(&[PARTITIONS]).for_each(|it| self.engine.map.handle_end(now.steady, it, end, false));
        if log.is_closed() {
            self.engine.merge.end_at(Ending { ends: each_partition(end), for_good: true });
        }
    }
}

/// How many records a second the job drains from a backlog on this machine.
pub fn measure_capacity(plan: Plan) -> Result<f64, Error> {
    let log = Mutex::new(Log::new(clock::now().wall - 3_600_000, BACKLOG_RATE));
    let mut player = Player::start(plan, &log, Some(each_partition(Offset::MAX)))?;
    let (from, mut records) = (clock::now().steady + WARM_UP, 0);
    while clock::now().steady < from + MEASURE_FOR || records == 0 {
        player.turn(|effect| match effect {
            Effect::Report(Event::Mapped { records: mapped, .. }) if clock::now().steady >= from => records += mapped,
            _ => {}
        })?;
    }
    Ok(records as f64 / (clock::now().steady - from))
}

/// Runs until [`Shared::stop`], or until the log has closed and all of its rows are final. Returns whether they are.
pub fn run(plan: Plan, log: &Mutex<Log>, shared: &Shared, mut write: impl FnMut(Vec<Message>)) -> Result<bool, Error> {
    let mut player = Player::start(plan, log, None)?;
    shared.status.clear_all();
    shared.telemetry.describe(&player.engine.job);
    while !shared.is_stopping() && !player.engine.merge.is_finished() {
        player.turn(|effect| match effect {
            Effect::Write(transaction) => write(transaction.messages),
            Effect::Report(event) => shared.telemetry.report(event),
            Effect::Note(finding) => shared.telemetry.note(finding),
        })?;
        let merge = &player.engine.merge;
        shared.telemetry.note(merge.merging(0));
        if shared.telemetry.wants_preview() {
            merge.previews().for_each(|listing| shared.telemetry.note(Finding::Listed(listing)));
        }
    }
    Ok(player.engine.merge.is_finished())
}

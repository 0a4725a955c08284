//! The engine on the demo's log, in real time. It plays Kafka's clients: two lanes that seek, and samples of the ends.

use std::collections::BTreeMap;
use std::sync::Mutex;

use super::{Log, PARTITIONS};
use crate::engine::driver::{Ends, Steer};
use crate::engine::event::Event;
use crate::engine::merge::Ending;
use crate::engine::output::Message;
use crate::job::plan::Plan;
use crate::model::block::{Lane, Line, Offset, TopicPartition};
use crate::model::time::Seconds;
use crate::observe::{Shared, clock};
use crate::runtime::Error;
use crate::runtime::engine::{Effect, Engine};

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

struct Player<'a> {
    engine: Engine<Line>,
    log: &'a Mutex<Log>,
    /// For each lane, where its client is in the partitions that it fetches.
    positions: [BTreeMap<TopicPartition, Offset>; 2],
    /// Where every partition was last seen to end.
    end: Offset,
    sampled_at: Seconds,
}

impl<'a> Player<'a> {
    fn start(plan: Plan, log: &'a Mutex<Log>, drain: Option<Ends>) -> Result<Self, Error> {
        let engine = Engine::start(plan, PARTITIONS, drain)?;
        Ok(Self { engine, log, positions: Default::default(), end: 0, sampled_at: f64::NEG_INFINITY })
    }

    fn turn(&mut self, mut write: impl FnMut(Vec<Message>), mut report: impl FnMut(Event)) -> Result<(), Error> {
        let interval = self.engine.job.plan.overload.sample_interval().as_secs_f64();
        if clock::now().steady - self.sampled_at >= interval {
            self.sample_ends();
        }
        for done in self.engine.finished.try_iter() {
            done.deliver(&mut self.engine.mapping).into_iter().for_each(&mut report);
        }
        self.engine.turn(|effect| {
            match effect {
                Effect::Steer(lane, Steer::Fetch(partition, at)) => {
                    _ = self.positions[lane as usize].insert(partition, at)
                }
                Effect::Steer(lane, Steer::Pause(it) | Steer::Release(it)) => {
                    _ = self.positions[lane as usize].remove(&it)
                }
                Effect::Write(transaction) => write(transaction.messages),
                Effect::Report(event) => report(event),
            }
            Ok(())
        })?;
        if self.fetch(Lane::Live) + self.fetch(Lane::Backfill) == 0 {
            let deadline = self.engine.mapping.next_deadline().unwrap_or(f64::MAX).min(self.sampled_at + interval);
            let done = self.engine.finished.recv_timeout(clock::until(deadline));
            done.ok().and_then(|done| done.deliver(&mut self.engine.mapping)).into_iter().for_each(report);
        }
        Ok(())
    }

    fn sample_ends(&mut self) {
        let mut log = self.log.lock().expect("a panic ends the process");
        let now = clock::now();
        (self.end, self.sampled_at) = (log.grow_to(now.wall), now.steady);
        TopicPartition::all(&[PARTITIONS])
            .for_each(|it| self.engine.mapping.handle_end(now.steady, it, self.end, false));
        if log.is_closed() {
            self.engine.merging.end_at(Ending { ends: each_partition(self.end), for_good: true });
        }
    }

    /// Returns how many partitions had something to deliver.
    fn fetch(&mut self, lane: Lane) -> usize {
        if !self.engine.mapping.is_hungry(lane) {
            return 0;
        }
        let (log, now) = (self.log.lock().expect("a panic ends the process"), clock::now());
        let mut delivered = 0;
        for (&partition, at) in self.positions[lane as usize].iter_mut().filter(|(_, at)| **at < self.end) {
            let offsets = *at..self.end.min(*at + RUN);
            *at = offsets.end;
            self.engine.mapping.handle_records(now, lane, partition, log.read(partition.partition, offsets));
            delivered += 1;
        }
        delivered
    }
}

/// How many records a second the job drains from a backlog on this machine.
pub fn measure_capacity(plan: Plan) -> Result<f64, Error> {
    let log = Mutex::new(Log::new(clock::now().wall - 3_600_000, BACKLOG_RATE));
    let mut player = Player::start(plan, &log, Some(each_partition(Offset::MAX)))?;
    let (from, mut records) = (clock::now().steady + WARM_UP, 0);
    while clock::now().steady < from + MEASURE_FOR || records == 0 {
        player.turn(drop, |event| match event {
            Event::Mapped { records: mapped, .. } if clock::now().steady >= from => records += mapped,
            _ => {}
        })?;
    }
    Ok(records as f64 / (clock::now().steady - from))
}

/// Runs until [`Shared::stop`], or until the log has closed and all of its rows are final, which it returns.
pub fn run(plan: Plan, log: &Mutex<Log>, shared: &Shared, mut write: impl FnMut(Vec<Message>)) -> Result<bool, Error> {
    let mut player = Player::start(plan, log, None)?;
    shared.status.clear_all();
    while !shared.is_stopping() && !player.engine.merging.is_finished() {
        player.turn(&mut write, |event| shared.telemetry.report(event))?;
        if shared.telemetry.wants_preview() {
            shared.telemetry.report(player.engine.merging.preview());
        }
    }
    Ok(player.engine.merging.is_finished())
}

//! Drives the merge stage, and trims the partials topic behind it.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::{Sender, select};

use super::Error;
use super::committer::Committer;
use super::link::Link;
use super::map_loop::{FINDINGS_EVERY, LEAVE_TIMEOUT, sleep_time};
use super::recovery::debts_table;
use super::setup::Deployment;
use super::threads::Supervisor;
use super::writers::Stage;
use crate::engine::continuity::TopicIds;
use crate::engine::driver::{Outcome, Recovery, Steer};
use crate::engine::fetcher::{Delivery, Fetcher};
use crate::engine::finding::Finding;
use crate::engine::merge::{Action, Ending, MergeStage};
use crate::kafka::{self, Admin, Change, Group, KafkaFetcher, Pace};
use crate::model::block::{Offset, Record, TopicPartition};
use crate::model::fault::Fault;
use crate::model::time::{Rfc3339, Seconds};
use crate::observe::{Part, Shared, clock};
use crate::record::batch::Unpacker;
use crate::record::{Sink, unpack};
use crate::state::spill::Pool;

const TRIM_EVERY: Seconds = 30.0;

/// The merge stage seeks only to recover, and the broker answers a parked fetch as soon as a message is committed.
const FETCH_WAIT: Duration = Duration::from_millis(250);

struct Driver<'a, F> {
    stage: MergeStage,
    group: &'a Group,
    deployment: &'a Deployment,
    fetcher: F,
    topic: &'a str,
    unpacker: Unpacker,
    committer: Committer,
    shared: &'a Shared,
    trims: Sender<Vec<(TopicPartition, Offset)>>,
    trimmed_at: Seconds,
    reported_at: Seconds,
    merge_partitions: i32,
    /// Where each partition is being read.
    positions: BTreeMap<TopicPartition, Offset>,
    link: Link,
}

pub fn run(deployment: &Deployment, admin: Admin, pool: Pool, supervisor: &Supervisor) -> Result<(), Error> {
    let shared = &*supervisor.shared;
    let plan = &deployment.job.plan;
    let (name, topic) = (plan.merge_group(), plan.partials_topic());
    let group = deployment.merge.as_ref().expect("a job that aggregates has a merge group");
    let (writer, id) = (deployment.writer(Stage::Merge), deployment.topic_ids.of(&topic));
    let topic_ids = TopicIds([(topic.clone(), id)].into());
    let Some(committer) = Committer::start(writer, topic_ids, Arc::clone(group), Part::Merge, shared)? else {
        return Ok(());
    };
    let (wake, woken) = crossbeam_channel::bounded(1);
    let settings = deployment.settings.clone().consumer(&name);
    let pace = Pace { memory: plan.runtime.memory, wait: FETCH_WAIT, gathers: false, has_buffer: false };
    let fetcher = KafkaFetcher::new(settings, pace, vec![topic.clone()], move || _ = wake.try_send(()))?;

    let (trims, wanted) = crossbeam_channel::bounded(1);
    supervisor.spawn("trimmer", move |_| {
        for error in wanted.iter().filter_map(|offsets| admin.trim(&topic, offsets).err()) {
            tracing::warn!("{error}; `{topic}` grows until it can be trimmed");
        }
        Ok(())
    })?;

    let mut stage = MergeStage::with(Arc::clone(&deployment.job), true, pool);
    if let Some(ends) = deployment.drain.clone() {
        stage.end_at(Ending { ends, for_good: false });
    }
    group.join()?;
    let mut driver = Driver {
        stage,
        group,
        deployment,
        fetcher,
        topic: &plan.partials_topic(),
        unpacker: Unpacker::default(),
        committer,
        shared,
        trims,
        trimmed_at: f64::NEG_INFINITY,
        reported_at: f64::NEG_INFINITY,
        merge_partitions: deployment.job.shards,
        positions: BTreeMap::new(),
        link: Link::default(),
    };
    supervisor.run(|| {
        while !shared.is_stopping() && !driver.stage.is_finished() {
            if !driver.turn()? {
                let sleep = sleep_time(driver.stage.next_deadline());
                select! {
                    recv(woken) -> _ => {}
                    recv(group.news()) -> _ => {}
                    recv(shared.stopped()) -> _ => {}
                    default(sleep) => {}
                }
            }
        }
        Ok(())
    });
    if let Some(stop) =
        deployment.job.pipeline.source.stop.filter(|_| driver.stage.is_finished() && deployment.drain.is_none())
    {
        tracing::info!("all windows before `input.stop`, {}, are written", Rfc3339(stop));
    }
    group.leave(LEAVE_TIMEOUT);
    Ok(())
}

impl<F: Fetcher> Driver<'_, F> {
    /// Returns whether there was anything to do.
    fn turn(&mut self) -> Result<bool, Error> {
        self.follow_group()?;
        let steered = self.act()?;
        let pause = self.stage.pause();
        match &pause {
            Some(cause) => self.shared.status.complain(Part::Disk, &format!("the job is paused: {cause}")),
            None => self.shared.status.clear(Part::Disk),
        }
        let fetched = pause.is_none() && self.fetch()?;
        let now = clock::now().steady;
        if self.shared.telemetry.wants_preview() {
            self.stage.previews().for_each(|listing| self.shared.telemetry.note(Finding::Listed(listing)));
        }
        if now - self.reported_at >= FINDINGS_EVERY {
            self.reported_at = now;
            self.shared.telemetry.note(self.stage.merging(self.lag()));
            self.shared.telemetry.note(Finding::Pending(self.stage.pending()));
        }
        // The first is at once, or a job that only ever drains for a few seconds would never trim.
        if now - self.trimmed_at >= TRIM_EVERY && self.stage.committed_offsets().any(|(_, offset)| offset > 0) {
            self.trimmed_at = now;
            // If the last trim is still under way, the next one does this one's work too.
            _ = self.trims.try_send(self.stage.committed_offsets().collect());
        }
        Ok(steered || fetched)
    }

    /// This counts what lies behind an open transaction too, which holds up rows just as much.
    fn lag(&self) -> u64 {
        let lag = |(partition, position): (&TopicPartition, &Offset)| {
            Some((self.fetcher.high_watermark(*partition)? - position).max(0))
        };
        self.positions.iter().filter_map(lag).sum::<Offset>().unsigned_abs()
    }

    fn follow_group(&mut self) -> Result<(), Error> {
        self.fetcher.serve().into_iter().for_each(|finding| self.shared.telemetry.note(finding));
        for change in self.shared.tolerate(Part::Merge, self.group.poll())?.into_iter().flatten() {
            self.link = Link::after(&change);
            match change {
                Change::Assigned(partitions) => self.stage.handle_assigned(&partitions),
                Change::Revoked(partitions) => self.stage.handle_revoked(&partitions),
            }
        }
        if self.stage.needs_recovery()
            && let Some(recovery) = self.shared.tolerate(Part::Merge, self.recover())?
        {
            self.stage.handle_recovered(&recovery)?;
        }
        if self.link.joined
            && self.stage.needs_peers()
            && let Some(peers) = self.shared.tolerate(Part::Merge, self.group.peers(&[self.merge_partitions]))?
        {
            self.stage.handle_peers(&peers)?;
        }
        let replay = (!self.stage.is_working()).then_some("the replay of its partitions");
        self.shared.status.set_waiting(Part::Merge, self.link.waits_for(self.fetcher.obstacle()).or(replay));
        Ok(())
    }

    fn recover(&self) -> kafka::Result<Recovery> {
        let (mut recovery, Deployment { job, settings, .. }) = (self.group.recover()?, self.deployment);
        if job.stores_editions && self.stage.needs_debts_topic(&recovery) {
            recovery.debts = debts_table(&job.plan, settings.clone())?.read()?;
        }
        Ok(recovery)
    }

    fn act(&mut self) -> Result<bool, Error> {
        self.stage.handle_tick(clock::now());
        self.note_findings();
        let mut acted = false;
        while let Some(action) = self.stage.poll_action() {
            acted = true;
            match action {
                Action::Steer(steer) => {
                    match steer {
                        Steer::Fetch(partition, offset) => self.positions.insert(partition, offset),
                        Steer::Pause(partition) | Steer::Release(partition) => self.positions.remove(&partition),
                    };
                    if self.shared.tolerate(Part::Merge, self.fetcher.steer(steer))?.is_none() {
                        self.stage.handle_position_lost();
                    }
                }
                Action::Commit(transaction) => {
                    self.stage.handle_sent(clock::now(), &transaction);
                    let outcome = self.committer.commit(&transaction, self.group.membership().as_ref(), self.shared)?;
                    self.link.failing = outcome != Outcome::Committed;
                    self.stage.handle_outcome(clock::now(), outcome);
                    self.note_findings();
                }
                Action::Report(event) => self.shared.telemetry.report(event),
            }
        }
        Ok(acted)
    }

    fn note_findings(&mut self) {
        self.stage.take_findings().into_iter().for_each(|finding| self.shared.telemetry.note(finding));
    }

    /// Folds the partials that the fetcher has ready. Returns whether there were any.
    fn fetch(&mut self) -> Result<bool, Error> {
        let mut folded = Ok(());
        let fetched = self.fetcher.poll(|delivery| match delivery {
            Delivery::Records(partition, messages) if folded.is_ok() => {
                self.positions.extend(messages.offsets().map(|offsets| (partition, offsets.end)));
                let mut fold = Fold { stage: &mut self.stage, partition, result: Ok(()) };
                folded = match unpack(&messages, &mut self.unpacker, &mut fold) {
                    Ok(()) => fold.result.map_err(Error::from),
                    Err(damage) => Err(damage.of(self.topic, partition.partition).into()),
                };
            }
            Delivery::Records(..) => {}
            Delivery::CaughtUp(partition, end) => _ = self.positions.insert(partition, end),
            Delivery::Truncated => self.stage.handle_position_lost(),
            Delivery::Trouble(cause) => self.shared.status.complain(Part::Merge, &cause),
        });
        folded.map(|()| fetched > 0)
    }
}

/// Hands the stage one partition's messages, until one is refused.
struct Fold<'a> {
    stage: &'a mut MergeStage,
    partition: TopicPartition,
    result: Result<(), Fault>,
}

impl Sink for Fold<'_> {
    fn push(&mut self, message: &impl Record) -> ControlFlow<()> {
        self.result = self.stage.handle_partials(self.partition, message.offset(), message.value().unwrap_or_default());
        if self.result.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    }
}

//! Drives the merge stage, and trims the partials topic behind it.

use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::Sender;

use super::Error;
use super::committer::Committer;
use super::map_loop::{GROUP_POLL, LEAVE_TIMEOUT};
use super::setup::Deployment;
use super::threads::Supervisor;
use crate::engine::driver::Outcome;
use crate::engine::fetcher::{Delivery, Fetcher};
use crate::engine::merge::{Action, Ending, MergeStage};
use crate::kafka::{Admin, Change, Group, KafkaFetcher};
use crate::model::block::{Offset, Record, TopicPartition};
use crate::model::time::Seconds;
use crate::observe::{Part, Shared, clock};

const TRIM_EVERY: Seconds = 30.0;

/// The merge stage seeks only to recover, and the broker answers a parked fetch as soon as a message is committed.
const FETCH_WAIT: Duration = Duration::from_millis(250);

struct Driver<'a, F> {
    stage: MergeStage,
    group: &'a Group,
    fetcher: F,
    committer: Committer,
    shared: &'a Shared,
    trims: Sender<Vec<(TopicPartition, Offset)>>,
    trimmed_at: Seconds,
    merge_partitions: i32,
    joined: bool,
    /// Whether the last transaction failed.
    failing: bool,
}

pub fn run(deployment: &Deployment, admin: Admin, supervisor: &Supervisor) -> Result<(), Error> {
    let shared = &*supervisor.shared;
    let plan = &deployment.job.plan;
    let (name, topic) = (plan.merge_group(), plan.partials_topic());
    let Some(committer) = Committer::start(deployment.writer(&name, vec![topic.clone()]), Part::Merge, shared)? else {
        return Ok(());
    };
    let (wake, woken) = crossbeam_channel::bounded(1);
    let settings = deployment.settings.clone().consumer(&name).fetching(plan.runtime.memory, FETCH_WAIT);
    let fetcher = KafkaFetcher::new(settings, vec![topic.clone()], move || _ = wake.try_send(()))?;

    let (trims, wanted) = crossbeam_channel::bounded(1);
    supervisor.spawn("trimmer", move |_| {
        for error in wanted.iter().filter_map(|offsets| admin.trim(&topic, offsets).err()) {
            tracing::warn!("{error}; `{topic}` grows until it can be trimmed");
        }
        Ok(())
    })?;

    let mut stage = MergeStage::new(Arc::clone(&deployment.job));
    if let Some(ends) = deployment.drain.clone() {
        stage.end_at(Ending { ends, for_good: false });
    }
    let group = &deployment.merge_group()?;
    group.join()?;
    let (trimmed_at, merge_partitions) = (f64::NEG_INFINITY, deployment.job.shards);
    let mut driver = Driver {
        stage,
        group,
        fetcher,
        committer,
        shared,
        trims,
        trimmed_at,
        merge_partitions,
        joined: false,
        failing: false,
    };
    supervisor.run(|| {
        while !shared.is_stopping() && !driver.stage.is_finished() {
            if !driver.turn()? {
                _ = woken.recv_timeout(Duration::from_secs_f64(GROUP_POLL));
            }
        }
        Ok(())
    });
    group.leave(LEAVE_TIMEOUT);
    Ok(())
}

impl<F: Fetcher> Driver<'_, F> {
    /// Returns whether there was anything to do.
    fn turn(&mut self) -> Result<bool, Error> {
        self.follow_group()?;
        let steered = self.act()?;
        let fetched = self.fetch()?;
        let now = clock::now().steady;
        if self.shared.telemetry.wants_preview() {
            self.shared.telemetry.report(self.stage.preview());
        }
        // The first is at once, or a job that only ever drains for a few seconds would never trim.
        if now - self.trimmed_at >= TRIM_EVERY && self.stage.committed_offsets().any(|(_, offset)| offset > 0) {
            self.trimmed_at = now;
            tracing::debug!(bytes = self.stage.pane_bytes(), "panes in memory");
            // If the last trim is still under way, the next one does this one's work too.
            _ = self.trims.try_send(self.stage.committed_offsets().collect());
        }
        Ok(steered || fetched)
    }

    fn follow_group(&mut self) -> Result<(), Error> {
        self.fetcher.serve();
        for change in self.shared.tolerate(Part::Merge, self.group.poll())?.into_iter().flatten() {
            self.joined = matches!(change, Change::Assigned(_));
            match change {
                Change::Assigned(partitions) => self.stage.handle_assigned(&partitions),
                Change::Revoked(partitions) => self.stage.handle_revoked(&partitions),
            }
        }
        if self.stage.needs_recovery()
            && let Some(recovery) = self.shared.tolerate(Part::Merge, self.group.recover())?
        {
            self.stage.handle_recovered(&recovery)?;
        }
        if self.joined
            && self.stage.needs_peers()
            && let Some(peers) = self.shared.tolerate(Part::Merge, self.group.peers(&[self.merge_partitions]))?
        {
            self.stage.handle_peers(&peers)?;
        }
        if self.joined && !self.failing && !self.fetcher.is_forbidden() && self.stage.is_working() {
            self.shared.status.clear(Part::Merge);
        } else {
            self.shared
                .status
                .wait(Part::Merge, "the merge stage is waiting for its partitions, their replay or a commit");
        }
        Ok(())
    }

    fn act(&mut self) -> Result<bool, Error> {
        self.stage.handle_tick(clock::now());
        let mut acted = false;
        while let Some(action) = self.stage.poll_action() {
            acted = true;
            match action {
                Action::Steer(steer) => {
                    if self.shared.tolerate(Part::Merge, self.fetcher.steer(steer))?.is_none() {
                        self.stage.handle_position_lost();
                    }
                }
                Action::Commit(transaction) => {
                    let outcome = self.committer.commit(&transaction, self.group.membership().as_ref(), self.shared)?;
                    self.failing = outcome != Outcome::Committed;
                    self.stage.handle_outcome(clock::now(), outcome);
                }
                Action::Report(event) => self.shared.telemetry.report(event),
            }
        }
        Ok(acted)
    }

    /// Folds the partials that the fetcher has ready. Returns whether there were any.
    fn fetch(&mut self) -> Result<bool, Error> {
        let mut folded = Ok(());
        let fetched = self.fetcher.poll(|delivery| match delivery {
            Delivery::Records(partition, messages) if folded.is_ok() => {
                folded = messages.as_slice().iter().try_for_each(|message| {
                    self.stage.handle_partials(partition, message.offset(), message.value().unwrap_or_default())
                });
            }
            Delivery::Records(..) | Delivery::CaughtUp(..) => {}
            Delivery::Truncated => self.stage.handle_position_lost(),
            Delivery::Trouble(cause) => self.shared.status.complain(Part::Merge, &cause),
        });
        Ok(folded.map(|()| fetched > 0)?)
    }
}

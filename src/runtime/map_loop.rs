//! Drives the map stage: carries events to it and performs its actions.

use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, select};

use super::Error;
use super::committer::Committer;
use super::field_check::FieldCheck;
use super::link::Link;
use super::merge_poller::{self, MergeProgress};
use super::poller::{self, Answer, Schedule};
use super::pool::{Done, Pool};
use super::recovery::{Recoverer, debts_table};
use super::setup::Deployment;
use super::threads::Supervisor;
use super::writers::Stage;
use crate::engine::backpressure::Written;
use crate::engine::driver::{Ends, Outcome, Steer};
use crate::engine::event::Event;
use crate::engine::fetcher::{Delivery, Fetcher};
use crate::engine::finding::Finding;
use crate::engine::map::{Action, Batch, MapStage};
use crate::kafka::registry;
use crate::kafka::{Change, Group, KafkaFetcher, Membership, Pace};
use crate::model::block::Lane;
use crate::model::time::{Now, Seconds};
use crate::observe::{Part, Shared, clock};
use crate::record::catalog::SchemaId;

/// How often a stage that is busy looks at its group.
const GROUP_POLL: Seconds = 0.05;

/// The longest that a stage sleeps. Records, its group's news and a request to stop each wake it sooner.
const SLEEP_MAX: Duration = Duration::from_millis(250);

/// How often a stage says what it is waiting for.
pub const FINDINGS_EVERY: Seconds = 0.5;

/// How long a stage that stops waits for its group to let it go.
pub const LEAVE_TIMEOUT: Duration = Duration::from_secs(2);

/// How long a stage sleeps, given its next deadline.
pub fn sleep_time(due_at: Option<Seconds>) -> Duration {
    due_at.map_or(SLEEP_MAX, |due_at| clock::until(due_at).min(SLEEP_MAX))
}

/// What other threads tell the driver. The channel needs no bound, because each sender has its own: the tasks handed
/// out, the one commit, the one lookup, the one question about the merge stage, and the poller's pace.
enum Input<R> {
    /// A fetcher has something to deliver.
    Wake,
    Done(Done<R>),
    Polled(Answer),
    MergeProgress(MergeProgress),
    Outcome(Outcome, Written),
    LookedUp,
}

struct Driver<'a, F: Fetcher> {
    stage: MapStage<F::Piece>,
    group: &'a Group,
    /// By lane.
    fetchers: [F; 2],
    recoverer: Recoverer<'a>,
    fields: FieldCheck<'a>,
    pool: Pool<F::Piece>,
    batches: Sender<(Batch, Option<Membership>)>,
    lookups: Sender<Vec<SchemaId>>,
    merge_questions: Sender<()>,
    shared: &'a Shared,
    schedule: Arc<Schedule>,
    /// Each partition's, with the time at which they were taken.
    high_watermarks: (Seconds, Ends),
    polled_at: Seconds,
    reported_at: Seconds,
    link: Link,
}

pub fn run(deployment: &Deployment, supervisor: &Supervisor) -> Result<(), Error> {
    let shared = &*supervisor.shared;
    let Deployment { job, topic_ids, input: group, .. } = deployment;
    let plan = &job.plan;
    let writer = deployment.writer(Stage::Map);
    let Some(mut committer) = Committer::start(writer, topic_ids.clone(), Arc::clone(group), Part::Map, shared)? else {
        return Ok(());
    };
    let (inputs, inbox) = crossbeam_channel::unbounded();
    // Nothing is left to tell once the driver has gone.
    let tell = move |input| drop(inputs.send(input));

    let settings = deployment.settings.clone().consumer(&plan.name);
    // With a target, the wait is a small part of it. Without, nothing says that any wait is harmless.
    let gathers = plan.overload.deadline().is_some();
    let pace = Pace { memory: plan.runtime.memory, wait: plan.overload.fetch_wait(), gathers, has_buffer: false };
    let (done, answered) = (tell.clone(), tell.clone());
    let fetcher = |pace| {
        let wake = tell.clone();
        KafkaFetcher::new(settings.clone(), pace, plan.input.topics.clone(), move || wake(Input::Wake))
    };
    let fetchers = [fetcher(pace)?, fetcher(Pace { has_buffer: true, ..pace })?];
    let debts = debts_table(plan, deployment.settings.clone())?;
    let pool = Pool::start(job, move |task| done(Input::Done(task)))?;

    let schedule = Arc::new(Schedule::new(plan.overload.sample_interval().as_secs_f64()));
    supervisor.spawn("poller", {
        let (job, group, schedule) = (Arc::clone(job), Arc::clone(group), Arc::clone(&schedule));
        let (ids, tell) = (topic_ids.clone(), move |answer| answered(Input::Polled(answer)));
        move |it| poller::run(&group, &job, &ids, &schedule, &it.shared, tell)
    })?;
    let (merge_questions, questions) = crossbeam_channel::bounded(1);
    if let Some(merge) = deployment.merge.clone() {
        let (partitions, tell) = (job.shards, tell.clone());
        let tell = move |progress| tell(Input::MergeProgress(progress));
        supervisor
            .spawn("merge-poller", move |it| merge_poller::run(&merge, partitions, &questions, &it.shared, tell))?;
    }
    let (lookups, questions) = crossbeam_channel::bounded::<Vec<SchemaId>>(1);
    if let Some(client) = plan.input.registry.as_ref().map(registry::Client::new).transpose()? {
        let (job, tell) = (Arc::clone(job), tell.clone());
        supervisor.spawn("registry", move |Supervisor { shared, .. }| {
            while let Ok(ids) = questions.recv()
                && shared.insist(Part::Registry, || client.look_up(&job.plan.input.decoder, &ids))?.is_some()
            {
                shared.status.clear(Part::Registry);
                tell(Input::LookedUp);
            }
            Ok(())
        })?;
    }
    let (batches, sealed) = crossbeam_channel::bounded::<(Batch, Option<Membership>)>(1);
    let committing = supervisor.spawn("committer", {
        let job = Arc::clone(job);
        move |Supervisor { shared, .. }| {
            sealed.iter().try_for_each(|(batch, membership)| {
                let transaction = batch.encode(&job, &job.pipeline, clock::now().wall);
                let outcome = committer.commit(&transaction, membership.as_ref(), shared);
                outcome.map(|outcome| tell(Input::Outcome(outcome, Written::by(&transaction))))
            })
        }
    })?;

    group.join()?;
    let seed = clock::now().wall.unsigned_abs();
    let mut driver = Driver {
        stage: MapStage::with(Arc::clone(job), topic_ids.clone(), deployment.drain.clone(), seed),
        group,
        fetchers,
        recoverer: Recoverer { job, topic_ids, group, merge_group: deployment.merge.as_deref(), debts: Some(debts) },
        fields: FieldCheck::new(&deployment.job),
        pool,
        batches,
        lookups,
        merge_questions,
        shared,
        schedule,
        high_watermarks: Default::default(),
        polled_at: f64::NEG_INFINITY,
        reported_at: f64::NEG_INFINITY,
        link: Link::default(),
    };
    supervisor.run(|| driver.run(&inbox));
    // The last transaction must end while this instance is still a member, or its offsets would be refused.
    drop(driver);
    let committed = committing.join();
    group.leave(LEAVE_TIMEOUT);
    committed
}

impl<F: Fetcher> Driver<'_, F> {
    fn run(&mut self, inbox: &Receiver<Input<F::Piece>>) -> Result<(), Error> {
        while !self.shared.is_stopping() && !self.stage.is_finished() {
            inbox.try_iter().try_for_each(|input| self.handle(input))?;
            self.follow_group()?;
            self.act()?;
            if self.fetch(Lane::Live) + self.fetch(Lane::Backfill) > 0 {
                continue;
            }
            let sleep = sleep_time(self.stage.next_deadline());
            select! {
                recv(inbox) -> input => input.into_iter().try_for_each(|input| self.handle(input))?,
                recv(self.group.news()) -> _ => self.polled_at = f64::NEG_INFINITY,
                recv(self.shared.stopped()) -> _ => {}
                default(sleep) => {}
            }
        }
        // A drain can see its rows written before this thread has heard of the commit that led to them.
        while self.stage.is_committing()
            && let Ok(input) = inbox.recv_timeout(LEAVE_TIMEOUT)
        {
            self.handle(input)?;
        }
        while let Some(action) = self.stage.poll_action() {
            if let Action::Report(event) = action {
                self.shared.telemetry.report(event);
            }
        }
        self.fields.finish();
        Ok(())
    }

    fn handle(&mut self, input: Input<F::Piece>) -> Result<(), Error> {
        match input {
            Input::Wake => {}
            Input::LookedUp => self.stage.handle_looked_up(clock::now()),
            Input::Done(done) => {
                if let Done::Mapped { finished, .. } = &done {
                    self.fields.handle_mapped(clock::now().steady, &finished.mapped);
                }
                done.deliver(&mut self.stage)?.into_iter().for_each(|event| self.shared.telemetry.report(event))
            }
            Input::MergeProgress((asked_at, ends, committed)) => {
                self.stage.handle_merge_progress(asked_at, &ends, &committed)?
            }
            Input::Outcome(outcome, written) => {
                self.link.failing = outcome != Outcome::Committed;
                self.stage.handle_written(clock::now(), outcome, &written);
                self.stage.take_findings().into_iter().for_each(|finding| self.shared.telemetry.note(finding));
            }
            Input::Polled(Answer::Partitions(counts)) => self.stage.handle_partitions(&counts),
            Input::Polled(Answer::Target(partitions)) => self.stage.handle_target(partitions),
            Input::Polled(Answer::Peers(asked_at, committed)) => self.stage.handle_peers(asked_at, &committed)?,
            Input::Polled(Answer::Ends(asked_at, ends)) => self.handle_ends(asked_at, ends),
        }
        Ok(())
    }

    /// A log has records behind an open transaction if its high watermark is past its readable end. That takes a high
    /// watermark from before the poll: a later one is past the end of any log that is growing.
    fn handle_ends(&mut self, asked_at: Seconds, ends: Ends) {
        let (seen_at, highs) = &self.high_watermarks;
        for (&partition, &end) in &ends {
            let uncommitted = *seen_at <= asked_at && highs.get(&partition).is_some_and(|&high| high > end);
            self.stage.handle_end(asked_at, partition, end, uncommitted);
        }
        if *seen_at <= asked_at {
            let high = |partition| Some((partition, self.fetchers[Lane::Live as usize].high_watermark(partition)?));
            self.high_watermarks = (clock::now().steady, ends.into_keys().filter_map(high).collect());
        }
    }

    fn follow_group(&mut self) -> Result<(), Error> {
        let now = clock::now();
        if now.steady - self.polled_at >= GROUP_POLL {
            self.polled_at = now.steady;
            self.fetchers.iter().filter_map(F::serve).for_each(|finding| self.shared.telemetry.note(finding));
            for change in self.shared.tolerate(Part::Map, self.group.poll())?.into_iter().flatten() {
                self.link = Link::after(&change);
                match change {
                    Change::Assigned(partitions) => self.stage.handle_assigned(&partitions),
                    Change::Revoked(partitions) => self.stage.handle_revoked(&partitions),
                }
            }
            self.schedule.set_peers(self.stage.peers_interval());
            self.report(now);
        }
        if self.stage.needs_recovery() {
            match self.shared.tolerate(Part::Map, self.recoverer.read(&self.stage))?.flatten() {
                Some(recovery) => self.stage.handle_recovered(clock::now(), &recovery)?,
                None => self.shared.sleep(Duration::from_millis(100)),
            }
            self.report(clock::now());
        }
        Ok(())
    }

    fn report(&mut self, now: Now) {
        let waits_for = self.link.waits_for(self.fetchers.iter().find_map(F::obstacle));
        self.shared.status.set_waiting(Part::Map, waits_for.or(self.stage.waits_for(now)));
        if now.steady - self.reported_at >= FINDINGS_EVERY {
            self.reported_at = now.steady;
            self.fields.handle_tick(now.steady);
            self.shared.telemetry.note(Finding::Held(self.stage.holder(now)));
            self.shared.telemetry.note(Finding::InputPartitions(self.stage.partitions()));
        }
    }

    /// Ticks the stage, and performs its actions.
    fn act(&mut self) -> Result<(), Error> {
        let now = clock::now();
        self.stage.handle_tick(now);
        self.schedule.set_interval(self.stage.sample_interval(now));
        if self.stage.wants_merge_progress(now) {
            _ = self.merge_questions.send(());
        }
        while let Some(action) = self.stage.poll_action() {
            match action {
                Action::Steer(lane, steer) => {
                    if let (Lane::Live, Steer::Fetch(partition, _)) = (lane, steer) {
                        self.fetchers[lane as usize].expect(partition, self.stage.run_end(partition));
                    }
                    if self.shared.tolerate(Part::Map, self.fetchers[lane as usize].steer(steer))?.is_none() {
                        self.stage.handle_position_lost();
                    }
                }
                Action::Map(task) => self.pool.map(now.steady, self.stage.dispatch(task)),
                Action::Reduce(task) => self.pool.reduce(task),
                // If the committer has gone, it has stopped the run and says why.
                Action::Commit(batch) => drop(self.batches.send((batch, self.group.membership()))),
                Action::LookUp(ids) => drop(self.lookups.send(ids)),
                Action::Rejoin => {
                    tracing::info!("a partition has no owner; asking the group to rebalance");
                    self.group.rejoin(LEAVE_TIMEOUT)?;
                }
                Action::Report(event) => self.shared.telemetry.report(event),
            }
        }
        Ok(())
    }

    /// Hands the stage what a lane's fetcher has ready, if the stage wants it or the fetcher cannot keep it. Returns how much that was.
    fn fetch(&mut self, lane: Lane) -> usize {
        if !self.stage.is_hungry(lane) && !self.fetchers[lane as usize].is_overfull() {
            return 0;
        }
        let now = clock::now();
        self.fetchers[lane as usize].poll(|delivery| match delivery {
            Delivery::Records(partition, records) => {
                self.shared.telemetry.report(Event::Fetched { records: records.count() });
                self.stage.handle_records(now, lane, partition, records);
            }
            Delivery::CaughtUp(partition, end) => self.stage.handle_caught_up(lane, partition, end),
            Delivery::Truncated => self.stage.handle_position_lost(),
            Delivery::Trouble(cause) => self.shared.status.complain(Part::Map, &cause),
        })
    }
}

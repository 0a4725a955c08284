//! A query on random chunks of its topics, until its answer is good enough, the time is up, or all is read.

use std::collections::BTreeMap;
use std::iter::Peekable;
use std::sync::Arc;

use crossbeam_channel::{Receiver, Select};

use super::chunks::Chunks;
use super::fetching::{Fetched, Fetching};
use super::{TICK, fetcher, logs, settings};
use crate::engine::driver::Recovery;
use crate::engine::finding::Finding;
use crate::engine::map::{Finished, MapTask};
use crate::engine::merge::{Estimator, Look};
use crate::engine::output::Message;
use crate::job::plan::{Encoding, Spec};
use crate::job::program::Program;
use crate::kafka::{KafkaFetcher, KafkaPiece, registry};
use crate::model::block::{Lane, Ticket};
use crate::model::failure;
use crate::model::time::{Millis, NEVER, Seconds};
use crate::observe::{Findings, clock};
use crate::runtime::field_check::FieldCheck;
use crate::runtime::pool::{Done, Pool};
use crate::runtime::{Error, state_dir, tables};
use crate::state::spill;

const FETCHERS: usize = 2;

/// The chunks that are drawn and not counted yet, for each worker.
const AHEAD: u64 = 4;

/// A chunk is this many record batches wide, because the two at its ends are fetched whole. It has this many bytes at least.
const CHUNK_BATCHES: u64 = 2;
const CHUNK_BYTES: u64 = 64 << 10;

/// A small input is still cut into about this many, unless they would be narrower than the next.
const CHUNKS_ENOUGH: u64 = 1_000;
const WIDTH_MIN: u64 = 100;

/// The least that the sample grows between two looks at its error, and the most.
const GROWTH: [f64; 2] = [1.05, 2.0];

/// The time between two answers for a terminal, and the most of all time that looking may take.
const SHOW_EVERY: Seconds = 0.2;
const LOOK_SHARE: f64 = 0.2;

/// When to stop.
#[derive(Clone, Copy, Debug)]
pub struct Goal {
    /// As a share of each estimate.
    pub error: Option<f64>,
    /// On the steady clock.
    pub deadline: Option<Seconds>,
}

/// Where its results go as they come.
pub trait Viewer {
    fn take_dead_letters(&mut self, letters: Vec<Message>) -> Result<(), Error>;

    /// Whether anyone sees the answers before the last.
    fn is_watching(&self) -> bool;

    fn show(&mut self, look: Look);

    fn warn(&mut self, warning: &str);
}

struct Sampler<'a> {
    program: &'a Program,
    chunks: Peekable<Chunks>,
    fetching: Fetching<KafkaFetcher>,
    pool: Pool<KafkaPiece>,
    registry: Option<registry::Client>,
    /// How many chunks have been drawn, and counted.
    drawn: u64,
    counted: u64,
    /// They are counted in the order of drawing. Those that are quick to read would be favoured otherwise.
    waiting: BTreeMap<u64, Finished<KafkaPiece>>,
    estimator: Estimator,
    memory: spill::Pool,
    fields: FieldCheck<'a>,
    findings: Findings,
}

fn fatal(cause: impl ToString) -> Error {
    failure::Error::Fatal(cause.to_string()).into()
}

/// For one query that groups once. Returns its last answer.
pub fn run(mut spec: Spec, since: Option<Millis>, goal: Goal, viewer: &mut impl Viewer) -> Result<Look, Error> {
    let (settings, (wake, woken)) = (settings(&spec), crossbeam_channel::bounded(1));
    let Recovery { logs, .. } = logs(&spec, &settings, since)?;
    let fetchers = (0..FETCHERS).map(|_| fetcher(&spec, &settings, wake.clone())).collect::<Result<_, _>>()?;
    let (mut fetching, offsets) =
        (Fetching::new(fetchers), logs.values().map(|it| it.end.abs_diff(it.start)).sum::<u64>());
    let (batch, offset_bytes) = match logs.iter().max_by_key(|(_, log)| log.end - log.start).filter(|_| offsets > 0) {
        Some((&at, log)) => {
            fetching.probe(at, log.start.midpoint(log.end), || _ = woken.recv_timeout(super::FETCH_WAIT))?
        }
        None => (1, 1),
    };
    let width =
        (CHUNK_BATCHES * batch).max(CHUNK_BYTES / offset_bytes.max(1)).min(WIDTH_MIN.max(offsets / CHUNKS_ENOUGH));

    tables::load(&spec)?;
    spec.plan.output.encoding = Encoding::Json;
    let (program, (done, finished)) = (Arc::new(Program::offline(spec, 1)), crossbeam_channel::unbounded());
    let memory = state_dir::pool(&program.options)?;
    let mut sampler = Sampler {
        program: &program,
        chunks: Chunks::new(logs, width, clock::now().wall.unsigned_abs()).peekable(),
        fetching,
        pool: Pool::start(&program, move |task| drop(done.send(task)))?,
        registry: program.plan.input.registry.as_ref().map(registry::Client::new).transpose()?,
        drawn: 0,
        counted: 0,
        waiting: BTreeMap::new(),
        estimator: Estimator::new(Arc::clone(&program), &memory, offsets),
        memory,
        fields: FieldCheck::new(&program),
        findings: Findings::of(&program),
    };
    let mut look = sampler.run(goal, &finished, &woken, viewer)?;
    look.skipped.drain(..).for_each(|skips| sampler.findings.add(&Finding::ValuesSkipped { partition: None, skips }));
    sampler.fields.finish();
    sampler.findings.take_all().iter().for_each(|warning| viewer.warn(warning));
    Ok(look)
}

impl Sampler<'_> {
    fn run(
        &mut self,
        goal: Goal,
        finished: &Receiver<Done<KafkaPiece>>,
        woken: &Receiver<()>,
        viewer: &mut impl Viewer,
    ) -> Result<Look, Error> {
        // The offsets at which the error is next looked at, when a look ended last, and how long it took.
        let (mut look_from, mut looked_at, mut took) = (0, clock::now().steady, 0.0);
        loop {
            finished.try_iter().try_for_each(|done| self.handle_done(done))?;
            self.count(viewer)?;
            let (has_fetched, now) = (self.fetch()?, clock::now().steady);
            let deadline = goal.deadline.filter(|_| self.counted > 0).map_or(f64::INFINITY, |deadline| deadline - took);
            if now >= deadline || (self.counted == self.drawn && self.chunks.peek().is_none()) {
                return self.estimator.look().map_err(fatal);
            }
            let may_stop = goal.error.is_some() && self.estimator.can_stop() && self.estimator.read() >= look_from;
            let is_shown =
                viewer.is_watching() && self.counted > 0 && now - looked_at >= SHOW_EVERY.max(took / LOOK_SHARE);
            if may_stop || is_shown {
                let look = self.estimator.look().map_err(fatal)?;
                // With no row at all, nothing is known yet.
                let error = look.error.unwrap_or(if look.rows.is_empty() { f64::INFINITY } else { 0.0 });
                if let Some(goal) = goal.error.filter(|_| may_stop) {
                    if error <= goal {
                        return Ok(look);
                    }
                    // It takes the square of this to get there. Half way on that scale, the error is better known.
                    let growth = (error / goal).clamp(GROWTH[0], GROWTH[1]);
                    look_from = (self.estimator.read() as f64 * growth) as u64;
                }
                viewer.show(look);
                (looked_at, took) = (clock::now().steady, clock::now().steady - now);
            } else if !has_fetched {
                let mut select = Select::new();
                _ = (select.recv(finished), select.recv(woken));
                _ = select.ready_timeout(clock::until(deadline.min(now + TICK)));
                _ = woken.try_recv();
            }
        }
    }

    /// Draws more chunks, and gives the workers those that are whole. Returns whether anything came.
    fn fetch(&mut self) -> Result<bool, Error> {
        while self.drawn < self.counted + AHEAD * self.program.plan.runtime.workers as u64
            && let Some(chunk) = self.chunks.peek()
            && self.fetching.start(self.drawn, chunk.clone())?
        {
            self.chunks.next();
            self.drawn += 1;
        }
        self.fetching.serve().for_each(|finding| self.findings.add(&finding));
        let now = clock::now();
        Ok(self.fetching.poll(|source, Fetched { number, offsets, records }| {
            let ticket = Ticket { source, lane: Lane::Live, lease: number, offsets };
            let task = MapTask { ticket, records, promise: NEVER, before: Millis::MAX, wall: now.wall };
            self.pool.map(now.steady, task.into());
        })?)
    }

    fn handle_done(&mut self, done: Done<KafkaPiece>) -> Result<(), Error> {
        let finished = match done {
            Done::Mapped { finished, .. } => *finished,
            Done::Failed(error) => return Err(error),
            Done::Reduced(_) => unreachable!("nothing is given to reduce"),
        };
        if let Some(registry) = self.registry.as_ref().filter(|_| !finished.mapped.unknown.is_empty()) {
            registry.look_up(&self.program.plan.input.decoder, &finished.mapped.unknown)?;
            self.pool.map(clock::now().steady, finished.mapped.task.into());
        } else {
            self.fields.handle_mapped(clock::now().steady, &finished.mapped);
            self.waiting.insert(finished.mapped.task.ticket.lease, finished);
        }
        Ok(())
    }

    fn count(&mut self, viewer: &mut impl Viewer) -> Result<(), Error> {
        while let Some(Finished { mapped, notes }) = self.waiting.remove(&self.counted) {
            let Ticket { source, offsets, .. } = mapped.task.ticket;
            self.counted += 1;
            self.estimator.add(offsets.end.abs_diff(offsets.start), mapped.bundles).map_err(fatal)?;
            self.memory.refusal().filter(|_| self.memory.is_stuck()).map_or(Ok(()), |cause| Err(fatal(cause)))?;
            for skips in notes.skipped {
                self.findings.add(&Finding::ValuesSkipped { partition: Some(source), skips });
            }
            viewer.take_dead_letters(mapped.dead_letters)?;
        }
        Ok(())
    }
}

//! The workers. `placement` decides who runs a block; this file only parks and wakes the threads.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use super::Error;
use super::threads::{self, Thread};
use crate::control::placement::{Placement, Scheduled};
use crate::engine::event::Event;
use crate::engine::map::{Dispatch, Finished, MapStage, Mapper, ReduceTask, Reduced};
use crate::job::program::Program;
use crate::model::block::Piece;
use crate::model::time::Seconds;
use crate::observe::clock;
use crate::record::Unpack;

/// A finished task.
#[derive(Debug)]
pub enum Done<R> {
    Mapped {
        finished: Box<Finished<R>>,
        took: Seconds,
        worker: usize,
        scheduled: Scheduled,
    },
    Reduced(Reduced),
    /// The worker has ended, and its task is lost.
    Failed(Error),
}

impl<R: Piece> Done<R> {
    /// Hands the result to the stage, and returns what there is to report.
    pub fn deliver(self, stage: &mut MapStage<R>) -> Result<Option<Event>, Error> {
        Ok(match self {
            Done::Mapped { finished, took, worker, scheduled } => {
                let records = finished.mapped.tally.total();
                stage.handle_finished(*finished, took);
                Some(Event::Mapped { worker, scheduled, records, took })
            }
            Done::Reduced(reduced) => {
                stage.handle_reduced(reduced);
                None
            }
            Done::Failed(error) => return Err(error),
        })
    }
}

enum Task<R> {
    Map(Dispatch<R>, Scheduled),
    Reduce(ReduceTask),
}

struct Queues<R> {
    maps: Placement<Dispatch<R>>,
    /// These go first, to any worker: a whole batch is waiting for them.
    reduces: VecDeque<ReduceTask>,
    parked: Vec<bool>,
    closed: bool,
}

struct Inner<R> {
    queues: Mutex<Queues<R>>,
    wake: Vec<Condvar>,
}

pub struct Pool<R>(Arc<Inner<R>>);

impl<R: Unpack + Send + 'static> Pool<R> {
    pub fn start(job: &Arc<Program>, done: impl Fn(Done<R>) + Clone + Send + 'static) -> Result<Self, Error> {
        let runtime = &job.plan.runtime;
        let maps = Placement::new(runtime.workers, runtime.placement, runtime.locality_wait.as_secs_f64());
        let queues = Queues { maps, reduces: VecDeque::new(), parked: vec![false; runtime.workers], closed: false };
        let pool = Self(Arc::new(Inner {
            queues: Mutex::new(queues),
            wake: (0..runtime.workers).map(|_| Condvar::new()).collect(),
        }));
        for worker in 0..runtime.workers {
            let (inner, job, done) = (Arc::clone(&pool.0), Arc::clone(job), done.clone());
            Thread::spawn(&format!("worker-{worker}"), move || {
                threads::catching(|| inner.work(worker, &job, &done)).or_else(|error| {
                    done(Done::Failed(error));
                    Ok(())
                })
            })?;
        }
        Ok(pool)
    }

    pub fn map(&self, now: Seconds, task: Dispatch<R>) {
        let mut queues = self.0.lock();
        let owner = queues.maps.place(now, task);
        self.0.wake_one(queues, owner);
    }

    pub fn reduce(&self, task: ReduceTask) {
        let mut queues = self.0.lock();
        queues.reduces.push_back(task);
        self.0.wake_one(queues, 0);
    }
}

impl<R> Drop for Pool<R> {
    fn drop(&mut self) {
        self.0.lock().closed = true;
        self.0.wake.iter().for_each(Condvar::notify_one);
    }
}

impl<R> Inner<R> {
    fn lock(&self) -> MutexGuard<'_, Queues<R>> {
        self.queues.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Wakes `preferred` if it is parked, and otherwise any worker that is.
    fn wake_one(&self, mut queues: MutexGuard<'_, Queues<R>>, preferred: usize) {
        let mut workers = [preferred].into_iter().chain(0..self.wake.len());
        if let Some(worker) = workers.find(|&worker| queues.parked[worker]) {
            queues.parked[worker] = false;
            drop(queues);
            self.wake[worker].notify_one();
        }
    }

    fn next(&self, worker: usize) -> Option<Task<R>> {
        let mut queues = self.lock();
        while !queues.closed {
            if let Some(task) = queues.reduces.pop_front() {
                return Some(Task::Reduce(task));
            }
            if let Some((task, scheduled)) = queues.maps.take(clock::now().steady, worker) {
                return Some(Task::Map(task, scheduled));
            }
            queues.parked[worker] = true;
            queues = match queues.maps.next_deadline() {
                Some(deadline) => self.wake[worker].wait_timeout(queues, clock::until(deadline)).ok()?.0,
                None => self.wake[worker].wait(queues).ok()?,
            };
            queues.parked[worker] = false;
        }
        None
    }
}

impl<R: Unpack> Inner<R> {
    fn work(&self, worker: usize, job: &Arc<Program>, done: impl Fn(Done<R>)) -> Result<(), Error> {
        let runtime = &job.plan.runtime;
        let mut mapper = Mapper::of(Arc::clone(job));
        while let Some(task) = self.next(worker) {
            done(match task {
                Task::Reduce(task) => Done::Reduced(task.run()),
                Task::Map(dispatch, scheduled) => {
                    let started = clock::now().steady;
                    let finished = Box::new(mapper.run(dispatch)?);
                    let records = finished.parsed() as u32;
                    if !runtime.extra_cost.is_zero() {
                        clock::burn(runtime.extra_cost.saturating_mul(records));
                    }
                    std::thread::sleep(runtime.extra_sleep.saturating_mul(records));
                    Done::Mapped { finished, took: clock::now().steady - started, worker, scheduled }
                }
            });
        }
        Ok(())
    }
}

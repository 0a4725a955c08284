//! Threads and clocks: what drives the stages against Kafka, a file, or the demo's log.
//!
//! | thread | does |
//! |---|---|
//! | map | owns the map stage; pulls, seeks and follows its group |
//! | worker | maps and reduces |
//! | committer | makes the map stage's transactions, while the next batch fills |
//! | poller | samples the ends of the input, and looks for new partitions |
//! | registry | looks up the schemas that workers have met, in a job that has one |
//! | merge | owns the merge stage, and makes its transactions, in a job that aggregates |
//! | main | serves HTTP and signals |

mod committer;
pub(crate) mod engine;
pub mod file;
pub(crate) mod host;
mod instance;
pub mod local;
mod map_loop;
mod merge_loop;
mod poller;
mod pool;
mod setup;
pub mod target;

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

pub use setup::input_partitions;

pub use crate::released::in_runtime::*;

use crate::job::plan::Plan;
use crate::kafka::Admin;
use crate::model::failure;
use crate::model::fault::Fault;
use crate::observe::Part;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Fault(#[from] Fault),
    #[error(transparent)]
    Call(#[from] failure::Error),
    #[error("{0}: {1}")]
    Io(String, std::io::Error),
}

impl Shared {
    /// Logs a failure that waiting may cure, and turns it into `None`.
    fn tolerate<T>(&self, part: Part, result: failure::Result<T>) -> Result<Option<T>, Error> {
        match result {
            Ok(value) => Ok(Some(value)),
            Err(failure::Error::Transient(cause)) => {
                self.status.complain(part, &cause);
                Ok(None)
            }
            Err(fatal) => Err(fatal.into()),
        }
    }

    /// Calls until it works. `None` if the run stops first.
    fn insist<T>(&self, part: Part, mut call: impl FnMut() -> failure::Result<T>) -> Result<Option<T>, Error> {
        while !self.is_stopping() {
            if let Some(value) = self.tolerate(part, call())? {
                return Ok(Some(value));
            }
            self.sleep(Duration::from_millis(500));
        }
        Ok(None)
    }
}

/// Runs a job against Kafka until [`Shared::stop`], or with `drain` until all that the input held at the start is written.
pub fn run(plan: Plan, drain: bool, shared: &Arc<Shared>) -> Result<(), Error> {
    let admin = Admin::new(&plan.kafka)?;
    let Some(deployment) = setup::deploy(plan, &admin, drain, shared)? else { return Ok(()) };
    let deployment = Arc::new(deployment);
    let map = spawn("map", shared, {
        let deployment = Arc::clone(&deployment);
        move |shared| map_loop::run(&deployment, shared)
    })?;
    let mut threads = vec![map];
    if deployment.job.plan.repartition().is_some() {
        shared.status.clear(Part::Merge);
    } else {
        threads.push(spawn("merge", shared, move |shared| merge_loop::run(&deployment, admin, shared))?);
    }
    let results: Vec<_> = threads.into_iter().map(|thread| thread.join().expect("a panic ends the process")).collect();
    shared.telemetry.finish();
    results.into_iter().collect()
}

/// Starts a thread whose end, for whatever reason, stops the run.
fn spawn(
    name: &str,
    shared: &Arc<Shared>,
    body: impl FnOnce(&Arc<Shared>) -> Result<(), Error> + Send + 'static,
) -> Result<JoinHandle<Result<(), Error>>, Error> {
    let shared = Arc::clone(shared);
    thread(name, move || {
        let result = body(&shared);
        shared.stop();
        result
    })
}

fn thread<T: Send + 'static>(name: &str, body: impl FnOnce() -> T + Send + 'static) -> Result<JoinHandle<T>, Error> {
    let spawned = std::thread::Builder::new().name(name.into()).spawn(body);
    spawned.map_err(|error| Error::Io(format!("cannot start thread {name}"), error))
}

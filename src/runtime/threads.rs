//! Starting threads, so that one that fails or panics ends the run with an error and leaves nobody waiting for it.
//!
//! In the binary a panic never gets this far, because a hook ends the process. A library must not do that.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::JoinHandle;

use super::Error;
use crate::model::failure;
use crate::observe::Shared;

/// Runs `body`, and turns its panic into an error. Whatever it was working on must not be used again.
pub fn catching<T>(body: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        let (thread, message) = (std::thread::current(), message.unwrap_or("no message"));
        let name = thread.name().unwrap_or("unnamed");
        Err(failure::Error::Fatal(format!("thread `{name}` panicked, which is a bug in dslash: {message}")).into())
    })
}

/// Makes two calls at once, so that their round trips overlap. With no thread to be had, it makes them in turn.
pub fn both<A: Send, B>(first: impl Fn() -> A + Sync, second: impl FnOnce() -> B) -> (A, B) {
    std::thread::scope(|scope| {
        let (spawned, second) = (std::thread::Builder::new().spawn_scoped(scope, &first), second());
        (spawned.map_or_else(|_| first(), |thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic))), second)
    })
}

/// As [`both`], with a call for each of a few items.
pub fn each<T: Sync, R: Send>(items: &[T], call: &(impl Fn(&T) -> R + Sync)) -> Vec<R> {
    let [earlier @ .., last] = items else { return Vec::new() };
    let (mut results, result) = both(|| each(earlier, call), || call(last));
    results.push(result);
    results
}

/// A thread that returns a result, even if it panics.
#[derive(Debug)]
pub struct Thread<T>(JoinHandle<Result<T, Error>>);

impl<T: Send + 'static> Thread<T> {
    pub fn spawn(name: &str, body: impl FnOnce() -> Result<T, Error> + Send + 'static) -> Result<Self, Error> {
        let spawned = std::thread::Builder::new().name(name.into()).spawn(|| catching(body));
        spawned.map(Self).map_err(|error| Error::Io(format!("cannot start thread {name}"), error))
    }

    pub fn is_finished(&self) -> bool {
        self.0.is_finished()
    }

    pub fn join(self) -> Result<T, Error> {
        self.0.join().expect("its panics are caught")
    }
}

/// The threads of one run on Kafka. The first to end stops them all, and the first to fail gives the run its error.
#[derive(Clone)]
pub struct Supervisor {
    pub shared: Arc<Shared>,
    failure: Arc<Mutex<Option<Error>>>,
}

impl Supervisor {
    pub fn new(shared: &Arc<Shared>) -> Self {
        Self { shared: Arc::clone(shared), failure: Arc::default() }
    }

    /// A thread need not be joined for its failure to count. One that may be blocked on a server is left behind.
    pub fn spawn(
        &self,
        name: &str,
        body: impl FnOnce(&Self) -> Result<(), Error> + Send + 'static,
    ) -> Result<Thread<()>, Error> {
        let this = self.clone();
        Thread::spawn(name, move || {
            this.run(|| body(&this));
            Ok(())
        })
    }

    /// Runs `body` on this thread, and then stops the run.
    pub fn run(&self, body: impl FnOnce() -> Result<(), Error>) {
        if let Err(error) = catching(body) {
            self.failure.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(error);
        }
        self.shared.stop();
    }

    pub fn result(self) -> Result<(), Error> {
        self.failure.lock().unwrap_or_else(PoisonError::into_inner).take().map_or(Ok(()), Err)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::config::{self, Isolated, Purpose};

    #[test]
    fn a_panic_in_any_thread_stops_the_others_and_is_the_runs_error() {
        let plan = config::parse("window.size = '1s'\naggregate = {}", Purpose::Local, &Isolated).unwrap();
        let supervisor = Supervisor::new(&Shared::new(&plan));
        let waiting = supervisor.spawn("map", |it| {
            it.shared.sleep(std::time::Duration::from_secs(3_600));
            Err(failure::Error::Fatal("a consequence".into()).into())
        });
        supervisor.spawn("poller", |_| panic!("{} is odd", 7)).unwrap();
        waiting.unwrap().join().unwrap();
        let error = supervisor.result().unwrap_err().to_string();
        assert_eq!(error, "thread `poller` panicked, which is a bug in dslash: 7 is odd");
    }
}

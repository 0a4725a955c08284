//! The library's front door. The crate's front page shows it in use.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;

use crate::engine::driver::Transaction;
use crate::engine::output::Destination;
use crate::engine::repartition::Routed;
use crate::job::config::{self, Purpose};
use crate::job::plan::Spec;
use crate::observe::Shared;
use crate::runtime::host::{ThisHost, read_text};
use crate::runtime::threads::{self, Thread};
use crate::runtime::{self, local};

/// Why a job could not be loaded or run. Its text names the cause, and the place if that is in the job file.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The job file cannot be read, or has a mistake.
    #[error("{0}")]
    Job(String),
    /// The run failed. A panic in one of its threads is reported this way too.
    #[error("{0}")]
    Run(String),
    /// A row is not JSON of the type that [`Row::parse`] was asked for.
    #[error("{0}")]
    Row(String),
}

fn failed(error: runtime::Error) -> Error {
    Error::Run(error.to_string())
}

/// A valid job file. It can be run any number of times.
///
/// Each run reads the `${VARIABLES}` and files that the job names afresh.
#[derive(Clone)]
pub struct Job {
    text: String,
    /// Errors name it, and the files that the job names are looked for beside it.
    path: PathBuf,
}

/// Leaves out the text, which may hold passwords.
impl std::fmt::Debug for Job {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Job").field("path", &self.path).finish_non_exhaustive()
    }
}

impl Job {
    /// Reads a job file. Its `name` and topics are needed only to run it on Kafka.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::checked(read_text(path.as_ref()).map_err(Error::Job)?, path.as_ref())
    }

    /// As [`Self::load`], from the text of a job file. The files that it names are looked for in the current folder.
    pub fn parse(text: &str) -> Result<Self, Error> {
        Self::checked(text.into(), Path::new("job.toml"))
    }

    fn checked(text: String, path: &Path) -> Result<Self, Error> {
        let job = Self { text, path: path.into() };
        job.spec(Purpose::Local).map(|_| job)
    }

    fn spec(&self, purpose: Purpose) -> Result<Spec, Error> {
        let spec = config::load(&self.text, purpose, &ThisHost::beside(&self.path));
        spec.map_err(|error| Error::Job(error.render(&self.path.display().to_string(), &self.text)))
    }

    /// Runs the job on these record values, as `dslash try` does on a file.
    ///
    /// They are one partition, and are read in order. Nothing is shed, every window closes at the end, and the output
    /// is JSON whatever `output.format` says. No broker is needed.
    pub fn run_in_memory(&self, records: impl IntoIterator<Item: Into<Vec<u8>>>) -> Result<Output, Error> {
        run_in_memory(self.spec(Purpose::Local)?, records.into_iter().map(Into::into).collect())
    }

    /// Starts the job on Kafka, as `dslash run` does, but with no HTTP server. Its rows go to `output.topic`.
    ///
    /// Some of a run's Kafka clients stay open until the process ends, so start few runs in one process.
    ///
    /// ```no_run
    /// let run = dslash::Job::load("job.toml")?.start()?;
    /// // ...
    /// run.stop()?;
    /// # Ok::<(), dslash::Error>(())
    /// ```
    pub fn start(&self) -> Result<Run, Error> {
        Run::start(self.spec(Purpose::Kafka)?, false)
    }

    /// As [`Self::start`], but the run ends by itself once all that the input held at its start is written, as
    /// `dslash run --drain` does.
    pub fn drain(&self) -> Result<Run, Error> {
        Run::start(self.spec(Purpose::Kafka)?, true)
    }
}

fn run_in_memory(spec: Spec, records: Vec<Vec<u8>>) -> Result<Output, Error> {
    // `dslash try` would take the schema from a container file, which records in memory are not.
    if spec.plan.input.lacks_schema() {
        return Err(Error::Job("to read Avro records, the job needs `input.schema` or `input.registry`".into()));
    }
    let (mut output, mut warnings) = (Output::default(), Vec::new());
    let write = |transaction: &Transaction| {
        output.add(transaction);
        Ok(())
    };
    let warn = |warning: &String| warnings.push(warning.clone());
    threads::catching(|| local::run_stream(spec, records.into_iter(), write, warn)).map_err(failed)?;
    Ok(Output { warnings, ..output })
}

/// All that a run in memory has written, each part in the order of its writing.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Output {
    /// One for each window and key, or for each record in a query with no aggregate. In a job that repartitions, the values that were copied.
    pub rows: Vec<Row>,
    /// What became of each range of records, and of each window.
    pub ledger: Vec<Row>,
    /// One for each record that was malformed, had no time, or was late or future.
    pub dead_letters: Vec<Row>,
    /// One for each field that the job names, and that the first records do not have; for each cause of late records;
    /// and for values that were skipped.
    pub warnings: Vec<String>,
}

impl Output {
    fn add(&mut self, transaction: &Transaction) {
        for message in &transaction.messages {
            let list = match message.to {
                Destination::Rows => &mut self.rows,
                Destination::Ledger => &mut self.ledger,
                Destination::DeadLetters => &mut self.dead_letters,
                Destination::Debts | Destination::Partials(_) => continue,
            };
            list.push(Row(message.value.clone()));
        }
        let copies = transaction.copies.iter().flat_map(Routed::in_order);
        self.rows.extend(copies.map(|placed| Row(placed.copy.value.unwrap_or_default().into())));
    }
}

/// The value of one message that a job writes. The manual's page on reading results lists the fields.
#[derive(Clone, PartialEq, Eq)]
pub struct Row(Vec<u8>);

impl Row {
    /// The value as it would be written to Kafka.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// Reads the row's JSON into any type that serde can fill.
    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> Result<T, Error> {
        serde_json::from_slice(&self.0).map_err(|error| Error::Row(error.to_string()))
    }
}

impl std::fmt::Debug for Row {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        String::from_utf8_lossy(&self.0).fmt(f)
    }
}

/// A job that is running on Kafka, on threads of its own. Dropping this asks it to stop, and does not wait.
#[derive(Debug)]
#[must_use = "the job stops when this is dropped"]
pub struct Run {
    thread: Thread<()>,
    shared: StopOnDrop,
}

#[derive(Debug)]
struct StopOnDrop(Arc<Shared>);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.stop();
    }
}

impl Run {
    fn start(spec: Spec, drain: bool) -> Result<Self, Error> {
        let shared = StopOnDrop(Shared::new(&spec.plan));
        let for_thread = Arc::clone(&shared.0);
        let thread = Thread::spawn("dslash", move || runtime::run_spec(spec, drain, &for_thread)).map_err(failed)?;
        Ok(Self { thread, shared })
    }

    /// What the run is waiting for, such as a broker or a topic. `None` while it is reading and committing.
    pub fn trouble(&self) -> Option<String> {
        self.shared.0.status.trouble()
    }

    /// Whether the run has ended, so that [`Self::wait`] would return at once.
    pub fn is_finished(&self) -> bool {
        self.thread.is_finished()
    }

    /// Waits until the run fails, or has drained.
    pub fn wait(self) -> Result<(), Error> {
        self.thread.join().map_err(failed)
    }

    /// Finishes the commit that is under way, leaves the job's groups, and returns. The next run goes on from there.
    pub fn stop(self) -> Result<(), Error> {
        self.shared.0.stop();
        self.wait()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::expr::filter::{Filter, Test};

    #[test]
    fn a_workers_panic_reaches_the_caller_as_an_error() {
        let mut plan = Job::parse("window.size = '1s'\naggregate = {}").unwrap().spec(Purpose::Local).unwrap().plan;
        // The decoder has no such slot.
        plan.input.filter = Some(Filter::Test(99, Test::NotNull));
        let error = run_in_memory(plan.into(), vec![b"{}".into(); 100_000]).unwrap_err();
        assert!(
            matches!(&error, Error::Run(text) if text.contains("`worker-") && text.contains("index is 99")),
            "{error}"
        );
    }
}

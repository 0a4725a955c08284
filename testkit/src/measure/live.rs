//! An engine that is running: its rows, and what it has cost so far.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use dslash::time::{Millis, Seconds};

use super::Usage;
use super::feed::Feed;
use super::tally::{Heard, Listener, Recount};
use crate::broker::{self, PATIENCE};
use crate::job::{Job, Process};

pub struct Live {
    pub process: Process,
    pub listener: Listener,
}

impl Process {
    /// With that of the threads which have ended.
    pub fn cpu_seconds(&self) -> Seconds {
        let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
        // SAFETY: each call writes only to the place that it is given.
        let status =
            unsafe { libc::clock_getcpuclockid(self.id() as i32, &mut clock) | libc::clock_gettime(clock, &mut time) };
        assert_eq!(status, 0, "the engine has ended");
        time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
    }
}

impl Live {
    /// `start` starts an engine that writes to `output`.
    pub fn new(output: &str, start: impl FnOnce() -> Process) -> Self {
        broker::create_topic(output, 4, &[]);
        Self { listener: Listener::new(output), process: start() }
    }

    pub fn dslash(job: &Job) -> Self {
        Self::new(&job.name, || job.start().ready())
    }

    /// Listens until the rows have all records of a recount.
    pub fn await_rows(&mut self, recount: &Recount) {
        let mut checked_at = Instant::now();
        let deadline = checked_at + 4 * PATIENCE;
        while !self.listener.has_all(recount) {
            self.listener.listen();
            if checked_at.elapsed() > Duration::from_secs(1) {
                checked_at = Instant::now();
                assert!(self.process.is_running() && checked_at < deadline, "the engine has ended, or lost records");
            }
        }
    }

    /// Times a backlog, from its release until its last row can be read, and checks every count.
    pub fn drain(&mut self, feed: &mut Feed, records: u64, windows: i64) -> Usage {
        let backlog = feed.backlog(records, windows);
        self.process.forget_peak();
        let (started, cpu) = (Instant::now(), self.process.cpu_seconds());
        backlog.release();
        self.await_rows(&backlog.recount);
        let (seconds, cpu_seconds) = (started.elapsed().as_secs_f64(), self.process.cpu_seconds() - cpu);
        self.listener.verify(&backlog.recount);
        Usage { seconds, cpu_seconds, peak_mib: self.process.peak_mib() }
    }

    /// Listens during a live load and until its rows are whole, and checks every count. Returns when the load began.
    pub fn follow(&mut self, feed: &mut Feed, rates: &[(f64, Seconds)]) -> (Millis, BTreeMap<Millis, Heard>) {
        let (start, recount) = std::thread::scope(|scope| {
            let load = scope.spawn(|| feed.live(&rates.iter().copied().collect()));
            while !load.is_finished() {
                self.listener.listen();
            }
            load.join().unwrap()
        });
        self.await_rows(&recount);
        (start, self.listener.verify(&recount))
    }
}

//! Backpressure from the merge stage to the map stage, so that the partials topic does not become the backlog.
//!
//! The two may be on different instances, so it goes through Kafka, as TCP's flow control would. Each merge checkpoint says
//! how far its partition is read. The map stage keeps count of the bytes that it has written beyond that, and hands out no
//! blocks while they fill its *window*. The backlog then stays in the input, where admission control can see it.

mod sizer;

use std::collections::VecDeque;

use sizer::{Look, Sizer};

use super::driver::{Ends, Transaction};
use super::output::Destination;
use crate::job::plan::Job;
use crate::model::block::{Offset, TopicPartition};
use crate::model::time::Seconds;

/// The window with no latency target, and the least with one.
const WINDOW_MOST: usize = 64 << 20;
const WINDOW_LEAST: usize = 256 << 10;

const BLOCKS_IN_A_WINDOW: f64 = 16.0;

/// What both stages go by.
#[derive(Debug)]
pub struct Terms {
    window_least: usize,
    /// A merge partition commits once it has folded this much. All of them together cannot sit on a whole window.
    pub reported_bytes: usize,
    /// The least time between two such commits, and between two looks at them.
    pub interval: Seconds,
}

impl Terms {
    pub fn of(job: &Job) -> Self {
        let target = job.plan.overload.deadline().map(|target| target.as_secs_f64());
        let window_least = if target.is_some() { WINDOW_LEAST } else { WINDOW_MOST };
        let interval = target.map_or(0.1, |target| target / 10.0).max(0.01);
        Self { window_least, reported_bytes: window_least / 4 / job.shards.max(1) as usize, interval }
    }
}

/// The bytes that a transaction has for each merge partition.
#[derive(Debug, Default)]
pub struct Written(Vec<usize>);

impl Written {
    pub fn by(transaction: &Transaction) -> Self {
        let mut bytes = Vec::new();
        for message in &transaction.messages {
            if let Destination::Partials(index) = message.to {
                bytes.resize(bytes.len().max(index as usize + 1), 0);
                bytes[index as usize] += message.value.len();
            }
        }
        Self(bytes)
    }
}

/// Partials that the merge stage has not begun on.
#[derive(Debug)]
struct Unmerged {
    /// They lie at this offset or later.
    from: Offset,
    bytes: usize,
    /// When the last of them was committed.
    at: Seconds,
}

#[derive(Debug, Default)]
struct Log {
    /// Its end as last polled, and as it was known when the last transaction began.
    end: Offset,
    end_before: Offset,
    unmerged: VecDeque<Unmerged>,
}

#[derive(Debug)]
pub struct Backpressure {
    terms: Terms,
    sizer: Option<Sizer>,
    window: usize,
    /// By merge partition.
    logs: Vec<Log>,
    unmerged_bytes: usize,
    /// The size of the batch that is being committed.
    sending: usize,
    /// The partials that a batch makes, for each of its bytes.
    yields: f64,
    /// `None` while an answer is awaited.
    ask_at: Option<Seconds>,
    ticked_at: Seconds,
    /// For how long the window has been full, until that is taken.
    held: Seconds,
}

impl Backpressure {
    /// A run that `drains` has no target.
    pub fn new(job: &Job, drains: bool) -> Self {
        let target = job.plan.overload.deadline().filter(|_| !drains).map(|it| it.as_secs_f64());
        Self {
            terms: Terms::of(job),
            sizer: target.map(|target| Sizer::new(target, job.plan.windows.every as Seconds / 1e3)),
            window: WINDOW_MOST,
            logs: (0..job.shards).map(|_| Log::default()).collect(),
            unmerged_bytes: 0,
            sending: 0,
            yields: 0.0,
            ask_at: Some(f64::NEG_INFINITY),
            ticked_at: f64::INFINITY,
            held: 0.0,
        }
    }

    /// What is on its way counts too, so it needs the size of the `open` batch.
    fn used(&self, open: usize) -> usize {
        self.unmerged_bytes + (self.yields * (self.sending + open) as f64) as usize
    }

    pub fn is_full(&self, open: usize) -> bool {
        self.used(open) >= self.window
    }

    /// The most that a block should add to its batch. Blocks that the workers hold are not counted, so they must be small.
    pub fn block_bytes(&self) -> usize {
        (self.window as f64 / BLOCKS_IN_A_WINDOW / self.yields) as usize
    }

    /// How long a standing queue has been delaying rows of late.
    pub fn delay(&self) -> Seconds {
        self.sizer.as_ref().map_or(0.0, |sizer| sizer.delay)
    }

    pub fn handle_tick(&mut self, now: Seconds, open: usize) {
        let since = std::mem::replace(&mut self.ticked_at, now);
        self.held += if self.is_full(open) { (now - since).max(0.0) } else { 0.0 };
    }

    /// In milliseconds.
    pub fn take_held(&mut self) -> Option<u64> {
        Some((std::mem::take(&mut self.held) * 1e3).ceil() as u64).filter(|&millis| millis > 0)
    }

    /// The transaction of a batch of this size begins. An end that is polled from now on may lie beyond its messages.
    pub fn handle_sending(&mut self, bytes: usize) {
        self.sending = bytes;
        self.logs.iter_mut().for_each(|log| log.end_before = log.end);
    }

    /// That transaction has committed.
    pub fn handle_written(&mut self, now: Seconds, Written(written): &Written) {
        if self.sending >= WINDOW_LEAST / 4 {
            self.yields = written.iter().sum::<usize>() as f64 / self.sending as f64;
        }
        for (log, &bytes) in self.logs.iter_mut().zip(written) {
            let earlier = log.unmerged.pop_back_if(|last| last.from == log.end_before).map_or(0, |last| last.bytes);
            log.unmerged.push_back(Unmerged { from: log.end_before, bytes: earlier + bytes, at: now });
            self.unmerged_bytes += bytes;
        }
    }

    /// That transaction has ended, however it did.
    pub fn handle_outcome(&mut self) {
        self.sending = 0;
    }

    /// Whether to ask for [`Self::handle_progress`] now. If so, it counts as asked. A job that writes little seldom does.
    pub fn take_question(&mut self, now: Seconds) -> bool {
        let is_of_use = self.unmerged_bytes >= self.terms.window_least / 2 || self.delay() > 0.0;
        self.ask_at.take_if(|ask_at| is_of_use && now >= *ask_at).is_some()
    }

    /// At `asked_at` the merge partitions had these `ends`, and were read to these offsets. A transaction takes `commit`.
    pub fn handle_progress(&mut self, asked_at: Seconds, ends: &Ends, read_to: &Ends, commit: Seconds) {
        let (unmerged, mut oldest) = (self.unmerged_bytes, None::<Seconds>);
        for (partition, log) in (0..).map(|partition| TopicPartition { topic: 0, partition }).zip(&mut self.logs) {
            log.end = ends.get(&partition).copied().unwrap_or(log.end);
            let read_to = read_to.get(&partition).copied().unwrap_or(0);
            // The wait is that of the last partials that were begun, or else of those that are next.
            let mut written_at = None;
            while let Some(merged) = log.unmerged.pop_front_if(|first| first.from < read_to) {
                self.unmerged_bytes -= merged.bytes;
                written_at = Some(merged.at).filter(|_| merged.bytes >= self.terms.reported_bytes).or(written_at);
            }
            // Less than is reported may have been merged long ago.
            let mut bytes = 0;
            let next = log.unmerged.iter().find(|it| {
                bytes += it.bytes;
                bytes >= self.terms.reported_bytes
            });
            oldest = oldest.into_iter().chain(written_at.or(next.map(|it| it.at))).reduce(f64::min);
        }
        if let Some(sizer) = &mut self.sizer {
            let age = oldest.map_or(0.0, |oldest| asked_at - oldest);
            let look = Look { at: asked_at, age, wait: age - self.terms.interval - commit, unmerged };
            self.window = sizer.resize(self.window, look).clamp(WINDOW_LEAST, WINDOW_MOST);
        }
        self.ask_at = Some(asked_at + self.terms.interval);
    }
}

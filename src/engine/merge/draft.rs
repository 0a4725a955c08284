//! A step in the making: which windows the input partitions' watermarks let a merge partition write, and which of those are final.
//!
//! The live watermarks close a window. If it is owed anything it gets provisional rows and is held, until the watermarks
//! that wait for debts have passed it too.

use std::ops::Range;

use super::emitted;
use super::store::Store;
use super::unread::Missing;
use crate::engine::checkpoint::{Closing, MergeCheckpoint};
use crate::engine::output::{self, Excerpt, Message, RowWriter, Verdict};
use crate::engine::partials::Progress;
use crate::job::plan::Job;
use crate::model::time::{Millis, NEVER};

/// A transaction takes no further window once it has this many messages.
const MESSAGES_ENOUGH: usize = 20_000;

/// A checkpoint must fit Kafka's 4 KiB of metadata. With this many runs held, the last takes in even exact windows.
const HELD_RUNS_MAX: usize = 64;

/// The occasions on which a window gets rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Pass {
    /// A run that drains is ending, and the window is still open.
    Open,
    Close,
    /// The window was held, and is owed nothing any more.
    Release,
}

/// How far the open windows are written: those that end by the time, and the next one's groups below the hash.
pub type Opened = (Millis, u64);

pub struct Draft<'a> {
    job: &'a Job,
    store: &'a Store,
    pub checkpoint: MergeCheckpoint,
    messages: &'a mut Vec<Message>,
    /// By the window's end, the keys of the provisional rows that may have to be retracted.
    emitted: Vec<(Millis, Vec<&'a [u8]>)>,
    excerpts: Vec<Excerpt>,
}

impl<'a> Draft<'a> {
    pub fn new(job: &'a Job, store: &'a Store, checkpoint: MergeCheckpoint, messages: &'a mut Vec<Message>) -> Self {
        Self { job, store, checkpoint, messages, emitted: Vec::new(), excerpts: Vec::new() }
    }

    pub fn finish(self) -> (MergeCheckpoint, Vec<Excerpt>) {
        emitted::send(self.job, self.store.shard, &self.emitted, self.checkpoint.read_to, self.messages);
        (MergeCheckpoint { awaits_echo: !self.emitted.is_empty(), ..self.checkpoint }, self.excerpts)
    }

    /// There is none after a page that is not its window's last.
    pub fn has_room(&self) -> bool {
        self.messages.len() < MESSAGES_ENOUGH.min(self.job.plan.runtime.transaction_rows)
    }

    /// The end of the last window that can be owed nothing.
    fn settled(&self) -> Millis {
        self.job.plan.windows.pane(self.store.least(Progress::settled_watermark))
    }

    pub fn close(&mut self, to: Millis) {
        let (checkpoint, store) = (&mut self.checkpoint, self.store);
        if checkpoint.frontier == NEVER && to != NEVER {
            // A job's ledger begins with its first data, and not at the beginning of time. That data may be owed.
            checkpoint.frontier = store.panes.first_start(to);
            checkpoint
                .held
                .extend(store.unread.is_owed_before(checkpoint.frontier).then_some((NEVER, checkpoint.frontier)));
        }
        while self.checkpoint.frontier < to && self.has_room() {
            let from = self.checkpoint.frontier;
            let (verdict, next) = self.write(Pass::Close, from..to, self.checkpoint.closing.map_or(0, |it| it.hash));
            let checkpoint = &mut self.checkpoint;
            checkpoint.closing = next.map(|hash| Closing { hash, is_final: verdict.is_final });
            if next.is_some() {
                return;
            }
            checkpoint.frontier = verdict.span.end;
            match checkpoint.held.last_mut() {
                _ if verdict.is_final => {}
                Some((_, last)) if *last == from => *last = checkpoint.frontier,
                _ => checkpoint.held.push((from, checkpoint.frontier)),
            }
        }
    }

    pub fn release(&mut self) {
        let settled = self.settled();
        while let Some(&(from, last)) = self.checkpoint.held.first().filter(|(from, _)| *from < settled)
            && self.has_room()
        {
            let to = settled.min(last);
            if from == NEVER {
                self.checkpoint.held[0].0 = self.store.panes.first_start(to);
            } else {
                let (verdict, next) = self.write(Pass::Release, from..to, self.checkpoint.releasing.unwrap_or(0));
                self.checkpoint.releasing = next;
                self.checkpoint.held[0].0 = if next.is_some() { from } else { verdict.span.end };
            }
            if self.checkpoint.held[0].0 == last {
                self.checkpoint.held.remove(0);
            }
        }
    }

    /// Writes the windows that are still open, up to that which ends at `to`. Returns how far it has got.
    pub fn show_open(&mut self, opened: Option<Opened>, to: Millis) -> Opened {
        let first =
            if self.checkpoint.frontier == NEVER { self.store.panes.first_start(to) } else { self.checkpoint.frontier };
        let (mut written, mut hash) = opened.filter(|&(written, _)| written >= first).unwrap_or((first, 0));
        while written < to && self.has_room() {
            let (verdict, next) = self.write(Pass::Open, written..to, hash);
            (written, hash) = next.map_or((verdict.span.end, 0), |hash| (written, hash));
        }
        // No checkpoint says which of them are written, so whatever follows must outrank them all.
        self.checkpoint.revision += 1;
        (written, hash)
    }

    /// Writes the window after the one that ends at `ends.start`, from the group with `hash`, and returns the hash
    /// at which its next page starts. Empty windows that lack the same share one ledger row, up to `ends.end`, so a
    /// gap of years costs one row.
    fn write(&mut self, pass: Pass, ends: Range<Millis>, hash: u64) -> (Verdict, Option<u64>) {
        let (job, &Store { ref panes, ref unread, shard, .. }) = (self.job, self.store);
        let (windows, aggregation) = (job.plan.windows, job.plan.aggregation());
        let (end, to, settled) = (ends.start + windows.every, ends.end, self.settled());
        let to = if end <= settled { to.min(settled) } else { to };
        let last = panes.empty_until(windows, end).min(unread.alike_until(windows, end, end <= settled)).min(to);
        let owed = if end <= settled { Missing::default() } else { unread.owed(end) };
        let missing = owed + unread.gone(end);
        let is_final = match (pass, self.checkpoint.closing) {
            (Pass::Open, _) => false,
            // If its first page was provisional, so is the rest, or that page would never be made final.
            (Pass::Close, Some(closing)) => closing.is_final,
            (Pass::Close, None) => owed.offsets == 0 && self.checkpoint.held.len() < HELD_RUNS_MAX,
            (Pass::Release, _) => true,
        };
        let revision = self.checkpoint.revision + if pass == Pass::Release { 2 } else { 1 };
        let verdict = Verdict {
            span: end - windows.size..last,
            shard,
            unread: missing.offsets.unsigned_abs(),
            is_final,
            revision,
        };
        // A ranking must be of one moment.
        let size = if aggregation.top.is_some() { usize::MAX } else { job.plan.runtime.transaction_rows };
        let page = panes.page(verdict.span.clone(), job.groups_max(shard), hash, size);
        let window = self.store.window(job, &verdict.span, missing, &page);
        let emitted = self.store.emitted.of(verdict.span.end).filter(|key| page.holds(key));
        let keys = window.write(RowWriter::new(job, &verdict), emitted, self.messages);
        self.excerpts.extend(window.excerpt(&verdict, hash > 0));
        self.messages.extend(page.next().is_none().then(|| output::window_row(job, &verdict)));
        // A closed window can gain no more groups than it lacks records.
        let groups = if page.is_whole() { keys.len() } else { page.groups + 1 };
        let may_overflow = pass == Pass::Open || groups + verdict.unread as usize > job.groups_max(shard);
        if !is_final && !keys.is_empty() && (may_overflow || aggregation.top.is_some()) {
            self.emitted.push((last, keys));
        }
        (verdict, page.next())
    }
}

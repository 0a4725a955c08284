//! Findings in words. Each names its place and the setting that cures it. Those of one kind are summed into one line.

use std::collections::BTreeMap;
use std::time::Duration;

use bytesize::ByteSize;

use crate::engine::finding::{Finding, HoldCause, Holder};
use crate::engine::output::Listing;
use crate::expr::Skips;
use crate::job::pipeline::Shape;
use crate::job::plan::Plan;
use crate::job::program::Program;
use crate::model::block::TopicPartition;
use crate::model::time::{Millis, Rfc3339};
use crate::model::timeline::{Dated, LateCause, Push};
use crate::record::survey::printable;

/// What is summed together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// `None` if a record closed their window.
    Late(Option<Push>),
    /// With the index of their query.
    ValuesSkipped(usize),
    Unscanned,
    LeftOut,
    SlowCommit,
    Throttled,
    /// It is summed in milliseconds.
    HeldBack,
    StateLost,
    DiskRefused,
}

#[derive(Debug)]
pub struct Findings {
    topics: Vec<String>,
    /// The names of the queries, in a job that has them.
    queries: Vec<String>,
    max_ahead: Millis,
    /// Of each kind since its last line: how many there were, and the first.
    sums: BTreeMap<Kind, (u64, Finding)>,
}

fn duration(millis: Millis) -> String {
    humantime::format_duration(Duration::from_secs(millis.unsigned_abs().div_ceil(1_000))).to_string()
}

/// As in "1 record was" and "2 records were".
fn counted(count: u64, noun: &str) -> String {
    if count == 1 { format!("1 {noun} was") } else { format!("{count} {noun}s were") }
}

impl Findings {
    pub fn new(plan: &Plan) -> Self {
        let (topics, max_ahead) = (plan.input.topics.clone(), plan.input.max_ahead);
        Self { topics, queries: Vec::new(), max_ahead, sums: BTreeMap::new() }
    }

    pub fn of(program: &Program) -> Self {
        let queries = program.pipeline.queries.iter().filter(|query| query.shape != Shape::Bare);
        Self { queries: queries.filter_map(|query| query.name.clone()).collect(), ..Self::new(&program.plan) }
    }

    /// Adds a finding of a kind that is summed, and ignores any other.
    pub fn add(&mut self, finding: &Finding) {
        let (kind, count) = match *finding {
            Finding::Late { records, cause: LateCause::Record(_), .. } => (Kind::Late(None), records),
            Finding::Late { records, cause: LateCause::Pushed(push), .. } => (Kind::Late(Some(push)), records),
            Finding::ValuesSkipped { ref skips, .. } => (Kind::ValuesSkipped(skips.query), skips.values),
            Finding::Scanned { unscanned: 0, .. } => return,
            Finding::Scanned { unscanned, .. } => (Kind::Unscanned, unscanned),
            Finding::LeftOut(values) => (Kind::LeftOut, values),
            Finding::SlowCommit { .. } => (Kind::SlowCommit, 1),
            Finding::Throttled { requests, .. } => (Kind::Throttled, requests),
            Finding::HeldBack(millis) => (Kind::HeldBack, millis),
            Finding::StateLost { .. } => (Kind::StateLost, 1),
            Finding::DiskRefused(_) => (Kind::DiskRefused, 1),
            Finding::StartedLate { .. }
            | Finding::Changed(_)
            | Finding::Pending(_)
            | Finding::Listed(_)
            | Finding::Backlog(..)
            | Finding::InputPartitions(_)
            | Finding::Held(_)
            | Finding::Merging { .. } => return,
        };
        self.sums.entry(kind).or_insert_with(|| (0, finding.clone())).0 += count;
    }

    /// A line for each kind that has a sum, and that is due.
    pub fn take(&mut self, mut is_due: impl FnMut(Kind) -> bool) -> Vec<String> {
        let due: Vec<_> = self.sums.extract_if(.., |&kind, _| is_due(kind)).collect();
        due.into_iter().map(|(_, (count, first))| self.words(count, &first)).collect()
    }

    pub fn take_all(&mut self) -> Vec<String> {
        self.take(|_| true)
    }

    fn place(&self, partition: TopicPartition) -> String {
        format!("`{}` partition {}", self.topics[partition.topic], partition.partition)
    }

    /// The line for `count` records, values, transactions or requests, of which this finding has the first.
    pub fn words(&self, count: u64, finding: &Finding) -> String {
        match *finding {
            Finding::Late { partition, cause, .. } => {
                format!("{} late: {}", counted(count, "record"), self.late(partition, cause))
            }
            Finding::ValuesSkipped { partition, ref skips } => {
                printable(&format!("{} skipped {}", counted(count, "value"), self.skipped(partition, skips)))
            }
            Finding::Scanned { .. } => format!(
                "{} shed with no time to scan for `overload.keep`, so what matches there waits for backfill",
                counted(count, "offset")
            ),
            Finding::StartedLate { partition, offset } => format!(
                "reading of {} begins at offset {offset}; any window that the offsets before it could belong to is not exact",
                self.place(partition)
            ),
            Finding::Changed(ref changes) => {
                printable(&format!("this edition of the job {}", Vec::from_iter(changes.words()).join("; ")))
            }
            Finding::Pending(ref names) if names.is_empty() => "all that is new has whole windows now".into(),
            Finding::Pending(ref names) => printable(&format!(
                "there are no figures for {} until a window begins that only this edition has read",
                Vec::from_iter(names.iter().map(String::as_str)).join(", ")
            )),
            Finding::SlowCommit { bytes, took, limit } => format!(
                "a transaction of {} took {took:.1} s, so the next ones are kept to {}. Is there a producer quota?",
                ByteSize(bytes as u64),
                ByteSize(limit as u64)
            ),
            Finding::Throttled { wait, .. } => format!(
                "{} throttled by a broker, such as for {wait:.1} s. Is there a consumer quota?",
                counted(count, "fetch request")
            ),
            Finding::HeldBack(_) => format!(
                "reading has waited {count} ms for the merge stage, which is the slower. More instances help, up to \
                 `runtime.merge_partitions`, and so do fewer groups"
            ),
            Finding::StateLost { partition, ref cause } => {
                printable(&format!("{cause}; merge partition {partition} is rebuilt from Kafka, and loses nothing"))
            }
            Finding::DiskRefused(ref cause) => {
                printable(&format!("{cause}; held windows stay in memory, up to `runtime.state_memory`"))
            }
            Finding::Held(Some(holder)) => self.holder(holder),
            Finding::LeftOut(_) => format!(
                "{} left out of `/metrics/results`, which has room for {} series with short labels. Keep fewer groups, as with `QUALIFY`",
                counted(count, "value"),
                Listing::MANY
            ),
            Finding::Listed(_)
            | Finding::Backlog(..)
            | Finding::InputPartitions(_)
            | Finding::Held(None)
            | Finding::Merging { .. } => String::new(),
        }
    }

    fn skipped(
        &self,
        partition: Option<TopicPartition>,
        Skips { query, misfit, operation, text, offset, .. }: &Skips,
    ) -> String {
        let text = if text.is_empty() { "one" } else { text };
        let query = self.queries.get(*query).map_or(String::new(), |name| format!(" of query `{name}`"));
        let place = match partition.zip(*offset) {
            Some((partition, offset)) => format!("{} at offset {offset}", self.place(partition)),
            None => "a group's row".into(),
        };
        format!("for {misfit}, such as {text} for `{operation}`{query} in {place}")
    }

    fn late(&self, partition: TopicPartition, cause: LateCause) -> String {
        let place = self.place(partition);
        match cause {
            LateCause::Record(Dated { offset, time }) => format!(
                "the record of {place} at offset {offset} is dated {}, and moved time past their window. If its clock is \
                 ahead, lower `input.time.max_ahead`, which is {}. If records are out of order, raise `window.lateness`",
                Rfc3339(time),
                duration(self.max_ahead)
            ),
            LateCause::Pushed(Push::IdleAfter) => format!(
                "{place} had been quiet for `window.idle_after`, and windows closed without it. Raise that above the \
                 longest pause of its producers, or set it to \"off\""
            ),
            LateCause::Pushed(Push::MaxWait) => {
                format!("{place} trailed the others by more than `window.max_wait`, and windows closed without it")
            }
            LateCause::Pushed(Push::Added) => format!("their windows had closed before {place} was added"),
        }
    }

    pub fn holder(&self, Holder { partition, cause, watermark, behind, .. }: Holder) -> String {
        let time = match watermark {
            Some(time) if behind > 0 => {
                format!("whose time is {}, {} behind the newest", Rfc3339(time), duration(behind))
            }
            Some(time) => format!("whose time is {}", Rfc3339(time)),
            None if cause == HoldCause::NoOwner => "whose time is not known".into(),
            None => "which has had no record with a time".into(),
        };
        let why = match cause {
            HoldCause::NoOwner => "No instance is known to have taken it up".into(),
            HoldCause::OpenTransaction(offset) => {
                format!("A producer's open transaction hides its records from offset {offset} on")
            }
            HoldCause::Backlog(offsets) => format!("{offsets} of its offsets are still to be read"),
            HoldCause::NoLaterRecord if watermark.is_some() && behind == 0 => "No later record has come".into(),
            HoldCause::NoLaterRecord => "It is caught up, and `window.max_wait` would limit the wait".into(),
        };
        format!("windows are waiting for {}, {time}. {why}", self.place(partition))
    }
}

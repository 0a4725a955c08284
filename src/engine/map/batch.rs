//! A batch: all that settles between two transactions, from its blocks' results to its messages.

use std::collections::{BTreeMap, BTreeSet};

use super::task::{Bundle, Finished, Mapped, ReduceTask};
use crate::engine::checkpoint::MapCheckpoint;
use crate::engine::continuity;
use crate::engine::debt::{Debt, Standing};
use crate::engine::driver::{Committed, Transaction};
use crate::engine::finding::Finding;
use crate::engine::output::{self, Destination, Message};
use crate::engine::partials::packer::{Packer, RANGE_BYTES, Runs};
use crate::engine::partials::{Partials, Progress, Run, Span, Stratum, Unread};
use crate::engine::repartition::{Copies, Routed, Spreader};
use crate::job::edition::Edition;
use crate::job::pipeline::Pipeline;
use crate::job::plan::Job;
use crate::model::block::{Offset, Selection, TopicPartition};
use crate::model::ledger::{Fate, Settled};
use crate::model::time::Millis;
use crate::state::key;

#[derive(Debug, Default)]
pub struct Batch {
    /// What each reducer is to combine.
    bundles: Vec<Vec<Bundle>>,
    /// Each block's copies, until they are routed.
    copies: Vec<Copies>,
    routed: Vec<Routed>,
    bytes: usize,
    /// Dead letters, the rows of queries that write one for each record, and at first the job's edition.
    pub(super) messages: Vec<Message>,
    /// What the reducers made of the bundles.
    pub(super) reduced: Vec<Vec<Bundle>>,
    /// By partition and offset.
    pub(super) strata: Vec<(Stratum, Run)>,
    /// The debts that have changed.
    pub(super) debts: Vec<(TopicPartition, Debt, Standing)>,
    /// Each with how many of its offsets were scanned.
    pub(super) unread: Vec<(Unread, i64)>,
    pub(super) entries: Vec<Settled>,
    pub(super) progress: Vec<(Progress, MapCheckpoint)>,
    /// As the [annex](crate::engine::partials::Annex) has it.
    pub(super) reach: Option<Millis>,
    pub(super) partition_counts: Vec<i32>,
    /// The partitions whose first commit this is, since they were taken up.
    pub(super) taken_up: Vec<TopicPartition>,
    /// To be reported if the batch commits. If it does not, its records are read again.
    pub(super) findings: Vec<Finding>,
}

impl Batch {
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn add<R>(&mut self, stratum: Option<(TopicPartition, Offset)>, finished: Finished<R>) {
        self.bytes += finished.mapped.output_bytes();
        let Finished { mapped: Mapped { task, bundles, copies, dead_letters, .. }, notes } = finished;
        let partition = task.ticket.source;
        self.reach = self.reach.max(notes.reach);
        self.findings.extend(notes.late.into_iter().map(|(cause, records)| Finding::Late {
            partition,
            records,
            cause,
        }));
        self.findings.extend(
            notes.skipped.into_iter().map(|skips| Finding::ValuesSkipped { partition: Some(partition), skips }),
        );
        self.copies.extend(Some(copies).filter(|copies| !copies.hashes().is_empty()));
        let reducers = bundles.len() / if task.ticket.selection() == Selection::KeptApart { 2 } else { 1 };
        self.bundles.resize_with(reducers, Vec::new);
        for (at, bundle) in bundles.into_iter().enumerate().filter(|(_, bundle)| bundle.count() > 0) {
            self.bundles[at % reducers].push((stratum.filter(|_| at < reducers), bundle));
        }
        self.messages.extend(dead_letters);
    }

    /// In a job with `overload.keep`: what its scans have found, and what they have left.
    pub(super) fn scan_finding(&self) -> Option<Finding> {
        let shed = || self.entries.iter().filter(|range| range.entry.fate == Fate::Shed);
        let unscanned = shed().filter(|range| !range.is_scanned).map(|range| range.entry.width()).sum();
        shed().next().map(|_| Finding::Scanned { kept: shed().map(|range| range.entry.tally.total()).sum(), unscanned })
    }

    pub(super) fn rows(&self) -> u64 {
        self.messages.iter().filter(|message| message.to == Destination::Rows).count() as u64
    }

    /// How many rows each reducer has to combine.
    pub(super) fn loads(&self) -> Vec<u64> {
        self.bundles.iter().map(|bundles| bundles.iter().map(|(_, rows)| rows.count() as u64).sum()).collect()
    }

    pub(super) fn route(&mut self, spreader: &mut Spreader) {
        if !self.copies.is_empty() {
            self.routed.push(spreader.route(std::mem::take(&mut self.copies)));
        }
    }

    pub(super) fn take_reduce_tasks(&mut self, batch: u64) -> Vec<ReduceTask> {
        let bundles = self.bundles.drain(..).filter(|bundles| !bundles.is_empty());
        bundles.map(|bundles| ReduceTask { batch, bundles }).collect()
    }

    /// As [`Self::encode`], for a job that has no more than its plan says.
    pub fn into_transaction(self, job: &Job, wall: Millis) -> Transaction {
        self.encode(job, &Pipeline::new(&job.plan), wall)
    }

    /// Encodes the batch for a transaction that starts at `wall`. This is the committer's work, not the stage's.
    pub(crate) fn encode(mut self, job: &Job, pipeline: &Pipeline, wall: Millis) -> Transaction {
        let mut messages = std::mem::take(&mut self.messages);
        let keep = pipeline.keep.as_ref();
        messages.extend(self.entries.iter().map(|range| output::settled_row(job, range, keep.is_some(), wall)));
        messages
            .extend(self.debts.iter().map(|&(partition, debt, standing)| debt.stored(job, partition, standing, keep)));
        if job.plan.repartition().is_some() {
            messages.extend(self.taken_up.iter().map(|&partition| continuity::start_marker(job, partition)));
        }
        // With no windows, the times that it has read may not be those that a later edition goes by.
        self.reach.take_if(|_| !pipeline.edition.as_ref().is_some_and(Edition::has_windows));
        for (windowing, rows) in self.sort(job, pipeline).into_iter().enumerate() {
            self.pack(job, pipeline, windowing, rows, &mut messages);
        }
        let committed = |(progress, checkpoint): &(Progress, MapCheckpoint)| {
            (progress.topic_partition(), Committed { offset: progress.to, metadata: checkpoint.encode(job) })
        };
        Transaction { messages, offsets: self.progress.iter().map(committed).collect(), copies: self.routed }
    }

    /// Sorts the rows by their query's windowing. Each goes to the merge partition that its placement hashes to.
    fn sort(&self, job: &Job, pipeline: &Pipeline) -> Vec<Vec<Panes>> {
        let by_partition = |_| (0..job.shards).map(|_| Panes::new()).collect();
        let mut sorted: Vec<Vec<Panes>> = pipeline.windowings.iter().map(by_partition).collect();
        for (stratum, rows) in self.reduced.iter().flatten() {
            let find = |id| {
                self.strata
                    .binary_search_by_key(&id, |(stratum, _)| (stratum.span.topic_partition(), stratum.span.from))
            };
            let stratum = stratum.map(|id| find(id).expect("a stratum with rows is sealed with them") as i32);
            for (pane, key, state) in rows.iter() {
                let windowing = pipeline.aggregate_of(key).expect("a worker has made the key").windowing;
                let panes = &mut sorted[windowing][(key::hash(key::placement(key)) % job.shards as u64) as usize];
                panes.entry((pane, stratum)).or_default().push(key, state);
            }
        }
        sorted
    }

    /// Adds the partials of one windowing. Those of the last also tell of the input, for all windowings at once.
    fn pack(&self, job: &Job, pipeline: &Pipeline, windowing: usize, rows: Vec<Panes>, messages: &mut Vec<Message>) {
        // Every merge partition hears of every pane, so that all of them write a ledger row for the same windows.
        let starts: BTreeSet<Millis> = rows.iter().flat_map(BTreeMap::keys).map(|&(start, _)| start).collect();
        let is_last = windowing + 1 == pipeline.windowings.len();
        if !is_last && starts.is_empty() && self.strata.is_empty() {
            return;
        }
        let (strata, runs): (_, Vec<Run>) = self.strata.iter().copied().unzip();
        let blank = Partials { partitions: self.partition_counts.clone(), strata, ..Partials::default() };
        for (merge_partition, mut panes) in (0..).zip(rows) {
            starts.iter().for_each(|&start| _ = panes.entry((start, None)).or_default());
            let mut packer = Packer::new(job, (merge_partition, windowing), blank.clone(), messages);
            packer.reach(self.reach);
            runs.iter().for_each(|&run| packer.run(run));
            panes.into_iter().for_each(|((start, stratum), runs)| packer.pane(start, stratum, runs));
            if is_last {
                self.tell_of_input(&mut packer, pipeline.source.has_watermarks);
            }
            packer.send();
        }
    }

    /// With no watermarks, no window can be said to lack what was not read.
    fn tell_of_input(&self, packer: &mut Packer<'_>, has_watermarks: bool) {
        for &(unread, scanned) in self.unread.iter().filter(|_| has_watermarks) {
            packer.room(RANGE_BYTES).unread.push(unread);
            packer.scanned(scanned);
        }
        // Watermarks go in the last message. In an earlier one they could close a window before all its rows had come.
        let last = packer.room(0);
        let backfilled = self.entries.iter().map(|it| &it.entry).filter(|entry| entry.fate == Fate::Backfilled);
        last.repaid = backfilled.map(|entry| Span::new(entry.source, entry.offsets.clone())).collect();
        last.progress = self.progress.iter().map(|(progress, _)| *progress).collect();
    }
}

/// The rows for one merge partition, by their pane's start and their stratum.
type Panes = BTreeMap<(Millis, Option<i32>), Runs>;

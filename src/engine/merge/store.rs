//! All that a merge partition has folded from its partials, and the rows that it makes of a window.

use std::collections::BTreeMap;
use std::ops::Range;

use super::emitted::EmittedKeys;
use super::page::Page;
use super::panes::Panes;
use super::rows::Window;
use super::strata::Strata;
use super::unread::{Missing, UnreadRanges};
use crate::engine::checkpoint::MergeCheckpoint;
use crate::engine::event::Event;
use crate::engine::output::{Excerpt, Verdict};
use crate::engine::partials::{Pane, Partials, Progress, Row, Stratum};
use crate::job::plan::Job;
use crate::model::block::{Offset, TopicPartition};
use crate::model::fault::Fault;
use crate::model::time::{Millis, NEVER};
use crate::state::estimate::Design;
use crate::state::{State, Table};

/// A preview takes time from rows that are due, so it is made only of a window whose panes have no more than this.
const PREVIEW_ROWS_MAX: usize = 2_000;

#[derive(Debug, Default)]
pub struct Store {
    pub shard: i32,
    pub partitions: Vec<i32>,
    pub heard: BTreeMap<TopicPartition, Progress>,
    pub panes: Panes,
    pub unread: UnreadRanges,
    pub emitted: EmittedKeys,
    pub strata: Strata,
}

impl Store {
    pub fn new(shard: i32, partitions: Vec<i32>) -> Self {
        Self { shard, partitions, ..Self::default() }
    }

    pub fn fold(
        &mut self,
        job: &Job,
        checkpoint: &MergeCheckpoint,
        offset: Offset,
        partials: &Partials,
    ) -> Result<Vec<Event>, Fault> {
        let windows = job.plan.windows;
        let mut missed = Vec::new();
        partials.strata.iter().for_each(|&stratum| self.strata.update(stratum));
        for pane in &partials.panes {
            let end = windows.first_end(pane.start);
            let is_half_written =
                checkpoint.closing.is_some_and(|closing| closing.is_final) && pane.start == checkpoint.frontier;
            if (checkpoint.is_final(pane.start, end) || is_half_written)
                && offset >= checkpoint.read_to
                && !pane.rows.is_empty()
            {
                let records = pane.rows.iter().map(|row| row.seen.unsigned_abs()).sum();
                missed.push(Event::MissedWindow { end, records });
            }
            if !checkpoint.is_final(pane.start, windows.last_end(pane.start)) {
                self.add(job, offset, pane, pane.stratum.and_then(|index| partials.strata.get(index as usize)))?;
            }
        }
        for &unread in &partials.unread {
            self.unread.add(windows, offset, unread, (unread.offsets - self.strata.covered(unread.span)).max(0));
        }
        partials.repaid.iter().for_each(|&span| self.strata.repay(span));
        self.strata.fit(windows, job.plan.runtime.memory.samples() / job.shards as usize);
        self.emitted.fold(partials);
        crate::engine::driver::raise(&mut self.partitions, &partials.partitions);
        partials.progress.iter().try_for_each(|progress| self.hear(job, progress))?;
        Ok(missed)
    }

    pub fn decode(job: &Job, shard: i32, offset: Offset, row: &Row) -> Result<State, Fault> {
        job.plan.aggregation().values.decode(row.seen.unsigned_abs(), &row.cells).ok_or_else(|| {
            let cause = "a row's cells are not those of the job's values".into();
            Fault::BadParcel { topic: job.plan.partials_topic(), shard, offset, cause }
        })
    }

    pub fn add(&mut self, job: &Job, offset: Offset, told: &Pane, stratum: Option<&Stratum>) -> Result<(), Fault> {
        let (pane, limit) = (self.panes.open(told.start, offset), job.groups_max(self.shard));
        for (at, row) in told.rows.iter().enumerate() {
            if at % Table::WARMED == 0 {
                pane.warm(told.rows[at..].iter().map(|row| row.key.as_bytes()));
            }
            let state = Self::decode(job, self.shard, offset, row)?;
            if let Some(stratum) = stratum {
                self.strata.add(stratum.span, told.start, pane.group_of(row.key.as_bytes()), state.as_sample());
            }
            pane.add(row.key.as_bytes(), state, limit);
        }
        Ok(())
    }

    fn hear(&mut self, job: &Job, progress: &Progress) -> Result<(), Fault> {
        self.unread.handle_progress(job.plan.windows, progress);
        let Some(last) = self.heard.insert(progress.topic_partition(), *progress) else { return Ok(()) };
        if last.to != progress.from {
            let topic = job.plan.input.topics.get(progress.topic_partition().topic).cloned().unwrap_or_default();
            return Err(Fault::RangesApart {
                topic,
                partition: last.partition,
                ended: last.to,
                started: progress.from,
            });
        }
        let rises = progress.promise >= last.promise && progress.settled_watermark() >= last.settled_watermark();
        assert!(rises, "promise moved backwards on {:?}", progress.topic_partition());
        Ok(())
    }

    /// The least of a watermark over all input partitions. One that has not been heard from holds everything.
    pub fn least(&self, watermark: fn(&Progress) -> Millis) -> Millis {
        TopicPartition::all(&self.partitions)
            .map(|partition| self.heard.get(&partition).map_or(NEVER, watermark))
            .min()
            .unwrap_or(NEVER)
    }

    /// A page of the window `span`, which lacks `lack`.
    pub fn window<'a>(&'a self, job: &'a Job, span: &Range<Millis>, missing: Missing, page: &Page<'_>) -> Window<'a> {
        let sampled = (missing.offsets != 0).then(|| {
            let mut design = Design::new(missing.offsets.unsigned_abs(), missing.unsampled.unsigned_abs());
            let samples = self.strata.describe(job.plan.windows, span, &self.heard, &mut design);
            (design, samples)
        });
        Window::new(job.plan.aggregation(), self.panes.groups(span.clone(), page), page, sampled)
    }

    /// What the rows of the window that ends at `end` would say now, unless it is too large to ask that often.
    pub fn preview(&self, job: &Job, end: Millis) -> Option<Excerpt> {
        let (span, missing) = (end - job.plan.windows.size..end, self.unread.owed(end) + self.unread.gone(end));
        if self.panes.count(span.clone()) > PREVIEW_ROWS_MAX {
            return None;
        }
        let page = self.panes.page(span.clone(), job.groups_max(self.shard), 0, usize::MAX);
        let window = self.window(job, &span, missing, &page);
        let unread = missing.offsets.unsigned_abs();
        window.excerpt(&Verdict { span, shard: self.shard, unread, is_final: false, revision: 0 }, false)
    }

    /// The first message that the windows which are not final need.
    pub fn first_offset(&self, job: &Job, checkpoint: &MergeCheckpoint) -> Option<Offset> {
        self.panes
            .first_offset(job.plan.windows, checkpoint)
            .into_iter()
            .chain(self.unread.first_offset(checkpoint))
            .min()
    }

    pub fn drop_final(&mut self, job: &Job, checkpoint: &MergeCheckpoint) {
        self.panes.drop_final(job.plan.windows, checkpoint);
        self.unread.drop_final(checkpoint);
        self.emitted.drop_final(checkpoint);
        self.strata
            .drop_final(job.plan.windows, checkpoint.held.first().map_or(checkpoint.frontier, |&(from, _)| from));
    }
}

//! All that a merge partition has folded from its parcels, and the rows that it makes of a window.

use std::collections::BTreeMap;
use std::ops::Range;

use super::lacks::{Lack, Lacks};
use super::page::Page;
use super::panes::Panes;
use super::rows::Window;
use super::shown::Shown;
use super::strata::Strata;
use crate::engine::checkpoint::Mark;
use crate::engine::event::Event;
use crate::engine::output::{Excerpt, Verdict};
use crate::engine::partials::{Pane, Parcel, Progress, Row, Stratum};
use crate::job::plan::Job;
use crate::model::block::{Offset, Source};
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
    pub heard: BTreeMap<Source, Progress>,
    pub panes: Panes,
    pub lacks: Lacks,
    pub shown: Shown,
    pub strata: Strata,
}

impl Store {
    pub fn new(shard: i32, partitions: Vec<i32>) -> Self {
        Self { shard, partitions, ..Self::default() }
    }

    pub fn fold(&mut self, job: &Job, mark: &Mark, offset: Offset, parcel: &Parcel) -> Result<Vec<Event>, Fault> {
        let windows = job.plan.windows;
        let mut missed = Vec::new();
        parcel.strata.iter().for_each(|&stratum| self.strata.update(stratum));
        for pane in &parcel.panes {
            let end = windows.first_end(pane.start);
            let is_half_written = mark.closing.is_some_and(|closing| closing.is_final) && pane.start == mark.frontier;
            if (mark.is_final(pane.start, end) || is_half_written) && offset >= mark.read_to && !pane.rows.is_empty() {
                let records = pane.rows.iter().map(|row| row.seen.unsigned_abs()).sum();
                missed.push(Event::MissedWindow { end, records });
            }
            if !mark.is_final(pane.start, windows.last_end(pane.start)) {
                self.add(job, offset, pane, pane.stratum.and_then(|index| parcel.strata.get(index as usize)))?;
            }
        }
        for &unread in &parcel.unread {
            self.lacks.add(windows, offset, unread, (unread.offsets - self.strata.covered(unread.span)).max(0));
        }
        parcel.repaid.iter().for_each(|&span| self.strata.repay(span));
        self.strata.fit(windows, job.plan.runtime.memory.samples() / job.shards as usize);
        self.shown.fold(parcel);
        crate::engine::driver::raise(&mut self.partitions, &parcel.partitions);
        parcel.progress.iter().try_for_each(|progress| self.hear(job, progress))?;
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
        self.lacks.handle_progress(job.plan.windows, progress);
        let Some(last) = self.heard.insert(progress.source(), *progress) else { return Ok(()) };
        if last.to != progress.from {
            let topic = job.plan.input.topics.get(progress.source().topic).cloned().unwrap_or_default();
            return Err(Fault::RangesApart {
                topic,
                partition: last.partition,
                ended: last.to,
                started: progress.from,
            });
        }
        let rises = progress.promise >= last.promise && progress.settled_promise() >= last.settled_promise();
        assert!(rises, "promise moved backwards on {:?}", progress.source());
        Ok(())
    }

    /// The least of a promise over all sources. One that has not been heard from holds everything.
    pub fn least(&self, promise: fn(&Progress) -> Millis) -> Millis {
        Source::all(&self.partitions)
            .map(|source| self.heard.get(&source).map_or(NEVER, promise))
            .min()
            .unwrap_or(NEVER)
    }

    /// A page of the window `span`, which lacks `lack`.
    pub fn window<'a>(&'a self, job: &'a Job, span: &Range<Millis>, lack: Lack, page: &Page<'_>) -> Window<'a> {
        let sampled = (lack.offsets != 0).then(|| {
            let mut design = Design::new(lack.offsets.unsigned_abs(), lack.unsampled.unsigned_abs());
            let samples = self.strata.describe(job.plan.windows, span, &self.heard, &mut design);
            (design, samples)
        });
        Window::new(job.plan.aggregation(), self.panes.groups(span.clone(), page), page, sampled)
    }

    /// What the rows of the window that ends at `end` would say now, unless it is too large to ask that often.
    pub fn preview(&self, job: &Job, end: Millis) -> Option<Excerpt> {
        let (span, lack) = (end - job.plan.windows.size..end, self.lacks.owed(end) + self.lacks.gone(end));
        if self.panes.count(span.clone()) > PREVIEW_ROWS_MAX {
            return None;
        }
        let page = self.panes.page(span.clone(), job.groups_max(self.shard), 0, usize::MAX);
        let window = self.window(job, &span, lack, &page);
        let unread = lack.offsets.unsigned_abs();
        window.excerpt(&Verdict { span, shard: self.shard, unread, is_final: false, revision: 0 }, false)
    }

    /// The first parcel that the windows which are not final need.
    pub fn first_offset(&self, job: &Job, mark: &Mark) -> Option<Offset> {
        self.panes.first_offset(job.plan.windows, mark).into_iter().chain(self.lacks.first_offset(mark)).min()
    }

    pub fn drop_final(&mut self, job: &Job, mark: &Mark) {
        self.panes.drop_final(job.plan.windows, mark);
        self.lacks.drop_final(mark);
        self.shown.drop_final(mark);
        self.strata.drop_final(job.plan.windows, mark.held.first().map_or(mark.frontier, |&(from, _)| from));
    }
}

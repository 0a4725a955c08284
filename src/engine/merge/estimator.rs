//! The merge stage of `dslash query --error`: it takes chunks of a topic in random order, and has an answer at any moment.
//!
//! Records that lie together are alike, so it is chunks that are drawn and compared, and not records. They are dealt out to a
//! fixed number of *replicates*, each of which stands for its share of what is unread, as a stratum does in a job.

use std::sync::Arc;

use super::memory;
use super::reading::Reading;
use super::rows::Rows as RowSink;
use super::state::MergeState;
use crate::engine::output::{GroupRow, GroupWriter, Message, Remarks, Verdict};
use crate::expr::{Frame, Scratch, Skips};
use crate::job::pipeline::Query;
use crate::job::program::Program;
use crate::model::time::{Millis, NEVER};
use crate::state::estimate::{Design, Slice};
use crate::state::panes::{PageSize, Pane, Pass, Request};
use crate::state::spill::{Lost, Pool};
use crate::state::{Rows, key};

const REPLICATES: usize = 64;

/// Fewer chunks may agree by chance, and miss whole groups.
const CHUNKS_MIN: usize = 48;

/// The share of the records that a group must seem to hold for its error to matter. It is 1%, less a margin.
const SHARE_MIN: f64 = 0.009;

#[derive(Debug)]
pub struct Estimator {
    state: MergeState,
    /// The offsets that each has read.
    replicates: Vec<u64>,
    chunks: usize,
    /// The offsets of the whole input.
    offsets: u64,
    /// The records of all groups.
    seen: u64,
}

/// An answer.
#[derive(Debug, Default)]
pub struct Look {
    pub rows: Vec<Message>,
    /// How far the intervals of the large groups reach at most, as a share of their estimates. It is infinite while one is
    /// missing, and `None` if no group is large.
    pub error: Option<f64>,
    pub share_read: f64,
    pub skipped: Vec<Skips>,
}

struct Sink<'a, 'w> {
    writer: GroupWriter<'w>,
    look: &'a mut Look,
    seen_min: f64,
}

impl RowSink for Sink<'_, '_> {
    fn push<'a>(&mut self, query: &'a Query, row: &mut GroupRow<'_, 'a>, frame: &Frame<'_, 'a>) {
        for place in
            (0..query.columns.len()).filter(|&at| query.columns[at].has_interval() && row.seen as f64 >= self.seen_min)
        {
            let error = row.interval(place).zip(row.values[place].float().ok()).map(|([low, high], value)| {
                (value - low.as_f64()).max(high.as_f64() - value) / value.abs().max(f64::MIN_POSITIVE)
            });
            self.look.error = Some(error.unwrap_or(f64::INFINITY).max(self.look.error.unwrap_or(0.0)));
        }
        self.look.rows.push(self.writer.row(query, row, frame));
    }
}

impl Estimator {
    /// For a program of one query that groups once, on an input of so many offsets.
    pub fn new(program: Arc<Program>, pool: &Pool, offsets: u64) -> Self {
        let state = MergeState::new(program, pool, (0, 0), Vec::new());
        Self { state, replicates: Vec::new(), chunks: 0, offsets, seen: 0 }
    }

    /// The offsets that are read.
    pub fn read(&self) -> u64 {
        self.replicates.iter().sum()
    }

    /// Whether the sample is large enough to stop at, if its intervals are.
    pub fn can_stop(&self) -> bool {
        self.chunks >= CHUNKS_MIN
    }

    /// Takes the rows of the next chunk, which had so many offsets.
    pub fn add(&mut self, offsets: u64, bundles: Vec<Rows>) -> Result<(), Lost> {
        let replicate = self.chunks % REPLICATES;
        self.replicates.resize(self.replicates.len().max(replicate + 1), 0);
        (self.replicates[replicate], self.chunks) = (self.replicates[replicate] + offsets, self.chunks + 1);
        let (MergeState { panes, program, pool, .. }, mut starts) = (&mut self.state, Vec::new());
        for mut bundle in bundles {
            bundle.drain(|start, key, state| {
                let Pane { groups, samples } = panes.open(start);
                if key::set_of(key).is_none() {
                    self.seen += state.seen;
                    samples.merge(key, replicate as i64, state.as_sample());
                }
                groups.merge(key, 0, state);
                starts.extend((starts.last() != Some(&start)).then_some(start));
            });
        }
        for start in starts {
            let Pane { groups, samples } = panes.open(start);
            for table in [groups, samples] {
                table.settle(memory::table_rows_max(&program.plan), &program.pipeline, |label| label)?;
            }
        }
        if !pool.shrink_to(pool.limit()) {
            self.state.tables().for_each(|(_, table)| _ = table.seal());
            self.state.pool.shrink_to(self.state.pool.limit());
        }
        Ok(())
    }

    fn design(&self) -> Design {
        let (read, unread) = (self.read() as f64, self.offsets - self.read());
        let slice = |&own: &u64| Slice { read: own as f64, missing: own as f64 / read * unread as f64, inside: true };
        let mut design = Design::new(unread, 0);
        design.add_slices(&Vec::from_iter(self.replicates.iter().map(slice)));
        design
    }

    /// The rows as they stand.
    pub fn look(&mut self) -> Result<Look, Lost> {
        let (program, windows, unread) =
            (Arc::clone(&self.state.program), self.state.windows, self.offsets - self.read());
        let (_, query, aggregate) = program.pipeline.aggregates().next().expect("the query groups");
        let (mut look, mut scratch) = (Look::default(), Scratch::default());
        let writer = GroupWriter::new(&program, query, program.outlets[0]);
        let mut sink = Sink { writer, look: &mut look, seen_min: SHARE_MIN * self.seen as f64 };
        let share_read = if unread == 0 { 1.0 } else { self.read() as f64 / self.offsets as f64 };
        let size = PageSize { groups: 100_000, bytes: program.plan.runtime.memory.page(), is_one_route: false };

        let (mut from, last) = (self.state.panes.first_start(Millis::MAX), self.state.panes.last_end());
        while from < last {
            let end = windows.first_end(from);
            let span = windows.start(end)..end;
            let request = Request { pass: Pass::Open, window: span.clone(), needs_samples: unread > 0, settled: NEVER };
            let scan = self.state.panes.scan(request, &program.pipeline)?;
            let reading = match unread {
                0 => Reading::plain(span.clone(), scan),
                _ => Reading::by_design(span.clone(), scan, self.design(), self.replicates.len()),
            };
            let verdict = Verdict { span, shard: 0, unread, is_final: false, revision: 0 };
            sink.writer.begin(&verdict, Remarks { share_read: Some(share_read), ..Remarks::default() });
            let mut next = Some(0);
            while let Some(hash) = next {
                let page = reading.page(&self.state, hash, size, &mut scratch)?;
                reading.window(&page).write((query, aggregate), ([].into(), false), &mut scratch, &mut sink);
                next = page.next();
            }
            from = self.state.panes.empty_until(end);
        }
        self.state.panes.end(Pass::Open);
        Ok(Look { share_read, skipped: scratch.take_skips(), ..look })
    }
}

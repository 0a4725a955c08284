//! A row of `[aggregate]` from its figures, as the released library takes them.

use super::{GroupRow, GroupWriter, Message, Remarks, Verdict};
use crate::expr::{Datum, Frame, Origin, Scratch};
use crate::job::pipeline::{Pipeline, Query};
use crate::job::plan::Job;
use crate::job::program::Outlet;
use crate::state::{Figure, key};

/// One group of one window.
#[derive(Debug)]
pub struct Row<'a> {
    pub key: &'a [u8],
    pub seen: u64,
    /// One for each of the job's values.
    pub figures: &'a [Figure],
    /// Its place in a top, from 1.
    pub rank: Option<usize>,
    pub retracted: bool,
}

/// Writes the rows of one window.
pub struct RowWriter<'a> {
    query: Query,
    writer: GroupWriter<'a>,
}

impl<'a> RowWriter<'a> {
    pub fn new(job: &'a Job, verdict: &'a Verdict) -> Self {
        let query = Pipeline::new(&job.plan).queries.pop().expect("a job that repartitions has no rows");
        let mut writer = GroupWriter::new(job, &query, Outlet::of(job));
        writer.begin(verdict, Remarks::default());
        Self { writer, query }
    }

    pub fn row(&mut self, &Row { key, seen, figures, rank, retracted }: &Row<'_>) -> Message {
        let (fields, origin, scratch) = (Vec::from_iter(key::fields(key)), Origin::default(), Scratch::default());
        let keys = std::iter::repeat_n(Datum::Null, self.query.columns.len() - figures.len());
        let columns: Vec<_> = keys.chain(figures.iter().map(|it| it.value.map_or(Datum::Null, Datum::from))).collect();
        let frame = Frame::of_row(&columns, &origin, &scratch);
        let intervals = figures.iter().map(|it| it.interval.map(|ends| ends.map(|end| end as f64)));
        let intervals = Vec::from_iter(std::iter::repeat_n(None, columns.len() - figures.len()).chain(intervals));
        let values = self.query.values(&fields, &frame);
        let mut row = GroupRow { key, fields: &fields, seen, values, intervals: &intervals, rank, retracted };
        self.writer.row(&self.query, &mut row, &frame)
    }
}

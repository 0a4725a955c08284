//! The row of one group in one window, and its Kafka key.

use std::io::Write;

use serde::Serialize;

use super::{Destination, Message, Verdict, avro, route, signed};
use crate::expr::{Datum, Frame, Misfit};
use crate::job::pipeline::{Column, Content, Query, Role, Shape};
use crate::job::plan::{Encoding, Job};
use crate::job::program::Outlet;
use crate::model::time::Rfc3339;
use crate::record::canonical::{self, write_json};
use crate::record::{Value, json};
use crate::state::key;

/// The most that a value takes as JSON, beside six bytes for each of its own. With it goes an interval.
const VALUE_BYTES_MAX: usize = 128;

#[derive(Debug)]
pub struct GroupRow<'r, 'a> {
    pub key: &'r [u8],
    /// The JSON of the fields of its key.
    pub fields: &'r [&'a [u8]],
    pub seen: u64,
    /// One for each of the query's columns.
    pub values: &'r mut [Datum<'a>],
    /// By the index that a column has for it. It is empty in an exact window.
    pub intervals: &'r [Option<[u64; 2]>],
    /// Its place in `aggregate.top`, from 1.
    pub rank: Option<usize>,
    pub retracted: bool,
}

impl<'a> GroupRow<'_, 'a> {
    pub fn is_overflow(&self) -> bool {
        self.key == key::OVERFLOW
    }

    pub fn interval(&self, column: &Column) -> Option<[u64; 2]> {
        *self.intervals.get(column.interval?)?
    }

    pub fn of_role<'q>(&self, query: &'q Query, role: Role) -> impl Iterator<Item = (&'q Column, &Datum<'a>)> + Clone {
        query.columns.iter().zip(&*self.values).filter(move |(column, _)| column.role == role)
    }

    /// The columns that have an interval, with it.
    pub fn intervals<'q>(&self, query: &'q Query) -> impl Iterator<Item = (&'q String, [u64; 2])> + Clone {
        query.columns.iter().filter_map(|column| Some((&column.name, self.interval(column)?)))
    }
}

/// Writes one query's rows, a window at a time. All that a window's rows share is rendered once.
pub struct GroupWriter<'a> {
    job: &'a Job,
    outlet: Outlet,
    verdict: Verdict,
    is_open: bool,
    /// What comes before the window in `head`.
    start: usize,
    head: Vec<u8>,
    tail: Vec<u8>,
    /// A row is built here, and copied to memory of its own exact size. A window may have a million.
    buffer: Vec<u8>,
}

impl<'w> GroupWriter<'w> {
    /// It must be told [`Self::begin`] before any row.
    pub fn new(job: &'w Job, query: &Query, outlet: Outlet) -> Self {
        let head = query.name.as_ref().map_or("{".into(), |name| route::key_start(name) + ",").into_bytes();
        let verdict = Verdict { span: 0..0, shard: 0, unread: 0, is_final: false, revision: 0 };
        Self { job, outlet, verdict, is_open: false, start: head.len(), head, tail: Vec::new(), buffer: Vec::new() }
    }

    /// The next rows are of this window.
    pub fn begin(&mut self, verdict: &Verdict, is_open: bool) {
        #[derive(Serialize)]
        struct Tail {
            unread: u64,
            exact: bool,
            r#final: bool,
            #[serde(skip_serializing_if = "std::ops::Not::not")]
            open: bool,
            revision: u64,
        }
        let (&Verdict { ref span, unread, is_final, revision, .. }, last) = (verdict, &self.verdict);
        if self.tail.is_empty()
            || (unread, is_final, revision, is_open) != (last.unread, last.is_final, last.revision, self.is_open)
        {
            self.tail =
                signed(self.job, Tail { unread, exact: unread == 0, r#final: is_final, open: is_open, revision });
            self.tail[0] = b',';
        }
        self.head.truncate(self.start);
        _ = write!(self.head, r#""window_start":"{}","window_end":"{}""#, Rfc3339(span.start), Rfc3339(span.end));
        (self.verdict, self.is_open) = (verdict.clone(), is_open);
    }

    /// `frame` is the one that the row's values were computed in.
    pub fn row<'a>(&mut self, query: &'a Query, row: &mut GroupRow<'_, 'a>, frame: &Frame<'_, 'a>) -> Message {
        if query.shape == Shape::Bare {
            let mut value = Vec::new();
            Object::open(&mut value).columns(query.columns.iter().zip(&*row.values)).close();
            return Message { to: Destination::Rows, key: sort_key(query, frame), value };
        } else if query.name.is_some() {
            self.fit(query, row, frame);
        }
        let key = self.key(query, row);
        match (self.job.plan.output.encoding, query.shape) {
            (Encoding::Json, Shape::Flat) => self.flat(query, row),
            (Encoding::Json, _) => self.nested(query, row),
            (Encoding::Avro, _) => {
                let about = avro::About {
                    job: self.job,
                    schema_id: self.outlet.schema_id,
                    verdict: &self.verdict,
                    is_open: self.is_open,
                };
                avro::group_row(&about, query, row, frame, &mut self.buffer)
            }
        }
        Message { to: Destination::Rows, key, value: self.buffer.to_vec() }
    }

    /// A row that the broker refused would fail every transaction from then on. So its largest values are skipped until it fits.
    fn fit<'a>(&self, query: &Query, row: &mut GroupRow<'_, 'a>, frame: &Frame<'_, 'a>) {
        let fixed = 2 * self.head.len() + self.tail.len() + row.key.len() + VALUE_BYTES_MAX;
        let bytes = |values: &[Datum<'_>], size: fn(&Datum<'_>) -> usize| {
            let each = |(column, value): (&Column, _)| {
                (size(value) + 3 * column.name.len() + VALUE_BYTES_MAX) * if column.role == Role::Key { 2 } else { 1 }
            };
            fixed + query.columns.iter().zip(values).map(each).sum::<usize>()
        };
        let is_over = |values: &[Datum<'_>]| {
            let most = self.outlet.row_bytes();
            bytes(values, |it| 6 * it.bytes().len()) > most && bytes(values, |it| it.to_json().len()) > most
        };
        while is_over(row.values)
            && let Some(at) = (0..row.values.len()).max_by_key(|&at| row.values[at].bytes().len())
            && !row.values[at].bytes().is_empty()
        {
            row.values[at] = frame.skip(Misfit::TooLarge, &query.columns[at].name, &[row.values[at]]);
        }
    }

    /// Leaves in the buffer what a nested row begins with.
    fn key(&mut self, query: &Query, row: &GroupRow<'_, '_>) -> Vec<u8> {
        self.buffer.clone_from(&self.head);
        let mut object = Object::resume(&mut self.buffer);
        if row.is_overflow() {
            object.member("key", &()).member("shard", &self.verdict.shard);
        } else {
            Object::open(object.name("key")).columns(row.of_role(query, Role::Key)).close();
        }
        if query.aggregate.as_ref().is_some_and(|aggregate| aggregate.hides_key) {
            return [&self.buffer[..], br#","group":["#, &row.fields.join(&b','), b"]}"].concat();
        }
        [&self.buffer[..], b"}"].concat()
    }

    fn nested(&mut self, query: &Query, row: &GroupRow<'_, '_>) {
        let mut object = Object::resume(&mut self.buffer);
        if row.is_overflow() {
            object.member("shards", &self.job.shards).member("overflow", &true);
        }
        Object::open(object.name("values")).columns(row.of_role(query, Role::Value)).close();
        if !row.intervals.is_empty() && row.intervals(query).next().is_some() {
            let mut intervals = Object::open(object.name("intervals"));
            row.intervals(query).for_each(|(name, interval)| _ = intervals.member(name, &interval));
            intervals.close();
        }
        self.finish(row);
    }

    fn flat(&mut self, query: &Query, row: &GroupRow<'_, '_>) {
        self.buffer.clone_from(&self.head);
        let mut object = Object::resume(&mut self.buffer);
        object.columns(query.columns.iter().zip(&*row.values).filter(|(column, _)| !column.is_window_field()));
        for (name, [low, high]) in row.intervals(query) {
            object.member(&format!("{name}_low"), &low).member(&format!("{name}_high"), &high);
        }
        if row.is_overflow() {
            object.member("shard", &self.verdict.shard).member("shards", &self.job.shards).member("overflow", &true);
        }
        self.finish(row);
    }

    fn finish(&mut self, row: &GroupRow<'_, '_>) {
        let mut object = Object::resume(&mut self.buffer);
        row.rank.iter().for_each(|rank| _ = object.member("rank", rank));
        if row.retracted {
            object.member("retracted", &true);
        }
        object.member("seen", &row.seen);
        self.buffer.extend_from_slice(&self.tail);
    }
}

/// What `dslash query` sorts a row by, as a JSON list.
pub(super) fn sort_key<'a>(query: &'a Query, frame: &Frame<'_, 'a>) -> Vec<u8> {
    let values: Vec<_> = query.order.by.iter().map(|(expr, _)| expr.value(frame).to_json()).collect();
    [b"[", &values.join(&b',')[..], b"]"].concat()
}

/// A JSON object that is being written.
pub(super) struct Object<'o> {
    out: &'o mut Vec<u8>,
    is_empty: bool,
}

impl<'o> Object<'o> {
    pub fn open(out: &'o mut Vec<u8>) -> Self {
        out.push(b'{');
        Self { out, is_empty: true }
    }

    /// Goes on with one that has members.
    fn resume(out: &'o mut Vec<u8>) -> Self {
        Self { out, is_empty: false }
    }

    /// Begins a member, and returns where its value goes.
    #[inline]
    fn name(&mut self, name: &str) -> &mut Vec<u8> {
        if !std::mem::take(&mut self.is_empty) {
            self.out.push(b',');
        }
        canonical::write_text(name.as_bytes(), self.out);
        self.out.push(b':');
        self.out
    }

    #[inline]
    fn member(&mut self, name: &str, value: &impl Serialize) -> &mut Self {
        write_json(value, self.name(name));
        self
    }

    pub fn columns<'c, 'a: 'c>(&mut self, columns: impl Iterator<Item = (&'c Column, &'c Datum<'a>)>) -> &mut Self {
        // Where a record and a table's row have a member of one name, the first is written.
        let mut earlier = Vec::new();
        for (column, &value) in columns {
            match (&column.content, value) {
                (Content::KeyField(_), Datum::Json(json)) => self.name(&column.name).extend_from_slice(json),
                (Content::Members(_, except), Datum::Json(object @ [b'{', ..])) => {
                    self.members(object, except, &earlier);
                    earlier.push(object);
                }
                (Content::Members(..), _) => {}
                _ => value.write_json(self.name(&column.name)),
            }
        }
        self
    }

    fn members(&mut self, object: &[u8], except: &[String], earlier: &[&[u8]]) {
        let taken =
            Vec::from_iter(earlier.iter().flat_map(|it| json::children(it)).filter_map(|(name, _)| name?.text()));
        json::each_child(object, |name, value| {
            let name = name.and_then(Value::text).unwrap_or_default();
            match (String::from_utf8_lossy(&name), value) {
                _ if taken.contains(&name) => {}
                (name, _) if except.iter().any(|excepted| *excepted == name) => {}
                (name, Value::Nested(json)) => json::compact(json, self.name(&name)),
                (name, Value::Decimal(digits)) => self.name(&name).extend_from_slice(digits),
                (name, _) => canonical::write(value, self.name(&name)),
            }
        });
    }

    pub fn close(&mut self) {
        self.out.push(b'}');
    }
}

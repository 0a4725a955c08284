//! The row of one group in one window, and its Kafka key.

use std::io::Write;

use serde::Serialize;

use super::{Destination, Message, Remarks, Verdict, avro, route, signed};
use crate::expr::{Datum, Decimal, Frame, Misfit};
use crate::job::pipeline::{Column, Content, Query, Role, Says, Shape};
use crate::job::plan::{Encoding, Job};
use crate::job::program::Outlet;
use crate::model::time::Rfc3339;
use crate::record::canonical::{self, write_json};
use crate::record::{Number, Value, json};
use crate::state::{Side, key};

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
    /// The same, or none if the group has no samples.
    pub intervals: &'r [Option<[f64; 2]>],
    /// Its place in `aggregate.top`, from 1.
    pub rank: Option<usize>,
    pub retracted: bool,
}

impl<'a> GroupRow<'_, 'a> {
    pub fn is_overflow(&self) -> bool {
        self.key == key::OVERFLOW
    }

    /// That of the column at this place. Its ends are whole numbers if its value is one.
    pub fn interval(&self, place: usize) -> Option<[Number; 2]> {
        let ([low, high], value) = ((*self.intervals.get(place)?)?, self.values[place]);
        let estimate = value.float().ok()?;
        let [low, high] = [low.min(estimate), high.max(estimate)];
        Some(match value {
            Datum::Integer(_) | Datum::Decimal(Decimal { scale: 0, .. }) => {
                [low.floor(), high.ceil()].map(|end| Number::Integer(end as i128))
            }
            _ => [low, high].map(Number::Float),
        })
    }

    pub fn of_role<'q>(&self, query: &'q Query, role: Role) -> impl Iterator<Item = (&'q Column, &Datum<'a>)> + Clone {
        query.columns.iter().zip(&*self.values).filter(move |(column, _)| column.role == role)
    }

    /// The columns that have an interval, with it.
    pub fn intervals<'q>(&self, query: &'q Query) -> impl Iterator<Item = (&'q String, [Number; 2])> + Clone {
        let columns = query.columns.iter().enumerate().take(self.intervals.len());
        columns.filter_map(|(place, column)| Some((&column.name, self.interval(place)?)))
    }

    /// Which bound the column at this place is, in a window with this verdict.
    pub fn bound(&self, query: &Query, verdict: &Verdict, place: usize) -> Option<Side> {
        query.columns[place].side().filter(|_| verdict.unread > 0 && !self.values[place].is_null())
    }

    /// The columns that are bounds.
    pub fn bounds<'q>(&self, query: &'q Query, verdict: &Verdict) -> impl Iterator<Item = (&'q String, Side)> + Clone {
        let columns = query.columns.iter().enumerate().take(if verdict.unread > 0 { usize::MAX } else { 0 });
        columns.filter_map(move |(place, column)| Some((&column.name, self.bound(query, verdict, place)?)))
    }
}

/// Writes one query's rows, a window at a time. All that a window's rows share is rendered once.
pub struct GroupWriter<'a> {
    job: &'a Job,
    outlet: Outlet,
    says: Says,
    verdict: Verdict,
    remarks: Remarks,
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
        let (remarks, tail, buffer) = Default::default();
        Self { job, outlet, says: query.says, verdict, remarks, start: head.len(), head, tail, buffer }
    }

    /// The next rows are of this window.
    pub fn begin(&mut self, verdict: &Verdict, remarks: Remarks) {
        #[derive(Serialize)]
        struct Tail {
            unread: u64,
            #[serde(skip_serializing_if = "Option::is_none")]
            unscanned: Option<u64>,
            exact: bool,
            r#final: bool,
            #[serde(skip_serializing_if = "std::ops::Not::not")]
            open: bool,
            revision: u64,
        }
        let (&Verdict { ref span, unread, is_final, revision, .. }, last) = (verdict, &self.verdict);
        if self.tail.is_empty()
            || (unread, is_final, revision, remarks) != (last.unread, last.is_final, last.revision, self.remarks)
        {
            let (open, unscanned) = (remarks.is_open, self.says.unscanned.then_some(remarks.unscanned));
            self.tail =
                signed(self.job, Tail { unread, unscanned, exact: unread == 0, r#final: is_final, open, revision });
            self.tail[0] = b',';
        }
        self.head.truncate(self.start);
        _ = write!(self.head, r#""window_start":"{}","window_end":"{}""#, Rfc3339(span.start), Rfc3339(span.end));
        (self.verdict, self.remarks) = (verdict.clone(), remarks);
    }

    /// `frame` is the one that the row's values were computed in.
    pub fn row<'a>(&mut self, query: &'a Query, row: &mut GroupRow<'_, 'a>, frame: &Frame<'_, 'a>) -> Message {
        if query.shape == Shape::Bare {
            let mut value = Vec::new();
            let mut object = Object::open(&mut value);
            object.columns(query.columns.iter().zip(&*row.values));
            if let Some(share) = self.remarks.share_read {
                object.map("_intervals", row.intervals(query)).map_if_any("_bounds", row.bounds(query, &self.verdict));
                object.member("_read", &share);
            }
            object.close();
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
                    remarks: self.remarks,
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
        object.map_if_any("intervals", row.intervals(query)).map_if_any("bounds", row.bounds(query, &self.verdict));
        self.finish(row);
    }

    fn flat(&mut self, query: &Query, row: &GroupRow<'_, '_>) {
        self.buffer.clone_from(&self.head);
        let mut object = Object::resume(&mut self.buffer);
        object.columns(query.columns.iter().zip(&*row.values).filter(|(column, _)| !column.is_window_field()));
        for (name, [low, high]) in row.intervals(query) {
            object.member(&format!("{name}_low"), &low).member(&format!("{name}_high"), &high);
        }
        row.bounds(query, &self.verdict).for_each(|(name, side)| _ = object.member(&format!("{name}_bound"), &side));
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

    fn map<'n>(&mut self, name: &str, members: impl Iterator<Item = (&'n String, impl Serialize)>) -> &mut Self {
        let mut map = Object::open(self.name(name));
        members.for_each(|(name, value)| _ = map.member(name, &value));
        map.close();
        self
    }

    #[inline]
    fn map_if_any<'n>(&mut self, name: &str, members: impl Iterator<Item = (&'n String, impl Serialize)>) -> &mut Self {
        let mut members = members.peekable();
        if members.peek().is_some() { self.map(name, members) } else { self }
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

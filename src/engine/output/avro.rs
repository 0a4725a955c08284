//! Rows and ledger rows as Avro, field by field in the order of their schemas.
//!
//! A nested row's keys and values are maps, so one schema serves every job, and a job that changes needs no new one.

use super::ledger::{Keeping, LedgerRow};
use super::{GroupRow, Remarks, Verdict};
use crate::expr::function::Target;
use crate::expr::{DAY, Datum, Decimal, Frame, Misfit, Type};
use crate::job::pipeline::{Column, Query, Role, Shape};
use crate::job::plan::Job;
use crate::model::ledger::{Fate, Tally};
use crate::record::Number;
use crate::record::catalog::{self, SchemaId};
use crate::record::wire::{put_bytes, put_long};

/// The symbols of the schema's enum.
const FATES: [Fate; 5] = [Fate::Read, Fate::Shed, Fate::Lost, Fate::Backfilled, Fate::Expired];

/// The branches of a key's part and of a value. Any other union has null, and one type more.
const NULL: i64 = 0;
const LONG: i64 = 1;
const DOUBLE: i64 = 2;
const STRING: i64 = 3;
const BOOLEAN: i64 = 4;

struct Encoder<'a>(&'a mut Vec<u8>);

impl<'a> Encoder<'a> {
    fn begin(id: Option<SchemaId>, out: &'a mut Vec<u8>) -> Self {
        out.clear();
        out.extend(id.into_iter().flat_map(catalog::header));
        Self(out)
    }

    fn long(&mut self, long: i64) -> &mut Self {
        put_long(long, self.0);
        self
    }

    fn boolean(&mut self, truth: bool) -> &mut Self {
        self.0.push(truth.into());
        self
    }

    fn string(&mut self, text: impl AsRef<[u8]>) -> &mut Self {
        put_bytes(text.as_ref(), self.0);
        self
    }

    fn some(&mut self) -> &mut Self {
        self.long(1)
    }

    fn nulls(&mut self, count: usize) -> &mut Self {
        (0..count).fold(self, |encoder, _| encoder.long(NULL))
    }

    /// Each is a nullable field.
    fn longs<const N: usize>(&mut self, longs: [Option<i64>; N]) -> &mut Self {
        longs.into_iter().fold(self, |encoder, long| match long {
            Some(long) => encoder.some().long(long),
            None => encoder.long(NULL),
        })
    }

    fn map<'n, T>(
        &mut self,
        entries: impl Iterator<Item = (&'n String, T)> + Clone,
        value: impl Fn(&mut Self, T) -> &mut Self,
    ) -> &mut Self {
        if let count @ 1.. = entries.clone().count() {
            entries.fold(self.long(count as i64), |encoder, (name, it)| value(encoder.string(name), it));
        }
        self.long(0)
    }

    /// An array of two.
    fn pair<T>(&mut self, [first, second]: [T; 2], item: fn(&mut Self, T) -> &mut Self) -> &mut Self {
        item(item(self.long(2), first), second).long(0)
    }

    fn long_or_double(&mut self, number: Number) -> &mut Self {
        match longs([number; 2]) {
            Some([long, _]) => self.long(0).long(long),
            None => self.long(1).double(number.as_f64()),
        }
    }

    fn number(&mut self, number: Option<Number>) -> &mut Self {
        match number {
            None => self.long(NULL),
            Some(Number::Integer(wide)) => match wide.try_into() {
                Ok(long) => self.long(LONG).long(long),
                // As a double, two keys could become one.
                Err(_) => self.long(STRING).string(wide.to_string()),
            },
            Some(Number::Float(float)) => self.long(DOUBLE).double(float),
        }
    }

    /// One part of a key, from its JSON.
    fn part(&mut self, json: &[u8]) -> &mut Self {
        match json {
            b"null" => self.long(NULL),
            b"true" | b"false" => self.long(BOOLEAN).boolean(json == b"true"),
            [b'"', text @ .., b'"'] => self.long(STRING).string(crate::record::json::unescape(text)),
            _ => match Number::parse(json).filter(Number::is_finite) {
                // An integer too wide for a `Number` has no point and no exponent.
                Some(Number::Float(_)) if !json.iter().any(|byte| b".e".contains(byte)) => {
                    self.long(STRING).string(json)
                }
                Some(number) => self.number(Some(number)),
                None => self.long(STRING).string(json),
            },
        }
    }

    /// A value of any type. A decimal with a fraction is a string, so that it stays exact.
    fn any(&mut self, value: Datum<'_>) -> &mut Self {
        match value {
            Datum::Null => self.long(NULL),
            Datum::Integer(integer) => self.long(LONG).long(integer),
            Datum::Float(float) => self.number(Some(Number::Float(float))),
            Datum::Decimal(Decimal { units, scale: 0 }) => self.number(Some(Number::Integer(units))),
            Datum::Decimal(decimal) => self.long(STRING).string(decimal.to_string()),
            _ => self.part(&value.to_json()),
        }
    }

    /// A field of a query's own schema. A value that does not fit the column's type is skipped.
    fn column<'v>(&mut self, column: &Column, value: Datum<'v>, frame: &Frame<'_, 'v>) -> &mut Self {
        let target = match Target::of(column.type_of) {
            None => return self.any(value),
            Some(Target::Integer(..)) => Target::Integer(i64::MIN.into(), i64::MAX.into()),
            Some(Target::Json | Target::Interval) => Target::Text,
            Some(target) => target,
        };
        let skip = |misfit: Misfit| frame.skip(misfit, &column.name, &[value]);
        match (target.cast(value, frame.scratch).unwrap_or_else(skip), column.type_of) {
            (Datum::Null, _) => self.long(NULL),
            (Datum::Bool(truth), _) => self.some().boolean(truth),
            (Datum::Integer(long) | Datum::Time(long), _) => self.some().long(long),
            (Datum::Date(date), _) => self.some().long(date / DAY),
            (Datum::Float(float), _) => self.some().double(float),
            (Datum::Decimal(decimal), Type::Decimal(_)) => self.some().string({ decimal.units }.to_be_bytes()),
            (text, _) => self.some().string(text.to_string()),
        }
    }

    fn double(&mut self, float: f64) -> &mut Self {
        self.0.extend(float.to_le_bytes());
        self
    }

    /// A job in SQL has `query` after its name and epoch.
    fn sign(&mut self, job: &Job, query: Option<&str>) {
        self.string(&job.plan.name).string(&job.epoch);
        match query {
            Some(query) => self.some().string(query),
            None => self.nulls(job.fingerprint.is_sql().into()),
        };
    }
}

/// What the rows of one window have in common.
pub struct About<'a> {
    pub job: &'a Job,
    pub schema_id: Option<SchemaId>,
    pub verdict: &'a Verdict,
    pub remarks: Remarks,
}

/// Replaces `out` with a row.
pub fn group_row<'a>(
    about: &About<'_>,
    query: &Query,
    row: &GroupRow<'_, 'a>,
    frame: &Frame<'_, 'a>,
    out: &mut Vec<u8>,
) {
    let (&About { job, schema_id, verdict, remarks }, overflow) = (about, row.is_overflow());
    let mut encoder = Encoder::begin(schema_id, out);
    encoder.long(verdict.span.start).long(verdict.span.end);
    if query.shape == Shape::Flat {
        let columns = || query.columns.iter().zip(&*row.values).filter(|(column, _)| !column.is_window_field());
        columns().for_each(|(column, &value)| _ = encoder.column(column, value, frame));
        for (place, column) in query.columns.iter().enumerate() {
            if column.has_interval() {
                [0, 1].into_iter().for_each(|end| _ = encoder.number(row.interval(place).map(|it| narrow(it[end]))));
            } else if column.side().is_some() {
                match row.bound(query, verdict, place) {
                    Some(side) => encoder.some().string(side.name()),
                    None => encoder.long(NULL),
                };
            }
        }
    } else {
        let named = |role| row.of_role(query, role).map(|(column, &value)| (&column.name, value));
        if overflow {
            encoder.long(NULL);
        } else {
            encoder.some().map(named(Role::Key), Encoder::any);
        }
        encoder.map(named(Role::Value), Encoder::any);
        match query.name {
            Some(_) => encoder.map(row.intervals(query), |it, ends| it.pair(ends, Encoder::long_or_double)),
            None => encoder
                .map(row.intervals(query).filter_map(|(name, ends)| Some((name, longs(ends)?))), |it, ends| {
                    it.pair(ends, Encoder::long)
                }),
        };
    }
    encoder.long(row.seen as i64).long(verdict.unread as i64).boolean(verdict.unread == 0).boolean(verdict.is_final);
    encoder.long(verdict.revision as i64);
    if query.shape == Shape::Flat && query.name.is_some() {
        encoder.boolean(row.retracted);
    } else {
        encoder.longs([row.rank.map(|rank| rank as i64)]).boolean(row.retracted).boolean(overflow);
        encoder.longs([verdict.shard, job.shards].map(|it| overflow.then_some(it.into())));
    }
    encoder.sign(job, query.name.as_deref());
    if query.says.open {
        encoder.boolean(remarks.is_open);
    }
    if query.says.unscanned {
        encoder.long(remarks.unscanned as i64);
    }
    if query.says.doubts {
        encoder.map(row.bounds(query, verdict), |it, side| it.string(side.name()));
    }
    if query.says.doubts && query.name.is_none() {
        let reals = row.intervals(query).filter(|&(_, ends)| longs(ends).is_none());
        encoder.map(reals, |it, ends| it.pair(ends.map(Number::as_f64), Encoder::double));
    }
}

/// An integer that is too wide for a long becomes a double.
fn narrow(number: Number) -> Number {
    if longs([number; 2]).is_some() { number } else { Number::Float(number.as_f64()) }
}

fn longs(ends: [Number; 2]) -> Option<[i64; 2]> {
    let [Number::Integer(low), Number::Integer(high)] = ends else { return None };
    Some([low.try_into().ok()?, high.try_into().ok()?])
}

/// Replaces `out` with the row of one record.
pub fn record_row<'a>(
    id: Option<SchemaId>,
    query: &Query,
    values: &[Datum<'a>],
    frame: &Frame<'_, 'a>,
    out: &mut Vec<u8>,
) {
    let mut encoder = Encoder::begin(id, out);
    query.columns.iter().zip(values).for_each(|(column, &value)| _ = encoder.column(column, value, frame));
}

pub fn ledger_row(job: &Job, row: &LedgerRow<'_>, keeping: Option<Keeping>) -> Vec<u8> {
    let mut out = Vec::new();
    let mut encoder = Encoder::begin(job.schema_ids.ledger, &mut out);
    match *row {
        LedgerRow::Range { topic, partition, from, to, fate, tally, latency_ms } => {
            let Tally { counted, filtered, late, rejected, empty } = tally;
            let fate = FATES.iter().position(|known| *known == fate).map(|index| index as i64);
            encoder.long(0).some().string(topic).longs([Some(partition.into()), Some(from), Some(to), fate]);
            encoder.longs([counted, filtered, late, rejected, empty].map(|count| Some(count as i64)));
            encoder.longs([latency_ms]).nulls(6);
        }
        LedgerRow::Window { window_start, window_end, unread, r#final, shard, shards, .. } => {
            encoder.long(1).nulls(11).longs([window_start.0, window_end.0, unread as i64].map(Some));
            encoder.some().boolean(r#final).longs([shard, shards].map(|it| Some(it.into())));
        }
    }
    encoder.sign(job, if let LedgerRow::Window { query, .. } = *row { query } else { None });
    if let Some(Keeping { scanned, kept, unscanned }) = keeping {
        match scanned {
            Some(scanned) => encoder.some().boolean(scanned),
            None => encoder.long(NULL),
        };
        encoder.longs([kept, unscanned].map(|count| count.map(|count| count as i64)));
    }
    out
}

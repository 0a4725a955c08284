//! Rows and ledger rows as Avro, field by field in the order of their schemas.
//!
//! Keys and values are maps, so one schema serves every job, and a job that changes needs no new one.

use super::ledger::LedgerRow;
use super::{Row, Verdict};
use crate::job::plan::Job;
use crate::model::ledger::{Fate, Tally};
use crate::record::Number;
use crate::record::catalog::{self, SchemaId};
use crate::record::wire::{put_bytes, put_long};
use crate::state::key;

pub const ROW_SCHEMA: &str = include_str!("../../../schemas/row.avsc");
pub const LEDGER_SCHEMA: &str = include_str!("../../../schemas/ledger.avsc");

/// The symbols of the schema's enum.
const FATES: [Fate; 5] = [Fate::Read, Fate::Shed, Fate::Lost, Fate::Backfilled, Fate::Expired];

/// The branches of a key's part and of a value. Any other union has null, and one type more.
const NULL: i64 = 0;
const LONG: i64 = 1;
const DOUBLE: i64 = 2;
const STRING: i64 = 3;
const BOOLEAN: i64 = 4;

struct Datum<'a>(&'a mut Vec<u8>);

impl<'a> Datum<'a> {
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
        (0..count).fold(self, |datum, _| datum.long(NULL))
    }

    /// Each is a nullable field.
    fn longs<const N: usize>(&mut self, longs: [Option<i64>; N]) -> &mut Self {
        longs.into_iter().fold(self, |datum, long| match long {
            Some(long) => datum.some().long(long),
            None => datum.long(NULL),
        })
    }

    fn map<'n, T>(
        &mut self,
        entries: impl Iterator<Item = (&'n String, T)> + Clone,
        value: impl Fn(&mut Self, T) -> &mut Self,
    ) -> &mut Self {
        if let count @ 1.. = entries.clone().count() {
            entries.fold(self.long(count as i64), |datum, (name, it)| value(datum.string(name), it));
        }
        self.long(0)
    }

    fn number(&mut self, number: Option<Number>) -> &mut Self {
        match number {
            None => self.long(NULL),
            Some(Number::Integer(wide)) => match wide.try_into() {
                Ok(long) => self.long(LONG).long(long),
                // As a double, two keys could become one.
                Err(_) => self.long(STRING).string(wide.to_string()),
            },
            Some(Number::Float(float)) => {
                self.long(DOUBLE).0.extend(float.to_le_bytes());
                self
            }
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

    fn sign(&mut self, job: &Job) {
        self.string(&job.plan.name).string(&job.epoch);
    }
}

/// Replaces `out` with a row.
pub fn row(job: &Job, verdict: &Verdict, row: &Row<'_>, out: &mut Vec<u8>) {
    let (aggregation, overflow) = (job.plan.aggregation(), row.key == key::OVERFLOW);
    let mut datum = Datum::begin(job.schema_ids.rows, out);
    datum.long(verdict.span.start).long(verdict.span.end);
    if overflow {
        datum.long(NULL);
    } else {
        datum.some().map(aggregation.group_by.iter().map(|part| &part.name).zip(key::parts(row.key)), Datum::part);
    }
    let figures = aggregation.values.columns.iter().map(|column| &column.name).zip(row.figures);
    datum.map(figures.clone(), |datum, figure| datum.number(figure.value));
    let intervals = figures.filter_map(|(name, figure)| Some((name, figure.interval?)));
    datum.map(intervals, |datum, [low, high]| datum.long(2).long(low as i64).long(high as i64).long(0));
    datum.long(row.seen as i64).long(verdict.unread as i64).boolean(verdict.unread == 0).boolean(verdict.is_final);
    datum
        .long(verdict.revision as i64)
        .longs([row.rank.map(|rank| rank as i64)])
        .boolean(row.retracted)
        .boolean(overflow);
    datum.longs([verdict.shard, job.shards].map(|it| overflow.then_some(it.into()))).sign(job);
}

pub fn ledger_row(job: &Job, row: &LedgerRow<'_>) -> Vec<u8> {
    let mut out = Vec::new();
    let mut datum = Datum::begin(job.schema_ids.ledger, &mut out);
    match *row {
        LedgerRow::Range { topic, partition, from, to, fate, tally, latency_ms } => {
            let Tally { counted, filtered, late, rejected, empty } = tally;
            let fate = FATES.iter().position(|known| *known == fate).map(|index| index as i64);
            datum.long(0).some().string(topic).longs([Some(partition.into()), Some(from), Some(to), fate]);
            datum.longs([counted, filtered, late, rejected, empty].map(|count| Some(count as i64)));
            datum.longs([latency_ms]).nulls(6);
        }
        LedgerRow::Window { window_start, window_end, unread, r#final, shard, shards } => {
            datum.long(1).nulls(11).longs([window_start.0, window_end.0, unread as i64].map(Some));
            datum.some().boolean(r#final).longs([shard, shards].map(|it| Some(it.into())));
        }
    }
    datum.sign(job);
    out
}

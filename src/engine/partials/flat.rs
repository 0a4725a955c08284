//! Partials as the stages handle them, with each pane's rows still encoded.
//!
//! With many keys nearly every record becomes a row, and making a [`Row`] of each would cost more than counting it.

use super::datum::Datum;
use super::{Annex, DecodeError, Pane, Partials, Row, VERSION, older};
use crate::model::time::{Millis, NEVER};
use crate::record::wire::{Cursor, Flaw, Scan, put_bytes, put_long};

/// It has the number of a windowing or null, all that version 4 has, and an annex. A message that needs neither is written
/// as version 4.
const LATEST_VERSION: u8 = 5;

#[derive(Clone, Debug)]
pub struct FlatPartials {
    /// Which of the windowings of a job in SQL it is for. `None` in any other job.
    pub windowing: Option<i32>,
    pub panes: Vec<FlatPane>,
    /// All else. It has no panes of its own.
    pub rest: Partials,
    pub annex: Annex,
}

/// As [`Pane`].
#[derive(Clone, Debug)]
pub struct FlatPane {
    pub start: Millis,
    pub stratum: Option<i32>,
    pub rows: FlatRows,
}

#[derive(Clone, Debug, Default)]
pub struct FlatRows {
    count: usize,
    /// They are known to be sound.
    bytes: Vec<u8>,
}

#[derive(Clone, Copy, Debug)]
pub struct FlatRow<'a> {
    /// It is UTF-8.
    pub key: &'a [u8],
    pub seen: i64,
    pub cells: &'a [u8],
}

impl FlatPartials {
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.panes.iter().map(|pane| pane.rows.bytes() + 32).sum::<usize>() + 256);
        if self.windowing.is_none() && self.annex == Annex::default() {
            bytes.push(VERSION);
            self.put(&mut bytes);
        } else {
            bytes.push(LATEST_VERSION);
            self.windowing.put(&mut bytes);
            self.put(&mut bytes);
            self.annex.put(&mut bytes);
        }
        bytes
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        match bytes.split_first() {
            Some((&version @ (VERSION | LATEST_VERSION), rest)) => {
                let mut cursor = Cursor { rest };
                let taken = if version == VERSION { Self::take(&mut cursor) } else { Self::take_latest(&mut cursor) };
                taken.map_err(|flaw| {
                    DecodeError::Malformed(flaw.rejection("Avro", bytes.len() - cursor.rest.len()).detail)
                })
            }
            Some((&version @ 1..VERSION, avro)) => Ok(older::decode(version, avro)?.into()),
            Some((&version, _)) => Err(DecodeError::Version(version)),
            None => Err(DecodeError::Empty),
        }
    }

    fn take_latest(cursor: &mut Cursor<'_>) -> Scan<Self> {
        let (windowing, rest) = (Datum::take(cursor)?, Self::take(cursor)?);
        Ok(Self { windowing, annex: Datum::take(cursor)?, ..rest })
    }

    /// The latest event time that it tells of. A watermark says as much of the windows before it as a record would.
    pub fn reach(&self) -> Millis {
        let watermarks = self.rest.progress.iter().map(|progress| progress.watermark().saturating_sub(1));
        watermarks.chain(self.annex.reach).max().unwrap_or(NEVER)
    }

    /// How many offsets were scanned of the unread range at this place.
    pub fn scanned(&self, place: usize) -> i64 {
        self.annex.scanned.get(place).copied().unwrap_or(0)
    }
}

impl FlatRows {
    pub fn bytes(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    pub fn push(&mut self, row: FlatRow<'_>) {
        self.count += 1;
        row.put(&mut self.bytes);
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = FlatRow<'_>> {
        let mut cursor = Cursor { rest: &self.bytes };
        (0..self.count).map(move |_| FlatRow::take(&mut cursor).expect("the rows are sound"))
    }
}

impl Datum for FlatRows {
    fn put(&self, out: &mut Vec<u8>) {
        if self.count > 0 {
            put_long(self.count as i64, out);
            out.extend_from_slice(&self.bytes);
        }
        put_long(0, out);
    }

    fn take(cursor: &mut Cursor<'_>) -> Scan<Self> {
        let mut rows = Self::default();
        while let count @ 1.. = cursor.block()? {
            let block = cursor.rest;
            for _ in 0..count {
                let key = FlatRow::take(cursor)?.key;
                if !key.is_ascii() && str::from_utf8(key).is_err() {
                    return Err(Flaw::Invalid("a string that is not UTF-8"));
                }
            }
            rows.count += count as usize;
            rows.bytes.extend_from_slice(&block[..block.len() - cursor.rest.len()]);
        }
        Ok(rows)
    }
}

impl<'a> FlatRow<'a> {
    #[inline(always)]
    pub(super) fn put(self, out: &mut Vec<u8>) {
        put_bytes(self.key, out);
        put_long(self.seen, out);
        put_bytes(self.cells, out);
    }

    #[inline(always)]
    fn take(cursor: &mut Cursor<'a>) -> Scan<Self> {
        Ok(Self { key: cursor.bytes()?, seen: cursor.long()?, cells: cursor.bytes()? })
    }
}

impl<'a> From<&'a Row> for FlatRow<'a> {
    fn from(row: &'a Row) -> Self {
        Self { key: row.key.as_bytes(), seen: row.seen, cells: &row.cells }
    }
}

impl From<Partials> for FlatPartials {
    fn from(mut rest: Partials) -> Self {
        let flatten = |pane: Pane| {
            let mut rows = FlatRows::default();
            pane.rows.iter().for_each(|row| rows.push(row.into()));
            FlatPane { start: pane.start, stratum: pane.stratum, rows }
        };
        Self { windowing: None, panes: rest.panes.drain(..).map(flatten).collect(), rest, annex: Annex::default() }
    }
}

impl From<FlatPartials> for Partials {
    fn from(FlatPartials { panes, rest, .. }: FlatPartials) -> Self {
        let row = |it: FlatRow<'_>| Row { key: super::packer::text(it.key), seen: it.seen, cells: it.cells.into() };
        let pane =
            |it: &FlatPane| Pane { start: it.start, stratum: it.stratum, rows: it.rows.iter().map(row).collect() };
        Self { panes: panes.iter().map(pane).collect(), ..rest }
    }
}

//! Partials in Avro's binary encoding, written out by hand. With many keys every record becomes a row, and going
//! through the Avro library and serde takes longer for each row than the workers take for the record.

use super::flat::{FlatPane, FlatPartials, FlatRow};
use super::{Annex, Emitted, Pane, Partials, Progress, Row, Run, Sample, Snapshot, Span, Stratum, Unread, UnreadRange};
use crate::engine::debt::Owing;
use crate::job::plan::Fingerprint;
use crate::record::wire::{Cursor, Flaw, Scan, put_bytes, put_long};

pub trait Datum: Sized {
    fn put(&self, out: &mut Vec<u8>);
    fn take(cursor: &mut Cursor<'_>) -> Scan<Self>;
}

/// Implements [`Datum`] for records, from their fields in the order of the schema.
macro_rules! records {
    ($($record:ident { $($field:tt),+ })+) => {$(
        impl Datum for $record {
            fn put(&self, out: &mut Vec<u8>) {
                $(self.$field.put(out);)+
            }

            fn take(cursor: &mut Cursor<'_>) -> Scan<Self> {
                Ok(Self { $($field: Datum::take(cursor)?),+ })
            }
        }
    )+};
}

records! {
    Stratum { span, read, planned_to, planned_read, oldest, newest }
    Span { topic, partition, from, to }
    Pane { start, stratum, rows }
    FlatPane { start, stratum, rows }
    Unread { offsets, after, before, span, owed }
    Progress { topic, partition, from, to, promise, owing }
    Owing { from, offsets, promise }
    Emitted { end, keys }
    Snapshot { of, is_last, samples, lacks }
    Sample { stratum, repaid, panes }
    UnreadRange { unread, unsampled }
    Annex { runs, scanned, reach }
    Run { stratum, from, continues, is_scanned }
}

/// Implements [`Datum`] for a whole message, from the fields before its panes and those after.
macro_rules! message {
    ($($before:ident),+; $($after:ident),+) => {
        impl Datum for FlatPartials {
            fn put(&self, out: &mut Vec<u8>) {
                $(self.rest.$before.put(out);)+
                self.panes.put(out);
                $(self.rest.$after.put(out);)+
            }

            fn take(cursor: &mut Cursor<'_>) -> Scan<Self> {
                $(let $before = Datum::take(cursor)?;)+
                let panes = Datum::take(cursor)?;
                let rest = Partials { $($before,)+ panes: Vec::new(), $($after: Datum::take(cursor)?),+ };
                Ok(Self { windowing: None, panes, rest, annex: Annex::default() })
            }
        }
    };
}

message!(fingerprint, partitions, strata; unread, repaid, progress, shown, echo, snapshot);

impl Datum for Row {
    fn put(&self, out: &mut Vec<u8>) {
        FlatRow::from(self).put(out);
    }

    fn take(cursor: &mut Cursor<'_>) -> Scan<Self> {
        Ok(Self { key: Datum::take(cursor)?, seen: cursor.long()?, cells: cursor.bytes()?.into() })
    }
}

impl Datum for Fingerprint {
    fn put(&self, out: &mut Vec<u8>) {
        self.0.put(out);
    }

    fn take(cursor: &mut Cursor<'_>) -> Scan<Self> {
        Datum::take(cursor).map(Self)
    }
}

impl Datum for i64 {
    fn put(&self, out: &mut Vec<u8>) {
        put_long(*self, out);
    }

    fn take(cursor: &mut Cursor<'_>) -> Scan<Self> {
        cursor.long()
    }
}

impl Datum for i32 {
    fn put(&self, out: &mut Vec<u8>) {
        put_long((*self).into(), out);
    }

    fn take(cursor: &mut Cursor<'_>) -> Scan<Self> {
        cursor.long()?.try_into().or(Err(Flaw::Invalid("an int of more than 32 bits")))
    }
}

impl Datum for bool {
    fn put(&self, out: &mut Vec<u8>) {
        out.push((*self).into());
    }

    fn take(cursor: &mut Cursor<'_>) -> Scan<Self> {
        cursor.boolean()
    }
}

impl Datum for String {
    #[inline]
    fn put(&self, out: &mut Vec<u8>) {
        put_bytes(self.as_bytes(), out);
    }

    #[inline]
    fn take(cursor: &mut Cursor<'_>) -> Scan<Self> {
        str::from_utf8(cursor.bytes()?).map(Self::from).or(Err(Flaw::Invalid("a string that is not UTF-8")))
    }
}

/// A union with null first.
impl<T: Datum> Datum for Option<T> {
    fn put(&self, out: &mut Vec<u8>) {
        put_long(self.is_some().into(), out);
        self.iter().for_each(|value| value.put(out));
    }

    fn take(cursor: &mut Cursor<'_>) -> Scan<Self> {
        match cursor.long()? {
            0 => Ok(None),
            1 => T::take(cursor).map(Some),
            _ => Err(Flaw::Invalid("an index past the end of a union")),
        }
    }
}

impl<T: Datum> Datum for Vec<T> {
    fn put(&self, out: &mut Vec<u8>) {
        if !self.is_empty() {
            put_long(self.len() as i64, out);
            self.iter().for_each(|item| item.put(out));
        }
        put_long(0, out);
    }

    fn take(cursor: &mut Cursor<'_>) -> Scan<Self> {
        let mut items = Vec::new();
        while let count @ 1.. = cursor.block()? {
            // Every item here takes a byte at least.
            items.reserve(count.min(cursor.rest.len() as u64) as usize);
            (0..count).try_for_each(|_| T::take(cursor).map(|item| items.push(item)))?;
        }
        Ok(items)
    }
}

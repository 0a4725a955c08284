//! From the records of a lookup table's topic or file to its rows.

use bytesize::ByteSize;

use crate::expr::stored::put_datum;
use crate::expr::{Datum, Expr, Frame, Origin, Scratch};
use crate::job::pipeline::Lookup;
use crate::model::block::Record;
use crate::model::ledger::{Reason, Rejection};
use crate::model::time::Millis;
use crate::record::catalog::SchemaId;
use crate::record::{Decoder, RecordReader, Syntax, Value};
use crate::state::lookup::{LookupRows, key_hash};

pub struct TableReader {
    pub table: Lookup,
    pub decoder: Decoder,
    reader: RecordReader,
    scratch: Scratch,
    columns: Vec<u8>,
    hashes: Vec<u64>,
}

impl TableReader {
    /// `syntax` is that of a file which brings its own.
    pub fn new(table: &Lookup, syntax: Option<Syntax>) -> Self {
        let decoder = Decoder::new(syntax.unwrap_or_else(|| table.source.syntax.clone()), table.fields.clone());
        let (scratch, columns, hashes) = Default::default();
        Self { table: table.clone(), reader: RecordReader::new(&decoder), decoder, scratch, columns, hashes }
    }

    /// Puts a record of a topic and partition in the place of the row with its key, or deletes that for a tombstone. One that
    /// cannot be read changes nothing.
    pub fn apply(&mut self, origin: (&str, i32), record: &impl Record, rows: &mut LookupRows) -> Result<(), Rejection> {
        let Self { table, decoder, reader, scratch, columns, hashes } = self;
        let body = decoder.body(record);
        // A row may be all in its key.
        if record.value().is_none() || (body.is_empty() && record.key().is_none()) {
            record.key().into_iter().for_each(|key| rows.remove(key));
            return Ok(());
        }
        reader.read(decoder, origin, record, body, |slots| {
            scratch.reset();
            columns.clear();
            let (origin, is_declared) = (Origin::default(), decoder.syntax.format().is_binary());
            rows.has_values.resize(slots.len(), false);
            for (&slot, has_value) in slots.iter().zip(&mut rows.has_values) {
                let datum = if is_declared { Datum::of_declared(slot, scratch) } else { Datum::of(slot, scratch) };
                let datum = datum.ok().filter(|datum| !datum.is_bulky());
                put_datum(datum.ok_or_else(|| Rejection::new(Reason::TooLarge, "a field is out of range"))?, columns);
                *has_value |= slot != Value::Null;
            }
            let frame = Frame::of_record(slots, &origin, 0, scratch);
            hashes.clear();
            for (number, key) in table.keys.iter().enumerate() {
                hashes.extend(Expr::with_values(key, &frame, |parts| key_hash(number, parts)));
            }
            rows.insert(record.key(), hashes, columns);
            Ok(())
        })
    }

    /// The schemas that the last records have needed in vain.
    pub fn take_unknown(&mut self, wall: Millis) -> Vec<SchemaId> {
        self.reader.set_wall(wall);
        self.reader.take_unknown()
    }

    /// Says so if the rows are past the table's limit.
    pub fn check_size(&self, rows: &LookupRows) -> Result<(), String> {
        let (name, limit) = (&self.table.source.name, self.table.source.max_bytes);
        (rows.bytes <= limit).then_some(()).ok_or_else(|| {
            let (limit, count) = (ByteSize(limit as u64), rows.count());
            format!("table `{name}` takes more than {limit} with {count} rows; raise `table.{name}.max_size`, or read fewer of its columns")
        })
    }
}

//! The row that a query with no aggregate makes of one record.

use super::row::{Object, sort_key};
use super::{Destination, Message, avro, route};
use crate::expr::Frame;
use crate::job::pipeline::{Query, Shape};
use crate::job::plan::Encoding;
use crate::job::program::{Outlet, Program};
use crate::model::ledger::{Reason, Rejection};

#[derive(Debug)]
pub struct RecordWriter {
    key_start: String,
    encoding: Encoding,
    outlet: Outlet,
    /// A row is built here, and copied to memory of its own exact size.
    buffer: Vec<u8>,
}

impl RecordWriter {
    pub fn new(program: &Program, query: usize) -> Self {
        let key_start = route::key_start(program.pipeline.queries[query].label());
        Self { key_start, encoding: program.plan.output.encoding, outlet: program.outlets[query], buffer: Vec::new() }
    }

    /// A row that the broker refused would fail every transaction from then on, so its record is a dead letter instead.
    pub fn row<'a>(
        &mut self,
        query: &'a Query,
        partition: (&str, i32),
        item: Option<usize>,
        frame: &Frame<'_, 'a>,
    ) -> Result<Message, Rejection> {
        let too_large =
            || Rejection::new(Reason::TooLarge, format_args!("its row in query `{}` is too large", query.label()));
        let columns = query.values(&[], frame);
        if columns.iter().any(|value| value.is_bulky()) {
            return Err(too_large());
        }
        self.buffer.clear();
        match self.encoding {
            Encoding::Json => Object::open(&mut self.buffer).columns(query.columns.iter().zip(&*columns)).close(),
            Encoding::Avro => avro::record_row(self.outlet.schema_id, query, columns, frame, &mut self.buffer),
        }
        if query.shape == Shape::Bare {
            return Ok(Message { to: Destination::Rows, key: sort_key(query, frame), value: self.buffer.clone() });
        }
        let key = route::record_key(&self.key_start, partition, frame.origin.offset.unwrap_or_default(), item);
        let fits = key.len() + self.buffer.len() <= self.outlet.row_bytes();
        fits.then(|| Message { to: Destination::Rows, key, value: self.buffer.clone() }).ok_or_else(too_large)
    }
}

//! Result rows, and their Kafka keys.

use serde::Serialize;

use super::{Destination, Message, Verdict, avro, signed};
use crate::job::plan::{Encoding, Job};
use crate::model::time::Rfc3339;
use crate::record::canonical::write_json;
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

/// Writes the rows of one window. All that they share is rendered once.
pub struct RowWriter<'a> {
    job: &'a Job,
    verdict: &'a Verdict,
    head: Vec<u8>,
    tail: Vec<u8>,
    /// A row is built here, and copied to memory of its own exact size. A window may have a million.
    buffer: Vec<u8>,
}

impl<'a> RowWriter<'a> {
    pub fn new(job: &'a Job, verdict: &'a Verdict) -> Self {
        #[derive(Serialize)]
        struct Tail {
            unread: u64,
            exact: bool,
            r#final: bool,
            revision: u64,
        }
        let &Verdict { ref span, unread, is_final, revision, .. } = verdict;
        let head = format!(r#"{{"window_start":"{}","window_end":"{}","key":"#, Rfc3339(span.start), Rfc3339(span.end));
        let mut tail = signed(job, Tail { unread, exact: unread == 0, r#final: is_final, revision });
        tail[0] = b',';
        Self { job, verdict, head: head.into_bytes(), tail, buffer: Vec::new() }
    }

    pub fn row(&mut self, row: &Row<'_>) -> Message {
        let out = &mut self.buffer;
        out.clone_from(&self.head);
        if row.key == key::OVERFLOW {
            out.extend_from_slice(b"null");
            write_member("shard", &self.verdict.shard, out);
        } else {
            let parts = self.job.plan.aggregation().group_by.iter().map(|part| &part.name).zip(key::parts(row.key));
            write_object(parts, out, |part, out| out.extend_from_slice(part));
        }
        let key = [&out[..], b"}"].concat();
        match self.job.plan.output.encoding {
            Encoding::Json => self.finish_json(row),
            Encoding::Avro => avro::row(self.job, self.verdict, row, out),
        }
        Message { to: Destination::Rows, key, value: self.buffer.to_vec() }
    }

    fn finish_json(&mut self, row: &Row<'_>) {
        let out = &mut self.buffer;
        if row.key == key::OVERFLOW {
            write_member("shards", &self.job.shards, out);
            write_member("overflow", &true, out);
        }
        let figures = || self.job.plan.aggregation().values.columns.iter().map(|column| &column.name).zip(row.figures);
        out.extend_from_slice(br#","values":"#);
        write_object(figures(), out, |figure, out| write_json(&figure.value, out));
        let mut intervals = figures().filter_map(|(name, figure)| Some((name, figure.interval?))).peekable();
        if intervals.peek().is_some() {
            out.extend_from_slice(br#","intervals":"#);
            write_object(intervals, out, |interval, out| write_json(&interval, out));
        }
        row.rank.iter().for_each(|rank| write_member("rank", rank, out));
        if row.retracted {
            write_member("retracted", &true, out);
        }
        write_member("seen", &row.seen, out);
        out.extend_from_slice(&self.tail);
    }
}

/// Adds to an object that is open, and not empty.
fn write_member(name: &str, value: &impl Serialize, out: &mut Vec<u8>) {
    [",\"", name, "\":"].iter().for_each(|text| out.extend_from_slice(text.as_bytes()));
    write_json(value, out);
}

fn write_object<'n, T>(members: impl Iterator<Item = (&'n String, T)>, out: &mut Vec<u8>, write: fn(T, &mut Vec<u8>)) {
    out.push(b'{');
    for (index, (name, value)) in members.enumerate() {
        if index > 0 {
            out.push(b',');
        }
        write_json(name, out);
        out.push(b':');
        write(value, out);
    }
    out.push(b'}');
}

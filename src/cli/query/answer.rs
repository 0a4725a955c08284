//! The rows of a query as they come: sorted and limited, and with a word on the records that were left out.

use std::io::{self, Write};

use indicatif::ProgressBar;
use serde::Deserialize;

use crate::cli::printer::{Form, Printer};
use crate::engine::output::{Destination, Message};
use crate::expr::order::{Direction, sort_rows};
use crate::expr::{Datum, Owned, Scratch};
use crate::job::pipeline::Query;
use crate::record::json;
use crate::record::survey::printable;
use crate::runtime::Error;

#[derive(Clone, Copy)]
pub enum Source {
    File,
    Topics,
}

#[derive(Deserialize)]
struct DeadLetter {
    detail: String,
    topic: String,
    partition: i32,
    offset: i64,
}

pub struct Answer<W: Write> {
    directions: Vec<Direction>,
    /// The rows that are still to be skipped, and to be printed.
    offset: usize,
    limit: usize,
    /// With what they are sorted by. Only a query with `ORDER BY` keeps any.
    unsorted: Vec<(Vec<Owned>, Vec<u8>)>,
    printer: Printer<W>,
    progress: ProgressBar,
    source: Source,
    /// How many records were left out, and the first.
    left_out: Option<(u64, DeadLetter)>,
}

fn cannot_write(error: io::Error) -> Error {
    Error::Io("cannot write to stdout".into(), error)
}

impl<W: Write> Answer<W> {
    pub fn new(query: &Query, (form, out): (Form, W), progress: ProgressBar, source: Source) -> Self {
        Self {
            directions: query.order.by.iter().map(|&(_, direction)| direction).collect(),
            offset: query.order.offset,
            limit: query.order.limit.unwrap_or(usize::MAX),
            unsorted: Vec::new(),
            printer: Printer::new(form, &query.columns, out),
            progress,
            source,
            left_out: None,
        }
    }

    /// For rows that say how sure they are.
    pub fn estimated(mut self, query: &Query) -> Self {
        self.printer.expect_estimates(&query.columns);
        self
    }

    pub fn limited(self, rows: usize) -> Self {
        Self { limit: self.limit.min(rows), ..self }
    }

    /// It fails as a closed pipe does once it has all the rows that it wants, which ends the run.
    pub fn add(&mut self, messages: &[Message]) -> Result<(), Error> {
        self.progress
            .clone()
            .suspend(|| {
                messages.iter().try_for_each(|message| self.take(message))?;
                self.printer.flush()
            })
            .map_err(cannot_write)?;
        if self.limit == 0 { Err(cannot_write(io::ErrorKind::BrokenPipe.into())) } else { Ok(()) }
    }

    fn take(&mut self, Message { to, key, value }: &Message) -> io::Result<()> {
        match (to, &mut self.left_out) {
            (Destination::Rows, _) if self.directions.is_empty() => self.print(value)?,
            (Destination::Rows, _) => {
                let (mut sort_key, scratch) = (Vec::new(), Scratch::default());
                json::each_child(key, |_, it| sort_key.push(Datum::of(it, &scratch).unwrap_or(Datum::Null).into()));
                self.unsorted.push((sort_key, value.clone()));
                if self.unsorted.len() / 2 > self.offset.saturating_add(self.limit).max(1_000) {
                    self.sort();
                }
            }
            (Destination::DeadLetters, Some((count, _))) => *count += 1,
            (Destination::DeadLetters, None) => self.left_out = Some((1, serde_json::from_slice(value)?)),
            _ => {}
        }
        Ok(())
    }

    /// Keeps only the rows that can still be printed.
    fn sort(&mut self) {
        self.unsorted.sort_by(|(left, _), (right, _)| {
            sort_rows(self.directions.iter().copied(), left.iter().map(Owned::get).zip(right.iter().map(Owned::get)))
        });
        self.unsorted.truncate(self.offset.saturating_add(self.limit));
    }

    fn print(&mut self, row: &[u8]) -> io::Result<()> {
        if self.offset > 0 {
            self.offset -= 1;
        } else if self.limit > 0 {
            self.limit -= 1;
            self.printer.row(row)?;
        }
        Ok(())
    }

    /// Prints what is left, unless the run has failed.
    pub fn finish(mut self, run: Result<(), Error>) -> Result<(), Error> {
        self.progress.finish_and_clear();
        if self.limit > 0 || !matches!(run, Err(Error::Io(..))) {
            run?;
        }
        self.sort();
        let sorted = std::mem::take(&mut self.unsorted).into_iter().try_for_each(|(_, row)| self.print(&row));
        let printed = sorted.and_then(|()| self.printer.finish());
        if let Some((count, DeadLetter { detail, topic, partition, offset })) = self.left_out {
            let place = match self.source {
                Source::File => format!("number {}", offset + 1),
                Source::Topics => format!("that of `{topic}` partition {partition} at offset {offset}"),
            };
            tracing::warn!("{count} record(s) could not be used, such as {place}: {}", printable(&detail));
        }
        printed.map_err(cannot_write)
    }
}

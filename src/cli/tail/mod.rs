//! `dslash tail`

mod decode;
mod show;

use std::io;
use std::path::PathBuf;

use anyhow::Context;

use super::{Usage, job_file};
use crate::job::config::Purpose;
use crate::kafka::{Admin, Follower};
use crate::model::block::Record;
use decode::{Entry, Source};

/// While rows keep coming, a table is printed for this many.
const ROWS_ENOUGH: usize = 10_000;

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  dslash tail job.toml
  dslash tail job.toml --dead-letters
  dslash tail job.toml --ledger --json --no-follow")]
pub struct Args {
    /// The job file
    job: PathBuf,
    /// Follow the records that were not counted, and why
    #[arg(long, conflicts_with = "ledger")]
    dead_letters: bool,
    /// Follow the ledger
    #[arg(long)]
    ledger: bool,
    /// Begin with this many of the newest
    #[arg(long, short = 'n', value_name = "N", default_value_t = 100)]
    last: usize,
    /// Print those, and exit
    #[arg(long)]
    no_follow: bool,
    /// Print each as it is stored, as one line of JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Subject {
    Rows,
    Ledger,
    DeadLetters,
}

pub fn main(args: &Args) -> anyhow::Result<()> {
    let spec = job_file::load(&args.job, Purpose::Kafka)?;
    let subject = match args {
        Args { dead_letters: true, .. } => Subject::DeadLetters,
        Args { ledger: true, .. } => Subject::Ledger,
        _ if spec.plan.repartition().is_some() => {
            return Err(Usage::new("a job with `[repartition]` has no rows; use `--ledger` or `--dead-letters`").into());
        }
        _ => Subject::Rows,
    };
    let (mut sources, admin) = (Source::all(&spec, subject)?, Admin::new(&spec.plan.kafka)?);
    let topics = Vec::from_iter(sources.iter().map(|source| source.topic.clone()));
    let count = |topic: &String| {
        admin.partitions(topic)?.with_context(|| format!("`{topic}` does not exist; has the job run?"))
    };
    let counts = topics.iter().map(count).collect::<anyhow::Result<Vec<_>>>()?;

    let mut follower = Follower::new(&spec.plan.kafka, topics, &counts, args.last)?;
    let (mut entries, mut is_first) = (Vec::<Entry>::new(), true);
    loop {
        let has_more = follower.poll(|at, record| match sources[at.topic].decode(record) {
            Ok(entry) => entries.extend(entry),
            Err(cause) => {
                tracing::warn!("cannot read offset {} of partition {}: {cause}", record.offset(), at.partition)
            }
        })?;
        if !follower.is_caught_up() || (!is_first && has_more && entries.len() < ROWS_ENOUGH) {
            continue;
        }
        entries.sort_by_key(|entry| entry.written_at);
        if std::mem::take(&mut is_first) {
            entries.drain(..entries.len().saturating_sub(args.last));
        }
        match show::entries(&spec, subject, args.json, &std::mem::take(&mut entries), io::stdout().lock()) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(()),
            shown => shown.context("cannot write to stdout")?,
        }
        if args.no_follow {
            return Ok(());
        }
    }
}

//! `dslash status`

use std::path::PathBuf;

use super::{job_file, print};
use crate::job::config::Purpose;
use crate::observe::text::table;
use crate::record::survey::printable;
use crate::runtime::standing::{self, InputStanding, MergeStanding, Standing};

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  dslash status job.toml
  dslash status job.toml --json")]
pub struct Args {
    /// The job file
    job: PathBuf,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn main(args: &Args) -> anyhow::Result<()> {
    let standing = standing::read(job_file::load(&args.job, Purpose::Kafka)?)?;
    print(&if args.json { serde_json::to_string(&standing)? + "\n" } else { report(&standing) })
}

fn cell(value: Option<impl ToString>) -> String {
    value.map_or("-".into(), |value| printable(&value.to_string()))
}

fn report(Standing { job, instances, partitions, merge_partitions }: &Standing) -> String {
    let state = match instances.len() {
        0 if partitions.iter().all(|it| it.committed.is_none()) => "has never run".into(),
        0 => "is not running".into(),
        1 => "has 1 instance".into(),
        count => format!("has {count} instances"),
    };
    let (lag, debt) = partitions.iter().fold((0, 0), |(lag, debt), it| (lag + it.lag, debt + it.debt));
    let input = |it: &InputStanding| {
        let notes = [(it.idle, "idle"), (it.holds_windows, "holds the windows")];
        let notes = Vec::from_iter(notes.into_iter().filter_map(|(is_so, note)| is_so.then_some(note))).join(", ");
        let [lag, debt] = [it.lag, it.debt].map(|offsets| offsets.to_string());
        [
            it.topic.clone(),
            it.partition.to_string(),
            cell(it.owner.as_ref()),
            cell(it.committed),
            lag,
            debt,
            cell(it.watermark),
            notes,
        ]
    };
    let merge = |it: &MergeStanding| {
        [it.partition.to_string(), cell(it.owner.as_ref()), it.lag.to_string(), cell(it.closed_to), cell(it.final_to)]
    };
    let mut parts = vec![
        format!("job `{job}` {state}; {lag} offsets are waiting, and {debt} are owed\n"),
        table(
            ["topic", "partition", "owner", "committed", "lag", "debt", "watermark", ""],
            partitions.iter().map(input),
        ),
    ];
    if !merge_partitions.is_empty() {
        parts.push(table(
            ["merge partition", "owner", "lag", "closed to", "final to"],
            merge_partitions.iter().map(merge),
        ));
    }
    parts.join("\n")
}

//! `dslash analyze`: a topic's hottest keys, and what each grouping would do with them.

mod report;
mod sample;

use anyhow::Context;

pub use report::Report;
pub use sample::Sample;

use super::{connection, print};
use crate::kafka::{self, Admin};
use crate::observe::clock;
use crate::record::{Field, Syntax};

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  dslash analyze --topic logs
  dslash analyze --brokers kafka-1:9092 --topic logs --json")]
pub struct Args {
    #[command(flatten)]
    kafka: connection::Args,
    /// The topic. Nothing is written, and no offset is committed
    #[arg(long, value_parser = connection::topic)]
    topic: String,
    /// The field to take as the key, as in a job file
    #[arg(long, value_name = "FIELD", default_value = "@key", value_parser = Field::parse)]
    key: Field,
    /// The format of the values, if the key is a field of them
    #[arg(long, default_value = "json", value_parser = ["json", "access-log"])]
    format: String,
    /// Try the groupings over this many partitions [default: the topic's]
    #[arg(long, value_parser = clap::value_parser!(i32).range(1..=10_000))]
    partitions: Option<i32>,
    /// About how many recent records to read
    #[arg(long, default_value_t = 1_000_000, value_parser = clap::value_parser!(i64).range(1..=20_000_000))]
    records: i64,
    /// How many keys to list
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u16).range(1..=1_000))]
    top: u16,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn main(args: &Args) -> anyhow::Result<()> {
    let (connection, topic) = (args.kafka.connection()?, &*args.topic);
    let partitions = Admin::new(&connection)?.partitions(topic)?;
    let partitions = partitions.with_context(|| format!("topic `{topic}` does not exist"))?;
    let format = if args.format == "json" { Syntax::Json } else { Syntax::AccessLog };

    let mut sample = Sample::new(topic, partitions as usize, &args.key, format);
    let add = |partition, record: &kafka::Message| sample.add(partition, record);
    let read = kafka::recent::read(&connection, (topic, partitions), args.records, clock::now().wall, add)?;
    sample.even_out(&read);
    let report = Report::new(&sample, args.partitions.unwrap_or(partitions) as usize, args.top.into());
    print(&if args.json { serde_json::to_string(&report)? + "\n" } else { report.to_string() })
}

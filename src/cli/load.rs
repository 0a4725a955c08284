//! `dslash load`

use std::time::Duration;

use super::{Usage, connection};
use crate::kafka::{Admin, Loader, NewTopic};
use crate::lab::load::{Logs, Schedule};
use crate::observe::clock;

/// Records that share one reading of the clock, when the producer is behind its schedule.
const BURST: u64 = 1_000;

/// Between rounds of sending. Waking more often takes CPU from a job that is measured on the same machine.
const PAUSE: Duration = Duration::from_millis(4);

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  dslash load --topic logs --rates 2000:10s,200000:5s
  dslash load --brokers kafka-1:9092 --topic logs --zipf 1.2")]
pub struct Args {
    #[command(flatten)]
    kafka: connection::Args,
    /// The topic, which is created if it is missing
    #[arg(long)]
    topic: String,
    /// Records a second, and for how long. All are written, late if the machine cannot keep up
    #[arg(long, value_name = "RATE:TIME,...", default_value = "2000:10s")]
    rates: Schedule,
    /// Skew of the hosts, which are also the Kafka keys: rank i gets a share in proportion to i^-Z
    #[arg(long, value_name = "Z", default_value_t = 0.0)]
    zipf: f64,
    /// The number of hosts
    #[arg(long, default_value_t = 10_000, value_parser = clap::value_parser!(u32).range(1..=10_000_000))]
    hosts: u32,
    /// The same seed gives the same records, apart from their times
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Partitions of the topic, if it is created
    #[arg(long, default_value_t = 4, value_parser = clap::value_parser!(i32).range(1..=10_000))]
    partitions: i32,
    /// How batches are compressed
    #[arg(long, default_value = "lz4", value_parser = ["none", "gzip", "snappy", "lz4", "zstd"])]
    compression: String,
}

pub fn main(args: &Args) -> anyhow::Result<()> {
    let logs = Logs::new(args.seed, args.hosts, args.zipf).ok().filter(|_| args.zipf.is_finite());
    let mut logs = logs.ok_or_else(|| Usage::new("`--zipf` must be a number of 0 or more"))?;
    let connection = args.kafka.connection()?;
    let topic = NewTopic { name: args.topic.clone(), partitions: args.partitions, ..NewTopic::default() };
    Admin::new(&connection)?.provide(&topic)?;
    let loader = Loader::new(&connection, &args.topic, &args.compression)?;

    let (started, duration) = (clock::now().steady, args.rates.duration());
    let mut written = 0;
    while written < args.rates.due(duration) || clock::now().steady - started < duration {
        let now = clock::now();
        let due = (args.rates.due(now.steady - started) - written).min(BURST);
        for _ in 0..due {
            let (key, value) = logs.next(now.wall);
            loader.send(key.as_bytes(), value, now.wall)?;
        }
        written += due;
        if due < BURST {
            std::thread::sleep(PAUSE);
        }
        loader.poll(Duration::ZERO)?;
    }
    loader.finish()?;
    tracing::info!("wrote {written} records to `{}` in {:.1} s", args.topic, clock::now().steady - started);
    Ok(())
}

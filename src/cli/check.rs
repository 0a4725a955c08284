//! `dslash check`

use std::io::Write;
use std::path::PathBuf;

use super::job_file;
use crate::config::Purpose;
use crate::kafka::Admin;
use crate::runtime;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The job file
    job: PathBuf,
    /// Also reach the brokers and look for the topics; nothing is created
    #[arg(long)]
    connect: bool,
}

pub fn main(args: &Args) -> anyhow::Result<()> {
    let plan = job_file::load(&args.job, Purpose::Kafka)?;
    let mut out = std::io::stdout().lock();
    writeln!(out, "{}: job `{}` is valid", args.job.display(), plan.name)?;
    if !args.connect {
        return Ok(());
    }
    let admin = Admin::new(&plan.kafka)?;
    for (topic, partitions) in plan.input.topics.iter().zip(runtime::input_partitions(&plan, &admin)?) {
        writeln!(out, "reads `{topic}`: {partitions} partitions")?;
    }
    for topic in [&plan.output.topic, &plan.output.ledger, &plan.output.dead_letters, &plan.epoch_topic()] {
        let partitions = admin.partitions(topic)?;
        if *topic == plan.output.topic && partitions.is_some() && plan.repartition().is_some() {
            runtime::target::inspect(&plan, &admin)?;
        }
        match partitions {
            Some(partitions) => writeln!(out, "writes `{topic}`: {partitions} partitions")?,
            None => writeln!(out, "writes `{topic}`: will be created")?,
        }
    }
    Ok(())
}

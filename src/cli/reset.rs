//! `dslash reset`

use std::io::BufRead;
use std::path::PathBuf;

use anyhow::{Context, ensure};

use super::{job_file, print};
use crate::job::config::Purpose;
use crate::kafka::Admin;

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  dslash reset job.toml
  dslash reset job.toml --yes")]
pub struct Args {
    /// The job file
    job: PathBuf,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
}

pub fn main(args: &Args) -> anyhow::Result<()> {
    let plan = job_file::load(&args.job, Purpose::Kafka)?.plan;
    let admin = Admin::new(&plan.kafka)?;
    // Both of each, whatever the job does now: it may be reset because it did something else before.
    let (groups, mut topics) = ([plan.name.clone(), plan.merge_group()], Vec::new());
    for topic in [plan.partials_topic(), plan.debts_topic()] {
        if !plan.input.topics.contains(&topic) && admin.partitions(&topic)?.is_some() {
            topics.push(topic);
        }
    }
    refuse_if_live(&admin, &groups)?;
    if !args.yes {
        confirm(&plan.name, &groups, &topics)?;
        refuse_if_live(&admin, &groups)?;
    }
    // Topics first. If this stops halfway, the offsets that are left refuse a start; partials alone would be counted
    // again.
    for topic in &topics {
        admin.delete_topic(topic)?;
        print(&format!("deleted topic `{topic}`\n"))?;
    }
    for group in &groups {
        if admin.delete_group(group)? {
            print(&format!("deleted group `{group}`\n"))?;
        }
    }
    print(&format!("job `{}` will start afresh, with a new epoch; its output topics are untouched\n", plan.name))
}

fn refuse_if_live(admin: &Admin, groups: &[String]) -> anyhow::Result<()> {
    for group in groups {
        let members = admin.members(group)?;
        ensure!(
            members == 0,
            "the job is live: group `{group}` has {members} running instance(s), so nothing was deleted. Stop them \
             first. One that was killed counts until its session times out, which takes 10 s by default"
        );
    }
    Ok(())
}

fn confirm(name: &str, groups: &[String], topics: &[String]) -> anyhow::Result<()> {
    eprintln!("Job `{name}` will forget its place in the input, its open windows and its debts. This deletes:");
    groups.iter().for_each(|group| eprintln!("  group {group}"));
    topics.iter().for_each(|topic| eprintln!("  topic {topic}"));
    eprint!("Go on? [y/N] ");
    let mut answer = String::new();
    std::io::stdin().lock().read_line(&mut answer).context("cannot read the answer")?;
    ensure!(
        matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"),
        "nothing was deleted; `--yes` skips the question"
    );
    Ok(())
}

//! `dslash simulate`

mod groupings;
mod overload;

use std::path::Path;

use anyhow::Context;

use super::print;
use crate::lab::study::estimates::Study;
use groupings::Groupings;
use overload::Overload;

#[derive(Debug, clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
#[command(after_help = "Examples:
  dslash simulate --load slashdot
  dslash simulate groupings --out plots")]
pub struct Args {
    #[command(subcommand)]
    study: Option<Command>,
    #[command(flatten)]
    overload: Overload,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Compare the controllers under loads, beside the optimum (the default)
    Overload(Overload),
    /// Compare the groupings on skewed keys (also run by default, unless a load or trace is named)
    Groupings(Groupings),
    /// Compare the estimates of a long burst with the true counts
    Estimates {
        /// How many windows
        #[arg(long, default_value_t = 1_000, value_parser = clap::value_parser!(u64).range(1..))]
        windows: u64,
        /// The same seed gives the same figures
        #[arg(long, default_value_t = 0)]
        seed: u64,
    },
}

pub fn main(args: &Args) -> anyhow::Result<()> {
    match &args.study {
        None if args.overload.names_a_load() => args.overload.run(),
        None => {
            args.overload.run()?;
            print("\n")?;
            Groupings::usual(args.overload.seed, &args.overload.out).run()
        }
        Some(Command::Overload(overload)) => overload.run(),
        Some(Command::Groupings(groupings)) => groupings.run(),
        Some(Command::Estimates { windows, seed }) => print(&Study::run(*windows, *seed).table()),
    }
}

fn save_plot(folder: &Path, name: &str, svg: &str) -> anyhow::Result<()> {
    let path = folder.join(format!("{name}.svg"));
    let written = std::fs::create_dir_all(folder).and_then(|()| std::fs::write(&path, svg));
    written.with_context(|| format!("cannot write {}", path.display()))?;
    tracing::info!("drew {}", path.display());
    Ok(())
}

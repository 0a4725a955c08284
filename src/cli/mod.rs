//! The command line. Exit status: 0 done, 1 failed while running, 2 bad usage or job file.

mod analyze;
mod check;
mod connection;
mod job_file;
mod load;
mod reset;
mod run;
mod simulate;
mod try_;

use std::io::{IsTerminal, Write};
use std::process::ExitCode;

use anyhow::Context;
use clap::{Parser, Subcommand};
use tracing_subscriber::EnvFilter;

/// Windowed aggregation for Kafka that holds a latency target under overload
#[derive(Debug, Parser)]
#[command(name = "dslash", version, after_help = "Logs go to stderr. Set DSLASH_LOG=debug for more of them.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Run a job against Kafka until SIGTERM or Ctrl-C
    Run(run::Args),
    /// Run a job on a file or stdin, with no broker
    Try(try_::Args),
    /// Validate a job file
    Check(check::Args),
    /// Delete a job's groups and internal topics, so that it starts afresh
    Reset(reset::Args),
    /// Write generated log records to a topic
    Load(load::Args),
    /// Show a topic's hottest keys, and the balance that each grouping would give; read-only
    Analyze(analyze::Args),
    /// Run the real controllers and groupings under virtual time, with no broker; print tables and draw plots
    Simulate(Box<simulate::Args>),
}

/// A mistake in what the user typed, already in its final words.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Usage(String);

impl Usage {
    fn new(cause: impl std::fmt::Display) -> Self {
        Self(format!("error: {cause}"))
    }
}

fn print(text: &str) -> anyhow::Result<()> {
    std::io::stdout().write_all(text.as_bytes()).context("cannot write to stdout")
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    let filter = EnvFilter::try_from_env("DSLASH_LOG").unwrap_or_else(|_| EnvFilter::new("info"));
    let colour = std::io::stderr().is_terminal();
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .with_ansi(colour)
        .with_target(false)
        .init();
    // A thread that has broken an invariant must not leave the others running: a crash costs only a replay.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::exit(1);
    }));
    let result = match cli.command {
        Command::Run(args) => run::main(&args),
        Command::Try(args) => try_::main(&args),
        Command::Check(args) => check::main(&args),
        Command::Reset(args) => reset::main(&args),
        Command::Load(args) => load::main(&args),
        Command::Analyze(args) => analyze::main(&args),
        Command::Simulate(args) => simulate::main(&args),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if error.is::<Usage>() => {
            eprintln!("{error}");
            ExitCode::from(2)
        }
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

//! The command line. Exit status: 0 done, 1 failed while running, 2 bad usage or job file.

pub(crate) mod analyze;
mod check;
mod connection;
mod demo;
mod health;
mod job_file;
mod load;
mod logging;
mod printer;
mod query;
mod records;
mod reset;
mod run;
mod service;
mod simulate;
mod status;
mod tail;
mod try_;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;

const EXAMPLES: &str = "Examples:
  dslash demo                          Watch a burst being shed, estimated and repaid
  dslash query 'FROM input' app.jsonl  Ask a file or a topic a question in SQL
  dslash try job.toml records.jsonl    Try a job on a file
  dslash check job.toml --connect      Test it against the cluster
  dslash run job.toml                  Run it
  dslash tail job.toml                 Follow its rows

Logs go to stderr. Set DSLASH_LOG=debug for more of them.";

/// Windowed aggregation for Kafka that holds a latency target under overload
#[derive(Debug, Parser)]
#[command(name = "dslash", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// The form of the lines on stderr
    #[arg(
        long,
        global = true,
        value_name = "FORMAT",
        env = "DSLASH_LOG_FORMAT",
        default_value = "text",
        display_order = 900
    )]
    log_format: logging::Format,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Run a job, its load and the dashboard on an embedded log, with no broker
    Demo(demo::Args),
    /// Run a job against Kafka until SIGTERM or Ctrl-C
    Run(run::Args),
    /// Run a job on a file or stdin, with no broker
    Try(try_::Args),
    /// Answer one SQL query from a file, stdin or a topic; read-only
    Query(query::Args),
    /// Validate a job file, and show what its queries read and write
    Check(check::Args),
    /// Follow a job's rows, its dead letters or its ledger; read-only
    Tail(tail::Args),
    /// Show each partition's owner, lag, debt and watermark, from Kafka alone; read-only
    Status(status::Args),
    /// Delete a job's groups and internal topics, so that it starts afresh
    Reset(reset::Args),
    /// Write generated log records to a topic
    Load(load::Args),
    /// Show a topic's hottest keys, and the balance that each grouping would give; read-only
    Analyze(analyze::Args),
    /// Run the real controllers and groupings under virtual time, with no broker; print tables and draw plots
    Simulate(Box<simulate::Args>),
    /// Ask a running instance whether it is alive or ready, as a container's health check
    Health(health::Args),
    /// Print the completion script for a shell
    #[command(after_help = "Examples:
  source <(dslash completions bash)
  dslash completions fish > ~/.config/fish/completions/dslash.fish")]
    Completions { shell: Shell },
    /// Write a man page for dslash, and one for each command
    #[command(after_help = "Examples:
  dslash man ~/.local/share/man/man1
  sudo dslash man /usr/local/share/man/man1")]
    Man {
        /// Where to write them. It is made if it is missing
        folder: PathBuf,
    },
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

fn print_completions(shell: Shell) -> anyhow::Result<()> {
    // The generator panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "dslash", &mut script);
    print(&String::from_utf8(script)?)
}

fn write_man_pages(folder: &Path) -> anyhow::Result<()> {
    let written = std::fs::create_dir_all(folder).and_then(|()| clap_mangen::generate_to(Cli::command(), folder));
    written.with_context(|| format!("cannot write to {}", folder.display()))
}

pub fn main() -> ExitCode {
    let Cli { command, log_format } = Cli::parse();
    log_format.install();
    let result = match command {
        Command::Demo(args) => demo::main(&args),
        Command::Run(args) => run::main(&args),
        Command::Try(args) => try_::main(&args),
        Command::Query(args) => query::main(&args),
        Command::Check(args) => check::main(&args),
        Command::Tail(args) => tail::main(&args),
        Command::Status(args) => status::main(&args),
        Command::Reset(args) => reset::main(&args),
        Command::Load(args) => load::main(&args),
        Command::Analyze(args) => analyze::main(&args),
        Command::Simulate(args) => simulate::main(&args),
        Command::Health(args) => health::main(&args),
        Command::Completions { shell } => print_completions(shell),
        Command::Man { folder } => write_man_pages(&folder),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if error.is::<Usage>() => {
            log_format.last_words(error);
            ExitCode::from(2)
        }
        Err(error) => {
            log_format.last_words(format_args!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}

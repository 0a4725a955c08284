//! `dslash try`

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use super::{Usage, job_file, records};
use crate::control::grouping;
use crate::engine::driver::Transaction;
use crate::engine::output::Destination;
use crate::engine::repartition::Routed;
use crate::job::config::Purpose;
use crate::observe;
use crate::runtime::{self, Error};

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  dslash try job.toml records.jsonl
  tail -f access.log | dslash try job.toml --dead-letters bad.jsonl")]
pub struct Args {
    /// The job file
    job: PathBuf,
    /// The records: one a line, or an Avro container file; plain or gzipped [default: stdin]
    file: Option<PathBuf>,
    /// Each line is a record in base64, as Avro and Protobuf need
    #[arg(long)]
    base64: bool,
    /// Write the ledger to this file
    #[arg(long, value_name = "FILE")]
    ledger: Option<PathBuf>,
    /// Write the dead letters to this file
    #[arg(long, value_name = "FILE")]
    dead_letters: Option<PathBuf>,
}

struct Sink {
    of: Destination,
    name: String,
    out: BufWriter<Box<dyn Write>>,
}

impl Sink {
    fn write(&mut self, transaction: &Transaction) -> io::Result<()> {
        let messages = transaction.messages.iter().filter(|message| message.to == self.of);
        let copies = transaction.copies.iter().filter(|_| self.of == Destination::Rows).flat_map(Routed::in_order);
        for line in messages.map(|it| &it.value[..]).chain(copies.map(|it| it.copy.value.unwrap_or_default())) {
            self.out.write_all(line)?;
            self.out.write_all(b"\n")?;
        }
        self.out.flush()
    }
}

pub fn main(args: &Args) -> anyhow::Result<()> {
    let mut spec = job_file::load(&args.job, Purpose::Local)?;
    job_file::load_tables(&spec)?;
    let (input, progress) = records::open(args.file.as_deref(), args.base64, &spec.plan.input, true)?;
    input.syntax().into_iter().for_each(|syntax| spec.plan.input.decoder.syntax = syntax);
    let mut sinks =
        vec![Sink { of: Destination::Rows, name: "stdout".into(), out: BufWriter::new(Box::new(io::stdout())) }];
    for (of, path) in [(Destination::Ledger, &args.ledger), (Destination::DeadLetters, &args.dead_letters)] {
        let Some(path) = path else { continue };
        let name = path.display().to_string();
        let is_read =
            |read: &PathBuf| read.canonicalize().is_ok_and(|read| path.canonicalize().is_ok_and(|path| path == read));
        if args.file.iter().chain([&args.job]).any(is_read) {
            return Err(Usage::new(format_args!(
                "writing to {name} would destroy what is being read; name another file"
            ))
            .into());
        }
        let file = File::create(path).map_err(|error| Usage::new(format_args!("cannot write {name}: {error}")))?;
        sinks.push(Sink { of, name, out: BufWriter::new(Box::new(file)) });
    }
    let (mut loads, mut moved) = (vec![0; spec.plan.output.partitions.unwrap_or(1) as usize], 0);
    let write = |transaction: &Transaction| {
        for placed in transaction.copies.iter().flat_map(Routed::by_partition) {
            loads[placed.partition] += 1;
            moved += u64::from(placed.home.is_some());
        }
        let write = |sink: &mut Sink| {
            sink.write(transaction).map_err(|error| Error::Io(format!("cannot write {}", sink.name), error))
        };
        progress.suspend(|| sinks.iter_mut().try_for_each(write))
    };
    let result =
        runtime::local::run_stream(spec, input, write, |complaint| progress.suspend(|| tracing::warn!("{complaint}")));
    progress.finish_and_clear();
    match result {
        Ok(tally) => {
            let see =
                args.dead_letters.as_ref().map_or("`--dead-letters FILE`".into(), |path| path.display().to_string());
            observe::warn_of_bad_records(tally, &format!("{see} says why"));
            if let Some(ratio) = grouping::imbalance(&loads) {
                let (copied, partitions) = (tally.counted, loads.len());
                tracing::info!(copied, moved, partitions, "the busiest partition got {ratio:.2} times the mean");
            }
            Ok(())
        }
        // The reader of our output, such as `head`, has all that it wants.
        Err(Error::Io(_, error)) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        Err(error) => Err(error.into()),
    }
}

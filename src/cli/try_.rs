//! `dslash try`

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use flate2::bufread::MultiGzDecoder;

use super::{Usage, job_file};
use crate::config::Purpose;
use crate::grouping;
use crate::output::Destination;
use crate::repartition::Routed;
use crate::runtime::{self, Error};
use crate::stage::Transaction;
use crate::telemetry;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The job file
    job: PathBuf,
    /// The records, plain or gzipped [default: stdin]
    file: Option<PathBuf>,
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
    let plan = job_file::load(&args.job, Purpose::Local)?;
    let input = open(args.file.as_deref().filter(|&path| path != "-"))?;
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
    let (mut loads, mut moved) = (vec![0; plan.output.partitions.unwrap_or(1) as usize], 0);
    let write = |transaction: &Transaction| {
        for placed in transaction.copies.iter().flat_map(Routed::by_partition) {
            loads[placed.partition] += 1;
            moved += u64::from(placed.home.is_some());
        }
        let mut sinks = sinks.iter_mut();
        sinks.try_for_each(|sink| {
            sink.write(transaction).map_err(|error| Error::Io(format!("cannot write {}", sink.name), error))
        })
    };
    match runtime::local::run(plan, input, write) {
        Ok(tally) => {
            let see =
                args.dead_letters.as_ref().map_or("`--dead-letters FILE`".into(), |path| path.display().to_string());
            telemetry::warn_of_bad_records(tally, &format!("{see} says why"));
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

fn open(path: Option<&Path>) -> Result<Box<dyn Read + Send>, Usage> {
    let name = path.map_or("stdin".into(), |path| path.display().to_string());
    let failed = |error| Usage::new(format_args!("cannot read {name}: {error}"));
    let input: Box<dyn Read + Send> = match path {
        Some(path) => Box::new(File::open(path).map_err(failed)?),
        None => Box::new(io::stdin()),
    };
    let mut input = BufReader::new(input);
    match input.fill_buf().map_err(failed)? {
        [0x1f, 0x8b, ..] => Ok(Box::new(MultiGzDecoder::new(input))),
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => {
            Err(Usage::new(format_args!("{name} is UTF-16; convert it with `iconv -f utf-16 -t utf-8`")))
        }
        _ => Ok(Box::new(input)),
    }
}

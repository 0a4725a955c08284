//! `dslash run`

use std::net::TcpListener;
use std::path::PathBuf;

use anyhow::Context;

use super::job_file;
use super::service::Service;
use crate::job::config::Purpose;
use crate::job::plan::Http;
use crate::runtime;

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  dslash run job.toml            Run, with a dashboard on http://127.0.0.1:9464
  dslash run job.toml --drain    Catch up, and exit")]
pub struct Args {
    /// The job file
    job: PathBuf,
    /// Process all that the input holds now, without shedding, write the open windows as provisional rows, and exit
    #[arg(long)]
    drain: bool,
}

pub fn main(args: &Args) -> anyhow::Result<()> {
    let (spec, drain) = (job_file::load(&args.job, Purpose::Kafka)?, args.drain);
    let service = Service::new(&spec.plan)?;
    job_file::load_tables(&spec)?;
    if let Some(listener) = listen(spec.plan.runtime.http)? {
        let address = service.serve(listener, None)?;
        tracing::info!("serving http://{address}");
    }
    let on_signal = || tracing::info!("stopping; the next run goes on from here");
    match service.run(move |shared| runtime::run_spec(spec, drain, shared), on_signal)? {
        Some(result) => result?,
        None => tracing::warn!("stopped without an answer from Kafka; the next run repeats what was not committed"),
    }
    Ok(())
}

fn listen(http: Http) -> anyhow::Result<Option<TcpListener>> {
    match http {
        Http::Off => Ok(None),
        Http::At(address) => {
            TcpListener::bind(address).map(Some).with_context(|| format!("cannot listen on `runtime.http`, {address}"))
        }
        Http::IfFree(address) => {
            let warn = |error: &_| {
                tracing::warn!("not serving HTTP: cannot listen on {address} ({error}); set `runtime.http`")
            };
            Ok(TcpListener::bind(address).inspect_err(warn).ok())
        }
    }
}

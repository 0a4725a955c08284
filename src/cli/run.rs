//! `dslash run`

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use super::job_file;
use crate::config::Purpose;
use crate::plan::{Http, Plan};
use crate::runtime::{self, Shared};
use crate::{http, telemetry};

/// How long a run that was told to stop may wait for the broker. An open transaction is safe to abandon.
const STOP_TIMEOUT: Duration = Duration::from_secs(4);

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The job file
    job: PathBuf,
    /// Process all that the input holds now, without shedding, write the open windows as provisional rows, and exit
    #[arg(long)]
    drain: bool,
}

pub fn main(args: &Args) -> anyhow::Result<()> {
    let plan = job_file::load(&args.job, Purpose::Kafka)?;
    let tokio = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = tokio.block_on(run(plan, args.drain));
    tokio.shutdown_background();
    result
}

async fn run(plan: Plan, drain: bool) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let metrics = telemetry::install()?;
    let shared = Shared::new(&plan);
    if let Some(listener) = listen(plan.runtime.http).await? {
        tracing::info!("serving http://{}", listener.local_addr()?);
        tokio::spawn(axum::serve(listener, http::router(Arc::clone(&shared), metrics.clone())).into_future());
    }
    tokio::spawn(async move {
        loop {
            // A histogram keeps every sample until this or a scrape folds them.
            tokio::time::sleep(Duration::from_secs(5)).await;
            metrics.run_upkeep();
        }
    });

    let mut running = tokio::task::spawn_blocking({
        let shared = Arc::clone(&shared);
        move || runtime::run(plan, drain, &shared)
    });
    tokio::select! {
        result = &mut running => return Ok(result??),
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    tracing::info!("stopping; the next run goes on from here");
    shared.stop();
    match tokio::time::timeout(STOP_TIMEOUT, running).await {
        Ok(result) => result??,
        Err(_) => tracing::warn!("stopped without an answer from Kafka; the next run repeats what was not committed"),
    }
    Ok(())
}

async fn listen(http: Http) -> anyhow::Result<Option<TcpListener>> {
    match http {
        Http::Off => Ok(None),
        Http::At(address) => TcpListener::bind(address)
            .await
            .map(Some)
            .with_context(|| format!("cannot listen on `runtime.http`, {address}")),
        Http::IfFree(address) => {
            let warn = |error: &_| {
                tracing::warn!("not serving HTTP: cannot listen on {address} ({error}); set `runtime.http`")
            };
            Ok(TcpListener::bind(address).await.inspect_err(warn).ok())
        }
    }
}

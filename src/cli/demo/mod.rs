//! `dslash demo`

mod narrator;
mod summary;

use std::net::{SocketAddr, TcpListener};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use anyhow::Context;
use crossbeam_channel::RecvTimeoutError;

use super::service::Service;
use super::{Usage, print};
use crate::job::config::{self, Purpose};
use crate::job::plan::{Http, Plan};
use crate::lab::demo::{Audit, JOB, Log, embedded};
use crate::model::time::Millis;
use crate::observe::http::Bursts;
use crate::observe::{Shared, clock};
use crate::runtime::host::ThisHost;
use narrator::{Narrator, compact};
use summary::Summary;

/// Loads, as multiples of capacity.
const CALM: f64 = 0.1;
const BURST: f64 = 5.0;

/// The first burst comes after this long, and each lasts this long.
const CALM_TIME: Millis = 3_000;
const BURST_TIME: Millis = 4_000;

/// About when the first burst is repaid. A shorter demo has its times cut in proportion.
const STORY_TIME: Millis = 30_000;

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  dslash demo                 Run until Ctrl-C; the dashboard has a button for more bursts
  dslash demo --seconds 30    Run one burst through, and print a summary")]
pub struct Args {
    /// End the load after this long, finish its rows, and print a summary
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    seconds: Option<u32>,
    /// The dashboard's address [default: DSLASH_HTTP; or 127.0.0.1:9464, or a free port if that is busy]
    #[arg(long, value_name = "ADDRESS", value_parser = config::parse_address)]
    http: Option<SocketAddr>,
}

struct Load {
    log: Mutex<Log>,
    capacity: f64,
    burst_time: Millis,
}

impl Load {
    fn start(capacity: f64, seconds: Option<u32>) -> Self {
        let (now, length) = (clock::now().wall, seconds.map(|seconds| Millis::from(seconds) * 1_000));
        let cut = |time| time * length.unwrap_or(STORY_TIME).min(STORY_TIME) / STORY_TIME;
        let (mut log, burst_time) = (Log::new(now, CALM * capacity), cut(BURST_TIME));
        log.burst(cut(CALM_TIME), burst_time, BURST * capacity);
        length.into_iter().for_each(|length| log.close_at(now + length));
        Self { log: Mutex::new(log), capacity, burst_time }
    }

    fn log(&self) -> MutexGuard<'_, Log> {
        self.log.lock().expect("a panic ends the process")
    }
}

impl Bursts for Load {
    fn is_ready(&self) -> bool {
        self.log().is_calm()
    }

    fn send(&self) -> bool {
        self.log().burst(0, self.burst_time, BURST * self.capacity)
    }
}

pub fn main(args: &Args) -> anyhow::Result<()> {
    // Only the environment can be at fault.
    let plan =
        || config::parse(JOB, Purpose::Kafka, &ThisHost { folder: Path::new("") }).map_err(|it| Usage::new(it.cause));
    let listener = match args.http.map_or(plan()?.runtime.http, Http::At) {
        Http::At(address) => TcpListener::bind(address).with_context(|| format!("cannot listen on {address}"))?,
        Http::IfFree(address) => {
            TcpListener::bind(&[address, (address.ip(), 0).into()][..]).context("cannot listen")?
        }
        Http::Off => {
            return Err(Usage::new("DSLASH_HTTP is `off`, and the demo needs its dashboard; give `--http`").into());
        }
    };
    print("Counting log records by severity and code, in 2 s windows, with a latency target of 1 s.\n")?;
    let (capacity, plan) = (embedded::measure_capacity(plan()?)?, plan()?);
    let service = Service::new(&plan)?;
    service.shared.telemetry.mute_log();
    let load = Arc::new(Load::start(capacity, args.seconds));
    let address = service.serve(listener, Some(Arc::clone(&load) as _))?;
    print(&format!(
        "With no broker in the way, this machine does {} a second. A burst of {BURST} times that is coming.\n\n\
         Dashboard: http://{address}\n\n",
        compact(capacity as u64)
    ))?;
    let narrator = Narrator::new(args.seconds.is_none().then_some(address));
    let summary = service.run(move |shared| play(plan, &load, shared, narrator), || {})?;
    let summary = summary.context("stopped before the recount had finished")??;
    print(&summary.to_string())?;
    anyhow::ensure!(summary.is_right(), "the final rows differ from the recount");
    Ok(())
}

/// Runs the engine on a thread of its own, so that neither the recount nor a slow terminal adds to its latency.
fn play(plan: Plan, load: &Load, shared: &Shared, mut narrator: Narrator) -> anyhow::Result<Summary> {
    let (workers, target) = (plan.runtime.workers, plan.overload.latency_target.unwrap_or_default());
    let (mut audit, (written, readable)) = (Audit::default(), crossbeam_channel::bounded(4_096));
    let is_whole = std::thread::scope(|scope| {
        let write = move |messages| _ = written.send((clock::now().wall, messages));
        let engine = std::thread::Builder::new().name("map".into());
        let engine = engine.spawn_scoped(scope, || embedded::run(plan, &load.log, shared, write))?;
        let mut follow = || loop {
            match readable.recv_timeout(Duration::from_millis(100)) {
                Ok((wall, messages)) => {
                    let log = load.log().clone();
                    for message in &messages {
                        audit.read(&log, wall, message)?.map_or(Ok(()), |news| narrator.tell(&news))?;
                    }
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return anyhow::Ok(()),
            }
            shared.telemetry.last_sample().map_or(Ok(()), |sample| narrator.show(sample))?;
        };
        let followed = follow();
        shared.stop();
        drop(readable);
        let is_whole = engine.join().expect("a panic ends the process")?;
        followed.map(|()| is_whole)
    })?;
    let records = is_whole.then(|| load.log().records());
    Ok(Summary { capacity: load.capacity, workers, peak: narrator.peak(), target, records, audit })
}

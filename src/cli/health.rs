//! `dslash health`

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Context;

use super::print;
use crate::job::config;
use crate::job::plan::Http;
use crate::record::survey::printable;

const TIMEOUT: Duration = Duration::from_secs(3);
const ANSWER_BYTES_MAX: u64 = 64 << 10;

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  dslash health            Exit 0 if an instance on this host is alive
  dslash health --ready    Exit 0 if it is also reading and committing")]
pub struct Args {
    /// The instance's `runtime.http`
    #[arg(long, value_name = "ADDRESS", env = "DSLASH_HTTP", default_value_t = Http::DEFAULT, value_parser = config::parse_address)]
    http: SocketAddr,
    /// Ask /readyz, and not /healthz
    #[arg(long)]
    ready: bool,
}

pub fn main(args: &Args) -> anyhow::Result<()> {
    let mut address = args.http;
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() { Http::DEFAULT.ip() } else { std::net::Ipv6Addr::LOCALHOST.into() });
    }
    let url = format!("http://{address}/{}", if args.ready { "readyz" } else { "healthz" });
    // A container is often given a proxy for the world outside, which cannot reach its loopback.
    let settings = ureq::Agent::config_builder().proxy(None).max_redirects(0).http_status_as_error(false);
    let answer = settings.timeout_global(Some(TIMEOUT)).build().new_agent().get(&url).call();
    let mut answer = answer.with_context(|| format!("no answer from {url}"))?;
    let text = answer.body_mut().with_config().limit(ANSWER_BYTES_MAX).read_to_string().unwrap_or_default();
    let text = printable(text.trim());
    anyhow::ensure!(answer.status().is_success(), "{url} answers {}: {text}", answer.status());
    print(&format!("{text}\n"))
}

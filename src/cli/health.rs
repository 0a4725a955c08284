//! `dslash health`

use std::net::Ipv6Addr;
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
    /// The instance's `runtime.http`, or its host's name and that port
    #[arg(long, value_name = "HOST:PORT", env = "DSLASH_HTTP", default_value_t = Http::DEFAULT.to_string(), value_parser = authority)]
    http: String,
    /// Ask /readyz, and not /healthz
    #[arg(long)]
    ready: bool,
}

/// Where to find an instance that listens at an address, or on a host with a name.
fn authority(text: &str) -> Result<String, &'static str> {
    let Ok(mut address) = config::parse_address(text) else {
        let is_named = text
            .rsplit_once(':')
            .is_some_and(|(host, port)| config::is_kafka_name(host) && port.parse::<u16>().is_ok());
        return is_named.then(|| text.into()).ok_or("write it as in 127.0.0.1:9464, or dslash-0:9464");
    };
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() { Http::DEFAULT.ip() } else { Ipv6Addr::LOCALHOST.into() });
    }
    Ok(address.to_string())
}

pub fn main(args: &Args) -> anyhow::Result<()> {
    let url = format!("http://{}/{}", args.http, if args.ready { "readyz" } else { "healthz" });
    // A container is often given a proxy for the world outside, which cannot reach its loopback.
    let settings = ureq::Agent::config_builder().proxy(None).max_redirects(0).http_status_as_error(false);
    let answer = settings.timeout_global(Some(TIMEOUT)).build().new_agent().get(&url).call();
    let mut answer = answer.with_context(|| format!("no answer from {url}"))?;
    let text = answer.body_mut().with_config().limit(ANSWER_BYTES_MAX).read_to_string().unwrap_or_default();
    let text = printable(text.trim());
    anyhow::ensure!(answer.status().is_success(), "{url} answers {}: {text}", answer.status());
    print(&format!("{text}\n"))
}

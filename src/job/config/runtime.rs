//! `[runtime]`: how the job is run, which changes no exact result.

use std::net::{AddrParseError, SocketAddr};

use bytesize::ByteSize;

use super::ConfigError;
use super::job::{is_kafka_name, kafka_name};
use super::section::{Read, Section, Setting};
use crate::control::placement::Policy;
use crate::job::plan::{Http, Memory, Options, Runtime, Work};

const HTTP_FIX: &str = "write it as in \"127.0.0.1:9464\", or \"off\"";

pub fn read(section: &Section<'_>, work: &Work) -> Read<Runtime> {
    let keys = [
        "workers",
        "placement",
        "locality_wait",
        "memory",
        "extra_cost",
        "extra_sleep",
        "http",
        "show_rows",
        "instance",
        "merge_partitions",
        "snapshot_after",
        "transaction_rows",
        "fetcher",
        "state_memory",
        "state_dir",
    ];
    section.allow(&keys)?;
    let placement = section.read("placement", |setting| setting.choice(&Policy::NAMES))?;
    let workers = section.read("workers", |setting| setting.integer(1..=1_024))?;
    let ranks = matches!(work, Work::Aggregate(aggregation) if aggregation.top.is_some());
    let merge_partitions = section.read("merge_partitions", |setting| match setting.integer(1..=1_024)? {
        2.. if ranks => {
            Err(setting.error("`aggregate.top` ranks all groups in one place", "remove it, or set it to 1"))
        }
        count => Ok(count),
    })?;
    let rows = section.read("transaction_rows", |setting| setting.integer(1..=10_000_000))?;
    let duration = |key| Ok(section.read(key, Setting::duration)?.unwrap_or_default());
    Ok(Runtime {
        workers: workers.map_or_else(|| section.host().cores(), |workers| workers as usize),
        placement: placement.unwrap_or(Policy::RoundRobin),
        locality_wait: duration("locality_wait")?,
        memory: Memory(section.read("memory", |setting| size(setting, "16MiB"))?.unwrap_or(256 << 20)),
        extra_cost: duration("extra_cost")?,
        extra_sleep: duration("extra_sleep")?,
        http: section.read("http", http)?.map_or_else(|| default_http(section), Ok)?,
        show_rows: section.read("show_rows", Setting::boolean)?.unwrap_or(true),
        instance: section
            .read("instance", kafka_name)?
            .map_or_else(|| default_instance(section), |name| Ok(Some(name)))?,
        merge_partitions: merge_partitions.or(ranks.then_some(1)),
        snapshot_after: section.read("snapshot_after", |setting| size(setting, "1KiB"))?.unwrap_or(8 << 20),
        transaction_rows: rows.map_or(100_000, |rows| rows as usize),
    })
}

/// The keys that a plan cannot hold. The other options are left at their defaults.
pub fn options(section: &Section<'_>) -> Read<Options> {
    let fetchers = [("batches", false), ("librdkafka", true)];
    Ok(Options {
        forces_librdkafka: section.read("fetcher", |setting| setting.choice(&fetchers))?.unwrap_or(false),
        state_memory: section.read("state_memory", |setting| size(setting, "1KiB"))?,
        state_dir: section.read("state_dir", Setting::path)?,
        ..Options::default()
    })
}

pub fn size(setting: &Setting<'_>, least: &str) -> Read<usize> {
    let size = setting.scalar()?.parse::<ByteSize>().ok().filter(|&size| Some(size) >= least.parse().ok());
    let bytes = size.and_then(|size| usize::try_from(size.as_u64()).ok());
    bytes.ok_or_else(|| {
        setting.error(format_args!("this is not a size of {least} or more"), "write it as in \"256MiB\"")
    })
}

fn http(setting: &Setting<'_>) -> Read<Http> {
    let text = setting.scalar()?;
    parse_http(&text).ok_or_else(|| setting.error(format_args!("`{text}` is not an address and port"), HTTP_FIX))
}

/// An image sets the variable, since nothing outside a container can reach its loopback.
fn default_http(section: &Section<'_>) -> Read<Http> {
    let Some(text) = section.host().variable("DSLASH_HTTP").filter(|text| !text.is_empty()) else {
        return Ok(Http::IfFree(Http::DEFAULT));
    };
    parse_http(&text).ok_or_else(|| {
        ConfigError::new(0..0, "DSLASH_HTTP, the default of `runtime.http`, is not an address and port", HTTP_FIX)
    })
}

/// Kubernetes can give each pod its own name this way, while all share one job file.
fn default_instance(section: &Section<'_>) -> Read<Option<String>> {
    match section.host().variable("DSLASH_INSTANCE").filter(|name| !name.is_empty()) {
        Some(name) if !is_kafka_name(&name) => Err(ConfigError::new(
            0..0,
            "DSLASH_INSTANCE, the default of `runtime.instance`, is not a name that Kafka takes",
            "use letters, digits, `.`, `_` and `-`",
        )),
        name => Ok(name),
    }
}

fn parse_http(text: &str) -> Option<Http> {
    if text == "off" { Some(Http::Off) } else { parse_address(text).ok().map(Http::At) }
}

/// An IP address or `localhost`, and a port.
pub fn parse_address(text: &str) -> Result<SocketAddr, AddrParseError> {
    text.replace("localhost:", "127.0.0.1:").parse()
}

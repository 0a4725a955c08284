//! `[overload]` and `[runtime]`: how the job is run, which changes no exact result.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use bytesize::ByteSize;

use super::job::kafka_name;
use super::section::{Read, Section, Setting};
use crate::plan::{Control, Http, Memory, Overload, Runtime};

const TARGET_MIN: Duration = Duration::from_millis(50);

const MEMORY_MIN: ByteSize = ByteSize::mib(16);

pub fn overload(section: &Section<'_>) -> Read<Overload> {
    if !section.is_present() {
        return Ok(Overload {
            latency_target: None,
            control: Control::Off,
            batch_interval: Duration::from_millis(100),
        });
    }
    section.allow(&["latency_target", "control", "batch_interval", "backfill", "shadow", "protect"], &["max_debt"])?;
    // Ignoring one of these would shed data that the user has asked to keep.
    for key in ["backfill", "shadow"] {
        if let Some(setting) = section.get(key)
            && setting.boolean()?
        {
            return Err(setting.unsupported("true", "remove it"));
        }
    }
    if let Some(setting) = section.get("protect")
        && !setting.list()?.is_empty()
    {
        return Err(setting.unsupported("protect", "read these topics in a job with no `[overload]`"));
    }
    let controls = [("deadline", Control::Deadline), ("off", Control::Off)];
    let control = section
        .read("control", |setting| setting.choice(&controls, &["psd", "ps", "pid"]))?
        .unwrap_or(Control::Deadline);
    if control == Control::Deadline {
        section.require("latency_target", "\"1s\"")?;
    }
    let latency_target = section.read("latency_target", |setting| match setting.duration()? {
        target if target < TARGET_MIN => {
            Err(setting.error("two Kafka transactions take longer than this", "use 50ms or more"))
        }
        target => Ok(target),
    })?;
    let batch_interval =
        section.read("batch_interval", |setting| match setting.duration()? {
            interval if latency_target.is_some_and(|target| interval * 2 >= target) => Err(setting
                .error("waiting for the batch would use up the target", "keep it under half of `latency_target`")),
            interval => Ok(interval),
        })?;
    let from_target = latency_target.map_or(Duration::MAX, |target| target / 20);
    let batch_interval =
        batch_interval.unwrap_or(from_target.clamp(Duration::from_millis(10), Duration::from_millis(100)));
    Ok(Overload { latency_target, control, batch_interval })
}

pub fn read(section: &Section<'_>) -> Read<Runtime> {
    let keys = [
        "workers",
        "placement",
        "locality_wait",
        "memory",
        "extra_cost",
        "extra_sleep",
        "http",
        "instance",
        "merge_partitions",
    ];
    section.allow(&keys, &[])?;
    section.read("placement", |setting| setting.choice(&[("round-robin", ())], &["receiver"]))?;
    let workers = section.read("workers", |setting| setting.integer(1..=1_024))?;
    let duration = |key| Ok(section.read(key, Setting::duration)?.unwrap_or_default());
    Ok(Runtime {
        workers: workers.map_or_else(|| section.host().cores(), |workers| workers as usize),
        locality_wait: duration("locality_wait")?,
        memory: section.read("memory", memory)?.unwrap_or(Memory(256 << 20)),
        extra_cost: duration("extra_cost")?,
        extra_sleep: duration("extra_sleep")?,
        http: section.read("http", http)?.unwrap_or(Http::IfFree((Ipv4Addr::LOCALHOST, 9464).into())),
        instance: section.read("instance", kafka_name)?,
        merge_partitions: section.read("merge_partitions", |setting| setting.integer(1..=1_024))?,
    })
}

fn memory(setting: &Setting<'_>) -> Read<Memory> {
    let size = setting.scalar()?.parse::<ByteSize>().ok().filter(|&size| size >= MEMORY_MIN);
    let bytes = size.and_then(|size| usize::try_from(size.as_u64()).ok());
    bytes.map(Memory).ok_or_else(|| setting.error("this is not a size of 16MiB or more", "write it as in \"256MiB\""))
}

fn http(setting: &Setting<'_>) -> Read<Http> {
    let text = setting.scalar()?;
    if text == "off" {
        return Ok(Http::Off);
    }
    let address = text.replace("localhost:", "127.0.0.1:").parse::<SocketAddr>();
    address.map(Http::At).map_err(|_| {
        setting
            .error(format_args!("`{text}` is not an address and port"), "write it as in \"127.0.0.1:9464\", or \"off\"")
    })
}

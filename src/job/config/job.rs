//! The job as a whole: its name, its cluster, its windows and its output.

use std::time::Duration;

use super::Purpose;
use super::section::{Read, Section, Setting};
use super::{input, overload, registry, runtime};
use crate::job::plan::{Connection, Encoding, Input, Options, Output, Plan, Spec, Work};
use crate::model::time::Millis;
use crate::model::window::Windows;

/// The settings that exactly-once rests on, with librdkafka's other names for them.
const RESERVED_PROPERTIES: [&str; 9] = [
    "group.id",
    "transactional.id",
    "enable.auto.commit",
    "auto.commit.enable",
    "enable.idempotence",
    "acks",
    "request.required.acks",
    "isolation.level",
    "auto.offset.reset",
];

/// Each window is summed from its panes, and each record shows in this many rows.
const PANES_MAX: i64 = 10_080;

/// Kafka's limit is 249, and `-partials` must fit too.
const NAME_MAX: usize = 240;

pub fn read(root: Section<'_>, purpose: Purpose) -> Read<Spec> {
    let tables = ["name", "kafka", "input", "window", "aggregate", "repartition", "overload", "runtime", "output"];
    root.allow(&tables)?;
    let name = needed(&root, "name", "\"errors\"", purpose)?.map_or(Ok("try".into()), |name| kafka_name(&name))?;
    let kafka = connection(&root.section("kafka")?)?;
    let (input, work) = input::read(&root, purpose)?;
    let copies = matches!(work, Work::Repartition(_));
    let (windows, idle_after) = if copies { (Windows::NONE, None) } else { windows(&root.section("window")?)? };
    let overload = overload::read(&root.section("overload")?, &input.topics)?;
    let runtime = runtime::read(&root.section("runtime")?, &work)?;
    let output = output(&root.section("output")?, &name, &input, copies, purpose)?;
    let options = Options {
        max_wait: root.section("window")?.read("max_wait", positive)?,
        topic_config: topic_config(&root.section("output")?.section("topic_config")?, copies)?,
        forces_librdkafka: runtime::forces_librdkafka(&root.section("runtime")?)?,
    };
    Ok(Spec { plan: Plan { name, kafka, input, windows, idle_after, work, overload, runtime, output }, options })
}

/// A key that only a run on Kafka must have.
pub fn needed<'a>(section: &Section<'a>, key: &str, example: &str, purpose: Purpose) -> Read<Option<Setting<'a>>> {
    if purpose == Purpose::Kafka { section.require(key, example).map(Some) } else { Ok(section.get(key)) }
}

pub fn is_kafka_name(name: &str) -> bool {
    name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte)) && !matches!(name, "" | "." | "..")
}

/// A name that becomes a topic's, or part of one.
pub fn kafka_name(setting: &Setting<'_>) -> Read<String> {
    let name = setting.text()?;
    if !is_kafka_name(&name) || name.len() > NAME_MAX {
        let fix = format!("use 1 to {NAME_MAX} letters, digits, `.`, `_` and `-`");
        return Err(setting.error(format_args!("`{name}` is not a name that Kafka takes"), fix));
    }
    Ok(name)
}

fn connection(section: &Section<'_>) -> Read<Connection> {
    section.allow(&["brokers", "properties"])?;
    let brokers = section.read("brokers", |setting| {
        let brokers: Vec<String> = setting.list()?.iter().map(Setting::text).collect::<Read<_>>()?;
        if brokers.is_empty() || brokers.iter().any(|broker| broker.trim().is_empty() || broker.contains('\0')) {
            return Err(
                setting.error("a broker's address is missing", "list at least one, as in `[\"localhost:9092\"]`")
            );
        }
        Ok(brokers)
    })?;
    let properties = properties(&section.section("properties")?)?;
    Ok(Connection { brokers: brokers.unwrap_or_else(|| vec!["localhost:9092".into()]), properties })
}

/// A table of Kafka's settings. TOML reads an unquoted `linger.ms` as a table in a table, so the names are joined again.
fn dotted<'a>(section: &Section<'a>) -> Read<Vec<(String, Setting<'a>)>> {
    let mut settings = Vec::new();
    for (key, setting) in section.entries() {
        if setting.is_table() {
            settings.extend(dotted(&setting.table()?)?.into_iter().map(|(name, it)| (format!("{key}.{name}"), it)));
        } else {
            settings.push((key.into(), setting));
        }
    }
    Ok(settings)
}

fn properties(section: &Section<'_>) -> Read<Vec<(String, String)>> {
    let property = |(name, setting): (String, Setting<'_>)| {
        if RESERVED_PROPERTIES.contains(&name.trim_start_matches("topic.")) {
            return Err(setting.error("dslash sets this itself, because its guarantees rest on it", "remove it"));
        }
        let value = setting.scalar()?;
        let checked = section.host().check_property(&name, &value);
        checked.map_err(|cause| setting.error(cause, "see CONFIGURATION.md of librdkafka for its settings"))?;
        Ok((name, value))
    };
    dotted(section)?.into_iter().map(property).collect()
}

/// Only the broker knows which settings it has, so all but one mistake are left for it to name.
fn topic_config(section: &Section<'_>, copies: bool) -> Read<Vec<(String, String)>> {
    let entry = |(name, setting): (String, Setting<'_>)| match setting.scalar()? {
        value if copies && name == "cleanup.policy" && value.contains("compact") => {
            Err(setting.error("compaction cannot follow a key that `[repartition]` splits", "use \"delete\""))
        }
        value => Ok((name, value)),
    };
    dotted(section)?.into_iter().map(entry).collect()
}

fn positive(setting: &Setting<'_>) -> Read<Millis> {
    match setting.millis()? {
        0 => Err(setting.error("it cannot be zero", "use 1ms or more")),
        millis => Ok(millis),
    }
}

fn windows(section: &Section<'_>) -> Read<(Windows, Option<Duration>)> {
    section.allow(&["size", "every", "lateness", "idle_after", "max_wait"])?;
    let size = positive(&section.require("size", "\"10s\"")?)?;
    let every = section.read("every", |setting| match positive(setting)? {
        every if size % every != 0 => Err(setting.error("it does not divide `size`", "make `size` a multiple of it")),
        every if size / every > PANES_MAX => {
            Err(setting.error(format_args!("a window would have more than {PANES_MAX} hops"), "use a longer hop"))
        }
        every => Ok(every),
    })?;
    let lateness = section.read("lateness", Setting::millis)?.unwrap_or(0);
    let idle_after = section.read("idle_after", |setting| match setting.scalar()?.as_str() {
        "off" => Ok(None),
        _ => setting.duration().map(Some),
    })?;
    Ok((Windows { size, every: every.unwrap_or(size), lateness }, idle_after.unwrap_or(Some(Duration::from_secs(5)))))
}

fn output(section: &Section<'_>, name: &str, input: &Input, copies: bool, purpose: Purpose) -> Read<Output> {
    section.allow(&["topic", "ledger", "dead_letters", "format", "registry", "partitions", "topic_config"])?;
    let encodings = [("json", Encoding::Json), ("avro", Encoding::Avro)];
    let encoding = section.read("format", |setting| setting.choice(&encodings))?.unwrap_or(Encoding::Json);
    let registry = section.read("registry", registry::read)?.or(input.registry.clone());
    let registry = registry.filter(|_| encoding == Encoding::Avro);
    let partitions = section.read("partitions", |setting| setting.integer(1..=10_000))?;
    let Some(rows) = needed(section, "topic", "\"log-counts\"", purpose)? else {
        let (topic, ledger, dead_letters) = Default::default();
        return Ok(Output { topic, ledger, dead_letters, partitions, encoding, registry });
    };
    let internal = [format!("{name}-partials"), format!("{name}-debts")];
    let topic_of = |key: &str, suffix: &str| {
        let own = section.get(key);
        let setting = own.as_ref().unwrap_or(&rows);
        let topic = kafka_name(setting)? + if own.is_some() { "" } else { suffix };
        if input.topics.contains(&topic) || internal.contains(&topic) {
            let cause = format_args!("the job would read its own output from `{topic}`, and never come to an end");
            return Err(setting.error(cause, "write to another topic"));
        }
        if copies && key != "topic" && topic == kafka_name(&rows)? {
            return Err(setting.error("these rows would be mixed with the copied records", "write to another topic"));
        }
        Ok(topic)
    };
    let (topic, ledger) = (topic_of("topic", "")?, topic_of("ledger", "-ledger")?);
    Ok(Output { topic, ledger, dead_letters: topic_of("dead_letters", "-dead")?, partitions, encoding, registry })
}

//! The job as a whole: its name, its cluster, its windows and its output.

use std::time::Duration;

use super::Purpose;
use super::output::Reads;
use super::query::Compiled;
use super::section::{Read, Section, Setting};
use super::{input, output, overload, query, runtime, work};
use crate::job::plan::{Connection, Options, Plan, Spec, Work};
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
pub const PANES_MAX: i64 = 10_080;

const WINDOW_KEYS: [&str; 5] = ["size", "every", "lateness", "idle_after", "max_wait"];

/// Kafka's limit is 249, and `-partials` must fit too.
const NAME_MAX: usize = 240;

pub fn read(root: Section<'_>, purpose: Purpose) -> Read<Spec> {
    let tables =
        ["name", "kafka", "input", "window", "aggregate", "query", "repartition", "overload", "runtime", "output"];
    root.allow(&tables)?;
    let name = needed(&root, "name", "\"errors\"", purpose)?.map_or(Ok("try".into()), |name| kafka_name(&name))?;
    let kafka = connection(&root.section("kafka")?)?;
    let mut input = input::read(&root, purpose, None)?;
    let queries = query::read(&root, &mut input)?;
    input.default_time(&root)?;
    let work = work::read(&root, &mut input.named)?;
    let (window, copies) = (root.section("window")?, matches!(work, Work::Repartition(_)));
    let own_windows = (queries.is_empty() && !copies).then(|| windows(&window)).transpose()?;
    if let Some(length) = window.get("size").or(window.get("every")).filter(|_| own_windows.is_none()) {
        return Err(
            length.error("each query has windows of its own", "remove it, and write `TUMBLE` or `HOP` in the SQL")
        );
    }
    window.allow(&WINDOW_KEYS)?;
    let idle_after = if copies { None } else { idle_after(&window)? };

    let bound: Vec<_> = queries.iter().map(|query| (query.name, &query.bound)).collect();
    let compiled = Compiled::new(&mut input.named, &bound, lateness(&window)?);
    let compiled = compiled.map_err(|(at, error)| queries[at].sql.error_within(&queries[at].text, error))?;
    let (input, windows) = (input.finish(), own_windows.unwrap_or(compiled.grid()));
    let overload = overload::read(&root.section("overload")?, &input.topics)?;
    let mut runtime = runtime::read(&root.section("runtime")?, &work)?;
    // The dashboard has the rows of `[aggregate]` only.
    runtime.show_rows &= queries.is_empty();
    let reads = Reads { name: &name, topics: &input.topics };
    let output = output::read(&root, &reads, input.registry.clone(), &queries, purpose)?;
    let options = Options {
        max_wait: window.read("max_wait", positive)?,
        topic_config: topic_config(&root.section("output")?.section("topic_config")?, copies)?,
        ..runtime::options(&root.section("runtime")?)?
    };
    let plan = Plan { name, kafka, input, windows, idle_after, work, overload, runtime, output };
    let mut pipeline = compiled.into_pipeline(&plan);
    output::assign(&root, &plan, &queries, &mut pipeline.queries)?;
    Ok(Spec { plan, options, pipeline })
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

pub fn connection(section: &Section<'_>) -> Read<Connection> {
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

fn windows(section: &Section<'_>) -> Read<Windows> {
    section.allow(&WINDOW_KEYS)?;
    let size = positive(&section.require("size", "\"10s\"")?)?;
    let every = section.read("every", |setting| match positive(setting)? {
        every if size % every != 0 => Err(setting.error("it does not divide `size`", "make `size` a multiple of it")),
        every if size / every > PANES_MAX => {
            Err(setting.error(format_args!("a window would have more than {PANES_MAX} hops"), "use a longer hop"))
        }
        every => Ok(every),
    })?;
    Ok(Windows { size, every: every.unwrap_or(size), lateness: lateness(section)? })
}

fn lateness(section: &Section<'_>) -> Read<Millis> {
    Ok(section.read("lateness", Setting::millis)?.unwrap_or(0))
}

fn idle_after(section: &Section<'_>) -> Read<Option<Duration>> {
    let idle_after = section.read("idle_after", |setting| match setting.scalar()?.as_str() {
        "off" => Ok(None),
        _ => setting.duration().map(Some),
    })?;
    Ok(idle_after.unwrap_or(Some(Duration::from_secs(5))))
}

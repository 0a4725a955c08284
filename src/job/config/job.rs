//! The job as a whole: its name, its cluster and its output.

use super::Purpose;
use super::output::Reads;
use super::query::Compiled;
use super::section::{Read, Section, Setting};
use super::{input, output, overload, query, runtime, table, window, work};
use crate::job::pipeline::Pipeline;
use crate::job::plan::{Connection, Options, Plan, Spec, Work};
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

/// Kafka's limit is 249, and `-partials` must fit too.
const NAME_MAX: usize = 240;

pub fn read(root: Section<'_>, purpose: Purpose) -> Read<Spec> {
    let tables = [
        "name",
        "kafka",
        "input",
        "window",
        "aggregate",
        "query",
        "table",
        "repartition",
        "overload",
        "runtime",
        "output",
    ];
    root.allow(&tables)?;
    let name = needed(&root, "name", "\"errors\"", purpose)?.map_or(Ok("try".into()), |name| kafka_name(&name))?;
    let kafka = connection(&root.section("kafka")?)?;
    let mut input = input::read(&root, purpose, None)?;
    input.named.tables = table::read(&root, &input)?;
    if let Some(table) = root.get("table").filter(|_| root.get("query").is_none()) {
        return Err(table.error("only SQL can join a table", "write the job as `[query.NAME]`, or remove it"));
    }
    let window = root.section("window")?;
    let common = window::common(&window)?;
    let queries = query::read(&root, common, &mut input)?;
    input.default_time(&root)?;
    let work = work::read(&root, &mut input.named)?;
    let copies = matches!(work, Work::Repartition(_));
    let own_windows = (queries.is_empty() && !copies).then(|| window::own(&window, common)).transpose()?;
    if let Some(length) = window.get("size").or(window.get("every")).filter(|_| own_windows.is_none()) {
        return Err(
            length.error("each query has windows of its own", "remove it, and write `TUMBLE` or `HOP` in the SQL")
        );
    }
    let idle_after = common.idle_after.filter(|_| !copies);
    let outline = own_windows.map(|windows| work::outline(&root, &input.named, &work, windows)).transpose()?.flatten();
    // Only watermarks can tell that a job has got to its stop, so it keeps time even if no query has windows.
    let needs_clock = input.stop.is_some() && queries.iter().all(|query| query.windows.is_none());
    let own_windows =
        own_windows.or(needs_clock.then(|| Windows { lateness: common.lateness, ..Windows::NONE }.into()));

    let named = Vec::from_iter(queries.iter().map(|query| (query.name, &query.bound, query.windows)));
    let compiled = Compiled::new(&mut input, &named, own_windows);
    let compiled = compiled.map_err(|(at, error)| queries[at].sql.error_within(&queries[at].text, error))?;
    let keep = overload::keep(&root.section("overload")?, &mut input.named)?;
    let (start_at, input, windows) = (input.start_at, input.finish(), compiled.grid());
    let overload = overload::read(&root.section("overload")?, &input.topics)?;
    let runtime = runtime::read(&root.section("runtime")?, &work)?;
    let reads = Reads { name: &name, topics: &input.topics };
    let output = output::read(&root, &reads, input.registry.clone(), &queries, purpose)?;
    let options = Options {
        max_wait: common.max_wait,
        start_at,
        topic_config: topic_config(&root.section("output")?.section("topic_config")?, copies)?,
        ..runtime::options(&root.section("runtime")?)?
    };
    let plan = Plan { name, kafka, input, windows, idle_after, work, overload, runtime, output };
    let mut pipeline = Pipeline { keep, ..compiled.into_pipeline(&plan, outline) };
    output::assign(&root, &plan, &queries, &mut pipeline)?;
    let prometheus = output::prometheus(&root.section("output")?, &pipeline)?;
    Ok(Spec { plan, options: Options { prometheus, ..options }, pipeline })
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

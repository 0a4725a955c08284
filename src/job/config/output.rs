//! `[output]`, and where each query writes and in what shape.

use std::collections::BTreeSet;

use super::job::{kafka_name, needed};
use super::query::Declared;
use super::section::{Read, Section, Setting};
use super::{Purpose, registry};
use crate::job::pipeline::{Column, Content, Pipeline, Query, Role, Says, Shape};
use crate::job::plan::{Encoding, Output, Plan, Registry};
use crate::model::window_spec::WindowSpec;

/// What a flat row has beside its columns.
const FLAT_FIELDS: [&str; 10] =
    ["window_start", "window_end", "seen", "unread", "exact", "final", "revision", "retracted", "job", "epoch"];
const FLAT_FIELDS_OF_AGGREGATE: [&str; 4] = ["rank", "overflow", "shard", "shards"];

/// What the job reads, and so may not write.
pub struct Reads<'a> {
    pub name: &'a str,
    pub topics: &'a [String],
}

impl Reads<'_> {
    fn writable(&self, setting: &Setting<'_>, suffix: &str) -> Read<String> {
        let topic = kafka_name(setting)? + suffix;
        if self.topics.contains(&topic)
            || ["-partials", "-debts"].iter().any(|it| topic == format!("{}{it}", self.name))
        {
            let cause = format_args!("the job would read its own output from `{topic}`, and never come to an end");
            return Err(setting.error(cause, "write to another topic"));
        }
        Ok(topic)
    }
}

pub fn read(
    root: &Section<'_>,
    reads: &Reads<'_>,
    registry: Option<Registry>,
    queries: &[Declared<'_>],
    purpose: Purpose,
) -> Read<Output> {
    let section = root.section("output")?;
    section.allow(&[
        "topic",
        "ledger",
        "dead_letters",
        "format",
        "shape",
        "registry",
        "partitions",
        "topic_config",
        "prometheus",
    ])?;
    let encodings = [("json", Encoding::Json), ("avro", Encoding::Avro)];
    let encoding = section.read("format", |setting| setting.choice(&encodings))?.unwrap_or(Encoding::Json);
    let registry = section.read("registry", registry::read)?.or(registry).filter(|_| encoding == Encoding::Avro);
    let partitions = section.read("partitions", |setting| setting.integer(1..=10_000))?;
    // If each query has a topic of its own, the ledger and the dead letters can take the job's name.
    let all_have_topics = !queries.is_empty() && queries.iter().all(|query| query.section.get("topic").is_some());
    let rows = match all_have_topics {
        true => section.get("topic"),
        false => needed(&section, "topic", "\"log-counts\"", purpose)?,
    };
    let name = root.get("name").filter(|_| all_have_topics);
    let Some(stem) = rows.as_ref().or(name.as_ref()) else {
        let (topic, ledger, dead_letters) = Default::default();
        return Ok(Output { topic, ledger, dead_letters, partitions, encoding, registry });
    };
    let topic = reads.writable(
        rows.as_ref().or(queries.first().and_then(|it| it.section.get("topic")).as_ref()).unwrap_or(stem),
        "",
    )?;
    let beside = |key: &str, suffix: &str| match section.get(key) {
        Some(own) if root.get("repartition").is_some() && kafka_name(&own)? == topic => {
            Err(own.error("these rows would be mixed with the copied records", "write to another topic"))
        }
        Some(own) => reads.writable(&own, ""),
        None => reads.writable(stem, suffix),
    };
    Ok(Output {
        ledger: beside("ledger", "-ledger")?,
        dead_letters: beside("dead_letters", "-dead")?,
        topic,
        partitions,
        encoding,
        registry,
    })
}

/// Gives each query its topic and its shape. `declared` is empty for `[aggregate]`.
pub fn assign(root: &Section<'_>, plan: &Plan, declared: &[Declared<'_>], pipeline: &mut Pipeline) -> Read<()> {
    let Pipeline { queries, windowings, keep, .. } = pipeline;
    let is_early = |windows: &WindowSpec| windows.timing.emit_every.is_some();
    let (output, reads) = (root.section("output")?, Reads { name: &plan.name, topics: &plan.input.topics });
    if let Some(shape) = output.get("shape").filter(|_| queries.is_empty()) {
        return Err(shape.error("a job with `[repartition]` copies records as they are", "remove it"));
    }
    for at in 0..queries.len() {
        let own = |key| declared.get(at).and_then(|query| query.section.get(key));
        let (shape, (earlier, rest)) = (own("shape").or(output.get("shape")), queries.split_at_mut(at));
        let query = &mut rest[0];
        query.topic = own("topic").map_or(Ok(plan.output.topic.clone()), |topic| reads.writable(&topic, ""))?;
        query.shape = shape.as_ref().map_or(Ok(Shape::Nested), |shape| shape.choice(&Shape::NAMES))?;
        if let Some(aggregate) = &query.aggregate {
            let is_nested = query.shape == Shape::Nested;
            // The released schema of `[aggregate]` has room for the intervals of counts, and grows only where it must.
            let needs_room = plan.overload.deadline().is_some() && !aggregate.group_by().values.only_counts();
            query.says = Says {
                open: if is_nested {
                    windowings.iter().any(is_early)
                } else {
                    is_early(&windowings[aggregate.windowing])
                },
                unscanned: keep.is_some(),
                doubts: is_nested && (query.name.is_some() || needs_room),
            };
        }
        let Some(place) = own("sql").or(shape) else { continue };
        let has_own_schema = |query: &Query| query.shape == Shape::Flat || query.aggregate.is_none();
        if let Some(name) = clash(query) {
            return Err(place.error(
                format_args!("a flat row would have two fields called `{name}`"),
                "give the column another name",
            ));
        } else if plan.output.encoding == Encoding::Json {
            continue;
        }
        if let Some(column) = query.columns.iter().find(|it| has_own_schema(query) && !is_avro_name(&it.name)) {
            let is_star = matches!(column.content, Content::Members(..));
            let fix = if is_star { "list the columns" } else { "give the column a name of letters, digits and `_`" };
            return Err(place.error(format_args!("`{}` cannot be a field of an Avro schema", column.name), fix));
        }
        let mut sharing = earlier.iter().filter(|other| other.topic == query.topic && !query.topic.is_empty());
        if let Some(other) = sharing.find(|other| has_own_schema(other) || has_own_schema(query)) {
            let cause = format_args!("query `{}` writes another Avro schema to `{}`", other.label(), query.topic);
            return Err(place.error(cause, "give each a `topic` of its own"));
        }
    }
    Ok(())
}

/// Reads `output.prometheus`, and refuses columns that could not be told apart there.
pub fn prometheus(section: &Section<'_>, pipeline: &Pipeline) -> Read<bool> {
    let Some(setting) = section.get("prometheus") else { return Ok(false) };
    if !setting.boolean()? {
        return Ok(false);
    } else if pipeline.gauged().next().is_none() {
        return Err(setting.error("it shows the newest closed window, and this job has none", "remove it"));
    }
    for (_, query) in pipeline.gauged() {
        let (mut labels, mut values) = (BTreeSet::from(["query".to_owned()]), BTreeSet::new());
        let is_bad = |column: &&Column| match (column.role, column.metric_name()) {
            (Role::Key, name) => !is_avro_name(&name) || name.starts_with("__") || !labels.insert(name),
            (Role::Value, name) => !values.insert(name),
            (Role::Window, _) => false,
        };
        if let Some(column) = query.columns.iter().find(is_bad) {
            let cause = format_args!(
                "`{}` would be `{}` in Prometheus, which is taken or not allowed",
                column.name,
                column.metric_name()
            );
            return Err(setting.error(cause, "give the column another name"));
        }
    }
    Ok(true)
}

fn is_avro_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_')
}

/// A name that the query's flat rows would have twice.
fn clash(query: &Query) -> Option<String> {
    query.aggregate.as_ref().filter(|_| query.shape == Shape::Flat)?;
    let more = if query.name.is_some() { &["query"] } else { &FLAT_FIELDS_OF_AGGREGATE[..] };
    let values = query.columns.iter().filter(|column| column.role == Role::Value);
    let bounds = values.flat_map(|column| ["low", "high", "bound"].map(|end| format!("{}_{end}", column.name)));
    let mut taken: BTreeSet<String> = FLAT_FIELDS
        .iter()
        .chain(more)
        .chain(query.says.open.then_some(&"open"))
        .chain(query.says.unscanned.then_some(&"unscanned"))
        .map(|&name| name.into())
        .chain(bounds)
        .collect();
    query
        .columns
        .iter()
        .filter(|column| !column.is_window_field())
        .map(|it| it.name.clone())
        .find(|name| !taken.insert(name.clone()))
}

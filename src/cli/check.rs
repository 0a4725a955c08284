//! `dslash check`

use std::io::Write;
use std::path::PathBuf;

use super::job_file;
use crate::job::config::Purpose;
use crate::job::edition::Changes;
use crate::job::pipeline::{Query, Role, Shape};
use crate::job::plan::{Plan, Spec};
use crate::kafka::{self, Acl, Admin, Operation, Resource, registry};
use crate::model::failure;
use crate::observe::clock;
use crate::record::survey::{Survey, printable};
use crate::record::{Field, spell};
use crate::runtime::{self, preflight};

/// About how many recent records of each topic are looked at.
const SAMPLE_RECORDS: i64 = 2_000;

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  dslash check job.toml
  dslash check job.toml --connect
  dslash check job.toml --schemas")]
pub struct Args {
    /// The job file
    job: PathBuf,
    /// Also reach the brokers and the registry, and say what `run` would add, drop or refuse; nothing is created
    #[arg(long)]
    connect: bool,
    /// Print only the Avro schema that each output topic would get, as one JSON object a line
    #[arg(long, conflicts_with = "connect")]
    schemas: bool,
}

pub fn main(args: &Args) -> anyhow::Result<()> {
    let spec = job_file::load(&args.job, Purpose::Kafka)?;
    let (plan, mut out) = (&spec.plan, std::io::stdout().lock());
    let registries = [&plan.input.registry, &plan.output.registry];
    let [input_registry, output_registry] = registries.map(|it| it.as_ref().map(registry::Client::new).transpose());
    let clients = [input_registry?, output_registry?];
    if args.schemas {
        for (topic, schema) in runtime::schemas(&spec) {
            writeln!(out, "{}", serde_json::json!({ "topic": topic, "schema": schema.parse::<serde_json::Value>()? }))?;
        }
        return Ok(());
    }
    job_file::load_tables(&spec)?;
    writeln!(out, "{}: job `{}` is valid", args.job.display(), plan.name)?;
    for query in spec.pipeline.queries.iter().filter(|query| query.name.is_some()) {
        describe(&spec, query).iter().try_for_each(|line| writeln!(out, "{}", printable(line)))?;
    }
    match &spec.pipeline.keep {
        Some(keep) if keep.reads_body && keep.sieve.is_none() => {
            writeln!(out, "a scan for `keep` parses every record")?
        }
        Some(_) => writeln!(out, "a scan for `keep` parses only the records that may match")?,
        None => {}
    }
    if !args.connect {
        return Ok(());
    }
    for (client, which) in clients.iter().zip(["input", "output"]) {
        if let Some(client) = client {
            client.probe()?;
            writeln!(out, "the {which}'s schema registry answers")?;
        }
    }
    clients[1].iter().try_for_each(|client| preflight::schemas(&spec, client))?;
    let admin = Admin::new(&plan.kafka)?;
    let inputs = runtime::input_partitions(plan, &admin)?;
    check_acls(&spec, &admin)?;
    runtime::tables::load(&spec)?;
    for table in &spec.pipeline.tables {
        let (name, rows) = (printable(&table.source.name), table.rows.read());
        writeln!(out, "joins table `{name}`: {} rows in {}", rows.count(), bytesize::ByteSize(rows.bytes as u64))?;
    }
    let mut survey = spec.pipeline.survey(plan);
    for (topic, &partitions) in plan.input.topics.iter().zip(&inputs) {
        writeln!(out, "reads `{topic}`: {partitions} partitions")?;
        survey.set_topic(topic);
        sample(plan, (topic, partitions), clients[0].as_ref(), &mut survey)?;
    }
    for (topic, partitions) in preflight::topics(&spec, &admin, inputs.iter().sum())? {
        match partitions {
            Some(partitions) => writeln!(out, "writes `{topic}`: {partitions} partitions")?,
            None => writeln!(out, "writes `{topic}`: will be created")?,
        }
    }
    let sampled = survey.readable + survey.unreadable;
    writeln!(out, "sampled {sampled} recent records")?;
    if let Some(detail) = &survey.detail {
        tracing::warn!("{} of them cannot be read, such as: {}", survey.unreadable, printable(detail));
    }
    survey.complaints().iter().for_each(|complaint| tracing::warn!("{complaint}"));
    let changes = preflight::stored_state(spec, &admin, &inputs)?;
    writeln!(out, "{}", if changes.is_some() { "goes on from what it has stored" } else { "starts afresh" })?;
    changes.iter().flat_map(Changes::words).try_for_each(|line| writeln!(out, "{}", printable(&line)))?;
    Ok(())
}

/// What a query reads, where it writes, and its columns.
fn describe(spec: &Spec, query: &Query) -> Vec<String> {
    let field = |field: &Field| match field {
        Field::Path(path) if path.is_empty() => "*".into(),
        Field::Path(path) => spell(path),
        _ => field.to_string(),
    };
    let fields = if query.reads.is_empty() {
        "no field".into()
    } else {
        Vec::from_iter(query.reads.iter().map(field)).join(", ")
    };
    let shape = if query.shape == Shape::Flat { "flat" } else { "nested" };
    let rows = match query.aggregate.as_ref().map(|aggregate| spec.pipeline.windowings[aggregate.windowing]) {
        None => "a row for each record".into(),
        Some(windows) => format!("a {shape} row for each group and {}", windows.kind.words()),
    };
    let width = query.columns.iter().map(|column| column.name.chars().count()).max().unwrap_or(0);
    let columns = query.columns.iter().enumerate().map(|(at, column)| {
        let (label, role) =
            (if at == 0 { "columns" } else { "" }, if column.role == Role::Key { ", in the key" } else { "" });
        format!("  {label:7}  {:width$}  {}{role}", column.name, column.type_of)
    });
    let head = [
        format!("query `{}`", query.label()),
        format!("  reads    {fields} of `{}`", spec.plan.input.topics.join("`, `")),
        format!("  writes   {rows} to `{}`", query.topic),
    ];
    head.into_iter().chain(columns).collect()
}

/// Those on the topics that exist. The rest cannot be tried without joining the job's groups or fencing an instance.
fn check_acls(spec: &Spec, admin: &Admin) -> anyhow::Result<()> {
    let plan = &spec.plan;
    let (partials, debts, output) = (plan.partials_topic(), plan.debts_topic(), &plan.output);
    let read = plan.input.topics.iter().chain([&partials, &debts]).map(|topic| (Operation::Read, topic));
    let written =
        spec.pipeline.row_topics(plan).into_iter().chain([&output.ledger, &output.dead_letters, &partials, &debts]);
    let needed = read.chain(written.map(|topic| (Operation::Write, topic))).chain([(Operation::Delete, &partials)]);
    let missing = needed.filter(|&(operation, topic)| admin.forbids(operation, topic));
    let missing: Vec<_> =
        missing.map(|(operation, topic)| Acl(operation, Resource::Topic(topic)).to_string()).collect();
    anyhow::ensure!(missing.is_empty(), missing.join("\n"));
    Ok(())
}

fn sample(
    plan: &Plan,
    topic: (&str, i32),
    client: Option<&registry::Client>,
    survey: &mut Survey<'_>,
) -> failure::Result<()> {
    let mut looked_up = Ok(());
    let read = kafka::recent::read(&plan.kafka, topic, SAMPLE_RECORDS, clock::now().wall, |_, record| {
        let unknown = survey.unknown_schemas(record);
        if let Some(client) = client.filter(|_| !unknown.is_empty() && looked_up.is_ok()) {
            looked_up = client.look_up(&plan.input.decoder, &unknown);
        }
        survey.add(record);
    });
    // A job waits out what can spoil a sample, such as retention deleting the records as they are read.
    read.err().iter().for_each(|error| tracing::warn!("cannot sample `{}`: {error}", topic.0));
    looked_up
}

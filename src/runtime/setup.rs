//! What a run needs before it can start: its input, its own topics, and its name.

use std::sync::Arc;

use super::instance::Instance;
use super::{Error, target};
use crate::engine::driver::Ends;
use crate::engine::output::{LEDGER_SCHEMA, ROW_SCHEMA};
use crate::job::plan::{Job, MESSAGE_BYTES, Plan, SchemaIds};
use crate::kafka::registry;
use crate::kafka::{self, Admin, Group, Settings, TopicSpec, Topics, Writer};
use crate::observe::{Part, Shared};

/// Every batch writes to each merge partition, so more than the instances can use only slows commits.
const MERGE_PARTITIONS_DEFAULT_MAX: i32 = 4;

/// Merge partitions divide `max_groups` among them, and one can overflow while another has room. Under this many
/// groups that would show, and one partition can do all the work.
const GROUPS_TO_SHARE: usize = 100_000;

/// Partials are deleted by trimming alone: a window may stay open for longer than any retention. The broker frees
/// only whole segments, so they are short.
const PARTIALS_SETTINGS: [(&str, &str); 6] = [
    ("cleanup.policy", "delete"),
    ("retention.ms", "-1"),
    ("retention.bytes", "-1"),
    ("segment.bytes", "16777216"),
    ("segment.ms", "120000"),
    ("max.message.bytes", "2097152"),
];

/// A debt is deleted once it is cleared. Small segments let compaction get to it soon, which keeps a restart quick.
const DEBTS_SETTINGS: [(&str, &str); 4] = [
    ("cleanup.policy", "compact"),
    ("segment.bytes", "4194304"),
    ("segment.ms", "120000"),
    ("delete.retention.ms", "120000"),
];

pub struct Deployment {
    pub job: Arc<Job>,
    /// Where the input ended at the start, for a run that drains.
    pub drain: Option<Ends>,
    pub settings: Settings,
    pub input: Arc<Group>,
    instance: Instance,
    /// The least `max.message.bytes` among the topics written to, and at most the client's own default.
    batch_bytes: usize,
}

/// The partition count of each input topic.
pub fn input_partitions(plan: &Plan, admin: &Admin) -> kafka::Result<Vec<i32>> {
    let missing = |topic| kafka::Error::Transient(format!("input topic `{topic}` does not exist"));
    plan.input.topics.iter().map(|topic| admin.partitions(topic)?.ok_or_else(|| missing(topic))).collect()
}

/// Waits for the cluster and the input. `None` if the run stops first.
pub fn deploy(plan: Plan, admin: &Admin, drain: bool, shared: &Shared) -> Result<Option<Deployment>, Error> {
    let instance = Instance::claim(&plan);
    let settings = Settings::new(&plan.kafka);
    let input = Arc::new(Group::new(settings.clone(), &plan.name, &instance.name, plan.input.topics.clone())?);
    let prepare = || {
        let partitions = input_partitions(&plan, admin)?;
        let drain = drain.then(|| input.ends(&partitions)).transpose()?;
        let merge_partitions = create_topics(&plan, admin, partitions.iter().sum())?;
        let target = plan.repartition().map(|_| target::inspect(&plan, admin)).transpose()?;
        Ok((drain, merge_partitions, target, admin.topic_id(&plan.epoch_topic())?))
    };
    let Some((drain, merge_partitions, target, topic_id)) = shared.insist(Part::Input, prepare)? else {
        return Ok(None);
    };
    let Some(schema_ids) = shared.insist(Part::Registry, || register_schemas(&plan))? else { return Ok(None) };
    shared.status.clear(Part::Registry);
    warn_of_replication(&plan, admin);
    let limit = |topic| admin.message_limit(topic).map_or(MESSAGE_BYTES, |limit| limit.min(MESSAGE_BYTES));
    let dead_letter_bytes = limit(&plan.output.dead_letters);
    let batch_bytes = dead_letter_bytes.min(limit(&plan.output.topic)).min(limit(&plan.output.ledger));
    let batch_bytes = target.map_or(batch_bytes, |target| batch_bytes.min(target.record_bytes));
    // All instances see the same id, and starting afresh makes a new one.
    let job = Job::new(plan, format!("{:06x}", topic_id & 0xff_ffff), merge_partitions, dead_letter_bytes);
    let job = Arc::new(Job { target: target.unwrap_or(job.target), schema_ids, ..job });
    shared.telemetry.identify(&instance.name, &job.epoch);
    tracing::info!(
        instance = instance.name,
        epoch = job.epoch,
        workers = job.plan.runtime.workers,
        "starting job `{}`",
        job.plan.name
    );
    Ok(Some(Deployment { job, drain, settings, input, instance, batch_bytes }))
}

fn warn_of_replication(plan: &Plan, admin: &Admin) {
    let (topic, input) =
        (plan.epoch_topic(), plan.input.topics.iter().filter_map(|topic| admin.replication(topic)).max());
    if let Some((own, input)) = admin.replication(&topic).zip(input).filter(|(own, input)| own < input) {
        tracing::warn!(
            "`{topic}` has a replication factor of {own} where the input has {input}, so the job survives less than its \
             input does; raise it, and the cluster's `default.replication.factor`"
        );
    }
}

fn register_schemas(plan: &Plan) -> kafka::Result<SchemaIds> {
    let Some(client) = plan.output.registry.as_ref().map(registry::Client::new).transpose()? else {
        return Ok(SchemaIds::default());
    };
    let rows = plan.repartition().is_none().then(|| client.register(&plan.output.topic, ROW_SCHEMA)).transpose()?;
    Ok(SchemaIds { rows, ledger: Some(client.register(&plan.output.ledger, LEDGER_SCHEMA)?) })
}

/// Returns the number of merge partitions.
fn create_topics(plan: &Plan, admin: &Admin, input_partitions: i32) -> kafka::Result<i32> {
    let output = &plan.output;
    let (partitions, copies) = (output.partitions.unwrap_or(input_partitions), plan.repartition().is_some());
    if copies {
        target::ensure(plan, admin, partitions)?;
    } else {
        admin.ensure(&TopicSpec { name: &output.topic, partitions, settings: &[] })?;
    }
    for name in [&output.ledger, &output.dead_letters] {
        admin.ensure(&TopicSpec { name, partitions: 1, settings: &[] })?;
    }
    if copies || plan.overload.deadline().is_some() {
        admin.ensure(&TopicSpec { name: &plan.debts_topic(), partitions: 1, settings: &DEBTS_SETTINGS })?;
    }
    if copies {
        return Ok(0);
    }
    let (name, wanted) = (plan.partials_topic(), plan.runtime.merge_partitions);
    let most = if plan.aggregation().max_groups < GROUPS_TO_SHARE { 1 } else { MERGE_PARTITIONS_DEFAULT_MAX };
    let partitions = wanted.unwrap_or(input_partitions.min(most));
    let merge_partitions = admin.ensure(&TopicSpec { name: &name, partitions, settings: &PARTIALS_SETTINGS })?;
    match wanted {
        _ if merge_partitions > 1 && plan.aggregation().top.is_some() => Err(kafka::Error::Fatal(format!(
            "`aggregate.top` needs one merge partition, but their number is fixed for the job's life and `{name}` has \
             {merge_partitions}. Run `dslash reset`, or give the job another `name`"
        ))),
        Some(wanted) if wanted != merge_partitions => Err(kafka::Error::Fatal(format!(
            "`runtime.merge_partitions` is {wanted}, but it is fixed for the job's life and `{name}` has {merge_partitions}. \
             Set it to {merge_partitions}, or start afresh with `dslash reset`"
        ))),
        _ => Ok(merge_partitions),
    }
}

impl Deployment {
    pub fn merge_group(&self) -> kafka::Result<Group> {
        let plan = &self.job.plan;
        Group::new(self.settings.clone(), &plan.merge_group(), &self.instance.name, vec![plan.partials_topic()])
    }

    /// The writer of the stage that reads `partitions` as `group`.
    pub fn writer(&self, group: &str, read: Vec<String>) -> Writer {
        let plan = &self.job.plan;
        let (rows, ledger) = (plan.output.topic.clone(), plan.output.ledger.clone());
        let (dead_letters, partials) = (plan.output.dead_letters.clone(), plan.partials_topic());
        let topics = Topics { rows, ledger, dead_letters, partials, debts: plan.debts_topic(), sources: read };
        // No name has a colon, so no two groups and instances make the same id.
        let id = format!("{group}:{}", self.instance.name);
        let settings = self.settings.clone().producing(plan.runtime.memory, self.batch_bytes);
        Writer::new(if plan.repartition().is_some() { settings.copying() } else { settings }, &id, topics)
    }
}

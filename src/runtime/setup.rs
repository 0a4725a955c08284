//! What a run needs before it can start: its input, its own topics, and its name.

use std::sync::Arc;

use super::instance::Instance;
use super::{Error, target_topic, topics};
use crate::engine::continuity::TopicIds;
use crate::engine::driver::Ends;
use crate::engine::output::{LEDGER_SCHEMA, ROW_SCHEMA};
use crate::job::plan::{Job, MESSAGE_BYTES, Options, Plan, SchemaIds, Spec};
use crate::kafka::registry;
use crate::kafka::{self, Admin, Group, Settings, Topics, Writer};
use crate::observe::{Part, Shared};

pub struct Deployment {
    pub job: Arc<Job>,
    pub options: Options,
    pub topic_ids: TopicIds,
    /// Where the input ended at the start, for a run that drains.
    pub drain: Option<Ends>,
    pub settings: Settings,
    pub input: Arc<Group>,
    /// `None` in a job that repartitions.
    pub merge: Option<Arc<Group>>,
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
pub fn deploy(spec: Spec, admin: &Admin, drain: bool, shared: &Shared) -> Result<Option<Deployment>, Error> {
    let (instance, mut settings) = (Instance::claim(&spec.plan), Settings::new(&spec.plan.kafka));
    settings.forces_librdkafka = spec.options.forces_librdkafka;
    let (input, merge) = groups(&spec.plan, &settings, &instance.name)?;
    let prepare = || {
        let (plan, partitions) = (&spec.plan, input_partitions(&spec.plan, admin)?);
        topics::wanted(&spec, admin, partitions.iter().sum())?.iter().try_for_each(|it| admin.provide(it).map(drop))?;
        // The ids come before all else that is learnt of the topics, so that they vouch for it.
        let topic_ids = topics::ids(plan, admin)?;
        let drain = drain.then(|| input.ends(&partitions)).transpose()?;
        let target = plan.repartition().map(|_| target_topic::inspect(plan, admin)).transpose()?;
        match topics::inspect(plan, admin)? {
            0 if target.is_none() => {
                Err(kafka::Error::Transient(format!("`{}` does not exist", plan.partials_topic())))
            }
            merge_partitions => Ok((drain, merge_partitions, target, topic_ids)),
        }
    };
    let Some((drain, merge_partitions, target, topic_ids)) = shared.insist(Part::Input, prepare)? else {
        return Ok(None);
    };
    let Spec { plan, options } = spec;
    let Some(schema_ids) = shared.insist(Part::Registry, || register_schemas(&plan))? else { return Ok(None) };
    shared.status.clear(Part::Registry);
    warn_of_replication(&plan, admin);
    let limit = |topic| admin.message_limit(topic).map_or(MESSAGE_BYTES, |limit| limit.min(MESSAGE_BYTES));
    let dead_letter_bytes = limit(&plan.output.dead_letters);
    let batch_bytes = dead_letter_bytes.min(limit(&plan.output.topic)).min(limit(&plan.output.ledger));
    let batch_bytes = target.map_or(batch_bytes, |target| batch_bytes.min(target.record_bytes));
    let epoch = epoch(&plan, &topic_ids);
    let job = Job::new(plan, epoch, merge_partitions, dead_letter_bytes);
    let job = Arc::new(Job { target: target.unwrap_or(job.target), schema_ids, ..job });
    shared.telemetry.identify(&instance.name, &job.epoch);
    tracing::info!(
        instance = instance.name,
        epoch = job.epoch,
        workers = job.plan.runtime.workers,
        "starting job `{}`",
        job.plan.name
    );
    Ok(Some(Deployment { job, options, topic_ids, drain, settings, input, merge, instance, batch_bytes }))
}

/// All instances see the same id, and starting afresh makes a new one.
pub fn epoch(plan: &Plan, topic_ids: &TopicIds) -> String {
    format!("{:06x}", topic_ids.of(&plan.epoch_topic()) & 0xff_ffff)
}

/// The clients of the map stage's group, and of the merge stage's if there is one. Neither has joined.
pub fn groups(plan: &Plan, settings: &Settings, instance: &str) -> kafka::Result<(Arc<Group>, Option<Arc<Group>>)> {
    let group = |name: &str, topics| Group::new(settings.clone(), name, instance, topics).map(Arc::new);
    let merge = plan.repartition().is_none().then(|| group(&plan.merge_group(), vec![plan.partials_topic()]));
    Ok((group(&plan.name, plan.input.topics.clone())?, merge.transpose()?))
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

impl Deployment {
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

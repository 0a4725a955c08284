//! What a run needs before it can start: its input, its own topics, and its name.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::instance::Instance;
use super::threads::{both, each};
use super::writers::{Stage, Writers};
use super::{Error, target_topic, topics};
use crate::engine::continuity::TopicIds;
use crate::engine::driver::Ends;
use crate::engine::output::{Routes, schema};
use crate::job::plan::{Job, MESSAGE_BYTES, Plan, SchemaIds, Spec, Target};
use crate::job::program::{Outlet, Program};
use crate::kafka::registry;
use crate::kafka::{self, Admin, Group, Settings, Writer};
use crate::model::time::{Millis, Rfc3339};
use crate::observe::{Part, Shared, clock};
use crate::record::catalog::SchemaId;

pub struct Deployment {
    pub job: Arc<Program>,
    pub topic_ids: TopicIds,
    /// Where the input ended at the start, for a run that drains.
    pub drain: Option<Ends>,
    pub settings: Settings,
    pub input: Arc<Group>,
    /// `None` in a job that repartitions.
    pub merge: Option<Arc<Group>>,
    writers: Writers,
    /// The least `max.message.bytes` among the topics written to, and at most the client's own default.
    batch_bytes: usize,
    _instance: Instance,
}

/// What a job's state rests on.
struct Footing {
    topic_ids: TopicIds,
    drain: Option<Ends>,
    merge_partitions: i32,
    target: Option<Target>,
}

/// The partition count of each input topic.
pub fn input_partitions(plan: &Plan, admin: &Admin) -> kafka::Result<Vec<i32>> {
    plan.input.topics.iter().map(|topic| admin.partitions(topic)?.ok_or_else(|| topics::missing_input(topic))).collect()
}

/// Waits for the cluster and the input. `None` if the run stops first.
///
/// A start takes dozens of round trips, so those that do not depend on each other are made at once.
pub fn deploy(spec: Spec, admin: &Admin, drain: bool, shared: &Shared) -> Result<Option<Deployment>, Error> {
    let (instance, mut settings) = (Instance::claim(&spec.plan), Settings::new(&spec.plan.kafka));
    settings.forces_librdkafka = spec.options.forces_librdkafka;
    let (input, merge) = groups(&spec.plan, &settings, &instance.name)?;
    let writers = Writers::start(&spec.plan, &settings, &instance.name);
    let start_time = spec.options.start_at.map(|moment| moment.resolve(clock::now().wall));
    let prepare = || {
        let (plan, partitions) = (&spec.plan, input_partitions(&spec.plan, admin)?);
        let start = start_time.map(|time| start_offsets(&input, &partitions, time)).transpose()?;
        let (provided, no_editions) = both(
            || topics::provide(&spec, admin, partitions.iter().sum()),
            || topics::provide_for_editions(&spec, admin),
        );
        provided?;
        let (outputs, footing) = both(
            || {
                both(
                    || each(&topics::outputs(plan, &spec.pipeline), &|topic| measure(&spec, admin, topic)),
                    || weak_replication(plan, admin),
                )
            },
            || footing(plan, admin, || drain.then(|| input.ends(&partitions)).transpose()),
        );
        Ok((
            outputs.0.into_iter().collect::<kafka::Result<BTreeMap<_, _>>>()?,
            outputs.1,
            footing?,
            (start, no_editions),
        ))
    };
    let Some((outputs, warning, footing, (start, no_editions))) = shared.insist(Part::Input, prepare)? else {
        return Ok(None);
    };
    let Footing { topic_ids, drain, merge_partitions, target } = footing;
    let Some(mut ids) = shared.insist(Part::Registry, || register_schemas(&spec))? else { return Ok(None) };
    shared.status.clear(Part::Registry);
    warning.into_iter().for_each(|warning| tracing::warn!("{warning}"));
    let limits = outputs.values().map(|outlet| outlet.message_bytes);
    let batch_bytes = limits.fold(target.map_or(usize::MAX, |it| it.record_bytes), usize::min);
    let schema_ids = SchemaIds { ledger: ids.pop(), rows: ids.first().copied() };
    let mut program = Program::new(spec, |plan| {
        let (epoch, dead_letter_bytes) = (epoch(&plan, &topic_ids), outputs[&plan.output.dead_letters].message_bytes);
        let job = Job::new(plan, epoch, merge_partitions, dead_letter_bytes);
        Job { target: target.unwrap_or(job.target), schema_ids, ..job }
    });
    for (index, query) in program.pipeline.queries.iter().enumerate() {
        program.outlets[index] = Outlet { schema_id: ids.get(index).copied(), ..outputs[&query.topic] };
    }
    (program.start, program.stores_editions) = (start_time.zip(start), no_editions.is_none());
    no_editions.iter().for_each(|cause| {
        tracing::warn!("{cause}. The job runs, but a change of its values or queries will take a reset")
    });
    let job = Arc::new(program);
    shared.telemetry.describe(&job);
    shared.telemetry.identify(&instance.name, &job.epoch);
    tracing::info!(
        instance = instance.name,
        epoch = job.epoch,
        workers = job.plan.runtime.workers,
        "starting job `{}`",
        job.plan.name
    );
    let _instance = instance;
    Ok(Some(Deployment { job, topic_ids, drain, settings, input, merge, writers, batch_bytes, _instance }))
}

/// Where each input partition had got to at `time`, by Kafka's timestamps.
fn start_offsets(input: &Group, partitions: &[i32], time: Millis) -> kafka::Result<Ends> {
    if time > clock::now().wall {
        return Err(kafka::Error::Transient(format!("`input.start` is {}, which has not come yet", Rfc3339(time))));
    }
    // The ends come first, or a record that was written between the two questions would be passed over.
    let mut offsets = input.ends(partitions)?;
    offsets.extend(input.first_since(partitions, time.max(0))?);
    Ok(offsets)
}

/// What an output topic takes. Its partitions are counted only for a query that chooses among them.
fn measure(spec: &Spec, admin: &Admin, topic: &str) -> kafka::Result<(String, Outlet)> {
    let message_bytes = admin.message_limit(topic).map_or(MESSAGE_BYTES, |limit| limit.min(MESSAGE_BYTES));
    let chooses = spec.pipeline.queries.iter().any(|query| query.aggregate.is_none() && query.topic == topic);
    let partitions = if chooses { admin.partitions(topic)? } else { Some(1) };
    let partitions = partitions.ok_or_else(|| kafka::Error::Transient(format!("`{topic}` does not exist")))?;
    Ok((topic.into(), Outlet { schema_id: None, partitions, message_bytes }))
}

fn footing(
    plan: &Plan,
    admin: &Admin,
    ends: impl Fn() -> kafka::Result<Option<Ends>> + Sync,
) -> kafka::Result<Footing> {
    // The ids come before all else that is learnt of the topics, so that they vouch for it.
    let topic_ids = topics::ids(plan, admin)?;
    let target = || plan.repartition().map(|_| target_topic::inspect(plan, admin)).transpose();
    let (drain, (target, merge_partitions)) = both(ends, || both(target, || topics::inspect(plan, admin)));
    match (drain?, target?, merge_partitions?) {
        (_, None, 0) => Err(kafka::Error::Transient(format!("`{}` does not exist", plan.partials_topic()))),
        (drain, target, merge_partitions) => Ok(Footing { topic_ids, drain, merge_partitions, target }),
    }
}

/// The job on its topics as they are, for a command that only reads. It has no merge partitions if it has never run.
pub fn as_found(spec: Spec, admin: &Admin) -> Result<(Program, TopicIds), Error> {
    let (topic_ids, merge_partitions) = (topics::ids(&spec.plan, admin)?, topics::inspect(&spec.plan, admin)?);
    let epoch = epoch(&spec.plan, &topic_ids);
    Ok((Program::new(spec, |plan| Job::new(plan, epoch, merge_partitions, MESSAGE_BYTES)), topic_ids))
}

/// All instances see the same id, and starting afresh makes a new one.
fn epoch(plan: &Plan, topic_ids: &TopicIds) -> String {
    format!("{:06x}", topic_ids.of(&plan.epoch_topic()) & 0xff_ffff)
}

/// The clients of the map stage's group, and of the merge stage's if there is one. Neither has joined.
pub fn groups(plan: &Plan, settings: &Settings, instance: &str) -> kafka::Result<(Arc<Group>, Option<Arc<Group>>)> {
    let group = |name: &str, topics| Group::new(settings.clone(), name, instance, topics).map(Arc::new);
    let merge = plan.repartition().is_none().then(|| group(&plan.merge_group(), vec![plan.partials_topic()]));
    Ok((group(&plan.name, plan.input.topics.clone())?, merge.transpose()?))
}

/// A warning, if the job's own topics have fewer copies than its input.
fn weak_replication(plan: &Plan, admin: &Admin) -> Option<String> {
    let (topic, input) =
        (plan.epoch_topic(), plan.input.topics.iter().filter_map(|topic| admin.replication(topic)).max());
    let (own, input) = admin.replication(&topic).zip(input).filter(|(own, input)| own < input)?;
    Some(format!(
        "`{topic}` has a replication factor of {own} where the input has {input}, so the job survives less than its \
         input does; raise it, and the cluster's `default.replication.factor`"
    ))
}

/// Each topic that gets Avro, with its schema: that of each query, and last the ledger.
pub fn schemas(spec: &Spec) -> Vec<(&String, String)> {
    let rows = spec.pipeline.queries.iter().map(|query| (&query.topic, schema::of_rows(query)));
    rows.chain([(&spec.plan.output.ledger, schema::of_ledger(&spec.pipeline))]).collect()
}

/// The ids of [`schemas`], or none with no registry.
fn register_schemas(spec: &Spec) -> kafka::Result<Vec<SchemaId>> {
    let Some(client) = spec.plan.output.registry.as_ref().map(registry::Client::new).transpose()? else {
        return Ok(Vec::new());
    };
    schemas(spec).iter().map(|(topic, schema)| client.register(topic, schema)).collect()
}

impl Deployment {
    pub fn writer(&self, stage: Stage) -> Writer {
        self.writers.take(&self.job.plan, stage, self.batch_bytes).routed(Routes::new(&self.job))
    }
}

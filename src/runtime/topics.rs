//! The topics that a job writes: what it asks for when it creates them, and what it refuses in those that exist.

use std::collections::BTreeSet;

use super::{target_topic, threads};
use crate::engine::continuity::TopicIds;
use crate::job::pipeline::Pipeline;
use crate::job::plan::{Plan, Spec};
use crate::kafka::{self, Acl, Admin, NewTopic, Operation, Resource};

/// Every batch writes to each merge partition, so more than the instances can use only slows commits.
const MERGE_PARTITIONS_DEFAULT_MAX: i32 = 4;

/// Merge partitions divide `max_groups` among them, and one can overflow while another has room. Under this many
/// groups that would show, and one partition can do all the work.
const GROUPS_TO_SHARE: usize = 100_000;

const POLICY: &str = "cleanup.policy";

/// The settings of an internal topic.
struct Internal {
    required: &'static [(&'static str, &'static str)],
    /// Managed clusters refuse some of these. The job then only takes more disk.
    preferred: &'static [(&'static str, &'static str)],
    /// What another cleanup policy would do.
    harm: &'static str,
}

impl Internal {
    /// `asked` is `output.topic_config`.
    fn topic(&self, name: String, partitions: i32, asked: &[(String, String)]) -> NewTopic {
        let owned = |settings: &[(&str, &str)]| Vec::from_iter(settings.iter().map(|it| (it.0.into(), it.1.into())));
        let mut topic = NewTopic { name, partitions, required: owned(self.required), preferred: owned(self.preferred) };
        let is_free =
            |(name, _): &&(String, String)| self.required.iter().chain(self.preferred).all(|(own, _)| own != name);
        topic.required.extend(asked.iter().filter(is_free).cloned());
        topic
    }
}

/// Partials are deleted by trimming alone: a window may stay open for longer than any retention. The broker frees
/// only whole segments, so they are short.
const PARTIALS: Internal = Internal {
    required: &[(POLICY, "delete"), ("retention.ms", "-1"), ("retention.bytes", "-1")],
    preferred: &[("segment.bytes", "16777216"), ("segment.ms", "120000"), ("max.message.bytes", "2097152")],
    harm: "compaction would drop the partial aggregates of open windows",
};

/// A debt is deleted once it is cleared. Small segments let compaction get to it soon, which keeps a restart quick.
const DEBTS: Internal = Internal {
    required: &[(POLICY, "compact")],
    preferred: &[("segment.bytes", "4194304"), ("segment.ms", "120000"), ("delete.retention.ms", "120000")],
    harm: "retention would delete what the job still needs",
};

fn internal(plan: &Plan) -> impl Iterator<Item = (String, &'static Internal)> {
    let copies = plan.repartition().is_some();
    let debts = (copies || plan.overload.deadline().is_some()).then(|| (plan.debts_topic(), &DEBTS));
    debts.into_iter().chain((!copies).then(|| (plan.partials_topic(), &PARTIALS)))
}

/// The topics that users read: those of the rows, and last the ledger and the dead letters. Two of them may be one.
pub fn outputs<'a>(plan: &'a Plan, pipeline: &'a Pipeline) -> Vec<&'a String> {
    [pipeline.row_topics(plan), vec![&plan.output.ledger, &plan.output.dead_letters]].concat()
}

pub fn missing_input(topic: &str) -> kafka::Error {
    kafka::Error::Transient(format!("input topic `{topic}` does not exist"))
}

/// Creates those that are missing.
pub fn provide(spec: &Spec, admin: &Admin, input_partitions: i32) -> kafka::Result<()> {
    let (mut topics, mut names) = (wanted(spec, admin, input_partitions)?, BTreeSet::new());
    topics.retain(|topic| names.insert(topic.name.clone()));
    threads::each(&topics, &|topic| admin.provide(topic).map(drop)).into_iter().collect()
}

/// Every topic that the job writes, as it would create it.
pub fn wanted(spec: &Spec, admin: &Admin, input_partitions: i32) -> kafka::Result<Vec<NewTopic>> {
    let (plan, asked) = (&spec.plan, &spec.options.topic_config);
    let output =
        |name: &String| NewTopic { name: name.clone(), partitions: 1, required: asked.clone(), preferred: vec![] };
    let mut topics: Vec<_> = outputs(plan, &spec.pipeline).into_iter().map(output).collect();
    for topic in &mut topics[..spec.pipeline.row_topics(plan).len()] {
        topic.partitions = plan.output.partitions.unwrap_or(input_partitions);
    }
    if plan.repartition().is_some() {
        target_topic::add_settings(plan, admin, &mut topics[0])?;
    }
    for (name, settings) in internal(plan) {
        let partitions = if name == plan.partials_topic() { merge_partitions(plan, input_partitions) } else { 1 };
        topics.push(settings.topic(name, partitions, asked));
    }
    Ok(topics)
}

/// Makes sure of the debts topic, for the job's editions. Returns why it cannot be used, if it cannot. A job that never sheds
/// can run without, as it must where its user has no right to that topic.
pub fn provide_for_editions(spec: &Spec, admin: &Admin) -> Option<String> {
    let name = spec.plan.debts_topic();
    if spec.pipeline.edition.is_none() || internal(&spec.plan).any(|(needed, _)| needed == name) {
        return None;
    }
    let provided = admin.provide(&DEBTS.topic(name.clone(), 1, &spec.options.topic_config));
    let missing =
        [Operation::Read, Operation::Write].into_iter().find(|&it| provided.is_ok() && admin.forbids(it, &name));
    let refusal = provided.and_then(|_| inspect_settings(admin, &name, &DEBTS)).err().map(|error| error.to_string());
    refusal.or(missing.map(|operation| Acl(operation, Resource::Topic(&name)).to_string()))
}

fn merge_partitions(plan: &Plan, input_partitions: i32) -> i32 {
    let most = if plan.aggregation().max_groups < GROUPS_TO_SHARE { 1 } else { MERGE_PARTITIONS_DEFAULT_MAX };
    plan.runtime.merge_partitions.unwrap_or(input_partitions.min(most))
}

/// Refuses an internal topic that exists, and is not fit for the job. Returns the number of merge partitions.
pub fn inspect(plan: &Plan, admin: &Admin) -> kafka::Result<i32> {
    let mut merge_partitions = 0;
    for (name, wanted) in internal(plan) {
        let Some(partitions) = admin.partitions(&name)? else { continue };
        inspect_settings(admin, &name, wanted)?;
        if name == plan.partials_topic() {
            merge_partitions = inspect_merge_partitions(plan, partitions)?;
        }
    }
    Ok(merge_partitions)
}

fn inspect_settings(admin: &Admin, topic: &str, wanted: &Internal) -> kafka::Result<()> {
    let settings = admin.settings(topic)?;
    for &(name, value) in wanted.required {
        let Some(found) = settings.get(name).filter(|&found| found != value) else { continue };
        let (fault, cure) = (format!("topic `{topic}` has `{name}={found}`"), format!("Set `{name}={value}`"));
        if name == POLICY {
            return Err(kafka::Error::Fatal(format!("{fault}, so {}. {cure}", wanted.harm)));
        }
        // The merge stage notices what retention has taken, so this can stop a job but not make it wrong.
        tracing::warn!("{fault}. If that deletes what an open window needs, the job must be reset. {cure}");
    }
    Ok(())
}

fn inspect_merge_partitions(plan: &Plan, found: i32) -> kafka::Result<i32> {
    let name = plan.partials_topic();
    match plan.runtime.merge_partitions {
        _ if found > 1 && plan.aggregation().top.is_some() => Err(kafka::Error::Fatal(format!(
            "`aggregate.top` needs one merge partition, but their number is fixed for the job's life and `{name}` has \
             {found}. Run `dslash reset`, or give the job another `name`"
        ))),
        Some(wanted) if wanted != found => Err(kafka::Error::Fatal(format!(
            "`runtime.merge_partitions` is {wanted}, but it is fixed for the job's life and `{name}` has {found}. \
             Set it to {found}, or start afresh with `dslash reset`"
        ))),
        _ => Ok(found),
    }
}

/// The ids of the input topics, and of the internal ones that exist.
pub fn ids(plan: &Plan, admin: &Admin) -> kafka::Result<TopicIds> {
    let topics = Vec::from_iter(plan.input.topics.iter().cloned().chain(internal(plan).map(|(name, _)| name)));
    let found = admin.topic_ids(&topics)?;
    let ids = TopicIds(topics.into_iter().zip(found).filter_map(|(topic, id)| Some((topic, id?))).collect());
    if let Some(topic) = plan.input.topics.iter().find(|topic| !ids.0.contains_key(*topic)) {
        return Err(missing_input(topic));
    }
    if ids.0.values().any(|&id| id == 0) {
        tracing::warn!(
            "the broker gives topics no ids, so one that is deleted and created again can go unnoticed, and make rows \
             wrong; dslash needs Kafka 2.8 or later"
        );
    }
    Ok(ids)
}

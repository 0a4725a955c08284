//! All that a run would refuse at its start, found without creating a topic, joining a group or writing anything.

use std::sync::Arc;

use super::recovery::{Recoverer, debts_table};
use super::{Error, setup, target_topic, topics};
use crate::engine::continuity::TopicIds;
use crate::engine::map::MapStage;
use crate::engine::merge::MergeStage;
use crate::job::edition::Changes;
use crate::job::plan::Spec;
use crate::kafka::{Admin, Settings, registry};
use crate::model::block::{Line, TopicPartition};
use crate::observe::clock;
use crate::state::spill::Pool;

/// Returns each topic that the job writes, with its partition count if it exists.
pub fn topics(spec: &Spec, admin: &Admin, input_partitions: i32) -> Result<Vec<(String, Option<i32>)>, Error> {
    let mut found = Vec::new();
    for topic in topics::wanted(spec, admin, input_partitions)? {
        let partitions = admin.partitions(&topic.name)?;
        match partitions {
            None => admin.rehearse(&topic)?,
            Some(_) if spec.plan.repartition().is_some() && topic.name == spec.plan.output.topic => {
                target_topic::inspect(&spec.plan, admin)?;
            }
            Some(_) => {}
        }
        found.push((topic.name, partitions));
    }
    Ok(found)
}

/// Refuses a subject that would not take the schema of the job's Avro output.
pub fn schemas(spec: &Spec, client: &registry::Client) -> Result<(), Error> {
    Ok(setup::schemas(spec).iter().try_for_each(|(topic, schema)| client.rehearse(topic, schema))?)
}

/// Has both stages take up every partition from what is stored, as a run would. Returns what a run would add and
/// drop, or `None` if the job has never run.
pub fn stored_state(spec: Spec, admin: &Admin, input_partitions: &[i32]) -> Result<Option<Changes>, Error> {
    let (mut job, topic_ids) = setup::as_found(spec, admin)?;
    let (plan, merge_partitions) = (&job.plan, job.shards);
    let settings = Settings::new(&plan.kafka);
    let (group, merge_group) = setup::groups(plan, &settings, "check")?;
    let merge_group = merge_group.as_deref().filter(|_| merge_partitions > 0);
    let debts = admin.partitions(&plan.debts_topic())?.map(|_| debts_table(plan, settings)).transpose()?;
    job.stores_editions = debts.is_some();
    let job = Arc::new(job);

    let mut map = MapStage::<Line>::with(Arc::clone(&job), TopicIds::default(), None, 0);
    map.handle_assigned(&Vec::from_iter(TopicPartition::all(input_partitions)));
    let mut recoverer = Recoverer { job: &job, topic_ids: &topic_ids, group: &group, merge_group, debts };
    let (recovery, is_steady) = recoverer.read_anyway(&map)?;
    let changes = map.changes(&recovery)?;
    // Debts that change as they are read are those of a job that is running, and so has not refused them.
    if is_steady {
        map.handle_recovered(clock::now(), &recovery)?;
    }
    if let Some(group) = merge_group {
        let mut merge = MergeStage::with(Arc::clone(&job), false, Pool::unlimited());
        merge.handle_assigned(&Vec::from_iter(TopicPartition::all(&[merge_partitions])));
        let mut recovery = group.recover()?;
        if let Some(debts) = recoverer.debts.as_mut().filter(|_| merge.needs_debts_topic(&recovery)) {
            recovery.debts = debts.read()?;
        }
        merge.handle_recovered(&recovery)?;
    }
    Ok((!recovery.committed.is_empty()).then_some(changes))
}

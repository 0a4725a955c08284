//! How far a job has got, from Kafka alone. It joins no group, and waits for no transaction.

use serde::Serialize;

use super::{Error, setup};
use crate::engine::checkpoint::{self, MapCheckpoint};
use crate::job::plan::Spec;
use crate::job::program::Program;
use crate::kafka::{Admin, Group, Settings};
use crate::model::block::{Offset, TopicPartition};
use crate::model::time::{Millis, NEVER, Rfc3339};

/// The names of the fields are those of `dslash status --json`.
#[derive(Debug, Serialize)]
pub struct Standing {
    pub job: String,
    pub instances: Vec<String>,
    pub partitions: Vec<InputStanding>,
    pub merge_partitions: Vec<MergeStanding>,
}

#[derive(Debug, Serialize)]
pub struct InputStanding {
    pub topic: String,
    pub partition: i32,
    pub owner: Option<String>,
    pub committed: Option<Offset>,
    pub lag: Offset,
    pub debt: Offset,
    pub watermark: Option<Rfc3339>,
    pub idle: bool,
    pub holds_windows: bool,
}

#[derive(Debug, Serialize)]
pub struct MergeStanding {
    pub partition: i32,
    pub owner: Option<String>,
    pub lag: Offset,
    /// These two are of its shortest windows.
    pub closed_to: Option<Rfc3339>,
    pub final_to: Option<Rfc3339>,
}

fn known(time: Millis) -> Option<Rfc3339> {
    (time != NEVER).then_some(Rfc3339(time))
}

pub fn read(spec: Spec) -> Result<Standing, Error> {
    let admin = Admin::new(&spec.plan.kafka)?;
    let counts = setup::input_partitions(&spec.plan, &admin)?;
    let (job, _) = setup::as_found(spec, &admin)?;
    let (plan, members) = (&job.plan, admin.group(&job.plan.name)?);
    let (group, merge_group) = setup::groups(plan, &Settings::new(&plan.kafka), "status")?;
    let merge = merge_group.filter(|_| job.shards > 0).map(|group| merging(&job, &admin, &group)).transpose()?;

    let (committed, mut partitions) = (group.committed_so_far(&counts)?, Vec::new());
    for (at @ TopicPartition { topic, partition }, log) in group.logs(&counts)? {
        let decode = |metadata| checkpoint::decode_any::<MapCheckpoint>(&job, &plan.name, metadata);
        let checkpoint = committed.get(&at).map(|it| decode(&it.metadata)).transpose()?.map(|(_, it)| it);
        let (topic, committed) = (plan.input.topics[topic].clone(), committed.get(&at).map(|it| it.offset));
        partitions.push(InputStanding {
            owner: members.iter().find(|member| member.owns(&topic, partition)).map(|member| member.name.clone()),
            topic,
            partition,
            committed,
            lag: (log.end - committed.unwrap_or(log.start).max(log.start)).max(0),
            debt: checkpoint.as_ref().and_then(|it| it.owing).map_or(0, |owing| owing.offsets),
            watermark: checkpoint.as_ref().and_then(|it| known(it.promise)),
            idle: checkpoint.is_some_and(|it| it.idle),
            holds_windows: false,
        });
    }
    // An idle partition follows the others, so it holds the windows only if all are idle.
    let slowest = partitions.iter_mut().min_by_key(|it| (it.idle, it.watermark.map(|time| time.0)));
    slowest.into_iter().for_each(|it| it.holds_windows = job.pipeline.aggregates().next().is_some());
    let mut instances = Vec::from_iter(members.into_iter().map(|member| member.name));
    instances.sort();
    Ok(Standing { job: plan.name.clone(), instances, partitions, merge_partitions: merge.unwrap_or_default() })
}

fn merging(job: &Program, admin: &Admin, group: &Group) -> Result<Vec<MergeStanding>, Error> {
    let (members, topic) = (admin.group(&job.plan.merge_group())?, job.plan.partials_topic());
    let committed = group.committed_so_far(&[job.shards])?;
    let standing = |(at, end): (TopicPartition, Offset)| {
        let decoded = committed.get(&at).map(|it| checkpoint::decode_windowings(job, &it.metadata)).transpose()?;
        let foremost = decoded.and_then(|(_, all)| all.into_iter().max_by_key(|it| it.frontier)).unwrap_or_default();
        Ok(MergeStanding {
            partition: at.partition,
            owner: members.iter().find(|member| member.owns(&topic, at.partition)).map(|member| member.name.clone()),
            lag: (end - foremost.read_to).max(0),
            closed_to: known(foremost.frontier),
            final_to: known(foremost.final_to()),
        })
    };
    group.ends(&[job.shards])?.into_iter().map(standing).collect()
}

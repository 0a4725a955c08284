//! The output topic of a job that repartitions: creating it, and learning what it takes.

use std::time::Duration;

use crate::job::plan::{MESSAGE_BYTES, Plan, Target};
use crate::kafka::{self, Admin, NewTopic, TopicSettings};

const MESSAGE_LIMIT: &str = "max.message.bytes";
const AHEAD: &str = "message.timestamp.after.max.ms";
const BEHIND: &str = "message.timestamp.before.max.ms";

/// What brokers before Kafka 3.6 have in place of those two.
const APART: &str = "message.timestamp.difference.max.ms";

fn number(settings: &TopicSettings, name: &str) -> Option<i64> {
    settings.get(name)?.parse().ok()
}

/// Room for Kafka's framing, the home header, and what compression adds to bytes that it cannot shrink.
fn overhead(limit: i64) -> i64 {
    256 + limit / 1_024
}

fn input_settings(plan: &Plan, admin: &Admin) -> kafka::Result<Vec<TopicSettings>> {
    plan.input.topics.iter().map(|topic| admin.settings(topic)).collect()
}

/// The age past which Kafka deletes a record, if the settings could be read.
fn retention(settings: &TopicSettings) -> Option<Duration> {
    let millis = number(settings, "retention.ms")?;
    let deletes = settings.get("cleanup.policy")?.contains("delete");
    Some(u64::try_from(millis).ok().filter(|_| deletes).map_or(Duration::MAX, Duration::from_millis))
}

/// A copy is as old as its original, so one that the input still holds may be past the output's retention as it arrives.
fn warn_of_retention(plan: &Plan, admin: &Admin, output: &TopicSettings) -> kafka::Result<()> {
    let longest = input_settings(plan, admin)?.iter().filter_map(retention).max();
    if let Some(kept) = retention(output).filter(|&kept| Some(kept) < longest) {
        tracing::warn!(
            "`{}` keeps records for {}, which is less than the input does. Copies keep their timestamps, so Kafka may \
             delete the older ones before anyone reads them. Raise its `retention.ms` if they are needed",
            plan.output.topic,
            humantime::format_duration(kept)
        );
    }
    Ok(())
}

/// Has the topic take all that the input topics do, unless the job file says otherwise.
pub(crate) fn add_settings(plan: &Plan, admin: &Admin, topic: &mut NewTopic) -> kafka::Result<()> {
    let inputs = input_settings(plan, admin)?;
    let most = |name| inputs.iter().filter_map(|settings| number(settings, name)).max();
    let limit = most(MESSAGE_LIMIT).map(|limit| (limit + 2 * overhead(limit)).min(i32::MAX.into()));
    let inherited = [(MESSAGE_LIMIT, limit), (AHEAD, most(AHEAD))].map(|(name, it)| Some((name, it?.to_string())));
    let own = [("cleanup.policy", "delete".into()), ("message.timestamp.type", "CreateTime".into())];
    // Whatever is refused, [`inspect`] learns what the topic has instead.
    let settings = own.into_iter().chain(inherited.into_iter().flatten()).map(|(name, value)| (name.to_owned(), value));
    topic.preferred = settings.filter(|(name, _)| topic.required.iter().all(|(asked, _)| asked != name)).collect();
    Ok(())
}

/// Refuses a topic that is compacted.
pub fn inspect(plan: &Plan, admin: &Admin) -> kafka::Result<Target> {
    let topic = &plan.output.topic;
    let missing = || kafka::Error::Transient(format!("output topic `{topic}` does not exist"));
    let (partitions, settings) = (admin.partitions(topic)?.ok_or_else(missing)?, admin.settings(topic)?);
    match settings.get("cleanup.policy") {
        Some(policy) if policy.contains("compact") => {
            return Err(kafka::Error::Fatal(format!(
                "output topic `{topic}` is compacted. Compaction works within a partition, so a key that is split would \
                 keep an old value in each, and its tombstone would clear only one. Write to a topic with \
                 `cleanup.policy=delete`"
            )));
        }
        Some(_) => {}
        None => tracing::warn!("cannot read the settings of `{topic}`; it must not be compacted"),
    }
    let stamps_anew = settings.get("message.timestamp.type").is_some_and(|kind| kind == "LogAppendTime");
    if stamps_anew {
        tracing::warn!("`{topic}` has `message.timestamp.type=LogAppendTime`, so copies lose their timestamps");
    } else {
        warn_of_retention(plan, admin, &settings)?;
    }
    let span = |name| number(&settings, name).or(number(&settings, APART)).filter(|_| !stamps_anew).unwrap_or(i64::MAX);
    let limit = number(&settings, MESSAGE_LIMIT).unwrap_or(MESSAGE_BYTES as i64).min(kafka::MESSAGE_BYTES_MAX as i64);
    let record_bytes = (limit - overhead(limit)).max(1) as usize;
    Ok(Target { partitions: partitions as usize, record_bytes, ahead: span(AHEAD), behind: span(BEHIND) })
}

//! Creating a job's topics on a cluster whose policy may refuse some of their settings.

use rdkafka::types::RDKafkaErrorCode as Code;

use super::admin::failed;
use super::client::CALL_TIMEOUT;
use super::native::{self, Refusal};
use super::{Admin, Error, Operation, Resource, Result};
use crate::record::survey::printable;

/// A topic to create if it is missing. It takes the cluster's default replication.
#[derive(Clone, Debug, Default)]
pub struct NewTopic {
    pub name: String,
    pub partitions: i32,
    /// The settings that the job needs, or that its user has asked for.
    pub required: Vec<(String, String)>,
    /// Those that it can do without.
    pub preferred: Vec<(String, String)>,
}

impl Admin {
    /// Creates the topic if it is missing, and returns its partition count.
    pub(crate) fn provide(&self, topic: &NewTopic) -> Result<i32> {
        if let Some(partitions) = self.partitions(&topic.name)? {
            return Ok(partitions);
        }
        self.create(topic, false)?;
        self.await_topic(&topic.name, true).map(Option::unwrap_or_default)
    }

    /// Asks whether a topic that is missing could be created, and creates nothing.
    pub(crate) fn rehearse(&self, topic: &NewTopic) -> Result<()> {
        self.create(topic, true)
    }

    fn create(&self, topic: &NewTopic, dry_run: bool) -> Result<()> {
        let NewTopic { name, partitions, required, preferred } = topic;
        let failed = |code| failed(Operation::Create, Resource::Topic(name), "create", code);
        let mut preferred = preferred.clone();
        loop {
            let settings = required.iter().chain(&preferred);
            let answer = native::create_topic(self.client(), (name, *partitions), settings, dry_run, 3 * CALL_TIMEOUT);
            let Some(Refusal { code, words }) = answer.map_err(failed)? else { break };
            let words = printable(&words);
            match code {
                Code::TopicAlreadyExists => return Ok(()),
                Code::TopicAuthorizationFailed => return Err(failed(code)),
                Code::PolicyViolation | Code::InvalidConfig | Code::InvalidRequest if !preferred.is_empty() => {
                    leave_out(&mut preferred, &words);
                }
                Code::PolicyViolation
                | Code::InvalidConfig
                | Code::InvalidRequest
                | Code::InvalidPartitions
                | Code::InvalidTopic => {
                    return Err(Error::Fatal(format!("the broker refuses to create {}: {words}", described(topic))));
                }
                // Too few brokers for the replication, for one, may be a matter of waiting.
                _ => return Err(Error::Transient(format!("cannot create topic `{name}`: {code}: {words}"))),
            }
        }
        if !dry_run {
            let left_out = topic.preferred.iter().filter(|setting| !preferred.contains(setting));
            let left_out = Vec::from_iter(left_out.map(|(name, _)| format!("`{name}`"))).join(", ");
            let remark =
                if left_out.is_empty() { left_out } else { format!(" without {left_out}, which the broker refuses") };
            tracing::info!(partitions, "created topic `{name}`{remark}");
        }
        Ok(())
    }
}

/// Drops the settings that the broker's words name, or all of them if they name none.
fn leave_out(preferred: &mut Vec<(String, String)>, words: &str) {
    if preferred.extract_if(.., |(name, _)| words.contains(name.as_str())).count() == 0 {
        preferred.clear();
    }
}

fn described(topic: &NewTopic) -> String {
    let settings = topic.required.iter().map(|(name, value)| format!(", {name}={value}"));
    printable(&format!("topic `{}` ({} partitions{})", topic.name, topic.partitions, String::from_iter(settings)))
}

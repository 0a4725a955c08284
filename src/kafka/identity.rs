//! Asking which topic a name stands for now.

use rdkafka::ClientContext;
use rdkafka::client::Client;
use rdkafka::consumer::Consumer;
use rdkafka::types::RDKafkaErrorCode;

use super::admin::failed;
use super::client::CALL_TIMEOUT;
use super::{Admin, Error, Group, Operation, Resource, Result, native};
use crate::engine::continuity::{Break, TopicIds};
use crate::model::block::TopicId;

/// The topics that a transaction's offsets and state are of, and the client that asks whether they are still the same.
///
/// The broker takes offsets by their topic's name. So the ids are asked for when all of a transaction has been read: if
/// they are the same then, it was all read from the same topics.
pub struct Guard<'a> {
    pub ids: &'a TopicIds,
    pub asker: &'a Group,
}

/// An error if the broker could not tell.
type Verdict = Result<std::result::Result<(), Break>>;

impl Guard<'_> {
    /// Asks while `send` runs, so that a transaction takes no longer for it.
    pub(super) fn around<T>(&self, send: impl FnOnce() -> T) -> (T, Verdict) {
        let (consumer, topics) = (self.asker.consumer(), Vec::from_iter(self.ids.0.keys().cloned()));
        let answer = ask_ids(consumer.client(), &topics);
        (send(), answer().and_then(|ids| self.judge(&topics, ids)))
    }

    fn judge(&self, topics: &[String], ids: Vec<Option<TopicId>>) -> Verdict {
        for (topic, id) in topics.iter().zip(ids) {
            let id = id.ok_or_else(|| Error::Transient(format!("topic `{topic}` does not exist")))?;
            if let Err(broken) = self.ids.verify(topic, id) {
                return Ok(Err(broken));
            }
        }
        Ok(Ok(()))
    }
}

impl Group {
    /// The id of each of these topics, or `None` for one that does not exist.
    pub(crate) fn topic_ids(&self, topics: &[String]) -> Result<Vec<Option<TopicId>>> {
        ask_ids(self.consumer().client(), topics)()
    }
}

impl Admin {
    /// As [`Group::topic_ids`].
    pub(crate) fn topic_ids(&self, topics: &[String]) -> Result<Vec<Option<TopicId>>> {
        ask_ids(self.client(), topics)()
    }
}

/// Sends the question of [`Group::topic_ids`] now, and returns the call that waits for its answer.
fn ask_ids<C: ClientContext>(client: &Client<C>, topics: &[String]) -> impl FnOnce() -> Result<Vec<Option<TopicId>>> {
    let asked = native::ask_topics(client, topics, false, CALL_TIMEOUT);
    move || {
        let answer = asked.and_then(|asked| asked.answer());
        let answer = answer.map_err(|code| Error::Transient(format!("cannot look up the job's topics: {code}")))?;
        let id = |(topic, facts): (&String, std::result::Result<native::TopicFacts, _>)| match facts {
            Ok(facts) => Ok(Some(facts.id)),
            Err(RDKafkaErrorCode::UnknownTopicOrPartition) => Ok(None),
            Err(code) => Err(failed(Operation::Describe, Resource::Topic(topic), "look up", code)),
        };
        topics.iter().zip(answer).map(id).collect()
    }
}

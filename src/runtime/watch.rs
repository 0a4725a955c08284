//! Noticing that one of the job's topics has been deleted or created again, even while nothing is being committed.

use std::collections::BTreeMap;

use super::{Error, topics};
use crate::engine::continuity::{Break, TopicIds};
use crate::job::program::Program;
use crate::model::block::TopicId;
use crate::model::failure;
use crate::model::time::Seconds;

/// A broker that is catching up on the cluster's metadata may not know a topic for a moment.
const MISSING_FOR_GOOD: Seconds = 3.0;

pub struct TopicWatch<'a> {
    /// Those that the job's state depends on. Without one of them it can never go on.
    vital: &'a TopicIds,
    /// The output topics, as last seen. Nothing that is stored refers to them, so a new one will do.
    outputs: TopicIds,
    names: Vec<String>,
    missing_since: BTreeMap<String, Seconds>,
}

impl<'a> TopicWatch<'a> {
    pub fn new(job: &Program, vital: &'a TopicIds) -> Self {
        let mut names: Vec<String> = vital.0.keys().chain(topics::outputs(&job.plan, &job.pipeline)).cloned().collect();
        names.sort();
        names.dedup();
        Self { vital, outputs: TopicIds::default(), names, missing_since: BTreeMap::new() }
    }

    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// Takes the id that each of [`Self::names`] has now, if it exists.
    pub fn handle_ids(&mut self, now: Seconds, ids: &[Option<TopicId>]) -> Result<(), Error> {
        let mut trouble = None;
        for (topic, &id) in self.names.iter().zip(ids) {
            let is_vital = self.vital.0.contains_key(topic);
            let Some(id) = id else {
                if is_vital && now - *self.missing_since.entry(topic.clone()).or_insert(now) >= MISSING_FOR_GOOD {
                    return Err(Break::Deleted { topic: topic.clone() }.into());
                }
                let cure = if is_vital { "" } else { ". Create it again, or restart the job, which will" };
                trouble.get_or_insert(format!("topic `{topic}` was deleted{cure}"));
                continue;
            };
            self.missing_since.remove(topic);
            self.vital.verify(topic, id)?;
            if self.outputs.verify(topic, id).is_err() {
                tracing::warn!("topic `{topic}` was created again; what the job wrote before is not written anew");
            }
            self.outputs.0.insert(topic.clone(), id);
        }
        trouble.map_or(Ok(()), |cause| Err(failure::Error::Transient(cause).into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::config::{self, Isolated, Purpose};

    #[test]
    fn an_output_may_come_back_and_an_input_may_only_be_missed_for_a_moment() {
        let text = "name = 'j'\ninput.topics = ['in']\noutput.topic = 'out'\nwindow.size = '1s'\naggregate = {}";
        let (plan, vital) =
            (config::parse(text, Purpose::Kafka, &Isolated).unwrap(), TopicIds([("in".into(), 7)].into()));
        let mut watch = TopicWatch::new(&Program::offline(plan.into(), 1), &vital);
        let mut look = |now, input, output| match watch.handle_ids(now, &[input, output, Some(1), Some(2)]) {
            Ok(()) => "fine".into(),
            Err(Error::Call(failure::Error::Transient(cause))) => format!("waits: {cause}"),
            Err(fatal) => format!("stops: {fatal}"),
        };
        assert!(look(0.0, Some(7), None).starts_with("waits: topic `out` was deleted. Create it"));
        assert!(look(10.0, None, Some(3)).starts_with("waits: topic `in`"));
        assert_eq!(look(11.0, Some(7), Some(4)), "fine");
        assert!(
            look(20.0, None, Some(4)).starts_with("waits")
                && look(23.0, None, Some(4)).starts_with("stops: topic `in`")
        );
        assert!(look(24.0, Some(8), Some(4)).starts_with("stops: topic `in` was deleted and created again"));
    }
}

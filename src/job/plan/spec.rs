//! All that a job file says. A release has fixed the shape of [`Plan`], so the keys that it lacks are beside it.

use std::path::PathBuf;
use std::time::Duration;

use super::{Connection, Moment, Plan};
use crate::job::pipeline::{Digest, Pipeline, Shape};
use crate::model::time::Millis;
use crate::model::window_spec::WindowSpec;

/// The broker aborts a crashed instance's transaction at its first look after this long. Readers of the output wait for
/// that.
const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Debug)]
pub struct Spec {
    pub plan: Plan,
    pub options: Options,
    pub pipeline: Pipeline,
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// How far a caught-up partition's time may trail the newest, and still hold windows open.
    pub max_wait: Option<Millis>,
    /// `input.start`, if it is a time.
    pub start_at: Option<Moment>,
    /// Whether `/metrics/results` has the newest closed windows.
    pub prometheus: bool,
    /// Settings for the topics that the job creates.
    pub topic_config: Vec<(String, String)>,
    /// Whether `runtime.fetcher` leaves all fetching to librdkafka.
    pub forces_librdkafka: bool,
    /// The defaults of these two depend on the machine that runs the job.
    pub state_memory: Option<usize>,
    pub state_dir: Option<PathBuf>,
}

impl Spec {
    /// The first key that is set, of those that a plan cannot hold.
    pub fn first_unplanned_key(&self) -> Option<&'static str> {
        let Self { plan, options, pipeline } = self;
        let (windows, clock) = (pipeline.windowings[0], pipeline.source.time.as_ref());
        let keys = [
            ("query", pipeline.is_sql()),
            ("input.fields", matches!(pipeline.digest, Digest::Fields(_))),
            ("input.start", options.start_at.is_some()),
            ("input.stop", pipeline.source.stop.is_some()),
            ("output.shape", pipeline.queries.iter().any(|query| query.shape != Shape::Nested)),
            ("input.time.timezone", clock.is_some_and(|clock| clock.zone.is_some())),
            ("window.timezone", windows.kind != WindowSpec::from(plan.windows).kind),
            ("window.emit_every", windows.timing.emit_every.is_some()),
            ("window.correct_for", windows.timing.correct_for > 0),
            ("window.fill", windows.timing.fill > 0),
            ("window.max_wait", options.max_wait.is_some()),
            ("overload.keep", pipeline.keep.is_some()),
            ("output.prometheus", options.prometheus),
            ("output.topic_config", !options.topic_config.is_empty()),
            ("runtime.fetcher", options.forces_librdkafka),
            ("runtime.state_memory", options.state_memory.is_some()),
            ("runtime.state_dir", options.state_dir.is_some()),
        ];
        keys.into_iter().find_map(|(key, is_set)| is_set.then_some(key))
    }
}

impl From<Plan> for Spec {
    fn from(plan: Plan) -> Self {
        Self { pipeline: Pipeline::new(&plan), plan, options: Options::default() }
    }
}

impl Connection {
    /// How long a transaction may stay open before the broker aborts it.
    pub(crate) fn transaction_timeout(&self) -> Duration {
        let own = self.properties.iter().rfind(|(name, _)| name == "transaction.timeout.ms");
        own.and_then(|(_, millis)| millis.parse().ok()).map_or(TRANSACTION_TIMEOUT, Duration::from_millis)
    }
}

//! A job as the engine runs it. A release has fixed the shape of [`Job`], so all else is beside it.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;

use super::pipeline::Pipeline;
use super::plan::{Job, MESSAGE_BYTES, Options, Plan, Spec};
use crate::model::block::{Offset, TopicPartition};
use crate::model::time::Millis;
use crate::record::catalog::SchemaId;

#[derive(Debug)]
pub struct Program {
    job: Arc<Job>,
    pub pipeline: Pipeline,
    pub options: Options,
    /// One for each query.
    pub outlets: Vec<Outlet>,
    /// If `input.start` is a time: that, and where each input partition had got to by then.
    pub start: Option<(Millis, BTreeMap<TopicPartition, Offset>)>,
    /// Whether it has a debts topic to keep its editions in.
    pub stores_editions: bool,
}

/// What the cluster says of the topic that a query writes.
#[derive(Clone, Copy, Debug)]
pub struct Outlet {
    /// That of the query's Avro rows. Without one, they are bare.
    pub schema_id: Option<SchemaId>,
    pub partitions: i32,
    pub message_bytes: usize,
}

impl Deref for Program {
    type Target = Job;

    fn deref(&self) -> &Job {
        &self.job
    }
}

impl Outlet {
    /// For a job with no cluster to ask.
    pub fn of(job: &Job) -> Self {
        Self { schema_id: job.schema_ids.rows, partitions: 1, message_bytes: MESSAGE_BYTES }
    }

    /// The most in a row's key and value, which leaves room for Kafka's framing.
    pub fn row_bytes(&self) -> usize {
        self.message_bytes.saturating_sub(256)
    }
}

impl Program {
    /// `join` makes the job of the plan.
    pub fn new(spec: Spec, join: impl FnOnce(Plan) -> Job) -> Self {
        let (fingerprint, Spec { plan, options, pipeline }) = (spec.fingerprint(), spec);
        let job = Arc::new(Job { fingerprint, ..join(plan) });
        Self {
            outlets: vec![Outlet::of(&job); pipeline.queries.len()],
            job,
            pipeline,
            options,
            start: None,
            stores_editions: false,
        }
    }

    pub fn offline(spec: Spec, merge_partitions: i32) -> Self {
        Self::new(spec, |plan| Job::offline(plan, merge_partitions))
    }

    /// For a job that has no more than its plan says.
    pub fn of_job(job: Arc<Job>) -> Arc<Self> {
        let pipeline = Pipeline::new(&job.plan);
        let outlets = vec![Outlet::of(&job); pipeline.queries.len()];
        Arc::new(Self { job, pipeline, options: Options::default(), outlets, start: None, stores_editions: false })
    }
}

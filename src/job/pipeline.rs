//! What the engine runs: one source, whose records are decoded once, and the query that takes them.
//!
//! A [`Plan`] is what the job file says, and its shape is fixed by the released library. A pipeline is private, and so
//! is the type that can grow. It has one query, because stored partials do not say which query a row belongs to.

use super::plan::{Plan, TimeField, Top, Work};
use crate::control::grouping::Scheme;
use crate::expr::Expr;
use crate::model::time::Millis;
use crate::model::window::Windows;
use crate::record::Value;
use crate::state::Values;

/// Each thread compiles its own, because threads that share a regex contend for its scratch space.
#[derive(Debug)]
pub struct Pipeline {
    pub source: Source,
    pub query: Query,
}

/// What holds for a record whichever query takes it: `[input]`, once it is decoded.
#[derive(Debug)]
pub struct Source {
    filter: Option<Expr>,
    /// `None` for the Kafka timestamp.
    pub time: Option<TimeField>,
    pub max_ahead: Millis,
}

impl Source {
    /// Whether a record passes `input.filter`.
    #[inline(always)]
    pub fn accepts(&self, slots: &[Value<'_>]) -> bool {
        self.filter.as_ref().is_none_or(|filter| filter.holds(slots))
    }
}

#[derive(Debug)]
pub enum Query {
    Aggregate(AggregateQuery),
    Copy(CopyQuery),
}

/// One row for each window and key. Workers combine its records, and the merge stage finishes its rows.
#[derive(Debug)]
pub struct AggregateQuery {
    pub windows: Windows,
    pub key: Vec<Expr>,
    pub values: Values,
    pub top: Option<Top>,
    /// How rows are dealt out to the reducers.
    pub scheme: Scheme,
}

/// Each record as it is, in the partition that a grouping picks for its key. It has no merge stage.
#[derive(Debug)]
pub struct CopyQuery {
    pub key: Expr,
}

impl Pipeline {
    pub fn new(plan: &Plan) -> Self {
        let input = &plan.input;
        let filter = input.filter.as_ref().map(Expr::from);
        let query = match &plan.work {
            Work::Aggregate(aggregation) => Query::Aggregate(AggregateQuery {
                windows: plan.windows,
                key: aggregation.group_by.iter().map(|part| Expr::Slot(part.slot)).collect(),
                values: aggregation.values.clone(),
                top: aggregation.top,
                scheme: aggregation.scheme,
            }),
            Work::Repartition(repartition) => Query::Copy(CopyQuery { key: Expr::Slot(repartition.key) }),
        };
        Self { source: Source { filter, time: input.time.clone(), max_ahead: input.max_ahead }, query }
    }

    /// The query that the merge stage finishes, if there is one.
    pub fn into_aggregate(self) -> Option<AggregateQuery> {
        match self.query {
            Query::Aggregate(query) => Some(query),
            Query::Copy(_) => None,
        }
    }
}

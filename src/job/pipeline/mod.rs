//! What the engine runs: one source, whose records are decoded once, and the queries that take them.
//!
//! A [`Plan`] is what the released library knows of a job file. A pipeline is private, and so is the type that can grow.
//! `[aggregate]` compiles to one query, as SQL does.

mod keep;
mod query;
mod table;

use std::collections::BTreeSet;

pub use keep::{Condition, Keep, Sieve};
pub use query::{
    Aggregate, Column, Content, Cutoff, Join, Level, Order, Query, Rank, Role, Says, Shape, Stage, Step, Ties,
};
pub use table::{Lookup, Place, TableSource};

use super::edition::Edition;
use super::plan::{Aggregation, Plan, Top, Work};
use crate::expr::order::Direction;
use crate::expr::{Comparison, Datum, Expr, Frame, Operator, Type};
use crate::model::time::Millis;
use crate::model::timezone::Timezone;
use crate::model::window::Windows;
use crate::model::window_spec::WindowSpec;
use crate::record::survey::Survey;
use crate::record::{Slot, TimeFormat};
use crate::state::spill::Decoder;
use crate::state::{GroupBy, State, key};

/// Each worker has a clone of its own, as [`Expr`] asks.
#[derive(Clone, Debug)]
pub struct Pipeline {
    pub source: Source,
    /// There is none in a job that repartitions.
    pub queries: Vec<Query>,
    /// What such a job has in their place: the key that a grouping picks each record's partition for.
    pub copy_key: Option<Expr>,
    /// Each kind of windows that a query has. The queries of one share their panes, and close their windows together. If no
    /// query has windows there is still one, which carries the job's progress.
    pub windowings: Vec<WindowSpec>,
    /// Those that a query joins. The clones of a pipeline share their rows.
    pub tables: Vec<Lookup>,
    pub keep: Option<Keep>,
    /// How many expressions are [shared](Expr::Shared).
    pub shared: usize,
    /// What gives stored state its meaning, beside the plan.
    pub digest: Digest,
    /// `None` if it is made from a plan alone, or repartitions. It then goes on only from its own state.
    pub edition: Option<Edition>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Digest {
    None,
    /// Of `input.fields`, in a job with no SQL query.
    Fields(u64),
    Queries,
}

/// What holds for a record whichever query takes it: `[input]`, once it is decoded.
#[derive(Clone, Debug)]
pub struct Source {
    filter: Option<Expr>,
    /// `None` for the Kafka timestamp.
    pub time: Option<Clock>,
    pub max_ahead: Millis,
    /// If not, no record is late, and no window closes before the input ends.
    pub has_watermarks: bool,
    /// `input.stop`
    pub stop: Option<Millis>,
}

/// Where a record's event time comes from.
#[derive(Clone, Debug)]
pub struct Clock {
    pub label: String,
    pub value: Expr,
    pub format: TimeFormat,
    /// For times that name none. `None` is UTC.
    pub zone: Option<Timezone>,
}

impl Source {
    /// Whether a record passes `input.filter`, and comes before `input.stop`.
    #[inline(always)]
    pub fn accepts<'a>(&'a self, frame: &Frame<'_, 'a>) -> bool {
        self.filter.as_ref().is_none_or(|filter| filter.holds(frame))
            && self.stop.is_none_or(|stop| frame.origin.event_time.is_none_or(|time| time < stop))
    }
}

impl Pipeline {
    pub fn new(plan: &Plan) -> Self {
        Self::resolved(plan, &Expr::Slot)
    }

    /// `resolve` gives what each of the plan's slots stands for: itself, or one of `input.fields`.
    pub fn resolved(plan: &Plan, resolve: &impl Fn(Slot) -> Expr) -> Self {
        let input = &plan.input;
        let mut filter = input.filter.as_ref().map(Expr::from);
        filter.iter_mut().for_each(|filter| filter.resolve(resolve));
        let time = (input.time.as_ref()).map(|time| Clock {
            label: time.field.label(),
            value: resolve(time.slot),
            format: time.format.clone(),
            zone: None,
        });
        let (queries, copy_key) = match &plan.work {
            Work::Aggregate(aggregation) => (vec![query_of(aggregation, &plan.output.topic, resolve)], None),
            Work::Repartition(repartition) => (Vec::new(), Some(resolve(repartition.key))),
        };
        let source =
            Source { filter, time, max_ahead: input.max_ahead, has_watermarks: copy_key.is_none(), stop: None };
        Self {
            source,
            queries,
            copy_key,
            windowings: vec![plan.windows.into()],
            tables: Vec::new(),
            keep: None,
            shared: 0,
            digest: Digest::None,
            edition: None,
        }
    }

    /// A survey of the input, which does not miss a field that a query may have meant a table's column by.
    pub fn survey<'d>(&self, plan: &'d Plan) -> Survey<'d> {
        let mut survey = Survey::new(&plan.input.decoder);
        survey.excuse(|field| self.tables.iter().any(|table| table.guessed.contains(field) && table.has(field)));
        survey
    }

    pub fn is_sql(&self) -> bool {
        self.digest == Digest::Queries
    }

    /// The topics that rows or copies go to, each once.
    pub fn row_topics<'a>(&'a self, plan: &'a Plan) -> Vec<&'a String> {
        let copies = self.copy_key.as_ref().map(|_| &plan.output.topic);
        Vec::from_iter(self.queries.iter().map(|query| &query.topic).chain(copies).collect::<BTreeSet<_>>())
    }

    /// Whether no query has windows. One of `dslash query` may then aggregate all of its input.
    pub fn is_timeless(&self) -> bool {
        !self.source.has_watermarks && self.windowings == [Windows::NONE.into()]
    }

    /// The longest that any of its windows takes late records.
    pub fn correct_for(&self) -> Millis {
        self.windowings.iter().map(|it| it.timing.correct_for).max().unwrap_or(0)
    }

    /// The watermark at which all windows before `input.stop` are final.
    pub fn last_watermark(&self) -> Option<Millis> {
        Some(self.source.stop? + self.correct_for())
    }

    /// Whether the map stage writes a message for each record.
    pub fn writes_records(&self) -> bool {
        self.copy_key.is_some() || self.queries.iter().any(|query| query.aggregate.is_none())
    }

    /// The queries that aggregate, each with its index among all.
    pub fn aggregates(&self) -> impl Iterator<Item = (usize, &Query, &Aggregate)> {
        self.queries.iter().enumerate().filter_map(|(index, query)| Some((index, query, query.aggregate.as_ref()?)))
    }

    /// The queries that `output.prometheus` shows, each with its index. Sessions have no newest window.
    pub fn gauged(&self) -> impl Iterator<Item = (usize, &Query)> {
        self.aggregates()
            .filter(|it| self.windowings[it.2.windowing].gap().is_none())
            .map(|(index, query, _)| (index, query))
    }

    /// That of the query whose first level a key belongs to.
    #[inline]
    pub fn aggregate_of(&self, key: &[u8]) -> Option<&Aggregate> {
        let tag = key::tag_of(key);
        self.aggregates().map(|(.., aggregate)| aggregate).find(|it| it.group_by().tag.iter().eq(tag))
    }
}

impl Decoder for Pipeline {
    #[inline]
    fn decode(&self, key: &[u8], seen: u64, cells: &[u8]) -> Option<State> {
        let (tag, mut levels) = (key::tag_of(key), self.queries.iter().flat_map(Query::levels));
        levels.find(|level| level.group_by.tag.iter().eq(tag))?.group_by.state(key, seen, cells)
    }
}

/// `[aggregate]`, as the query that it stands for.
fn query_of(aggregation: &Aggregation, topic: &str, resolve: &impl Fn(Slot) -> Expr) -> Query {
    let Aggregation { group_by: parts, values, top, .. } = aggregation;
    let key = parts.iter().map(|part| resolve(part.slot)).collect();
    let (tag, types) = (Vec::new(), vec![Type::Any; parts.len()]);
    let mut group_by = GroupBy { tag, key, types, placement: None, route: None, values: values.clone() };
    group_by.values.resolve(resolve);

    let column =
        |name: &String, content, role, doubt| Column { name: name.clone(), content, role, type_of: Type::Any, doubt };
    let key_columns =
        parts.iter().enumerate().map(|(at, part)| column(&part.name, Content::KeyField(at), Role::Key, None));
    let value_columns = values.columns.iter().enumerate().map(|(at, value)| {
        column(&value.name, Content::Expr(Expr::Column(parts.len() + at)), Role::Value, value.doubt(at))
    });
    let rank = parts.len() + values.columns.len();
    let stages = top.map_or(Vec::new(), |Top { n, by }| {
        let order = vec![(Expr::Column(parts.len() + by), Direction::DESCENDING)];
        let operands = vec![Expr::Column(rank), Expr::constant(Datum::Integer(n as i64))];
        let is_in_top = Expr::Apply(Operator::Compare(Comparison::AT_MOST), operands);
        vec![Stage::Rank(Rank { partition: Vec::new(), order, ties: Ties::Broken }), Stage::Filter(is_in_top)]
    });
    let levels = vec![Level { number: 0, group_by, stages, reads_key: false, is_total: false, cutoff: None }];
    Query {
        name: None,
        steps: Vec::new(),
        needs_time: true,
        aggregate: Some(Aggregate { windowing: 0, levels, top: top.map(|_| rank), hides_key: false }),
        columns: key_columns.chain(value_columns).collect(),
        order: Order::default(),
        topic: topic.into(),
        shape: Shape::Nested,
        says: Says::default(),
        reads: Vec::new(),
    }
}

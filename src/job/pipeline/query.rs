//! One query, compiled. Its records go through steps, and then either become rows or are grouped:
//!
//! ```text
//! in the workers:       record -> steps -> the first level's GROUP BY      or: record -> steps -> columns
//! in the merge stage:   group -> the level's stages -> the next level's GROUP BY -> ... -> columns
//! ```

use crate::expr::order::Direction;
use crate::expr::{Datum, Expr, Fact, Frame, Type};
use crate::record::Field;
use crate::state::lookup::SharedRows;
use crate::state::{Doubt, GroupBy, Side};

#[derive(Clone, Debug)]
pub struct Query {
    /// `None` for `[aggregate]`.
    pub name: Option<String>,
    pub steps: Vec<Step>,
    /// Whether a record needs an event time.
    pub needs_time: bool,
    /// `None` if each record makes a row.
    pub aggregate: Option<Aggregate>,
    pub columns: Vec<Column>,
    /// Only `dslash query` has one.
    pub order: Order,
    pub topic: String,
    pub shape: Shape,
    pub says: Says,
    /// The fields that an SQL query names.
    pub reads: Vec<Field>,
}

/// The fields that a query's rows have only in some jobs. Nested rows share a schema, so all of a job's have the same.
#[derive(Clone, Copy, Debug, Default)]
pub struct Says {
    pub open: bool,
    pub unscanned: bool,
    /// Whether a nested row in Avro has room for bounds, and for intervals that are not whole numbers.
    pub doubts: bool,
}

impl Query {
    /// What metrics call it.
    pub fn label(&self) -> &str {
        self.name.as_deref().unwrap_or("aggregate")
    }

    pub fn levels(&self) -> &[Level] {
        self.aggregate.as_ref().map_or(&[], |aggregate| &aggregate.levels)
    }

    pub fn top(&self) -> Option<usize> {
        self.aggregate.as_ref()?.top
    }

    /// The value of each column. `fields` are those of the row's key.
    #[inline]
    pub fn values<'a>(&'a self, fields: &[&'a [u8]], frame: &Frame<'_, 'a>) -> &'a mut [Datum<'a>] {
        frame.scratch.bump().alloc_slice_fill_iter(self.columns.iter().map(|column| match &column.content {
            Content::KeyField(at) => fields.get(*at).map_or(Datum::Null, |json| Datum::Json(json)),
            Content::Expr(expr) | Content::Members(expr, _) => expr.value(frame),
        }))
    }
}

#[derive(Clone, Debug)]
pub enum Step {
    Filter(Expr),
    /// Goes on once for each item of a list. It adds two columns to the frame: the item, and its place from 1.
    Unnest {
        list: Expr,
        keeps_empty: bool,
    },
    /// The same for each row of a table that matches. The item is the row's columns, as they are stored.
    Join(Box<Join>),
}

#[derive(Clone, Debug)]
pub struct Join {
    pub rows: SharedRows,
    /// The number of one of the table's keys, and what the record has for its parts.
    pub key: (usize, Vec<Expr>),
    /// All of `ON`.
    pub condition: Expr,
    pub keeps_empty: bool,
}

impl Step {
    /// Applies the filters at the start of `steps`. Returns the steps after them, unless one fails.
    #[inline(always)]
    pub fn pass<'a>(mut steps: &'a [Step], frame: &Frame<'_, 'a>) -> Option<&'a [Step]> {
        while let [Step::Filter(condition), rest @ ..] = steps {
            steps = condition.holds(frame).then_some(rest)?;
        }
        Some(steps)
    }
}

#[derive(Clone, Debug)]
pub struct Aggregate {
    /// An index into the pipeline's windowings.
    pub windowing: usize,
    /// Never empty. There is one more for each outer query that groups again.
    pub levels: Vec<Level>,
    /// In a job with `aggregate.top`, the frame's column that has a row's rank.
    pub top: Option<usize>,
    /// Whether the columns leave out a field of the last level's key, which the Kafka key must then have.
    pub hides_key: bool,
}

impl Aggregate {
    pub fn group_by(&self) -> &GroupBy {
        &self.levels[0].group_by
    }

    pub fn last(&self) -> &Level {
        self.levels.last().expect("an aggregate has a level")
    }

    /// Whether a group that has had a provisional row may get no final one.
    pub fn can_retract(&self) -> bool {
        self.levels.len() > 1 || self.levels[0].stages.iter().any(|stage| matches!(stage, Stage::Filter(_)))
    }
}

/// One grouping, and what is done with its rows. Their columns are the key's fields, the values, and then the ranks.
#[derive(Clone, Debug)]
pub struct Level {
    /// Its place among its query's.
    pub number: usize,
    pub group_by: GroupBy,
    pub stages: Vec<Stage>,
    /// Whether any expression reads the key's fields. If none does, they are not decoded.
    pub reads_key: bool,
    /// Whether it has no `GROUP BY` at all, and so has one row even of no records.
    pub is_total: bool,
    pub cutoff: Option<Cutoff>,
}

/// In a level that ranks records: none gets a row if `rank` others of its route come strictly before it, by the first term
/// of their order.
#[derive(Clone, Debug)]
pub struct Cutoff {
    pub by: Expr,
    pub direction: Direction,
    pub rank: usize,
}

impl Level {
    /// The place of its first ranking among its stages, if its rows depend on each other.
    pub fn first_rank(&self) -> Option<usize> {
        self.stages.iter().position(|stage| matches!(stage, Stage::Rank(_)))
    }

    pub fn first_rank_column(&self) -> usize {
        self.group_by.key.len() + self.group_by.values.columns.len()
    }

    /// If a group whose first rank is past some number can have no effect on any row: that number.
    pub fn rank_limit(&self) -> Option<i64> {
        let filters = self.stages[self.first_rank()? + 1..].iter().map_while(|stage| match stage {
            Stage::Filter(condition) => Some(condition),
            Stage::Rank(_) => None,
        });
        filters.filter_map(|condition| condition.bound_on(self.first_rank_column())).min()
    }
}

#[derive(Clone, Debug)]
pub enum Stage {
    Filter(Expr),
    Rank(Rank),
}

#[derive(Clone, Debug)]
pub struct Rank {
    pub partition: Vec<Expr>,
    pub order: Vec<(Expr, Direction)>,
    pub ties: Ties,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ties {
    /// `row_number`. They go by the order of the keys.
    Broken,
    /// `rank`
    Shared,
    /// `dense_rank`
    Dense,
}

#[derive(Clone, Debug)]
pub struct Column {
    pub name: String,
    pub content: Content,
    pub role: Role,
    pub type_of: Type,
    pub doubt: Option<Doubt>,
}

impl Column {
    pub fn has_interval(&self) -> bool {
        matches!(self.doubt, Some(Doubt::Interval(..)))
    }

    /// Its name, with `_` for each character that Prometheus does not take.
    pub fn metric_name(&self) -> String {
        self.name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_")
    }

    /// The names of the fields in which a flat row says how sure it is.
    pub fn flat_doubts(&self) -> impl Iterator<Item = String> {
        let suffixes: &[&str] = match self.doubt {
            Some(Doubt::Interval(..)) => &["low", "high"],
            Some(Doubt::Bound(_)) => &["bound"],
            None => &[],
        };
        suffixes.iter().map(|suffix| format!("{}_{suffix}", self.name))
    }

    /// Which bound it is of the true figure, in a window that lacks records.
    pub fn side(&self) -> Option<Side> {
        self.doubt.as_ref()?.side()
    }

    /// Whether it is `window_start` or `window_end` under that very name, which a row has in any case.
    pub fn is_window_field(&self) -> bool {
        matches!(self.content, Content::Expr(Expr::Fact(Fact::Window(edge))) if self.name == ["window_start", "window_end"][edge])
    }
}

#[derive(Clone, Debug)]
pub enum Content {
    /// This field of the last level's key, whose JSON is written as it is.
    KeyField(usize),
    Expr(Expr),
    /// `*`: each member of an object, but for those with these names.
    Members(Expr, Vec<String>),
}

/// Where a nested row has a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Window,
    Key,
    Value,
}

#[derive(Clone, Debug, Default)]
pub struct Order {
    pub by: Vec<(Expr, Direction)>,
    pub offset: usize,
    pub limit: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Nested,
    Flat,
    /// For `dslash query`: the columns alone. A row's Kafka key is the list of what it is sorted by.
    Bare,
}

impl Shape {
    pub const NAMES: [(&str, Self); 2] = [("nested", Self::Nested), ("flat", Self::Flat)];
}

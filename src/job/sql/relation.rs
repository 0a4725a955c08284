//! What a `FROM` or a `SELECT` stands for: how its rows are made, and the columns that they have.
//!
//! A subquery is not run by itself. Its steps go before those of the query around it, and its columns are replaced by
//! their terms.

use super::term::Term;
use crate::expr::order::Direction;
use crate::model::window_spec::WindowKind;
use crate::record::Field;

#[derive(Clone, Debug)]
pub struct Column {
    pub name: String,
    pub term: Term,
    /// Set for `*` of the record or of a lookup table: the fields that it leaves out. Its term is then the whole.
    pub except: Option<Vec<String>>,
}

impl Column {
    pub fn new(name: &str, term: Term) -> Self {
        Self { name: name.into(), term, except: None }
    }
}

#[derive(Clone, Debug)]
pub struct Table {
    pub alias: Option<String>,
    pub columns: Vec<Column>,
}

impl Table {
    pub fn of_input(computed: &[(String, Term)]) -> Self {
        let record =
            Column { except: Some(Vec::new()), ..Column::new("*", Term::field(Field::Path(Vec::new()), 0..0)) };
        let computed = computed.iter().map(|(name, term)| Column::new(name, term.clone()));
        Self { alias: None, columns: [record].into_iter().chain(computed).collect() }
    }

    pub fn column(&self, name: &str) -> Option<&Term> {
        self.columns.iter().find(|column| column.except.is_none() && column.name == name).map(|column| &column.term)
    }

    /// The whole record, and the whole rows of lookup tables, that a name which is no column may be a field of.
    pub fn wholes(&self, name: &str) -> impl Iterator<Item = &Term> {
        let is_open =
            move |column: &&Column| column.except.as_ref().is_some_and(|except| !except.iter().any(|it| it == name));
        self.columns.iter().filter(is_open).map(|column| &column.term)
    }
}

#[derive(Clone, Debug)]
pub enum Step {
    Filter(Term),
    Unnest {
        list: Term,
        keeps_empty: bool,
    },
    /// Each of `keys` is a term of the record, and one of the table that `condition` needs to be equal to it.
    Join {
        table: String,
        keys: Vec<(Term, Term)>,
        condition: Term,
        keeps_empty: bool,
    },
}

impl Step {
    /// All that it reads of a record is in this.
    pub fn term(&self) -> &Term {
        let (Step::Filter(term) | Step::Unnest { list: term, .. } | Step::Join { condition: term, .. }) = self;
        term
    }
}

#[derive(Clone, Debug, Default)]
pub struct Level {
    /// Those that depend only on the window are left out.
    pub keys: Vec<Term>,
    pub aggregates: Vec<Term>,
    /// In order. Each is a filter, unless it is an `OVER`.
    pub stages: Vec<Term>,
    pub is_total: bool,
    /// The names in its `GROUP BY`.
    pub names: Vec<String>,
    /// Set if what follows it may read records, and not only its rows. Their values come after its aggregates.
    pub picks: Option<Picks>,
}

/// What is kept of the first record of a group.
#[derive(Clone, Debug, Default)]
pub struct Picks {
    /// Whether the level is there only to rank them.
    pub ranks_records: bool,
    pub order: Vec<(Term, Direction)>,
    pub values: Vec<Term>,
    /// The parts of a [`Cutoff`](crate::job::pipeline::Cutoff).
    pub cutoff: Option<(Term, Direction, usize)>,
}

impl Picks {
    pub fn terms(&self) -> impl Iterator<Item = &Term> {
        self.order.iter().map(|it| &it.0).chain(&self.values)
    }
}

impl Level {
    /// What it computes from each record, or from each row of the level before, beside its keys.
    pub fn operands(&self) -> impl Iterator<Item = &Term> {
        self.aggregates.iter().flat_map(|it| &it.args).chain(self.picks.iter().flat_map(Picks::terms))
    }

    pub fn cutoff(&self) -> Option<&(Term, Direction, usize)> {
        self.picks.as_ref()?.cutoff.as_ref()
    }

    pub fn values(&self) -> usize {
        self.aggregates.len() + self.picks.as_ref().map_or(0, |picks| picks.values.len())
    }
}

/// The `ts` of a window function.
#[derive(Clone, Debug)]
pub struct TimeColumn {
    pub label: String,
    pub term: Term,
}

#[derive(Clone, Debug, Default)]
pub struct Relation {
    pub steps: Vec<Step>,
    /// The windows that the engine keeps. `dslash query` computes tumbling ones as any other column.
    pub window: Option<WindowKind>,
    pub time: Option<TimeColumn>,
    pub levels: Vec<Level>,
    pub tables: Vec<Table>,
    /// Whether it has no `FROM`.
    pub reads_nothing: bool,
}

/// A whole query.
#[derive(Clone, Debug, Default)]
pub struct Bound {
    pub(super) relation: Relation,
    pub(super) order: Vec<(Term, Direction)>,
    pub(super) offset: usize,
    pub(super) limit: Option<usize>,
}

impl Relation {
    pub fn columns(&self) -> impl Iterator<Item = &Column> {
        self.tables.iter().flat_map(|table| &table.columns)
    }

    pub fn has_sessions(&self) -> bool {
        matches!(self.window, Some(WindowKind::Session { .. }))
    }

    /// How many of its steps can make several rows of a record.
    pub fn expansions(&self) -> usize {
        self.steps.iter().filter(|step| !matches!(step, Step::Filter(_))).count()
    }
}

impl Bound {
    /// `None` if it has no window, or takes the job's own event time.
    pub fn time(&self) -> Option<(&str, &Term)> {
        self.relation.time.as_ref().filter(|it| !it.term.reads_event_time()).map(|it| (it.label.as_str(), &it.term))
    }

    pub fn reads_input(&self) -> bool {
        !self.relation.reads_nothing
    }

    pub fn is_grouped(&self) -> bool {
        !self.relation.levels.is_empty()
    }

    /// Whether it groups its groups again.
    pub fn regroups(&self) -> bool {
        self.relation.levels.len() > 1
    }

    /// The windows that it groups by.
    pub fn window(&self) -> Option<WindowKind> {
        self.relation.window.filter(|_| self.is_grouped())
    }

    /// The terms that the workers evaluate.
    pub(super) fn record_terms(&self) -> Vec<&Term> {
        let Relation { steps, levels, .. } = &self.relation;
        let last: Vec<_> = match levels.first() {
            Some(first) => first.keys.iter().chain(first.operands()).chain(first.cutoff().map(|it| &it.0)).collect(),
            None => self.relation.columns().map(|it| &it.term).chain(self.order.iter().map(|it| &it.0)).collect(),
        };
        steps.iter().map(Step::term).chain(last).collect()
    }

    /// Whether its rows are records that it has ranked, and not groups.
    pub fn keeps_records(&self) -> bool {
        self.relation.levels.last().and_then(|level| level.picks.as_ref()).is_some_and(|picks| picks.ranks_records)
    }
}

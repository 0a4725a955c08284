//! What a `FROM` or a `SELECT` stands for: how its rows are made, and the columns that they have.
//!
//! A subquery is not run by itself. Its steps go before those of the query around it, and its columns are replaced by
//! their terms.

use xxhash_rust::xxh3::Xxh3;

use super::term::Term;
use crate::expr::order::Direction;
use crate::model::time::Millis;
use crate::record::Field;
use crate::state::key;

#[derive(Clone, Debug)]
pub struct Column {
    pub name: String,
    pub term: Term,
    /// Set for `*` of the record: the fields that it leaves out. Its term is then the whole record.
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

    /// Whether a name that is no column may be a field of the record.
    pub fn may_have(&self, name: &str) -> bool {
        self.columns
            .iter()
            .filter_map(|column| column.except.as_ref())
            .any(|except| !except.iter().any(|it| it == name))
    }
}

#[derive(Clone, Debug)]
pub enum Step {
    Filter(Term),
    Unnest { list: Term, keeps_empty: bool },
}

impl Step {
    pub fn term(&self) -> &Term {
        let (Step::Filter(term) | Step::Unnest { list: term, .. }) = self;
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
    /// The size and the hop of windows that the engine keeps. `dslash query` computes tumbling ones as any other column.
    pub window: Option<(Millis, Millis)>,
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

    pub fn unnests(&self) -> usize {
        self.steps.iter().filter(|step| matches!(step, Step::Unnest { .. })).count()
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

    /// The size and the hop of the windows that it groups by.
    pub fn window(&self) -> Option<(Millis, Millis)> {
        self.relation.window.filter(|_| self.is_grouped())
    }

    /// The terms that the workers evaluate.
    pub(super) fn record_terms(&self) -> Vec<&Term> {
        let Relation { steps, levels, .. } = &self.relation;
        let last: Vec<_> = match levels.first() {
            Some(first) => first.keys.iter().chain(first.aggregates.iter().flat_map(|it| &it.args)).collect(),
            None => self.relation.columns().map(|it| &it.term).chain(self.order.iter().map(|it| &it.0)).collect(),
        };
        steps.iter().map(Step::term).chain(last).collect()
    }

    /// What the keys of each of its levels begin with.
    pub fn tags(&self, name: &str) -> impl Iterator<Item = Vec<u8>> {
        let digest = self.digest(name);
        (0..self.relation.levels.len()).map(move |level| key::tag(digest, level))
    }

    /// A hash of all that it computes, which white space, comments and the case of keywords do not change.
    pub fn digest(&self, name: &str) -> u64 {
        let (relation, mut hasher) = (&self.relation, Xxh3::new());
        let mut put = |label: &str, terms: &mut dyn Iterator<Item = &Term>| {
            hasher.update(&(label.len() as u64).to_le_bytes());
            hasher.update(label.as_bytes());
            terms.for_each(|term| hasher.update(&term.id.to_le_bytes()));
        };
        let (size, every) = relation.window.unwrap_or_default();
        put(&format!("{name} {size}/{every}"), &mut [].into_iter());
        for step in &relation.steps {
            put(
                if matches!(step, Step::Unnest { keeps_empty: true, .. }) { "left" } else { "step" },
                &mut [step.term()].into_iter(),
            );
        }
        for level in &relation.levels {
            put("keys", &mut level.keys.iter());
            put("aggregates", &mut level.aggregates.iter());
            put("stages", &mut level.stages.iter());
        }
        relation.columns().for_each(|column| put(&column.name, &mut [&column.term].into_iter()));
        hasher.digest()
    }
}

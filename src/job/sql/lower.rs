//! Terms to the expressions that the engine evaluates. Fields get their slots here, and whatever a job's queries compute
//! more than once for a record is shared.

use foldhash::HashMap;

use super::layout::KeyLayout;
use super::relation::{self, Bound};
use super::term::{Term, Uses, What};
use super::{Read, doubt};
use crate::expr::function::Call;
use crate::expr::{Datum, Expr, Fact, Operator, Type};
use crate::job::pipeline::{
    Aggregate, Column, Content, Cutoff, Join, Level, Lookup, Order, Query, Rank, Role, Says, Shape, Stage, Step,
    TableSource,
};
use crate::model::grid::Grid;
use crate::model::window_spec::WindowKind;
use crate::record::{Field, Fields, Syntax};
use crate::state::lookup::LookupRows;
use crate::state::{self, GroupBy, Operands, Values};

pub struct Lowerer<'f> {
    fields: &'f mut Fields,
    is_declared: bool,
    /// By a term's id: how many places need it.
    needs: HashMap<u128, usize>,
    /// And its number, if it is shared.
    numbers: HashMap<u128, usize>,
    /// Each with the ids of the parts of its keys.
    tables: Vec<(Lookup, Vec<Vec<u128>>)>,
}

/// What the terms at one point of a query read.
enum Source<'l> {
    /// With the size of its windows, if they tumble.
    Record(Option<Grid>),
    /// A row of a lookup table, while it is loaded.
    Table,
    /// A level's rows. `places` has each key's place in the key, and `values` their number.
    Rows { places: &'l [usize], values: usize, reads_key: bool },
}

impl<'f> Lowerer<'f> {
    /// It must be told at once of all that it will lower: the queries, and the terms that stand for fields.
    pub fn new<'t>(
        fields: &'f mut Fields,
        (syntax, tables): (&Syntax, &[TableSource]),
        queries: impl Iterator<Item = &'t Bound>,
        terms: &[Term],
    ) -> Self {
        let (needs, numbers) = Default::default();
        let tables = tables.iter().map(|source| (Lookup::new(source.clone()), Vec::new())).collect();
        let mut lowerer = Self { fields, is_declared: syntax.format().is_binary(), needs, numbers, tables };
        // A field may be named any number of times, and a term after an `UNNEST` is needed for each item.
        terms.iter().for_each(|term| lowerer.need(term, 2));
        for query in queries {
            let times = if query.relation.expansions() > 0 { 2 } else { 1 };
            query.record_terms().into_iter().for_each(|term| lowerer.need(term, times));
        }
        lowerer
    }

    fn need(&mut self, term: &Term, times: usize) {
        if term.uses(Uses::ITEM | Uses::WINDOW) {
            return term.args.iter().for_each(|arg| self.need(arg, times));
        }
        let needs = self.needs.entry(term.id).or_default();
        if std::mem::replace(needs, *needs + times) == 0 {
            term.args.iter().for_each(|arg| self.need(arg, 1));
        }
    }

    /// How many expressions are shared, and the tables that are joined.
    pub fn finish(self) -> (usize, Vec<Lookup>) {
        (self.numbers.len(), self.tables.into_iter().map(|(table, _)| table).filter(|it| !it.keys.is_empty()).collect())
    }

    fn table(&mut self, name: &str) -> &mut (Lookup, Vec<Vec<u128>>) {
        self.tables.iter_mut().find(|(table, _)| table.source.name == name).expect("the binder has found it")
    }

    fn step(&mut self, step: &relation::Step, source: &mut Source<'_>) -> Read<Step> {
        Ok(match *step {
            relation::Step::Filter(ref condition) => Step::Filter(self.expr(condition, source)),
            relation::Step::Unnest { ref list, keeps_empty } => {
                Step::Unnest { list: self.expr(list, source), keeps_empty }
            }
            relation::Step::Join { ref table, ref keys, ref condition, keeps_empty } => {
                let (own, its) = (
                    self.exprs(keys.iter().map(|it| &it.0), source),
                    self.exprs(keys.iter().map(|it| &it.1), &mut Source::Table),
                );
                let (condition_expr, ids) =
                    (self.expr(condition, source), Vec::from_iter(keys.iter().map(|it| it.1.id)));
                let (table, known) = self.table(table);
                let number = known.iter().position(|known| *known == ids).unwrap_or(known.len());
                if number == LookupRows::KEYS_MAX {
                    return Err(condition.error("the table is joined by too many different keys", "use fewer"));
                } else if number == known.len() {
                    known.push(ids);
                    table.keys.push(its);
                }
                Step::Join(Box::new(Join {
                    rows: table.rows.clone(),
                    key: (number, own),
                    condition: condition_expr,
                    keeps_empty,
                }))
            }
        })
    }

    /// A term of one record, with no window.
    pub fn field(&mut self, term: &Term) -> Expr {
        self.expr(term, &mut Source::Record(None))
    }

    fn expr(&mut self, term: &Term, source: &mut Source<'_>) -> Expr {
        match (&term.what, &mut *source) {
            (What::Constant(constant), _) => Expr::Constant(constant.clone()),
            (What::Field(field), _) if self.is_declared => Expr::Declared(self.fields.slot(field)),
            (What::Field(field), _) => Expr::Slot(self.fields.slot(field)),
            (&What::Fact(Fact::Window(edge)), &mut Source::Record(Some(size))) => Expr::Fact(Fact::Tumble(edge, size)),
            (&What::Fact(fact), _) => Expr::Fact(fact),
            (&What::Item(index), _) => Expr::Column(index),
            (What::Column(table, field, is_guess), _) => {
                let (table, _) = self.table(table);
                let list = if *is_guess { &mut table.guessed } else { &mut table.named };
                list.extend((!list.contains(field)).then(|| field.clone()));
                match (table.fields.slot(field), &*source) {
                    (slot, Source::Table) if table.source.syntax.format().is_binary() => Expr::Declared(slot),
                    (slot, Source::Table) => Expr::Slot(slot),
                    (slot, _) => Expr::Apply(Operator::Call(Call::column(slot)), self.exprs(&term.args, source)),
                }
            }
            (&What::Key(_, index), Source::Rows { places, reads_key, .. }) => {
                *reads_key = true;
                Expr::Column(places[index])
            }
            (What::Value(_, index), Source::Rows { places, .. }) => Expr::Column(places.len() + index),
            (What::Rank(_, index), Source::Rows { places, values, .. }) => Expr::Column(places.len() + *values + index),
            (What::Apply(operator), _) => {
                let expr = Expr::Apply(operator.clone(), self.exprs(&term.args, source));
                let is_repeated = self.needs.get(&term.id).is_some_and(|&needs| needs > 1);
                if !(is_repeated && term.uses(Uses::CALL) && matches!(source, Source::Record(_))) {
                    return expr;
                }
                let next = self.numbers.len();
                Expr::Shared(*self.numbers.entry(term.id).or_insert(next), Box::new(expr))
            }
            _ => unreachable!("the binder has put each term where it can be computed"),
        }
    }

    fn exprs<'t>(&mut self, terms: impl IntoIterator<Item = &'t Term>, source: &mut Source<'_>) -> Vec<Expr> {
        terms.into_iter().map(|term| self.expr(term, source)).collect()
    }

    /// The caller has yet to give the query its name, its tags, its windowing and its output.
    pub fn query(&mut self, bound: &Bound) -> Read<Query> {
        let relation = &bound.relation;
        let mut source = Source::Record(relation.window.and_then(WindowKind::tumbling));
        let steps = relation.steps.iter().map(|step| self.step(step, &mut source)).collect::<Read<_>>()?;
        let layouts = KeyLayout::of_levels(&relation.levels);
        let mut levels: Vec<Level> = Vec::new();
        for (level, layout) in relation.levels.iter().zip(&layouts) {
            let group_by = self.group_by(level, layout, &mut source)?;
            let cutoff = level.cutoff().map(|&(ref by, direction, rank)| Cutoff {
                by: self.expr(by, &mut source),
                direction,
                rank,
            });
            finish(levels.last_mut(), &source);
            source = Source::Rows { places: &layout.places, values: level.values(), reads_key: false };
            let stages = level.stages.iter().map(|stage| self.stage(stage, &mut source)).collect();
            let (number, is_total) = (levels.len(), level.is_total);
            levels.push(Level { number, group_by, stages, reads_key: false, is_total, cutoff });
        }
        let columns =
            relation.columns().map(|column| self.column(column, relation.levels.last(), &mut source)).collect();
        let sort_key = |term: &Term| Term::call("SORT_KEY", vec![term.clone()]);
        let by =
            bound.order.iter().map(|(term, direction)| (self.expr(&sort_key(term), &mut source), *direction)).collect();
        finish(levels.last_mut(), &source);

        let is_shown =
            |index| relation.columns().any(|column| matches!(column.term.what, What::Key(_, shown) if shown == index));
        let hides_key = relation.levels.last().is_some_and(|level| !(0..level.keys.len()).all(is_shown));
        let mut reads: Vec<Field> = Vec::new();
        for term in bound.time().map(|(_, term)| term).into_iter().chain(bound.record_terms()) {
            term.fields(&mut |field, _| reads.extend((!reads.contains(field)).then(|| field.clone())));
        }
        Ok(Query {
            name: None,
            steps,
            needs_time: relation.time.is_some(),
            aggregate: bound.is_grouped().then_some(Aggregate { windowing: 0, levels, top: None, hides_key }),
            columns,
            order: Order { by, offset: bound.offset, limit: bound.limit },
            topic: String::new(),
            shape: Shape::Bare,
            says: Says::default(),
            reads,
        })
    }

    fn group_by(&mut self, level: &relation::Level, layout: &KeyLayout, source: &mut Source<'_>) -> Read<GroupBy> {
        let mut keys: Vec<_> = level.keys.iter().zip(&layout.places).collect();
        keys.sort_by_key(|&(_, place)| place);
        let mut values = Values::default();
        for term in &level.aggregates {
            let What::Aggregate(function, name) = &term.what else { unreachable!("a level lists aggregates") };
            let is_true = |term: &Term| matches!(term.constant(), Some(Datum::Bool(true)));
            // The last argument is what `arg_min` compares, and the only one of any other.
            let (condition, argument) = (&term.args[0], &term.args[term.args.len() - 1]);
            // A state counts the records behind it by itself. At a later level, that is not its number of rows.
            let counts_records =
                *function == state::Function::Count && is_true(argument) && matches!(source, Source::Record(_));
            let operands = Operands {
                argument: (!counts_records).then(|| self.expr(argument, source)),
                with: (term.args.len() > 2).then(|| self.expr(&term.args[1], source)),
                condition: (!is_true(condition)).then(|| self.expr(condition, source)),
                identity: term.args.iter().map(|arg| format!("{:x} ", arg.id)).collect(),
            };
            values
                .push_sql(name, *function, operands)
                .map_err(|cause| term.error(cause, "move some to another query"))?;
        }
        // With nothing to pick, it does not matter which record is the first.
        if let Some(picks) = level.picks.as_ref().filter(|picks| !picks.values.is_empty()) {
            values.push_picks(picks.order.iter().map(|it| it.1).collect(), self.exprs(picks.terms(), source));
        }
        let types = keys.iter().map(|(key, _)| key.type_of).collect();
        let key = self.exprs(keys.into_iter().map(|(key, _)| key), source);
        Ok(GroupBy { tag: Vec::new(), key, types, placement: layout.placement, route: layout.route, values })
    }

    fn stage(&mut self, stage: &Term, source: &mut Source<'_>) -> Stage {
        let What::Over(ties, directions) = &stage.what else { return Stage::Filter(self.expr(stage, source)) };
        let (partition, order) = stage.args.split_at(stage.args.len() - directions.len());
        let partition = self.exprs(partition.iter().filter(|term| !term.uses_only(Uses::WINDOW)), source);
        Stage::Rank(Rank {
            partition,
            order: self.exprs(order, source).into_iter().zip(directions.clone()).collect(),
            ties: *ties,
        })
    }

    fn column(
        &mut self,
        column: &relation::Column,
        level: Option<&relation::Level>,
        source: &mut Source<'_>,
    ) -> Column {
        let term = &column.term;
        let content = match (&column.except, &term.what, &*source) {
            (Some(except), ..) => Content::Members(self.expr(term, source), except.clone()),
            (_, &What::Key(_, index), Source::Rows { places, .. }) if term.type_of == Type::Any => {
                Content::KeyField(places[index])
            }
            _ => Content::Expr(self.expr(term, source)),
        };
        // In `coalesce(a, 0) AS a ... GROUP BY a`, SQL groups by the field. The column is still what the user calls the key.
        let is_named = level.is_some_and(|level| level.names.contains(&column.name));
        let role = match term.what {
            What::Fact(Fact::Window(_)) if level.is_some() => Role::Window,
            What::Key(..) => Role::Key,
            _ if is_named && term.uses_only(Uses::KEY) => Role::Key,
            _ => Role::Value,
        };
        let doubt = level.and_then(|level| doubt::of_column(term, &level.aggregates));
        Column { name: column.name.clone(), content, role, type_of: term.type_of, doubt }
    }
}

/// All that reads a level's rows has been lowered.
fn finish(level: Option<&mut Level>, source: &Source<'_>) {
    if let (Some(level), &Source::Rows { reads_key, .. }) = (level, source) {
        level.reads_key = reads_key;
    }
}

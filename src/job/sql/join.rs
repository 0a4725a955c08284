//! Binds the join of a lookup table.
//!
//! Tables are joined to records, in the workers. One that is joined to groups, or to what is left of duplicates, is joined to
//! their records, and its columns are then [picked](super::records).

use sqlparser::ast::{BinaryOperator, Expr, Ident, JoinConstraint, TableAlias};

use super::group::place_in;
use super::relation::{Column, Relation, Step, Table};
use super::scalar::{compare, not};
use super::scope::{Clause, Scope};
use super::term::{Term, Uses, What};
use super::{Binder, Read, Span};
use crate::expr::{Comparison, Datum, Operator, Type};
use crate::job::config::ConfigError;
use crate::job::pipeline::TableSource;
use crate::record::Field;

/// A term of the record and one of the table, which must be equal.
type Key = (Term, Term);

/// The parts of a condition that are joined by `AND`.
fn conjuncts(condition: &Expr) -> Vec<&Expr> {
    match condition {
        Expr::BinaryOp { left, op: BinaryOperator::And, right } => [conjuncts(left), conjuncts(right)].concat(),
        Expr::Nested(inner) => conjuncts(inner),
        _ => vec![condition],
    }
}

impl<'a> Binder<'a> {
    pub(super) fn lookup(&self, name: &str) -> Option<&'a TableSource> {
        self.context.tables.iter().find(|table| table.name == name)
    }

    /// `span` is where the table is named.
    pub(super) fn join(
        &mut self,
        relation: &mut Relation,
        (source, alias, span): (&TableSource, Option<&TableAlias>, Span),
        (on, keeps_empty): (&JoinConstraint, bool),
    ) -> Read<()> {
        let item = |at, type_of| Term::leaf(What::Item(2 * relation.expansions() + at), type_of, 0..0);
        let (row, place) = (item(0, Type::Any), item(1, Type::Integer));
        let whole = Term::column(&source.name, Field::Path(Vec::new()), false, row.clone());
        let columns = vec![Column { except: Some(Vec::new()), ..Column::new("*", whole) }];
        let mut table = Table { alias: Some(source.name.clone()), columns };
        alias.into_iter().try_for_each(|alias| self.rename(&mut table, alias))?;
        let name = table.alias.clone().unwrap_or_default();
        relation.tables.push(table);
        self.scope = Scope::new(relation.tables.clone(), Clause::Where);

        let (mut keys, mut conditions) = self.constraint(on, (&name, &row))?;
        if keys.is_empty() {
            let fix = format!("write `ON {name}.id = user`, with the table's name before its column");
            return Err(ConfigError::new(
                span,
                "a join needs a column of the table to equal something of the record",
                fix,
            ));
        }
        conditions.extend(keys.iter().map(|(own, its)| compare(Comparison::EQUAL, own.clone(), its.clone())));
        let mut condition = Term::apply(Operator::All, conditions, Type::Bool);
        self.refuse_results(&condition, "`ON`")?;
        let is_of_groups = !relation.levels.is_empty();
        if is_of_groups {
            condition = of_records(relation, &condition, &span)?;
            keys = keys
                .into_iter()
                .map(|(own, its)| Ok((of_records(relation, &own, &span)?, its)))
                .collect::<Read<_>>()?;
            pick_matches(relation, place, keeps_empty);
        }
        relation.steps.push(Step::Join {
            table: source.name.clone(),
            keys,
            condition,
            keeps_empty: keeps_empty || is_of_groups,
        });
        Ok(())
    }

    /// The keys of a join, and its other conditions.
    fn constraint(&mut self, on: &JoinConstraint, (name, row): (&str, &Term)) -> Read<(Vec<Key>, Vec<Term>)> {
        let (mut keys, mut others) = (Vec::new(), Vec::new());
        match on {
            JoinConstraint::On(condition) => {
                for part in conjuncts(condition) {
                    match self.key(part, row)? {
                        Some(key) => keys.push(key),
                        None => others.push(self.expr(part)?),
                    }
                }
            }
            JoinConstraint::Using(columns) => {
                self.scope.guesses_record = true;
                for column in columns.iter().filter_map(|column| column.0.last()?.as_ident()) {
                    let qualified = [Ident::with_span(column.span, name), column.clone()];
                    keys.push((self.name(&qualified[1..])?, self.name(&qualified)?));
                }
            }
            JoinConstraint::UsingAlias(..) | JoinConstraint::Natural | JoinConstraint::None => {}
        }
        Ok((keys, others))
    }

    /// The two sides of an equality, if one reads only the table with this row, and the other does not read it.
    fn key(&mut self, condition: &Expr, row: &Term) -> Read<Option<Key>> {
        let Expr::BinaryOp { left, op: BinaryOperator::Eq, right } = condition else { return Ok(None) };
        self.scope.guesses_record = true;
        let mut sides = self.exprs([&**left, right])?;
        self.scope.guesses_record = false;
        let reads_table = |term: &Term| term.has(&|part| part == row);
        sides.sort_by_key(reads_table);
        let reads_more =
            |term: &Term| !term.uses_only(Uses::ITEM) || term.has(&|it| matches!(it.what, What::Item(_)) && it != row);
        let is_key = !reads_table(&sides[0]) && sides[0].constant().is_none() && !reads_more(&sides[1]);
        Ok(is_key.then(|| (sides[0].clone(), sides[1].clone())))
    }
}

/// A term of the first level's rows, as a term of their records.
fn of_records(relation: &Relation, term: &Term, span: &Span) -> Read<Term> {
    let refuse = || {
        let fix = "join it in the subquery, before the grouping, or by the columns of its `GROUP BY`";
        Err(ConfigError::new(span.clone(), "a table is joined as records are read, and this is known only later", fix))
    };
    match (&relation.levels[..], &term.what) {
        ([level], _) if level.is_total => refuse(),
        ([level], &What::Key(_, index)) => Ok(level.keys[index].clone()),
        ([_], What::Value(..) | What::Rank(..)) | ([_, _, ..], _) => refuse(),
        _ if term.args.is_empty() => Ok(term.clone()),
        _ => Ok(term.with_args(term.args.iter().map(|arg| of_records(relation, arg, span)).collect::<Read<_>>()?)),
    }
}

/// Gives each match a group of its own. Records with no match still count, and an inner join drops their groups last.
fn pick_matches(relation: &mut Relation, place: Term, keeps_empty: bool) {
    let (level, one) = (&mut relation.levels[0], Term::literal(Datum::Integer(1), 0..0));
    let number = Term::apply(Operator::Coalesce, vec![place.clone(), one], Type::Integer);
    level.picks.get_or_insert_default();
    place_in(&mut level.keys, &number);
    if !keeps_empty {
        level.stages.push(not(Term::call("IS_NULL", vec![place])));
    }
    for ranking in level.stages.iter_mut().filter(|stage| matches!(stage.what, What::Over(..))) {
        *ranking = ranking.with_args([number.clone()].into_iter().chain(ranking.args.iter().cloned()).collect());
    }
}

//! Binds `FROM`: the input, subqueries, and what is joined to them.

use sqlparser::ast::{
    Expr, FunctionArguments, JoinConstraint, JoinOperator, ObjectName, Spanned, TableAlias, TableFactor,
    TableWithJoins, Value,
};

use super::relation::{Column, Relation, Step, Table};
use super::scalar::compare;
use super::scope::{Clause, Scope};
use super::term::{Term, What};
use super::{Binder, Read, Span};
use crate::expr::{Comparison, Datum, Type};
use crate::job::config::{nearest, suggest};
use crate::job::pipeline::TableSource;
use crate::record::Field;

/// Bounds the recursion of walking them.
const EXPANSIONS_MAX: usize = 16;

const JOIN_EXAMPLE: &str = "write `FROM input JOIN users ON users.id = user`, or `LEFT JOIN`";

/// A topic's name may have dots.
pub fn joined(name: &ObjectName) -> String {
    Vec::from_iter(name.0.iter().filter_map(|part| part.as_ident()).map(|it| it.value.as_str())).join(".")
}

impl<'a> Binder<'a> {
    pub(super) fn from(&mut self, from: &[TableWithJoins]) -> Read<Relation> {
        let Some(first) = from.first() else { return Ok(Relation { reads_nothing: true, ..Relation::default() }) };
        let mut relation = self.table(&first.relation)?;
        for (index, table) in from.iter().enumerate() {
            if index > 0 {
                self.unnest(&mut relation, &table.relation, Some(false))?;
            }
            for join in &table.joins {
                if let Some(source) = self.lookup_in(&join.relation) {
                    let on = match &join.join_operator {
                        JoinOperator::Join(on) | JoinOperator::Inner(on) => (on, false),
                        JoinOperator::Left(on) | JoinOperator::LeftOuter(on) => (on, true),
                        _ => {
                            return Err(self.error(
                                &join.relation,
                                "a table cannot be joined in this way",
                                JOIN_EXAMPLE,
                            ));
                        }
                    };
                    self.check_room(&relation, &join.relation)?;
                    self.join(&mut relation, source, on)?;
                    continue;
                }
                let is_always = |constraint: &JoinConstraint| match constraint {
                    JoinConstraint::On(Expr::Value(value)) => value.value == Value::Boolean(true),
                    other => *other == JoinConstraint::None,
                };
                let keeps_empty = match &join.join_operator {
                    JoinOperator::CrossJoin(on) | JoinOperator::Join(on) | JoinOperator::Inner(on) if is_always(on) => {
                        Some(false)
                    }
                    JoinOperator::Left(on) | JoinOperator::LeftOuter(on) if is_always(on) => Some(true),
                    _ => None,
                };
                self.unnest(&mut relation, &join.relation, keeps_empty)?;
            }
        }
        Ok(relation)
    }

    /// The lookup table that something names, with its alias and its place.
    fn lookup_in<'f>(&self, factor: &'f TableFactor) -> Option<(&'a TableSource, Option<&'f TableAlias>, Span)> {
        let TableFactor::Table { name, alias, args: None, sample: None, .. } = factor else { return None };
        Some((self.lookup(&joined(name))?, alias.as_ref(), self.place(name.span())))
    }

    fn check_room(&self, relation: &Relation, factor: &TableFactor) -> Read<()> {
        let cause = format_args!("a query may have {EXPANSIONS_MAX} `UNNEST`s and `JOIN`s");
        let has_room = relation.expansions() < EXPANSIONS_MAX;
        has_room.then_some(()).ok_or_else(|| self.error(factor, cause, "use a JSON path with `[*]`"))
    }

    fn table(&mut self, factor: &TableFactor) -> Read<Relation> {
        let (mut relation, alias) = match factor {
            TableFactor::Table { name, alias, args: None, sample: None, .. } => {
                (self.named_table(&joined(name), name)?, alias)
            }
            TableFactor::Table { name, alias, args: Some(args), sample: None, .. } => {
                (self.windows(name, &args.args)?, alias)
            }
            TableFactor::TableFunction { expr: Expr::Function(call), alias }
                if let FunctionArguments::List(list) = &call.args =>
            {
                (self.windows(&call.name, &list.args)?, alias)
            }
            TableFactor::Derived { subquery, alias, sample: None, .. } => (self.subquery(subquery)?, alias),
            _ => {
                return Err(self.error(
                    factor,
                    "this kind of table is not supported",
                    "read `FROM input`, a window of it, or a subquery",
                ));
            }
        };
        alias.iter().try_for_each(|alias| self.rename(&mut relation.tables[0], alias))?;
        Ok(relation)
    }

    pub(super) fn rename(&self, table: &mut Table, alias: &TableAlias) -> Read<()> {
        table.alias = Some(alias.name.value.clone());
        for (at, new) in alias.columns.iter().enumerate() {
            let Some(column) = table.columns.get_mut(at).filter(|column| column.except.is_none()) else {
                return Err(self.error(new, "no column is known to be in this place", "name the columns with `AS`"));
            };
            column.name.clone_from(&new.name.value);
        }
        Ok(())
    }

    /// What `WITH` has named, the input, or one of its topics.
    pub(super) fn named_table(&mut self, name: &str, at: &impl Spanned) -> Read<Relation> {
        if let Some((_, relation)) = self.named.iter().rfind(|(known, _)| known == name) {
            return Ok(relation.clone());
        }
        let (topics, table) =
            (self.context.topics, Table { alias: Some(name.into()), ..Table::of_input(self.context.computed) });
        let mut relation = Relation { tables: vec![table], ..Relation::default() };
        if self.lookup(name).is_some() {
            return Err(self.error(
                at,
                format_args!("`{name}` is a lookup table, which can only be joined"),
                JOIN_EXAMPLE,
            ));
        } else if !topics.iter().any(|topic| topic == name) && !name.eq_ignore_ascii_case("input") {
            let named = self.named.iter().map(|(name, _)| name).chain(topics).map(String::as_str);
            let known: Vec<_> = ["input"].into_iter().chain(named.filter(|&name| name != "input")).collect();
            return Err(self.error(at, format_args!("there is no table `{name}`"), suggest(name, &known)));
        } else if topics.len() > 1 && !name.eq_ignore_ascii_case("input") {
            let (topic, name) = (Term::field(Field::Topic, 0..0), Term::literal(Datum::Text(name.as_bytes()), 0..0));
            relation.steps.push(Step::Filter(compare(Comparison::EQUAL, topic, name)));
        }
        Ok(relation)
    }

    /// `keeps_empty` is `None` for a kind of join that is not supported.
    fn unnest(&mut self, relation: &mut Relation, factor: &TableFactor, keeps_empty: Option<bool>) -> Read<()> {
        let is_unnest = |name| joined(name).eq_ignore_ascii_case("UNNEST");
        let found = match factor {
            TableFactor::Table { name, args: Some(args), alias, with_ordinality, .. } if is_unnest(name) => {
                Some((self.arguments(&args.args)?, alias, *with_ordinality))
            }
            TableFactor::Function { name, args, alias, with_ordinality, .. } if is_unnest(name) => {
                Some((self.arguments(args)?, alias, *with_ordinality))
            }
            _ => None,
        };
        let fix = "write `CROSS JOIN UNNEST(list) AS t(item)`, or `LEFT JOIN UNNEST(list) AS t(item) ON true`";
        let (Some((args, alias, has_place)), Some(keeps_empty)) = (found, keeps_empty) else {
            return Err(match factor {
                _ if self.lookup_in(factor).is_some() => self.error(factor, "a table needs `ON`", JOIN_EXAMPLE),
                TableFactor::Table { name, args: None, .. } => {
                    let known = Vec::from_iter(self.context.tables.iter().map(|table| table.name.as_str()));
                    let declare = if self.context.is_ad_hoc {
                        format!("add `--table {name}=FILE`")
                    } else {
                        format!("declare it as `[table.{name}]`")
                    };
                    let fix = nearest(&joined(name), &known).map_or(declare, |it| format!("did you mean `{it}`?"));
                    self.error(factor, format_args!("only a lookup table can be joined, and `{name}` is none"), fix)
                }
                _ => self.error(factor, "only a lookup table can be joined, or `UNNEST` with no condition", fix),
            });
        };
        let ([Some(list)], true) = (&args[..], relation.levels.is_empty()) else {
            return Err(self.error(factor, "`UNNEST` takes one list of a record, before any grouping", fix));
        };
        self.check_room(relation, factor)?;
        self.scope = Scope::new(relation.tables.clone(), Clause::Where);
        let (list, first) = (self.expr(list)?, 2 * relation.expansions());
        self.refuse_results(&list, "`UNNEST`")?;
        relation.steps.push(Step::Unnest { list, keeps_empty });

        let item = |at, type_of| Term::leaf(What::Item(first + at), type_of, 0..0);
        let place = has_place.then(|| Column::new("ordinality", item(1, Type::Integer)));
        let mut table = Table {
            alias: None,
            columns: [Column::new("unnest", item(0, Type::Any))].into_iter().chain(place).collect(),
        };
        match alias {
            // With no list of columns, the alias names the item.
            Some(alias) if alias.columns.is_empty() => table.columns[0].name.clone_from(&alias.name.value),
            Some(alias) => self.rename(&mut table, alias)?,
            None => {}
        }
        relation.tables.push(table);
        Ok(())
    }
}

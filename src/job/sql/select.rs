//! Binds a query clause by clause, in the order in which SQL applies them.

use sqlparser::ast::{
    Distinct, ExcludeSelectItem, Expr, GroupByExpr, LimitClause, OrderByKind, Query, Select, SelectFlavor, SelectItem,
    SelectItemQualifiedWildcardKind, SetExpr, Spanned, Value, WildcardAdditionalOptions,
};

use super::call::{direction, over};
use super::relation::{Bound, Column, Relation, Step, Table};
use super::scalar::compare;
use super::scope::{Clause, Scope};
use super::term::{Term, Uses};
use super::{Binder, Read, Span};
use crate::expr::order::Direction;
use crate::expr::{Comparison, Datum};
use crate::job::config::ConfigError;
use crate::job::pipeline::Ties;
use crate::record::Field;

const TOP_EXAMPLE: &str =
    "for the top of each window, write `QUALIFY row_number() OVER (PARTITION BY window_start ORDER BY n DESC) <= 10`";

/// The terms of a `SELECT` that come after its grouping.
struct Late {
    columns: Vec<Column>,
    qualify: Option<Term>,
    order: Vec<(Term, Direction)>,
}

impl Late {
    fn terms(&mut self) -> impl Iterator<Item = &mut Term> {
        self.columns
            .iter_mut()
            .map(|it| &mut it.term)
            .chain(&mut self.qualify)
            .chain(self.order.iter_mut().map(|it| &mut it.0))
    }

    fn rewrite(&mut self, mut rewrite: impl FnMut(&Term) -> Read<Term>) -> Read<()> {
        self.terms().try_for_each(|term| rewrite(term).map(|new| *term = new))
    }
}

impl Binder<'_> {
    /// The outermost query.
    pub(super) fn statement(&mut self, query: &Query) -> Read<Bound> {
        let mut bound = self.query(query)?;
        if !self.context.is_ad_hoc
            && let Some(span) = self.order_span(query)
        {
            return Err(ConfigError::new(
                span,
                "a job's rows have no end, so they cannot be sorted or limited",
                TOP_EXAMPLE,
            ));
        } else if !self.context.is_ad_hoc && bound.relation.reads_nothing {
            return Err(self.error(query, "the query reads nothing", "add `FROM input`"));
        }
        self.name_columns(&mut bound.relation.tables[0])?;
        self.pick(&mut bound)?;
        if bound.relation.window.is_some_and(|it| it.tumbling().is_none())
            && let Some(column) = bound.record_terms().into_iter().find_map(|term| term.find(Uses::WINDOW))
        {
            let fix = "group by `window_start`, and use it only outside of aggregates";
            return Err(column.error("only in tumbling windows can a record tell which window it is in", fix));
        }
        let mut unknown = Ok(());
        for term in bound.record_terms().into_iter().chain(bound.time().map(|(_, term)| term)) {
            term.fields(&mut |field, term| {
                let fix = "names are case-sensitive, and text goes in single quotes";
                unknown = std::mem::replace(&mut unknown, Ok(()))
                    .and(self.context.syntax.check(field).map_err(|it| term.error(it, fix)));
            });
        }
        unknown.map(|()| bound)
    }

    /// Spells out `*` where the fields are known, and makes sure that no two columns have one name.
    fn name_columns(&self, table: &mut Table) -> Read<()> {
        let (syntax, all) = (self.context.syntax, std::mem::take(&mut table.columns));
        let named: Vec<_> = all.iter().filter(|it| it.except.is_none()).map(|it| it.name.clone()).collect();
        for mut column in all {
            column.except.iter_mut().for_each(|except| except.extend_from_slice(&named));
            let is_taken = |name: &str| table.columns.iter().any(|other| other.name == name);
            match &column.except {
                Some(_) if table.columns.iter().any(|other| other.except.is_some() && other.term == column.term) => {}
                Some(except) if syntax.has_schema() && column.term.as_field().is_some() => {
                    let paths = syntax
                        .paths()
                        .into_iter()
                        .filter(|path| path.len() == 1 && !except.contains(&path[0]) && !is_taken(&path[0]));
                    let field = |path: Vec<String>| Column::new(&path[0].clone(), Term::field(Field::Path(path), 0..0));
                    let fields: Vec<_> = paths.map(field).collect();
                    table.columns.extend(fields);
                }
                None if is_taken(&column.name) && !self.context.is_ad_hoc => {
                    let cause = format_args!("two columns are called `{}`", column.name);
                    return Err(column.term.error(cause, "give one another name with `AS`"));
                }
                None if is_taken(&column.name) => {
                    let free = (1..).map(|number| format!("{}_{number}", column.name)).find(|name| !is_taken(name));
                    table.columns.push(Column { name: free.expect("some number is free"), ..column });
                }
                _ => table.columns.push(column),
            }
        }
        Ok(())
    }

    fn order_span(&self, query: &Query) -> Option<Span> {
        let spans = [query.order_by.as_ref().map(Spanned::span), query.limit_clause.as_ref().map(Spanned::span)];
        spans.into_iter().flatten().next().map(|span| self.place(span))
    }

    /// Its order matters only with a limit, which makes it a ranking.
    pub(super) fn subquery(&mut self, query: &Query) -> Read<Relation> {
        let Bound { mut relation, order, offset, limit } = self.query(query)?;
        if let Some(span) = self.order_span(query).filter(|_| offset > 0 || limit.is_some()) {
            if relation.window.is_some() || !self.context.is_ad_hoc {
                return Err(ConfigError::new(span, "this subquery cannot have a limit", TOP_EXAMPLE));
            }
            let (terms, directions) = order.into_iter().unzip();
            let place = self.rank(&mut relation, &over(Ties::Broken, directions, terms, span))?;
            let number = |rows: usize| Term::literal(Datum::Integer(rows.try_into().unwrap_or(i64::MAX)), 0..0);
            relation.filter(compare(Comparison::GREATER, place.clone(), number(offset)));
            relation.filter(compare(
                Comparison::AT_MOST,
                place,
                number(offset.saturating_add(limit.unwrap_or(usize::MAX))),
            ));
        }
        Ok(relation)
    }

    fn query(&mut self, query: &Query) -> Read<Bound> {
        let outer_names = self.named.len();
        for table in query.with.iter().flat_map(|with| &with.cte_tables) {
            let mut relation = self.subquery(&table.query)?;
            self.rename(&mut relation.tables[0], &table.alias)?;
            self.named.push((table.alias.name.value.clone(), relation));
        }
        let is_plain = query.fetch.is_none() && query.locks.is_empty() && query.for_clause.is_none();
        let mut bound = match &*query.body {
            SetExpr::Select(select) if is_plain => self.select(select, query.order_by.as_ref().map(|it| &it.kind))?,
            SetExpr::Query(inner) if is_plain && self.order_span(query).is_none() => {
                Bound { relation: self.subquery(inner)?, ..Bound::default() }
            }
            SetExpr::SetOperation { op, right, .. } => {
                return Err(self.error(
                    &**right,
                    format_args!("`{op}` is not supported"),
                    "write two queries; they can share a topic",
                ));
            }
            _ => {
                return Err(self.error(
                    query,
                    "only a plain `SELECT` is supported",
                    "write `SELECT ... FROM input`; dslash writes its rows",
                ));
            }
        };
        self.named.truncate(outer_names);
        let (limit, offset) = match &query.limit_clause {
            Some(LimitClause::LimitOffset { limit, offset, .. }) => {
                (limit.as_ref(), offset.as_ref().map(|it| &it.value))
            }
            Some(LimitClause::OffsetCommaLimit { offset, limit }) => (Some(limit), Some(offset)),
            None => (None, None),
        };
        bound.limit = limit.map(|limit| self.row_count(limit)).transpose()?;
        bound.offset = offset.map_or(Ok(0), |offset| self.row_count(offset))?;
        Ok(bound)
    }

    fn row_count(&mut self, expr: &Expr) -> Read<usize> {
        let term = self.expr(expr)?;
        let count = term.constant().and_then(|count| count.integer().ok()?.try_into().ok());
        count.ok_or_else(|| term.error("this is not a number of rows", "write a whole number from 0"))
    }

    fn refuse_extras(&self, select: &Select) -> Read<()> {
        let extras = [
            (
                matches!(select.distinct, Some(Distinct::On(_))),
                "`DISTINCT ON`",
                "group by those columns, and take the rest with `arg_max`",
            ),
            (select.top.is_some(), "`TOP`", "use `LIMIT`"),
            (select.into.is_some(), "`INTO`", "set the query's `topic`"),
            (!select.named_window.is_empty(), "`WINDOW`", "write each `OVER (...)` out"),
            (!select.lateral_views.is_empty(), "`LATERAL VIEW`", "write `CROSS JOIN UNNEST(list) AS t(item)`"),
            (
                [&select.cluster_by, &select.distribute_by].iter().any(|it| !it.is_empty())
                    || !(select.sort_by.is_empty() && select.connect_by.is_empty() && select.prewhere.is_none()),
                "this clause",
                "there are WHERE, GROUP BY, HAVING, QUALIFY, ORDER BY and LIMIT",
            ),
        ];
        let found = extras.into_iter().find(|(is_there, ..)| *is_there);
        found.map_or(Ok(()), |(_, what, fix)| Err(self.error(select, format_args!("{what} is not supported"), fix)))
    }

    fn select(&mut self, select: &Select, order: Option<&OrderByKind>) -> Read<Bound> {
        self.refuse_extras(select)?;
        let mut relation = self.from(&select.from)?;
        self.scope = Scope::new(relation.tables.clone(), Clause::Select);
        let columns = self.projection(select)?;
        if let Some(condition) = self.clause(Clause::Where, select.selection.as_ref())? {
            self.refuse_results(&condition, "`WHERE`")?;
            relation.filter(condition);
        }
        let (keys, names) = self.group_by(&select.group_by, &columns)?;
        self.scope.keys.clone_from(&keys);
        let (having, qualify) = (
            self.clause(Clause::Having, select.having.as_ref())?,
            self.clause(Clause::Having, select.qualify.as_ref())?,
        );
        let mut late = Late { order: self.order_by(order, &columns)?, columns, qualify };

        let aggregate = late.terms().find_map(|term| term.find(Uses::AGGREGATE).cloned());
        let is_constant = relation.reads_nothing && relation.levels.is_empty() && self.context.is_ad_hoc;
        let reason = keys.first().or(aggregate.as_ref()).or(having.as_ref()).map(|term| term.span.clone());
        if let Some(span) = reason.or(is_constant.then_some(0..0)) {
            self.group(&mut relation, &keys, names, span)?;
            if is_constant {
                // Its one row is the total of no records, so a condition applies to that.
                let conditions = relation.steps.drain(..).map(|step: Step| step.term().clone());
                relation.levels[0].stages.extend(conditions);
            }
            if let Some(having) = having {
                let having = self.lift(&mut relation, &having)?;
                self.refuse_results(&having, "`HAVING`")?;
                relation.filter(having);
            }
            late.rewrite(|term| self.lift(&mut relation, term))?;
        }
        if let Some(qualify) = late.qualify.clone().filter(|_| !late.terms().any(|term| term.uses(Uses::OVER))) {
            return Err(qualify.error("`QUALIFY` has no ranking to test", "use `WHERE` or `HAVING`"));
        }
        late.rewrite(|term| self.rank(&mut relation, term))?;
        late.qualify.take().into_iter().for_each(|qualify| relation.filter(qualify));
        if select.distinct == Some(Distinct::Distinct) {
            let keys: Vec<_> = late.columns.iter().filter(|it| it.except.is_none()).map(|it| it.term.clone()).collect();
            self.group(&mut relation, &keys, Vec::new(), self.place(select.select_token.0.span))?;
            late.rewrite(|term| self.lift(&mut relation, term))?;
        }
        relation.tables = vec![Table { alias: None, columns: late.columns }];
        Ok(Bound { relation, order: late.order, ..Bound::default() })
    }

    fn clause(&mut self, clause: Clause, expr: Option<&Expr>) -> Read<Option<Term>> {
        self.scope.clause = clause;
        expr.map(|expr| self.expr(expr)).transpose()
    }

    fn projection(&mut self, select: &Select) -> Read<Vec<Column>> {
        if select.flavor == SelectFlavor::FromFirstNoSelect {
            return self.star(None, &WildcardAdditionalOptions::default());
        }
        let mut columns = Vec::new();
        for item in &select.projection {
            match item {
                SelectItem::UnnamedExpr(expr) => {
                    let name = match expr {
                        Expr::Identifier(name) => name.value.clone(),
                        Expr::CompoundIdentifier(names) => names[names.len() - 1].value.clone(),
                        _ => expr.to_string(),
                    };
                    columns.push(Column::new(&name, self.expr(expr)?));
                }
                SelectItem::ExprWithAlias { expr, alias } => {
                    let column = Column::new(&alias.value, self.expr(expr)?);
                    self.scope.aliases.push(column.clone());
                    columns.push(column);
                }
                SelectItem::Wildcard(options) => columns.extend(self.star(None, options)?),
                SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(table), options) => {
                    columns.extend(self.star(Some(table.to_string().trim_matches('"')), options)?)
                }
                _ => {
                    return Err(self.error(
                        item,
                        "this kind of column is not supported",
                        "write an expression, and `AS` a name",
                    ));
                }
            }
        }
        if columns.is_empty() {
            Err(self.error(select, "the query has no columns", "select `*`, or some by name"))
        } else {
            Ok(columns)
        }
    }

    fn star(&mut self, table: Option<&str>, options: &WildcardAdditionalOptions) -> Read<Vec<Column>> {
        let span = self.place(options.wildcard_token.0.span);
        let excluded = match &options.opt_exclude {
            Some(ExcludeSelectItem::Single(name)) => std::slice::from_ref(name),
            Some(ExcludeSelectItem::Multiple(names)) => names,
            None => &[],
        };
        let excluded: Vec<_> =
            excluded.iter().filter_map(|name| Some(name.0.last()?.as_ident()?.value.clone())).collect();
        let tables = self.scope.tables.iter().filter(|it| table.is_none() || it.alias.as_deref() == table);
        let mut columns: Vec<_> =
            tables.flat_map(|it| &it.columns).filter(|it| !excluded.contains(&it.name)).cloned().collect();
        if columns.is_empty() {
            return Err(ConfigError::new(
                span,
                "this stands for no column",
                "`*` follows a table's alias; name an object's members one by one",
            ));
        }
        for column in &mut columns {
            column.term = self.charge(&column.term.clone().at(span.clone()))?;
            column.except.iter_mut().for_each(|except| except.extend_from_slice(&excluded));
        }
        Ok(columns)
    }

    /// An expression, or the number of a column.
    fn column_or_expr(&mut self, expr: &Expr, columns: &[Column]) -> Read<Term> {
        let Expr::Value(value) = expr else { return self.expr(expr) };
        let Value::Number(digits, _) = &value.value else { return self.expr(expr) };
        let up_to = digits.parse().ok().and_then(|number: usize| columns.get(..number));
        match up_to.filter(|columns| columns.iter().all(|column| column.except.is_none())).and_then(<[Column]>::last) {
            Some(column) => self.charge(&column.term),
            None => Err(self.error(expr, format_args!("no column is known to be number {digits}"), "name the column")),
        }
    }

    /// The keys, and the names among them.
    fn group_by(&mut self, group_by: &GroupByExpr, columns: &[Column]) -> Read<(Vec<Term>, Vec<String>)> {
        self.scope.clause = Clause::Where;
        match group_by {
            GroupByExpr::All(modifiers) if modifiers.is_empty() => {
                let is_key = |it: &&Column| {
                    it.except.is_none() && it.term.constant().is_none() && !it.term.uses(Uses::AGGREGATE | Uses::OVER)
                };
                Ok((columns.iter().filter(is_key).map(|column| column.term.clone()).collect(), Vec::new()))
            }
            GroupByExpr::Expressions(exprs, modifiers) if modifiers.is_empty() => {
                let keys: Vec<_> = exprs.iter().map(|expr| self.column_or_expr(expr, columns)).collect::<Read<_>>()?;
                keys.iter().try_for_each(|key| self.refuse_results(key, "`GROUP BY`"))?;
                let name =
                    |expr: &Expr| if let Expr::Identifier(name) = expr { Some(name.value.clone()) } else { None };
                Ok((keys, exprs.iter().filter_map(name).collect()))
            }
            _ => Err(self.error(
                group_by,
                "grouping in several ways at once is not supported",
                "write one query for each",
            )),
        }
    }

    fn order_by(&mut self, order: Option<&OrderByKind>, columns: &[Column]) -> Read<Vec<(Term, Direction)>> {
        self.scope.clause = Clause::OrderBy;
        self.scope.aliases = columns.iter().filter(|column| column.except.is_none()).cloned().collect();
        match order {
            None => Ok(Vec::new()),
            Some(OrderByKind::All(options)) => {
                Ok(columns.iter().map(|it| (it.term.clone(), direction(options))).collect())
            }
            Some(OrderByKind::Expressions(list)) => {
                list.iter().map(|it| Ok((self.column_or_expr(&it.expr, columns)?, direction(&it.options)))).collect()
            }
        }
    }
}
